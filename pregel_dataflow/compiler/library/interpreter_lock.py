"""When machine code holds Python's lock, and what it does now and then: it polls for Ctrl-C, and checks its pace.

Machine code takes the lock for its first call through Python, and keeps it while further calls follow closely. Handing
the lock to another thread and getting it back would cost more than most calls do.
"""

from __future__ import annotations

import time
from typing import Any

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.machine import (
    c_call,
    give_up,
    peek,
    plus,
    set_word,
    stack_words,
    unchecked,
    word,
)
from pregel_dataflow.compiler.registry import common, hook, seldom

TICKS_OF_A_ROW = 8
_TICKS_BETWEEN_LOOKS = 1 << 10
_TICKS_WITH_LOCK = 1 << 6
"""The lock is released after this many ticks without a call through Python."""
_LONGEST_LOCK = 5_000_000
"""After this many nanoseconds the lock is released anyway, as the interpreter would."""
_BETWEEN_POLLS = 500_000_000


@hook
@common
def tick(work: int) -> None:
    """Counts work done, and looks at the clock after enough of it."""
    set_word(f.TICKS, plus(word(f.TICKS), work))
    if word(f.TICKS) > _TICKS_BETWEEN_LOOKS:
        _look_at_clock()


def _now() -> Any:
    parts = stack_words(2)
    c_call("clock_gettime", None, time.CLOCK_MONOTONIC, parts)
    return plus(unchecked("mul", peek(parts, 0), 1_000_000_000), peek(parts, 1))


def hold_lock() -> None:
    """Takes Python's lock, unless this thread has it. It stays taken until OPEN_CALLS is 0 at a later tick."""
    if word(f.THREAD):
        c_call("PyEval_RestoreThread", None, word(f.THREAD))
        set_word(f.THREAD, 0)
        set_word(f.LOCKED_AT, _now())
        set_word(f.TICKS, _TICKS_BETWEEN_LOOKS - _TICKS_WITH_LOCK)
    set_word(f.HAS_CALLED, 1)


@seldom
def _look_at_clock() -> None:
    set_word(f.TICKS, 0)
    if word(f.OPEN_CALLS):
        return
    now = _now()
    if now > plus(word(f.POLLED_AT), _BETWEEN_POLLS):
        set_word(f.POLLED_AT, now)
        if word(f.THREAD):
            c_call("PyEval_RestoreThread", None, word(f.THREAD))
            set_word(f.THREAD, 0)
        if not (reply := c_call("PyObject_CallNoArgs", int, word(f.POLL))):
            give_up()
        c_call("Py_DecRef", None, reply)
    if not word(f.THREAD):
        if word(f.HAS_CALLED) and now < plus(word(f.LOCKED_AT), _LONGEST_LOCK):
            set_word(f.TICKS, _TICKS_BETWEEN_LOOKS - _TICKS_WITH_LOCK)
        else:
            set_word(f.THREAD, c_call("PyEval_SaveThread", int))
        set_word(f.HAS_CALLED, 0)
    taken, rows = unchecked("sub", now, word(f.PACE_SINCE)), unchecked("sub", word(f.ROW), word(f.PACE_ROW))
    if taken > f.PACE_NANOSECONDS and rows > 0 and word(f.SLOWEST_PACE):
        set_word(f.PACE_SINCE, now)
        set_word(f.PACE_ROW, word(f.ROW))
        if (pace := unchecked("sdiv", taken, rows)) > word(f.SLOWEST_PACE):
            set_word(f.PACE, pace)
            set_word(f.MOST_LOGGED, -1)
