"""Searches whose conditions are Spark Columns, as loops of joins. `_` takes the options that only tune their engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._storage import Latest
from pregel_dataflow.graphframes._tables import column, expression, nullable, require_count, struct_of

Condition = Column | str


def bfs(
    loaded: Loaded, fromExpr: Condition, toExpr: Condition, edgeFilter: Condition | None, maxPathLength: int
) -> DataFrame:
    """Finds each vertex's distance to the targets first. Paths are then built only along edges that lead there."""
    most = require_count("maxPathLength", maxPathLength, least=0)
    vertices, edges = loaded.vertices, loaded.edges if edgeFilter is None else loaded.edges.filter(edgeFilter)
    sources, targets = vertices.filter(fromExpr), vertices.filter(toExpr)
    is_source, is_target = expression(fromExpr), expression(toExpr)
    counts = vertices.select(*map(F.count_if, (is_source, is_target, is_source & is_target)))
    [(has_sources, has_targets, has_both)] = counts.collect()
    if has_both:
        return sources.filter(toExpr).select(*(struct_of(vertices.columns).alias(name) for name in ("from", "to")))
    if not (has_sources and has_targets and most):
        return vertices.limit(0)
    near, ends = targets.select("id", F.lit(0).alias("hops")), edges.select("src", "dst")
    first_steps = ends.join(sources.select(F.col("id").alias("src")), "src", "left_semi").select("dst")
    with loaded.storage.cached(first_steps) as first_steps, Latest(loaded.storage) as latest:
        for length in range(1, most + 1):
            layer = near.filter(F.col("hops") == length - 1).select(F.col("id").alias("dst"))
            if not first_steps.join(layer, "dst", "left_semi").isEmpty():
                return _paths(loaded, sources, edges, targets, near, length)
            if length == most or (length > 1 and layer.isEmpty()):
                break
            before = ends.join(layer, "dst", "left_semi").select(F.col("src").alias("id")).distinct()
            new = before.join(near, "id", "left_anti").join(vertices, "id", "left_semi")
            near = latest.store(near.union(new.select("id", F.lit(length))))
        latest.release()
    return vertices.limit(0)


def _paths(
    loaded: Loaded, sources: DataFrame, edges: DataFrame, targets: DataFrame, near: DataFrame, length: int
) -> DataFrame:
    """Returns all paths of the shortest length. `near` has the hops to the targets, for all that are nearer."""
    paths, last = sources.select(struct_of(sources.columns).alias("from")), "from"
    for hop in range(length):
        edge, vertex, ends = f"e{hop}", "to", targets
        if hop + 1 < length:
            layer = near.filter(F.col("hops") == length - hop - 1).select(F.col("id").alias("_near"))
            vertex, ends = f"v{hop + 1}", loaded.vertices.join(layer, F.col("id") == F.col("_near"), "left_semi")
        # Few edges lead to the layer, so joining that first spares a shuffle of all edges.
        steps = edges.select(struct_of(edges.columns).alias(edge))
        steps = steps.join(ends.select(struct_of(ends.columns).alias(vertex)), F.col(edge).dst == F.col(vertex).id)
        paths, last = paths.join(steps, F.col(last).id == F.col(edge).src), vertex
    return paths


def all_paths(
    loaded: Loaded,
    from_expr: Condition,
    to_expr: Condition,
    edge_filter: Condition | None,
    max_path_length: int,
    is_directed: bool,
    **_: Any,
) -> DataFrame:
    most = require_count("max_path_length", max_path_length)
    edges = loaded.edges
    if not is_directed:
        edges = edges.unionByName(edges.withColumns({"src": F.col("dst"), "dst": F.col("src")}))
    edges = (edges if edge_filter is None else edges.filter(edge_filter)).select("src", "dst").distinct()
    marks = expression(from_expr).alias("is_source"), expression(to_expr).alias("is_target")
    found = aggregate_neighbors(
        Loaded(loaded.vertices.select("id", *marks), edges, loaded.storage, {}),
        starting_vertices="is_source",
        max_hops=most,
        accumulator_names=["path"],
        accumulator_inits=[F.array("id")],
        accumulator_updates=[F.concat("path", F.array("dst_id"))],
        stopping_condition=F.array_contains("path", F.col("dst_id")),
        target_condition="dst_attributes.is_target",
    )
    return found.select("path", F.col("hop").alias("len")).distinct()


