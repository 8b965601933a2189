"""Stores the DataFrames of a loop, so that its query plan does not grow from round to round."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame

from pregel_dataflow.cluster.dataframe.store import Store
from pregel_dataflow.cluster.interface import Handle
from pregel_dataflow.spark.tables import free_checkpoint


class Storage:
    """Uses local checkpoints where those are allowed, and otherwise the scratch storage of the dataframe runner."""

    def __init__(self, session: Any, scratch: str | os.PathLike[str] | None) -> None:
        self._session, self._scratch = session, os.fspath(scratch) if scratch else None

    @cached_property
    def _store(self) -> Store:
        return Store(self._session, self._scratch)

    @property
    def uses_scratch(self) -> bool:
        return self._store.durable

    def stored(self, frame: DataFrame) -> Handle:
        """Computes the rows. They last until the handle is released, or else for as long as a DataFrame needs them."""
        if self.uses_scratch:
            return self._store.persist(frame)
        # A checkpoint keeps the size that Spark has guessed, which is squared by each join. A cache has the true one.
        with self.cached(frame):
            frame.count()
            handle = self._store.persist(frame.select("*"))
        handle.cleanups.append(partial(free_checkpoint, handle.data))
        return handle

    @contextmanager
    def cached(self, frame: DataFrame) -> Iterator[DataFrame]:
        """Gives the same rows, which are computed only once within the `with` block."""
        if self.uses_scratch:
            handle = self._store.persist(frame)
            try:
                yield handle.data
            finally:
                handle.release()
        elif frame.storageLevel.useMemory or frame.storageLevel.useDisk:  # the user has cached an equal query
            yield frame
        else:
            try:
                yield frame.persist()
            finally:
                frame.unpersist()


class Latest:
    """Holds the newest version of a table that a loop rewrites. If the loop fails, that is released too."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._handle: Handle | None = None

    def store(self, frame: DataFrame) -> DataFrame:
        newer = self._storage.stored(frame)
        self.release()
        self._handle = newer
        return newer.data  # type: ignore[no-any-return]

    def release(self) -> None:
        if self._handle:
            self._handle.release()

    def __enter__(self) -> Latest:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.release()
