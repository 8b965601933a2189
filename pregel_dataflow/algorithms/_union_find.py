"""Union-find over the nodes 0 to n - 1, a whole column at a time.

A forest is an array that gives each node's root, which is the smallest node of its set.
"""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

_EDGES_AT_ONCE = 1 << 17
"""Keeps the temporary arrays in the processor's cache."""


def singletons(count: int) -> Array:
    return np.arange(count, dtype=np.int32)


def joined(roots: Array, left: Array, right: Array) -> Array:
    """The forest once each left[k] and right[k] are in one set (Shiloach and Vishkin, 1982)."""
    while True:
        left, right = roots[left], roots[right]
        apart = np.flatnonzero(left != right)
        if not len(apart):
            return roots
        left, right, parents = left[apart], right[apart], roots.copy()
        np.minimum.at(parents, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(roots := parents.take(parents), parents):
            parents = roots


def sets_of_targets(count: int, offsets: Array, slots: Array) -> Array:
    """The forest of `count` targets, where the targets in each row of a CSR matrix are in one set.

    A few edges of each row join nearly all that will be joined, and the rest are only looked at once
    (Sutton et al., 2018).
    """
    rows = np.flatnonzero(np.diff(offsets))
    starts, ends = offsets[rows], offsets[rows + 1]
    firsts = slots[starts]
    roots = joined(singletons(count), firsts, slots[ends - 1])
    roots = joined(roots, firsts, slots[(starts + ends) // 2])

    row_roots, degrees = roots[firsts], ends - starts
    cuts = np.unique(np.searchsorted(starts, np.arange(0, len(slots) + _EDGES_AT_ONCE, _EDGES_AT_ONCE)))
    left, right = [firsts[:0]], [firsts[:0]]
    for low, high in pairwise(cuts):
        found = roots.take(slots[starts[low] : ends[high - 1]])
        expected = np.repeat(row_roots[low:high], degrees[low:high])
        apart = np.flatnonzero(found != expected)
        left.append(found[apart])
        right.append(expected[apart])
    return joined(roots, np.concatenate(left), np.concatenate(right))
