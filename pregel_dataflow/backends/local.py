"""Keeps blocks in this process, and runs them on threads when that pays."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from pregel_dataflow.backends import frames
from pregel_dataflow.backends.contract import Chunker, Contents, Costs, Reader, Restore, Task
from pregel_dataflow.backends.files import LocalFiles
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Addressed, Built, require_mirrored
from pregel_dataflow.graph.graph import Graph
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native.call import interrupted
from pregel_dataflow.kernel.output import Final
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job

T = TypeVar("T")
U = TypeVar("U")
Inboxes = defaultdict[int, list[Any]]

THREADS_FROM_EDGES = 500_000
_ROWS_PER_SPLIT = 1 << 20


def _each(function: Callable[[T], U], items: Iterable[T], threaded: bool) -> list[U]:
    if not threaded:
        return [function(item) for item in items]
    stop = threading.Event()
    with ThreadPoolExecutor(os.cpu_count(), initializer=interrupted.set, initargs=(stop,)) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            stop.set()


def _exchange(task: Callable[[T], Addressed], items: Iterable[T], threaded: bool) -> Inboxes:
    inboxes: Inboxes = defaultdict(list)
    for output in _each(lambda item: list(task(item)), items, threaded):
        for address, record in output:
            inboxes[address].append(record)
    return inboxes


class LocalGraph:
    def __init__(self, graph: Graph) -> None:
        tables = [frames.to_arrow(table.data) for table in graph._tables]
        self.threaded = len(tables[0]) >= THREADS_FROM_EDGES
        self._builder = graph._builder((os.cpu_count() or 1) if self.threaded else 1)
        self.placement = self._builder.placement
        batches = [batch for table in tables for batch in table.to_batches(_ROWS_PER_SPLIT) if len(batch)]
        blocks, self.facts = self._build(_exchange(self._builder.split, batches, self.threaded))
        self._builder.require_rows(sum(map(len, tables)), self.facts)
        self._views = {"out": blocks}

    def blocks(self, direction: str) -> list[Block]:
        if direction not in self._views:
            edges = _exchange(lambda b: self._builder.mirror(b, direction), self._views["out"], self.threaded)
            blocks, facts = self._build(edges)
            require_mirrored(direction, self.facts, facts)
            self._views[direction] = blocks
        return self._views[direction]

    def start(self, job: Job, direction: str) -> LocalExecution:
        threaded = self.threaded and not isinstance(job.executor, Interpreter)
        return LocalExecution(job, self.blocks(direction), threaded)

    def close(self) -> None:
        self._views.clear()

    def _build(self, edges: Inboxes) -> tuple[list[Block], list[Built]]:
        builder, indices = self._builder, range(self.placement.blocks)
        parts = _exchange(lambda index: builder.index(index, edges.pop(index, [])), indices, self.threaded)
        built = _each(lambda index: builder.assemble(index, parts.pop(index)), indices, self.threaded)
        return [block for block, _ in built], [facts for _, facts in built]


class LocalExecution:
    def __init__(self, job: Job, blocks: list[Block], threaded: bool, records: Sequence[Any] = ()) -> None:
        """`records` are those that the first block holds at the start."""
        self.costs, self.files = Costs(), LocalFiles()
        self._job, self._blocks, self._threaded = job, blocks, threaded
        self._held: Inboxes = defaultdict(list, {0: list(records)})
        self._next = self._held

    def run(self, stage: Stage) -> list[Report]:
        return self.apply(stage, "")

    def apply(self, task: Task, label: str) -> list[Any]:
        self._next = _exchange(lambda b: task(self._job, b, self._held[b.index]), self._blocks, self._threaded)
        return self._next.pop(DRIVER, [])

    def held_by(self, block: int) -> list[Any]:
        return self._held[block]

    def save(self, chunks: Chunker, folder: str) -> Contents:
        def write(block: Block) -> None:
            self.files.write_chunks(folder, block.index, chunks(self._job, block, self._held[block.index]))

        _each(write, self._blocks, self._threaded)
        return self.files.contents(folder)

    def restore(self, restore: Restore) -> None:
        chunks = (chunk for folder in restore.folders for chunk in self.files.read_chunks(folder))
        self._held = _exchange(lambda chunk: restore.scatter(self._job, chunk), chunks, threaded=False)
        restore.check(self.apply(restore.gather, ""))
        self.commit()

    def saved(self, restore: Restore) -> None:
        """Nothing gets lost here."""

    def commit(self) -> None:
        self._held = self._next

    def outcome(self) -> LocalOutcome:
        return LocalOutcome([(block, self._held[block.index][0]) for block in self._blocks])

    def close(self) -> None:
        self._held.clear()


@dataclass(frozen=True)
class LocalOutcome:
    parts: Sequence[tuple[Block | None, Final]]

    def collect(self, read: Reader[T], needs_block: bool) -> list[T]:
        return [read(block, final) for block, final in self.parts]

    def to_spark(self, read: Reader[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        return frames.from_arrow(pa.Table.from_batches(self.collect(read, needs_block), schema))
