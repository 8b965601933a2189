"""Bellman-Ford shortest paths, as in section 5.2 of the Pregel paper."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms.paths import _nearest_first
from pregel_dataflow.annotations import Table

V = TypeVar("V")
M = TypeVar("M")


class Route(NamedTuple):
    distance: float
    predecessor: pregel.VertexId | None
    path: list[pregel.VertexId]


Bid = tuple[float, float, pregel.VertexId]
"""A bound, the distance, and a landmark. See `SignedSearch`."""

Offer = tuple[float, pregel.VertexId, float, pregel.VertexId, list[pregel.VertexId]]
"""A bound, the sender, the distance, a landmark, and the sender's path."""

ROUNDING = 2.0**-50
"""The relative rounding error allowed per addition: a few ulps, since weights are often rounded themselves."""


@dataclass(frozen=True)
class Search(pregel.Program[V | None, M]):
    """The base of the searches: it starts at the sources and detects faults. Subclasses relax the edges."""

    sources: frozenset[pregel.VertexId]
    cutoff: float = math.inf
    direction: str = "out"
    negative_allowed: bool = True

    aggregators = {
        "found": _checks.FOUND,
        "bad_edge": _checks.BAD_EDGE,
        "negative_weight": pregel.Aggregator(pregel.Or, bool, sticky=True),
        "negative_cycle": pregel.Aggregator(pregel.Min, pregel.VertexId, sticky=True),
        "reached": pregel.Aggregator(pregel.Sum, int, sticky=True),
        "overflows": pregel.Aggregator(pregel.Sum, int, sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, M]) -> V | None:
        return None

    def starts(self, vertex: pregel.Vertex[Any, M]) -> bool:
        if vertex.superstep > 0:
            return False
        lightest = _checks.lightest_weight(vertex, self.negative_allowed)
        vertex.aggregate("negative_weight", lightest < 0)
        if vertex.id not in self.sources or math.isnan(lightest):
            return False
        vertex.aggregate("found", 1)
        return True

    def count(self, vertex: pregel.Vertex[Any, M], old: float, new: float) -> None:
        """Counts reached vertices and infinite distances. A shorter path that replaces an infinite one uncounts it."""
        vertex.aggregate("reached", int(vertex.value is None))
        vertex.aggregate("overflows", int(math.isinf(new)) - int(math.isinf(old)))


@dataclass(frozen=True)
class ShortestPaths(Search[float, float]):
    """The faster search. It halts at a negative weight, which needs more than a distance in each message."""

    combiner = pregel.Min

    def compute(self, vertex: pregel.Vertex[float | None, float], messages: Sequence[float]) -> None:
        self.relax(vertex, messages)
        vertex.vote_to_halt()

    def relax(self, vertex: pregel.Vertex[float | None, float], messages: Sequence[float]) -> None:
        if self.starts(vertex) or messages:
            best = min(messages, default=0.0)
            if best <= self.cutoff and (vertex.value is None or best < vertex.value):
                self.count(vertex, 0.0 if vertex.value is None else vertex.value, best)
                vertex.value = best
                for edge in vertex.edges:
                    edge.send(best + float(edge.value))

    def master(self, step: pregel.Step) -> None:
        if step.aggregated("bad_edge") or step.aggregated("negative_weight"):
            step.halt()


@dataclass(frozen=True)
class SignedSearch(Search[V, M]):
    """A search that allows negative weights. Each distance travels with a bound and a landmark.

    The bound is the distance plus all that rounding may have taken from it. Only a bound below the vertex's distance
    counts as shorter, so a cycle of weight 0 is not negative.

    The landmark is where the walk was in the last superstep that is a power of two, as in Brent's search for cycles.
    A walk that comes back to a vertex, and is shorter than before, has gone round a negative cycle.
    """

    def next_bound(self, vertex: pregel.Vertex[Any, M], bound: float, weight: float) -> float:
        total = bound + weight
        exact = abs(total) < 2.0**53 and bound % 1 == 0 and weight % 1 == 0
        if exact or math.isinf(total) or not vertex.aggregated("negative_weight"):
            return total
        return total + (ROUNDING * abs(total) + ROUNDING * abs(weight))

    def next_landmark(self, vertex: pregel.Vertex[Any, M], landmark: pregel.VertexId) -> pregel.VertexId:
        too_long = vertex.superstep >= vertex.aggregated("reached") + (vertex.value is None)
        if vertex.superstep > 0 and (landmark == vertex.id or too_long):
            vertex.aggregate("negative_cycle", vertex.id)
        return landmark if vertex.superstep & (vertex.superstep - 1) else vertex.id

    def master(self, step: pregel.Step) -> None:
        if step.aggregated("bad_edge") or step.aggregated("negative_cycle") is not None:
            step.halt()


