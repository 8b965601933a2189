"""A pattern with all that a match must pass: the user's conditions, and those that `distinct` stands for."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from pregel_dataflow.errors import PatternError, ProgramError, nearest
from pregel_dataflow.model.snapshot import Snapshot
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.patterns.conditions import Condition, conditions_in
from pregel_dataflow.patterns.expressions import LAST, LIST, ONE, Expression, Expressions, Slot
from pregel_dataflow.patterns.shape import Element, Link, Variable, shape_of
from pregel_dataflow.patterns.syntax import Pattern, parse

Function = Callable[..., Any]


@dataclass(frozen=True)
class Request:
    """The arguments of `match`, as they were at the call."""

    pattern: Pattern
    where: Sequence[Snapshot]
    along: Mapping[str, Sequence[Snapshot]]
    distinct: str | None
    shortest: bool | str
    guarded: frozenset[str] = frozenset()
    """The texts of conditions that have failed when tested early. They wait for all that are written before them."""

    @staticmethod
    def of(
        snapshot: Callable[[Any, str], Snapshot],
        pattern: str,
        where: Any,
        along: Any,
        distinct: str | None,
        shortest: bool | str,
    ) -> Request:
        if distinct not in (None, "edges", "vertices"):
            raise PatternError(f"distinct must be 'edges', 'vertices' or None, not {distinct!r}")
        if shortest not in (False, True, "any"):
            raise PatternError(f"shortest must be True, 'any' or False, not {shortest!r}")
        if not isinstance(along, Mapping | None):
            raise PatternError("along must be a dict, as in along={'p': lambda edge: edge.amount > 100}")

        def snapshots(given: Any, role: str) -> list[Snapshot]:
            functions = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
            if any(not callable(x) or type(x).__module__.startswith("pyspark") for x in functions):
                raise PatternError(f"{role} takes a Python function, as in lambda p: p.amount > 100, and not SQL")
            return [snapshot(function, role) for function in functions]

        walks = {name: snapshots(given, "along") for name, given in (along or {}).items()}
        return Request(parse(pattern), snapshots(where, "where"), walks, distinct, shortest)


@dataclass(eq=False)
class Test:
    source: str
    slots: frozenset[Slot]
    text: str
    after: list[Test] = field(default_factory=list)
    """The tests that come earlier in the user's function and have no other variables, and so may be its guards."""
    is_selective: bool = True


