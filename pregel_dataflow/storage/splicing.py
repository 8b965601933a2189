"""Finds, removes and inserts a few items in long sorted columns, without sorting or hashing those again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.storage.ids import Array
from pregel_dataflow.storage.taking import take_joined


def marks(condition: pa.Array) -> Array:
    return np.asarray(condition.to_numpy(zero_copy_only=False))


def bisect(
    ids: pa.Array, wanted: pa.Array, low: Array, high: Array, after: bool, through: Array | None = None
) -> Array:
    """Returns where each wanted id belongs between its bounds: before the ids that equal it, or `after` them.

    With `through`, the sorted column is `ids.take(through)`.
    """
    found, rows = low.astype(np.int64), np.flatnonzero(low < high)
    low, high, wanted = found[rows], high[rows], wanted.take(rows)
    while len(rows):
        middle = (low + high) >> 1
        there = ids.take(middle if through is None else through[middle])
        goes_up = marks((pc.less_equal if after else pc.less)(there, wanted))
        low, high = np.where(goes_up, middle + 1, low), np.where(goes_up, high, middle)
        if not (is_open := low < high).all():
            found[rows] = low
            rows, low, high, wanted = rows[is_open], low[is_open], high[is_open], wanted.filter(pa.array(is_open))
    return found


def find(ids: pa.Array, wanted: pa.Array, low: Any = 0, high: Any = None) -> tuple[Array, Array]:
    """Returns where each wanted id belongs in the sorted `ids`, or between bounds, and whether it is there."""
    is_whole = high is None
    low, high = (np.broadcast_to(bound, len(wanted)) for bound in (low, len(ids) if is_whole else high))
    if is_whole and pa.types.is_integer(ids.type):
        places = np.searchsorted(ids.to_numpy(), wanted.to_numpy())
    else:
        places = bisect(ids, wanted, low, high, after=False)
    is_there = places < high
    is_there[is_there.copy()] = marks(pc.equal(ids.take(places[is_there]), wanted.filter(pa.array(is_there))))
    return places, is_there


@dataclass(frozen=True)
class Splice:
    """An edit to all columns of `size` items. Both arrays hold old positions, in rising order."""

    size: int
    removed: Array
    inserted_before: Array

    def numbers(self, old: Array, new: Any) -> Array:
        kept = np.delete(old, self.removed) if len(self.removed) else old
        return np.insert(kept, self._among_kept, new) if len(self.inserted_before) else kept

    def column(self, old: pa.Array, new: pa.Array) -> pa.Array:
        """Returns a column in new memory, so that no byte of a removed item is left in it."""
        if not len(self.removed) + len(new):
            return old
        rows = self.numbers(np.arange(self.size, dtype=np.int32), self.size + np.arange(len(new)))
        return take_joined(old, new, rows)

    def places_of_old(self) -> Array:
        """Returns the new position of each old item. That of a removed item means nothing."""
        steps = np.ones(self.size + 1, np.int32)
        np.add.at(steps, self.inserted_before, 1)
        steps[self.removed + 1] -= 1
        return np.cumsum(steps[:-1], dtype=np.int32) - 1

    def places_of(self, places: Array, is_there: Array) -> Array:
        """Returns new positions for what `find` has given, if the items that it missed are the inserted ones."""
        moved = places - self.removed.searchsorted(places) + self.inserted_before.searchsorted(places, "right")
        moved[~is_there] = self._among_kept + np.arange(len(self.inserted_before))
        return np.asarray(moved)

    @property
    def _among_kept(self) -> Array:
        return np.asarray(self.inserted_before - self.removed.searchsorted(self.inserted_before))
