"""Many supersteps in one task, for a graph of one block. It spares all but one of their jobs.

The task runs the loop and records each stage's reports. The driver then runs the same loop on that record.
"""

from __future__ import annotations

import dataclasses
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends.contract import BlockExecution, Execution
from pregel_dataflow.backends.local import LocalExecution
from pregel_dataflow.engine import master
from pregel_dataflow.engine.loop import Barrier, Loop
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Addressed
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job

_FIRST_LENGTH = 32
_LONGEST = 4096
_SECONDS = 3.0
"""Bursts grow to about this, so that progress still shows."""


def loop_for(job: Job, execution: Execution, at: Barrier) -> Loop:
    fits = job.placement.blocks == 1 and master.runs_anywhere(job.spec.program)
    if fits and isinstance(execution, BlockExecution) and not isinstance(execution, LocalExecution):
        return _BurstingLoop(job.spec, execution, at)
    return Loop(job.spec, execution, at)


def _run_until(loop: Loop, superstep: int) -> None:
    """The master has had its say on the first superstep, and has not on the one after the last."""
    loop.advance(1)
    while loop.at.superstep < superstep and loop.proceeds():
        loop.advance(1)


@dataclass
class _Tape:
    """Records what `source` reports, or without one plays that back."""

    reports: deque[Report]
    source: Execution | None = None

    def run(self, stage: Stage) -> list[Report]:
        if self.source is None:
            return [self.reports.popleft()]
        self.reports += self.source.run(stage)
        return [self.reports[-1]]

    def commit(self) -> None:
        if self.source:
            self.source.commit()


@dataclass(frozen=True)
class _Burst:
    """Its end is fixed in advance, and not by a clock, so that a retried task gives the same."""

    counts: Mapping[str, int]
    aggregated: Mapping[str, pa.Array]
    until: int

    def __call__(self, job: Job, block: Block, records: Sequence[Any]) -> Addressed:
        spec, execution = job.spec, LocalExecution(job, [block], threaded=False, records=records)
        at, tape = (
            Barrier.of(spec.program, master.loaded(spec, self.aggregated), self.counts),
            _Tape(deque(), execution),
        )
        _run_until(Loop(spec, tape, at), self.until)
        for record in execution.held_by(block.index):
            yield block.index, record
        yield DRIVER, (tape.reports, [step.seconds for step in at.history])


@dataclass
class _BurstingLoop(Loop):
    execution: BlockExecution
    length: int = _FIRST_LENGTH

    def advance(self, most: int | None) -> None:
        at, started = self.at, time.perf_counter()
        until = at.superstep + min(self.length, most or self.length)
        burst = _Burst(at.counts, master.stored(self.spec, at.aggregated), until)
        ((reports, seconds),) = self.execution.apply(burst, f"supersteps from {at.superstep}")
        self.execution.commit()
        overhead = max(time.perf_counter() - started - sum(seconds), 0) / len(seconds)
        _run_until(Loop(self.spec, _Tape(reports), at), at.superstep + len(seconds))
        for row, own in enumerate(seconds, -len(seconds)):
            at.history[row] = dataclasses.replace(at.history[row], seconds=own + overhead)
        self.length = int(min(max(_SECONDS * len(seconds) / sum(seconds), 1), 16 * self.length, _LONGEST))
