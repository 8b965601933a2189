"""PageRank, with the starting ranks and the scale that GraphFrames has from GraphX."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pregel_dataflow import toolkit
from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._programs import ParallelRanks, Ranks, RanksUntilSettled, StaticRanks
from pregel_dataflow.graphframes._tables import nullable, require_count, struct_of, with_both_ends_in


def page_rank(loaded: Loaded, reset: float, source: Any, iterations: int | None, tolerance: float | None) -> DataFrame:
    if (iterations is None) == (tolerance is None):
        raise AssertionError("give exactly one of maxIter and tol")  # GraphFrames raises this kind
    if tolerance is not None and not tolerance >= 0:
        raise GraphError(f"tol must not be negative, but is {tolerance!r}")
    start = _chance(reset), frozenset(_sources(loaded, [] if source is None else [source]))
    program: Ranks
    if tolerance is None:
        program = StaticRanks(*start, require_count("maxIter", iterations))
    else:
        program = RanksUntilSettled(*start, float(tolerance))
    result = loaded.run(program, graph := loaded.as_in_graphx)
    scale = (graph.num_vertices if source is None else 1) * _inverse(loaded, source, result.aggregated["total"])
    return loaded.beside_vertices(loaded.frame_of(result), {"pagerank": nullable(F.col("value") * scale)})


def parallel_page_rank(
    loaded: Loaded, reset: float, sources: Sequence[Any] | None, iterations: int | None
) -> DataFrame:
    from pyspark.ml.functions import array_to_vector

    if not sources or iterations is None:
        raise AssertionError("give both sourceIds and maxIter")  # GraphFrames raises this kind
    ids = tuple(_sources(loaded, sources))
    program = ParallelRanks(_chance(reset), ids, len(ids), require_count("maxIter", iterations))
    result = loaded.run(program, loaded.as_in_graphx)
    totals = result.aggregated["total"] if result.stats.graph.vertices else [0.0] * len(sources)
    scales = F.array(*(F.lit(_inverse(loaded, id, float(total))) for id, total in zip(sources, totals, strict=True)))
    ranks = array_to_vector(F.zip_with("value", scales, lambda rank, scale: rank * scale))
    return loaded.beside_vertices(loaded.frame_of(result), {"pageranks": nullable(ranks)})


def weighted_edges(loaded: Loaded) -> DataFrame:
    """Returns the edges, each with the share of its source's rank that it carries. Nothing is computed until used."""
    edges = loaded.edges.dropna(subset=["src", "dst"])
    edges = edges if loaded.has_int_ids else with_both_ends_in(loaded.vertices, edges)
    weights = edges.groupBy(F.col("src").alias("_source")).agg((1 / F.count("*")).alias("weight"))
    nested = edges.select(struct_of(edges.columns).alias("_edge"))
    return nested.join(weights, F.col("_edge.src") == F.col("_source")).select("_edge.*", "weight")


def _chance(reset: float) -> float:
    if not 0 <= reset <= 1:
        raise GraphError(f"resetProbability must be between 0 and 1, not {reset!r}")
    return float(reset)


def _sources(loaded: Loaded, ids: Sequence[Any]) -> list[Any]:
    return [toolkit.as_id("the source", id, loaded.whole) for id in loaded.engine_ids(ids)] if ids else []


def _inverse(loaded: Loaded, source: Any, total: float) -> float:
    """Returns what scales ranks of this total to 1. GraphFrames gives NaN for an int source that is no vertex."""
    if not total and source is not None and not loaded.has_int_ids:
        raise GraphError(f"the source {source!r} is not a vertex of the graph")
    return 1 / total if total else math.nan
