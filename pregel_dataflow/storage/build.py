"""Builds blocks in three exchanges, each of which runs in parallel and addresses its output to blocks.

1. `Builder.split` sends each edge to the block of its source, and each listed vertex to its own.
2. `Builder.index` makes a block's CSR, and tells the other blocks which of their vertices it has edges to.
3. `Builder.assemble` adds those vertices, and keeps each such list as a route.

If the graph has hubs, `hubs.py` comes between the first two.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model.ids import count_nulls, stored_ids
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.storage import hubs
from pregel_dataflow.storage.block import Block, EdgeList, Topology, all_in, index_edges, spread_offsets
from pregel_dataflow.storage.conservation import require_conserved
from pregel_dataflow.storage.facts import BlockFacts, describe
from pregel_dataflow.storage.ids import Array, Placement, concat, groups, locate, offsets_of, ranked
from pregel_dataflow.storage.tables import Conversion

DRIVER = -1
"""The address of records that go back to the driver."""

Addressed: TypeAlias = Iterator[tuple[int, Any]]
Inboxes: TypeAlias = dict[int, list[Any]]
T = TypeVar("T")


def by_address(addressed: Iterable[tuple[int, Any]]) -> Inboxes:
    inboxes: Inboxes = {}
    for address, record in addressed:
        inboxes.setdefault(address, []).append(record)
    return inboxes


def only(kind: type[T], records: Iterable[Any]) -> list[T]:
    return [record for record in records if isinstance(record, kind)]


@dataclass(frozen=True)
class VertexList:
    ids: pa.Array
    values: pa.Array | None = None
    out_degrees: Array | None = None


@dataclass(frozen=True)
class Route:
    source: int
    ids: pa.Array


@dataclass(frozen=True)
class _Mirrors:
    hubs: hubs.Hubs
    draft: Topology


@dataclass(frozen=True)
class Size:
    edges: int
    diverted: bool


@dataclass(frozen=True)
class Rejects:
    """Stands for a batch whose rows cannot be placed, with the number of nulls in each id column."""

    nulls: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Built(BlockFacts):
    """A new block's facts, with the counts that show whether all that was sent to it has arrived."""

    listed: int
    routed: int


def require_no_nulls(records: Sequence[Any]) -> None:
    if rejects := only(Rejects, records):
        nulls = sum((Counter(reject.nulls) for reject in rejects), Counter[str]())
        found = ", ".join(f"{count} in {name}" for name, count in nulls.items())
        raise GraphError(f"ids cannot be null, but there are nulls: {found}. Drop or fill those rows")


def require_rearranged(direction: str, original: Sequence[BlockFacts], built: Sequence[Built]) -> None:
    edges = sum(x.edges for x in original) * (2 if direction == "both" else 1)
    where = "gathering the edges of hubs" if direction == "out" else "building the in-edges"
    require_whole(built, where, {"edges": edges, "listed vertices": sum(x.vertices for x in original)})


def require_whole(built: Sequence[Built], where: str, expected: dict[str, int]) -> None:
    """Raises unless the totals are as expected and each ghost is on a route. Otherwise its vertex may not exist."""
    found = [{"listed vertices": x.listed, "edges": x.edges, "routes": x.routed} for x in built]
    require_conserved(where, {**expected, "routes": sum(x.ghosts for x in built)}, found)


def _first_rows(rows: Array, size: int) -> Array:
    """Returns the first position in `rows` of each number below `size`, or -1 for a number that is absent."""
    first = np.full(size, -1)
    first[rows[::-1]] = np.arange(len(rows))[::-1]
    return first


