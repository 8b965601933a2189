"""Python's side of a call from machine code: the functions that help to make arguments and to read results.

Workers import this to load machine code, so it must not import the compiler.
"""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from pregel_dataflow.model.containers import DictOf, ListOf
from pregel_dataflow.model.exact import OneOf
from pregel_dataflow.model.types import BOOL, FLOAT, INT, STR, Nullable, ValueType


@dataclass(frozen=True)
class Held(ValueType):
    """The type of a result that stays in Python. Machine code has its address."""

    python: Any
    width = 1


ANY_INT = Held(int)
"""The type of an int result of any size. The int stays in Python only if it does not fit in 64 bits."""


@dataclass(frozen=True)
class Json(ValueType):
    """The type of what `json.loads` gives, with lists and dicts nested at most `depth` deep."""

    depth: int

    @property
    def form(self) -> ValueType:
        inner = Json(self.depth - 1)
        containers = (DictOf(STR, inner), ListOf(inner)) if self.depth else ()
        return Nullable(OneOf((STR, INT, FLOAT, BOOL, *containers)))


WeekDate: Any = type(datetime.date.min.isocalendar())


def week_date(year: int, week: int, weekday: int) -> Any:
    return WeekDate(year, week, weekday)


@dataclass(frozen=True)
class Spreading:
    """Calls a function with `*` before its last argument."""

    function: Any

    def __call__(self, *given: Any, **named: Any) -> Any:
        return self.function(*given[:-1], *given[-1], **named)


def wide(low: int, middle: int, high: int) -> int:
    return (high << 128) + (middle % 2**64 << 64) + low % 2**64


def plain_object(cls: Any, names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    made = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made


def ordered_set(cls: Any, items: list[Any]) -> Any:
    if list(made := cls(items)) != items:
        raise NotImplementedError("the copy has another order, which Python's function may see")
    return made


def narrowed(array: Any, scalar: Any) -> Any:
    """Converts an array from cells of 8 bytes. The result is read-only, since a change to it would be lost."""
    made = array.astype(scalar)
    made.flags.writeable = False
    return made


def cell_of(scalar: Any) -> Any:
    """Returns the dtype of 8 bytes in which machine code holds such numbers."""
    return np.dtype(np.float64 if issubclass(scalar, np.floating) else scalar if scalar is np.uint64 else np.int64)


def shuffled_positions(generator: Any, count: int) -> list[int]:
    generator.shuffle(order := list(range(count)))
    return order
