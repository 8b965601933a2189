"""Brings the tables that users pass to one shape: the id columns, then maybe `value`."""

from __future__ import annotations

import dataclasses
import inspect
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import exact
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.inference import of_arrow, of_values
from pregel_dataflow.model.lanes import around_nulls
from pregel_dataflow.model.types import INT_MAX, OBJECT, Pickled, ValueType, parts_within, required
from pregel_dataflow.storage.frames import copy_of, is_pandas_frame
from pregel_dataflow.storage.frames import is_spark_frame as is_spark_frame

ValueColumns: TypeAlias = str | Sequence[str] | None
IdColumns: TypeAlias = Mapping[str, str | Sequence[str]]
"""Maps "src" and "dst", or "id", to the user's column, or to the columns of a composite id."""

Conversion: TypeAlias = Callable[[pa.RecordBatch], pa.RecordBatch]

ALL_OTHERS = "*"
"""A `default_value` that selects the column `value` if there is one, and otherwise all columns but the ids."""


@dataclass(frozen=True)
class Table:
    """Just the input columns that a graph needs. `data` is in Arrow, a Spark DataFrame or a co-partitioned table."""

    data: Any
    id_types: dict[str, ValueType]
    """The id type of each column, by the user's name for it. A column without any id has no entry."""
    value_type: ValueType | None
    unused: tuple[str, ...] = ()
    """The names of the input's other columns."""
    found: ValueType | None = None
    """The exact type of the values, if `value_type` pickles some part of them."""
    convert: Conversion | None = None
    """Brings each batch of the rows to the graph's ids and values. It runs wherever the rows are split."""


def is_connect_frame(data: Any) -> bool:
    return any(cls.__module__.startswith("pyspark.sql.connect") for cls in type(data).__mro__)


def arrow_schema(frame: Any) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    # The newest Spark must be told the zone of timestamps, which older ones take to be UTC.
    zone: Any = {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_schema).parameters else {}
    return to_arrow_schema(frame.schema, **zone)


def spark_column(name: str) -> Any:
    """Returns the Spark column of exactly this name, even if that has a dot or a space in it."""
    from pyspark.sql import functions

    return functions.col("`" + name.replace("`", "``") + "`")


def part_names(src: Sequence[str], dst: Sequence[str]) -> list[str]:
    """Names each part of a composite id by the words that both ends share, as `key` for `key_l` and `key_r`."""
    if len(src) != len(dst):
        raise GraphError(f"src names {len(src)} columns, but dst {len(dst)}")
    ours, theirs = ([re.findall(r"[^\W_]+", str(name)) for name in names] for names in (src, dst))
    shared = ["_".join(word for word in a if word in b) for a, b in zip(ours, theirs, strict=True)]
    if not any(shared) and all(any(word.isalpha() and word in b for b in theirs for word in a) for a in ours):
        raise GraphError(f"the parts of {label(src)} and {label(dst)} go by position, but seem to be in another order")
    usable = all(name[:1].isalpha() for name in shared) and len({"value", *map(str.casefold, shared)}) > len(shared)
    return shared if usable else [f"id_{at + 1}" for at in range(len(src))]


def asks_for_none(value: ValueColumns) -> bool:
    return isinstance(value, (list, tuple)) and not value


def select(data: Any, role: str, ids: IdColumns, value: ValueColumns, default_value: str) -> Table:
    """Returns the id columns and the value columns of a user's table."""
    if is_spark_frame(data):
        names, build = list(data.columns), _from_spark
    elif isinstance(data, pa.Table):
        names, build = data.column_names, _from_arrow
    elif is_pandas_frame(data):
        data = data if all(isinstance(name, str) for name in data.columns) else data.rename(columns=str)
        names, build = list(data.columns), _from_pandas
    elif isinstance(data, (str, bytes)) or not hasattr(data, "__iter__"):
        raise GraphError(
            f"the {role} must be a DataFrame, an Arrow table or tuples, not {type(data).__name__}. "
            "Use read_graph for files"
        )
    elif role == "edges" and _is_matrix(data):
        raise GraphError(
            "the edges look like an adjacency matrix. If they are one, use networkx.from_numpy_array or "
            "from_scipy_sparse_array, and Graph.from_networkx. If each row is an edge, pass the array's tolist()"
        )
    else:
        return _from_tuples(list(data.items() if isinstance(data, dict) else data), role, ids, asks_for_none(value))
    ids, value, unused = chosen(names, role, ids, value, default_value)
    table = build(data, ids, value)
    return dataclasses.replace(table, data=copy_of(table.data), unused=unused)


