"""Dijkstra's search within each block. Distances are corrected as messages arrive from other blocks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import own_weight

MOST_CUT = 0.1

Edge = pregel.GasEdge[float | None]


@dataclass(frozen=True)
class NearestFirst(pregel.GasProgram[float | None, float]):
    sources: frozenset[pregel.VertexId]
    cutoff: float
    gather_edges: str
    scatter_edges: str

    combiner = pregel.Min
    aggregators = {"found": _checks.FOUND}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float | None:
        return None

    def gather(self, edge: Edge) -> float:
        return self.beyond(edge.neighbor.value, edge)

    def apply(self, vertex: pregel.GasVertex[float | None], total: float) -> None:
        if vertex.value is None and vertex.id in self.sources:
            vertex.aggregate("found", 1)
            vertex.value = 0.0
        elif total < (math.inf if vertex.value is None else vertex.value):
            vertex.value = total

    def scatter(self, edge: Edge) -> bool:
        known = edge.neighbor.value
        return self.beyond(edge.vertex.value, edge) < (math.inf if known is None else known)

    def priority(self, edge: Edge) -> float:
        return -self.beyond(edge.vertex.value, edge)

    def beyond(self, distance: float | None, edge: Edge) -> float:
        total = math.inf if distance is None else distance + float(edge.value)
        return total if total <= self.cutoff else math.inf


def distances(
    graph: pregel.Graph,
    sources: frozenset[Any],
    cutoff: float,
    direction: str,
    needs_steps: bool,
    options: Mapping[str, Any],
) -> pregel.Result | None:
    """Runs the asynchronous search, or returns None if the caller should run Bellman-Ford instead.

    Negative or unusable weights also give None, since Bellman-Ford handles or reports them.
    """
    asked, is_placed = options.get("schedule"), graph.partitioner is not None
    if asked not in (None, "sync", "async"):
        raise pregel.PregelError(f"schedule must be 'sync' or 'async', not {asked!r}")
    in_steps = any(options.get(name) is not None for name in ("max_supersteps", "checkpoint_dir"))
    may_choose = asked is None and is_placed and options.get("runner") != "beam" and not in_steps
    if needs_steps or direction not in ("out", "in", "both") or not (asked == "async" or may_choose):
        return None
    try:
        weighed = _edge_values.weigh(graph, own_weight, options)
    except pregel.PregelError:
        return None
    if not asked and weighed.stats.graph.cut_share > MOST_CUT:
        return None
    program = NearestFirst(sources, cutoff, {"out": "in", "in": "out"}.get(direction, direction), direction)
    return pregel.run(program, graph, **{**options, "schedule": "async"})
