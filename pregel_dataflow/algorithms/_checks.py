"""Refuses options and input for which an algorithm has no answer."""

import difflib
import functools
import inspect
import math
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import pregel_dataflow as pregel
from pregel_dataflow import toolkit

F = TypeVar("F", bound=Callable[..., Any])

BAD_EDGE = pregel.Aggregator(pregel.Min, tuple[pregel.VertexId, pregel.VertexId, bool, float], sticky=True)
"""The aggregator "bad_edge": the smallest (source, target, weight is null, weight) of any edge with a bad weight."""

FOUND = pregel.Aggregator(pregel.Sum, int, sticky=True)
"""The aggregator "found": how many of the ids given in an option are vertices of the graph."""


OVERFLOWS = pregel.Aggregator(pregel.Or, bool, sticky=True)
"""The aggregator "overflows": whether any vertex computed a number that is not finite."""


def algorithm(function: F) -> F:
    """Decorates an algorithm so that it refuses unknown options, and a first argument that is not a graph.

    Python would blame an unknown option on `run`, or report a missing argument instead.
    """
    known = {*inspect.signature(function).parameters, *inspect.signature(pregel.run).parameters}
    known -= {"program", "run_options"}

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name in options.keys() - known:
            hints = [f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1, 0.7)]
            own = [x for x in inspect.signature(function).parameters if x not in ("graph", "run_options")]
            listing = f". Besides those of pregel.run, it takes {', '.join(own) or 'none'}"
            raise pregel.PregelError(f"{function.__name__} has no option {name!r}{(hints or [listing])[0]}")
        if not isinstance(graph := next(iter(arguments), options.get("graph")), pregel.Graph):
            raise pregel.PregelError(f"{function.__name__} takes a pregel.Graph first, not a {type(graph).__name__}")
        return function(*arguments, **options)

    return cast(F, checked)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise pregel.PregelError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_number(name: str, value: Any, most: float = math.inf, least: float = 0) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise pregel.PregelError(f"{name} must be a number {bounds}, not {value!r}")


def lightest_weight(vertex: pregel.Vertex[Any, Any], negative_allowed: bool) -> float:
    """Returns the vertex's least weight, capped at 0. If a weight is unusable, reports its edge and returns NaN."""
    lightest = 0.0
    for edge in vertex.edges:
        weight = math.nan if edge.value is None else float(edge.value)
        if not math.isfinite(weight) or (weight < 0 and not negative_allowed):
            report(vertex, edge, weight)
            return math.nan
        lightest = min(lightest, weight)
    return lightest


def finite(vertex: pregel.Vertex[Any, Any], number: float) -> float:
    """Returns the number, and sets the aggregator "overflows" if it is infinite or NaN."""
    if not math.isfinite(number):
        vertex.aggregate("overflows", True)
    return number


def refuse_overflow(result: pregel.Result, remedy: str) -> None:
    if result.aggregated["overflows"]:
        raise pregel.GraphError(f"the sums overflow a float; {remedy}")


def total_weight(vertex: pregel.Vertex[Any, Any], copies: float) -> float:
    """Returns the sum of the vertex's weights, or NaN if one is unusable or negative, or `copies` sums overflow."""
    if math.isnan(lightest_weight(vertex, False)):
        return math.nan
    total = 0.0
    for edge in vertex.edges:
        total += float(edge.value)
        if math.isinf(total * copies):
            report(vertex, edge, float(edge.value))
            return math.nan
    return total


def report(vertex: pregel.Vertex[Any, Any], edge: pregel.Edge[Any], weight: float) -> None:
    src, dst = (edge.target, vertex.id) if edge.incoming else (vertex.id, edge.target)
    vertex.aggregate("bad_edge", (src, dst, edge.value is None, math.inf if edge.value is None else weight))


def refuse_bad_edge(result: pregel.Result, if_negative: str = "weights must not be negative") -> None:
    if bad_edge := result.aggregated["bad_edge"]:
        src, dst, is_null, weight = bad_edge
        fault = "a null weight" if is_null else f"the weight {weight}"
        rule = if_negative if weight <= 0 else "sums of such weights overflow a float, so scale them down"
        rule = rule if math.isfinite(weight) else "weights must be finite numbers"
        raise pregel.GraphError(f"the edge from {src!r} to {dst!r} has {fault}; {rule}")


