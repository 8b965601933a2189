"""The maximum flow and a minimum cut: by `_sequential` if one vertex can gather the graph, and else by `_parallel`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import own_weight
from pregel_dataflow.algorithms.flow._capacities import UNITS
from pregel_dataflow.algorithms.flow._parallel import PushRelabel, ShareOut
from pregel_dataflow.algorithms.flow._sequential import GatheredFlow

MOST_GATHERED = 6_000_000
"""The most edges and vertices, added together, that one vertex may gather."""
_LOOSEST = 2**16
"""If capacities were rounded and the limit is this many times the flow, the search is repeated with finer units."""


@dataclass(frozen=True)
class Ends(pregel.Program[bool, bool]):
    """Counts the edges at both ends, and finds the widest. A sum of floats would depend on the blocks."""

    source: pregel.VertexId
    target: pregel.VertexId

    aggregators = {
        **{name: pregel.Aggregator(pregel.Sum, int) for name in ("source", "target", "edges out", "edges in")},
        **{name: pregel.Aggregator(pregel.Max) for name in ("widest out", "widest in")},
    }

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> bool:
        return False

    def compute(self, vertex: pregel.Vertex[bool, bool], messages: Sequence[bool]) -> None:
        vertex.aggregate("source", int(vertex.id == self.source))
        vertex.aggregate("target", int(vertex.id == self.target))
        for edge in vertex.edges:
            if vertex.id == self.source:
                vertex.aggregate("edges out", 1)
                vertex.aggregate("widest out", float(edge.value))
            if edge.target == self.target:
                vertex.aggregate("edges in", 1)
                vertex.aggregate("widest in", float(edge.value))
        vertex.vote_to_halt()


@_checks.algorithm
def maximum_flow(
    graph: pregel.Graph,
    source: pregel.VertexId,
    target: pregel.VertexId,
    *,
    capacity: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """The most that can flow from source to target. A vertex's value says if it is on the source's side of a cut.

    capacity: the field that is the capacity, if the edges' values are records. Capacities are finite and not negative.

    `aggregated["flow"]` is the total, which equals the capacity of that cut. Of all minimum cuts, it is the one nearest
    to the target. `emitted` has `(src, dst, capacity, flow)` for each edge, and parallel edges each have their own row.
    An undirected edge carries flow either way, and its row points along the flow.

    Whole capacities give exact flows, up to 2^44. Any other is rounded down by at most 2^-44 of the total flow.

    The method is push-relabel with global relabelling. A graph of up to 6 million vertices and edges is solved by one
    worker. A larger one is solved on all blocks, where each relabelling takes as many supersteps as the graph is deep,
    so a large road network is slow. Flow is counted in whole units, so it is conserved exactly, and a very large
    capacity may stand for an unlimited one.

    >>> result = maximum_flow(pregel.Graph([("s", "a", 3), ("a", "t", 2), ("s", "t", 1)]), "s", "t", compile=False)
    >>> result.aggregated["flow"], result.to_dict()
    (3.0, {'a': True, 's': True, 't': False})
    """
    source, target = toolkit.as_id("source", source, graph), toolkit.as_id("target", target, graph)
    if source == target:
        raise pregel.PregelError(f"source and target are the same vertex, {source!r}")
    graph = _checks.weighted_by(capacity, graph)
    size = _edge_values.weigh(graph, own_weight, run_options).stats.graph
    ends = pregel.run(Ends(source, target), graph, **_checks.placing(run_options)).aggregated
    for name, id in (("source", source), ("target", target)):
        if not ends[name]:
            raise _checks.unknown(name, id, 1, "")
    bound = min(ends[f"edges {way}"] * max(ends[f"widest {way}"], 0.0) for way in ("out", "in"))
    with pregel.Phases("MaximumFlow", **run_options) as phases:
        while True:
            search = source, target, graph.directed, (limit := 2.0 ** math.frexp(1.01 * bound)[1])
            is_gathered = size.vertices + size.edges <= MOST_GATHERED
            result = phases.run(GatheredFlow(*search) if is_gathered else PushRelabel(*search), graph)
            if not result.converged:
                raise pregel.PregelError("the search has reached max_supersteps, and has no flow yet")
            flow = result.aggregated["flow"] / UNITS * limit
            bound = flow + size.edges / UNITS * limit  # rounding has taken less than a unit from each edge
            if not (result.aggregated["rounded"] and 0 < bound * _LOOSEST < limit):
                break
        if not is_gathered:
            shares = ShareOut(*search, result.aggregated["cut"])
            result = phases.run(shares, graph.with_values(result).weighted_by(capacity)).select("source_side")
        return phases.result(result, flow=flow)
