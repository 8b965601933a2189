"""A graph with several kinds of vertex and edge, each with its own columns."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from pregel_dataflow.api import exporting, saving, showing
from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.matches import Matches
from pregel_dataflow.api.rows import Rows, table_of
from pregel_dataflow.errors import GraphError, nearest
from pregel_dataflow.io.places import extension
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import nullable
from pregel_dataflow.patterns import changes, keys, loading, views
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.plan import graphs
from pregel_dataflow.plan.lineage import Plan
from pregel_dataflow.plan.table_view import VERTICES, TableView, of_columns
from pregel_dataflow.plan.tables import Join, PlaceById
from pregel_dataflow.plan.update import Changes
from pregel_dataflow.storage import frames, tables
from pregel_dataflow.storage.build import Builder
from pregel_dataflow.storage.ids import Placement
from pregel_dataflow.storage.input_columns import InputColumns, doubt_from_unused

Names = str | Sequence[str] | None


class PropertyGraph:
    """Vertices with labels and edges with types, for patterns to be matched on.

    vertices: a table for each label, with a column `id` that is unique within the label. Labels may differ in the type
        of their ids. A label without properties may have None. If `vertices` is left out, all are like that.
    edges: for each type, `(table, source's label, target's label)`, or a list of those. The table has the columns `src`
        and `dst`. A vertex that only an edge names exists, without properties.
    partitions: the number of blocks.

    A table is anything that `Graph` takes, and all its other columns are properties. As with a `Graph`, the first use
    reads the tables, the graph never changes, and `close` frees what it has cached.
    """

    def __init__(
        self,
        vertices: Mapping[str, Any] | None = None,
        edges: Mapping[str, Any] | None = None,
        *,
        partitions: int | None = None,
    ) -> None:
        relations = [
            loading.Edges(type, source, target, _table(table, f"edges of {type}", "src", "dst"))
            for type, given in _named(edges or {}, "edges").items()
            for table, source, target in _triples(type, given)
        ]
        ends = [label for each in relations for label in (each.source, each.target)]
        labels = _named(dict.fromkeys(ends) if vertices is None else vertices, "vertices")
        for label in (label for label in ends if label not in labels):
            raise GraphError(f"edges name the label {label!r}, which vertices lacks. {nearest(label, labels)}")
        listed = {name: None if x is None else _table(x, f"vertices of {name}", "id") for name, x in labels.items()}
        if not (relations or any(listed.values())):
            raise GraphError("a PropertyGraph needs at least one table of vertices or edges")
        self._catalog, given = loading.stored(listed, relations)
        types, names = self._catalog.types, dict.fromkeys(("src", "dst", "id"), "the ids")
        placement, name_vertex = Placement(partitions or 0, None, types.id), partial(keys.name_of, self._catalog)
        builder = Builder(types, placement, True, False, names, split_hubs=False, name_vertex=name_vertex)
        self._graph = Graph([], partitions=partitions, split_hubs=False)
        self._graph._types, self._graph._has_weights = types, True
        self._graph._follow(Plan(graphs.Load(given, builder)))

    @property
    def labels(self) -> dict[str, list[str]]:
        """Each label, with the names of its properties."""
        return {label.name: list(label.properties) for label in self._catalog.labels}

    @property
    def types(self) -> dict[str, list[str]]:
        """Each type of edge, with the names of its properties."""
        catalog = self._catalog
        return {x.name: views.columns_of(catalog, True, catalog.relations_named(x.name)) for x in catalog.relations}

    @property
    def num_vertices(self) -> int:
        return self._graph.num_vertices

    @property
    def num_edges(self) -> int:
        return self._graph.num_edges

    def match(
        self,
        pattern: str,
        where: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        *,
        along: Mapping[str, Any] | None = None,
        distinct: str | None = None,
        shortest: bool | str = False,
        **run_options: Any,
    ) -> Matches:
        """The matches of a pattern, such as "(c:Customer)-[:OWNS]->(a)-[p:PAYS*1..3]->(a)".

        where: a function whose parameters are variables of the pattern. A vertex has `id`, `label` and its properties,
            and an edge `src`, `dst`, `type` and its own. A missing property is None. A variable over `*` is a list
            of edges. Each condition joined by `and` is tested on its own, as soon as its variables are bound.
        along: for a variable over `*`, a function of one edge, or of the previous edge and the next, or a list of
            those. A path is followed only while they hold.
        distinct: with "edges" or "vertices", no match has one of those twice. By default they may, as in SQL's joins.
        shortest: with True, a part with `*` matches only the shortest paths between its ends, and with "any" just one.
        run_options: those of `run`, such as `runner`, `memory` and `progress`.
        """
        question = {"pattern": pattern, "where": where, "along": along, "distinct": distinct, "shortest": shortest}
        return Matches(self._graph, self._catalog, run_options, **question)

    def vertices(self, label: Names = None) -> Rows:
        """The table of the vertices that have one of these labels. If there are several, an id is `(label, id)`."""
        rows = self._vertices(labels := self._numbers(label, False), views.ids_of(self._catalog, labels))
        return Rows(*PlaceById(rows._reference).apply(rows._view), InputColumns()) if self._catalog.has_keys else rows

    def edges(self, type: Names = None) -> Rows:
        """The table of the edges that have one of these types. If they touch several labels, an id is `(label, id)`."""
        relations = self._numbers(type, True)
        return self._edges(relations, views.ids_of(self._catalog, self._ends(relations)))

    def project(
        self, type: Names = None, *, edge_value: Names = None, vertex_value: Names = None, **options: Any
    ) -> Graph:
        """The `Graph` of the edges of these types, with all vertices of the labels that they join.

        If that is one label, its ids stay as they are. Otherwise an id is `(label, id)`, in which the id is text if the
        labels' ids differ in type. `edge_value` and `vertex_value` name properties, and `options` are those of `Graph`.
        """
        catalog, relations = self._catalog, self._numbers(type, True)
        labels = self._numbers(None, False) if type is None else self._ends(relations)
        ids, unused = views.ids_of(catalog, labels), views.columns_of(catalog, False, labels)
        of_edges = views.columns_of(catalog, True, relations)
        weight = "weight" if edge_value is None and "weight" in of_edges else edge_value
        edges = self._edges(relations, ids, _among(weight, of_edges, "the edges"))
        vertices = self._vertices(labels, ids, _among(vertex_value, unused, "the vertices"))
        graph = Graph(edges, vertices, edge_value=weight or [], vertex_value=vertex_value or [], **options)
        columns = InputColumns.of_edges(
            edge_value, "" if weight else doubt_from_unused([x for x in of_edges if x != "type"])
        )
        unused = [name for name in unused if name not in ("label", *tables.flat(vertex_value))]
        graph._input_columns = columns.with_unused(unused, partial(self._unused, labels))
        return graph

    def with_properties(self, label: str, table: Any) -> PropertyGraph:
        """The graph in which vertices of this label have the table's columns too, such as an algorithm's result.

        The table has a column `id`, or is a result on any projection that has this label. Its columns replace
        properties of the same names. Vertices that the table lacks get None. The edges are not copied.
        """
        graph, catalog, table = self._graph, self._catalog, frames.from_stream(table)
        given = _table(table, "table's rows", "id")
        if not (added := loading.properties_of(given)):
            raise GraphError("the table has ids, but no other columns")
        for number in sorted(catalog.labels_named(label)):
            rows, first = graph.vertices, len(graph.vertices._view.parts)
            kind = Record(tuple(f"{name}#{first}" for name in added), tuple(added.values()))
            keyed = loading.with_keys(catalog, number, given, kind)
            other = TableView(catalog.types.id, VERTICES, nullable(kind), of_columns)
            reference = table._reference if isinstance(table, Rows) else None
            join = Join(rows._reference, keyed, reference, partial(keys.name_of, catalog))
            joined = Rows(*join.apply(rows._view, other), InputColumns())
            graph = graph.with_values(joined, value=list(joined._view.parts))
            labels, own = list(catalog.labels), catalog.labels[number]
            labels[number] = replace(own, properties={**own.properties, **{x: at for at, x in enumerate(added, first)}})
            catalog = replace(catalog, labels=labels, types=graph._types)
        return self._of(graph, catalog)

    def update(
        self,
        add_edges: Mapping[str, Any] | None = None,
        remove_edges: Mapping[str, Any] | None = None,
        add_vertices: Mapping[str, Any] | None = None,
        remove_vertices: Mapping[str, Any] | None = None,
    ) -> PropertyGraph:
        """The graph with these changes, as for `Graph.update`. Each is a dict of tables, by type or by label.

        A table may have any of the properties of its type or label. If a type joins several pairs of labels, give
        `(table, source's label, target's label)`, or a list of those.
        """
        catalog, found = self._catalog, []
        for label, ids in _named(remove_vertices or {}, "vertices").items():
            table = table_of(frames.from_stream(ids), f"vertices of {label}", {"id": "id"}, [], "")
            found.append(changes.of_vertices(catalog, "remove_vertices", label, table))
        for label, data in _named(add_vertices or {}, "vertices").items():
            found.append(
                changes.of_vertices(catalog, "add_vertices", label, _table(data, f"vertices of {label}", "id"))
            )
        for action, given in (("remove_edges", remove_edges), ("add_edges", add_edges)):
            for type, each in _named(given or {}, "edges").items():
                has_labels = _is_triple(each) or (isinstance(each, list) and each and all(map(_is_triple, each)))
                for data, *ends in _triples(type, each) if has_labels else [(each,)]:
                    table = _table(data, f"edges of {type}", "src", "dst")
                    found += changes.of_edges(catalog, action, type, tuple(ends), table)
        return self._of(self._graph._updated(found, self._graph._types), catalog)

    @property
    def changes(self) -> Changes | None:
        """What the `update` that has made this graph has added, removed and not found. For other graphs it is None."""
        return self._graph.changes

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the built blocks to a folder for `read_property_graph`, as `Graph.save` does."""
        folder = saving.Folder.for_writing(os.fspath(path), overwrite, self._graph._plan.place.session)
        saving.require_storable(self._graph._types)
        folder.save(self._graph._blocks, True, "", self._catalog.described())

    def write(self, path: str | os.PathLike[str], *, format: str | None = None, overwrite: bool = False) -> None:
        """Writes local files for another program.

        format: by default "neo4j", a folder with a file for each label and each table of edges, for neo4j-admin to
            import. The others are those of `Graph.write`, and have one table each of vertices and of edges.
        """
        path, catalog = os.fspath(path), self._catalog
        if format == "neo4j" or (format is None and extension(path) not in (".graphml", ".gexf")):
            ids = keys.TEXT, partial(keys.texts_in, catalog)
            vertices = [self._vertices([at], ids) for at in range(len(catalog.labels))]
            edges = [self._edges([at], ids) for at in range(len(catalog.relations))]
            return exporting.write_labelled(path, catalog, vertices, edges, overwrite)
        exporting.Export(path, format, overwrite).write(*self._all_rows(), directed=True)

    def show(
        self, around: Any = None, hops: int = 2, color: str | None = None, *, max_vertices: int = 300
    ) -> showing.Picture:
        """A picture as `Graph.show` gives it, of the vertices near `around`, which is `(label, id)`.

        color: a property. By default vertices are colored by their labels.
        """
        vertices, edges = self._all_rows()
        if around is not None:
            around = keys.public_id(self._catalog, around)
        by = color or ("label" if "label" in vertices._view.parts else None)
        return showing.picture(vertices, edges, True, around, hops, by, max_vertices)

    def close(self) -> None:
        """Free all that this graph and its matches have cached. A later use loads the graph again."""
        self._graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        labels = [label.name for label in self._catalog.labels]
        edges = [f"({labels[x.source]})-[{x.name}]->({labels[x.target]})" for x in self._catalog.relations]
        return f"<PropertyGraph: {', '.join(labels)}; {', '.join(edges) or 'no edges'}>"

    @classmethod
    def _of(cls, graph: Graph, catalog: Catalog) -> Self:
        made = cls.__new__(cls)
        made._graph, made._catalog = graph, catalog
        return made

    def _numbers(self, names: Names, of_edges: bool) -> list[int]:
        """Returns the numbers of the labels or relations with these names, or all."""
        catalog = self._catalog
        if names is None:
            return list(range(len(catalog.relations if of_edges else catalog.labels)))
        named = catalog.relations_named if of_edges else catalog.labels_named
        if not (numbers := sorted({number for name in tables.flat(names) for number in named(name)})):
            raise GraphError("the list of names is empty; give None for all")
        return numbers

    def _ends(self, relations: Collection[int]) -> list[int]:
        chosen = [self._catalog.relations[at] for at in relations]
        return sorted({label for relation in chosen for label in (relation.source, relation.target)}) or [0]

    def _vertices(self, labels: Collection[int], ids: views.Ids, names: Sequence[str] | None = None) -> Rows:
        """Returns rows that lie with the blocks of their keys. They must not be joined by their new ids."""
        return self._viewed(self._graph.vertices, labels, ids, names)

    def _edges(self, relations: Collection[int], ids: views.Ids, names: Sequence[str] | None = None) -> Rows:
        return self._viewed(self._graph.edges, relations, ids, names)

    def _viewed(self, rows: Rows, numbers: Collection[int], ids: views.Ids, names: Sequence[str] | None) -> Rows:
        catalog = replace(self._catalog, types=self._graph._blocks.types)
        names = views.columns_of(catalog, rows._view.keys != VERTICES, numbers) if names is None else names
        return rows._viewed(views.view_of(catalog, rows._view, numbers, ids, names))

    def _all_rows(self) -> tuple[Rows, Rows]:
        ids = views.ids_of(self._catalog, labels := self._numbers(None, False))
        return self._vertices(labels, ids), self._edges(self._numbers(None, True), ids)

    def _unused(self, labels: Collection[int], names: list[str]) -> tuple[Rows, str]:
        return self.vertices([self._catalog.labels[at].name for at in labels]), "id"


