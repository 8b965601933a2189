"""Follows control flow: branches, joins and loops, and the types of variables along them.

A pass walks the whole program, inlines its calls, and writes IR as it goes. Sizes and positions within objects are left
open until the end, so most types may widen without harm. Where a type that the code already relies on must widen, the
pass notes that in `Memory` and carries on. Passes repeat until one notes nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pregel_dataflow.compiler import ir
from pregel_dataflow.compiler.diagnostics import Diagnostic
from pregel_dataflow.compiler.frame import CAUSE, STOPPED_AT
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.state import Dead, Frame, Join, Memory, Refusal, Variable, Variables
from pregel_dataflow.compiler.types import (
    BOOL,
    INT,
    NEVER,
    NONE,
    NOTHING,
    POISON,
    UNSET,
    Instance,
    Shape,
    Struct,
    Type,
    Union,
    Value,
    alike,
    of_words,
    static,
    struct,
    union_of,
)

_MOST_TRIES = 12
_MOST_ATTRIBUTES = 60
"""An object's first word has a bit for each attribute."""


class Flow:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.changed = memory, False
        for shape in memory.shapes.values():
            shape.relied_on.clear()
        self.module = ir.Module()
        self.function = ir.Function(0)
        self.block = self.function.start
        self.variables: Variables = {}
        self.frame: Frame = None  # type: ignore[assignment]
        self.site = 0
        self.effects = 0
        """Counts the places so far where the user's code changes something."""
        self.assigned: list[Variable] = []
        """The variables that the open `for` statements assign. The actual loops are in the generators they inline."""
        self.left_out: set[int] = set()
        self.diagnostics: list[Diagnostic] = []
        self.lines: dict[tuple[str, int], int] = {}
        """The user's lines that the code may name, each with its number, from 1."""
        self.forks = 0
        self._exits: dict[Any, ir.Block] = {}
        self.handlers: list[tuple[Any, Join]] = []

    def call(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value] | None = None) -> Value:
        raise NotImplementedError

    def library(self, name: str, *arguments: Value) -> Value:
        return self.call(static(HOOKS[name]), arguments)

    def site_of(self, *key: Any) -> int:
        """Returns a number for a place in the inlined program. It is the same in each pass."""
        return self.memory.sites.setdefault((self.site, *key), len(self.memory.sites) + 1)

    @contextmanager
    def at(self, *key: Any) -> Iterator[None]:
        before, self.site = self.site, self.site_of(*key)
        try:
            yield
        finally:
            self.site = before

    def emit(self, instruction: str) -> str:
        name = self.function.new_name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def boolean(self, bit: str) -> Value:
        return Value(BOOL, (self.emit(f"zext i1 {bit} to i64"),))

    def fail(self, cause: str | None = None) -> Any:
        """Emits an exit that leaves the work to the interpreter, which gives Python's answer or Python's error.

        If Python gives an answer, the user is told the cause. Where Python always raises, no cause is needed.
        """
        self.do(f"br label %{self._exit(cause).label}")
        raise Dead

    def fail_if(self, bit: str, cause: str | None = None) -> None:
        onward = self.function.new_block()
        self.do(f"br i1 {bit}, label %{self._exit(cause).label}, label %{onward.label}{ir.UNLIKELY}")
        self.block = onward

    def users_line(self) -> tuple[str, int] | None:
        """Returns the file and line of the user's code that is being compiled, or None outside that code."""
        frame = next((each for each in self.frame.chain() if each.definition.is_users), None)
        return (frame.definition.file, getattr(frame.node, "lineno", 0)) if frame else None

    def number_of(self, line: tuple[str, int]) -> str:
        return str(self.lines.setdefault(line, len(self.lines) + 1))

    def _exit(self, cause: str | None) -> ir.Block:
        """Returns a block that records the cause and fails. The outermost function records the user's line too."""
        notes = {CAUSE: self.module.text(cause.encode())} if cause else {}
        if not self.function.arguments and (line := self.users_line()):
            notes[STOPPED_AT] = self.number_of(line)
        if not notes:
            return self.function.failure
        if (key := (self.function, *notes.items())) not in self._exits:
            self._exits[key] = block = self.function.new_block()
            for position, word in notes.items():
                cell = self.function.new_name()
                block.lines.append(f"{cell} = getelementptr i64, ptr %frame, i64 {position}")
                block.lines.append(f"store i64 {word}, ptr {cell}")
            block.lines.append(f"br label %{self.function.failure.label}")
        return self._exits[key]

    def throw(self, error: type[BaseException]) -> Any:
        for classes, handler in reversed(self.handlers):
            if issubclass(error, classes):
                self.jump(handler)
        self.fail()

    def jump(self, join: Join, value: Value = NOTHING) -> Any:
        join.arrivals.append((self.block, self.variables, value))
        raise Dead

    def arm(self, join: Join, action: Callable[[], Value | None]) -> None:
        try:
            value = action()
        except Dead:
            return
        join.arrivals.append((self.block, self.variables, value or NOTHING))

    def fork(self, condition: Value, yes: Join, no: Join) -> None:
        """Branches to `yes` or `no` on a condition, which must be a bool."""
        if condition.is_poison:
            condition = Value(BOOL, ("undef",))
        if condition.is_known:
            (yes if condition.known else no).arrivals.append((self.block, self.variables, NOTHING))
            return
        self.forks += 1
        first, second = self.function.new_block(), self.function.new_block()
        self.do(f"br i1 {self.emit(f'icmp ne i64 {condition.word}, 0')}, label %{first.label}, label %{second.label}")
        yes.arrivals.append((first, self.variables, NOTHING))
        no.arrivals.append((second, dict(self.variables), NOTHING))

    def choose(self, condition: Value, yes: Callable[[], Value | None], no: Callable[[], Value | None]) -> Value:
        if condition.type is BOOL and condition.is_known:
            return (yes if condition.known else no)() or NOTHING
        self.fork(condition, first := Join(), second := Join())
        return self.branches((first, yes), (second, no))

    def branches(self, *arms: tuple[Join, Callable[[], Value | None]]) -> Value:
        end = Join()
        for start, action in arms:
            if start.arrivals:
                with suppress(Dead):
                    self.land(start)
                    self.arm(end, action)
        return self.land(end)

    def land(self, join: Join) -> Value:
        """Continues where all the jumps to a join meet, merging their variables. Returns the value that they carry."""
        arrivals, join.arrivals = join.arrivals, []
        if not arrivals:
            raise Dead
        if len(arrivals) == 1:
            self.block, self.variables, value = arrivals[0]
            return value
        result: Variable = (0, "")
        scopes = [scope | {result: value} for _, scope, value in arrivals]
        merged = dict(
            functools.reduce(
                lambda same, scope: [x for x in same if scope.get(x[0]) is x[1]], scopes[1:], [*scopes[0].items()]
            )
        )
        differing: dict[Variable, Type] = {}
        for variable in dict.fromkeys(variable for scope in scopes for variable in scope if variable not in merged):
            values = [scope.get(variable) for scope in scopes]
            if None in values and variable not in self.memory.maybe_unset:
                continue
            first = values[0]
            if first and all(value is first or _same_constant(first, value) for value in values):
                merged[variable] = first
            else:
                differing[variable] = self.joined(variable, *(value.type if value else UNSET for value in values))
        target, rows = self.function.new_block(), []
        for (self.block, self.variables, _), scope in zip(arrivals, scopes, strict=True):
            with suppress(Dead):
                words = self._words_for(differing, scope)
                rows.append((self.block.label, words))
                self.do(f"br label %{target.label}")
        self.block = target
        columns = zip(*([f"[{word}, %{label}]" for word in words] for label, words in rows), strict=True)
        phis = iter([self.emit(f"phi i64 {', '.join(column)}") for column in columns])
        if not rows:
            self.do("unreachable")
            raise Dead
        self.variables = merged | {variable: of_words(kind, phis) for variable, kind in differing.items()}
        return self.variables.pop(result)

    def _words_for(self, kinds: dict[Variable, Type], scope: Variables) -> list[str]:
        unset = static(UNSET.object)
        return [word for name, kind in kinds.items() for word in self.convert(scope.get(name, unset), kind).flat()]

    def loop(self, assigned: Sequence[Variable], body: Callable[[], Any]) -> None:
        """Emits an endless loop of the body. If it assigns variables not in `assigned`, it is compiled again."""
        site, before, outer = self.site_of("loop", self.frame.node), self.variables, self.assigned
        carried = self.memory.loops.setdefault(site, {})
        self.assigned = []
        try:
            for _ in range(_MOST_TRIES):
                for variable in dict.fromkeys([*carried, *assigned, *outer]):
                    if variable in before or variable in self.memory.maybe_unset:
                        kind = before[variable].type if variable in before else UNSET
                        carried[variable] = self.joined((site, variable), carried.get(variable, NEVER), kind)
                if self._try_loop(site, before, body):
                    return
                self.block, self.changed = self.function.new_block(), True
            raise Refusal("a nest of tuples that deepens in each turn of a loop does not compile; use a list")
        finally:
            self.assigned = outer

    def _try_loop(self, site: int, before: Variables, body: Callable[[], Any]) -> bool:
        """Emits the loop once. Returns whether the types at its header hold the values on its back edge."""
        carried, maybe_unset = self.memory.loops[site], self.memory.maybe_unset
        kinds = {name: kind for name, kind in carried.items() if name in before or name in maybe_unset}
        self.variables = dict(before)
        first, header = self._words_for(kinds, before), self.function.new_block()
        self.do(f"br label %{header.label}")
        entrance, self.block = self.block, header
        phis = iter([self.emit(f"phi i64 [{word}, %{entrance.label}]") for word in first])
        at_header = before | {variable: of_words(kind, phis) for variable, kind in kinds.items()}
        self.variables, holds = dict(at_header), True
        with suppress(Dead):
            body()
            for variable, value in self.variables.items():
                if value is not at_header.get(variable) and (variable in before or variable in maybe_unset):
                    self.require_lasting(value.type)
                    carried[variable] = self.joined((site, variable), carried.get(variable, NEVER), value.type)
                    holds &= variable in kinds and alike(carried[variable], kinds[variable])
            if holds:
                for at, word in enumerate(self._words_for(kinds, self.variables)):
                    header.lines[at] += f", [{word}, %{self.block.label}]"
                self.do(f"br label %{header.label}")
        return holds

    def require_lasting(self, kind: Type) -> None:
        raise NotImplementedError

    def joined(self, key: Any, first: Type, *others: Type) -> Type:
        """Returns the narrowest type that holds all of these types. That is `first` itself if it holds the others."""
        for other in others:
            if not alike(first, other):
                members = {member.family: member for member in first.members}
                for new in other.members:
                    old = members.get(new.family)
                    members[new.family] = self._joined_family(key, old, new) if old else new
                first = union_of(list(members.values()))
        return first

    def _joined_family(self, key: Any, a: Type, b: Type) -> Type:
        if isinstance(a, Instance) and isinstance(b, Instance):
            self._merge(a.shape, b.shape)
        if not isinstance(a, Struct) or not isinstance(b, Struct):
            return a
        if a.cls is b.cls and len(a.parts) == len(b.parts):
            pairs = enumerate(zip(a.parts, b.parts, strict=True))
            return Struct(a.cls, tuple(self.joined((key, at), x, y) for at, (x, y) in pairs))
        # Tuples of different lengths join into a tuple of any length.
        longer = next((x for x in (a, b) if x.cls is not tuple), None)
        longer = longer or Struct(HOOKS["Tuple"], (Instance(HOOKS["Slots"], self.shape_at(key)), INT))
        slots = longer.parts[0]
        assert isinstance(slots, Instance)
        for part in (*(a.parts if a.cls is tuple else ()), *(b.parts if b.cls is tuple else ())):
            self.widen(slots.shape, "item", part)
        return longer

    def shape_at(self, key: Any) -> Shape:
        if (site := (self.site, key)) not in self.memory.shapes:
            self.memory.shapes[site] = Shape()
        return self.memory.shapes[site]

    def widen(self, shape: Shape, name: str, kind: Type) -> None:
        old = shape.types.get(name, NEVER)
        if not alike(old, kind):
            site, self.site = self.site, 0
            new = self.joined((shape.age, name), old, kind)
            self.site = site
            if not alike(old, new):
                current = shape.root.types.setdefault(name, old)
                shape.root.types[name] = new if current is old else self.joined((shape.age, name), current, new)
                self.changed |= shape.root.is_relied_on(name)
                if len(shape.root.types) > _MOST_ATTRIBUTES:
                    raise Refusal(f"an object has more than {_MOST_ATTRIBUTES} attributes; gather some in a dict")

    def _merge(self, a: Shape, b: Shape) -> None:
        if a is not b:
            older, younger = (a, b) if a.age < b.age else (b, a)
            younger.merged_into = older
            self.changed |= (older.shared, older.read_ahead) != (younger.shared, younger.read_ahead)
            older.shared |= younger.shared
            older.read_ahead |= younger.read_ahead
            older.relied_on |= younger.relied_on
            for name, kind in younger.types.items():
                self.widen(older.root, name, kind)
            for name, kind in older.root.types.items():
                self.changed |= younger.is_relied_on(name) and not alike(younger.types.get(name, NEVER), kind)

    def convert(self, value: Value, kind: Type) -> Value:
        """Returns the value in the layout of `kind`, which must hold the value's type."""
        if alike(value.type, kind):
            return value
        if isinstance(value.type, Union):
            if isinstance(kind, Union) and all(map(alike, value.type.choices, kind.choices)):
                return Value(kind, (*value.words, *["0"] * (kind.width - value.type.width)))
            scope, self.variables = self.variables, {}
            converted = self.dispatch(value, lambda member: self.convert(member, kind))
            self.variables = scope
            return converted
        if isinstance(kind, Union):
            tag = [member.family for member in kind.choices].index(value.type.family)
            words = self.convert(value, kind.choices[tag]).flat()
            return Value(kind, (str(tag), *words, *["0"] * (kind.width - 1 - len(words))))
        assert isinstance(kind, Struct)
        if kind.cls is value.type.cls:
            return struct(kind.cls, list(map(self.convert, value.parts, kind.parts)))
        return struct(kind.cls, [self.slots_of(value.parts, kind.parts[0]), Value(INT, (str(len(value.parts)),))])

    def slots_of(self, values: Sequence[Value], kind: Any) -> Value:
        raise NotImplementedError

    def members_of(self, value: Value) -> Iterator[Value]:
        """Yields the value as each member of its union, each time in a branch of its own."""
        if not isinstance(value.type, Union):
            yield value
            return
        scope, blocks = self.variables, [self.function.new_block() for _ in value.type.choices]
        cases = " ".join(f"i64 {tag}, label %{block.label}" for tag, block in enumerate(blocks[:-1]))
        self.do(f"switch i64 {value.word}, label %{blocks[-1].label} [{cases}]")
        for member, self.block in zip(value.type.choices, blocks, strict=True):
            self.variables = dict(scope)
            yield of_words(member, iter(value.words[1:]))

    def dispatch(self, value: Value, action: Callable[[Value], Value | None]) -> Value:
        """Compiles the action for each type that the value may have.

        It is enough that it compiles for one, as with `x + 1` where x may be None. For the others the code gives up.
        """
        if not isinstance(value.type, Union):
            if value.is_poison:
                raise Refusal if self.diagnostics else self.fail()
            return action(value) or NOTHING
        end, refusals, frame, served = Join(), list[Refusal](), self.frame, False
        for member in self.members_of(value):
            leave_out = functools.partial(self.fail, "a value has a type for which this line does not compile")
            counts, arrived = member.type not in (NONE, UNSET, POISON), len(end.arrivals)
            with self.at(frame.node, action.__code__, member.type.family):
                try:
                    skipped = self.site in self.memory.left_out or member.is_poison
                    self.arm(end, leave_out if skipped else functools.partial(action, member))
                    served |= counts and len(end.arrivals) > arrived
                except Refusal as refusal:
                    refusals, self.frame = refusals + [refusal] * counts, frame
                    self.left_out.add(self.site)
        if refusals and not served:
            raise refusals[0]
        return self.land(end)

    def dispatch_all(self, values: Sequence[Value], action: Callable[..., Value | None]) -> Value:
        for at, value in enumerate(values):
            if isinstance(value.type, Union) or value.is_poison:
                return self.dispatch(value, lambda x: self.dispatch_all([*values[:at], x, *values[at + 1 :]], action))  # noqa: B023
        return action(*values) or NOTHING


def _same_constant(a: Value, b: Value | None) -> bool:
    return b is not None and a.is_known and b.is_known and a.type == b.type and a.flat() == b.flat()
