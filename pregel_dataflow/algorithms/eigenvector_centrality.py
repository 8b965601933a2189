"""Eigenvector centrality (Bonacich, 1972), by iterating x = (A' + I)x. The I keeps a bipartite graph from oscillating.

The length of a vector is known a superstep after it was sent, so the receiver scales it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _spreading


class Score(NamedTuple):
    centrality: float
    unscaled: float
    """The next one."""


@dataclass(frozen=True)
class Eigenvector(pregel.Program[Score, float]):
    iterations: int
    tolerance: float
    spread: _spreading.Spread

    combiner = pregel.Sum
    aggregators = {**_spreading.AGGREGATORS, "squares": pregel.Aggregator(pregel.Sum)}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> Score:
        return Score(0.0, 1.0)

    def compute(self, vertex: pregel.Vertex[Score, float], messages: Sequence[float]) -> None:
        if vertex.superstep:
            length = math.sqrt(_checks.finite(vertex, vertex.aggregated("squares")))
            centrality = vertex.value.unscaled / length
            vertex.aggregate("change", abs(centrality - vertex.value.centrality))
            vertex.value = Score(centrality, centrality + sum(messages, 0.0) / length)
        settled = vertex.superstep > 2 and vertex.aggregated("change") <= self.tolerance * vertex.num_vertices
        if settled or vertex.superstep > self.iterations + 1:
            vertex.aggregate("settled", settled)
            vertex.vote_to_halt()
        else:
            vertex.aggregate("squares", vertex.value.unscaled * vertex.value.unscaled)
            self.spread(vertex, vertex.value.unscaled, False)

    def master(self, step: pregel.Step) -> None:
        _spreading.halt_at_a_fault(step)


def eigenvector_centrality(
    graph: pregel.Graph,
    *,
    iterations: int = 100,
    tolerance: float = 1e-6,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """A score in proportion to the sum of the scores of the vertices that point to it. The squares sum to 1.

    iterations: a cap. Reaching it warns.
    tolerance: stop once the scores change by no more than this on average.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    Parallel edges each count, and a self-loop is an edge like any other. Unless the graph is strongly connected,
    vertices that its strongest part does not reach get nearly 0.

    >>> scores = eigenvector_centrality(pregel.Graph([("a", "b"), ("b", "c")], directed=False), compile=False)
    >>> [round(score, 3) for score in scores.to_dict().values()]
    [0.5, 0.707, 0.5]
    """
    program = Eigenvector(*_spreading.settings(iterations, tolerance, weighted or weight is not None))
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    return _spreading.checked(result, "eigenvector_centrality", iterations, "scale the weights down").select(
        "centrality"
    )
