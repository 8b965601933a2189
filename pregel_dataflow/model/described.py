"""Value types as JSON, for a saved graph. docs/reference/formats.md has the format."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import pyarrow as pa

from pregel_dataflow.model import ids
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.containers import DictOf, ListOf, VectorOf
from pregel_dataflow.model.quantities import DECIMAL, Timestamp
from pregel_dataflow.model.types import BOOL, BYTES, DATE, DURATION, FLOAT, INT, STR, Nullable, ValueType

_LEAVES: dict[str, Any] = {
    "int": INT,
    "float": FLOAT,
    "bool": BOOL,
    "str": STR,
    "bytes": BYTES,
    "decimal": DECIMAL,
    "date": DATE,
    "duration": DURATION,
    "instant": Timestamp(True),
    "datetime": Timestamp(False),
}
_CONTAINERS = {cls.__name__: cls for cls in (list, tuple, set, frozenset)}


def describe(kind: ValueType) -> Any:
    """Returns the type as JSON data. Raises TypeError for a pickled type. A record loses any class but tuple."""
    if isinstance(kind, ids.Composite):
        return {"composite": [[name, describe(part)] for name, part in zip(kind.names, kind.parts, strict=True)]}
    if kind.is_id:
        return {
            "id": "uuid" if kind.public == ids.UUID_COLUMN else str(kind.public),
            "wide": isinstance(kind, ids.Whole),
        }
    if isinstance(kind, Nullable):
        return {"nullable": describe(kind.inner)}
    if isinstance(kind, Record):
        fields = [[name, describe(field)] for name, field in zip(kind.names, kind.fields, strict=True)]
        return {"record": fields, "named": kind.declared is not tuple}
    if isinstance(kind, ListOf) and kind.container in _CONTAINERS.values():
        return {"items": describe(kind.item), "container": kind.container.__name__}
    if isinstance(kind, VectorOf):
        return {"vector": describe(kind.item), "size": kind.size}
    if isinstance(kind, DictOf):
        return {"keys": describe(kind.key), "values": describe(kind.value)}
    for name, leaf in _LEAVES.items():
        if kind == leaf:
            return name
    raise TypeError(kind)


def kind_of(described: Any) -> Any:
    match described:
        case {"composite": parts}:
            return ids.Composite(tuple(name for name, _ in parts), tuple(kind_of(part) for _, part in parts))
        case {"id": name, "wide": wide}:
            return ids.of_column(_arrow_type(name), wide)
        case {"nullable": inner}:
            return Nullable(kind_of(inner))
        case {"record": fields, "named": named}:
            record = Record(tuple(name for name, _ in fields), tuple(kind_of(field) for _, field in fields))
            return record if named else dataclasses.replace(record, declared=tuple)
        case {"items": item, "container": container}:
            return ListOf(kind_of(item), _CONTAINERS[container])
        case {"vector": item, "size": size}:
            return VectorOf(kind_of(item), size)
        case {"keys": key, "values": value}:
            return DictOf(kind_of(key), kind_of(value))
    return _LEAVES[described]


def _arrow_type(name: str) -> pa.DataType:
    if found := re.fullmatch(r"decimal(\d+)\((\d+), (-?\d+)\)", name):
        return (pa.decimal256 if found[1] == "256" else pa.decimal128)(int(found[2]), int(found[3]))
    if found := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(found[1]))
    return ids.UUID_COLUMN if name == "uuid" else pa.type_for_alias(name)
