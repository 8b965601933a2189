"""The settings of the decimal context that machine code is compiled for. They must be the same where it runs."""

from __future__ import annotations

import decimal
from typing import NamedTuple

ROUNDINGS = (
    *(decimal.ROUND_DOWN, decimal.ROUND_UP, decimal.ROUND_FLOOR, decimal.ROUND_CEILING),
    *(decimal.ROUND_HALF_DOWN, decimal.ROUND_HALF_UP, decimal.ROUND_HALF_EVEN, decimal.ROUND_05UP),
)
DOWN, UP, FLOOR, CEILING, HALF_DOWN, HALF_UP, HALF_EVEN, _ = range(len(ROUNDINGS))
MOST_DIGITS = 57
"""Any int of this many digits fits in 192 bits."""
LARGEST_EXPONENT = 10**5


class Settings(NamedTuple):
    precision: int
    rounding: int
    """A position in `ROUNDINGS`."""
    safe_exponent: int
    """A result whose exponent is no further from 0 than this cannot overflow, underflow or be clamped."""
    traps_rounding: bool
    traps_floats: bool
    capitals: bool


def settings() -> Settings:
    context = decimal.getcontext()
    highest = context.Emax - MOST_DIGITS - 1 - context.prec * context.clamp
    return Settings(
        context.prec,
        ROUNDINGS.index(context.rounding),
        min(LARGEST_EXPONENT, highest, -context.Emin),
        context.traps[decimal.Inexact] or context.traps[decimal.Rounded],
        context.traps[decimal.FloatOperation],
        bool(context.capitals),
    )


def fingerprint() -> int:
    return hash(settings())
