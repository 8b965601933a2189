"""A graph's blocks as a cached RDD, and the small locators through which tasks reach them."""

from __future__ import annotations

import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from typing import Any

from pyspark import StorageLevel

from pregel_dataflow.cluster.interface import blocks_of, task_of
from pregel_dataflow.cluster.rdd import tasks
from pregel_dataflow.spark import executors
from pregel_dataflow.spark.jobs import slots_of
from pregel_dataflow.spark.jvm import Jvm, despite_lost_executors

INLINE_BYTES = 1 << 20
"""A block up to this size is its own locator. State up to this size travels in the shuffle and is not parked."""
_DEEPEST = 3
"""The longest lineage of derived block RDDs, each of which takes a Python worker. A shuffle cuts a longer one."""
_SWEEPS = (0, 0, 1, 2)
"""The pause in seconds before each attempt to remove copies. A killed task holds its slot for about two."""


class CachedBlocks:
    """The blocks of one graph. The RDD `whole` has them all, and a locator names a copy on an executor's local disk.

    Tasks read the copy through the page cache, so `whole` lies on disk and takes no heap. A copy is not encrypted. So
    where Spark encrypts its local disks there are none, and each block is its own locator.
    """

    def __init__(self, jvm: Jvm, whole: Any, count: int, depth: int) -> None:
        self.may_have_copies, self.folder = not jvm.encrypts_disks, f"pregel-{uuid.uuid4().hex}"
        self.inline_bytes = sys.maxsize if jvm.encrypts_disks else INLINE_BYTES
        self.depth = depth
        """How many other sets of blocks a task may have to compute to get these."""
        self.stale: set[str] = set()
        """Obsolete folders of parked records. The next stage removes them, which spares a job."""
        self._jvm, self._count = jvm, count
        self._whole, self._locators = {count: whole}, dict[int, Any]()
        self._regrouped: dict[int, Any] = {}
        """The locators of the blocks as they were loaded, partitioned for fewer tasks."""
        self._shuffles: list[int] = []
        self._misses = self._piped_jobs = 0
        self._lock, self._first = threading.RLock(), None
        if depth > _DEEPEST:
            self._whole[count], shuffle = jvm.shuffle(jvm.python(jvm.of_tasks(whole, count), tasks.in_place), count)
            self._shuffles, self.depth = [shuffle], 0

    def build(self) -> list[bytes]:
        """Computes the blocks and their locators, and returns the packets for the driver."""
        return self._make_locators(self._count)

    def build_from(self, locators: Any, spread: bool) -> list[bytes]:
        """Like `build`, for tasks that write their copies themselves. `whole` is computed only if it is asked for."""
        self._first = self._locators[self._count] = locators
        return self._cache_locators(self._count, spread)

    def whole(self, count: int) -> Any:
        """Returns the RDD of whole blocks, partitioned for `count` tasks."""
        with self._lock:
            if count not in self._whole:
                self._whole[count] = self._shuffled_for(self._whole[self._count], count)
            return self._whole[count]

    @property
    def are_mapped(self) -> bool:
        """Whether the next job's tasks will map large blocks from their local copies, and not hold them in memory."""
        return not (self._jvm.encrypts_disks or self._piped_jobs)

    def locators(self, count: int) -> Any:
        """Returns the RDD of locators for `count` tasks, or None if this job is to get whole blocks after a miss.

        It caches them again after an `unpersist` from outside, or every job would build the blocks anew.
        """
        with self._lock:
            if self._piped_jobs:
                self._piped_jobs -= 1
                return None
            if count not in self._locators and self._may_stay(count):
                return self._regrouped_locators(count)
            if count not in self._locators or not self._locators[count].getStorageLevel().isValid():
                self._make_locators(count)
            return self._locators[count]

    def executors_for(self, count: int) -> list[str] | None:
        """Returns the executor with the copies of each task's blocks, or None unless all could run there at once."""
        jvm, cached_for = self._jvm, count if count in self._locators else self._count
        if jvm.is_local or cached_for not in self._locators or self._count <= jvm.executors():
            return None
        homes, tasks_of = executors.caching(jvm.session, self._locators[cached_for], cached_for), Counter[str]()
        found: list[str] = []
        for task in range(count):
            home, *others = {homes[at] for at in blocks_of(task, count, cached_for)}
            if others or home is None:
                return None
            found.append(home)
            tasks_of[home] += 1
        return found if max(tasks_of.values()) * jvm.executors() <= slots_of(jvm.session) else None

    def missed(self) -> None:
        """Notes a locality miss. The next jobs get whole blocks piped to them, four times as many after each miss."""
        with self._lock:
            self._piped_jobs, self._misses = 4**self._misses, self._misses + 1
            for locators in self._locators.values():
                self._jvm.unpersist(locators)
            self._regrouped = {}

    def uncache(self) -> None:
        """Drops the cached blocks and all that was made from them. The next call of `locators` caches them again."""
        with self._lock:
            for rdd in (self._whole[self._count], *self._locators.values()):
                self._jvm.unpersist(rdd)
            self._whole, self._locators, self._first = {self._count: self._whole[self._count]}, {}, None
            self._regrouped = {}

    def close(self) -> None:
        jvm = self._jvm
        if jvm.stopped:
            return
        with ExitStack() as stack:
            for rdd in (self._whole[self._count], *self._locators.values()):
                stack.callback(jvm.unpersist, rdd)
            for shuffle in self._shuffles:
                stack.callback(jvm.drop_shuffle, shuffle)
            with despite_lost_executors():
                self._remove_copies()

    def _may_stay(self, count: int) -> bool:
        """Returns whether so many tasks can use the copies that there are, so that no block has to move."""
        loaded = self._locators.get(self._count)
        if not (self.may_have_copies and loaded and loaded.getStorageLevel().isValid()):
            return False
        return self._jvm.is_local or self.executors_for(count) is not None

    def _regrouped_locators(self, count: int) -> Any:
        if count not in self._regrouped:
            self._regrouped[count] = self._shuffled_for(self._locators[self._count], count)
        return self._regrouped[count]

    def _shuffled_for(self, rdd: Any, count: int) -> Any:
        jvm, partitioning = self._jvm, tasks.Partitioning(self._count, count)
        shuffled, shuffle = jvm.shuffle(jvm.python(jvm.of_tasks(rdd, self._count), tasks.regroup, partitioning), count)
        self._shuffles.append(shuffle)
        return shuffled

    def _make_locators(self, count: int) -> list[bytes]:
        """Caches the locators in a job of their own, since Spark may fail to kill a task whose worker served it twice.

        The job spreads them over the executors, so that the tasks of a span can all run at once beside their blocks.
        """
        if self._locators.get(count, self._first) is self._first:
            making = tasks.make_locators, self.folder, self.inline_bytes, tasks.Partitioning(self._count, count)
            self._locators[count] = self._jvm.python(self.whole(count), *making)
        return self._cache_locators(count, spread=True)

    def _cache_locators(self, count: int, spread: bool) -> list[bytes]:
        jvm = self._jvm
        jvm.persist(self.whole(self._count), StorageLevel.DISK_ONLY, "pregel blocks")
        level = StorageLevel.DISK_ONLY if jvm.encrypts_disks else StorageLevel.MEMORY_AND_DISK
        locators = jvm.of_tasks(jvm.persist(self._locators[count], level, "pregel block locators"), count)
        return jvm.collect(jvm.python(self._spread(locators, count) if spread else locators, tasks.for_driver))

    def _spread(self, locators: Any, count: int) -> Any:
        """Has each executor take a run of neighbouring blocks, since a worker combines only the messages of those."""
        jvm = self._jvm
        live = [] if jvm.is_local else executors.live(jvm.session)
        if not 1 < len(live) < count:
            return jvm.anywhere(locators)
        span_tasks = min(slots_of(jvm.session), count)
        homes = [live[task_of(at, span_tasks, count) * len(live) // span_tasks] for at in range(count)]
        return jvm.placed(locators, homes)

    def _remove_copies(self) -> None:
        """Removes the local copies.

        No job can address every executor, but a task for each slot reaches all idle ones.
        """
        jvm, swept = self._jvm, set[bytes]()
        for pause in _SWEEPS if self.may_have_copies else ():
            time.sleep(pause)
            everywhere = jvm.empty(1 if jvm.is_local else slots_of(jvm.session))
            swept.update(jvm.collect(jvm.python(everywhere, tasks.remove_copies, self.folder)))
            if len(swept) >= jvm.executors():
                break
