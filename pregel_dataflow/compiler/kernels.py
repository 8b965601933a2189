"""The engine's own loops over arrays of numbers, for work that NumPy cannot do, or only in many passes.

A kernel takes flat arrays and ints, fills some of the arrays, and returns an int. It may index, loop over `indices`,
and call other such functions. Positions are checked, and may not be negative. `words.py` has further operations.
"""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from pregel_dataflow.compiler import compilations
from pregel_dataflow.compiler.call import Call, Unit
from pregel_dataflow.compiler.compilations import lock
from pregel_dataflow.compiler.machine_code import why_unavailable

ITEMS_LIKE_COMPILING = 100_000
_LOADS_LIKE_COMPILING = 20

Kinds = tuple[str | None, ...]
"""The name of each array's dtype, and None for each int."""


class Kernel:
    """A loop that runs interpreted until that has cost as much as getting machine code, so small graphs never wait."""

    def __init__(self, function: Callable[..., int | None]) -> None:
        self._function, self._items = function, 0
        self._units: dict[Kinds, Unit | None] = {}

    def __call__(self, *given: Any) -> int:
        # Only an input can be strided or unaligned, so a copy will do.
        arguments = [np.require(x, requirements=["C", "A"]) if isinstance(x, np.ndarray) else int(x) for x in given]
        self._items += max(len(x) for x in arguments if isinstance(x, np.ndarray))
        if not (unit := self._unit(tuple(None if isinstance(x, int) else _name(x.dtype) for x in arguments))):
            return self._function(*(x if isinstance(x, int) else x.data for x in arguments)) or 0
        if (result := run_unit(unit, arguments)) is None:
            raise IndexError(f"{self._function.__name__} was given a position or a number that is out of range")
        return result

    def _unit(self, kinds: Kinds) -> Unit | None:
        if self._items * _LOADS_LIKE_COMPILING < ITEMS_LIKE_COMPILING:
            return None
        with nullcontext() if self._units.get(kinds) else lock:
            if kinds not in self._units and can_compile():
                stored = compilations.load((self._function, kinds), None)
                self._units[kinds] = stored[0] if stored else None
            if kinds in self._units and not self._units[kinds] and self._items >= ITEMS_LIKE_COMPILING:
                from pregel_dataflow.compiler.kernel_compiler import compile_kernel

                self._units[kinds] = unit = compile_kernel(self._function, kinds)
                compilations.store((self._function, kinds), None, unit, [])
        return self._units.get(kinds)


@functools.cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name


def can_compile() -> bool:
    """Whether this process can run machine code, and has the source of the compiler's library."""
    return not why_unavailable() and bool(linecache.getlines(__file__, globals()))


def run_unit(unit: Unit, arguments: Sequence[Any]) -> int | None:
    """Returns what a compiled loop returns, or None if it has given up."""
    call, pairs = Call(unit), [[x, 0 if isinstance(x, int) else len(x)] for x in arguments]
    call.give({at: functools.partial(list, pair) for at, pair in enumerate(pairs)})
    return int(call.frame[unit.slots["result"]]) if call.run() else None