@dataclass(frozen=True)
class SignedShortestPaths(SignedSearch[float, Bid]):
    former_name = "ShortestPaths"
    combiner = pregel.Min

    def compute(self, vertex: pregel.Vertex[float | None, Bid], messages: Sequence[Bid]) -> None:
        if self.starts(vertex) or messages:
            bound, distance, landmark = min(messages) if messages else (0.0, 0.0, vertex.id)
            if vertex.value is None or bound < vertex.value:
                landmark = self.next_landmark(vertex, landmark)
                self.count(vertex, 0.0 if vertex.value is None else vertex.value, distance)
                vertex.value = distance
                for edge in vertex.edges:
                    weight = float(edge.value)
                    edge.send((self.next_bound(vertex, bound, weight), distance + weight, landmark))
        vertex.vote_to_halt()


@dataclass(frozen=True)
class ShortestRoutes(SignedSearch[Route, Offer]):
    keeps_paths: bool = False

    def combiner(self, a: Offer, b: Offer) -> Offer:
        return b if (b[0], b[1]) < (a[0], a[1]) else a

    def compute(self, vertex: pregel.Vertex[Route | None, Offer], messages: Sequence[Offer]) -> None:
        self.relax(vertex, messages)
        vertex.vote_to_halt()

    def relax(self, vertex: pregel.Vertex[Route | None, Offer], messages: Sequence[Offer]) -> None:
        if self.starts(vertex):
            self.take(vertex, Route(0.0, None, [vertex.id]), 0.0, vertex.id)
        elif messages:
            bound, sender, distance, landmark, path = min(messages, key=lambda offer: (offer[0], offer[1]))
            if distance <= self.cutoff and (vertex.value is None or bound < vertex.value.distance):
                route = Route(distance, sender, [*path, vertex.id])
                self.take(vertex, route, bound, self.next_landmark(vertex, landmark))

    def take(
        self, vertex: pregel.Vertex[Route | None, Offer], route: Route, bound: float, landmark: pregel.VertexId
    ) -> None:
        self.count(vertex, 0.0 if vertex.value is None else vertex.value.distance, route.distance)
        if not self.keeps_paths:
            route.path.clear()
        vertex.value = route
        for edge in vertex.edges:
            weight = float(edge.value)
            edge.send(
                (self.next_bound(vertex, bound, weight), vertex.id, route.distance + weight, landmark, route.path)
            )


class ToTargets:
    """A mixin that ends a search once its targets are settled. No weight may be negative.

    No distance can fall below the least that was taken in the last superstep, which is the "frontier". A vertex beyond
    that stays awake, so that it can give its distance up if the search ends before it is settled.
    """

    targets: frozenset[pregel.VertexId]
    relax: Callable[..., None]
    distance: Callable[..., float]

    aggregators = {
        **Search.aggregators,
        "targets": _checks.FOUND,
        "frontier": pregel.Aggregator(pregel.Min),
        "farthest": pregel.Aggregator(pregel.Max),
    }

    def compute(self, vertex: pregel.Vertex[Any, Any], messages: Sequence[Any]) -> None:
        before, frontier, farthest = self.distance(vertex), vertex.aggregated("frontier"), vertex.aggregated("farthest")
        if vertex.superstep and (farthest < frontier or frontier == math.inf):
            if before > farthest:
                vertex.value = None
            return vertex.vote_to_halt()
        self.relax(vertex, messages)
        if (after := self.distance(vertex)) < before:
            vertex.aggregate("frontier", after)
        if vertex.id in self.targets:
            vertex.aggregate("targets", int(vertex.superstep == 0))
            vertex.aggregate("farthest", after)
        elif after <= frontier or after == math.inf:
            vertex.vote_to_halt()


@dataclass(frozen=True)
class ShortestPathsToTargets(ToTargets, ShortestPaths):  # type: ignore[misc]
    targets: frozenset[pregel.VertexId] = frozenset()

    def distance(self, vertex: pregel.Vertex[float | None, float]) -> float:
        return math.inf if vertex.value is None else vertex.value


@dataclass(frozen=True)
class ShortestRoutesToTargets(ToTargets, ShortestRoutes):  # type: ignore[misc]
    targets: frozenset[pregel.VertexId] = frozenset()

    def distance(self, vertex: pregel.Vertex[Route | None, Offer]) -> float:
        return math.inf if vertex.value is None else vertex.value.distance


