"""A block is one partition of a graph: its vertices, their edges in CSR form, and its routes."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import expect, indices
from pregel_dataflow.storage import checksums, text
from pregel_dataflow.storage.ids import (
    Array,
    Placement,
    compact,
    concat,
    groups,
    inverse,
    offsets_of,
    ranked,
    stable_order,
    taken,
)

T = TypeVar("T")
_AHEAD = 16


@dataclass(frozen=True)
class EdgeList:
    src: pa.Array
    dst: pa.Array
    values: pa.Array | None = None
    """None when every value is 1.0."""
    incoming: Array | None = None
    """Marks the edges that are reversed copies. It is set only for a program that asks for in-edges."""
    order: Array | None = None
    """A sort key for parallel edges. Those with equal keys stay in the order of this list."""

    def __len__(self) -> int:
        return len(self.src)

    def take(self, positions: Array) -> EdgeList:
        return EdgeList(
            taken(self.src, positions),
            taken(self.dst, positions),
            None if self.values is None else self.values.take(positions),
            None if self.incoming is None else self.incoming[positions],
            None if self.order is None else self.order[positions],
        )

    def with_columns(self, names: tuple[str, ...]) -> EdgeList:
        """Returns the edges with just these fields of their values, or without values if there are no names."""
        if self.values is None or not names:
            return replace(self, values=None)
        fields = dict(zip((field.name for field in self.values.type), self.values.flatten(), strict=True))
        return replace(self, values=pa.StructArray.from_arrays([fields[name] for name in names], names))

    def compact(self) -> EdgeList:
        return replace(self, src=compact(self.src), dst=compact(self.dst))

    def filled_values(self) -> pa.Array:
        return pa.array(np.ones(len(self))) if self.values is None else self.values

    @staticmethod
    def concat(lists: Sequence[EdgeList]) -> EdgeList:
        lists = [edges for edges in lists if len(edges)] or lists[:1]
        unweighted = all(edges.values is None for edges in lists)
        incoming = [edges.incoming for edges in lists if edges.incoming is not None]
        orders = [edges.order for edges in lists if edges.order is not None]
        return EdgeList(
            concat([edges.src for edges in lists]),
            concat([edges.dst for edges in lists]),
            None if unweighted else concat([edges.filled_values() for edges in lists]),
            np.concatenate(incoming) if incoming else None,
            np.concatenate(orders) if orders else None,
        )


class DerivedCache(Protocol):
    """Holds data that is costly to derive from a block. Where it can, a cluster keeps that for later tasks."""

    def get(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: Any, /) -> None: ...


class Memoizing:
    """A mixin that lets an immutable object cache what is derived from it. The cache is not pickled."""

    def remember(self, name: Hashable, make: Callable[[], T], variant: tuple[Any, ...] = ()) -> T:
        """Returns the value cached under `name`.

        Calls `make` first if there is none, or if its `variant` differs. The parts of a variant are compared by
        identity.
        """
        memory = vars(self).setdefault("_memory", {})
        known = memory.get(name)
        if known is None or not all(map(operator.is_, known[0], variant)):
            known = memory[name] = variant, make()
        return cast(T, known[1])

    def shares_memory_with(self, other: Memoizing) -> None:
        vars(self)["_memory"] = vars(other).setdefault("_memory", {})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memory"}


@dataclass(frozen=True)
class Topology(Memoizing):
    """Vertices and their edges, immutable.

    `ids` is sorted. The edges of vertex i are offsets[i]:offsets[i + 1], in order of target and then of input. Edge e
    leads to targets[ghost_index[e]]. `targets` has the distinct ids of the ghosts, so a ghost index also names a cell
    of the outbox. The targets in block b are targets[target_starts[b]:target_starts[b + 1]].
    """

    ids: pa.Array
    offsets: Array
    ghost_index: Array
    targets: pa.Array
    target_starts: Array
    edge_values: pa.Array | None = None
    incoming: Array | None = None
    out_degrees: Array | None = None
    """The out-degree of each vertex. It is set only if the topology holds in-edges."""
    away: Array | None = None
    """How many edges each vertex has in mirrors, or None if none is a split hub. A split hub has no edges here."""

    def sources(self) -> Array:
        """Returns, for each edge, the index of the vertex that holds it."""
        return np.repeat(np.arange(len(self.ids), dtype=np.int32), np.diff(self.offsets))

    def edge_list(self) -> EdgeList:
        src, dst = self.ids.take(self.sources()), self.targets.take(self.ghost_index)
        return EdgeList(src, dst, self.edge_values, self.incoming)

    def filled_values(self) -> pa.Array:
        return pa.array(np.ones(len(self.ghost_index))) if self.edge_values is None else self.edge_values

    def values_at(self, edges: Array) -> pa.Array:
        return pa.array(np.ones(len(edges))) if self.edge_values is None else self.edge_values.take(edges)

    @cached_property
    def num_out_edges(self) -> int:
        if self.out_degrees is None and self.away is None:
            return len(self.ghost_index)
        return int(self.degrees().sum())

    def degrees(self) -> Array:
        """Returns the out-degree of each vertex, including the edges that lie in mirrors."""
        if self.out_degrees is not None:
            return self.out_degrees
        return np.diff(self.offsets) if self.away is None else np.diff(self.offsets) + self.away

    def checksum(self) -> int:
        total = checksums.of_edge_values(self.edge_values, self.offsets, self.ghost_index)
        for ids in (self.ids, self.targets):
            for part in [ids.to_numpy()] if pa.types.is_integer(ids.type) else text.buffers(ids):
                total = zlib.crc32(part.data, total)
        return zlib.crc32(self.ghost_index.data, zlib.crc32(self.offsets.data, total))


def index_edges(edges: EdgeList, placement: Placement) -> Topology:
    """Builds the topology of these edges. Its vertices are just their sources."""
    if edges.order is not None and (edges.values is not None or edges.incoming is not None):
        edges = edges.take(stable_order(edges.order))
    (ids, sources), dst, values, incoming = ranked(edges.src), edges.dst, edges.values, edges.incoming
    del edges  # a worker's memory peaks here
    targets, ghost_index = ranked(dst)
    del dst
    homes = placement.of(targets)
    by_home = np.concatenate([np.zeros(0, np.int64), *(rows for _, rows in groups(homes, placement.blocks))])
    offsets, ends = np.zeros(len(ids) + 2, np.int64), np.zeros(len(targets) + 1, np.int32)
    carried = len(ghost_index) * (values is not None or incoming is not None)
    scratch, order = np.empty(len(ghost_index) + carried, np.int32), sources[:carried]
    _sort_edges(sources, ghost_index, inverse(by_home), ends, scratch, offsets, carried > 0)
    del scratch
    return Topology(
        ids,
        offsets[:-1],
        ghost_index,
        targets.take(by_home),
        offsets_of(np.bincount(homes, minlength=placement.blocks)),
        None if values is None else values.take(order),
        None if incoming is None else incoming[order],
    )


@Kernel
def _sort_edges(sources: Any, targets: Any, ghost_of: Any, ends: Any, scratch: Any, offsets: Any, carries: int) -> None:
    """Sorts the edges by source and then by target, with two counting sorts.

    Afterwards `targets` has the ghost index of each sorted edge. If `carries`, `sources` has its old position.
    """
    count, last = len(sources), len(sources) - 1
    for edge in indices(count):
        ends[targets[edge] + 1] += 1
        offsets[sources[edge] + 2] += 1
    for at in indices(len(ends), 1):
        ends[at] += ends[at - 1]
    for at in indices(len(offsets), 1):
        offsets[at] += offsets[at - 1]
    for edge in indices(count):
        expect(ends, targets[min(edge + 2 * _AHEAD, last)])
        expect(scratch, ends[targets[min(edge + _AHEAD, last)]] << carries)
        place = ends[targets[edge]]
        ends[targets[edge]], scratch[place << carries] = place + 1, sources[edge]
        if carries:
            scratch[2 * place + 1] = edge
    for target in indices(len(ghost_of)):
        for at in indices(ends[target], ends[target - 1] if target else 0):
            expect(offsets, scratch[min(at + 2 * _AHEAD, last) << carries])
            later, source = offsets[scratch[min(at + _AHEAD, last) << carries] + 1], scratch[at << carries]
            expect(targets, later)
            place = offsets[source + 1]
            offsets[source + 1], targets[place] = place + 1, ghost_of[target]
            if carries:
                expect(sources, later)
                sources[place] = scratch[2 * at + 1]


def spread_offsets(topology: Topology, positions: Array, size: int) -> Array:
    """Returns the CSR offsets for `size` vertices, among which the topology's own are at these rising positions."""
    degrees = np.zeros(size, np.int64)
    degrees[positions] = np.diff(topology.offsets)
    return offsets_of(degrees)


