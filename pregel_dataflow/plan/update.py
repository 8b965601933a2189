"""The operation that adds and removes edges and vertices. `storage/updating.py` has each block's part.

An updated graph soon stops standing on its parent, so that a long chain of updates caches only its last few graphs.
Its plan keeps the tables of changes, from which a closed or lost graph is made again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.plan import copartitioned
from pregel_dataflow.plan.block_set import Arrangement, BlockSet, BuildSummary
from pregel_dataflow.plan.copartitioned import CopartitionedTable
from pregel_dataflow.plan.dataset import Computed, Input
from pregel_dataflow.plan.graphs import on_block
from pregel_dataflow.plan.lineage import GraphOperation, Plan
from pregel_dataflow.plan.pipeline import BlockTask, Pipeline
from pregel_dataflow.plan.place import Place
from pregel_dataflow.spark.failures import Loss
from pregel_dataflow.storage import updating
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, only
from pregel_dataflow.storage.conservation import require_conserved
from pregel_dataflow.storage.facts import BlockFacts, GraphStats, describe
from pregel_dataflow.storage.tables import Table
from pregel_dataflow.storage.updating import Role, Router, Tally

_UPDATES_ON_LINEAGE = 4
"""Cutting an RDD's lineage takes a copy of the blocks, so that is done only once in so many updates."""
_WHERE = "updating the graph"


class Changes(NamedTuple):
    """What an update has done. An undirected edge counts once."""

    added_edges: int
    removed_edges: int
    """These include the edges of removed vertices."""
    added_vertices: int
    """These include the new ends of added edges."""
    removed_vertices: int
    unknown_edges: int
    """The rows of `remove_edges` that named no edge."""
    unknown_vertices: int
    """The ids in `remove_vertices` that were no vertices."""


class UpdatedBlocks(BlockSet):
    changes: Changes


@dataclass(frozen=True, eq=False)
class Update(GraphOperation):
    parent: Plan
    roles: Sequence[Role]
    tables: Sequence[Table]
    types: GraphTypes
    number: int
    """How many updates lead to this graph, with this one."""

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.parent, *copartitioned.plans_of(self.tables)]

    @property
    def places(self) -> Sequence[Place]:
        return copartitioned.places_of(self.tables)

    @property
    def details(self) -> str:
        pairs = zip(self.roles, map(copartitioned.describe, self.tables), strict=True)
        return ", ".join(f"{role.action.replace('_', ' ')} from {table}" for role, table in pairs)

    def load(self, place: Place) -> BlockSet:
        parent, changes = self._parent_blocks(place), list[Changes]()
        cluster = parent.cluster
        stands_alone = not cluster.has_lineage or self.number % _UPDATES_ON_LINEAGE == 0
        make = partial(self._make, place, stands_alone and cluster.has_lineage, changes)
        inputs = [Input(parent), *copartitioned.inputs_of(copartitioned.current(x.data) for x in self.tables)]
        computed = Computed(cluster, parent.placement, inputs, "update the graph", make)
        blocks = UpdatedBlocks(computed, owns_cluster=stands_alone)
        if stands_alone:
            computed.forget_inputs(make, partial(self._invalidate_ancestor, place))
        blocks.changes, blocks.stands_alone = changes[0], stands_alone
        blocks.split_hubs()
        return blocks

    def _ancestors(self, place: Place) -> list[Plan]:
        """Returns the plans from the parent back to the first that is loaded or is no update."""
        plans = [self.parent]
        while isinstance(operation := plans[-1].operation, Update) and place not in plans[-1].datasets:
            plans.append(operation.parent)
        return plans

    def _parent_blocks(self, place: Place) -> BlockSet:
        """Loads the oldest first, since recursion would overflow the stack in a long chain."""
        for plan in reversed(self._ancestors(place)[1:]):
            plan.load(place)
            plan.free_unused(spared=plan)
        blocks: BlockSet = self.parent.load(place)
        return blocks

    def _invalidate_ancestor(self, place: Place, loss: Loss | None) -> None:
        if blocks := self._ancestors(place)[-1].datasets.get(place):
            blocks.invalidate(loss)

    def _make(self, place: Place, cuts_lineage: bool, changes: list[Changes], pipeline: Pipeline) -> BuildSummary:
        parent = self._parent_blocks(place)
        builder, adjacency = replace(parent.builder, types=self.types), parent.adjacency(Arrangement(whole_hubs=True))

        def task(function: Any) -> BlockTask:
            return partial(on_block, adjacency.reader, partial(function, builder))

        def exchange(function: Any) -> Counter[str]:
            pipeline.exchange(task(function), adjacency.local_copies(), builder.placement.blocks)
            return _total(pipeline.replies)

        rows = self._split(pipeline, builder)
        removes_vertices = any(role.action == "remove_vertices" for role in self.roles)
        told = exchange(updating.tell_removed) if removes_vertices else Counter()
        planned = exchange(updating.plan_edges)
        require_conserved(_WHERE, {"halves of rows": 2 * rows, "removed ghosts": told["removed ghosts"]}, [planned])
        if cuts_lineage:
            applied = exchange(updating.apply)
            pipeline.persist()
            replies = pipeline.cache_blocks(partial(_described, _unchanged), [])
        else:
            replies = pipeline.cache_blocks(partial(_described, task(updating.apply)), adjacency.local_copies())
            applied = _total(replies)
        require_conserved(_WHERE, {"changed routes": planned["changed routes"]}, [applied])

        facts = only(BlockFacts, replies)
        before, after = (GraphStats.of(each, builder.directed) for each in (parent.facts, facts))
        added, removed = planned["added edges"], applied["removed vertices"]
        of_edges = added, before.edges + added - after.edges
        of_vertices = after.vertices - before.vertices + removed, removed
        changes.append(Changes(*of_edges, *of_vertices, planned["unknown edges"], applied["unknown vertices"]))
        return BuildSummary(builder, facts)

    def _split(self, pipeline: Pipeline, builder: Builder) -> int:
        """Sends the changes to their blocks, and returns the number of their rows."""

        def router(numbers: Sequence[int]) -> Router:
            settings: dict[str, Any] = {"split_hubs": False, "conversions": [self.tables[n].convert for n in numbers]}
            settings["column_names"] = {name: f"the changes' {name}" for name in ("src", "dst", "id")}
            return Router(**vars(builder) | settings, roles=[self.roles[at] for at in numbers])

        cluster, data = pipeline.cluster, [copartitioned.current(table.data) for table in self.tables]
        near = [
            n for n, x in enumerate(data) if isinstance(x, CopartitionedTable) and cluster.reaches(x.dataset.cluster)
        ]
        rows = 0
        if others := [at for at in range(len(data)) if at not in near]:
            plain = [x.collected() if isinstance(x, CopartitionedTable) else x for x in map(data.__getitem__, others)]
            _, rows = pipeline.split(plain, lambda _: router(others))
        for at in near:
            rows += data[at].split(branch := pipeline.branch(), router([at]))
            pipeline.output += branch.output
        return rows


def _total(replies: Sequence[Any]) -> Counter[str]:
    return sum(only(Tally, replies), Counter())


def _unchanged(index: int, records: list[Any]) -> Addressed:
    return ((index, block) for block in only(Block, records))


def _described(task: BlockTask, index: int, records: list[Any]) -> Addressed:
    for address, record in task(index, records):
        yield address, record
        if isinstance(record, Block):
            yield DRIVER, describe(record, 0, 0)
