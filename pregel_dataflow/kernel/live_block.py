"""A block as it stands in a run: what was loaded, with the run's changes on top."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.block import Block, EdgeList, Topology, index_edges, spread_offsets
from pregel_dataflow.blocks.ids import Array, Placement, concat, inverse, locate, ranked
from pregel_dataflow.kernel.columns import Patched, convert
from pregel_dataflow.kernel.records import State
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import FLOAT, INT, ValueType, required


@functools.lru_cache(maxsize=64)
def _one_of_each(kind: ValueType) -> ValueType:
    """So that a later run finds the edge values converted."""
    return kind


@dataclass(frozen=True)
class LiveBlock:
    spec: Spec
    placement: Placement
    block: Block
    state: State

    @staticmethod
    def unstarted(spec: Spec, placement: Placement, block: Block) -> LiveBlock:
        size = len(block.topology.ids)
        return LiveBlock(
            spec, placement, block, State(Patched(pa.nulls(size, spec.value.stored)), None, np.ones(size, bool))
        )

    @property
    def rebuilt(self) -> bool:
        return self.state.topology is not None

    @property
    def ids(self) -> pa.Array:
        return (self.state.topology or self.block.topology).ids

    @property
    def num_edges(self) -> int:
        return (self.state.topology or self.block.topology).num_out_edges

    @property
    def topology(self) -> Topology:
        """With the current edge values, in the program's type."""
        changed, written = self.state.topology, self.state.edge_values
        if changed and written is None:
            return changed
        own = changed or self.block.topology

        def typed() -> Topology:
            return dataclasses.replace(own, edge_values=self._input_edge_values() if written is None else written)

        return own.remember("typed", typed, (_one_of_each(self.spec.edge), written))

    def updated(self, **changes: Any) -> LiveBlock:
        """Takes the fields of a `State`, or all its `values` and `active`."""
        if "values" in changes:
            changes["column"] = Patched(changes.pop("values"))
        if "active" in changes:
            changes["awake"] = np.flatnonzero(changes.pop("active"))
        return LiveBlock(self.spec, self.placement, self.block, State(**vars(self.state) | changes))

    def without(self, vertices: Array, edges: Array | None, added: EdgeList | None = None) -> LiveBlock:
        """Drop the marked vertices with their edges, and the marked edges; then add edges of the others."""
        topology, state = self.topology, self.state
        dead = np.repeat(vertices, np.diff(topology.offsets))
        if edges is not None:
            dead |= edges
        if added is None and not vertices.any() and not dead.any():
            return self
        kept = np.flatnonzero(~vertices)
        ids = topology.ids.take(kept)
        remaining = topology.edge_list().take(np.flatnonzero(~dead))
        draft = index_edges(EdgeList.concat([remaining, added]) if added else remaining, self.placement)
        offsets = spread_offsets(draft, locate(ids, draft.ids), len(ids))
        return self.updated(
            topology=dataclasses.replace(draft, ids=ids, offsets=offsets),
            edge_values=None,
            values=state.values.take(kept),
            active=state.active[kept],
            fresh=None if state.fresh is None else state.fresh[kept],
        )

    def with_vertices(self, new_ids: pa.Array, values: pa.Array | None = None) -> LiveBlock:
        """Add distinct new vertices, all active. Those with a null value await their initial one."""
        if not len(new_ids):
            return self
        topology, state, count = self.topology, self.state, len(new_ids)
        values = pa.nulls(count, self.spec.value.stored) if values is None else values
        ids, positions = ranked(concat([topology.ids, new_ids]))
        order = inverse(positions)

        def extended(old: Array | None, new: Array) -> Array:
            return np.concatenate([np.zeros(len(topology.ids), new.dtype) if old is None else old, new])[order]

        degrees = topology.out_degrees
        return self.updated(
            topology=dataclasses.replace(
                topology,
                ids=ids,
                offsets=spread_offsets(topology, positions[:-count], len(ids)),
                out_degrees=None if degrees is None else extended(degrees, np.zeros(count, np.int64)),
            ),
            edge_values=None,
            values=concat([state.values, values]).take(order),
            active=extended(state.active, np.ones(count, bool)),
            fresh=extended(state.fresh, values.is_null().to_numpy(zero_copy_only=False)),
        )

    def _input_edge_values(self) -> pa.Array | None:
        topology, kind = self.block.topology, self.spec.edge
        if (given := topology.edge_values) is not None:
            return convert(given, self.spec.graph.edge, kind, self._name_edge)
        if kind == FLOAT:
            return None
        filler = kind.check(1) if required(kind) in (INT, FLOAT) else kind.zero(None)
        return kind.to_arrow([filler]).take(np.zeros(len(topology.slots), np.int32))

    def _name_edge(self, edge: int) -> str:
        edges = self.block.topology.edge_list()
        return f"the edge from {edges.src[edge].as_py()!r} to {edges.dst[edge].as_py()!r}"
