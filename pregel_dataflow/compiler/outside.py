"""What compiled code takes from outside: globals, closures, class attributes and the program's fields.

Numbers, strings and functions in globals become part of the code. Fields and containers are read when it runs, so
new values need no new code. Each read is noted, so that a later run can tell whether the code still holds.
"""

from __future__ import annotations

import datetime
import decimal
import enum
import functools
import inspect
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from pregel_dataflow.compiler.arithmetic import Arithmetic
from pregel_dataflow.compiler.foreign import Given, stays_in_python
from pregel_dataflow.compiler.laid import laid
from pregel_dataflow.compiler.objects import NUMBERS, Bound, is_ours
from pregel_dataflow.compiler.state import Memory, Refusal
from pregel_dataflow.compiler.types import Instance, Value, static, struct, within
from pregel_dataflow.model import exact
from pregel_dataflow.model.types import Pickled, ValueType

Fetch = Callable[[Any], Any]
"""A function that takes a program, and returns the current value of something that its code reads."""

_TIMES = datetime.datetime, datetime.date, datetime.timedelta
_CONSTANT = *NUMBERS, complex, str, bytes, *_TIMES, decimal.Decimal, range, slice
_MOST_INLINED = 16


class Self:
    """Stands for the program, whichever instance of its class that is."""


SELF = Self()


@dataclass(frozen=True)
class Read:
    fetch: Fetch
    value: Any
    """The value that is compiled into the code. It is unused if `kind` is set: then the value is read at run time."""
    kind: ValueType | None = None
    form: Any = None
    """The value type in which the value is passed to the code."""

    def constant(self, program: Any) -> tuple[ValueType, Any]:
        """Returns `form`, and the value as a column. For a global with sets, `fetch` takes the column's place."""
        return self.form, self.form.to_arrow([self.fetch(program)]) if self.form == self.kind else self.fetch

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


def is_static(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(part is not None and is_static(part) for part in value)
    kinds = type, ModuleType, np.dtype, np.ufunc, functools.partial, decimal.Context, datetime.timezone, re.Pattern
    special = value is None or value is Ellipsis or value is NotImplemented
    return special or isinstance(value, kinds) or inspect.isroutine(value) or hasattr(value, "py_func")


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) <= _MOST_INLINED and all(map(is_constant, value))
    if type(value) is datetime.datetime:
        return value.tzinfo in (None, datetime.UTC)
    if type(value) is decimal.Decimal:
        return bool(value.is_finite())
    return type(value) in _CONSTANT or isinstance(value, enum.Enum) or is_static(value) or is_ours(type(value))


class Outside(Arithmetic):
    def __init__(self, memory: Memory, program: Any) -> None:
        super().__init__(memory)
        self.program = program
        self.reads: dict[Any, Read] = {}
        self.setups: dict[Any, tuple[str, Value]] = {}
        """For each value that is read at run time, the function that builds it and its position in the frame."""
        self._objects: set[int] = set()

    def outlined(self, key: Any, attributes: str, arguments: list[Value], body: Callable[..., Value]) -> Any:
        raise NotImplementedError

    def note(self, key: Any, fetch: Fetch) -> Any:
        if key not in self.reads:
            self.reads[key] = Read(fetch, fetch(self.program))
        return self.reads[key].value

    def from_outside(self, key: tuple[Any, str], fetch: Fetch, is_field: bool = False) -> Value:
        """Returns the value of a global, a field or the like, and records the read. `key` is its owner and name."""
        if key in self.setups:
            return self._shared(key)
        value = fetch(self.program)
        self.reads[key] = Read(fetch, value)
        if isinstance(value, MethodType):
            self.reads[key] = Read(lambda program: fetch(program).__func__, value.__func__)
            if value.__self__ is not self.program:
                self.note((key, "owner"), lambda program: fetch(program).__self__)
            return self.fixed(value)
        if isinstance(value, tuple) and is_static(value) and not is_constant(value):
            parts = [((key, f"{key[1]}[{at}]"), functools.partial(_item, fetch, at)) for at in range(len(value))]
            return struct(type(value), [self.from_outside(*part) for part in parts])
        if is_static(value) or (is_constant(value) and (not is_field or exact.of_all([value]) == Pickled())):
            return self.fixed(value)
        if stays_in_python(value) and not (is_field and exact.of_leaf(type(value))):
            return self.library("through_python", static(self.memory.closures.setdefault((Given, key), Given(value))))
        if type(value) is MappingProxyType:
            return self.from_outside(key, lambda program: dict(fetch(program)), is_field)
        if type(value) in (list, dict) and is_static(items := _items_of(value)) and all(map(is_constant, items)):
            self.reads[key] = Read(lambda program: _items_of(fetch(program)), items)
            return self._built(key, lambda: self.call(static(type(value)), [self.fixed(items)]))
        kind = exact.of_all([value])
        if isinstance(kind, Pickled):
            what = f"{key[1]} is of type {type(value).__name__}"
            if isinstance(value, logging.Logger):
                raise Refusal("logging does not compile; take it out, or use vertex.emit")
            raise Refusal(f"{what}, which does not compile; copy what the program needs of it into a dict or a list")
        self._require_distinct(key, value)
        # A field's sets get the same order in every process. A global's sets keep the order that they have there.
        self.reads[key] = read = Read(fetch, None, kind, kind if is_field else laid(kind))

        def build() -> Value:
            source = self.slot(("constant", sum(self.reads[x].kind is not None for x in self.setups)), read.form.width)
            return self.library("read_constant", self.interned(read.form), self.constant(source))

        return self._built(key, build)

    def _require_distinct(self, key: tuple[Any, str], value: Any) -> None:
        """Refuses an object without `__eq__` that is reached twice. Machine code would have two unequal copies."""
        pending = [value]
        while pending:
            part = pending.pop()
            if type(part) not in exact.SCALARS and (parts := exact.parts_of(part)) is not None:
                if type(part).__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
                    if id(part) in self._objects:
                        name = type(part).__name__
                        raise Refusal(f"{key[1]} has a {name} that is also found elsewhere; make {name} a dataclass")
                    self._objects.add(id(part))
                pending += [*parts, *(part if isinstance(part, (dict, set)) else ())]

    def _built(self, key: Any, build: Callable[[], Value]) -> Value:
        function, result = self.outlined(("constant", key), "", [], build)
        for part in within(result, set()):
            if isinstance(part, Instance) and not part.shape.shared:
                part.shape.shared = self.changed = True
        self.setups[key] = function.name, Value(result, (str(self.slot(("built", key), result.width)),))
        return self._shared(key)

    def _shared(self, key: Any) -> Value:
        place = self.setups[key][1]
        return self.load(place.type, None, place.word)

    def fixed(self, value: Any) -> Value:
        if isinstance(value, MethodType):
            return struct(Bound, [static(value.__func__), self.fixed(value.__self__)])
        if isinstance(value, ValueType):
            return self.interned(value)
        if type(value) is tuple:
            return struct(tuple, [self.fixed(part) for part in value])
        return static(SELF) if value is self.program else self.constant(value)

    def interned(self, kind: Any) -> Value:
        """Returns one static value for all equal objects, in all passes, since static types compare by identity."""
        return static(self.memory.closures.setdefault(("interned", kind), kind))


def _items_of(container: Any) -> tuple[Any, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


def _item(fetch: Fetch, at: int, program: Any) -> Any:
    return fetch(program)[at]
