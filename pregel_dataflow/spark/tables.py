"""Moves whole tables between this process and Spark, classic or Connect, without leaving Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pregel_dataflow.blocks.batches import deserialize, serialize, slices
from pregel_dataflow.blocks.tables import arrow_schema
from pregel_dataflow.spark.session import active_session


def to_arrow(data: Any) -> pa.Table:
    """Spark 3.5 has no `toArrow`, and pandas would turn ints with a null among them into floats."""
    if isinstance(data, pa.Table):
        return data

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.RecordBatch.from_pydict({"batch": [serialize(batch)]})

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
