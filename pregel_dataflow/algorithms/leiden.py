"""Communities of high modularity.

A large graph is coarsened in parallel, level by level. Once it is small enough, one vertex gathers it and does the rest
in sequence, which finds better communities in less time. The limit is in edges, so blocks do not change the answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._coarsening import ConnectedParts, Moves, WholeWeights
from pregel_dataflow.algorithms._leiden import Network, best_levels
from pregel_dataflow.algorithms._neighbors import own_weight

MOST_GATHERED = 10_000_000
"""Edges and vertices together. A worker needs about 200 bytes for each."""
MOST_TRIES, EDGES_OF_ALL_TRIES = 8, 600_000


class Membership(NamedTuple):
    community: pregel.VertexId
    levels: list[pregel.VertexId]


class Links(NamedTuple):
    """A vertex's edges, and in the answer its levels."""

    id: pregel.VertexId
    targets: list[pregel.VertexId]
    weights: list[float]


@dataclass(frozen=True)
class Gather(pregel.Program[Membership, Links]):
    refines: bool
    resolution: float
    directed: bool
    weight: Callable[..., float]

    aggregators = {"gatherer": pregel.Aggregator(pregel.Min, pregel.VertexId)}

    def initial_value(self, vertex: pregel.Vertex[Any, Links]) -> Membership:
        return Membership(vertex.id, [vertex.id])

    def compute(self, vertex: pregel.Vertex[Membership, Links], messages: Sequence[Links]) -> None:
        if vertex.superstep == 0:
            return vertex.aggregate("gatherer", vertex.id)
        if vertex.superstep == 1:
            edges = [edge for edge in vertex.edges if (self.directed or vertex.id <= edge.target) and self.weight(edge)]
            links = Links(vertex.id, [edge.target for edge in edges], [self.weight(edge) for edge in edges])
            vertex.send(vertex.aggregated("gatherer"), links)
        elif vertex.superstep == 2:
            self.search(vertex, sorted(messages, key=lambda links: links.id))
        else:
            vertex.value = Membership(messages[0].targets[-1], messages[0].targets)
        vertex.vote_to_halt()

    def search(self, vertex: pregel.Vertex[Membership, Links], nodes: list[Links]) -> None:
        network = self.network(nodes)
        tries = max(1, min(MOST_TRIES, EDGES_OF_ALL_TRIES // (len(nodes) + len(network.targets) // 2)))
        levels = best_levels(network, self.refines, self.resolution, tries, lambda: vertex.random())
        names: list[list[pregel.VertexId]] = [[] for _ in levels]
        for node, links in enumerate(nodes):
            for level, known in zip(levels, names, strict=True):
                if level[node] == len(known):  # groups are numbered in order of their smallest ids
                    known.append(links.id)
            labels = [known[level[node]] for level, known in zip(levels, names, strict=True)]
            vertex.send(links.id, Links(links.id, labels, []))

    def network(self, nodes: list[Links]) -> Network:
        numbers, count = {links.id: node for node, links in enumerate(nodes)}, len(nodes)
        targets, ends = [0] * sum(len(links.targets) for links in nodes), [0] * (count + 1)
        at, total = 0, 0.0
        for node, links in enumerate(nodes):
            for id, weight in zip(links.targets, links.weights, strict=True):
                targets[at] = target = numbers[id]
                ends[node] += target != node
                ends[target] += target != node
                at, total = at + 1, total + weight
        for node in range(count):
            ends[node + 1] += ends[node]
        made, at = Network(ends, [0] * ends[-1], [0.0] * ends[-1], [0.0] * count, [0.0] * count), 0
        for node, links in enumerate(nodes):
            for weight in links.weights:
                target, share, at = targets[at], max(weight / total, 1e-300), at + 1
                made.outs[node] += share
                made.ins[target] += share
                for here, there in ((node, target), (target, node)):
                    if here != there:
                        ends[here] -= 1  # and so the ends become the starts
                        made.targets[ends[here]], made.weights[ends[here]] = there, share
        if not self.directed:
            made.outs = made.ins = [(outs + ins) / 2 for outs, ins in zip(made.outs, made.ins, strict=True)]
        return made


class Inherit(pregel.Program[Membership, list[pregel.VertexId]]):
    """Each vertex has the label of its `part`. The vertex of that id has the part's `levels` in the coarser graph."""

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Membership:
        return Membership(vertex.value.part, [vertex.value.part, *(vertex.value.levels or [])])

    def compute(self, vertex: pregel.Vertex[Membership, Any], messages: Sequence[list[pregel.VertexId]]) -> None:
        if vertex.superstep == 0:
            vertex.send(vertex.value.community, [vertex.id])
        for message in messages:
            if vertex.superstep == 1:
                vertex.send(message[0], vertex.value.levels)
            else:
                vertex.value = Membership(message[-1], message)
        vertex.vote_to_halt()


def _communities(
    refines: bool, graph: pregel.Graph, weight: Callable[..., float], resolution: float, run_options: dict[str, Any]
) -> pregel.Result:
    _checks.check_number("resolution", resolution, most=1e100)
    resolution, directed = float(resolution), graph.directed
    weighed = _edge_values.weigh(graph, weight, run_options)
    with pregel.Phases("Leiden" if refines else "Louvain", **run_options) as phases:
        finer: list[tuple[pregel.Graph, pregel.Rows]] = []
        coarse, size, shrinks = graph, weighed.stats.graph.vertices + weighed.stats.graph.edges, True
        if size > MOST_GATHERED:
            whole = phases.run(WholeWeights(weight, max(weighed.aggregated["heaviest"], 0.0) or 1.0, directed), graph)
            coarse = pregel.Graph(whole.emitted, whole, directed=directed, partitions=graph.partitions)
            weight = own_weight
        while size > MOST_GATHERED and shrinks:
            moved = phases.run(Moves(resolution, directed), coarse)
            parts = phases.run(ConnectedParts(), coarse.with_values(moved.select("community"))).select("_2")
            finer.append((coarse if finer else graph, parts.rename("part")))
            coarse = coarse.contract(parts)
            found = _edge_values.weigh(coarse, weight, run_options).stats.graph
            size = found.vertices + found.edges
            shrinks = found.vertices < moved.stats.graph.vertices
        result = phases.run(Gather(refines, resolution, directed, weight) if size <= MOST_GATHERED else Stay(), coarse)
        for fine, labels in reversed(finer):
            result = phases.run(Inherit(), fine.with_values(labels.join(result)))
        return phases.result(result)


class Stay(pregel.Program[Membership, bool]):
    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> Membership:
        return Membership(vertex.id, [])

    def compute(self, vertex: pregel.Vertex[Membership, bool], messages: Sequence[bool]) -> None:
        vertex.vote_to_halt()


def leiden(
    graph: pregel.Graph,
    resolution: float = 1.0,
    weighted: bool = False,
    *,
    levels: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Find connected communities of high modularity, and label each vertex with the smallest id in its own.

    resolution: above 1 gives smaller communities, and below 1 larger ones.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.
    levels: give `(community, levels)`, with the labels of ever larger groups that end with the community.

    Modularity is that of NetworkX: a directed graph has its own kind, and parallel edges and self-loops each count.
    An isolated vertex is a community. The communities depend on `seed`.

    >>> triangles = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("d", "e"), ("e", "f"), ("f", "d")]
    >>> leiden(pregel.Graph(triangles, directed=False), compile=False).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'a', 'd': 'd', 'e': 'd', 'f': 'd'}
    """
    result = _communities(True, *_edge_values.weighing(graph, weighted, weight), resolution, run_options)
    return result if levels else result.select("community")


def louvain(
    graph: pregel.Graph,
    resolution: float = 1.0,
    weighted: bool = False,
    *,
    levels: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Find communities of high modularity, sooner than `leiden` but not always connected. The options are the same.

    >>> louvain(pregel.Graph([("a", "b"), ("c", "d")], directed=False), compile=False).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'c', 'd': 'c'}
    """
    result = _communities(False, *_edge_values.weighing(graph, weighted, weight), resolution, run_options)
    return result if levels else result.select("community")
