"""Tables that stay with their blocks: a result, or a graph's vertices and edges."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import pyarrow as pa

from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.interop import pandas
from pregel_dataflow.io import writing
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.containers import DictOf
from pregel_dataflow.model.inference import of_values
from pregel_dataflow.model.types import FLOAT, OBJECT, Pickled, ValueType, nullable, required
from pregel_dataflow.plan import selecting
from pregel_dataflow.plan.lineage import Reference
from pregel_dataflow.plan.table_view import VERTICES, Column, TableView, is_sortable, of_columns
from pregel_dataflow.plan.tables import Join, Top
from pregel_dataflow.storage import frames, tables
from pregel_dataflow.storage.ids import concat
from pregel_dataflow.storage.input_columns import InputColumns
from pregel_dataflow.storage.memory import machine_memory
from pregel_dataflow.storage.tables import ALL_OTHERS, IdColumns, Table, ValueColumns

_BYTES_OF_A_TUPLE = 150
"""The least memory that a row takes as a Python tuple, with its id and its value, in lists and in columns."""


class Rows:
    """A table that stays with the blocks until it is asked for.

    The id columns come first, then `value`, or a column for each field of the value.
    Rows that come to this process are sorted by id, or by rank after `top`; emitted rows are in no particular order.
    """

    def __init__(self, reference: Reference, view: TableView, input_columns: InputColumns) -> None:
        self._reference, self._view, self._input_columns = reference, view, input_columns

    def select(self, *fields: str) -> Self:
        """Keep only these fields of the value. A single one becomes the value."""
        view = self._typed()
        names = list(view.parts) if isinstance(required(view.kind), Record) else [x for x in [view.origin] if x]
        if fields and set(fields) <= {view.origin, view.name} and not isinstance(required(view.kind), Record):
            return self._viewed(view)
        if not fields or not set(fields) <= set(names):
            raise PregelError(f"cannot select {fields}; the value's fields are: {', '.join(names) or 'none'}")
        return self._viewed(view.chosen({name: "value" if len(set(fields)) == 1 else name for name in fields}))

    def rename(self, *names: str, **changes: str) -> Self:
        """Give the value's columns these names in turn, or rename some columns, as in `rename(id="user")`."""
        view = self._typed() if names[1:] or set(changes) - {"value", "id"} else self._view
        keys = {
            new: old
            for key in view.keys
            for old, new in zip(replace(view, titles={}).key_names(key), view.key_names(key), strict=True)
        }
        if names and len(names) != len(view.parts):
            raise PregelError(
                f"cannot give {len(names)} names to the value's columns: {', '.join(view.parts) or 'none'}"
            )
        for old in changes.keys() - {*keys, *view.parts}:
            raise PregelError(f"cannot rename {old!r}; the columns are {', '.join([*keys, *view.parts])}")
        changes = dict(zip(view.parts, names, strict=False)) | changes
        titles = {original: changes.get(name, name) for name, original in keys.items()}
        parts = {name: changes.get(name, name) for name in view.parts}
        _require_distinct([*titles.values(), *(new for old, new in parts.items() if old != new or old not in keys)])
        return self._viewed(replace(view if list(parts) == list(parts.values()) else view.chosen(parts), titles=titles))

    def join(self, *others: Any, id: str | Sequence[str] | None = None) -> Rows:
        """Returns each row with the other tables' columns for its id, or nulls where they lack it.

        Each table is a `Rows`, or anything that `Graph` takes as vertices. `id` names their id columns, if they differ.
        """
        rows: Rows = self
        for other in others:
            rows = rows._joined(frames.from_stream(other), id, None)
        return rows

    def _joined(self, other: Any, id: str | Sequence[str] | None, columns: list[str] | None) -> Rows:
        if self._view.keys != VERTICES:
            raise PregelError(
                "only rows of vertices can be joined, since edges, emitted rows and matches have no single id. "
                "Join their to_spark() or to_pandas()"
            )
        own = self._typed()
        if isinstance(other, Rows):
            other = other._viewed(other._typed())
        if id is None and set(titles := own.key_names("id")) <= set(tables.column_names(other)):
            id = titles if titles[1:] else titles[0]
        table = table_of_ids(other, own.id, id, columns, every_column=columns is None)
        if table.value_type is None:
            return self
        described = TableView(own.id, VERTICES, nullable(table.value_type), of_columns, name=_name_of_value(other))
        _require_distinct([*own.key_names("id"), *own.parts, *described.parts])
        join = Join(self._reference, table, other._reference if isinstance(other, Rows) else None)
        return Rows(*join.apply(own, described), self._input_columns)

    def with_input(self, *columns: str) -> Rows:
        """Returns the rows joined with these columns of the graph's input vertices, or by default all unused ones."""
        unused = self._input_columns.unused
        if not unused:
            remedy = "Join graph.vertices for their values, or join the table itself"
            raise PregelError(
                f"the graph's vertices have no unused columns, as in any saved or property graph. {remedy}"
            )
        _, names, _ = tables.chosen(unused, "vertices' unused columns", {}, list(columns or unused), "")
        table, id = self._input_columns.read_unused(wanted := list(names or ()))
        return self._joined(table, id, wanted)

    def top(self, k: int, by: str | None = None, *, per: str | Sequence[str] = (), ascending: bool = False) -> Rows:
        """Returns the k rows that are highest in the column `by`, or k for each value of `per`.

        `by` can be left out if there is one choice. The smaller id wins a tie, and NaN and null come last.
        """
        view, groups = self._typed(), [per] if isinstance(per, str) else list(per)
        if not isinstance(k, Integral) or k < 0:
            raise PregelError(f"k must be a whole number of at least 0, not {k!r}")
        choices = [name for name in view.parts if name not in groups]
        if by is None and len(choices) != 1:
            raise PregelError(f"top needs `by`, one of the columns: {', '.join(choices) or 'none'}")
        by = by or choices[0]
        for name in (by, *(name for name in groups if name not in view.id_columns)):
            if name not in view.parts:
                raise PregelError(f"there is no column {name!r}; the value's are {', '.join(view.parts) or 'none'}")
            if not is_sortable(view.parts[name]):
                raise PregelError(f"cannot rank or group by {name!r}, which is {view.parts[name]}")
        columns = [name if name in view.parts else view.id_columns[name] for name in groups]
        order = (*((column, True) for column in columns), (by, bool(ascending)))
        return self._top(replace(view, order=order), int(k), columns)

    def _top(self, view: TableView, count: int, groups: Sequence[Column]) -> Rows:
        view = replace(view, ends="directed") if view.ends == "twice" else view
        return Rows(*Top(self._reference, count, groups).apply(view), self._input_columns)

    def to_list(self) -> list[Any]:
        """Returns tuples of the ids and the value, as the program had it. For emitted rows, returns just the values."""
        *ids, values = self._columns()
        if ids and len(values) * _BYTES_OF_A_TUPLE > machine_memory():
            raise PregelError(f"{len(values):,} rows do not fit this machine as Python objects; use to_arrow()")
        objects = self._view.kind.to_python(values)
        return list(zip(*map(self._view.id.to_python, ids), objects, strict=True)) if ids else objects

    def to_dict(self) -> dict[Any, Any]:
        """Returns the value of each id, in this process."""
        if self._view.keys != VERTICES:
            raise PregelError("only rows of vertices have one id each; use to_list()")
        return dict(self.to_list())

    def to_arrow(self) -> pa.Table:
        """Returns an Arrow table in this process."""
        return pa.Table.from_batches([self._typed_view.published(self._columns())])

    def to_pandas(self) -> Any:
        """Returns a pandas DataFrame in this process."""
        view = self._typed_view
        if not isinstance(view.inferred or view.kind, Pickled):
            return pandas.as_frame(self.to_arrow())
        *ids, values = self._columns()
        frame = pandas.as_frame(replace(view, kind=FLOAT).published([*ids, pa.nulls(len(values), FLOAT.stored)]))
        return frame.assign(**{view.name: pandas.objects(view.kind.to_python(values))})

    def to_spark(self) -> Any:
        """Returns a Spark DataFrame. The rows stay on the cluster, so write it before you close the graph."""
        view = self._typed_view.for_spark()
        frame = self._reference.dataset.to_spark(view.public, view.needs_block, view.schema)
        return frame.orderBy(*_spark_order(view, frame)) if view.order else frame

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False, verbatim: bool = False) -> None:
        """Writes the rows to .csv, .tsv, .parquet, a URL that Spark can reach, or "table:NAME".

        overwrite: replace what is there. By default that is an error.
        verbatim: in CSV, put no ' before text that a spreadsheet would evaluate.
        """
        self._write(writing.destination(os.fspath(path), overwrite, None, verbatim))

    def __repr__(self) -> str:
        return f"<Rows: {', '.join(self._view.schema.names)}>"

    def _write(self, destination: writing.Destination) -> str:
        if not self._reference.place.is_spark:
            view = self._typed_view if destination.keeps_types else self._typed_view.for_spark()
            return destination.write(pa.Table.from_batches([view.published(self._columns())]))
        with self._reference.dataset.exporting_briefly():
            return destination.write(frame := self.to_spark(), _spark_order(self._typed_view, frame))

    def _batches(self) -> pa.RecordBatchReader:
        """Returns the sorted rows in Spark's types.

        If they are on Spark, this process holds one partition at a time.
        """
        if not self._reference.place.is_spark:
            return pa.Table.from_batches([self._typed_view.for_spark().published(self._columns())]).to_reader()
        schema, batches = writing.stream(frame := self.to_spark(), _spark_order(self._typed_view, frame))
        casts = (pa.Table.from_batches([batch]).cast(schema).to_batches() for batch in batches)
        return pa.RecordBatchReader.from_batches(schema, (batch for some in casts for batch in some))

    def _viewed(self, view: TableView) -> Self:
        other = copy.copy(self)
        other._view = view
        vars(other).pop("_typed_view", None)
        return other

    def _typed(self) -> TableView:
        """Returns the view with the inferred type as its own, so that its fields can be named."""
        typed = self._typed_view
        if not typed.inferred:
            return typed
        return replace(typed, kind=typed.inferred, inferred=None, read=_Typed(typed))

    @cached_property
    def _typed_view(self) -> TableView:
        view = self._view
        if not isinstance(view.kind, Pickled) or view.kind.enum:
            return view
        witnesses = self._reference.dataset.collect(view.witnesses, view.needs_block)
        kind = of_values([value for some in witnesses for value in view.kind.to_python(some)])
        if not view.keys and isinstance(rows := required(kind), DictOf) and required(rows.value) == OBJECT:
            raise PregelError(
                "the emitted rows are dicts whose values have no common type, so a table could hold them only as "
                "pickles. Emit a NamedTuple or a dataclass, whose fields become the columns. to_list() gives the dicts"
            )
        return view if kind == OBJECT else replace(view, inferred=kind)

    def _columns(self) -> list[pa.Array]:
        view = self._view
        columns = [
            concat(column) for column in zip(*self._reference.dataset.collect(view.read, view.needs_block), strict=True)
        ]
        if not view.keys and not view.order:
            return columns
        order = view.sorting(columns)
        return [column.take(order) for column in columns]


