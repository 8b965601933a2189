"""One partition of a graph."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.ids import Array, Placement, concat, inverse, offsets_of, ranked, stable_order, text_buffers

T = TypeVar("T")


@dataclass(frozen=True)
class EdgeList:
    src: pa.Array
    dst: pa.Array
    values: pa.Array | None = None
    """None when every value is 1.0."""
    incoming: Array | None = None
    """For a program that asks for in-edges: which of these are reversed copies."""
    order: Array | None = None
    """Parallel edges go by this, and then by their places here."""

    def __len__(self) -> int:
        return len(self.src)

    def take(self, positions: Array) -> EdgeList:
        return EdgeList(
            self.src.take(positions),
            self.dst.take(positions),
            None if self.values is None else self.values.take(positions),
            None if self.incoming is None else self.incoming[positions],
            None if self.order is None else self.order[positions],
        )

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


class Remembering:
    """Holds what is derived from an immutable object, for as long as that lives in this process."""

    def remember(self, name: Hashable, make: Callable[[], T], variant: tuple[Any, ...] = ()) -> T:
        """Of each name, only the last variant stays. Its parts count by identity."""
        memory = vars(self).setdefault("_memory", {})
        known = memory.get(name)
        if known is None or not all(map(operator.is_, known[0], variant)):
            known = memory[name] = variant, make()
        return cast(T, known[1])

    def shares_memory_with(self, other: Remembering) -> None:
        vars(self)["_memory"] = vars(other).setdefault("_memory", {})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memory"}


@dataclass(frozen=True)
class Topology(Remembering):
    """Vertices and their edges, immutable.

    `ids` is sorted. The edges of vertex i are offsets[i]:offsets[i + 1], in order of target and then of input.
    Edge e leads to targets[slots[e]]. `targets` is distinct, so a slot is also a cell of the outbox.
    The targets in block b are targets[target_starts[b]:target_starts[b + 1]].
    """

    ids: pa.Array
    offsets: Array
    slots: Array
    targets: pa.Array
    target_starts: Array
    edge_values: pa.Array | None = None
    incoming: Array | None = None
    out_degrees: Array | None = None
    """Only where the edges are not just the out-edges."""
    away: Array | None = None
    """Only where some vertices are split hubs: how many edges each has elsewhere. Such a one has none here."""

    def sources(self) -> Array:
        """The index of the vertex that holds each edge."""
        return np.repeat(np.arange(len(self.ids), dtype=np.int32), np.diff(self.offsets))

    def edge_list(self) -> EdgeList:
        src, dst = self.ids.take(self.sources()), self.targets.take(self.slots)
        return EdgeList(src, dst, self.edge_values, self.incoming)

    def filled_values(self) -> pa.Array:
        return pa.array(np.ones(len(self.slots))) if self.edge_values is None else self.edge_values

    def values_at(self, edges: Array) -> pa.Array:
        return pa.array(np.ones(len(edges))) if self.edge_values is None else self.edge_values.take(edges)

    @cached_property
    def num_out_edges(self) -> int:
        if self.out_degrees is None and self.away is None:
            return len(self.slots)
        return int(self.degrees().sum())

    def degrees(self) -> Array:
        """The out-degrees."""
        if self.out_degrees is not None:
            return self.out_degrees
        return np.diff(self.offsets) if self.away is None else np.diff(self.offsets) + self.away

    def checksum(self) -> int:
        total = 0
        for ids in (self.ids, self.targets):
            for part in [ids.to_numpy()] if pa.types.is_integer(ids.type) else text_buffers(ids):
                total = zlib.crc32(part.data, total)
        return zlib.crc32(self.slots.data, zlib.crc32(self.offsets.data, total))


def index_edges(edges: EdgeList, placement: Placement) -> Topology:
    """The topology of these edges, with just their sources as vertices."""
    if edges.order is not None and (edges.values is not None or edges.incoming is not None):
        edges = edges.take(stable_order(edges.order))
    ids, sources = ranked(edges.src)
    targets, ranks = ranked(edges.dst)
    homes = placement.of(targets)
    by_home = stable_order(homes)
    values, incoming = edges.values, edges.incoming
    if values is None and incoming is None:
        pairs = sources.astype(np.int64)
        pairs <<= 32
        pairs |= ranks
        pairs.sort()
        ranks = pairs.astype(np.int32)
    else:
        order = _edge_order(sources, ranks, len(ids), len(targets))
        ranks = ranks[order]
        values = None if values is None else values.take(order)
        incoming = None if incoming is None else incoming[order]
    return Topology(
        ids,
        offsets_of(np.bincount(sources, minlength=len(ids))),
        inverse(by_home)[ranks],
        targets.take(by_home),
        offsets_of(np.bincount(homes, minlength=placement.blocks)),
        values,
        incoming,
    )


def _edge_order(sources: Array, targets: Array, num_sources: int, num_targets: int) -> Array:
    """By source, target and position: in one sort, if the three fit a word."""
    position_bits = len(sources).bit_length()
    if (num_sources * num_targets) << position_bits >= 2**63:
        order = stable_order(targets)
        return np.asarray(order[stable_order(sources[order])])
    packed = sources.astype(np.int64)
    packed *= num_targets
    packed += targets
    packed <<= position_bits
    packed |= np.arange(len(packed), dtype=np.int32)
    packed.sort()
    packed &= 2**position_bits - 1
    return packed


def spread_offsets(topology: Topology, positions: Array, size: int) -> Array:
    """The offsets once the topology's vertices stand at these rising positions among `size` vertices."""
    degrees = np.zeros(size, np.int64)
    degrees[positions] = np.diff(topology.offsets)
    return offsets_of(degrees)


def all_in(block: int, blocks: int, size: int) -> Array:
    """The `target_starts` of targets that lie in one block."""
    return np.where(np.arange(blocks + 1) > block, size, 0)


@dataclass(frozen=True)
class Block(Remembering):
    """A topology as loaded, with the means to receive messages without looking up ids.

    The slots that block b has for this block lead to the vertices routes[route_starts[b]:route_starts[b + 1]].
    """

    index: int
    topology: Topology
    input_values: pa.Array | None
    routes: Array
    route_starts: Array
    checksum: int
    mirrors: Topology | None = None
    """All split hubs of the graph, with their edges to this block. Its targets are the block's vertices."""

    @property
    def layers(self) -> list[Topology]:
        return [self.topology, self.mirrors] if self.mirrors else [self.topology]

    @property
    def own_hubs(self) -> Array:
        away = self.topology.away
        return self.remember("hubs", lambda: np.zeros(0, np.int64) if away is None else np.flatnonzero(away))

    def edge_list(self) -> EdgeList:
        """All that lie here."""
        return EdgeList.concat([layer.edge_list() for layer in self.layers])

    def of_mirrors(self) -> Block:
        """A block whose vertices are the mirrors."""
        assert self.mirrors
        return Block(self.index, self.mirrors, None, self.routes[:0], self.route_starts * 0, self.checksum)

    @staticmethod
    def of(
        index: int, topology: Topology, values: pa.Array | None, routes: Array, starts: Array, mirrors: Topology | None
    ) -> Block:
        checksum = topology.checksum() + (mirrors.checksum() << 32 if mirrors else 0)
        return Block(index, topology, values, routes, starts, checksum, mirrors)

    def route_from(self, sources: range) -> Array:
        """Of the slots of one block, or of all targets of several."""
        routes = self.routes[self.route_starts[sources.start] : self.route_starts[sources.stop]]
        if len(sources) == 1:
            return routes
        return self.remember(sources, lambda: np.flatnonzero(np.bincount(routes)).astype(np.int32))
