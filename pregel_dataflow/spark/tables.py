"""Moves whole tables between this process and Spark, classic or Connect, without leaving Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from pregel_dataflow.spark.mapping import mapped
from pregel_dataflow.spark.session import active_session
from pregel_dataflow.storage.batches import deserialize, serialize, slices, uploads
from pregel_dataflow.storage.tables import arrow_schema, is_connect_frame

UPLOADS = "rows long, batch binary"
_PIECE_BYTES = 1 << 26
"""Connect sends a table over this size apart from its plan. A plan, and a task, may have twice as much."""


def free_checkpoint(frame: Any) -> None:
    """Frees a local checkpoint at once. Through Connect that cannot be asked for, and happens when it is dropped."""
    if not is_connect_frame(frame):
        with suppress(Exception):  # on a Spark with other classes, the garbage collector frees it later
            frame._jdf.queryExecution().logical().rdd().unpersist(False)


def to_arrow(data: Any) -> pa.Table:
    """Collects a DataFrame as an Arrow table. Spark 3.5 has no `toArrow`, and pandas makes floats of nullable ints."""
    if isinstance(data, pa.Table):
        return data

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.RecordBatch.from_pydict({"batch": [serialize(batch)]})

    batches = [deserialize(bytes(row.batch)) for row in mapped(data, pack, "batch binary").collect()]
    return pa.Table.from_batches(batches) if batches else arrow_schema(data).empty_table()


def from_arrow(table: pa.Table, session: Any = None) -> Any:
    return unpacked(uploaded(table, session or active_session()).select("batch"), table.schema)


def uploaded(table: pa.Table, session: Any) -> Any:
    """Returns a DataFrame of the table's serialized batches, with the number of rows in each."""
    counts = map(len, slices(table))
    pieces = ([(next(counts), cell) for cell in cells] for cells in uploads(table, _PIECE_BYTES))
    return reduce(lambda a, b: a.union(b), (session.createDataFrame(rows, UPLOADS) for rows in pieces))


def unpacked(frame: Any, schema: pa.Schema) -> Any:
    """Returns a DataFrame of the batches that are serialized in the one column of `frame`."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for cell in batch.column(0):
                yield pa.ipc.open_stream(cell.as_buffer()).read_next_batch()

    return mapped(frame, unpack, from_arrow_schema(schema, prefer_timestamp_ntz=True))
