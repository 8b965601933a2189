"""Walks the Python code that a program's vertices can reach."""

from __future__ import annotations

import copy
import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
PACKAGE_ROOT = Path(__file__).parents[1]


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the lambdas, comprehensions and functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    """Decoding is slow, and each run of each phase walks the same functions."""
    return tuple(dis.get_instructions(code))


def code_key(unit: CodeType) -> Any:
    """What code does, without where it stands."""
    constants = [
        code_key(c) if isinstance(c, CodeType) else sorted(map(repr, c)) if isinstance(c, frozenset) else repr(c)
        for c in unit.co_consts
    ]
    shape = unit.co_argcount, unit.co_kwonlyargcount, unit.co_flags, unit.co_exceptiontable
    return unit.co_code, constants, unit.co_names, unit.co_varnames, unit.co_freevars, unit.co_cellvars, shape


def names_in(function: FunctionType) -> list[str]:
    """All global and attribute names that a function mentions."""
    return sorted({name for code in code_objects(function.__code__) for name in code.co_names})


def may_assign(function: FunctionType, attribute: str) -> bool:
    steps = (step for code in code_objects(function.__code__) for step in instructions(code))
    return "setattr" in names_in(function) or any(x.opname == "STORE_ATTR" and x.argval == attribute for x in steps)


def is_library(module_name: str | None, file: str | None) -> bool:
    """Whether code belongs to Python, NumPy or Numba, which the compiler knows without reading it."""
    if (module_name or "").partition(".")[0] in ("numpy", "numba") or file is None:
        return True
    return file.startswith(("<frozen", _STANDARD_LIBRARY)) and "-packages" not in file


def is_users_file(file: str) -> bool:
    path = Path(file)
    if path.is_relative_to(PACKAGE_ROOT):
        return path.is_relative_to(PACKAGE_ROOT / "algorithms")
    return not is_library(None, file) and not {"numpy", "numba", "pyarrow"} & set(path.parts)


def as_function(value: Any) -> FunctionType | None:
    """The user's function in a value, from under staticmethod, property, functools.cache or numba.njit."""
    if isinstance(value, (staticmethod, classmethod)):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    elif isinstance(value, functools.cached_property):
        value = value.func
    elif isinstance(value, functools._lru_cache_wrapper):
        value = value.__wrapped__
    elif type(value).__name__ == "CPUDispatcher":
        value = value.py_func
    if isinstance(value, FunctionType) and not is_library(value.__module__, value.__code__.co_filename):
        return value
    return None


def is_users_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not is_library(value.__name__, vars(value).get("__file__"))


def globals_read(function: FunctionType) -> dict[str, Any]:
    names = {
        instruction.argval
        for code in code_objects(function.__code__)
        for instruction in instructions(code)
        if instruction.opname == "LOAD_GLOBAL"
    }
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}


def module_members(module: ModuleType, names: Iterable[str]) -> dict[str, Any]:
    return {name: vars(module)[name] for name in names if name in vars(module)}


def attributes_read(owner: object, names: Iterable[str]) -> dict[str, Any]:
    """The attributes of `owner` with these names, unevaluated."""
    missing = object()
    found = {name: inspect.getattr_static(owner, name, missing) for name in sorted(names)}
    # A dataclass with slots keeps its fields behind descriptors.
    return {
        name: getattr(owner, name) if inspect.ismemberdescriptor(value) else value
        for name, value in found.items()
        if value is not missing and not name.startswith("__")
    }


def reachable(owner: object, roots: Iterable[Any]) -> list[FunctionType]:
    """The functions in `roots`, and all the functions and methods of `owner` that they may call."""
    found: dict[Any, None] = {}

    def visit(value: Any, names: list[str], modules: tuple[ModuleType, ...] = ()) -> None:
        if is_users_module(value) and value not in modules:
            for member in module_members(value, names).values():
                visit(member, names, (*modules, value))
        elif (function := as_function(value)) and function not in found:
            found[function] = None
            names = names_in(function)
            for read in (globals_read(function), closure_of(function), attributes_read(owner, names)):
                for member in read.values():
                    visit(member, names)

    for root in roots:
        visit(root, [])
    return list(found)


