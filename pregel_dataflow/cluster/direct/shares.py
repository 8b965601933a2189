"""The workers of one member of a span, and their threads.

A worker needs neighbouring blocks, since only their messages may be combined. So a member has one worker if its tasks
are neighbours, as the spark runner arranges, and otherwise one for each run of neighbours.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Self

from pregel_dataflow.cluster.direct.protocol import Delivery, Roster, Share
from pregel_dataflow.cluster.interface import Shared, SpanBroken
from pregel_dataflow.cluster.threads import map_on
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.mail import Mail
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.spark import process
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Addressed, Inboxes, only
from pregel_dataflow.storage.conservation import BROKEN
from pregel_dataflow.worker.worker import BlockResult, Worker


class HeldShares:
    """The shares that the roster gives to this member. They never compute on more threads than they have tasks."""

    def __init__(self, context: Shared, roster: Roster, inboxes_of_task: dict[int, Inboxes]) -> None:
        self._context, self._roster, self._inboxes_of_task = context, roster, inboxes_of_task
        self._held = {at: share for at, share in enumerate(roster.shares) if share.member == roster.member}
        self._first_blocks = [share.blocks.start for share in roster.shares]
        self.tasks = [task for share in self._held.values() for task in share.tasks]
        self._workers: dict[int, Worker] = {}
        """They are made in the first stage, so that the leader hears of any error in making them."""
        self._stack = ExitStack()
        self._threads = self._stack.enter_context(ThreadPoolExecutor(len(self._held)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, stage: Stage) -> list[Report]:
        if not self._workers:
            self._stack.enter_context(self._context.value.memory.shared_by(len(self.tasks)))
            self._workers = {at: self._restored(share) for at, share in self._held.items()}
        by_worker = map_on(self._threads, lambda worker: worker.run(stage), list(self._workers.values()))
        return [report for reports in by_worker for report in reports]

    def take_mail(self, stage_number: int) -> list[Delivery]:
        parts = defaultdict[tuple[int, int], Mail](dict)
        for sender, worker in self._workers.items():
            for block, mailbox in worker.take_mail().items():
                parts[sender, bisect_right(self._first_blocks, block) - 1][block] = mailbox
        return [Delivery(stage_number, *ends, mail) for ends, mail in parts.items()]

    def commit(self, deliveries: Sequence[Delivery]) -> None:
        in_order = sorted(deliveries, key=lambda delivery: delivery.sender)
        for at, worker in self._workers.items():
            worker.commit([delivery.mail for delivery in in_order if delivery.receiver == at])

    def save(self) -> Addressed:
        for worker in self._workers.values():
            yield from worker.save()

    def results(self, most_bytes: int) -> list[BlockResult]:
        return [result for worker in self._workers.values() for result in worker.results(most_bytes)]

    def _restored(self, share: Share) -> Worker:
        inboxes = {at: records for task in share.tasks for at, records in self._inboxes_of_task[task].items()}
        blocks = [block for records in inboxes.values() for block in only(Block, records)]
        if any(8 * len(block.topology.ids) > process.LARGE_BYTES for block in blocks):
            process.keep_freed_memory()
        others = [other.blocks for other in self._roster.shares if other != share]
        count = min(len(share.tasks), os.cpu_count() or 1)  # Spark may be told of more cores than there are
        on_threads = partial(map_on, self._stack.enter_context(ThreadPoolExecutor(count))) if count > 1 else map
        try:
            worker = Worker.restore(self._context.value, inboxes, map_on_threads=on_threads, other_workers=others)
        except PregelError as error:
            raise input_cut_short(error) if BROKEN in str(error) else error from None
        for records in inboxes.values():
            records.clear()  # or the first state and its mail would stay in memory for the whole span
        return worker


def input_cut_short(error: PregelError) -> SpanBroken:
    """Returns the error for a task with partial input.

    If Spark fails while it feeds a task, PySpark ends that input early, and the task still joins its span.
    """
    return SpanBroken(f"a task got only part of its input:{str(error).partition(':')[2]}")
