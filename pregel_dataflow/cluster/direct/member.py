"""A task of a span. It lends its blocks to another task, or else it runs the stages that the leader orders."""

from __future__ import annotations

import itertools
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pregel_dataflow.cluster.direct import lending
from pregel_dataflow.cluster.direct.links import Address, Links, SpanSettings, require_descriptors
from pregel_dataflow.cluster.direct.protocol import Delivery, Done, Hello, Leave, Order, Roster, children_of
from pregel_dataflow.cluster.direct.shares import HeldShares
from pregel_dataflow.cluster.interface import LocalityMiss, Shared, SpanBroken, SpanNotStarted, task_of
from pregel_dataflow.errors import PregelError
from pregel_dataflow.spark import addresses
from pregel_dataflow.spark.failures import MISSING_STATE
from pregel_dataflow.storage.build import DRIVER, Addressed, Inboxes
from pregel_dataflow.worker import reports

T = TypeVar("T")
_SECONDS_BETWEEN_LOOKS = 0.002
"""While the span meets, a member looks for lenders this often."""


@dataclass(frozen=True)
class SpanJob:
    context: Shared
    """The run's `RunContext`."""
    blocks: int
    tasks: int
    settings: SpanSettings
    executor_of: Callable[[int], str | None] | None
    """A task calls this with its number to get a name for its executor. It is None if each task is to work alone."""
    result_bytes: int = 0
    """The leader gets a copy of a result up to this size."""

    def task_of(self, block: int) -> int:
        return task_of(block, self.tasks, self.blocks)


class _Dismissed(Exception):
    pass


def take_part(job: SpanJob, leader: Address, inboxes: Inboxes) -> Addressed:
    """Yields the state of the task's blocks as the span leaves it.

    A task that Spark runs again after the span finds no leader, and yields an error in place of that state.
    A task that lacks the file descriptors to reach the leader raises, since only the job's failure can report that.
    """
    task = job.task_of(next(iter(inboxes)))
    with lending.role(job.settings, job.executor_of and job.executor_of(task), task, inboxes) as role:
        if isinstance(role, lending.Lender):
            records = role.lend(task, inboxes)
        else:
            with closing(Links(job.settings)) as links:
                try:
                    (name,) = links.connect([leader])
                except SpanNotStarted:
                    records, why = None, f"the tasks cannot reach the driver at {leader}"
                    yield DRIVER, SpanNotStarted(why, driver_unreachable=True)
                else:
                    records = _Member(job, task, role, links, name).serve(leader)
    if records is None:
        records = [(block, LookupError(f"{MISSING_STATE} {block}, as its span is over")) for block in inboxes]
    yield from records


