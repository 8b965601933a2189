"""Applies changes to blocks where they lie. Only the changes travel, and no edge is sorted again.

1. `Router.split` sends each change to the block of its source or its id.
2. `tell_removed` tells the blocks that have ghosts of removed vertices. It is left out if there are none.
3. `plan_edges` finds the edges that go and the places of those that come, and tells the owners of changed ghosts.
4. `apply` makes the new block.

No hub may be split.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import Scalar, ValueType, nullable, required
from pregel_dataflow.storage.block import Block, EdgeList, Topology
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, Rejects, VertexList, only, require_no_nulls
from pregel_dataflow.storage.deriving import one
from pregel_dataflow.storage.ids import (
    Array,
    concat,
    distinct,
    groups,
    inverse,
    offsets_of,
    ranges,
    ranked,
    stable_order,
)
from pregel_dataflow.storage.splicing import Splice, bisect, find, marks

_NONE = np.zeros(0, np.int64)


class Role(NamedTuple):
    """What the rows of one table are for."""

    action: str
    """The name of the argument of `Graph.update`."""
    fields: tuple[int, ...] | None = None
    """The fields of the graph's values that the table has, or None if it has whole values or none."""


@dataclass(frozen=True)
class Change:
    role: Role
    rows: Any
    """An `EdgeList` or a `VertexList`."""


class Tally(Counter[str]):
    """What a block has found, received and sent in one exchange."""


@dataclass(frozen=True)
class Router(Builder):
    roles: Sequence[Role] = field(default=(), kw_only=True)
    """The role of each table that is split."""

    def split(self, batch: pa.RecordBatch, table: int | None = None) -> Addressed:
        for block, rows in super().split(batch, table or 0):
            yield block, rows if isinstance(rows, Rejects) else Change(self.roles[table or 0], rows)


@dataclass(frozen=True)
class _Removed:
    """The receiver's ghosts whose vertices are removed, by their positions on the route to the `owner`."""

    owner: int
    positions: Array


@dataclass(frozen=True)
class _Rerouted:
    """The positions that a route has lost, and the ids that it has gained."""

    sender: int
    dropped: Array
    added: pa.Array


@dataclass(frozen=True)
class _EdgeEdit:
    edges: Splice
    added: EdgeList
    ghost_of_added: Array
    ghosts: Splice
    new_targets: pa.Array
    target_starts: Array


