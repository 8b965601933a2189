"""Scores of given pairs by their common neighbours. The end with fewer neighbours sends them to the other one."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import simple_edges
from pregel_dataflow.annotations import Pairs

ASK, ANSWER, OFFER, SCORE = range(4)


class Partner(NamedTuple):
    id: pregel.VertexId
    is_src: bool


class Scores(NamedTuple):
    src: pregel.VertexId
    dst: pregel.VertexId
    common_neighbors: int
    jaccard: float
    adamic_adar: float


class Note(NamedTuple):
    sender: Partner
    degree: int
    neighbors: list[tuple[pregel.VertexId, int]]
    """In an offer, the sender's neighbours with their degrees."""


class End(NamedTuple):
    pairs: int
    partners: list[Partner]


class Partners(pregel.Program[list[Partner], bool]):
    """Runs on the graph whose edges are the pairs."""

    direction = "both"
    aggregators = {"twice": pregel.Aggregator(pregel.Min, pregel.VertexId)}

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> list[Partner]:
        return [Partner(edge.target, edge.incoming) for edge in vertex.edges]

    def compute(self, vertex: pregel.Vertex[list[Partner], bool], messages: Sequence[bool]) -> None:
        if any(partner.id == vertex.id for partner in vertex.value):
            vertex.aggregate("twice", vertex.id)
        vertex.vote_to_halt()


class LinkScores(pregel.Program[End, Note]):
    direction = "both"
    row_type = Scores

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> End:
        partners = [Partner(id, is_src) for id, is_src in vertex.value or []]
        return End(len(partners), partners)

    def compute(self, vertex: pregel.Vertex[End, Note], notes: Sequence[Note]) -> None:
        if notes or vertex.value.pairs:
            neighbors, me = [edge.target for edge in simple_edges(vertex)], Partner(vertex.id, False)
            if vertex.superstep == ASK:
                for id in sorted({*neighbors, *[partner.id for partner in vertex.value.partners]}):
                    vertex.send(id, Note(me, 0, []))
            elif vertex.superstep == ANSWER:
                for note in notes:
                    vertex.send(note.sender.id, Note(me, len(neighbors), []))
            elif vertex.superstep == OFFER:
                self.offer(vertex, neighbors, {note.sender.id: note.degree for note in notes})
            else:
                for note in notes:
                    self.score(vertex, neighbors, note)
        vertex.vote_to_halt()

    def offer(
        self, vertex: pregel.Vertex[End, Note], neighbors: list[pregel.VertexId], degrees: dict[pregel.VertexId, int]
    ) -> None:
        listed = [(id, degrees[id]) for id in neighbors]
        for id, is_src in vertex.value.partners:
            if (len(neighbors), vertex.id) < (degrees[id], id):
                vertex.send(id, Note(Partner(vertex.id, not is_src), len(neighbors), listed))

    def score(self, vertex: pregel.Vertex[End, Note], neighbors: list[pregel.VertexId], offer: Note) -> None:
        common, adamic_adar = 0, 0.0
        for id, degree in offer.neighbors:
            if (at := bisect_left(neighbors, id)) < len(neighbors) and neighbors[at] == id:
                common, adamic_adar = common + 1, adamic_adar + 1 / math.log(degree)
        src, dst = (offer.sender.id, vertex.id) if offer.sender.is_src else (vertex.id, offer.sender.id)
        vertex.emit(Scores(src, dst, common, common / max(len(neighbors) + offer.degree - common, 1), adamic_adar))


@_checks.algorithm
def link_scores(graph: pregel.Graph, pairs: Pairs, **run_options: Any) -> pregel.Result:
    """Score pairs by the neighbours that they share, in the result's `emitted`. A vertex's value counts its pairs.

    pairs: a table with the columns `src` and `dst`, or tuples. Each has two different vertices.

    Each pair gets a row of `src`, `dst`, `common_neighbors`, `jaccard` and `adamic_adar`. Jaccard is the share of all
    their neighbours that are common, and Adamic-Adar sums 1 / log(degree) over those. All are exact, and a pair costs
    as much as its smaller degree. Direction, weights and self-loops are ignored, and parallel edges count once.

    >>> link_scores(pregel.Graph([("a", "x"), ("b", "x"), ("b", "y")]), [("a", "b")], compile=False).emitted.to_list()
    [Scores(src='a', dst='b', common_neighbors=1, jaccard=0.5, adamic_adar=1.4426950408889634)]
    """
    with pregel.Phases("LinkScores", **run_options) as phases:
        partners = phases.run(Partners(), toolkit.graph_of_pairs("pairs", pairs, graph))
        if (id := partners.aggregated["twice"]) is not None:
            raise pregel.GraphError(f"pairs has {id!r} twice in one row; each pair needs two different vertices")
        graph = graph.with_values(partners)
        count, first = toolkit.unknown_ids(graph, **run_options)
        if count:
            raise _checks.unknown("pairs", first, count, "")
        return phases.result(phases.run(LinkScores(), graph).select("pairs"))
