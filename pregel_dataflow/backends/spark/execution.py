"""One run on Spark: a job for each stage, with one Python pass and one shuffle."""

from __future__ import annotations

import pickle
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from pregel_dataflow.backends import files, frames, wire
from pregel_dataflow.backends.contract import Chunker, Contents, Costs, Reader, Restore, Task
from pregel_dataflow.backends.loading import raise_first_error, raise_if_input_changed
from pregel_dataflow.backends.replay import MAX_RECOVERIES, Journal, is_lost_cut, is_passing
from pregel_dataflow.backends.shipping import with_users_code
from pregel_dataflow.backends.spark import tasks
from pregel_dataflow.backends.spark.blocks import CachedBlocks
from pregel_dataflow.backends.spark.jvm import Jvm
from pregel_dataflow.backends.spark.lineage import Held, Lineage
from pregel_dataflow.backends.spark.local_files import MISSING_BLOCK, MISSING_STATE
from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.build import only
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job

T = TypeVar("T")


class SparkExecution:
    """Spark itself recovers from most losses, by lineage. What is left is in `_recovering`."""

    def __init__(self, jvm: Jvm, blocks: CachedBlocks, job: Job) -> None:
        self.costs, self.files = Costs(), files.HadoopFiles(jvm.session)
        self._jvm, self._blocks, self._count = jvm, blocks, job.placement.blocks
        self._name = type(job.spec.program).__name__
        self._run = jvm.context.broadcast(with_users_code((job, [facts.checksum for facts in blocks.facts])))
        self._lineage = Lineage(jvm, blocks)
        self._held = self._next = Held()
        self._journal = Journal()
        self._piped_stages, self._misses, self._rescued = 0, 0, False
        self._outcome: Callable[[], SparkOutcome | None] = lambda: None
        self._closed = self.released = self.exported = False

    @property
    def abandoned(self) -> bool:
        """Whether nobody can ask for this run's result any more."""
        return self._closed and self._outcome() is None and not self.exported

    def run(self, stage: Stage) -> list[Report]:
        return self.apply(stage, str(stage))

    def apply(self, task: Task, label: str) -> list[Any]:
        def attempt() -> list[Any]:
            self._held = self._lineage.bounded(self._held)
            self._next, records = self._step(self._held, task, label)
            return records

        self._journal.tried = task
        return self._recovering(label, attempt)

    def commit(self) -> None:
        self._held = self._next
        self._journal.commit()

    def save(self, chunks: Chunker, folder: str) -> Contents:
        def attempt() -> Contents:
            if self._lineage.reads_checkpoint:  # an older one, which is due to be pruned
                self._held = self._lineage.cut(self._held)
            self.files.delete(folder)
            rdd = self._jvm.python(self._with_blocks(self._held), tasks.save, self._run, chunks)
            files.write_chunks(self._jvm.to_frame(rdd), folder)
            return self.files.contents(folder)

        return self._recovering("checkpoint", attempt)

    def restore(self, restore: Restore) -> None:
        self.saved(restore)
        self._recovering("resume", self._replay)

    def saved(self, restore: Restore) -> None:
        self._journal = Journal(restore)

    def outcome(self) -> SparkOutcome:
        outcome = SparkOutcome(self)
        self._outcome = weakref.ref(outcome)
        return outcome

    def close(self) -> None:
        self._closed = True
        if self.abandoned and not self._jvm.stopped:
            self.release()

    def release(self) -> None:
        """Keeps just the last shuffle's output, if that is a result in use. Spark removes it with the result."""
        if not self.released:
            self.released = True
            self._lineage.drop(keep=None if self.abandoned else self._held)
            self._run.destroy(True)

    def read(self, reader: Reader[Any], needs_block: bool, encode: Any) -> Any:
        if needs_block and self.released:
            raise PregelError("the graph is closed; read a result's edges before closing it")
        records = self._held.records
        source = self._jvm.of_blocks(self._blocks.whole.union(records) if needs_block else records, self._count)
        return self._jvm.python(source, partial(tasks.read, with_users_code(reader), encode))

    def _with_blocks(self, held: Held) -> Any:
        blocks = self._blocks.whole if self._piped_stages else self._blocks.handles
        return self._jvm.of_blocks(blocks if held.records is None else blocks.union(held.records), self._count)

    def _step(self, held: Held, task: Task, label: str) -> tuple[Held, list[Any]]:
        started = time.time()
        self._blocks.keep_cached()
        order: Any = pickle.dumps(task)
        if getattr(task, "aggregated", None):
            order = self._lineage.broadcast(order)
        # Where tasks stray from their files, state is safer in the shuffle.
        parking = None if self._misses else self._blocks.parking(self._lineage.folder)
        keyed = self._jvm.python(self._with_blocks(held), tasks.apply, self._run, order, held.attempts, parking)
        shuffled = self._lineage.shuffle(keyed, self._count)
        records = wire.receive(self._jvm.for_driver(shuffled.records, self._count))
        raise_first_error(records)
        receipts = only(tasks.Receipt, records)
        self._blocks.stale -= parking.stale if parking else set()
        self._piped_stages = max(self._piped_stages - 1, 0)
        self.costs.bytes_shuffled += sum(receipt.bytes_sent for receipt in receipts)
        self.costs.launch_seconds += max(min(time.time(), *(receipt.started for receipt in receipts)) - started, 0)
        if redone := {block: receipt.redone for block, receipt in enumerate(receipts) if receipt.redone}:
            listing = ", ".join(f"{stages} of block {block}" for block, stages in redone.items())
            self.costs.recoveries.append(f"{label}: Spark recomputed lost stages from lineage: {listing}")
        self.costs.bytes_read += held.bytes_parked
        self.costs.bytes_written += (parked := sum(receipt.bytes_parked for receipt in receipts))
        attempts = [receipt.attempt for receipt in receipts]
        held = Held(shuffled.records, shuffled.shuffle, attempts, parked, (held, task) if parked else None)
        return held, [record for record in records if not isinstance(record, tasks.Receipt)]

    def _replay(self) -> None:
        """Rebuild the held records from the last checkpoint, or from the start."""
        held = Held()
        self._lineage.drop(keep=None)
        if base := self._journal.base:
            self._lineage.reads_checkpoint = True
            chunks = self._jvm.from_frame(files.read_chunks(self._jvm.session, *base.folders))
            scattered = self._lineage.shuffle(self._jvm.python(chunks, tasks.scatter, self._run, base), self._count)
            held, reports = self._step(scattered, base.gather, "resume")
            base.check(reports)
        for task in self._journal.since:
            held, _ = self._step(self._lineage.bounded(held), task, "rollback")
        self._held = held

    def _rescue(self, label: str) -> None:
        """Confined recovery of parked records: only their blocks compute, on the mail that they got before."""
        lost, stages = self._lineage.blocks_without_state(self._held), []
        origin, recomputed = self._held.origin, None
        while lost and origin:
            stages.append(origin)
            origin = origin[0].origin
        for held, task in reversed(stages):
            inputs = self._with_blocks(held.joined(recomputed))
            keyed = self._jvm.python(inputs, tasks.recompute, self._run, pickle.dumps(task), lost)
            recomputed = self._lineage.shuffle(keyed, self._count)
        self._held = self._lineage.cut(self._held.joined(recomputed))
        if lost:
            listing = ", ".join(f"{len(stages)} of block {block}" for block in lost)
            self.costs.recoveries.append(f"{label}: recomputed the stages whose state was out of reach: {listing}")

    def _recovering(self, label: str, action: Callable[[], T]) -> T:
        repairs: list[Callable[[], object]] = []
        for attempts_left in reversed(range(MAX_RECOVERIES + 1)):
            try:
                with self._jvm.job(f"pregel {self._name}: {label}"):
                    while repairs:
                        repairs[0]()
                        del repairs[0]
                    return action()
            except PregelError:
                raise
            except Exception as error:  # PySpark gives a failed job one of several classes
                if not attempts_left or self.released or (remedy := self._remedy(label, str(error))) is None:
                    raise
                repairs = remedy + [repair for repair in repairs if repair not in remedy]
        raise AssertionError("unreachable")

    def _remedy(self, label: str, failure: str) -> list[Callable[[], object]] | None:
        """What to do before another attempt, or None if that is pointless."""
        raise_if_input_changed(failure)
        if MISSING_BLOCK in failure:
            # Tasks that keep landing on other hosts than their copies are better off with piped blocks.
            self._misses += 1
            self._piped_stages = 4 ** (self._misses - 1)
            self.costs.recoveries.append(f"{label}: a block's local copy was out of reach, so it came from the RDD")
            return [self._blocks.cache]
        if MISSING_STATE in failure:
            self._misses += 1
            if self._held.bytes_parked and not self._rescued:
                self._rescued = True
                return [partial(self._rescue, label)]
        if MISSING_STATE in failure or is_lost_cut(failure):
            self.costs.recoveries.append(f"{label}: {self._journal}")
            return [self._replay]
        if is_passing(failure):
            self.costs.recoveries.append(
                f"{label}: Spark gave up after repeated losses, so the job was submitted again"
            )
            return []
        return None


class SparkOutcome:
    def __init__(self, execution: SparkExecution) -> None:
        self._execution = execution

    def collect(self, read: Reader[T], needs_block: bool) -> list[T]:
        run = self._execution
        return run._recovering(
            "collect", lambda: wire.parcels(run._jvm.collect(run.read(read, needs_block, wire.frames)))
        )

    def to_spark(self, read: Reader[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        run = self._execution
        run.exported = True
        return frames.unpacked(run._jvm.to_frame(run.read(read, needs_block, frames.as_batches)), schema)
