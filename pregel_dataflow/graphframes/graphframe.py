"""The class that takes the place of GraphFrames' own."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.storagelevel import StorageLevel

from pregel_dataflow.api.options import checked_names
from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes import _ranks, _theirs
from pregel_dataflow.graphframes._backend import Backend
from pregel_dataflow.graphframes._storage import Storage
from pregel_dataflow.graphframes._tables import ends_of, with_both_ends_in
from pregel_dataflow.graphframes._theirs import AggregateNeighbors, RandomWalkEmbeddings
from pregel_dataflow.storage.tables import is_spark_frame

__all__ = ["AggregateNeighbors", "GraphFrame", "RandomWalkEmbeddings"]


class GraphFrame(_theirs.GraphFrame):  # type: ignore[misc]
    """A `graphframes.GraphFrame` that needs no JAR. Its methods are those of GraphFrames 0.12.

    v: the vertices, with a column `id`.
    e: the edges, with the columns `src` and `dst`.
    run_options: those of `pregel.run`, such as `scratch`, for all algorithms on this graph and on those made from it.
    """

    def __init__(self, v: DataFrame, e: DataFrame, **run_options: Any) -> None:
        for role, frame, names in (("Vertex", v, ["id"]), ("Edge", e, ["src", "dst"])):
            if not is_spark_frame(frame):
                raise GraphError(f"a GraphFrame takes Spark DataFrames, not a {type(frame).__name__}")
            for name in (name for name in names if name not in frame.columns):
                raise GraphError(f"{role} column {name} missing from a DataFrame that has {', '.join(frame.columns)}")
        storage = Storage(v.sparkSession, checked_names(run_options).get("scratch"))
        self._impl = Backend(v, e, storage, run_options)

    def _of(self, vertices: DataFrame, edges: DataFrame) -> GraphFrame:
        graph = GraphFrame.__new__(GraphFrame)
        graph._impl = Backend(vertices, edges, self._impl.storage, self._impl.run_options)
        return graph

    def cache(self) -> Self:
        """Caches the vertices and the edges, where the platform allows that."""
        return self.persist(StorageLevel.MEMORY_AND_DISK_DESER)

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Self:
        """Caches the vertices and the edges at this level, where the platform allows that."""
        for frame in (self.vertices, self.edges):
            with suppress(Exception):  # each platform refuses in its own way, and no result depends on it
                frame.persist(storageLevel)
        return self

    def unpersist(self, blocking: bool = False) -> Self:
        """Uncaches the vertices and the edges, and frees the loaded graph. Earlier results stay valid."""
        self._impl.close()
        for frame in (self.vertices, self.edges):
            with suppress(Exception):  # a platform that refuses to cache has nothing to free
                frame.unpersist(blocking)
        return self

    def filterVertices(self, condition: str | Column) -> GraphFrame:
        """The graph of the vertices that pass, and of the edges between them."""
        vertices = self.vertices.filter(condition)
        return self._of(vertices, with_both_ends_in(vertices, self.edges))

    def filterEdges(self, condition: str | Column) -> GraphFrame:
        """The graph of all vertices, and of the edges that pass."""
        return self._of(self.vertices, self.edges.filter(condition))

    def dropIsolatedVertices(self) -> GraphFrame:
        """The graph without the vertices that no edge names."""
        return self._of(self.vertices.join(ends_of(self.edges), "id", "left_semi"), self.edges)

    def as_undirected(self) -> GraphFrame:
        """The graph that has each edge in both directions."""
        return _theirs.rebound(_theirs.GraphFrame.as_undirected, GraphFrame=self._of)(self)  # type: ignore[no-any-return]

    def as_reversed(self) -> GraphFrame:
        """The graph with each edge reversed."""
        return _theirs.rebound(_theirs.GraphFrame.as_reversed, GraphFrame=self._of)(self)  # type: ignore[no-any-return]

    def pageRank(
        self,
        resetProbability: float = 0.15,
        sourceId: Any = None,
        maxIter: int | None = None,
        tol: float | None = None,
    ) -> GraphFrame:
        """The graph with a `pagerank` for each vertex and a `weight` for each edge. Give either `maxIter` or `tol`."""
        ranks = _ranks.page_rank(self._impl, resetProbability, sourceId, maxIter, tol)
        return self._of(ranks, _ranks.weighted_edges(self._impl))

    def parallelPersonalizedPageRank(
        self, resetProbability: float = 0.15, sourceIds: list[Any] | None = None, maxIter: int | None = None
    ) -> GraphFrame:
        """The graph with `pageranks` for each vertex, which is a vector with an entry for each source."""
        ranks = _ranks.parallel_page_rank(self._impl, resetProbability, sourceIds, maxIter)
        return self._of(ranks, _ranks.weighted_edges(self._impl))

    def triangleCount(
        self, storage_level: StorageLevel = StorageLevel.NONE, algorithm: str = "exact", lg_nom_entries: int = 12
    ) -> DataFrame:
        """The vertices with their `count` of triangles. The storage level changes nothing, and may be left out."""
        return super().triangleCount(storage_level, algorithm, lg_nom_entries)  # type: ignore[no-any-return]

    def validate(self, check_vertices: bool = True, intermediate_storage_level: StorageLevel | None = None) -> None:
        """Raises a ValueError if an id is null or repeated or, with `check_vertices`, if an edge names no vertex."""
        [(repeats,)] = self.vertices.select(F.count("*") - F.count_distinct("id")).collect()
        if repeats:
            raise GraphError(f"the graph has {repeats:,} duplicate vertices, or vertices without an id")
        if check_vertices and (
            missing := ends_of(self.edges).distinct().join(self.vertices, "id", "left_anti").count()
        ):
            raise GraphError(
                f"the graph is inconsistent: its edges name {missing:,} ids that are not among the vertices"
            )