def aggregate_neighbors(
    loaded: Loaded,
    starting_vertices: Condition,
    max_hops: int,
    accumulator_names: Sequence[str],
    accumulator_inits: Sequence[Condition],
    accumulator_updates: Sequence[Condition],
    stopping_condition: Condition | None,
    target_condition: Condition | None,
    required_vertex_attributes: Sequence[str] | None = None,
    required_edge_attributes: Sequence[str] | None = None,
    edge_filter: Condition | None = None,
    remove_loops: bool = False,
    **_: Any,
) -> DataFrame:
    """The expressions see the columns of `walks` joined with those of `steps`, under GraphFrames' names."""
    most, names = require_count("max_hops", max_hops), list(accumulator_names)
    if not len(names) == len(accumulator_inits) == len(accumulator_updates) > 0:
        raise GraphError("give at least one accumulator, and a name, an initial value and an update for each")
    if stopping_condition is None and target_condition is None:
        raise GraphError("give stopping_condition, target_condition or both")
    stops, arrives = (F.lit(False) if x is None else expression(x) for x in (stopping_condition, target_condition))
    is_result = stops if target_condition is None else arrives

    vertices, edges = loaded.vertices, loaded.edges.filter("src != dst") if remove_loops else loaded.edges
    attributes = struct_of(required_vertex_attributes or vertices.columns)
    steps = edges.select("src", "dst", struct_of(required_edge_attributes or edges.columns).alias("edge_attributes"))
    targets = vertices.select(F.col("id").alias("dst_id"), attributes.alias("dst_attributes"))
    steps = steps.join(targets, F.col("dst") == F.col("dst_id"), "left")

    def named(values: Sequence[Condition]) -> list[Column]:
        return [expression(value).alias(name) for name, value in zip(names, values, strict=True)]

    walks = vertices.filter(starting_vertices).select(
        *named(accumulator_inits),
        attributes.alias("src_attributes"),
        F.col("id").alias("src_id"),
        F.lit(0).alias("hop"),
    )
    results = []
    with loaded.storage.cached(steps) as steps, Latest(loaded.storage) as latest:
        for hop in range(1, most + 1):
            joined = walks.join(steps, F.col("src_id") == F.col("src"))
            longer = (joined if edge_filter is None else joined.filter(edge_filter)).select(
                *named(accumulator_updates),
                F.col("dst_attributes").alias("src_attributes"),
                F.col("dst_id").alias("src_id"),
                F.lit(hop).alias("hop"),
                is_result.alias("_is_result"),
                (~(stops | arrives) & F.lit(hop < most)).alias("_goes_on"),
            )
            longer = latest.store(longer.filter("_is_result OR _goes_on"))
            ended = longer.filter("_is_result").select(*map(column, names), F.col("src_id").alias("id"), "hop")
            results.append(loaded.storage.stored(ended).data)
            walks = longer.filter("_goes_on").drop("_is_result", "_goes_on")
            if walks.isEmpty():
                break
        latest.release()
    found: DataFrame = results.pop()
    for earlier in results:
        found = found.union(earlier)
    return found


def hyper_anf(loaded: Loaded, n_hops: int, lg_nom_entries: int, edge_filter: Condition | None, **_: Any) -> DataFrame:
    """The sketches are Spark's own, since users give them to Spark's functions."""
    edges = (loaded.edges if edge_filter is None else loaded.edges.filter(edge_filter)).select("src", "dst")
    itself, neighbors = (F.hll_sketch_agg(end, lg_nom_entries) for end in ("src", "dst"))
    firsts = nullable(itself).alias("hop_0"), neighbors.alias("hop_1")
    with loaded.storage.cached(edges) as edges, Latest(loaded.storage) as latest:
        sketches = latest.store(edges.groupBy(F.col("src").alias("id")).agg(*firsts))
        for hop in range(2, n_hops + 1):
            beyond = sketches.select(F.col("id").alias("dst"), F.col(f"hop_{hop - 1}").alias("sketch"))
            reached = edges.join(beyond, "dst", "left").groupBy(F.col("src").alias("id"))
            sketches = latest.store(sketches.join(reached.agg(F.hll_union_agg("sketch").alias(f"hop_{hop}")), "id"))
    return sketches
