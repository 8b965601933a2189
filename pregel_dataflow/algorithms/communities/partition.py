"""Multilevel graph partitioning, into balanced parts with few edges between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import equal_weight
from pregel_dataflow.algorithms.communities._coarsening import Moves
from pregel_dataflow.algorithms.communities._gathering import Gather
from pregel_dataflow.algorithms.communities._hierarchy import Hierarchy
from pregel_dataflow.algorithms.communities._multilevel import balanced
from pregel_dataflow.algorithms.communities._sequential import Network, renumbered

MOST_GATHERED = 4_000_000
"""The most edges and vertices, added together, that one vertex may gather."""
MOST_PARTS = 1024
_CLUSTERS_OF_A_PART = 32
"""The first resolution is this times the parts. At resolution r, a community has at most about 1 / r of the edges."""


@dataclass(frozen=True)
class Parts(Gather):
    parts: int

    def levels(self, network: Network, tries: int, random: Callable[[], float]) -> list[list[int]]:
        return [renumbered(balanced(network, self.parts, tries, random), self.parts)[0]]


@dataclass(frozen=True)
class Number(pregel.Program[int, bool]):
    numbers: dict[pregel.VertexId, int]

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> int:
        return self.numbers[vertex.value]

    def compute(self, vertex: pregel.Vertex[int, bool], messages: Sequence[bool]) -> None:
        vertex.vote_to_halt()


@_checks.algorithm
def partition(graph: pregel.Graph, parts: int | None = None, **run_options: Any) -> pregel.Result:
    """Label each vertex with its part, from 0, for `graph.repartition`. Parts are even, with few edges between.

    parts: up to 1,024. By default, as many as the graph has blocks.

    Direction and weights are ignored, and parallel edges each count. A self-loop or an isolated vertex only adds to the
    size of its part. The parts depend on `seed`.

    It works through levels as METIS does, on one worker. A graph of more than 4 million edges and vertices is first
    contracted as for `louvain`. In a graph without local structure, such as a random one, most edges are cut and the
    parts may be uneven, so do not repartition such a graph.

    >>> triangles = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("d", "e"), ("e", "f"), ("f", "d")]
    >>> partition(pregel.Graph(triangles, directed=False), 2, compile=False).to_dict()
    {'a': 0, 'b': 0, 'c': 0, 'd': 1, 'e': 1, 'f': 1}
    """
    if parts is None:
        parts = len(_edge_values.weigh(graph, equal_weight, run_options).stats.graph.edges_per_block)
    _checks.check_count("parts", parts)
    if parts > MOST_PARTS:
        raise pregel.PregelError(f"parts must be at most {MOST_PARTS:,}, not {parts:,}")
    with pregel.Phases("Partition", **run_options) as phases:
        search = Parts(graph.directed, equal_weight, int(parts))
        moves = [
            Moves(_CLUSTERS_OF_A_PART * parts / 4**step, graph.directed, rounds=40, chance=0.6) for step in range(8)
        ]
        hierarchy = Hierarchy(phases, run_options)
        coarsest = hierarchy.search(search, graph, moves, refines=False, most=MOST_GATHERED)
        labels = hierarchy.carried_back(coarsest, moves=None).select("community")
        names = [name for _, name in labels.top(1, "value", per="value").to_list()]
        if len(names) > parts:
            raise pregel.GraphError(
                f"this graph does not shrink to {MOST_GATHERED:,} edges and vertices, as happens with millions of "
                "components. Repartition it by its connected_components"
            )
        return phases.result(phases.run(Number({x: n for n, x in enumerate(names)}), graph.with_values(labels)))