def chosen(
    names: Sequence[str], role: str, ids: IdColumns, value: ValueColumns, default_value: str
) -> tuple[IdColumns, ValueColumns, tuple[str, ...]]:
    """Returns the id columns, the value columns and the unused columns, spelled as they are in `names`."""

    def find(wanted: str) -> str | None:
        loose = [name for name in names if str(name).casefold() == str(wanted).casefold()]
        matches = [name for name in names if name == wanted] or loose
        if len(matches) > 1:
            raise GraphError(f"the {role} have several columns named {wanted!r}")
        return matches[0] if matches else None

    def require(wanted: str, remedy: str = "") -> str:
        if (name := find(wanted)) is None:
            raise GraphError(f"the {role} have no column {wanted!r}; they have {', '.join(map(repr, names))}{remedy}")
        return name

    def id_columns(ours: str, theirs: str | Sequence[str]) -> str | list[str]:
        if isinstance(theirs, (str, int)):
            remedy = f". Rename the right one to {ours!r}. In a call of Graph, you can also name it with {ours}="
            return require(theirs, remedy if theirs == ours else "")
        # A composite id may also be one column of structs or tuples.
        return list(map(require, theirs)) if any(map(find, theirs)) or not find(ours) else require(ours)

    ids = {ours: id_columns(ours, theirs) for ours, theirs in ids.items()}
    others = [name for name in names if name not in flat(*ids.values())]
    if value is None and default_value == ALL_OTHERS:
        value = find("value") or (others[0] if len(others) == 1 else others or None)
    elif value is None:
        value = find("value" if are_own_edges(names) else default_value)
        value = value if value in others else None
    elif isinstance(value, (str, int)):
        value = require(value)
    else:
        value = [require(name) for name in value] or None
    return ids, value, tuple(name for name in others if name not in flat(value))


