"""The RDD cluster. An exchange is one job: a union of locators and records in the JVM, a Python pass and a shuffle."""

from __future__ import annotations

import math
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel

from pregel_dataflow.cluster import remote
from pregel_dataflow.cluster.interface import KEPT_LINEAGE_BYTES, Exchanged, Handle, Read, Shared, Task
from pregel_dataflow.cluster.rdd import cached, tasks
from pregel_dataflow.cluster.rdd.cached import CachedBlocks
from pregel_dataflow.cluster.rdd.local_files import Parking
from pregel_dataflow.cluster.rdd.tasks import Attempt, Partitioning
from pregel_dataflow.errors import PregelError
from pregel_dataflow.spark import files, flat
from pregel_dataflow.spark.jobs import slots_of
from pregel_dataflow.spark.jvm import Jvm
from pregel_dataflow.spark.mapping import mapped
from pregel_dataflow.spark.parquet import Scan, plain_scan
from pregel_dataflow.spark.session import memory_of_task
from pregel_dataflow.spark.shipping import shipped
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage import batches
from pregel_dataflow.storage.build import Addressed, Builder, Inboxes, only
from pregel_dataflow.storage.tables import is_connect_frame

BLOCK_EDGES = 32_000_000
_UPLOAD_BYTES = 1 << 25


@dataclass(frozen=True)
class _Records:
    rdd: Any
    attempts: list[int] = field(default_factory=list)
    """The attempt ids of the tasks that made the records."""
    bytes_parked: int = 0
    size: int = 0


class _Nothing(_Records):
    pass


@dataclass(frozen=True)
class _Locators:
    blocks: CachedBlocks


