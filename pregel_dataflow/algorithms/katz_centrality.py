"""Katz centrality (Katz, 1953), by iterating x = alpha * A'x + beta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _spreading


@dataclass(frozen=True)
class Katz(pregel.Program[float, float]):
    iterations: int
    tolerance: float
    spread: _spreading.Spread
    alpha: float
    beta: float
    normalized: bool

    combiner = pregel.Sum
    aggregators = {**_spreading.AGGREGATORS, "squares": pregel.Aggregator(pregel.Sum)}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return 0.0

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        settled = vertex.superstep > 0 and vertex.aggregated("change") <= self.tolerance * vertex.num_vertices
        if settled or vertex.superstep == self.iterations:
            vertex.aggregate("settled", settled)
            squares = _checks.finite(vertex, vertex.aggregated("squares"))
            vertex.value /= math.sqrt(squares) if self.normalized and squares else 1.0
            vertex.vote_to_halt()
            return
        score = self.alpha * sum(messages, 0.0) + self.beta
        vertex.aggregate("change", abs(score - vertex.value))
        vertex.aggregate("squares", _checks.finite(vertex, score * score))
        vertex.value = score
        self.spread(vertex, score, False)

    def master(self, step: pregel.Step) -> None:
        _spreading.halt_at_a_fault(step)


def katz_centrality(
    graph: pregel.Graph,
    *,
    alpha: float = 0.1,
    beta: float = 1.0,
    normalized: bool = True,
    iterations: int = 1000,
    tolerance: float = 1e-6,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """How many walks end at each vertex, where one of k edges counts alpha ** k.

    alpha: must be below 1 over the largest eigenvalue of the graph, or the sums have no end.
    beta: what each vertex starts with.
    normalized: scale the scores so that their squares sum to 1.
    iterations: a cap. Reaching it warns.
    tolerance: stop once the scores change by no more than this on average.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    Parallel edges each count, and a self-loop is an edge like any other.

    >>> katz_centrality(pregel.Graph([("a", "b")]), normalized=False, compile=False).to_dict()
    {'a': 1.0, 'b': 1.1}
    """
    _checks.check_number("alpha", alpha)
    _checks.check_number("beta", beta)
    settings = _spreading.settings(iterations, tolerance, weighted or weight is not None)
    program = Katz(*settings, float(alpha), float(beta), bool(normalized))
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    remedy = "lower alpha below 1 over the largest eigenvalue. Below 1 over the largest degree is always enough"
    return _spreading.checked(result, "katz_centrality", iterations, remedy)
