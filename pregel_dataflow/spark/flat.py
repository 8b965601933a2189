"""Has the JVM itself read batches of numbers and text. `mapInArrow` would start a second set of Python workers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

import pyarrow as pa

from pregel_dataflow.spark.assumptions import assuming
from pregel_dataflow.storage.batches import slices

MOST_BYTES = 1 << 26
"""The JVM keeps all batches of a task in direct memory until that ends. So an executor reads only so much at once."""
_LAYOUTS = {kind: kind for kind in (pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string())}
_LAYOUTS[pa.large_string()] = pa.string()
"""The Arrow type that the JVM expects for each of ours. A cell carries no schema, so it must have that layout."""
_READER = "org.apache.spark.sql.api.r.SQLUtils"
_OTHER_LAYOUTS = "spark.sql.execution.arrow.useLargeVarTypes"


def schema_for(session: Any, schema: pa.Schema) -> pa.Schema | None:
    """Returns the schema of the cells, or None if the JVM cannot read this table directly."""
    if not _LAYOUTS.keys() >= set(schema.types) or session.conf.get(_OTHER_LAYOUTS, "false").lower() != "false":
        return None
    return pa.schema([field.with_type(_LAYOUTS[field.type]) for field in schema])


def cells(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[bytes]:
    for part in slices(pa.Table.from_batches([batch])):
        # Offsets that count from the start of the whole column may not fit 32 bits.
        columns = [pa.concat_arrays([column]) for column in part.columns]
        yield pa.RecordBatch.from_arrays(columns, schema=schema).serialize().to_pybytes()


def frame_of(session: Any, rdd: Any, schema: pa.Schema) -> Any:
    """Returns a DataFrame from a Java RDD of cells, or None if this Spark lacks the reader, which is SparkR's."""
    from pyspark.sql import DataFrame
    from pyspark.sql.pandas.types import from_arrow_schema

    def read() -> Any:
        columns = session._jsparkSession.parseDataType(from_arrow_schema(schema).json())
        reader = reduce(getattr, _READER.split("."), session._jvm)
        return DataFrame(reader.toDataFrame(rdd, columns, session._jsparkSession), session)

    return assuming(session, "Arrow readers", "results reach it more slowly, through Python", read)
