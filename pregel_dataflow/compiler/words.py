"""Operations for kernels, on ints as 64-bit words and on flat arrays.

These are the interpreted versions; the compiler has its own.
"""

from __future__ import annotations

import ctypes
from typing import Any

_MASK = 2**64 - 1
GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15 - 2**64, 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64


def plus(a: int, b: int) -> int:
    return (a + b) & _MASK


def times(a: int, b: int) -> int:
    return (a * b) & _MASK


def shifted(a: int, bits: int) -> int:
    return a >> bits


def scrambled(x: int) -> int:
    """SplitMix64's output function."""
    x = times(x ^ shifted(x, 30), _FIRST)
    x = times(x ^ shifted(x, 27), _SECOND)
    return x ^ shifted(x, 31)


def word_at(data: Any, at: int) -> int:
    """Returns the little-endian word at a byte offset. Bytes beyond the end count as zero."""
    return int.from_bytes(data[at : at + 8], "little")


def put_word(data: Any, at: int, word: int) -> None:
    data[at : at + 8] = (word & _MASK).to_bytes(8, "little")


def indices(end: int, first: int = 0) -> range:
    """Returns `range(first, end)`. Unlike a compiled `range`, a loop over it does not poll for Ctrl-C."""
    return range(first, end)


def item(column: Any, at: int) -> Any:
    """Returns `column[at]` without a bounds check, for a position that is known to be valid."""
    return column[at]


def copy_items(source: Any, first: int, target: Any, at: int, count: int) -> None:
    """Copies `count` items between two arrays of one type, from position `first` on to position `at` on."""
    target[at : at + count] = source[first : first + count]


def expect(column: Any, at: int) -> None:
    """Prefetches an item that is soon needed. The position need not be valid."""


def number_at(address: int, at: int, bits: int) -> int:
    """Returns an item of the array of 32 or 64 bits at that address, without any check. One of 32 is not negative."""
    return (ctypes.c_int64 if bits == 64 else ctypes.c_uint32).from_address(address + at * bits // 8).value


def call_entry(entry: int, frame: int) -> int:
    """Calls the machine code of a unit on the frame at that address. Returns 0 if it has given up."""
    try:
        return int(ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(entry)(frame))
    except Exception:  # a call through Python has raised
        return 0
