"""Fractions in lowest terms, with a positive denominator. Machine code gives up if either part passes 64 bits."""

from __future__ import annotations

import fractions
import math
import operator
from typing import Any

from pregel_dataflow.compiler.library.long_ints import modular_product, nearest_float
from pregel_dataflow.compiler.library.machine import c_call, give_up, unchecked, widened
from pregel_dataflow.compiler.library.numbers import hash_of_int, whole_pow
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, replaces, stands_for

PURE.add(fractions.Fraction)
_MODULUS = 2**61 - 1


@apart
def _gcd(a: int, b: int) -> Any:
    return math.gcd(a, b)


@apart
def _reduced(numerator: int, denominator: int) -> Any:
    common = _gcd(numerator, denominator)
    common = common if denominator > 0 else -common
    return Fraction(numerator // common, denominator // common)


@apart
def _sum(a: Any, b: Any) -> Any:
    common = _gcd(a.denominator, b.denominator)
    scale = a.denominator // common
    part = _reduced(a.numerator * (b.denominator // common) + b.numerator * scale, common)
    return Fraction(part.numerator, part.denominator * scale * (b.denominator // common) if part else 1)


@apart
def _product(a: Any, b: Any) -> Any:
    x, y = _reduced(a.numerator, b.denominator), _reduced(b.numerator, a.denominator)
    return Fraction(x.numerator * y.numerator, x.denominator * y.denominator)


def _inverse(a: Any) -> Any:
    if not a:
        raise ZeroDivisionError
    return Fraction(a.denominator, a.numerator) if a.numerator > 0 else Fraction(-a.denominator, -a.numerator)


@apart
def _order(a: Any, b: Any) -> int:
    """Returns the sign of `a - b`."""
    left, right = (
        unchecked("mul", widened(a.numerator), b.denominator),
        unchecked("mul", widened(b.numerator), a.denominator),
    )
    return 1 if left > right else -1 if left < right else 0


def _fits_floats(a: Any) -> Any:
    return -(2**53) <= a.numerator <= 2**53 and a.denominator <= 2**53


@apart
def _minus_float(a: Any, x: float) -> Any:
    """Returns a float with the exact sign of `a - x`, or NaN if `x` is one."""
    if _fits_floats(a):
        return c_call("llvm.fma.f64", float, -x, float(a.denominator), float(a.numerator))
    return float(a) - x or give_up("a Fraction of more than 53 bits is compared with the float nearest to it")


def _is_rational(x: Any) -> bool:
    return isinstance(x, (int, Fraction))


def _rational(x: Any) -> Any:
    return x if isinstance(x, Fraction) else Fraction(int(x), 1)


def _operator(of_fractions: Any, of_floats: Any) -> tuple[Any, Any]:
    """Returns an operator's method, and the reflected one."""

    def forward(self: Any, other: Any) -> Any:
        if isinstance(other, float):
            return of_floats(float(self), other)
        return of_fractions(self, _rational(other)) if _is_rational(other) else NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        if type(other) is float:
            return of_floats(other, float(self))
        return of_fractions(_rational(other), self) if _is_rational(other) else NotImplemented

    return forward, reflected


def _comparison(test: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if type(other) is float:
            return test(_minus_float(self, other), 0.0)
        return test(_order(self, _rational(other)), 0) if _is_rational(other) else NotImplemented

    return compare


@stands_for(fractions.Fraction)
class Fraction(Plain):
    numerator: int
    denominator: int

    @staticmethod
    def parts_of(value: fractions.Fraction) -> Any:
        return value.numerator, value.denominator

    __add__, __radd__ = _operator(_sum, operator.add)
    __sub__, __rsub__ = _operator(lambda a, b: _sum(a, -b), operator.sub)
    __mul__, __rmul__ = _operator(_product, operator.mul)
    __truediv__, __rtruediv__ = _operator(lambda a, b: _product(a, _inverse(b)), operator.truediv)
    __floordiv__, __rfloordiv__ = _operator(lambda a, b: math.floor(a / b), operator.floordiv)
    __mod__, __rmod__ = _operator(lambda a, b: a - b * (a // b), operator.mod)
    __eq__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, [operator.eq, operator.lt, operator.le, operator.gt, operator.ge]
    )

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, Fraction):
            return self**other.numerator if other.denominator == 1 else float(self) ** float(other)
        if isinstance(other, int):
            base, count = self if other >= 0 else _inverse(self), abs(int(other))
            return Fraction(whole_pow(base.numerator, count), whole_pow(base.denominator, count))
        return float(self) ** other if type(other) is float else NotImplemented

    def __rpow__(self, other: Any) -> Any:
        if type(other) is int:
            return other**self.numerator if self.denominator == 1 and self >= 0 else Fraction(other, 1) ** self
        return other ** float(self) if type(other) is float else NotImplemented

    def __neg__(self) -> Any:
        return Fraction(-self.numerator, self.denominator)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return Fraction(abs(self.numerator), self.denominator)

    def __bool__(self) -> bool:
        return self.numerator != 0

    @apart
    def __float__(self) -> Any:
        if _fits_floats(self):
            return float(self.numerator) / float(self.denominator)
        size = nearest_float(abs(widened(self.numerator)), widened(self.denominator))
        return size if self.numerator > 0 else -size

    def __floor__(self) -> int:
        return self.numerator // self.denominator

    def __ceil__(self) -> int:
        return -(-self.numerator // self.denominator)

    def __trunc__(self) -> Any:
        return unchecked("sdiv", self.numerator, self.denominator)

    __int__ = __trunc__

    @apart
    def __round__(self, digits: Any = None) -> Any:
        if digits is not None:
            return through_python(round, self, digits)
        whole, rest = divmod(self.numerator, self.denominator)
        return whole + (rest + (whole & 1) > self.denominator - rest)

    @apart
    def __hash__(self) -> Any:
        """Divides the numerator by the denominator modulo a prime, so that equal numbers have one hash."""
        rest, before, inverse, other = self.denominator % _MODULUS, _MODULUS, 1, 0
        while rest > 1:  # the extended Euclidean algorithm
            rest, before, inverse, other = before % rest, rest, other - before // rest * inverse, inverse
        size = modular_product(hash_of_int(abs(self.numerator)), inverse % _MODULUS, _MODULUS) if rest else 314159
        return hash_of_int(size if self.numerator > 0 else -size)

    @apart
    def __str__(self) -> str:
        return str(self.numerator) if self.denominator == 1 else f"{self.numerator}/{self.denominator}"


@replaces(fractions.Fraction)
@by_type
def new_fraction(numerator: Any = 0, denominator: Any = None) -> Any:
    if denominator is None:
        return _rational(numerator) if _is_rational(numerator) else through_python(fractions.Fraction, numerator)
    if _is_rational(numerator) and _is_rational(denominator):
        return _rational(numerator) / denominator
    return through_python(fractions.Fraction, numerator, denominator)
