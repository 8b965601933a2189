"""Katz centrality (Katz, 1953), by iterating x = alpha * A'x + 1. The scores are in proportion to beta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms.centrality import _power_iteration


@dataclass(frozen=True)
class Katz(_power_iteration.PowerIteration[float]):
    alpha: float
    beta: float
    normalized: bool

    aggregators = {**_power_iteration.PowerIteration.aggregators, "change": pregel.Aggregator(pregel.Max)}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return 1.0

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.aggregated("done"):
            length = math.sqrt(_checks.finite(vertex, vertex.aggregated("squares")))
            scaled = vertex.value / length if self.normalized and self.beta else vertex.value * self.beta
            vertex.value = _checks.finite(vertex, scaled)
            return vertex.vote_to_halt()
        score = self.alpha * sum(messages, 0.0) + 1
        vertex.aggregate("change", abs(score - vertex.value) / score)
        vertex.aggregate("squares", _checks.finite(vertex, score * score))
        vertex.value = score
        self.spread(vertex, score, False)


@_checks.algorithm
def katz_centrality(
    graph: pregel.Graph,
    *,
    alpha: float = 0.1,
    beta: float = 1.0,
    normalized: bool = True,
    iterations: int | None = None,
    tolerance: float = 1e-6,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """How many walks end at each vertex, where one of k edges counts alpha ** k.

    alpha: must be below 1 over the largest eigenvalue of the graph, or the sums have no end.
    beta: what each vertex starts with.
    normalized: scale the scores so that their squares sum to 1.
    iterations: a cap. Reaching it warns, and gives the scores as they are. Without one, it is an error if they have not
        settled after 10,000 iterations.
    tolerance: stop once the estimated error of each score is at most this share of it.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    Parallel edges each count, and a self-loop is an edge like any other.

    With hubs, `alpha` must be far below the default. If it is too high, the run ends with an error when the sums
    overflow or reach the cap. Below 1 over the largest degree is always enough.

    >>> katz_centrality(pregel.Graph([("a", "b")]), normalized=False, compile=False).to_dict()
    {'a': 1.0, 'b': 1.1}
    """
    _checks.check_number("alpha", alpha)
    _checks.check_number("beta", beta)
    settings = _power_iteration.settings(iterations, tolerance, weighted or weight is not None)
    program = Katz(*settings, float(alpha), float(beta), bool(normalized))
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    remedy = "lower alpha below 1 over the largest eigenvalue. Below 1 over the largest degree is always enough"
    return _power_iteration.checked(result, "katz_centrality", iterations, remedy)
