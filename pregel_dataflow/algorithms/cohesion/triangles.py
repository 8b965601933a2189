"""Triangles and clustering coefficients, by ranking the vertices by degree (Schank and Wagner, 2005).

Each vertex tells its neighbours which of them outrank it, and a triangle is found by its middle vertex. No vertex has
more than sqrt(2 * edges) higher neighbours, so a hub's list is short, and all the work is at most edges ** 1.5.

A second program passes on what each vertex has found for its neighbours. Those messages are plain numbers, so a
combiner can add them up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import edges_to, simple_edges

Rank = tuple[int, pregel.VertexId]
"""A vertex's degree and id."""


class Note(NamedTuple):
    sender: Rank
    higher: list[pregel.VertexId]
    """The sender's neighbours of higher rank, the highest first. The list is empty in superstep 0."""
    mutual: list[bool]
    """Whether each of those has edges both ways with the sender. The list is empty unless directions count."""


class Corner(NamedTuple):
    degree: int
    links: int
    """The number of links among the vertex's neighbours."""
    coefficient: float
    owed: list[int]
    """For each edge, the links that this vertex has found for the target. The list may be empty if there are none."""


Vertex = pregel.Vertex[Corner, Note]


def is_mutual(vertex: Vertex, neighbor: pregel.VertexId) -> bool:
    edges = vertex.edges
    between = edges_to(edges, neighbor)
    return any(edges[at].incoming != edges[between[0]].incoming for at in between)


@dataclass(frozen=True)
class Triangles(pregel.Program[Corner, Note]):
    counts_directions: bool
    """Whether a link with edges both ways is worth 2."""

    direction = "both"
    revision = 2

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> Corner:
        return Corner(len(simple_edges(vertex)), 0, 0.0, [])

    def compute(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        vertex.vote_to_halt()
        if vertex.value.degree < 2:
            return
        me = vertex.value.degree, vertex.id
        if vertex.superstep == 0:
            vertex.send_to_neighbors(Note(me, [], []))
        elif vertex.superstep == 1:
            ranks = sorted([note.sender for note in notes if note.sender > me], reverse=True)
            higher = [ranks[at][1] for at in range(len(ranks)) if at == 0 or ranks[at] != ranks[at - 1]]
            mutual = [is_mutual(vertex, id) for id in higher] if self.counts_directions else []
            vertex.send_to_neighbors(Note(me, higher, mutual))
        else:
            self.find(vertex, me, notes)

    def find(self, vertex: Vertex, me: Rank, notes: Sequence[Note]) -> None:
        """Finds the triangles with one lower and one higher neighbour. Along parallel edges a note comes repeatedly."""
        higher = [note.sender[1] for note in notes if note.sender > me]
        places = {id: at for at, id in enumerate(higher)}
        worths = [self.worth(vertex, id) for id in higher]
        links, for_higher, owed = 0, [0] * len(higher), {}
        for note in [note for note in notes if note.sender < me and note.higher[0] != vertex.id]:
            if (lower := note.sender[1]) in owed:
                continue
            for_lower, worth = 0, self.worth(vertex, lower)
            for place, top in enumerate(note.higher):
                if top == me[1]:
                    break
                if (at := places.get(top, -1)) >= 0:
                    links += 2 if self.counts_directions and note.mutual[place] else 1
                    for_lower += worths[at]
                    for_higher[at] += worth
            owed[lower] = for_lower
        if links:
            for id, at in places.items():
                owed[id] = for_higher[at]
            vertex.value = Corner(me[0], links, 0.0, [owed.pop(edge.target, 0) for edge in vertex.edges])

    def worth(self, vertex: Vertex, neighbor: pregel.VertexId) -> int:
        return 2 if self.counts_directions and is_mutual(vertex, neighbor) else 1


@dataclass(frozen=True)
class Tally(pregel.Program[Corner, int]):
    counts_directions: bool

    direction = "both"
    combiner = pregel.Sum

    def compute(self, vertex: pregel.Vertex[Corner, int], counts: Sequence[int]) -> None:
        degree, links, _, owed = vertex.value
        for at, count in enumerate(owed):
            if count:
                vertex.edges[at].send(count)
        links += sum(counts)
        possible = degree * (degree - 1) // (1 if self.counts_directions else 2)
        vertex.value = Corner(degree, links, links / possible if links else 0.0, [])
        vertex.vote_to_halt()


def _corners(graph: pregel.Graph, counts_directions: bool, run_options: Mapping[str, Any]) -> pregel.Result:
    with pregel.Phases("Triangles", **run_options) as phases:
        found = phases.run(Triangles(counts_directions), graph)
        return phases.result(phases.run(Tally(counts_directions), graph.with_values(found)))


@_checks.algorithm
def triangle_count(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """The number of triangles at each vertex. Their sum is three times the number in the graph.

    Direction, weights and self-loops are ignored, and parallel edges count once. An isolated vertex has 0.

    It ranks the vertices by degree, and each sends its neighbours the list of those that outrank it. So a hub costs
    messages only in proportion to its degree. It takes at most five supersteps.

    >>> triangle_count(pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])).to_dict()
    {'a': 1, 'b': 1, 'c': 1, 'd': 0}
    """
    return _corners(graph, False, run_options).select("links")


@_checks.algorithm
def clustering_coefficient(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """The share of the possible edges among each vertex's neighbours that exist, as LDBC Graphalytics defines it.

    With k distinct neighbours in either direction, it is the directed edges among them over k(k - 1). An undirected
    edge is one each way. Weights and self-loops are ignored, and parallel edges count once. A vertex with fewer
    than two neighbours, such as an isolated one, has 0.

    For the usual undirected coefficient, load the graph with `directed=False`. It costs about as much as
    `triangle_count`.

    >>> graph = pregel.Graph([("a", "b"), ("a", "c"), ("b", "c"), ("c", "b")])
    >>> clustering_coefficient(graph).to_dict()
    {'a': 1.0, 'b': 0.5, 'c': 0.5}
    """
    return _corners(graph, graph.directed, run_options).select("coefficient")
