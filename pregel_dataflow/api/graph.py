"""The graph that users make and pass to `run`."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pyarrow as pa

from pregel_dataflow.api import beam, changes, exporting, saving, showing
from pregel_dataflow.api.rows import Rows, table_of, table_of_ids
from pregel_dataflow.errors import GraphError
from pregel_dataflow.interop import networkx
from pregel_dataflow.interop.graphframes import tables_of
from pregel_dataflow.interop.neo4j import connector
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.reductions import Sum
from pregel_dataflow.model.snapshot import Snapshot
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import BOOL, FLOAT, INT, ValueType, required
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.plan import graphs, selecting
from pregel_dataflow.plan.block_set import BlockSet
from pregel_dataflow.plan.copartitioned import places_of
from pregel_dataflow.plan.functions import merging
from pregel_dataflow.plan.lineage import GraphOperation, Plan, Reference
from pregel_dataflow.plan.place import Place, home_of
from pregel_dataflow.plan.subgraph import DropIsolated, Subgraph
from pregel_dataflow.plan.table_view import EDGES, TableView
from pregel_dataflow.plan.update import Changes, Update, UpdatedBlocks
from pregel_dataflow.storage import frames, tables
from pregel_dataflow.storage.build import Builder
from pregel_dataflow.storage.facts import GraphStats
from pregel_dataflow.storage.hubs import Rule
from pregel_dataflow.storage.ids import Placement
from pregel_dataflow.storage.input_columns import OF_A_SAVED_GRAPH, InputColumns, doubt_from_unused
from pregel_dataflow.storage.updating import Role

if TYPE_CHECKING:
    from pregel_dataflow.api.matches import Matches

Columns = str | Sequence[str]


class Schema(NamedTuple):
    vertices: pa.Schema
    edges: pa.Schema


class _Owner:
    """A token that only the user's `Graph` holds. While it lives, the plan knows that the user can close the graph."""


