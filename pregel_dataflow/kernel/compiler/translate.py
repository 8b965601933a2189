"""Copies a user's functions into ones that Numba can compile, leaving the originals as they are."""

from __future__ import annotations

import ast
import dis
import inspect
import textwrap
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from pregel_dataflow.kernel.compiler.pipeline import guarded, trusted
from pregel_dataflow.kernel.compiler.substitutes import BUILTINS
from pregel_dataflow.kernel.native.plan import Obstacle, constant_key
from pregel_dataflow.model import code

_EXHAUSTING = ("sum", "min", "max", "sorted", "list", "set")
_STOPPING = ("any", "all")


def definition_of(function: FunctionType) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


class Unusable:
    """Stands in for a global that the cache key cannot cover. Numba refuses it if it is really read."""


class Translator:
    def __init__(self) -> None:
        self._done: dict[FunctionType, Any] = {}

    def function(self, original: FunctionType) -> Any:
        if original not in self._done:
            body, scope = _without_generators(original), dict(BUILTINS)
            cells = {name: CellType() for name in body.co_freevars}
            copy = FunctionType(body, scope, original.__name__, original.__defaults__, tuple(cells.values()))
            copy.__kwdefaults__, copy.__module__ = original.__kwdefaults__, original.__module__
            self._done[original] = guarded(copy)
            names, closure = code.names_in(original), code.closure_of(original)
            scope |= {name: self._value(value, names) for name, value in code.globals_read(original).items()}
            scope["__name__"] = original.__module__
            for name, cell in cells.items():
                cell.cell_contents = self._value(closure[name], names)
        return self._done[original]

    def _value(self, value: Any, names: list[str], within: tuple[ModuleType, ...] = ()) -> Any:
        if function := code.as_function(value):
            return self.function(function)
        if code.is_users_module(value) and value not in within:
            module = ModuleType(value.__name__)
            for name, member in code.module_members(value, names).items():
                setattr(module, name, self._value(member, names, (*within, value)))
            return module
        if constant_key(value) is None:
            return type(type(value).__name__, (Unusable,), {})()
        if isinstance(value, type) and getattr(value, "_field_defaults", None):
            return _with_defaults(value)
        return BUILTINS.get(value.__name__, value) if getattr(value, "__module__", "") == "builtins" else value


def _with_defaults(cls: Any) -> Any:
    """Numba would make a shorter tuple when a field is left out."""
    fields = ", ".join(cls._fields)
    make = eval(f"lambda {fields}: _cls({fields})", {"_cls": cls, "__name__": __name__})
    make.__defaults__ = cls.__new__.__defaults__
    return trusted(make)


def refuse_handlers(function: FunctionType) -> None:
    """Compiled code raises in places where Python does not, so nothing may catch that."""
    for unit in code.code_objects(function.__code__):
        for step in dis.get_instructions(unit):
            if step.opname == "PUSH_EXC_INFO":
                lines = [line for start, _, line in unit.co_lines() if line and start <= step.offset]
                raise Obstacle(f"{unit.co_filename}, line {lines[-1]}: try and with do not compile")


class _ListsForGenerators(ast.NodeTransformer):
    """Rewrites `sum(x for ...)` and the like, where evaluating all items at once changes nothing."""

    def visit_Call(self, call: ast.Call) -> ast.Call:
        self.generic_visit(call)
        name, first = getattr(call.func, "id", None), call.args[0] if call.args else None
        if isinstance(first, ast.GeneratorExp):
            has_calls = any(isinstance(node, ast.Call) for node in ast.walk(first))
            if name in _EXHAUSTING or (name in _STOPPING and not has_calls):
                call.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        return call


def _without_generators(function: FunctionType) -> CodeType:
    original = function.__code__
    refuse_handlers(function)
    for unit in code.code_objects(original):
        for name, line in code.unset_reads(unit):  # Numba would read a zero
            raise Obstacle(f"{unit.co_filename}, line {line}: {name} may be read before it is set")
    if all(unit.co_name != "<genexpr>" for unit in code.code_objects(original)):
        return original
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(original))).body
        ast.increment_lineno(definition, original.co_firstlineno - 1)
        # The file may have changed since it was imported.
        if _shape(_compiled(definition, original)) == _shape(original):
            return _compiled(_ListsForGenerators().visit(definition), original)
    except (OSError, SyntaxError, ValueError, StopIteration):
        pass
    raise Obstacle(f"{definition_of(function)}: without its source, a generator expression does not compile")


def _compiled(definition: ast.stmt, original: CodeType) -> CodeType:
    module: Any = ast.parse(f"def enclosing({', '.join(original.co_freevars)}): pass")
    module.body[0].body = [definition]
    units = code.code_objects(compile(module, original.co_filename, "exec", dont_inherit=True))
    return next(unit for unit in units if unit.co_name == original.co_name)


def _shape(function: CodeType) -> list[Any]:
    """The instructions, but for how a method of an imported module is loaded, which depends on the file."""
    loose = {"LOAD_METHOD": "LOAD_ATTR"}
    return [
        (
            loose.get(step.opname, step.opname),
            None
            if isinstance(step.argval, CodeType) or "JUMP" in step.opname or step.opname == "FOR_ITER"
            else repr(step.argval),
        )
        for unit in code.code_objects(function)
        for step in dis.get_instructions(unit)
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG")
    ]
