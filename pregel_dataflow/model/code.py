"""Inspects single functions and classes: who owns their code, and what their bytecode mentions."""

from __future__ import annotations

import dis
import functools
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
PACKAGE_ROOT = Path(__file__).parents[1]


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yields a function's code, and that of the lambdas, comprehensions and functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    """Returns the decoded bytecode. It is cached, as decoding is slow and every run walks the same functions."""
    return tuple(dis.get_instructions(code))


def code_key(unit: CodeType) -> Any:
    """Returns a key for comparing what code does, which ignores its file and line numbers."""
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


@functools.lru_cache(maxsize=4096)
def is_library(module_name: str | None, file: str | None) -> bool:
    """Whether code belongs to Python, NumPy or Numba, which the compiler knows without reading it."""
    if (module_name or "").partition(".")[0] in ("numpy", "numba") or file is None:
        return True
    return file.startswith(("<frozen", _STANDARD_LIBRARY)) and "-packages" not in file


def file_of(value: Any) -> str | None:
    """The file that defines a function, a class or a module, if there is one."""
    if isinstance(value, FunctionType):
        return value.__code__.co_filename
    module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
    return getattr(module, "__file__", None)


def is_ours(file: str) -> bool:
    return file.startswith(f"{PACKAGE_ROOT}{os.sep}")


def is_generated(value: Any) -> bool:
    """Whether it is a method that `dataclass` or `namedtuple` wrote. Its code differs between versions of Python."""
    if not isinstance(value, FunctionType):
        return False
    is_of_tuple = str(value.__globals__.get("__name__")).startswith("namedtuple_")
    return is_of_tuple or value.__code__.co_qualname.startswith("__create_fn__.")


def is_special_method(name: str, member: Any) -> bool:
    """Whether a member such as `__eq__` is a function that the user wrote."""
    function = as_function(member)
    return function is not None and not is_generated(function) and not name.startswith("__annotate")


@functools.lru_cache(maxsize=4096)
def is_users_file(file: str) -> bool:
    path = Path(file)
    if path.is_relative_to(PACKAGE_ROOT):
        return path.is_relative_to(PACKAGE_ROOT / "algorithms")
    packages = (getattr(sys.modules.get(name), "__path__", ()) for name in ("numpy", "numba", "pyarrow"))
    return not is_library(None, file) and not any(path.is_relative_to(x) for folders in packages for x in folders)


def as_function(value: Any) -> FunctionType | None:
    """Returns the user's function, unwrapped from staticmethod, property, functools.cache or numba.njit, or None."""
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


def attributes_read(owner: object, names: Iterable[str]) -> dict[str, Any]:
    """Returns the attributes of `owner` with these names, without running properties."""
    missing = object()
    found = {name: inspect.getattr_static(owner, name, missing) for name in sorted(names)}
    # A dataclass with slots keeps its fields behind descriptors.
    return {
        name: getattr(owner, name) if inspect.ismemberdescriptor(value) else value
        for name, value in found.items()
        if value is not missing and not name.startswith("__")
    }


def is_in_python(cls: type) -> bool:
    """Whether a class statement made the class, and not C."""
    return bool(cls.__flags__ & 1 << 9)


def is_cache(cls: type, name: Any) -> bool:
    """Whether an attribute of an instance only holds the result of a `cached_property`."""
    return isinstance(name, str) and isinstance(getattr(cls, name, None), functools.cached_property)


def is_users_class(cls: type) -> bool:
    """Whether the class is from a script, a notebook or a loose module, and not from an installed package."""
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
    """Yields the text and the source location of each call like `x.method("text", ...)`."""
    for code in code_objects(function.__code__):
        steps = instructions(code)
        for method, argument, following in zip(steps, steps[1:], steps[2:], strict=False):
            is_call = method.opname in ("LOAD_METHOD", "LOAD_ATTR") and method.argval in methods
            if not is_call or argument.opname != "LOAD_CONST" or not isinstance(argument.argval, str):
                continue
            # The literal may be only the start of the argument, as in "a" + b. Such a call is skipped.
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
