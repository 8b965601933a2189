"""Bellman-Ford from many sources at once, on vectors with one distance per source."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms.paths._passes import Lanes, Passes, lanes_for, numbered
from pregel_dataflow.annotations import Table

V = TypeVar("V")
SEARCH, CONCLUDE = range(2)


@dataclass(frozen=True)
class Relax(Passes[V, Lanes]):
    """Relaxes edges. A value's `nearest` holds the distances of this pass, which a subclass uses in `conclude`."""

    weight: Callable[..., float]
    cutoff: float = math.inf
    direction: str = "out"

    combiner = pregel.Min
    phases = 2

    def compute(self, vertex: pregel.Vertex[Any, Lanes], messages: Sequence[Lanes]) -> None:
        if vertex.aggregated("phase") == CONCLUDE:
            self.conclude(vertex)
        elif vertex.aggregated("step") == 0:
            vertex.value.nearest[:] = [math.inf] * self.lanes
            self.relax(vertex, [np.where(np.arange(self.lanes) == self.lane(vertex), 0.0, math.inf)])
        elif messages:
            self.relax(vertex, messages)

    def relax(self, vertex: pregel.Vertex[Any, Lanes], offers: Sequence[Lanes]) -> None:
        nearest, farthest = vertex.value.nearest, -1.0
        for offer in offers:
            for lane in range(self.lanes):
                if offer[lane] < nearest[lane] and offer[lane] <= self.cutoff:
                    nearest[lane] = float(offer[lane])
                    farthest = max(farthest, nearest[lane])
        if farthest >= 0:
            vertex.aggregate("busy", True)
            message, last = np.array(nearest), math.nan
            for edge in vertex.edges:
                if self.weight(edge) != last:
                    last = self.weight(edge)
                    for lane in range(self.lanes):
                        message[lane] = nearest[lane] + last
                edge.send(message)

    def conclude(self, vertex: pregel.Vertex[Any, Lanes]) -> None:
        raise NotImplementedError


class Found(NamedTuple):
    distances: dict[pregel.VertexId, float]
    nearest: list[float]


@dataclass(frozen=True)
class Distances(Relax[Found]):
    sources: tuple[pregel.VertexId, ...] = ()

    def initial_value(self, vertex: pregel.Vertex[Any, Lanes]) -> Found:
        return Found({}, [])

    def conclude(self, vertex: pregel.Vertex[Found, Lanes]) -> None:
        for lane, distance in enumerate(vertex.value.nearest):
            if distance < math.inf:
                vertex.value.distances[self.sources[vertex.aggregated("first") + lane]] = distance
        vertex.value.nearest.clear()


@_checks.algorithm
def distances(
    graph: pregel.Graph,
    source: pregel.VertexId | Sequence[pregel.VertexId] | Table,
    *,
    cutoff: float | None = None,
    direction: Literal["out", "in", "both"] = "out",
    weighted: bool = False,
    weight: str | None = None,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """For each vertex, a map from each source that reaches it to the fewest edges from there.

    source: one id, several, or a table of them.
    cutoff: leave out sources that are farther than this.
    direction: follow edges forwards ("out"), backwards ("in") or either way ("both").
    weighted: give the least total of the edges' values, which must not be negative.
    weight: the same, by this field of values that are records.
    skip_unknown: pass over sources that are no vertex, and count them in the result's `unknown_ids`.

    Of parallel edges the lightest counts, and self-loops change nothing.

    It works on 256 sources at a time.

    >>> distances(pregel.Graph([("a", "b"), ("b", "c")]), ["a", "b"], compile=False).to_dict()
    {'a': {'a': 0.0}, 'b': {'a': 1.0, 'b': 0.0}, 'c': {'a': 2.0, 'b': 1.0}}
    """
    _checks.check_number("cutoff", limit := math.inf if cutoff is None else cutoff)
    graph, length = _edge_values.weighing(graph, weighted, weight)
    sources, unknown = _checks.vertices_among("source", source, graph, skip_unknown, run_options)
    _edge_values.weigh(graph, length, run_options)
    numbers = numbered(sources)
    program = Distances(numbers, lanes_for(len(numbers), 256), length, float(limit), direction, tuple(numbers))
    result = pregel.run(program, graph, **run_options)
    result.unknown_ids = unknown
    return result.select("distances")
