"""Flattens a tree or a bill of materials. Each phase lasts until it sends nothing.

ROLL_UP adds up quantities and counts paths. A vertex waits for all its parents, so one on or below a cycle never
finishes. LIST walks every path, if their count is within the budget. Meanwhile it peels the unfinished vertices from
the leaves up, which leaves those on cycles for REPORT.
"""

import decimal
import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks

ROLL_UP, LIST, REPORT = range(3)

_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_NAMED_IN_WARNING = 10
_QUANTITY = r"qty|qnt|quant|amount|weight|(?<![a-z])(count|units?|share|factor|ratio|per|n|num)(?![a-z])"
"""Column names that suggest a quantity. Other unused columns, such as salaries, are no cause for an error."""
_COLUMNS = ("root", "level", "path", "leaf", "quantity", "paths", "problem")


class Way(NamedTuple):
    """A summary of paths to the receiver: the shortest (up to the sender), their total quantity and their number."""

    path: list[pregel.VertexId]
    quantity: Decimal = Decimal(0)
    paths: int = 0


@dataclass
class Place:
    root: pregel.VertexId | None = None
    level: int | None = None
    path: list[pregel.VertexId] | None = None
    leaf: bool = True
    quantity: Decimal | None = None
    paths: int | None = None
    problem: str | None = None

    named_parent: tuple[pregel.VertexId, Decimal | None] | None = None
    parents: list[pregel.VertexId] = field(default_factory=list)
    children: list[tuple[pregel.VertexId, Decimal]] = field(default_factory=list)
    heard: Way | None = None
    awaited: int = 0
    """How many vertices have yet to report: parents in ROLL_UP, and children in LIST."""


class PathRow(NamedTuple):
    id: pregel.VertexId
    root: pregel.VertexId
    level: int
    path: list[pregel.VertexId]
    leaf: bool
    quantity: Decimal


Vertex = pregel.Vertex[Place, Way]


def exactly(quantity: Any) -> Decimal | None:
    """Returns a finite number as a Decimal, or else None. A float is read as it prints, so 0.1 is exactly a tenth."""
    if not isinstance(quantity, (int, float, Decimal)) or not math.isfinite(quantity):
        return None
    return Decimal(repr(quantity).removesuffix(".0") if isinstance(quantity, float) else quantity)


def merged(a: Way, b: Way) -> Way:
    first = min(a.path, b.path, key=lambda path: (len(path), path))
    return Way(first, _EXACT.add(a.quantity, b.quantity), min(a.paths + b.paths, sys.maxsize))


def count_and_name(a: tuple[int, list[Any]], b: tuple[int, list[Any]]) -> tuple[int, list[Any]]:
    return a[0] + b[0], sorted(a[1] + b[1])[:_NAMED_IN_WARNING]


