"""Keeps blocks in this process, and runs them on threads when that pays."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import pyarrow as pa

from pregel_dataflow.cluster.interface import Cluster, Exchanged, Handle, Read, Task, blocks_of
from pregel_dataflow.compiler.call import interrupted
from pregel_dataflow.spark import tables as spark_tables
from pregel_dataflow.spark.files import LocalFiles
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage.batches import coalesced
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, Inboxes, by_address
from pregel_dataflow.storage.memory import machine_memory
from pregel_dataflow.worker.worker import RunContext, Worker

T = TypeVar("T")
U = TypeVar("U")

THREADS_FROM_EDGES = 500_000
_ROWS_PER_SPLIT = 1 << 20


class Threads(Cluster):
    def __init__(self, edges: int = 0) -> None:
        self._count, self._pool, self._open = 1, ThreadPoolExecutor(os.cpu_count()), True
        if edges >= THREADS_FROM_EDGES:
            self._count = os.cpu_count() or 1

    def slots(self) -> int:
        return self._count

    def worker_memory(self) -> float:
        return machine_memory()

    def split(self, tables: Sequence[Any], builder: Callable[[int], Builder]) -> tuple[Builder, list[Handle], int]:
        tables = list(map(spark_tables.to_arrow, tables))
        if max(map(len, tables)) >= THREADS_FROM_EDGES and self._open:
            self._count = os.cpu_count() or 1
        chosen = builder(self._count)
        pieces = [(number, at) for number, table in enumerate(tables) for at in range(0, len(table), _ROWS_PER_SPLIT)]

        def split(piece: tuple[int, int]) -> Addressed:
            number, first = piece
            for batch in coalesced(tables[number].slice(first, _ROWS_PER_SPLIT).to_batches()):
                yield from chosen.split(batch, number)

        return chosen, [self._exchanged(split, pieces, chosen.placement.blocks).handle], sum(map(len, tables))

    def exchange(self, task: Task, sources: Sequence[Handle], count: int | None = None) -> Exchanged:
        count, inboxes = count or sources[0].blocks, _inboxes(sources)
        shares = [{block: inboxes[block] for block in blocks_of(at, count, len(inboxes))} for at in range(count)]
        return self._exchanged(task, shares, len(inboxes))

    def send(self, task: Task, sources: Sequence[Handle], blocks: int) -> Exchanged:
        return self._exchanged(task, [{block: inbox} for block, inbox in _inboxes(sources).items()], blocks)

    def collect(self, read: Read[T], sources: Sequence[Handle]) -> list[T]:
        return list(map(read, _inboxes(sources).values()))

    def to_spark(self, read: Read[pa.RecordBatch], sources: Sequence[Handle], schema: pa.Schema) -> Any:
        return spark_tables.from_arrow(pa.Table.from_batches(self.collect(read, sources), schema))

    def files(self, root: str) -> LocalFiles:
        return LocalFiles()

    def write_chunks(self, read: Read[Iterator[bytes]], sources: Sequence[Handle], folder: str) -> None:
        self.map(lambda pair: LocalFiles().write_chunks(folder, pair[0], read(pair[1])), [*_inboxes(sources).items()])

    def read_chunks(self, scatter: Callable[[bytes], Addressed], folders: Sequence[str], blocks: int) -> Handle:
        chunks = (chunk for folder in folders for chunk in LocalFiles().read_chunks(folder))
        return self._exchanged(
            lambda some: (pair for chunk in some for pair in scatter(chunk)), [chunks], blocks
        ).handle

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        self._count, self._open = 1, False

    def _exchanged(self, task: Callable[[T], Addressed], items: Sequence[T], blocks: int) -> Exchanged:
        outputs = self.map(lambda item: list(task(item)), items)
        inboxes = by_address(pair for output in outputs for pair in output)
        return Exchanged(Handle(inboxes, blocks, blocks), inboxes.pop(DRIVER, []), Costs())

    def map(self, function: Callable[[T], U], items: Sequence[T]) -> Iterable[U]:
        return list(map(function, items)) if self._count == 1 else map_on(self._pool, function, items)


def map_on(pool: ThreadPoolExecutor, function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Calls the function on each item, on the threads. If one call raises, machine code in the others stops."""
    if len(items) == 1:
        return [function(items[0])]

    def call(item: T) -> U:
        interrupted.set(stop)
        return function(item)

    stop = threading.Event()
    futures = [pool.submit(call, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        stop.set()
        wait([future for future in futures if not future.cancel()])


class LocalWorkers:
    """One worker in this process, which owns all blocks and has all threads. It has the methods of a `Span`."""

    def __init__(self, cluster: Threads, context: RunContext, sources: Sequence[Handle]) -> None:
        self._blocks = sources[0].blocks
        self._worker = Worker.restore(context, _inboxes(sources), map_on_threads=cluster.map)
        self.run, self.commit = self._worker.run, self._worker.commit

    def end(self) -> Exchanged:
        return Exchanged(Handle(by_address(self._worker.save()), self._blocks, self._blocks), [], Costs())

    def abandon(self) -> None: ...


def _inboxes(sources: Sequence[Handle]) -> Inboxes:
    return {at: [record for handle in sources for record in handle.data.get(at, ())] for at in range(sources[0].blocks)}
