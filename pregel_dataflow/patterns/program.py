"""Writes the vertex program that carries out a plan.

The program runs in stages: one for each semi-join, and then one for each level of the tree of steps. A stage is one
superstep, unless walks are under way. The master then holds it until they have ended.

A vertex's value has a counter for each variable. It is -1 if the vertex fails the variable's own tests, and otherwise
the number of semi-joins that have reached it. So a vertex that they do not reach never has to run.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.program import Program
from pregel_dataflow.model.reductions import Aggregator, Max, Or, Reduction, Sum
from pregel_dataflow.model.types import INT, ValueType, nullable
from pregel_dataflow.patterns import runtime
from pregel_dataflow.patterns.code import Code, Rows, listed, row_type
from pregel_dataflow.patterns.conditions import defined
from pregel_dataflow.patterns.expressions import Expression, Slot
from pregel_dataflow.patterns.joining import probed_by, write_join
from pregel_dataflow.patterns.planning import Plan, SemiJoin
from pregel_dataflow.patterns.steps import Branch, Goal, Step, can_merge
from pregel_dataflow.patterns.walking import Walk

FILE_TITLE = "pattern"


def program_for(plan: Plan, goal: Goal, columns: Mapping[str, Expression]) -> Program[Any, Any]:
    """Returns a program that emits a row of these columns for each match.

    Without columns it counts the matches: in the field `count` of each vertex `goal.by`, or else in "matches".
    """
    return _Writer(plan, goal, columns).program()


class _Writer:
    def __init__(self, plan: Plan, goal: Goal, columns: Mapping[str, Expression]) -> None:
        self._plan, self._goal, self._columns, self._query = plan, goal, columns, plan.query
        self._steps = list(plan.root.subtree())
        self._above = {x.child: (step, x) for step in self._steps for x in step.branches if x.child}
        """The parent of each step, with the branch that leads to it."""
        for step in self._steps:
            if (probed := probed_by(step)) and (child := step.branches[0].child):
                child.kept.sort(key=lambda slot: slot != probed[1])
        branches = [branch for _, branch in self._above.values()]
        self._walks = {branch: Walk(plan.query, branch) for branch in branches if branch.is_walk}
        ends_here = (x for x in plan.root.branches if x.is_walk and self._is_eager(plan.root))
        self._last_walk = next(ends_here, None)
        """The walk that hands its rows straight to the root step, if there is one."""
        self._has_walks = any(link.is_walk for link in plan.query.shape.all_links)

        layouts: dict[Hashable, Sequence[Slot] | None] = dict.fromkeys(plan.semi_joins)
        for child, (_, branch) in self._above.items():
            slots = [*child.kept, *(branch.link_slots if branch.is_walk else ())]
            layouts[branch] = None if branch.is_broadcast else slots
        self._code = Code(plan, layouts | {walk: walk.slots for walk in self._walks.values()})
        deepest = max(map(self._depth, self._steps))
        self._stages = {step: len(plan.semi_joins) + deepest - self._depth(step) for step in self._steps}

    def program(self) -> Program[Any, Any]:
        code, state = self._code, self._state()
        with code.block("class Match(Base)"):
            code.add("direction, aggregators, row_type, _may_race = 'both', AGGREGATORS, ROW, False")
            self._write_initial_value(state)
            self._write_compute()
            for number, join in enumerate(self._plan.semi_joins):
                self._write_semi_join(number, join)
            for number, step in enumerate(self._steps):
                self._write_step(number, step)
            for branch, walk in self._walks.items():
                walk.write_methods(code, f"self.step{len(self._steps) - 1}" if branch is self._last_walk else "")
            if self._has_walks:
                with code.block("def master(self, step)", "if not step.aggregated('walking')"):
                    code.add("step.set('stage', step.aggregated('stage') + 1 if step.superstep else 0)")
        kinds: Any = tuple(column.kind for column in self._columns.values())
        scope = {
            "__name__": "pregel_pattern",
            "Base": types.GenericAlias(Program, (Record(tuple(state), tuple(state.values())), code.message_type)),
            "Message": code.message_type.python,
            "AGGREGATORS": self._aggregators(),
            "ROW": Record(tuple(self._columns), kinds) if kinds else int,
            **{name: getattr(runtime, name) for name in ("edges_to", "rank_of", "sieve_of", "worth_probing", "key_of")},
            **self._query.expressions.scope,
        }
        program: Program[Any, Any] = defined("\n".join([*code.lines, ""]), "Match", scope, FILE_TITLE)()
        return program

    def _depth(self, step: Step) -> int:
        """A walk takes a stage of its own, so that rows which come by single edges need not wait for it."""
        if step not in self._above:
            return 0
        parent, branch = self._above[step]
        return self._depth(parent) + 1 + branch.is_walk

    def _is_eager(self, step: Step) -> bool:
        """Whether a step can take rows whenever they come, since neither it nor any above it must wait for others."""
        fed = [branch for branch in step.branches if branch.child]
        is_simple = len(fed) == 1 and not (fed[0].is_forbidden or fed[0].is_broadcast)
        return is_simple and (step not in self._above or self._is_eager(self._above[step][0]))

    def _properties(self) -> dict[str, list[Slot]]:
        """Returns the slots that steps read from each field of the vertices' input values."""
        found: dict[str, list[Slot]] = {}
        for slot in (slot for step in self._steps for slot in step.own[1:]):
            found.setdefault(slot.part, []).append(slot)
        return found

    def _state(self) -> dict[str, ValueType]:
        state: dict[str, ValueType] = {variable.tag: INT for variable in self._query.shape.all_variables}
        state |= {part: nullable(slots[0].kind) for part, slots in self._properties().items()}
        state |= {f"hops{at}": INT for at, join in enumerate(self._plan.semi_joins) if join.link.is_walk}
        for walk in self._walks.values():
            state |= walk.state
        return state | ({"count": INT} if self._goal.by else {})

    def _aggregators(self) -> dict[str, Aggregator]:
        found = {"matches": Aggregator(Sum, int, sticky=True)}
        if self._has_walks:
            found |= {"stage": Aggregator(Max, int, sticky=True), "walking": Aggregator(Or, bool)}
        for child, (_, branch) in self._above.items():
            if branch.is_broadcast:
                rows = Aggregator(Reduction(runtime.extended, []), ListOf(row_type(child.kept)), sticky=True)
                found[f"rows{self._code.channels[branch]}"] = rows if child.kept else found["matches"]
        return found

    def _write_initial_value(self, state: Mapping[str, ValueType]) -> None:
        code, catalog = self._code, self._query.catalog

        def read(slot: Slot) -> str:
            kind = nullable(catalog.types.vertex or INT)
            return "vertex.id" if slot.field is None else code.field("vertex.value", kind, slot.field)

        with code.block("def initial_value(self, vertex)"):
            code.add(f"label = {'label_in(vertex.id)' if catalog.has_keys else 0}")
            for variable in self._query.shape.all_variables:
                tests = self._query.own_tests[variable]
                code.add(f"{variable.tag} = -1")
                with code.block(f"if {' or '.join(f'label == {x}' for x in sorted(variable.labels)) or False}"):
                    code.add(*(f"{x} = {read(x)}" for x in sorted({x for test in tests for x in test.slots}, key=str)))
                    code.add(f"if {' and '.join(test.source for test in tests) or True}: {variable.tag} = 0")
            values = {name: {"hops": "-1", "seen": "set()", "coun": "0"}.get(name[:4], name) for name in state}
            for part, slots in self._properties().items():
                values[part] = f"{read(slots[0])} if {' or '.join(f'{x.owner.tag} == 0' for x in slots)} else None"
            code.add(f"return {listed(values.values())}")

    def _write_compute(self) -> None:
        code, channels = self._code, self._code.channels
        with code.block("def compute(self, vertex, messages)"):
            if self._has_walks:
                code.add("now = vertex.aggregated('stage')", "stage = -1 if vertex.aggregated('walking') else now")
            else:
                code.add("now = stage = vertex.superstep")
            code.add(*(f"got{number} = False" for number in channels.values()), "hops = 0")
            with code.block("for message in messages"):
                code.add(
                    *(f"if message.channel == {x}: got{x} = True" for x in channels.values()), "hops = message.hops"
                )
            code.add("state = vertex.value")
            awaited = [self._write_call_of_semi_join(*pair) for pair in enumerate(self._plan.semi_joins)]
            for walk, branch in ((walk, branch) for branch, walk in self._walks.items()):
                assert branch.link
                code.add(f"if got{channels[walk]}: self.walk_{branch.link.tag}(vertex, messages)")
            awaited += [self._write_call_of_step(*pair) for pair in enumerate(self._steps)]
            code.add(f"if not ({' or '.join(filter(None, awaited)) or False}): vertex.vote_to_halt()")

    def _write_call_of_semi_join(self, number: int, join: SemiJoin) -> str:
        """Returns the test that the vertex must stay awake for it."""
        code, is_source = self._code, self._code.is_candidate(join.source, number)
        begins, is_reached = f"stage == {number} and {is_source}", f"got{code.channels[join]}"
        if join.link.is_walk:
            with code.block(f"if ({begins}) or ({is_reached} and state.hops{number} < 0)"):
                code.add(f"self.spread{number}(vertex, hops if {is_reached} else 0)", "state = vertex.value")
        else:
            code.add(f"if {begins}: self.spread{number}(vertex)")
            self._write_mark(number, join, is_reached)
        return f"(now < {number} and {is_source})"

    def _write_mark(self, number: int, join: SemiJoin, is_reached: str) -> None:
        tag = join.target.tag
        with self._code.block(f"if {is_reached} and {self._code.is_candidate(join.target, number)}"):
            self._code.add(f"vertex.value = vertex.value._replace({tag}=state.{tag} + 1)", "state = vertex.value")

    def _write_semi_join(self, number: int, join: SemiJoin) -> None:
        """Along a walk, it is a breadth-first search, which also leaves the number of hops to the nearest source."""
        code, link, most = self._code, join.link, join.link.bounds[1]
        with code.block(f"def spread{number}(self, vertex, hops=0)"):
            code.add("state, edges = vertex.value, vertex.edges")
            if link.is_walk:
                self._write_mark(number, join, "True")
                code.add(
                    f"vertex.value = state._replace(hops{number}=hops)",
                    *[f"if hops >= {most}: return"] * (most is not None),
                )
            code.send_along(link, not join.to_left, code.message(join, hops="hops + 1"), once=False)
            code.add(*["if positions: vertex.aggregate('walking', True)"] * link.is_walk)

    def _write_call_of_step(self, number: int, step: Step) -> str:
        """Returns the test that the vertex must stay awake for it, or "" if messages will wake it."""
        if self._last_walk and step is self._plan.root:
            return ""
        code, stage = self._code, self._stages[step]
        fed = [branch for branch in step.branches if branch.child and not branch.is_broadcast]
        needed = [f"got{code.channels[branch]}" for branch in fed if not branch.is_forbidden]
        is_candidate, waits = code.is_candidate(step.variable), not self._is_eager(step)
        is_due = " and ".join([*[f"stage == {stage}"] * waits, *needed, is_candidate])
        code.add(f"if {is_due}: self.step{number}(vertex, messages)")
        if fed and waits and self._has_walks:
            with code.block(f"if stage != {stage} and {is_candidate}", "for message in messages"):
                held = " or ".join(f"message.channel == {code.channels[branch]}" for branch in fed)
                code.add(f"if {held}: vertex.send(vertex.id, message)")
        return "" if needed else f"(now < {stage} and {is_candidate})"

    def _write_step(self, number: int, step: Step) -> None:
        code, varying = self._code, [slot for slot in step.kept if slot not in step.own]
        collected: list[Rows] = []

        def emit(count: str) -> None:
            row = listed(column.source for column in self._columns.values())
            code.add(f"for _ in range({count}): vertex.emit({row})")

        def begin() -> Callable[[str], None]:
            if step is self._plan.root and self._columns:
                return emit
            collected.append(Rows(code, "found", varying, can_merge(varying)))
            return collected[0].add

        with code.block(f"def step{number}(self, vertex, messages)"):
            code.add("state, edges = vertex.value, vertex.edges")
            write_join(code, step, begin)
            for rows in collected:
                code.add("if not found: return")
                if step in self._above:
                    self._write_sending(step, *self._above[step], rows.as_list(step.kept))
                elif self._goal.by:
                    code.add("vertex.value = state._replace(count=state.count + found)")
                else:
                    code.add("vertex.aggregate('matches', found)")

    def _write_sending(self, step: Step, parent: Step, branch: Branch, rows: str) -> None:
        code = self._code
        code.add(f"rows = {rows}")
        if branch.is_walk:
            self._walks[branch].write_start(code, "rows")
        elif branch.link:
            if branch is parent.branches[0] and probed_by(parent) and not self._is_in_order(step):
                code.add("rows.sort(key=key_of)")
            # A receiver that needs the edge's properties finds all parallel edges itself.
            code.send_along(branch.link, not branch.at_left, code.message(branch, "rows"), once=bool(branch.link_slots))
        elif branch.by_id:
            with code.block("for row in rows"):
                code.add(f"vertex.send(row[{1 + step.kept.index(parent.own[0])}], {code.message(branch, '[row]')})")
        else:
            code.add(f"vertex.aggregate('rows{code.channels[branch]}', {'rows' if step.kept else 'found'})")

    def _is_in_order(self, step: Step) -> bool:
        """Whether a step's rows come out in order of their first slot, since that is the target of its own edges."""
        if step.kept[0] in step.own:
            return True
        first = step.branches[0]
        return not first.child and step.kept[0] == self._query.expressions.key(first.far)
