"""Core numbers by lowering estimates (Montresor et al., 2013).

An estimate starts at the degree, and falls to the largest k for which k neighbours have estimates of at least k.
A vertex keeps only a histogram of its neighbours' estimates, so news from one neighbour costs a hub little.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import simple_edges


class Estimate(NamedTuple):
    core: int
    support: list[int]
    """How many neighbours have each estimate from 0 to `core`. Higher ones count as `core`."""


Change = tuple[int, int]
"""A neighbour's old and new estimate. Until it tells, its estimate counts as the cutoff, or as 0 without one."""


@dataclass(frozen=True)
class CoreNumber(pregel.Program[Estimate, Change]):
    cutoff: int = 0

    direction = "both"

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
            for edge in simple_edges(vertex):
                edge.send((before, core))
        vertex.vote_to_halt()


def core_number(graph: pregel.Graph, *, cutoff: int | None = None, **run_options: Any) -> pregel.Result:
    """The largest k for which a vertex is in a subgraph whose vertices all have k neighbours or more.

    cutoff: higher numbers count as this. To find one k-core, that is far quicker.

    Direction, weights and self-loops are ignored, and parallel edges count once. An isolated vertex has 0.

    >>> core_number(pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")], ["e"])).to_dict()
    {'a': 2, 'b': 2, 'c': 2, 'd': 1, 'e': 0}
    """
    if cutoff is not None:
        _checks.check_count("cutoff", cutoff)
    return pregel.run(CoreNumber(min(int(cutoff or 0), sys.maxsize)), graph, **run_options).select("core")
