"""A plan for matching: a tree of steps, in which partial matches flow from the leaves to the root.

Each step runs at the vertices that can stand for one variable. It joins the rows that arrive along each of its
branches, and sends what is left to its parent. A row has a count and only those slots that a later step needs, so
partial matches that differ in nothing else become one row.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from pregel_dataflow.patterns.expressions import LIST, ONE, Slot
from pregel_dataflow.patterns.query import Query, Test
from pregel_dataflow.patterns.shape import Link, Path, Variable


@dataclass(eq=False)
class Branch:
    """One source of rows for a step.

    With a `link` and no `child`, the rows are the vertex's own edges, and no message is needed. Without a link, the
    child sends each row to the vertex that it names if `by_id`, and otherwise to all vertices.
    """

    link: Link | None
    at_left: bool
    """Whether the step's variable is the link's left end."""
    child: Step | None
    by_id: bool = False
    is_forbidden: bool = False

    link_slots: list[Slot] = field(default_factory=list)
    """What is needed of the link's edge."""
    tests: list[Test] = field(default_factory=list)
    made: set[Test] = field(default_factory=set)
    """Those tests, and all that its rows have passed earlier."""
    kept: list[Slot] = field(default_factory=list)
    rows: float = 0.0
    """The estimated number of its rows at all vertices together."""

    @property
    def far(self) -> Variable:
        assert self.link
        return self.link.end(not self.at_left)

    @property
    def is_walk(self) -> bool:
        return bool(self.link and self.link.is_walk)

    @property
    def is_broadcast(self) -> bool:
        return not (self.link or self.by_id)


@dataclass(eq=False)
class Step:
    variable: Variable
    branches: list[Branch] = field(default_factory=list)
    is_copy: bool = False
    """Whether it gives only the vertex's key, because another step gives its properties."""

    own: list[Slot] = field(default_factory=list)
    """What is needed of the vertex."""
    tests: list[Test] = field(default_factory=list)
    kept: list[Slot] = field(default_factory=list)
    rows: float = 0.0

    def subtree(self) -> Iterator[Step]:
        """Yields this step and all below it, each after its children."""
        for branch in self.branches:
            yield from branch.child.subtree() if branch.child else ()
        yield self

    def bindings(self) -> Counter[Variable]:
        """Counts how often each variable gets a vertex in this subtree. All its vertices must turn out to be one."""
        found = Counter([self.variable.original])
        for branch in self.branches:
            found += branch.child.bindings() if branch.child else Counter([branch.far.original])
        return found


@dataclass(frozen=True)
class Goal:
    """What is to become of the matches: rows with these slots, a count for each vertex `by`, or else one count."""

    slots: frozenset[Slot] = frozenset()
    by: Variable | None = None


