"""The operations that make tables: a run, a join, and a cut to the top rows. Rows lie with the block of their id."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import ValueType, nullable
from pregel_dataflow.plan import copartitioned
from pregel_dataflow.plan.dataset import Computed, Dataset, Input
from pregel_dataflow.plan.lineage import Operation, Plan, Reference
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.plan.table_view import Column, Columns, TableView, of_columns
from pregel_dataflow.storage.build import Addressed, only
from pregel_dataflow.storage.deriving import Joined, one, values_for
from pregel_dataflow.storage.ids import Array, Placement, groups, offsets_of, ranked, stable_order
from pregel_dataflow.storage.tables import Table


@dataclass(frozen=True, eq=False)
class TableOperation(Operation):
    source: Reference
    """The graph or the table whose blocks the rows lie with. It is in use for as long as this table is."""

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.source.plan]

    def referred(self, dataset: Dataset) -> Reference:
        """Returns a reference to a new plan, which has this operation and that dataset."""
        return Plan.of_table(self, self.source.place, dataset)


@dataclass(frozen=True, eq=False)
class Run(TableOperation):
    program: str

    @property
    def details(self) -> str:
        return self.program


@dataclass(frozen=True, eq=False)
class Join(TableOperation):
    table: Table
    other: Reference | None
    """A reference that keeps the joined table in use, if that is co-partitioned."""
    name_vertex: Callable[[Any], str] = repr

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.source.plan, *copartitioned.plans_of([self.table])]

    @property
    def details(self) -> str:
        return f"with {copartitioned.describe(self.table)}"

    def apply(self, view: TableView, other: TableView) -> tuple[Reference, TableView]:
        """Returns the joined table and its view. `view` describes the source's rows, and `other` the table's values."""
        rows = self.source.dataset
        values = copartitioned.placed_beside(rows, view.id, self.table, Joined, self.name_vertex)

        def make(pipeline: Pipeline) -> None:
            sources = [*rows.sources(view.needs_block), *values.sources()]
            pipeline.exchange(partial(_join, view, other), sources, rows.placement.blocks)

        parts = view.parts | {name: _with_gaps(kind) for name, kind in other.parts.items()}
        kind = Record(tuple(parts), tuple(parts.values()))
        whole = replace(view, kind=kind, read=of_columns, needs_block=False, is_default=False)
        joined = Computed(rows.cluster, rows.placement, [Input(rows, view.needs_block)], "join", make, [values])
        return self.referred(joined), whole.chosen({name: name for name in parts}) if len(parts) == 1 else whole


@dataclass(frozen=True, eq=False)
class Top(TableOperation):
    """Keeps the first `count` rows of each group."""

    count: int
    per: Sequence[Column]

    @property
    def details(self) -> str:
        return f"{self.count:,}" + (" of each group" if self.per else "")

    def apply(self, view: TableView) -> tuple[Reference, TableView]:
        """Returns the table of top rows and its view. `view` describes the source's rows, and their order."""
        rows, count, per = self.source.dataset, self.count, self.per
        placement, plain = replace(rows.placement, id=view.id), replace(view, read=of_columns, needs_block=False)
        blocks = placement.blocks

        def make(pipeline: Pipeline) -> None:
            pipeline.exchange(partial(_to_groups, view, count, per, blocks), rows.sources(view.needs_block), blocks)
            pipeline.exchange(partial(_to_homes, plain, count, per, placement), [], blocks)
            pipeline.exchange(partial(_settle, plain), [], blocks)

        return self.referred(
            Computed(rows.cluster, rows.placement, [Input(rows, view.needs_block)], "top", make)
        ), plain


@dataclass(frozen=True, eq=False)
class PlaceById(TableOperation):
    """Moves rows of vertices to the blocks of their ids, after a view has given them other ids."""

    def apply(self, view: TableView) -> tuple[Reference, TableView]:
        rows = self.source.dataset
        placement = Placement(rows.placement.blocks, id=view.id)

        def make(pipeline: Pipeline) -> None:
            pipeline.exchange(partial(_to_ids, view, placement), rows.sources(view.needs_block), placement.blocks)

        placed = Computed(rows.cluster, placement, [Input(rows, view.needs_block)], "place a table", make)
        return self.referred(placed), replace(view, read=of_columns, needs_block=False)


def _to_ids(view: TableView, placement: Placement, index: int, records: list[Any]) -> Addressed:
    stored = view.read(records)
    yield index, Columns([column[:0] for column in stored])  # a block without any record would count as lost
    yield from _sent(stored, placement.of(stored[0]), placement.blocks)


def _with_gaps(kind: ValueType) -> ValueType:
    return nullable(kind.with_parts(_with_gaps) if isinstance(kind, Record) else kind)


def _join(view: TableView, other: TableView, index: int, records: list[Any]) -> Addressed:
    ids, values = view.read(records)
    parts = view.split(values) | other.split(values_for(ids, one(Joined, records)))
    yield index, Columns([ids, pa.StructArray.from_arrays(list(parts.values()), list(parts))])


def _cut(view: TableView, count: int, per: Sequence[Column], stored: list[pa.Array]) -> tuple[list[pa.Array], pa.Array]:
    """Returns the first rows of each group, and for each of them a name of its group in bytes."""
    names = [_as_bytes(view.sortable(stored, column)) for column in per]
    names = names or [pa.repeat(pa.scalar(b"", pa.large_binary()), len(stored[-1]))]
    numbers = ranked(names[0])[1]
    for more in names[1:]:
        numbers = ranked(pa.array(numbers.astype(np.int64) << 32 | ranked(more)[1]))[1]
    order = view.sorting(stored).to_numpy().astype(np.int64)
    order = order[stable_order(numbers[order])]
    rows = order[np.arange(len(order)) - offsets_of(np.bincount(numbers))[numbers[order]] < count]
    return [column.take(rows) for column in stored], names[0].take(rows)


def _as_bytes(column: pa.Array) -> pa.Array:
    """Returns each value as bytes that name its group. Null is a group of its own."""
    column = pc.add(column, 0.0) if pa.types.is_floating(column.type) else column  # turns -0.0 into 0.0
    column = (
        column.cast(pa.int64()) if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type) else column
    )
    cells = column if column.type == pa.large_binary() else column.cast(pa.large_string()).cast(pa.large_binary())
    return pc.binary_replace_slice(cells, 0, 0, "+").fill_null(b"")


def _sent(stored: list[pa.Array], homes: Array, blocks: int) -> Addressed:
    return ((block, Columns([column.take(rows) for column in stored])) for block, rows in groups(homes, blocks))


def _to_groups(
    view: TableView, count: int, per: Sequence[Column], blocks: int, index: int, records: list[Any]
) -> Addressed:
    stored, names = _cut(view, count, per, view.read(records))
    return _sent(stored, Placement(blocks).of(names), blocks)


def _to_homes(
    view: TableView, count: int, per: Sequence[Column], placement: Placement, index: int, records: list[Any]
) -> Addressed:
    if only(Columns, records):
        stored, _ = _cut(view, count, per, of_columns(records))
        homes = placement.of(stored[0]) if view.keys else np.full(len(stored[0]), index)
        yield from _sent(stored, homes, placement.blocks)


def _settle(view: TableView, index: int, records: list[Any]) -> Addressed:
    nothing = Columns([*[pa.array([], view.id.stored)] * len(view.keys), view.kind.to_arrow([])])
    yield index, Columns(of_columns(only(Columns, records) or [nothing]))
