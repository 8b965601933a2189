"""What runs in `mapInArrow`. Most tables here have a row for each packet, with its address."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from pregel_dataflow.cluster import remote, wire
from pregel_dataflow.cluster.dataframe.shared_files import Extents
from pregel_dataflow.cluster.interface import Shared, Task
from pregel_dataflow.storage import batches
from pregel_dataflow.storage.build import DRIVER, Addressed

PACKETS = "address int, packet binary"
_PACKETS = pa.schema([("address", pa.int32()), ("packet", pa.binary())])
_UPLOADS = pa.schema([("rows", pa.int64()), ("batch", pa.binary())])

Batches = Iterable[pa.RecordBatch]


def pack(some: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches.coalesced(some):
        yield pa.record_batch([[len(batch)], [batches.serialize(batch)]], schema=_UPLOADS)


def split(builder: Shared, upload: bytes, table: int) -> Addressed:
    return remote.split(builder, batches.deserialize(upload), table)


def scatter(function: Callable[..., Addressed], some: Batches) -> Iterator[pa.RecordBatch]:
    """Calls the function on each row's cells. The last column has the row's number as a sender."""
    for batch in some:
        for *cells, sender in zip(*batch.columns, strict=True):
            yield from _rows(wire.send(function(*(cell.as_py() for cell in cells)), sender.as_py()))


def exchange(
    task: Task, sender: int | None, stamp: int, in_files: Extents, folder: str | None, some: Batches
) -> Iterator[pa.RecordBatch]:
    """Runs a task. With a `folder`, its packets for blocks go there, and only those for the driver become rows."""
    blocks, received = _received(some, in_files)
    if blocks and folder:
        yield from _rows((written := Extents()).write(folder, remote.perform(task, blocks, received, sender, stamp)))
        yield from _rows(wire.send([(DRIVER, written)], blocks[0], number=1))
    elif blocks:
        yield from _rows(remote.perform(task, blocks, received, sender, stamp))


def read(
    cells: Callable[[int, list[Any]], Iterator[bytes]], in_files: Extents, some: Batches
) -> Iterator[pa.RecordBatch]:
    blocks, received = _received(some, in_files)
    for block, records in remote.checked(received.inboxes(blocks)).items():
        yield from _rows((block, cell) for cell in cells(block, records))


def try_writing(folder: str, some: Batches) -> Iterator[pa.RecordBatch]:
    """Yields a row if Python can write into a folder that Spark has made."""
    list(some)
    with suppress(OSError):
        Path(folder, f"_probe-{uuid.uuid4().hex}").write_bytes(b"probe")
        yield from _rows(iter([(DRIVER, b"")]))


def _received(some: Batches, in_files: Extents) -> tuple[list[int], wire.Received]:
    """Returns the task's blocks and their packets. An empty packet only says that its block is in this task."""
    blocks, received = set[int](), wire.Received()
    for batch in some:
        blocks.update(batch["address"].to_pylist())
        for cell in batch["packet"]:
            if len(buffer := cell.as_buffer()):
                received.add(buffer)
    for packet in in_files.read(sorted(blocks)):
        received.add(packet)
    return sorted(blocks), received


def _rows(addressed: remote.Packets) -> Iterator[pa.RecordBatch]:
    for address, packet in addressed:
        yield pa.record_batch([[address], [packet]], schema=_PACKETS)
