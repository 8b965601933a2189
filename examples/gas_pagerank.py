"""PageRank by gathering, applying and scattering. A vertex runs again only while its neighbours' ranks change.

As in GraphX and PowerGraph the ranks are about 1, and that of a vertex without out-edges goes nowhere.

    python examples/gas_pagerank.py
    pregel run examples/gas_pagerank.py:Rank edges.csv --schedule async
"""

from dataclasses import dataclass

import pregel_dataflow as pregel


@dataclass(frozen=True)
class Rank(pregel.GasProgram[float, float]):
    tolerance: float = 1e-9

    combiner = pregel.Sum

    def initial_value(self, vertex):
        return 1.0

    def gather(self, edge):
        return edge.neighbor.value / edge.neighbor.out_degree

    def apply(self, vertex, total):
        vertex.value = 0.15 + 0.85 * total

    def scatter(self, edge):
        return abs(edge.vertex.value - edge.vertex.previous_value) > self.tolerance


if __name__ == "__main__":
    print(pregel.run(Rank(), pregel.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("a", "c")])).to_dict())
