"""Estimates how many rows each step of a plan will have, and what it will cost.

Each figure is worked out for each vertex of the sample, and then summed. So a plan that multiplies two lists of a hub
costs what that hub makes it cost, and not what the mean degree would suggest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from pregel_dataflow.patterns.expressions import LAST, ONE, Slot
from pregel_dataflow.patterns.query import Query, Test
from pregel_dataflow.patterns.sampling import Sample
from pregel_dataflow.patterns.shape import Element, Link, Variable
from pregel_dataflow.patterns.steps import Branch, Step, can_merge
from pregel_dataflow.storage.ids import Array

# Costs are in units of one row that is read and looked up.
_SCAN, _STORE, _MESSAGE = 0.3, 8.0, 10.0
_UNKNOWN_SHARE = 0.3
_DRAWS = 1000
_LONGEST_WALK = 12
_MOST_REORDERED = 4


class Estimate(NamedTuple):
    rows: Array
    """The rows at each vertex of the sample."""
    matches: Array
    """The partial matches that those rows stand for."""
    cost: float


class Estimates:
    def __init__(self, query: Query, sample: Sample) -> None:
        self._query, self._sample, self._shares = query, sample, dict[tuple[Test, ...], float]()
        shape = query.shape
        self.candidates: dict[Element, Array] = {variable: self._candidates(variable) for variable in shape.variables}
        """For each variable, the chance that each vertex of the sample has its labels and passes its own tests."""
        self.candidates |= {
            x: self._candidates(x) * self.candidates.get(x.original, 1)
            for x in shape.all_variables
            if x not in shape.variables
        }
        self.degrees = {(link, left): self._degrees(link, left) for link in shape.all_links for left in (True, False)}
        self.sizes = {link: self.total(self.degrees[link, True]) for link in shape.all_links}
        self.reached: dict[Variable, dict[Link, Array]] = {variable: {} for variable in shape.all_variables}
        """The chance that a vertex is left as a candidate by the semi-join along each link."""
        self._spreads: dict[Element, float] = {variable: self._spread(variable) for variable in shape.variables}
        self._pair_shares = {x: self.share([test]) for x in shape.all_links if (test := query.pair_test(x, True))}

    def total(self, values: Any) -> float:
        return float(np.minimum(values, 1e200) @ self._sample.weights)

    def left_of(self, variable: Variable, without: Collection[Link | None] = ()) -> Array:
        """Returns the chance that each vertex is still a candidate after the semi-joins, but for those along these."""
        chances = self.candidates[variable]
        for link, reached in self.reached[variable.original].items():
            chances = chances if link in without else chances * reached
        return chances

    def across(self, link: Link, to_left: bool, values: Array) -> Array:
        """Returns the sum that each vertex gets if all send their values along the link's edges, towards that end."""
        share = self.total(values * self.degrees[link, not to_left]) / max(self.sizes[link], 1e-9)
        return self.degrees[link, to_left] * share

    def walked(self, link: Link, to_left: bool, values: Array, most: float = math.inf) -> tuple[Array, float]:
        """Returns the sums that walks of all allowed lengths bring, with each hop's sums capped, and their work."""
        least, longest = link.bounds
        arrived, work = values * (least == 0), 0.0
        for length in range(1, min(_LONGEST_WALK if longest is None else longest, _LONGEST_WALK) + 1):
            values = self.across(link, to_left, values) * (self._pair_shares.get(link, 1) if length > 1 else 1)
            work += self.total(values)
            values = np.minimum(values, most)
            arrived = arrived + values * (length >= min(least, _LONGEST_WALK))
        return arrived, work

    def of_step(self, step: Step, above: Link | None = None) -> Estimate:
        """Estimates a subtree whose rows leave along `above`, and notes the rows of each step and branch in them.

        The rows that it returns ignore the semi-join from the parent, which would count the parent's tests twice.
        """
        below = [branch.link for branch in step.branches]
        present, running = self.left_of(step.variable, [*below, above]), self.left_of(step.variable, below)
        found = {branch: self._of_branch(branch) for branch in step.branches}
        cost = sum(estimate.cost for estimate in found.values())
        cost += _SCAN * (len(found) + 1) * self.total(running * self._sample.all_degrees)
        for branch, estimate in found.items():
            branch.rows = self.total(running * estimate.rows)
        step.branches.sort(key=lambda branch: (branch.is_forbidden, -branch.rows * bool(branch.kept)))
        joins = (self._joined(step, order, found, running) for order in _orders_of(step))
        step.branches, (rows, matches, work) = min(joins, key=lambda join: join[1].cost)
        cost += work
        cost += _STORE * self.total(running * rows) * bool(step.kept)
        rows = self._merged(rows, set(step.kept) - set(step.own))
        step.rows = self.total(running * rows)
        if above:
            sent = running * np.minimum(rows, 1) * self.degrees[above, above.left is step.variable]
            cost += _MESSAGE * self.total(sent)
        return Estimate(present * rows, present * matches, cost)

    def share(self, tests: Collection[Test]) -> float:
        """Returns the share of partial matches that pass some tests, by trying them on elements drawn at random.

        Tests of the same variables are tried together, since they may be the two ends of a narrow range.
        """
        groups: dict[frozenset[Element], tuple[Test, ...]] = {}
        for test in (test for test in tests if test.is_selective):
            owners = frozenset(slot.owner for slot in test.slots)
            groups[owners] = *groups.get(owners, ()), test
        self._shares |= {group: self._tried(group) for group in groups.values() if group not in self._shares}
        return math.prod(self._shares[group] for group in groups.values())

    def _joined(
        self, step: Step, order: list[Branch], found: Mapping[Branch, Estimate], running: Array
    ) -> tuple[list[Branch], Estimate]:
        """Estimates the join of a step's branches in this order, with each test made as soon as it can be."""
        rows = matches = np.ones(len(running))
        joined, cost = set[Slot](), 0.0
        for at, branch in enumerate(order):
            estimate, share = found[branch], self.share(branch.tests)
            cost += branch.rows * (_STORE if at and branch.kept else 1)
            if not branch.is_forbidden:
                shared = joined.intersection(branch.kept) | {step.own[0]}.intersection(self._given(branch))
                share /= math.prod([1.0, *(self._spreads.get(slot.owner, 1.0) for slot in shared)])
                rows = rows * self._merged(estimate.rows * share, set(branch.kept) - joined)
                passed = self.share([test for test in step.tests if test.slots <= joined.union(step.own)])
                matches, joined = matches * estimate.matches * share, joined | set(branch.kept)
                cost += self.total(running * rows) * passed * (at > 0)
        return order, Estimate(rows * self.share(step.tests), matches * self.share(step.tests), cost)

    def _given(self, branch: Branch) -> list[Slot]:
        return branch.child.kept if branch.child else [self._query.expressions.key(branch.far)]

    def _of_branch(self, branch: Branch) -> Estimate:
        link = branch.link
        if not branch.child:
            assert link
            return Estimate(self.degrees[link, branch.at_left], self.degrees[link, branch.at_left], 0.0)
        rows, matches, cost = self.of_step(branch.child, link)
        if link and link.is_walk:
            shortest = self._query.shortest_of(link)
            most = self.total(rows) if shortest or not branch.link_slots else math.inf
            (rows, work), (matches, _) = (self.walked(link, branch.at_left, *x) for x in ((rows, most), (matches,)))
            return Estimate(rows, np.minimum(matches, most) if shortest else matches, cost + 3 * _STORE * work)
        if link:
            return Estimate(self.across(link, branch.at_left, rows), self.across(link, branch.at_left, matches), cost)
        everywhere = np.ones(len(rows))
        rows, matches = (everywhere * self.total(x) for x in (rows, matches))
        return Estimate(rows if branch.child.kept else everywhere, matches, cost + 4 * _MESSAGE * branch.child.rows)

    def _merged(self, rows: Array, slots: Collection[Slot]) -> Array:
        """Caps a number of rows by the number of different rows that there can be."""
        if not can_merge(slots):
            return rows
        counts = (self.total(self.candidates.get(slot.owner, 0 * rows)) for slot in slots)
        return np.asarray(np.minimum(rows, math.prod(max(count, _LONGEST_WALK) for count in counts)))

    def _spread(self, variable: Variable) -> float:
        """Returns one over the chance that two edges which lead to this variable lead to the same vertex."""
        ends = [self.degrees[link, left] for link, left in self.degrees if link.end(left).original is variable]
        degrees = sum(ends) if ends else self.candidates[variable]
        return max(self.total(degrees) ** 2 / max(self.total(degrees * degrees), 1e-9), 1.0)

    def _rows_of(self, element: Element) -> Array:
        """Returns the positions of the sample's vertices or edges that have the element's labels or relations."""
        if isinstance(element, Link):
            return np.flatnonzero(np.isin(self._sample.relations, list(element.rightward | element.leftward)))
        return np.flatnonzero(np.isin(self._sample.labels, list(element.labels)))

    def _candidates(self, variable: Variable) -> Array:
        chances, rows = np.zeros(len(self._sample.weights)), self._rows_of(variable)
        passes = self._passes(self._query.own_tests[variable], {(variable, ONE): rows})
        # A vertex that fails stands for others that were not drawn, and one of those might pass.
        chances[rows] = np.maximum(passes, (1 - 1 / self._sample.weights[rows]) * 0.5 / max(len(rows), 1))
        return chances

    def _degrees(self, link: Link, left: bool) -> Array:
        rows, (outs, ins) = self._rows_of(link), link.relations_at(left)
        passes = self._passes(self._query.own_tests[link], {(link, ONE): rows})
        degrees = self._sample.degrees[:, list(outs), 0].sum(axis=1) + self._sample.degrees[:, list(ins), 1].sum(axis=1)
        return np.asarray(degrees * max(passes.sum(), 0.5) / max(len(rows), 1))

    def _tried(self, tests: Collection[Test]) -> float:
        draws, rows = np.random.default_rng(0), {}
        for slot in sorted({slot for test in tests for slot in test.slots}, key=str):
            if slot.form not in (ONE, LAST) or slot.part == "length" or not len(some := self._rows_of(slot.owner)):
                return _UNKNOWN_SHARE
            rows[slot.owner, slot.form] = draws.choice(some, _DRAWS)
        return float(max(self._passes(tests, rows).sum(), 0.5) / _DRAWS) if rows else _UNKNOWN_SHARE

    def _passes(self, tests: Collection[Test], rows: dict[Any, Array]) -> Array:
        """Returns which of some combinations of elements pass all tests. `rows` has each element's in the sample."""
        count = len(next(iter(rows.values())))
        if not tests:
            return np.ones(count)
        slots = sorted({slot for test in tests for slot in test.slots}, key=str)
        source = f"lambda _, {', '.join(map(str, slots))}: {' and '.join(test.source for test in tests)}"
        function = eval(source, dict(self._query.expressions.scope))
        columns = [self._sample.values(self._query.catalog, slot, rows[slot.owner, slot.form]) for slot in slots]
        return np.array([_outcome(function, values) for values in zip(range(count), *columns, strict=True)], float)


def _orders_of(step: Step) -> Iterator[list[Branch]]:
    """Yields the orders in which a step might join its branches. Only tests between them make any other worth a try."""
    count = min(sum(bool(x.kept and not x.is_forbidden) for x in step.branches), _MOST_REORDERED)
    count = count if count > 2 and any(test.is_selective for test in step.tests) else 0
    return ([*first, *step.branches[count:]] for first in permutations(step.branches[:count]))


def _outcome(function: Callable[..., Any], values: Any) -> bool:
    try:
        return bool(function(*values))
    except Exception:  # these values may never meet in the run, which will report the error if they do
        return False
