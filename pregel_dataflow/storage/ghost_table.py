"""Merges the ghosts of several topologies, and gathers some of their vertices into a new topology."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ids import (
    Array,
    concat,
    inverse,
    is_sparse,
    locate,
    offsets_of,
    ranges,
    ranked,
    stable_order,
)


class GhostTable(NamedTuple):
    """The distinct ids of some ghosts. Those that belong to block b are targets[starts[b]:starts[b + 1]], sorted."""

    targets: pa.Array
    starts: Array

    @staticmethod
    def of(topology: Topology) -> GhostTable:
        return GhostTable(topology.targets, topology.target_starts)

    def within(self, homes: range) -> GhostTable:
        """Returns the table of just the ghosts that belong to these blocks."""
        low, high = self.starts[homes.start], self.starts[homes.stop]
        return GhostTable(self.targets[low:high], np.minimum(np.maximum(self.starts, low), high) - low)

    def homes(self, ghosts: Array) -> Array:
        return np.searchsorted(self.starts, ghosts, "right") - 1


def ghost_table_of(ids: pa.Array, homes: Array, blocks: int) -> tuple[GhostTable, Array]:
    """Returns the ghost table of these ids, whose blocks are `homes`, and the ghost index of each id."""
    distinct, ranks = ranked(ids)
    home_of = np.empty(len(distinct), np.int32)
    home_of[ranks] = homes
    order = stable_order(home_of)
    return GhostTable(distinct.take(order), offsets_of(np.bincount(home_of, minlength=blocks))), inverse(order)[ranks]


def joined(chosen: Sequence[tuple[GhostTable, Array | None]]) -> tuple[GhostTable, list[Array]]:
    """Merges the chosen ghosts of several tables, where None chooses all. Also returns their new ghost indices."""
    ids = [x.targets if at is None else x.targets.take(at) for x, at in chosen]
    blocks = np.arange(len(chosen[0][0].starts) - 1, dtype=np.int32)
    homes = [np.repeat(blocks, np.diff(x.starts)) if at is None else x.homes(at) for x, at in chosen]
    ghosts, places = ghost_table_of(concat(ids), np.concatenate(homes), len(blocks))
    return ghosts, np.split(places, np.cumsum(list(map(len, ids)))[:-1])


def gathered(ids: pa.Array, *layers: Topology) -> Topology:
    """Returns the topology of these sorted ids. Each gets its edges from the first layer that has the id, if any."""
    starts, degrees, out_degrees, away = np.zeros((4, len(ids)), np.int64)
    free, parts, taken = np.ones(len(ids), bool), [], 0
    for layer in layers:
        found = locate(layer.ids, ids)
        rows = np.flatnonzero(free & (found >= 0))
        found, free[rows] = found[rows], False
        degrees[rows] = layer.offsets[found + 1] - layer.offsets[found]
        out_degrees[rows] = 0 if layer.out_degrees is None else layer.out_degrees[found]
        away[rows] = 0 if layer.away is None else layer.away[found]
        starts[rows] = taken + offsets_of(degrees[rows])[:-1]
        parts.append((layer, edges := ranges(layer.offsets[found], degrees[rows])))
        taken += len(edges)
    used = [_compacted(layer.ghost_index[edges], len(layer.targets)) for layer, edges in parts]
    whole, places = joined([(GhostTable.of(layer), ghosts) for layer, (ghosts, _) in zip(layers, used, strict=True)])
    order, has_in_edges = ranges(starts, degrees), layers[-1].incoming is not None
    values = None
    if any(layer.edge_values is not None for layer in layers):
        values = concat([layer.values_at(edges) for layer, edges in parts]).take(order)
    return Topology(
        ids,
        offsets_of(degrees),
        np.concatenate([some[ranks] for some, (_, ranks) in zip(places, used, strict=True)])[order],
        *whole,
        values,
        np.concatenate([x.incoming[edges] for x, edges in parts if x.incoming is not None])[order]
        if has_in_edges
        else None,
        None if layers[-1].out_degrees is None else out_degrees,
        None if layers[-1].away is None else away,
    )


def _compacted(ghosts: Array, size: int) -> tuple[Array, Array]:
    """Returns the distinct ghost indices in order, and the position of each of `ghosts` among them."""
    if is_sparse(len(ghosts), size):
        return np.unique(ghosts, return_inverse=True)
    used = np.zeros(size, bool)
    used[ghosts] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[ghosts]
