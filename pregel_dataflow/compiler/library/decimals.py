"""Decimals of up to 57 digits. Sums and products are exact, and Python is called for any result that needs rounding."""

from __future__ import annotations

import decimal
import operator
from typing import Any

from pregel_dataflow.compiler.frame import DECIMAL_PRECISION
from pregel_dataflow.compiler.library.formats import digits_of
from pregel_dataflow.compiler.library.machine import give_up, widened, word
from pregel_dataflow.compiler.library.memory import indices
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.objects import WideConstant
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, replaces, stands_for

PURE.add(decimal.Decimal)
_FARTHEST = 10**5


@apart
def _scaled(digits: Any, places: int) -> Any:
    for _ in indices(places if digits else 0):
        digits = digits * 10
    return digits


def _precision() -> int:
    return decimal.getcontext().prec


PURE.add(_precision)


def _in_python(name: str) -> Any:
    method = getattr(decimal.Decimal, name)
    return lambda self, other: (
        through_python(method, self, other) if isinstance(other, (int, Decimal)) else NotImplemented
    )


def _compared(name: str) -> Any:
    test, method = getattr(operator, name), getattr(decimal.Decimal, name)

    def compare(self: Any, other: Any) -> Any:
        if isinstance(other, float):
            return through_python(method, self, other)
        return test(self._minus(decimal.Decimal(other)), 0) if isinstance(other, (int, Decimal)) else NotImplemented  # type: ignore[arg-type]

    return compare


@stands_for(decimal.Decimal)
class Decimal(Plain):
    negative: bool
    digits: Any
    exponent: int

    @staticmethod
    def parts_of(value: decimal.Decimal) -> Any:
        sign, digits, exponent = value.as_tuple()
        return bool(sign), WideConstant("".join(map(str, digits))), exponent

    def _signed(self, exponent: int) -> Any:
        digits = _scaled(self.digits, self.exponent - exponent)
        return 0 - digits if self.negative else digits

    @apart
    def _minus(self, other: Any) -> Any:
        exponent = min(self.exponent, other.exponent)
        return self._signed(exponent) - other._signed(exponent)

    @apart
    def _plus(self, other: Any) -> Any:
        exponent = min(self.exponent, other.exponent)
        total = self._signed(exponent) + other._signed(exponent)
        return Decimal(total < 0 or (self.negative and other.negative), abs(total), exponent)

    @apart
    def _times(self, other: Any) -> Any:
        if abs(self.exponent + other.exponent) > _FARTHEST:
            give_up("the exponent of a Decimal is too large")
        return Decimal(self.negative != other.negative, self.digits * other.digits, self.exponent + other.exponent)

    def _within(self, precision: int) -> Any:
        if word(DECIMAL_PRECISION) != precision:
            give_up("the decimal context has another precision or rounding here")
        return self if precision > 57 or self.digits < 10**precision else through_python(decimal.Decimal.__pos__, self)

    def __add__(self, other: Any) -> Any:
        return (
            self._plus(new_decimal(other))._within(_precision())
            if isinstance(other, (int, Decimal))
            else NotImplemented
        )

    def __sub__(self, other: Any) -> Any:
        return self + new_decimal(other).copy_negate() if isinstance(other, (int, Decimal)) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return self.copy_negate() + other

    def __mul__(self, other: Any) -> Any:
        return (
            self._times(new_decimal(other))._within(_precision())
            if isinstance(other, (int, Decimal))
            else NotImplemented
        )

    __radd__, __rmul__ = __add__, __mul__
    __truediv__, __rtruediv__, __floordiv__, __mod__, __pow__ = map(
        _in_python, ["__truediv__", "__rtruediv__", "__floordiv__", "__mod__", "__pow__"]
    )
    __eq__, __lt__, __le__, __gt__, __ge__ = map(_compared, ["__eq__", "__lt__", "__le__", "__gt__", "__ge__"])

    def copy_negate(self) -> Any:
        return Decimal(not self.negative, self.digits, self.exponent)

    def __neg__(self) -> Any:
        return Decimal(not self.negative and bool(self), self.digits, self.exponent)._within(_precision())

    def __abs__(self) -> Any:
        return Decimal(False, self.digits, self.exponent)._within(_precision())

    def __bool__(self) -> bool:
        return bool(self.digits)

    def __hash__(self) -> Any:
        return through_python(decimal.Decimal.__hash__, self)

    def is_finite(self) -> bool:
        return True

    @apart
    def __str__(self) -> Any:
        digits, sign = digits_of(self.digits), "-" if self.negative else ""
        point = digits.size + self.exponent
        if self.exponent > 0 or point <= -6:
            return through_python(str, self)
        if self.exponent == 0:
            return sign + digits
        return f"{sign}{digits[:point]}.{digits[point:]}" if point > 0 else f"{sign}0.{'0' * -point}{digits}"


@apart
def _parsed(text: Any) -> Any:
    digits, exponent, after_point, seen = widened(0), 0, False, False
    for at in indices(text.size, int(text.startswith("-"))):
        byte = text._byte(at)
        if 48 <= byte <= 57:
            digits, exponent, seen = digits * 10 + (byte - 48), exponent - after_point, True
        elif byte == 46 and not after_point:
            after_point = True
        elif byte | 32 == 101 and seen and text._cut(at + 1, text.size).lstrip("+-").isdigit():
            exponent += int(text._cut(at + 1, text.size))
            break
        else:
            give_up("a text is no plain Decimal")
    if not seen or abs(exponent) > _FARTHEST:
        give_up("a text is no plain Decimal")
    return Decimal(text.startswith("-"), digits, exponent)


@replaces(decimal.Decimal)
@by_type
def new_decimal(value: Any = 0) -> Any:
    if isinstance(value, Decimal):
        return value
    if isinstance(value, int):
        return Decimal(value < 0, abs(widened(int(value))), 0)
    return _parsed(value) if isinstance(value, str) else through_python(decimal.Decimal, value)


@stands_for(decimal.Context)
class Context:
    def add(self: Any, a: Any, b: Any) -> Any:
        return _unrounded(new_decimal(a)._plus(new_decimal(b)), self.prec)

    def multiply(self: Any, a: Any, b: Any) -> Any:
        return _unrounded(new_decimal(a)._times(new_decimal(b)), self.prec)


def _unrounded(value: Any, precision: int) -> Any:
    if precision <= 57 and value.digits >= 10**precision:
        give_up("a Decimal has to be rounded")
    return value
