"""Lets ghosts pull what vertices send to all their neighbours, in a superstep that sends along most edges.

`compute` then only notes each vertex's share. A ghost combines the shares of its edges in the order in which pushing
would, so floats get the same digits. A vertex that sends nothing has the identity, which changes no total.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import indices
from pregel_dataflow.kernel.executor import Cells
from pregel_dataflow.kernel.native.gather import ON_INTS, Matrix
from pregel_dataflow.kernel.native.signature import identity_of
from pregel_dataflow.model.reductions import Sum
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ids import Array


class Shares:
    """The shares of one call of `compute`."""

    def __init__(self, spec: Spec, topology: Topology, matrix: Matrix) -> None:
        self._spec, self._topology, self._matrix = spec, topology, matrix
        self.numbers = matrix.new_shares(identity_of(spec.message, spec.combine))

    def combined(self, vertices: Array, edges: int) -> Cells:
        """Returns a message for each ghost that has one. `edges` is the number of edges that were sent along."""
        topology, shares, places = self._topology, self.numbers, self._matrix.places
        combine: Any = self._spec.combine
        size = len(topology.targets)
        if (2 if combine is Sum.combine else 4) * edges > len(topology.ghost_index):
            totals = self._matrix.gather(shares, combine, size)
        else:  # too few vertices have sent for pulling to pay, so push
            senders, totals = vertices[self._is_set(shares.take(places.take(vertices)))], np.full(size, shares[-1])
            _push_kernel(ON_INTS.get(combine, combine))(
                shares, senders, places, topology.offsets, topology.ghost_index, totals
            )
        reached = self._is_set(totals)
        positions = np.arange(size, dtype=np.int32) if reached.all() else np.flatnonzero(reached)
        numbers = totals if len(positions) == size else totals.take(positions)
        return Cells(positions, pa.array(numbers.astype(self._spec.message.python, copy=False)))

    def _is_set(self, numbers: Array) -> Array:
        """Marks the numbers that differ from the identity. It compares bits: -0.0 is a sum's identity, 0.0 is not."""
        return np.asarray(numbers.view(np.int64) != self.numbers.view(np.int64)[-1])


@functools.cache
def _push_kernel(combine: Any) -> Kernel:
    def push(shares: Any, vertices: Any, places: Any, offsets: Any, ghosts: Any, totals: Any) -> None:
        for row in indices(len(vertices)):
            share = shares[places[vertices[row]]]
            for edge in indices(offsets[vertices[row] + 1], offsets[vertices[row]]):
                totals[ghosts[edge]] = combine(totals[ghosts[edge]], share)

    return Kernel(push)
