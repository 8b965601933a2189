"""Where DataFrames are kept between jobs. A kept one has no plan behind it, so planning time stays flat."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pregel_dataflow.backends import files
from pregel_dataflow.errors import PregelError, first_line

_PROBES = 2
"""Tasks that try the scratch storage. A host that they miss shows in the counts of a later stage."""


@dataclass(frozen=True, eq=False)
class Kept:
    frame: Any
    remove: Callable[[], object] | None = None
    """None for a local checkpoint, which Spark removes when nothing refers to it."""


class Store:
    """Local checkpoints where they are allowed, else tables of the current schema. `scratch` overrides both."""

    def __init__(self, session: Any, scratch: str | None) -> None:
        self._session, self._scratch = session, scratch
        self._kept: set[Kept] = set()
        self.durable = scratch is not None or not self._can_checkpoint()
        if self.durable:
            self._require_writable()
            # An atexit handler would run after the thread pools that Connect needs have shut down.
            threading._register_atexit(self.close)  # type: ignore[attr-defined]

    def keep(self, frame: Any) -> Kept:
        if not self.durable:
            return Kept(frame.localCheckpoint(eager=True))
        name, scratch = f"pregel_scratch_{uuid.uuid4().hex}", self._scratch or ""
        writer = frame.write.options(**files.LARGE_CELLS)
        if "/" in scratch:
            path = f"{scratch if ':/' in scratch else os.path.abspath(scratch)}/{name}"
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
        self._kept.add(kept := Kept(read(), remove))
        return kept

    def drop(self, kept: Kept | None) -> None:
        if kept in self._kept and kept.remove:
            self._kept.discard(kept)
            kept.remove()

    def holds(self, kept: Kept) -> bool:
        return not self.durable or kept in self._kept

    def close(self) -> None:
        if not getattr(self._session, "is_stopped", False):
            for kept in list(self._kept):
                self.drop(kept)

    def _can_checkpoint(self) -> bool:
        try:
            self._session.range(1).localCheckpoint(eager=True)
        except Exception:  # each platform refuses in its own way
            return False
        return True

    def _require_writable(self) -> None:
        try:
            probe = self.keep(self._session.range(0, _PROBES, 1, _PROBES))
            try:
                if len(probe.frame.collect()) != _PROBES:
                    raise OSError("what the executors write there cannot be read back, as each host has its own disk")
            finally:
                self.drop(probe)
        except Exception as error:
            place = self._scratch or "the current schema"
            raise PregelError(
                f"cannot keep the run's state in {place}: {first_line(error)}. "
                "Give scratch= (--scratch) a path or a schema that all of Spark's hosts can write to"
            ) from error

    def _remove_table(self, table: str) -> None:
        self._session.sql(f"DROP TABLE IF EXISTS {table} PURGE").collect()

    def _remove_folder(self, path: str) -> None:
        if files.is_local(path) and files.local_path(path).exists():
            files.LocalFiles().delete(path)
        else:  # Connect has no call that deletes
            self._session.range(0).write.mode("overwrite").parquet(path)


def _quoted(name: str) -> str:
    return "`" + name.strip("`").replace("`", "``") + "`"
