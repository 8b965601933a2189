"""Decides whether a run goes on in spans, who leads them, and how long they last.

A span is one Spark job that runs many supersteps. Its leader orders the stages, and is the driver or the first task.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pregel_dataflow.cluster.direct.links import SpanSettings
from pregel_dataflow.cluster.interface import SpanNotStarted
from pregel_dataflow.cluster.remote import ONE_BLOCK_EDGES
from pregel_dataflow.driver import sizing
from pregel_dataflow.errors import PregelError
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.plan.block_set import BlockSet
from pregel_dataflow.storage.facts import BlockFacts

_log = logging.getLogger(__name__)
EXCHANGES = ("auto", "direct", "shuffle")

_SECONDS_TO_PERSIST_A_MESSAGE, _SECONDS_TO_PERSIST_A_VERTEX = 4e-7, 1e-7
_LONGEST_FIRST_SPAN_SECONDS = 60.0
_FIRST_BATCH, _LONGEST_BATCH = 32, 1 << 16
_MOST_BROKEN_IN_A_ROW = 3


@dataclass(frozen=True)
class Timing:
    """The deadlines and intervals of a run, in seconds unless their names say otherwise."""

    meeting: float = 10.0
    """All tasks of a span must arrive this soon after the first. It must outlast Spark's waits for locality."""
    connect: float = 5.0
    silence: float = 30.0
    """A connection that is silent for this long counts as lost."""
    idle: float = 2.0
    """A span that gets no order for this long ends, since its leader may be waiting for the slots that it holds."""
    shortest_span: float = 3.0
    work_per_span: float = 20
    """A span lasts this many times as long as it takes to end one and begin the next."""
    stages_between_persists: int = 25
    """How often to persist if each stage is a job. Fewer cost more copies; more cost scheduling, disk and reruns."""
    clock: Callable[[], float] = time.monotonic


TIMING = Timing()