def values_read(function: FunctionType) -> dict[str, Any]:
    """All that a function takes from outside, by name: globals, its closure, defaults and members of users' modules."""
    found = globals_read(function) | closure_of(function) | (function.__kwdefaults__ or {})
    found |= {f"default {at + 1}": value for at, value in enumerate(function.__defaults__ or ())}
    modules = {value: name for name, value in found.items() if is_users_module(value)}
    for module in (pending := list(modules)):
        for name, member in module_members(module, names_in(function)).items():
            found[f"{modules[module]}.{name}"] = member
            if is_users_module(member) and member not in modules:
                modules[member] = f"{modules[module]}.{name}"
                pending.append(member)
    return found


def snapshot(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """A function as it is now, for a later call. By then its variables may hold something else, as in a loop."""
    seen = {} if seen is None else seen
    if id(value) in seen:
        return seen[id(value)]
    if (
        isinstance(value, (list, dict, set))
        or is_users_class(type(value))
        or type(value).__name__ in ("ndarray", "partial")
    ):
        return copy.copy(value)
    if not isinstance(value, FunctionType) or not as_function(value):
        return value
    cells = tuple(CellType() for _ in value.__closure__ or ())
    made = seen[id(value)] = FunctionType(
        value.__code__, dict(value.__globals__), value.__name__, value.__defaults__, cells
    )
    made.__kwdefaults__, made.__qualname__, made.__module__ = value.__kwdefaults__, value.__qualname__, value.__module__
    made.__globals__.update(
        {name: snapshot(x, seen) for name, x in globals_read(value).items() if name in value.__globals__}
    )
    held = closure_of(value)
    for name, cell in zip(value.__code__.co_freevars, cells, strict=True):
        if name in held:
            cell.cell_contents = snapshot(held[name], seen)
    return made


def users_classes(values: Iterable[Any]) -> list[type]:
    """The user's classes among some values, as their types, or within reach of their code."""
    seen: dict[int, Any] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        value = as_function(value) or (value if isinstance(value, type) else type(value))
        if id(value) not in seen and (isinstance(value, FunctionType) or is_users_class(value)):
            seen[id(value)] = value
            pending += (
                [*vars(value).values(), *value.__bases__] if isinstance(value, type) else values_read(value).values()
            )
    return [value for value in seen.values() if isinstance(value, type)]


def is_users_class(cls: type) -> bool:
    """One of a script, a notebook or a loose module. Those of installed packages are found by import."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file is None:
        return cls.__module__ not in sys.builtin_module_names
    return (
        not is_library(cls.__module__, file) and "-packages" not in file and not Path(file).is_relative_to(PACKAGE_ROOT)
    )


def is_library_class(cls: type) -> bool:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return cls.__module__ in sys.builtin_module_names if file is None else is_library(cls.__module__, file)


def literal_first_arguments(function: FunctionType, methods: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The text and place of each call like `x.method("text", ...)`."""
    for code in code_objects(function.__code__):
        steps = instructions(code)
        for method, argument, following in zip(steps, steps[1:], steps[2:], strict=False):
            is_call = method.opname in ("LOAD_METHOD", "LOAD_ATTR") and method.argval in methods
            if not is_call or argument.opname != "LOAD_CONST" or not isinstance(argument.argval, str):
                continue
            # The text may only begin the argument, as in "a" + b. A comma or the call's end follows a whole one.
            later = steps[steps.index(following) :]
            if not any(_may_extend_text(step) for step in _until_call(later)):
                line = argument.positions.lineno if argument.positions else code.co_firstlineno
                yield argument.argval, f"{code.co_filename}, line {line}"


def _until_call(steps: Iterable[dis.Instruction]) -> Iterator[dis.Instruction]:
    for step in steps:
        if step.opname == "POP_TOP" or step.opname.startswith(("STORE_", "RETURN_")):
            return
        yield step


def _may_extend_text(step: dis.Instruction) -> bool:
    return step.opname == "BUILD_STRING" or step.argrepr in ("+", "%") or step.argval in ("format", "join")