class Graph:
    """Edges, and optionally vertices, for programs to run on.

    `edges` and `vertices` are each a Spark or pandas DataFrame, a `Rows` or `Result`, any table that Arrow can stream
    (as those of Polars and DuckDB), or tuples: `(src, dst[, value])` and `(id[, value])`. A table in this process is
    copied, so you may go on changing it.

    Ids are all ints, strings, bytes, UUIDs or whole decimals. If `src`, `dst` and `id` each list several columns, an
    id is a tuple of those.

    `edge_value` and `vertex_value` name a column, or list several that together form the value. They default
    to columns named `weight` and `value`; an empty list asks for none. Edges with just the columns of `Result.edges`
    keep their `value`. An edge without one has the value 1.0. If that leaves a column unused, a program that reads
    edge values is refused until `edge_value` settles it.

    `directed` is True by default, unless the edges are those of an undirected graph, ours or NetworkX's.

    `partitions` is the number of blocks. `partitioner(id) % partitions` places a vertex; the default is a hash.
    The edges of a hub lie with their other ends: with `split_hubs="auto"` if they would unbalance its block, with a
    number from that degree on, and with False never.

    The first run reads the input, once, and later runs reuse its blocks. `close`, or leaving a `with`
    statement, frees all that the graph and its runs have cached.

    A graph never changes. Its methods give new ones, which are made where the blocks are when they are first used.
    """

    __networkx_backend__ = "pregel"

    _as_directed: tuple[Graph, Reference] | None
    _column_names: Mapping[str, Any] = {}
    """The columns that it was made from, by the keywords of `__init__`. Tables of changes may have the same."""
    _updates = 0

    def __init__(
        self,
        edges: Any,
        vertices: Any = None,
        *,
        src: Columns = "src",
        dst: Columns = "dst",
        id: Columns = "id",
        edge_value: tables.ValueColumns = None,
        vertex_value: tables.ValueColumns = None,
        directed: bool | None = None,
        partitions: int | None = None,
        partitioner: Callable[[Any], int] | None = None,
        split_hubs: Rule = "auto",
    ) -> None:
        _check_layout(partitions, split_hubs)
        if vertices is None and vertex_value:
            raise GraphError(f"vertex_value names {vertex_value!r}, but no vertices were given")
        src, dst, id = (
            names[0] if isinstance(names, list | tuple) and len(names) == 1 else names for names in (src, dst, id)
        )
        unused: Sequence[str] = ()
        if any(cls.__module__.startswith("networkx.") for cls in type(edges).__mro__):
            is_directed, unused = networkx.check_view(edges)
            directed = is_directed if directed is None else directed
        edges, vertices = frames.from_stream(edges), frames.from_stream(vertices)
        if isinstance(edges, Rows) and edges._view.ends != "directed" and not directed:
            edges, directed = edges._viewed(edges._view.halved()) if edges._view.ends == "twice" else edges, False
        self.directed = directed is None or directed
        partitioner = _as_it_is_now(partitioner)
        self.partitions, self.partitioner, self._split_hubs = partitions, partitioner, split_hubs
        given = [table_of(edges, "edges", {"src": src, "dst": dst}, edge_value, "weight")]
        if isinstance(kind := tables.common_id_type(given), id_kinds.Composite) and id == "id":
            id = kind.names if isinstance(src, str) or isinstance(edges, Rows) else tables.part_names(src, dst)
        if vertices is not None:
            given.append(table_of(vertices, "vertices", {"id": id}, vertex_value, "value"))
        if isinstance(kind := tables.common_id_type(given), id_kinds.Composite) and not isinstance(id, str):
            if len(id) != len(kind.parts):
                raise GraphError(f"id names {len(id)} columns, but the edges' ids have {len(kind.parts)} parts")
            kind = replace(kind, names=tuple(id))
        given = [selecting.with_ids_of(kind, table) for table in given]
        listed = given[1] if vertices is not None else tables.Table(None, {}, None)
        self._types = GraphTypes(kind, given[0].value_type or FLOAT, listed.value_type, given[0].found, listed.found)
        self._has_weights = given[0].value_type is not None
        doubt = "" if self._has_weights else doubt_from_unused(given[0].unused)
        if unused and not self._has_weights:
            doubt = f"all are 1, since the view leaves out {', '.join(map(repr, unused))}. Use Graph.from_networkx"
        if isinstance(edges, Rows) and edges._view.keys == EDGES:
            doubt = doubt or edges._input_columns.weights_in_doubt
        self._input_columns = InputColumns.of_edges(edge_value, doubt)
        if listed.unused:
            vertices = frames.copy_of(vertices)
            self._input_columns = self._input_columns.with_unused(listed.unused, lambda names: (vertices, id))
        owners = {"src": ("edges", src), "dst": ("edges", dst), "id": ("vertices", id)}
        names = {ours: f"the {role}' column {tables.label(theirs)!r}" for ours, (role, theirs) in owners.items()}
        placement = Placement(partitions or 0, partitioner, kind)
        builder = Builder(self._types, placement, self.directed, len(given) > 1, names, split_hubs=split_hubs)
        self._column_names = {"src": src, "dst": dst, "id": id, "edge_value": edge_value, "vertex_value": vertex_value}
        self._follow(Plan(graphs.Load(given, builder)))

    @classmethod
    def from_graphframe(cls, graphframe: Any, **options: Any) -> Self:
        """The graph of a GraphFrame's edges and vertices. `options` are those of `Graph`."""
        return cls(*tables_of(graphframe), **options)

    @classmethod
    def from_neo4j(
        cls,
        relationships: Any,
        nodes: Any = None,
        *,
        node_labels: Columns = (),
        relationship_types: Columns = (),
        id: str | None = None,
        **options: Any,
    ) -> Self:
        """The graph in DataFrames of Neo4j's Spark connector: one or a list of each kind. Properties are columns.

        Without `nodes`, they are the relationships' ends. `options` are those of `Graph`.

        node_labels, relationship_types: keep only the nodes with one of these, and such relationships between them.
        id: a property that takes the place of Neo4j's ids.
        """
        graph = cls(*connector.tables_of(relationships, nodes, node_labels, relationship_types, id), **options)
        if graph._input_columns.weights_in_doubt == doubt_from_unused(["type"]):
            graph._input_columns = replace(graph._input_columns, weights_in_doubt="")
        return graph

    @classmethod
    def from_networkx(
        cls,
        network: Any,
        *,
        edge_value: tables.ValueColumns = None,
        vertex_value: tables.ValueColumns = None,
        **layout: Any,
    ) -> Self:
        """A copy of a NetworkX graph or multigraph, directed if that is. Attributes stand for columns.

        An edge without a `weight` has 1, as in NetworkX. Any other attribute is null where it is missing.
        `layout` is `partitions`, `partitioner` and `split_hubs`.
        """
        return cls(**networkx.arguments_for(network, edge_value, vertex_value), **layout)

    @property
    def id_type(self) -> type:
        """The class of the ids in a program, such as `int`, `str` or `tuple`."""
        return self._types.id.python  # type: ignore[no-any-return]

    @property
    def vertex_type(self) -> type | None:
        """The class of the input values that a program sees at vertices, or None if the graph has none."""
        return None if self._types.vertex is None else required(self._types.vertex).python

    @property
    def edge_type(self) -> type | None:
        """The class of the values that a program sees on edges, or None if they all have 1.0 by default."""
        return required(self._types.seen_edge).python if self._has_weights else None

    @property
    def edge_columns(self) -> tuple[str, ...] | None:
        """The columns that `edge_value` has named, or None if it was left out."""
        return self._input_columns.edge_value

    @property
    def unused_columns(self) -> tuple[str, ...]:
        """The columns of the input's vertices that were not loaded. `Rows.with_input` reads them."""
        return self._input_columns.unused

    @property
    def num_vertices(self) -> int:
        return GraphStats.of(self._blocks.facts, self.directed).vertices

    @property
    def num_edges(self) -> int:
        """The number of edges. An undirected edge counts once."""
        return GraphStats.of(self._blocks.facts, self.directed).edges

    @property
    def vertices(self) -> Rows:
        """The table of vertices, with their values if the graph has any."""
        blocks = self._blocks
        return self._rows(blocks, TableView.of_vertices(blocks.types, blocks.adjacency().reader))

    @property
    def edges(self) -> Rows:
        """The table of edges. An undirected edge is listed once, with its smaller id as `src`."""
        blocks = self._blocks
        view = TableView.of_edges(blocks.types, blocks.adjacency().reader, self.directed, not self._has_weights)
        return self._rows(blocks, view)

    @property
    def schema(self) -> Schema:
        """The Arrow schemas of the tables `vertices` and `edges`, under those names. Asking for it loads nothing."""
        vertices = TableView.of_vertices(self._types, list)  # type: ignore[arg-type]
        edges = TableView.of_edges(self._types, list, self.directed, not self._has_weights)  # type: ignore[arg-type]
        return Schema(vertices.schema, edges.schema)

    def explain(self) -> str:
        """How the graph is made, as text with a line for each operation, and where each is cached. It loads nothing."""
        return self._plan.explain()

    def with_values(
        self, table: Any, *, id: Columns | None = None, value: tables.ValueColumns = None, add: bool = False
    ) -> Graph:
        """Returns a graph with the table's vertex values. Other vertices get null, and other ids are ignored.

        `table` is anything that `Graph` takes as vertices. By default its value is the column `value`, or else all
        columns but the ids. With `add`, the other ids become vertices, which takes a load of its own.
        """
        table = frames.from_stream(table)
        if add and self._is_untyped:
            return Graph([], table, id=id or "id", vertex_value=value, directed=self.directed, **self._layout)
        given = table_of_ids(table, self._types.id, id, value)
        if given.value_type is None and given.id_types:
            raise GraphError("the table has ids, but no values")
        given = given if given.value_type else replace(given, value_type=FLOAT)
        types = replace(self._types, vertex=given.value_type, found_in_vertices=given.found, edge_field=None)
        if add:
            names = dict.fromkeys(("src", "dst", "id"), "the ids")
            placement = Placement(self.partitions or 0, self.partitioner, types.id)
            builder = Builder(types, placement, self.directed, False, names, split_hubs=self._split_hubs)
            graph = self._derived(graphs.AddVertices(self._plan, given, builder, self._has_weights))
        else:
            # New values replace all earlier ones, so a chain of calls does not grow the plan.
            operation = self._plan.operation
            parent = operation.parent if isinstance(operation, graphs.WithValues) else self._plan
            graph = self._derived(graphs.WithValues(parent, given, types))
        graph._types = replace(types, edge_field=self._types.edge_field)
        graph._column_names = {**self._column_names, "vertex_value": value}
        return graph

    def update(
        self, add_edges: Any = None, remove_edges: Any = None, add_vertices: Any = None, remove_vertices: Any = None
    ) -> Graph:
        """Returns the graph with these changes, which are made where the blocks are. Removals come first.

        Each is a table with the columns that the graph was made from, or those of `edges` and `vertices`. A graph
        that was saved and opened knows only `src`, `dst`, `weight`, `id`, `value` and the fields of its records.

        add_edges: their ends become vertices if they are not. An edge that is already there gets a parallel one.
        remove_edges: a row removes all edges between its ends. If it has values too, only those with equal values.
        add_vertices: a vertex that is already there gets the table's values, and keeps its edges and its other fields.
        remove_vertices: a vertex takes all its edges with it. It comes back if `add_edges` or `add_vertices` has it.

        To remove what is not there is no error. The new graph's `changes` counts that.
        """
        if self._is_untyped:
            added = [] if add_edges is None else add_edges
            typed = Graph(added, add_vertices, directed=self.directed, **self._column_names, **self._layout)
            if typed._is_untyped:
                return typed
            return typed.subgraph([]).update(add_edges, remove_edges, add_vertices, remove_vertices)
        given = {"remove_edges": remove_edges, "remove_vertices": remove_vertices}
        given |= {"add_edges": add_edges, "add_vertices": add_vertices}
        types, names = self._types, {**self._column_names, "edge_value": self.edge_columns}
        kinds = {"edges": types.edge if self._has_weights else None, "vertices": types.vertex}
        found = [
            changes.change_of(action, table, types.id, kinds[action.partition("_")[2]], names)
            for action, table in given.items()
            if table is not None
        ]
        graph = self._updated(found, changes.types_after(types, found))
        if add_vertices is not None or remove_vertices is not None:  # the first input no longer describes the vertices
            graph._input_columns = self._input_columns.with_unused(())
        return graph

    @property
    def changes(self) -> Changes | None:
        """What the `update` that has made this graph has added, removed and not found. For other graphs it is None."""
        return blocks.changes if isinstance(blocks := self._blocks, UpdatedBlocks) else None

    def weighted_by(self, field: str | None) -> Graph:
        """Returns the same graph, uncopied, in which programs and algorithms see only this field of the edges' values.

        With None they see all fields again. `edges`, `save` and `simple` always have all.
        """
        graph = copy.copy(self)
        graph._types = replace(self._types, edge_field=None if field is None else _field_of(self._types.edge, field))
        return graph

    def subgraph(
        self, vertices: Any = None, edges: Callable[[Any], Any] | None = None, *, drop_isolated: bool = False
    ) -> Graph:
        """Returns the graph of the chosen vertices, and of the chosen edges between them.

        vertices: a table of ids, or a function of a vertex, which has `id` and `value`.
        edges: a function of an edge, which has `source`, `target` and `value`. If the graph is undirected, the
            source is the smaller id.
        drop_isolated: leave out the vertices that have no edge left. By default they stay.

        Functions are compiled as programs are.
        """
        for role, given in (("vertices", vertices), ("edges", edges)):
            if isinstance(given, str) or frames.is_spark_column(given):
                example = "lambda vertex: vertex.value > 5" if role == "vertices" else "lambda edge: edge.value > 5"
                raise GraphError(
                    f"subgraph chooses {role} with a Python function, as in {example}, and not with SQL or a Spark "
                    "Column. To use those, filter the DataFrame before you make the Graph"
                )
        if edges is not None and not callable(edges):
            raise GraphError(f"edges must be a function of an edge, not a {type(edges).__name__}")
        ids = None if vertices is None or callable(vertices) else self._chosen(vertices)
        of_vertices = self._snapshot(vertices, "the function for vertices") if callable(vertices) else None
        of_edges = None if edges is None else self._snapshot(edges, "the function for edges")
        field, doubt = self._types.edge_field, self._input_columns.weights_in_doubt
        graph = self._derived(Subgraph(self._plan, ids, of_vertices, of_edges, field, doubt))
        return graph._derived(DropIsolated(graph._plan)) if drop_isolated else graph

    def reverse(self) -> Graph:
        """Returns the graph with each edge reversed."""
        return self._derived(graphs.Reverse(self._plan)) if self.directed else self.subgraph()

    def undirected(self) -> Graph:
        """Returns the graph as undirected. Opposite edges become parallel ones, which `simple` can merge."""
        if not self.directed:
            return self.subgraph()
        graph = self._derived(graphs.Undirected(self._plan))
        graph.directed = False
        return graph

    def simple(self, combine: Any = Sum) -> Graph:
        """Returns the graph without self-loops, with parallel edges merged by a reduction or a function of two values.

        An edge without a value has 1.0, so the sum counts them. The merged value is null if one of them is.
        """
        graph = self._derived(graphs.Simple(self._plan, self._merge(combine)))
        graph._has_weights = True
        return graph

    def contract(self, table: Any, combine: Any = Sum) -> Graph:
        """Returns a graph with a vertex for each label in the table, whose value is how many vertices have that label.

        Each vertex needs a label. The edges between two labels are merged as in `simple`, and those within one
        become its self-loop.
        """
        merge = self._merge(combine)
        labelled = self.with_values(table)
        if not (kind := id_kinds.of_values(labelled._types.vertex or FLOAT)):
            raise GraphError(f"labels become ids, so they must be {id_kinds.KINDS}, not {labelled._types.vertex}")
        types = replace(self._types, id=kind, vertex=INT, found_in_vertices=None)
        graph = labelled._derived(graphs.Contract(labelled._plan, merge, types))
        graph._types, graph._has_weights, graph.partitioner = types, True, None
        graph._input_columns = self._input_columns.with_unused(())
        return graph

    def repartition(self, table: Any, partitions: int | None = None) -> Graph:
        """Returns the same graph, in which vertices that have the same label in the table share a block.

        Labels 0 to k - 1 make k blocks, up to 1,024. Others are spread over as many blocks as the graph has, by their
        edges. `partitions` asks for another number. A vertex without a label may lie anywhere.

        The labels are read at once, and 12 bytes for each vertex come to the driver.
        """
        _check_layout(partitions)
        labelled = self.with_values(table)
        if not (kind := id_kinds.of_values(labelled._types.vertex or FLOAT)):
            raise GraphError(f"labels must be {id_kinds.KINDS}, not {labelled._types.vertex}")
        placement = graphs.placement_by_labels(labelled._blocks, kind, partitions)
        graph = self._derived(graphs.Repartition(self._plan, placement))
        graph.partitions, graph.partitioner = placement.blocks, placement.partitioner
        return graph

    def match(
        self,
        pattern: str,
        where: Any = None,
        *,
        along: Any = None,
        distinct: str | None = None,
        shortest: bool | str = False,
        **run_options: Any,
    ) -> Matches:
        """The matches of a pattern without labels, such as "(a)-[e]->(b)-->(a)". See `PropertyGraph.match`.

        A vertex has `id`, and an edge `src` and `dst`. Both have `value` and each of its fields. A plain value of an
        edge is also its `weight`, or has the name of its column. In an undirected graph every edge matches either way.
        """
        from pregel_dataflow.api.matches import Matches  # most programs need not wait for the parser's library

        graph = self.weighted_by(None) if self._types.edge_field else self
        catalog = Catalog.of_plain(graph._types, self.edge_columns)
        question = {"pattern": pattern, "where": where, "along": along, "distinct": distinct, "shortest": shortest}
        return Matches(graph, catalog, run_options, **question)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the built blocks to a folder for `open_graph`, here or wherever Spark can reach."""
        folder = saving.Folder.for_writing(os.fspath(path), overwrite, self._plan.place.session)
        saving.require_storable(self._types)
        folder.save(
            self._blocks, self._has_weights, self._input_columns.weights_in_doubt.removesuffix(OF_A_SAVED_GRAPH)
        )

    def to_networkx(self) -> Any:
        """Returns a NetworkX copy in this process. It is a multigraph only if there are parallel edges.

        A plain value is the attribute `value` of a node and `weight` of an edge; a record's fields each are one.
        Nulls are left out.
        """
        return exporting.network_of(self.vertices, self.edges, self.directed)

    def write(
        self,
        path: str | os.PathLike[str],
        *results: Any,
        format: str | None = None,
        label: str | None = None,
        type: str | None = None,
        overwrite: bool = False,
        verbatim: bool = False,
    ) -> None:
        """Writes local files for another program. Each vertex has its value, and its columns in the `results` tables.

        format: "graphml" or "gexf" for a file, as its name says by default; "gephi" or "neo4j" for a folder.
        label, type: of Neo4j's nodes and relationships, or the columns that have them. By default the columns
            `labels` and `type`, or else Vertex and EDGE.
        verbatim: for Gephi's tables, put no ' before text that a spreadsheet would evaluate.
        """
        export = exporting.Export(os.fspath(path), format, overwrite, verbatim)
        export.write(self._joined(*results), self.edges, self.directed, label, type)

    def show(self, around: Any = None, hops: int = 2, color: Any = None, *, max_vertices: int = 300) -> showing.Picture:
        """A picture of the vertices within `hops` edges of the id `around`, which a notebook displays.

        around: may be left out if the whole graph fits.
        color: a table such as a result, of which the first column is taken, or the name of a field of the vertices'
            values. All columns are shown on hover.
        max_vertices: up to 1,000. Nearer vertices are drawn first, and the picture says if any are left out.
        """
        rows = self.vertices if color is None or isinstance(color, str) else self._joined(color)
        first = next(iter(list(rows._view.parts)[len(self.vertices._view.parts) :]), None)
        by = color if isinstance(color, str) else first
        return showing.picture(rows, self.edges, self.directed, around, hops, by, max_vertices)

    def is_directed(self) -> bool:
        """Whether the graph is directed. NetworkX's functions call this, and `is_multigraph`."""
        return self.directed

    def is_multigraph(self) -> bool:
        """Returns False, so that no NetworkX function refuses the graph. Parallel edges count as in our algorithms."""
        return False

    def close(self) -> None:
        """Free all that this graph and its runs have cached. A later run loads the graph again.

        If an open graph was made from this one, this one is freed once that graph is closed too.
        """
        self._plan.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {kind}, {id_kinds.name_of(self._types.id)} ids, edge values of {self._types.edge}>"

    @classmethod
    def _opened(cls, saved: saving.Open, partitions: int | None, partitioner: Callable[[Any], int] | None) -> Graph:
        _check_layout(partitions)
        graph, manifest, partitioner = cls.__new__(cls), saved.manifest, _as_it_is_now(partitioner)
        graph._split_hubs = manifest.split_hubs
        if manifest.lookup and not partitioner and partitions in (None, len(manifest.blocks)):
            partitions, partitioner = len(manifest.blocks), saved.placement.partitioner
        graph.directed, graph.partitions, graph.partitioner = manifest.directed, partitions, partitioner
        graph._types, graph._has_weights = manifest.types, manifest.weighted
        graph._input_columns = InputColumns(None, manifest.doubt and manifest.doubt + OF_A_SAVED_GRAPH)
        graph._follow(Plan(saved))
        placement = Placement(partitions or len(manifest.blocks), partitioner, manifest.types.id)
        return graph if placement == saved.placement else graph._derived(graphs.Repartition(graph._plan, placement))

    @classmethod
    def _of_edges(cls, edges: tables.Table, like: Graph) -> Graph:
        """Returns a directed graph without values, whose ids have the type of another graph's."""
        graph, types = cls([]), GraphTypes(like._types.id, FLOAT, None)
        builder = Builder(types, Placement(0, None, types.id), True, False, {"src": "src", "dst": "dst"})
        graph._types = types
        graph._follow(Plan(graphs.Load([edges], builder), home_of([like._plan.home, *places_of([edges])])))
        return graph

    @property
    def _is_untyped(self) -> bool:
        """Whether it was made of no rows and no schema, so that nothing shows the type of its ids."""
        return bool((edges := graphs.only_edges(self._plan)) and not edges.id_types)

    @property
    def _layout(self) -> dict[str, Any]:
        return {"partitions": self.partitions, "partitioner": self.partitioner, "split_hubs": self._split_hubs}

    @property
    def _blocks(self) -> BlockSet:
        blocks: BlockSet = self._plan.open(self._plan.place)
        return blocks

    def _load(self, place: Place) -> Any:
        """Returns the graph as it is loaded at that place: a `BlockSet`, or else Beam's files."""
        return self._plan.open(place, partial(beam.load, self._plan) if place.runner == "beam" else None)

    def _directed(self, place: Place) -> Graph:
        """Returns the graph itself if it is directed, or else a graph with each of its edges once.

        That one stays loaded for as long as this one is open and the user has it.
        """
        if self.directed:
            return self
        self._load(place)
        graph = self._as_directed[0] if self._as_directed else self._derived(graphs.Directed(self._plan))._unowned()
        graph.directed = True
        self._as_directed = graph, graph._plan.refer(place, graph._load(place))
        return graph

    def _rows(self, blocks: BlockSet, view: TableView) -> Rows:
        return Rows(self._plan.refer(self._plan.place, blocks), view, self._input_columns)

    def _joined(self, *results: Any) -> Rows:
        """Returns the vertices joined with the tables.

        If a table has `value`, the vertices' own becomes `own_value`.
        """
        rows, results = self.vertices, tuple(map(frames.from_stream, results))
        is_taken = any(
            "value" in (x._view.parts if isinstance(x, Rows) else tables.column_names(x) or ["value"]) for x in results
        )
        return (rows.rename(value="own_value") if is_taken and "value" in rows._view.parts else rows).join(*results)

    def _chosen(self, table: Any) -> tables.Table:
        table = frames.from_stream(table)
        table = list(table) if isinstance(table, Iterator) else table
        if _has_flags(table, self._types.id):
            raise GraphError(
                "subgraph keeps every id of a table, but this one also marks its ids True or False. To keep those that "
                "are True, write with_values(table, value=...).subgraph(lambda vertex: vertex.value). "
                "To keep all, give only the ids"
            )
        return table_of_ids(table, self._types.id, value=[])

    def _merge(self, combine: Any) -> Snapshot:
        """Checks `combine` and returns its snapshot.

        If the weights are in doubt, only `Sum` is allowed. That counts the edges, and a run that reads those counts is
        still refused.
        """
        merging(combine, self._types)
        if combine is not Sum and self._input_columns.weights_in_doubt:
            raise GraphError(f"combine reads edge values, but {self._input_columns.weights_in_doubt}")
        return self._snapshot(combine, "combine")

    def _updated(self, found: Sequence[tuple[Role, tables.Table]], types: GraphTypes) -> Graph:
        found = found or [changes.change_of("remove_vertices", [], types.id, None, {})]
        roles, given = zip(*found, strict=True)
        graph = self._derived(Update(self._plan, roles, given, replace(types, edge_field=None), self._updates + 1))
        graph._types, graph._updates = types, self._updates + 1
        return graph

    def _with_only(self, rows: Rows) -> Graph:
        """Returns the subgraph of these rows' ids, whatever their values are."""
        return self._derived(Subgraph(self._plan, table_of_ids(rows, self._types.id, value=[])))

    def _snapshot(self, function: Any, role: str) -> Snapshot:
        return Snapshot(function, role, None if self._types.holds_unknown_classes else self._types.classes)

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._as_directed = None
        self._owner: _Owner | None = _Owner()
        plan.owner = weakref.ref(self._owner)

    def _derived(self, operation: GraphOperation) -> Graph:
        graph = copy.copy(self)
        graph._follow(Plan(operation))
        return graph

    def _unowned(self) -> Graph:
        """Returns a copy for a result to keep, which does not count as the user's having the graph."""
        graph = copy.copy(self)
        graph._owner = graph._as_directed = None
        return graph

    def _unloaded(self) -> Graph:
        """Returns the same graph with nothing cached, so that closing it leaves the user's own runs alone."""
        graph = copy.copy(self)
        graph._follow(Plan(self._plan.operation, self._plan.home))
        return graph