class Rdds(remote.OnSpark):
    has_lineage = True

    def __init__(self, session: Any) -> None:
        if is_connect_frame(session):
            raise PregelError("Spark Connect has no RDDs, which the spark runner needs; use runner='dataframe'")
        super().__init__(session)
        self._jvm, self._cached = Jvm(session), set[CachedBlocks]()
        self._exports = dict[Handle, Any]()

    def broadcast(self, value: Any) -> Shared:
        return tasks.Broadcast(self._jvm.context.broadcast(pickle.dumps(value)))

    def broadcast_code(self, value: Any) -> Shared:
        return tasks.BroadcastCode(self._jvm.context.broadcast(self.share(value).form))

    def worker_memory(self) -> float | None:
        return memory_of_task(self.session)

    def slots(self) -> int:
        return slots_of(self.session)

    def executors(self) -> int:
        return self._jvm.executors()

    def split(self, tables: Sequence[Any], builder: Callable[[int], Builder]) -> tuple[Builder, list[Handle], int]:
        """Sends the rows to their blocks, reading the input once. If its size was unknown, they may be sent again."""

        def builder_for(rows: int) -> Builder:
            return builder(1 if rows <= remote.ONE_BLOCK_EDGES else cores * math.ceil(rows / (BLOCK_EDGES * cores)))

        cores = self._jvm.context.defaultParallelism
        inputs = [data if isinstance(data, pa.Table) else plain_scan(data, cores) or data for data in tables]
        known = all(isinstance(data, pa.Table | Scan) for data in inputs)
        first = builder_for(rows := sum(data.num_rows for data in inputs)) if known else builder(cores)
        with ExitStack() as uploads:
            parts = [self._source(self.share(first), number, data, uploads) for number, data in enumerate(inputs)]
            handle, counts, _ = self._exchanged(self._jvm.united(parts), Partitioning(*2 * [first.placement.blocks]))
            handle.cleanups.append(uploads.pop_all().close)
        chosen = builder_for(rows := rows if known else sum(counts))
        if chosen.placement.blocks == first.placement.blocks:
            return first, [handle], rows
        again = self.send(partial(_split_again, self.share(chosen)), [handle], chosen.placement.blocks)
        return chosen, [handle, again.handle], rows

    def exchange(self, task: Task, sources: Sequence[Handle], count: int | None = None) -> Exchanged:
        partitioning = Partitioning(sources[0].blocks, count or sources[0].blocks)
        started, first, regrouped = time.time(), sources[0].data, self._regrouped(sources, partitioning.tasks)
        before = next((x.data for x in regrouped if isinstance(x.data, _Records)), _Records(None))
        parking = None
        if not count and self._jvm.is_local and not self._jvm.encrypts_disks and isinstance(first, _Locators):
            parking = Parking(uuid.uuid4().hex, cached.INLINE_BYTES, frozenset(first.blocks.stale))
        keyed = self._pass(
            regrouped, partitioning.tasks, tasks.exchange, task, before.attempts, parking, is_span=bool(count)
        )
        handle, replies, costs = self._exchanged(
            keyed, partitioning, started, [x.release for x in regrouped if x not in sources]
        )
        attempts = only(Attempt, replies)
        handle.data = _Records(
            handle.data.rdd, [x.id for x in attempts], sum(x.bytes_parked for x in attempts), costs.bytes_written
        )
        if parking:
            first.blocks.stale -= parking.stale
        if parking and handle.data.bytes_parked:
            handle.drops.append(partial(first.blocks.stale.add, parking.name))
        costs = Costs(costs.launch_seconds, before.bytes_parked, handle.data.bytes_parked, costs.bytes_written)
        if listing := ", ".join(
            f"{x.redone} of block {partitioning.of(at)[0]}" for at, x in enumerate(attempts) if x.redone
        ):
            costs.recoveries.append(f"Spark recomputed lost stages from lineage: {listing}")
        return Exchanged(handle, [reply for reply in replies if not isinstance(reply, Attempt)], costs)

    def send(self, task: Task, sources: Sequence[Handle], blocks: int) -> Exchanged:
        records = [handle for handle in sources if isinstance(handle.data, _Records)]
        count = records[0].tasks if len(records) == 1 else sources[0].blocks
        regrouped, partitioning = self._regrouped(sources, count), Partitioning(blocks, blocks)
        keyed = self._pass(regrouped, count, tasks.send, task, partitioning, next(remote.stamps))
        return self._exchanged(keyed, partitioning, 0, [x.release for x in regrouped if x not in sources])

    def cache(self, task: Task, sources: Sequence[Handle]) -> Exchanged:
        """Makes and caches blocks. Large, derived or opened ones go straight to local copies, and bypass the JVM."""
        jvm, count, first = self._jvm, sources[0].blocks, sources[0].data
        records, partitioning = (
            [x.data.rdd for x in sources if isinstance(x.data, _Records)],
            Partitioning(count, count),
        )
        parent = first.blocks if isinstance(first, _Locators) else None
        whole = jvm.python(
            jvm.united([parent.whole(count), *records] if parent else records), tasks.cache, task, partitioning
        )
        blocks = CachedBlocks(jvm, whole, count, parent.depth + 1 if parent else 0)
        handle = Handle(blocks, count, count, [blocks.close, partial(self._cached.discard, blocks)])
        try:
            locators = parent.locators(count) if parent and blocks.depth else None
            is_large = isinstance(first, _Records) and first.size > count * cached.INLINE_BYTES
            if locators or is_large or isinstance(first, _Nothing):
                inputs = jvm.united([locators, *jvm.second_vote(locators), *records] if locators else records)
                writing = partial(tasks.as_locators, task, blocks.folder, blocks.inline_bytes)
                replies, costs = remote.replies(
                    blocks.build_from(jvm.python(inputs, tasks.cache, writing, partitioning), not locators), 0
                )
            else:
                replies, costs = remote.replies(blocks.build(), 0)
                blocks.may_have_copies = costs.bytes_written > blocks.inline_bytes
            self._cached.add(blocks)
            return Exchanged(handle, replies, costs)
        except BaseException:
            handle.release()
            raise

    def nothing(self, blocks: int) -> Handle:
        handle = self._shuffled(self._jvm.empty(1), Partitioning(blocks, blocks))
        handle.data = _Nothing(handle.data.rdd)
        return handle

    def local_copies(self, blocks: Handle) -> Handle:
        return Handle(_Locators(blocks.data), blocks.blocks, blocks.tasks)

    def maps(self, blocks: Handle) -> bool:
        return bool(blocks.data.are_mapped)

    def trim(self, lineage: Sequence[Handle]) -> None:
        """Cached blocks do not count as the last, since their RDD is computed from its shuffle only when needed."""
        shuffled = [handle for handle in lineage if isinstance(handle.data, _Records)]
        if sum(x.data.size + x.data.bytes_parked for x in shuffled) > KEPT_LINEAGE_BYTES and lineage[-1] in shuffled:
            for drop in (drop for handle in shuffled[:-1] for drop in handle.drops):
                drop()

    def avoid_locality_misses(self) -> None:
        for blocks in list(self._cached):
            blocks.missed()

    def uncache_blocks(self) -> None:
        for blocks in list(self._cached):
            blocks.uncache()

    def persist(self, handle: Handle) -> Handle:
        """Copies the records to two executors. It makes a new RDD, since only an RDD's first job checkpoints it."""
        jvm, partitioning = self._jvm, Partitioning(handle.blocks, handle.tasks)
        copy = jvm.python(handle.data.rdd, tasks.repack, partitioning, None)
        records = _Records(copy, size=handle.data.size + handle.data.bytes_parked)
        persisted = Handle(records, handle.blocks, handle.tasks, [partial(jvm.unpersist, copy)])
        try:
            level = StorageLevel.DISK_ONLY if jvm.is_local else StorageLevel.DISK_ONLY_2
            jvm.persist(copy, level, "pregel state").rdd().localCheckpoint()
            copy.count()
            self._check(persisted)
        except BaseException:
            persisted.release()
            raise
        return persisted

    def files(self, root: str) -> files.Files:
        return files.with_credentials(self.session, root)

    def read_chunks(self, scatter: Callable[[bytes], Addressed], folders: Sequence[str], blocks: int) -> Handle:
        chunks, partitioning = (
            self._jvm.from_frame(files.read_chunks(self.session, *folders)),
            Partitioning(blocks, blocks),
        )
        return self._shuffled(self._jvm.python(chunks, tasks.scatter, scatter, partitioning), partitioning)

    def to_spark(self, read: Read[pa.RecordBatch], sources: Sequence[Handle], schema: pa.Schema) -> Any:
        """Returns a DataFrame. Two executors cache its records, since Spark's own recovery cannot repeat a span."""
        jvm, result = self._jvm, sources[-1]
        if not jvm.is_local and self._cached and isinstance(result.data, _Records):
            self._exports[result] = jvm.persist(result.data.rdd, StorageLevel.DISK_ONLY_2, "pregel result")
            self._check(result)
        if self._are_small(sources) and (narrow := flat.schema_for(self.session, schema)):
            cells = self._read(partial(tasks.flat_cells, read, narrow), sources)
            if (frame := flat.frame_of(self.session, cells, narrow)) is not None:
                return frame
        return super().to_spark(read, sources, schema)

    def uncache_export(self, handle: Handle) -> None:
        if (rdd := self._exports.pop(handle, None)) is not None:
            self._jvm.unpersist(rdd)

    @property
    def has_ended(self) -> bool:
        return self._jvm.stopped

    def close(self) -> None:
        self._cached.clear()
        for handle in list(self._exports):
            self.uncache_export(handle)

    def _are_small(self, sources: Sequence[Handle]) -> bool:
        """Returns whether an executor's tasks read little at once. Blocks may give far more than they hold."""
        if not all(isinstance(handle.data, _Records) for handle in sources):
            return False
        tasks_at_once = min(sources[-1].tasks, math.ceil(self.slots() / self.executors()))
        return bool(sum(x.data.size for x in sources) / sources[-1].tasks * tasks_at_once <= flat.MOST_BYTES)

    def _check(self, handle: Handle) -> None:
        checked = self._jvm.python(handle.data.rdd, tasks.check, Partitioning(handle.blocks, handle.tasks))
        self._jvm.of_tasks(checked, handle.tasks).count()

    def _frame(self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle]) -> Any:
        return self._jvm.to_frame(self._read(cells, sources))

    def _collected(self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle]) -> list[bytes]:
        return self._jvm.collect(self._read(cells, sources, tasks.read_for_driver))

    def _read(
        self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle], task: Any = tasks.read
    ) -> Any:
        """Returns an RDD of each block's cells. Spark may compute it at any later time, so it uses no local copies."""
        return self._pass(list(map(_whole, sources)), sources[-1].tasks, task, cells)

    def _pass(self, sources: Sequence[Handle], count: int, function: Any, *extra: Any, is_span: bool = False) -> Any:
        """Maps `function(extra[0], partitioning, *extra[1:], partition, packets)` over the records of all sources."""
        jvm, first, parts = self._jvm, sources[0].data, [x.data.rdd for x in sources if isinstance(x.data, _Records)]
        partitioning = Partitioning(sources[0].blocks, count)
        task = partial(function, extra[0], partitioning, *extra[1:])
        if isinstance(first, _Locators) and (locators := first.blocks.locators(count)):
            united = jvm.of_tasks(jvm.united([locators, *jvm.second_vote(locators), *parts]), count)
            # A union prefers only a host, and knows none for locators that were regrouped.
            homes = first.blocks.executors_for(count) if is_span or count < partitioning.blocks else None
            return jvm.python(jvm.placed(united, homes) if homes else united, task)
        if isinstance(first, _Locators):  # after a locality miss, tasks get whole blocks and wait for no host
            united = jvm.anywhere(jvm.of_tasks(jvm.united([first.blocks.whole(count), *parts]), count))
        elif isinstance(first, CachedBlocks):
            united = jvm.of_tasks(jvm.united([first.whole(count), *parts]), count)
        else:
            return jvm.python(jvm.of_tasks(jvm.united(parts), count), task)
        return jvm.python(united, tasks.on_whole_blocks, task, partitioning)

    def _regrouped(self, sources: Sequence[Handle], count: int) -> list[Handle]:
        def regrouped(handle: Handle) -> Handle:
            old, new = Partitioning(handle.blocks, handle.tasks), Partitioning(handle.blocks, count)
            return self._shuffled(self._jvm.python(handle.data.rdd, tasks.repack, old, new), new)

        return [regrouped(x) if isinstance(x.data, _Records) and x.tasks != count else x for x in sources]

    def _shuffled(self, keyed: Any, partitioning: Partitioning) -> Handle:
        rdd, shuffle = self._jvm.shuffle(keyed, partitioning.tasks)
        drop = partial(self._jvm.drop_shuffle, shuffle)
        return Handle(_Records(rdd), partitioning.blocks, partitioning.tasks, drops=[drop])

    def _exchanged(
        self, keyed: Any, partitioning: Partitioning, started: float = 0, cleanups: Sequence[Any] = ()
    ) -> Exchanged:
        handle = self._shuffled(keyed, partitioning)
        handle.cleanups += cleanups
        try:
            replies, costs = remote.replies(self._jvm.for_driver(handle.data.rdd, partitioning.tasks), started)
            handle.data = _Records(handle.data.rdd, size=costs.bytes_written)
            return Exchanged(handle, replies, costs)
        except BaseException:
            handle.release()
            raise

    def _source(self, builder: Shared, number: int, data: Any, uploads: ExitStack) -> Any:
        jvm = self._jvm
        if isinstance(data, pa.Table):
            # Data in a task has a limit, and stays in the driver's heap. A broadcast spills to its disk.
            parts: list[Any] = []
            for cells in batches.uploads(data, min(data.nbytes // jvm.context.defaultParallelism, _UPLOAD_BYTES)):
                uploads.callback((upload := self.broadcast(cells)).release)
                parts.append(jvm.python(jvm.empty(1), tasks.split_uploads, builder, number << 32 | len(parts), upload))
            return jvm.united(parts)
        if isinstance(data, Scan):
            return jvm.python(jvm.empty(len(data.shares)), tasks.split_scan, builder, number, data)
        return jvm.from_frame(mapped(data, shipped(tasks.split_batches, builder, number), "packet binary"))


def _whole(handle: Handle) -> Handle:
    return Handle(handle.data.blocks, handle.blocks, handle.tasks) if isinstance(handle.data, _Locators) else handle


def _split_again(builder: Shared, inboxes: Inboxes) -> Addressed:
    for records in inboxes.values():
        yield from builder.value.split_again(records)
