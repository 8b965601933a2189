"""Division and decimal digits for ints of up to 192 bits. No argument may be negative.

LLVM turns a division of such ints into a call to a C compiler's library, which this process may lack.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pregel_dataflow.compiler.decimal_context import MOST_DIGITS
from pregel_dataflow.compiler.library.machine import bits_as, cast, chopped, peek_input, unchecked, widened
from pregel_dataflow.compiler.objects import Wide
from pregel_dataflow.compiler.registry import apart

_POWERS_OF_TEN: Any = b"".join((10**n).to_bytes(24, "little") for n in range(MOST_DIGITS + 1))


def is_short(n: Any) -> Any:
    """Whether the int fits in 64 bits, so that `n.low` is all of it."""
    return (n.high | n.middle == 0) & (n.low >= 0)


@apart
def _estimate(n: Any) -> Any:
    high = float(n.high) * 2.0**64 + cast(bits_as(np.uint64, n.middle), float)
    return high * 2.0**64 + cast(bits_as(np.uint64, n.low), float)


def _binary_exponent(x: float) -> Any:
    return unchecked("sub", unchecked("lshr", bits_as(int, x), 52), 1023)


@apart
def divided(a: Any, b: Any) -> Any:
    """Returns the quotient and the rest. Each step finds 47 bits, from a float estimate that is slightly low."""
    if is_short(a) & is_short(b):
        return widened(unchecked("udiv", a.low, b.low)), widened(unchecked("urem", a.low, b.low))
    quotient, inverse = widened(0), (1 - 2.0**-48) / _estimate(b)
    while a >= b:
        estimate = _estimate(a) * inverse
        if estimate < 2.0**62:
            part = widened(chopped(estimate) or 1)
        else:
            mantissa = bits_as(int, estimate) & (2**52 - 1) | 2**52
            part = unchecked("shl", widened(mantissa), _binary_exponent(estimate) - 52)
        quotient, a = unchecked("add", quotient, part), unchecked("sub", a, unchecked("mul", part, b))
    return quotient, a


@apart
def nearest_float(a: Any, b: Any) -> Any:
    """Returns `a / b`, correctly rounded. `b` must be below 2**130."""
    shift = 58 + _binary_exponent(_estimate(b)) - _binary_exponent(_estimate(a) + 0.5)
    quotient, rest = divided(unchecked("shl", a, shift), b) if shift > 0 else divided(a, unchecked("shl", b, -shift))
    return float(quotient.low | bool(rest)) * bits_as(float, unchecked("shl", 1023 - shift, 52))


@apart
def modular_power(base: int, exponent: int, modulus: int) -> Any:
    result = int(modulus > 1)
    while exponent:
        if exponent & 1:
            result = modular_product(result, base, modulus)
        base, exponent = modular_product(base, base, modulus), unchecked("lshr", exponent, 1)
    return result


@apart
def modular_product(a: int, b: int, modulus: int) -> Any:
    return divided(unchecked("mul", widened(a), b), widened(modulus))[1].low


@apart
def power_of_ten(n: int) -> Any:
    row = unchecked("add", _POWERS_OF_TEN.address, unchecked("mul", n, 24))
    return Wide(peek_input(row, 0, int), peek_input(row, 1, int), peek_input(row, 2, int))


@apart
def with_zeros(n: Any, count: int) -> Any:
    """Returns `n * 10**count`, which must have at most `MOST_DIGITS` digits."""
    return unchecked("mul", n, power_of_ten(count)) if count else n


@apart
def without_zeros(n: Any, most: int) -> Any:
    """Removes at most `most` zeros from the end of a positive int. Returns the int, and how many were removed."""
    removed, step = 0, 32
    while step:
        if removed + step <= most and unchecked("shl", n.low, 64 - step) == 0:  # 10**step is a multiple of 2**step
            quotient, rest = divided(n, power_of_ten(step))
            if not rest:
                n, removed = quotient, removed + step
        step = unchecked("lshr", step, 1)
    return n, removed


@apart
def digit_count(n: Any) -> Any:
    if not n:
        return 1
    least = unchecked("lshr", (_binary_exponent(_estimate(n)) + 1) * 1233, 12)  # 1233 / 2**12 is log10(2)
    return least + (n >= power_of_ten(least))
