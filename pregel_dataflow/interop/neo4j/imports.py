"""Columns as `neo4j-admin database import` takes them."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.interop.neo4j.choice import DELIMITER
from pregel_dataflow.model.inference import is_text


def is_list(arrow: pa.DataType) -> bool:
    return bool(pa.types.is_list(arrow) or pa.types.is_large_list(arrow) or pa.types.is_fixed_size_list(arrow))


def fits_array(lists: pa.Array) -> bool:
    """Whether the lists can be Neo4j arrays, which have no nulls, and whose CSV items are unquoted and trimmed."""
    items = lists.flatten()
    if is_text(items.type):
        return not items.null_count and not pc.any(pc.match_substring_regex(items, rf"{DELIMITER}|^\s|\s$|^$")).as_py()
    return not items.null_count and _kind(items.type) is not None


def as_property(name: str, column: pa.Array, as_array: bool) -> tuple[str, pa.Array]:
    """Returns a property's header and its cells. A column of a type that Neo4j lacks is declared as a string."""
    if re.search(r"[:(){}\r\n]", name):
        raise GraphError(f"Neo4j's header cannot hold the name {name!r}; rename that column")
    if as_array:
        lists = column.cast(pa.list_(column.type.value_type))
        cells = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, _cells(lists.values)), DELIMITER)
        return f"{name}:{_kind(column.type.value_type) or 'string'}[]", pc.if_else(lists.is_valid(), cells, None)
    kind = _kind(column.type)
    # Neo4j ignores this option, which lets a property graph read its own types back.
    if pa.types.is_decimal(column.type) or pa.types.is_duration(column.type):
        return f"{name}:string{{holds:{'decimal' if pa.types.is_decimal(column.type) else 'microseconds'}}}", column
    return f"{name}:{kind or 'string'}", _cells(column) if kind else column


def _kind(arrow: pa.DataType) -> str | None:
    if pa.types.is_timestamp(arrow):
        return "datetime" if arrow.tz else "localdatetime"
    if pa.types.is_integer(arrow) and arrow != pa.uint64():
        return "long"
    return {pa.bool_(): "boolean", pa.date32(): "date", pa.float32(): "double", pa.float64(): "double"}.get(arrow)


def _cells(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        return pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    return pc.replace_substring(text, " ", "T") if pa.types.is_timestamp(column.type) else text
