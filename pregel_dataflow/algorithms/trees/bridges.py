"""Bridges by sampling the cycle space (Pritchard and Thurimella, 2011).

Each edge outside a spanning forest puts one random load on both its ends. An edge of the forest is a bridge if the
loads on one side of it cancel, since then no other edge leaves that side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import equal_weight
from pregel_dataflow.algorithms.trees._contraction import Knot, Load, Unravel, Vertex, added, knot
from pregel_dataflow.algorithms.trees.minimum_spanning_forest import MinimumSpanningForest


class Bridge(NamedTuple):
    src: pregel.VertexId
    dst: pregel.VertexId


@dataclass(frozen=True)
class Loads(pregel.Program[Knot, Load]):
    directed: bool

    direction = "both"

    def combiner(self, a: Load, b: Load) -> Load:
        return added(a, b)

    def initial_value(self, vertex: pregel.Vertex[Any, Load]) -> Knot:
        return knot(vertex, vertex.value)

    def compute(self, vertex: pregel.Vertex[Knot, Load], loads: Sequence[Load]) -> None:
        state, edges = vertex.value, vertex.edges
        branches, ins, outs = {strand.end for strand in state.strands}, 0, 0
        for at in range(len(edges) if vertex.superstep == 0 else 0):
            edge = edges[at]
            ins, outs = ins + edge.incoming, outs + (not edge.incoming)
            if at + 1 == len(edges) or edges[at + 1].target != edge.target:
                if edge.target > vertex.id and max(ins, outs) > (edge.target in branches):
                    load = int(vertex.random() * 2**53), int(vertex.random() * 2**53)
                    state.load = added(state.load, load)
                    edge.send(load)
                ins = outs = 0
        for load in loads:
            state.load = added(state.load, load)
        vertex.vote_to_halt()


class Bridges(Unravel):
    row_type = Bridge

    def crosses(self, vertex: Vertex, neighbor: pregel.VertexId, load: Load) -> None:
        if load == (0, 0):
            vertex.emit(Bridge(min(vertex.id, neighbor), max(vertex.id, neighbor)))
            self.mark(vertex, vertex.id, neighbor)
            self.mark(vertex, neighbor, vertex.id)


@_checks.algorithm
def bridges(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """The edges without which their component would fall apart. They are the result's `emitted`: `src` and `dst`.

    A vertex's value lists its neighbours across bridges. Direction and weights are ignored, and `src` is the smaller
    id. Parallel edges are no bridge, but in a directed graph one edge each way counts as one. A self-loop is none.
    The method is random: an edge is taken for a bridge wrongly with a chance of about 1 in 2^64.

    The supersteps grow with the logarithm of the number of vertices, whatever the graph's shape.

    >>> bridges(pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]), compile=False).emitted.to_list()
    [Bridge(src='c', dst='d')]
    """
    with pregel.Phases("Bridges", **run_options) as phases:
        forest = phases.run(MinimumSpanningForest(equal_weight), graph).select("branches")
        loaded = phases.run(Loads(graph.directed), graph.with_values(forest))
        return phases.result(phases.run(Bridges(), graph.with_values(loaded)).select("marked"))
