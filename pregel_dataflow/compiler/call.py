"""One call into machine code, and the memory that it reads and fills."""

from __future__ import annotations

import ctypes
import functools
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pregel_dataflow.compiler import decimal_context
from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.machine_code import load, sampler
from pregel_dataflow.model.lanes import Lane
from pregel_dataflow.model.types import ValueType

Array: TypeAlias = npt.NDArray[Any]

interrupted: ContextVar[threading.Event | None] = ContextVar("interrupted", default=None)
"""An event that stops the machine code of other threads. The main thread sets it, since only it gets Ctrl-C."""
line_samples: ContextVar[list[tuple[tuple[str, int], float]]] = ContextVar("line_samples")
"""In a profiled run, the list to which machine code adds the user's files and lines, each with some seconds."""

_MOST_SCRATCH = 1 << 31
_HASH_BYTES = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64))(("PyHash_GetFuncDef", ctypes.pythonapi))()[0]


@dataclass(frozen=True)
class Unit:
    code: Any
    """A `MachineCode`."""
    slots: Mapping[Any, int]
    """The position in the frame of each named input and output."""
    objects: tuple[Any, ...]
    """The functions and constants that the code passes to Python."""
    remembered: int
    """How many objects the code remembers, so as not to repeat a call through Python with the same arguments."""
    calls_python: bool
    """Whether the user's code has a call through Python. The library's own, for rare values, do not count."""
    rounds_apart: bool
    """Whether the code has NumPy float operations, such as sums, whose last digits may differ from NumPy's own."""
    lines: tuple[tuple[str, int], ...]
    """The files and lines of the user's that the code names by their positions."""
    is_profiled: bool

    @property
    def addresses(self) -> ctypes.Array[Any]:
        return (ctypes.c_int64 * len(self.objects))(*map(id, self.objects))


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
        self._remembered: list[Any] = [None] * unit.remembered
        self._copies: dict[Any, Any] = {} if constants is None else constants._copies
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
        entry = load(self.unit.code)[1]
        return self._enter_profiled(entry) if self.unit.is_profiled else self._enter(entry)

    def _enter_profiled(self, entry: Callable[[int], int]) -> bool:
        """Runs the code beside a thread that samples its line. Python's lock would hold up a sampler in Python."""
        counts, self._words[f.LINE] = np.zeros(len(self.unit.lines) + 1, np.int64), 0
        thread = threading.Thread(target=sampler(self.unit.code), args=(address(self.frame), address(counts)))
        thread.start()
        started = time.perf_counter()
        try:
            return self._enter(entry)
        finally:
            seconds, self._words[f.LINE] = time.perf_counter() - started, -1
            thread.join()
            shares = (counts[1:] * seconds / max(counts.sum(), 1)).tolist()
            line_samples.get().extend(pair for pair in zip(self.unit.lines, shares, strict=True) if pair[1])

    @contextmanager
    def moved_to(self, frame: Array) -> Iterator[None]:
        """Within it, other machine code may call this unit on that array, which stands in for the frame."""
        _kept = self._prepare()
        frame[:] = self.frame
        try:
            yield
        finally:
            self.frame[:] = frame

    def _enter(self, entry: Callable[[int], int]) -> bool:
        _kept = self._prepare()
        try:
            return bool(entry(address(self.frame)))
        except Exception as error:
            if _comes_from_a_signal(error):
                raise
            return False  # a call through Python has raised; the interpreter will meet the same error, and report it

    def _prepare(self) -> object:
        """Readies the frame. Returns the objects that it now refers to, which the caller must keep during the call."""
        _poll()
        words, objects = self._words, self.unit.addresses
        lists: tuple[list[Any], ...] = [], []
        words[f.TEMPORARIES], words[f.HANDLES] = map(id, lists)
        words[f.OBJECTS], words[f.POLL], words[f.COPIES] = ctypes.addressof(objects), id(_poll), id(self._copies)
        words[f.REMEMBERED], words[f.OPEN_CALLS], words[f.PACE] = id(self._remembered), 0, 0
        words[f.POLLED_AT] = words[f.PACE_SINCE] = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        words[f.PACE_ROW] = words[f.ROW]
        return objects, lists


def _word(thing: Any) -> int:
    return address(thing) if isinstance(thing, np.ndarray) else (int(thing or 0) + 2**63) % 2**64 - 2**63


def _comes_from_a_signal(error: Exception) -> bool:
    """Whether a handler of a signal has raised the error, as a user's time limit does. It would not do so again."""
    handlers = [_poll, *map(signal.getsignal, signal.valid_signals())]
    codes = {getattr(handler, "__code__", None) for handler in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _poll() -> None:
    """Machine code calls this now and then, which also lets Python run its handlers of signals."""
    if (event := interrupted.get()) and event.is_set():
        raise KeyboardInterrupt
