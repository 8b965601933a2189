"""Values as machine code holds them: each a fixed number of 64-bit words.

A number or bool is one word. A string, list or vector is an address and a length. A value that may be None
is a flag and then the value. A tuple is its fields, one after the other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.graph.ids import Array, offsets_of, text_buffers
from pregel_dataflow.model.composites import ListOf, Record, VectorOf
from pregel_dataflow.model.types import Nullable, Scalar, ValueType

Gather = Callable[[Array, int], Array]
"""Concatenates the bytes at (address, length) pairs, given the bytes that one item takes."""

_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}


def is_plain_tuple(cls: type) -> bool:
    """Machine code knows nothing of a class's own constructor or operators."""
    operators = "lt", "le", "gt", "ge", "eq", "ne", "add", "mul", "len", "getitem", "iter", "contains", "bool"
    inherited = all(getattr(cls, f"__{x}__", None) is getattr(tuple, f"__{x}__", None) for x in operators)
    return inherited and (cls is tuple or "_tuple_new" in getattr(cls.__new__, "__globals__", ()))


def is_native(kind: ValueType) -> bool:
    if isinstance(kind, Nullable):
        return is_native(kind.inner)
    if isinstance(kind, Record):
        return is_plain_tuple(kind.python) and all(map(is_native, kind.fields))
    if isinstance(kind, ListOf):
        return kind.container is list and is_native(kind.item)
    return isinstance(kind, VectorOf) or (isinstance(kind, Scalar) and kind.python in (*_DTYPES, str))


def width(kind: ValueType) -> int:
    if isinstance(kind, Nullable):
        return 1 + width(kind.inner)
    if isinstance(kind, Record):
        return sum(map(width, kind.fields))
    return 1 if isinstance(kind, Scalar) and kind.python is not str else 2


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def to_words(kind: ValueType, column: pa.Array, keep: list[Any]) -> Array:
    """A row of words for each value. They may point into what is appended to `keep`."""
    if isinstance(kind, Nullable):
        present = column.is_valid().to_numpy(zero_copy_only=False)
        return np.column_stack([present, to_words(kind.inner, column, keep)])
    if isinstance(kind, Record):
        return np.hstack([to_words(f, part, keep) for f, part in zip(kind.fields, column.flatten(), strict=True)])
    if isinstance(kind, Scalar) and kind.python is not str:
        numbers = (column.fill_null(kind.python()) if column.null_count else column).to_numpy(zero_copy_only=False)
        return np.asarray(numbers.astype(np.int64) if kind.python is bool else numbers.view(np.int64))[:, None]
    if isinstance(kind, (ListOf, VectorOf)):
        bounds = column.offsets.to_numpy() if len(column) else np.zeros(1, np.int64)
        items = to_words(kind.item, column.values[bounds[0] : bounds[-1]], keep)
        starts = (bounds[:-1] - bounds[0]) * (8 * width(kind.item))
    else:
        bounds, items = text_buffers(column)
        starts = bounds[:-1]
    keep.append(items)
    return np.column_stack([starts + address(items), np.diff(bounds)])


def from_words(kind: ValueType, words: Array, gather: Gather, gaps: Array | None = None) -> pa.Array:
    if isinstance(kind, Nullable):
        absent = words[:, 0] == 0
        if not absent.any():
            return from_words(kind.inner, words[:, 1:], gather)
        return from_words(kind.inner, np.where(absent[:, None], 0, words[:, 1:]), gather, absent)
    if isinstance(kind, Record):
        starts = offsets_of(np.array([width(field) for field in kind.fields]))
        parts = [from_words(f, words[:, starts[at] : starts[at + 1]], gather) for at, f in enumerate(kind.fields)]
        return pa.StructArray.from_arrays(parts, kind.names, mask=None if gaps is None else pa.array(gaps))
    if isinstance(kind, Scalar) and kind.python is not str:
        numbers = np.ascontiguousarray(words[:, 0])
        return pa.array(numbers != 0 if kind.python is bool else numbers.view(_DTYPES[kind.python]), mask=gaps)
    buffers = [None if gaps is None else pa.array(~gaps).buffers()[1], pa.py_buffer(offsets_of(words[:, 1]))]
    if isinstance(kind, (ListOf, VectorOf)):
        size = width(kind.item)
        items = from_words(kind.item, gather(words, 8 * size).view(np.int64).reshape(-1, size), gather)
        return pa.Array.from_buffers(kind.stored, len(words), buffers, children=[items])
    return pa.Array.from_buffers(kind.stored, len(words), [*buffers, pa.py_buffer(gather(words, 1))])
