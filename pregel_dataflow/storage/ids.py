"""Columns of ids: hashing, ranking, searching and placement.

A column is int64, large_string or large_binary. Edges on their way to a block have them in a `compact` form, which
`ranked`, `locate`, `concat` and a placement take as well.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.compiler import words
from pregel_dataflow.compiler.call import Array as Array
from pregel_dataflow.compiler.kernels import ITEMS_LIKE_COMPILING, Kernel, can_compile
from pregel_dataflow.compiler.words import indices
from pregel_dataflow.errors import GraphError
from pregel_dataflow.model.types import INT, ValueType
from pregel_dataflow.storage import text

GOLDEN = words.GOLDEN % 2**64
_SPARSE, _LEAST_SPARSE = 16, 8192
_BITS = 32


def scramble(x: Any) -> Any:
    """SplitMix64's output function, for an array of np.uint64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def hashes(ids: pa.Array) -> Array:
    """Returns a hash of each id, the same on every machine and in every release. Different ids may collide."""
    if not pa.types.is_integer(ids.type):
        return text.hashes(ids)
    _hash(ids.to_numpy(), found := np.empty(len(ids), np.uint64))
    return found


def offsets_of(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ranges(starts: Array, counts: Array) -> Array:
    """Returns the concatenation of range(start, start + count) for each start and count."""
    offsets = offsets_of(counts)
    return np.asarray(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts))


