"""Connected components by label spreading: the shortest useful vertex program.

It takes one superstep for each edge between a component's smallest id and its farthest vertex.
`pregel_dataflow.algorithms.connected_components` gives the same labels in a few supersteps, however long the chains.

    python examples/label_spreading.py
    pregel run examples/label_spreading.py:LabelSpreading edges.csv
"""

import pregel_dataflow as pregel


class LabelSpreading(pregel.Program[pregel.VertexId, pregel.VertexId]):
    """Label each vertex with the smallest id in its component."""

    combiner = pregel.Min
    direction = "both"

    def initial_value(self, vertex):
        return vertex.id

    def compute(self, vertex, messages):
        smallest = min(messages, default=vertex.value)
        if vertex.superstep == 0 or smallest < vertex.value:
            vertex.value = smallest
            vertex.send_to_neighbors(smallest)
        vertex.vote_to_halt()


if __name__ == "__main__":
    graph = pregel.Graph([("a", "b"), ("b", "c"), ("d", "e")], ["f"])
    print(pregel.run(LabelSpreading(), graph).to_dict())