class Query:
    def __init__(self, request: Request, catalog: Catalog, directed: bool) -> None:
        self.catalog, self.expressions = catalog, Expressions(catalog)
        self.shape, self.distinct = shape_of(request.pattern, catalog, directed), request.distinct
        self.own_tests: dict[Element, list[Test]] = defaultdict(list)
        """The tests of one vertex or one edge. Those of a walk are for each of its edges."""
        self.tests: list[Test] = []
        """All others. Each is made as soon as a partial match has its slots."""
        self._shortest, self._pair_conditions = request.shortest, defaultdict[Link, list[Condition]](list)
        for link in self.shape.links:
            if link.bounds[1] is None and not (request.distinct or request.shortest):
                remedy = "Give one, as in *1..4, or ask for distinct='edges', distinct='vertices' or shortest=True"
                raise request.pattern.error(link.syntax.at, f"without an upper bound, this part may not end. {remedy}")
        if request.shortest and not any(link.is_walk for link in self.shape.links):
            raise PatternError("shortest is for a pattern with a variable-length part, as in (a)-[p*]->(b)")
        for name, snapshots in request.along.items():
            for snapshot in snapshots:
                self._add_along(name, snapshot.function())
        self.conditions = [x for each in request.where for x in self._split(each.function(), request.guarded)]
        self._add_where(self.conditions)
        self.tests += [Test(source, slots, "", is_selective=False) for source, slots in self._differences()]

    def element(self, name: str) -> Element:
        """Returns the vertex or edge of that name, which must be part of a match."""
        if (element := self.shape.named.get(name)) is None:
            raise PatternError(f"the pattern has no variable {name!r}. {nearest(str(name), self.shape.named)}")
        if isinstance(element, Link) and element not in self.shape.links:
            raise PatternError(f"{name!r} is in a forbidden part, so no match has it. To narrow that part, use along=")
        return element

    def shortest_of(self, link: Link) -> bool | str:
        """Returns which walks of a link are wanted. For a forbidden part, one is enough."""
        return self._shortest if link in self.shape.links else "any"

    def pair_test(self, link: Link, rightward: bool) -> Test | None:
        """Returns the test of two consecutive edges, for a walk that is followed to the right or to the left."""
        forms = (LAST, ONE) if rightward else (ONE, LAST)
        tests = [self._test(condition, [(link, form) for form in forms]) for condition in self._pair_conditions[link]]
        if not tests:
            return None
        slots = frozenset(slot for test in tests for slot in test.slots)
        return Test(" and ".join(x.source for x in tests), slots, " and ".join(x.text for x in tests))

    def _split(self, function: Function, guarded: frozenset[str]) -> list[Condition]:
        given = _parameters(function)
        names = [x.name for x in given if x.default is x.empty or x.name in self.shape.named]
        if (
            any(x.kind is x.KEYWORD_ONLY for x in given if x.name in names)
            or names != [x.name for x in given][: len(names)]
        ):
            raise PatternError("where must name the pattern's variables first, as plain parameters")
        for name in names:
            self.element(name)
        return conditions_in(function, names, splits=True, guarded=guarded)

    def _add_where(self, conditions: Sequence[Condition]) -> None:
        earlier: list[tuple[set[Element], Test]] = []
        for condition in conditions:
            if not condition.uses:
                if _holds(condition):
                    continue
                # It may guard those that follow, which therefore must not run.
                self.own_tests[self.shape.variables[0]].append(Test("False", frozenset(), condition.text))
                return
            elements = [self.element(name) for name in condition.uses]
            forms = [LIST if isinstance(x, Link) and x.is_walk else ONE for x in elements]
            test = self._test(condition, list(zip(elements, forms, strict=True)))
            test.after = [other for variables, other in earlier if variables <= set(elements)]
            earlier.append((set(elements), test))
            (self.own_tests[elements[0]] if forms == [ONE] else self.tests).append(test)

    def _add_along(self, name: str, function: Function) -> None:
        link = self.shape.named.get(name) or self.element(name)
        names = [x.name for x in _parameters(function) if x.default is x.empty]
        if not isinstance(link, Link):
            raise PatternError(f"along is for edges, and {name!r} is a vertex. Test it in where=")
        if len(names) not in ((1, 2) if link.is_walk else (1,)):
            raise PatternError(
                f"along[{name!r}] must take an edge or, for a part with *, the previous edge and the next"
            )
        (condition,) = conditions_in(function, names, splits=False)
        if len(names) == 1:
            self.own_tests[link].append(self._test(condition, [(link, ONE)]))
        else:
            self._pair_conditions[link].append(condition)
            self.pair_test(link, True)  # this checks the names of properties

    def _test(self, condition: Condition, arguments: Sequence[tuple[Element, str]]) -> Test:
        views = []
        for use, (element, form) in zip(condition.uses.values(), arguments, strict=True):
            for name in use.attributes:
                self.expressions.require(element, name)
            names = self.expressions.names(element)
            wanted = {*use.attributes, *(condition.may_read(names) if use.is_passed_on else ())}
            has_identity = use.is_compared or use.is_passed_on
            views.append(self.expressions.view(element, [x for x in names if x in wanted], has_identity, form))
        source = f"{self.expressions.constant(condition.function)}({', '.join(view.source for view in views)})"
        return Test(source, frozenset(slot for view in views for slot in view.slots), condition.text)

    def _differences(self) -> Iterator[tuple[str, frozenset[Slot]]]:
        """Yields the tests that no edge, or no vertex, is in a match twice."""
        expressions, links = self.expressions, self.shape.links
        walks = [link for link in links if link.is_walk]
        if self.distinct == "edges":
            singles = {x: expressions.identity(x) for x in links if not x.is_walk}
            lists = [expressions.identity(walk, LIST) for walk in walks]
        elif self.distinct == "vertices":
            singles = {x: expressions.identity(x) for x in self.shape.variables}  # type: ignore[misc]
            inner = [expressions.slot(walk, "inner", LIST) for walk in walks]
            lists = [Expression(str(slot), frozenset([slot])) for slot in inner]
        else:
            return
        for (one, a), (other, b) in combinations(singles.items(), 2):
            if _may_be_same(one, other):
                yield f"{a.source} != {b.source}", a.slots | b.slots
        for some in lists:
            yield f"len(set({some.source})) == len({some.source})", some.slots
            yield from ((f"{x.source} not in {some.source}", x.slots | some.slots) for x in singles.values())
        for a, b in combinations(lists, 2):
            yield f"set({a.source}).isdisjoint({b.source})", a.slots | b.slots


def _may_be_same(one: Element, other: Element) -> bool:
    first, second = (x.labels if isinstance(x, Variable) else x.rightward | x.leftward for x in (one, other))
    return bool(first & second)


def _parameters(function: Function) -> list[inspect.Parameter]:
    parameters = list(inspect.signature(function).parameters.values())
    if any(x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD) for x in parameters):
        raise PatternError("a condition must name each of its parameters, as in lambda a, b: a.id < b.id")
    return parameters


def _holds(condition: Condition) -> bool:
    try:
        return bool(condition.function())
    except Exception as error:
        raise ProgramError(f"the condition {condition.text} failed: {type(error).__name__}: {error}") from error