class _Member:
    def __init__(self, job: SpanJob, task: int, borrower: lending.Borrower, links: Links, leader: bytes) -> None:
        self._job, self._task, self._borrower, self._links, self._leader = job, task, borrower, links, leader
        self._peers: dict[int, bytes] = {}
        """The name of the connection to each member that this one has called."""
        self._arrived: dict[int, list[Delivery]] = defaultdict(list)
        """The mail that has arrived, by the number of its stage."""
        self._unsent: list[Delivery] = []
        """Mail for members to which there is no connection yet."""
        self._answers: list[Done] = []
        self._counted_bytes = 0
        """The bytes of mail that it has sent since its last answer."""

    def serve(self, leader: Address) -> list[tuple[int, Any]] | None:
        """Follows the leader until it ends the span. Returns the records of its own task, if the leader wants them."""
        records = None
        try:
            self._roster = self._meet(leader)
            with HeldShares(self._job.context, self._roster, self._borrower.inboxes) as shares:
                records = self._follow(shares)
        except _Dismissed:
            return None
        except (PregelError, SpanNotStarted, SpanBroken, LocalityMiss) as error:
            self._links.send(self._leader, error)
        except Exception as error:
            self._links.send(self._leader, SpanBroken(f"a task failed: {error!r}\n{traceback.format_exc(-3)}"))
        # Staying connected keeps the others from reporting our absence ahead of its cause.
        while True:
            with suppress(SpanBroken, PregelError):
                if (received := self._links.receive(1)) and isinstance(received[1], Leave):
                    return records if received[1].with_state else None
            self._links.probe(self._leader)

    def _meet(self, leader: Address) -> Roster:
        """Reports each task that it has to the leader, until the roster comes."""
        own = self._links.listen(addresses.of_executor() or addresses.towards(leader.host))
        arrivals, received = [self._task], None
        while not (received and isinstance(roster := received[1], Roster)):
            for task in itertools.chain(arrivals, self._borrower.arrivals()):
                self._links.send(self._leader, Hello(task, own, list(self._borrower.inboxes[task])))
            arrivals, received = [], self._receive(_SECONDS_BETWEEN_LOOKS if self._borrower.is_listening else None)
        self._borrower.stop_listening()
        members = range(len(roster.addresses))
        require_descriptors(2 * (len(members) - 1))
        self._children = children_of(roster.member, members)
        # The call to the next member shows at once if a firewall stands between the hosts.
        self._call(roster, {*self._children, (roster.member + 1) % len(members)})
        self._links.send(self._leader, Done([], Counter()))
        return roster

    def _call(self, roster: Roster, members: set[int]) -> None:
        if new := sorted(members - {roster.member, *self._peers}):
            self._peers.update(zip(new, self._links.connect([roster.addresses[x] for x in new]), strict=True))

    def _follow(self, shares: HeldShares) -> list[tuple[int, Any]] | None:
        previous_stage = 0
        while True:
            parent, order = self._await(Order)
            for child in self._children:
                self._links.send(self._peers[child], order)
            self._send_unsent()
            while len(self._arrived[previous_stage]) < order.deliveries[self._roster.member]:
                self._await(Delivery)
            self._borrower.require_lenders()
            if order.commit:
                shares.commit(self._arrived[previous_stage])
            del self._arrived[previous_stage]
            if order.stage is None:
                records = self._given_back(shares)
                self._answer(parent, Done([], Counter(), results=shares.results(self._job.result_bytes)))
                return records
            own_reports, previous_stage = shares.run(order.stage), previous_stage + 1
            self._answer(parent, Done(own_reports, self._deliver(shares.take_mail(previous_stage))))

    def _deliver(self, deliveries: list[Delivery]) -> Counter[int]:
        """Sends the mail, or keeps it until there is a connection. Returns how many deliveries each member gets."""
        members = [self._roster.shares[delivery.receiver].member for delivery in deliveries]
        for member, delivery in zip(members, deliveries, strict=True):
            if member == self._roster.member:
                self._arrived[delivery.stage_number].append(delivery)
            elif member in self._peers:
                self._send(member, delivery)
            else:
                self._unsent.append(delivery)
        return Counter(members)

    def _send_unsent(self) -> None:
        """Makes the connections that the last stage lacked, and sends their mail.

        Each of those peers is now waiting for that mail. Earlier, it may have been too busy to answer a handshake.
        """
        unsent, self._unsent = self._unsent, []
        members = [self._roster.shares[delivery.receiver].member for delivery in unsent]
        try:
            self._call(self._roster, set(members))
        except SpanNotStarted as error:
            raise SpanBroken(str(error)) from None
        for member, delivery in zip(members, unsent, strict=True):
            self._send(member, delivery)

    def _send(self, member: int, delivery: Delivery) -> None:
        # All may send to one member at once.
        window = self._job.context.value.memory.batch_bytes // len(self._roster.addresses)
        before = self._links.bytes_sent
        self._links.send(self._peers[member], delivery, window)
        self._counted_bytes += self._links.bytes_sent - before

    def _answer(self, parent: bytes, own: Done) -> None:
        """Waits for the answers from further down the tree, and sends them up as one with its own."""
        while len(self._answers) < len(self._children):
            self._await(Done)
        done, self._answers = Done.of([own._replace(bytes_sent=self._counted_bytes), *self._answers]), []
        if done.reports:
            done = done._replace(reports=reports.merged(self._job.context.value.spec, done.reports, self._job.blocks))
        self._counted_bytes = 0
        self._links.send(parent, done)

    def _given_back(self, shares: HeldShares) -> list[tuple[int, Any]] | None:
        """Gives the lenders their state, and returns that of its own task, unless another attempt of it took part."""
        by_task: dict[int, list[tuple[int, Any]]] = {task: [] for task in shares.tasks}
        for block, record in shares.save():
            by_task[self._job.task_of(block)].append((block, record))
        own = by_task.pop(self._task, None)
        while by_task:
            self._borrower.give_back(*by_task.popitem())
        return own

    def _await(self, kind: type[T]) -> tuple[bytes, T]:
        """Returns the sender and the next value of that kind."""
        while True:
            if (received := self._receive()) and isinstance(received[1], kind):
                return received

    def _receive(self, seconds: float | None = None) -> tuple[bytes, Any] | None:
        """Returns the next sender and value. It also stores mail and answers, which may come before their turn."""
        _, value = (received := self._links.receive(seconds)) or (None, None)
        if isinstance(value, Leave):
            raise _Dismissed
        if isinstance(value, Delivery):
            self._arrived[value.stage_number].append(value)
        if isinstance(value, Done):
            self._answers.append(value)
        return received
