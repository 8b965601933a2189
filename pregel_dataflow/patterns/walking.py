"""Writes the methods that follow a variable-length part, one edge in each superstep.

A vertex passes the rows that reach it on along the link's edges. If a walk may end there, the vertex also sends the
row to itself, as a row of the step that waits for it.
"""

from __future__ import annotations

from pregel_dataflow.model.composites import tuple_of
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.types import INT, ValueType
from pregel_dataflow.patterns.code import Code, Rows, listed
from pregel_dataflow.patterns.expressions import LAST, LIST, Slot
from pregel_dataflow.patterns.query import Query, Test
from pregel_dataflow.patterns.steps import Branch, can_hash


class Walk:
    """It is also the channel of the rows that are under way."""

    def __init__(self, query: Query, branch: Branch) -> None:
        assert branch.link and branch.child
        self._query, self._branch, self._link, self._start = query, branch, branch.link, branch.child
        self._shortest, self._pair_test = (
            query.shortest_of(branch.link),
            query.pair_test(branch.link, not branch.at_left),
        )
        self._lists = [slot for slot in branch.link_slots if slot.form == LIST]
        self._lasts = sorted((x for x in (self._pair_test.slots if self._pair_test else ()) if x.form == LAST), key=str)
        self._length, self._origin = self._slot("length"), [self._slot(x) for x in ("origin", "number", "at")]
        self.slots = [*self._start.kept, self._length, *self._lists, *self._lasts, *self._origin * bool(self._shortest)]
        """For shortest walks, `origin` and `number` name the row that began it, and `at` is its last edge."""

    @property
    def state(self) -> dict[str, ValueType]:
        """What it needs in each vertex's value. For shortest walks, that is all that have come by."""
        seen = ListOf(tuple_of(self._query.catalog.types.id, INT, INT, INT), set)
        return {f"seen_{self._link.tag}": seen} if self._shortest else {}

    def write_start(self, code: Code, rows: str) -> None:
        """Writes the call that begins a walk for each of the child's rows."""
        origin = ["vertex.id", "vertex.superstep << 32 | number", -1] * bool(self._shortest)
        row = listed(["count", *self._start.kept, 0, *["[]"] * len(self._lists), *[None] * len(self._lasts), *origin])
        begun = f"[{row} for number, {listed(['count', *self._start.kept])} in enumerate({rows})]"
        code.add(f"self.pass_on_{self._link.tag}(vertex, {begun})")

    def write_methods(self, code: Code, taker: str) -> None:
        """`taker` is the method of the waiting step if that can take rows at once, which saves a message."""
        with code.block(f"def walk_{self._link.tag}(self, vertex, messages)"):
            self._write_hop(code)
        with code.block(f"def pass_on_{self._link.tag}(self, vertex, rows)"):
            self._write_passing_on(code, taker)

    def _slot(self, part: str) -> Slot:
        return self._query.expressions.slot(self._link, part)

    def _write_hop(self, code: Code) -> None:
        """Adds to each row the edge by which it has come."""
        link, length = self._link, self._length
        code.add("edges = vertex.edges")
        rows = Rows(code, "longer", self.slots, can_hash(self.slots) and self._shortest != "any")
        parts = {slot.part for slot in (*self._lists, *(self._pair_test.slots if self._pair_test else ()))}
        with code.block():
            received = code.open_messages(self)
            code.open_edges(
                link, self._branch.at_left, map(self._slot, parts - {"inner"}), "edges_to(edges, message.sender)"
            )
            code.open(f"for {listed(['count', *self.slots])} in {received}")
            if self._pair_test:
                code.skip_unless(f"{length} == 0 or {self._pair_test.source}")
            if self._query.distinct == "edges" and not self._shortest:
                same = " and ".join(f"{self._slot(x)}{LIST}[hop] == {self._slot(x)}" for x in ("rank", "src", "dst"))
                code.skip_unless(f"not any({same} for hop in range({length}))")
            rows.add("count", [self._after_hop(slot) for slot in self.slots])
        code.add(f"self.pass_on_{link.tag}(vertex, {rows.as_list(self.slots)})")

    def _after_hop(self, slot: Slot) -> str:
        if slot == self._length:
            return f"{slot} + 1"
        if slot in self._lasts:
            return str(self._slot(slot.part))
        if slot in self._lists and slot.part == "inner":
            return f"[*{slot}, message.sender] if {self._length} else []"
        if slot in self._lists:  # a list is in the order in which the pattern is written, whichever way the walk goes
            return (
                f"[{self._slot(slot.part)}, *{slot}]" if self._branch.at_left else f"[*{slot}, {self._slot(slot.part)}]"
            )
        return "at" if slot == self._origin[2] and self._pair_test else str(slot)

    def _write_passing_on(self, code: Code, taker: str) -> None:
        link, branch, length, seen = self._link, self._branch, self._length, f"seen_{self._link.tag}"
        least, ending = link.bounds[0], [*self._start.kept, *branch.link_slots]
        origin, number, at = self._origin
        code.add("state, edges = vertex.value, vertex.edges", "ended, onward, fresh = [], [], set()")

        def open_if_first(mark: str) -> None:
            """Walks from one origin keep in step, so those that leave a mark first are the shortest."""
            if self._shortest:
                code.add(f"mark = {mark}")
                code.open(f"if mark not in state.{seen}" + " and mark not in fresh" * (self._shortest == "any"))
                code.add("fresh.add(mark)")

        with code.block("for row in rows"):
            code.add(f"{listed(['count', *self.slots])} = row")
            open_if_first(listed([origin, number, f"min({length}, {least})", at]))
            with code.block(f"if {length} >= {least} and {code.is_candidate(link.end(branch.at_left))}"):
                open_if_first(listed([origin, number, -1, -1]))
                code.add(f"ended.append({listed(['count', *ending])})")
            code.skip_unless(*self._tests_to_go_on(code))
            code.add("onward.append(row)")
        if self._shortest:
            code.add(f"if fresh: vertex.value = state._replace({seen}=state.{seen} | fresh)")
        message = code.message(branch, "ended")
        code.add(
            f"if ended: {taker}(vertex, [Message{message}])"
            if taker
            else f"if ended: vertex.send(vertex.id, {message})"
        )
        with code.block("if onward"):
            code.send_along(link, not branch.at_left, code.message(self, "onward"), True, self._any_may_follow())
            code.add("if positions: vertex.aggregate('walking', True)")

    def _any_may_follow(self) -> Test | None:
        """Returns the test that an edge may follow the last one of any row that goes on. Others need no message."""
        if not (test := self._pair_test):
            return None
        source = f"any({self._length} == 0 or {test.source} for {listed(['count', *self.slots])} in onward)"
        return Test(source, frozenset(slot for slot in test.slots if slot.form != LAST), test.text)

    def _tests_to_go_on(self, code: Code) -> list[str]:
        length, most = self._length, self._link.bounds[1]
        tests = [] if most is None else [f"{length} < {most}"]
        for number, join in enumerate(code.plan.semi_joins):
            if join.link is self._link and join.to_left != self._branch.at_left:  # it has left the hops to an end
                tests.append(f"0 <= state.hops{number}" + f" <= {most} - {length}" * (most is not None))
        if self._query.distinct == "vertices" and not self._shortest:
            is_new = [f"vertex.id not in {self._slot('inner')}{LIST}"]
            is_new += [f"vertex.id != {slot}" for slot in self._start.kept if slot.part == "key"]
            tests.append(f"{length} == 0 or {' and '.join(is_new)}")
        return tests
