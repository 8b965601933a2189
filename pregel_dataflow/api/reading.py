"""Makes a graph from files or Spark's tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.io.options import ReadOptions
from pregel_dataflow.io.places import needs_spark
from pregel_dataflow.io.reading import Paths, Reading, for_spark, path_list, read
from pregel_dataflow.spark.session import active_session, under_spark_submit
from pregel_dataflow.spark.tables import from_arrow

Column: TypeAlias = str | int


def read_graph(
    path: Paths | None,
    vertices: Paths | None = None,
    *,
    src: Column | None = None,
    dst: Column | None = None,
    id: Column | None = None,
    edge_value: Column | Sequence[Column] | None = None,
    vertex_value: Column | Sequence[Column] | None = None,
    directed: bool | None = None,
    id_type: type | str | None = None,
    null_ids: Sequence[str] | None = None,
    format: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    comments: bool | None = None,
    decimal_comma: bool = False,
    verbatim: bool = False,
    encoding: str = "utf-8",
    partitions: int | None = None,
    partitioner: Callable[[Any], int] | None = None,
    spark: Any = None,
) -> Graph:
    """A graph from CSV, TSV, an edge list, Matrix Market, DIMACS, JSON Lines, Parquet or a Spark table.

    `path` and `vertices` are each a file, a folder, a glob, a URL that Spark can read, a list of those,
    or "table:NAME".
    With a SparkSession as `spark`, or with a URL or a table, the graph is on Spark; otherwise it is local.
    If `path` is None there are no edges, and a vertex's first value is read as the id of its parent.

    An option that is None is left to the file. What the file leaves in doubt raises a GraphError that names the
    flag of the `pregel` command that settles it; the keyword here has the same name.

    src, dst, id, edge_value, vertex_value: columns, by name or by number from 1. Otherwise as for `Graph`.
    id_type: int or str. By default the ids of a text file are ints only if all are written as ints are.
    null_ids: rows with one of these ids are dropped; "" stands for an empty cell or a null. An empty list says that
        ids like NA are meant.
    format: "csv" (any delimited text), "mtx", "dimacs", "jsonl" or "parquet".
    header, skip_lines: whether the edges' first row names the columns, and how many lines to ignore before.
    comments: whether lines that begin with # or % are comments.
    verbatim: keep a ' before text that a spreadsheet would evaluate.
    """
    given = locals()
    options = ReadOptions(**{field.name: given[field.name] for field in dataclasses.fields(ReadOptions)})
    paths = path_list(path), path_list(vertices)
    wanted = under_spark_submit() or any(map(needs_spark, paths[0] + paths[1]))
    session = spark or (active_session() if wanted else None)
    reading = read(paths[0] or None, paths[1] or None, options, session)
    if spark and isinstance(reading.edges.data, pa.Table):  # so that runner="auto" means this session
        edges = dataclasses.replace(reading.edges, data=from_arrow(for_spark(reading.edges.data), spark))
        reading = dataclasses.replace(reading, edges=edges)
    return graph_of(reading, partitions, partitioner)


def graph_of(reading: Reading, partitions: int | None = None, partitioner: Callable[[Any], int] | None = None) -> Graph:
    (src, dst), vertices = reading.edges.columns.id_names, reading.vertices
    graph = Graph(
        reading.edges.data,
        vertices.data if vertices else None,
        src=src,
        dst=dst,
        id=vertices.columns.id_names[0] if vertices else "id",
        edge_value=reading.edges.columns.value,
        vertex_value=vertices.columns.value if vertices else None,
        directed=reading.directed,
        partitions=partitions,
        partitioner=partitioner,
    )
    graph._note_doubts(reading.weight_doubt, vertices.columns.unused if vertices else (), reading.edge_value)
    return graph
