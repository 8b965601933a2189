"""What compiled code takes from outside: globals, closures, class attributes and the program's fields.

Numbers, strings and functions in globals become part of the code. Fields and containers are read when it runs, so
new values need no new code. Each read is noted, so that a later run can tell whether the code still holds.
"""

from __future__ import annotations

import abc
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import logging
import operator
import re
import typing
from collections.abc import Callable
from types import MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from pregel_dataflow.compiler.arithmetic import Arithmetic
from pregel_dataflow.compiler.foreign import stays_in_python
from pregel_dataflow.compiler.objects import NUMBERS, Bound, is_ours
from pregel_dataflow.compiler.reads import Fetch, Read, is_subclass, items_of, part_of, twin_in
from pregel_dataflow.compiler.registry import UNOPTIMIZED
from pregel_dataflow.compiler.state import Memory, Refusal
from pregel_dataflow.compiler.types import Instance, Value, static, struct, within
from pregel_dataflow.model import exact
from pregel_dataflow.model.types import Pickled, ValueType

_TIMES = datetime.datetime, datetime.date, datetime.timedelta
_CONSTANT = *NUMBERS, complex, str, bytes, *_TIMES, decimal.Decimal, range, slice
_MOST_INLINED = 16


class Self:
    """Stands for the program, whichever instance of its class that is."""


SELF = Self()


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
    if type(value) in (fractions.Fraction, datetime.time):
        return exact.fits_leaf(value)
    return type(value) in _CONSTANT or isinstance(value, enum.Enum) or is_static(value) or is_ours(type(value))


class Outside(Arithmetic):
    def __init__(self, memory: Memory, program: Any) -> None:
        super().__init__(memory)
        self.program = program
        self.reads: dict[Any, Read] = {}
        self._fetches: dict[Any, Fetch] = {}
        self.setups: dict[Any, tuple[str, Value]] = {}
        """For each value that is read at run time, the function that builds it and its position in the frame."""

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
        # Several functions may read one global. The first is kept, as it was reached without that global.
        fetch = self._fetches.setdefault(key, fetch)
        if type(value := fetch(self.program)) is MappingProxyType:
            fetch, value = _part(dict, fetch), dict(value)
        self.reads[key] = Read(fetch, value)
        if isinstance(value, MethodType):
            self.reads[key] = Read(_part(operator.attrgetter("__func__"), fetch), value.__func__)
            if value.__self__ is not self.program:
                self.note((key, "owner"), _part(operator.attrgetter("__self__"), fetch))
            return self.fixed(value)
        if isinstance(value, tuple) and is_static(value) and not is_constant(value):
            parts = [((key, f"{key[1]}[{at}]"), _part(operator.itemgetter(at), fetch)) for at in range(len(value))]
            return struct(type(value), [self.from_outside(*each) for each in parts])
        if is_static(value) or (is_constant(value) and (not is_field or exact.of_all([value]) == Pickled())):
            return self.fixed(value)
        if stays_in_python(value) and not (is_field and exact.of_leaf(type(value))):
            return self.library("handle_of", static(value))
        if type(value) in (list, dict) and is_static(items := items_of(value)) and all(map(is_constant, items)):
            self.reads[key] = Read(_part(items_of, fetch), items)
            self.note((key, "class"), _part(type, fetch))
            return self._built(key, lambda: self.call(static(type(value)), [self.fixed(items)]))
        kind = exact.of_all([value])
        if isinstance(kind, Pickled):
            what = f"{key[1]} is of type {type(value).__name__}"
            if isinstance(value, logging.Logger):
                raise Refusal("logging does not compile; take it out, or use vertex.emit")
            raise Refusal(f"{what}, which does not compile; copy what the program needs of it into a dict or a list")
        self.reads[key] = read = Read(fetch, None, kind, is_field)
        if (twin := twin_in([*(self.reads[x] for x in self.setups), read], self.program)) is not None:
            name = type(twin).__name__
            raise Refusal(f"{key[1]} has a {name} that is also found elsewhere; make {name} a dataclass")

        def build() -> Value:
            source = self.slot(("constant", sum(self.reads[x].kind is not None for x in self.setups)), read.form.width)
            return self.library("read_constant", self.interned(read.form), self.constant(source))

        return self._built(key, build)

    def _built(self, key: Any, build: Callable[[], Value]) -> Value:
        function, result = self.outlined(("constant", key), UNOPTIMIZED, [], build)
        for kind in within(result, set()):
            if isinstance(kind, Instance) and not kind.shape.shared:
                kind.shape.shared = self.changed = True
        self.setups[key] = function.name, Value(result, (str(self.reserve(result.width)),))
        return self._shared(key)

    def _shared(self, key: Any) -> Value:
        place = self.setups[key][1]
        value = self.load(place.type, None, place.word)
        self.function.lasting.update(value.flat())
        return value

    def fixed(self, value: Any) -> Value:
        if isinstance(value, MethodType):
            return struct(Bound, [static(value.__func__), self.fixed(value.__self__)])
        if isinstance(value, ValueType):
            return self.interned(value)
        if type(value) is tuple:
            return struct(tuple, [self.fixed(part) for part in value])
        return static(SELF) if value is self.program else self.constant(value)

    def is_subclass(self, cls: Any, classes: Any) -> bool:
        """Like `issubclass`. For an abstract class it is recorded as a read, since `register` may change it."""
        candidates = classes if isinstance(classes, tuple) else typing.get_args(classes) or (classes,)
        if is_ours(cls) or not any(isinstance(each, (abc.ABCMeta, tuple)) for each in candidates):
            return issubclass(cls, classes)
        return bool(self.note((cls, classes, "subclass"), functools.partial(is_subclass, cls, classes)))

    def interned(self, kind: Any) -> Value:
        """Returns one static value for all equal objects, in all passes, since static types compare by identity."""
        return static(self.memory.closures.setdefault(("interned", kind), kind))


def _part(select: Callable[[Any], Any], fetch: Fetch) -> Fetch:
    return functools.partial(part_of, select, fetch)
