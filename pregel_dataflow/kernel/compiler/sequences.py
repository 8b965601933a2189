"""Read-only sequences, sets and dicts over words."""

from __future__ import annotations

from typing import Any

from numba.core import types

from pregel_dataflow.kernel.compiler.memory import WORDS
from pregel_dataflow.kernel.compiler.pipeline import guarded, trusted
from pregel_dataflow.kernel.compiler.structs import Method, Sequence, Struct
from pregel_dataflow.kernel.compiler.values import numba_type, reader
from pregel_dataflow.kernel.native.words import width
from pregel_dataflow.model.types import ValueType


def define(struct: Struct, **functions: Any) -> None:
    struct.members |= {name: Method(trusted(function)) for name, function in functions.items()}


def _define_size(struct: Struct) -> None:
    define(struct, __len__=lambda s: s._count, __bool__=lambda s: s._count > 0, __not__=lambda s: s._count == 0)


def define_sequence(sequence: Sequence, at: Any) -> None:
    def getitem(items: Any, index: int) -> Any:
        if not -items._count <= index < items._count:
            raise IndexError
        return items._at((index + items._count if index < 0 else index) | 0)  # `| 0` refuses a float

    def contains(items: Any, wanted: Any) -> bool:
        for item in items:  # noqa: SIM110
            if item == wanted:
                return True
        return False

    _define_size(sequence)
    define(sequence, _at=at, __getitem__=getitem)
    sequence.members["__contains__"] = Method(guarded(contains))


def span(title: str, item: ValueType) -> Sequence:
    """The fields are the count, the words, and the number of the first item in them."""
    sequence = Sequence(title, numba_type(item), _words=WORDS, _first=types.int64)
    read, size = reader(item), width(item)
    define_sequence(sequence, lambda items, index: read(items._words, (items._first + index) * size))
    return sequence


def lookup(title: str, key: ValueType, value: ValueType | None) -> Struct:
    """A set or a dict, searched by bisection. It cannot be looped over, as Python's order is another."""
    struct = Struct(title, _count=types.int64, _keys=WORDS, _values=WORDS)
    read_key, key_size = reader(key), width(key)

    @guarded
    def find(table: Any, wanted: Any) -> int:
        low, high = 0, table._count
        while low < high:
            middle = (low + high) // 2
            if read_key(table._keys, middle * key_size) < wanted:
                low = middle + 1
            else:
                high = middle
        return low if low < table._count and read_key(table._keys, low * key_size) == wanted else -1

    _define_size(struct)
    define(struct, __contains__=lambda table, wanted: find(table, wanted) >= 0)
    if value is None:
        return struct
    read, size = reader(value), width(value)

    def getitem(table: Any, wanted: Any) -> Any:
        at = find(table, wanted)
        if at < 0:
            raise KeyError
        return read(table._values, at * size)

    def get(table: Any, wanted: Any, default: Any = None) -> Any:
        at = find(table, wanted)
        return default if at < 0 else read(table._values, at * size)

    define(struct, __getitem__=getitem)
    struct.members["get"] = Method(guarded(get))
    return struct
