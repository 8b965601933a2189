"""The stand-in for finite Decimals of up to 57 digits. Python is called for what `decimal_arithmetic.py` leaves."""

from __future__ import annotations

import decimal
import operator
from typing import Any

from pregel_dataflow.compiler import decimal_context as context
from pregel_dataflow.compiler.decimal_context import LARGEST_EXPONENT, MOST_DIGITS
from pregel_dataflow.compiler.frame import DECIMAL_CONTEXT
from pregel_dataflow.compiler.library import decimal_arithmetic as arithmetic
from pregel_dataflow.compiler.library import long_ints
from pregel_dataflow.compiler.library.long_ints import digit_count, divided, power_of_ten, with_zeros
from pregel_dataflow.compiler.library.machine import cast, give_up, poke_small, unchecked, widened, word
from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.numbers import hash_of_int, index
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.text import new_text
from pregel_dataflow.compiler.objects import WideConstant
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, folded, replaces, seldom, stands_for

PURE.add(decimal.Decimal)
_MODULUS = 2**61 - 1
_TENTH = pow(10, -1, _MODULUS)


def _require_same_context() -> None:
    if word(DECIMAL_CONTEXT) != context.fingerprint():
        give_up("the decimal context has other settings here")


@folded
def _position_of(rounding: Any) -> int:
    if rounding is None:
        return context.settings().rounding
    for at, name in enumerate(context.ROUNDINGS):
        if name == rounding:
            return at
    raise TypeError


def _or_python(result: Any, method: Any, *arguments: Any) -> Any:
    _require_same_context()
    return _in_python(method, arguments) if result is None else result


@seldom
def _in_python(method: Any, arguments: Any) -> Any:
    return through_python(method, *arguments)


def _binary(name: str, native: Any) -> Any:
    method = getattr(decimal.Decimal, name)
    return apart(lambda a, b: _or_python(native(a, b), method, a, b))


def _operator(name: str, native: Any) -> tuple[Any, Any]:
    """Returns an operator's method, and the reflected one."""
    apply = _binary(f"__{name}__", native)
    return (
        lambda self, other: apply(self, new_decimal(other)) if isinstance(other, (int, Decimal)) else NotImplemented,
        lambda self, other: apply(new_decimal(other), self) if isinstance(other, (int, Decimal)) else NotImplemented,
    )


def _method(name: str, native: Any) -> Any:
    apply = _binary(name, native)
    return lambda self, other: apply(self, _operand(other))


@by_type
def _operand(value: Any) -> Any:
    if not isinstance(value, (int, Decimal)):
        give_up("a method of a Decimal gets neither a Decimal nor an int of 64 bits")
    return new_decimal(value)


