"""Many supersteps in one task, for a graph of one block. It spares all but one of their jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.backends.contract import BlockExecution, Execution
from pregel_dataflow.backends.local import LocalExecution
from pregel_dataflow.engine.loop import Barrier, Loop
from pregel_dataflow.engine.master import runs_anywhere
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Addressed
from pregel_dataflow.kernel.superstep import Job

_FIRST_LENGTH = 32
_LONGEST = 4096
_SECONDS = 3.0
"""Bursts grow to about this, so that progress still shows."""


def loop_for(job: Job, execution: Execution, at: Barrier) -> Loop:
    fits = job.placement.blocks == 1 and runs_anywhere(job.spec.program)
    if fits and isinstance(execution, BlockExecution) and not isinstance(execution, LocalExecution):
        return BurstingLoop(job.spec, execution, at)
    return Loop(job.spec, execution, at)


@dataclass(frozen=True)
class Burst:
    """Its end is fixed in advance, and not by a clock, so that a retried task gives the same."""

    at: Barrier
    until: int

    def __call__(self, job: Job, block: Block, records: Sequence[Any]) -> Addressed:
        execution = LocalExecution(job, [block], threaded=False, records=records)
        at = dataclasses.replace(self.at, program=job.spec.program, history=[])
        loop = Loop(job.spec, execution, at)
        loop.advance(1)
        while at.superstep < self.until and loop.proceeds():
            loop.advance(1)
        for record in execution.held_by(block.index):
            yield block.index, record
        yield DRIVER, _portable(at)


def _portable(at: Barrier) -> Barrier:
    nothing: Any = None
    return dataclasses.replace(at, program=nothing)


@dataclass
class BurstingLoop(Loop):
    execution: BlockExecution
    length: int = _FIRST_LENGTH

    def advance(self, most: int | None) -> None:
        at = self.at
        until = at.superstep + min(self.length, most or self.length)
        burst = Burst(dataclasses.replace(_portable(at), history=[]), until)
        (after,) = self.execution.apply(burst, f"supersteps from {at.superstep}")
        self.execution.commit()
        at.history += after.history
        vars(at).update(vars(after), program=at.program, history=at.history)
        each = sum(step.seconds for step in after.history) / len(after.history)
        self.length = int(min(max(_SECONDS / each, 1), 16 * self.length, _LONGEST))
