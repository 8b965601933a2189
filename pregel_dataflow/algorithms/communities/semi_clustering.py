"""Greedy semi-clustering, as in section 5.4 of the Pregel paper."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import edges_to, simple_edges


class Cluster(NamedTuple):
    members: list[pregel.VertexId]
    score: float
    inner_weight: float
    boundary_weight: float


Vertex = pregel.Vertex[list[Cluster], list[Cluster]]


@dataclass(frozen=True)
class SemiClustering(pregel.Program[list[Cluster], list[Cluster]]):
    max_clusters: int
    max_size: int
    boundary_factor: float
    iterations: int

    direction = "both"
    revision = 2
    aggregators = {"changed": pregel.Aggregator(pregel.Or, bool), "bad_edge": _checks.BAD_EDGE}

    def initial_value(self, vertex: pregel.Vertex[Any, list[Cluster]]) -> list[Cluster]:
        return []

    def compute(self, vertex: Vertex, messages: Sequence[list[Cluster]]) -> None:
        vertex.vote_to_halt()
        if vertex.superstep == 0:
            if math.isnan(_checks.total_weight(vertex, 2.0 * self.max_size)):
                return
        elif vertex.aggregated("bad_edge") is not None or not vertex.aggregated("changed"):
            return
        weight = sum([float(edge.value) for edge in vertex.edges if edge.target != vertex.id], 0.0)
        kept, best = list(vertex.value), vertex.value[:0]
        if vertex.superstep == 0:
            kept.append(Cluster([vertex.id], 1.0, 0.0, weight))
            best.append(kept[0])
        for clusters in messages:
            for cluster in clusters:
                self.offer(best, cluster)
                if vertex.id in cluster.members:
                    self.offer(kept, cluster)
                elif len(cluster.members) < self.max_size:
                    score, inner, boundary = self.with_vertex(cluster, vertex.edges, weight)
                    if self.has_room(kept, score) or self.has_room(best, score):
                        extended = Cluster(sorted([*cluster.members, vertex.id]), score, inner, boundary)
                        self.offer(kept, extended)
                        self.offer(best, extended)

        if [cluster.members for cluster in kept] != [cluster.members for cluster in vertex.value]:
            vertex.aggregate("changed", True)
        vertex.value = kept
        if vertex.superstep < self.iterations:
            if edges_to(vertex.edges, vertex.id):  # A vertex must not hear from itself.
                for edge in simple_edges(vertex):
                    edge.send(best)
            else:
                vertex.send_to_neighbors(best)

    def with_vertex(self, cluster: Cluster, edges: Sequence[Any], weight: float) -> tuple[float, float, float]:
        """Returns the score, inner weight and boundary weight of the cluster once a vertex with these edges joins."""
        within = sum([float(edges[at].value) for member in cluster.members for at in edges_to(edges, member)], 0.0)
        inner, boundary = cluster.inner_weight + within, cluster.boundary_weight + weight - 2 * within
        pairs = (len(cluster.members) + 1) * len(cluster.members) / 2
        return (inner - self.boundary_factor * boundary) / pairs, inner, boundary

    def has_room(self, ranking: list[Cluster], score: float) -> bool:
        return len(ranking) < self.max_clusters or score >= ranking[-1].score

    def offer(self, ranking: list[Cluster], cluster: Cluster) -> None:
        """Adds the cluster to a list of the best, if it is among them. So a hub never holds all that it hears."""
        at = len(ranking)
        while at and (-cluster.score, cluster.members) < (-ranking[at - 1].score, ranking[at - 1].members):
            at -= 1
        if at == self.max_clusters:
            return
        # Rounding can give the same members two scores, of which the higher stays.
        for place in range(len(ranking)):
            if ranking[place].members == cluster.members:
                if place < at:
                    return
                del ranking[place]
                break
        ranking.insert(at, cluster)
        if len(ranking) > self.max_clusters:
            ranking.pop()


@_checks.algorithm
def semi_clustering(
    graph: pregel.Graph,
    *,
    max_clusters: int = 5,
    max_size: int = 5,
    boundary_factor: float = 0.5,
    iterations: int | None = None,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """The best overlapping clusters that each vertex was found to be in, best first.

    max_clusters: how many a vertex keeps, and how many it passes on in a superstep.
    max_size: the most members of a cluster.
    boundary_factor: f, from 0 to 1, in the score (I - f * B) / (V * (V - 1) / 2) of a cluster with V members, inner
        weight I and boundary weight B. A singleton scores 1.
    iterations: the most rounds. Without it, the search goes on until a round changes no vertex's clusters.
    weight: the field that is the weight, if the edges' values are records.

    Each cluster is `(members, score, inner_weight, boundary_weight)`. Direction and self-loops are ignored, and the
    weights of parallel edges add up. An isolated vertex has just its singleton.

    Where no two vertices share a weight above 1, no cluster beats a singleton. If singletons crowd the lists, scale the
    weights up.

    >>> graph = pregel.Graph([("a", "b", 4.0), ("b", "c", 1.0)])
    >>> semi_clustering(graph, max_clusters=2).to_dict()["a"][0]
    Cluster(members=['a', 'b'], score=3.5, inner_weight=4.0, boundary_weight=1.0)
    """
    iterations = sys.maxsize if iterations is None else iterations
    for name, count in (("max_clusters", max_clusters), ("max_size", max_size), ("iterations", iterations)):
        _checks.check_count(name, count)
    _checks.check_number("boundary_factor", boundary_factor, most=1)
    program = SemiClustering(int(max_clusters), int(max_size), float(boundary_factor), int(iterations))
    result = pregel.run(program, _checks.weighted_by(weight, graph), **run_options)
    _checks.refuse_bad_edge(result)
    return result
