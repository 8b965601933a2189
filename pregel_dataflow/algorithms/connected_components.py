"""Connected components."""

from collections.abc import Sequence
from typing import Any

import pregel_dataflow as pregel


class ConnectedComponents(pregel.Program[pregel.VertexId, pregel.VertexId]):
    combiner = pregel.Min
    direction = "both"

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> pregel.VertexId:
        return vertex.id

    def compute(self, vertex: pregel.Vertex[Any, Any], messages: Sequence[Any]) -> None:
        label = min(messages, default=vertex.value)
        if vertex.superstep == 0 or label < vertex.value:
            vertex.value = label
            vertex.send_to_neighbors(label)
        vertex.vote_to_halt()


def connected_components(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """Label each vertex with the smallest id in its component. Direction is ignored."""
    return pregel.run(ConnectedComponents(), graph, **run_options)