@dataclass(frozen=True)
class FlattenHierarchy(pregel.Program[Place, Way]):
    max_paths: int | None
    """The most extra paths that shared parts may add, or None if paths are not to be listed."""

    row_type = PathRow
    missing_target = "drop"
    aggregators = {
        "phase": pregel.Aggregator(pregel.Max, int, sticky=True),
        "busy": pregel.Aggregator(pregel.Or, bool),
        "extra_paths": pregel.Aggregator(pregel.Sum, sticky=True),
        "fault": pregel.Aggregator(pregel.Min, str, sticky=True),
        "orphans": pregel.Aggregator(count_and_name, tuple[int, list[pregel.VertexId]], sticky=True),
        "on_cycles": pregel.Aggregator(count_and_name, tuple[int, list[pregel.VertexId]], sticky=True),
    }

    def initial_value(self, vertex: pregel.Vertex[Any, Way]) -> Place:
        if vertex.num_edges:
            return Place()
        is_pair = isinstance(vertex.value, tuple) and len(vertex.value) == 2
        parent, quantity = vertex.value if is_pair else (vertex.value, 1)
        if isinstance(parent, float) and parent.is_integer() and abs(parent) < 2**53:
            parent = int(parent)  # pandas turns ints into floats when one is null
        if parent is None or parent != parent:
            return Place()
        if type(parent) is not type(vertex.id):
            raise pregel.GraphError(f"its parent {parent!r} is not of the ids' type, {type(vertex.id).__name__}")
        return Place(named_parent=(parent, exactly(quantity)))

    def compute(self, vertex: Vertex, messages: Sequence[Way]) -> None:
        phase, starting = vertex.aggregated("phase"), not vertex.aggregated("busy")
        if vertex.superstep < 3:
            (self.name_parent, self.find_children, self.find_parents)[vertex.superstep](vertex, messages)
            vertex.aggregate("busy", True)
        elif phase == ROLL_UP:
            if messages:  # Without messages, the value and its path need not be read.
                self.roll_up(vertex, messages)
        elif phase == REPORT:
            vertex.aggregate("on_cycles", (1, [vertex.id]))
            vertex.vote_to_halt()
        elif vertex.value.problem:
            self.peel(vertex, sum(not way.paths for way in messages), starting)
        else:
            self.list_paths(vertex, [Way([], Decimal(1), 1)] if starting else [way for way in messages if way.paths])

    def name_parent(self, vertex: Vertex, _: Sequence[Way]) -> None:
        if named := vertex.value.named_parent:
            vertex.send(named[0], Way([vertex.id], self.usable(vertex, named[0], vertex.id, named[1])))

    def find_children(self, vertex: Vertex, messages: Sequence[Way]) -> None:
        place = vertex.value
        place.children = [(way.path[0], way.quantity) for way in messages]
        place.children += [(e.target, self.usable(vertex, vertex.id, e.target, exactly(e.value))) for e in vertex.edges]
        place.leaf = not place.children
        for child, _ in place.children:
            vertex.send(child, Way([vertex.id]))

    def find_parents(self, vertex: Vertex, messages: Sequence[Way]) -> None:
        place = vertex.value
        place.parents, place.awaited = [way.path[0] for way in messages], len(messages)
        if place.parents:
            place.problem = "unfinished"
        elif place.named_parent:
            vertex.aggregate("orphans", (1, [vertex.id]))
            self.give_up(vertex, "orphan")
        else:
            self.finish(vertex, Way([], Decimal(1), 1))

    def roll_up(self, vertex: Vertex, messages: Sequence[Way]) -> None:
        place = vertex.value
        for way in messages:
            place.heard, place.awaited = merged(place.heard, way) if place.heard else way, place.awaited - 1
        if place.heard and not place.awaited:
            if place.heard.paths:
                self.finish(vertex, place.heard)
                vertex.vote_to_halt()
            else:
                self.give_up(vertex, "below an orphan")

    def finish(self, vertex: Vertex, way: Way) -> None:
        place, path = vertex.value, [*way.path, vertex.id]
        place.root, place.level, place.path = path[0], len(path) - 1, path
        place.quantity, place.paths, place.problem, place.heard = way.quantity, way.paths, None, None
        vertex.aggregate("extra_paths", way.paths - 1)
        self.pass_down(vertex, way._replace(path=path))

    def give_up(self, vertex: Vertex, problem: str) -> None:
        vertex.value.problem = problem
        self.pass_down(vertex, Way([]))
        vertex.vote_to_halt()

    def list_paths(self, vertex: Vertex, ways: list[Way]) -> None:
        for way in ways if self.max_paths is not None else ():
            path = [*way.path, vertex.id]
            vertex.emit(PathRow(vertex.id, path[0], len(path) - 1, path, vertex.value.leaf, way.quantity))
            self.pass_down(vertex, way._replace(path=path))
        vertex.vote_to_halt()

    def peel(self, vertex: Vertex, peeled_children: int, starting: bool) -> None:
        place = vertex.value
        place.awaited = len(place.children) if starting else place.awaited - peeled_children
        place.problem = "cycle" if place.awaited else "below a cycle"
        if not place.awaited:
            for parent in place.parents:
                vertex.send(parent, Way([]))
            vertex.aggregate("busy", True)
            vertex.vote_to_halt()

    def pass_down(self, vertex: Vertex, way: Way) -> None:
        for child, quantity in vertex.value.children:
            vertex.send(child, way._replace(quantity=_EXACT.multiply(way.quantity, quantity)))
            vertex.aggregate("busy", True)

    def usable(self, vertex: Vertex, parent: Any, child: Any, quantity: Decimal | None) -> Decimal:
        if quantity is None:
            vertex.aggregate("fault", f"the quantity of {child!r} in {parent!r} is null or not a finite number")
        return quantity or Decimal(0)

    def master(self, step: pregel.Step) -> None:
        if self.max_paths is not None and step.aggregated("extra_paths") > self.max_paths:
            advice = "Raise max_paths, or give all_paths=False to roll up without listing them"
            step.set("fault", f"shared parts add more than max_paths={self.max_paths:,} paths. {advice}")
        if step.aggregated("fault"):
            step.halt()
        elif not step.aggregated("busy"):
            step.set("phase", step.aggregated("phase") + 1 if step.superstep else ROLL_UP)


