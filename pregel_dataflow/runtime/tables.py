"""Joins tables and cuts them to their top rows, where they lie. Rows stay with the block of their first id."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.build import Addressed, only
from pregel_dataflow.blocks.deriving import Joined, one, values_for
from pregel_dataflow.blocks.ids import Array, Placement, groups, offsets_of, ranked, stable_order
from pregel_dataflow.blocks.tables import Table
from pregel_dataflow.kernel.output import Column, Columns, View, of_columns
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import ValueType, nullable
from pregel_dataflow.runtime import feeds
from pregel_dataflow.runtime.holder import Computed, Flow, Holder


def joined(holder: Holder, view: View, table: Table, other: View) -> tuple[Holder, View]:
    """`other` describes the table's values."""
    values = feeds.listed(holder, view.id, table, Joined)
    parts = view.parts | {name: _with_gaps(kind) for name, kind in other.parts.items()}

    def make(flow: Flow) -> None:
        sources = [*holder.sources(view.needs_block), *values.sources()]
        flow.stage(partial(_join, view, other), sources, holder.placement.blocks)

    whole = replace(
        view, kind=Record(tuple(parts), tuple(parts.values())), read=of_columns, needs_block=False, blank=False
    )
    whole = whole.chosen({name: name for name in parts}) if len(parts) == 1 else whole
    return Computed(holder, [(holder, view.needs_block), (values, False)], "join", make), whole


def _with_gaps(kind: ValueType) -> ValueType:
    return nullable(kind.with_parts(_with_gaps) if isinstance(kind, Record) else kind)


def _join(view: View, other: View, index: int, records: list[Any]) -> Addressed:
    ids, values = view.read(records)
    parts = view.split(values) | other.split(values_for(ids, one(Joined, records)))
    yield index, Columns([ids, pa.StructArray.from_arrays(list(parts.values()), list(parts))])


def top(holder: Holder, view: View, count: int, per: Sequence[Column]) -> tuple[Holder, View]:
    """The first rows of each group, in the view's order."""
    placement, plain = replace(holder.placement, id=view.id), replace(view, read=of_columns, needs_block=False)

    def make(flow: Flow) -> None:
        flow.stage(
            partial(_to_groups, view, count, per, placement.blocks), holder.sources(view.needs_block), placement.blocks
        )
        flow.stage(partial(_to_homes, plain, count, per, placement), [], placement.blocks)
        flow.stage(partial(_settle, plain), [], placement.blocks)

    return Computed(holder, [(holder, view.needs_block)], "top", make), plain


def _cut(view: View, count: int, per: Sequence[Column], stored: list[pa.Array]) -> tuple[list[pa.Array], pa.Array]:
    """Also the group of each row that is left, as bytes."""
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
    """Null is a group of its own."""
    column = pc.add(column, 0.0) if pa.types.is_floating(column.type) else column  # -0.0 is 0.0
    column = (
        column.cast(pa.int64()) if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type) else column
    )
    cells = column if column.type == pa.large_binary() else column.cast(pa.large_string()).cast(pa.large_binary())
    return pc.binary_replace_slice(cells, 0, 0, "+").fill_null(b"")


def _sent(stored: list[pa.Array], homes: Array, blocks: int) -> Addressed:
    return ((block, Columns([column.take(rows) for column in stored])) for block, rows in groups(homes, blocks))


def _to_groups(view: View, count: int, per: Sequence[Column], blocks: int, index: int, records: list[Any]) -> Addressed:
    stored, names = _cut(view, count, per, view.read(records))
    return _sent(stored, Placement(blocks).of(names), blocks)


def _to_homes(
    view: View, count: int, per: Sequence[Column], placement: Placement, index: int, records: list[Any]
) -> Addressed:
    if only(Columns, records):
        stored, _ = _cut(view, count, per, of_columns(records))
        homes = placement.of(stored[0]) if view.keys else np.full(len(stored[0]), index)
        yield from _sent(stored, homes, placement.blocks)


def _settle(view: View, index: int, records: list[Any]) -> Addressed:
    nothing = Columns([*[pa.array([], view.id.stored)] * len(view.keys), view.kind.to_arrow([])])
    yield index, Columns(of_columns(only(Columns, records) or [nothing]))
