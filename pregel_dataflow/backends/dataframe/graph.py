"""Builds a graph's blocks as a kept DataFrame."""

from __future__ import annotations

import math
import threading
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends import frames, loading
from pregel_dataflow.backends.dataframe import tasks
from pregel_dataflow.backends.dataframe.exchange import Exchange, for_blocks, interruptible, numbered
from pregel_dataflow.backends.dataframe.execution import FrameExecution
from pregel_dataflow.backends.dataframe.store import Kept, Store
from pregel_dataflow.backends.shipping import shipped, with_users_code
from pregel_dataflow.graph.build import Built, require_mirrored
from pregel_dataflow.graph.graph import Graph
from pregel_dataflow.kernel.superstep import Job

BLOCK_EDGES = 4_500_000
"""Building a block of this size stays under the 1 GiB that serverless compute gives a task."""


class FrameGraph:
    def __init__(self, graph: Graph, session: Any, scratch: str | None) -> None:
        self._graph, self._session = graph, session
        self._store = Store(session, scratch)
        self._views: dict[str, tuple[Kept, list[Built]]] = {}
        self._lock = threading.RLock()
        self._closed = False
        try:
            with interruptible(session):
                self._load(None)
        except BaseException:
            self.close()
            raise
        self.facts = self._views["out"][1]

    def start(self, job: Job, direction: str) -> FrameExecution:
        with interruptible(self._session):
            checksums = [facts.checksum for facts in self._view(direction)[1]]
        return FrameExecution(self._exchange, job, checksums, partial(self._blocks, direction), self._forget)

    def close(self) -> None:
        self._closed = True
        self._forget()
        self._store.close()

    def _blocks(self, direction: str) -> Any:
        return None if self._closed else for_blocks(self._view(direction)[0])

    def _forget(self) -> None:
        with self._lock:
            self._views.clear()

    def _view(self, direction: str) -> tuple[Kept, list[Built]]:
        with self._lock:
            if "out" not in self._views:
                self._load(self.placement.blocks)
            if direction not in self._views:
                mirror = partial(tasks.mirror, self._builder, direction)
                kept, facts = self._build(self._exchange.by_block(mirror, self._blocks("out")))
                require_mirrored(direction, self.facts, facts)
                self._views[direction] = kept, facts
            return self._views[direction]

    def _load(self, blocks: int | None) -> None:
        """The input is kept first, so that counting it does not read it twice."""
        sources = [self._source(table.data) for table in self._graph._tables]
        with ExitStack() as stack:
            uploads = self._store.keep(numbered(reduce(lambda a, b: a.union(b), sources)))
            stack.callback(self._store.drop, uploads)
            rows = uploads.frame.selectExpr("sum(rows)").collect()[0][0] or 0
            edges = rows * (1 if self._graph.directed else 2) * (1 if self._graph.id_type is int else 3)
            builder = self._graph._builder(
                blocks or (1 if rows <= loading.ONE_BLOCK_EDGES else 2 * math.ceil(edges / (2 * BLOCK_EDGES)))
            )
            self.placement, self._builder = builder.placement, with_users_code(builder)
            self._exchange = Exchange(self._session, self._store, self.placement.blocks)
            kept, facts = self._build(self._exchange.map(uploads.frame, partial(tasks.split, self._builder)))
            builder.require_rows(rows, facts)
            self._views["out"] = kept, facts

    def _source(self, data: Any) -> Any:
        if isinstance(data, pa.Table):
            rows = [(len(batch), frames.serialize(batch)) for batch in frames.slices(data)]
            return self._session.createDataFrame(rows, tasks.UPLOADS)
        return data.mapInArrow(shipped(tasks.pack), tasks.UPLOADS)

    def _build(self, parts: Any) -> tuple[Kept, list[Built]]:
        exchange = self._exchange
        indexed, _ = exchange.keep(
            exchange.by_block(partial(tasks.index, self._builder), parts, exchange.every_block())
        )
        try:
            assembled = exchange.by_block(partial(tasks.assemble, self._builder), for_blocks(indexed))
            return exchange.keep(assembled)
        finally:
            self._store.drop(indexed)
