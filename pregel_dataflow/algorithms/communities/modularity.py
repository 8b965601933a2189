"""Modularity (Newman and Girvan, 2004; for directed graphs, Leicht and Newman, 2008).

Each vertex adds up its edges and emits the sums. In a second graph those are self-loops of its community.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.annotations import Table

L = TypeVar("L")


class Community(NamedTuple):
    modularity: float
    size: int


class Modularity(float):
    """The modularity as a float. `result` has each community's contribution to it, and the community's size."""

    result: pregel.Result

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


@dataclass(frozen=True)
class AddUp(pregel.Program[L | None, tuple[L, float]]):
    weight: Callable[..., float]
    directed: bool

    row_type = tuple[L, L, tuple[float, float, float]]  # type: ignore[valid-type]
    aggregators = {
        "total": pregel.Aggregator(pregel.Sum, sticky=True),
        "unlabelled": pregel.Aggregator(pregel.Min, pregel.VertexId, sticky=True),
    }

    def compute(self, vertex: pregel.Vertex[L | None, tuple[L, float]], messages: Sequence[tuple[L, float]]) -> None:
        label, outs = vertex.value, 0.0
        if label is None:
            vertex.aggregate("unlabelled", vertex.id)
            return vertex.vote_to_halt()
        for edge in vertex.edges:
            weight = self.weight(edge) * (2 if edge.target == vertex.id and not self.directed else 1)
            outs += weight
            if vertex.superstep == 0:
                edge.send((label, weight))
        if vertex.superstep == 1:
            inner = sum([weight for theirs, weight in messages if theirs == label], 0.0)
            vertex.emit((label, label, (inner, outs, sum([weight for _, weight in messages], 0.0))))
            vertex.aggregate("total", outs)
            vertex.vote_to_halt()


@dataclass(frozen=True)
class Score(pregel.Program[Community, bool]):
    resolution: float
    total: float

    aggregators = {"modularity": pregel.Aggregator(pregel.Sum)}

    def compute(self, vertex: pregel.Vertex[Community, bool], messages: Sequence[bool]) -> None:
        inner = outs = ins = 0.0
        for edge in vertex.edges:
            inner, outs, ins = inner + edge.value[0], outs + edge.value[1], ins + edge.value[2]
        part = inner / self.total - self.resolution * (outs / self.total) * (ins / self.total)
        vertex.value = Community(part, vertex.out_degree)
        vertex.aggregate("modularity", part)
        vertex.vote_to_halt()


@_checks.algorithm
def modularity(
    graph: pregel.Graph,
    table: Table | None = None,
    resolution: float = 1.0,
    weighted: bool = False,
    *,
    weight: str | None = None,
    **run_options: Any,
) -> Modularity:
    """The share of the edges that lie within communities, less what chance would put there. It is a float.

    table: a label for each vertex, of a type that ids can have. By default the graph's vertex values.
    resolution: the factor for chance.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.

    As in NetworkX, a directed graph has its own kind, and parallel edges and self-loops each count.
    Without edges it is 0.

    The float's attribute `result` has each community's share of the modularity, and its size.

    >>> modularity(pregel.Graph([(1, 2), (3, 4)]), {1: "x", 2: "x", 3: "y", 4: "y"}, compile=False)
    0.5
    """
    _checks.check_number("resolution", resolution, most=1e100)
    graph = graph if table is None else toolkit.labelled("the table", graph, table)
    graph, edge_weight = _edge_values.weighing(graph, weighted, weight)
    if graph.vertex_type is None:
        raise pregel.GraphError("modularity needs labels: a table, or vertex values (--vertices and --vertex-value)")
    _edge_values.weigh(graph, edge_weight, run_options)
    with pregel.Phases("Modularity", **run_options) as phases:
        sums = phases.run(AddUp(edge_weight, graph.directed), graph)
        if (id := sums.aggregated["unlabelled"]) is not None:
            raise pregel.GraphError(f"modularity needs a label for each vertex, but {id!r} has none")
        communities = pregel.Graph(sums.emitted, src="_1", dst="_2", edge_value="_3")
        scores = phases.run(Score(float(resolution), sums.aggregated["total"] or 1.0), communities)
        found = Modularity(scores.aggregated["modularity"])
        found.result = phases.result(scores, modularity=float(found))
        return found
