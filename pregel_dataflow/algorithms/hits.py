"""Hubs and authorities (Kleinberg, 1999). Hub scores go forwards in even supersteps, and authority back in odd ones.

The sum of some scores is known a superstep after they were sent, so it is then that they are scaled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _spreading


class Scores(NamedTuple):
    hub: float
    authority: float
    sent: float


@dataclass(frozen=True)
class Hits(pregel.Program[Scores, float]):
    iterations: int
    tolerance: float
    spread: _spreading.Spread
    directed: bool

    direction = "both"
    combiner = pregel.Sum
    aggregators = {**_spreading.AGGREGATORS, "total": pregel.Aggregator(pregel.Sum)}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> Scores:
        return Scores(0.0, 0.0, 0.0)

    def compute(self, vertex: pregel.Vertex[Scores, float], messages: Sequence[float]) -> None:
        (hub, authority, sent), odd = vertex.value, vertex.superstep % 2 == 1
        total = _checks.finite(vertex, vertex.aggregated("total")) or 1.0
        if odd:
            vertex.aggregate("change", abs(sent / total - hub))
        score = sum(messages, 0.0) / total if vertex.superstep else 1.0
        vertex.value = Scores(sent / total, authority, score) if odd else Scores(hub, sent / total, score)
        settled = not odd and vertex.superstep > 2 and vertex.aggregated("change") <= self.tolerance
        if settled or vertex.superstep == 2 * self.iterations + 2:
            vertex.aggregate("settled", settled)
            vertex.vote_to_halt()
        else:
            vertex.aggregate("total", score)
            self.spread(vertex, score, odd and self.directed)

    def master(self, step: pregel.Step) -> None:
        _spreading.halt_at_a_fault(step)


def hits(
    graph: pregel.Graph,
    *,
    iterations: int = 1000,
    tolerance: float = 1e-8,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Each vertex's score as a `hub`, which points to authorities, and as an `authority`. Each kind sums to 1.

    iterations: a cap. Reaching it warns.
    tolerance: stop once the hub scores together change by no more than this.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    Parallel edges each count, and a self-loop is an edge like any other. Without any edge, all scores are 0.

    >>> hits(pregel.Graph([("a", "b"), ("a", "c")]), compile=False).to_dict()["b"]
    Row(hub=0.0, authority=0.5)
    """
    program = Hits(*_spreading.settings(iterations, tolerance, weighted or weight is not None), graph.directed)
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    return _spreading.checked(result, "hits", iterations, "scale the weights down").select("hub", "authority")
