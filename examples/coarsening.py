"""Graph coarsening by mutation: matched pairs of vertices merge, as in multilevel partitioning.

python examples/coarsening.py
pregel run examples/coarsening.py edges.csv --undirected --levels 2 --output-edges coarse.csv
"""

from dataclasses import dataclass
from typing import NamedTuple

import pregel_dataflow as pregel

PROPOSE, MATCH, REDIRECT, MERGE = range(4)


class Group(NamedTuple):
    members: list[pregel.VertexId]
    partner: pregel.VertexId


class Note(NamedTuple):
    sender: pregel.VertexId
    survivor: pregel.VertexId
    members: list[pregel.VertexId]


@dataclass(frozen=True)
class Coarsen(pregel.Program[Group, Note]):
    """For undirected graphs. Two vertices merge if the edge between them is the heaviest of both.

    The smaller id survives, with the edges of both. Parallel edges become one, with the sum of their weights.
    """

    levels: int = 1
    edge_type = float

    def initial_value(self, vertex):
        return Group([vertex.id], vertex.id)

    def compute(self, vertex, messages):
        phase = vertex.superstep % 4
        if vertex.superstep == 4 * self.levels:
            vertex.vote_to_halt()
        elif phase == PROPOSE:
            self.propose(vertex)
        elif phase == MATCH:
            mutual = any(note.sender == vertex.value.partner for note in messages)
            survivor = min(vertex.id, vertex.value.partner) if mutual else vertex.id
            vertex.value = vertex.value._replace(partner=survivor)
            if survivor != vertex.id:
                vertex.send_to_neighbors(Note(vertex.id, survivor, []))
        elif phase == REDIRECT:
            self.redirect(vertex, messages)
        else:
            self.merge(vertex, messages)

    def propose(self, vertex):
        partner, heaviest = vertex.id, 0.0
        for edge in vertex.edges:
            if edge.value > heaviest and edge.target != vertex.id:
                partner, heaviest = edge.target, edge.value
        vertex.value = vertex.value._replace(partner=partner)
        vertex.send(partner, Note(vertex.id, partner, []))

    def redirect(self, vertex, messages):
        for note in messages:
            self.replace_edges(vertex, note.sender, note.survivor)
        survivor = vertex.value.partner
        if survivor != vertex.id:
            for edge in vertex.edges:
                vertex.request_add_edge(survivor, survivor if edge.target == vertex.id else edge.target, edge.value)
            vertex.send(survivor, Note(vertex.id, survivor, vertex.value.members))
            vertex.remove()

    def merge(self, vertex, messages):
        for note in messages:
            vertex.value.members.extend(note.members)
        vertex.remove_edge(vertex.id)
        for target in sorted([edge.target for edge in vertex.edges]):
            self.replace_edges(vertex, target, target)

    def replace_edges(self, vertex, old, new):
        weights = [edge.value for edge in vertex.edges if edge.target == old]
        if weights:
            vertex.remove_edge(old)
            vertex.add_edge(new, sum(weights))


if __name__ == "__main__":
    graph = pregel.Graph([("a", "b", 5), ("b", "c", 1), ("c", "d", 4), ("d", "a", 2)], directed=False)
    result = pregel.run(Coarsen(), graph)
    print(result.select("members").to_dict(), result.edges.to_list())
