"""Random walks, with the bias of node2vec (Grover and Leskovec, 2016). A walk travels as a message.

The bias is by rejection (Yang et al., 2019): a step is proposed by weight, and stands with a chance in proportion to
its bias. Only if that depends on whether the step stays near the previous vertex does the walk go there to ask.
"""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import edges_to
from pregel_dataflow.annotations import Table

WALKING, ASKING, DONE = range(3)


class Walk(NamedTuple):
    stage: int
    number: int
    ids: list[pregel.VertexId]


Vertex = pregel.Vertex[list[list[pregel.VertexId]], Walk]


@dataclass(frozen=True)
class RandomWalks(pregel.Program[list[list[pregel.VertexId]], Walk]):
    length: int
    walks: int
    back: float
    """The bias of going back to the previous vertex, 1 / p. A step to a neighbour of that vertex has bias 1."""
    away: float
    weight: Callable[..., float]
    sources: frozenset[pregel.VertexId]
    """The vertices at which walks start. If it is empty, they start at all vertices."""

    def initial_value(self, vertex: pregel.Vertex[Any, Walk]) -> list[list[pregel.VertexId]]:
        return []

    def compute(self, vertex: Vertex, messages: Sequence[Walk]) -> None:
        here = [walk for walk in messages if walk.stage == WALKING]
        if vertex.superstep == 0 and (not self.sources or vertex.id in self.sources):
            vertex.value = [[] for _ in range(self.walks)]
            here = [Walk(WALKING, number, [vertex.id]) for number in range(self.walks)]
        for stage, number, ids in messages:
            if stage == DONE:
                vertex.value[number] = ids
            elif stage == ASKING:
                if bool(edges_to(vertex.edges, ids[-1])) == (self.away > 1):
                    ids.pop()
                vertex.send(ids[-1], Walk(WALKING, number, ids))
        if here:
            bounds = list(itertools.accumulate([self.weight(edge) for edge in vertex.edges]))
            for walk in here:
                self.step(vertex, walk, bounds)
        vertex.vote_to_halt()

    def step(self, vertex: Vertex, walk: Walk, bounds: list[float]) -> None:
        ids = walk.ids
        if len(ids) == self.length or not bounds or not bounds[-1]:
            return vertex.send(ids[0], walk._replace(stage=DONE))
        while True:
            edge = vertex.edges[bisect.bisect(bounds, vertex.random() * bounds[-1], 0, len(bounds) - 1)]
            draw = vertex.random() * max(self.back, self.away, 1.0) if len(ids) > 1 else -1.0
            goes_back = len(ids) > 1 and edge.target == ids[-2]
            if draw < (self.back if goes_back else min(self.away, 1.0)):
                ids.append(edge.target)
                return edge.send(walk)
            if not goes_back and draw < max(self.away, 1.0):
                ids.append(edge.target)
                return vertex.send(ids[-3], walk._replace(stage=ASKING))


@_checks.algorithm
def random_walks(
    graph: pregel.Graph,
    length: int = 20,
    walks: int = 1,
    *,
    p: float = 1.0,
    q: float = 1.0,
    source: pregel.VertexId | Sequence[pregel.VertexId] | Table | None = None,
    weighted: bool = False,
    weight: str | None = None,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """For each vertex, a list of so many `walks` from it, each a list of `length` ids that begins with its own.

    p: as in node2vec, going back to the previous vertex has the odds 1 / p. From 0.01 to 100.
    q: going to a vertex to which the previous one has no edge has the odds 1 / q. Likewise.
    source: start only from these: one id, several, or a table of them.
    weighted: follow edges in proportion to their values, which must not be negative.
    weight: the same, by this field of values that are records.
    skip_unknown: pass over sources that are no vertex, and count them in the result's `unknown_ids`.

    Direction is followed, and a walk ends early where it cannot go on. Parallel edges and self-loops each count.
    The walks depend on `seed`.

    The further `q` is from 1, the more supersteps a step takes.

    >>> random_walks(pregel.Graph([("a", "b"), ("b", "a"), ("c", "d")]), 3, compile=False).to_dict()
    {'a': [['a', 'b', 'a']], 'b': [['b', 'a', 'b']], 'c': [['c', 'd']], 'd': [['d']]}
    """
    _checks.check_count("length", length)
    _checks.check_count("walks", walks)
    _checks.check_number("p", p, least=0.01, most=100)
    _checks.check_number("q", q, least=0.01, most=100)
    graph, share = _edge_values.weighing(graph, weighted, weight)
    _edge_values.weigh(graph, share, run_options)
    sources, unknown = frozenset[Any](), 0
    if source is not None:
        sources, unknown = _checks.vertices_among("source", source, graph, skip_unknown, run_options)
    program = RandomWalks(int(length), int(walks), 1 / float(p), 1 / float(q), share, sources)
    result = pregel.run(program, graph, **run_options)
    result.unknown_ids = unknown
    return result