@dataclass(frozen=True)
class Builder:
    """The settings of one graph's load. Its methods are the exchanges that turn rows into blocks."""

    types: GraphTypes
    placement: Placement
    directed: bool
    lists_vertices: bool
    column_names: dict[str, str]
    """The user's names for "src", "dst" and "id"."""
    split_hubs: hubs.Rule = field(default="auto", kw_only=True)
    conversions: Sequence[Conversion | None] = field(default=(), kw_only=True, compare=False)
    """The `Table.convert` of each table that the cluster splits."""
    name_vertex: Callable[[Any], str] = field(default=repr, kw_only=True, compare=False)

    def split(self, batch: pa.RecordBatch, table: int | None = None) -> Addressed:
        """Yields a batch's rows, addressed to blocks. Its columns are src and dst, or id, and maybe value.

        `table` is the position of the batch's table among those that the cluster splits.
        """
        if table is not None and self.conversions and (convert := self.conversions[table]):
            batch = convert(batch)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        values = columns.pop("value", None)
        if nulls := {self.column_names[name]: count for name, ids in columns.items() if (count := count_nulls(ids))}:
            yield 0, Rejects(nulls)
            return
        ids = [self._stored_ids(name, column) for name, column in columns.items()]
        kind = self.types.vertex if "id" in columns else self.types.edge
        values = None if values is None or kind is None else self._stored(kind, values)
        if "id" in columns:
            yield from self.by_id(VertexList(ids[0], values))
            return
        yield from self.placed(EdgeList(ids[0], ids[1], values))

    def placed(self, edges: EdgeList) -> Addressed:
        """Yields the edges, addressed to the blocks of their sources. An undirected edge goes to both its ends."""
        yield from self.by_source(short := edges.compact())
        if not self.directed:
            proper = np.flatnonzero(pc.not_equal(edges.src, edges.dst).to_numpy(zero_copy_only=False))
            yield from self.by_source(EdgeList(short.dst, short.src, edges.values).take(proper))

    def split_again(self, records: Sequence[Any]) -> Addressed:
        """Readdresses the records that `split` made for another number of blocks."""
        if only(hubs.Diverted, records):
            records = [*only(Rejects, records), *only(VertexList, records), *filter(None, [hubs.in_order(records)])]
        for record in records:
            if isinstance(record, Rejects):
                yield 0, record
            else:
                yield from self.by_source(record) if isinstance(record, EdgeList) else self.by_id(record)

    def rearrange(self, block: Block, direction: str, columns: tuple[str, ...] | None) -> Addressed:
        """Runs the first exchange of a view of a built graph, in which vertices hold in-edges or hubs are not split."""
        topology = block.topology
        degrees = None if direction == "out" else topology.degrees()
        yield block.index, VertexList(topology.ids, block.input_values, degrees)
        for layer in block.layers:
            edges = layer.edge_list().compact()
            edges = edges if columns is None else edges.with_columns(columns)
            if direction != "in":
                own = dataclasses.replace(edges, incoming=None if direction == "out" else np.zeros(len(edges), bool))
                yield from [(block.index, own)] if layer is topology else self.by_source(own)
            if direction != "out":
                yield from self.by_source(EdgeList(edges.dst, edges.src, edges.values, np.ones(len(edges), bool)))

    def index(self, block: int, records: list[Any]) -> Addressed:
        """Yields the block's size, CSR and routes, or only the size if any edges were diverted.

        It takes the edges out of `records`, to free them early.
        """
        require_no_nulls(records)
        no_ids, lists = pa.array([], self.types.id.stored), only(EdgeList, records)
        no_values = None if self.types.edge.stored == pa.float64() else pa.array([], self.types.edge.stored)
        yield DRIVER, (size := Size(sum(map(len, lists)), bool(only(hubs.Diverted, records))))
        if size.diverted:
            return

        def drained(lists: list[EdgeList]) -> EdgeList:
            # Out-edges go before reversed ones, whichever block those came from.
            lists.sort(key=lambda x: x.order is None and x.incoming is not None and any(x.incoming[:1]))
            whole = EdgeList.concat(lists or [EdgeList(no_ids, no_ids, no_values)])
            lists.clear()
            return whole

        records[:] = [record for record in records if not isinstance(record, EdgeList)]
        yield block, (topology := index_edges(drained(lists), self.placement))
        for split in only(hubs.Hubs, records):
            of_hubs = [x.edges for x in only(hubs.HubEdges, records)]
            yield block, _Mirrors(split, index_edges(drained(of_hubs), Placement(1)))
        for vertices in only(VertexList, records):
            yield block, vertices
        starts = topology.target_starts
        for home in np.flatnonzero(np.diff(starts)).tolist():
            yield home, Route(block, topology.targets[starts[home] : starts[home + 1]])

    def assemble(self, block: int, records: Sequence[Any]) -> tuple[Block, Built]:
        (draft,) = only(Topology, records)
        routes, listed = only(Route, records), only(VertexList, records)
        split, named = only(_Mirrors, records), [draft.ids, *(x.ids for x in listed), *(x.ids for x in routes)]
        ends = np.cumsum(
            [len(draft.ids), num_listed := sum(len(x.ids) for x in listed), sum(len(x.ids) for x in routes)]
        )
        for each in split:
            at_home = np.flatnonzero(self.placement.of(each.hubs.ids) == block)
            named += [each.hubs.ids.take(at_home), each.draft.targets]
        ids, ranks = ranked(concat(named))
        own, rows, routed, of_hubs = np.split(ranks, ends)
        first_row = _first_rows(rows, len(ids) if listed or self.types.vertex else 0)
        degrees = [part.out_degrees for part in listed if part.out_degrees is not None]
        topology = dataclasses.replace(
            draft,
            ids=ids,
            offsets=spread_offsets(draft, own, len(ids)),
            out_degrees=np.concatenate(degrees)[first_row] if degrees else None,
        )
        mirrors = None
        for each in split:
            away, (hubs_here, reached) = np.zeros(len(ids), np.int64), np.split(of_hubs, [len(at_home)])
            away[hubs_here] = each.hubs.degrees[at_home]
            topology = dataclasses.replace(topology, away=away if len(at_home) else None)
            mirrors = dataclasses.replace(
                each.draft,
                ids=each.hubs.ids,
                offsets=spread_offsets(each.draft, locate(each.hubs.ids, each.draft.ids), len(each.hubs.ids)),
                ghost_index=reached[each.draft.ghost_index],
                targets=ids,
                target_starts=all_in(block, self.placement.blocks, len(ids)),
            )
        route_sizes = np.zeros(self.placement.blocks, np.int64)
        route_sizes[[route.source for route in routes]] = [len(route.ids) for route in routes]
        values = self._input_values(ids, listed, rows, first_row)
        built = Block.of(block, topology, values, routed.copy(), offsets_of(route_sizes), mirrors)
        distinct = int((first_row >= 0).sum())
        unlisted = len(ids) - distinct if self.lists_vertices else 0
        facts = describe(built, unlisted=unlisted, repeated=num_listed - distinct)
        return built, Built(**vars(facts), listed=num_listed, routed=len(routed))

    def merged(self, records: Sequence[Any]) -> VertexList:
        """Returns the vertices that `split` has sent to one block, sorted and without repeats."""
        require_no_nulls(records)
        listed = only(VertexList, records)
        ids = concat([part.ids for part in listed] or [pa.array([], self.types.id.stored)])
        if len(listed) == 1 and pc.all(pc.less(ids[:-1], ids[1:]), min_count=0).as_py():
            return listed[0]
        ids, rows = ranked(ids)
        return VertexList(ids, self._input_values(ids, listed, rows, _first_rows(rows, len(ids))))

    def require_rows(self, rows: int, built: Sequence[Built]) -> None:
        """Raises unless each row became an edge or a listed vertex. An undirected edge is held twice, a loop once."""
        copies = 1 if self.directed else 2
        loops = 0 if self.directed else sum(x.self_loops for x in built)
        edges = copies * (rows - sum(x.listed for x in built)) - loops
        require_whole(built, f"building the graph from {rows:,} rows", {"edges": edges})

    def by_id(self, vertices: VertexList) -> Addressed:
        ids, values = vertices.ids, vertices.values
        for block, rows in groups(self.placement.of(ids), self.placement.blocks):
            yield block, VertexList(ids.take(rows), None if values is None else values.take(rows))

    def by_source(self, edges: EdgeList) -> Addressed:
        if self.placement.blocks == 1:
            yield 0, edges
            return
        yield from hubs.placed(edges, self.placement, self.split_hubs)

    def _stored_ids(self, name: str, column: pa.Array) -> pa.Array:
        try:
            return stored_ids(self.types.id, column)
        except ValueError as error:
            raise GraphError(f"{self.column_names[name]} holds what cannot be {self.types.id}: {error}") from None

    def _stored(self, kind: ValueType, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        try:
            return column.cast(kind.stored)
        except pa.ArrowInvalid as error:
            raise GraphError(f"cannot hold a column of {column.type} as {kind}: {error}") from None

    def _input_values(self, ids: pa.Array, listed: list[VertexList], rows: Array, first_row: Array) -> pa.Array | None:
        kind = self.types.vertex
        if kind is None:
            return None
        if any(part.values is None for part in listed):  # parts without values only say that their vertices exist
            rows = rows[np.repeat([x.values is not None for x in listed], [len(x.ids) for x in listed])]
            listed, first_row = [part for part in listed if part.values is not None], _first_rows(rows, len(ids))
        values = concat([part.values for part in listed] or [pa.array([], kind.stored)])
        repeats = np.flatnonzero(first_row[rows] != np.arange(len(rows)))
        firsts = first_row[rows[repeats]]
        pairs = zip(kind.to_python(values.take(firsts)), kind.to_python(values.take(repeats)), strict=True)
        for row, (first, again) in zip(repeats, pairs, strict=True):
            if repr(first) != repr(again):
                raise GraphError(
                    f"vertex {self.name_vertex(self.types.id.at(ids, rows[row]))} is listed twice, with the values "
                    f"{first!r} and {again!r}. Merge or drop such rows first"
                )
        return values.take(pa.array(first_row, mask=first_row < 0))
