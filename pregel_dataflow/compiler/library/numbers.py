"""Ints, floats, bools and NumPy's scalars."""

from __future__ import annotations

import decimal
import enum
import inspect
import math
import operator
from typing import Any

import numpy as np

from pregel_dataflow.compiler.library.long_ints import divided, modular_power
from pregel_dataflow.compiler.library.machine import (
    bits_as,
    c_call,
    cast,
    chopped,
    give_up,
    raise_flag,
    refuse,
    unchecked,
    widened,
)
from pregel_dataflow.compiler.library.python_calls import Handle, through_python
from pregel_dataflow.compiler.library.reflection import has_method, underlying
from pregel_dataflow.compiler.registry import (
    PURE,
    STAND_INS,
    apart,
    by_type,
    folded,
    hook,
    replaces,
    takes_wide,
)
from pregel_dataflow.model.exact import NUMPY_NUMBERS
from pregel_dataflow.model.types import INT_MAX, INT_MIN

NUMBER = int, float, np.number, np.bool_
REAL = float, np.floating
_MODULUS = 2**61 - 1
PURE.update([int, float, bool, abs, round, divmod, len, str])


def is_finite(x: float) -> bool:
    return abs(x) < math.inf


def sign_of(x: float, sign: float) -> Any:
    return c_call("llvm.copysign.f64", float, x, sign)


def floor(x: float) -> Any:
    return c_call("llvm.floor.f64", float, x)


def nearest(x: float) -> Any:
    return c_call("llvm.rint.f64", float, x)


@hook
def truncated(x: float) -> Any:
    if not -(2.0**63) <= x < 2.0**63:
        give_up("an int passes 64 bits")
    return chopped(x)


@hook
def int_minus_float(whole: int, real: float) -> float:
    """Returns `whole - real` with an exact sign, even for an int that a float cannot hold."""
    gap = float(whole) - real
    if gap != 0.0 or -(2**53) <= whole <= 2**53:
        return gap
    return -1.0 if real >= 2.0**63 else float(whole - chopped(real))


def _require_divisor(a: Any, b: Any) -> None:
    if b == 0:
        raise ZeroDivisionError
    if b == -1 and a == INT_MIN:
        give_up("an int passes 64 bits")


@hook
def int_floordiv(a: int, b: int) -> Any:
    _require_divisor(a, b)
    rest = unchecked("srem", a, b)
    return unchecked("sub", unchecked("sdiv", a, b), (rest != 0) & (rest ^ b < 0))


@hook
def int_mod(a: int, b: int) -> Any:
    _require_divisor(a, b)
    rest = unchecked("srem", a, b)
    return unchecked("add", rest, b) if (rest != 0) & (rest ^ b < 0) else rest


@hook
def int_truediv(a: int, b: int) -> Any:
    if not (-(2**53) <= a <= 2**53 and -(2**53) <= b <= 2**53) and b != 0:
        return through_python(int.__truediv__, a, b)
    return float(a) / float(b)


@hook
def int_pow(a: int, b: int) -> Any:
    return float(a) ** float(b) if b < 0 else whole_pow(a, b)


@hook
def whole_pow(a: int, b: int) -> Any:
    if b == 2:
        return a * a
    return _by_squaring(a, b)


@apart
def _by_squaring(a: int, b: int) -> int:
    result = 1
    while b:
        if b & 1:
            result *= a
        b >>= 1
        if b:
            a *= a
    return result


@hook
def int_lshift(a: int, b: int) -> Any:
    if b < 0:
        raise ValueError
    if b > 63 or unchecked("ashr", unchecked("shl", a, b), b) != a:
        if a:
            give_up("an int passes 64 bits")
        return 0
    return unchecked("shl", a, b)


@hook
def int_rshift(a: int, b: int) -> Any:
    if b < 0:
        raise ValueError
    return unchecked("ashr", a, b if b < 63 else 63)


@hook
@takes_wide
def wide_lshift(a: Any, b: Any) -> Any:
    a = widened(a)
    if not 0 <= b < 192 or unchecked("ashr", unchecked("shl", a, b), b) != a:
        give_up("an int passes 192 bits")
    return unchecked("shl", a, b)


@hook
@takes_wide
def wide_rshift(a: Any, b: Any) -> Any:
    if b < 0:
        raise ValueError
    return unchecked("ashr", widened(a), cast(b, int) if b < 191 else 191)


@apart
def _long_division(a: Any, b: Any) -> Any:
    quotient, rest = divided(abs(a), abs(b))
    if (a < 0) != (b < 0):
        quotient, rest = (-quotient - 1, abs(b) - rest) if rest else (-quotient, rest)
    return quotient, -rest if b < 0 else rest


