"""Shortest paths by Bellman-Ford, as section 5.2 of the Pregel paper has it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks


@dataclass(frozen=True)
class ShortestPaths(pregel.Program[float | None, float]):
    sources: frozenset[pregel.VertexId]

    combiner = pregel.Min
    aggregators = {"found": pregel.Aggregator(pregel.Sum, int, sticky=True), "bad_edge": _checks.BAD_EDGE}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float | None:
        return None

    def compute(self, vertex: pregel.Vertex[float | None, float], messages: Sequence[float]) -> None:
        best = min(messages, default=math.inf)
        if vertex.superstep == 0 and _checks.weights_are_good(vertex, False) and vertex.id in self.sources:
            vertex.aggregate("found", 1)
            best = 0.0
        if best < (math.inf if vertex.value is None else vertex.value):
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.value)
        vertex.vote_to_halt()

    def master(self, step: pregel.Step) -> None:
        if step.aggregated("bad_edge"):
            step.halt()


def shortest_paths(
    graph: pregel.Graph, source: pregel.VertexId | Sequence[pregel.VertexId], **run_options: Any
) -> pregel.Result:
    """The least total weight from a source to each vertex, or null if there is no path."""
    sources = _checks.as_ids("source", source, graph)
    result = pregel.run(ShortestPaths(sources), graph, **run_options)
    _checks.refuse_bad_edge(result)
    _checks.refuse_unknown("source", sources, result, graph, run_options)
    return result