@_checks.algorithm
def flatten_hierarchy(
    graph: pregel.Graph,
    *,
    all_paths: bool = True,
    max_paths: int = 1_000_000,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Each vertex's root, level, path, leaf flag and exact rolled-up quantity in a tree or a bill of materials.

    all_paths: also list every path from a root, with its own quantity, in the result's `emitted`.
    max_paths: it is an error if that list would have more than this many rows beyond one for each vertex.
    weight: the field that is the quantity, if the edges' values are records.

    Edges lead from parent to child, and their values are quantities. In a graph without edges each vertex value is
    the parent, or the parent and a quantity, and a null parent marks a root.

    `root`, `level` and `path` describe the shortest path from a root, the first in order of ids on a tie. `paths`
    counts all of them, and `quantity` is the sum of their products, as a Decimal. Parallel edges are separate paths,
    a self-loop is a cycle, and an isolated vertex is a root and a leaf. These fields are null, and a warning says so,
    where `problem` is "cycle", "below a cycle", "orphan" (its parent is no vertex) or "below an orphan".
    A vertex on a path between two cycles counts as "cycle". The warning names the first ten orphans and the first ten
    vertices on cycles.

    `emitted` has the columns `id`, `root`, `level`, `path`, `leaf` and `quantity`. Group it by `root` and `id` for the
    quantity in each product. Shared parts multiply the paths, so they are counted before they are listed, up to 2^63 -
    1.

    Quantities are exact in `to_dict()`, where the float 0.1 is a tenth. Tables hold them as decimal(38, 18). Those of
    more than 57 digits are left to the interpreter.

    >>> rows = [("ceo", None), ("cto", "ceo"), ("dev", "cto")]
    >>> flatten_hierarchy(pregel.Graph([], rows)).select("level", "path", "leaf").to_dict()["dev"]
    Row(level=2, path=['ceo', 'cto', 'dev'], leaf=True)
    >>> parts = pregel.Graph([("bike", "wheel", 2), ("wheel", "nut", 2), ("bike", "nut", 3)])
    >>> flatten_hierarchy(parts).select("quantity", "paths").to_dict()["nut"]
    Row(quantity=Decimal('7'), paths=2)
    """
    if not graph.directed:
        raise pregel.GraphError("a hierarchy needs a directed graph, with edges from parent to child")
    _checks.check_count("max_paths", max_paths, least=0)
    result = pregel.run(
        FlattenHierarchy(int(max_paths) if all_paths else None), _checks.weighted_by(weight, graph), **run_options
    )
    if fault := result.aggregated["fault"]:
        raise pregel.GraphError(fault)
    if not result.stats.graph.edges:
        if graph.vertex_type is None:
            _checks.refuse_unused(graph, "no vertex has a parent")
        elif graph.edge_columns != () and not (issubclass(graph.vertex_type, tuple) or is_dataclass(graph.vertex_type)):
            unweighted = ", or give edge_value=[] (--unweighted)"
            _checks.refuse_unused(graph, "without a second value each quantity is 1", _QUANTITY, unweighted)
    for name, title in (("on_cycles", "vertices on cycles"), ("orphans", "orphans, whose parent is no vertex")):
        if found := result.aggregated[name]:
            count, ids = found
            listing = ", ".join(map(repr, ids)) + (f" and {count - len(ids):,} more" if count > len(ids) else "")
            message = f"the hierarchy has {title}: {listing}. The column `problem` marks them and all below them"
            warnings.warn(message, pregel.PregelWarning, stacklevel=3)
    return result.select(*_COLUMNS)
