"""Connected components: afresh by `_label_contraction`, or with sizes and from an earlier result by `_incremental`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import own_weight
from pregel_dataflow.algorithms.components._incremental import Member, Rejoin
from pregel_dataflow.algorithms.components._label_contraction import ConnectedComponents
from pregel_dataflow.annotations import Labels

__all__ = ["ConnectedComponents", "connected_components"]


class Merge(NamedTuple):
    previous: pregel.VertexId
    component: pregel.VertexId
    size: int


class Merges(pregel.Program[Member, bool]):
    row_type = Merge

    def compute(self, vertex: pregel.Vertex[Member, bool], messages: Sequence[bool]) -> None:
        if vertex.value.members and vertex.value.component != vertex.id:
            vertex.emit(Merge(vertex.id, vertex.value.component, vertex.value.members))
        vertex.vote_to_halt()


@_checks.algorithm
def connected_components(
    graph: pregel.Graph,
    *,
    previous: Labels | None = None,
    min_weight: float | None = None,
    weight: str | None = None,
    sizes: bool = False,
    merges: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """Label each vertex with the smallest id in its component. The direction of edges is ignored.

    previous: an earlier result, or a table of its ids and labels. The graph then needs only the new edges, and the
        result has all vertices. A component keeps its label. In a merge the largest wins, then the smallest label.
    min_weight: ignore edges whose value is below this.
    weight: the field that is that value, if the edges' values are records.
    sizes: give `(component, size)`.
    merges: list in the result's `emitted` each `previous` label that is gone, its new `component` and its old `size`.

    An isolated vertex is a component of its own. Self-loops and parallel edges change nothing.
    Long chains and large hubs cost few supersteps: at most 25 for a shuffled chain of a million vertices in 8 blocks.

    With `previous`, a component keeps its label even if a smaller id joins it, and `min_weight` applies only to the new
    edges. Each label must be the id of a row that has that label, as in any result. Edges cannot be taken away: for
    that, use `track_components`.

    >>> connected_components(pregel.Graph([("b", "a"), ("b", "c"), ("d", "e")], ["f"])).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'a', 'd': 'd', 'e': 'd', 'f': 'f'}
    >>> connected_components(pregel.Graph([("a", "e")]), previous={"d": "d", "e": "d"}).to_dict()
    {'a': 'd', 'd': 'd', 'e': 'd'}
    """
    if min_weight is not None:
        graph = _heavy_edges(_checks.weighted_by(weight, graph), min_weight, run_options)
    elif weight is not None:
        raise pregel.PregelError("weight names the field for min_weight; give that too")
    if previous is None and not (sizes or merges):
        return pregel.run(ConnectedComponents(), graph, **run_options)
    with pregel.Phases("ConnectedComponents", **run_options) as phases:
        graph = graph if previous is None else toolkit.labelled("previous", graph, previous, as_ids=True, add=True)
        result = phases.run(Rejoin(toolkit.AsIds.of(graph, previous is not None)), graph)
        if result.aggregated["misused"]:
            [(label, _)] = result.top(1, "misused").to_list()
            raise pregel.GraphError(f"previous has the label {label!r}, but no vertex of that id with that label")
        if merges:
            result = phases.run(Merges(), result.graph)
        return phases.result(result.select("component", "size") if sizes else result.select("component"))


def _heavy_edges(graph: pregel.Graph, min_weight: float, run_options: dict[str, Any]) -> pregel.Graph:
    _checks.check_number("min_weight", min_weight, least=-float("inf"))
    _edge_values.weigh(graph, own_weight, run_options, least=-float("inf"))
    least = float(min_weight)
    return graph.subgraph(edges=lambda edge: float(edge.value) >= least)
