"""Arithmetic on finite Decimals, by the General Decimal Arithmetic Specification.

A function returns None to leave its case to Python: an error, a signal that is trapped, or a step with too many digits.
"""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler import decimal_context as context
from pregel_dataflow.compiler.decimal_context import MOST_DIGITS
from pregel_dataflow.compiler.library.long_ints import digit_count, divided, power_of_ten, with_zeros, without_zeros
from pregel_dataflow.compiler.library.machine import give_up, unchecked, widened
from pregel_dataflow.compiler.registry import HOOKS, PURE, apart, folded

PURE.update([context.settings, context.fingerprint])


@folded
def _decimal_class() -> Any:
    return HOOKS["Decimal"]


def _made(negative: bool, digits: Any, exponent: int) -> Any:
    return _decimal_class()(negative, digits, exponent)


@apart
def _rounded(quotient: Any, rest: Any, divisor: Any, negative: bool, rounding: int) -> Any:
    if not rest or rounding == context.DOWN:
        return quotient
    if rounding <= context.CEILING:
        goes_up = rounding == context.UP or negative == (rounding == context.FLOOR)
    elif rounding > context.HALF_EVEN:
        goes_up = not divided(quotient, widened(5))[1]
    elif rest == (missing := unchecked("sub", divisor, rest)):
        goes_up = rounding == context.HALF_UP or (rounding == context.HALF_EVEN and quotient.low & 1 == 1)
    else:
        goes_up = rest > missing
    return unchecked("add", quotient, goes_up)


@apart
def shortened(a: Any, places: int, rounding: int) -> Any:
    """Returns the digits, rounded so as to drop the last `places` of them."""
    if places > MOST_DIGITS:  # all the digits are less than half a unit
        quotient, rest, unit = widened(0), widened(bool(a.digits)), widened(10)
    else:
        quotient, rest = divided(a.digits, unit := power_of_ten(places))
    return _rounded(quotient, rest, unit, a.negative, rounding)


@apart
def fitted(a: Any, precision: int, rounding: int) -> Any:
    """Rounds a result to the precision."""
    while precision <= MOST_DIGITS and a.digits >= power_of_ten(precision):  # a carry takes a second round
        if context.settings().traps_rounding:
            return None
        places = digit_count(a.digits) - precision
        a = _made(a.negative, shortened(a, places, rounding), a.exponent + places)
    return a if -context.settings().safe_exponent <= a.exponent <= context.settings().safe_exponent else None


def finished(a: Any) -> Any:
    return None if a is None else fitted(a, context.settings().precision, context.settings().rounding)


@apart
def _aligned(a: Any, b: Any) -> Any:
    """Returns the digits of both at the lower of their exponents, and that exponent."""
    gap = a.exponent - b.exponent
    if gap and digit_count(a.digits if gap > 0 else b.digits) + abs(gap) > MOST_DIGITS:
        return None
    if gap < 0:
        return a.digits, with_zeros(b.digits, -gap), a.exponent
    return with_zeros(a.digits, gap), b.digits, b.exponent


@apart
def order(a: Any, b: Any) -> Any:
    """Returns a number with the sign of `a - b`."""
    if not a.digits or not b.digits or a.negative != b.negative:
        return _sign(a) - _sign(b)
    if (both := _aligned(a, b)) is None:
        gap = digit_count(a.digits) + a.exponent - digit_count(b.digits) - b.exponent
        return _sign(a) * gap if gap else give_up("a Decimal has more than 57 digits")
    return _sign(a) * ((both[0] > both[1]) - (both[0] < both[1]))


def _sign(a: Any) -> int:
    return 0 if not a.digits else -1 if a.negative else 1


@apart
def exact_sum(a: Any, b: Any, rounding: int) -> Any:
    if (both := _aligned(a, b)) is None:
        return None
    x, y, exponent = both
    if a.negative == b.negative:
        return _made(a.negative, x + y, exponent)
    if x < y:
        return _made(b.negative, unchecked("sub", y, x), exponent)
    return _made(rounding == context.FLOOR if x == y else a.negative, unchecked("sub", x, y), exponent)


def total(a: Any, b: Any) -> Any:
    return finished(exact_sum(a, b, context.settings().rounding))


def difference(a: Any, b: Any) -> Any:
    return total(a, b.copy_negate())


@apart
def exact_product(a: Any, b: Any) -> Any:
    is_long = a.digits.high | a.digits.middle | b.digits.high | b.digits.middle
    if is_long and digit_count(a.digits) + digit_count(b.digits) > MOST_DIGITS:
        return None
    return _made(a.negative != b.negative, unchecked("mul", a.digits, b.digits), a.exponent + b.exponent)


def product(a: Any, b: Any) -> Any:
    return finished(exact_product(a, b))


