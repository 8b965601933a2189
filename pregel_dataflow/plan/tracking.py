"""The two operations that give components lasting numbers, before and after the search for them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import BOOL, INT, STR, nullable
from pregel_dataflow.plan import copartitioned
from pregel_dataflow.plan.block_set import Arrangement, BlockSet
from pregel_dataflow.plan.dataset import CLOSED, Computed, Input
from pregel_dataflow.plan.graphs import on_block
from pregel_dataflow.plan.lineage import Plan, Reference
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.plan.table_view import VERTICES, Columns, TableView, of_columns
from pregel_dataflow.plan.tables import TableOperation
from pregel_dataflow.storage import entities
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Addressed, only
from pregel_dataflow.storage.deriving import Joined, one
from pregel_dataflow.storage.entities import BUCKETS, EVENTS, Changed, Events, Highest, NewByBucket
from pregel_dataflow.storage.ids import offsets_of
from pregel_dataflow.storage.tables import Table

_WHOLE = Arrangement(whole_hubs=True)


class Membership(NamedTuple):
    entity: int
    checksum: int
    last_entity: int


class Event(NamedTuple):
    event: str
    entity: int
    into: int | None
    size: int


_MEMBERSHIP = Record(Membership._fields, (INT, INT, INT), Membership)
_EVENT = Record(Event._fields, (STR, INT, nullable(INT), INT), Event)


class Surveyed(NamedTuple):
    changed: int
    """How many vertices are new, or in an entity that has changed."""
    highest: list[Highest]


@dataclass(frozen=True, eq=False)
class FindChanged(TableOperation):
    previous: Table

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.source.plan, *copartitioned.plans_of([self.previous])]

    def apply(self, graph: BlockSet) -> tuple[Reference, TableView, Surveyed]:
        """Returns the table of the vertices whose components must be searched for."""
        previous = copartitioned.placed_beside(graph, graph.types.id, self.previous, Joined)

        def make(pipeline: Pipeline) -> Surveyed:
            _on_blocks(pipeline, graph, entities.tell_in_degrees)
            _on_blocks(pipeline, graph, entities.share_checksums, *previous.sources())
            highest, shared = only(Highest, pipeline.replies), pipeline.output
            pipeline.exchange(partial(entities.judge, graph.placement.blocks), [], graph.placement.blocks)
            _on_blocks(pipeline, graph, entities.mark_changed, *shared)
            return Surveyed(sum(only(int, pipeline.replies)), highest)

        dataset = Computed(graph.cluster, graph.placement, [Input(graph)], "find what has changed", make, [previous])
        return self.referred(dataset), TableView(graph.types.id, VERTICES, BOOL, _changed), dataset.summary


def last_entity(highest: Sequence[Highest], has_history: bool) -> int:
    """Returns a number above which none has been used.

    A table without `last_entity` does not tell which numbers have gone, but the clock is ahead of them all.
    """
    recorded = [each.last_entity for each in highest if each.last_entity is not None]
    return max([*(each.entity for each in highest), *(recorded or [time.time_ns() // 1000 * has_history])])


@dataclass(frozen=True, eq=False)
class NumberComponents(TableOperation):
    """Its table has no lineage, since a result that stood on the one before would keep every earlier graph cached."""

    def apply(
        self, graph: BlockSet, surveyed: Reference, roots: Table, last: int
    ) -> tuple[Reference, TableView, TableView]:
        """Returns the result, with the views of its vertices and of its events."""
        placed = copartitioned.placed_beside(graph, graph.types.id, roots, Joined)
        blocks = graph.placement.blocks

        def make(pipeline: Pipeline) -> None:
            sources = surveyed.dataset.sources(False)
            pipeline.exchange(partial(entities.count_overlaps, blocks), [*sources, *placed.sources()], blocks)
            counted = pipeline.output
            pipeline.exchange(partial(entities.claim, blocks), [], blocks)
            pipeline.exchange(entities.settle_claims, [], blocks)
            new = np.zeros(BUCKETS, np.int64)
            for buckets, counts in only(NewByBucket, pipeline.replies):
                new[buckets] = counts
            if (new_last := last + int(new.sum())) >= 2**63 - 1:
                raise GraphError(f"previous has numbers up to {last:,}, so that new ones would not fit 64 bits")
            pipeline.exchange(partial(entities.give_numbers, last + 1 + offsets_of(new), blocks), [], blocks)
            _on_blocks(pipeline, graph, partial(_finish, new_last), *sources, *counted)
            pipeline.persist()

        inputs = [Input(graph), Input(surveyed.dataset, False)]
        dataset = Computed(graph.cluster, graph.placement, inputs, "number the components", make, [placed])
        try:
            dataset.sources()
        except BaseException:
            dataset.free(in_use=False)
            raise
        dataset.forget_inputs(_is_gone)
        dataset.stands_alone = True
        reference, id = self.referred(dataset), graph.types.id
        return reference, TableView(id, VERTICES, _MEMBERSHIP, of_columns), TableView(id, (), _EVENT, _events)


def _on_blocks(pipeline: Pipeline, graph: BlockSet, function: Callable[..., Addressed], *sources: Any) -> None:
    adjacency = graph.adjacency(_WHOLE)
    task = partial(on_block, adjacency.reader.as_loaded, function)
    pipeline.exchange(task, [adjacency.local_copies()[0], *sources], graph.placement.blocks)


def _finish(last: int, block: Block, records: Sequence[Any]) -> Addressed:
    numbers, checksums = entities.entities_of(block, records)
    values = pa.StructArray.from_arrays([numbers, checksums, np.full(len(numbers), last)], Membership._fields)
    yield block.index, Columns([block.topology.ids, values])
    yield block.index, Events(pa.concat_tables([EVENTS.empty_table(), *(x.table for x in only(Events, records))]))


def _changed(records: Sequence[Any]) -> list[pa.Array]:
    return [ids := one(Changed, records).ids, pa.array(np.ones(len(ids), bool))]


def _events(records: Sequence[Any]) -> list[pa.Array]:
    table = one(Events, records).table
    return [pa.StructArray.from_arrays([column.combine_chunks() for column in table.columns], table.column_names)]


def _is_gone(pipeline: Pipeline) -> NoReturn:
    raise PregelError(f"the entities are gone: either Spark has lost them, or {CLOSED}. Start from a written table")
