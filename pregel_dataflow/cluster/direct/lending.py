"""Makes one worker of all the tasks that a span has on an executor.

Spark gives each task a Python process. The first to arrive on an executor listens on a Unix socket, and the others lend
it their blocks and their slots. They sleep until it gives the blocks' new state back, since each task must yield its
own: Spark may run any of them again, and then only that task's blocks may be affected.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import pickle
import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.direct.links import SpanSettings
from pregel_dataflow.cluster.interface import SpanBroken
from pregel_dataflow.cluster.rdd import local_files
from pregel_dataflow.storage.build import Inboxes

_CREDENTIALS = struct.Struct("3i")
_PACKET_BYTES = 1 << 24
_RECEIVED = b"!"
_MOST_WAITING = 4096
_PAUSES = 0, 0.01, 0.1
"""The seconds before each attempt to meet. The first task may have taken the name and not yet begun to listen."""
_LOST = OSError, EOFError, pickle.UnpicklingError


class _Connection:
    """A connection between two tasks on one executor. Its data never leaves the host, and so is not encrypted."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket, self._reader = connected, connected.makefile("rb")

    def is_with_own_user(self) -> bool:
        credentials = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return bool(_CREDENTIALS.unpack(credentials)[1] == os.geteuid())

    def read(self, count: int) -> bytes:
        return self._reader.read(count)

    def send(self, value: Any) -> None:
        for packet in wire.packets(value, 0, limit=_PACKET_BYTES, narrows=False):
            self.socket.sendall(pickle.dumps(packet))

    def receive(self) -> Any:
        received = wire.Received()
        while not wire.is_last(packet := pickle.load(self._reader)):
            received.add(packet)
        received.add(packet)
        return received.values()[0][1]

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class Borrower:
    """The task that works for its executor. It has the inboxes of its own task, and of those that have lent theirs."""

    def __init__(self, settings: SpanSettings, task: int, inboxes: Inboxes, listener: socket.socket | None) -> None:
        self.inboxes = {task: inboxes}
        self._settings, self._listener = settings, listener
        self._lenders: dict[int, _Connection] = {}

    def arrivals(self) -> Iterator[int]:
        """Takes the blocks of the tasks that are waiting to lend them, and yields the numbers of those tasks."""
        while self._listener and _readable([self._listener]):
            with ExitStack() as stack, suppress(*_LOST):  # the leader will miss a task that has died meanwhile
                lender = stack.enter_context(closing(_Connection(self._listener.accept()[0])))
                lender.socket.settimeout(self._settings.silence_seconds)
                secret = self._settings.keys[1]
                if lender.is_with_own_user() and hmac.compare_digest(lender.read(len(secret)), secret):
                    task, inboxes = lender.receive()
                    self.inboxes[task] = {at: list(local_files.opened(at, some)) for at, some in inboxes.items()}
                    self._lenders[task] = lender
                    stack.pop_all()
                    yield task

    @property
    def is_listening(self) -> bool:
        return self._listener is not None

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def require_lenders(self) -> None:
        """Raises if a lender has ended, since Spark may have given its slot to another task."""
        if self._lenders and (ended := _readable([lender.socket for lender in self._lenders.values()])):
            raise self._loss_of(next(task for task, x in self._lenders.items() if x.socket.fileno() in ended))

    def give_back(self, task: int, records: list[tuple[int, Any]]) -> None:
        """Sends a lender the records that it is to yield, and waits until it has them."""
        try:
            self._lenders[task].send(records)
            if self._lenders[task].read(1) != _RECEIVED:
                raise EOFError
        except _LOST:
            raise self._loss_of(task) from None

    def close(self) -> None:
        self.stop_listening()
        for lender in self._lenders.values():
            lender.close()

    def _loss_of(self, task: int) -> SpanBroken:
        return SpanBroken(f"the task that lent block {min(self.inboxes[task])} ended or fell silent")


class Lender:
    def __init__(self, settings: SpanSettings, borrower: _Connection) -> None:
        self._settings, self._borrower = settings, borrower

    def lend(self, task: int, inboxes: Inboxes) -> list[tuple[int, Any]] | None:
        """Returns the records that the task is to yield once the span is over, or None if it has failed."""
        borrower = self._borrower
        try:
            borrower.socket.sendall(self._settings.keys[1])
            borrower.send((task, {at: list(map(local_files.by_name, some)) for at, some in inboxes.items()}))
            for records in inboxes.values():
                records.clear()
            returned: list[tuple[int, Any]] = borrower.receive()
            borrower.socket.sendall(_RECEIVED)
            borrower.read(1)  # the borrower still needs the slot, until it hangs up
        except _LOST:
            return None
        return returned


@contextmanager
def role(settings: SpanSettings, executor: str | None, task: int, inboxes: Inboxes) -> Iterator[Borrower | Lender]:
    """Finds out whether this task is the first on that executor. Without one, or without a socket, it works alone."""
    with ExitStack() as stack:
        listener, borrower = _meet(stack, settings, executor) if executor else (None, None)
        if borrower:
            yield Lender(settings, borrower)
        else:
            yield stack.enter_context(closing(Borrower(settings, task, inboxes, listener)))


def _meet(stack: ExitStack, settings: SpanSettings, executor: str) -> tuple[socket.socket | None, _Connection | None]:
    """Returns a listener for the executor's other tasks, or a connection to the task that listens, or neither."""
    # A name that starts with a zero byte needs no file, and goes with its socket.
    name = "\0pregel-" + hashlib.sha256(settings.keys[1] + executor.encode()).hexdigest()
    for pause in _PAUSES:
        time.sleep(pause)
        with suppress(OSError):
            own = stack.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(OSError):
                own.bind(name)
                own.listen(_MOST_WAITING)
                return own, None
            own.connect(name)
            borrower = stack.enter_context(closing(_Connection(own)))
            return None, borrower if borrower.is_with_own_user() else None
    return None, None


def _readable(sockets: list[socket.socket]) -> set[int]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(0)}
