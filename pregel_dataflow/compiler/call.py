"""One call into machine code, and the memory that it reads and fills."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pregel_dataflow.compiler import decimal_context
from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.host import ANY_INT, Caught, Held, Request, word_at
from pregel_dataflow.compiler.machine_code import load
from pregel_dataflow.model import exact
from pregel_dataflow.model.lanes import Lane
from pregel_dataflow.model.types import INT_MAX, INT_MIN, ValueType, nullable, required

Array: TypeAlias = npt.NDArray[Any]

interrupted: ContextVar[threading.Event | None] = ContextVar("interrupted", default=None)
"""An event that stops the machine code of other threads. The main thread sets it, since only it gets Ctrl-C."""

_MOST_SCRATCH = 1 << 31
_HASH_BYTES = word_at(ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyHash_GetFuncDef", ctypes.pythonapi))())


@dataclass(frozen=True)
class Unit:
    code: Any
    """A `MachineCode`."""
    slots: Mapping[Any, int]
    """The position in the frame of each named input and output."""
    requests: tuple[Request, ...]
    rounds_apart: bool
    """Whether the code has NumPy float operations, such as sums, whose last digits may differ from NumPy's own."""
    lines: tuple[str, ...]


@functools.cache
def _c_free() -> Callable[[int], None]:
    """Returns C's `free`. It is looked up on first use, since `CDLL(None)` fails on Windows."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


def address(array: Array) -> int:
    return int(pa.py_buffer(array).address)


class _Owner:
    """Frees what machine code allocated, once nothing refers to it."""

    def __init__(self, address: int) -> None:
        self._address, self._free = address, _c_free()

    def __del__(self) -> None:
        self._free(self._address)


class Call:
    def __init__(self, unit: Unit, constants: Call | None = None) -> None:
        """`constants` is the call that has built the unit's fields and globals."""
        self.unit, self._constants = unit, constants
        self.frame: Array = np.zeros(f.WORDS, np.int64) if constants is None else constants.frame.copy()
        self.frame[: f.SIZE] = 0
        self._words = words = self.frame.data  # a memoryview is quicker than NumPy for one word at a time
        words[f.HASH_BYTES], words[f.HASH_OF_NONE], words[f.SCRATCH_LEFT] = _HASH_BYTES, hash(None), _MOST_SCRATCH
        self.frame[f.DECIMAL_CONTEXT] = decimal_context.fingerprint()
        self._sinks: dict[int, int] = {}
        self._kept: dict[Any, Any] = {}
        self._free = _c_free()

    def __del__(self) -> None:
        for lane in self._sinks:
            self._free(int(self.frame[lane + f.ADDRESS]))
        chunk = int(self.frame[f.CHUNKS])
        while chunk:
            chunk, freed = ctypes.c_int64.from_address(chunk).value, chunk
            self._free(freed)

    def give(self, things: Mapping[Any, Callable[[], Any]]) -> None:
        """Puts into the frame the named inputs that the code uses. Each is a number, an array or a list of lanes."""
        slots, frame = self.unit.slots, self._words
        for name in things.keys() & slots.keys():
            thing = things[name]()
            for at, part in enumerate(thing if type(thing) is list else (thing,), slots[name]):
                if isinstance(part, np.ndarray):
                    self._kept[at] = part = np.ascontiguousarray(part)
                frame[at] = _word(part)

    def open(self, name: Any, kind: ValueType, account: int = 0, rows: int = 0) -> None:
        if (at := self.unit.slots.get(("sink", name))) is not None:
            for lane in range(at, at + kind.width * f.LANE_SIZE, f.LANE_SIZE):
                self._words[lane + f.ACCOUNT] = self._sinks[lane] = account
                self._words[lane + f.EXPECTED] = 8 * rows

    def has(self, name: Any) -> bool:
        return (at := self.unit.slots.get(("sink", name))) is not None and bool(self._words[at + f.USED])

    def take(self, name: Any, kind: ValueType) -> pa.Array:
        """Returns what the code has appended to an output column, and empties the column."""
        if not self.has(name):
            return pa.nulls(0, kind.stored)
        at = self.unit.slots["sink", name]
        return kind.from_lanes(map(self._take_lane, range(at, at + kind.width * f.LANE_SIZE, f.LANE_SIZE)))

    def _take_lane(self, lane: int) -> Lane:
        start, used = self._words[lane + f.ADDRESS], self._words[lane + f.USED]
        self.frame[lane : lane + f.ACCOUNT] = 0
        return (
            np.frombuffer(pa.foreign_buffer(start, used, _Owner(start)), np.uint8) if start else np.zeros(0, np.uint8)
        )

    @property
    def cause(self) -> str | None:
        """The reason why the code gave up, or None if it recorded none."""
        return ctypes.string_at(text).decode() if (text := self._words[f.CAUSE]) else None

    def setup(self) -> bool:
        self.frame[[f.SHARING, f.SCRATCH_LEFT]] = 1, 2**62
        return self._enter(load(self.unit.code)[0])

    def run(self) -> bool:
        return self._enter(load(self.unit.code)[1])

    def _enter(self, entry: Callable[[int], int]) -> bool:
        host = _Host(self.unit.requests)
        self._words[f.HOST], self._words[f.MAILBOX] = id(host), address(host.mailbox)
        return bool(entry(address(self.frame)))


