"""Jones-Plassmann colouring (1993), largest degree first. A vertex chooses after its neighbours of higher rank.

Random numbers break ties of degree, since ids that follow a chain would let one vertex choose in each superstep.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import simple_edges

Rank = tuple[int, float, pregel.VertexId]
"""The degree, a random number and the id. After superstep 0, a message has a colour in place of the degree."""


class Choice(NamedTuple):
    color: int | None
    rank: Rank
    awaited: int
    taken: set[int]


class GraphColoring(pregel.Program[Choice, Rank]):
    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Rank]) -> Choice:
        return Choice(None, (len(simple_edges(vertex)), vertex.random(), vertex.id), 0, set())

    def compute(self, vertex: pregel.Vertex[Choice, Rank], messages: Sequence[Rank]) -> None:
        color, rank, awaited, taken = vertex.value
        if vertex.superstep == 0:
            self.tell(vertex, rank)
            return
        if color is None:
            if vertex.superstep == 1:
                awaited = sum(theirs > rank for theirs in messages)
            else:
                awaited -= len(messages)
                taken.update([theirs for theirs, _, _ in messages])
            if not awaited:
                color = min(number for number in range(len(taken) + 1) if number not in taken)
                taken.clear()
                self.tell(vertex, (color, 0.0, vertex.id))
            vertex.value = Choice(color, rank, awaited, taken)
        vertex.vote_to_halt()

    def tell(self, vertex: pregel.Vertex[Choice, Rank], message: Rank) -> None:
        for edge in simple_edges(vertex):
            edge.send(message)


@_checks.algorithm
def graph_coloring(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """A colour from 0 for each vertex, other than those of its neighbours, and at most its number of neighbours.

    Direction, weights, parallel edges and self-loops are ignored. The colours depend on `seed`.
    They are chosen greedily, largest degree first, and need not be the fewest possible.

    >>> graph_coloring(pregel.Graph([("a", "b"), ("b", "c")]), compile=False).to_dict()
    {'a': 1, 'b': 0, 'c': 1}
    """
    return pregel.run(GraphColoring(), graph, **run_options).select("color")
