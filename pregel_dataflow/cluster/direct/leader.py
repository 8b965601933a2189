"""Gathers the members of a span, and orders their stages."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from pregel_dataflow.cluster.direct.links import Address, Links, SpanSettings
from pregel_dataflow.cluster.direct.protocol import Done, Hello, Leave, Order, Roster, Share, branches
from pregel_dataflow.cluster.interface import SpanBroken, SpanNotStarted, blocks_of
from pregel_dataflow.worker.worker import BlockResult

_MOST_FOR_INPUT = 50.0
_TICK = 0.1


class Leader:
    """The party of a span that orders each stage, and gets the reports. It carries no mail."""

    def __init__(self, settings: SpanSettings, blocks: int, tasks: int, host: str) -> None:
        self.bytes_sent = 0
        """What the members have sent to one another."""
        self.results: Sequence[BlockResult] = ()
        self._settings, self._blocks, self._tasks, self._links = settings, blocks, tasks, Links(settings)
        self._members: dict[bytes, list[Hello]] = {}
        """The tasks of each member, by the name of its connection."""
        self._arrived: dict[int, bytes] = {}
        """The member of each task."""
        self._children: list[bytes] = []
        self._deliveries, self._commit = Counter[int](), False
        self.watch: Callable[[], None] = lambda: None
        """The leader calls this while it waits. It is to raise if the members will never answer."""
        try:
            self.address: Address = self._links.listen(host, tasks)
        except SpanNotStarted as refusal:
            self.close()
            raise SpanNotStarted(str(refusal), driver_unreachable=True) from None

    def meet(self) -> None:
        """Waits for all tasks. The deadline starts with the first, since only then does the job hold a slot."""
        started, deadline, seconds = time.monotonic(), float("inf"), self._settings.meeting_seconds
        while (arrived := len(self._arrived)) < self._tasks:
            if (now := time.monotonic()) > deadline:
                raise SpanNotStarted(
                    f"only {arrived} of {self._tasks} tasks got a slot within {seconds:g} s", arrived=arrived
                )
            if received := self._receive():
                name, hello = received
                if hello.task not in self._arrived:
                    self._arrived[hello.task] = name
                    self._members.setdefault(name, []).append(hello)
                # Tasks first read their input, and the longer that takes, the further apart they finish.
                deadline = min(deadline, now + seconds + min(now - started, _MOST_FOR_INPUT))
        names = list(dict.fromkeys(name for _, name in sorted(self._arrived.items())))
        addresses, shares = [self._members[name][0].address for name in names], self._shares(names)
        self._ask({name: Roster(member, addresses, shares) for member, name in enumerate(names)})
        self._children = [names[branch[0]] for branch in branches(range(len(names)))]

    def run(self, stage: Any) -> list[Any]:
        done = Done.of(self._ask(dict.fromkeys(self._children, Order(self._deliveries, self._commit, stage))))
        self._deliveries, self._commit, self.results = done.deliveries, False, done.results
        self.bytes_sent += done.bytes_sent
        return sorted(done.reports, key=lambda report: report.block)

    def commit(self) -> None:
        self._commit = True

    def dismiss(self, with_state: bool) -> None:
        if with_state:
            self.run(None)
        for name in self._members:
            with suppress(SpanBroken):
                self._links.send(name, Leave(with_state))

    def linger(self) -> None:
        """Closes once the members have gone or time is up, so that they get what was last sent."""
        deadline, staying = time.monotonic() + self._settings.meeting_seconds, set(self._members)
        while staying and time.monotonic() < deadline:
            self._links.receive(0.01)
            for name in list(staying):
                try:
                    self._links.probe(name)
                except SpanBroken:
                    staying.remove(name)
        self.close()

    def has_newcomer(self) -> bool:
        return any(isinstance(value, Hello) for _, value in filter(None, [self._links.receive(0)]))

    def close(self) -> None:
        self._links.close()

    def _shares(self, names: list[bytes]) -> list[Share]:
        shares = []
        for name, run in groupby(range(self._tasks), self._arrived.__getitem__):
            tasks = list(run)
            first, last = (blocks_of(task, self._tasks, self._blocks) for task in (tasks[0], tasks[-1]))
            shares.append(Share(names.index(name), range(tasks[0], tasks[-1] + 1), range(first.start, last.stop)))
        return shares

    def _ask(self, questions: dict[bytes, Any]) -> list[Done]:
        for name, question in questions.items():
            self._tell(name, question)
        answers: dict[bytes, Done] = {}
        while len(answers) < len(questions):
            # A speculative copy of a task gets no answer. It waits, and Spark ends it with the job.
            if (received := self._receive()) and received[0] in questions and isinstance(received[1], Done):
                answers[received[0]] = received[1]
        return list(answers.values())

    def _receive(self) -> tuple[bytes, Any] | None:
        received = self._links.receive(_TICK)
        if received is None:
            self.watch()
            for name in self._members:
                self._tell(name)
        elif isinstance(received[1], Exception):
            if received[0] in self._members or len(self._arrived) < self._tasks:
                raise self._explained(received[1])
            return None
        return received

    def _tell(self, name: bytes, value: Any = None) -> None:
        try:
            self._links.probe(name) if value is None else self._links.send(name, value)
        except SpanBroken:
            raise _loss_of(self._members[name]) from None

    def _explained(self, error: Exception) -> Exception:
        """A member knows only the address of a peer that it has lost. The leader also knows that peer's blocks."""
        for hellos in self._members.values():
            if isinstance(error, SpanBroken) and str(error).endswith(f" {hellos[0].address}"):
                return _loss_of(hellos)
        return error


def _loss_of(hellos: list[Hello]) -> SpanBroken:
    blocks = sorted(block for hello in hellos for block in hello.blocks)
    if len(blocks) > 1 and blocks[-1] - blocks[0] < len(blocks):
        named = f"blocks {blocks[0]} to {blocks[-1]}"
    else:
        named = f"block{'s' * (len(blocks) > 1)} {', '.join(map(str, blocks))}"
    return SpanBroken(f"the task with {named}, at {hellos[0].address}, ended or fell silent")
