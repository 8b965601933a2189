"""Betweenness (Brandes, 2001), from many sources in each pass.

Forwards, each vertex counts the shortest paths that reach it. Backwards, it hears from the vertices after it what
share of the pairs depends on each of those paths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import own_weight
from pregel_dataflow.algorithms.paths._passes import Lanes, Passes, drawn, room_for

V = TypeVar("V")
M = TypeVar("M")
MEASURE, LINK, COUNT, SHARE = range(4)


@dataclass(frozen=True)
class Brandes(Passes[V, M]):
    source_scale: float
    other_scale: float

    def scale(self, vertex: pregel.Vertex[Any, Any]) -> float:
        return self.source_scale if vertex.id in self.numbers else self.other_scale


class Reached(NamedTuple):
    score: float
    levels: list[int]
    """The number of edges from each source of the pass, or -1 if that source has not reached the vertex."""
    paths: list[float]


@dataclass(frozen=True)
class Betweenness(Brandes[Reached, Lanes]):
    directed: bool
    scaled: bool
    """Whether a path counts for less near its source, and for more near its end (Geisberger et al., 2008).

    The scales of a path's two directions add up to the same total, and a sample does not favour its sources'
    neighbours.
    """

    direction = "both"
    combiner = pregel.Sum
    phases = 2
    aggregators = {**Passes.aggregators, "depth": pregel.Aggregator(pregel.Max, int)}

    def initial_value(self, vertex: pregel.Vertex[Any, Lanes]) -> Reached:
        return Reached(0.0, [], [])

    def compute(self, vertex: pregel.Vertex[Reached, Lanes], messages: Sequence[Lanes]) -> None:
        step, depth, backwards = vertex.aggregated("step"), vertex.aggregated("depth"), vertex.aggregated("phase")
        vertex.aggregate("depth", depth if step or backwards else 0)
        if backwards:
            self.share(vertex, depth - step, self.total(messages))
        elif step == 0:
            vertex.value = Reached(vertex.value.score, [-1] * self.lanes, [0.0] * self.lanes)
            self.count(vertex, 0, (np.arange(self.lanes) == self.lane(vertex)) * 1.0)
        elif messages:
            self.count(vertex, step, self.total(messages))

    def total(self, messages: Sequence[Lanes]) -> Lanes:
        return sum(messages, np.zeros(self.lanes))

    def count(self, vertex: pregel.Vertex[Reached, Lanes], level: int, arriving: Lanes) -> None:
        _, levels, paths = vertex.value
        for lane in range(self.lanes):
            if levels[lane] >= 0:
                arriving[lane] = 0.0
            elif arriving[lane]:
                levels[lane], paths[lane] = level, _checks.finite(vertex, float(arriving[lane]))
        if arriving.any():
            vertex.aggregate("depth", level)
            self.tell(vertex, arriving, False)

    def share(self, vertex: pregel.Vertex[Reached, Lanes], level: int, shares: Lanes) -> None:
        score, levels, paths = vertex.value
        vertex.aggregate("busy", level > 1)
        if level > 0 and level in levels:
            dependency, length = 0.0, level if self.scaled else 1
            for lane in range(self.lanes):
                dependency += paths[lane] * float(shares[lane]) if levels[lane] == level else 0.0
                shares[lane] = shares[lane] + 1 / paths[lane] / length if levels[lane] == level else 0.0
            dependency *= 2 * length if self.scaled else 1
            vertex.value = Reached(score + dependency * self.scale(vertex), levels, paths)
            if level > 1:
                self.tell(vertex, shares, True)

    def tell(self, vertex: pregel.Vertex[Reached, Lanes], message: Lanes, backwards: bool) -> None:
        last = vertex.id
        for edge in vertex.edges:
            if (edge.incoming == backwards or not self.directed) and edge.target != last:
                edge.send(message)
                last = edge.target
        vertex.aggregate("busy", True)


@dataclass
class Route:
    """What a vertex knows of the shortest paths from one source."""

    distance: float
    before: set[pregel.VertexId]
    after: list[pregel.VertexId] = field(default_factory=list)
    paths: float = 0.0
    shares: float = 0.0
    heard: int = 0


class Routes(NamedTuple):
    score: float
    by_lane: dict[int, Route]


class Note(NamedTuple):
    lane: int
    amount: float
    sender: pregel.VertexId


@dataclass(frozen=True)
class WeightedBetweenness(Brandes[Routes, Note]):
    """Distances come first, by Bellman-Ford. Counts and shares then pass along just the edges of shortest paths."""

    phases = 4
    aggregators = {**Passes.aggregators, "lost": pregel.Aggregator(pregel.Or, bool, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> Routes:
        return Routes(0.0, {})

    def compute(self, vertex: pregel.Vertex[Routes, Note], notes: Sequence[Note]) -> None:
        phase, starting = vertex.aggregated("phase"), vertex.aggregated("step") == 0
        if phase == MEASURE and starting:
            vertex.value.by_lane.clear()
            self.measure(vertex, [Note(self.lane(vertex), 0.0, vertex.id)] * (self.lane(vertex) >= 0))
        elif phase == MEASURE and notes:
            self.measure(vertex, notes)
        elif starting:
            for lane, route in vertex.value.by_lane.items():
                route.before.discard(vertex.id)
                route.heard = 0
                self.advance(vertex, phase, lane, route)
        else:
            for lane, amount, sender in notes:
                route = vertex.value.by_lane[lane]
                if phase == LINK:
                    route.after.append(sender)
                    continue
                route.paths += amount if phase == COUNT else 0.0
                route.shares += amount if phase == SHARE else 0.0
                route.heard += 1
                self.advance(vertex, phase, lane, route)

    def measure(self, vertex: pregel.Vertex[Routes, Note], notes: Sequence[Note]) -> None:
        routes, nearer = vertex.value.by_lane, {}
        for lane, distance, sender in notes:
            if lane not in routes or distance < routes[lane].distance:
                routes[lane], nearer[lane] = Route(distance, {sender}), distance
            elif distance == routes[lane].distance:
                routes[lane].before.add(sender)
        for lane, distance in nearer.items():
            vertex.aggregate("busy", True)
            for edge in vertex.edges:
                if edge.target != vertex.id:
                    edge.send(Note(lane, _checks.finite(vertex, distance + float(edge.value)), vertex.id))
                    vertex.aggregate("lost", distance + float(edge.value) == distance)

    def advance(self, vertex: pregel.Vertex[Routes, Note], phase: int, lane: int, route: Route) -> None:
        """Sends the route's links, path count or share, by phase. A count or share waits until all its parts arrive."""
        if phase == LINK:
            self.tell(vertex, list(route.before), lane, 0.0)
        elif phase == COUNT and route.heard == len(route.before):
            route.paths = _checks.finite(vertex, route.paths) or 1.0
            self.tell(vertex, route.after, lane, route.paths)
        elif phase == SHARE and route.before and route.paths and route.heard == len(route.after):
            score = vertex.value.score + route.paths * route.shares * self.scale(vertex)
            vertex.value = vertex.value._replace(score=score)
            self.tell(vertex, list(route.before), lane, route.shares + 1 / route.paths)

    def tell(self, vertex: pregel.Vertex[Routes, Note], ids: list[pregel.VertexId], lane: int, amount: float) -> None:
        for id in ids:
            vertex.send(id, Note(lane, amount, vertex.id))
            vertex.aggregate("busy", True)