def _field_of(edge: ValueType, field: str) -> str:
    """Returns the name of that field of the edges' values, which may differ in letter case."""
    if not isinstance(record := required(edge), Record):
        raise GraphError(
            f"the edges have no field {field!r}, since their values are no records. To use their one value, leave "
            "the field's name out, and give weighted=True or timed=True where an algorithm has that. To choose "
            "another column, name it with edge_value (--edge-value)"
        )
    alike = [name for name in record.names if name.casefold() == str(field).casefold()]
    if not alike:
        raise GraphError(f"the edges have no field {field!r}; their values have the fields {', '.join(record.names)}")
    return field if field in alike else alike[0]


def _has_flags(table: Any, id: ValueType) -> bool:
    """Whether a column of the table holds bools. A local column that is all True does not count."""
    if isinstance(table, Rows):
        return any(required(kind) == BOOL for kind in table._typed().parts.values())
    if tables.is_spark_frame(table):
        return any(kind == "boolean" for _, kind in table.dtypes)
    for column in tables.column_names(table) or [None]:  # type: ignore[list-item]
        with suppress(GraphError):  # a column may be an id, or of no type that a value can have
            given = table_of_ids(table, id, value=column)
            if required(given.value_type or FLOAT) == BOOL and set(given.data["value"].unique().to_pylist()) - {True}:
                return True
    return False


def _as_it_is_now(partitioner: Callable[[Any], int] | None) -> Callable[[Any], int] | None:
    """Returns a snapshot of the partitioner, since every later run must find a vertex where the load has put it."""
    return Snapshot(partitioner, "the partitioner").function() if callable(partitioner) else partitioner


def _check_layout(partitions: Any, split_hubs: Any = "auto") -> None:
    if not (split_hubs is False or split_hubs == "auto" or (type(split_hubs) is int and split_hubs >= 1)):
        raise GraphError(f"split_hubs must be 'auto', a degree of at least 1, or False, not {split_hubs!r}")
    if partitions is not None and (not isinstance(partitions, int) or partitions < 1):
        raise GraphError(f"partitions must be a whole number of at least 1, not {partitions!r}")