def cuts_of(sizes: Array, most: int) -> list[int]:
    """Returns the bounds of runs of items. A run ends with the item that takes the total past a multiple of `most`."""
    ends = offsets_of(sizes)
    if ends[-1] <= most:
        return [0, len(sizes)]
    return [*np.flatnonzero(np.diff(ends[:-1] // most, prepend=-1)).tolist(), len(sizes)]


def is_sparse(count: int, size: int) -> bool:
    """Whether sorting `count` positions is faster than a pass over all `size` of them."""
    return _SPARSE * count + _LEAST_SPARSE < size


def distinct(keys: Array) -> Array:
    """Returns the sorted distinct keys. This avoids np.unique, which in NumPy 2 hashes before it sorts."""
    keys = np.sort(keys)
    return keys[np.concatenate([[True], keys[1:] != keys[:-1]])] if len(keys) else keys


def stable_order(keys: Array) -> Array:
    """Returns argsort(kind="stable") for keys below 2**31, several times faster because NumPy vectorises sort."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= 2**32 - 1
    return packed


def groups(keys: Array, count: int) -> list[tuple[int, Array]]:
    """Returns each key that occurs, with its positions in order. All keys are below `count`."""
    if count <= 4:
        found = [(key, np.flatnonzero(keys == key)) for key in range(count)]
    else:
        bounds = offsets_of(np.bincount(keys, minlength=count))
        _group(keys.astype(np.int32, copy=False), bounds.copy(), positions := np.empty(len(keys), np.int64))
        found = list(enumerate(np.split(positions, bounds[1:-1])))
    return [(key, positions) for key, positions in found if len(positions)]


def buckets_of(ids: pa.Array, count: int) -> Array:
    """Returns a number below `count` for each id, by a hash that is independent of the one that places it."""
    return np.asarray(scramble(hashes(ids)) % np.uint64(count), np.int32)


@Kernel
def _group(keys: Any, cursors: Any, positions: Any) -> None:
    for at in indices(len(keys)):
        positions[cursors[keys[at]]] = at
        cursors[keys[at]] += 1


def inverse(order: Array) -> Array:
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def compact(ids: pa.Array) -> pa.Array:
    """Returns ints in 32 bits if they fit, and texts as a dictionary, so that each distinct text is hashed once."""
    if not pa.types.is_integer(ids.type):
        return ids if isinstance(ids, pa.DictionaryArray) else text.encoded(ids)
    numbers = ids.to_numpy()
    narrows = ids.type == INT.stored and len(ids) and numbers.min() >= -(2**31) and numbers.max() < 2**31
    return pa.array(numbers.astype(np.int32)) if narrows else ids


def taken(ids: pa.Array, positions: Array) -> pa.Array:
    """Returns `ids.take(positions)`. A dictionary keeps only the entries that are still used."""
    return _trimmed(ids.take(positions)) if isinstance(ids, pa.DictionaryArray) else ids.take(positions)


def _trimmed(ids: pa.DictionaryArray) -> pa.DictionaryArray:
    used, numbers = ranked(ids.indices)
    return pa.DictionaryArray.from_arrays(numbers, ids.dictionary.take(used), safe=False)


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    if any(isinstance(column, pa.DictionaryArray) for column in columns):  # the joined dictionary may have repeats
        columns = list(map(compact, columns))
        firsts = offsets_of(np.array([len(column.dictionary) for column in columns])).tolist()
        numbers = np.concatenate([x.indices.to_numpy() + np.int32(at) for x, at in zip(columns, firsts, strict=False)])
        return pa.DictionaryArray.from_arrays(numbers, pa.concat_arrays([x.dictionary for x in columns]), safe=False)
    if {column.type.id for column in columns} == {pa.int32().id, INT.stored.id}:
        columns = [column.cast(INT.stored) for column in columns]
    return pa.concat_arrays(columns)


def ranked(ids: pa.Array) -> tuple[pa.Array, Array]:
    """Returns the sorted distinct ids, and each id's position among them."""
    if isinstance(ids, pa.DictionaryArray):
        used, numbers = ranked(ids.indices)
        names, ranks = ranked(ids.dictionary if len(used) == len(ids.dictionary) else ids.dictionary.take(used))
        return names, ranks[numbers]
    if is_int := pa.types.is_integer(ids.type):
        values = ids.to_numpy()
        low, high = (int(values.min()), int(values.max())) if len(ids) else (0, 0)
        if high - low < _BITS * len(values):  # dense enough for a bitmap to beat hashing
            found, ranks = np.empty(min(len(ids), high - low + 1), np.int64), np.empty(len(ids), np.int32)
            bitmap = np.zeros((high - low) // _BITS + 1, np.int64)
            found.resize(_rank(values, low, bitmap, found, ranks), refcheck=False)
            return pa.array(found), ranks
    encoded = ids.cast(INT.stored).dictionary_encode() if is_int else text.encoded(ids)
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return encoded.dictionary.take(order), inverse(order)[encoded.indices.to_numpy()]


@Kernel
def _rank(values: Any, low: int, bitmap: Any, found: Any, ranks: Any) -> int:
    """Each word of the bitmap has a bit for each of 32 ints, and above those the number of bits in earlier words."""
    for row in indices(len(values)):
        at = values[row] - low
        bitmap[at >> 5] |= 1 << (at & 31)
    count = 0
    for word in indices(len(bitmap)):
        bits = bitmap[word]
        bitmap[word] = count << _BITS | bits
        while bits:
            found[count] = low + _BITS * word + ((bits & -bits) - 1).bit_count()
            bits, count = bits & (bits - 1), count + 1
    for row in indices(len(values)):
        at = values[row] - low
        ranks[row] = (bitmap[at >> 5] >> _BITS) + (bitmap[at >> 5] & ((1 << (at & 31)) - 1)).bit_count()
    return count


def locate(ids: pa.Array, wanted: pa.Array) -> Array:
    """Returns the position of each wanted id in the sorted `ids`, or -1 for one that is absent."""
    if not len(ids):
        return np.full(len(wanted), -1)
    if isinstance(wanted, pa.DictionaryArray):
        return np.asarray(locate(ids, wanted.dictionary)[wanted.indices.to_numpy()])
    if not pa.types.is_integer(ids.type) and is_sparse(32 * len(wanted), len(ids)):
        places = [(bisect.bisect_left(ids, id, key=lambda x: x.as_py()), id) for id in wanted.to_pylist()]
        return np.array([at if at < len(ids) and ids[at].as_py() == id else -1 for at, id in places], np.int64)
    if not pa.types.is_integer(ids.type):
        return np.asarray(pc.index_in(wanted, ids).fill_null(-1).to_numpy(), np.int64)
    have, want = ids.to_numpy(), wanted.to_numpy().astype(np.int64, copy=False)
    if (span := int(have[-1]) - int(have[0]) + 1) < 8 * len(want):  # a table beats searches that miss the cache
        table = np.full(span + 1, -1, np.int32)
        table[have - have[0]] = np.arange(len(have), dtype=np.int32)
        return table[np.where((want < have[0]) | (want > have[-1]), span, want - have[0])].astype(np.int64)
    positions = np.minimum(np.searchsorted(have, want), len(have) - 1)
    return np.where(have[positions] == want, positions, -1)


def locate_sorted(ids: pa.Array, wanted: pa.Array) -> Array:
    """Like `locate`, and quicker for many texts, if the wanted ids are sorted and distinct too."""
    is_worthwhile = min(len(ids), len(wanted)) >= ITEMS_LIKE_COMPILING and not pa.types.is_integer(ids.type)
    return text.merged_places(ids, wanted) if is_worthwhile and can_compile() else locate(ids, wanted)


@dataclass(frozen=True)
class Placement:
    """Maps each id to the block that owns it, by a hash unless there is a partitioner."""

    blocks: int
    partitioner: Any = None
    """A user's function of an id, or a `Lookup`."""
    id: ValueType = field(default=INT, compare=False)

    def of(self, ids: pa.Array) -> Array:
        if self.blocks == 1:
            return np.zeros(len(ids), np.int32)
        if not callable(self.partitioner) and not isinstance(ids, pa.DictionaryArray):
            return self._hashed(ids)
        encoded = ids.cast(INT.stored).dictionary_encode() if pa.types.is_integer(ids.type) else compact(ids)
        place = self._chosen if callable(self.partitioner) else self._hashed
        return np.asarray(place(encoded.dictionary)[encoded.indices.to_numpy()])

    def _hashed(self, ids: pa.Array) -> Array:
        if self.partitioner is not None:
            return np.asarray(self.partitioner.numbers(hashes(ids)) % self.blocks, np.int32)
        scaled = hashes(ids)
        scaled >>= np.uint64(32)
        scaled *= np.uint64(self.blocks)
        scaled >>= np.uint64(32)
        return scaled.astype(np.int32)

    def _chosen(self, ids: pa.Array) -> Array:
        assert self.partitioner
        blocks = np.empty(len(ids), np.int32)
        for position, id in enumerate(self.id.to_python(ids)):
            try:
                blocks[position] = self.partitioner(id).__index__() % self.blocks
            except Exception as error:
                raise GraphError(f"the partitioner gave no int for id {id!r}: {error!r}") from error
        return blocks


@Kernel
def _hash(ids: Any, found: Any) -> None:
    for row in indices(len(ids)):
        found[row] = words.scrambled(words.plus(ids[row], words.GOLDEN))
