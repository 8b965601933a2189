"""Short cycles, by passing paths along edges (Rocha and Thatte, 2015).

A path may not pass through a vertex that outranks its start, so each cycle is found once, from its top vertex. Ranks
go by degree, which keeps paths from going through hubs (Chiba and Nishizeki, 1985). Among the others ids decide, so
that a sender can tell. The edge that closes a cycle is looked up and not walked.

A vertex first counts what extending its paths would send, and sends them to itself meanwhile. It extends them in the
next superstep, unless the count has ended the search. While even the largest degree could not make too many paths, it
passes them on at once.
"""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import edges_to, simple_edges
from pregel_dataflow.annotations import Table

MOST_AT_VERTEX = 10_000_000
"""How many paths one vertex may pass on in a superstep, unless `max_paths` is raised. They must fit in memory."""
HUB_DEGREE = 32
M = TypeVar("M")


class Path(NamedTuple):
    """A path from the vertex `ids[0]`, of rank `rank`. With no ids, `rank` counts cycles that the receiver is on."""

    rank: int
    ids: list[pregel.VertexId]


class TimedPath(NamedTuple):
    rank: int
    ids: list[pregel.VertexId]
    times: list[pregel.EdgeValue]


class Count(NamedTuple):
    cycles: int


class Cycle(NamedTuple):
    cycle: list[pregel.VertexId]
    length: int


class TimedCycle(NamedTuple):
    cycle: list[pregel.VertexId]
    length: int
    times: list[pregel.EdgeValue]


class CycleOfEdges(NamedTuple):
    cycle: list[pregel.VertexId]
    length: int
    edges: list[pregel.EdgeValue]


