"""A key names a vertex of a graph with several labels: two bytes with its label's number, and then its id."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.types import BYTES, INT, STR, ValueType
from pregel_dataflow.patterns.catalog import Catalog, Label
from pregel_dataflow.storage import text
from pregel_dataflow.storage.ids import Array, concat, groups, inverse

KEY: Any = id_kinds.of_column(BYTES.stored)
MOST_LABELS = 1 << 16
TEXT: Any = id_kinds.of_column(STR.stored)
_INT_AS_BYTES = id_kinds.Whole(int, INT.stored)


def keys_of(catalog: Catalog, label: int, ids: pa.Array) -> pa.Array:
    """Returns the keys of some stored ids of one label."""
    if not catalog.has_keys:
        return ids
    cells = _INT_AS_BYTES.packed(ids) if ids.type == INT.stored else ids.cast(BYTES.stored)
    return pc.binary_replace_slice(cells, 0, 0, label.to_bytes(2))


def labels_in(catalog: Catalog, keys: pa.Array) -> Array:
    if not catalog.has_keys:
        return np.zeros(len(keys), np.int32)
    bounds, data = text.buffers(keys)
    return np.asarray(data[bounds[:-1]].astype(np.int32) << 8 | data[bounds[:-1] + 1])


def id_type(catalog: Catalog, labels: Collection[int]) -> ValueType:
    """Returns the type of ids that tell the vertices of these labels apart: for several, pairs of label and id."""
    kinds = [catalog.labels[label].id for label in sorted(labels)]
    return kinds[0] if len(kinds) == 1 else id_kinds.Composite(("label", "id"), (TEXT, shared_type(kinds)))


def shared_type(kinds: Collection[ValueType]) -> ValueType:
    """Returns a type that can show ids of all these types. That is text, if they differ."""
    shared: Any = next(iter(kinds))
    for kind in kinds:
        shared = shared and id_kinds.common(shared, kind)
    return TEXT if not shared or isinstance(shared, id_kinds.Composite) else shared  # type: ignore[no-any-return]


def ids_in(catalog: Catalog, labels: Collection[int], keys: pa.Array) -> pa.Array:
    """Returns the vertices' ids in the stored form of `id_type`. Each key must have one of the labels."""
    if not catalog.has_keys:
        return keys
    kind: Any = id_type(catalog, labels)
    if len(labels) == 1 or not len(keys):
        return _own_ids(kind, keys)

    def pairs(label: Label, ids: pa.Array) -> pa.Array:
        ids = ids if id_kinds.name_of(label.id) == id_kinds.name_of(kind.parts[1]) else _as_texts(label, ids)
        return kind.packed(pa.StructArray.from_arrays([pa.repeat(label.name, len(ids)), ids], kind.names))

    return _by_label(catalog, keys, pairs)


def texts_in(catalog: Catalog, keys: pa.Array) -> pa.Array:
    """Returns the vertices' ids as text, without their labels."""
    return _by_label(catalog, keys, _as_texts) if len(keys) else pa.array([], STR.stored)


def public_id(catalog: Catalog, vertex: Any) -> Any:
    """Takes a user's `(label, id)`, and returns it as an id of the `id_type` of all labels."""
    if not (isinstance(vertex, tuple) and len(vertex) == 2 and isinstance(vertex[0], str)):
        raise GraphError(f"name a vertex as (label, id), as in ({catalog.labels[0].name!r}, 5), and not as {vertex!r}")
    named = [catalog.labels[at] for at in sorted(catalog.labels_named(vertex[0]))]
    if not catalog.has_keys:
        return vertex[1]
    label = next((label for label in named if label.name == vertex[0]), named[0])
    return label.name, str(vertex[1]) if shared_type([x.id for x in catalog.labels]) == TEXT else vertex[1]


def _by_label(catalog: Catalog, keys: pa.Array, convert: Callable[[Label, pa.Array], pa.Array]) -> pa.Array:
    """Calls the function on the stored ids of each label, and returns its results in the order of the keys."""
    if not catalog.has_keys:
        return convert(catalog.labels[0], keys)
    found = [(catalog.labels[at], rows) for at, rows in groups(labels_in(catalog, keys), len(catalog.labels))]
    parts = [convert(label, _own_ids(label.id, keys.take(rows))) for label, rows in found]
    return concat(parts).take(inverse(np.concatenate([rows for _, rows in found])))


def _as_texts(label: Label, ids: pa.Array) -> pa.Array:
    if label.id.python in (int, str):
        return ids.cast(STR.stored)
    return pa.array([str(id) for id in label.id.to_python(ids)], STR.stored)


def _own_ids(kind: ValueType, keys: pa.Array) -> pa.Array:
    if not len(keys):
        return pa.array([], kind.stored)
    cells = pc.binary_replace_slice(keys, 0, 2, b"")
    return _INT_AS_BYTES.publish(cells) if kind.stored == INT.stored else cells.cast(kind.stored)


def name_of(catalog: Catalog, key: Any) -> str:
    """Names a vertex for an error message."""
    if not catalog.has_keys:
        return repr(key)
    label = catalog.labels[label_in(key)]
    return f"{id_reader(label.id)(key)!r} of {label.name}"


# The functions below read one key, and are compiled into programs.


def label_in(key: bytes) -> int:
    return key[0] << 8 | key[1]


def id_reader(kind: ValueType) -> Callable[[bytes], Any]:
    """Returns the function that takes a key, and returns its id of this type."""
    readers = {int: _int_in, str: _text_in, bytes: _bytes_in, decimal.Decimal: _decimal_in}
    return readers.get(kind.python) or (lambda key: kind.decode(key[2:]))


def _int_in(key: bytes) -> int:
    number = key[2] - 128
    for at in range(3, len(key)):
        number = number * 256 + key[at]
    return number


def _decimal_in(key: bytes) -> decimal.Decimal:
    return decimal.Decimal(_int_in(key))


def _text_in(key: bytes) -> str:
    return key[2:].decode()


def _bytes_in(key: bytes) -> bytes:
    return key[2:]
