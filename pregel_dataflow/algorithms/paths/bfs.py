"""Breadth-first search: superstep k reaches the vertices that are k edges away."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.annotations import Table

V = TypeVar("V")
M = TypeVar("M")


class Route(NamedTuple):
    distance: int
    predecessor: pregel.VertexId | None
    path: list[pregel.VertexId]


Offer = tuple[pregel.VertexId, list[pregel.VertexId]]
"""A message: the sender, and the path from the source to it."""


@dataclass(frozen=True)
class Search(pregel.Program[V | None, M]):
    sources: frozenset[pregel.VertexId]
    cutoff: int = sys.maxsize
    direction: str = "out"

    aggregators = {"found": _checks.FOUND}

    def initial_value(self, vertex: pregel.Vertex[Any, M]) -> V | None:
        return None

    def starts(self, vertex: pregel.Vertex[Any, M]) -> bool:
        if vertex.superstep > 0 or vertex.id not in self.sources:
            return False
        vertex.aggregate("found", 1)
        return True


@dataclass(frozen=True)
class BreadthFirstSearch(Search[int, bool]):
    combiner = pregel.Or

    def compute(self, vertex: pregel.Vertex[int | None, bool], messages: Sequence[bool]) -> None:
        if self.starts(vertex) or (messages and vertex.value is None):
            vertex.value = vertex.superstep
            if vertex.superstep < self.cutoff:
                vertex.send_to_neighbors(True)
        vertex.vote_to_halt()


@dataclass(frozen=True)
class BreadthFirstRoutes(Search[Route, Offer]):
    keeps_paths: bool = False

    def combiner(self, a: Offer, b: Offer) -> Offer:
        return b if b[0] < a[0] else a

    def compute(self, vertex: pregel.Vertex[Route | None, Offer], messages: Sequence[Offer]) -> None:
        if self.starts(vertex):
            self.take(vertex, Route(0, None, [vertex.id]))
        elif messages and vertex.value is None:
            sender, path = min(messages, key=lambda offer: offer[0])
            self.take(vertex, Route(vertex.superstep, sender, [*path, vertex.id]))
        vertex.vote_to_halt()

    def take(self, vertex: pregel.Vertex[Route | None, Offer], route: Route) -> None:
        if not self.keeps_paths:
            route.path.clear()
        vertex.value = route
        if route.distance < self.cutoff:
            vertex.send_to_neighbors((vertex.id, route.path))


class ToTargets:
    """A mixin that ends a search once it has reached all its targets."""

    sources: frozenset[pregel.VertexId]
    targets: frozenset[pregel.VertexId]

    aggregators: Any = dict.fromkeys(("found", "targets", "reached"), _checks.FOUND)

    def compute(self, vertex: pregel.Vertex[Any, Any], messages: Sequence[Any]) -> None:
        if vertex.value is None and vertex.id in self.targets:
            vertex.aggregate("targets", int(vertex.superstep == 0))
            vertex.aggregate("reached", int(bool(messages) or vertex.id in self.sources))
        super().compute(vertex, messages)  # type: ignore[misc]

    def master(self, step: pregel.Step) -> None:
        if step.aggregated("reached") == len(self.targets):
            step.halt()


@dataclass(frozen=True)
class BreadthFirstToTargets(ToTargets, BreadthFirstSearch):
    targets: frozenset[pregel.VertexId] = frozenset()


@dataclass(frozen=True)
class BreadthFirstRoutesToTargets(ToTargets, BreadthFirstRoutes):
    targets: frozenset[pregel.VertexId] = frozenset()


@_checks.algorithm
def bfs(
    graph: pregel.Graph,
    source: pregel.VertexId | Sequence[pregel.VertexId] | Table,
    *,
    target: pregel.VertexId | Sequence[pregel.VertexId] | Table | None = None,
    cutoff: int | None = None,
    direction: Literal["out", "in", "both"] = "out",
    predecessors: bool = False,
    paths: bool = False,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """The fewest edges on a path from the source to each vertex, or null if there is none.

    source: one id, several, or a table of them. With several, the distance is from the nearest.
    target: one id, several, or a table of them. The search stops when it has all, and farther vertices are null.
    cutoff: vertices more edges away than this are null, and the search stops there.
    direction: follow edges forwards ("out"), backwards ("in") or either way ("both").
    predecessors: give `(distance, predecessor)`. A source has no predecessor; of several, the smallest id wins.
    paths: give `(distance, predecessor, path)`, where the path lists the ids from a source to the vertex.
    skip_unknown: pass over sources and targets that are no vertex, and count them in the result's `unknown_ids`.

    Weights, self-loops and parallel edges change nothing. An isolated vertex is null unless it is a source.
    It is an error if a source or a target is no vertex.

    It takes a superstep for each edge of the longest path that it finds. If a target cannot be reached, the whole
    search runs.

    >>> graph = pregel.Graph([("a", "b"), ("b", "c"), ("d", "c")])
    >>> bfs(graph, "a").to_dict()
    {'a': 0, 'b': 1, 'c': 2, 'd': None}
    """
    _checks.check_count("cutoff", limit := sys.maxsize if cutoff is None else cutoff, least=0)
    sources, skipped = _checks.ids_of("source", source, graph, skip_unknown, run_options)
    targets, missed = _checks.targets_of(target, graph, skip_unknown, run_options)
    search = sources, min(int(limit), sys.maxsize), direction
    program: Search[Any, Any]
    if predecessors or paths:
        routes = *search, bool(paths)
        program = BreadthFirstRoutesToTargets(*routes, targets) if targets else BreadthFirstRoutes(*routes)
    else:
        program = BreadthFirstToTargets(*search, targets) if targets else BreadthFirstSearch(*search)
    result = pregel.run(program, graph, **run_options)
    _checks.refuse_unknown("source", sources, result, graph, run_options)
    _checks.refuse_unknown("target", targets, result, graph, run_options, "targets")
    result.unknown_ids = skipped + missed
    return result.select("distance", "predecessor") if predecessors and not paths else result
