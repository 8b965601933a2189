"""Persists DataFrames between jobs. That cuts their query plans, so planning time does not grow from job to job."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pregel_dataflow.cluster.dataframe.tasks import PACKETS, try_writing
from pregel_dataflow.cluster.interface import Handle
from pregel_dataflow.errors import PregelError, first_line
from pregel_dataflow.spark import files
from pregel_dataflow.spark.mapping import mapped
from pregel_dataflow.spark.shipping import shipped
from pregel_dataflow.spark.tables import free_checkpoint

LEAST_GARBAGE = 1 << 30
_JOBS_OF_GARBAGE = 4
_PROBES = 2
"""How many tasks test the scratch storage. A bad host that they miss shows in the counts of a later stage."""


class Store:
    """Persists in local checkpoints where those are allowed, else in the current schema. `scratch` overrides both."""

    def __init__(self, session: Any, scratch: str | None) -> None:
        self._session, self._scratch = session, scratch
        self._removals: set[Callable[[], object]] = set()
        self._purges, self._garbage = True, 0
        self.has_shared_files = False
        """Whether the scratch path is a mount that Python can use in tasks."""
        self.durable = scratch is not None or not can_checkpoint(session)
        if self.durable:
            self._require_writable()
            # An atexit handler would run after the thread pools that Connect needs have shut down.
            threading._register_atexit(self.close)  # type: ignore[attr-defined]

    def persist(self, frame: Any, blocks: int = 0, tasks: int = 0) -> Handle:
        if not self.durable:  # Spark removes it when nothing refers to it
            return Handle(frame.localCheckpoint(eager=True), blocks, tasks)
        return self._written(frame, _new_name(), blocks, tasks)

    def new_folder(self, blocks: int, tasks: int) -> tuple[str, Handle]:
        """Returns a path among the shared files for tasks to make a folder at, and a handle that removes it."""
        path = self._path_of(_new_name())
        self._removals.add(remove := partial(self._remove_folder, path))
        return str(files.local_path(path)), Handle(None, blocks, tasks, [partial(self._remove, remove)])

    def _path_of(self, name: str) -> str:
        assert self._scratch
        return f"{self._scratch if ':/' in self._scratch else os.path.abspath(self._scratch)}/{name}"

    def _written(self, frame: Any, name: str, blocks: int = 0, tasks: int = 0) -> Handle:
        scratch, writer = self._scratch or "", frame.write.options(**files.LARGE_CELLS)
        if "/" in scratch:
            path = self._path_of(name)
            write, remove = partial(writer.parquet, path), partial(self._remove_folder, path)
            read = partial(files.read_parquet, self._session, frame.schema, path)
        else:
            table = ".".join(_quoted(part) for part in (*filter(None, scratch.split(".")), name))
            write, remove = partial(writer.saveAsTable, table), partial(self._remove_table, table)
            read = partial(self._session.table, table)
        try:
            write()
        except BaseException:
            remove()
            raise
        self._removals.add(remove)
        return Handle(read(), blocks, tasks, [partial(self._remove, remove)])

    def shuffled(self, size: int) -> None:
        """Counts shuffled bytes, and makes Spark's driver collect garbage once there are many.

        Spark removes old shuffles and local checkpoints only after such a collection, which may be rare. It evaluates a
        query of constants on the driver, so the query here calls `System.gc` there.
        """
        self._garbage += size
        if self._garbage > max(LEAST_GARBAGE, _JOBS_OF_GARBAGE * size):
            self._garbage = 0
            with suppress(Exception):  # a platform that forbids this looks after its disks itself
                self._session.sql("SELECT reflect('java.lang.System', 'gc') FROM VALUES (0)").collect()

    def close(self) -> None:
        for remove in list(self._removals):
            self._remove(remove)

    def _remove(self, removal: Callable[[], object]) -> None:
        if removal in self._removals and not getattr(self._session, "is_stopped", False):
            self._removals.remove(removal)
            removal()

    def _require_writable(self) -> None:
        try:
            rows, name = self._session.range(0, _PROBES, 1, _PROBES), _new_name()
            probe = self._written(rows, name)
            try:
                if len(probe.data.collect()) != _PROBES:
                    raise OSError("what the executors write there cannot be read back, as each host has its own disk")
                if "/" in (self._scratch or "") and files.is_local(path := self._path_of(name)):
                    trying = shipped(try_writing, str(files.local_path(path)))
                    self.has_shared_files = len(mapped(rows, trying, PACKETS).collect()) == _PROBES
            finally:
                probe.release()
        except Exception as error:
            place = self._scratch or "the current schema"
            raise PregelError(
                f"cannot persist the run's state in {place}: {first_line(error)}. "
                "Give scratch= (--scratch) a path or a schema that all of Spark's hosts can write to"
            ) from error

    def _remove_table(self, table: str) -> None:
        if self._purges:
            with suppress(Exception):  # each catalog refuses in its own way
                self._session.sql(f"DROP TABLE IF EXISTS {table} PURGE").collect()
                return
        self._session.sql(f"DROP TABLE IF EXISTS {table}").collect()
        self._purges = False

    def _remove_folder(self, path: str) -> None:
        if files.is_local(path) and files.local_path(path).exists():
            files.LocalFiles().delete(path)
        else:
            files.FrameFiles(self._session).delete(path)


def can_checkpoint(session: Any) -> bool:
    try:
        free_checkpoint(session.range(1).localCheckpoint(eager=True))
    except Exception:  # each platform refuses in its own way
        return False
    return True


def _new_name() -> str:
    return f"pregel_scratch_{uuid.uuid4().hex}"


def _quoted(name: str) -> str:
    return "`" + name.strip("`").replace("`", "``") + "`"
