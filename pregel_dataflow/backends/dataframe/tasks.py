"""What runs in `mapInArrow`. Most tables here have a row for each frame, with the key of its block."""

from __future__ import annotations

import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends import frames, loading, wire
from pregel_dataflow.backends.contract import Chunker, Restore
from pregel_dataflow.backends.shipping import unpickled
from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Builder, only
from pregel_dataflow.graph.conservation import BROKEN
from pregel_dataflow.kernel.output import Final

FRAMES = "key int, frame binary"
UPLOADS = "rows long, batch binary"
_FRAMES = pa.schema([("key", pa.int32()), ("frame", pa.binary())])
_UPLOADS = pa.schema([("rows", pa.int64()), ("batch", pa.binary())])
_BLOCK = -1
"""The sender of a block's own frames, which sets them apart from its inbox."""
_UPLOAD = 1
"""The number of an upload's parcels, which sets them apart from those of the block of that name."""

Batches = Iterable[pa.RecordBatch]
Frames = Iterator[tuple[int, bytes]]


@dataclass(frozen=True)
class Receipt:
    started: float
    bytes_in: int
    bytes_out: int


def pack(batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in loading.coalesced(batches):
        yield pa.record_batch([[len(batch)], [frames.serialize(batch)]], schema=_UPLOADS)


def split(builder: bytes, keys: list[int], batches: Batches) -> Iterator[pa.RecordBatch]:
    loaded: Builder = unpickled(builder)
    for batch in batches:
        for _, rows, sender in zip(*batch.columns, strict=True):
            records = loading.errors_as_data(loaded.split(frames.deserialize(rows.as_buffer())))
            yield from _rows(keys, wire.send(records, sender.as_py(), _UPLOAD))


def scatter(run: bytes, restore: Restore, keys: list[int], batches: Batches) -> Iterator[pa.RecordBatch]:
    job, _ = unpickled(run)
    for batch in batches:
        for chunk, sender in zip(*batch.columns, strict=True):
            yield from _rows(keys, wire.send(restore.scatter(job, chunk.as_py()), sender.as_py()))


def by_block(step: Callable[[int, list[Any]], Frames], keys: list[int], batches: Batches) -> Iterator[pa.RecordBatch]:
    """Calls `step(block, frames)` for each block in this task. An empty frame only says that its block is here."""
    received: dict[int, list[Any]] = defaultdict(list)
    for batch in batches:
        for key, frame in zip(batch["key"].to_pylist(), batch["frame"], strict=True):
            received[key].append(frame.as_buffer())
    yield from _rows(keys, ((DRIVER, frame.to_pybytes()) for frame in received.pop(DRIVER, [])))
    while received:
        key = next(iter(received))
        yield from _rows(keys, step(keys.index(key), [frame for frame in received.pop(key) if len(frame)]))


def index(builder: bytes, block: int, received: list[Any]) -> Frames:
    return wire.send(loading.errors_as_data(unpickled(builder).index(block, wire.receive(received))), block)


def mirror(builder: bytes, direction: str, block: int, received: list[Any]) -> Frames:
    return wire.send(unpickled(builder).mirror(wire.receive(received)[0], direction), block)


def assemble(builder: bytes, block: int, received: list[Any]) -> Frames:
    try:
        built, facts = unpickled(builder).assemble(block, wire.receive(received))
    except PregelError as error:
        yield from wire.send([(DRIVER, error)], block)
        return
    yield from wire.send([(block, built)], _BLOCK)
    yield from wire.send([(DRIVER, facts)], block)


def apply(run: bytes, task: bytes, block: int, received: list[Any]) -> Frames:
    started, sent = time.time(), 0
    output = loading.errors_as_data(_checked(pickle.loads(task), run, block, received))
    for address, frame in wire.send([pair for pair in output if pair[0] != DRIVER], block):
        sent += len(frame)
        yield address, frame
    receipt = Receipt(started, sum(map(len, received)), sent)
    yield from wire.send([*(pair for pair in output if pair[0] == DRIVER), (DRIVER, receipt)], block)


def save(run: bytes, chunks: Chunker, block: int, received: list[Any]) -> Frames:
    return ((block, chunk) for chunk in _checked(chunks, run, block, received))


def read(reader: bytes, encode: Callable[[Any, int], Iterator[bytes]], block: int, received: list[Any]) -> Frames:
    records = wire.receive(received)
    if not (finals := only(Final, records)):
        raise PregelError(f"{BROKEN}: the result of block {block} is gone")
    value = unpickled(reader)(next(iter(only(Block, records)), None), finals[0])
    return ((block, frame) for frame in encode(value, block))


def _checked(task: Callable[..., Iterator[Any]], run: bytes, index: int, received: Sequence[Any]) -> Iterator[Any]:
    (job, checksums), (block, *records) = unpickled(run), wire.receive(received)
    if block.checksum != checksums[index]:
        raise GraphError(loading.CHANGED_INPUT)
    yield from task(job, block, records)


def _rows(keys: list[int], addressed: Frames) -> Iterator[pa.RecordBatch]:
    for address, frame in addressed:
        yield pa.record_batch([[DRIVER if address == DRIVER else keys[address]], [frame]], schema=_FRAMES)
