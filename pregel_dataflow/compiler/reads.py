"""What machine code has read from outside itself, and how to read that again.

Each fetch is one of the functions here, with its first arguments bound by `partial`. So it can be pickled, and a
later process can repeat it without the compiler.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.compiler.laid import laid
from pregel_dataflow.model import exact
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.reach import MISSING
from pregel_dataflow.model.types import ValueType, parts_within

Fetch = Callable[[Any], Any]
"""A function that takes a program, and returns the current value of something that its code reads."""


@dataclass(frozen=True)
class Read:
    fetch: Fetch
    value: Any
    """The value that is compiled into the code. It is unused if `kind` is set: then the value is read at run time."""
    kind: ValueType | None = None
    is_field: bool = False
    """A field's sets get the same order in every process. A global's sets keep the order that they have there."""

    @property
    def form(self) -> ValueType:
        """The value type in which the value is passed to the code."""
        assert self.kind
        return self.kind if self.is_field else laid(self.kind)

    def constant(self, program: Any) -> tuple[ValueType, Any]:
        """Returns `form`, and the value as a column. For a global with sets, `fetch` takes the column's place."""
        form = self.form
        return form, form.to_arrow([self.fetch(program)]) if form == self.kind else self.fetch

    def holds_for(self, program: Any) -> bool:
        try:
            now = self.fetch(program)
        except Exception:
            return False
        return self.kind == exact.of_all([now]) if self.kind else _identical(now, self.value)


def _identical(a: Any, b: Any) -> bool:
    if isinstance(a, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(map(_identical, a, b))
    return a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)  # getters may return new objects


def twin_in(reads: Sequence[Read], program: Any) -> Any:
    """Returns an object without `__eq__` that the reads reach twice, or None. Machine code's copies would differ."""
    seen: set[int] = set()
    for read in reads:
        if read.kind and any(isinstance(x, Record) and _has_no_equality(x.python) for x in parts_within(read.kind)):
            for part in _objects_in(read.fetch(program)):
                if id(part) in seen:
                    return part
                seen.add(id(part))
    return None


def _has_no_equality(cls: Any) -> bool:
    return cls.__eq__ is object.__eq__


def _objects_in(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        part = pending.pop()
        if type(part) not in exact.SCALARS and (parts := exact.parts_of(part)) is not None:
            if _has_no_equality(type(part)):
                yield part
            pending += [*parts, *(part if isinstance(part, (dict, set)) else ())]


def outer_variable(function: Any, name: str, program: Any) -> Any:
    """Returns a variable of the function's closure, a global or a built-in."""
    if name in (free := function.__code__.co_freevars):
        return function.__closure__[free.index(name)].cell_contents
    return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)


def has_global(function: Any, name: str, program: Any) -> bool:
    return name in function.__globals__ or hasattr(builtins, name)


def defaults_of(function: Any) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False)) | (function.__kwdefaults__ or {})


def default(function: Any, name: str, program: Any) -> Any:
    return defaults_of(function)[name]


def attribute(owner: Any, name: str, program: Any) -> Any:
    return getattr(owner, name)


def has_attribute(owner: Any, name: str, program: Any) -> bool:
    return hasattr(owner, name)


def own_member(cls: type, name: str, program: Any) -> Any:
    return vars(cls).get(name, MISSING)


def is_subclass(cls: type, classes: Any, program: Any) -> bool:
    return issubclass(cls, classes)


def field(name: str, program: Any) -> Any:
    return getattr(program, name)


def has_field(name: str, program: Any) -> bool:
    return hasattr(program, name)


def part_of(select: Callable[[Any], Any], fetch: Fetch, program: Any) -> Any:
    return select(fetch(program))


def items_of(container: Any) -> tuple[Any, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


def text_of_result(function: Any, arguments: Sequence[Any], keywords: dict[str, Any], program: Any) -> str:
    """Repeats a call that was made while compiling. Its result may depend on the time zone, or a package's version."""
    return repr(function(*arguments, **keywords))