@_checks.algorithm
def betweenness(
    graph: pregel.Graph,
    samples: int | None = None,
    *,
    normalized: bool = True,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """For each vertex, the share of the shortest paths between two others that pass through it, over all such pairs.

    samples: estimate it from so many sources, which `seed` draws. With a chance of 95%, no normalized score is then
        further from the truth than the result's `aggregated["error"]`.
    normalized: divide by the number of pairs.
    weighted: an edge's length is its value, which must be above 0.
    weight: the same, by this field of values that are records.

    Direction is followed. Self-loops are ignored, and of parallel edges the shortest counts, once. Scores are scaled
    as in NetworkX. Without `samples`, a run that would take days is refused.

    The time grows with vertices times edges, and with the graph's diameter. Weights make it much slower, and two
    weighted paths tie only if their sums are equal as floats. To run what is refused, give the number of vertices as
    `samples`.

    The estimate has no bias, and its sources come to the driver. With k samples of n vertices, the bound on its error
    is sqrt(ln(40n) / (2(k - 1))), and most scores are far closer. The bound is twice that for an undirected graph
    without weights. There a path counts for more near its end, so that the sources' neighbours do not score too high.

    >>> betweenness(pregel.Graph([("a", "b"), ("b", "c")], directed=False), compile=False).to_dict()
    {'a': 0.0, 'b': 1.0, 'c': 0.0}
    """
    graph, length = _edge_values.weighing(graph, weighted, weight)
    weighed = _edge_values.weigh(graph, length, run_options, least=_edge_values.ABOVE_ZERO)
    size, weighted = weighed.stats.graph, length is own_weight
    sources = drawn(weighed, samples, 50 if weighted else 1, "samples=200")
    n, k = size.vertices, len(sources)
    scaled = k < n and not (weighted or graph.directed)
    whole = 1 / max(n - 2, 1) if normalized else (n - 1) / (1 if graph.directed else 2)
    # A source never lies on its own paths, so it has one sample fewer.
    scales = whole / max(k - 1, 1), whole / max(k, 1)
    with pregel.Phases("Betweenness", **run_options) as phases:
        if weighted:
            lanes = max(1, min(256, 2**22 // (size.edges + n + 1)))
            result = phases.run(WeightedBetweenness(sources, lanes, *scales), graph)
        else:
            result = phases.run(Betweenness(sources, room_for(weighed, 32), *scales, graph.directed, scaled), graph)
        if result.aggregated["overflows"]:
            raise pregel.GraphError("the number or the length of the shortest paths overflows a float")
        if result.aggregated.get("lost"):
            raise pregel.GraphError("some weights are so small that they add nothing to a path's length; round them up")
        # This is Hoeffding's bound at 95% confidence, over all vertices.
        error = 0.0 if k == n else (1 + scaled) * math.sqrt(math.log(2 * n / 0.05) / (2 * max(k - 1, 1)))
        return phases.result(result.select("score"), error=min(error, 1.0))
