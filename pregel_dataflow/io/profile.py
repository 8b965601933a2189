"""Counts what `pregel info` shows, without building the graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.ids import Array, concat, ranked
from pregel_dataflow.blocks.tables import spark_column
from pregel_dataflow.errors import GraphError
from pregel_dataflow.io.reading import Reading, Source, for_spark
from pregel_dataflow.spark.tables import from_arrow

_LARGEST = 5


@dataclass(frozen=True)
class Profile:
    vertices: int
    edges: int
    self_loops: int
    repeated_edges: int
    isolated_vertices: int
    unlisted_vertices: int
    repeated_vertices: int
    missing_values: int
    largest: dict[str, list[tuple[Any, int]]]
    """Ids with their degrees, by "out-degrees" and "in-degrees", or by "degrees"."""


def profile(reading: Reading, id_type: type) -> Profile:
    data = [source.data for source in (reading.edges, reading.vertices) if source]
    sessions = [frame.sparkSession for frame in data if not isinstance(frame, pa.Table)]
    return _on_spark(reading, sessions[0]) if sessions else _locally(reading, id_type)


def _refuse_nulls(counts: dict[str, int]) -> None:
    if found := ", ".join(f"{count:,} in {name!r}" for name, count in counts.items() if count):
        raise GraphError(f"ids cannot be null, but there are nulls: {found}. Drop or fill those rows")


def _locally(reading: Reading, id_type: type) -> Profile:
    edges, sources = reading.edges.data, filter(None, (reading.edges, reading.vertices))
    columns = [(name, for_spark(source.data)[name]) for source in sources for name in source.columns.id_names]
    _refuse_nulls({name: column.null_count for name, column in columns})
    stored = pa.int64() if id_type is int else pa.large_string()
    ids, ranks = ranked(concat([column.cast(stored).combine_chunks() for _, column in columns]))
    src, dst, listed = np.split(ranks.astype(np.int64), [len(edges), 2 * len(edges)])
    out, into = np.bincount(src, minlength=len(ids)), np.bincount(dst, minlength=len(ids))
    loops = np.bincount(src[src == dst], minlength=len(ids))
    if not reading.directed:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    pairs, distinct = np.sort(src * len(ids) + dst), len(pc.unique(listed))

    def largest(degrees: Array) -> list[tuple[Any, int]]:
        first = np.argsort(-degrees, kind="stable")[:_LARGEST].tolist()
        return [(ids[rank].as_py(), int(degrees[rank])) for rank in first if degrees[rank]]

    degrees = {"out-degrees": out, "in-degrees": into} if reading.directed else {"degrees": out + into - loops}
    value = reading.edges.columns.value
    return Profile(
        vertices=len(ids),
        edges=len(edges),
        self_loops=int(loops.sum()),
        repeated_edges=int(np.count_nonzero(pairs[1:] == pairs[:-1])),
        isolated_vertices=int(np.count_nonzero(out + into == 0)),
        unlisted_vertices=len(ids) - distinct if reading.vertices else 0,
        repeated_vertices=len(listed) - distinct,
        missing_values=edges[value].null_count if isinstance(value, str) else 0,
        largest={name: largest(some) for name, some in degrees.items()},
    )


def _on_spark(reading: Reading, session: Any) -> Profile:
    from pyspark.sql import functions as sql

    def frame(source: Source) -> Any:
        return from_arrow(for_spark(source.data), session) if isinstance(source.data, pa.Table) else source.data

    names, value = reading.edges.columns.id_names, reading.edges.columns.value
    src, dst = map(spark_column, names)
    gap = spark_column(value).isNull() if isinstance(value, str) else sql.lit(False)
    edges = frame(reading.edges).select(src.alias("src"), dst.alias("dst"), gap.cast("long").alias("gap"))
    ends = ["src", "dst"] if reading.directed else [sql.least("src", "dst"), sql.greatest("src", "dst")]
    counts = ("count(1)", "count(src)", "count(dst)", "count_if(src = dst)", "sum(gap)")
    rows, sources, targets, loops, gaps, pairs = edges.agg(*map(sql.expr, counts), sql.countDistinct(*ends)).first()
    _refuse_nulls({names[0]: rows - sources, names[1]: rows - targets})

    mentions = edges.selectExpr("inline(array(struct(src, 1, 0, int(src = dst), 0), struct(dst as src, 0, 1, 0, 0)))")
    mentions = mentions.toDF("id", "outs", "ins", "loops", "listed")
    if listed := reading.vertices:
        ids = frame(listed).select(spark_column(listed.columns.id_names[0]).alias("id"))
        mentions = mentions.union(ids.selectExpr("id", "0", "0", "0", "1"))
    vertices = mentions.groupBy("id").agg(*(sql.sum(name).alias(name) for name in mentions.columns[1:]))
    totals = ("count(1)", "count_if(outs + ins = 0)", "count_if(listed > 0)", "sum(listed)")
    nulls = "sum(if(id is null, listed, 0))"
    count, isolated, distinct, listings, nameless = vertices.selectExpr(*totals, nulls).first()
    _refuse_nulls({listed.columns.id_names[0]: nameless} if listed else {})

    def largest(degree: str) -> list[tuple[Any, int]]:
        some = vertices.selectExpr("id", f"{degree} as degree").where("degree > 0")
        return [(row.id, row.degree) for row in some.orderBy(sql.desc("degree"), "id").limit(_LARGEST).collect()]

    degrees = {"out-degrees": "outs", "in-degrees": "ins"} if reading.directed else {"degrees": "outs + ins - loops"}
    return Profile(
        vertices=count,
        edges=rows,
        self_loops=loops,
        repeated_edges=rows - pairs,
        isolated_vertices=isolated,
        unlisted_vertices=count - distinct if listed else 0,
        repeated_vertices=(listings or 0) - distinct,
        missing_values=gaps or 0,
        largest={name: largest(degree) for name, degree in degrees.items()},
    )
