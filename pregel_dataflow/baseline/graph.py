"""Keeps a graph in files, and runs each stage as a pipeline from one set of files to the next."""

from __future__ import annotations

import dataclasses
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from pregel_dataflow.baseline import options, rows, storage
from pregel_dataflow.baseline.pipeline import Mapped, Reduced, Shipped, Source, run_stage
from pregel_dataflow.cluster.interface import Handle
from pregel_dataflow.cluster.threads import Threads
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.kernel.state import FinalState
from pregel_dataflow.plan.block_set import Arrangement, BlockSet
from pregel_dataflow.plan.dataset import Dataset
from pregel_dataflow.spark.failures import Loss
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import only
from pregel_dataflow.storage.conservation import require_conserved
from pregel_dataflow.storage.ids import Placement
from pregel_dataflow.storage.memory import Spillable
from pregel_dataflow.worker.loop import Loop
from pregel_dataflow.worker.worker import RunContext


class BeamGraph:
    """A graph in files, one row for each vertex. The driver first checks and indexes it, as the local runner does."""

    is_exported = is_needed_by_export = stands_alone = False

    def __init__(self, load: Callable[[], BlockSet], pipeline_options: Sequence[str]) -> None:
        self._options, root = options.parse(pipeline_options)
        self._local = load()
        self.placement, self.facts = self._local.placement, self._local.facts
        self._folder = storage.new_path(root) if root else tempfile.mkdtemp(prefix="pregel-")
        self._delete = weakref.finalize(self, storage.delete, self._folder)
        self._sources: dict[str, Source] = {}
        self._source("out")

    def start(self, job: RunContext) -> BeamExecution:
        job = dataclasses.replace(job, placement=Placement(1))
        return BeamExecution(job, self._source(job.spec.direction), self._options, storage.new_path(self._folder))

    def free(self, in_use: bool) -> None:
        self._delete()

    def _source(self, direction: str) -> Source:
        if direction not in self._sources:
            adjacency = self._local.adjacency(Arrangement(direction, whole_hubs=True))
            blocks = adjacency.cluster.collect(adjacency.reader, adjacency.sources())
            loaded = (row for block in blocks for row in rows.loaded_rows(block))
            parts = list(storage.write_parts(self._folder, loaded))
            self._sources[direction] = Source(parts, started=False, has_in_edges=direction != "out")
        return self._sources[direction]


@dataclasses.dataclass(frozen=True)
class _Snapshot:
    """The files and emitted rows after a stage. `folder` is None for the graph as loaded, which runs share."""

    source: Source
    folder: str | None
    emitted: tuple[Spillable[pa.Array], ...] = ()


class BeamExecution(Dataset):
    """One run on Beam, with the methods that `run` calls on an `Execution`. Its result is read into this process."""

    def __init__(self, job: RunContext, source: Source, settings: Any, folder: str) -> None:
        super().__init__(Threads(), Placement(1))
        self.spec, self.costs = job.spec, Costs()
        self._job, self._shipped, self._options, self._folder = job, Shipped(job), settings, folder
        self._held = self._next = _Snapshot(source, None)
        self._delete_files = weakref.finalize(self, storage.delete, folder)
        self._finals: list[tuple[Block, FinalState]] = []

    def run(self, stage: Stage) -> list[Report]:
        if stage.phase == "finish":
            return self._read_result(stage)
        if self._next is not self._held:
            self._discard(self._next)
        source, folder, began_at = self._held.source, storage.new_path(self._folder), time.time()
        receipts = run_stage(self._options, self._shipped, stage, source, folder)
        mapped = sorted(only(Mapped, receipts), key=lambda receipt: receipt.report.block)
        reduced = only(Reduced, receipts)
        if not any(each.report.error for each in mapped):
            sent = sum(
                each.report.vertices + each.report.posted + each.report.requests + each.copies for each in mapped
            )
            require_conserved(stage, {"records": sent}, [{"records": each.records} for each in reduced])
        self._next = _Snapshot(
            Source(sorted(receipt.part for receipt in reduced), started=True, has_in_edges=source.has_in_edges),
            folder,
            self._held.emitted + tuple(column for receipt in mapped for column in receipt.emitted),
        )
        self.costs.launch_seconds += max(min(receipt.began_at for receipt in mapped) - began_at, 0)
        self.costs.bytes_read += sum(part.size for part in source.parts)
        self.costs.bytes_written += sum(receipt.part.size for receipt in reduced)
        self.costs.bytes_shuffled += sum(receipt.bytes_shuffled for receipt in reduced)
        # Beam combines across map tasks too, so only the reducers know how many messages travelled.
        posted = sum(receipt.messages_shuffled for receipt in reduced)
        return [dataclasses.replace(each.report, posted=0 if each.report.block else posted) for each in mapped]

    def commit(self) -> None:
        if self._next is not self._held:
            self._discard(self._held)
        self._held = self._next

    def advance(self, loop: Loop, most_supersteps: int | None) -> None:
        loop.advance()

    def finish(self) -> None:
        (block, final), *others = self._finals
        final = dataclasses.replace(final, state=dataclasses.replace(final.state, emitted=self._held.emitted))
        self._finals = [(block, final), *others]
        self._delete_files()

    def statistics(self) -> dict[str, Any]:
        return {**vars(self.costs), "split_hubs": 0}

    def sources(self, needs_block: bool) -> list[Handle]:
        return [Handle({0: [record for pair in self._finals for record in pair]}, 1, 1)]

    def invalidate(self, loss: Loss | None) -> None: ...

    def free(self, in_use: bool) -> None:
        self._delete_files()

    def _read_result(self, stage: Stage) -> list[Report]:
        """Runs the last stage in this process. It shuffles nothing, so it needs no pipeline."""
        source = self._held.source
        outputs = [source.run(self._job, stage, task) for task in source.tasks]
        self._finals = [(block, state) for block, state, _, _ in outputs if isinstance(state, FinalState)]
        reports = [report for *_, report in outputs]
        return [dataclasses.replace(report, edges_changed=False) for report in reports]  # each batch is a new topology

    def _discard(self, snapshot: _Snapshot) -> None:
        if snapshot.folder:
            storage.delete(snapshot.folder)
