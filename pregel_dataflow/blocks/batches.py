"""Arrow batches as bytes, in sizes that Spark carries well."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

_SMALL_BYTES = 1 << 23
_LARGE_BYTES = 1 << 27
_LARGE_ROWS = 1 << 21


def slices(table: pa.Table) -> list[pa.RecordBatch]:
    """Batches that are small enough for any of Spark's messages."""
    rows = max(1, len(table) * _SMALL_BYTES // max(table.nbytes, 1))
    return [batch for batch in table.to_batches(min(rows, len(table) + 1)) if len(batch)]


def uploads(table: pa.Table, most_bytes: int) -> Iterator[list[bytes]]:
    """The serialized slices, in lists that end as soon as they pass that size. There is one at least."""
    some: list[bytes] = []
    for batch in slices(table):
        if sum(map(len, some)) > most_bytes:
            yield some
            some = []
        some.append(serialize(batch))
    yield some


def coalesced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's batches of 10,000 rows would make too many records."""
    pending: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        pending.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _LARGE_ROWS or size >= _LARGE_BYTES:
            yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
            pending, rows, size = [], 0, 0
    if rows:
        yield from pa.Table.from_batches(pending).combine_chunks().to_batches()


def serialize(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def deserialize(data: Any) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
