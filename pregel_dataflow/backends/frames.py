"""Moves whole tables between this process and Spark, classic or Connect, without leaving Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends.session import active_session
from pregel_dataflow.graph.tables import arrow_schema

_BATCH_BYTES = 1 << 23


def slices(table: pa.Table) -> list[pa.RecordBatch]:
    """Batches that are small enough for any of Spark's messages."""
    rows = max(1, len(table) * _BATCH_BYTES // max(table.nbytes, 1))
    return [batch for batch in table.to_batches(min(rows, len(table) + 1)) if len(batch)]


def serialize(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def as_batches(batch: pa.RecordBatch, sender: int) -> Iterator[bytes]:
    """The cells that `unpacked` reads."""
    return map(serialize, slices(pa.Table.from_batches([batch])))


def deserialize(data: Any) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def to_arrow(data: Any) -> pa.Table:
    """Spark 3.5 has no `toArrow`, and pandas would turn ints with a null among them into floats."""
    if isinstance(data, pa.Table):
        return data

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield pa.RecordBatch.from_pydict({"batch": [bytes(sink.getvalue())]})

    batches = [deserialize(bytes(row.batch)) for row in data.mapInArrow(pack, "batch binary").collect()]
    return pa.Table.from_batches(batches) if batches else arrow_schema(data).empty_table()


def from_arrow(table: pa.Table, session: Any = None) -> Any:
    rows = [(serialize(batch),) for batch in slices(table)]
    return unpacked((session or active_session()).createDataFrame(rows, "batch binary"), table.schema)


def unpacked(frame: Any, schema: pa.Schema) -> Any:
    """The DataFrame of the batches that are serialized in the one column of `frame`."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for cell in batch.column(0):
                yield pa.ipc.open_stream(cell.as_buffer()).read_next_batch()

    return frame.mapInArrow(unpack, from_arrow_schema(schema, prefer_timestamp_ntz=True))
