"""Makes the blocks of one graph from those of another. Each function is one block's part in an exchange."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import CHANGED_INPUT, GraphError, PregelError
from pregel_dataflow.model.ids import count_nulls, stored_ids
from pregel_dataflow.storage.block import Block, EdgeList, Topology
from pregel_dataflow.storage.build import Addressed, Builder, VertexList, only
from pregel_dataflow.storage.checksums import of_vertex_values
from pregel_dataflow.storage.conservation import BROKEN
from pregel_dataflow.storage.ids import Array, concat, locate, offsets_of, ranked
from pregel_dataflow.storage.splicing import marks

T = TypeVar("T")
Merge: TypeAlias = Callable[[Array, pa.Array], pa.Array]
"""Takes a group number for each value, counted from 0, and the values. Returns one combined value for each group."""


class Values(VertexList):
    """Vertex values that replace a block's own. The ids are sorted, but need not be those of the block."""

    @cached_property
    def checksum(self) -> int:
        return of_vertex_values(self.ids) << 32 | of_vertex_values(self.values)


class Joined(VertexList):
    """Values by sorted id, to be joined to the rows of a table in the same block."""


class Chosen(VertexList):
    """The sorted ids of the vertices that were selected in one block."""


def one(kind: type[T], records: Sequence[Any]) -> T:
    if len(found := only(kind, records)) != 1:
        raise PregelError(f"{BROKEN}: a block has {len(found)} records of {kind.__name__} in place of one")
    return found[0]


def values_for(ids: pa.Array, listed: VertexList) -> pa.Array | None:
    if listed.values is None or listed.ids.equals(ids):
        return listed.values
    rows = locate(listed.ids, ids)
    return listed.values.take(pa.array(rows, mask=rows < 0))


@dataclass(frozen=True)
class BlockReader:
    """Takes a block from a task's records. Raises if Spark has recomputed it from input that has changed."""

    checksums: Sequence[int]
    value_checksums: Sequence[int] = ()
    """The checksum of each block's `Values`, if the graph has those."""

    def __call__(self, records: Sequence[Any]) -> Block:
        block = self.as_loaded(records)
        if not self.value_checksums:
            return block
        if (values := one(Values, records)).checksum != self.value_checksums[block.index]:
            raise GraphError(CHANGED_INPUT)
        other = replace(block, input_values=values_for(block.topology.ids, values))
        other.shares_memory_with(block)
        return other

    def as_loaded(self, records: Sequence[Any]) -> Block:
        if (block := one(Block, records)).checksum != self.checksums[block.index]:
            raise GraphError(CHANGED_INPUT)
        return block


def listed_once(edges: EdgeList) -> EdgeList:
    """Returns each undirected edge once: of its two directions, the one that starts at the smaller id."""
    return edges.take(np.flatnonzero(marks(pc.less_equal(edges.src, edges.dst))))


