"""Compiles expressions."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from pregel_dataflow.compiler import reads
from pregel_dataflow.compiler.arithmetic import python_operator
from pregel_dataflow.compiler.attributes import Super
from pregel_dataflow.compiler.calls import Spread, default_name, takes
from pregel_dataflow.compiler.diagnostics import Diagnostic
from pregel_dataflow.compiler.foreign import is_pure
from pregel_dataflow.compiler.objects import Bound, Closure, is_ours
from pregel_dataflow.compiler.operators import Operators
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.source import Definition, Node, assigned_in
from pregel_dataflow.compiler.state import Dead, Frame, Join, Memory, Refusal, Variable
from pregel_dataflow.compiler.syntax import (
    OPERATORS,
    as_function,
    first_starred,
    free_names,
    handler,
    is_action,
    is_literal,
    is_test,
    set_operation_in,
    subject,
    truth_of,
)
from pregel_dataflow.compiler.types import NONE, NOTHING, POISON, UNSET, Static, Union, Value, static, struct

_CONSTRUCTS = {
    "With": "`with` does not compile; open files and change settings before the run",
    "ClassDef": "a class within a function does not compile; define it outside",
    "TryStar": "`except*` does not compile; use `except`",
}


class Expressions(Operators):
    def __init__(self, memory: Memory, program: Any) -> None:
        super().__init__(memory, program)
        self._names: dict[Any, Value] = {}
        self._constants: dict[ast.expr, Value] = {}

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def visit(self, node: Any, *arguments: Any) -> Any:
        """Compiles a node. A refusal in the user's code becomes a diagnostic, and the pass goes on to find others."""
        frame = self.frame
        method = getattr(self, handler(node.__class__), self._refuse)
        before, frame.node = frame.node, node
        if not frame.definition.is_users:
            try:
                return method(node, *arguments) if arguments else method(node)
            finally:
                frame.node = before
        state = dict(self.variables), self.site, self.function, self.handlers
        if isinstance(node, ast.stmt):
            self.show_line()
        try:
            return method(node, *arguments)
        except Refusal as refusal:
            if refusal.args:
                self.diagnostics.append(Diagnostic(frame.definition.file, node.lineno, str(refusal)))
            self.variables, self.site, self.function, self.handlers = state
            self.frame, self.block = frame, self.function.new_block()
            for assigned in assigned_in([node]) if isinstance(node, ast.stmt) else ():
                self.variables.setdefault((frame.site, assigned), static(POISON.object))
            return static(POISON.object)
        finally:
            frame.node = before

    def _refuse(self, node: ast.AST) -> None:
        raise Refusal(_CONSTRUCTS.get(type(node).__name__) or f"`{ast.unparse(node):.40}` does not compile")

    def evaluate(self, node: ast.expr) -> Value:
        """Compiles an expression whose value the program may keep, so a generator is wrapped to run only once."""
        if self.frame.definition.is_users:
            return self.once(self.visit(node))
        return self._library_value(node)

    def _library_value(self, node: ast.expr) -> Value:
        """Compiles an expression of the library's. Most are names and constants, which need no `visit`."""
        if type(node) is ast.Name:
            return self.on_Name(node)
        if type(node) is ast.Constant:
            return self._constants.get(node) or self._constants.setdefault(node, self.on_Constant(node))
        return self.visit(node)  # type: ignore[no-any-return]

    def variable(self, name: str) -> Variable | None:
        frame: Frame | None = self.frame
        while frame and name not in frame.definition.locals:
            frame = frame.outer
        return (frame.site, name) if frame else None

    def is_outside_generator(self, variable: Variable) -> bool:
        """Whether a generator is being run eagerly, and the variable belongs to a frame outside it."""
        return self.ahead_from is not None and all(x.site != variable[0] for x in self.open_frames[self.ahead_from :])

    def on_Constant(self, node: Any) -> Value:
        if isinstance(node.value, frozenset):
            return self.from_outside((node.value, "a set"), lambda _, value=node.value: value)  # type: ignore[misc]
        return self.constant(node.value)

    def on_Name(self, node: ast.Name) -> Value:
        name, definition = node.id, self.frame.definition
        if variable := self.variable(name):
            if variable not in self.variables:
                self.changed |= variable not in self.memory.maybe_unset
                self.memory.maybe_unset.add(variable)
                self.fail()
            value = self.variables[variable]
            if self.ahead_from is not None and self.is_outside_generator(variable):
                self.note_read(self.memory.read_ahead, variable)
            if type(value.type) in (Union, Static) and UNSET in value.type.members:
                value = self.dispatch(value, lambda each: self.fail() if each.type == UNSET else each)
                self.variables[variable] = value
            return value
        function = definition.function
        if not definition.is_users and (known := self._names.get((function, name))):
            return known
        fetch = functools.partial(reads.outer_variable, function, name)
        if name in function.__code__.co_freevars:
            owner = id(function.__closure__[function.__code__.co_freevars.index(name)])  # type: ignore[index]
        elif name in function.__globals__ or hasattr(builtins, name):
            owner = id(function.__globals__)
        else:
            self.note((id(function.__globals__), name, "absent"), functools.partial(reads.has_global, function, name))
            return self.throw(NameError)  # type: ignore[no-any-return]
        if definition.is_users:
            return self.from_outside((owner, name), fetch)
        return self._names.setdefault((function, name), self.fixed(fetch(None)))

    def on_NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, value := self.evaluate(node.value))
        return value

    def on_Attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.evaluate(node.value), self.frame.definition.mangled(node.attr))

    def on_Subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def on_Slice(self, node: ast.Slice) -> Value:
        parts = [self.evaluate(part) if part else NOTHING for part in (node.lower, node.upper, node.step)]
        return self.folded(slice, *parts) or struct(HOOKS["Slice"], parts)

    def on_UnaryOp(self, node: ast.UnaryOp) -> Value:
        operand = self.evaluate(node.operand)
        return (
            self.negated(self.truth(operand))
            if isinstance(node.op, ast.Not)
            else self.unary(OPERATORS[type(node.op)], operand)
        )

    def on_BinOp(self, node: ast.BinOp, wide: bool = False) -> Value:
        """Compiles a binary operator. In `(a * x + b) % p` and the like, the product is widened beyond 64 bits."""
        reduces = isinstance(node.op, (ast.Mod, ast.BitAnd)) and self.frame.definition.is_users
        left, right = (
            self.visit(side, True) if isinstance(side, ast.BinOp) and inherits else self.evaluate(side)
            for side, inherits in ((node.left, wide or reduces), (node.right, wide))
        )
        if (
            wide
            and isinstance(node.op, (ast.Mult, ast.LShift))
            and right.type.python is int
            and not (left.is_known and right.is_known)
        ):
            left = self.widened(left)
        return self.binary(OPERATORS[type(node.op)], left, right)

    def on_BoolOp(self, node: ast.BoolOp) -> Value:
        end, stops_on = Join(), isinstance(node.op, ast.Or)

        def try_operand(value: Value) -> None:
            settled = functools.partial(self.jump, end, value)
            self.choose(self.truth(value), *((settled, lambda: None) if stops_on else (lambda: None, settled)))

        def all_operands() -> Value:
            for operand in node.values[:-1]:
                if is_test(operand):
                    self.branch(operand, yes := Join(), no := Join())
                    with suppress(Dead):
                        self.land(yes if stops_on else no)
                        self.jump(end, self.constant(stops_on))
                    self.land(no if stops_on else yes)
                else:
                    self.dispatch(self.evaluate(operand), try_operand)
            return self.evaluate(node.values[-1])

        self.arm(end, all_operands)
        return self.land(end)

    def on_Compare(self, node: ast.Compare) -> Value:
        def rest(left: Value, at: int) -> Value:
            test, operand = node.ops[at], node.comparators[at]
            searches = isinstance(test, (ast.In, ast.NotIn))
            if searches and at == len(node.ops) - 1 and isinstance(operand, (ast.List, ast.Set)):
                right = self.sequence(operand.elts)
            else:
                right = self.evaluate(operand)
            with self.at(operand):
                if searches or isinstance(test, (ast.Is, ast.IsNot)):
                    result = self.contains(right, left) if searches else self.identical(left, right)
                    result = self.negated(result) if isinstance(test, (ast.NotIn, ast.IsNot)) else result
                else:
                    result = self.binary(OPERATORS[type(test)], left, right)
            if at == len(node.ops) - 1:
                return result
            return self.choose(self.truth(result), lambda: rest(right, at + 1), lambda: result)

        return rest(self.evaluate(node.left), 0)

    def on_IfExp(self, node: ast.IfExp) -> Value:
        self.branch(node.test, yes := Join(), no := Join())
        return self.branches((yes, lambda: self.evaluate(node.body)), (no, lambda: self.evaluate(node.orelse)))

    def branch(self, test: ast.expr, yes: Join, no: Join) -> None:
        """Jumps to `yes` or `no`. If the test asks about a variable's class, the variable's type is narrowed there."""
        with suppress(Dead):
            if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                self.branch(test.operand, no, yes)
            elif isinstance(test, ast.BoolOp):
                for operand in test.values[:-1]:
                    onward = Join()
                    self.branch(operand, *((yes, onward) if isinstance(test.op, ast.Or) else (onward, no)))
                    self.land(onward)
                self.branch(test.values[-1], yes, no)
            else:
                self.narrowing(subject(test), lambda: self.fork(self.visit(truth_of(test)), yes, no))

    def narrowing(self, name: str | None, action: Callable[[], None]) -> None:
        """Runs an action that ends in jumps, once for each type that the named variable may have."""
        variable = self.variable(name) if name else None
        if variable not in self.variables or not isinstance(self.variables[variable].type, Union):
            return action()
        for member in self.members_of(self.variables[variable]):
            self.variables[variable] = member
            with suppress(Dead), self.at(member.type.family):
                action()
        return None

    def on_Truth(self, node: Any) -> Value:
        return self.truth(self.evaluate(node.value))

    def sequence(self, nodes: Sequence[ast.expr]) -> Value:
        """Returns a tuple of the nodes' values. Starred nodes are unpacked into it."""
        pieces = [(self._starred(x), True) if isinstance(x, ast.Starred) else (self.evaluate(x), False) for x in nodes]
        runs = [self.parts_of(value) if starred else (value,) for value, starred in pieces]
        if all(run is not None for run in runs):
            return struct(tuple, [part for run in runs for part in run or ()])
        return self.library(
            "concatenated", struct(tuple, [x if starred else struct(tuple, [x]) for x, starred in pieces])
        )

    def _starred(self, node: ast.Starred) -> Value:
        """Compiles what `*` unpacks. A record that may be None, such as an input row, keeps its number of fields."""
        return self.dispatch(self.visit(node.value), lambda x: self.throw(TypeError) if x.type == NONE else x)

    def on_Tuple(self, node: ast.Tuple) -> Value:
        return self.sequence(node.elts)

    def on_List(self, node: ast.List) -> Value:
        return self.call(static(list), [self.sequence(node.elts)])

    def on_Set(self, node: ast.Set) -> Value:
        made = self.call(static(set), [])
        if len(node.elts) > 2 and all(map(is_literal, node.elts)):  # Python makes a frozenset of these first
            self.call_method(made, "update", self.call(static(frozenset), [self.sequence(node.elts)]))
            return made
        for item in node.elts:
            method, given = ("update", item.value) if isinstance(item, ast.Starred) else ("add", item)
            with self.at(item):
                self.call_method(made, method, self.evaluate(given))
        return made

    def on_Dict(self, node: ast.Dict) -> Value:
        made = self.call(static(dict), [])
        for key, value in zip(node.keys, node.values, strict=True):
            with self.at(value):
                given = [self.evaluate(each) for each in (key, value) if each]
                self.call_method(made, "__setitem__" if key else "update", *given)
        return made

    def on_JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = [self.evaluate(part) for part in node.values]
        return self.folded(lambda *texts: "".join(texts), *parts) or self.library("joined", struct(tuple, parts))

    def on_FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.evaluate(node.value)
        if node.conversion >= 0:
            value = self.call(static({"s": str, "r": repr, "a": ascii}[chr(node.conversion)]), [value])
        return self.call(
            static(format), [value, self.evaluate(node.format_spec) if node.format_spec else self.constant("")]
        )

    def on_Lambda(self, node: Node) -> Value:
        frame, given = self.frame, node.args
        if given.kwarg:
            raise Refusal("a `**` parameter does not compile; name the parameters")
        defaults = [*zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1], strict=False)][::-1]
        defaults += [(name, value) for name, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value]
        for name, value in defaults:
            self.variables[frame.site, default_name(node, name.arg)] = self.evaluate(value)
        closure = self.memory.closures.setdefault(
            (frame.site, node), Closure(Definition(node, frame.definition.function), None)
        )
        closure.frame = frame if defaults or any(map(self.variable, free_names(node))) else None
        return static(closure)

    def on_GeneratorExp(self, node: Any) -> Value:
        return self.call(self.on_Lambda(as_function(node)), [self.visit(node.generators[0].iter)])

    def on_ListComp(self, node: ast.ListComp) -> Value:
        return self.call(static(list), [self.on_GeneratorExp(node)])

    def on_SetComp(self, node: ast.SetComp) -> Value:
        return self.call(static(set), [self.on_GeneratorExp(node)])

    def on_DictComp(self, node: ast.DictComp) -> Value:
        return self.call(static(dict), [self.on_GeneratorExp(node)])

    def on_Yield(self, node: ast.Yield) -> Value:
        assert self.frame.on_yield
        self.frame.on_yield(self.evaluate(node.value) if node.value else NOTHING)
        return NOTHING

    def on_YieldFrom(self, node: ast.YieldFrom) -> Value:
        assert self.frame.on_yield
        self.iterate(self.visit(node.value), self.frame.on_yield)
        return NOTHING

    def on_Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            owner, name = self.evaluate(node.func.value), self.frame.definition.mangled(node.func.attr)
            self.effects += self.frame.definition.is_users and is_action(name)
            if isinstance(owner.type, Union) or owner.is_poison:
                given = self._arguments(node)
                return self.dispatch(owner, lambda each: self._call_on(each, name, self.attribute(each, name), *given))
            return self._call_on(owner, name, self.attribute(owner, name), *self._arguments(node))
        callee = self.evaluate(node.func)
        if callee.known is super and not node.args:
            frame = self.frame
            first = self.variables[
                frame.site, (frame.definition.node.args.posonlyargs + frame.definition.node.args.args)[0].arg
            ]
            return struct(Super, [self.on_Name(ast.Name("__class__")), first])
        if callee.known is len and (inner := set_operation_in(node)):
            operation = static(python_operator(OPERATORS[type(inner.op)]))
            return self.library("length_of_result", operation, self.evaluate(inner.left), self.evaluate(inner.right))
        return self.call(callee, *self._arguments(node))

    def _call_on(self, owner: Value, name: str, callee: Value, given: list[Value], named: dict[str, Value]) -> Value:
        """Calls a method. If the library's version does not take these arguments, a pure method runs in Python."""
        ours = callee.type.cls is Bound and isinstance(callee.parts[0].known, FunctionType) and is_ours(owner.type.cls)
        if ours and self.frame.definition.is_users and not takes(callee.parts[0].known, [owner, *given], named):
            method = getattr(owner.parts[1].known if owner.type.cls is HOOKS["Handle"] else owner.type.python, name, 0)
            if is_pure(method):
                return self.call(static(HOOKS["through_python"]), [static(method), owner, *given], named)
        return self.call(callee, given, named)

    def _arguments(self, node: ast.Call) -> tuple[list[Value], dict[str, Value]]:
        starred = first_starred(node)
        visit = self.visit if self.frame.definition.is_users else self._library_value
        arguments = list(map(visit, node.args[:starred]))
        if starred < len(node.args):
            rest = self.sequence(node.args[starred:])
            arguments += rest.parts if rest.is_tuple else [struct(Spread, [rest])]
        named = [pair for keyword in node.keywords for pair in self._keywords(keyword)]
        if len(dict(named)) < len(named):
            self.throw(TypeError)
        return arguments, dict(named)

    def _keywords(self, keyword: ast.keyword) -> list[tuple[str, Value]]:
        """Returns the arguments that a keyword passes. `**` compiles only for the fields of a record."""
        if keyword.arg:
            return [(keyword.arg, self.evaluate(keyword.value))]
        pairs = None
        match keyword.value:
            case ast.Call(ast.Attribute(record, "_asdict"), [], []):
                pairs = self.library("items_of_named_tuple", self.evaluate(record))
            case ast.Call(function, [record], []) if self.evaluate(function).known is dataclasses.asdict:
                pairs = self.library("items_of_dataclass", self.evaluate(record))
        if not (pairs and pairs.is_tuple and all(pair.parts[0].is_known for pair in pairs.parts)):
            raise Refusal("`**` in a call does not compile; name the arguments")
        return [(pair.parts[0].known, pair.parts[1]) for pair in pairs.parts]
