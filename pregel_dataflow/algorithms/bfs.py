"""Breadth-first search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks


@dataclass(frozen=True)
class BreadthFirstSearch(pregel.Program[int | None, bool]):
    sources: frozenset[pregel.VertexId]

    combiner = pregel.Or
    aggregators = {"found": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> int | None:
        return None

    def compute(self, vertex: pregel.Vertex[int | None, bool], messages: Sequence[bool]) -> None:
        if vertex.value is None and (vertex.superstep > 0 or vertex.id in self.sources):
            vertex.value = vertex.superstep
            vertex.send_to_neighbors(True)
            vertex.aggregate("found", int(vertex.superstep == 0))
        vertex.vote_to_halt()


def bfs(graph: pregel.Graph, source: pregel.VertexId | Sequence[pregel.VertexId], **run_options: Any) -> pregel.Result:
    """The fewest edges from a source to each vertex, or null if there is no path."""
    sources = _checks.as_ids("source", source, graph)
    result = pregel.run(BreadthFirstSearch(sources), graph, **run_options)
    _checks.refuse_unknown("source", sources, result, graph, run_options)
    return result