def tell_removed(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    require_no_nulls(records)
    yield from ((block.index, change) for change in only(Change, records))
    is_removed = np.zeros(len(block.topology.ids), bool)
    is_removed[_removed_rows(builder, block, records)[0]] = True
    routed = np.flatnonzero(is_removed[block.routes])
    for sender, some in groups(block.route_starts.searchsorted(routed, "right") - 1, builder.placement.blocks):
        yield sender, _Removed(block.index, routed[some] - block.route_starts[sender])
    yield DRIVER, Tally({"removed ghosts": len(routed)})


def plan_edges(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    require_no_nulls(records)
    old, blocks, starts = block.topology, builder.placement.blocks, block.topology.target_starts
    tally = Tally({"halves of rows": sum(_halves(builder, change.rows) for change in only(Change, records))})
    dead = _dead_edges(builder, block, records, tally)
    added = _edges_of(builder, [x.rows for x in only(Change, records) if x.role.action == "add_edges"])
    targets, ranks = ranked(added.dst)
    order = np.lexsort((ranks, ranked(added.src)[1]))
    added, ranks = added.take(order), ranks[order]
    tally["added edges"] = int(np.count_nonzero(_counted(builder, added)))

    by_home = stable_order(homes := builder.placement.of(targets))
    targets, homes = targets.take(by_home), homes[by_home]
    places, is_known = find(old.targets, targets, starts[homes], starts[homes + 1])
    uses = np.bincount(old.ghost_index, minlength=len(old.targets))
    uses -= np.bincount(old.ghost_index[dead], minlength=len(uses))
    uses[places[is_known]] += 1
    ghosts = Splice(len(uses), np.flatnonzero(uses == 0), places[~is_known])
    new_targets, new_starts = targets.filter(pa.array(~is_known)), homes[~is_known].searchsorted(np.arange(blocks + 1))
    dropped_starts = ghosts.removed.searchsorted(starts)
    for home in np.flatnonzero(np.diff(new_starts + dropped_starts)).tolist():
        dropped = ghosts.removed[dropped_starts[home] : dropped_starts[home + 1]] - starts[home]
        yield home, _Rerouted(block.index, dropped, new_targets[new_starts[home] : new_starts[home + 1]])
        tally["changed routes"] += 1

    edges = Splice(
        len(old.ghost_index), dead, bisect(old.targets, added.dst, *_rows(old, added), True, old.ghost_index)
    )
    ghost_of_added = ghosts.places_of(places, is_known)[inverse(by_home)[ranks]]
    yield (
        block.index,
        _EdgeEdit(edges, added, ghost_of_added, ghosts, new_targets, starts + new_starts - dropped_starts),
    )
    yield from ((block.index, x) for x in only(Change, records) if isinstance(x.rows, VertexList))
    yield DRIVER, tally


def apply(builder: Builder, block: Block, records: Sequence[Any]) -> Addressed:
    old, edit, rerouted = block.topology, one(_EdgeEdit, records), only(_Rerouted, records)
    removed, unknown = _removed_rows(builder, block, records)
    dropped = np.concatenate([_NONE, *(block.route_starts[x.sender] + x.dropped for x in rerouted)])
    listed = _listed(builder, records)

    # A removed vertex keeps its place if the additions name it again.
    named = [edit.added.src, *(x.rows.ids for x in listed), *(x.added for x in rerouted)]
    names, ranks = ranked(concat(named))
    places, is_known = find(old.ids, names)
    goes = np.zeros(len(old.ids), bool)
    if len(removed):
        goes[removed] = True
        goes[places[is_known]] = goes[np.delete(block.routes, dropped)] = False
    vertices = Splice(len(old.ids), np.flatnonzero(goes), places[~is_known])
    sources, *others = np.split(vertices.places_of(places, is_known)[ranks], np.cumsum([len(x) for x in named[:-1]]))

    degrees = vertices.numbers(np.diff(old.offsets), 0)
    losers = old.offsets.searchsorted(edit.edges.removed, "right") - 1
    renumbered = vertices.places_of_old()
    degrees = degrees + np.bincount(sources, minlength=len(degrees))
    degrees -= np.bincount(renumbered[losers[~goes[losers]]], minlength=len(degrees))
    is_unweighted = old.edge_values is None and edit.added.values is None
    topology = Topology(
        vertices.column(old.ids, names.filter(pa.array(~is_known))),
        offsets_of(degrees),
        edit.edges.numbers(edit.ghosts.places_of_old().take(old.ghost_index), edit.ghost_of_added),
        edit.ghosts.column(old.targets, edit.new_targets),
        edit.target_starts,
        None if is_unweighted else edit.edges.column(old.filled_values(), _values_of(edit.added, old)),
    )
    values = _vertex_values(block, vertices, removed, listed, others[: len(listed)])
    gained = dict(zip((x.sender for x in rerouted), others[len(listed) :], strict=True))
    yield block.index, Block.of(block.index, topology, values, *_routes(block, renumbered, dropped, gained), None)
    yield (
        DRIVER,
        Tally({"changed routes": len(rerouted), "removed vertices": len(removed), "unknown vertices": unknown}),
    )


def _routes(block: Block, renumbered: Array, dropped: Array, gained: dict[int, Array]) -> tuple[Array, Array]:
    """Returns the new routes and their starts. A route lists vertices in order of position."""
    kept = renumbered[np.delete(block.routes, dropped)]
    routes = np.split(kept, (block.route_starts - np.sort(dropped).searchsorted(block.route_starts))[1:-1])
    for sender, new in gained.items():
        routes[sender] = np.insert(routes[sender], routes[sender].searchsorted(new), new)
    return np.concatenate(routes), offsets_of(np.array([len(route) for route in routes]))


def _vertex_values(
    block: Block, vertices: Splice, removed: Array, listed: Sequence[Change], places: Sequence[Array]
) -> pa.Array | None:
    """Returns the old values, less those of removed vertices, and with the listed ones at their `places`."""
    if (old := block.input_values) is None or not (listed or len(removed) or len(vertices.inserted_before)):
        return old
    rows, columns = np.arange(len(old)), [old]
    rows[removed] = -1
    rows = vertices.numbers(rows, -1)
    for change, at in zip(listed, places, strict=True):
        if (values := change.rows.values) is None:
            continue
        if (fields := change.role.fields) is not None:
            pairs = enumerate(
                zip(values.flatten(), old.take(pa.array(rows[at], mask=rows[at] < 0)).flatten(), strict=True)
            )
            values = pa.StructArray.from_arrays([x if n in fields else y for n, (x, y) in pairs], fields=list(old.type))
        rows[at] = sum(map(len, columns)) + np.arange(len(at))
        columns.append(values)
    return concat(columns).take(pa.array(rows, mask=rows < 0))


def _listed(builder: Builder, records: Sequence[Any]) -> list[Change]:
    """Returns the added vertices of each role, without repeats."""
    changes = [change for change in only(Change, records) if change.role.action == "add_vertices"]
    listed = []
    for role in dict.fromkeys(change.role for change in changes):
        parts = [change.rows for change in changes if change.role == role]
        types = builder.types if parts[0].values is not None else replace(builder.types, vertex=None)
        listed.append(Change(role, replace(builder, types=types).merged(parts)))
    return listed


def _removed_rows(builder: Builder, block: Block, records: Sequence[Any]) -> tuple[Array, int]:
    """Returns the positions of the removed vertices, and the number of ids that are no vertices."""
    lists = [change.rows.ids for change in only(Change, records) if change.role.action == "remove_vertices"]
    places, is_there = find(block.topology.ids, ranked(concat([pa.array([], builder.types.id.stored), *lists]))[0])
    return places[is_there], int(np.count_nonzero(~is_there))


def _dead_edges(builder: Builder, block: Block, records: Sequence[Any], tally: Tally) -> Array:
    """Returns the positions of the edges that are removed, by name or with one of their ends."""
    old, rows = block.topology, _removed_rows(builder, block, records)[0]
    dead = [ranges(old.offsets[rows], old.offsets[rows + 1] - old.offsets[rows])]
    if told := only(_Removed, records):
        is_removed = np.zeros(len(old.targets), bool)
        is_removed[np.concatenate([old.target_starts[x.owner] + x.positions for x in told])] = True
        dead.append(np.flatnonzero(is_removed[old.ghost_index]))
        tally["removed ghosts"] = sum(len(x.positions) for x in told)
    changes = [change for change in only(Change, records) if change.role.action == "remove_edges"]
    for role in dict.fromkeys(change.role for change in changes):
        wanted = _edges_of(builder, [change.rows for change in changes if change.role == role])
        low, high = _rows(old, wanted)
        low = bisect(old.targets, wanted.dst, low, high, False, old.ghost_index)
        counts = bisect(old.targets, wanted.dst, low, high, True, old.ghost_index) - low
        edges, askers = ranges(low, counts), np.repeat(np.arange(len(wanted)), counts)
        if wanted.values is not None:
            fits = _equal(builder.types.edge, old.values_at(edges), wanted.values.take(askers), role.fields)
            edges, askers = edges[fits], askers[fits]
        dead.append(edges)
        is_unknown = np.bincount(askers, minlength=len(wanted)) == 0
        if wanted.values is not None and (is_unknown & (counts > 0) & _all_null(wanted.values)).any():
            raise GraphError(
                "a row of remove_edges has null for its value, but the edges between its ends have values. To remove "
                "those edges whatever their values, leave the value's columns out of the table"
            )
        tally["unknown edges"] += int(np.count_nonzero(is_unknown & _counted(builder, wanted)))
    return distinct(np.concatenate(dead))


def _all_null(values: pa.Array) -> Array:
    """Marks the rows without any value. A union with a table that has only ids leaves such rows."""
    columns = values.flatten() if pa.types.is_struct(values.type) else [values]
    return np.asarray(np.logical_and.reduce([marks(column.is_null()) for column in columns]))


def _rows(topology: Topology, edges: EdgeList) -> tuple[Array, Array]:
    """Returns the bounds of the old edges of each edge's source. Those of a new vertex are empty, and in its place."""
    ids, ranks = ranked(edges.src)
    places, is_there = find(topology.ids, ids)
    return topology.offsets[places][ranks], topology.offsets[places + is_there][ranks]


def _edges_of(builder: Builder, lists: Sequence[EdgeList]) -> EdgeList:
    """Returns the edges as one list, with ids in their stored form and not in a compact one."""
    stored = builder.types.id.stored
    edges = EdgeList.concat(lists or [EdgeList(*2 * [pa.array([], stored)])])
    src, dst = (x.dictionary_decode() if pa.types.is_dictionary(x.type) else x for x in (edges.src, edges.dst))
    return EdgeList(src.cast(stored), dst.cast(stored), edges.values)


def _values_of(added: EdgeList, old: Topology) -> pa.Array:
    return added.filled_values() if len(added) else old.filled_values()[:0]


def _counted(builder: Builder, edges: EdgeList) -> Array:
    """Marks one of the two directions of each undirected edge, or else all edges."""
    return np.asarray(marks(pc.less_equal(edges.src, edges.dst)) | builder.directed)


def _halves(builder: Builder, rows: EdgeList | VertexList) -> int:
    """Returns twice the number of the user's rows. An undirected edge comes in two halves, unless it is a loop."""
    if isinstance(rows, VertexList):
        return 2 * len(rows.ids)
    if builder.directed:
        return 2 * len(rows)
    edges = _edges_of(builder, [rows])
    return len(edges) + int(np.count_nonzero(marks(pc.equal(edges.src, edges.dst))))


def _equal(kind: ValueType, a: pa.Array, b: pa.Array, fields: Sequence[int] | None = None) -> Array:
    """Marks the values that are equal in these fields, or in all. A null equals a null, and NaN equals NaN."""
    if isinstance(kind := required(kind), Record):
        parts = enumerate(zip(kind.fields, a.flatten(), b.flatten(), strict=True))
        return np.asarray(np.logical_and.reduce([_equal(*part) for at, part in parts if not fields or at in fields]))
    if not isinstance(kind, Scalar):  # equal values, such as the decimals 1.5 and 1.50, may be stored differently
        pairs = zip(nullable(kind).to_python(a), nullable(kind).to_python(b), strict=True)
        return np.array([np.all(x == y) for x, y in pairs], bool)
    both_nan = pc.and_(pc.not_equal(a, a), pc.not_equal(b, b))
    return marks(pc.or_(pc.equal(a, b), both_nan).fill_null(pc.and_(a.is_null(), b.is_null())))
