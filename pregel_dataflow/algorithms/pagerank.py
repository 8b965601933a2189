"""PageRank by power iteration (Page et al., 1999), as section 5.1 of the Pregel paper has it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

DEFAULT_TOLERANCE = 1e-8


@dataclass(frozen=True)
class PageRank(pregel.Program[float, float]):
    iterations: int
    damping: float = 0.85
    tolerance: float = 0.0
    jumps: dict[pregel.VertexId, float] | None = None
    """The chance that a jump lands on each vertex, if not the same for all."""

    combiner = pregel.Sum
    aggregators = {
        "total": pregel.Aggregator(pregel.Sum),
        "dangling": pregel.Aggregator(pregel.Sum),
        "change": pregel.Aggregator(pregel.Sum),
        "found": pregel.Aggregator(pregel.Sum, int, sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return self.jump_chance(vertex)

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.superstep == 0:
            self.check(vertex)
        else:
            total = vertex.aggregated("total")  # 1, except after a warm start
            jumping = 1 - self.damping + self.damping * vertex.aggregated("dangling") / total
            rank = self.damping * sum(messages) / total + jumping * self.jump_chance(vertex)
            vertex.aggregate("change", abs(rank - vertex.value / total))
            vertex.value = rank
        vertex.aggregate("total", vertex.value)
        if vertex.superstep < self.iterations:
            self.share(vertex)
        else:
            vertex.vote_to_halt()

    def jump_chance(self, vertex: pregel.Vertex[Any, float]) -> float:
        if self.jumps is None:
            return 1 / vertex.num_vertices
        return self.jumps.get(vertex.id, 0.0)

    def check(self, vertex: pregel.Vertex[float, float]) -> None:
        if self.jumps is not None and vertex.id in self.jumps:
            vertex.aggregate("found", 1)

    def share(self, vertex: pregel.Vertex[float, float]) -> None:
        if vertex.out_degree:
            vertex.send_to_neighbors(vertex.value / vertex.out_degree)
        else:
            vertex.aggregate("dangling", vertex.value)

    def master(self, step: pregel.Step) -> None:
        if step.superstep > 1 and step.aggregated("change") < self.tolerance:
            step.halt()


def pagerank(
    graph: pregel.Graph, *, iterations: int | None = None, damping: float = 0.85, **run_options: Any
) -> pregel.Result:
    """The share of its time that a random walk spends at each vertex. The ranks sum to 1."""
    program = PageRank(iterations or 1000, damping, 0.0 if iterations else DEFAULT_TOLERANCE)
    return pregel.run(program, graph, **run_options)