@_checks.algorithm
def shortest_paths(
    graph: pregel.Graph,
    source: pregel.VertexId | Sequence[pregel.VertexId] | Table,
    *,
    target: pregel.VertexId | Sequence[pregel.VertexId] | Table | None = None,
    cutoff: float | None = None,
    direction: Literal["out", "in", "both"] = "out",
    predecessors: bool = False,
    paths: bool = False,
    skip_unknown: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """The least total weight of a path from the source to each vertex, or null if there is none.

    source: one id, several, or a table of them. With several, the distance is from the nearest.
    target: one id, several, or a table of them. The search stops when all are settled, and farther vertices are null.
    cutoff: vertices farther than this are null, and the search stops there.
    direction: follow edges forwards ("out"), backwards ("in") or either way ("both").
    predecessors: give `(distance, predecessor)`. A source has no predecessor.
    paths: give `(distance, predecessor, path)`, where the path lists the ids from a source to the vertex.
    skip_unknown: pass over sources and targets that are no vertex, and count them in the result's `unknown_ids`.
    weight: the field that is the weight, if the edges' values are records.

    With `schedule="async"` each block does Dijkstra's search, if only distances are asked for and no weight is
    negative. That is the default for a graph that `repartition` or a `partitioner` has placed with few edges between
    its blocks.

    Of parallel edges the lightest counts, and a self-loop matters only if it is negative. An isolated vertex is null
    unless it is a source. Weights may be negative if edges are followed one way and there is no cutoff or target. It is
    an error if a source or a target is no vertex, a weight is null or not finite, a distance overflows, or a
    source reaches a negative cycle. A cycle that is negative only by rounding is none.

    With negative weights, a path counts as shorter only by more than rounding explains: about one part in 10^15 of each
    weight and each sum on the way, and nothing where those are whole numbers. So a cycle of 0.3, -0.1 and -0.2 weighs
    0. A negative cycle, however slight, is found in a small multiple of the supersteps that it takes to settle
    elsewhere and to go round once.

    The sync schedule takes a superstep for each edge of the longest path that it finds. Async becomes the default if at
    most a tenth of the edges lead between blocks, unless you give `max_supersteps` or `checkpoint_dir`.
    `result.stats.schedule` says which ran. If a target cannot be reached, the whole search runs.

    >>> graph = pregel.Graph([("a", "b", 1.0), ("b", "c", 1.0), ("a", "c", 5.0)], ["d"])
    >>> shortest_paths(graph, "a").to_dict()
    {'a': 0.0, 'b': 1.0, 'c': 2.0, 'd': None}
    >>> shortest_paths(graph, "a", paths=True).to_dict()["c"]
    Route(distance=2.0, predecessor='b', path=['a', 'b', 'c'])
    """
    _checks.check_number("cutoff", limit := math.inf if cutoff is None else cutoff)
    graph = _checks.weighted_by(weight, graph)
    sources, skipped = _checks.ids_of("source", source, graph, skip_unknown, run_options)
    targets, missed = _checks.targets_of(target, graph, skip_unknown, run_options)
    one_way = graph.directed and direction != "both"
    search = sources, float(limit), direction, one_way and limit == math.inf and not targets
    in_steps = bool(predecessors or paths or targets)
    if relaxed := _nearest_first.distances(graph, sources, float(limit), direction, in_steps, run_options):
        _checks.refuse_unknown("source", sources, relaxed, graph, run_options)
        relaxed.unknown_ids = skipped
        return relaxed
    run_options.pop("schedule", None)
    if predecessors or paths:
        routes = *search, bool(paths)
        program = ShortestRoutesToTargets(*routes, targets) if targets else ShortestRoutes(*routes)
        result = pregel.run(program, graph, **run_options)
        result = result if paths else result.select("distance", "predecessor")
    elif targets:
        result = pregel.run(ShortestPathsToTargets(*search, targets), graph, **run_options)
    else:
        result = _distances(graph, search, run_options)
    _checks.refuse_bad_edge(
        result,
        "a cutoff or a target needs weights of at least 0" if one_way else "followed both ways, it is a negative cycle",
    )
    _checks.refuse_unknown("source", sources, result, graph, run_options)
    _checks.refuse_unknown("target", targets, result, graph, run_options, "targets")
    result.unknown_ids = skipped + missed
    if (id := result.aggregated["negative_cycle"]) is not None:
        raise pregel.GraphError(f"a negative cycle lies on the way to {id!r}, so no path there is the shortest")
    if (count := result.aggregated["overflows"]) and result.converged:
        raise pregel.GraphError(f"{count:,} of the distances overflow a float; scale the weights down")
    return result


def _distances(
    graph: pregel.Graph, search: tuple[frozenset[pregel.VertexId], float, str, bool], run_options: Mapping[str, Any]
) -> pregel.Result:
    """Runs the faster program, and then the signed one if a weight is negative.

    A checkpoint folder belongs to one program, so with checkpoints a run without sources checks the weights first.
    """
    dry = run_options.get("checkpoint_dir") is not None
    if dry:
        result = pregel.run(ShortestPaths(frozenset(), *search[1:]), graph, **_checks.placing(run_options))
    else:
        result = pregel.run(ShortestPaths(*search), graph, **run_options)
    if result.aggregated["negative_weight"]:
        return pregel.run(SignedShortestPaths(*search), graph, **run_options)
    return pregel.run(ShortestPaths(*search), graph, **run_options) if dry else result
