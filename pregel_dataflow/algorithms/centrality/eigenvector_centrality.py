"""Eigenvector centrality (Bonacich, 1972), by power iteration on scores that sum to 1.

Each iteration keeps a part of the old scores, so that a bipartite graph does not oscillate. It mixes them with the new
ones after scaling those, so the scale of the weights does not matter.
"""

import math
from collections.abc import Sequence
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms.centrality import _power_iteration

KEPT = 0.2


class Eigenvector(_power_iteration.PowerIteration[float]):
    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return 1 / vertex.num_vertices

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.aggregated("done"):
            vertex.value /= math.sqrt(vertex.aggregated("squares"))
            return vertex.vote_to_halt()
        if sent := _checks.finite(vertex, vertex.aggregated("sent")):
            score = KEPT * vertex.value + (1 - KEPT) * (sum(messages, 0.0) / sent)
            vertex.aggregate("change", abs(score - vertex.value))
            vertex.value = score
        vertex.aggregate("squares", vertex.value * vertex.value)
        vertex.aggregate("sent", self.spread(vertex, vertex.value, False))


@_checks.algorithm
def eigenvector_centrality(
    graph: pregel.Graph,
    *,
    iterations: int | None = None,
    tolerance: float = 1e-6,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """A score in proportion to the sum of the scores of the vertices that point to it. The squares sum to 1.

    iterations: a cap. Reaching it warns, and gives the scores as they are. Without one, it is an error if they have not
        settled after 10,000 iterations.
    tolerance: stop once the estimated errors of all scores add up to at most this share of their sum.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    Parallel edges each count, and a self-loop is an edge like any other. Unless the graph is strongly connected,
    vertices that its strongest part does not reach get nearly 0.

    The error is estimated from how fast the changes shrink, so it depends neither on the scale of the weights nor on
    the size of the graph. Scores settle slowly on long, thin graphs such as roads.

    >>> scores = eigenvector_centrality(pregel.Graph([("a", "b"), ("b", "c")], directed=False), compile=False)
    >>> [round(score, 3) for score in scores.to_dict().values()]
    [0.5, 0.707, 0.5]
    """
    program = Eigenvector(*_power_iteration.settings(iterations, tolerance, weighted or weight is not None))
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    return _power_iteration.checked(result, "eigenvector_centrality", iterations, "scale the weights down")
