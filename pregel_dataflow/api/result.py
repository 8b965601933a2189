"""What `run` returns."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.ids import concat
from pregel_dataflow.errors import PregelError
from pregel_dataflow.interop.graphframes import graphframe_of
from pregel_dataflow.kernel.output import Reader, View
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.inference import of_values
from pregel_dataflow.model.types import OBJECT, Pickled, required
from pregel_dataflow.spark.session import machine_memory
from pregel_dataflow.stats import RunStats

T = TypeVar("T")
_BYTES_OF_A_TUPLE = 150
"""At least: with its id and its value, in lists and in columns."""


class Outcome(Protocol):
    """The `Final` records of a run, wherever they are."""

    def collect(self, read: Reader[T], needs_block: bool) -> Sequence[T]: ...

    def to_spark(self, read: Reader[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any: ...


class Rows:
    """A table that stays where the run left it until it is asked for.

    The id columns come first, then `value`, or a column for each field of the value.
    Rows that come to this process are sorted by id; emitted rows are in no particular order.
    """

    def __init__(self, outcome: Outcome, view: View) -> None:
        self._outcome, self._view = outcome, view

    def select(self, *fields: str) -> Self:
        """Keep only these fields of the value. A single one becomes the value."""
        record = required(self._view.whole_kind)
        names = self._view.fields or (record.names if isinstance(record, Record) else ())
        if not fields or not set(fields) <= set(names):
            raise PregelError(f"cannot select {fields}; the value's fields are: {', '.join(names) or 'none'}")
        selected = copy.copy(self)
        selected._view = dataclasses.replace(self._view, fields=fields)
        vars(selected).pop("_typed_view", None)
        return selected

    def to_list(self) -> list[Any]:
        """Tuples of the ids and the value, as the program had it. For emitted rows, just the values."""
        *ids, values = self._columns()
        if ids and len(values) * _BYTES_OF_A_TUPLE > machine_memory():
            raise PregelError(f"{len(values):,} rows do not fit this machine as Python objects; use to_arrow()")
        objects = self._view.kind.to_python(values)
        return list(zip(*(column.to_pylist() for column in ids), objects, strict=True)) if ids else objects

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches([self._typed_view.published(self._columns())])

    def to_pandas(self) -> Any:
        import pandas

        if isinstance(self._typed_view.inferred or self._view.kind, Pickled):
            *ids, values = self._columns()
            columns = {
                key: self._view.spec.id.publish(c).to_pandas() for key, c in zip(self._view.keys, ids, strict=True)
            }
            return pandas.DataFrame(columns | {"value": pandas.Series(self._view.kind.to_python(values), dtype=object)})
        table = self.to_arrow()
        # Plain pandas would turn ints with a null among them into floats, which corrupts large ids.
        gaps = {column.type for column in table.columns if column.null_count}
        exact = {pa.int64(): pandas.Int64Dtype(), pa.int32(): pandas.Int32Dtype()}
        return table.to_pandas(types_mapper=lambda arrow: exact.get(arrow) if arrow in gaps else None)

    def to_spark(self) -> Any:
        view = self._typed_view
        return self._outcome.to_spark(view.public, view.needs_block, view.schema)

    @cached_property
    def _typed_view(self) -> View:
        view = self._view
        if not isinstance(view.kind, Pickled) or view.kind.enum:
            return view
        witnesses = self._outcome.collect(view.witnesses, view.needs_block)
        kind = of_values([value for some in witnesses for value in view.kind.to_python(some)])
        return view if kind == OBJECT else dataclasses.replace(view, inferred=kind)

    def _columns(self) -> list[pa.Array]:
        view = self._view
        parts = self._outcome.collect(view.stored, view.needs_block)
        columns = [concat(column) for column in zip(*parts, strict=True)]
        if not view.keys:
            return columns
        keys = pa.table(columns[:-1], view.keys)
        order = pc.sort_indices(keys, [(key, "ascending") for key in view.keys])
        return [column.take(order) for column in columns]


class Result(Rows):
    """The vertices' final values, and all else that a run left."""

    def __init__(
        self,
        outcome: Outcome,
        view: View,
        *,
        supersteps: int,
        converged: bool,
        compiled: bool,
        aggregated: Mapping[str, Any],
        stats: RunStats,
    ) -> None:
        super().__init__(outcome, view)
        self.supersteps = supersteps
        self.converged = converged
        self.compiled = compiled
        self.aggregated = aggregated
        self.stats = stats

    @property
    def edges(self) -> Rows:
        """The final out-edges. An undirected edge is one at each of its ends.

        So make a directed graph of them, or an undirected one of just those with `src <= dst`.
        """
        return Rows(self._outcome, View(self._view.spec, "edges"))

    @property
    def emitted(self) -> Rows:
        return Rows(self._outcome, View(self._view.spec, "emitted"))

    def to_dict(self) -> dict[Any, Any]:
        return dict(self.to_list())

    def to_graphframe(self) -> Any:
        """The final vertices and edges. A plain edge value is named `weight`. Use it before the graph is closed."""
        return graphframe_of(self.to_spark, self.edges.to_spark)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write a page about the run: one HTML file that needs no other, and no network."""
        from pregel_dataflow.report import pages

        pages.save(pages.of_run(self, standalone=True), path)

    def _repr_html_(self) -> str:
        from pregel_dataflow.report import pages

        return pages.of_run(self, standalone=False)

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "stopped at the cap"
        mode = "compiled" if self.compiled else "interpreted"
        stats = self.stats
        return f"<Result of {stats.program}: {ending} after {self.supersteps} supersteps, {mode}, on {stats.runner}>"