def are_own_edges(names: Sequence[str]) -> bool:
    """Whether these are the columns of `Result.edges`. In just such a table, `value` stands for `weight`."""
    parts = [name.removeprefix("src") for name in names[: len(names) // 2]]
    fits = list(names) == [*(end + part for end in ("src", "dst") for part in parts), "value"]
    return fits and (parts == [""] or len(parts) > 1)


def flat(*groups: ValueColumns) -> list[str]:
    """Returns the groups' names in one list. As in pandas, a name may be a number and a group an Index."""
    given = [group for group in groups if group is not None]
    return [name for group in given for name in ([group] if isinstance(group, (str, int)) else group)]


def column_names(data: Any) -> list[str]:
    """Returns the names of a table's columns, or an empty list if the data is tuples."""
    return [str(name) for name in (data.schema.names if isinstance(data, pa.Table) else getattr(data, "columns", ()))]


def label(columns: str | Sequence[str]) -> str:
    return " + ".join(map(str, [columns] if isinstance(columns, (str, int)) else columns))


def _is_matrix(data: Any) -> bool:
    if not isinstance(data, np.ndarray):
        return hasattr(data, "nnz")  # a SciPy sparse matrix
    if data.shape != (3, 3):  # only a 3 x 3 array could be either a matrix or a list of edges
        return data.ndim == 2 and data.shape[0] == data.shape[1] > 3
    has_odd_edges = (data[:, 2] == 0).any() or (data[:, 0] == data[:, 1]).any()  # a weight of 0, or a self-loop
    return bool(has_odd_edges or (data == data.T).all() or (data.diagonal() == 0).all() or np.isin(data, (0, 1)).all())


def _from_spark(frame: Any, /, ids: IdColumns, value: ValueColumns) -> Table:
    from pyspark.sql import functions

    def column(names: str | Sequence[str]) -> Any:
        return spark_column(names) if isinstance(names, str) else functions.struct(*map(spark_column, names))

    wanted = {**ids} if value is None else {**ids, "value": value}
    selected = frame.select(*(column(theirs).alias(ours) for ours, theirs in wanted.items()))
    try:
        types = {field.name: field.type for field in arrow_schema(selected)}
    except Exception as error:
        raise GraphError(f"a column has a type that Arrow cannot carry; cast it first: {error}") from None
    id_types = _id_types({label(theirs): pa.nulls(1, types[ours]) for ours, theirs in ids.items()})
    return Table(selected, id_types, None if value is None else of_arrow(types["value"]))


def _from_arrow(table: pa.Table, ids: IdColumns, value: ValueColumns) -> Table:
    def column(names: str | Sequence[str]) -> Any:
        if isinstance(names, str):
            return table[names]
        return pa.StructArray.from_arrays([table[name].combine_chunks() for name in names], names)

    columns = {ours: column(theirs) for ours, theirs in ids.items()}
    id_types = _id_types({label(theirs): columns[ours] for ours, theirs in ids.items()})
    if value is not None:
        columns["value"], kind = _values(column(value))
    return Table(pa.table(columns), id_types, None if value is None else kind)


def _values(column: Any) -> tuple[Any, ValueType]:
    """Returns a column of values and its type. UUIDs and ints past 63 bits are stored as ids are."""
    if not ("arrow.uuid" in str(column.type) or _is_wide(column)):
        return column, of_arrow(column.type)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_struct(column.type):
        names, (parts, kinds) = tuple(x.name for x in column.type), zip(*map(_values, column.flatten()), strict=True)
        return pa.StructArray.from_arrays(parts, names, mask=column.is_null()), Record(names, kinds)
    kind = id_kinds.of_column(column.type, wide=True) or of_arrow(column.type)
    return around_nulls(partial(id_kinds.stored_ids, kind), column), kind


def with_uuids_unpickled(table: Table) -> Table:
    """Converts pickled UUID values to a native column, so that they can be labels and can be saved."""
    if not (table.found and required(table.found).python is uuid.UUID and isinstance(table.data, pa.Table)):
        return table
    ids = _id_column(OBJECT.to_python(table.data["value"].combine_chunks()), "the values")
    column, kind = _values(ids)
    return dataclasses.replace(table, data=table.data.set_column(1, "value", column), value_type=kind, found=None)


def _id_types(columns: Mapping[str, Any]) -> dict[str, ValueType]:
    types = {}
    for name, column in columns.items():
        if kind := id_kinds.of_column(column.type, _is_wide(column)):
            types[name] = kind
        elif len(column) and not pa.types.is_null(column.type):
            hint = " (pandas turns ints into floats when one is null)" if pa.types.is_floating(column.type) else ""
            raise GraphError(f"ids must be {id_kinds.KINDS}, but column {name!r} is {column.type}{hint}. Cast it")
    return types


def _is_wide(column: Any) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_is_wide, column.flatten()))
    return bool(column.type == pa.uint64() and (pc.max(column).as_py() or 0) > INT_MAX)


def _from_pandas(frame: Any, ids: IdColumns, value: ValueColumns) -> Table:
    columns = {theirs: _id_column(frame[theirs], f"column {theirs!r}") for theirs in flat(*ids.values())}
    if isinstance(value, str) and frame[value].dtype == object:
        objects = frame[value].where(frame[value].notna(), None).tolist()
        return _with_objects(_from_arrow(pa.table(columns), ids, None), objects)
    for name in flat(value):
        try:
            columns[name] = pa.array(frame[name])
        except pa.ArrowException as error:
            raise GraphError(f"column {name!r} has no single type: {error}") from None
    return _from_arrow(pa.table(columns), ids, value)


