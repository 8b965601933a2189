"""Complex numbers, and the common functions of `cmath`. Each formula rounds in the same steps as CPython's."""

from __future__ import annotations

import cmath
import decimal
import math
import sys
from typing import Any

import numpy as np

from pregel_dataflow.compiler.library.machine import c_call, give_up, refuse, unchecked
from pregel_dataflow.compiler.library.memory import plus
from pregel_dataflow.compiler.library.numbers import NUMBER, floor, is_finite, real, sign_of
from pregel_dataflow.compiler.library.ordering import ABSENT
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import has_method
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, replaces, stands_for

PURE.update([complex, *filter(callable, vars(cmath).values())])
_REALS = *NUMBER, decimal.Decimal
_AS_IN_C99 = sys.version_info >= (3, 14)
"""Whether a real operand has no imaginary part, not even a zero, and infinities are recovered from NaNs."""
_IS_FUSED = any((z * z).real != z.real * z.real - z.imag * z.imag for z in (0.1 + 0.1j, 0.3 + 0.7j))
"""Whether this build of Python multiplies and adds with one rounding, as is usual on ARM. Then only it can multiply."""


def _operator(of_both: Any, with_real: Any, of_real: Any) -> tuple[Any, Any]:
    """Returns an operator's method, and the reflected one. The last two functions take one real operand."""

    def forward(self: Any, other: Any) -> Any:
        if not isinstance(other, (int, float, complex)):
            return NotImplemented
        if _AS_IN_C99 and not isinstance(other, complex):
            return with_real(self, float(other))
        return of_both(self, complex(other))

    def reflected(self: Any, other: Any) -> Any:
        if not isinstance(other, (int, float)) or isinstance(other, np.generic):
            return NotImplemented
        return of_real(float(other), self) if _AS_IN_C99 else of_both(complex(other), self)

    return forward, reflected


def _unrecovered(x: float, y: float) -> Any:
    if _AS_IN_C99 and x != x and y != y:
        give_up("both parts of a complex number are NaN")
    return Complex(x, y)


@apart
def _product(a: Any, b: Any) -> Any:
    if _IS_FUSED:
        return through_python(complex.__mul__, a, b)
    return _unrecovered(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@apart
def _quotient(a: Any, b: Any) -> Any:
    """Divides by Smith's method. `a` is complex or a float."""
    if _IS_FUSED:
        return through_python(complex.__rtruediv__, b, a)
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        scale = b.real + b.imag * ratio
        x, y = (a, -a * ratio) if type(a) is float else (a.real + a.imag * ratio, a.imag - a.real * ratio)
    elif b == b:
        ratio = b.real / b.imag
        scale = b.real * ratio + b.imag
        x, y = (a * ratio, -a) if type(a) is float else (a.real * ratio + a.imag, a.imag * ratio - a.real)
    else:
        x = y = scale = math.nan
    return _unrecovered(x / scale, y / scale)


@apart
def _real_power(a: Any, exponent: float) -> Any:
    if _IS_FUSED:
        return through_python(complex.__pow__, a, exponent)
    if exponent == floor(exponent) and abs(exponent) <= 100.0:
        result, count = Complex(1.0, 0.0), int(abs(exponent))
        while count:
            result = result * a if count & 1 else result
            a, count = a * a, count >> 1
        return _finite(_quotient(Complex(1.0, 0.0), result) if exponent < 0.0 else result)
    if not a:
        if exponent < 0.0:
            raise ZeroDivisionError
        return Complex(0.0, 0.0)
    return _turned(c_call("pow", float, abs(a), exponent), math.atan2(a.imag, a.real) * exponent)


@stands_for(complex)
class Complex(Plain):
    real: float
    imag: float

    @staticmethod
    def parts_of(value: complex) -> Any:
        return value.real, value.imag

    __add__, __radd__ = _operator(
        lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
        lambda a, x: Complex(a.real + x, a.imag),
        lambda x, b: Complex(x + b.real, b.imag),
    )
    __sub__, __rsub__ = _operator(
        lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
        lambda a, x: Complex(a.real - x, a.imag),
        lambda x, b: Complex(x - b.real, -b.imag),
    )
    __mul__, __rmul__ = _operator(
        _product, lambda a, x: Complex(a.real * x, a.imag * x), lambda x, b: Complex(x * b.real, x * b.imag)
    )
    __truediv__, __rtruediv__ = _operator(_quotient, lambda a, x: Complex(a.real / x, a.imag / x), _quotient)

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, complex):
            return through_python(complex.__pow__, self, other)
        return _real_power(self, float(other)) if isinstance(other, (int, float)) else NotImplemented

    def __rpow__(self, other: Any) -> Any:
        return complex(other) ** self if type(other) in (int, float, bool) else NotImplemented

    def __neg__(self) -> Any:
        return Complex(-self.real, -self.imag)

    def __pos__(self) -> Any:
        return self

    def conjugate(self) -> Any:
        return Complex(self.real, -self.imag)

    def __abs__(self) -> Any:
        size = c_call("hypot", float, self.real, self.imag)
        if not is_finite(size) and isfinite(self):
            give_up()
        return size

    def __bool__(self) -> bool:
        return self.real != 0.0 or self.imag != 0.0

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, np.generic):
            refuse("comparing a complex number with {} does not compile; convert it to a float first", other)
        if isinstance(other, complex):
            return self.real == other.real and self.imag == other.imag
        return self.imag == 0.0 and self.real == other if isinstance(other, (int, float)) else NotImplemented

    def __hash__(self) -> Any:
        return plus(hash(self.real), unchecked("mul", hash(self.imag), 1000003))


