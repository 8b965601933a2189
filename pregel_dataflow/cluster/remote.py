"""What the clusters on Spark have in common, on the driver and in tasks."""

from __future__ import annotations

import functools
import itertools
import math
import pickle
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.interface import Cluster, Handle, LocalityMiss, Read, Shared, Task
from pregel_dataflow.errors import PregelError, first_line
from pregel_dataflow.spark import addresses, files, process, tables
from pregel_dataflow.spark.assumptions import differs
from pregel_dataflow.spark.jobs import BackgroundJob, inherited, jobs
from pregel_dataflow.spark.shipping import with_users_code
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage import batches
from pregel_dataflow.storage.build import DRIVER, Addressed, Inboxes, only
from pregel_dataflow.storage.memory import machine_memory

T = TypeVar("T")
Packets = Iterator[tuple[int, bytes]]

ONE_BLOCK_EDGES = 500_000
"""Up to this many edges, one task computes a superstep faster than Spark can schedule two."""
PIECE_BYTES = 1 << 27
"""The most bytes of a result that one job collects. By default Spark's driver has a heap of eight times that."""
_CELL_BYTES = 1 << 22
_COPIES_OF_A_RESULT = 4
"""Collecting holds a result this many times: as packets, joined, as one column, and sorted."""
CACHED = -1
"""The sender number of a cached block, which sorts the block before its records."""

stamps = itertools.count(-1, -1)
"""A number for each job, which tells apart the packets that one block has sent in several jobs."""

_unpickled = functools.lru_cache(maxsize=4)(pickle.loads)
"""Unpickles a shared value once for each Python worker, not once for each task."""


class Pickled(Shared):
    @functools.cached_property
    def value(self) -> Any:
        return _unpickled(self.form)


@dataclass(frozen=True)
class Receipt:
    started: float
    bytes_in: int
    bytes_out: int


@dataclass(frozen=True)
class _Withheld:
    size: int


