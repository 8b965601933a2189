"""The job of a span, led by the driver or by one of its own tasks."""

from __future__ import annotations

import math
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from typing import Any

from pregel_dataflow.cluster.direct.leader import Leader
from pregel_dataflow.cluster.direct.links import Address
from pregel_dataflow.cluster.direct.member import SpanJob, take_part
from pregel_dataflow.cluster.interface import Cluster, Exchanged, Handle, SpanBroken, SpanNotStarted
from pregel_dataflow.errors import first_line
from pregel_dataflow.spark import addresses
from pregel_dataflow.spark.failures import NO_DESCRIPTORS
from pregel_dataflow.storage.build import DRIVER, Addressed, Inboxes


class Span:
    """A span that the driver leads, so the master and the progress function run on the driver as usual."""

    def __init__(self, cluster: Cluster, job: SpanJob, sources: Sequence[Handle], label: str) -> None:
        try:
            own, public = map(addresses.resolved, cluster.driver_addresses())
        except (OSError, UnicodeError) as error:  # UnicodeError: an invalid host name, such as a socket's path
            raise SpanNotStarted(
                f"the driver has no address for tasks: {first_line(error)}", driver_unreachable=True
            ) from None
        self._span_job, self._leader = job, Leader(job.settings, job.blocks, job.tasks, own)
        self._lock, self._over, self._stopped = threading.Lock(), threading.Event(), False
        self._ending: Future[Exchanged] | None = None
        task = partial(take_part, job, Address(public, self._leader.address.port))
        self._job = cluster.start(label, partial(cluster.exchange, task, sources, job.tasks))
        self._leader.watch = self._require_running
        try:
            self._leader.meet()
        except BaseException:
            self.abandon()
            raise
        self._idle_since = time.monotonic()
        threading.Thread(target=self._end_if_idle, name="pregel span", daemon=True).start()

    def run(self, stage: Any) -> list[Any] | None:
        """Returns the blocks' reports, or None if the span has ended itself for lack of orders."""
        with self._lock:
            self._idle_since = math.inf
            return None if self._ending else self._leader.run(stage)

    def commit(self) -> None:
        self._leader.commit()
        self._idle_since = time.monotonic()

    def end(self) -> Exchanged:
        with self._lock:
            self._idle_since = math.inf
            exchanged = self._ending.result() if self._ending else self._end()
            self._over.set()
            return exchanged

    def _end_if_idle(self) -> None:
        """Ends an idle span, since a master or progress function may be waiting for a job that needs its slots."""
        while not self._over.wait(self._span_job.settings.idle_seconds / 4):
            with self._lock:
                if time.monotonic() - self._idle_since > self._span_job.settings.idle_seconds:
                    self._ending = Future()
                    try:
                        return self._ending.set_result(self._end())
                    except Exception as error:
                        self._stop()
                        return self._ending.set_exception(error)

    def _end(self) -> Exchanged:
        self._leader.dismiss(with_state=True)
        deadline = float("inf")
        while not wait([self._job.future], 0.1).done:
            # A member that comes now is a second attempt, and cannot repeat the span alone.
            if self._leader.has_newcomer():
                deadline = min(deadline, time.monotonic() + self._span_job.settings.meeting_seconds)
            if time.monotonic() > deadline:
                raise SpanBroken("a task failed while it handed over its state")
        self._leader.close()
        try:
            exchanged: Exchanged = self._job.future.result()
        except SpanNotStarted as error:
            raise SpanBroken(str(error)) from None
        exchanged.costs.bytes_shuffled += self._leader.bytes_sent
        exchanged.replies.extend(self._leader.results)
        return exchanged

    def abandon(self) -> None:
        self._over.set()
        self._job.future.add_done_callback(_release)
        with self._lock:
            self._idle_since = math.inf
            self._stop()

    def _stop(self) -> None:
        """Dismisses the members, then cancels the job.

        Those that leave in time keep their Python worker's machine code.
        """
        with closing(self._leader):
            if not self._job.future.done() and not self._stopped:
                self._leader.dismiss(with_state=False)
                wait([self._job.future], 0.5)
                self._job.cancel()
        self._stopped = True
        self._job.stop()

    def _require_running(self) -> None:
        if self._job.future.done():
            if said := re.search(f"{NO_DESCRIPTORS}.*", str(self._job.future.exception())):
                raise SpanNotStarted(said[0])
            self._job.future.result()
            raise SpanBroken("its job ended early")


def _release(future: Future[Exchanged]) -> None:
    if not future.exception():
        future.result().handle.release()


def led_by_first_task(job: SpanJob, lead: Callable[[Leader], Any], inboxes: Inboxes) -> Addressed:
    """The task of a span that its first task leads. It needs barrier mode, in which tasks can find one another."""
    from pyspark import BarrierTaskContext

    context = BarrierTaskContext.get()
    # If one task ends just as another fails, Spark may retry the failed one alone, and `allGather` would never return.
    # A second failure makes Spark drop the other's output and retry them all.
    if (started := len(context.getTaskInfos())) != job.tasks:
        raise SpanBroken(f"Spark started only {started} of its {job.tasks} tasks")
    if context.partitionId():
        if said := context.allGather("")[0]:
            host, port = said.split()
            yield from take_part(job, Address(host, int(port)), inboxes)
        return
    try:
        host = addresses.of_executor() or re.sub(r":\d+$", "", context.getTaskInfos()[0].address)
        leader = Leader(job.settings, job.blocks, job.tasks, host)
    except SpanNotStarted as refusal:
        context.allGather("")
        yield DRIVER, refusal
        return
    with closing(leader), ThreadPoolExecutor(1) as thread:
        context.allGather(f"{leader.address.host} {leader.address.port}")
        led = thread.submit(_lead, leader, lead)
        try:
            records = list(take_part(job, leader.address, inboxes))
        finally:
            leader.watch = _give_up
        yield DRIVER, led.exception() or (led.result(), leader.bytes_sent)
        yield from records


def _give_up() -> None:
    raise SpanNotStarted("the first task cannot reach its own listener")


def _lead(leader: Leader, lead: Callable[[Leader], Any]) -> Any:
    try:
        leader.meet()
        result = lead(leader)
        leader.dismiss(with_state=True)
    except BaseException:
        leader.dismiss(with_state=False)
        leader.linger()
        raise
    leader.linger()
    return result
