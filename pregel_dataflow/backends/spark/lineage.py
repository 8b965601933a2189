"""Keeps a run's lineage short, and frees the shuffles, broadcasts and files that drop out of it."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark import StorageLevel

from pregel_dataflow.backends import wire
from pregel_dataflow.backends.contract import Task
from pregel_dataflow.backends.spark import tasks
from pregel_dataflow.backends.spark.blocks import CachedBlocks
from pregel_dataflow.backends.spark.jvm import Jvm

STAGES_BETWEEN_CUTS = 25
"""Fewer cost more copies. More cost scheduling time, disk, and recomputation after a loss."""


@dataclass(frozen=True)
class Held:
    """The records that a stage addressed to blocks. There are none before the first."""

    records: Any = None
    shuffle: int | None = None
    attempts: list[int] = field(default_factory=list)
    """The task attempt that ran each block."""
    bytes_parked: int = 0
    origin: tuple[Held, Task] | None = None
    """If some are parked: the input of the stage that made them, and its task."""

    def joined(self, more: Held | None) -> Held:
        return replace(self, records=self.records.union(more.records)) if more else self


class Lineage:
    def __init__(self, jvm: Jvm, blocks: CachedBlocks) -> None:
        self._jvm, self._blocks = jvm, blocks
        self.folder = uuid.uuid4().hex
        """For the records that are parked until the next cut."""
        self.reads_checkpoint = False
        self._shuffles: list[int] = []
        self._broadcasts: list[Any] = []
        self._cuts: list[Any] = []

    def broadcast(self, value: Any) -> Any:
        self._broadcasts.append(self._jvm.context.broadcast(value))
        return self._broadcasts[-1]

    def shuffle(self, keyed: Any, blocks: int) -> Held:
        records, shuffle = self._jvm.shuffle(keyed, blocks)
        self._shuffles.append(shuffle)
        return Held(records, shuffle)

    def bounded(self, held: Held) -> Held:
        """The same records. Every so often they are copied to two executors, and their past is forgotten."""
        return held if len(self._shuffles) < STAGES_BETWEEN_CUTS or held.shuffle is None else self.cut(held)

    def blocks_without_state(self, held: Held) -> list[int]:
        return wire.receive(self._jvm.collect(self._jvm.python(self._near_files(held), tasks.find_lost_state)))

    def cut(self, held: Held) -> Held:
        if held.bytes_parked:
            cut = self._jvm.python(self._near_files(held), tasks.unpark)
        else:
            # Spark checkpoints an RDD only at the end of its first job, so this must be a new one.
            # A union would spare the Python pass, but keeps its parents on the driver's heap for good.
            cut = self._jvm.python(held.records, tasks.pass_on)
        self._cuts.append(cut)
        level = StorageLevel.DISK_ONLY if self._jvm.is_local else StorageLevel.DISK_ONLY_2
        self._jvm.persist(cut, level, "pregel state").rdd().localCheckpoint()
        cut.count()
        self._cuts.pop()
        self.drop(keep=None)
        self._cuts.append(cut)
        return Held(cut, None, held.attempts)

    def drop(self, keep: Held | None) -> None:
        self._blocks.stale.add(self.folder)
        self.folder, self.reads_checkpoint = uuid.uuid4().hex, False
        while self._cuts:
            self._cuts.pop().unpersist(True)
        while self._broadcasts:
            self._broadcasts.pop().destroy(True)
        while self._shuffles:
            shuffle = self._shuffles.pop()
            if keep is None or shuffle != keep.shuffle:
                self._jvm.drop_shuffle(shuffle)

    def _near_files(self, held: Held) -> Any:
        """The handles draw the tasks to their hosts."""
        return self._blocks.handles.union(held.records)
