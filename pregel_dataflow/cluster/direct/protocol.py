"""What the leader and the members of a span say to one another, in the order in which they say it.

A member is a process that works for one task, or for all tasks of its executor. Orders go down a tree of the members,
and their answers come back up it. All else goes straight between a member and the leader.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pregel_dataflow.cluster.direct.links import Address
from pregel_dataflow.kernel.mail import Mail
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.worker.worker import BlockResult

FAN_OUT = 16


class Hello(NamedTuple):
    """A member tells the leader that it has a task's blocks, and where it listens."""

    task: int
    address: Address
    blocks: list[int]


class Share(NamedTuple):
    """Neighbouring tasks that have the same member. One `Worker` owns their blocks, with a thread for each task."""

    member: int
    tasks: range
    blocks: range


class Roster(NamedTuple):
    """The leader tells each member its number, where all of them listen, and who has which blocks."""

    member: int
    addresses: list[Address]
    shares: list[Share]


class Done(NamedTuple):
    """The answer to a roster or an order. For an order, it also covers all members further down the tree."""

    reports: list[Report]
    deliveries: Counter[int]
    """How many deliveries each member is to get."""
    bytes_sent: int = 0
    results: Sequence[BlockResult] = ()

    @staticmethod
    def of(answers: Sequence[Done]) -> Done:
        deliveries = Counter[int]()
        for answer in answers:
            deliveries.update(answer.deliveries)
        reports = [report for answer in answers for report in answer.reports]
        results = [result for answer in answers for result in answer.results]
        return Done(reports, deliveries, sum(answer.bytes_sent for answer in answers), results)


class Order(NamedTuple):
    deliveries: Counter[int]
    """How many deliveries of the last stage each member must wait for. This spares all members empty ones."""
    commit: bool
    """Whether the last stage is to be committed."""
    stage: Stage | None
    """The stage to run next, or None at the end of the span."""


class Delivery(NamedTuple):
    """Mail from one share to another, both given by their positions in the roster."""

    stage_number: int
    """Counts the stages of this span."""
    sender: int
    receiver: int
    mail: Mail


class Leave(NamedTuple):
    """The leader ends the span. Without `with_state`, it may do so at any time."""

    with_state: bool


def branches(members: range) -> list[range]:
    """Splits members into runs. The first of each run gets an order, and passes it on to the branches of the rest."""
    count = min(len(members), FAN_OUT)
    return [members[at * len(members) // count : (at + 1) * len(members) // count] for at in range(count)]


def children_of(member: int, members: range) -> list[int]:
    """Returns those to whom a member passes its orders on."""
    branch = next(branch for branch in branches(members) if member in branch)
    return [below[0] for below in branches(branch[1:])] if member == branch[0] else children_of(member, branch[1:])