@dataclass(frozen=True)
class Search(pregel.Program[Count, M]):
    max_length: int
    max_paths: int
    directed: bool
    through: frozenset[pregel.VertexId]
    """Only cycles through one of these vertices are found. If it is empty, all cycles are."""

    revision = 2
    aggregators = {
        **{name: pregel.Aggregator(pregel.Sum, int, sticky=True) for name in ("paths", "edges")},
        "degree": pregel.Aggregator(pregel.Max, int, sticky=True),
        "sent": pregel.Aggregator(pregel.Sum, int),
        "at_once": pregel.Aggregator(pregel.Or, bool),
        "crowded": pregel.Aggregator(pregel.Max, tuple[int, pregel.VertexId], sticky=True),
    }

    @property
    def most_at_vertex(self) -> int:
        return max(MOST_AT_VERTEX, self.max_paths // 20)

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> Count:
        return Count(0)

    def compute(self, vertex: pregel.Vertex[Count, Any], messages: Sequence[Any]) -> None:
        """Closes and extends the paths that arrive. One that ends with this vertex already has been counted."""
        rank = vertex.out_degree if vertex.out_degree >= HUB_DEGREE else 0
        if self.through:
            rank = rank + 1 if vertex.id in self.through else -1
        cycles, counted, new = vertex.value.cycles, [], []
        members: Counter[pregel.VertexId] = Counter()
        if vertex.superstep == 0:
            if rank >= 0 and vertex.out_degree and self.close(vertex, path := self.alone(vertex, rank), members):
                counted.append(path)
            vertex.aggregate("edges", vertex.out_degree)
            vertex.aggregate("degree", vertex.out_degree)
        for path in messages:
            if not path.ids:
                cycles += path.rank
            elif path.ids[-1] == vertex.id:
                counted.append(path)
            elif vertex.out_degree and (rank, vertex.id) < (path.rank, path.ids[0]) and vertex.id not in path.ids:
                longer = path._replace(ids=[*path.ids, vertex.id])
                if self.close(vertex, longer, members):
                    new.append(longer)
        if counted:
            vertex.aggregate("sent", self.extend(vertex, counted, True))
        if new:
            self.pass_on(vertex, new)
        for id, count in members.items():
            vertex.send(id, self.alone(vertex, count)._replace(ids=[]))
        vertex.value = Count(cycles)
        vertex.vote_to_halt()

    def close(self, vertex: pregel.Vertex[Any, Any], path: Any, members: Counter[pregel.VertexId]) -> bool:
        """Emits the cycles that an edge back to the path's start closes. Returns whether the path may grow."""
        if self.directed or len(path.ids) != 2:
            for _ in range(self.emit(vertex, path, edges_to(vertex.edges, path.ids[0]))):
                members.update(path.ids)
        return len(path.ids) < self.max_length

    def pass_on(self, vertex: pregel.Vertex[Any, Any], paths: list[Any]) -> None:
        count = self.extend(vertex, paths, vertex.aggregated("at_once"))
        vertex.aggregate("paths", count)
        if vertex.aggregated("at_once"):
            vertex.aggregate("sent", count)
        elif count > self.most_at_vertex + vertex.out_degree:
            vertex.aggregate("crowded", (count, vertex.id))
        elif count:
            for path in paths:
                vertex.send(vertex.id, path)

    def may_enter(self, path: Any, id: pregel.VertexId) -> bool:
        return (path.rank > 0 or id < path.ids[0]) and id not in path.ids

    def master(self, step: pregel.Step) -> None:
        left = self.max_paths - step.aggregated("paths")
        if left < 0 or step.aggregated("crowded"):
            step.halt()
        elif step.superstep:
            room = min(left, self.most_at_vertex + 2 * step.aggregated("edges"))
            step.set("at_once", step.aggregated("sent") * step.aggregated("degree") <= room)

    def alone(self, vertex: pregel.Vertex[Any, Any], rank: int) -> Any:
        raise NotImplementedError

    def extend(self, vertex: pregel.Vertex[Any, Any], paths: list[Any], sends: bool) -> int:
        """Returns an upper bound on the paths' extensions by one edge, and sends them if `sends` is set."""
        raise NotImplementedError

    def emit(self, vertex: pregel.Vertex[Any, Any], path: Any, closing: range) -> int:
        """Emits the cycles that the edges at the positions `closing` make of the path, and returns their number."""
        raise NotImplementedError


class Cycles(Search[Path]):
    row_type = Cycle

    def alone(self, vertex: pregel.Vertex[Any, Any], rank: int) -> Path:
        return Path(rank, [vertex.id])

    def extend(self, vertex: pregel.Vertex[Any, Any], paths: list[Path], sends: bool) -> int:
        edges, count = simple_edges(vertex), 0
        if len(edges) >= HUB_DEGREE and (not sends or len(edges) == vertex.out_degree):
            # A message to all neighbours is stored once, and those that it may not enter drop it.
            for path in paths if sends else paths[:0]:
                vertex.send_to_neighbors(path)
            return len(paths) * len(edges)
        for path in paths:
            for edge in edges:
                if self.may_enter(path, edge.target):
                    count += 1
                    if sends:
                        edge.send(path)
        return count

    def emit(self, vertex: pregel.Vertex[Any, Any], path: Path, closing: range) -> int:
        ids = path.ids
        if not closing or not (self.directed or len(ids) == 1 or ids[1] < ids[-1]):
            return 0
        first = ids.index(min(ids))
        ids = ids[first:] + ids[:first]
        vertex.emit(
            Cycle(ids if self.directed or len(ids) == 1 or ids[1] < ids[-1] else ids[:1] + ids[:0:-1], len(ids))
        )
        return 1


def any_span(span: Any, window: Any) -> bool:
    return True


def short_span(times: list[Any], window: Any) -> bool:
    return bool(max(times) - min(times) <= window)


@dataclass(frozen=True)
class TimedCycles(Search[TimedPath]):
    """Finds cycles whose edges are in order of time.

    The search starts at the top vertex, which may be anywhere in that order, so the times may fall once on the way
    round.
    """

    strict: bool
    fits: Callable[..., bool]
    window: Any

    row_type = TimedCycle

    def alone(self, vertex: pregel.Vertex[Any, Any], rank: int) -> TimedPath:
        return TimedPath(rank, [vertex.id], [])

    def times_of(self, values: list[Any]) -> list[Any]:
        return values

    def beginning(self, values: list[Any]) -> int:
        """Returns the position from which the times, read cyclically, are in order and fit the window, or else -1."""
        first, falls, times = 0, 0, self.times_of(values)
        for at in range(len(times)):
            if times[at] < times[at - 1] or (self.strict and times[at] == times[at - 1]):
                first, falls = at, falls + 1
        return first if falls <= 1 and self.fits(times, self.window) else -1

    def extend(self, vertex: pregel.Vertex[Any, Any], paths: list[TimedPath], sends: bool) -> int:
        count = 0
        for path in paths:
            times = [*path.times, vertex.edges[0].value]
            for edge in vertex.edges:
                times[-1] = edge.value
                if self.may_enter(path, edge.target) and self.beginning(times) >= 0:
                    count += 1
                    if sends:
                        edge.send(path._replace(times=times))
        return count

    def emit(self, vertex: pregel.Vertex[Any, Any], path: TimedPath, closing: range) -> int:
        ids, count = path.ids, 0
        for at in closing:
            times = [*path.times, vertex.edges[at].value]
            is_twin = not self.directed and len(ids) > 1 and ids[1] > ids[-1] and self.beginning(times[::-1]) >= 0
            if (first := self.beginning(times)) >= 0 and not is_twin:
                first = ids.index(min(ids)) if min(self.times_of(times)) == max(self.times_of(times)) else first
                vertex.emit(self.row_type(ids[first:] + ids[:first], len(ids), times[first:] + times[:first]))
                count += 1
        return count


@dataclass(frozen=True)
class CyclesOfEdges(TimedCycles):
    """A path's `times` are the whole values of its edges. If they have no times, all count as simultaneous."""

    time_of: Callable[[Any], Any]

    row_type = CycleOfEdges  # type: ignore[assignment]

    def times_of(self, values: list[Any]) -> list[Any]:
        return [self.time_of(value) for value in values]


@_checks.algorithm
def cycles(
    graph: pregel.Graph,
    max_length: int,
    *,
    timed: bool = False,
    time: str | None = None,
    window: float | datetime.timedelta | None = None,
    strict: bool = False,
    through: pregel.VertexId | Sequence[pregel.VertexId] | Table | None = None,
    edges: bool = False,
    max_paths: int = 200_000_000,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """Each simple cycle of up to `max_length` edges, once, in the result's `emitted`. A vertex's value counts its own.

    timed: the edges' values are times, and going round, none may be earlier than the one before. Parallel edges then
        make separate cycles. A row has the `times`, and begins with the earliest edge.
    time: the same, by this field of values that are records.
    window: the same, and the last edge is at most so long after the first. For dates and times a number is seconds.
    strict: the same, and each edge is later than the one before.
    through: only cycles with one of these vertices: one id, several, or a table of them.
    edges: a row has `edges` in place of `times`: each edge's value, with all its columns, such as a payment's
        reference. Parallel edges then make separate cycles.
    max_paths: it is an error if the search would pass on more paths than this, beyond one for each edge. So it is if
        one vertex would pass on more than 10 million at once, and more than a twentieth of this.
    skip_unknown: pass over ids in `through` that are no vertex, and count them in the result's `unknown_ids`.

    A row has `length` and the ids as `cycle`, beginning with the smallest. Direction is followed, a self-loop is a
    cycle of length 1, and parallel edges count once. An undirected graph has no cycles of length 2.

    Times are numbers, dates or timestamps, none may be null, and an edge takes no time. With `through` the search
    starts at those vertices, so it costs less. A pattern can ask more of a cycle, but finds it once for each of its
    vertices, and has no bound like `max_paths`.

    >>> cycles(pregel.Graph([("b", "c"), ("c", "a"), ("a", "b"), ("c", "d")]), 3, compile=False).emitted.to_list()
    [Cycle(cycle=['a', 'b', 'c'], length=3)]
    """
    _checks.check_count("max_length", max_length)
    _checks.check_count("max_paths", max_paths, least=0)
    ids, unknown = frozenset[Any](), 0
    if through is not None:
        ids, unknown = _checks.vertices_among("through", through, graph, skip_unknown, run_options)
    search = min(int(max_length), 2**62), min(int(max_paths), 2**62), graph.directed, ids
    program: Search[Any]
    if timed or strict or time is not None or window is not None:
        by_time, first = _edge_values.timing(graph, time, run_options)
        fits, span = (any_span, 0) if window is None else (short_span, _span(window, type(first)))
        if edges:
            time_of = (lambda value: getattr(value, time)) if time else (lambda value: value)
            program = CyclesOfEdges(*search, bool(strict), fits, span, time_of)
        else:
            program, graph = TimedCycles(*search, bool(strict), fits, span), by_time
    else:
        program = CyclesOfEdges(*search, False, any_span, 0, lambda value: 0) if edges else Cycles(*search)
    result = pregel.run(program, graph, **run_options)
    remedy = "Give a smaller max_length, a window or through, drop hubs with subgraph, or raise max_paths"
    if (paths := result.aggregated["paths"]) > max_paths:
        raise pregel.GraphError(
            f"the search for cycles would pass on at least {paths:,} paths, and max_paths is {max_paths:,}. {remedy}"
        )
    if crowded := result.aggregated["crowded"]:
        paths, id = crowded
        raise pregel.GraphError(
            f"in the search for cycles, vertex {id!r} would pass on {paths:,} paths at once, which must all fit in "
            f"memory. {remedy} to {20 * paths:,}"
        )
    result.unknown_ids = unknown
    return result.select("cycles")


def _span(window: Any, kind: type) -> Any:
    """Returns the window in the type that the difference of two times of type `kind` has."""
    is_duration = isinstance(window, datetime.timedelta)
    _checks.check_number("window", window.total_seconds() if is_duration else window)
    if issubclass(kind, datetime.date | datetime.timedelta):
        return datetime.timedelta(seconds=min(window.total_seconds() if is_duration else float(window), 1e12))
    if is_duration:
        raise pregel.PregelError("the edges' times are plain numbers, so window must be one too")
    return window
