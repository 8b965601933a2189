"""Personalized PageRank for many sources at once, by power iteration on vectors with one entry per source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms.centrality.pagerank import DEFAULT_TOLERANCE, enough_iterations
from pregel_dataflow.algorithms.paths._passes import Lanes, Passes, lanes_for, numbered
from pregel_dataflow.annotations import Table


class Ranks(NamedTuple):
    ranks: dict[pregel.VertexId, float]
    current: Lanes


@dataclass(frozen=True)
class PersonalizedPageRank(Passes[Ranks, Lanes]):
    sources: tuple[pregel.VertexId, ...]
    weight: Callable[..., float]
    damping: float
    tolerance: float
    iterations: int

    combiner = pregel.Sum
    aggregators = {
        **Passes.aggregators,
        "dangling": pregel.Aggregator(pregel.Sum, Lanes),
        "change": pregel.Aggregator(pregel.Sum, Lanes),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, Lanes]) -> Ranks:
        return Ranks({}, np.zeros(self.lanes))

    def compute(self, vertex: pregel.Vertex[Ranks, Lanes], messages: Sequence[Lanes]) -> None:
        (ranks, before), step = vertex.value, vertex.aggregated("step")
        if step > self.iterations or (step > 1 and vertex.aggregated("change").max() < self.tolerance):
            for lane in range(self.lanes):
                if before[lane]:
                    ranks[self.sources[vertex.aggregated("first") + lane]] = float(before[lane])
            return
        current, lane = self.damping * sum(messages, np.zeros(self.lanes)), self.lane(vertex)
        if lane >= 0:
            current[lane] += 1 - self.damping * (1 - vertex.aggregated("dangling")[lane]) if step else 1.0
        vertex.value = Ranks(ranks, current)
        vertex.aggregate("change", np.abs(current - before))
        vertex.aggregate("busy", True)
        if current.any():
            self.share(vertex, current)

    def share(self, vertex: pregel.Vertex[Ranks, Lanes], current: Lanes) -> None:
        total = sum([self.weight(edge) for edge in vertex.edges], 0.0)
        if not total:
            return vertex.aggregate("dangling", current)
        message, last = current.copy(), -1.0
        for edge in vertex.edges:
            if self.weight(edge) != last:
                last = self.weight(edge)
                for lane in range(self.lanes):
                    message[lane] = current[lane] * (last / total)
            edge.send(message)


@_checks.algorithm
def personalized_pagerank(
    graph: pregel.Graph,
    source: pregel.VertexId | Sequence[pregel.VertexId] | Table,
    *,
    damping: float = 0.85,
    tolerance: float = DEFAULT_TOLERANCE,
    weighted: bool = False,
    weight: str | None = None,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """For each vertex, a map from each source to the vertex's PageRank if all jumps go to that source.

    source: one id, several, or a table of them.

    Ranks of 0 are left out, and those for one source sum to 1. The other options, self-loops and parallel edges are
    as in `pagerank`.

    It works on 256 sources at a time.

    >>> personalized_pagerank(pregel.Graph([("a", "b")]), ["a", "b"], damping=0.0, compile=False).to_dict()
    {'a': {'a': 1.0}, 'b': {'b': 1.0}}
    """
    _checks.check_number("damping", damping, most=0.999)
    _checks.check_number("tolerance", tolerance, least=1e-300)
    graph, share = _edge_values.weighing(graph, weighted, weight)
    sources, unknown = _checks.vertices_among("source", source, graph, skip_unknown, run_options)
    _edge_values.weigh(graph, share, run_options)
    numbers, settings = numbered(sources), (float(damping), float(tolerance), enough_iterations(damping, tolerance))
    program = PersonalizedPageRank(numbers, lanes_for(len(numbers), 256), tuple(numbers), share, *settings)
    result = pregel.run(program, graph, **run_options)
    result.unknown_ids = unknown
    return result.select("ranks")
