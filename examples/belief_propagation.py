"""Belief propagation: the chance that each vertex is "on", if neighbours tend to agree.

A vertex's input is its own evidence as log odds, and an edge's is how strongly its ends agree (negative: disagree).
The answer is exact on a tree, and an estimate where there are cycles. The messages live on the edges.

    python examples/belief_propagation.py
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pregel_dataflow as pregel


class Belief(NamedTuple):
    evidence: float
    log_odds: float


class Link(NamedTuple):
    coupling: float
    forwards: float
    """The message from the source to the target."""
    backwards: float


@dataclass(frozen=True)
class Beliefs(pregel.GasProgram[Belief, float]):
    tolerance: float = 1e-10

    combiner = pregel.Sum
    gather_edges = scatter_edges = "both"
    edge_type = Link

    def initial_value(self, vertex):
        return Belief(vertex.value or 0.0, 0.0)

    def gather(self, edge):
        return edge.value.forwards if edge.incoming else edge.value.backwards

    def apply(self, vertex, total):
        vertex.value = vertex.value._replace(log_odds=vertex.value.evidence + total)

    def scatter(self, edge):
        link, without_it = edge.value, edge.vertex.value.log_odds - self.gather(edge)
        message = 2 * math.atanh(math.tanh(link.coupling) * math.tanh(without_it / 2))
        if abs(message - (link.backwards if edge.incoming else link.forwards)) <= self.tolerance:
            return False
        edge.value = link._replace(backwards=message) if edge.incoming else link._replace(forwards=message)
        return True


def chances(couplings, evidence, partitions=None, **run_options):
    """Takes (a, b, coupling) once for each pair, and log odds by id."""
    links = [(a, b, Link(coupling, 0.0, 0.0)) for a, b, coupling in couplings]
    beliefs = pregel.run(Beliefs(), pregel.Graph(links, evidence, partitions=partitions), **run_options)
    return {id: 1 / (1 + math.exp(-belief.log_odds)) for id, belief in beliefs.to_list()}


if __name__ == "__main__":
    print(chances([("ann", "bob", 1.0), ("bob", "cy", 1.0), ("cy", "dee", -0.5)], {"ann": 3.0}, schedule="async"))
