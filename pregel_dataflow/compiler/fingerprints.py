"""Describes code and constants by texts, so that one process can tell whether they are the same as in another."""

from __future__ import annotations

import functools
import hashlib
import importlib.resources
import sys
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model import code, pickling
from pregel_dataflow.model.canonical import canonical
from pregel_dataflow.model.reach import PLAIN, declaration

_DESCRIPTORS = property, staticmethod, classmethod, functools.cached_property
_NOT_CODE = {"__doc__", "__slotnames__", "__annotations__", "__annotations_cache__"}
"""Members of a class that cannot affect machine code. Python adds some of them only on first use."""


class Fingerprints:
    """Describes values, and numbers the objects in them in the order in which they are met.

    Two processes that get equal texts have numbered their objects alike, so a number names an object in both.
    """

    def __init__(self, program: Any) -> None:
        self.objects: list[Any] = [program]
        self.numbers: dict[int, int] = {id(program): 0}

    def of(self, value: Any) -> str:
        if type(value) in PLAIN:
            return repr(value)
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            return f"{self.of(type(value))}({', '.join(map(self.of, value))})"
        if name := library_name(value):
            return name
        if id(value) in self.numbers:
            return f"#{self.numbers[id(value)]}"
        return f"#{self._number(value)}={self.of(type(value))}{self._contents(value)}"

    def _number(self, value: Any) -> int:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]

    def _contents(self, value: Any) -> str:
        if isinstance(value, CodeType):
            return _of_code(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, MethodType):
            return self.of((value.__func__, value.__self__))
        if isinstance(value, functools.partial):
            return self.of((value.func, value.args, tuple(value.keywords.items())))
        if isinstance(value, property):
            return self.of((value.fget, value.fset))
        if isinstance(value, _DESCRIPTORS) or pickling.is_code(value):
            return self.of(code.as_function(value) or getattr(value, "__wrapped__", None))
        return canonical(value, self.of)

    def _of_function(self, function: FunctionType) -> str:
        """Describes what a function is. What it reads from its globals, closure and defaults is fetched separately."""
        cells, file = function.__closure__ or (), function.__code__.co_filename
        # The compiler reads a variable once for all functions that share it.
        scopes = tuple(map(self._number, (function.__globals__, *cells)))
        # It records no reads for the engine's own functions.
        held = (
            tuple(cell.cell_contents for cell in cells) if code.is_ours(file) and not code.is_users_file(file) else ()
        )
        defaults = len(function.__defaults__ or ()), tuple(function.__kwdefaults__ or ())
        names = function.__module__, function.__name__, function.__qualname__
        return self.of((names, function.__code__, scopes, held, defaults, getattr(function, "__wrapped__", None)))

    def _of_class(self, cls: type) -> str:
        """Describes a class's declaration and methods. Its other members are fetched separately if they are read."""

        def outline(member: Any) -> Any:
            is_plain = all(type(x) in PLAIN for x in (member if type(member) is tuple else (member,)))
            is_method = isinstance(member, _DESCRIPTORS) or code.as_function(member) or isinstance(member, FunctionType)
            return member if is_plain or is_method else type(member).__name__

        members = tuple((name, outline(member)) for name, member in vars(cls).items() if name not in _NOT_CODE)
        return self.of((cls.__module__, cls.__name__, cls.__qualname__, _as_tuples(declaration(cls)), members))


def _as_tuples(value: Any) -> Any:
    if type(value) not in (list, tuple, dict):
        return value
    return tuple(map(_as_tuples, value.items() if type(value) is dict else value))


def _of_code(unit: CodeType) -> str:
    places = [(x.co_qualname, x.co_firstlineno, x.co_linetable, x.co_posonlyargcount) for x in code.code_objects(unit)]
    return hashlib.sha256(repr((code.code_key(unit), unit.co_filename, places)).encode()).hexdigest()


def library_name(value: Any) -> str | None:
    """Returns the name of a class or function of Python's, NumPy's or the engine's, which `installation` stands for."""
    if not isinstance(value, (type, FunctionType)):
        return None
    name, file = f"{value.__module__}.{value.__qualname__}", code.file_of(value)
    if isinstance(value, type) and not code.is_in_python(value):
        return name
    if code.is_users_file(file) if file else value.__module__ not in sys.builtin_module_names:
        return None
    found = sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return name if found is value else None


@functools.cache
def installation() -> str:
    """Returns a text that changes with the versions of Python, NumPy and Arrow, and with any source of this package."""
    digest = hashlib.sha256()
    for source in _sources(importlib.resources.files("pregel_dataflow")):
        digest.update(source)
    return f"{sys.version} {np.__version__} {pa.__version__} {digest.hexdigest()}"


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif "." not in entry.name and entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
