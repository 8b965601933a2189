"""The DataFrame cluster.

An exchange shuffles the blocks too, since a union cannot pair them with their records. Where the tasks share a mounted
scratch path, they read and write files there instead.
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from pregel_dataflow.cluster import remote
from pregel_dataflow.cluster.dataframe import tasks
from pregel_dataflow.cluster.dataframe.shared_files import Extents
from pregel_dataflow.cluster.dataframe.store import Store
from pregel_dataflow.cluster.interface import Exchanged, Handle, Read, SpanNotStarted, Task, task_of
from pregel_dataflow.errors import first_line
from pregel_dataflow.spark import files
from pregel_dataflow.spark.assumptions import has_expected_classes
from pregel_dataflow.spark.jobs import slots_of
from pregel_dataflow.spark.mapping import mapped
from pregel_dataflow.spark.session import memory_of_task
from pregel_dataflow.spark.shipping import shipped
from pregel_dataflow.spark.tables import UPLOADS, uploaded
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, only
from pregel_dataflow.storage.tables import is_connect_frame

_SERVERLESS_BYTES = 1 << 30
BLOCK_EDGES = 4_500_000
"""Building a block of this size stays under the 1 GiB that serverless compute gives a task."""
_MOST_EXTENTS = 64 * 64
"""With more pairs of a task and a block, a shuffle carries their mail better than reads from shared files would."""


class DataFrames(remote.OnSpark):
    has_barrier = True

    def __init__(self, session: Any, scratch: str | None) -> None:
        super().__init__(session)
        self.guesses_slots = is_connect_frame(session) or not has_expected_classes(session)
        self._store, self._keys = Store(session, scratch), functools.cache(partial(_keys, session))

    def worker_memory(self) -> float | None:
        """Spark Connect does not say, so there it is the least that a platform is known to give."""
        return _SERVERLESS_BYTES if self.guesses_slots else memory_of_task(self.session)

    def slots(self) -> int:
        if not self.guesses_slots:
            return slots_of(self.session)
        # A range has a partition for each slot, unless a setting says otherwise.
        partitions = self.session.range(1 << 16).selectExpr("spark_partition_id() number").coalesce(1)
        return int(partitions.selectExpr("max(number)").collect()[0][0]) + 1

    @property
    def frames_keep_records(self) -> bool:  # type: ignore[override]
        return not self._store.durable

    def executors(self) -> int:
        """Spark Connect does not say, so each slot stands for one."""
        return self.slots()

    def split(self, tables: Sequence[Any], builder: Callable[[int], Builder]) -> tuple[Builder, list[Handle], int]:
        """Sends the tables' rows to their blocks.

        It persists the input first, so that counting does not read it twice.
        """
        frames = [self._uploads(data).selectExpr("*", f"{number} origin") for number, data in enumerate(tables)]
        uploads = self._store.persist(_numbered(_united(frames)))
        rows, sample = uploads.data.selectExpr("sum(rows)").collect()[0][0] or 0, builder(1)
        edges = rows * (1 if sample.directed else 2) * (1 if sample.types.id.python is int else 3)
        chosen = builder(1 if rows <= remote.ONE_BLOCK_EDGES else 2 * math.ceil(edges / (2 * BLOCK_EDGES)))
        cells = uploads.data.select("batch", "origin", "sender")
        parts = self._scattered(partial(tasks.split, self.share(chosen)), cells, chosen.placement.blocks)
        return chosen, [uploads, parts], rows

    def exchange(self, task: Task, sources: Sequence[Handle], count: int | None = None) -> Exchanged:
        return self._exchanged(task, sources, count or sources[0].blocks)

    def exchange_at_barrier(self, task: Task, sources: Sequence[Handle], count: int, seconds: float) -> Exchanged:
        self.require_barrier(count, seconds)
        return self._exchanged(task, sources, count, barrier=True)

    def require_barrier(self, count: int, seconds: float) -> None:
        """Runs an empty barrier job with a deadline, since Spark takes ten minutes to report too few slots."""

        def probe() -> None:
            mapped(self.session.range(0, count, 1, count), lambda rows: rows, "id long", barrier=True).collect()

        job = self.start("pregel: try barrier mode", probe)
        try:
            job.future.result(seconds)
        except TimeoutError:
            raise SpanNotStarted(f"Spark found no {count} free slots for a barrier job within {seconds:g} s") from None
        except Exception as error:
            raise SpanNotStarted(f"barrier mode was refused: {first_line(error)}") from None
        finally:
            job.stop()

    def send(self, task: Task, sources: Sequence[Handle], blocks: int) -> Exchanged:
        exchanged = self._exchanged(task, sources, sources[0].blocks, stamp=next(remote.stamps))
        exchanged.handle.blocks = exchanged.handle.tasks = blocks
        return exchanged

    def cache(self, task: Task, sources: Sequence[Handle]) -> Exchanged:
        return self._exchanged(task, sources, sources[0].blocks, remote.CACHED)

    def nothing(self, blocks: int) -> Handle:
        return Handle(self.session.range(0).selectExpr("cast(id as int) address", "X'' packet"), blocks, blocks)

    def files(self, root: str) -> files.Files:
        return files.MountedFiles(self.session) if files.is_local(root) else files.FrameFiles(self.session)

    def write_chunks(self, read: Read[Iterator[bytes]], sources: Sequence[Handle], folder: str) -> None:
        super().write_chunks(read, sources, files.absolute(folder))

    def read_chunks(self, scatter: Callable[[bytes], Addressed], folders: Sequence[str], blocks: int) -> Handle:
        chunks = files.read_chunks(self.session, *map(files.absolute, folders))
        return self._scattered(scatter, _numbered(chunks), blocks)

    def close(self) -> None:
        self._store.close()

    def _exchanged(
        self,
        task: Task,
        sources: Sequence[Handle],
        count: int,
        sender: int | None = None,
        barrier: bool = False,
        stamp: int = 0,
    ) -> Exchanged:
        started, blocks = time.time(), sources[0].blocks
        rows, in_files = self._together(sources, count)
        # Each cached block is written and read by one task, but any task may have mail for any block.
        to_files = self._store.has_shared_files and (sender == remote.CACHED or count * blocks <= _MOST_EXTENTS)
        folder, handle = self._store.new_folder(blocks, count) if to_files else (None, None)
        output = mapped(rows, shipped(tasks.exchange, task, sender, stamp, in_files, folder), tasks.PACKETS, barrier)
        if barrier:  # without a shuffle, any stage that read the local checkpoint would be a barrier stage too
            output = output.repartition(count)
        handle = handle or self._store.persist(output, blocks, count)
        try:
            for_driver = output if folder else handle.data.where(f"address = {DRIVER}")
            replies, costs = remote.replies((bytes(row.packet) for row in for_driver.collect()), started)
        except BaseException:
            handle.release()
            raise
        if folder:
            handle.data = Extents.united(only(Extents, replies))
            replies = [reply for reply in replies if not isinstance(reply, Extents)]
        through_spark = costs.bytes_read - in_files.size
        self._store.shuffled(through_spark)
        stored = (costs.bytes_read, costs.bytes_written) if self._store.durable else (0, 0)
        return Exchanged(handle, replies, Costs(costs.launch_seconds, *stored, through_spark * (count > 1)))

    def _frame(self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle]) -> Any:
        """Returns a DataFrame of each block's cells.

        It refers to its sources, which keeps their local checkpoints alive.
        """
        rows, in_files = self._together(sources, sources[-1].tasks)
        return mapped(rows, shipped(tasks.read, cells, in_files), tasks.PACKETS).select("packet")

    def _together(self, sources: Sequence[Handle], count: int) -> tuple[Any, Extents]:
        """Returns the packets in one partition for each task, and the extents of those that tasks read themselves.

        Every block gets at least one row, if only an empty one.
        """
        blocks, in_files = sources[0].blocks, Extents.united(only(Extents, [handle.data for handle in sources]))
        frames = [x.data.where(f"address != {DRIVER}") for x in sources if not isinstance(x.data, Extents)]
        # A range is split as `blocks_of` splits the blocks.
        everyone = self.session.range(0, blocks, 1, 1 if frames else count)
        rows = _united([*frames, everyone.selectExpr("cast(id as int) address", "X'' packet")])
        if not frames or count == 1:
            return rows.coalesce(1) if frames else rows, in_files
        keys = ", ".join(str(self._keys(count)[task_of(block, count, blocks)]) for block in range(blocks))
        return rows.selectExpr("*", f"array({keys})[address] key").repartition(count, "key"), in_files

    def _scattered(self, function: Callable[..., Addressed], cells: Any, blocks: int) -> Handle:
        return Handle(mapped(cells, shipped(tasks.scatter, function), tasks.PACKETS), blocks, blocks)

    def _uploads(self, data: Any) -> Any:
        if isinstance(data, pa.Table):
            return uploaded(data, self.session)
        return mapped(data, shipped(tasks.pack), UPLOADS)


def _keys(session: Any, count: int) -> dict[int, int]:
    """Returns, for each partition, a key that Spark's hash sends there."""
    candidates = session.range(0, 100 * count, 1, 1).selectExpr("cast(id as int) key")
    return dict(candidates.selectExpr(f"pmod(hash(key), {count})", "key").collect())


def _united(frames: Sequence[Any]) -> Any:
    return reduce(lambda a, b: a.union(b), frames)


def _numbered(frame: Any) -> Any:
    """Makes each row a sender of its own, in the rows' order.

    A partition's number would not do: the optimizer may compute it before the rows are spread over tasks.
    """
    return frame.selectExpr("*", "monotonically_increasing_id() sender")
