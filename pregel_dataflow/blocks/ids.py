"""Columns of ids: hashing, ranking, searching and placement. A column is int64, large_string or large_binary."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model.types import INT, ValueType

Array: TypeAlias = npt.NDArray[Any]

GOLDEN = 0x9E3779B97F4A7C15
_THIN, _LEAST_THIN = 16, 8192


def scramble(x: Any) -> Any:
    """SplitMix64's output function, for an array of np.uint64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def text_buffers(column: pa.Array) -> tuple[Array, Array]:
    """The offsets and bytes of a large_string or large_binary column."""
    _, offsets, data = column.buffers()
    if not len(column):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    return bounds, np.frombuffer(data or b"", np.uint8)


def hashes(ids: pa.Array) -> Array:
    """A hash that is the same on every machine and in every release. It places ids; it never names them."""
    if pa.types.is_integer(ids.type):
        return np.asarray(scramble(ids.to_numpy().view(np.uint64) + np.uint64(GOLDEN)))
    bounds, data = text_buffers(ids)
    padded = np.concatenate([data[bounds[0] : bounds[-1]], np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(padded) - 7, "<u8", padded.data, strides=(1,))
    lengths = np.diff(bounds)
    words = lengths // 8 + 1
    position = ranges(np.zeros_like(words), words) * 8
    left = np.repeat(lengths, words) - position
    word = word_at[np.repeat(bounds[:-1] - bounds[0], words) + position]
    last = left < 8
    word[last] &= (np.uint64(1) << (left[last] * 8).astype(np.uint64)) - np.uint64(1)
    mixed = scramble(word + (left + 1).astype(np.uint64) * np.uint64(GOLDEN))
    return np.asarray(scramble(np.add.reduceat(mixed, offsets_of(words)[:-1]) if len(ids) else mixed))


def offsets_of(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ranges(starts: Array, counts: Array) -> Array:
    """The concatenation of range(start, start + count)."""
    offsets = offsets_of(counts)
    return np.asarray(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts))


def is_thin(count: int, size: int) -> bool:
    """Whether sorting so many positions beats a pass over all there are."""
    return _THIN * count + _LEAST_THIN < size


def distinct(keys: Array) -> Array:
    """np.unique, which in NumPy 2 hashes before it sorts."""
    keys = np.sort(keys)
    return keys[np.concatenate([[True], keys[1:] != keys[:-1]])] if len(keys) else keys


def stable_order(keys: Array) -> Array:
    """argsort(kind="stable") for keys below 2**31, several times faster because NumPy vectorises sort."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= 2**32 - 1
    return packed


def groups(keys: Array, count: int) -> list[tuple[int, Array]]:
    """Each key below `count` that occurs, with its positions in order."""
    if count <= 4:
        found = [(key, np.flatnonzero(keys == key)) for key in range(count)]
    else:
        bounds = offsets_of(np.bincount(keys, minlength=count))
        found = list(enumerate(np.split(stable_order(keys), bounds[1:-1])))
    return [(key, positions) for key, positions in found if len(positions)]


def inverse(order: Array) -> Array:
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def ranked(ids: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct ids in order, and each id's position among them."""
    if pa.types.is_integer(ids.type) and len(ids):
        values = ids.to_numpy()
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values):  # dense enough for a table to beat hashing
            shifted = values - low if low else values
            present = np.zeros(high - low + 1, bool)
            present[shifted] = True
            ranks = np.cumsum(present, dtype=np.int32) - 1
            return pa.array(np.flatnonzero(present) + low), ranks[shifted]
    encoded = ids.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return encoded.dictionary.take(order), inverse(order)[encoded.indices.to_numpy()]


def locate(ids: pa.Array, wanted: pa.Array) -> Array:
    """The position of each wanted id in the sorted `ids`, or -1."""
    if not len(ids):
        return np.full(len(wanted), -1)
    if not pa.types.is_integer(ids.type) and is_thin(32 * len(wanted), len(ids)):
        places = [(bisect.bisect_left(ids, id, key=lambda x: x.as_py()), id) for id in wanted.to_pylist()]
        return np.array([at if at < len(ids) and ids[at].as_py() == id else -1 for at, id in places], np.int64)
    if not pa.types.is_integer(ids.type):
        return np.asarray(pc.index_in(wanted, ids).fill_null(-1).to_numpy(), np.int64)
    have, want = ids.to_numpy(), wanted.to_numpy()
    if (span := int(have[-1]) - int(have[0]) + 1) < 8 * len(want):  # a table beats searches that miss the cache
        table = np.full(span + 1, -1, np.int32)
        table[have - have[0]] = np.arange(len(have), dtype=np.int32)
        return table[np.where((want < have[0]) | (want > have[-1]), span, want - have[0])].astype(np.int64)
    positions = np.minimum(np.searchsorted(have, want), len(have) - 1)
    return np.where(have[positions] == want, positions, -1)


@dataclass(frozen=True)
class Placement:
    """Which block holds which id."""

    blocks: int
    partitioner: Any = None
    """A user's function of an id, or a `Lookup`."""
    id: ValueType = field(default=INT, compare=False)

    def of(self, ids: pa.Array) -> Array:
        if self.blocks == 1:
            return np.zeros(len(ids), np.int32)
        if pa.types.is_integer(ids.type) and not callable(self.partitioner):
            return self._hashed(ids)
        encoded = ids.dictionary_encode()
        place = self._chosen if callable(self.partitioner) else self._hashed
        return np.asarray(place(encoded.dictionary)[encoded.indices.to_numpy()])

    def _hashed(self, ids: pa.Array) -> Array:
        if self.partitioner is not None:
            return np.asarray(self.partitioner.numbers(hashes(ids)) % self.blocks, np.int32)
        half = np.uint64(32)
        return np.asarray((hashes(ids) >> half) * np.uint64(self.blocks) >> half, np.int32)

    def _chosen(self, ids: pa.Array) -> Array:
        assert self.partitioner
        blocks = np.empty(len(ids), np.int32)
        for position, id in enumerate(self.id.to_python(ids)):
            try:
                blocks[position] = self.partitioner(id).__index__() % self.blocks
            except Exception as error:
                raise GraphError(f"the partitioner gave no int for id {id!r}: {error!r}") from error
        return blocks
