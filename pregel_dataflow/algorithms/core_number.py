"""Core numbers by lowering estimates (Montresor et al., 2013).

An estimate starts at the degree, and falls to the largest k for which k neighbours have estimates of at least k.
A vertex keeps only a histogram of its neighbours' estimates, so news from one neighbour costs a hub little.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms._neighbors import simple_edges


class Estimate(NamedTuple):
    core: int
    support: list[int]
    """How many neighbours have each estimate from 0 to `core`. Higher ones count as `core`."""


Change = tuple[int, int]
"""A neighbour's old and new estimate. Until it tells, its estimate counts as 0."""


class CoreNumber(pregel.Program[Estimate, Change]):
    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Change]) -> Estimate:
        degree = len(simple_edges(vertex))
        return Estimate(degree, [degree] + [0] * degree)

    def compute(self, vertex: pregel.Vertex[Estimate, Change], messages: Sequence[Change]) -> None:
        core, support = vertex.value
        before = core if vertex.superstep else 0
        for old, new in messages:
            support[min(old, core)] -= 1
            support[min(new, core)] += 1
        while vertex.superstep and support[core] < core:
            support[core - 1] += support[core]
            support.pop()
            core -= 1
        vertex.value = Estimate(core, support)
        if core != before:
            for edge in simple_edges(vertex):
                edge.send((before, core))
        vertex.vote_to_halt()


def core_number(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """The largest k for which a vertex is in a subgraph whose vertices all have k neighbours or more.

    Direction, weights and self-loops are ignored, and parallel edges count once. An isolated vertex has 0.

    >>> core_number(pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")], ["e"])).to_dict()
    {'a': 2, 'b': 2, 'c': 2, 'd': 1, 'e': 0}
    """
    return pregel.run(CoreNumber(), graph, **run_options).select("core")
