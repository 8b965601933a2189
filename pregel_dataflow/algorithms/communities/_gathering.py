"""Groups the vertices of a graph by gathering it on one vertex, which runs a sequential search.

That finds better groups in less time than moves in parallel. `_hierarchy` shrinks a graph that is too large for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.communities._sequential import Network

MOST_TRIES, EDGES_OF_ALL_TRIES = 8, 600_000


class Membership(NamedTuple):
    community: pregel.VertexId
    levels: list[pregel.VertexId]


class Links(NamedTuple):
    """A vertex's edges, sent to the gatherer. In the reply, `targets` holds the vertex's label at each level."""

    id: pregel.VertexId
    targets: list[pregel.VertexId]
    weights: list[float]


@dataclass(frozen=True)
class Gather(pregel.Program[Membership, Links]):
    directed: bool
    weight: Callable[..., float]

    aggregators = {"gatherer": pregel.Aggregator(pregel.Min, pregel.VertexId)}
    sequential = True

    def initial_value(self, vertex: pregel.Vertex[Any, Links]) -> Membership:
        return Membership(vertex.id, [vertex.id])

    def compute(self, vertex: pregel.Vertex[Membership, Links], messages: Sequence[Links]) -> None:
        if vertex.superstep == 0:
            return vertex.aggregate("gatherer", vertex.id)
        if vertex.superstep == 1:
            vertex.send(vertex.aggregated("gatherer"), links_of(vertex, self.directed, self.weight))
        elif vertex.superstep == 2:
            self.search(vertex, sorted(messages, key=lambda links: links.id))
        else:
            vertex.value = Membership(messages[0].targets[-1], messages[0].targets)
        vertex.vote_to_halt()

    def search(self, vertex: pregel.Vertex[Membership, Links], nodes: list[Links]) -> None:
        network = network_of(nodes, self.directed)
        levels = self.levels(network, tries_for(len(nodes) + len(network.targets) // 2), lambda: vertex.random())
        names = names_of(nodes, levels)
        for node, links in enumerate(nodes):
            labels = [known[level[node]] for level, known in zip(levels, names, strict=True)]
            vertex.send(links.id, Links(links.id, labels, []))

    def levels(self, network: Network, tries: int, random: Callable[[], float]) -> list[list[int]]:
        """Returns each node's group at each level. Groups are numbered in order of their first nodes."""
        raise NotImplementedError


def links_of(vertex: pregel.Vertex[Any, Any], directed: bool, weight: Callable[..., float]) -> Links:
    edges = [edge for edge in vertex.edges if (directed or vertex.id <= edge.target) and weight(edge)]
    return Links(vertex.id, [edge.target for edge in edges], [weight(edge) for edge in edges])


def tries_for(size: int) -> int:
    """Returns how often to search a graph of so many vertices and edges."""
    return max(1, min(MOST_TRIES, EDGES_OF_ALL_TRIES // size))


def names_of(nodes: list[Links], levels: list[list[int]]) -> list[list[pregel.VertexId]]:
    """Returns the smallest id of each group at each level."""
    names: list[list[pregel.VertexId]] = [[] for _ in levels]
    for node, links in enumerate(nodes):
        for level, known in zip(levels, names, strict=True):
            if level[node] == len(known):
                known.append(links.id)
    return names


def network_of(nodes: list[Links], directed: bool) -> Network:
    numbers, count = {links.id: node for node, links in enumerate(nodes)}, len(nodes)
    targets, ends, at = [0] * sum(len(links.targets) for links in nodes), [0] * (count + 1), 0
    for links in nodes:
        for id in links.targets:
            targets[at], at = numbers[id], at + 1
    at, total = 0, 0.0
    for node, links in enumerate(nodes):
        for weight in links.weights:
            target = targets[at]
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
                    ends[here] -= 1  # Filling each row backwards turns its end offset into its start offset.
                    made.targets[ends[here]], made.weights[ends[here]] = there, share
    if not directed:
        made.outs = made.ins = [(outs + ins) / 2 for outs, ins in zip(made.outs, made.ins, strict=True)]
    return made
