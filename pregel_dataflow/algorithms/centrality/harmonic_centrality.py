"""Harmonic centrality by growing balls: after k supersteps, a vertex knows who reaches it by k edges.

A ball is a bit for each source of the pass, or in HyperBall (Boldi and Vigna, 2013) a HyperLogLog counter of all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import own_weight
from pregel_dataflow.algorithms.paths._passes import Lanes, Passes, drawn, room_for
from pregel_dataflow.algorithms.paths.distances import Relax

if TYPE_CHECKING:
    Ball = Any
else:
    Ball = pregel.Vector["words", int]

BITS = 63
REGISTERS = 10
"""HyperLogLog registers per word. Each has five bits and a guard bit, so one subtraction compares all ten."""
GUARDS = sum(32 << 6 * register for register in range(REGISTERS))


class Growth(NamedTuple):
    score: float
    size: float
    ball: Ball


@dataclass(frozen=True)
class Harmonic(Passes[Growth, Ball]):
    words: int
    scale: float = 1.0

    def combiner(self, a: Ball, b: Ball) -> Ball:
        return a | b

    def alone(self, vertex: pregel.Vertex[Any, Ball]) -> Ball:
        ball, lane = np.zeros(self.words, np.int64), self.lane(vertex)
        if lane >= 0:
            ball[lane // BITS] = 1 << lane % BITS
        return ball

    def size(self, ball: Ball) -> float:
        return float(sum(int(word).bit_count() for word in ball))

    def initial_value(self, vertex: pregel.Vertex[Any, Ball]) -> Growth:
        return Growth(0.0, 0.0, np.zeros(self.words, np.int64))

    def compute(self, vertex: pregel.Vertex[Growth, Ball], messages: Sequence[Ball]) -> None:
        radius = vertex.aggregated("step")
        if radius and not messages:
            return
        score, before, known = vertex.value
        ball = known if radius else self.alone(vertex)
        for message in messages:
            ball = self.combiner(message, ball)
        if not radius or not np.array_equal(ball, known):
            size = self.size(ball)
            vertex.value = Growth(score + (self.scale * (size - before) / radius if radius else 0.0), size, ball)
            if size:
                vertex.send_to_neighbors(ball)
                vertex.aggregate("busy", True)


class HyperBall(Harmonic):
    def combiner(self, a: Ball, b: Ball) -> Ball:
        for at in range(self.words):
            guards = (a[at] | GUARDS) - b[at] & GUARDS
            a[at] = b[at] ^ (a[at] ^ b[at]) & guards - (guards >> 5)
        return a

    def alone(self, vertex: pregel.Vertex[Any, Ball]) -> Ball:
        ball, register = np.zeros(self.words, np.int64), int(vertex.random() * self.words * REGISTERS)
        ball[register // REGISTERS] = 31 - int(vertex.random() * 2**30).bit_length() << 6 * (register % REGISTERS)
        return ball

    def size(self, ball: Ball) -> float:
        """Estimates the ball's size by Ertl's method (2017), which needs no special case for small counts."""
        count, total, empty = self.words * REGISTERS, 0.0, 0
        for word in ball:
            for register in range(REGISTERS):
                rank = int(word) >> 6 * register & 31
                total, empty = total + (rank > 0) / (1 << rank), empty + (rank == 0)
        power, factor, total = empty / count, float(count), total + empty
        while power > 1e-9:
            power *= power
            total, factor = total + power * factor, 2 * factor
        return count * count / (2 * math.log(2) * total)


class Closeness(NamedTuple):
    score: float
    nearest: list[float]


@dataclass(frozen=True)
class WeightedHarmonic(Relax[Closeness]):
    scale: float = 1.0

    def initial_value(self, vertex: pregel.Vertex[Any, Lanes]) -> Closeness:
        return Closeness(0.0, [])

    def conclude(self, vertex: pregel.Vertex[Closeness, Lanes]) -> None:
        score, nearest = vertex.value
        score += self.scale * sum([1 / distance for distance in nearest if distance], 0.0)
        vertex.value = Closeness(_checks.finite(vertex, score), [])


@_checks.algorithm
def harmonic_centrality(
    graph: pregel.Graph,
    samples: int | None = None,
    *,
    error: float | None = None,
    weighted: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """For each vertex, the sum of 1 / distance from all others that reach it.

    error: estimate it in one pass by HyperBall, with at most this relative standard deviation, from 0.01 to 0.25.
        A vertex needs 0.9 / error² bytes. It cannot be weighted.
    samples: estimate it from so many sources. Both estimates depend on `seed`.
    weighted: an edge's length is its value, which must not be negative. A distance of 0 adds nothing.
    weight: the same, by this field of values that are records.

    Direction is followed, as in NetworkX. Of parallel edges the shortest counts, and self-loops change nothing.
    An exact run that would take days is refused.

    The time of an exact run grows with vertices times edges. To run it all the same, give the number of vertices as
    `samples`.

    >>> harmonic_centrality(pregel.Graph([("a", "b"), ("b", "c")]), compile=False).to_dict()
    {'a': 0.0, 'b': 1.0, 'c': 1.5}
    """
    graph, length = _edge_values.weighing(graph, weighted, weight)
    weighted = length is own_weight
    if error is not None:
        _checks.check_number("error", error, least=0.01, most=0.25)
        if weighted or samples is not None:
            raise pregel.PregelError("error= estimates by HyperBall, which takes neither weights nor samples")
        words = math.ceil((1.04 / error) ** 2 / REGISTERS)
        return pregel.run(HyperBall({}, 1, words), graph, **run_options).select("score")
    weighed = _edge_values.weigh(graph, length, run_options)
    sources = drawn(weighed, samples, 2 if weighted else 0.03, "samples=200" if weighted else "error=0.05")
    scale, width = weighed.stats.graph.vertices / (len(sources) or 1), room_for(weighed, 32 if weighted else 16)
    program = (
        WeightedHarmonic(sources, width, length, scale=scale)
        if weighted
        else Harmonic(sources, width * BITS, width, scale)
    )
    result = pregel.run(program, graph, **run_options)
    _checks.refuse_overflow(result, "scale the weights up")
    return result.select("score")
