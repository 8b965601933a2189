"""What a run has changed in one block. Each column is in the stored form of its type."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pregel_dataflow.kernel.columns import PatchedColumn
from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ids import Array
from pregel_dataflow.storage.memory import Spillable


@dataclass(frozen=True)
class Edits:
    """Recent changes to a topology, which are kept beside it so that a small change need not copy all edges."""

    own: Topology
    """The vertices whose edges have changed, with all their edges. A removed vertex has none."""
    num_edges: int
    ids: pa.Array | None = None
    """The ids of all vertices, if some were added or removed."""
    reshaped: bool = False
    """Whether more has changed than the values of edges."""
    spent: int = 0
    """What keeping the edits apart has cost, in edges. Once that passes the size of the topology, they are merged."""


@dataclass(frozen=True)
class GhostValues:
    """The values and out-degrees of the vertices that a block's edges lead to, followed by those of split hubs."""

    values: pa.Array
    degrees: Array


@dataclass(frozen=True)
class State:
    """The state of a block between two stages. It is immutable, so a stage can be run again from it."""

    column: PatchedColumn
    """The values of the vertices."""
    active: Array | None
    """The sorted indices of the vertices that have not halted. None stands for all."""
    fresh: Array | None = None
    """Flags for the vertices that have no initial value yet. None if all have one."""
    topology: Topology | None = None
    """Replaces the loaded topology, once the program has changed that."""
    edge_values: pa.Array | None = None
    """Replaces the topology's edge values, once the program has written one."""
    edits: Edits | None = None
    """Changes that are not yet merged into `topology` or `edge_values`."""
    emitted: tuple[Spillable[pa.Array], ...] = ()

    # Only a GasProgram has the remaining fields.
    ghosts: GhostValues | None = None
    applied: tuple[Array, pa.Array] | None = None
    """The vertices that have applied but not yet scattered, and the values that they had before."""
    priorities: Array | None = None
    """The priority of each vertex, if the program gives priorities."""

    @staticmethod
    def of(values: pa.Array, is_active: Array, fresh: Array | None = None, topology: Topology | None = None) -> State:
        return State(PatchedColumn(values), np.flatnonzero(is_active), fresh, topology)

    @property
    def values(self) -> pa.Array:
        return self.column.whole()

    @property
    def changes(self) -> tuple[object, object, object]:
        """The parts that differ from the loaded topology. Each is None until the program first changes it."""
        return self.topology, self.edge_values, self.edits and self.edits.own

    @property
    def is_active(self) -> Array:
        flags = np.full(len(self.column.base), self.active is None)
        flags[slice(0) if self.active is None else self.active] = True
        return flags


@dataclass(frozen=True)
class FinalState:
    """The state at the end of a run. It has the ids too, so a result can be read after its block is freed."""

    ids: pa.Array
    state: State

    @property
    def nbytes(self) -> float:
        """The size of its ids, values and emitted rows, or infinity if it also has changed edges."""
        if any(part is not None for part in self.state.changes):
            return math.inf
        return int(self.ids.nbytes + self.state.values.nbytes + sum(rows.nbytes for rows in self.state.emitted))