def warn_of_cap(result: pregel.Result, algorithm: str, iterations: int | None, stacklevel: int = 4) -> None:
    """Warns that the run stopped at `iterations`, unless `run` has already warned that it hit `max_supersteps`."""
    if result.converged:
        result.converged = False
        message = f"{algorithm} stopped at iterations={iterations} before it settled"
        warnings.warn(message, pregel.ConvergenceWarning, stacklevel=stacklevel)


def refuse_unused(graph: pregel.Graph, problem: str, pattern: str = "", alternative: str = "") -> None:
    """Raises if the vertices have unused columns whose names match, since the user may have meant one of those."""
    if names := [name for name in graph.unused_columns if re.search(pattern, name, re.IGNORECASE)]:
        message = f"{problem}, while the vertices also have {', '.join(map(repr, names))}"
        raise pregel.GraphError(f"{message}. Name the columns with vertex_value (--vertex-value){alternative}")


def weighted_by(weight: str | None, graph: pregel.Graph) -> pregel.Graph:
    return graph if weight is None else graph.weighted_by(weight)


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
    """Returns the run options that an auxiliary run must share with the main run to reuse the loaded graph."""
    shared = "runner", "compile", "spot_check", "pipeline_options", "scratch"
    return {key: run_options[key] for key in shared if key in run_options}


def known(name: str, ids: Collection[Any], graph: pregel.Graph, run_options: Mapping[str, Any]) -> frozenset[Any]:
    """Returns the ids that are vertices of the graph. Raises if none is."""
    found = frozenset(pregel.run(RollCall(frozenset(ids)), graph, **placing(run_options)).emitted.to_list())
    if not found:
        raise unknown(name, min(ids), len(ids), "")
    return found


def ids_of(
    name: str, given: Any, graph: pregel.Graph, skip_unknown: bool, run_options: Mapping[str, Any]
) -> tuple[frozenset[Any], int]:
    """Returns the ids in an option, less those that are skipped, and the number of those. It checks none otherwise."""
    ids = toolkit.as_ids(name, given, graph)
    kept = known(name, ids, graph, run_options) if skip_unknown else ids
    return kept, len(ids) - len(kept)


def targets_of(
    given: Any, graph: pregel.Graph, skip_unknown: bool, run_options: Mapping[str, Any]
) -> tuple[frozenset[Any], int]:
    return (frozenset(), 0) if given is None else ids_of("target", given, graph, skip_unknown, run_options)


def vertices_among(
    name: str, given: Any, graph: pregel.Graph, skip_unknown: bool, run_options: Mapping[str, Any]
) -> tuple[frozenset[Any], int]:
    """Returns the ids in an option that are vertices, and the number of other ids, which were skipped."""
    ids = toolkit.as_ids(name, given, graph)
    strangers = ids - (found := known(name, ids, graph, run_options))
    if strangers and not skip_unknown:
        raise unknown(name, min(strangers), len(strangers))
    return found, len(strangers)


def unknown(
    name: str, first: Any, count: int, remedy: str = ". Give skip_unknown=True to pass over such ids"
) -> Exception:
    others = f"; nor are {count - 1:,} more" if count > 1 else ""
    return pregel.GraphError(f"{name} names {first!r}, which is not a vertex of the graph{others}{remedy}")


def refuse_unknown(
    name: str,
    ids: Collection[Any],
    result: pregel.Result,
    graph: pregel.Graph,
    run_options: Mapping[str, Any],
    aggregator: str = "found",
) -> None:
    """Raises if the program's aggregator counted too few of the ids. It may take a run to name one."""
    found = result.aggregated[aggregator] if ids else 0
    if found == len(ids) or (result.stats.graph.vertices and not result.supersteps):
        return
    if not found:
        raise unknown(name, min(ids), len(ids), "")
    strangers = set(ids) - known(name, ids, graph, run_options)
    raise unknown(name, min(strangers), len(strangers))


def seeded(
    graph: pregel.Graph, seeds: Any, skip_unknown: bool, run_options: Mapping[str, Any]
) -> tuple[pregel.Graph, int]:
    """Returns the graph with the seeds as values, and how many seeds are not vertices, without collecting them."""
    graph = graph.with_values(seeds)
    count, first = toolkit.unknown_ids(graph, **run_options)
    if count and not skip_unknown:
        raise unknown("seeds", first, count)
    return graph, count
