"""A run's records, from stage to stage. What to do after a loss is in `execution.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pregel_dataflow.blocks.block import Block
from pregel_dataflow.blocks.build import DRIVER, Addressed, Inboxes, by_address
from pregel_dataflow.errors import GraphError
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job
from pregel_dataflow.runtime.block_set import BlockSet
from pregel_dataflow.runtime.loop import Lead
from pregel_dataflow.spark.failures import CHANGED_INPUT
from pregel_dataflow.stats import Costs
from pregel_dataflow.transports.contract import Held, Moved, Shared, Task

_WORK_FOR_THREADS = 1000
STAGES_BETWEEN_KEEPS = 25
"""Under lineage. Fewer cost more copies. More cost scheduling time, disk, and recomputation after a loss."""


@dataclass(frozen=True)
class Shipped:
    """The job, as tasks get it."""

    shared: Shared

    @property
    def job(self) -> Job:
        job: Job = self.shared.value.value[0]
        return job

    def opened(self, inbox: Sequence[Any]) -> tuple[Block, list[Any]]:
        block, *records = inbox
        if block.checksum != self.shared.value.value[1][block.index]:
            raise GraphError(CHANGED_INPUT)
        return block, records

    def call(self, function: Callable[[Job, Block, Sequence[Any]], Any], inbox: Sequence[Any]) -> Any:
        return function(self.job, *self.opened(inbox))

    def run(self, stage: Stage, inboxes: Inboxes) -> Addressed:
        return self.job.run(stage, list(map(self.opened, inboxes.values())))

    def run_shared(self, stage: Shared, inboxes: Inboxes) -> Addressed:
        return self.run(stage.value, inboxes)

    def lead_alone(self, lead: Lead, inboxes: Inboxes) -> Addressed:
        stages = _InMemory(self, inboxes, inboxes)
        yield DRIVER, lead(self.job, stages)
        yield from ((index, record) for index, (_, *records) in stages.held.items() for record in records)


@dataclass
class _InMemory:
    shipped: Shipped
    held: Inboxes
    tried: Inboxes

    def run(self, stage: Stage) -> list[Report]:
        output = by_address(self.shipped.run(stage, self.held))
        self.tried = {index: [inbox[0], *output.get(index, ())] for index, inbox in self.held.items()}
        return output[DRIVER]

    def commit(self) -> None:
        self.held = self.tried


class Course:
    def __init__(self, blocks: BlockSet, job: Job, direction: str) -> None:
        self.costs, self.transport, self._blocks, self._direction = Costs(), blocks.transport, blocks, direction
        checksums = [facts.checksum for facts in blocks.view(direction).facts]
        self.shipped = Shipped(self.transport.broadcast(self.transport.share((job, checksums))))
        self.stages = 0
        """How many are committed."""
        self.held: Held | None = None
        self._tried: Held | None = None
        self._kept: Held | None = None
        self._kept_at = 0
        self._trail: list[Held | Shared] = []
        """All that was made since the kept records."""
        self._interpreted = isinstance(job.executor, Interpreter)

    @property
    def sources(self) -> list[Held]:
        return [self._blocks.view(self._direction).held, *filter(None, [self.held])]

    def run(self, stage: Stage) -> list[Report]:
        if self.stages - self._kept_at >= (STAGES_BETWEEN_KEEPS if self.transport.has_lineage else 1):
            self.keep()
        self._trail.append(shared := self.transport.broadcast(stage) if stage.aggregated else Shared(stage))
        return self.exchange(partial(self.shipped.run_shared, shared), self.sources, self._tasks_for(stage))

    def lead(self, lead: Lead) -> Any:
        """Has a task run many stages. They are to be committed together."""
        self.keep()
        return self.exchange(partial(self.shipped.lead_alone, lead), self.sources, 1)[0]

    def exchange(self, task: Task, sources: Sequence[Held], tasks: int | None = None) -> list[Any]:
        return self._arrived(self.transport.exchange(task, sources, tasks))

    def commit(self, stages: int = 1) -> None:
        self.held, self.stages = self._tried, self.stages + stages

    def keep(self) -> None:
        """Make the held records the ones to go back to, and free all others."""
        if self.held and self.held is not self._kept:
            self._trail += filter(None, [self._kept])
            self._kept = self.held = self.transport.keep(self.held)
            self._free(but=self.held)
        self._kept_at = self.stages

    def go_back(self) -> None:
        self.held, self.stages = self._kept, self._kept_at
        self._free()

    def restart(self, stages: int = 0) -> None:
        self._trail += filter(None, [self._kept])
        self._kept, self._kept_at = None, stages
        self.go_back()

    def release(self, with_result: bool) -> None:
        self._trail += [self.shipped.shared, *filter(None, [self._kept])]
        self._free(but=None if with_result else self.held)

    def owns(self, held: Held) -> Held:
        self._trail.append(held)
        return held

    def _tasks_for(self, stage: Stage) -> int | None:
        if self.transport.remote:
            return None
        threads_pay = not self._interpreted and stage.work >= _WORK_FOR_THREADS
        return min(self._blocks.placement.blocks, self.transport.slots()) if threads_pay else 1

    def _arrived(self, moved: Moved) -> list[Any]:
        self._tried = self.owns(moved.held)
        self.costs.add(moved.costs)
        return moved.replies

    def _free(self, but: Held | None = None) -> None:
        self._tried = None
        while self._trail:
            if (each := self._trail.pop()) is not but:
                each.release()
