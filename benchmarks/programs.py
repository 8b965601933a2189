"""The timed programs, written as a user would."""

import math
from collections import Counter
from dataclasses import dataclass

import pregel_dataflow as pregel


@dataclass(frozen=True)
class PageRank(pregel.Program[float, float]):
    """The paper's, which is GraphX's but for the scale."""

    iterations: int = 20
    combiner = pregel.Sum

    def initial_value(self, vertex):
        return 1 / vertex.num_vertices

    def compute(self, vertex, messages):
        if vertex.superstep > 0:
            vertex.value = 0.15 / vertex.num_vertices + 0.85 * sum(messages)
        if vertex.superstep == self.iterations:
            vertex.vote_to_halt()
        elif vertex.out_degree:
            vertex.send_to_neighbors(vertex.value / vertex.out_degree)


@dataclass(frozen=True)
class GasPageRank(pregel.GasProgram[float, float]):
    """The same work as `PageRank`, but that a vertex without in-edges runs once."""

    iterations: int = 20
    combiner = pregel.Sum

    def initial_value(self, vertex):
        return 1 / vertex.num_vertices

    def gather(self, edge):
        return edge.neighbor.value / edge.neighbor.out_degree

    def apply(self, vertex, total):
        vertex.value = 0.15 / vertex.num_vertices + 0.85 * total

    def scatter(self, edge):
        return edge.vertex.superstep + 1 < self.iterations


@dataclass(frozen=True)
class ShortestPaths(pregel.Program[float, float]):
    source: pregel.VertexId
    combiner = pregel.Min
    monotone = True

    def initial_value(self, vertex):
        return math.inf

    def compute(self, vertex, messages):
        best = 0.0 if vertex.id == self.source else min(messages, default=math.inf)
        if best < vertex.value:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.value)
        vertex.vote_to_halt()


class Votes(pregel.Program[int, int]):
    """Each vertex takes the label that most of its in-edges bring, three times over."""

    def initial_value(self, vertex):
        return vertex.id

    def compute(self, vertex, messages):
        if messages:
            vertex.value = Counter(messages).most_common(1)[0][0]
        vertex.send_to_neighbors(vertex.value) if vertex.superstep < 3 else vertex.vote_to_halt()
