"""PageRank by power iteration (Page et al., 1999), as in section 5.1 of the Pregel paper."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

DEFAULT_TOLERANCE = 1e-8


def share_equally(vertex: pregel.Vertex[float, float]) -> None:
    if vertex.out_degree:
        vertex.send_to_neighbors(vertex.value / vertex.out_degree)
    else:
        vertex.aggregate("dangling", vertex.value)


def share_by_weight(vertex: pregel.Vertex[float, float]) -> None:
    if vertex.superstep == 0 and math.isnan(_checks.lightest_weight(vertex, False)):
        return
    total = 0.0
    for edge in vertex.edges:
        total += float(edge.value)
    if total:
        for edge in vertex.edges:
            edge.send(vertex.value * (float(edge.value) / total))
    else:
        vertex.aggregate("dangling", vertex.value)


def start_cold(vertex: pregel.Vertex[Any, float], jump_chance: float) -> float:
    return jump_chance


def start_warm(vertex: pregel.Vertex[Any, float], jump_chance: float) -> float:
    rank = jump_chance if vertex.value is None else float(vertex.value)
    if not 0 <= rank < math.inf:
        raise pregel.GraphError(f"warm_start needs finite vertex values of at least 0, not {rank}")
    return rank


@dataclass(frozen=True)
class PageRank(pregel.Program[float, float]):
    iterations: int
    damping: float = 0.85
    tolerance: float = 0.0
    jumps: dict[pregel.VertexId, float] = field(default_factory=dict)
    """The chance that a jump lands on each vertex. Empty if it is the same for all."""
    # Functions and not flags, so that values that go unread may be of any type.
    start: Callable[..., float] = start_cold
    share: Callable[..., None] = share_equally

    combiner = pregel.Sum
    aggregators = {
        "total": pregel.Aggregator(pregel.Sum),
        "dangling": pregel.Aggregator(pregel.Sum),
        "change": pregel.Aggregator(pregel.Sum),
        "found": _checks.FOUND,
        "bad_edge": _checks.BAD_EDGE,
    }

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return self.start(vertex, self.jump_chance(vertex))

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.superstep > 0:
            total = vertex.aggregated("total")  # 1, except after a warm start
            jumping = 1 - self.damping + self.damping * vertex.aggregated("dangling") / total
            rank = self.damping * sum(messages) / total + jumping * self.jump_chance(vertex)
            vertex.aggregate("change", abs(rank - vertex.value / total))
            vertex.value = rank
        elif vertex.id in self.jumps:
            vertex.aggregate("found", 1)
        vertex.aggregate("total", vertex.value)
        if vertex.superstep < self.iterations:
            self.share(vertex)
        else:
            vertex.vote_to_halt()

    def jump_chance(self, vertex: pregel.Vertex[Any, float]) -> float:
        return self.jumps.get(vertex.id, 0.0) if self.jumps else 1 / vertex.num_vertices

    def master(self, step: pregel.Step) -> None:
        if step.superstep == 1:
            if (
                step.aggregated("bad_edge")
                or step.aggregated("found") < len(self.jumps)
                or not step.aggregated("total")
            ):
                step.halt()
        elif step.superstep > 1 and step.aggregated("change") < self.tolerance:
            step.halt()


def pagerank(
    graph: pregel.Graph,
    *,
    iterations: int | None = None,
    damping: float = 0.85,
    tolerance: float | None = None,
    weighted: bool = False,
    personalization: Mapping[pregel.VertexId, float] | None = None,
    warm_start: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """The share of its time that a random walk spends at each vertex. The ranks sum to 1.

    iterations: run this many. With a tolerance too it is a cap, and `converged` says which came first.
    damping: the chance that the walk follows an edge and does not jump.
    tolerance: stop once the ranks together change by less than this. 1e-8 unless iterations is given.
    weighted: follow edges in proportion to their values.
    personalization: jump only to these vertices, in these proportions.
    warm_start: start from the graph's vertex values, such as earlier ranks. Nulls start as they would without it.

    From a vertex without out-edges, such as an isolated one, the walk always jumps. A self-loop is an edge like
    any other, and parallel edges each count.

    >>> ranks = pagerank(pregel.Graph([("a", "b")], ["a", "b", "c"])).to_dict()
    >>> {id: round(rank, 4) for id, rank in ranks.items()}
    {'a': 0.2597, 'b': 0.4805, 'c': 0.2597}
    """
    _checks.check_number("damping", damping, most=1)
    if tolerance is not None:
        _checks.check_number("tolerance", tolerance)
    elif iterations is None:
        tolerance = DEFAULT_TOLERANCE
    if iterations is not None:
        _checks.check_count("iterations", iterations)
    program = PageRank(
        int(iterations or _enough_iterations(damping, tolerance)),
        float(damping),
        float(tolerance or 0),
        {} if personalization is None else _as_chances(personalization, graph),
        start_warm if warm_start else start_cold,
        share_by_weight if weighted else share_equally,
    )
    result = pregel.run(program, graph, **run_options)
    _checks.refuse_bad_edge(result)
    _checks.refuse_unknown("personalization", program.jumps, result, graph, run_options)
    if result.supersteps and not result.aggregated["total"]:
        raise pregel.GraphError("warm_start needs a vertex value above 0, but all are 0")
    if iterations and tolerance and result.aggregated["change"] >= tolerance:
        result.converged = False
    return result


def _enough_iterations(damping: float, tolerance: float | None) -> int:
    """The change shrinks by `damping` in each iteration. What is left after these is rounding."""
    if damping == 1 or not tolerance:
        raise pregel.PregelError("with damping=1 or tolerance=0 the ranks may never settle; give iterations too")
    return 2 + math.ceil(math.log(min(tolerance, 1) / 2, damping)) if damping else 1


def _as_chances(personalization: Mapping[Any, float], graph: pregel.Graph) -> dict[Any, float]:
    if not isinstance(personalization, Mapping):
        raise pregel.PregelError(f"personalization must map ids to numbers, as in {{'a': 1}}, not {personalization!r}")
    ids = _checks.as_ids("personalization", personalization, graph)
    for id in ids:
        _checks.check_number(f"the personalization of {id!r}", personalization[id])
    total = math.fsum(personalization.values())
    if not 0 < total < math.inf:
        raise pregel.PregelError(f"personalization must have a finite sum above 0, not {total}")
    return {id: personalization[id] / total for id in sorted(ids)}
