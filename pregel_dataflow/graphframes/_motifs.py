"""`find`, as joins. Each element becomes a struct only at the end, so that Spark prunes columns and pushes filters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._tables import column
from pregel_dataflow.patterns.syntax import EdgePattern, PathPattern, Pattern, VertexPattern, parse

MOST_HOPS = 64
_HIDDEN = " "
"""This begins the name of a vertex that is joined, but is no column of the result."""


class Term(NamedTuple):
    """One edge of a motif, or with only a `source`, one vertex. An anonymous element has the name ""."""

    source: str
    edge: str | None = None
    target: str = ""
    is_undirected: bool = False
    is_forbidden: bool = False


def find(loaded: Loaded, pattern: str) -> DataFrame:
    if isinstance(pattern, str) and not pattern.strip():
        return loaded.vertices.sparkSession.createDataFrame([], types.StructType([]))
    parsed = parse(pattern, as_motif=True)
    _check(parsed)
    path = parsed.paths[0]
    if path.edges and _has_several_shapes(path.edges[0]):
        return _of_each_length(loaded, path)
    return _joined(loaded, [term for path in parsed.paths for term in _terms(parsed.text, path)])


def _has_several_shapes(edge: EdgePattern) -> bool:
    return bool(edge.bounds and (edge.is_range or (edge.points_left and edge.points_right)))


def _check(pattern: Pattern) -> None:
    """Refuses what GraphFrames has no meaning for."""
    vertices = [vertex for path in pattern.paths for vertex in path.vertices]
    edges = [edge for path in pattern.paths for edge in path.edges]
    for name in [name for x in vertices for name in x.labels] + [name for x in edges for name in x.types]:
        raise pattern.error(name.at, "a motif has no labels or types. Filter the result of find by a column")
    taken = {vertex.name.text for vertex in vertices if vertex.name}
    for name in (edge.name for edge in edges if edge.name):
        if name.text in taken:
            raise pattern.error(name.at, f"{name.text!r} already names another vertex or edge")
        taken.add(name.text)
    for path in pattern.paths:
        if not any(x.name for x in path.vertices) and not any(x.name for x in path.edges):
            raise pattern.error(path.at, "this part names no vertex or edge")
        if path.is_forbidden and (len(path.edges) != 1 or path.edges[0].name or path.edges[0].bounds):
            raise pattern.error(path.at, "! takes a single edge without a name, as in !(a)-[]->(b)")
        for edge in path.edges:
            if _is_mutual(pattern.text, edge) and (path.is_forbidden or edge.bounds):
                raise pattern.error(edge.at, "an edge with two arrows can have neither ! nor *")
            if edge.bounds and not 0 < edge.bounds[0] <= (edge.bounds[1] or 0) <= MOST_HOPS:
                raise pattern.error(edge.at, f"this part needs both bounds, from 1 to {MOST_HOPS}, as in *1..3")
            if _has_several_shapes(edge) and (edges[1:] or pattern.paths[1:]):
                raise pattern.error(edge.at, "a part with a range of lengths, or with * and no arrow, must stand alone")


def _is_mutual(text: str, edge: EdgePattern) -> bool:
    return edge.points_right and text[edge.at] == "<"


def _name(element: VertexPattern | EdgePattern) -> str:
    return element.name.text if element.name else ""


def _terms(text: str, path: PathPattern) -> Iterator[Term]:
    inner = path.vertices[1:-1]
    names = [_name(x) or (f"{_HIDDEN}{x.at}" if x in inner else "") for x in path.vertices]
    if not path.edges:
        yield Term(names[0])
    for edge, (left, right) in zip(path.edges, itertools.pairwise(names), strict=True):
        name, (source, target) = _name(edge), (left, right) if edge.points_right else (right, left)
        if edge.bounds:
            yield from _chain(source, name, target, edge.bounds[0], edge.at)
        elif _is_mutual(text, edge):
            yield from (Term(left, name and f"{name}1", right), Term(right, name and f"{name}2", left))
        else:
            yield Term(source, name, target, edge.points_left and edge.points_right, path.is_forbidden)


def _chain(source: str, edge: str, target: str, hops: int, at: int) -> Iterator[Term]:
    """Yields the edges of a part with `*`, under the names that GraphFrames gives to them and to its inner vertices."""
    ends = "".join(name for name in (source, target) if not name.startswith(_HIDDEN))
    inner = [f"_{ends}{hop}" if ends else f"{_HIDDEN}{at}_{hop}" for hop in range(1, hops)]
    for hop, (tail, head) in enumerate(itertools.pairwise([source, *inner, target]), 1):
        yield Term(tail, edge and f"_{edge}{hop}", head)


def _of_each_length(loaded: Loaded, path: PathPattern) -> DataFrame:
    (edge,), (left, right) = path.edges, map(_name, path.vertices)
    assert edge.bounds and edge.bounds[1]
    directions = [("out", "-", "->", left, right)] * edge.points_right
    directions += [("in", "<-", "-", right, left)] * edge.points_left
    parts = []
    for hops in range(edge.bounds[1], edge.bounds[0] - 1, -1):
        for direction, tail, head, source, target in directions:
            found = _joined(loaded, list(_chain(source, _name(edge), target, hops, edge.at)))
            text = f"({left}){tail}[{_name(edge)}*{hops}]{head}({right})"
            parts.append(
                found.withColumns({"_hop": F.lit(hops), "_pattern": F.lit(text), "_direction": F.lit(direction)})
            )
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts).orderBy("_hop", "_direction")


def _joined(loaded: Loaded, terms: list[Term]) -> DataFrame:
    joins = _Joins(loaded)
    required = {name for term in terms if not term.is_forbidden for name in (term.source, term.target)}
    for name in sorted({name for term in terms for name in (term.source, term.target)} - required - {""}):
        joins.add_vertex(name)
    for term in terms:
        if term.edge is None:
            joins.add_vertex(term.source)
        elif term.is_forbidden:
            joins.forbid(term)
        else:
            joins.add_edge(term)
    names = [name for term in terms for name in (term.source, term.edge, term.target) if name]
    return joins.result([name for name in dict.fromkeys(names) if not name.startswith(_HIDDEN)])


class _Joins:
    """The partial matches. Each element's columns have names of their own, so that no join is ambiguous."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._numbers = loaded, itertools.count()
        self._rows: DataFrame | None = None
        self._columns: dict[str, dict[str, str]] = {}
        """For each named element, what each column of its table is called here."""
        self._undirected: tuple[str, Term, list[str]] | None = None
        """For the last undirected edge: the column that says whether it points forwards, it, and the names so far."""

    def add_vertex(self, name: str, at: Column | None = None) -> None:
        """Joins a vertex by its id, or without one to every row. Nothing happens if it is there or is anonymous."""
        if name and name not in self._columns:
            vertices, self._columns[name] = self._renamed(self._loaded.vertices)
            self._join(vertices, [] if at is None else [self._id(name) == at])

    def add_edge(self, term: Term) -> None:
        edges, columns, ends, forwards = self._edges(term)
        self._join(edges, [self._id(name) == end for name, end in ends if name in self._columns])
        for name, end in ends:
            self.add_vertex(name, end)
        if term.edge:
            self._columns[term.edge] = columns
        if term.is_undirected:
            self._undirected = forwards, term, list(self._columns)

    def forbid(self, term: Term) -> None:
        """GraphFrames subtracts sets here, which also merges equal rows."""
        self.add_vertex(term.source)
        self.add_vertex(term.target)
        edges, _, ends, _ = self._edges(term)
        self._join(edges, [self._id(name) == end for name, end in ends if name], "left_anti")
        kept = [ours for columns in self._columns.values() for ours in columns.values()]
        assert self._rows
        self._rows = self._rows.select(*kept, *(self._undirected or ())[:1]).distinct()

    def result(self, names: list[str]) -> DataFrame:
        def struct(name: str) -> Column:
            return F.struct(*(F.col(ours).alias(theirs) for theirs, ours in self._columns[name].items())).alias(name)

        assert self._rows
        if not self._undirected:
            return self._rows.select(*map(struct, names))
        forwards, term, earlier = self._undirected
        source, target = ("" if name.startswith(_HIDDEN) else name for name in (term.source, term.target))
        texts = f"({source})-[{term.edge}]->({target})", f"({source})<-[{term.edge}]-({target})"
        pattern = F.when(F.col(forwards), texts[0]).otherwise(texts[1]).alias("_pattern")
        direction = F.when(F.col(forwards), "out").otherwise("in").alias("_direction")
        columns = list(map(struct, names))
        at = 1 + max(names.index(name) for name in earlier if name in names)
        return self._rows.select(*columns[:at], pattern, direction, *columns[at:]).orderBy("_direction")

    def _edges(self, term: Term) -> tuple[DataFrame, dict[str, str], list[tuple[str, Column]], str]:
        """Returns the edges that a term can match, their columns, its ends with their ids, and `forwards`."""
        edges, columns = self._renamed(self._loaded.edges)
        tail, head, forwards = columns["src"], columns["dst"], f"c{next(self._numbers)}"
        if term.is_undirected:
            ways = [(tail, head, True), (head, tail, False)]
            tail, head = f"{forwards}_tail", f"{forwards}_head"
            out, back = (edges.withColumns({tail: F.col(a), head: F.col(b), forwards: F.lit(x)}) for a, b, x in ways)
            edges = out.union(back)
        if term.source and term.source == term.target:
            edges = edges.filter(F.col(tail) == F.col(head))
        return edges, columns, [(term.source, F.col(tail)), (term.target, F.col(head))], forwards

    def _id(self, name: str) -> Column:
        return F.col(self._columns[name]["id"])

    def _renamed(self, table: DataFrame) -> tuple[DataFrame, dict[str, str]]:
        columns = {name: f"c{next(self._numbers)}" for name in table.columns}
        return table.select(*(column(theirs).alias(ours) for theirs, ours in columns.items())), columns

    def _join(self, table: DataFrame, conditions: list[Column], how: str = "inner") -> None:
        if self._rows is None:
            self._rows = table
        else:
            self._rows = self._rows.join(table, conditions, how) if conditions else self._rows.crossJoin(table)
