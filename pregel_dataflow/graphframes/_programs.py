"""Vertex programs for those algorithms that GraphFrames defines otherwise than `pregel.algorithms` does."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.cohesion.core_number import Change, CoreNumber, Estimate
from pregel_dataflow.algorithms.cohesion.triangles import Corner, Note, Rank, Triangles
from pregel_dataflow.algorithms.paths._passes import Lanes

L = TypeVar("L")


@dataclass(frozen=True)
class Ranks(pregel.Program[float, float]):
    """GraphX's PageRank. Rank that reaches a dead end is lost, and the caller scales the ranks by their `total`."""

    reset: float
    sources: frozenset[pregel.VertexId]
    """The vertex that all jumps go to. If there is none, they go to every vertex."""

    combiner = pregel.Sum
    aggregators = {"total": pregel.Aggregator(pregel.Sum, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> float:
        return self.jumps_to(vertex)

    def jumps_to(self, vertex: pregel.Vertex[Any, float]) -> float:
        return 1.0 if not self.sources or vertex.id in self.sources else 0.0


@dataclass(frozen=True)
class StaticRanks(Ranks):
    iterations: int

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.superstep:
            vertex.value = self.reset * self.jumps_to(vertex) + (1 - self.reset) * sum(messages)
        if vertex.superstep == self.iterations:
            vertex.aggregate("total", vertex.value)
            vertex.vote_to_halt()
        elif vertex.out_degree:
            vertex.send_to_neighbors(vertex.value / vertex.out_degree)


@dataclass(frozen=True)
class RanksUntilSettled(Ranks):
    """A vertex passes on what its rank has gained, unless that is within the tolerance."""

    tolerance: float

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.superstep:
            gain = (1 - self.reset) * sum(messages)
            vertex.value += gain
        else:
            gain = vertex.value = vertex.value if self.sources else self.reset
        vertex.aggregate("total", gain)
        if gain > self.tolerance and vertex.out_degree:
            vertex.send_to_neighbors(gain / vertex.out_degree)
        vertex.vote_to_halt()


@dataclass(frozen=True)
class ParallelRanks(pregel.Program[Lanes, Lanes]):
    """`StaticRanks` with an entry for each source."""

    reset: float
    sources: tuple[pregel.VertexId, ...]
    lanes: int
    """The number of sources."""
    iterations: int

    combiner = pregel.Sum
    aggregators = {"total": pregel.Aggregator(pregel.Sum, Lanes, sticky=True)}

    def initial_value(self, vertex: pregel.Vertex[Any, Lanes]) -> Lanes:
        return self.jumps_to(vertex)

    def jumps_to(self, vertex: pregel.Vertex[Any, Lanes]) -> Lanes:
        return np.array([float(source == vertex.id) for source in self.sources])

    def compute(self, vertex: pregel.Vertex[Lanes, Lanes], messages: Sequence[Lanes]) -> None:
        if vertex.superstep:
            vertex.value = self.reset * self.jumps_to(vertex) + (1 - self.reset) * sum(messages, np.zeros(self.lanes))
        ranks = vertex.value
        if vertex.superstep == self.iterations:
            vertex.aggregate("total", ranks)
            vertex.vote_to_halt()
        elif vertex.out_degree and ranks.any():
            vertex.send_to_neighbors(ranks / vertex.out_degree)


def commonest(labels: Sequence[pregel.VertexId]) -> pregel.VertexId:
    """Returns the label with most votes, and the smallest on a tie."""
    best, most = labels[0], 0
    for label, count in Counter(labels).items():
        if count > most or (count == most and label < best):
            best, most = label, count
    return best


@dataclass(frozen=True)
class Labels(pregel.Program[pregel.VertexId, pregel.VertexId]):
    """GraphX's label propagation, in which every edge votes at both ends, even a self-loop."""

    iterations: int

    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> pregel.VertexId:
        return vertex.id

    def compute(self, vertex: pregel.Vertex[Any, Any], messages: Sequence[pregel.VertexId]) -> None:
        if messages:
            vertex.value = commonest(messages)
        if vertex.superstep < self.iterations:
            vertex.send_to_neighbors(vertex.value)
        vertex.vote_to_halt()


class Voted(NamedTuple):
    label: pregel.VertexId
    has_votes: bool
    has_changed: bool


@dataclass(frozen=True)
class DirectedLabels(pregel.Program[Voted, pregel.VertexId]):
    """GraphFrames' own label propagation. Edges vote at their targets, and a vertex without votes loses its label."""

    iterations: int

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Voted:
        return Voted(vertex.id, True, False)

    def compute(self, vertex: pregel.Vertex[Voted, Any], messages: Sequence[pregel.VertexId]) -> None:
        if messages:
            label = commonest(messages)
            vertex.value = Voted(label, True, label != vertex.value.label)
        elif vertex.superstep:  # its voters have lost their labels for good
            vertex.value = Voted(vertex.id, False, False)
        if vertex.superstep == self.iterations or not vertex.value.has_votes:
            vertex.vote_to_halt()
        else:
            vertex.send_to_neighbors(vertex.value.label)


class Weighed(NamedTuple, Generic[L]):
    label: L | None
    has_changed: bool
    weights: dict[pregel.VertexId, float]
    """The weight of each voter."""


class Vote(NamedTuple, Generic[L]):
    sender: pregel.VertexId
    label: L
    neighbors: list[pregel.VertexId]
    """The sender's neighbours, in order. Only its first vote has them."""


@dataclass(frozen=True)
class NeighborhoodLabels(pregel.Program[Weighed[L], Vote[L]]):
    """Label propagation in which a vote weighs more if its two ends share more neighbours.

    The graph's vertex values are the first labels. A vertex without one is only counted as a neighbour.
    """

    iterations: int
    for_link: float
    for_neighbor: float
    is_directed: bool
    """If so, each edge votes at its target. Otherwise each neighbour votes once."""

    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Weighed[L]:
        return Weighed(vertex.value, True, {})

    def compute(self, vertex: pregel.Vertex[Weighed[L], Vote[L]], votes: Sequence[Vote[L]]) -> None:
        label, _, weights = vertex.value
        if label is None:
            return vertex.vote_to_halt()
        neighbors = sorted({edge.target for edge in vertex.edges if vertex.superstep < 2})
        if vertex.superstep == 1:
            weights = self.weigh(vertex, votes, neighbors)
        totals: dict[Any, float] = {}
        for sender, theirs in sorted({x.sender: x.label for x in votes if x.sender in weights}.items()):
            totals[theirs] = totals.get(theirs, 0.0) + weights[sender]
        best = max([(total, theirs) for theirs, total in totals.items()])[1] if totals else label
        vertex.value = Weighed(best, best != label, weights)
        if vertex.superstep == self.iterations:
            vertex.vote_to_halt()
        else:
            vertex.send_to_neighbors(Vote(vertex.id, best, [] if vertex.superstep else neighbors))

    def weigh(
        self, vertex: pregel.Vertex[Any, Any], votes: Sequence[Vote[L]], neighbors: list[pregel.VertexId]
    ) -> dict[pregel.VertexId, float]:
        voters = Counter([edge.target for edge in vertex.edges if edge.incoming or not self.is_directed])
        weights = {}
        for vote in votes:
            if count := voters.pop(vote.sender, 0):
                weight = self.for_link + self.for_neighbor * shared(vote.neighbors, neighbors)
                weights[vote.sender] = weight * (count if self.is_directed else 1)
        return weights


def shared(one: list[pregel.VertexId], other: list[pregel.VertexId]) -> int:
    """Counts the ids in both of two sorted lists. It searches the longer one, so that a hub costs little."""
    short, long = (one, other) if len(one) < len(other) else (other, one)
    return sum([(at := bisect_left(long, id)) < len(long) and long[at] == id for id in short])


class Position(NamedTuple):
    place: float
    degree: float


@dataclass(frozen=True)
class PowerIteration(pregel.Program[Position, float]):
    """Each vertex moves to the weighted mean of its neighbours, so that clusters draw together (Lin and Cohen, 2010).

    It ends early once the moves no longer slow down, since all vertices would otherwise meet in one place.
    """

    iterations: int

    direction = "both"
    combiner = pregel.Sum
    aggregators = {
        "moved": pregel.Aggregator(pregel.Sum),
        "size": pregel.Aggregator(pregel.Sum),
        "last_move": pregel.Aggregator(pregel.Sum, sticky=True),
        "lightest": pregel.Aggregator(pregel.Min, sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, float]) -> Position:
        return Position(0.0, sum([float(edge.value) for edge in vertex.edges], 0.0))

    def compute(self, vertex: pregel.Vertex[Position, float], messages: Sequence[float]) -> None:
        before, degree = vertex.value
        place = vertex.random() if not vertex.superstep else sum(messages) / degree if degree > 0 else 0.0
        vertex.value = Position(place, degree)
        vertex.aggregate("moved", abs(place - before))
        vertex.aggregate("size", abs(place))
        for edge in vertex.edges:
            if not vertex.superstep:
                vertex.aggregate("lightest", float(edge.value))
            edge.send(place * float(edge.value))

    def master(self, step: pregel.Step) -> None:
        if step.superstep:
            move = step.aggregated("moved") / (step.aggregated("size") or 1.0)
            if step.superstep > self.iterations or abs(move - step.aggregated("last_move")) < 1e-8:
                step.halt()
            step.set("last_move", move)


class CoresOfMultigraph(CoreNumber):
    """Core numbers in which each parallel edge counts, and a self-loop counts twice."""

    def initial_value(self, vertex: pregel.Vertex[Any, Change]) -> Estimate:
        degree = len(vertex.edges)
        return Estimate(degree, [degree] + [0] * degree)

    def master(self, step: pregel.Step) -> None:
        """The built-in algorithm would stop early here, to finish in a way that needs a simple graph."""


class Share(NamedTuple):
    """Some of a vertex's triangles, and how many of their other corners have larger ids than the vertex."""

    id: pregel.VertexId
    triangles: int
    larger: int


@dataclass(frozen=True)
class TrianglesByOrder(Triangles):
    """Finds the triangles as its base class does, and emits what it has found for each of their corners."""

    row_type = Share

    def find(self, vertex: pregel.Vertex[Corner, Note], me: Rank, notes: Sequence[Note]) -> None:
        middle = vertex.id
        higher = [note.sender[1] for note in notes if note.sender > me]
        places = {id: at for at, id in enumerate(higher)}
        triangles, above, seen = [0] * len(higher), [0] * len(higher), set()
        larger = 0
        for note in [note for note in notes if note.sender < me and note.higher[0] != middle]:
            if (lower := note.sender[1]) in seen:
                continue
            seen.add(lower)
            found = above_lower = 0
            for top in note.higher:
                if top == middle:
                    break
                if (at := places.get(top, -1)) >= 0:
                    found += 1
                    above_lower += top > lower
                    triangles[at] += 1
                    above[at] += lower > top
            if found:
                larger += found * (lower > middle)
                vertex.emit(Share(lower, found, above_lower + found * (middle > lower)))
        for top, at in places.items():
            if triangles[at]:
                larger += triangles[at] * (top > middle)
                vertex.emit(Share(top, triangles[at], above[at] + triangles[at] * (middle > top)))
        if sum(triangles):
            vertex.emit(Share(middle, sum(triangles), larger))
