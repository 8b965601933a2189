"""Takes many rows from a column faster than Arrow and NumPy, which copy a list item by item and widen each position."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import ITEMS_LIKE_COMPILING, Kernel, can_compile
from pregel_dataflow.compiler.words import copy_items, indices
from pregel_dataflow.model import lanes
from pregel_dataflow.storage.ids import Array, offsets_of, ranges

_WORDS = pa.int64(), pa.float64()


def take(column: pa.Array, positions: Array) -> pa.Array:
    """Returns `column.take(positions)`."""
    is_small = len(positions) < ITEMS_LIKE_COMPILING and column.get_total_buffer_size() < 8 * ITEMS_LIKE_COMPILING
    if is_small or column.null_count or not can_compile():
        return column.take(positions)
    if pa.types.is_struct(column.type) and column.type.num_fields:
        return pa.StructArray.from_arrays([take(x, positions) for x in column.flatten()], fields=list(column.type))
    if pa.types.is_large_list(column.type):
        bounds: Any = lanes.bounds(column)
        firsts = take_numbers(bounds, positions)
        counts = take_numbers(bounds[1:], positions) - firsts
        return lanes.to_nested(column.type, counts, None, _take_ranges(column.values, firsts, counts))
    if column.type in _WORDS and len(positions) >= ITEMS_LIKE_COMPILING:
        words, taken = _new_words(column, len(positions))
        _take(lanes.of_leaf(column)[0], positions, words)
        return taken
    return column.take(positions)


def take_joined(head: pa.Array, tail: pa.Array, positions: Array) -> pa.Array:
    """Returns `take(pa.concat_arrays([head, tail]), positions)`, but copies lists of numbers only once."""
    is_large = head.get_total_buffer_size() + tail.get_total_buffer_size() >= 8 * ITEMS_LIKE_COMPILING
    if is_large and not head.null_count + tail.null_count and can_compile():
        if pa.types.is_struct(head.type) and head.type.num_fields:
            parts = [take_joined(*pair, positions) for pair in zip(head.flatten(), tail.flatten(), strict=True)]
            return pa.StructArray.from_arrays(parts, fields=list(head.type))
        is_list = pa.types.is_large_list(head.type)
        if is_list and head.values.type in _WORDS and not head.values.null_count + tail.values.null_count:
            head_bounds, tail_bounds = np.asarray(lanes.bounds(head)), np.asarray(lanes.bounds(tail))
            firsts = take_numbers(np.concatenate([head_bounds[:-1], tail_bounds[:-1] + len(head.values)]), positions)
            counts = take_numbers(np.concatenate([np.diff(head_bounds), np.diff(tail_bounds)]), positions)
            return lanes.to_nested(head.type, counts, None, _take_words(head.values, tail.values, firsts, counts))
    return take(pa.concat_arrays([head, tail]), positions)


def take_numbers(numbers: Array, positions: Array) -> Array:
    """Returns `numbers.take(positions)`, for positions that are not negative."""
    if len(positions) < ITEMS_LIKE_COMPILING or not can_compile():
        return numbers.take(positions)
    taken = np.empty(len(positions), numbers.dtype)
    source, target = (x.view(np.uint8) if x.dtype == bool else x for x in (numbers, taken))
    _take(source, positions, target)
    return taken


def _take_ranges(items: pa.Array, firsts: Array, counts: Array) -> pa.Array:
    total = int(counts.sum())
    if items.null_count or total < ITEMS_LIKE_COMPILING:
        return items.take(ranges(firsts, counts))
    if pa.types.is_struct(items.type) and items.type.num_fields:
        parts = [_take_ranges(part, firsts, counts) for part in items.flatten()]
        return pa.StructArray.from_arrays(parts, fields=list(items.type))
    if items.type not in _WORDS:
        return take(items, ranges(firsts, counts))
    return _take_words(items, items[:0], firsts, counts)


def _take_words(head: pa.Array, tail: pa.Array, firsts: Array, counts: Array) -> pa.Array:
    """Returns ranges of two columns of numbers, as if they were joined. Each range lies within one of them."""
    bounds = offsets_of(counts)
    words, taken = _new_words(head, int(bounds[-1]))
    _copy_ranges(lanes.of_leaf(head)[0], lanes.of_leaf(tail)[0], firsts, bounds, words)
    return taken


def _new_words(like: pa.Array, count: int) -> tuple[Array, pa.Array]:
    """Returns an unfilled column, and its memory as ints. Unlike NumPy, Arrow reuses large buffers."""
    buffer = pa.allocate_buffer(8 * count)
    return np.frombuffer(buffer, np.int64), pa.Array.from_buffers(like.type, count, [None, buffer])


@Kernel
def _take(numbers: Any, positions: Any, taken: Any) -> None:
    for at in indices(len(positions)):
        taken[at] = numbers[positions[at]]


@Kernel
def _copy_ranges(head: Any, tail: Any, firsts: Any, bounds: Any, taken: Any) -> None:
    """Copies each run of adjoining ranges in one piece."""
    start = 0
    for end in indices(len(firsts) + 1, 1):
        first, count = firsts[start], bounds[end] - bounds[start]
        if end == len(firsts) or firsts[end] != first + count or firsts[end] == len(head):
            if first < len(head):
                copy_items(head, first, taken, bounds[start], count)
            else:
                copy_items(tail, first - len(head), taken, bounds[start], count)
            start = end
