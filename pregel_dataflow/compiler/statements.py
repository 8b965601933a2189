"""Compiles statements."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pregel_dataflow.compiler.expressions import Expressions
from pregel_dataflow.compiler.objects import Generator
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.source import assigned_in
from pregel_dataflow.compiler.state import Dead, Join, Refusal
from pregel_dataflow.compiler.syntax import OPERATORS
from pregel_dataflow.compiler.types import NOTHING, UNKNOWN, UNSET, Value, has_changeable, static, struct


class Statements(Expressions):
    def execute(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            if (variable := self.variable(target.id)) is None:
                raise Refusal(
                    f"assigning to the global {target.id} does not compile; keep state in a value or an aggregator"
                )
            self.effects += self.is_outside_generator(variable)
            self.note_change(variable in self.memory.read_ahead)
            self.variables[variable] = value
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), self.frame.definition.mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            self._set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        else:
            assert isinstance(target, (ast.Tuple, ast.List))
            star = next((at for at, each in enumerate(target.elts) if isinstance(each, ast.Starred)), None)
            parts = self.dispatch(value, lambda each: self.unpacked(each, len(target.elts), star)).parts
            for each, part in zip(target.elts, parts, strict=True):
                with self.at(each):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, part)

    def _set_item(self, container: Value, key: Value, value: Value) -> None:
        self.effects += self.frame.definition.is_users
        self.special(container, "__setitem__", "assigning to an item of {}", key, value)

    def unpacked(self, value: Value, count: int, star: int | None) -> Value:
        """Unpacks the value into a tuple of `count` items. The item at `star` is a list of the rest."""
        before, after = (count, 0) if star is None else (star, count - star - 1)
        if (parts := self.parts_of(value)) is not None:
            if len(parts) < before + after or (star is None and len(parts) > count):
                self.throw(ValueError)
            end = len(parts) - after
            rest = [] if star is None else [self.call(static(list), [struct(tuple, parts[before:end])])]
            return struct(tuple, [*parts[:before], *rest, *parts[end:]])
        items = self.library("counted", value, self.constant(before + after), self.constant(star is None))
        rest = [] if star is None else [self.item(items, self.constant(slice(before, -after or None)))]
        ends = [self.item(items, self.constant(at)) for at in (*range(before), *range(-after, 0))]
        return struct(tuple, [*ends[:before], *rest, *ends[before:]])

    def on_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.visit(node.value)

    def on_Pass(self, node: ast.stmt) -> None:
        pass

    on_Nonlocal = on_Global = on_Pass

    def on_Assign(self, node: ast.Assign) -> None:
        unpacks = len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple)
        value = self.visit(node.value) if unpacks else self.evaluate(node.value)
        if unpacks and value.type.cls is Generator and value.parts[0].known is HOOKS["zipped"]:
            value = self.library("columns_of", value, *value.parts[1].parts)
        for target in node.targets:
            self.assign(target, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Value) -> Value:
            self.effects += self.frame.definition.is_users and has_changeable(old.type)
            return self.binary(OPERATORS[type(node.op)], old, self.evaluate(node.value), in_place=True)

        target = node.target
        if isinstance(target, ast.Name):
            self.assign(target, updated(self.on_Name(target)))
        elif isinstance(target, ast.Attribute):
            owner, name = self.evaluate(target.value), self.frame.definition.mangled(target.attr)
            self.set_attribute(owner, name, updated(self.attribute(owner, name)))
        else:
            container, key = self.evaluate(target.value), self.evaluate(target.slice)
            self._set_item(container, key, updated(self.item(container, key)))

    def on_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.special(self.evaluate(target.value), "__delitem__", "`del` in {}", self.evaluate(target.slice))
            elif isinstance(target, ast.Name) and (variable := self.variable(target.id)):
                self.on_Name(target)
                self.variables[variable] = static(UNSET.object)
            else:
                raise Refusal("`del` of an attribute or a global does not compile; set it to None")

    def on_Return(self, node: ast.Return) -> None:
        self.jump(self.frame.returns, self.visit(node.value) if node.value else NOTHING)

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.on_Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.evaluate(decorator), [function])
        self.assign(ast.Name(node.name), function)

    def on_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self._imported(alias.name), alias.name.partition(".")[0]
            self.assign(ast.Name(alias.asname or top), module if alias.asname else self._imported(top))

    def on_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._imported("." * node.level + (node.module or ""))
        for alias in node.names:
            self.assign(ast.Name(alias.asname or alias.name), self.attribute(module, alias.name))

    def _imported(self, name: str) -> Value:
        try:
            return static(importlib.import_module(name, self.frame.definition.function.__globals__.get("__package__")))
        except ImportError:
            raise Refusal(f"{name} cannot be imported where the run starts; install it there too") from None

    def on_If(self, node: ast.If) -> None:
        self.branch(node.test, yes := Join(), no := Join())
        self.branches((yes, lambda: self.execute(node.body)), (no, lambda: self.execute(node.orelse)))

    def on_Assert(self, node: ast.Assert) -> None:
        self.branch(node.test, yes := Join(), no := Join())
        self.branches((yes, lambda: None), (no, lambda: self.throw(AssertionError)))

    def on_Raise(self, node: ast.Raise) -> None:
        """Compiles `raise`. The interpreter builds an uncaught error itself, so its arguments need not compile."""
        error = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        cls = self.evaluate(error).known if self.handlers and isinstance(error, (ast.Name, ast.Attribute)) else None
        if (
            not isinstance(cls, type)
            or inspect.isfunction(cls.__init__)  # type: ignore[misc]
            or node.cause
            or getattr(node.exc, "keywords", 0)  # type: ignore[arg-type]
        ):
            self.fail("a handler catches an exception that only Python can make" if self.handlers else None)
        elif any(issubclass(cls, classes) for classes, _ in self.handlers):
            self.sequence(getattr(node.exc, "args", []))
        self.throw(cls)  # type: ignore[arg-type]

    def on_With(self, node: ast.With) -> None:
        call: Any = node.items[0].context_expr
        manager = isinstance(call, ast.Call) and len(node.items) == 1 and self.evaluate(call.func).known
        if manager is np.errstate and all(self.evaluate(each.value).known == "ignore" for each in call.keywords):
            self.execute(node.body)
        elif manager is suppress and call.args:
            handler = ast.ExceptHandler(ast.copy_location(ast.Tuple(call.args, ast.Load()), node), None, [])
            self.on_Try(ast.Try(node.body, [handler], [], []))
        else:
            self._refuse(node)

    def on_Try(self, node: ast.Try) -> None:
        if node.finalbody:
            raise Refusal("`finally` does not compile; put its statements after the `try`")
        handlers = [(self.evaluate(each.type).known if each.type else BaseException, Join()) for each in node.handlers]
        if any(classes is UNKNOWN for classes, _ in handlers):
            raise Refusal("the class after `except` does not compile if it is computed; write it out")
        outer, end = self.handlers, Join()

        def attempt() -> None:
            self.handlers = [*outer, *reversed(handlers)]
            try:
                self.execute(node.body)
            finally:
                self.handlers = outer
            self.execute(node.orelse)

        self.arm(end, attempt)
        for handler, (_, start) in zip(node.handlers, handlers, strict=True):
            with suppress(Dead):
                self.land(start)
                if handler.name:
                    self.assign(ast.Name(handler.name), static(UNSET.object))  # reading it is left to the interpreter
                self.arm(end, functools.partial(self.execute, handler.body))
        self.land(end)

    def on_Break(self, node: ast.Break) -> None:
        self.jump(self.frame.loops[-1][0])

    def on_Continue(self, node: ast.Continue) -> None:
        self.jump(self.frame.loops[-1][1])

    def _turn(self, body: Sequence[ast.stmt], end: Join) -> None:
        frame, onward = self.frame, Join()
        frame.loops.append((end, onward))
        assigned = self.assigned
        self.assigned = [] if frame.on_yield is None else assigned
        try:
            self.arm(onward, lambda: self.execute(body))
        finally:
            frame.loops.pop()
            self.assigned = assigned
        self.land(onward)

    def on_While(self, node: ast.While) -> None:
        end, done = Join(), Join()

        def turn() -> None:
            self.branch(node.test, yes := Join(), done)
            self.land(yes)
            if self.frame.definition.is_users:
                self.library("tick", self.constant(1))
            self._turn(node.body, end)

        self.loop([*filter(None, map(self.variable, _assigned(node)))], turn)
        with suppress(Dead):
            self.land(done)
            self.arm(end, lambda: self.execute(node.orelse))
        self.land(end)

    def on_For(self, node: ast.For) -> None:
        end, iterable = Join(), self.visit(node.iter)

        def turn(item: Value) -> None:
            self.assign(node.target, item)
            self._turn(node.body, end)

        def whole() -> None:
            if iterable.is_poison:
                for name in assigned_in([node.target]):
                    self.assign(ast.Name(name), iterable)
                self.choose(iterable, lambda: self._turn(node.body, end), lambda: None)
            else:
                outer, self.assigned = (
                    self.assigned,
                    [*self.assigned, *filter(None, map(self.variable, _assigned(node)))],
                )
                try:
                    self.iterate(iterable, turn)
                finally:
                    self.assigned = outer
            self.execute(node.orelse)

        self.arm(end, whole)
        self.land(end)

    def on_Jumps(self, node: Any) -> None:
        """Compiles a block of decompiled statements and labels, in which all jumps go forward. See `bytecode.py`."""
        labels, alive = self.frame.labels, True
        labels.update({each.label: Join() for each in node.body if type(each).__name__ == "Label"})
        for statement in node.body:
            try:
                if type(statement).__name__ == "Label":
                    if alive:
                        self.arm(labels[statement.label], lambda: None)
                    alive = True
                    self.land(labels[statement.label])
                elif alive:
                    self.visit(statement)
            except Dead:
                alive = False
        if not alive:
            raise Dead

    def on_Goto(self, node: Any) -> None:
        self.jump(self.frame.labels[node.label])


@functools.lru_cache(4096)
def _assigned(loop: ast.stmt) -> list[str]:
    return assigned_in([loop])