def _wide_divmod(a: Any, b: Any) -> Any:
    if INT_MIN < a <= INT_MAX and INT_MIN < b <= INT_MAX:
        return widened(cast(a, int) // cast(b, int)), widened(cast(a, int) % cast(b, int))
    if b == 0:
        raise ZeroDivisionError
    return _long_division(widened(a), widened(b))


@hook
@takes_wide
def wide_floordiv(a: Any, b: Any) -> Any:
    return _wide_divmod(a, b)[0]


@hook
@takes_wide
def wide_mod(a: Any, b: Any) -> Any:
    return unchecked("and", widened(a), b - 1) if b > 0 and not widened(b) & (b - 1) else _wide_divmod(a, b)[1]


@hook
@takes_wide
def wide_truediv(a: Any, b: Any) -> Any:
    return through_python(int.__truediv__, a, b)


@hook
def float_mod(a: float, b: float) -> Any:
    if b == 0.0:
        raise ZeroDivisionError
    rest = c_call("fmod", float, a, b)
    if not rest:
        return sign_of(0.0, b)
    return rest + b if (b < 0.0) != (rest < 0.0) else rest


@hook
def float_floordiv(a: float, b: float) -> Any:
    if b == 0.0:
        raise ZeroDivisionError
    rest = c_call("fmod", float, a, b)
    quotient = (a - rest) / b
    if rest and (b < 0.0) != (rest < 0.0):
        quotient -= 1.0
    if not quotient:
        return sign_of(0.0, a / b)
    whole = floor(quotient)
    return whole + 1.0 if quotient - whole > 0.5 else whole


@hook
def float_pow(a: float, b: float) -> Any:
    result = c_call("pow", float, a, b)
    if not is_finite(result) and is_finite(a) and is_finite(b):
        give_up("a power is no finite real number")
    return result


@hook
def numpy_pow(a: float, b: float) -> Any:
    raise_flag("rounding")
    return c_call("pow", float, a, b)


def hash_of_int(n: int) -> Any:
    if 0 <= n < _MODULUS:
        return n
    rest = unchecked("srem", n, _MODULUS)
    return -2 if rest == -1 else rest


@apart
def _hash_of_float(x: float) -> Any:
    if not is_finite(x):
        if x != x:
            give_up("a NaN is hashed, which Python does by its address")
        return 314159 if x > 0.0 else -314159
    bits = bits_as(int, abs(x))
    exponent, digits = bits >> 52, bits & (2**52 - 1)
    digits, turn = (digits | 2**52, (exponent - 1075) % 61) if exponent else (digits, -1074 % 61)
    rotated = (unchecked("shl", digits, turn) & _MODULUS) | digits >> (61 - turn)
    return hash_of_int(-rotated if x < 0.0 else rotated)


def product_error(a: float, b: float) -> Any:
    """Returns what the float `a * b` lacks of the exact product."""
    return c_call("llvm.fma.f64", float, a, b, -(a * b))


@apart
def _rounded_float(x: float, digits: int) -> Any:
    if 0 <= digits <= 18:
        scale = float(whole_pow(10, digits))
        scaled = x * scale
        if abs(scaled) < 2.0**52:
            whole = nearest(scaled)
            if abs(scaled - whole) == 0.5 and (error := product_error(x, scale)):  # it only looks like a tie
                whole = scaled + sign_of(0.5, error)
            return sign_of(whole / scale, x)
        if not abs(scaled) < 2.0**54:
            return x
    return through_python(round, x, digits)


@apart
def _rounded_int(n: int, digits: int) -> Any:
    if not -18 <= digits < 0:
        return n if digits >= 0 else through_python(round, n, digits)
    unit = whole_pow(10, -digits)
    count, rest = n // unit, n % unit
    return (count + (2 * rest + (count & 1) > unit)) * unit


@hook
class Number:
    """The methods of all kinds of numbers."""

    def __neg__(self: Any) -> Any:
        if isinstance(self, REAL):
            return bits_as(type(self), bits_as(int, self) ^ INT_MIN)
        return type(self)(0) - self

    def __pos__(self: Any) -> Any:
        if isinstance(self, np.bool_):
            raise TypeError
        return int(self) if isinstance(self, bool) else self

    def __invert__(self: Any) -> Any:
        if isinstance(self, REAL):
            raise TypeError
        if isinstance(self, np.generic):
            return self ^ (np.True_ if isinstance(self, np.bool_) else type(self)(0) - type(self)(1))  # type: ignore[operator]
        return self ^ -1

    def __abs__(self: Any) -> Any:
        if isinstance(self, REAL):
            return bits_as(type(self), bits_as(int, self) & INT_MAX)
        if isinstance(self, (np.bool_, np.unsignedinteger)):
            return self
        return -self if self < 0 else +self

    def __hash__(self: Any) -> Any:
        if isinstance(self, np.uint64):
            return cast(self % np.uint64(_MODULUS), int)
        return _hash_of_float(float(self)) if isinstance(self, REAL) else hash_of_int(cast(self, int))

    def __round__(self: Any, digits: Any = None) -> Any:
        if isinstance(self, np.bool_):
            give_up()
        if digits is None:
            return int(nearest(float(self))) if isinstance(self, REAL) else int(self)
        if type(digits) is int and type(self) in (int, float):
            return _rounded_int(self, digits) if type(self) is int else _rounded_float(self, digits)
        return through_python(round, self, digits)

    @property
    def real(self: Any) -> Any:
        return int(self) if isinstance(self, bool) else self

    @property
    def imag(self: Any) -> Any:
        return type(self.real)(0)

    @property
    def numerator(self: Any) -> Any:
        if not isinstance(self, (int, np.integer)):
            raise AttributeError
        return +self

    @property
    def denominator(self: Any) -> Any:
        if not isinstance(self, (int, np.integer)):
            raise AttributeError
        return 1

    def conjugate(self: Any) -> Any:
        return np.int8(self) if isinstance(self, np.bool_) else self.real

    def item(self: Any) -> Any:
        if not isinstance(self, np.generic):
            raise AttributeError
        return cast(self, float if isinstance(self, REAL) else bool if isinstance(self, np.bool_) else int)

    def is_integer(self: Any) -> Any:
        if not isinstance(self, float):
            return through_python(type(self).is_integer, self)
        return is_finite(float(self)) and floor(self) == float(self)

    def bit_length(self: Any) -> Any:
        if not isinstance(self, int):
            raise AttributeError
        rest, length = abs(self), 0
        while rest:
            rest, length = rest >> 1, length + 1
        return length

    def bit_count(self: Any) -> Any:
        if isinstance(self, REAL):
            raise AttributeError
        return c_call("llvm.ctpop.i64", int, abs(int(self)))


@replaces(int)
@by_type
def to_int(x: Any = 0, base: Any = None) -> Any:
    x = underlying(x)
    if base is None and isinstance(x, str):
        return x.as_int()  # type: ignore[attr-defined]
    if base is not None:
        return through_python(int, x, base)
    return cast(x, int) if isinstance(x, NUMBER) else _converted(x, "__int__")


@replaces(float)
@by_type
def to_float(x: Any = 0.0) -> Any:
    x = underlying(x)
    if isinstance(x, str):
        return x.as_float()  # type: ignore[attr-defined]
    return cast(x, float) if isinstance(x, NUMBER) else _converted(x, "__float__")


@by_type
def real(x: Any) -> Any:
    """Converts an argument to a float as the functions of `math` do, which reject a string."""
    if isinstance(x, str):
        raise TypeError
    return float(x)


def _converted(x: Any, name: str) -> Any:
    if x is None or isinstance(x, (tuple, list, dict, set, complex, enum.Enum)):
        raise TypeError
    if not has_method(x, name):
        refuse("turning {} into a number does not compile", x)
    return getattr(x, name)()


@replaces(bool, operator.truth)
def to_bool(x: Any = False) -> bool:
    return True if x else False  # noqa: SIM210 - this is bool


@replaces(operator.index)
@by_type
def index(x: Any) -> Any:
    x = underlying(x)
    if isinstance(x, Handle):
        give_up("an int passes 64 bits")
    if not isinstance(x, (int, np.integer)):
        raise TypeError
    return cast(x, int)


@replaces(round)
@by_type
def rounded(number: Any, ndigits: Any = None) -> Any:
    return number.__round__() if ndigits is None else number.__round__(ndigits)


@folded
def _has_own_division(cls: Any) -> bool:
    names = [f"__{side}{name}__" for name in ("divmod", "floordiv", "mod") for side in ("", "r")]
    return any(inspect.isfunction(getattr(cls, name, None)) for name in names)


@replaces(divmod)
@by_type
def quotient_and_rest(a: Any, b: Any) -> Any:
    if _has_own_division(type(a)) or _has_own_division(type(b)):
        refuse("divmod of {} and {} does not compile; use // and %", a, b)
    if isinstance(a, (int, decimal.Decimal)) and isinstance(b, decimal.Decimal):
        return b.__rdivmod__(a)
    if isinstance(a, decimal.Decimal) and isinstance(b, int):
        return a.__divmod__(b)
    return a // b, a % b


@replaces(pow)
@by_type
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if type(base) is type(exp) is type(mod) is int and exp >= 0 and mod > 0:
        return modular_power(base % mod, exp, mod)
    return through_python(pow, base, exp, mod)


def _scalar_maker(scalar: type) -> Any:
    @by_type
    def make(x: Any = 0) -> Any:
        if not isinstance(x, NUMBER):
            refuse("making a NumPy scalar of {} does not compile", x)
        return cast(x, scalar)

    return make


STAND_INS.update({scalar: _scalar_maker(scalar) for scalar in NUMPY_NUMBERS})
PURE.update(NUMPY_NUMBERS)
