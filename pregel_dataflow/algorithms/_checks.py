"""Refuses options and input for which an algorithm has no answer."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pregel_dataflow as pregel

BAD_EDGE = pregel.Aggregator(pregel.Min, tuple[pregel.VertexId, pregel.VertexId, bool, float], sticky=True)
"""For a program's aggregator "bad_edge": the first such edge's ends, whether its weight is null, and the weight."""

FOUND = pregel.Aggregator(pregel.Sum, int, sticky=True)
"""For a program's aggregator "found": how many of the ids in some option are vertices."""


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise pregel.PregelError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_number(name: str, value: Any, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        bounds = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise pregel.PregelError(f"{name} must be a number {bounds}, not {value!r}")


def lightest_weight(vertex: pregel.Vertex[Any, Any], negative_allowed: bool) -> float:
    """The least of the vertex's weights and 0. NaN if one is unusable, which the aggregator "bad_edge" then names."""
    lightest = 0.0
    for edge in vertex.edges:
        weight = math.nan if edge.value is None else float(edge.value)
        if not math.isfinite(weight) or (weight < 0 and not negative_allowed):
            _report(vertex, edge, weight)
            return math.nan
        lightest = min(lightest, weight)
    return lightest


def total_weight(vertex: pregel.Vertex[Any, Any], copies: float) -> float:
    """The sum of the vertex's weights. NaN if one is unusable or negative, or so many copies of the sum overflow."""
    if math.isnan(lightest_weight(vertex, False)):
        return math.nan
    total = 0.0
    for edge in vertex.edges:
        total += float(edge.value)
        if math.isinf(total * copies):
            _report(vertex, edge, float(edge.value))
            return math.nan
    return total


def _report(vertex: pregel.Vertex[Any, Any], edge: pregel.Edge[Any], weight: float) -> None:
    src, dst = (edge.target, vertex.id) if edge.incoming else (vertex.id, edge.target)
    vertex.aggregate("bad_edge", (src, dst, edge.value is None, weight))


def refuse_bad_edge(result: pregel.Result, if_negative: str = "weights must not be negative") -> None:
    if bad_edge := result.aggregated["bad_edge"]:
        src, dst, is_null, weight = bad_edge
        fault = "a null weight" if is_null else f"the weight {weight}"
        rule = if_negative if weight < 0 else "sums of such weights overflow a float, so scale them down"
        rule = rule if math.isfinite(weight) else "weights must be finite numbers"
        raise pregel.GraphError(f"the edge from {src!r} to {dst!r} has {fault}; {rule}")


def warn_of_cap(result: pregel.Result, algorithm: str, iterations: int | None) -> None:
    """For a run that left work undone. If `max_supersteps` was the cause, `run` has said so."""
    if result.converged:
        result.converged = False
        message = f"{algorithm} stopped at iterations={iterations} before it settled"
        warnings.warn(message, pregel.ConvergenceWarning, stacklevel=3)


def warn_of_unused(graph: pregel.Graph, problem: str, pattern: str = "") -> None:
    """If columns of the vertices go unused, and have names that match."""
    if names := [name for name in graph._doubts.unused_vertex_columns if re.search(pattern, name, re.IGNORECASE)]:
        message = f"{problem}, while the vertices also have {', '.join(map(repr, names))}"
        warnings.warn(
            f"{message}. Name the columns with vertex_value (--vertex-value)", pregel.InputWarning, stacklevel=3
        )


def as_ids(name: str, given: Any, graph: pregel.Graph) -> frozenset[pregel.VertexId]:
    """One id or several, as a set."""
    ids = list(given) if isinstance(given, Iterable) and not isinstance(given, (str, bytes)) else [given]
    if not ids:
        raise pregel.PregelError(f"{name} must name at least one vertex")
    for id in ids:
        if not isinstance(id, str if graph.id_type is str else Integral):
            kind = graph.id_type.__name__
            raise pregel.GraphError(f"{name} names {id!r}, which is not a vertex: the graph's ids are of type {kind}")
    return frozenset(map(graph.id_type, ids))


@dataclass(frozen=True)
class RollCall(pregel.Program[bool, bool]):
    ids: frozenset[pregel.VertexId]
    row_type = pregel.VertexId

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> bool:
        return vertex.id in self.ids

    def compute(self, vertex: pregel.Vertex[bool, bool], messages: Collection[bool]) -> None:
        if vertex.value:
            vertex.emit(vertex.id)
        vertex.vote_to_halt()


def placing(run_options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with which a run on the side finds the graph already loaded."""
    shared = "runner", "compile", "spot_check", "pipeline_options", "scratch"
    return {key: run_options[key] for key in shared if key in run_options}


def refuse_unknown(
    name: str, ids: Collection[Any], result: pregel.Result, graph: pregel.Graph, run_options: Mapping[str, Any]
) -> None:
    """The program has counted the ids that exist in its aggregator "found". Only a shortfall costs a run."""
    found = result.aggregated["found"]
    if found == len(ids) or (result.stats.graph.vertices and not result.supersteps):
        return
    unknown = set(ids)
    if found:
        unknown -= set(pregel.run(RollCall(frozenset(ids)), graph, **placing(run_options)).emitted.to_list())
    others = f"; nor are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
    raise pregel.GraphError(f"{name} names {min(unknown)!r}, which is not a vertex of the graph{others}")
