"""Chooses the cheapest plan for a query, from estimates alone, so that the way it is written does not matter."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from pregel_dataflow.errors import PatternError
from pregel_dataflow.patterns.estimates import Estimates
from pregel_dataflow.patterns.query import Query, Test
from pregel_dataflow.patterns.sampling import Sample
from pregel_dataflow.patterns.shape import Link, Variable
from pregel_dataflow.patterns.steps import Branch, Goal, Step, Trees

MOST_BROADCAST_ROWS = 1_000_000
_ALL_ORDERS_UP_TO = 5
_MOST_ORDERS = 600
_SELECTIVE = 0.25
"""A semi-join is made from a variable whose candidates have at most this share of a link's edges."""


@dataclass(frozen=True, eq=False)
class SemiJoin:
    """Leaves as candidates for one end of a link only those vertices that a candidate for the other end reaches."""

    link: Link
    to_left: bool
    left: float
    """The estimated number of candidates that it leaves."""

    @property
    def source(self) -> Variable:
        return self.link.end(not self.to_left)

    @property
    def target(self) -> Variable:
        return self.link.end(self.to_left)


@dataclass(frozen=True)
class Plan:
    query: Query
    semi_joins: Sequence[SemiJoin]
    """They run in turn, before the steps."""
    root: Step
    candidates: dict[Variable, float]
    matches: float
    cost: float

    def explain(self) -> str:
        """Returns a numbered line for each thing that the program does, in order."""
        query, lines = self.query, []
        for variable in query.shape.variables:
            labels = "|".join(query.catalog.labels[at].name for at in sorted(variable.labels))
            if not variable.labels:
                return f"No vertex can be {variable}: no label of the graph has such edges, so nothing matches."
            found = f"{variable} is {labels or 'any vertex'}{_where(query.own_tests[variable])}"
            lines.append(f"{found}: {_about(self.candidates[variable])} candidates")
        for join in self.semi_joins:
            along = join.link.shown_from(not join.to_left) + _where(query.own_tests[join.link])
            lines.append(f"Keep each {join.target} that is reached by {along}: {_about(join.left)} candidates")
        for step in self.root.subtree():
            slots = [f"{x.owner.name or x.owner}" for x in step.kept]
            gives = f"keep {', '.join(dict.fromkeys(slots))}" if slots else "count"
            lines.append(f"At each {step.variable}, {gives}{_where(step.tests)}: {_about(step.rows)} rows")
            lines[-1] += "".join(f"\n     {self._shown(branch)}" for branch in step.branches)
        numbered = [f"{number}. {line}" for number, line in enumerate(lines, 1)]
        return "\n".join([*numbered, f"Estimated: {_about(self.matches)} matches"])

    def _shown(self, branch: Branch) -> str:
        link, child = branch.link, branch.child
        tests = [*(self.query.own_tests[link] if link else ()), *branch.tests]
        if link and (pair_test := self.query.pair_test(link, True)):
            tests.append(pair_test)
        way = link.shown_from(branch.at_left) if link else "sent by id" if branch.by_id else "sent to all"
        origin = f"the rows of {child.variable}" if child else "its own edges"
        return (
            f"{'unless' if branch.is_forbidden else 'from'} {origin}, {way}{_where(tests)}: {_about(branch.rows)} rows"
        )


def _where(tests: Sequence[Test]) -> str:
    texts = dict.fromkeys(test.text or "all differ" for test in tests)
    return f" where {' and '.join(texts)}" if texts else ""


def _about(number: float) -> str:
    return f"about {float(f'{number:.2g}'):,.0f}" if number < 1e15 else f"about {number:.0e}"


def plan_for(query: Query, goal: Goal, sample: Sample) -> Plan:
    with np.errstate(all="ignore"):  # a poor order may have more rows than a float can hold
        estimates, trees = Estimates(query, sample), Trees(query, goal)
        semi_joins = list(_semi_joins(query, estimates))
        root = trees.of(_Search(trees, estimates).best_order(query.shape.variables), estimates.sizes)
        _, matches, cost = estimates.of_step(root)
        candidates = {variable: estimates.total(estimates.candidates[variable]) for variable in query.shape.variables}
        cost += estimates.total(1 + sample.all_degrees / 4)
        plan = Plan(query, _useful(semi_joins, root), root, candidates, estimates.total(matches), cost)
    for branch in root.branches:
        if branch.is_broadcast and branch.child and branch.child.kept and branch.child.rows > MOST_BROADCAST_ROWS:
            raise PatternError(
                f"parts of the pattern share no vertex, so every vertex would get {_about(branch.child.rows)} rows of "
                f"{branch.child.variable}, and the limit is {MOST_BROADCAST_ROWS:,}. To join on a property, make its "
                "values vertices of the graph"
            )
    return plan


