"""Each vertex's most similar ones, by the Jaccard index of their neighbours.

A vertex asks its neighbours who else points at them, and counts. A hub would make all pairs of its members, so it names
just those with the fewest edges, with whom a share in it is worth most. Candidates that could be among the best then
say how many hubs they have in common with the asker. Vertices ask in batches, to bound the messages.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import edges_to, simple_edges

BATCH = 1 << 23
ASK, MEMBERS, HUB_MEMBERS, COMPARE, COMPARED = range(5)

Member = tuple[int, pregel.VertexId]
"""A vertex's degree and id."""


class Note(NamedTuple):
    kind: int
    sender: Member
    shared: int
    members: list[Member]


class Similar(NamedTuple):
    other: pregel.VertexId
    similarity: float


class Pair(NamedTuple):
    src: pregel.VertexId
    dst: pregel.VertexId
    similarity: float


@dataclass
class State:
    degree: int
    batch: int = 0
    members: list[Member] = field(default_factory=list)
    is_hub: bool = False
    similar: list[Similar] = field(default_factory=list)


Vertex = pregel.Vertex[State, Note]


@dataclass(frozen=True)
class NodeSimilarity(pregel.Program[State, Note]):
    k: int
    hub_degree: int
    cutoff: float

    row_type = Pair
    aggregators = {name: pregel.Aggregator(pregel.Sum, int, sticky=True) for name in ("work", "unsure")}

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> State:
        return State(len(simple_edges(vertex)))

    def compute(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        state = vertex.value
        me = state.degree, vertex.id
        if vertex.superstep == 1:
            state.is_hub, state.members = len(notes) > self.hub_degree, sorted([note.sender for note in notes])
            del state.members[self.k + 1 if state.is_hub else len(notes) :]
            return vertex.aggregate("work", len(notes) * len(state.members))
        if vertex.superstep == 2:
            state.batch = 2 + int(vertex.random() * (1 + vertex.aggregated("work") // max(BATCH, vertex.num_edges)))
        if vertex.superstep in (0, state.batch):
            for edge in simple_edges(vertex):
                edge.send(Note(ASK, me, 0, []))
        for kind, sender, shared, hubs in notes:
            if kind == ASK:
                vertex.send(sender[1], Note(HUB_MEMBERS if state.is_hub else MEMBERS, me, 0, state.members))
            elif kind == COMPARE:
                shared += sum(id != vertex.id and bool(edges_to(vertex.edges, id)) for _, id in hubs)
                vertex.send(sender[1], Note(COMPARED, me, shared, []))
        if vertex.superstep == state.batch + 2 > 2:
            self.count(vertex, notes)
        elif vertex.superstep == state.batch + 4:
            self.keep(vertex, [(note.sender, note.shared) for note in notes if note.kind == COMPARED])
        if vertex.superstep >= max(state.batch, 2):
            vertex.vote_to_halt()

    def count(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        counts: dict[Member, int] = {}
        for note in notes:
            for member in note.members if note.kind in (MEMBERS, HUB_MEMBERS) else note.members[:0]:
                if member[1] != vertex.id:
                    counts[member] = counts.get(member, 0) + (note.kind == MEMBERS)
        hubs = [note.sender for note in notes if note.kind == HUB_MEMBERS]
        if not hubs:
            return self.keep(vertex, list(counts.items()))
        vertex.aggregate("unsure", len(hubs) > 1)
        sure = self.best(vertex, [(member, max(shared, 1)) for member, shared in counts.items()])
        least = sure[-1].similarity if len(sure) == self.k else self.cutoff
        for member, shared in counts.items():
            if self.jaccard(vertex, member, min(shared + len(hubs), member[0])) >= least:
                vertex.send(member[1], Note(COMPARE, (0, vertex.id), shared, hubs))

    def jaccard(self, vertex: Vertex, member: Member, shared: int) -> float:
        return shared / (vertex.value.degree + member[0] - shared)

    def best(self, vertex: Vertex, counts: list[tuple[Member, int]]) -> list[Similar]:
        """The list is cut whenever it has doubled, since most never enter it."""
        best: list[tuple[float, pregel.VertexId]] = []
        least = self.cutoff
        for member, shared in counts:
            if (score := self.jaccard(vertex, member, shared)) >= least:
                best.append((-score, member[1]))
                if len(best) > 2 * self.k:
                    best.sort()
                    del best[self.k :]
                    least = -best[-1][0]
        return [Similar(id, -score) for score, id in sorted(best)[: self.k]]

    def keep(self, vertex: Vertex, counts: list[tuple[Member, int]]) -> None:
        for other, similarity in (best := self.best(vertex, counts)):
            vertex.emit(Pair(vertex.id, other, similarity))
        vertex.value.similar += best


def node_similarity(
    graph: pregel.Graph, k: int = 10, *, cutoff: float = 0.0, hub_degree: int = 2000, **run_options: Any
) -> pregel.Result:
    """For each vertex, the k others whose neighbours are most like its own, as a list of `(other, similarity)`.

    cutoff: leave out those less similar than this. Those that share no neighbour are always left out.
    hub_degree: a vertex with more edges to it is a hub. Every score is exact, but two vertices that share several hubs
        and nothing else may miss each other. A warning says if that is possible.

    The similarity is the number of shared neighbours over that of all neighbours of the two. The best comes first, and
    the smaller id on a tie. The result's `emitted` has the same as rows: `src`, `dst` and `similarity`.
    In a directed graph, neighbours are the targets of out-edges. Weights and self-loops are ignored, and parallel
    edges count once.

    >>> bought = pregel.Graph([("ann", "tea"), ("ann", "jam"), ("bob", "tea")])
    >>> node_similarity(bought, compile=False).to_dict()["ann"]
    [Similar(other='bob', similarity=0.5)]
    """
    _checks.check_count("k", k)
    _checks.check_count("hub_degree", hub_degree)
    _checks.check_number("cutoff", cutoff, most=1)
    program = NodeSimilarity(min(int(k), 2**60), min(int(hub_degree), 2**60), float(cutoff))
    result = pregel.run(program, graph, **run_options)
    if unsure := result.aggregated["unsure"]:
        message = (
            f"{unsure:,} vertices have edges to several hubs, and may miss others with which they share only those"
        )
        warnings.warn(f"{message}. Raise hub_degree={hub_degree} to be sure", pregel.PregelWarning, stacklevel=2)
    return result.select("similar")