def _comparison(name: str) -> Any:
    test, method = getattr(operator, name), getattr(decimal.Decimal, name)

    def compare(self: Any, other: Any) -> Any:
        if isinstance(other, (int, Decimal)):
            return test(arithmetic.order(self, new_decimal(other)), 0)
        if isinstance(other, complex) and test is operator.eq:
            return not other.imag and self == other.real
        if not isinstance(other, float):
            return NotImplemented
        _require_same_context()
        ours, theirs = float(self), float(other)  # rounding may make them equal, but cannot swap them
        if not context.settings().traps_floats and (ours < theirs or ours > theirs or not (self or theirs)):
            return test(ours, theirs)
        return through_python(method, self, theirs)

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

    __add__, __radd__ = _operator("add", arithmetic.total)
    __sub__, __rsub__ = _operator("sub", arithmetic.difference)
    __mul__, __rmul__ = _operator("mul", arithmetic.product)
    __truediv__, __rtruediv__ = _operator("truediv", arithmetic.quotient)
    __floordiv__, __rfloordiv__ = _operator("floordiv", arithmetic.whole_quotient)
    __mod__, __rmod__ = _operator("mod", arithmetic.remainder)
    __divmod__, __rdivmod__ = _operator("divmod", arithmetic.quotient_and_rest)
    __pow__, __rpow__ = _operator("pow", arithmetic.power)
    __eq__, __lt__, __le__, __gt__, __ge__ = map(_comparison, ["__eq__", "__lt__", "__le__", "__gt__", "__ge__"])
    min, max = _method("min", arithmetic.smaller), _method("max", arithmetic.larger)
    scaleb = _method("scaleb", arithmetic.scaled)

    def copy_negate(self) -> Any:
        return Decimal(not self.negative, self.digits, self.exponent)

    def copy_abs(self) -> Any:
        return Decimal(False, self.digits, self.exponent)

    def copy_sign(self, other: Any) -> Any:
        return Decimal(_operand(other).negative, self.digits, self.exponent)

    @apart
    def __pos__(self) -> Any:
        signed = self if self or context.settings().rounding == context.FLOOR else self.copy_abs()
        return _or_python(arithmetic.finished(signed), decimal.Decimal.__pos__, self)

    def __neg__(self) -> Any:
        return +self.copy_negate()

    def __abs__(self) -> Any:
        return +self.copy_abs()

    @apart
    def normalize(self) -> Any:
        return _or_python(arithmetic.normalized(self), decimal.Decimal.normalize, self)

    def quantize(self, exp: Any, rounding: Any = None) -> Any:
        return self._quantized(_operand(exp), _position_of(rounding))

    @apart
    def _quantized(self, unit: Any, rounding: int) -> Any:
        result = arithmetic.quantized(self, unit.exponent, rounding)
        if context.settings().traps_rounding:  # Python then raises unless the result is exact, whatever the mode
            return _or_python(result, decimal.Decimal.quantize, self, unit)
        _require_same_context()
        return give_up("a quantized Decimal has too many digits") if result is None else result

    def to_integral_value(self, rounding: Any = None) -> Any:
        _require_same_context()
        position = _position_of(rounding)
        if self.exponent >= 0:
            return self
        return Decimal(self.negative, arithmetic.shortened(self, -self.exponent, position), 0)

    to_integral = to_integral_value

    @apart
    def _whole(self, rounding: int) -> Any:
        if self.exponent > 18 and self:
            give_up("an int passes 64 bits")
        if self.exponent < 0:
            whole = arithmetic.shortened(self, -self.exponent, rounding)
        else:
            whole = with_zeros(widened(cast(self.digits, int)), self.exponent if self else 0)
        return cast(unchecked("sub", widened(0), whole) if self.negative else whole, int)

    def __int__(self) -> Any:
        return self._whole(context.DOWN)

    __trunc__ = __int__

    def __floor__(self) -> Any:
        return self._whole(context.FLOOR)

    def __ceil__(self) -> Any:
        return self._whole(context.CEILING)

    def __round__(self, places: Any = None) -> Any:
        if places is None:
            return self._whole(context.HALF_EVEN)
        if not isinstance(places, int):
            return through_python(round, self, places)
        return self.quantize(Decimal(False, widened(1), -index(places)))

    @apart
    def __float__(self) -> Any:
        if self.exponent < -39 or digit_count(self.digits) + self.exponent > MOST_DIGITS:
            return through_python(float, self)
        dividend, divisor = with_zeros(self.digits, max(self.exponent, 0)), power_of_ten(max(-self.exponent, 0))
        size = long_ints.nearest_float(dividend, divisor)
        return -size if self.negative else size

    def __bool__(self) -> bool:
        return bool(self.digits)

    @apart
    def __hash__(self) -> Any:
        scale = long_ints.modular_power(_TENTH if self.exponent < 0 else 10, abs(self.exponent), _MODULUS)
        code = long_ints.modular_product(divided(self.digits, widened(_MODULUS))[1].low, scale, _MODULUS)
        return hash_of_int(-code if self.negative else code)

    def adjusted(self) -> Any:
        return digit_count(self.digits) + self.exponent - 1

    def is_zero(self) -> bool:
        return not self.digits

    def is_signed(self) -> bool:
        return self.negative

    def is_finite(self) -> bool:
        return True

    def is_nan(self) -> bool:
        return False

    is_infinite = is_nan

    @apart
    def __str__(self) -> Any:
        count = digit_count(self.digits)
        if self.exponent <= 0 and count + self.exponent > -6:
            return self._fixed_point(max(count, 1 - self.exponent), -self.exponent)
        _require_same_context()
        power = self.adjusted()
        letter = ("E" if power < 0 else "E+") if context.settings().capitals else ("e" if power < 0 else "e+")
        return self._fixed_point(count, count - 1) + letter + str(power)

    @apart
    def _fixed_point(self, count: int, places: int) -> Any:
        """Returns the sign and `count` digits, of which `places` follow the point."""
        text = new_text(self.negative + count + (places > 0))
        poke_small(text.address, 0, 8, 45)  # the minus sign, which a digit overwrites if there is none
        at, rest, chunk = text.size, self.digits, 0
        for place in indices(count):
            if unchecked("urem", place, 18) == 0:
                rest, low = divided(rest, widened(10**18))
                chunk = low.low
            if place == places > 0:
                poke_small(text.address, at := plus(at, -1), 8, 46)  # the point
            poke_small(text.address, at := plus(at, -1), 8, plus(48, unchecked("urem", chunk, 10)))
            chunk = unchecked("udiv", chunk, 10)
        return text


