"""Builds a graph's blocks on Spark, once, and keeps them for all runs."""

from __future__ import annotations

import dataclasses
import threading
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends import frames, loading, wire
from pregel_dataflow.backends.shipping import shipped, with_users_code
from pregel_dataflow.backends.spark import tasks
from pregel_dataflow.backends.spark.blocks import CachedBlocks
from pregel_dataflow.backends.spark.execution import SparkExecution
from pregel_dataflow.backends.spark.jvm import Jvm
from pregel_dataflow.backends.spark.parquet import Scan, plain_scan
from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.build import Builder, only, require_mirrored
from pregel_dataflow.graph.graph import Graph
from pregel_dataflow.graph.ids import Placement
from pregel_dataflow.graph.tables import is_connect_frame
from pregel_dataflow.kernel.superstep import Job


class SparkGraph:
    def __init__(self, graph: Graph, session: Any) -> None:
        if is_connect_frame(session):
            raise PregelError("Spark Connect has no RDDs, which the spark runner needs; use runner='dataframe'")
        self._jvm = Jvm(session)
        self._shuffles: list[int] = []
        self._views: dict[str, CachedBlocks] = {}
        self._runs: list[SparkExecution] = []
        self._lock = threading.Lock()
        try:
            with self._jvm.job("pregel: load the graph"):
                parts, rows = self._split(graph)
                self._build("out", parts)
            self.facts = self._views["out"].facts
            graph._builder(1).require_rows(rows, self.facts)
        except BaseException:
            self.close()
            raise

    def start(self, job: Job, direction: str) -> SparkExecution:
        jvm = self._jvm
        with self._lock:
            for run in [run for run in self._runs if run.abandoned]:
                self._runs.remove(run)
                run.release()
            if direction not in self._views or not self._views[direction].facts:
                with jvm.job("pregel: load the in-edges"):
                    blocks = jvm.of_blocks(self._views["out"].whole, self.placement.blocks)
                    self._build(
                        direction, self._shuffle(jvm.python(blocks, partial(tasks.mirror, self._builder, direction)))[0]
                    )
            if direction != "out":
                require_mirrored(direction, self.facts, self._views[direction].facts)
            self._runs.append(SparkExecution(jvm, self._views[direction], job))
            return self._runs[-1]

    def close(self) -> None:
        if self._jvm.stopped:
            return
        with self._jvm.job("pregel: release the graph"), ExitStack() as stack:
            for shuffle in self._shuffles:
                stack.callback(self._jvm.drop_shuffle, shuffle)
            for blocks in self._views.values():
                stack.callback(blocks.close)
            for run in self._runs:
                stack.callback(run.release)

    def _use(self, builder: Builder) -> None:
        self.placement, self._builder = builder.placement, with_users_code(builder)

    def _split(self, graph: Graph) -> tuple[Any, int]:
        """Reads and counts the input, once. If its size is known only afterwards, the number of blocks may change."""
        jvm, cores = self._jvm, self._jvm.context.defaultParallelism
        inputs = [table.data for table in graph._tables]
        inputs = [data if isinstance(data, pa.Table) else plain_scan(data, cores) or data for data in inputs]
        known = all(isinstance(data, pa.Table | Scan) for data in inputs)
        rows = sum(data.num_rows for data in inputs) if known else 0
        builder = graph._builder(loading.blocks_for(rows, cores) if known else cores)
        self._use(builder)
        sources = [self._source(number, data) for number, data in enumerate(inputs)]
        parts, reports = self._shuffle(reduce(lambda a, b: a.union(b), sources))
        before = self.placement.blocks
        rows = rows if known else sum(x.rows for x in only(loading.RowCount, reports))
        wanted = graph.partitions or loading.blocks_for(rows, cores)
        if wanted == before:
            return parts, rows
        self._use(dataclasses.replace(builder, placement=Placement(wanted, builder.placement.partitioner)))
        again = jvm.python(jvm.of_blocks(parts, before), partial(tasks.build, self._builder, "split_again"))
        return self._shuffle(again)[0], rows

    def _source(self, number: int, data: Any) -> Any:
        jvm = self._jvm
        if isinstance(data, pa.Table):
            uploads = jvm.parallelize([frames.serialize(batch) for batch in frames.slices(data)])
            return jvm.python(uploads, partial(tasks.split_uploads, self._builder, number))
        if isinstance(data, Scan):
            return jvm.python(jvm.empty(len(data.shares)), tasks.split_scan, self._builder, number, data)
        return jvm.from_frame(
            data.mapInArrow(shipped(partial(tasks.split_batches, self._builder, number)), "frame binary")
        )

    def _build(self, direction: str, parts: Any) -> None:
        jvm, count = self._jvm, self.placement.blocks
        indexed, _ = self._shuffle(
            jvm.python(jvm.of_blocks(parts, count), partial(tasks.build, self._builder, "index"))
        )
        if direction in self._views:  # from an attempt that was interrupted
            self._views.pop(direction).close()
        self._views[direction] = CachedBlocks(jvm, jvm.python(indexed, partial(tasks.assemble, self._builder)), count)
        self._views[direction].cache()

    def _shuffle(self, keyed: Any) -> tuple[Any, list[Any]]:
        shuffled, shuffle = self._jvm.shuffle(keyed, self.placement.blocks)
        self._shuffles.append(shuffle)
        reports = wire.receive(self._jvm.for_driver(shuffled, self.placement.blocks))
        loading.raise_first_error(reports)
        return shuffled, reports
