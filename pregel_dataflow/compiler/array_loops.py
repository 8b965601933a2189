"""A user's loop over NumPy arrays, compiled as the engine's kernels are.

The engine's kernels are trusted to keep to a few operations. A user's loop may do anything, so machine code checks
more. Wherever it gives up, the arrays are restored and Python runs the loop.
"""

from __future__ import annotations

import functools
import operator
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pregel_dataflow.compiler import compilations, kernels
from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.reads import Read
from pregel_dataflow.errors import CompileWarning

_DTYPES = tuple(map(np.dtype, ("float64", "int64", "int32", "uint8")))


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """A decorator for a loop that NumPy cannot do, such as union-find within a block program.

    The function takes ints, and flat NumPy arrays of float64, int64, int32 or uint8. It sees each array as a
    `memoryview`, which it may index, assign items of, and take `len` of. It fills some of them, and returns nothing.
    It runs as machine code once it has been given 100,000 items, and gives Python's answer either way.
    """

    @functools.wraps(function)
    def run(*arguments: Any) -> None:
        _run(function, arguments)

    return run


@dataclass
class _Compilations:
    items: int = 0
    units: dict[tuple[Any, ...], tuple[Unit | None, list[Read]]] = field(default_factory=dict)
    """For each combination of arguments' classes, the machine code and the globals that are compiled into it."""


# This state is kept apart from the function, which is pickled and compared as part of a program.
_compilations: weakref.WeakKeyDictionary[Callable[..., None], _Compilations] = weakref.WeakKeyDictionary()


def _run(function: Callable[..., None], given: Sequence[Any]) -> None:
    arguments = [x if isinstance(x, np.ndarray) else operator.index(x) for x in given]
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    for array in arrays:
        if array.ndim != 1 or array.dtype not in _DTYPES:
            wanted = ", ".join(map(str, _DTYPES))
            raise TypeError(f"{function.__name__} takes flat arrays of {wanted}, not {array.dtype} in {array.shape}")
    known = _compilations.setdefault(function, _Compilations())
    known.items += max(map(len, arrays), default=0)
    fits = all(x.flags.c_contiguous if isinstance(x, np.ndarray) else abs(x) < 2**63 for x in arguments)
    if fits and known.items >= kernels.ITEMS_LIKE_COMPILING and (unit := _unit(function, known, arguments)):
        before = [(array, array.copy()) for array in arrays if array.flags.writeable]
        if kernels.run_unit(unit, arguments) is not None:
            return
        for array, copy in before:
            array[:] = copy
    function(*(x.data if isinstance(x, np.ndarray) else x for x in arguments))


def _unit(function: Callable[..., None], known: _Compilations, arguments: Sequence[Any]) -> Unit | None:
    arrays = tuple((x.dtype.name, x.flags.writeable) if isinstance(x, np.ndarray) else None for x in arguments)
    if arrays not in known.units or not all(read.holds_for(None) for read in known.units[arrays][1]):
        if not kernels.can_compile():
            return None
        known.units[arrays] = compilations.load((function, arrays), None) or _compile(function, arrays)
    return known.units[arrays][0]


def _compile(function: Callable[..., None], arrays: tuple[Any, ...]) -> tuple[Unit | None, list[Read]]:
    from pregel_dataflow.compiler.kernel_compiler import typed_with_checks

    compiler = typed_with_checks(function, arrays)
    if reasons := [*map(str, compiler.diagnostics), *["it reads a global container"] * bool(compiler.setups)]:
        warnings.warn(f"{function.__name__} runs interpreted: {reasons[0]}", CompileWarning, stacklevel=5)
        return None, []
    unit, reads = compiler.unit(), list(compiler.reads.values())
    compilations.store((function, arrays), None, unit, reads)
    return unit, reads
