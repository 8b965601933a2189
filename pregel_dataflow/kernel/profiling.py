"""Samples the line of the user's program that is running, for `run(..., profile=True)`."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

import pyarrow as pa

from pregel_dataflow.compiler import call
from pregel_dataflow.kernel.executor import Cells, Effects, Executor, Notes, Work
from pregel_dataflow.kernel.output_buffer import Parts
from pregel_dataflow.model.code import is_users_file

_INTERVAL = 0.001


@dataclass(frozen=True)
class Profiled:
    """An executor that adds to `Notes.line_seconds` what another one spends on each line."""

    executor: Executor
    module: str
    """The module of the program's class. Lines of other installed packages count for the line that calls them."""

    def initialize(self, work: Work) -> pa.Array:
        with _sampled(work.notes, self.module):
            return self.executor.initialize(work)

    def fold(self, parts: Parts, size: int, notes: Notes) -> Cells:
        with _sampled(notes, self.module):
            return self.executor.fold(parts, size, notes)

    def compute(self, work: Work) -> Effects:
        with _sampled(work.notes, self.module):
            return self.executor.compute(work)


@contextmanager
def _sampled(notes: Notes, module: str) -> Iterator[None]:
    """Samples this thread's Python frames from another thread. Machine code has a sampler of its own."""
    thread, caller, done = threading.get_ident(), sys._getframe(2), threading.Event()
    samples: list[tuple[tuple[str, int], float]] = []

    def sample() -> None:
        last = time.perf_counter()
        while not done.wait(_INTERVAL):
            line, now = _users_line(sys._current_frames()[thread], caller, module), time.perf_counter()
            if line:
                samples.append((line, now - last))
            last = now

    sampler, token = threading.Thread(target=sample), call.line_samples.set(samples)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
        call.line_samples.reset(token)
        for line, seconds in samples:
            notes.line_seconds[line] = notes.line_seconds.get(line, 0.0) + seconds


def _users_line(frame: FrameType | None, caller: FrameType, module: str) -> tuple[str, int] | None:
    """Returns the innermost line of the user's code among the frames that `caller` has called, if there is one."""
    line = None
    while frame and frame is not caller:
        if not line and _is_users(frame, module):
            line = frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno
        frame = frame.f_back
    return line if frame else None


def _is_users(frame: FrameType, module: str) -> bool:
    code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
    if code.co_qualname.startswith("__create_fn__") or package.startswith("namedtuple_"):  # Python wrote it
        return False
    is_installed = "-packages" in code.co_filename
    return is_users_file(code.co_filename) and (not is_installed or package == module.partition(".")[0])
