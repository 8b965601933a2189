"""Shortest paths by Bellman-Ford, as in section 5.2 of the Pregel paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

V = TypeVar("V")
M = TypeVar("M")


class Route(NamedTuple):
    distance: float
    predecessor: pregel.VertexId | None
    path: list[pregel.VertexId]


Offer = tuple[float, pregel.VertexId, list[pregel.VertexId]]
"""A distance, the vertex that offers it, and that vertex's path."""


@dataclass(frozen=True)
class Search(pregel.Program[V | None, M]):
    """All but the relaxing of edges: the start, and the watch for negative cycles."""

    sources: frozenset[pregel.VertexId]
    cutoff: float = math.inf
    direction: str = "out"
    negative_allowed: bool = True

    aggregators = {
        "found": _checks.FOUND,
        "bad_edge": _checks.BAD_EDGE,
        "reached": pregel.Aggregator(pregel.Sum, int, sticky=True),
        "floor": pregel.Aggregator(pregel.Sum, sticky=True),
        "negative_cycle": pregel.Aggregator(pregel.Min, pregel.VertexId, sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, M]) -> V | None:
        return None

    def starts(self, vertex: pregel.Vertex[Any, M]) -> bool:
        if vertex.superstep > 0:
            return False
        lightest = _checks.lightest_weight(vertex, self.negative_allowed)
        vertex.aggregate("floor", lightest)  # NaN for a bad edge, which ends the search
        if vertex.id not in self.sources or math.isnan(lightest):
            return False
        vertex.aggregate("found", 1)
        return True

    def accepts(self, vertex: pregel.Vertex[Any, M], distance: float) -> bool:
        """A new distance comes from a walk of `superstep` edges, which repeats a vertex only on a negative cycle."""
        first = vertex.value is None
        vertex.aggregate("reached", int(first))
        too_long = vertex.superstep >= vertex.aggregated("reached") + first
        too_light = distance < 2 * vertex.aggregated("floor")  # no path is below the floor; 2 allows for rounding
        if too_long or too_light:
            vertex.aggregate("negative_cycle", vertex.id)
        return vertex.aggregated("negative_cycle") is None and not math.isnan(vertex.aggregated("floor"))


@dataclass(frozen=True)
class ShortestPaths(Search[float, float]):
    combiner = pregel.Min

    def compute(self, vertex: pregel.Vertex[float | None, float], messages: Sequence[float]) -> None:
        best = 0.0 if self.starts(vertex) else min(messages, default=math.inf)
        shorter = best < (math.inf if vertex.value is None else vertex.value)
        if shorter and best <= self.cutoff and self.accepts(vertex, best):
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + float(edge.value))
        vertex.vote_to_halt()


@dataclass(frozen=True)
class ShortestRoutes(Search[Route, Offer]):
    keeps_paths: bool = False

    def combiner(self, a: Offer, b: Offer) -> Offer:
        return b if (b[0], b[1]) < (a[0], a[1]) else a

    def compute(self, vertex: pregel.Vertex[Route | None, Offer], messages: Sequence[Offer]) -> None:
        if self.starts(vertex):
            self.take(vertex, Route(0.0, None, [vertex.id]))
        elif messages:
            distance, sender, path = min(messages, key=lambda offer: (offer[0], offer[1]))
            if distance <= self.cutoff and (vertex.value is None or distance < vertex.value.distance):
                self.take(vertex, Route(distance, sender, path + [vertex.id]))  # noqa: RUF005 - this form compiles
        vertex.vote_to_halt()

    def take(self, vertex: pregel.Vertex[Route | None, Offer], route: Route) -> None:
        if not self.accepts(vertex, route.distance):
            return
        if not self.keeps_paths:
            route.path.clear()
        vertex.value = route
        for edge in vertex.edges:
            edge.send((route.distance + float(edge.value), vertex.id, route.path))


def shortest_paths(
    graph: pregel.Graph,
    source: pregel.VertexId | Sequence[pregel.VertexId],
    *,
    cutoff: float | None = None,
    direction: Literal["out", "in", "both"] = "out",
    predecessors: bool = False,
    paths: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """The least total weight of a path from the source to each vertex, or null if there is none.

    source: one id or several. With several, the distance is from the nearest.
    cutoff: vertices farther than this are null, and the search stops there.
    direction: follow edges forwards ("out"), backwards ("in") or either way ("both").
    predecessors: give `(distance, predecessor)`. A source has no predecessor.
    paths: give `(distance, predecessor, path)`, where the path lists the ids from a source to the vertex.

    Of parallel edges the lightest counts, and a self-loop matters only if it is negative. An isolated vertex is null
    unless it is a source. Weights may be negative if edges are followed one way and there is no cutoff. It is an
    error if a source is no vertex, a weight is null or not finite, or a source reaches a negative cycle.

    >>> graph = pregel.Graph([("a", "b", 1.0), ("b", "c", 1.0), ("a", "c", 5.0)], ["d"])
    >>> shortest_paths(graph, "a").to_dict()
    {'a': 0.0, 'b': 1.0, 'c': 2.0, 'd': None}
    >>> shortest_paths(graph, "a", paths=True).to_dict()["c"]
    Route(distance=2.0, predecessor='b', path=['a', 'b', 'c'])
    """
    sources, limit = _checks.as_ids("source", source, graph), math.inf if cutoff is None else cutoff
    _checks.check_number("cutoff", limit)
    one_way = graph.directed and direction != "both"
    search = sources, float(limit), direction, one_way and limit == math.inf
    program = ShortestRoutes(*search, bool(paths)) if predecessors or paths else ShortestPaths(*search)
    result = pregel.run(program, graph, **run_options)
    _checks.refuse_bad_edge(
        result, "a cutoff needs weights of at least 0" if one_way else "followed both ways, it is a negative cycle"
    )
    _checks.refuse_unknown("source", sources, result, graph, run_options)
    if (id := result.aggregated["negative_cycle"]) is not None:
        raise pregel.GraphError(f"a negative cycle lies on the way to {id!r}, so no path there is the shortest")
    return result.select("distance", "predecessor") if predecessors and not paths else result