@apart
def _quotient(a: Any, b: Any, precision: int, rounding: int) -> Any:
    negative, exponent = a.negative != b.negative, a.exponent - b.exponent
    places = precision + digit_count(b.digits) - digit_count(a.digits)
    if not b.digits or places < 1 or precision + digit_count(b.digits) > MOST_DIGITS:
        return None
    places -= with_zeros(a.digits, places) >= with_zeros(b.digits, precision)
    digits, rest = divided(with_zeros(a.digits, places), b.digits)  # it has `precision` digits, or is 0
    if rest:
        if context.settings().traps_rounding:
            return None
        digits, exponent = _rounded(digits, rest, b.digits, negative, rounding), exponent - places
    elif digits:
        digits, removed = without_zeros(digits, places)
        exponent += removed - places
    return fitted(_made(negative, digits, exponent), precision, rounding)


def quotient(a: Any, b: Any) -> Any:
    return _quotient(a, b, context.settings().precision, context.settings().rounding)


@apart
def quotient_and_rest(a: Any, b: Any) -> Any:
    if not b.digits or (both := _aligned(a, b)) is None:
        return None
    whole, left = divided(both[0], both[1])
    rest = finished(_made(a.negative, left, both[2]))
    if rest is None or digit_count(whole) > context.settings().precision or context.settings().safe_exponent < 0:
        return None
    return _made(a.negative != b.negative, whole, 0), rest


def whole_quotient(a: Any, b: Any) -> Any:
    both = quotient_and_rest(a, b)
    return None if both is None else both[0]


def remainder(a: Any, b: Any) -> Any:
    both = quotient_and_rest(a, b)
    return None if both is None else both[1]


@apart
def power(a: Any, b: Any) -> Any:
    """Raises to a whole power by squaring. Each step rounds as Python's does, since that decides the last digit."""
    if b.exponent or not 0 < b.digits < 10**6 or not a.digits or not order(a.copy_abs(), _made(False, widened(1), 0)):
        return None
    count, precision = b.digits.low, context.settings().precision + digit_count(b.digits) + 2 + b.negative
    base = _quotient(_made(False, widened(1), 0), a, precision, context.HALF_EVEN) if b.negative else a
    result, bit = base, count.bit_length() - 1
    while bit and result is not None and base is not None:
        bit -= 1
        result = _step(result, result, precision)
        if count >> bit & 1 and result is not None:
            result = _step(result, base, precision)
    return finished(result)


@apart
def _step(a: Any, b: Any, precision: int) -> Any:
    """Multiplies and rounds. A product that is too long is cut, and a last digit records whether that was exact."""
    places = max(digit_count(a.digits) + digit_count(b.digits) + 1 - MOST_DIGITS, 0)
    if digit_count(a.digits) + places > MOST_DIGITS or precision > MOST_DIGITS - 3:
        return None
    high, low = divided(b.digits, power_of_ten(places))
    carry, rest = divided(unchecked("mul", a.digits, low), power_of_ten(places))
    digits = unchecked("mul", a.digits, high) + carry
    if places:
        digits, places = with_zeros(digits, 1) + bool(rest), places - 1
    made = _made(a.negative != b.negative, digits, a.exponent + b.exponent + places)
    return fitted(made, precision, context.HALF_EVEN)


@apart
def quantized(a: Any, exponent: int, rounding: int) -> Any:
    places, settings = a.exponent - exponent, context.settings()
    if not -settings.safe_exponent <= exponent <= settings.safe_exponent:
        return None
    if settings.traps_rounding if places < 0 else digit_count(a.digits) + places > MOST_DIGITS:
        return None
    digits = shortened(a, -places, rounding) if places < 0 else with_zeros(a.digits, places)
    return _made(a.negative, digits, exponent) if digit_count(digits) <= settings.precision else None


@apart
def normalized(a: Any) -> Any:
    if (a := finished(a)) is None:
        return None
    digits, removed = without_zeros(a.digits, MOST_DIGITS) if a.digits else (a.digits, -a.exponent)
    return finished(_made(a.negative, digits, a.exponent + removed))


def scaled(a: Any, b: Any) -> Any:
    if b.exponent or b.digits > context.settings().safe_exponent:
        return None
    return finished(_made(a.negative, a.digits, a.exponent + _sign(b) * b.digits.low))


@apart
def _precedes(a: Any, b: Any) -> Any:
    """Orders by value, then by sign, then by exponent."""
    return (order(a, b) or b.negative - a.negative or (a.exponent - b.exponent) * (1 - 2 * a.negative)) < 0


def smaller(a: Any, b: Any) -> Any:
    return finished(a if _precedes(a, b) else b)


def larger(a: Any, b: Any) -> Any:
    return finished(b if _precedes(a, b) else a)
