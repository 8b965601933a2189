"""One call into machine code, and the memory that it reads and fills."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.graph.ids import Array
from pregel_dataflow.kernel.native import frame
from pregel_dataflow.kernel.native.machine_code import Entry
from pregel_dataflow.kernel.native.words import address, from_words, to_words
from pregel_dataflow.model.types import ValueType

_Grow = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_FIRST_WORDS = 1 << 12


class Buffers:
    """The heap and the logs, which machine code fills and asks to have enlarged."""

    def __init__(self, count: int, budget: int) -> None:
        self.counters = np.zeros(frame.BUFFERS + 3 * count, np.int64)
        self.exhausted = False
        self._states = self.counters[frame.BUFFERS :].reshape(count, 3)
        self._arrays = [np.zeros(0, np.int64)] * count
        self._full_heaps: list[Array] = []
        self._words_left = budget // 8

    def filled(self, buffer: int) -> Array:
        return self._arrays[buffer][: self._states[buffer, frame.USED]]

    def grow(self, buffer: int, words: int) -> int:
        """Make room for this many more words. Returns zero if that would pass the budget."""
        old, kept = self._arrays[buffer], self.filled(buffer)
        if buffer == frame.HEAP:  # words point into it, so it cannot move
            self._full_heaps.append(old)
            kept = old[:0]
        else:
            self._words_left += len(old)
        size = min(max(2 * len(old), len(kept) + words, _FIRST_WORDS), self._words_left // 2 + len(kept) // 2)
        size = max(size, len(kept) + words)
        self._words_left -= size
        if self._words_left < 0:
            self.exhausted = True
            return 0
        new = self._arrays[buffer] = np.empty(size, np.int64)
        new[: len(kept)] = kept
        self._states[buffer] = address(new), len(kept), size
        return 1


class Call:
    def __init__(self, entry: Entry, buffers: Buffers) -> None:
        self.buffers = buffers
        self._entry = entry
        self._table = np.zeros(frame.SIZE, np.int64)
        grow = _Grow(buffers.grow)
        self._keep: list[Any] = [grow]
        self[frame.GROW] = ctypes.cast(grow, ctypes.c_void_p).value or 0
        self[frame.COUNTERS] = buffers.counters

    def __setitem__(self, word: int, value: int | Array | None) -> None:
        if isinstance(value, np.ndarray):
            value = np.ascontiguousarray(value)
            self._keep.append(value)
            value = address(value)
        self._table[word] = value or 0

    def run(self, operation: int, count: int) -> bool:
        """Returns whether the code ended without raising."""
        self[frame.OPERATION], self[frame.COUNT] = operation, count
        return self._entry(address(self._table)) == 0

    def words(self, kind: ValueType, column: pa.Array) -> Array:
        self._keep.append(column)
        return to_words(kind, column, self._keep)

    def column(self, kind: ValueType, words: Array) -> pa.Array:
        return from_words(kind, words, self._gather)

    def _gather(self, spans: Array, item_bytes: int) -> Array:
        spans = spans * np.array([1, item_bytes])
        gathered = np.empty(spans[:, 1].sum(), np.uint8)
        self[frame.VALUES_IN], self[frame.VALUES_OUT] = spans, gathered
        self.run(frame.GATHER, len(spans))
        return gathered