@replaces(complex)
@by_type
def new_complex(real: Any = 0.0, imag: Any = ABSENT) -> Any:
    if imag is ABSENT:
        return through_python(complex, real) if isinstance(real, str) else _operand(real)
    if isinstance(real, _REALS) and isinstance(imag, _REALS):
        return Complex(float(real), float(imag))
    return through_python(complex, real, imag)


@by_type
def _operand(z: Any) -> Any:
    if isinstance(z, complex):
        return z
    return z.__complex__() if has_method(z, "__complex__") else Complex(real(z), 0.0)


def _finite(z: Any) -> Any:
    if not isfinite(z):
        give_up("a complex power or a function of `cmath` meets a NaN or an infinity")
    return z


@apart
def _turned(size: float, angle: float) -> Any:
    return _finite(Complex(size * c_call("cos", float, angle), size * c_call("sin", float, angle)))


@replaces(cmath.isfinite)
def isfinite(z: Any) -> Any:
    return is_finite((z := _operand(z)).real) and is_finite(z.imag)


@replaces(cmath.isnan)
def isnan(z: Any) -> Any:
    return (z := _operand(z)) != z


@replaces(cmath.isinf)
def isinf(z: Any) -> Any:
    return math.isinf((z := _operand(z)).real) or math.isinf(z.imag)


@replaces(cmath.phase)
@apart
def phase(z: Any) -> Any:
    z = _finite(_operand(z))
    angle = math.atan2(z.imag, z.real)
    if z.imag and abs(angle) < 1e-307:
        give_up("the phase of a complex number underflows")
    return angle


@replaces(cmath.polar)
def polar(z: Any) -> Any:
    return abs(z := _operand(z)), phase(z)


@replaces(cmath.rect)
def rect(r: Any, phi: Any) -> Any:
    return _turned(real(r), real(phi))


@replaces(cmath.exp)
@apart
def exp(z: Any) -> Any:
    z = _finite(_operand(z))
    if z.real > 708.0:
        give_up("a complex exponential is close to overflow")
    return _turned(math.exp(z.real), z.imag)


@replaces(cmath.sqrt)
@apart
def sqrt(z: Any) -> Any:
    """Takes the root by Kahan's method. The parts are scaled down so that no sum overflows."""
    if not (z := _finite(_operand(z))):
        return Complex(0.0, z.imag)
    x, y = abs(z.real), abs(z.imag)
    if x < 1e-307 and y < 1e-307:
        give_up("the root of a complex number is close to underflow")
    larger = 2.0 * math.sqrt(x / 8.0 + abs(Complex(x / 8.0, y / 8.0)))
    smaller = y / (2.0 * larger)
    return Complex(larger, sign_of(smaller, z.imag)) if z.real >= 0.0 else Complex(smaller, sign_of(larger, z.imag))
