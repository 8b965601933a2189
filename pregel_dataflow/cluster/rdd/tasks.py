"""What runs in Spark's Python workers. Each task takes its partition's number and packets, and yields packets."""

from __future__ import annotations

import functools
import itertools
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from pregel_dataflow.cluster import remote, wire
from pregel_dataflow.cluster.interface import LocalityMiss, Read, Shared, Task, blocks_of, task_of
from pregel_dataflow.cluster.rdd import local_files
from pregel_dataflow.cluster.rdd.local_files import BlockFile, Parked, Parking
from pregel_dataflow.errors import PregelError
from pregel_dataflow.spark import flat
from pregel_dataflow.spark.failures import MISSING_BLOCK, MISSING_STATE
from pregel_dataflow.spark.jvm import despite_lost_executors
from pregel_dataflow.spark.parquet import Scan
from pregel_dataflow.storage import batches
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import DRIVER, Addressed, Inboxes, only

Packets = Iterable[bytes]
_CUT_SHORT = "Spark has cached only a part of it. A local disk may be full"


@dataclass(frozen=True)
class Partitioning:
    """Assigns blocks to the partitions of a shuffle, which has one for each task and a last one for the driver."""

    blocks: int
    tasks: int

    def of(self, partition: int) -> range:
        return blocks_of(partition, self.tasks, self.blocks) if partition < self.tasks else range(0)

    def keyed(self, packets: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
        for address, packet in packets:
            yield struct.pack(">q", self.tasks if address == DRIVER else task_of(address, self.tasks, self.blocks))
            yield packet


class Broadcast(Shared):
    @functools.cached_property
    def value(self) -> Any:
        return pickle.loads(self.form.value)

    def release(self) -> None:
        if self.form._sc._jsc:
            with despite_lost_executors():
                self.form.destroy(True)


class BroadcastCode(Broadcast):
    @functools.cached_property
    def value(self) -> Any:
        return remote.Pickled(self.form.value).value


@dataclass(frozen=True)
class Attempt:
    """Identifies one attempt of a task. The driver and the task's block both get it, so a rerun can be detected."""

    id: int
    redone: int
    """How many stages in a row before this one Spark has run again for this block."""
    bytes_parked: int


def _context() -> TaskContext:
    context = TaskContext.get()
    assert context
    return context


def _split(builder: Shared, sender: int, some: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """The upper half of `sender` is the number of the table."""
    blocks = builder.value.placement.blocks
    for number, batch in enumerate(batches.coalesced(some)):
        addressed = [*remote.split(builder, batch, sender >> 32), (DRIVER, len(batch))]
        yield from Partitioning(blocks, blocks).keyed(wire.send(addressed, sender, number))


def split_batches(builder: Shared, table: int, some: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splits a DataFrame's batches within `mapInArrow`, and yields shuffle keys and packets as rows."""
    for cell in _split(builder, table << 32 | _context().partitionId(), some):
        yield pa.RecordBatch.from_pydict({"packet": [cell]})


def split_uploads(builder: Shared, sender: int, upload: Shared, partition: int, nothing: Packets) -> Iterator[bytes]:
    list(nothing)
    return _split(builder, sender, map(batches.deserialize, upload.value))


def split_scan(builder: Shared, table: int, scan: Scan, partition: int, nothing: Packets) -> Iterator[bytes]:
    list(nothing)  # Spark reuses only a worker that has read all its input
    return _split(builder, table << 32 | partition, scan.batches(partition))


def scatter(
    function: Callable[[bytes], Addressed], partitioning: Partitioning, partition: int, chunks: Packets
) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        yield from partitioning.keyed(wire.send(function(chunk), partition, number))


def _opened(inboxes: Inboxes) -> Inboxes:
    """Replaces the names of local files by their records. It works in place, so that what a task drops is freed."""
    for at, some in inboxes.items():
        some[:] = [x for x in local_files.opened(at, some) if not isinstance(x, Attempt)]
    return inboxes


def _unless_missed(task: Task, blocks: int, inboxes: Inboxes) -> Addressed:
    """Runs the task, and tells the driver and every block of a locality miss.

    The blocks must know, since Spark may be recomputing an old stage, whose reports nobody reads.
    """
    try:
        yield from list(task(_opened(inboxes)))
    except LocalityMiss as miss:
        missing = LookupError(f"{MISSING_STATE} {next(iter(inboxes))}, as a task ran away from it")
        yield DRIVER, miss
        yield from ((block, missing) for block in range(blocks))


def _watched(task: Task, known: list[int], parking: Parking | None, partition: int, inboxes: Inboxes) -> Addressed:
    """Runs the task, parks its own records, and adds an `Attempt`.

    `known` has the attempts that the driver last saw.
    """
    block, arrived = next(iter(inboxes.items()))
    redone = sum(x.redone + 1 for x in only(Attempt, arrived) if known and x.id != known[partition])
    attempt, copies = _context().taskAttemptId(), only(BlockFile, arrived)
    output = list(task(inboxes))
    own = [record for address, record in output if address == block]
    if parking and copies:
        own = parking.park(copies[0], f"{block}-{attempt}", own)
    mark = Attempt(attempt, redone, sum(x.size for x in only(Parked, own)))
    yield from ((block, record) for record in (mark, *own))
    yield from (pair for pair in output if pair[0] != block)
    yield DRIVER, mark


def exchange(
    task: Task, partitioning: Partitioning, known: list[int], parking: Parking | None, partition: int, received: Packets
) -> Iterator[bytes]:
    watched = partial(_watched, partial(_unless_missed, task, partitioning.blocks), known, parking, partition)
    return partitioning.keyed(remote.perform(watched, partitioning.of(partition), wire.Received(received)))


def send(
    task: Task, old: Partitioning, new: Partitioning, stamp: int, partition: int, received: Packets
) -> Iterator[bytes]:
    guarded = partial(_unless_missed, task, new.blocks)
    return new.keyed(remote.perform(guarded, old.of(partition), wire.Received(received), stamp=stamp))


def cache(task: Task, partitioning: Partitioning, partition: int, received: Packets) -> Iterator[bytes]:
    packets = remote.perform(
        lambda inboxes: task(_opened(inboxes)), partitioning.of(partition), wire.Received(received), remote.CACHED
    )
    return (packet for _, packet in packets) if partition < partitioning.tasks else iter(())


def as_locators(task: Task, folder: str, inline_bytes: int, inboxes: Inboxes) -> Addressed:
    """Runs a task for `cache`, and swaps large blocks for local copies. A locality miss replaces all its blocks."""
    try:
        output = list(task(inboxes))
    except LocalityMiss as miss:
        output = [(DRIVER, miss), *((block, LocalityMiss()) for block in inboxes)]
    for address, record in output:
        if isinstance(record, Block) and sum(map(len, wire.pieces(record))) > inline_bytes:
            with suppress(OSError):
                record = local_files.copy(folder, address, record)
        yield address, record


def in_place(partition: int, received: Packets) -> Iterator[bytes]:
    """Keys each packet by its own partition, for a shuffle that only cuts the lineage."""
    return (cell for packet in received for cell in (struct.pack(">q", partition), packet))


def make_locators(
    folder: str, inline_bytes: int, partitioning: Partitioning, partition: int, received: Packets
) -> Iterator[bytes]:
    """Replaces each large block by the name of a local copy. Piping it to Python costs more than a superstep on it."""
    for address, group in itertools.groupby(_with_all_blocks(partitioning.of(partition), received), wire.address_of):
        packets = list(group)
        if address != DRIVER and sum(map(len, packets)) > inline_bytes:
            with suppress(OSError):  # without room for a copy, a block is its own locator
                locator = local_files.copy(folder, address, wire.values(packets)[0][0])
                packets = [packet for _, packet in wire.send([(address, locator)], remote.CACHED)]
        yield from packets


def on_whole_blocks(
    function: Callable[..., Iterator[bytes]], partitioning: Partitioning, partition: int, received: Packets
) -> Iterator[bytes]:
    """Runs a task whose input has the cached blocks themselves."""
    return function(partition, _with_all_blocks(partitioning.of(partition), received))


def _with_all_blocks(blocks: range, received: Packets) -> Iterator[bytes]:
    """Yields the packets, and then raises if a block was not among them, so that Spark's cache is made again."""
    missing = set(blocks)
    for packet in received:
        if wire.sender_of(packet) == remote.CACHED and wire.is_last(packet):
            missing.discard(wire.address_of(packet))
        yield packet
    if missing:
        raise OSError(f"{MISSING_BLOCK} {min(missing)}: {_CUT_SHORT}")


def for_driver(partition: int, received: Packets) -> Iterator[bytes]:
    return (packet for packet in received if wire.address_of(packet) == DRIVER)


def regroup(partitioning: Partitioning, partition: int, received: Packets) -> Iterator[bytes]:
    return partitioning.keyed((address, x) for x in received if (address := wire.address_of(x)) != DRIVER)


def remove_copies(folder: str, partition: int, nothing: Packets) -> Iterator[bytes]:
    list(nothing)
    yield local_files.remove(folder).encode()


def _records(blocks: Sequence[int], received: Packets) -> Iterable[tuple[int, list[Any]]]:
    return _opened(remote.checked(wire.inboxes(received, blocks))).items()


def check(partitioning: Partitioning, partition: int, received: Packets) -> Iterator[bytes]:
    """Raises if a partition is incomplete.

    On a full disk Spark may silently cache only its start, since Kryo ignores a failed close.
    """
    with suppress(PregelError):
        if all(records for _, records in _records(partitioning.of(partition), received)):
            return iter(())
    raise OSError(f"{MISSING_STATE} {partitioning.of(partition)[0]}: {_CUT_SHORT}")


def repack(old: Partitioning, new: Partitioning | None, partition: int, received: Packets) -> Iterator[bytes]:
    """Yields the records with parked ones read back in. They are keyed for a shuffle if `new` is given."""
    for block, records in _records(old.of(partition), received):
        packets = wire.send(((block, record) for record in records), block)
        yield from new.keyed(packets) if new else (packet for _, packet in packets)


def read(
    cells: Callable[[int, list[Any]], Iterator[bytes]], partitioning: Partitioning, partition: int, received: Packets
) -> Iterator[bytes]:
    for block, records in _records(partitioning.of(partition), received):
        yield from cells(block, records)


def read_for_driver(
    cells: Callable[[int, list[Any]], Iterator[bytes]], partitioning: Partitioning, partition: int, received: Packets
) -> Iterator[bytes]:
    """Like `read`, but an error of ours travels as a value, since Spark would retry a task that raises."""
    try:
        yield from read(cells, partitioning, partition, received)
    except PregelError as error:
        yield from wire.packets(error, partitioning.of(partition)[0], number=1)


def flat_cells(read: Read[pa.RecordBatch], schema: pa.Schema, block: int, records: list[Any]) -> Iterator[bytes]:
    return flat.cells(read(records), schema)
