"""Topological levels by Kahn's algorithm (1962): a vertex takes the next level once all its predecessors have one.

Each vertex left without a level has a predecessor without one, so a walk backwards among them finds a cycle.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

_NAMED_IN_ERROR = 20


class Waiting(NamedTuple):
    level: int | None
    awaited: int


class TopologicalLevels(pregel.Program[Waiting, int]):
    combiner = pregel.Sum
    aggregators = {"placed": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, int]) -> Waiting:
        return Waiting(None, 0)

    def compute(self, vertex: pregel.Vertex[Waiting, int], messages: Sequence[int]) -> None:
        if vertex.superstep == 0:
            vertex.send_to_neighbors(1)
            return
        awaited = vertex.value.awaited + sum(messages)
        vertex.value = Waiting(None if awaited else vertex.superstep - 1, awaited)
        if not awaited:
            vertex.aggregate("placed", 1)
            vertex.send_to_neighbors(-1)
        vertex.vote_to_halt()


class Walked(NamedTuple):
    left: bool
    predecessor: pregel.VertexId | None
    seen: bool


class WalkBack(pregel.Program[Walked, pregel.VertexId]):
    """Walks backwards among the vertices without a level, and emits (superstep, id) until a vertex repeats."""

    combiner = pregel.Min
    aggregators = {"first": pregel.Aggregator(pregel.Min, pregel.VertexId)}
    row_type = tuple[int, pregel.VertexId]

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Walked:
        return Walked(vertex.value is None, None, False)

    def compute(self, vertex: pregel.Vertex[Walked, Any], messages: Sequence[pregel.VertexId]) -> None:
        left, predecessor, seen = vertex.value
        if left and vertex.superstep == 0:
            vertex.aggregate("first", vertex.id)
            vertex.send_to_neighbors(vertex.id)
        elif left:
            predecessor = min(messages) if vertex.superstep == 1 else predecessor
            visited = vertex.superstep > 1 or vertex.id == vertex.aggregated("first")
            vertex.value = Walked(left, predecessor, visited)
            if visited:
                vertex.emit((vertex.superstep, vertex.id))
            if visited and not seen:
                vertex.send(predecessor, vertex.id)
        vertex.vote_to_halt()


@_checks.algorithm
def topological_levels(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """The most edges on a path to each vertex. Sorting by it puts the source of each edge before its target.

    A cycle, which a self-loop is too, is an error that names one. Weights and parallel edges change nothing.

    The graph must be directed. It takes a superstep for each level.

    >>> topological_levels(pregel.Graph([("a", "b"), ("b", "c"), ("a", "c")]), compile=False).to_dict()
    {'a': 0, 'b': 1, 'c': 2}
    """
    if not graph.directed:
        raise pregel.GraphError("only a directed graph has a topological order")
    result = pregel.run(TopologicalLevels(), graph, **run_options).select("level")
    if result.converged and (left := result.stats.graph.vertices - result.aggregated["placed"]):
        with result.graph as leveled:
            steps = pregel.run(WalkBack(), leveled, **_checks.placing(run_options)).emitted.to_list()
        walk = [id for _, id in sorted(steps)]
        cycle = walk[walk.index(walk[-1]) :][::-1]
        listing = " -> ".join(map(repr, cycle[:_NAMED_IN_ERROR])) + " -> ..." * (len(cycle) > _NAMED_IN_ERROR)
        raise pregel.GraphError(f"{left:,} of the vertices lie on or after a cycle, such as {listing}")
    return result
