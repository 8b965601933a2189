"""Has a task run the loop for many supersteps, where the tasks of a span cannot reach the driver or need not."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from pregel_dataflow.kernel.stage import Stage
from pregel_dataflow.model import objects
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.stats import SuperstepStats, by_worker
from pregel_dataflow.worker import master
from pregel_dataflow.worker.loop import Loop, LoopState, Workers

Lead: TypeAlias = Callable[[Spec, Workers], Any]
"""A function that orders stages in the driver's place."""


class SuperstepBatch:
    """A `Lead` that runs some supersteps. It ends by a count and not by a clock, so a retried task does the same."""

    def __init__(self, loop: Loop, supersteps: int) -> None:
        self._counts: Any = loop.at.counts
        self._aggregated = master.stored(loop.spec, loop.at.aggregated)
        self._until = loop.at.superstep + supersteps

    def __str__(self) -> str:
        return f"supersteps from {self._counts['superstep']}"

    def __call__(self, spec: Spec, workers: Workers) -> BatchResult:
        at, journal = LoopState(spec.program, master.loaded(spec, self._aggregated), **self._counts), list[Stage]()
        loop = Loop(spec, workers, at, journal=journal)
        while at.converged is None and at.superstep < self._until:
            loop.advance(self._until - at.superstep)
        return BatchResult(objects.dumps({name: x for name, x in vars(at).items() if name != "program"}), journal)


class BatchResult(NamedTuple):
    loop_state: bytes
    """The pickled fields of the task's `LoopState`. They are unpickled only once the user's classes are known."""
    stages: list[Stage]

    def apply_to(self, at: LoopState, spec: Spec, job_seconds: float) -> tuple[int, float]:
        """Brings the driver's `LoopState` up to date. Returns the number of supersteps, and their seconds."""
        objects.introduce(spec.classes)
        fields = pickle.loads(self.loop_state)
        steps: list[SuperstepStats] = fields.pop("history")
        seconds = sum(step.seconds for step in steps)
        for step in steps:  # the statistics should add up to the time that the user waited
            at.history.append(
                dataclasses.replace(step, seconds=step.seconds + max(job_seconds - seconds, 0) / len(steps))
            )
        at.interpreted_because = fields.pop("interpreted_because") or at.interpreted_because
        at.edges_changed |= fields.pop("edges_changed")
        at.line_seconds.update(fields.pop("line_seconds"))
        at.workers = by_worker([*at.workers, *fields.pop("workers")])
        vars(at).update(fields)
        return len(steps), seconds
