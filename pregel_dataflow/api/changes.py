"""Checks the tables that `Graph.update` is given, and brings them to the graph's own columns and types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from pregel_dataflow.api.rows import Rows, table_of, table_of_ids
from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import ValueType, nullable, required
from pregel_dataflow.plan import selecting
from pregel_dataflow.plan.copartitioned import with_conversion
from pregel_dataflow.storage import frames, tables
from pregel_dataflow.storage.tables import Table
from pregel_dataflow.storage.updating import Role


def change_of(
    action: str, data: Any, id: ValueType, kind: ValueType | None, names: Mapping[str, Any]
) -> tuple[Role, Table]:
    """Returns one table of changes, with its role.

    kind: the type of the graph's values for such rows, or None if it has none.
    names: the columns that the graph was made from, by the keywords of `Graph`.
    """
    data, of_edges = frames.from_stream(data), not action.endswith("vertices")
    if isinstance(data, Rows) and data._view.ends == "twice":
        data = data._viewed(data._view.halved())
    columns = _columns_of(data)
    usual = "weight" if of_edges else "value"
    chosen = names.get("edge_value" if of_edges else "vertex_value")
    ignores_values = action == "remove_vertices" or (
        not kind and (action == "remove_edges" or tables.asks_for_none(chosen))
    )
    value = [] if ignores_values else _value_columns(columns, kind, [*tables.flat(chosen), usual, "value"])
    if of_edges:
        table = _edges(data, action, id, columns, names, value)
    else:
        table = table_of_ids(data, id, names["id"] if _has(columns, names.get("id")) else None, value)

    record = required(kind) if kind and isinstance(value, list) else None
    fields = tuple(map(record.names.index, value)) if isinstance(record, Record) and value else None
    if table.value_type and not kind:
        raise GraphError(f"{action} has values, but the graph has none. Give only the ids")
    if kind and not ignores_values and table.id_types:
        wanted = record.names if isinstance(record, Record) else [next(iter(tables.flat(chosen)), usual)]
        given = fields or (range(len(wanted)) if table.value_type else ())
        lacking = ", ".join(name for at, name in enumerate(wanted) if at not in given)
        if lacking and table.unused:
            raise GraphError(
                f"{action} lacks {lacking}, but has {', '.join(table.unused)}, which the graph does not know. "
                + ("Rename those columns" if action == "add_edges" else "Rename those columns, or leave them out")
            )
        if lacking and action == "add_edges":
            raise GraphError(f"the graph's edges have values, but add_edges lacks {lacking}")
    if kind and table.value_type:
        table = with_conversion(table, partial(_converted, action, required(kind), required(table.value_type), fields))
    return Role(action, fields), table


def types_after(types: GraphTypes, changes: Sequence[tuple[Role, Table]]) -> GraphTypes:
    """Returns the types of the updated graph. Added ids may be wider, and added objects of other classes."""
    for role, table in changes:
        for given in table.id_types.values() if role.action.startswith("add") else ():
            if id_kinds.name_of(given) == id_kinds.name_of(types.id):
                types = replace(types, id=id_kinds.common(types.id, given) or types.id)
        if role.action == "add_edges" and table.value_type and table.found != types.found_in_edges:
            types = replace(types, found_in_edges=None)
        if role.action == "add_vertices" and table.value_type and table.found != types.found_in_vertices:
            types = replace(types, found_in_vertices=None)
    return types


def as_stored(what: str, kind: ValueType, given: ValueType, column: pa.Array) -> pa.Array:
    """Returns a column of the `given` type as the graph stores `kind`. Raises unless the values keep their meaning."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    kind, given = required(kind), required(given)
    try:
        if {kind.python, given.python} <= {int, float} or (kind.python, kind.stored) == (given.python, given.stored):
            return column.cast(kind.stored)
        return nullable(kind).checked_column(nullable(given).to_python(column.cast(given.stored)))
    except (TypeError, OverflowError, pa.ArrowInvalid) as error:
        raise GraphError(f"{what} cannot be held as the graph's {kind}: {error}") from None


def _columns_of(data: Any) -> list[str]:
    if not isinstance(data, Rows):
        return tables.column_names(data)
    view = data._typed()
    return [*view.keys, *([] if view.is_default else view.parts)]


def _has(columns: Sequence[str], wanted: Any) -> bool:
    return wanted is not None and {str(x).casefold() for x in tables.flat(wanted)} <= set(map(str.casefold, columns))


def _value_columns(columns: Sequence[str], kind: ValueType | None, names: Sequence[str]) -> str | list[str] | None:
    """Returns those fields of a record that the table has, or else the first of the names. Tuples get None."""
    record = kind and required(kind)
    if isinstance(record, Record) and (fields := [name for name in record.names if _has(columns, name)]):
        return fields
    return next((name for name in names if _has(columns, name)), [] if columns else None)


def _edges(
    data: Any, action: str, id: ValueType, columns: Sequence[str], names: Mapping[str, Any], value: Any
) -> Table:
    ends: dict[str, Any] = {}
    for end in ("src", "dst"):
        choices = names.get(end), [f"{end}_{part}" for part in getattr(id, "names", ())] or None
        ends[end] = next((choice for choice in choices if _has(columns, choice)), end)
    table = table_of(data, f"rows of {action}", ends, value, "")
    for name, given in table.id_types.items():
        if not id_kinds.can_name(given, id):
            ours, theirs = id_kinds.name_of(id), id_kinds.name_of(given)
            raise GraphError(f"the graph's ids are of type {ours}, but those in {name!r} of {action} of {theirs}")
    return selecting.with_ids_of(id, table)


def _converted(
    action: str, kind: Any, given: Any, fields: Sequence[int] | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    if fields is None:
        values = as_stored(f"the values of {action}", kind, given, batch["value"])
    else:
        parts = [pa.nulls(len(batch), field.stored) for field in kind.fields]
        for at, theirs, column in zip(fields, given.fields, batch["value"].flatten(), strict=True):
            parts[at] = as_stored(f"{kind.names[at]} of {action}", kind.fields[at], theirs, column)
        values = pa.StructArray.from_arrays(parts, kind.names)
    return pa.RecordBatch.from_arrays([*batch.columns[:-1], values], batch.schema.names)
