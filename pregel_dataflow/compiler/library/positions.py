"""Slices, and the positions that they choose."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler.library.machine import unchecked
from pregel_dataflow.compiler.library.memory import plus
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.registry import Plain, replaces, stands_for


@stands_for(slice)
class Slice(Plain):
    start: Any
    stop: Any
    step: Any

    @staticmethod
    def parts_of(value: slice) -> Any:
        return value.start, value.stop, value.step

    def within(self, size: int) -> Any:
        """Returns the first position, the step and the count that the slice selects from `size` items."""
        step = 1 if self.step is None else index(self.step)
        if step == 0:
            raise ValueError
        low, high = (0, size) if step > 0 else (-1, size - 1)
        first = clamped(self.start, size, low, high, low if step > 0 else high)
        return first, step, steps_between(first, clamped(self.stop, size, low, high, high if step > 0 else low), step)


def clamped(given: Any, size: int, low: int, high: int, default: int) -> Any:
    if given is None:
        return default
    at = index(given)
    at = plus(at, size) if at < 0 else at
    return low if at < low else high if at > high else at


def steps_between(start: int, stop: int, step: int) -> Any:
    gap = stop - start if step > 0 else start - stop
    return 0 if gap <= 0 else gap if step == 1 else (gap - 1) // abs(step) + 1


def position(given: Any, size: int) -> Any:
    at = index(given)
    at = plus(at, size) if at < 0 else at
    if not unchecked("ult", at, size):
        raise IndexError
    return at


@replaces(slice)
def new_slice(*given: Any) -> Any:
    return (
        Slice(None, given[0], None)
        if len(given) == 1
        else Slice(given[0], given[1], given[2] if len(given) > 2 else None)
    )
