"""A graph's blocks as a cached RDD, and the small handles through which tasks reach them."""

from __future__ import annotations

import uuid
from functools import partial
from typing import Any

from pyspark import StorageLevel

from pregel_dataflow.backends import wire
from pregel_dataflow.backends.loading import raise_first_error
from pregel_dataflow.backends.spark import tasks
from pregel_dataflow.backends.spark.jvm import Jvm
from pregel_dataflow.backends.spark.local_files import BlockFile, Parking
from pregel_dataflow.graph.build import Built, only

INLINE_BYTES = 1 << 20
"""A block up to this size is its own handle, and so much of its state travels in the shuffle."""


class CachedBlocks:
    """The RDD `whole` is the truth. A handle names a copy in its executor's local directory.

    The copy is what tasks read, through the page cache, so `whole` lies on disk and leaves the heap alone.
    """

    def __init__(self, jvm: Jvm, assembled: Any, count: int) -> None:
        self._jvm, self._count = jvm, count
        self._folders: set[str] = set()
        self.whole = jvm.persist(assembled, StorageLevel.DISK_ONLY, "pregel blocks")
        self.handles = jvm.python(self.whole, partial(tasks.make_handle, f"pregel-{uuid.uuid4().hex}", INLINE_BYTES))
        self.facts: list[Built] = []
        self.stale: set[str] = set()
        """Folders of parked records, for the next stage to remove. That spares a job."""

    def parking(self, name: str) -> Parking:
        return Parking(name, INLINE_BYTES, frozenset(self.stale))

    def cache(self) -> None:
        """Also makes new local copies, if called again."""
        jvm = self._jvm
        jvm.persist(self.handles.unpersist(True), StorageLevel.MEMORY_AND_DISK, "pregel block handles")
        records = wire.receive(jvm.collect(jvm.python(jvm.of_blocks(self.handles, self._count), tasks.describe)))
        self._folders |= {file.folder for file in only(BlockFile, records)}
        raise_first_error(records)
        self.facts = self.facts or only(Built, records)

    def keep_cached(self) -> None:
        """Undo an `unpersist` from outside, after which every stage would build the blocks anew."""
        if not self.handles.getStorageLevel().isValid():
            self._jvm.persist(self.whole.unpersist(True), StorageLevel.DISK_ONLY, "pregel blocks")
            self.cache()

    def close(self) -> None:
        jvm = self._jvm
        try:
            if self._folders:
                jvm.python(
                    jvm.of_blocks(self.handles, self._count), partial(tasks.remove_folders, self._folders)
                ).count()
        finally:
            self.handles.unpersist(True)
            self.whole.unpersist(True)
