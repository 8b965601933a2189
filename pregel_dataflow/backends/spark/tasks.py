"""What runs in Spark's Python workers. Each task takes its partition's number and frames, and yields frames."""

from __future__ import annotations

import os
import pickle
import shutil
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from pregel_dataflow.backends import frames, loading, wire
from pregel_dataflow.backends.contract import Chunker, Reader, Restore, Task
from pregel_dataflow.backends.shipping import unpickled
from pregel_dataflow.backends.spark import local_files
from pregel_dataflow.backends.spark.local_files import BlockFile, Parked, Parking, Recomputed
from pregel_dataflow.backends.spark.parquet import Scan
from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Builder, only
from pregel_dataflow.graph.facts import BlockFacts
from pregel_dataflow.kernel.output import Final

_CACHED = -1
"""The sender of a cached block's frames, which sets them apart from the inbox."""
_RECOMPUTED = -2

Frames = Iterable[bytes]


@dataclass(frozen=True)
class Receipt:
    """Goes to the driver and to the task's own block, whose next task can so tell if Spark ran this one again."""

    attempt: int
    redone: int
    """How many stages in a row before this one Spark has run again for this block."""
    started: float
    bytes_sent: int = 0
    bytes_parked: int = 0


def keyed(addressed: Iterable[tuple[int, bytes]], blocks: int) -> Iterator[bytes]:
    for address, frame in addressed:
        yield struct.pack(">q", blocks if address == DRIVER else address)
        yield frame


def _context() -> TaskContext:
    context = TaskContext.get()
    assert context
    return context


