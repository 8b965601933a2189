"""Jaccard similarity: for each vertex, the k vertices whose neighbours are most like its own.

A vertex tells its members (the vertices that point at it) who they all are, and each counts how often another is named.
A hub would pair up all its members, so it names only those with the fewest edges, for which a shared neighbour is worth
most. Candidates that could be among the best then report how many hubs they share with the asker.

That can miss a vertex that shares several hubs and nothing else. So each hub also groups its members by the set of hubs
that they point at, and searches those groups for an asker whose best so far can still be beaten.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import simple_edges

NAME_MEMBERS, COUNT, COMPARE, ASK_HUBS, SEARCH, FINISH = range(6)
"""The supersteps of `NodeSimilarity`. A vertex that points at no hub has its answer after COUNT."""

Member = tuple[int, pregel.VertexId]
"""A vertex's degree and id."""


class Note(NamedTuple):
    sender: Member
    number: int
    """In COUNT, how many members the sender has. Later, how many neighbours two vertices share."""
    members: list[Member]
    is_for_hub: bool = False
    """In COMPARE, whether the note only tells a hub which hubs the sender points at."""
    least: float = 0.0
    """In SEARCH, the score that a vertex must reach to be among the best."""


class Group(NamedTuple):
    members: list[Member]
    """The group's k + 1 members with the fewest edges."""
    hubs: list[pregel.VertexId]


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
    size: int = 0
    """How many members the vertex has."""
    members: list[Member] = field(default_factory=list)
    """The members that it is about to name."""
    hubs: list[Member] = field(default_factory=list)
    """The hubs that this vertex points at, by rising number of members."""
    groups: list[Group] = field(default_factory=list)
    """A hub's members that point at several hubs, in groups sorted by the degree of their first member."""
    similar: list[Similar] = field(default_factory=list)


Vertex = pregel.Vertex[State, Note]


@dataclass(frozen=True)
class Membership(pregel.Program[State, Member]):
    """Tells each vertex its members. It follows out-edges, whereas `NodeSimilarity` answers along in-edges."""

    k: int
    hub_degree: int

    former_name, revision = "NodeSimilarity", 3

    def initial_value(self, vertex: pregel.Vertex[Any, Member]) -> State:
        return State(len(simple_edges(vertex)))

    def compute(self, vertex: pregel.Vertex[State, Member], members: Sequence[Member]) -> None:
        state = vertex.value
        if vertex.superstep == 0:
            for edge in simple_edges(vertex):
                edge.send((state.degree, vertex.id))
        state.size = len(members)
        state.members = sorted(members)[: self.k + 1] if len(members) > self.hub_degree else list(members)
        vertex.vote_to_halt()


