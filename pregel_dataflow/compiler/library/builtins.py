"""The built-in functions that belong to no one type, and `operator` and `functools`."""

from __future__ import annotations

import enum
import functools
import operator
import sys
from typing import Any

from pregel_dataflow.compiler.frame import HASH_OF_NONE
from pregel_dataflow.compiler.library.machine import bits_as, refuse, word
from pregel_dataflow.compiler.library.numbers import index, is_finite
from pregel_dataflow.compiler.library.reflection import (
    each,
    has_method,
    is_object,
    underlying,
)
from pregel_dataflow.compiler.registry import PURE, Plain, by_type, replaces

PURE.update([callable, min, max, sum, tuple])
_COMPENSATES = sys.version_info >= (3, 12)
_COMPENSATES_ALL = sys.version_info >= (3, 14)
"""Whether `sum` also compensates when it adds ints to a float, and anything to a complex number."""


@replaces(len)
@by_type
def length(items: Any) -> Any:
    items = underlying(items)
    if not has_method(items, "__len__"):
        if items is None or isinstance(items, (int, float)):
            raise TypeError
        refuse("len does not compile for {}", items)
    return index(items.__len__())


@replaces(hash)
@by_type
def hash_of(value: Any) -> Any:
    value = underlying(value)
    if value is None:
        return word(HASH_OF_NONE)
    if isinstance(value, enum.Enum):
        return hash(value.name)
    if has_method(value, "__hash__"):
        code = index(value.__hash__())
        return -2 if code == -1 else code
    if type(value).__hash__ is None:
        raise TypeError
    if not is_object(value):
        refuse("hashing {} does not compile", value)
    return bits_as(int, value) >> 3


@replaces(any)
def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110 - this is any
        if item:
            return True
    return False


@replaces(all)
def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110 - this is all
        if not item:
            return False
    return True


@replaces(sum)
def total_of(iterable: Any, start: Any = 0) -> Any:
    """Implements `sum`. From 3.12 on, Python uses compensated summation for a run of floats, and so does this."""
    if isinstance(start, (str, bytes)):
        raise TypeError
    total, lost, tracking = start, (0.0, 0.0), _COMPENSATES
    for item in iterable:
        if _COMPENSATES and tracking:
            if type(total) is float and (type(item) is float or (_COMPENSATES_ALL and isinstance(item, int))):
                total, lost = total + float(item), (lost[0] + _lost(total, float(item)), 0.0)
                continue
            if _COMPENSATES_ALL and type(total) is complex and isinstance(item, (int, float, complex)):
                imag = lost[1] + _lost(total.imag, item.imag) if type(item) is complex else lost[1]
                total, lost = total + item, (lost[0] + _lost(total.real, float(item.real)), imag)
                continue
            if not (isinstance(item, int) or type(item) is float) or not (type(total) is int or type(total) is float):
                tracking = _COMPENSATES_ALL and type(item) is complex and type(total) in (int, float)
                total, lost = _corrected(total, lost), (0.0, 0.0)
        total = total + item
    return _corrected(total, lost) if _COMPENSATES and tracking else total


def _lost(a: float, b: float) -> float:
    return (a - (a + b)) + b if abs(a) >= abs(b) else (b - (a + b)) + a


@by_type
def _corrected(total: Any, lost: tuple[float, float]) -> Any:
    """Adds what rounding has lost of the real part and of the imaginary part."""
    if type(total) is complex:
        return complex(_restored(total.real, lost[0]), _restored(total.imag, lost[1]))
    return _restored(total, lost[0]) if type(total) is float else total


def _restored(total: float, lost: float) -> float:
    return total + lost if lost and is_finite(lost) else total


class _Getter(Plain):
    get: Any
    keys: Any

    def __call__(self, owner: Any) -> Any:
        found = each(lambda key: self.get(owner, key), self.keys)
        return found[0] if len(found) == 1 else found


@replaces(operator.getitem)
def item_of(items: Any, key: Any) -> Any:
    return items[key]


@replaces(operator.itemgetter)
def itemgetter(*keys: Any) -> Any:
    return _Getter(item_of, keys)


@replaces(operator.attrgetter)
def attrgetter(*names: Any) -> Any:
    return _Getter(getattr, names)


@replaces(operator.not_)
def negation(value: Any) -> bool:
    return not value


class _Partial(Plain):
    function: Any
    given: Any

    def __call__(self, *more: Any) -> Any:
        return self.function(*self.given, *more)


@replaces(functools.partial)
def partial(function: Any, *given: Any) -> Any:
    return _Partial(function, given)