def _semi_joins(query: Query, estimates: Estimates) -> Iterator[SemiJoin]:
    """Spreads the effect of selective conditions along the pattern's links, from the most selective on.

    This is Yannakakis's reduction (1981), but only as far as it pays: each link is used at most once each way.
    """
    ways = [(link, to_left) for link in query.shape.links if link.left is not link.right for to_left in (True, False)]

    def share(way: tuple[Link, bool]) -> float:
        link, to_left = way
        degrees = estimates.degrees[link, not to_left]
        return estimates.total(estimates.left_of(link.end(not to_left), [link]) * degrees) / max(
            estimates.sizes[link], 1
        )

    while ways and share(way := min(ways, key=share)) <= _SELECTIVE:
        ways.remove(way)
        link, to_left = way
        sources, target = estimates.left_of(link.end(not to_left), [link]), link.end(to_left)
        sums = estimates.walked(link, to_left, sources)[0] if link.is_walk else estimates.across(link, to_left, sources)
        estimates.reached[target][link] = 1 - np.exp(-sums)
        yield SemiJoin(link, to_left, estimates.total(estimates.left_of(target)))


def _useful(semi_joins: Sequence[SemiJoin], root: Step) -> list[SemiJoin]:
    """Drops the semi-joins whose effect nothing uses, or which the rows that follow the same way have anyway."""
    steps, kept = list(root.subtree()), list[SemiJoin]()
    for join in reversed(semi_joins):
        at_target = [step for step in steps if step.variable.original is join.target]
        narrows = any(not any(x.link is join.link for x in step.branches) for step in at_target)
        if narrows or any(later.source is join.target and later.link is not join.link for later in kept):
            kept.insert(0, join)
    return kept


class _Search:
    """Tries all orders of a few variables. For more, it moves one variable at a time while that lowers the cost."""

    def __init__(self, trees: Trees, estimates: Estimates) -> None:
        self._trees, self._estimates, self._costs = trees, estimates, dict[tuple[Variable, ...], float]()

    def best_order(self, variables: Sequence[Variable]) -> tuple[Variable, ...]:
        estimates = self._estimates
        variables = sorted(
            variables, key=lambda variable: (-estimates.total(estimates.left_of(variable)), variable.name)
        )
        if len(variables) <= _ALL_ORDERS_UP_TO:
            return min(filter(self._trees.is_connected, permutations(variables)), key=self._cost)
        starts = sorted((self._spread_from(first, variables) for first in variables), key=self._cost)
        return min(map(self._improved, starts), key=self._cost)

    def _cost(self, order: tuple[Variable, ...]) -> float:
        if order not in self._costs:
            cost = self._estimates.of_step(self._trees.of(order, self._estimates.sizes)).cost
            self._costs[order] = math.inf if math.isnan(cost) else cost
        return self._costs[order]

    def _spread_from(self, first: Variable, variables: Sequence[Variable]) -> tuple[Variable, ...]:
        """Returns the variables in breadth-first order."""
        order = [first]
        while left := [variable for variable in variables if variable not in order]:
            near = (x for earlier in order for x in left if x in self._trees.neighbors(earlier))
            order.append(next(near, left[0]))
        return tuple(order)

    def _improved(self, order: tuple[Variable, ...]) -> tuple[Variable, ...]:
        while len(self._costs) < _MOST_ORDERS:
            rests = {x: tuple(other for other in order if other is not x) for x in order}
            moves = ((*rest[:at], x, *rest[at:]) for x, rest in rests.items() for at in range(len(order)))
            best = min(filter(self._trees.is_connected, moves), key=self._cost)
            if self._cost(best) >= self._cost(order):
                break
            order = best
        return order