def _contiguous(thing: Any) -> Any:
    return np.ascontiguousarray(thing) if isinstance(thing, np.ndarray) else thing


def _word(thing: Any) -> int:
    return address(thing) if isinstance(thing, np.ndarray) else (int(thing or 0) + 2**63) % 2**64 - 2**63


class _Host:
    """Answers calls from machine code into Python, through a mailbox of three words.

    A call puts there the request's number, its arguments' address and the row. The reply is a status (0 for failure,
    1 for success, 2 + n for the program's nth handler) and two words of result.
    """

    def __init__(self, requests: tuple[Request, ...]) -> None:
        self._requests, self.mailbox = requests, np.zeros(3, np.int64)
        self._row, self._kept = -1, list[Any]()

    def __call__(self) -> None:
        number, arguments, row = self.mailbox.tolist()
        if (event := interrupted.get()) and event.is_set():
            raise KeyboardInterrupt
        if row != self._row:
            self._row, self._kept = row, []
        try:
            self.mailbox[:] = (1, 0, 0) if number == f.POLL else (1, *self._answer(self._requests[number], arguments))
        except Caught as caught:
            self.mailbox[0] = 2 + caught.args[0]
        except Exception:  # the interpreter will meet the same error, and report it
            self.mailbox[0] = 0

    def _answer(self, request: Request, arguments: int) -> tuple[int, int]:
        kind, result = request.result, request.answer(arguments)
        if isinstance(required(kind), Held):
            if not (kind.holds(result) or (result is None and kind != ANY_INT)):
                raise TypeError
            if kind == ANY_INT and INT_MIN <= result <= INT_MAX:
                return result, 0
            self._kept.append(result)
            return 0 if result is None else id(result), 1
        if not (kind.holds(result) or nullable(kind) == kind) or _is_view(result):
            raise TypeError
        if kind.python is object:
            return self._as_column(kind, result)
        if isinstance(result, (float, np.floating)):
            return int(np.float64(result).view(np.int64)), 0
        if isinstance(result, (int, np.integer, np.bool_)):
            return int(result.view(np.int64) if isinstance(result, np.uint64) else result), 0
        if isinstance(result, str):
            self._text = np.frombuffer(result.encode(), np.uint8)
            return address(self._text), len(self._text)
        return self._as_column(kind, result)

    def _as_column(self, kind: ValueType, result: Any) -> tuple[int, int]:
        if not exact.same(kind.check(result), result):
            raise TypeError
        lanes = [_contiguous(lane) for lane in kind.to_lanes(kind.to_arrow([result]))]
        self._kept += [lanes, table := np.array(list(map(_word, lanes)), np.int64)]
        return address(table), 0


def _is_view(result: Any) -> bool:
    """Whether the result holds a view of an argument. Arguments are copies, so a change through it would be lost."""
    if isinstance(result, (list, tuple)):
        return any(map(_is_view, result))
    return isinstance(result, np.ndarray) and not result.flags.writeable