def split_batches(builder: bytes, table: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow`."""
    loaded: Builder = unpickled(builder)
    addressed = loading.split(loaded, table << 32 | _context().partitionId(), batches)
    for address, frame in addressed:
        yield pa.RecordBatch.from_pydict({"frame": list(keyed([(address, frame)], loaded.placement.blocks))})


def split_uploads(builder: bytes, table: int, partition: int, uploads: Frames) -> Iterator[bytes]:
    loaded: Builder = unpickled(builder)
    addressed = loading.split(loaded, table << 32 | partition, map(frames.deserialize, uploads))
    return keyed(addressed, loaded.placement.blocks)


def split_scan(builder: bytes, table: int, scan: Scan, partition: int, nothing: Frames) -> Iterator[bytes]:
    loaded: Builder = unpickled(builder)
    list(nothing)  # Spark reuses only a worker that has read all its input
    return keyed(loading.split(loaded, table << 32 | partition, scan.batches(partition)), loaded.placement.blocks)


def build(builder: bytes, step: str, index: int, received: Frames) -> Iterator[bytes]:
    loaded: Builder = unpickled(builder)
    addressed = loading.errors_as_data(getattr(loaded, step)(index, wire.receive(received)))
    return keyed(wire.send(addressed, index), loaded.placement.blocks)


def mirror(builder: bytes, direction: str, index: int, received: Frames) -> Iterator[bytes]:
    loaded: Builder = unpickled(builder)
    addressed = loaded.mirror(_open(index, wire.receive(received)), direction)
    return keyed(wire.send(addressed, index), loaded.placement.blocks)


def assemble(builder: bytes, index: int, received: Frames) -> Iterator[bytes]:
    loaded: Builder = unpickled(builder)
    records = wire.receive(received)
    if index < loaded.placement.blocks:
        try:
            built: Sequence[Any] = loaded.assemble(index, records)
        except PregelError as error:
            built = [error]
        yield from wire.frames(built, _CACHED)


def make_handle(folder: str, inline_bytes: int, index: int, received: Frames) -> Iterator[bytes]:
    """Piping a large block to Python costs more than a superstep on it, so tasks map a local copy."""
    received = list(received)
    records = wire.receive(received)
    if sum(map(len, received)) > inline_bytes:
        roots = os.environ["SPARK_LOCAL_DIRS"].split(",")
        path = Path(roots[index % len(roots)], folder, f"block-{index}")
        records = [BlockFile(local_files.write(path, wire.pieces(only(Block, records)[0]))), *only(BlockFacts, records)]
    return wire.frames(records, _CACHED)


def describe(index: int, received: Frames) -> Iterator[bytes]:
    return wire.frames([record for record in wire.receive(received) if not isinstance(record, Block)], index)


def remove_folders(folders: set[str], index: int, received: Frames) -> Iterator[bytes]:
    for folder in folders | {file.folder for file in only(BlockFile, wire.receive(received))}:
        shutil.rmtree(folder, ignore_errors=True)
    return iter(())


def _open(index: int, records: Sequence[Any]) -> Block:
    for block in only(Block, records):
        return block
    (handle,) = only(BlockFile, records)
    return only(Block, [local_files.read(handle.path, f"{local_files.MISSING_BLOCK} {index}")])[0]


def _inbox(index: int, records: Sequence[Any]) -> list[Any]:
    return local_files.unparked(index, [x for x in records if not isinstance(x, (Block, BlockFile, BlockFacts))])


def pass_on(index: int, received: Frames) -> Iterator[bytes]:
    return iter(received)


def unpark(index: int, received: Frames) -> Iterator[bytes]:
    return wire.frames(_inbox(index, wire.receive(received)), index)


def find_lost_state(index: int, received: Frames) -> Iterator[bytes]:
    return wire.frames([index for x in only(Parked, wire.receive(received)) if not os.path.exists(x.path)], index)


def _inputs(run: Any, index: int, records: Sequence[Any]) -> tuple[Any, Block, list[Any]]:
    job, checksums = unpickled(run.value)
    block = _open(index, records)
    if block.checksum != checksums[index]:
        raise GraphError(loading.CHANGED_INPUT)
    return job, block, _inbox(index, records)


def apply(
    run: Any, order: Any, attempts: list[int], parking: Parking | None, index: int, received: Frames
) -> Iterator[bytes]:
    """`order` is a pickled `Task`, or a broadcast of one. `attempts` are those that the driver last heard from."""
    started = time.time()
    task: Task = pickle.loads(order if isinstance(order, bytes) else order.value)
    job, block, records = _inputs(run, index, arrived := wire.receive(received))
    redone = sum(r.redone + 1 for r in only(Receipt, records) if attempts and r.attempt != attempts[index])
    attempt, blocks = _context().taskAttemptId(), job.placement.blocks
    output = loading.errors_as_data(task(job, block, [r for r in records if not isinstance(r, Receipt)]))
    for_driver = [record for address, record in output if address == DRIVER]
    own = [record for address, record in output if address == index]
    if parking and (handles := only(BlockFile, arrived)):
        own = parking.park(handles[0], f"{index}-{attempt}", own)
    for_blocks = [(index, record) for record in (Receipt(attempt, redone, started), *own)]
    for_blocks += [pair for pair in output if pair[0] not in (DRIVER, index)]
    sent = 0
    for piece in keyed(wire.send(for_blocks, index), blocks):
        sent += len(piece)
        yield piece
    report = wire.frames(
        [*for_driver, Receipt(attempt, redone, started, sent, sum(x.size for x in only(Parked, own)))], index
    )
    yield from keyed(((DRIVER, frame) for frame in report), blocks)


def recompute(run: Any, task: bytes, lost: list[int], index: int, received: Frames) -> Iterator[bytes]:
    """Of a stage that has run before, just what the lost blocks sent to themselves."""
    arrived = wire.receive(received)
    if index in lost:
        job, block, records = _inputs(run, index, arrived)
        output = pickle.loads(task)(job, block, [r for r in records if not isinstance(r, Receipt)])
        own = Recomputed([record for address, record in output if address == index])
        yield from keyed(wire.send([(index, own)], _RECOMPUTED), job.placement.blocks)


def save(run: Any, chunks: Chunker, index: int, received: Frames) -> Iterator[bytes]:
    return chunks(*_inputs(run, index, wire.receive(received)))


def scatter(run: Any, restore: Restore, partition: int, chunks: Frames) -> Iterator[bytes]:
    job, _ = unpickled(run.value)
    for number, chunk in enumerate(chunks):
        yield from keyed(wire.send(restore.scatter(job, chunk), partition, number), job.placement.blocks)


def read(reader: bytes, encode: Callable[[Any, int], Iterator[bytes]], index: int, received: Frames) -> Iterator[bytes]:
    records = wire.receive(received)
    has_block = any(isinstance(record, (Block, BlockFile)) for record in records)
    function: Reader[Any] = unpickled(reader)
    return encode(function(_open(index, records) if has_block else None, only(Final, records)[0]), index)