def reorient(reverses: bool, builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    """Sends a directed graph's edges to a new graph, reversed if `reverses`. The builder may make it undirected."""
    edges = block.edge_list()
    yield block.index, VertexList(block.topology.ids, block.input_values)
    yield from builder.placed(EdgeList(edges.dst, edges.src, edges.values) if reverses else edges)


def direct(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    """Sends each edge of an undirected graph to a directed one, once."""
    yield block.index, VertexList(block.topology.ids, block.input_values)
    yield from builder.by_source(listed_once(block.edge_list()))


def move(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    """Sends a block's vertices and edges to their blocks under the builder's placement."""
    yield from builder.by_id(VertexList(block.topology.ids, block.input_values))
    yield from builder.by_source(block.edge_list())


def simplify(merge: Merge, builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    """Drops self-loops, merges parallel edges, and sends the result to a new graph.

    An undirected edge is merged at only one end, so that both directions get exactly the same value.
    """
    yield block.index, VertexList(block.topology.ids, block.input_values)
    for topology in block.layers:
        edges = topology.edge_list()
        kept = np.flatnonzero(marks((pc.not_equal if builder.directed else pc.less)(edges.src, edges.dst)))
        pairs = (topology.sources().astype(np.int64) << 32 | topology.ghost_index)[kept]
        is_first = np.diff(pairs, prepend=-1) != 0
        values = merge(np.cumsum(is_first) - 1, topology.values_at(kept))
        yield from builder.placed(replace(replace(edges, values=None).take(kept[is_first]), values=values))


@dataclass(frozen=True)
class _OfRoute:
    """A record with one cell for each vertex on the route between the sender and the receiver."""

    sender: int
    cells: Any


class _OfTargets(_OfRoute):
    """Cells that go from the block that owns the vertices to the block that has ghosts of them."""


class _OfRouted(_OfRoute):
    """Cells that go from the block that has the ghosts to the block that owns the vertices."""


def _shares(kind: type[_OfRoute], sender: int, cells: Any, starts: Array) -> Addressed:
    for block, (low, high) in enumerate(pairwise(starts.tolist())):
        if low < high:
            yield block, kind(sender, cells[low:high])


def _in_order(kind: type[_OfRoute], records: Sequence[Any], starts: Array) -> list[Any]:
    parts = only(kind, records)
    if [part.sender for part in parts] != np.flatnonzero(np.diff(starts)).tolist():
        raise PregelError(f"{BROKEN}: a block has not heard once from each that it shares edges with")
    return [part.cells for part in parts]


def to_owners(block: Block, cells: Array) -> Addressed:
    """Sends a cell for each ghost to the block that owns its vertex."""
    return _shares(_OfRouted, block.index, cells, block.topology.target_starts)


def from_ghosts(block: Block, records: Sequence[Any]) -> Array:
    """Returns the cells that `to_owners` has sent to this block, in the order of its routes."""
    return np.concatenate([np.zeros(0, bool), *_in_order(_OfRouted, records, block.route_starts)])


@dataclass(frozen=True)
class _OfHubs:
    ids: pa.Array
    cells: pa.Array


def _tell_mirrors(block: Block, cells: pa.Array) -> Addressed:
    """Sends the cells of this block's split hubs to all blocks. `cells` has one for each vertex."""
    if len(hubs := block.own_hubs):
        record = _OfHubs(block.topology.ids.take(hubs), cells.take(hubs))
        yield from ((other, record) for other in range(len(block.route_starts) - 1))


def _of_mirrors(block: Block, records: Sequence[Any]) -> pa.Array:
    assert block.mirrors
    parts = only(_OfHubs, records)
    if sum(len(part.ids) for part in parts) != len(block.mirrors.ids):
        raise PregelError(f"{BROKEN}: a block has not heard once from each hub")
    return concat([part.cells for part in parts]).take(pc.sort_indices(concat([part.ids for part in parts])))


def _labels(builder: Builder, block: Block) -> pa.Array:
    assert block.input_values is not None
    if count := count_nulls(block.input_values):
        raise GraphError(
            f"to contract, each vertex needs a label, but at least {count:,} have none or a null. "
            "Take the subgraph of the others first"
        )
    try:
        return stored_ids(builder.types.id, block.input_values)
    except ValueError as error:
        raise GraphError(f"a label cannot be {builder.types.id}: {error}") from None


def tell_labels(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    labels = _labels(builder, block)
    yield from _shares(_OfTargets, block.index, labels.take(block.routes), block.route_starts)
    yield from _tell_mirrors(block, labels)


def relabel(merge: Merge, builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    topology, own = block.topology, _labels(builder, block)
    labels, ranks = ranked(own)
    yield from builder.by_id(VertexList(labels, pa.array(np.bincount(ranks, minlength=len(labels)))))
    ends = [[own, *_in_order(_OfTargets, records, topology.target_starts)]]
    ends += [[_of_mirrors(block, records), own]] if block.mirrors else []
    for layer, columns in zip(block.layers, ends, strict=True):
        labels, ranks = ranked(concat(columns))
        count, degrees, values = len(layer.ids), np.diff(layer.offsets), layer.filled_values()
        sources, targets = np.repeat(ranks[:count], degrees), ranks[count:][layer.ghost_index]
        if not builder.directed:
            ids = ranked(concat([layer.ids, layer.targets]))[1]
            kept = np.flatnonzero(np.repeat(ids[:count], degrees) <= ids[count:][layer.ghost_index])
            sources, targets = np.minimum(sources, targets)[kept], np.maximum(sources, targets)[kept]
            values = values.take(kept)
        yield from builder.by_source(_merged(merge, labels, sources, targets, values))


def merge_labels(merge: Merge, builder: Builder, index: int, records: Sequence[Any]) -> Addressed:
    if listed := only(VertexList, records):
        labels, ranks = ranked(concat([part.ids for part in listed]))
        sizes = np.bincount(ranks, concat([part.values for part in listed]).to_numpy())
        yield index, VertexList(labels, pa.array(sizes.astype(np.int64)))
    if lists := only(EdgeList, records):
        edges = EdgeList.concat(lists)
        labels, ranks = ranked(concat([edges.src, edges.dst]))
        yield from builder.placed(
            _merged(merge, labels, ranks[: len(edges)], ranks[len(edges) :], edges.filled_values())
        )


def _merged(merge: Merge, ids: pa.Array, sources: Array, targets: Array, values: pa.Array) -> EdgeList:
    pairs, numbers = ranked(pa.array(sources.astype(np.int64) * len(ids) + targets))
    sources, targets = np.divmod(pairs.to_numpy(), max(len(ids), 1))
    return EdgeList(ids.take(sources), ids.take(targets), merge(numbers, values))


@dataclass(frozen=True)
class _Kept:
    """Bitmaps of the vertices, edges and ghosts that a block would keep in a subgraph."""

    vertices: Array
    edges: Array
    ghosts: Array


def tell_kept(block: Block, vertices: Array, edges: Array | None) -> Addressed:
    """Runs the first exchange of a subgraph, in which both ends of each route tell each other what they keep.

    `vertices` marks the vertices that stay, and `edges` marks those of their edges that may stay.
    """
    topology = block.topology
    alive = np.repeat(vertices, np.diff(topology.offsets))
    if edges is not None:
        alive[alive.copy()] = edges
    used = np.zeros(len(topology.targets), bool)
    used[topology.ghost_index[alive]] = True
    yield block.index, _Kept(*map(np.packbits, (vertices, alive, used)))
    yield from to_owners(block, used)
    yield from _shares(_OfTargets, block.index, vertices[block.routes], block.route_starts)
    yield from _tell_mirrors(block, pa.array(vertices))


def filtered(block: Block, records: Sequence[Any]) -> Block:
    """Returns what is left of the block in a subgraph, given the records that `tell_kept` has sent to it."""
    old, kept = block.topology, one(_Kept, records)
    sizes = len(old.ids), len(old.ghost_index), len(old.targets)
    vertices, edges, ghosts = (
        np.unpackbits(x, count=n).view(bool) for x, n in zip(vars(kept).values(), sizes, strict=True)
    )
    ghosts &= np.concatenate([np.zeros(0, bool), *_in_order(_OfTargets, records, old.target_starts)])
    routes = from_ghosts(block, records) & vertices[block.routes]
    renumbered = np.where(ghosts, _numbers(ghosts), -1).take(old.ghost_index)
    edges &= renumbered >= 0
    topology = Topology(
        old.ids.filter(pa.array(vertices)),
        offsets_of(_counts(edges, old.offsets)[vertices]),
        renumbered[edges],
        old.targets.filter(pa.array(ghosts)),
        offsets_of(_counts(ghosts, old.target_starts)),
        None if old.edge_values is None else old.edge_values.filter(pa.array(edges)),
    )
    values = None if block.input_values is None else block.input_values.filter(pa.array(vertices))
    starts = offsets_of(_counts(routes, block.route_starts))
    return Block.of(block.index, topology, values, _numbers(vertices)[block.routes[routes]], starts, None)


def filter_and_move(
    choose: Callable[[Block, Array], Array] | None, builder: Builder, block: Block, records: Sequence[Any]
) -> Addressed:
    """Filters a block of a graph with split hubs, and sends what is left to be built anew.

    `choose` takes a block and some of its vertices, and marks which of their edges may stay.
    """
    assert block.mirrors
    yield from move(builder, filtered(block, records), records)
    hubs, mirrors = marks(_of_mirrors(block, records)), block.mirrors
    alive = np.repeat(hubs, np.diff(mirrors.offsets))
    if choose:
        alive[alive.copy()] = choose(block.of_mirrors(), np.flatnonzero(hubs))
    alive &= np.unpackbits(one(_Kept, records).vertices).view(bool)[mirrors.ghost_index]
    yield from builder.by_source(mirrors.edge_list().take(np.flatnonzero(alive)))


def without_isolated(block: Block) -> Block:
    """Returns the block without the vertices that no edge names."""
    old, mirrors = block.topology, block.mirrors
    kept = old.degrees() > 0
    kept[block.routes] = True
    if mirrors:
        kept[mirrors.ghost_index] = True
    ids, numbers, away = old.ids.filter(pa.array(kept)), _numbers(kept), None if old.away is None else old.away[kept]
    topology = replace(old, ids=ids, offsets=offsets_of(np.diff(old.offsets)[kept]), away=away)
    if mirrors:
        starts = np.minimum(mirrors.target_starts, len(ids))
        mirrors = replace(mirrors, ghost_index=numbers[mirrors.ghost_index], targets=ids, target_starts=starts)
    values = None if block.input_values is None else block.input_values.filter(pa.array(kept))
    return Block.of(block.index, topology, values, numbers[block.routes], block.route_starts, mirrors)


def _numbers(kept: Array) -> Array:
    return np.cumsum(kept, dtype=np.int32) - 1


def _counts(kept: Array, bounds: Array) -> Array:
    """Returns the number of marks between each bound and the next."""
    counts, filled = np.zeros(len(bounds) - 1, np.int64), np.flatnonzero(np.diff(bounds))
    counts[filled] = np.add.reduceat(kept, bounds[filled], dtype=np.int32)
    return counts
