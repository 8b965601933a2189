"""Writes the method of one step, which joins the rows of its branches at a vertex.

The first branch is the largest, and is only read in turn. Each other one goes into a table by the keys that it shares
with those before it. A branch that gives nothing but a count is multiplied in, and never listed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pregel_dataflow.patterns.code import Code, Rows, key_of, listed
from pregel_dataflow.patterns.expressions import Slot
from pregel_dataflow.patterns.query import Test
from pregel_dataflow.patterns.steps import Branch, Step, can_merge


def probed_by(step: Step) -> tuple[Branch, Slot] | None:
    """Returns a branch with one key that the rows of the first branch's child have too, and that key.

    The child then sorts its rows by that key, so that they can be searched.
    """
    if len(step.branches) < 2 or not ((first := step.branches[0]).child and first.link and not first.is_walk):
        return None
    second = step.branches[1]
    shared = [slot for slot in second.kept if slot in first.kept]
    return (
        (second, shared[0]) if len(shared) == 1 and shared[0] in first.child.kept and not second.is_forbidden else None
    )


def write_join(code: Code, step: Step, begin: Callable[[], Callable[[str], None]]) -> None:
    """Writes the join. `begin` writes what comes before its loops, and returns what is to take each result's count."""
    for slot in step.own:
        code.add(f"{slot} = {'vertex.id' if slot.field is None else f'state.{slot.part}'}")
    first = step.branches[0] if step.branches and not step.branches[0].is_forbidden else None
    bound = {*step.own, *(first.kept if first else ())}
    tables = []
    for number, branch in enumerate(step.branches):
        if branch is not first:
            tables.append(_Table(code, step, branch, f"table{number}", bound, first))
            bound |= set(branch.kept)

    take, pending = begin(), list(step.tests)
    bound, made = {*step.own}, set(code.query.own_tests[step.variable])

    def test_what_is_due(branch: Branch | None) -> None:
        if branch and not branch.is_forbidden:
            bound.update(branch.kept)
            made.update(branch.made)
        for test in list(pending):
            if test.slots <= bound and made.issuperset(test.after):
                code.skip_unless(test)
                pending.remove(test)
                made.add(test)

    with code.block():
        counts = [_open_rows(code, step, first, "table1" if probed_by(step) else "")] if first else []
        if not first:
            code.open("for _ in range(1)")
        test_what_is_due(first)
        while tables:
            # A table that can only drop rows goes as early as its keys allow.
            table = next((x for x in tables if not x.others and bound.issuperset(x.keys)), tables[0])
            tables.remove(table)
            counts += table.look_up()
            test_what_is_due(table.branch)
        assert not pending
        take(" * ".join(count for count in counts if count != "1") or "1")


class _Table:
    """The rows of one branch, by the slots that are bound before it is looked up."""

    def __init__(
        self, code: Code, step: Step, branch: Branch, name: str, bound: set[Slot], first: Branch | None
    ) -> None:
        self._code, self._name, self.branch = code, name, branch
        self.keys = [slot for slot in branch.kept if slot in bound]
        self.others = [slot for slot in branch.kept if slot not in bound]
        self._key = key_of(self.keys)
        if first and not (first.child or branch.child) and self.keys == [code.expressions.key(first.far)]:
            self._key = "edge._ghost"  # both branches are the vertex's own edges, so no id need be read
        if self.keys and self.others:
            code.add(f"{name} = {{}}")
            with code.block():
                row = listed([_open_rows(code, step, branch), *self.others])
                code.add(f"{name}.setdefault({self._key}, []).append({row})")
        else:
            rows = Rows(code, name, branch.kept, can_merge(branch.kept))
            with code.block():
                rows.add(_open_rows(code, step, branch), [self._key] if self.keys else ())
            if self.others:
                code.add(f"{name}_rows = {rows.as_list(branch.kept)}")
        if not branch.is_forbidden:
            code.add(f"if not {name}: return")

    def look_up(self) -> list[str]:
        """Writes the lookup, and binds the table's other slots. Returns its factor of the count, if it has one."""
        code, name, count = self._code, self._name, f"{self._name}_count"
        if self.branch.is_forbidden:
            code.skip_unless(f"{self._key} not in {name}" if self.keys else f"not {name}")
            return []
        if not self.others:
            code.add(f"{count} = {name}.get({self._key}, 0)" if self.keys else f"{count} = {name}")
            code.skip_unless(count)
            return [count]
        if self.keys:
            code.add(f"{name}_rows = {name}.get({self._key})")
            code.skip_unless(f"{name}_rows is not None")
        code.open(f"for {listed([count, *self.others])} in {name}_rows")
        return [count]


def _open_rows(code: Code, step: Step, branch: Branch, probed: str = "") -> str:
    """Opens the loops over a branch's rows, binds their slots and makes its tests. Returns their count's source."""
    link, child, own_key = branch.link, branch.child, step.own[0]
    if not child:
        assert link
        code.open_edges(link, branch.at_left, branch.link_slots)
        _bind(code, [code.expressions.key(branch.far)], "(edge.target,)", own_key, branch.tests)
        return "1"
    if probed:
        code.add(f"sieve = sieve_of({probed})")
    if branch.is_broadcast:
        rows = f"vertex.aggregated('rows{code.channels[branch]}')"
        rows = rows if child.kept else f"[({rows},)]"
    else:
        rows = code.open_messages(branch)
    if link and branch.link_slots and not link.is_walk:
        code.open_edges(link, branch.at_left, branch.link_slots, "edges_to(edges, message.sender)")
    if probed:
        code.add(f"received = {rows}")
        code.open(f"for place in worth_probing(received, {probed}, sieve)")
    else:
        code.open(f"for row{code.channels[branch]} in {rows}")
    slots = [*child.kept, *(branch.link_slots if branch.is_walk else ())]
    _bind(
        code, ["count", *slots], "received[place]" if probed else f"row{code.channels[branch]}", own_key, branch.tests
    )
    return "count"


def _bind(code: Code, names: Sequence[object], values: str, own_key: Slot, tests: Sequence[Test]) -> None:
    """Unpacks a row. One that names a vertex for the step's own variable counts only if that is this vertex."""
    code.add(f"{listed('same' if name == own_key else name for name in names)} = {values}")
    code.skip_unless(*[f"same == {own_key}"] * (own_key in names), *tests)
