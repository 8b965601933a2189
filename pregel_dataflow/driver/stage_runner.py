"""Gets each stage of a run to its workers, and keeps track of where their state is.

The workers are one worker in this process, the tasks of a span, or those of a job for each stage. Between spans and
between jobs, their saved state lies in the cluster. `execution.py` says what happens when some of it is lost.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pregel_dataflow.cluster.direct.member import SpanJob
from pregel_dataflow.cluster.direct.shares import input_cut_short
from pregel_dataflow.cluster.direct.span import Span, led_by_first_task
from pregel_dataflow.cluster.interface import Exchanged, Handle, Shared, SpanNotStarted, Task
from pregel_dataflow.cluster.threads import LocalWorkers, Threads
from pregel_dataflow.driver.batches import Lead
from pregel_dataflow.driver.spans import SpanPolicy
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.plan.block_set import Adjacency
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage.build import DRIVER, Addressed, Inboxes, only
from pregel_dataflow.worker.loop import Workers
from pregel_dataflow.worker.worker import BlockResult, RunContext, Worker

RETURNED_BYTES = 1 << 24
"""A result up to this size comes back with its span. That takes less than half as long as a job to read it would."""
_SLOWER_BY_JOB = 16
"""A task that has no connection returns its result through Spark, where a byte costs far more."""


class StageRunner:
    """Runs the stages of one run, in spans or as jobs, and owns the handles of its newest and its persisted state."""

    def __init__(self, adjacency: Adjacency, context: RunContext, policy: SpanPolicy) -> None:
        self.cluster, self._adjacency, self.policy = adjacency.cluster, adjacency, policy
        self.name = f"pregel {type(context.spec.program).__name__}"
        self.context = self.cluster.broadcast_code(context)
        self.costs = Costs()
        self.stages = 0
        """The number of committed stages."""
        self.span: Span | LocalWorkers | None = None
        """While there is a span, its workers have the newest state."""
        self.state: Handle | None = None
        """The newest saved state. It is None before the first stage."""
        self.results: list[BlockResult] = []
        """A small result, as the last span has returned it."""
        self.failed_job: Stage | Literal["span"] | None = None
        """The stage whose own job has failed, or "span" if a span failed to start or was led by a task."""

        self._spec, self._blocks = context.spec, context.placement.blocks
        self._uncommitted: Handle | None = None
        self._persisted: Handle | None = None
        self._persisted_at = 0
        self._since_persisted: list[Handle | Shared] = []
        """Spark may need these to compute the state again, so they are released only at the next persist."""

    def sources(self, state: Handle | None, local_copies: bool = True) -> list[Handle]:
        """Returns the blocks with that state, or with the graph's input values if it is None."""
        blocks, *values = self._adjacency.local_copies() if local_copies else self._adjacency.sources()
        return [blocks, state] if state else [blocks, *values]

    def run(self, stage: Stage) -> list[Report]:
        """Runs the stage in a span if there can be one, or else as a job of its own."""
        while True:
            # The last stage uses a span that is running, but is not worth starting one on Spark.
            if stage.phase != "finish" or not self.cluster.remote:
                self.start_span(str(stage))
            if not self.span:
                return self._run_as_job(stage)
            if (reports := self.span.run(stage)) is not None:
                if self.cluster.remote and self.stages == self._persisted_at:
                    _require_whole_input(stage, reports)
                return reports
            # The span has ended itself, because it had to wait too long for this stage.
            self.persist()
            self.policy.idled()

    def commit(self, stages: int = 1) -> None:
        self.stages += stages
        if self.span:
            self.span.commit()
        else:
            self.state = self._uncommitted
            self.cluster.trim(only(Handle, self._since_persisted))

    def start_span(self, label: str) -> None:
        """Starts a span that the driver leads, if the policy wants one, and renews one that has lasted long enough."""
        # Tests have a remote subclass of Threads, which runs spans as Spark does.
        if isinstance(self.cluster, Threads) and not self.cluster.remote and not self.span:
            self.span = LocalWorkers(self.cluster, self.context.value, self.sources(self.state))
        while self.policy.leader == "driver" and (not self.span or self.policy.is_due):
            self.persist()
            started = self.policy.timing.clock()
            try:
                with self._noting_failure("span"):
                    job = replace(self._span_job(), result_bytes=RETURNED_BYTES)
                    self.span = Span(self.cluster, job, self.sources(self.state), f"{self.name}: {label}")
                return self.policy.started(self.policy.timing.clock() - started)
            except SpanNotStarted as why:
                self.policy.not_started(why)

    def lead_from_task(self, lead: Lead) -> list[Any]:
        """Has a task order many stages. Returns a list of its one result, or an empty one if no task is to lead."""
        while self.policy.leader == "task":
            self.persist()
            try:
                with self._noting_failure("span"):
                    return self._span_led_by_task(lead)
            except SpanNotStarted as why:
                self.policy.not_started(why)
        return []

    def run_job(self, task: Task, sources: Sequence[Handle], tasks: int | None = None) -> list[Any]:
        """Runs a job whose output becomes the state once it is committed. Returns the replies of its tasks."""
        return self._received(self.cluster.exchange(task, sources, tasks))

    def end_span(self) -> None:
        if self.span:
            self._received(self.span.end())
            self.span = None
            if self.stages > self._persisted_at:  # or else its workers had nothing new to save
                self.state = self._uncommitted

    def persist(self) -> None:
        """Makes the newest state the one to go back to after a loss, and frees all older ones."""
        started, in_span = self.policy.timing.clock(), self.span
        self.end_span()
        if self.state and self.state is not self._persisted:
            persisted = self.cluster.persist(self.state)
            self._since_persisted += filter(None, [self._persisted])
            self._persisted = self.state = persisted
            self._free(spared=persisted)
        self._persisted_at = self.stages
        if in_span:
            self.policy.ended(self.policy.timing.clock() - started)

    def read_persisted(self) -> None:
        """Reads the blocks and the persisted state, and so raises if either is lost."""
        self.cluster.collect(len, self.sources(self._persisted, local_copies=False))

    def go_back_to_persisted(self) -> None:
        self.state, self.stages = self._persisted, self._persisted_at
        self._free()

    def drop_state(self, stages: int) -> None:
        """Frees all state, after which the caller restores that of so many stages from a checkpoint."""
        self._since_persisted += filter(None, [self._persisted])
        self._persisted, self._persisted_at = None, stages
        self.go_back_to_persisted()

    def release(self, spare_state: bool) -> None:
        self._since_persisted += [self.context, *filter(None, [self._persisted])]
        self._free(spared=self.state if spare_state else None)

    def own(self, handle: Handle) -> Handle:
        """Returns the handle, and notes that it is to be released once a later state is persisted."""
        self._since_persisted.append(handle)
        return handle

    def _run_as_job(self, stage: Stage) -> list[Report]:
        interval = self.policy.timing.stages_between_persists if self.cluster.has_lineage else 1
        if self.stages - self._persisted_at >= interval:
            self.persist()
        shared = self.cluster.broadcast(stage) if stage.aggregated else Shared(stage)
        self._since_persisted.append(shared)
        with self._noting_failure(stage):
            return self.run_job(partial(_run_one_stage, self.context, shared), self.sources(self.state))

    def _span_led_by_task(self, lead: Lead) -> list[Any]:
        job, sources = self._span_job(), self.sources(self.state)
        if job.tasks == 1:
            return self.run_job(partial(_lead_alone, self.context, lead, RETURNED_BYTES // _SLOWER_BY_JOB), sources, 1)
        task = partial(led_by_first_task, job, partial(_lead, self.context, lead))
        exchanged = self.cluster.exchange_at_barrier(task, sources, job.tasks, job.settings.meeting_seconds)
        ((result, bytes_sent),) = self._received(exchanged)
        self.costs.bytes_shuffled += bytes_sent
        self.policy.ended(0)
        return [result]

    def _span_job(self) -> SpanJob:
        adjacency = self._adjacency
        tasks = self.policy.tasks(self._spec, adjacency.facts, self.cluster.maps(adjacency.sources()[0]))
        executor_of = self.cluster.executor_of if self.policy.on_threads else None
        return SpanJob(self.context, self._blocks, tasks, self.policy.settings(), executor_of)

    @contextmanager
    def _noting_failure(self, job: Stage | Literal["span"]) -> Iterator[None]:
        try:
            yield
        except SpanNotStarted:
            raise
        except Exception:
            self.failed_job = job
            raise

    def _received(self, exchanged: Exchanged) -> list[Any]:
        self._uncommitted = self.own(exchanged.handle)
        self.costs.add(exchanged.costs)
        if len(results := only(BlockResult, exchanged.replies)) == self._blocks:
            self.results = sorted(results, key=lambda result: result.block)
        return [reply for reply in exchanged.replies if not isinstance(reply, BlockResult)]

    def _free(self, spared: Handle | None = None) -> None:
        span, self.span, self._uncommitted = self.span, None, None
        if span:
            span.abandon()
        while self._since_persisted:
            if (each := self._since_persisted.pop()) is not spared:
                each.release()


def _require_whole_input(stage: Stage, reports: Sequence[Report]) -> None:
    try:
        stage.require_found(reports)
    except PregelError as error:
        raise input_cut_short(error) from None


# The functions below run in Spark's tasks.


def _run_one_stage(context: Shared, stage: Shared, inboxes: Inboxes) -> Addressed:
    worker = Worker.restore(context.value, inboxes)
    reports = worker.run(stage.value)
    mail = worker.take_mail()
    worker.commit(deliveries=[])  # the shuffle delivers the mail, to the worker of the next stage
    yield from worker.save()
    yield from mail.items()
    yield from ((DRIVER, report) for report in reports)


def _lead(context: Shared, lead: Lead, workers: Workers) -> Any:
    return lead(context.value.spec, workers)


def _lead_alone(context: Shared, lead: Lead, result_bytes: int, inboxes: Inboxes) -> Addressed:
    worker = Worker.restore(context.value, inboxes)
    yield DRIVER, _lead(context, lead, worker)
    yield from ((DRIVER, result) for result in worker.results(result_bytes))
    yield from worker.save()