class Trees:
    """Makes the tree of steps for any order of a query's variables."""

    def __init__(self, query: Query, goal: Goal) -> None:
        self._query, self._goal, shape = query, goal, query.shape
        self._slots = sorted(goal.slots.union(*(test.slots for test in query.tests)), key=str)
        self._has_properties = {slot.owner for slot in self._slots if slot.part != "key"}
        self._links = {x: [link for link in shape.links if x in (link.left, link.right)] for x in shape.variables}

    def is_connected(self, order: Sequence[Variable]) -> bool:
        """Whether each variable follows a neighbour, unless it begins a part that shares no vertex with the others."""
        reached: set[Variable] = set()
        for at, variable in enumerate(order):
            if variable not in reached and not reached <= set(order[:at]):
                return False
            reached |= self.neighbors(variable)
        return True

    def neighbors(self, variable: Variable) -> set[Variable]:
        return {variable, *(end for link in self._links[variable] for end in (link.left, link.right))}

    def of(self, order: Sequence[Variable], sizes: dict[Link, float]) -> Step:
        """The first variable is the root, and each other one is a child of the last of its earlier neighbours."""
        place, steps = {variable: at for at, variable in enumerate(order)}, dict[Variable, Step]()
        root = steps[order[0]] = Step(order[0])
        for variable in order:
            links = self._links[variable]
            earlier = [x for x in links if place[_other_end(x, variable)] < place[variable]]
            earlier.sort(key=lambda x: (-place[_other_end(x, variable)], not x.is_walk, sizes[x]))
            if variable not in steps and (len(earlier) < len(links) or not links or self._needs_step(variable)):
                steps[variable] = Step(variable)
                link = earlier.pop(0) if earlier else None
                parent = steps[_other_end(link, variable)] if link else root
                parent.branches.append(Branch(link, bool(link and link.left is parent.variable), steps[variable]))
            for link in earlier + [link for link in links if link.left is link.right]:
                near = _other_end(link, variable)
                copy = Step(variable, is_copy=True) if link.is_walk else None
                steps[near].branches.append(Branch(link, link.left is near, copy))
        for path in self._query.shape.forbidden:
            root = _with_forbidden(root, path)
        if self._goal.by and root.variable is not self._goal.by:
            root = _visiting(self._goal.by, root)
        self._total = root.bindings()
        self._complete(root, is_forbidden=False)
        return root

    def _needs_step(self, variable: Variable) -> bool:
        """Whether its neighbours' lists of edges say too little about a variable."""
        has_walk = any(link.is_walk for link in self._links[variable])
        return has_walk or variable in self._has_properties or bool(self._query.own_tests[variable])

    def _complete(self, step: Step, is_forbidden: bool) -> tuple[Counter[Variable], set[Test]]:
        """Fills in the slots and tests of a subtree. Returns its bindings, and the tests that it has made."""
        query, key = self._query, self._query.expressions.key(step.variable)
        step.own = [key, *(x for x in self._slots if x.owner is step.variable and x != key and not step.is_copy)]
        own_tests = set(query.own_tests[step.variable])
        bindings, made, slots = Counter([step.variable.original]), set(own_tests), list(step.own)
        for branch in step.branches:
            forbids = is_forbidden or branch.is_forbidden
            if branch.child:
                below, done = self._complete(branch.child, forbids)
            else:
                below, done = Counter([branch.far.original]), set()
            branch.link_slots = [slot for slot in self._slots if slot.owner is branch.link]
            given = [*(branch.child.kept if branch.child else [query.expressions.key(branch.far)]), *branch.link_slots]
            done |= own_tests | set(query.own_tests[branch.link] if branch.link else ())
            branch.tests = [] if forbids else self._due([*given, *step.own], done)
            branch.kept = [slot for slot in self._needed(given, below, done) if slot != key]
            branch.made, bindings = done, bindings + below
            if not branch.is_forbidden:
                made, slots = made | done, slots + branch.kept
        step.tests = [] if is_forbidden else self._due(slots, made)
        step.kept = self._needed(slots, bindings, made)
        return bindings, made

    def _due(self, slots: Collection[Slot], done: set[Test]) -> list[Test]:
        """Returns the tests that these slots make possible, and adds them to `done`."""
        due = []
        for test in self._query.tests:
            if test not in done and test.slots.issubset(slots) and done.issuperset(test.after):
                due.append(test)
                done.add(test)
        return due

    def _needed(self, slots: Sequence[Slot], bindings: Counter[Variable], done: set[Test]) -> list[Slot]:
        wanted = self._goal.slots.union(*(test.slots for test in self._query.tests if test not in done))
        unsettled = {variable for variable, count in bindings.items() if count < self._total[variable]}
        return [x for x in dict.fromkeys(slots) if x in wanted or (x.part == "key" and x.owner in unsettled)]


def can_merge(slots: Collection[Slot]) -> bool:
    """Whether rows with these slots are worth looking up, so that equal ones become one."""
    return all(slot.part in ("key", "length") and slot.form == ONE for slot in slots)


def can_hash(slots: Collection[Slot]) -> bool:
    return all(slot.form != LIST and slot.kind.flat and "float" not in str(slot.kind) for slot in slots)


def _other_end(link: Link, variable: Variable) -> Variable:
    return link.right if link.left is variable else link.left


def _visiting(variable: Variable, root: Step) -> Step:
    """Returns a new root, to which the old one sends each row by the id of that variable."""
    return Step(variable, [Branch(None, False, root, by_id=True)], is_copy=True)


def _with_forbidden(root: Step, path: Path) -> Step:
    """Adds a forbidden path at the lowest step that is on it and knows all its named vertices. Returns the root."""
    named = [vertex.same_as for vertex in path.vertices if vertex.same_as]
    steps = (x for x in _required_steps(root) if x.variable in named and _required_variables(x) >= set(named))
    if (anchor := next(steps, None)) is None:
        root = anchor = _visiting(named[0], root)
    at = next(at for at, vertex in enumerate(path.vertices) if vertex.same_as is anchor.variable)

    def branches(at: int, direction: int) -> list[Branch]:
        if not 0 <= at + direction < len(path.vertices):
            return []
        link, beyond = path.links[min(at, at + direction)], branches(at + direction, direction)
        child = Step(path.vertices[at + direction], beyond, is_copy=True) if beyond or link.is_walk else None
        return [Branch(link, direction > 0, child)]

    sides = branches(at, -1) + branches(at, 1)
    if len(sides) != 1 or sides[0].is_walk:  # then a step of its own must join the sides, or test the vertex's label
        sides = [Branch(None, False, Step(path.vertices[at], sides, is_copy=True), by_id=True)]
    sides[0].is_forbidden = True
    anchor.branches += sides
    return root


def _required_steps(step: Step) -> Iterator[Step]:
    for branch in step.branches:
        yield from _required_steps(branch.child) if branch.child and not branch.is_forbidden else ()
    yield step


def _required_variables(step: Step) -> set[Variable]:
    steps = list(_required_steps(step))
    leaves = [x.far for each in steps for x in each.branches if not (x.child or x.is_forbidden)]
    return {*(each.variable for each in steps), *leaves}
