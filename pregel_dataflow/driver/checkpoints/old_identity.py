"""The identity of a program as checkpoints of formats 1 and 2 recorded it, by which those are recognised.

Those checkpoints hold these digests, so nothing here may change. They say less about the code than format 3 does.
"""

from __future__ import annotations

import ast
import copy
import hashlib
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from pregel_dataflow.model import code
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import GAS_METHODS, Spec, parameters_of

_USED_BY_THE_COMPILER = {"llvmlite", "cloudpickle", "platformdirs"}
_CALLED_BY_THE_ENGINE = (
    "master",
    "on_competing_additions",
    "on_existing_vertex",
    "on_missing_source",
    "on_missing_target",
)


def of_program(spec: Spec) -> dict[str, list[str]]:
    program, identity = spec.program, {}
    settings = {name: getattr(program, name) for name in ("direction", "missing_source", "missing_target")}
    for name, value in (settings | parameters_of(program)).items():
        identity[f"parameter {name!r}"] = [_brief(value)]
    return identity | dict(_users_code(spec))


def _users_code(spec: Spec) -> Iterator[tuple[str, list[str]]]:
    """Yields the identity of the user's code. Ours is left out, so that a later release can resume."""
    program = spec.program
    names = ["compute", *(GAS_METHODS if spec.gas else ()), *["initial_value"] * overrides(program, "initial_value")]
    combines = [getattr(spec.combine, "__func__", spec.combine), *(x.combine for x in spec.aggregators.values())]
    at_vertices = _reachable(program, [*(getattr(type(program), name) for name in names), *combines])
    roots = [*at_vertices, *(getattr(type(program), name) for name in _CALLED_BY_THE_ENGINE)]
    functions = [
        function
        for function in _reachable(program, roots)
        if not Path(function.__code__.co_filename).is_relative_to(code.PACKAGE_ROOT)
    ]
    if {function.__module__.partition(".")[0] for function in functions} - _USED_BY_THE_COMPILER == {"pyarrow"}:
        return  # a built-in algorithm, and what it calls
    yield "the program's code", _spellings(functions)
    for function in functions:
        read = code.attributes_read(type(program), code.names_in(function))
        read = {name: value for name, value in read.items() if name not in ("aggregators", *parameters_of(program))}
        for name, value in (read | _values_read(function)).items():
            if not isinstance(value, ModuleType) and not code.as_function(value):
                yield f"{name} in {function.__name__}", [_brief(value)]
    if lambdas := [code.code_key(each.__code__) for each in functions if each.__name__ == "<lambda>"]:
        # a lambda's source is its whole line, so this uses bytecode
        yield "the program's lambdas", [digest(repr(lambdas))]
    for cls in spec.classes:
        if not isinstance(program, cls) and (methods := [*filter(None, map(code.as_function, vars(cls).values()))]):
            yield f"class {cls.__qualname__}", _spellings([each for each in methods if each.__name__[:2] != "__"])


def _closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}


def _module_members(module: ModuleType, names: Iterable[str]) -> dict[str, Any]:
    return {name: vars(module)[name] for name in names if name in vars(module)}


def _reachable(owner: object, roots: Iterable[Any]) -> list[FunctionType]:
    """The functions in `roots`, and all the functions and methods of `owner` that they may call."""
    found: dict[Any, None] = {}

    def visit(value: Any, names: list[str], modules: tuple[ModuleType, ...] = ()) -> None:
        if code.is_users_module(value) and value not in modules:
            for member in _module_members(value, names).values():
                visit(member, names, (*modules, value))
        elif (function := code.as_function(value)) and function not in found:
            found[function] = None
            names = code.names_in(function)
            for read in (code.globals_read(function), _closure_of(function), code.attributes_read(owner, names)):
                for member in read.values():
                    visit(member, names)

    for root in roots:
        visit(root, [])
    return list(found)


def _values_read(function: FunctionType) -> dict[str, Any]:
    """All that a function takes from outside, by name: globals, its closure, defaults and members of users' modules."""
    found = code.globals_read(function) | _closure_of(function) | (function.__kwdefaults__ or {})
    found |= {f"default {at + 1}": value for at, value in enumerate(function.__defaults__ or ())}
    modules = {value: name for name, value in found.items() if code.is_users_module(value)}
    for module in (pending := list(modules)):
        for name, member in _module_members(module, code.names_in(function)).items():
            found[f"{modules[module]}.{name}"] = member
            if code.is_users_module(member) and member not in modules:
                modules[member] = f"{modules[module]}.{name}"
                pending.append(member)
    return found


def _spellings(functions: list[FunctionType]) -> list[str]:
    """Returns digests of the bytecode and of the source. Only the source stays the same under another Python."""
    bytecode = digest(repr([code.code_key(function.__code__) for function in functions]))
    try:
        sources = [ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(each.__code__)))) for each in functions]
    except (OSError, SyntaxError):
        return [bytecode]
    return [bytecode, digest("\n".join(sources))]


def _brief(value: Any) -> str:
    text = spelled(value)
    return text if len(text) <= 60 else digest(text)


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def spelled(value: Any, within: tuple[int, ...] = ()) -> str:
    """Returns a text like `repr`'s, but never abbreviated, and the same in every process."""
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, (np.ndarray, np.generic)):
        return spelled(value.tolist(), within)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(spelled(pair, within) for pair in value.items())) + "}"
    if isinstance(value, (set, frozenset)):
        return "{" + ", ".join(sorted(spelled(item, within) for item in value)) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(spelled(item, within) for item in value) + "]"
    if isinstance(value, (type, FunctionType, ModuleType)):
        return value.__name__
    if hasattr(value, "__dict__") and not isinstance(value, Enum) and not code.is_users_class(type(value)):
        try:  # a library's object is identified by what it would pickle
            return spelled(value.__reduce_ex__(4), within)
        except Exception:
            return type(value).__name__
    if isinstance(value, Iterator):
        return spelled(list(copy.copy(value)), within) if hasattr(value, "__length_hint__") else "an iterator"
    if hasattr(value, "__dict__") and not isinstance(value, Enum):
        return type(value).__name__ + spelled(vars(value), within)
    return re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))