@apart
def _parsed(text: Any) -> Any:
    negative = text.size > 0 and text._byte(0) == 45
    digits, count, point, exponent = widened(0), 0, -1, 0
    for at in indices(text.size, int(negative)):
        byte = text._byte(at)
        if 48 <= byte <= 57 and digits < 10 ** (MOST_DIGITS - 1):
            digits, count = unchecked("add", unchecked("mul", digits, 10), byte & 15), plus(count, 1)
        elif byte == 46 and point < 0:
            point = count
        elif byte | 32 == 101:
            exponent = _exponent_from(text, at + 1)
            break
        else:
            give_up("a text is no plain Decimal of up to 57 digits")
    if not count:
        give_up("a text is no plain Decimal of up to 57 digits")
    return Decimal(negative, digits, exponent if point < 0 else exponent + point - count)


@apart
def _exponent_from(text: Any, start: int) -> int:
    sign = text._byte(start) if start + 1 < text.size else 0
    size = 0 if start < text.size else -1
    for at in indices(text.size, start + (sign == 43 or sign == 45)):
        size = size * 10 + (text._byte(at) & 15) if 48 <= text._byte(at) <= 57 and size >= 0 else -1
    if not 0 <= size <= LARGEST_EXPONENT:
        give_up("the exponent of a Decimal is too large, or no plain number")
    return -size if sign == 45 else size


@replaces(decimal.Decimal)
@by_type
def new_decimal(value: Any = 0) -> Any:
    if isinstance(value, Decimal):
        return value
    if isinstance(value, int):
        return _of_int(int(value))
    return _parsed(value) if isinstance(value, str) else through_python(decimal.Decimal, value)


@apart
def _of_int(n: int) -> Any:
    return Decimal(n < 0, unchecked("sub", widened(0), n) if n < 0 else widened(n), 0)


@stands_for(decimal.Context)
class Context:
    def add(self: Any, a: Any, b: Any) -> Any:
        return _unrounded(arithmetic.exact_sum(_operand(a), _operand(b), _position_of(self.rounding)), self.prec)

    def multiply(self: Any, a: Any, b: Any) -> Any:
        return _unrounded(arithmetic.exact_product(_operand(a), _operand(b)), self.prec)


def _unrounded(value: Any, precision: int) -> Any:
    if value is None or digit_count(value.digits) > precision or abs(value.exponent) > LARGEST_EXPONENT:
        give_up("a Decimal has to be rounded, or has more than 57 digits")
    return value