class OnSpark(Cluster):
    """The base of the RDD and DataFrame clusters, whose tasks run in Spark's Python workers."""

    remote = True

    def __init__(self, session: Any) -> None:
        self.session, self.executor_of = session, process.executor_of

    def share(self, value: Any) -> Shared:
        return Pickled(with_users_code(value))

    def jobs(self, label: str) -> Any:
        return jobs(self.session, label)

    def start(self, label: str, action: Callable[[], Any]) -> BackgroundJob:
        return BackgroundJob(inherited(self.session, label), action)

    def driver_addresses(self) -> tuple[str, str]:
        return addresses.of_driver(self.session)

    def note_unknown_loss(self, error: Exception) -> None:
        differs(self.session, "error texts", first_line(error), "it takes a job to find out what was lost")

    def collect(self, read: Read[T], sources: Sequence[Handle]) -> list[T]:
        """Collects a value for each block.

        Large ones take several jobs, since output passes through the driver's heap.
        """
        values = _values(self._collected(partial(_if_small, read, PIECE_BYTES // sources[0].blocks), sources))
        if size := sum(each.size for each in only(_Withheld, values)):
            _require_room(size)
            wanted = [block for block, value in enumerate(values) if isinstance(value, _Withheld)]
            count = math.ceil(size / PIECE_BYTES)
            jobs = (self._collected(partial(_stripe, read, wanted, at, count), sources) for at in range(count))
            for block, value in zip(wanted, _values(itertools.chain.from_iterable(jobs)), strict=True):
                values[block] = value
        return values

    def to_spark(self, read: Read[pa.RecordBatch], sources: Sequence[Handle], schema: pa.Schema) -> Any:
        return tables.unpacked(self._frame(partial(_as_batches, read), sources), schema)

    def write_chunks(self, read: Read[Iterator[bytes]], sources: Sequence[Handle], folder: str) -> None:
        files.write_chunks(self._frame(partial(_as_chunks, read), sources), folder)

    @abstractmethod
    def _frame(self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle]) -> Any:
        """Returns a DataFrame of one binary column, with the cells of each block."""

    def _collected(self, cells: Callable[[int, list[Any]], Iterator[bytes]], sources: Sequence[Handle]) -> list[bytes]:
        return [bytes(row[0]) for row in self._frame(cells, sources).collect()]


def _values(packets: Iterable[bytes]) -> list[Any]:
    values = wire.values(packets)
    for error in only(PregelError, values):
        raise error
    return values


def _if_small(read: Read[Any], most_bytes: int, block: int, records: list[Any]) -> Iterator[bytes]:
    size = sum(map(len, wire.pieces(value := read(records))))
    return wire.packets(value if size <= most_bytes else _Withheld(size), block, limit=_CELL_BYTES)


def _stripe(read: Read[Any], wanted: list[int], at: int, count: int, block: int, records: list[Any]) -> Iterator[bytes]:
    packets = wire.packets(read(records), block, limit=_CELL_BYTES) if block in wanted else iter(())
    return itertools.islice(packets, (at + block) % count, None, count)


def _require_room(size: int) -> None:
    if _COPIES_OF_A_RESULT * size > (memory := machine_memory()):
        raise PregelError(
            f"this result has {size / 1e6:,.0f} MB, and reading it takes {_COPIES_OF_A_RESULT} times that, but this "
            f"machine has {memory / 1e6:,.0f} MB. Write to_spark() to a file or a table, or select() fewer fields"
        )


def _as_batches(read: Read[pa.RecordBatch], block: int, records: list[Any]) -> Iterator[bytes]:
    return map(batches.serialize, batches.slices(pa.Table.from_batches([read(records)])))


def _as_chunks(read: Read[Iterator[bytes]], block: int, records: list[Any]) -> Iterator[bytes]:
    return read(records)


def split(builder: Shared, batch: pa.RecordBatch, table: int) -> Addressed:
    """Splits a batch of input. An error is sent to block 0, whose next task reports it."""
    try:
        yield from list(builder.value.split(batch, table))
    except PregelError as error:
        yield 0, error


def checked(inboxes: Inboxes) -> Inboxes:
    """Returns the inboxes, or raises an error that is in one in place of records that could not be made."""
    for records in inboxes.values():
        for error in only(Exception, records):
            if (
                not isinstance(error, LocalityMiss) or DRIVER in inboxes
            ):  # a locality miss in a block's place is left for the task to raise
                raise error
    return inboxes


def perform(
    task: Task, blocks: Sequence[int], received: wire.Received, sender: int | None = None, stamp: int = 0
) -> Packets:
    """Runs a task on the received packets, and yields its output as packets.

    An error of ours travels as data, since Spark would retry a task that raises, and bury the message in a trace.
    """
    bytes_out = 0
    try:
        output = list(task(checked(received.inboxes(blocks))))
    except PregelError as error:
        output = [(DRIVER, error)]
        if sender == CACHED:  # Spark may compute cached blocks at any time, and only their next reader can report it
            output += [(block, error) for block in blocks]
    for_blocks = [pair for pair in output if pair[0] != DRIVER]
    for address, packet in wire.send(for_blocks, blocks[0] if sender is None else sender, stamp):
        bytes_out += len(packet)
        yield address, packet
    receipt = Receipt(received.started, received.bytes, bytes_out)
    yield from wire.send([*(pair for pair in output if pair[0] == DRIVER), (DRIVER, receipt)], blocks[0])


def replies(packets: Iterable[Any], started: float) -> tuple[list[Any], Costs]:
    """Returns the records for the driver, and the costs that the tasks have reported."""
    records = checked(wire.inboxes(packets, [DRIVER]))[DRIVER]
    receipts = only(Receipt, records)
    costs = Costs(max(min([time.time(), *(receipt.started for receipt in receipts)]) - started, 0))
    costs.bytes_read, costs.bytes_written = sum(x.bytes_in for x in receipts), sum(x.bytes_out for x in receipts)
    return [record for record in records if not isinstance(record, Receipt)], costs