@dataclass(frozen=True)
class _Typed:
    view: TableView

    def __call__(self, records: Sequence[Any]) -> list[pa.Array]:
        *ids, values = self.view.read(records)
        return [*ids, self.view.typed(values)]


def _spark_order(view: TableView, frame: Any) -> list[Any]:
    from pyspark.sql.functions import lit, nanvl

    floats, keys = {name for name, kind in frame.dtypes if kind == "double"}, []
    for name, rises in ((name, rises) for x, rises in view.whole_order for name in view.names_of(x)):
        column = nanvl(tables.spark_column(name), lit(None)) if name in floats else tables.spark_column(name)
        keys.append(column.asc_nulls_last() if rises else column.desc_nulls_last())
    return keys


def _require_distinct(names: Sequence[str]) -> None:
    folded = [name.casefold() if isinstance(name, str) and name else None for name in names]
    for name, key in zip(names, folded, strict=True):
        if key is None:
            raise PregelError(f"a column's name must be a string, not {name!r}")
        if folded.count(key) > 1:
            raise PregelError(f"there would be two columns named {name!r}; rename one first, as in rename('rank')")


def _name_of_value(data: Any) -> str:
    return data._view.name if isinstance(data, Rows) else "value"


def table_of(data: Any, role: str, ids: IdColumns, value: ValueColumns, default_value: str) -> Table:
    if not isinstance(data, Rows):
        return tables.select(data, role, ids, value, default_value)
    view = data._view if data._view.keys and value is None else data._typed()
    return selecting.select(data._reference, view, role, ids, value, default_value)


