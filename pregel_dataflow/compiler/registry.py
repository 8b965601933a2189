"""Registers the library's stand-ins for Python's functions and classes. What is not registered does not compile."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pregel_dataflow.compiler.types import Value

T = TypeVar("T")
ALWAYS_INLINE, UNOPTIMIZED = "alwaysinline", "cold noinline optnone"

STAND_INS: dict[Any, Any] = {}
"""For each of Python's functions and classes, what is compiled in place of a call to it."""

CLASSES: dict[Any, Any] = {}
"""For each of Python's classes, the library's class that has its methods."""

HOOKS: dict[str, Any] = {}
"""The parts of the library that the compiler itself calls, by name."""

FIELDS: dict[Any, tuple[str, ...]] = {}
"""The field names of each class whose instances are structs."""


@dataclass(frozen=True, eq=False)
class Intrinsic:
    """A function that runs at compile time and emits IR. `emit` takes the compiler and the arguments' values."""

    emit: Callable[..., Value]
    takes_unions: bool


def intrinsic(emit: Callable[..., Value]) -> Any:
    """Makes an intrinsic that is run once for each member of a union argument."""
    return Intrinsic(emit, takes_unions=False)


def intrinsic_on_unions(emit: Callable[..., Value]) -> Any:
    return Intrinsic(emit, takes_unions=True)


def replaces(*originals: Any) -> Callable[[T], T]:
    def register(stand_in: T) -> T:
        STAND_INS.update(dict.fromkeys(originals, stand_in))
        return stand_in

    return register


def hook(part: T) -> T:
    HOOKS[(part.emit if isinstance(part, Intrinsic) else part).__name__] = part  # type: ignore[union-attr]
    return part


def stands_for(python: Any) -> Callable[[T], T]:
    """Registers a class that the program sees as `python`. The first one registered also supplies the class methods."""

    def register(cls: Any) -> Any:
        cls.__stands_for__ = python
        CLASSES.setdefault(python, cls)
        return hook(cls)

    return register


class Plain:
    """The base of the library's structs. A subclass's annotations, in order, are its fields and its parameters."""

    def __init_subclass__(cls) -> None:
        FIELDS[cls] = tuple(
            name for base in reversed(cls.__mro__) if issubclass(base, Plain) for name in inspect.get_annotations(base)
        )

    def __init__(self, *parts: Any) -> None: ...


def by_type(function: T) -> T:
    """Marks a function to be compiled once for each member of a union argument."""
    function.__by_type__ = True  # type: ignore[attr-defined]
    return function


def takes_wide(function: T) -> T:
    """Marks a function that accepts ints beyond 64 bits. The program's arguments to all others must fit in 64."""
    function.__wide__ = True  # type: ignore[attr-defined]
    return function


def apart(function: T) -> T:
    """Marks a function to be compiled separately, once for each list of argument types. All others are inlined."""
    function.__apart__ = ""  # type: ignore[attr-defined]
    return function


def common(function: T) -> T:
    """Marks a short function that is called in many places, and raises nothing.

    It is compiled separately to save time, as with `apart`, and LLVM always inlines it.
    """
    function.__apart__ = ALWAYS_INLINE  # type: ignore[attr-defined]
    return function


def seldom(function: T) -> T:
    """Marks a slow path. It is compiled separately, as with `apart`, and LLVM neither inlines nor optimizes it."""
    function.__apart__ = UNOPTIMIZED  # type: ignore[attr-defined]
    return function


def folded(function: T) -> T:
    """Marks a function to be run at compile time. Its arguments must be constants."""
    PURE.add(function)
    return function


PURE: set[Any] = set()
"""Functions whose result for constant arguments is a constant."""
