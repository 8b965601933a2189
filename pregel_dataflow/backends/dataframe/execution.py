"""One run on DataFrames. Each stage shuffles the blocks to their inboxes, since a union cannot pair them in place."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from pregel_dataflow.backends import files, frames, loading, wire
from pregel_dataflow.backends.contract import Chunker, Contents, Costs, Reader, Restore, Task
from pregel_dataflow.backends.dataframe import tasks
from pregel_dataflow.backends.dataframe.exchange import Exchange, collect, for_blocks, interruptible, numbered
from pregel_dataflow.backends.dataframe.store import Kept
from pregel_dataflow.backends.replay import MAX_RECOVERIES, Journal, is_lost_cut, is_passing
from pregel_dataflow.backends.shipping import with_users_code
from pregel_dataflow.errors import CheckpointError, PregelError
from pregel_dataflow.graph.build import only
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job

T = TypeVar("T")


class MountedFiles(files.LocalFiles):
    """Connect cannot list or delete files, so the client must see the path that Spark writes to."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def contents(self, folder: str) -> Contents:
        return files.contents(self._session, _absolute(folder))


def _absolute(folder: str) -> str:
    return folder if folder.startswith("file:") else str(files.local_path(folder).absolute())


class FrameExecution:
    def __init__(
        self, exchange: Exchange, job: Job, checksums: list[int], blocks: Callable[[], Any], reload: Callable[[], None]
    ) -> None:
        self.costs, self.files = Costs(), MountedFiles(exchange.session)
        self._exchange, self._store, self._blocks, self._reload = exchange, exchange.store, blocks, reload
        self._run = with_users_code((job, checksums))
        self._held: Kept | None = None
        self._next: Kept | None = None
        self._journal = Journal()
        self._finished = False

    def run(self, stage: Stage) -> list[Report]:
        return self.apply(stage, str(stage))

    def apply(self, task: Task, label: str) -> list[Any]:
        self._journal.tried = task
        return self._recovering(label, lambda: self._step(task, *self._inbox()))

    def commit(self) -> None:
        self._journal.commit()
        self._advance()

    def save(self, chunks: Chunker, folder: str) -> Contents:
        def attempt() -> Contents:
            self.files.delete(folder)
            saved = self._exchange.by_block(partial(tasks.save, self._run, chunks), self._blocks(), *self._inbox())
            files.write_chunks(saved.select("frame"), _absolute(folder))
            if not self.files.names(folder):
                raise CheckpointError(f"Spark wrote {folder} where this client cannot see it; use a shared path")
            return self.files.contents(folder)

        return self._recovering("checkpoint", attempt)

    def restore(self, restore: Restore) -> None:
        self.saved(restore)
        self._recovering("resume", self._replay)

    def saved(self, restore: Restore) -> None:
        self._journal = Journal(restore)

    def outcome(self) -> FrameExecution:
        self._finished = True
        return self

    def close(self) -> None:
        self._store.drop(self._next)
        if not self._finished:
            self._store.drop(self._held)

    def collect(self, read: Reader[T], needs_block: bool) -> list[T]:
        return self._recovering("collect", lambda: wire.parcels(collect(self._read(read, needs_block, wire.frames))))

    def to_spark(self, read: Reader[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        # The DataFrame refers to what it reads, which keeps a local checkpoint alive.
        return frames.unpacked(self._read(read, needs_block, frames.as_batches).select("frame"), schema)

    def _read(self, reader: Reader[Any], needs_block: bool, encode: Any) -> Any:
        assert self._held
        if not self._store.holds(self._held) or (needs_block and self._blocks() is None):
            raise PregelError("the graph is closed, and what this reads went with it; read the result before that")
        sources = [self._blocks() if needs_block else self._exchange.every_block(), *self._inbox()]
        return self._exchange.by_block(partial(tasks.read, with_users_code(reader), encode), *sources)

    def _inbox(self) -> list[Any]:
        return [for_blocks(self._held)] if self._held else []

    def _advance(self) -> None:
        self._store.drop(self._held)
        self._held, self._next = self._next, None

    def _step(self, task: Task, *inbox: Any) -> list[Any]:
        started, exchange, costs = time.time(), self._exchange, self.costs
        self._store.drop(self._next)
        step = partial(tasks.apply, self._run, pickle.dumps(task))
        self._next, records = exchange.keep(exchange.by_block(step, self._blocks(), *inbox))
        receipts = only(tasks.Receipt, records)
        costs.launch_seconds += max(min(time.time(), *(receipt.started for receipt in receipts)) - started, 0)
        if len(receipts) > 1:
            costs.bytes_shuffled += sum(receipt.bytes_in for receipt in receipts)
        if self._store.durable:
            costs.bytes_read += sum(receipt.bytes_in for receipt in receipts)
            costs.bytes_written += sum(receipt.bytes_out for receipt in receipts)
        return [record for record in records if not isinstance(record, tasks.Receipt)]

    def _replay(self) -> None:
        self._held = None
        if base := self._journal.base:
            chunks = files.read_chunks(self._exchange.session, *map(_absolute, base.folders))
            scatter = partial(tasks.scatter, self._run, base)
            base.check(self._step(base.gather, self._exchange.map(numbered(chunks), scatter)))
            self._advance()
        for task in self._journal.since:
            self._step(task, *self._inbox())
            self._advance()

    def _recovering(self, label: str, action: Callable[[], T]) -> T:
        """A local checkpoint has no lineage: after a loss, the graph is loaded and the stages are run again."""
        lost = False
        for attempts_left in reversed(range(MAX_RECOVERIES + 1)):
            try:
                with interruptible(self._exchange.session):
                    if lost:
                        self._reload()
                        self._replay()
                    lost = False
                    return action()
            except PregelError:
                raise
            except Exception as error:
                loading.raise_if_input_changed(str(error))
                if not attempts_left or self._blocks() is None:
                    raise
                if is_lost_cut(str(error)):
                    lost = True
                    self.costs.recoveries.append(f"{label}: loaded the graph again, {self._journal}")
                elif not is_passing(str(error)):
                    raise
        raise AssertionError("unreachable")