def _from_tuples(rows: list[Any], role: str, ids: IdColumns, drops_values: bool) -> Table:
    width = len(ids)
    rows = [row if isinstance(row, (tuple, list)) or (hasattr(row, "shape") and row.shape) else (row,) for row in rows]
    if not isinstance(ids.get("id", ""), str):  # a row may be just a composite id
        rows = [row if len(row) and isinstance(row[0], tuple) else (tuple(row),) for row in rows]
    for number, row in enumerate(rows):
        if len(row) not in (width, width + 1):
            shape = f"({', '.join(ids)}[, value])"
            raise GraphError(f"each of the {role} must be {shape}, but number {number + 1} is {row!r}")
    columns = {
        name: _id_column([row[position] for row in rows], f"the {name} of the {role}")
        for position, name in enumerate(ids)
    }
    table = _from_arrow(pa.table(columns), {name: name for name in ids}, None)
    if drops_values or all(len(row) == width for row in rows):
        return table
    absent = 1.0 if role == "edges" else None
    return _with_objects(table, [row[width] if len(row) > width else absent for row in rows])


def _with_objects(table: Table, values: list[Any]) -> Table:
    kind = of_values(values)
    try:
        column = kind.to_arrow(values := [kind.check(value) for value in values])
    except (TypeError, OverflowError) as error:
        raise GraphError(f"a value cannot be stored: {error}") from None
    found = exact.of_all(values) if any(isinstance(part, Pickled) for part in parts_within(kind)) else None
    return Table(table.data.append_column("value", column), table.id_types, kind, found=found)


def _id_column(values: Any, place: str) -> pa.Array:
    mixed = f"{place} mixes types of ids; make them all ints or all strings"
    present = [value for value in values if value is not None] if getattr(values, "dtype", object) == object else []  # noqa: E721
    first = next(iter(present), None)
    if isinstance(first, (tuple, uuid.UUID, bytes, str)):  # Arrow would take a string among bytes for its bytes
        family = next(cls for cls in (tuple, uuid.UUID, bytes, str) if isinstance(first, cls))
        if any(not issubclass(cls, family) for cls in set(map(type, present)) - {float}):
            raise GraphError(mixed)
    if isinstance(first, uuid.UUID):
        cells = pa.array([getattr(value, "bytes", None) for value in values], pa.binary(16))
        return pa.ExtensionArray.from_storage(id_kinds.UUID_COLUMN, cells)
    if isinstance(first, tuple):
        rows = [value if isinstance(value, tuple) else (None,) * len(first) for value in values]
        if not first or len(set(map(len, rows))) > 1:
            raise GraphError(f"{place} must hold tuples of one length")
        parts = [_id_column(part, place) for part in zip(*rows, strict=True)]
        return pa.StructArray.from_arrays(parts, [f"id_{at + 1}" for at in range(len(parts))])
    try:
        try:
            return pa.array(values)
        except OverflowError:
            return pa.array(values, pa.uint64())
    except OverflowError:
        raise GraphError(f"{place} holds an id beyond 64 bits; pass such ids as strings or decimals") from None
    except pa.ArrowException as error:
        raise GraphError(f"{mixed} ({error})") from None


def common_id_type(tables: Sequence[Table]) -> ValueType:
    """Returns the type in which ids come back: the columns' own, or the widest if they differ."""
    filled = [x for x in tables if x is tables[0] or not isinstance(x.data, pa.Table) or x.data.num_rows]
    found = [pair for table in filled for pair in table.id_types.items()]
    kind: Any = found[0][1] if found else id_kinds.of_column(pa.int64())
    for _, other in found:
        if not (kind := id_kinds.common(kind, other)):
            listing = ", ".join(f"{name!r} is {each.public}" for name, each in found)
            raise GraphError(f"the id columns differ in type: {listing}. Cast them all to strings or all to ints")
    return kind  # type: ignore[no-any-return]
