"""Brings the tables that users pass to one shape: the id columns, then maybe `value`."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import exact
from pregel_dataflow.model.inference import is_text, of_arrow, of_values
from pregel_dataflow.model.types import Pickled, ValueType, parts_within

ValueColumns: TypeAlias = str | Sequence[str] | None

OWN_EDGES = ("src", "dst", "value")
"""The columns of `Result.edges`. In just such a table, `value` stands for `weight`."""


@dataclass(frozen=True)
class Table:
    """`data` is an Arrow table or a Spark DataFrame with just the columns that the graph needs."""

    data: Any
    id_types: dict[str, pa.DataType]
    """By the user's column name."""
    value_type: ValueType | None
    unused: tuple[str, ...] = ()
    """The names of the input's other columns."""
    found: ValueType | None = None
    """The exact type of the values, if `value_type` pickles some part of them."""


def is_spark_frame(data: Any) -> bool:
    return any(cls.__module__.startswith("pyspark.sql.") for cls in type(data).__mro__) and hasattr(
        data, "sparkSession"
    )


def is_connect_frame(data: Any) -> bool:
    return any(cls.__module__.startswith("pyspark.sql.connect") for cls in type(data).__mro__)


def arrow_schema(frame: Any) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    # The newest Spark must be told the zone of timestamps, which older ones take to be UTC.
    zone: Any = {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_schema).parameters else {}
    return to_arrow_schema(frame.schema, **zone)


def spark_column(name: str) -> Any:
    """The column of just this name, be there a dot or a space in it."""
    from pyspark.sql import functions

    return functions.col("`" + name.replace("`", "``") + "`")


def asks_for_none(value: ValueColumns) -> bool:
    return isinstance(value, (list, tuple)) and not value


def select(data: Any, role: str, ids: dict[str, str], value: ValueColumns, default_value: str) -> Table:
    """Take the id columns, which `ids` maps from our names to the user's, and the value's columns."""
    pandas = sys.modules.get("pandas")
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if is_spark_frame(data):
        names, build = list(data.columns), _from_spark
    elif isinstance(data, pa.Table):
        names, build = data.column_names, _from_arrow
    elif pandas and isinstance(data, pandas.DataFrame):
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

    def find(wanted: str) -> str | None:
        loose = [name for name in names if str(name).casefold() == str(wanted).casefold()]
        matches = [name for name in names if name == wanted] or loose
        if len(matches) > 1:
            raise GraphError(f"the {role} have several columns named {wanted!r}")
        return matches[0] if matches else None

    def require(wanted: str) -> str:
        if (name := find(wanted)) is None:
            raise GraphError(f"the {role} have no column {wanted!r}; they have {', '.join(map(repr, names))}")
        return name

    ids = {ours: require(theirs) for ours, theirs in ids.items()}
    others = [name for name in names if name not in ids.values()]
    if value is None:
        value = find("value" if tuple(names) == OWN_EDGES else default_value)
        value = value if value in others else None
    elif isinstance(value, (str, int)):
        value = require(value)
    else:
        value = [require(name) for name in value] or None
    used = [value] if isinstance(value, str) else value or []
    return dataclasses.replace(build(data, ids, value), unused=tuple(name for name in others if name not in used))


def _is_matrix(data: Any) -> bool:
    if not isinstance(data, np.ndarray):
        return hasattr(data, "nnz")  # SciPy's
    if data.shape != (3, 3):  # an array of another shape is no square, or is refused anyway
        return data.ndim == 2 and data.shape[0] == data.shape[1] > 3
    return bool((data == data.T).all() or (data.diagonal() == 0).all() or np.isin(data, (0, 1)).all())


def _from_spark(frame: Any, /, ids: dict[str, str], value: ValueColumns) -> Table:
    from pyspark.sql import functions

    columns = [spark_column(theirs).alias(ours) for ours, theirs in ids.items()]
    if value is not None:
        whole = spark_column(value) if isinstance(value, str) else functions.struct(*map(spark_column, value))
        columns.append(whole.alias("value"))
    selected = frame.select(*columns)
    try:
        types = {field.name: field.type for field in arrow_schema(selected)}
    except Exception as error:
        raise GraphError(f"a column has a type that Arrow cannot carry; cast it first: {error}") from None
    id_types = {theirs: types[ours] for ours, theirs in ids.items()}
    return Table(selected, id_types, None if value is None else of_arrow(types["value"]))


def _from_arrow(table: pa.Table, ids: dict[str, str], value: ValueColumns) -> Table:
    columns = {ours: table[theirs] for ours, theirs in ids.items()}
    if isinstance(value, str):
        columns["value"] = table[value]
    elif value is not None:
        columns["value"] = pa.StructArray.from_arrays([table[name].combine_chunks() for name in value], value)
    kind = None if value is None else of_arrow(columns["value"].type)
    return Table(pa.table(columns), {theirs: table[theirs].type for theirs in ids.values()}, kind)


def _from_pandas(frame: Any, ids: dict[str, str], value: ValueColumns) -> Table:
    columns = {theirs: _id_column(frame[theirs], f"column {theirs!r}") for theirs in ids.values()}
    if isinstance(value, str) and frame[value].dtype == object:
        objects = frame[value].where(frame[value].notna(), None).tolist()
        return _with_objects(_from_arrow(pa.table(columns), ids, None), objects)
    for name in [value] if isinstance(value, str) else value or ():
        try:
            columns[name] = pa.array(frame[name])
        except pa.ArrowException as error:
            raise GraphError(f"column {name!r} has no single type: {error}") from None
    return _from_arrow(pa.table(columns), ids, value)


def _from_tuples(rows: list[Any], role: str, ids: dict[str, str], drops_values: bool) -> Table:
    width = len(ids)
    rows = [row if isinstance(row, (tuple, list)) or (hasattr(row, "shape") and row.shape) else (row,) for row in rows]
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
    try:
        return pa.array(values)
    except OverflowError:
        raise GraphError(f"{place} holds an id beyond 64 bits; pass such ids as strings") from None
    except pa.ArrowException as error:
        raise GraphError(f"{place} mixes types of ids ({error}); make them all ints or all strings") from None


def common_id_type(tables: Sequence[Table]) -> pa.DataType:
    """The Arrow type in which ids come back: the columns' own, or int64 if they differ in width."""
    found: list[tuple[str, pa.DataType]] = []
    for table in tables:
        if isinstance(table.data, pa.Table) and not table.data.num_rows and table is not tables[0]:
            continue
        for name, arrow in table.id_types.items():
            arrow = arrow.value_type if pa.types.is_dictionary(arrow) else arrow
            if pa.types.is_integer(arrow) or is_text(arrow):
                found.append((name, arrow))
            elif not pa.types.is_null(arrow) and not (isinstance(table.data, pa.Table) and not len(table.data)):
                hint = " (pandas turns ints into floats when one is null)" if pa.types.is_floating(arrow) else ""
                raise GraphError(
                    f"ids must be ints or strings, but column {name!r} is {arrow}{hint}. Cast it to one of them"
                )
    widths = {arrow for _, arrow in found}
    if widths and all(map(is_text, widths)):
        return pa.string()
    if any(map(is_text, widths)):
        listing = ", ".join(f"{name!r} is {arrow}" for name, arrow in found)
        raise GraphError(f"the id columns differ in type: {listing}. Cast them all to strings or all to ints")
    return widths.pop() if len(widths) == 1 else pa.int64()
