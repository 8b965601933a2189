"""Components, paths and cohesion, in GraphFrames' columns. `_` takes the options that only tune their engine."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from pregel_dataflow import algorithms, toolkit
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._programs import CoresOfMultigraph, TrianglesByOrder
from pregel_dataflow.graphframes._tables import ACTIVE, nullable, require_choice, require_count


def connected_components(loaded: Loaded, algorithm: str, useLabelsAsComponents: bool, **_: Any) -> DataFrame:
    algorithm = require_choice("algorithm", algorithm, "graphframes", "two_phase", "randomized_contraction", "graphx")
    found = loaded.frame_of(algorithms.connected_components(loaded.as_in_graphx, **loaded.options))
    if useLabelsAsComponents and not loaded.has_int_ids and algorithm != "graphx":
        component = loaded.as_id(F.col("value"))
    else:
        component = loaded.as_number(found, "value")
    only_ids = algorithm == "randomized_contraction"
    columns = {"component": component if only_ids and not loaded.has_int_ids else nullable(component)}
    return loaded.beside_vertices(found, columns, only_ids=only_ids, keeps_null_ids=loaded.has_int_ids)


def strongly_connected_components(loaded: Loaded, maxIter: int) -> DataFrame:
    require_count("maxIter", maxIter)
    result = algorithms.strongly_connected_components(loaded.as_in_graphx, **loaded.options)
    found = loaded.frame_of(result.rename("value"))
    return loaded.beside_vertices(found, {"component": nullable(loaded.as_number(found, "value"))})


def shortest_paths(loaded: Loaded, landmarks: Sequence[Any], algorithm: str, is_directed: bool, **_: Any) -> DataFrame:
    is_graphx = require_choice("algorithm", algorithm, "graphx", "graphframes") == "graphx"
    graph, options = loaded.as_in_graphx if is_graphx else loaded.listed, loaded.options
    ids = {toolkit.as_id("landmarks", id, graph) for id in loaded.engine_ids(landmarks)} if len(landmarks) else set()
    known = set(loaded.run(_checks.RollCall(frozenset(ids)), graph).emitted.to_list()) if ids else set()
    if is_graphx and not loaded.has_int_ids and ids - known:
        raise _checks.unknown("landmarks", min(ids - known), len(ids - known), "")
    key = types.LongType() if is_graphx and loaded.has_int_ids else loaded.id_type
    if known:
        result = algorithms.distances(graph, sorted(known), direction="in" if is_directed else "both", **options)
        found = loaded.frame_of(result.rename("value"))
    else:
        found = loaded.frame_of(graph.vertices).select("id", F.create_map().cast("map<string,int>").alias("value"))
    keys = F.transform_keys("value", lambda id, _: id.cast(key))
    if is_graphx:
        hops = F.transform_values(keys, lambda _, hops: F.coalesce(hops.cast("int"), F.lit(0)))
        return loaded.beside_vertices(found, {"distances": nullable(hops)})
    hops = F.transform_values(keys, lambda _, hops: nullable(hops.cast("int")))
    hops = F.coalesce(hops, F.create_map().cast(types.MapType(key, types.IntegerType())))  # for a null id
    columns = {ACTIVE: F.lit(None).cast("boolean"), "distances": nullable(hops)}
    return loaded.beside_vertices(found, columns, only_ids=True, keeps_null_ids=True)


def triangle_count(loaded: Loaded, algorithm: str, **_: Any) -> DataFrame:
    if require_choice("algorithm", algorithm, "exact", "approx") == "approx":
        found = loaded.frame_of(algorithms.triangle_count(loaded.listed, **loaded.options).rename("value"))
        count = nullable(F.coalesce("value", F.lit(0)))
        return loaded.beside_vertices(found, {"count": count}, only_ids=True, keeps_null_ids=True)
    shares = loaded.frame_of(loaded.run(TrianglesByOrder(False), loaded.listed).emitted)
    sums = shares.groupBy("id").agg(F.sum("triangles").alias("triangles"), F.sum("larger").alias("larger"))
    # GraphFrames directs each edge to its larger id, and leaves the sums for a vertex's out-edges and in-edges behind.
    columns: dict[str, Column] = {}
    for end, total in (("src", F.col("larger")), ("dst", 2 * F.col("triangles") - F.col("larger"))):
        columns |= {end: F.when(total > 0, loaded.as_id(F.col("id"))), f"{end}_triplets": F.when(total > 0, total)}
    columns["count"] = nullable(F.coalesce("triangles", F.lit(0)))
    return loaded.beside_vertices(sums, columns, has_all=False)


def k_core(loaded: Loaded, *_: Any) -> DataFrame:
    found = loaded.frame_of(loaded.run(CoresOfMultigraph(), loaded.whole))
    degree = F.aggregate("support", F.lit(0).cast("long"), lambda total, more: total + more).cast("int")
    columns = {
        "degree": F.when(degree > 0, degree),
        ACTIVE: F.when(degree > 0, False),
        "kcore": nullable(F.coalesce(F.col("core").cast("int"), F.lit(0))),
    }
    return loaded.beside_vertices(found, columns, only_ids=True, keeps_null_ids=True)


def maximal_independent_set(loaded: Loaded, _interval: int, _level: Any, _is_local: bool, seed: int) -> DataFrame:
    result = algorithms.maximal_independent_set(loaded.listed, **loaded.options | {"seed": seed})
    return loaded.frame_of(result.rename("value")).filter("value").select(loaded.as_id(F.col("id")).alias("id"))


def detecting_cycles(loaded: Loaded, *_: Any) -> DataFrame:
    found = loaded.frame_of(algorithms.cycles(loaded.listed, sys.maxsize, **loaded.options).emitted)
    ids = F.transform("cycle", loaded.as_id)
    # Ids that the engine sees as text have another order there.
    first = F.call_function("array_position", ids, F.array_min(ids)).cast("int")  # Spark 3.5's own takes no Column
    return found.select(F.slice(F.concat(ids, ids), first, F.size(ids) + 1).alias("found_cycles"))
