"""The gather kernel. For each row of a sparse matrix, it combines its columns' shares by a built-in reduction.

A block's edges are such a matrix, of its vertices by their ghosts. A `GasProgram` gathers along it, from one share for
each ghost. `pulling.py` gathers along its transpose, from one share for each vertex.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import expect, indices, item, plus
from pregel_dataflow.model.reductions import And, Max, Min, Or, Sum
from pregel_dataflow.storage.block import Block, Topology
from pregel_dataflow.storage.ids import Array, inverse, offsets_of, stable_order

LEAST_EDGES = 1 << 21
LEAST_EDGES_A_ROW = 4
PASSES_BEFORE_BUILDING = 2
"""A program that has passed over all edges so often is likely to repay the passes that building a matrix takes."""
_ABREAST = 4
_AHEAD = 16
ON_INTS = {Or.combine: Max.combine, And.combine: Min.combine}
"""Bools are gathered as the ints 0 and 1."""


class Matrix(NamedTuple):
    """A sparse matrix with rows in groups of four of like length, so the processor works on four totals at once.

    Group g has the rows[4 * g : 4 * g + 4]. Their entries take turns in entries[starts[g] : starts[g + 1]], each row's
    in the order of its edges. An entry is the place of a share.
    """

    places: Array
    """The place of each column's share. Columns with many edges lie together, and so stay in the cache."""
    rows: Array
    starts: Array
    entries: Array

    def new_shares(self, identity: Any) -> Array:
        """Returns shares that all have the identity. The last one stays so, since it pads the shorter rows."""
        return np.full(len(self.places) + 1, identity, np.float64 if isinstance(identity, float) else np.int64)

    def gather(self, shares: Array, combine: Any, count: int) -> Array:
        """Returns the totals of the `count` rows. Raises an IndexError or an OverflowError if one overflows."""
        combine = ON_INTS.get(combine, combine)
        best, totals = shares.max() if combine is Max.combine else shares.min(), np.empty(count + 1, shares.dtype)
        _gather_kernel(combine)(shares, np.array([best]), self.rows, self.starts, self.entries, totals)
        return totals[:count]


def matrix_of(block: Block, transposed: bool) -> Matrix | None:
    """Returns the block's matrix if it has been built."""
    matrix: Matrix | None = block.derived.get(_name(transposed)) if _suits(block.topology, transposed) else None
    return matrix or None


def note_pass(block: Block, transposed: bool, edges: int) -> None:
    """Notes that a call has gone along so many edges without the matrix, and builds that once it is likely to pay."""
    topology, name = block.topology, _name(transposed)
    if _suits(topology, transposed) and 3 * edges > len(topology.ghost_index) and block.derived.get(name) is None:
        passed = (block.derived.get(f"{name}-passed") or 0) + edges
        is_due = passed >= PASSES_BEFORE_BUILDING * len(topology.ghost_index)
        block.derived[f"{name}-passed"] = 0 if is_due else passed  # the cache may have no room for the matrix
        if is_due:
            block.derived[name] = _built(topology, transposed) or ()


def pays(edges: int, rows: int) -> bool:
    """Returns whether a matrix of this shape is worth building."""
    return edges >= max(LEAST_EDGES, LEAST_EDGES_A_ROW * rows, 1)


def _name(transposed: bool) -> str:
    return "transposed" if transposed else "matrix"


def _suits(topology: Topology, transposed: bool) -> bool:
    return pays(len(topology.ghost_index), len(topology.targets if transposed else topology.ids))


def _built(topology: Topology, transposed: bool) -> Matrix | None:
    """Returns None if a few rows are so long that padding their groups would take much room."""
    _count(topology.ghost_index, of_ghosts := np.zeros(len(topology.targets), np.int32))
    of_vertices = np.diff(topology.offsets)
    lengths, uses = (of_ghosts, of_vertices) if transposed else (of_vertices, of_ghosts)
    order = stable_order(lengths.max() - lengths)
    starts = offsets_of(lengths[order[::_ABREAST]].astype(np.int64) * _ABREAST)
    if starts[-1] > min(1.5 * len(topology.ghost_index) + 1000, 2**31 - 2 * _ABREAST):
        return None
    places, ranks = inverse(stable_order(64 - np.frexp(uses)[1])), inverse(order)
    cursors = (starts[ranks // _ABREAST] + ranks % _ABREAST).astype(np.int32)
    entries = np.full(starts[-1], len(places), np.int32)
    (_fill_transposed if transposed else _fill)(topology.offsets, topology.ghost_index, places, cursors, entries)
    return Matrix(places, np.r_[order, [len(order)] * (-len(order) % _ABREAST)].astype(np.int32), starts, entries)


@Kernel
def _count(ghosts: Any, counts: Any) -> None:
    for edge in indices(len(ghosts)):
        counts[ghosts[edge]] += 1


@Kernel
def _fill(offsets: Any, ghosts: Any, places: Any, cursors: Any, entries: Any) -> None:
    for vertex in indices(len(cursors)):
        at = cursors[vertex]
        for edge in indices(offsets[vertex + 1], offsets[vertex]):
            entries[at] = places[ghosts[edge]]
            at += _ABREAST


@Kernel
def _fill_transposed(offsets: Any, ghosts: Any, places: Any, cursors: Any, entries: Any) -> None:
    last = len(ghosts) - 1
    for vertex in indices(len(places)):
        for edge in indices(offsets[vertex + 1], offsets[vertex]):
            expect(cursors, ghosts[min(edge + 2 * _AHEAD, last)])
            expect(entries, cursors[ghosts[min(edge + _AHEAD, last)]])
            entries[cursors[ghosts[edge]]] = places[vertex]
            cursors[ghosts[edge]] += _ABREAST


def _share(shares: Any, entries: Any, at: int, lane: int) -> Any:
    return item(shares, item(entries, plus(at, lane)))


@functools.cache
def _gather_kernel(combine: Any) -> Kernel:
    chooses = combine is not Sum.combine

    def gather(shares: Any, bests: Any, rows: Any, starts: Any, entries: Any, totals: Any) -> None:
        """Fills `totals`. With a minimum or a maximum, a row stops at the best share, so BFS reads few edges."""
        best, identity = bests[0], shares[len(shares) - 1]
        for group in indices(len(starts) - 1):
            a = b = c = d = identity
            at, end = starts[group], starts[group + 1]
            while at < end and not (chooses and (a == best) & (b == best) & (c == best) & (d == best)):
                a, b = combine(a, _share(shares, entries, at, 0)), combine(b, _share(shares, entries, at, 1))
                c, d = combine(c, _share(shares, entries, at, 2)), combine(d, _share(shares, entries, at, 3))
                at = plus(at, _ABREAST)
            first = group * _ABREAST
            totals[rows[first]], totals[rows[first + 1]] = a, b
            totals[rows[first + 2]], totals[rows[first + 3]] = c, d

    return Kernel(gather)
