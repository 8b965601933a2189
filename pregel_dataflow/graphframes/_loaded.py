"""Loads a GraphFrame's ids into the engine, once, and brings results back as DataFrames.

An edge is dangling if one of its ends is not among the vertices. GraphFrames follows such edges in some algorithms and
not in others, so there are two graphs: `whole` has them, and `listed` does not.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

import pregel_dataflow as pregel
from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes._storage import Storage
from pregel_dataflow.graphframes._tables import column
from pregel_dataflow.storage.facts import GraphStats
from pregel_dataflow.toolkit.options import place_of

_EDGES_LIKE_COMPILING = 5_000
"""A run on a smaller graph is done interpreted before it would be compiled."""
_AS_TEXT = types.FractionalType, types.DateType, types.BooleanType
"""The engine sees ids of these types as text, which Spark casts back without loss."""

_dropped: list[pregel.Graph] = []
"""The graphs of GraphFrames that are gone. The next load closes them, as a finalizer may run amid a call to Spark."""


class Loaded:
    def __init__(self, vertices: DataFrame, edges: DataFrame, storage: Storage, run_options: Mapping[str, Any]) -> None:
        self.vertices, self.edges, self.storage, self.run_options = vertices, edges, storage, run_options
        self._graphs: dict[str, pregel.Graph] = {}
        self._has_null_ids = False
        weakref.finalize(self, _dropped.extend, self._graphs.values())

    @property
    def id_type(self) -> types.DataType:
        return self.vertices.schema["id"].dataType

    @property
    def has_int_ids(self) -> bool:
        return isinstance(self.id_type, types.IntegralType)

    @property
    def whole(self) -> pregel.Graph:
        if "whole" not in self._graphs:
            while _dropped:
                _dropped.pop().close()
            self._graphs["whole"] = self._load()
        return self._graphs["whole"]

    @property
    def listed(self) -> pregel.Graph:
        if not self._stats.unlisted_vertices:
            return self.whole
        if "listed" not in self._graphs:
            self._graphs["listed"] = self.whole.subgraph(self.for_engine(self.vertices.select("id")).dropna())
        return self._graphs["listed"]

    @property
    def as_in_graphx(self) -> pregel.Graph:
        """GraphFrames gives int ids to GraphX as they are. It numbers others by a join, which drops dangling edges."""
        return self.whole if self.has_int_ids else self.listed

    @property
    def options(self) -> dict[str, Any]:
        return {"compile": self.whole.num_edges > _EDGES_LIKE_COMPILING and "auto", "trace": False, **self.run_options}

    def run(self, program: pregel.Program[Any, Any], graph: pregel.Graph) -> pregel.Result:
        return pregel.run(program, graph, **self.options)

    def close(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close()

    def for_engine(self, frame: DataFrame) -> DataFrame:
        """Returns the frame with its columns `id`, `src` and `dst` in the type that the engine sees."""
        ours, casts = self.id_type, {}
        if not (self.has_int_ids or isinstance(ours, _AS_TEXT) or ours.simpleString() in ("string", "binary")):
            raise GraphError(f"algorithms take no ids of type {ours.simpleString()}. Cast them to strings or to ints")
        for field in (field for field in frame.schema if field.name in ("id", "src", "dst")):
            theirs = field.dataType
            is_alike = theirs == ours or (self.has_int_ids and isinstance(theirs, types.IntegralType))
            if not (is_alike or types.StringType() in (ours, theirs)):
                raise GraphError(
                    f"id is of type {ours.simpleString()}, but {field.name} of {theirs.simpleString()}. Cast either"
                )
            if isinstance(ours, _AS_TEXT):
                casts[field.name] = F.col(field.name).cast(ours).cast("string")
            elif not is_alike:
                casts[field.name] = F.col(field.name).cast(ours)
        return frame.withColumns(casts) if casts else frame

    def engine_ids(self, ids: Sequence[Any]) -> list[Any]:
        """Returns ids that the user has named, as the engine sees them."""
        if any(id is None for id in ids):
            raise GraphError("None is no id of a vertex")
        if not isinstance(self.id_type, _AS_TEXT):
            return list(ids)
        texts = F.array(*(F.lit(id).cast(self.id_type).cast("string") for id in ids))
        return list(self.vertices.sparkSession.range(1).select(texts).collect()[0][0])

    def as_id(self, values: Column) -> Column:
        """Returns the engine's ids in the vertices' own type."""
        return values.cast(self.id_type)

    def frame_of(self, rows: pregel.Rows) -> DataFrame:
        """Returns a DataFrame that stays valid after `close`."""
        frame: DataFrame = rows.to_spark()
        if rows._reference.place.runner == "dataframe" and self.storage.uses_scratch:
            frame = self.storage.stored(frame).data
        return (
            frame if self.has_int_ids or "id" not in frame.columns else frame.withColumn("id", self.as_id(F.col("id")))
        )

    def beside_vertices(
        self,
        found: DataFrame,
        columns: Mapping[str, Column],
        *,
        only_ids: bool = False,
        keeps_null_ids: bool = False,
        has_all: bool = True,
    ) -> DataFrame:
        """Returns each vertex with these columns, which are computed from its row in `found`.

        only_ids: leave out the vertices' other columns.
        keeps_null_ids: keep the vertices without an id. Their rows in `found` are all null.
        has_all: whether `found` has a row for every vertex. If not, the others are like those without an id.
        """
        names = ["id"] if only_ids else self.vertices.columns
        is_one_to_one = not (self._has_null_ids or self._stats.unlisted_vertices or self._stats.repeated_vertices)
        if names == ["id"] and is_one_to_one and has_all:  # this saves a join
            id = self.as_id(F.col("id"))
            id = id if self.vertices.schema["id"].nullable else F.coalesce(id, F.lit("0").cast(self.id_type))
            return found.select(id.alias("id"), *(values.alias(name) for name, values in columns.items()))
        vertices = self.vertices.select(F.struct(*map(column, names)).alias("_vertex"))
        how = "left" if (keeps_null_ids and self._has_null_ids) or not has_all else "inner"
        joined = vertices.join(found, F.col("_vertex.id") == F.col("id"), how)
        return joined.select("_vertex.*", *(values.alias(name) for name, values in columns.items()))

    def as_number(self, found: DataFrame, name: str) -> Column:
        """Returns a long for each label in a column of ids. Different labels get different numbers."""
        if self.has_int_ids:
            return F.col(name).cast("long")
        labels = found.select(name).distinct()
        for seed in itertools.count():
            number = F.shiftrightunsigned(F.xxhash64(F.lit(seed), name), 1)
            if labels.groupBy(number).count().filter("count > 1").isEmpty():
                break
        return number

    @property
    def _stats(self) -> GraphStats:
        return GraphStats.of(self.whole._blocks.facts, True)

    def _load(self) -> pregel.Graph:
        """Tries without a filter for nulls first, since only then can workers read Parquet files themselves."""
        edges, vertices = self.for_engine(self.edges.select("src", "dst")), self.for_engine(self.vertices.select("id"))
        try:
            return self.load(edges, vertices)
        except GraphError as error:
            if "cannot be null" not in str(error):
                raise
        self._has_null_ids = True
        return self.load(edges.dropna(), vertices.dropna())

    def load(self, edges: DataFrame, vertices: DataFrame | None, weight: str | None = None) -> pregel.Graph:
        graph = pregel.Graph(edges, vertices, edge_value=weight or [], vertex_value=[], split_hubs=False)
        graph._load(place_of(graph, self.run_options))
        return graph
