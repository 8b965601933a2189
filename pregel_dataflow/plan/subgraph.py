"""Makes a subgraph in two exchanges. Blocks tell each other what they keep, as bits, and then each filters itself."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pregel_dataflow.errors import CompileWarning, InputWarning
from pregel_dataflow.kernel.executor import Notes
from pregel_dataflow.model.snapshot import Snapshot
from pregel_dataflow.plan import copartitioned
from pregel_dataflow.plan.block_set import Arrangement, BlockSet, BuildSummary
from pregel_dataflow.plan.functions import EdgePredicate, EdgePredicateWithoutValues, Predicate, VertexPredicate
from pregel_dataflow.plan.graphs import Derivation, build_from_output, derived, on_block
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.storage import deriving
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import DRIVER, Addressed, only
from pregel_dataflow.storage.facts import count_hubs, describe
from pregel_dataflow.storage.ids import locate_sorted
from pregel_dataflow.storage.tables import Table


@dataclass(frozen=True, eq=False)
class Subgraph(Derivation):
    ids: Table | None = None
    """The vertices to keep, if a table lists them."""
    vertices: Snapshot | None = None
    edges: Snapshot | None = None
    edge_field: str | None = None
    """The one field of the edges' values that the function for edges is to see."""
    weights_in_doubt: str = ""

    @property
    def tables(self) -> Sequence[Table]:
        return [self.ids] if self.ids else []

    @property
    def details(self) -> str:
        parts = [f"vertices in {copartitioned.describe(self.ids)}"] if self.ids else []
        parts += [f"vertices by {self.vertices.name}"] if self.vertices else []
        parts += [f"edges by {self.edges.name}"] if self.edges else []
        return ", ".join(parts)

    def derive(self, parent: BlockSet) -> BlockSet:
        of_vertices, of_edges = self._predicates(parent)
        listed = [copartitioned.placed_beside(parent, parent.types.id, x, deriving.Chosen) for x in self.tables]
        choose, whole = (
            partial(_choose, bool(listed), of_vertices, of_edges),
            bool(of_vertices and of_vertices.may_use_edges),
        )
        builder, blocks = parent.builder, parent.placement.blocks

        def make(pipeline: Pipeline) -> BuildSummary:
            adjacency, ids = (
                parent.adjacency(Arrangement(whole_hubs=whole)),
                [handle for each in listed for handle in each.sources()],
            )
            pipeline.exchange(partial(on_block, adjacency.reader, choose), [*adjacency.local_copies(), *ids], blocks)
            _warn_of(pipeline.replies)
            if count_hubs(adjacency.facts):  # what is left may have other hubs, so it is built anew
                choose_edges = partial(of_edges.marks, notes=Notes()) if of_edges else None
                move = partial(deriving.filter_and_move, choose_edges, builder)
                pipeline.exchange(partial(on_block, adjacency.reader, move), adjacency.local_copies(), blocks)
                return build_from_output(pipeline, builder)
            return BuildSummary(
                builder, pipeline.cache_blocks(partial(on_block, adjacency.reader, _filter), adjacency.local_copies())
            )

        return derived(parent, make, listed)

    def _predicates(self, parent: BlockSet) -> tuple[Predicate | None, Predicate | None]:
        counts = sum(facts.vertices for facts in parent.facts), sum(facts.edges for facts in parent.facts)
        of_vertices = of_edges = None
        if self.vertices:
            program = VertexPredicate(self.vertices.function())
            of_vertices = Predicate(program, parent.types, "vertices", *counts, self.weights_in_doubt)
        if self.edges:
            kind = EdgePredicateWithoutValues if self.weights_in_doubt else EdgePredicate
            types = replace(parent.types, edge_field=self.edge_field)
            for_edges = kind(self.edges.function(), parent.builder.directed)
            of_edges = Predicate(for_edges, types, "edges", *counts, self.weights_in_doubt)
        return of_vertices, of_edges


class DropIsolated(Derivation):
    def derive(self, parent: BlockSet) -> BlockSet:
        def make(pipeline: Pipeline) -> BuildSummary:
            adjacency = parent.adjacency()
            task = partial(on_block, adjacency.reader, _drop_isolated)
            return BuildSummary(parent.builder, pipeline.cache_blocks(task, adjacency.local_copies()))

        return derived(parent, make)


class _Matches(NamedTuple):
    has_ids: bool
    has_vertices: bool


def _warn_of(replies: Sequence[Any]) -> None:
    if reasons := [notes.interpreted_because for notes in only(Notes, replies) if notes.interpreted_because]:
        warnings.warn(f"a function of subgraph ran partly interpreted: {reasons[0]}", CompileWarning, stacklevel=2)
    matches = only(_Matches, replies)
    if any(each.has_ids for each in matches) and not any(each.has_vertices for each in matches):
        warnings.warn("no id of the table is a vertex, so the subgraph is empty", InputWarning, stacklevel=2)


def _choose(
    is_listed: bool, vertices: Predicate | None, edges: Predicate | None, block: Block, records: Sequence[Any]
) -> Addressed:
    ids, notes = block.topology.ids, Notes()
    if is_listed:
        listed = deriving.one(deriving.Chosen, records).ids
        kept = locate_sorted(listed, ids) >= 0
        yield DRIVER, _Matches(len(listed) > 0, bool(kept.any()))
    else:
        kept = vertices.marks(block, np.arange(len(ids)), notes) if vertices else np.ones(len(ids), bool)
    yield from deriving.tell_kept(block, kept, edges.marks(block, np.flatnonzero(kept), notes) if edges else None)
    yield DRIVER, notes


def _drop_isolated(block: Block, records: Sequence[Any]) -> Addressed:
    yield block.index, (made := deriving.without_isolated(block))
    yield DRIVER, describe(made, 0, 0)


def _filter(block: Block, records: Sequence[Any]) -> Addressed:
    yield block.index, (made := deriving.filtered(block, records))
    yield DRIVER, describe(made, 0, 0)
