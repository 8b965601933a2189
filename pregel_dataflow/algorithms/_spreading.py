"""What the centralities by power iteration share: a score goes along edges, as it is or times their weights."""

from collections.abc import Callable
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

Spread = Callable[..., None]

AGGREGATORS = {
    "change": pregel.Aggregator(pregel.Sum),
    "settled": pregel.Aggregator(pregel.Or, bool, sticky=True),
    "bad_edge": _checks.BAD_EDGE,
    "overflows": _checks.OVERFLOWS,
}


def equally(vertex: pregel.Vertex[Any, float], score: float, backwards: bool) -> None:
    for edge in vertex.edges:
        if edge.incoming == backwards:
            edge.send(score)


def by_weight(vertex: pregel.Vertex[Any, float], score: float, backwards: bool) -> None:
    if vertex.superstep or _checks.has_usable_weights(vertex, negative_allowed=False):
        for edge in vertex.edges:
            if edge.incoming == backwards:
                edge.send(score * float(edge.value))


def halt_at_a_fault(step: pregel.Step) -> None:
    if step.aggregated("bad_edge") or step.aggregated("overflows"):
        step.halt()


def settings(iterations: int, tolerance: float, weighted: bool) -> tuple[int, float, Spread]:
    """A function and not a flag, so that edge values that go unread may be of any type."""
    _checks.check_count("iterations", iterations)
    _checks.check_number("tolerance", tolerance)
    return int(iterations), float(tolerance), by_weight if weighted else equally


def checked(result: pregel.Result, algorithm: str, iterations: int, remedy: str) -> pregel.Result:
    _checks.refuse_bad_edge(result)
    _checks.refuse_overflow(result, remedy)
    if result.stats.graph.vertices and not result.aggregated["settled"]:
        _checks.warn_of_cap(result, algorithm, iterations, stacklevel=4)
    return result
