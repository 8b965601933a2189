"""Hashes and numbers the ids of a large_string or large_binary column."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.call import Array
from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import GOLDEN, expect, indices, plus, put_word, scrambled, shifted, times, word_at

_LIKE_ARROW = 1 << 17
"""Arrow encodes columns shorter than this. Its hash table is as quick as ours while it fits the CPU cache."""
_AHEAD = 16
_LOW = 2**32 - 1


def buffers(column: pa.Array) -> tuple[Array, Array]:
    """Returns the column's offsets and its bytes as NumPy arrays."""
    _, offsets, data = column.buffers()
    if not len(column):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    return bounds, np.frombuffer(data or b"", np.uint8)


def hashes(column: pa.Array) -> Array:
    _hash(*buffers(column), found := np.empty(len(column), np.uint64))
    return found


def encoded(column: pa.Array) -> pa.DictionaryArray:
    """Returns the column dictionary-encoded. It must have no nulls."""
    if len(column) < _LIKE_ARROW:
        return column.dictionary_encode()
    (bounds, data), numbers = buffers(column), np.empty(len(column), np.int32)
    table = np.zeros(1 << (len(column) * 4 // 3).bit_length(), np.uint64)
    starts, texts = np.zeros(len(column) + 1, np.int64), np.empty(bounds[-1] - bounds[0] + 8, np.uint8)
    count = _number(bounds, data, hashes(column), table, numbers, starts, texts)
    parts = [None, pa.py_buffer(starts[: count + 1].copy()), pa.py_buffer(texts[: starts[count]].copy())]
    return pa.DictionaryArray.from_arrays(numbers, pa.Array.from_buffers(column.type, count, parts), safe=False)


def merged_places(have: pa.Array, wanted: pa.Array) -> Array:
    """Returns the position of each wanted text, or -1. Both columns are sorted and distinct, so one pass is enough."""
    _merge(*buffers(have), *buffers(wanted), places := np.full(len(wanted), -1, np.int64))
    return places


@Kernel
def _merge(bounds: Any, data: Any, their_bounds: Any, their_data: Any, places: Any) -> None:
    row = theirs = 0
    while row < len(bounds) - 1 and theirs < len(places):
        a, b, a_end, b_end = bounds[row], their_bounds[theirs], bounds[row + 1], their_bounds[theirs + 1]
        while a < a_end and b < b_end and data[a] == their_data[b]:
            a, b = a + 1, b + 1
        ours, other = data[a] if a < a_end else -1, their_data[b] if b < b_end else -1
        if ours == other:
            places[theirs] = row
        row, theirs = row + (ours <= other), theirs + (other <= ours)


def _first_bytes(word: int, count: int) -> int:
    return word if count >= 8 else word & ((1 << (count << 3)) - 1)


@Kernel
def _hash(bounds: Any, data: Any, found: Any) -> None:
    for row in indices(len(found)):
        at, end, total = bounds[row], bounds[row + 1], 0
        while at <= end:
            word = _first_bytes(word_at(data, at), end - at)
            total = plus(total, scrambled(plus(word, times(end - at + 1, GOLDEN))))
            at += 8
        found[row] = scrambled(total)


@Kernel
def _number(bounds: Any, data: Any, hashes: Any, table: Any, numbers: Any, starts: Any, texts: Any) -> int:
    """Numbers the distinct texts, and returns their count.

    A cell of the hash table has the high half of a hash, and one more than the number of its text.
    """
    mask, last, count = len(table) - 1, len(numbers) - 1, 0
    for row in indices(len(numbers)):
        expect(table, hashes[min(row + 3 * _AHEAD, last)] & mask)
        expect(starts, table[hashes[min(row + 2 * _AHEAD, last)] & mask] & _LOW)
        expect(texts, starts[table[hashes[min(row + _AHEAD, last)] & mask] & _LOW] - 8)
        first, size, code = bounds[row], bounds[row + 1] - bounds[row], hashes[row]
        cell = code & mask
        while table[cell]:
            end = table[cell] & _LOW
            alike = not shifted(table[cell] ^ code, 32) and starts[end] - starts[end - 1] == size
            if alike and _are_same(data, first, texts, starts[end - 1], size):
                break
            cell = (cell + 1) & mask
        else:
            for at in range(0, size, 8):
                put_word(texts, starts[count] + at, word_at(data, first + at))
            count += 1
            starts[count], table[cell] = starts[count - 1] + size, (code & ~_LOW) | count
        numbers[row] = (table[cell] & _LOW) - 1
    return count


def _are_same(data: Any, first: int, other: Any, start: int, size: int) -> bool:
    at = 0
    while at < size and not _first_bytes(word_at(data, first + at) ^ word_at(other, start + at), size - at):
        at += 8
    return at >= size