def all_in(block: int, blocks: int, size: int) -> Array:
    """Returns the `target_starts` for `size` targets that all lie in `block`."""
    return np.where(np.arange(blocks + 1) > block, size, 0)


@dataclass(frozen=True)
class Block(Memoizing):
    """A topology as loaded, with the means to receive messages without looking up ids.

    The ghosts that block b has for this block lead to the vertices routes[route_starts[b]:route_starts[b + 1]].
    """

    index: int
    topology: Topology
    input_values: pa.Array | None
    routes: Array
    route_starts: Array
    checksum: int
    mirrors: Topology | None = None
    """All split hubs of the graph, with their edges to this block. The targets of these are the block's vertices."""

    @property
    def derived(self) -> DerivedCache:
        return self.remember("derived", dict[str, Any])

    @property
    def layers(self) -> list[Topology]:
        return [self.topology, self.mirrors] if self.mirrors else [self.topology]

    @property
    def own_hubs(self) -> Array:
        away = self.topology.away
        return self.remember("hubs", lambda: np.zeros(0, np.int64) if away is None else np.flatnonzero(away))

    def edge_list(self) -> EdgeList:
        """Returns all edges that lie in this block, including those of its mirrors."""
        return EdgeList.concat([layer.edge_list() for layer in self.layers])

    def of_mirrors(self) -> Block:
        """Returns a block whose vertices are this block's mirrors."""
        assert self.mirrors
        return Block(self.index, self.mirrors, None, self.routes[:0], self.route_starts * 0, self.checksum)

    @staticmethod
    def of(
        index: int, topology: Topology, values: pa.Array | None, routes: Array, starts: Array, mirrors: Topology | None
    ) -> Block:
        checksum = topology.checksum() + (mirrors.checksum() << 32 if mirrors else 0)
        checksum += checksums.of_vertex_values(values) << 64
        return Block(index, topology, values, routes, starts, checksum, mirrors)

    def route_from(self, sources: range) -> Array:
        """Returns the route from one sending block. For several, returns the sorted union of their routes."""
        routes = self.routes[self.route_starts[sources.start] : self.route_starts[sources.stop]]
        if len(sources) == 1:
            return routes
        return self.remember(sources, lambda: np.flatnonzero(np.bincount(routes)).astype(np.int32))
