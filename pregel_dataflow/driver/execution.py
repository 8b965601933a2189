"""One run of a program on a graph's blocks, and its recovery.

Spark mends most losses itself, by lineage. After any other, the run goes back to the newest state that is left: the
persisted one, a checkpoint, or the input. It then repeats the stages since, which it has noted in a journal.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pregel_dataflow.cluster.interface import Handle, LocalityMiss, Read, Shared, SpanBroken
from pregel_dataflow.driver import chunks
from pregel_dataflow.driver.batches import BatchResult, SuperstepBatch
from pregel_dataflow.driver.spans import SpanPolicy
from pregel_dataflow.driver.stage_runner import StageRunner
from pregel_dataflow.errors import CheckpointError, PregelError, first_line
from pregel_dataflow.kernel.choice import suits_threads
from pregel_dataflow.kernel.mail import Mailbox
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.plan.block_set import Arrangement, BlockSet
from pregel_dataflow.plan.dataset import CLOSED, Dataset
from pregel_dataflow.plan.recovery import with_retries
from pregel_dataflow.spark.failures import Loss
from pregel_dataflow.spark.files import Contents, Files
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Addressed, Inboxes
from pregel_dataflow.storage.conservation import require_conserved
from pregel_dataflow.storage.facts import count_hubs
from pregel_dataflow.worker import master
from pregel_dataflow.worker.loop import Loop, Workers
from pregel_dataflow.worker.worker import RunContext

_log = logging.getLogger(__name__)
T = TypeVar("T")
OnBlock = Callable[[RunContext, Block, Sequence[Any]], T]
"""A function for tasks, which takes a block and all its records."""


@dataclass(frozen=True)
class Checkpoint:
    """What it takes to restore a checkpoint."""

    folders: Sequence[str]
    counts: Mapping[str, int]
    """The numbers of vertices, edges and messages that must be found in the folders."""
    combined_away: int
    """How many fewer messages the checkpoint holds than the run had counted, since it holds them combined."""


class Execution(Dataset):
    """A run on a cluster. Once it is over, it is the dataset of the blocks' final states.

    `advance` calls the loop, and the loop calls `run` and `commit` back, since this is its `Workers`.
    """

    def __init__(
        self, graph: BlockSet, context: RunContext, arrangement: Arrangement, exchange: str, ports: Sequence[int] | None
    ) -> None:
        super().__init__(graph.cluster, graph.placement)
        self._graph, adjacency = graph, graph.adjacency(arrangement)
        self._has_edge_values = arrangement.columns != ()
        self._split_hubs = count_hubs(adjacency.facts)
        self.spec = replace(context.spec, has_split_hubs=self._split_hubs > 0)
        portable_master, on_threads = master.runs_anywhere(self.spec.program), suits_threads(context.executor)
        self.policy = SpanPolicy(graph, exchange, ports, portable_master, on_threads)
        self._runner = StageRunner(adjacency, replace(context, spec=self.spec, reader=adjacency.reader), self.policy)
        self.costs = self._runner.costs
        self._checkpoint: Checkpoint | None = None
        self._checkpoint_at = 0
        self._journal: list[Stage] = []
        """The stages since the checkpoint, or since the start. They are repeated as they were, without the master."""
        self._is_freed, self._lock = False, threading.RLock()

    def run(self, stage: Stage) -> list[Report]:
        self.policy.vertices, self.policy.messages_in_transit = stage.num_vertices, stage.expected.get("messages", 0)
        within_span = self._runner.span is not None and not self.policy.is_due
        reports = self._recovering(str(stage), partial(self._runner.run, stage), within_span)
        self._uncommitted = stage.one_by_one(reports)
        return reports

    def commit(self) -> None:
        self._journal += self._uncommitted
        self._runner.commit(len(self._uncommitted))

    def advance(self, loop: Loop, most_supersteps: int | None) -> None:
        """Advances the loop by one superstep or a run of sparse ones, or by a batch if a task is to lead."""
        if loop.at.needed_python:
            self.policy.stop_sharing_workers()
        if not loop.at.has_work or loop.is_at_cap:
            return loop.advance()
        # Whether the driver can lead shows only when it tries, and that must be known before its master runs.
        if self.policy.leader == "driver" and not self.policy.has_started:
            label = f"supersteps from {loop.at.superstep}"
            self._recovering(label, partial(self._runner.start_span, label))
        if self.policy.leader != "task" or not self._run_batch(loop, most_supersteps):
            loop.advance(most_supersteps)

    def finish(self) -> None:
        """Has the workers save their final state, after the loop has ended."""
        self._recovering("result", self._runner.end_span)
        if not self.cluster.has_lineage:  # then the result needs nothing that came before it
            self._runner.persist()

    def statistics(self) -> dict[str, Any]:
        """Returns the fields of `RunStats` that depend on the cluster."""
        policy = self.policy
        way = {"exchange": policy.exchange, "fallback": policy.fallback, "idle_slots": policy.idle_slots()}
        return {**vars(self.costs), **way, "split_hubs": self._split_hubs}

    def inspect(self, function: OnBlock[T], label: str) -> list[T]:
        """Returns the function's result for each block as it was loaded."""
        read = partial(_on_block, self._runner.context, function)
        return self._recovering(label, lambda: self.cluster.collect(read, self._runner.sources(None)))

    def write_checkpoint(self, chunks_of: OnBlock[Iterator[bytes]], files: Files, folder: str) -> Contents:
        """Writes the chunks of each block to the folder, and returns what can be read back from it."""
        runner = self._runner

        def write() -> Contents:
            runner.persist()  # the state's lineage must not lead to an older checkpoint, which will be removed
            self.cluster.write_chunks(
                partial(_on_block, runner.context, chunks_of), runner.sources(runner.state), folder
            )
            return files.contents(folder)

        return self._recovering("checkpoint", write)

    def note_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Notes that the newest state can be restored from this checkpoint."""
        self._checkpoint, self._checkpoint_at, self._journal = checkpoint, self._runner.stages, []

    def resume(self, checkpoint: Checkpoint) -> None:
        self.note_checkpoint(checkpoint)
        self._recovering("resume", lambda: None)  # it restores the state before any action

    def sources(self, needs_block: bool) -> list[Handle]:
        return self.using(needs_block, list)

    def collect(self, read: Read[T], needs_block: bool) -> list[T]:
        if needs_block or not (results := self._runner.results):
            return super().collect(read, needs_block)
        return self.using(False, lambda _: [read([result.state]) for result in results])

    def using(self, needs_block: bool, action: Callable[[list[Handle]], T], label: str = "read the result") -> T:
        runner = self._runner

        def read() -> T:
            runner.end_span()
            assert runner.state
            if runner.state.released or (needs_block and self._is_freed):
                raise PregelError(CLOSED)
            if not needs_block:
                return action([runner.state])
            # A run that has left out the edges' values has changed no edge, so the loaded blocks serve as well.
            blocks, *_ = runner.sources(None, local_copies=False) if self._has_edge_values else self._graph.sources()
            return action([blocks, runner.state])

        with self._lock:
            return self._recovering(label, read)

    def invalidate(self, loss: Loss | None) -> None:
        """Goes back only if the final state is indeed lost, since the job that failed may have had another cause."""
        with self._lock:
            runner = self._runner
            if loss is Loss.WORKERS or self._is_freed or not self.cluster.remote:
                return
            if runner.state and self._can_read([runner.state]):
                return self._graph.invalidate(loss)
            runner.failed_job = None
            note = self._go_back(loss or Loss.PERSISTED, LookupError("a result was lost"), "result")
            self.costs.recoveries.append(note)

    def free(self, in_use: bool) -> None:
        """A result in use keeps the output of its last shuffle, which Spark removes once nothing refers to it."""
        if not self._is_freed and (self.cluster.remote or not in_use):
            self._is_freed = True
            self._runner.release(spare_state=in_use and self.cluster.has_lineage)

    def _run_batch(self, loop: Loop, most_supersteps: int | None) -> bool:
        """Has a task lead a batch of supersteps. Returns False if no task could lead after all."""
        until_cap = loop.max_supersteps and loop.max_supersteps - loop.at.superstep
        batch = SuperstepBatch(loop, min(filter(None, [most_supersteps, until_cap, self.policy.batch_length])))
        started = time.perf_counter()
        results: list[BatchResult] = self._recovering(str(batch), partial(self._runner.lead_from_task, batch))
        for result in results:
            self._journal += result.stages
            self._runner.commit(len(result.stages))
            job_seconds = time.perf_counter() - started
            self.policy.batch_ended(*result.apply_to(loop.at, loop.spec, job_seconds), job_seconds)
        return bool(results)

    def _recovering(self, label: str, action: Callable[[], T], within_span: bool = False) -> T:
        """Does the action on the newest state, and recovers that state first if it is lost."""
        runner, recoveries = self._runner, self.costs.recoveries
        noted, losses = len(recoveries), list[Loss]()

        def attempt() -> T:
            runner.failed_job = None
            # Naming jobs takes calls to the JVM, which a stage within a running span should not wait for.
            with nullcontext() if within_span and runner.span else self.cluster.jobs(f"{runner.name}: {label}"):
                self._catch_up()
                return action()

        def recover(error: Exception, loss: Loss | None) -> None:
            if isinstance(error, LocalityMiss):  # nothing is lost, but a span that lacks a block must start again
                return runner.go_back_to_persisted() if runner.span else None
            if self._is_freed:
                raise error
            if loss is Loss.STATE and losses[-1:] == [loss]:  # the state may be that of a run that made this graph
                self._graph.invalidate(loss)
            losses.append(loss or self._find_loss(error))
            recoveries.append(self._go_back(losses[-1], error, label))
            _log.info("%s recovers in %s: %s", runner.name, label, recoveries[-1])

        try:
            return with_retries(self.cluster, label, attempt, recover, failed_job=lambda: runner.failed_job)
        finally:
            recoveries[noted:] = [f"{label}: {note}" for note in recoveries[noted:]]

    def _can_read(self, sources: Sequence[Handle]) -> bool:
        try:
            self.cluster.collect(len, sources)
        except Exception:
            return False
        return True

    def _find_loss(self, error: Exception) -> Loss:
        """For an error of unknown wording, finds out whether the persisted state is lost by reading it."""
        if self._runner.span:
            self._runner.span.abandon()  # it may hold all slots
        try:
            self._runner.read_persisted()
        except Exception:
            self.cluster.note_unknown_loss(error)
            return Loss.PERSISTED
        return Loss.WORKERS

    def _go_back(self, loss: Loss, error: Exception, label: str) -> str:
        """Goes back to the newest state that this loss has left. Returns a note for the run's statistics."""
        runner = self._runner
        if loss is Loss.PERSISTED:
            runner.drop_state(self._checkpoint_at)
            self._graph.invalidate(loss)
            origin = "the last checkpoint" if self._checkpoint else "the start"
            return f"rolled back to {origin} and ran {len(self._journal)} stages again"
        if loss is Loss.STATE or isinstance(error, SpanBroken) or runner.span or runner.failed_job == "span":
            cause = "state was out of reach" if loss is Loss.STATE else f"a span broke ({first_line(error)})"
            runner.go_back_to_persisted()
            if loss is not Loss.STATE:
                self.policy.broken(f"{label}: {error if isinstance(error, SpanBroken) else first_line(error)}")
            return f"{cause}, so {self._checkpoint_at + len(self._journal) - runner.stages} stages ran again"
        return f"Spark gave up on a job ({first_line(error)}), so it was submitted again"

    def _catch_up(self) -> None:
        """Restores the checkpoint if there is no state, and repeats the stages of the journal that are missing."""
        runner, checkpoint = self._runner, self._checkpoint
        if checkpoint and not runner.state:
            scatter = partial(_scatter_chunk, runner.context)
            rows = runner.own(self.cluster.read_chunks(scatter, checkpoint.folders, self.placement.blocks))
            restore = partial(_restore_blocks, runner.context, checkpoint.combined_away)
            found = runner.run_job(restore, [runner.sources(None)[0], rows])
            require_conserved(f"restoring {checkpoint.folders[0]}", checkpoint.counts, found, CheckpointError)
            runner.commit(stages=0)
        if missing := self._journal[runner.stages - self._checkpoint_at :]:
            runner.start_span("recovery")
            if runner.lead_from_task(partial(_repeat, missing)):
                runner.commit(len(missing))
            else:
                _repeat(missing, None, runner)


def _repeat(journal: Sequence[Stage], spec: Spec | None, workers: Workers) -> None:
    """A `Lead` that runs the stages again, and checks each as the loop has done."""
    for stage in journal:
        stage.require_success(workers.run(stage))
        workers.commit()


def _on_block(context: Shared, function: OnBlock[T], records: Sequence[Any]) -> T:
    return function(context.value, context.value.block_in(records), records)


def _scatter_chunk(context: Shared, chunk: bytes) -> Addressed:
    return chunks.scatter(context.value, chunk)


def _restore_blocks(context: Shared, combined_away: int, inboxes: Inboxes) -> Addressed:
    if 0 in inboxes:
        yield 0, Mailbox(combined_away=combined_away)
    for records in inboxes.values():
        yield from chunks.restore(context.value, context.value.block_in(records), records)
