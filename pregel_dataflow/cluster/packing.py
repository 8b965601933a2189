"""Bit-packs columns of ints for the wire. Spark spends far more on a byte than packing it costs."""

from __future__ import annotations

from typing import Any

import numpy as np

from pregel_dataflow.compiler.call import Array
from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import indices, put_word, word_at

_RUN = 256
"""This many consecutive ints share a minimum and a bit width. Ids and offsets rise slowly, and so take few bits."""
_WIDEST = 55


def packed(numbers: Array) -> tuple[Array, Array, Array] | None:
    """Returns each run's minimum, each run's width, and the bits. Returns None unless that saves an eighth."""
    firsts = np.arange(0, len(numbers), _RUN)
    lows, highs = (extreme.reduceat(numbers, firsts).astype(np.int64) for extreme in (np.minimum, np.maximum))
    widths = np.frexp((highs - lows).view(np.uint64))[1].astype(np.uint8)
    size = int(widths.sum(dtype=np.int64)) * _RUN // 8
    if widths.max() > _WIDEST or 8 * size > 7 * numbers.nbytes:
        return None
    _pack(numbers, lows, widths, bits := np.zeros(size + 8, np.uint8))
    return lows.view(np.uint8), widths, bits


def unpacked(kind: str, count: int, lows: Array, widths: Array, bits: Array) -> Array:
    _unpack(numbers := np.empty(count, kind), lows.view(np.int64), widths, bits)
    return numbers


@Kernel
def _pack(numbers: Any, lows: Any, widths: Any, bits: Any) -> None:
    at = 0
    for run in indices(len(lows)):
        low, width, waiting, count = lows[run], widths[run] & 63, 0, 0
        for row in indices(min((run + 1) * _RUN, len(numbers)), run * _RUN):
            waiting |= (numbers[row] - low) << count
            put_word(bits, at, waiting)
            count += width
            at, waiting, count = at + (count >> 3), waiting >> (count & 56), count & 7


@Kernel
def _unpack(numbers: Any, lows: Any, widths: Any, bits: Any) -> None:
    at = 0
    for run in indices(len(lows)):
        low, width, mask = lows[run], widths[run], (1 << widths[run]) - 1
        for row in indices(min((run + 1) * _RUN, len(numbers)), run * _RUN):
            numbers[row] = low + (word_at(bits, at >> 3) >> (at & 7) & mask)
            at += width