@dataclass(frozen=True)
class NodeSimilarity(pregel.Program[State, Note]):
    k: int
    hub_degree: int
    cutoff: float

    direction = "in"
    row_type = Pair
    revision = 3

    def compute(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        state, step = vertex.value, vertex.superstep
        if step == NAME_MEMBERS:
            if state.members:
                vertex.send_to_neighbors(Note((state.degree, vertex.id), state.size, state.members))
            state.members = []
        elif step == COUNT:
            self.count(vertex, notes)
        elif step == COMPARE:
            state.groups = self.grouped([note for note in notes if note.is_for_hub])
            self.compare(vertex, [note for note in notes if not note.is_for_hub])
        elif step == SEARCH:
            for note in notes:
                for _, id, degree, shared in self.search(state.groups, note):
                    vertex.send(note.sender[1], Note((degree, id), shared, []))
        else:
            self.keep(vertex, [(note.sender, note.number) for note in notes])
            if step == ASK_HUBS:
                self.ask_hubs_to_search(vertex)
        last = FINISH if state.hubs else COUNT
        if step == last:
            for other, similarity in state.similar:
                vertex.emit(Pair(vertex.id, other, similarity))
        if step >= last:
            vertex.vote_to_halt()

    def grouped(self, notes: list[Note]) -> list[Group]:
        groups: list[Group] = []
        for hubs, member in sorted([([id for _, id in note.members], note.sender) for note in notes]):
            if not groups or groups[-1].hubs != hubs:
                groups.append(Group([member], hubs))
            elif len(groups[-1].members) <= self.k:
                groups[-1].members.append(member)
        return sorted(groups, key=lambda group: group.members[0])

    def count(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        state, me, heard = vertex.value, (vertex.value.degree, vertex.id), {vertex.id}
        counts: dict[Member, int] = {}
        for note in notes:
            if note.sender[1] not in heard:  # notes also come along self-loops and parallel edges
                heard.add(note.sender[1])
                if is_hub := note.number > self.hub_degree:
                    state.hubs.append((note.number, note.sender[1]))
                for member in note.members:
                    counts[member] = counts.get(member, 0) + (not is_hub)
        counts.pop(me, 0)
        if not (hubs := state.hubs):
            return self.keep(vertex, list(counts.items()))
        hubs.sort()
        for _, hub in hubs if len(hubs) > 1 else hubs[:0]:
            vertex.send(hub, Note(me, 0, hubs, is_for_hub=True))
        least = self.to_beat(self.best(vertex, [(member, max(shared, 1)) for member, shared in counts.items()]))
        for member, shared in counts.items():
            if self.jaccard(vertex, member, min(shared + len(hubs), member[0])) >= least:
                vertex.send(member[1], Note(me, shared, hubs))

    def compare(self, vertex: Vertex, notes: list[Note]) -> None:
        own_hubs = {id for _, id in vertex.value.hubs}
        for note in notes:
            shared = note.number + sum([id in own_hubs for _, id in note.members])
            vertex.send(note.sender[1], Note((vertex.value.degree, vertex.id), shared, []))

    def ask_hubs_to_search(self, vertex: Vertex) -> None:
        """Asks the smallest hubs to search. A vertex that shares s hubs is in one besides the s - 1 largest."""
        state, least, needed = vertex.value, self.to_beat(vertex.value.similar), 2
        while needed <= len(state.hubs) and needed / state.degree < least:
            needed += 1
        for _, hub in state.hubs[: len(state.hubs) + 1 - needed]:
            vertex.send(hub, Note((state.degree, vertex.id), 0, state.hubs, least=least))

    def search(self, groups: list[Group], note: Note) -> list[tuple[float, pregel.VertexId, int, int]]:
        """Returns the k members that score best by hubs alone, each as (negated score, id, degree, shared hubs)."""
        (own_degree, asker), own_hubs, least = note.sender, {id for _, id in note.members}, note.least
        best: list[tuple[float, pregel.VertexId, int, int]] = []
        for members, hubs in groups:
            if len(own_hubs) / (own_degree + max(members[0][0] - len(own_hubs), 0)) < least:
                break  # Later groups have at least as many edges, so they cannot score higher.
            most = min(len(hubs), len(own_hubs))
            if most / (own_degree + members[0][0] - most) >= least:
                shared = sum([hub in own_hubs for hub in hubs])
                for degree, id in members:
                    if id != asker and (score := shared / (own_degree + degree - shared)) >= least:
                        best.append((-score, id, degree, shared))
                if len(best) > self.k:
                    best.sort()
                    del best[self.k :]
                    least = -best[-1][0]
        return best

    def to_beat(self, best: list[Similar]) -> float:
        return best[-1].similarity if len(best) == self.k else self.cutoff

    def jaccard(self, vertex: Vertex, member: Member, shared: int) -> float:
        return shared / (vertex.value.degree + member[0] - shared)

    def best(self, vertex: Vertex, counts: list[tuple[Member, int]]) -> list[Similar]:
        """Returns the k best candidates. The list is cut to k whenever it doubles, which raises the score to beat."""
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
        """Merges candidates into the k best, once each.

        A known score stands, since a search counts only shared hubs.
        """
        state = vertex.value
        if state.hubs:
            known = {other for other, _ in state.similar}
            counts = list({member: shared for member, shared in counts if member[1] not in known}.items())
        both = sorted([(-score, other) for other, score in state.similar + self.best(vertex, counts)])
        state.similar = [Similar(other, -score) for score, other in both[: self.k]]


@_checks.algorithm
def node_similarity(
    graph: pregel.Graph, k: int = 10, *, cutoff: float = 0.0, hub_degree: int = 2000, **run_options: Any
) -> pregel.Result:
    """For each vertex, the k others whose neighbours are most like its own, as a list of `(other, similarity)`.

    cutoff: leave out those less similar than this. Those that share no neighbour are always left out.
    hub_degree: a vertex with more edges to it is a hub, which does not tell its members about one another. It changes
        the time and the memory, and not the result.

    The similarity is the number of shared neighbours over that of all neighbours of the two. The best comes first, and
    the smaller id on a tie. The result's `emitted` has the same as rows: `src`, `dst` and `similarity`.
    In a directed graph, neighbours are the targets of out-edges. Weights and self-loops are ignored, and parallel
    edges count once.

    A hub costs k for each of its edges, and not their square.

    >>> bought = pregel.Graph([("ann", "tea"), ("ann", "jam"), ("bob", "tea")])
    >>> node_similarity(bought, compile=False).to_dict()["ann"]
    [Similar(other='bob', similarity=0.5)]
    """
    _checks.check_count("k", k)
    _checks.check_count("hub_degree", hub_degree)
    _checks.check_number("cutoff", cutoff, most=1)
    sizes = min(int(k), 2**60), min(int(hub_degree), 2**60)
    with pregel.Phases("NodeSimilarity", **run_options) as phases:
        graph = graph.with_values(phases.run(Membership(*sizes), graph))
        return phases.result(phases.run(NodeSimilarity(*sizes, float(cutoff)), graph).select("similar"))
