"""Communities, in GraphFrames' columns. `_` takes the options that only tune their engine."""

from __future__ import annotations

from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._programs import DirectedLabels, Labels, NeighborhoodLabels, PowerIteration
from pregel_dataflow.graphframes._tables import (
    ACTIVE,
    column,
    nullable,
    require_choice,
    require_count,
    with_both_ends_in,
)
from pregel_dataflow.storage.ids import Array

_BINS = 1 << 16
"""k-means runs on the driver, on a histogram with this many bins."""
_STARTS, _ROUNDS = 10, 50


def label_propagation(loaded: Loaded, maxIter: int, algorithm: str, **_: Any) -> DataFrame:
    iterations = require_count("maxIter", maxIter)
    if require_choice("algorithm", algorithm, "graphx", "graphframes") == "graphx":
        found = loaded.frame_of(loaded.run(Labels(iterations), loaded.as_in_graphx))
        return loaded.beside_vertices(found, {"label": nullable(loaded.as_number(found, "value"))})
    found = loaded.frame_of(loaded.run(DirectedLabels(iterations), loaded.listed))
    columns = {ACTIVE: F.col("has_changed"), "label": loaded.as_id(F.col("label"))}
    columns = {name: F.when(F.col("has_votes"), values) for name, values in columns.items()}
    return loaded.beside_vertices(found, columns, only_ids=True, keeps_null_ids=True)


def neighborhood_aware_cdlp(
    loaded: Loaded,
    max_iter: int,
    structural_similarity_multiplier: float,
    ignore_direct_links: bool,
    is_directed: bool,
    initial_label_col: str | None,
    **_: Any,
) -> DataFrame:
    weights = 0.0 if ignore_direct_links else 1.0, float(structural_similarity_multiplier)
    program = NeighborhoodLabels[Any](require_count("max_iter", max_iter), *weights, bool(is_directed))
    labels = loaded.vertices.select("id", column(initial_label_col or "id").alias("value")).dropna(subset="id")
    result = loaded.run(program, loaded.whole.with_values(loaded.for_engine(labels)))
    found = loaded.frame_of(result.select("label", "has_changed"))
    label = F.col("label").cast(labels.schema["value"].dataType)
    columns = {ACTIVE: F.when(label.isNotNull(), F.col("has_changed")), "label": nullable(label)}
    return loaded.beside_vertices(found, columns, only_ids=True, keeps_null_ids=True)


def power_iteration_clustering(loaded: Loaded, k: int, iterations: int, weight: str | None) -> DataFrame:
    """Loads a graph of its own, since no other algorithm has weights."""
    k, program = require_count("k", k, least=2), PowerIteration(require_count("maxIter", iterations, least=0))
    edges = loaded.edges if loaded.has_int_ids else with_both_ends_in(loaded.vertices, loaded.edges)
    edges = edges.select("src", "dst", (column(weight) if weight else F.lit(1)).cast("double").alias("weight"))
    edges = loaded.for_engine(edges).filter(F.col("src") != F.col("dst"))
    if not edges.filter("weight IS NULL OR isnan(weight) OR weight < 0 OR weight = double('inf')").isEmpty():
        raise GraphError(f"the weights in {weight} must be finite numbers, and not negative")
    with loaded.load(edges, None, "weight") as graph:
        found = loaded.frame_of(loaded.run(program, graph).select("place").rename("place"))
    [(least, most)] = found.select(F.min("place"), F.max("place")).collect()
    bin = F.floor((F.col("place") - (least or 0.0)) / ((most or 0.0) - (least or 0.0) or 1.0) * _BINS)
    histogram = np.array(sorted(found.groupBy(bin).count().collect()), float).reshape(-1, 2)
    bounds, numbers = _k_means(histogram[:, 0], histogram[:, 1], k)
    at = F.size(F.filter(F.array(*map(F.lit, [*bounds, np.inf])), lambda bound: bound < bin))
    id = F.coalesce(F.col("id").cast("long"), F.lit(0)) if loaded.has_int_ids else F.col("id")
    return found.select(id.alias("id"), F.coalesce(F.array(*map(F.lit, numbers))[at], F.lit(0)).alias("cluster"))


def _k_means(points: Array, counts: Array, k: int) -> tuple[list[float], list[int]]:
    """Clusters points on a line. Returns the bounds between the clusters, and their numbers, from the largest on."""
    if not len(points):
        return [], [0]
    draws, tries = np.random.default_rng(0), []
    for _ in range(_STARTS):
        centers, distances = np.zeros(0), np.full(len(points), float(_BINS) ** 2)
        while len(centers) < k and distances.any():  # k-means++ draws each center far from the earlier ones
            center = draws.choice(points, p=counts * distances / (counts @ distances))
            centers, distances = np.sort([*centers, center]), np.minimum(distances, (points - center) ** 2)
        for _ in range(_ROUNDS):
            bounds = (centers[1:] + centers[:-1]) / 2
            nearest = bounds.searchsorted(points)
            sizes, sums = (np.bincount(nearest, weights, len(centers)) for weights in (counts, counts * points))
            centers = np.where(sizes > 0, sums / np.maximum(sizes, 1), centers)
        numbers = np.argsort(np.argsort(-sizes, kind="stable"))
        tries.append((counts @ (points - centers[nearest]) ** 2, bounds.tolist(), numbers.tolist()))
    return min(tries)[1:]
