"""Core decomposition by lowering estimates (Montresor et al., 2013).

An estimate starts at the degree, and falls to the largest k for which k neighbours have estimates of at least k. A
vertex keeps only a histogram of its neighbours' estimates, so an update from one neighbour costs a hub little. A fall
from 2 to 1 moves along a chain by one edge per superstep. After `PATIENCE` supersteps with only such falls, tree
contraction (`trees/_contraction.py`) finishes the work.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import simple_edges
from pregel_dataflow.algorithms.trees._contraction import Knot, Unravel, knot

PATIENCE = 64


class Estimate(NamedTuple):
    core: int
    support: list[int]
    """How many neighbours have each estimate from 0 to `core`. Higher ones count as `core`."""


Change = tuple[int, int]
"""A neighbour's old and new estimate. Before its first message, its estimate counts as the cutoff, or else as 0."""


@dataclass(frozen=True)
class CoreNumber(pregel.Program[Estimate, Change]):
    cutoff: int = 0

    direction = "both"
    aggregators = {"deep": pregel.Aggregator(pregel.Or, bool), "calm": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, Change]) -> Estimate:
        degree = len(simple_edges(vertex))
        core = min(degree, self.cutoff or degree)
        support = [0] * (core + 1)
        support[min(self.cutoff, core)] = degree
        return Estimate(core, support)

    def compute(self, vertex: pregel.Vertex[Estimate, Change], messages: Sequence[Change]) -> None:
        core, support = vertex.value
        before = core if vertex.superstep else self.cutoff
        for old, new in messages:
            support[min(old, core)] -= 1
            support[min(new, core)] += 1
        while vertex.superstep and support[core] < core:
            support[core - 1] += support[core]
            support.pop()
            core -= 1
        vertex.value = Estimate(core, support)
        if core != before:
            vertex.aggregate("deep", before > 2)
            if sum(support) == len(vertex.edges):  # it has no self-loop and no parallel edges
                vertex.send_to_neighbors((before, core))
            else:
                for edge in simple_edges(vertex):
                    edge.send((before, core))
        vertex.vote_to_halt()

    def master(self, step: pregel.Step) -> None:
        step.set("calm", 0 if step.aggregated("deep") else step.aggregated("calm") + 1)
        if step.aggregated("calm") > PATIENCE:
            step.halt()


class Trees(Unravel):
    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Knot:
        state = knot(vertex, [edge.target for edge in simple_edges(vertex)])
        state.core = vertex.value
        return state


@_checks.algorithm
def core_number(graph: pregel.Graph, *, cutoff: int | None = None, **run_options: Any) -> pregel.Result:
    """The largest k for which a vertex is in a subgraph whose vertices all have k neighbours or more.

    cutoff: higher numbers count as this. To find one k-core, that is far quicker.

    Direction, weights and self-loops are ignored, and parallel edges count once. An isolated vertex has 0.

    Once only chains and trees are left, it takes them apart in a logarithmic number of supersteps.

    >>> core_number(pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")], ["e"])).to_dict()
    {'a': 2, 'b': 2, 'c': 2, 'd': 1, 'e': 0}
    """
    if cutoff is not None:
        _checks.check_count("cutoff", cutoff)
    with pregel.Phases("CoreNumber", **run_options) as phases:
        result = phases.run(CoreNumber(min(int(cutoff or 0), sys.maxsize)), graph)
        if result.aggregated["calm"] > PATIENCE:
            result = phases.run(Trees(), graph.with_values(result.select("core")))
        return phases.result(result.select("core"))
