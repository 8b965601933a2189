"""Searches that start from earlier communities: of a whole graph, or within each community that is too large."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.communities._gathering import (
    Links,
    Membership,
    links_of,
    names_of,
    network_of,
    tries_for,
)
from pregel_dataflow.algorithms.communities._sequential import improved

COUNT, ASK, SEND, SEARCH = range(4)


class Start(NamedTuple):
    """A vertex's edges and its earlier label. In a reply, the targets are its labels at each level."""

    links: Links
    label: pregel.VertexId


Vertex = pregel.Vertex[Membership, Start]


@dataclass(frozen=True)
class SearchFromLabels(pregel.Program[Membership, Start]):
    """Until the search has ended, a vertex's `levels` holds just its earlier label."""

    directed: bool
    weight: Callable[..., float]
    resolution: float

    sequential = True

    def tries(self, vertex: Vertex) -> int:
        return tries_for(vertex.num_vertices + vertex.num_edges // (1 if self.directed else 2))

    def start_of(self, vertex: Vertex) -> Start:
        return Start(links_of(vertex, self.directed, self.weight), vertex.value.levels[0])

    def search(self, vertex: Vertex, starts: list[Start], resolution: float, most: int) -> None:
        nodes, sizes = [start.links for start in starts], Counter([start.label for start in starts])
        network = network_of(nodes, self.directed)
        network.most, network.sizes = most, [1] * len(nodes)
        firsts: dict[pregel.VertexId, int] = {}
        groups = [n if 0 < most < sizes[x.label] else firsts.setdefault(x.label, n) for n, x in enumerate(starts)]
        levels = improved(network, groups, resolution, self.tries(vertex), lambda: vertex.random())
        names = names_of(nodes, levels)
        for node, links in enumerate(nodes):
            labels = [known[level[node]] for level, known in zip(levels, names, strict=True)]
            vertex.send(links.id, Start(Links(links.id, labels, []), labels[-1]))


@dataclass(frozen=True)
class Regroup(SearchFromLabels):
    """Gathers the whole graph, whose values are the earlier labels."""

    aggregators = {"gatherer": pregel.Aggregator(pregel.Min, pregel.VertexId)}

    def initial_value(self, vertex: pregel.Vertex[Any, Start]) -> Membership:
        return Membership(vertex.id, [vertex.id if vertex.value is None else vertex.value])

    def compute(self, vertex: Vertex, messages: Sequence[Start]) -> None:
        if vertex.superstep == 0:
            return vertex.aggregate("gatherer", vertex.id)
        if vertex.superstep == 1:
            vertex.send(vertex.aggregated("gatherer"), self.start_of(vertex))
        elif vertex.superstep == 2:
            self.search(vertex, sorted(messages, key=lambda start: start.links.id), self.resolution, 0)
        else:
            vertex.value = Membership(messages[0].label, messages[0].links.targets)
        vertex.vote_to_halt()


@dataclass(frozen=True)
class Divide(SearchFromLabels):
    """Searches again within each community of more than `most` vertices, on the vertex that labels it.

    With `most` of 0, it searches each community that it can gather, and the parts may have any size.

    The graph's values are pairs of a community and an earlier label.
    """

    most: int
    most_gathered: int

    aggregators = {
        "total": pregel.Aggregator(pregel.Sum, int, sticky=True),
        "too_large": pregel.Aggregator(pregel.Max, int, sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, Start]) -> Membership:
        community, label = vertex.value
        return Membership(vertex.id if community is None else community, [vertex.id if label is None else label])

    def compute(self, vertex: Vertex, messages: Sequence[Start]) -> None:
        if vertex.superstep == COUNT:
            vertex.aggregate("total", vertex.out_degree)
            vertex.send(vertex.value.community, Start(Links(vertex.id, [], [float(vertex.out_degree)]), vertex.id))
        elif vertex.superstep == ASK:
            edges = sum([int(message.links.weights[0]) for message in messages])
            if len(messages) > self.most and len(messages) + edges > self.most_gathered:
                vertex.aggregate("too_large", len(messages) + edges)
            elif len(messages) > self.most:
                for message in messages:
                    vertex.send(message.label, message)
        elif vertex.superstep == SEND:
            vertex.send(vertex.value.community, self.start_of(vertex))
        elif vertex.superstep == SEARCH:
            self.search_within(vertex, sorted(messages, key=lambda start: start.links.id))
        else:
            vertex.value = Membership(messages[0].label, messages[0].links.targets)
        vertex.vote_to_halt()

    def search_within(self, vertex: Vertex, starts: list[Start]) -> None:
        """The resolution shrinks with the community's share of the edges, so that chance is that of the whole graph."""
        members, inner, edges = {start.links.id for start in starts}, [starts[0]][:0], 0
        for (id, targets, weights), label in starts:
            kept = [at for at in range(len(targets)) if targets[at] in members]
            inner.append(Start(Links(id, [targets[at] for at in kept], [weights[at] for at in kept]), label))
            edges += len(kept) * (1 if self.directed else 2)
        self.search(vertex, inner, self.resolution * min(edges / max(vertex.aggregated("total"), 1), 1.0), self.most)
