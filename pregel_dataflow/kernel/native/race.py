"""Finds out whether the interpreter would be faster than machine code, by timing both on a sample of the vertices.

Machine code measures its own pace, and pauses only if that is one which the interpreter might beat. So most programs
never race.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pregel_dataflow.compiler.frame import PACE_NANOSECONDS
from pregel_dataflow.kernel.executor import Work, is_due

Compute = Callable[[Work], Any]

FASTEST_INTERPRETED = 2000
"""The interpreter takes at least this many nanoseconds for a vertex."""
_NOISE = 1_000_000
"""A difference of fewer nanoseconds may be no more than the cost of starting either executor."""
_MOST_START_COST = 5_000_000
"""The time of a sample of one vertex counts as the cost of starting the interpreter, up to this much."""
_LEAST_LEFT = 5 * PACE_NANOSECONDS


class Slower(Exception):
    """The interpreter has won a race."""


@dataclass
class Race:
    slowest_pace: int = FASTEST_INTERPRETED
    """Machine code that takes no more nanoseconds for a vertex is taken to be the faster."""
    lost: tuple[int, str] | None = None
    """The superstep in which the interpreter has won, and the reason to tell the user."""

    def require_not_lost(self, superstep: int) -> None:
        """Raises `Slower` if the interpreter has won. Machine code may try again when the slow checks are due."""
        if self.lost and (self.lost[0] == superstep or not is_due(superstep)):
            raise Slower(self.lost[1])
        self.lost = None

    def run(self, work: Work, done: int, pace: int, natively: Compute, interpret: Compute) -> None:
        """Raises `Slower` if interpreting all the work would be faster than compiled code for the rows after `done`."""
        left = len(work.vertices) - done
        if left * pace < _LEAST_LEFT:
            return
        most, draws = max(PACE_NANOSECONDS // pace, left // 100, 1), np.random.default_rng(done)
        start_cost = 0
        # The sample grows in steps, so an interpreter that is far slower costs little time.
        for count in sorted({1, *(max(most >> shift, 1) for shift in (6, 3, 0))}):
            sample = work.sample(np.sort(done + draws.choice(left, count, replace=False)))
            theirs = _nanoseconds(interpret, sample)
            start_cost = start_cost or min(theirs, _MOST_START_COST)
            if theirs - start_cost > 1.5 * pace * count + _NOISE:
                break
        else:
            ours = _nanoseconds(natively, sample)
            if ours > theirs + _NOISE and ours * left > theirs * len(work.vertices):
                reason = f"machine code took {ours / theirs:.1f} times as long in superstep {work.stage.superstep}"
                self.lost = work.stage.superstep, f"{reason}; profile=True with compile=True shows where"
                raise Slower(self.lost[1])
        # A small sample may overstate the interpreter's pace, which would rule out all later races.
        self.slowest_pace = max(min((theirs - start_cost) // count, 4 * pace), 2 * self.slowest_pace)


def _nanoseconds(compute: Compute, work: Work) -> int:
    """Returns this thread's processor time, which other threads and processes do not add to."""
    started = time.thread_time_ns()
    compute(work)
    return max(time.thread_time_ns() - started, 1)
