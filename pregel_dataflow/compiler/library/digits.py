"""Numbers to decimal digits and back, exactly.

Floats are scaled by a power of ten that a float holds exactly, and a fused multiply-add gives the rounding error of
that product. A function that writes a float returns "" if the float is beyond this method's range.
"""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler.library.machine import bits_as, c_call, cast, chopped, unchecked
from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.numbers import nearest
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.text import Str, extension, hex_digit, minus, new_text
from pregel_dataflow.compiler.library.text_letters import is_digit
from pregel_dataflow.compiler.objects import Wide
from pregel_dataflow.compiler.registry import apart, by_type, seldom
from pregel_dataflow.model.types import INT_MAX, INT_MIN

MOST_PLACES = 22
"""The last power of ten that a float holds exactly."""
_EXPONENT_BITS = 0x7FF << 52


def magnitude(number: int) -> Any:
    """Returns the absolute value as an unsigned word, which holds that of -2**63 too."""
    return minus(0, number) if number < 0 else number


@apart
def written(negative: bool, unsigned: int, places: int) -> Any:
    """Returns the digits of an unsigned word, with a point before the last `places` of them."""
    made = new_text(plus(places, 23))
    at, point = made.size, minus(made.size, places)
    while unsigned or at >= point - (places > 0):
        at = minus(at, 1)
        if places and at == point - 1:
            made._set(at, 46)
        else:
            made._set(at, plus(48, unchecked("urem", unsigned, 10)))
            unsigned = unchecked("udiv", unsigned, 10)
    made._set(minus(at, 1), 45)
    return made._cut(minus(at, negative), made.size)


@by_type
def digits_of(number: Any) -> Any:
    if isinstance(number, Wide) and not INT_MIN <= number <= INT_MAX:  # type: ignore[operator]
        return _many_digits(number)
    return written(cast(number, int) < 0, magnitude(cast(number, int)), 0)


@seldom
def _many_digits(number: Any) -> Any:
    rest, text = abs(number), ""
    while rest:
        above = rest // 10**18
        text, rest = written(False, cast(rest - above * 10**18, int), 0).zfill(18 if above else 0) + text, above
    return "-" + text if number < 0 else text


@apart
def in_binary_base(unsigned: int, bits: int) -> Any:
    """Returns the digits of an unsigned word in the base 2**bits."""
    made, at = new_text(64), 64
    while unsigned or at == 64:
        at = minus(at, 1)
        made._set(at, hex_digit(unsigned & minus(unchecked("shl", 1, bits), 1)))
        unsigned = unchecked("lshr", unsigned, bits)
    return made._cut(at, 64)


def _power_of_ten(exponent: int) -> float:
    power = 1.0
    for _ in indices(exponent):
        power *= 10.0
    return power


def _error_of_product(a: float, b: float) -> Any:
    return c_call("llvm.fma.f64", float, a, b, -(a * b))


@apart
def rounded_product(a: float, b: float) -> Any:
    """Returns the int nearest to the exact product, or the even one in a tie. The product must be below 2**52."""
    whole = nearest(a * b)
    gap = a * b - whole
    if abs(gap) == 0.5 and (error := _error_of_product(a, b)) and (error > 0.0) == (gap > 0.0):
        whole += 2.0 * gap
    return chopped(whole)


@apart
def fixed(x: float, places: int) -> Any:
    """Writes a float that is not negative, as the format type `f` does."""
    scale = _power_of_ten(places)
    return written(False, rounded_product(x, scale), places) if x * scale < 2.0**52 else ""


@apart
def significant(x: float, count: int, is_general: bool) -> Any:
    """Writes up to 14 significant digits of a float that is not negative, as the format type `e` or `g` does."""
    least, scale, places = _power_of_ten(count - 1), 1.0, 0 if x else count - 1
    while x and x * scale < least and places < MOST_PLACES:
        scale, places = scale * 10.0, places + 1
    if x and not least <= x * scale < least * 10.0:
        return ""
    digits = rounded_product(x, scale)
    if digits == chopped(least * 10.0):
        digits, places = digits // 10, places - 1
    exponent = count - 1 - places
    if is_general and -4 <= exponent < count:
        return _trimmed(digits, places, 0)
    start = _trimmed(digits, count - 1, 0 if is_general else count)
    return f"{start}{'e-' if exponent < 0 else 'e+'}{digits_of(abs(exponent)).zfill(2)}"


@apart
def _trimmed(digits: int, places: int, least: int) -> Any:
    """Writes the digits without the zeros at their end, but with at least `least` of their places."""
    while places > least and not unchecked("urem", digits, 10):
        digits, places = unchecked("udiv", digits, 10), minus(places, 1)
    return written(False, digits, places)


@apart
def shortest(x: float) -> Any:
    """Writes a float that is not negative, as `repr` does, if that needs no exponent.

    The float is scaled to 17 digits. The answer is the nearest multiple of 100, or else of 10, or else of 1, that is
    less than half a unit in the last place from it.
    """
    if not 1e-4 <= x < 1e16:
        return "" if x else "0.0"
    scale, places = 10.0, 1
    while x * scale < 1e16:
        scale, places = scale * 10.0, plus(places, 1)
    whole, error = chopped(x * scale), _error_of_product(x, scale)
    reach, step = bits_as(float, bits_as(int, x) & _EXPONENT_BITS) * 2.0**-53 * scale, 100
    while step:
        rest = unchecked("urem", whole, step)
        excess = float(rest) + error
        shift = nearest(excess / float(step)) * float(step)
        distance = abs(excess - shift)
        if distance < reach + 1e-9:
            is_doubtful = distance > min(reach, 0.5 * float(step)) - 1e-9
            return "" if is_doubtful else _trimmed(whole - rest + chopped(shift), places, 1)
        step = unchecked("udiv", step, 10)
    return ""


@apart
def _scanned(text: Any) -> Any:
    """Reads up to 18 digits, with an optional sign, point and spaces around them.

    Returns whether it could, whether there is a minus, the digits, and how many follow the point. That is -1 if there
    is no point.
    """
    low, high = 0, text.size
    while low < high and text._byte(low) == 32:
        low = plus(low, 1)
    while low < high and text._byte(minus(high, 1)) in (10, 32):
        high = minus(high, 1)
    sign = text._byte(low) if low < high else 0
    digits, count, places = 0, 0, -1
    for at in indices(high, plus(low, sign in (43, 45))):
        byte = text._byte(at)
        if is_digit(byte) and count < 18:
            digits, count, places = digits * 10 + (byte & 15), plus(count, 1), plus(places, places >= 0)
        elif byte == 46 and places < 0:
            places = 0
        else:
            return False, False, 0, 0
    return count > 0, sign == 45, digits, places


@extension
class _Parsing(Str):
    @apart
    def as_int(self) -> Any:
        is_plain, negative, digits, places = _scanned(self)
        return (-digits if negative else digits) if is_plain and places < 0 else through_python(int, self)

    @apart
    def as_float(self) -> Any:
        is_plain, negative, digits, places = _scanned(self)
        if not is_plain or digits > 2**53:
            return through_python(float, self)
        return (-float(digits) if negative else float(digits)) / _power_of_ten(places)