def table_of_ids(
    data: Any,
    kind: ValueType,
    id: str | Sequence[str] | None = None,
    value: ValueColumns = None,
    every_column: bool = False,
) -> Table:
    """Returns a table of a graph's ids. If it has only as many columns as an id, they are the id by any name."""
    usual: Any = getattr(kind, "names", "id")
    parts = usual if isinstance(kind, id_kinds.Composite) else [usual]
    data = frames.from_stream(data)
    data = pandas.with_index_as_columns(data, ["id", *parts, *([id] if isinstance(id, str) else id or ())], value != [])
    names = data._view.schema.names if isinstance(data, Rows) and not data._view.keys else tables.column_names(data)
    telling = {"id", *map(str.casefold, parts), *([] if isinstance(data, Rows) else ["value"])}
    if id is None and len(names) == len(parts) and telling.isdisjoint(map(str.casefold, names)):
        id = names if isinstance(kind, id_kinds.Composite) else names[0]
    if isinstance(data, Rows) and data._view.keys == VERTICES and id is None:
        id = "id"
    ids = {"id": usual if id is None else id}
    if every_column and names:
        value = list(tables.chosen(names, "table's rows", ids, [], "")[2])
    table = table_of(data, "table's rows", ids, value, ALL_OTHERS)
    for name, given in table.id_types.items():
        if not id_kinds.can_name(given, kind):
            found, wanted = id_kinds.name_of(given), id_kinds.name_of(kind)
            raise GraphError(
                f"the graph's ids are of type {wanted}, but those in the table's column {name!r} of {found}"
            )
    return tables.with_uuids_unpickled(selecting.with_ids_of(kind, table))