def _named(given: Any, role: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        example = "{'Person': people}" if role == "vertices" else "{'KNOWS': (friends, 'Person', 'Person')}"
        raise GraphError(f"{role} must be a dict by name, as in {example}")
    return given


def _triples(type: str, given: Any) -> list[Any]:
    triples = [given] if isinstance(given, tuple) else given
    if not isinstance(triples, list) or not all(_is_triple(each) for each in triples):
        raise GraphError(f"edges[{type!r}] must be (table, source's label, target's label), or a list of those")
    return triples


def _is_triple(given: Any) -> bool:
    return (
        isinstance(given, tuple | list)
        and len(given) == 3
        and all(isinstance(x, str) for x in given[1:])
        and not isinstance(given[0], str | int)
    )


def _table(data: Any, role: str, *ends: str) -> tables.Table:
    """Returns a table with all its other columns as a record."""
    data, ids = frames.from_stream(data), {end: end for end in ends}
    others: list[str] | None
    if isinstance(data, Rows):
        view = data._typed()
        others = [] if view.is_default else [name for name in view.parts if name.casefold() not in ends]
    else:
        others = list(tables.chosen(names, role, ids, [], "")[2]) if (names := tables.column_names(data)) else None
    table = table_of(data, role, ids, others, "value")
    if isinstance(table.data, pa.Table) and table.value_type:
        kind = table.data.schema.field("value").type
        for column in kind if pa.types.is_struct(kind) else ():
            _require_same_meaning(column, role)
    return table


def _require_same_meaning(column: pa.Field, role: str) -> None:
    """Refuses a column about which a condition would answer otherwise than the user's own table does."""
    if getattr(column.type, "ordered", False):
        raise GraphError(
            f"{column.name} in the {role} is an ordered category, but would be compared as plain values. "
            "Give its cat.codes to keep the order, or its astype(str)"
        )
    if (zone := getattr(column.type, "tz", None)) not in (None, "UTC", "Etc/UTC", "+00:00"):
        raise GraphError(
            f"{column.name} in the {role} is in the zone {zone}, but its hours and days would be those of UTC. "
            "Give its dt.tz_convert('UTC'), or its dt.tz_localize(None) to keep the local times"
        )


def _among(names: Names, known: Sequence[str], role: str) -> list[str]:
    for name in (name for name in tables.flat(names) if name not in known):
        raise GraphError(f"{role} have no property {name!r}. {nearest(str(name), known)}")
    return tables.flat(names)
