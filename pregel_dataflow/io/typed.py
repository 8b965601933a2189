"""Reads Parquet files and Spark's tables, whose columns have types already."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet

from pregel_dataflow.blocks.tables import arrow_schema, spark_column
from pregel_dataflow.errors import GraphError
from pregel_dataflow.io.cells import is_among
from pregel_dataflow.io.columns import Columns, choose
from pregel_dataflow.io.options import ReadOptions
from pregel_dataflow.io.places import spark_cause
from pregel_dataflow.model.inference import is_text
from pregel_dataflow.spark.mapping import mapped
from pregel_dataflow.spark.shipping import shipped

_ALIKE_IN_SPARK = (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.large_string(), pa.bool_())


@dataclass(frozen=True)
class TypedInput:
    data: Any
    columns: Columns
    format: str


def of_frame(frame: Any, format: str, role: str, options: ReadOptions) -> TypedInput:
    columns = choose(frame.columns, role, options)
    return TypedInput(frame.select(*map(spark_column, columns.used)), columns, format)


def local_parquet(
    path: str | None, files: list[str], role: str, options: ReadOptions, session: Any, urls: list[str] | None
) -> TypedInput:
    """With `urls`, Spark reads the rows. It is told the schema, which saves it a job."""
    base = os.path.expanduser(path) if path and os.path.isdir(os.path.expanduser(path)) else None
    files = [file for file in files if os.path.getsize(file)] or files
    try:
        dataset = pyarrow.dataset.dataset(files, partitioning="hive" if base else None, partition_base_dir=base)
        columns = choose(dataset.schema.names, role, options)
        schema = pa.schema([dataset.schema.field(name) for name in columns.used])
        stored = set(pyarrow.parquet.read_schema(files[0]).names) >= set(schema.names)
        if not urls or not stored or not all(arrow in _ALIKE_IN_SPARK for arrow in schema.types):
            return TypedInput(dataset.to_table(schema.names), columns, "Parquet")
    except (pa.ArrowException, OSError) as error:
        raise GraphError(f"it is not readable as Parquet: {error}") from None
    from pyspark.sql.pandas.types import from_arrow_schema

    return TypedInput(session.read.schema(from_arrow_schema(schema)).parquet(*urls), columns, "Parquet")


def spark_table(session: Any, name: str, role: str, options: ReadOptions) -> TypedInput:
    try:
        frame = session.table(name)
        frame.columns  # noqa: B018  Connect looks the table up only now
    except Exception as error:
        raise GraphError(spark_cause(error)) from error
    return of_frame(frame, "Spark table", role, options)


def schema_of(data: Any) -> pa.Schema:
    if isinstance(data, pa.Table):
        return data.schema

    return arrow_schema(data)


def id_type_of(schema: pa.Schema, names: list[str]) -> type:
    types = [getattr(arrow := schema.field(name).type, "value_type", arrow) for name in names]
    return str if any(map(is_text, types)) else int


def without(data: Any, ids: Sequence[str], names: list[str]) -> Any:
    """Less the rows that have one of these ids in one of the named columns. A null counts as empty text."""
    for name in names:
        if isinstance(data, pa.Table):
            data = data.filter(pc.invert(is_among(data[name], ids)))
        else:
            from pyspark.sql import functions as sql

            data = data.where(~sql.coalesce(spark_column(name).cast("string"), sql.lit("")).isin(*ids))
    return data


def with_id_type(data: Any, names: list[str], id_type: type) -> Any:
    """Arrow casts on Spark too, since it refuses what Spark's cast would round or make null."""
    schema, arrow = schema_of(data), pa.int64() if id_type is int else pa.string()
    wanted = pa.schema([(field.name, arrow if field.name in names else field.type) for field in schema])
    if wanted.types == schema.types:
        return data
    if isinstance(data, pa.Table):
        return _cast(data, wanted)
    from pyspark.sql.pandas.types import from_arrow_schema

    return mapped(data, shipped(partial(_cast_batches, wanted)), from_arrow_schema(wanted))


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return table.cast(schema)
    except pa.ArrowException as error:
        raise GraphError(f"the ids cannot take the type that --id-type asks for: {error}") from None


def _cast_batches(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from _cast(pa.Table.from_batches([batch]), schema).to_batches()