class SpanPolicy:
    """Hears how each span of a run starts and ends, and chooses the leader, size and length of the next."""

    def __init__(
        self, blocks: BlockSet, exchange: str, ports: Sequence[int] | None, portable_master: bool, on_threads: bool
    ) -> None:
        self._blocks, self._cluster = blocks, blocks.cluster
        self._exchange, self._ports, self._portable_master = exchange, ports, portable_master
        self.leader: Literal["driver", "task"] | None = None
        """Who leads the spans, or None if there are no spans."""
        if self._cluster.remote and exchange != "shuffle":
            # A task with the only block needs no connection, so it can lead on every Spark.
            self.leader = "task" if portable_master and blocks.placement.blocks == 1 else "driver"
        self.on_threads = on_threads
        """Whether the tasks on an executor are to run as the threads of one worker."""
        self.fallback: str | None = None
        """Why spans were given up."""
        self.has_started = False
        self.vertices = self.messages_in_transit = 0
        self.batch_length = _FIRST_BATCH
        """How many supersteps a task that leads is to run next."""

        self._most_tasks, self._slots = blocks.placement.blocks, 0
        self._started_at, self._due_at, self._idled_at = 0.0, 0.0, -math.inf
        self._ending_seconds: float | None = None
        self._broken_in_a_row, self._first_refusal, self._first_cause = 0, "", ""

    @property
    def timing(self) -> Timing:
        return TIMING

    @property
    def exchange(self) -> str:
        return "direct" if self.leader else "shuffle" if self._cluster.remote else "threads"

    @property
    def is_due(self) -> bool:
        """Whether the span should end now, so that its state is persisted. With much to persist it waits."""
        tasks = max(min(self._most_tasks, self._slots), 1)
        of_messages = _SECONDS_TO_PERSIST_A_MESSAGE * self.messages_in_transit
        ending_seconds = (of_messages + _SECONDS_TO_PERSIST_A_VERTEX * self.vertices) / tasks
        return TIMING.clock() > max(self._due_at, self._started_at + TIMING.work_per_span * ending_seconds)

    def idle_slots(self) -> int:
        """Returns how many of Spark's slots the run leaves unused, for a hint to the user."""
        cluster, facts = self._cluster, self._blocks.facts
        if not cluster.remote or (len(facts) == 1 and facts[0].edges <= 2 * ONE_BLOCK_EDGES):
            return 0
        try:
            slots = self._slots if cluster.guesses_slots and self._slots else cluster.slots()
        except Exception:  # asking may take a job, and its failure must not cost a finished run
            return 0
        return max(slots - len(facts), 0)

    def settings(self) -> SpanSettings:
        return SpanSettings(self._ports, TIMING.meeting, TIMING.connect, TIMING.silence, TIMING.idle)

    def tasks(self, spec: Spec, facts: Sequence[BlockFacts], are_mapped: bool) -> int:
        """Returns the number of tasks for the next span, on blocks with these facts."""
        if self._most_tasks == 1:
            return 1
        self._slots = self._cluster.slots()
        count = min(self._most_tasks, self._slots)
        if self._exchange == "auto" and (why := sizing.why_no_span(self._cluster, spec, facts, count, are_mapped)):
            raise SpanNotStarted(why)
        return count

    def started(self, seconds: float) -> None:
        """Notes that a span took so long to start, and sets its end."""
        if self._ending_seconds is None:
            length = min(TIMING.work_per_span * 2 * seconds, _LONGEST_FIRST_SPAN_SECONDS)
        else:
            length = TIMING.work_per_span * (self._ending_seconds + min(seconds, _LONGEST_FIRST_SPAN_SECONDS))
        self.has_started, self._started_at = True, TIMING.clock()
        self._due_at = self._started_at + max(length, TIMING.shortest_span)

    def ended(self, seconds: float) -> None:
        """Notes that a span took so long to end."""
        self._ending_seconds, self._broken_in_a_row = seconds, 0

    def batch_ended(self, supersteps: int, seconds: float, job_seconds: float) -> None:
        """Notes that a task spent `seconds` of its job on so many supersteps, and sets the next batch's length."""
        wanted_seconds = max(TIMING.shortest_span, TIMING.work_per_span * (job_seconds - seconds))
        fitting = max(int(wanted_seconds * supersteps / (seconds or 1)), 1)
        self.batch_length = min(fitting, 16 * self.batch_length, _LONGEST_BATCH)
        self._broken_in_a_row = 0

    def stop_sharing_workers(self) -> None:
        """Gives each task its own worker from the next stage on, since Python runs on one core in each process."""
        if self.on_threads:
            self.on_threads, self._started_at, self._due_at = False, -math.inf, -math.inf

    def idled(self) -> None:
        """Notes that a span ended because it got no order. If that happens again soon, spans do not pay."""
        again = TIMING.clock() - self._idled_at < TIMING.work_per_span * TIMING.idle
        self._idled_at = TIMING.clock()
        if again and self._exchange == "auto":
            self._give_up("the master or the progress function keeps the tasks waiting")

    def not_started(self, why: SpanNotStarted) -> None:
        """Chooses what to try next: fewer tasks, a task as the leader, the same again, or the shuffle."""
        cluster = self._cluster
        a_task_could_lead = why.driver_unreachable and cluster.has_barrier
        if why.arrived > 1 and cluster.guesses_slots and self._most_tasks == self._blocks.placement.blocks:
            self._most_tasks = why.arrived
        elif a_task_could_lead and self.leader == "driver" and self._portable_master:
            self.leader, self._first_refusal = "task", f"{why}, and "
        elif self._broken_in_a_row == 1:  # Spark may not yet know that the last span lost an executor
            self._broken_in_a_row += 1
        elif a_task_could_lead and not self._portable_master:
            self._give_up(f"{self._first_refusal}{why}, where the master must run")
        else:
            self._give_up(f"{self._first_refusal}{why}")

    def broken(self, cause: str) -> None:
        self._broken_in_a_row += 1
        if self._broken_in_a_row == 1:
            self._first_cause = cause
        if self._broken_in_a_row >= _MOST_BROKEN_IN_A_ROW:
            self._give_up(
                f"several spans in a row broke, as they do when their tasks lack memory. The first: {self._first_cause}"
            )

    def _give_up(self, why: str) -> None:
        if self._exchange == "direct":
            raise PregelError(f"direct exchange is not possible: {why}. Use exchange='auto' or 'shuffle'") from None
        self.leader, self.fallback = None, why
        _log.info("The run goes on by shuffle, since %s", why)
