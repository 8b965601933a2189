"""Every method of a GraphFrame, on seeded multigraphs, and what it takes for our answer to equal GraphFrames'.

`python tests/drop_in/calls.py` asks the real GraphFrames, and rewrites the answers that are recorded beside this file.
"""

import json
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from pyspark.sql import functions as F
from pyspark.storagelevel import StorageLevel

from pregel_dataflow.graphframes.graphframe import AggregateNeighbors as AN
from pregel_dataflow.graphframes.lib import AggregateMessages as AM
from pregel_dataflow.graphframes.lib import Pregel

JARS = Path(__file__).parents[2] / "build" / "jars" / "graphframes"
RECORDED = ["int", "string"]
CHECKPOINTS = tempfile.TemporaryDirectory()
LOCAL = {"use_local_checkpoints": True}


class Example:
    """A graph with loops, parallel and dangling edges, an isolated vertex and nulls in its properties.

    With `is_clean` it has only ids, and every edge joins two vertices. With `has_null_ids`, some ids are null.
    """

    def __init__(self, kind, seed=0, is_clean=False, has_null_ids=False):
        self.kind, self.is_clean, draws = kind, is_clean, random.Random(seed)
        ids = [self.id(n) for n in range(14)]
        pairs = [(0, 1), (0, 1), (1, 2), (2, 0), (3, 3), (9, 10), (10, 9)]
        pairs += [(draws.randrange(9), draws.randrange(9)) for _ in range(13)]
        pairs += [] if is_clean else [(2, 12), (12, 9), (13, 4), (12, 1)]
        self.vertices = [(ids[n], None if n == 5 else n % 4, f"n{n}") for n in range(12)]
        self.edges = [(ids[a], ids[b], draws.choice([1.0, 2.0, 4.0]), draws.choice(["x", "y", None])) for a, b in pairs]
        if has_null_ids:
            self.vertices.append((None, 1, "nobody"))
            self.edges += [(None, ids[1], 1.0, "x"), (ids[2], None, 1.0, "y")]

    def id(self, n):
        number = n * 37 % 50 - 7
        return f"v{number}" if self.kind == "string" else number

    def frames(self, spark):
        vertices = spark.createDataFrame(self.vertices, f"id {self.kind}, age int, name string").coalesce(1)
        edges = spark.createDataFrame(self.edges, f"src {self.kind}, dst {self.kind}, km double, tag string")
        return (vertices.select("id") if self.is_clean else vertices), edges.coalesce(1)


def farthest(g, uses_dst=False):
    """Passes on the greatest distance so far, with every option that decides when a vertex sends."""
    offer, news = Pregel.src("far") + Pregel.edge("km"), F.coalesce(Pregel.msg() > F.col("far"), F.lit(False))
    return (
        g.pregel.withVertexColumn("far", F.lit(0.0), F.greatest(Pregel.msg(), F.col("far")))
        .sendMsgToDst(F.when(offer < 7, offer))
        .sendMsgToSrc(F.when(Pregel.dst("far") > 5, Pregel.dst("far")) if uses_dst else F.when(offer == 4, 1))
        .required_edge_columns("km")
        .aggMsgs(F.max(Pregel.msg()))
        .setInitialActiveVertexExpression(F.col("age") < 2)
        .setUpdateActiveVertexExpression(news)
        .setSkipMessagesFromNonActiveVertices(True)
        .setUseLocalCheckpoints(True)
        .setMaxIter(4)
    )


def sums(g):
    total = g.pregel.withVertexColumn("total", F.lit(1), F.coalesce(Pregel.msg(), F.lit(0)) + 1)
    return total.sendMsgToDst(Pregel.src("total")).aggMsgs(F.sum(Pregel.msg())).setUseLocalCheckpoints(True)


def walks(g, **more):
    updates = [F.col("km") + AN.edge_attr("km"), F.concat("names", AN.dst_attr("name"))]
    return g.aggregate_neighbors(
        F.col("age") == 0, ["km", "names"], [F.lit(0.0), F.col("name")], updates, **more, **LOCAL
    )


def reach(g):
    sketches = g.hyper_anf(3, edge_filter=F.col("km") < 4, **LOCAL)
    return sketches.select("id", *(F.hll_sketch_estimate(name).alias(name) for name in sketches.columns[1:]))


MOTIFS = [
    "(a)",
    "(a)-[e]->(b)",
    "(a)-[e]->(a)",
    "(a)-[]->(b); (b)-[f]->(c); (c)-[]->(a)",
    "()-[e]->(b); (c)",
    "(1)<-[e]-(2)",
    "(a)-[]->(b); !(b)-[]->(a)",
    "(a)-[e]->(); !(b)-[]->(a)",
    "(a); !(a)-[]->()",
    "(a)-[e]-(b)",
    "(a)-[e]-(b); (b)-[f]->(c)",
    "(a)<-[e]->(b)",
    "(a)-[e*2]->(b)",
    "(a)<-[*3]-(b)",
    "(a)-[e*1..2]->(b)",
    "(a)-[*2]-(b)",
    "",
]
CALLS = {
    "triplets": lambda g, id: g.triplets,
    "degrees": lambda g, id: g.degrees.join(g.inDegrees, "id").join(g.outDegrees, "id"),
    "type_degree": lambda g, id: g.type_degree("tag", ["x", "y"]),
    "filterVertices": lambda g, id: g.filterVertices("age > 0").edges,
    "dropIsolatedVertices": lambda g, id: g.filterEdges(F.col("km") > 2).dropIsolatedVertices().vertices,
    "as_undirected": lambda g, id: g.as_undirected().edges,
    "as_reversed": lambda g, id: g.as_reversed().triplets,
    **{f"find {motif}": lambda g, id, motif=motif: g.find(motif) for motif in MOTIFS},
    "bfs": lambda g, id: g.bfs("name = 'n1'", "name IN ('n4', 'n7', 'n9')"),
    "bfs along some edges": lambda g, id: g.bfs("name = 'n0'", "name = 'n2'", "km > 0", 3),
    "bfs at once": lambda g, id: g.bfs("age < 2", "age > 0"),
    "bfs in vain": lambda g, id: g.bfs("name = 'n0'", "name = 'n9'", maxPathLength=3),
    "all_paths": lambda g, id: g.all_paths("name = 'n0'", "age = 0", max_path_length=4, **LOCAL),
    "all_paths undirected": lambda g, id: g.all_paths("age = 1", "age = 2", "km < 4", 3, False, **LOCAL),
    "aggregate_neighbors to targets": lambda g, id: walks(g, target_condition=AN.dst_attr("age") == 2),
    "aggregate_neighbors to a stop": lambda g, id: walks(
        g, stopping_condition=F.col("km") > 1, edge_filter=AN.edge_attr("km") > 1, remove_loops=True
    ),
    "hyper_anf": lambda g, id: reach(g),
    "aggregateMessages": lambda g, id: g.aggregateMessages(
        [F.sum(AM.msg).alias("sum")], [AM.dst["age"]], ["src.age * edge.km"]
    ),
    "aggregateMessages of several parts": lambda g, id: g.aggregateMessages(
        ["max(MSG.km + MSG.age)"], sendToDst=[AM.edge["km"].alias("km"), AM.src["age"].alias("age")]
    ),
    "pregel": lambda g, id: sums(g).setMaxIter(3).run(),
    "pregel until no vertex is active": lambda g, id: farthest(g).setStopIfAllNonActiveVertices(True).run(),
    "pregel until no message": lambda g, id: farthest(g, uses_dst=True).setEarlyStopping(True).run(),
    **{
        f"connectedComponents {name}": lambda g, id, name=name: g.connectedComponents(name, **LOCAL)
        for name in ("two_phase", "graphx", "randomized_contraction")
    },
    "connectedComponents by ids": lambda g, id: g.connectedComponents(useLabelsAsComponents=True, **LOCAL),
    "stronglyConnectedComponents": lambda g, id: g.stronglyConnectedComponents(20),
    "pageRank": lambda g, id: g.pageRank(0.2, maxIter=4).vertices,
    "pageRank's edges": lambda g, id: g.pageRank(maxIter=1).edges.distinct(),
    "pageRank to a tolerance": lambda g, id: g.pageRank(tol=0.02).vertices,
    "pageRank from a source": lambda g, id: g.pageRank(sourceId=id(1), maxIter=3).vertices,
    "pageRank from a source to a tolerance": lambda g, id: g.pageRank(sourceId=id(1), tol=0.05).vertices,
    "parallelPersonalizedPageRank": lambda g, id: g.parallelPersonalizedPageRank(0.3, [id(2), id(0)], 4).vertices,
    "shortestPaths": lambda g, id: g.shortestPaths([id(0), id(9)]),
    "shortestPaths undirected": lambda g, id: g.shortestPaths([id(4)], is_directed=False),
    "shortestPaths graphframes": lambda g, id: g.shortestPaths([id(0), id(9), id(30)], "graphframes", **LOCAL),
    "labelPropagation": lambda g, id: g.labelPropagation(1),
    "labelPropagation graphframes": lambda g, id: g.labelPropagation(3, "graphframes", **LOCAL),
    "neighborhood_aware_cdlp": lambda g, id: g.neighborhood_aware_cdlp(3, **LOCAL),
    "neighborhood_aware_cdlp undirected": lambda g, id: g.neighborhood_aware_cdlp(
        2, 1.0, True, "name", is_directed=False, **LOCAL
    ),
    "triangleCount": lambda g, id: g.triangleCount(StorageLevel.MEMORY_ONLY),
    "triangleCount approx": lambda g, id: g.triangleCount(StorageLevel.MEMORY_ONLY, "approx"),
    "k_core": lambda g, id: g.k_core(**LOCAL),
    "maximal_independent_set": lambda g, id: g.maximal_independent_set(checkpoint_interval=1, **LOCAL),
    "detectingCycles": lambda g, id: g.detectingCycles(**LOCAL),
    "powerIterationClustering": lambda g, id: g.powerIterationClustering(2, 5, "km"),
}


ALGORITHMS = list(CALLS)[list(CALLS).index("connectedComponents two_phase") :]
"""These run on the engine, and the other calls are Spark's queries."""


def calls_for(kind):
    """GraphFrames' own label propagation fails on string ids."""
    return [name for name in CALLS if (name, kind) != ("labelPropagation graphframes", "string")]


def answer(name, graph, example):
    """Returns a call's schema and rows, as JSON holds them."""
    frame = CALLS[name](graph, example.id)
    return {"schema": frame.schema.jsonValue(), "rows": sorted(map(plain, frame.collect()), key=json.dumps)}


def plain(value):
    if isinstance(value, dict):
        return sorted(map(plain, value.items()))
    if isinstance(value, list | tuple) or hasattr(value, "toArray"):
        return [plain(item) for item in (value.toArray().tolist() if hasattr(value, "toArray") else value)]
    return round(value, 9) if isinstance(value, float) else value


def described(kind, with_nulls):
    """Returns a type as text. Metadata is left out."""
    if isinstance(kind, str):
        return kind

    def part(inner, may_be_null):
        return described(inner, with_nulls) + "!" * (with_nulls and not may_be_null)

    if kind["type"] == "struct":
        return "<" + ", ".join(f"{x['name']}: {part(x['type'], x['nullable'])}" for x in kind["fields"]) + ">"
    if kind["type"] == "map":
        return f"map<{part(kind['keyType'], True)}, {part(kind['valueType'], kind['valueContainsNull'])}>"
    return f"array<{part(kind['elementType'], kind['containsNull'])}>" if kind["type"] == "array" else kind["pyClass"]


def assert_same(name, example, ours, theirs, with_nulls=True):
    """`theirs` has its schema as `described` gives it. Without `with_nulls`, any column may allow nulls."""
    expected = theirs["schema"] if with_nulls else theirs["schema"].replace("!", "")
    assert (schema := described(ours["schema"], with_nulls)) == expected, (schema, expected)
    ours, theirs = ours["rows"], theirs["rows"]
    if name == "maximal_independent_set":
        return assert_maximal_and_independent({id for (id,) in ours}, example)
    if name == "shortestPaths graphframes":  # the second column shows only when their search has last met a vertex
        ours, theirs = ([[id, distances] for id, _, distances in rows] for rows in (ours, theirs))
    if name in ("labelPropagation", "powerIterationClustering"):  # ties and starting points are arbitrary
        assert [row[:-1] for row in ours] == [row[:-1] for row in theirs]
        return name == "labelPropagation" and example.kind != "string" and assert_commonest(ours, example)
    if "onnectedComponents" in name and (example.kind == "string" or "randomized" in name) and "by ids" not in name:
        ours, theirs = with_labels_by_position(ours), with_labels_by_position(theirs)
    assert Counter(map(json.dumps, ours)) == Counter(map(json.dumps, theirs)) or flat(ours) == pytest.approx(
        flat(theirs)
    )


def flat(value):
    return [item for part in value for item in flat(part)] if isinstance(value, list) else [value]


def with_labels_by_position(rows):
    labels = [row[-1] for row in rows]
    return [[*row[:-1], labels.index(row[-1])] for row in rows]


def assert_maximal_and_independent(members, example):
    ids = {id for id, *_ in example.vertices} - {None}
    pairs = {(a, b) for a, b, *_ in example.edges if a != b and {a, b} <= ids}
    assert not any({a, b} <= members for a, b in pairs)
    assert members | {b for a, b in pairs if a in members} | {a for a, b in pairs if b in members} == ids


def assert_commonest(rows, example):
    votes = defaultdict(Counter)
    for a, b, *_ in example.edges:
        votes[a][b] += 1
        votes[b][a] += 1
    for id, *_, label in rows:
        assert votes[id][label] == max(votes[id].values()) if id in votes else label == id


def their_class(spark):
    """Adds GraphFrames' JARs to a running session."""
    from graphframes import GraphFrame

    jars = sorted(JARS.glob("*.jar"))
    assert jars, "run `make jars` first"
    for jar in jars:
        spark._jvm.Thread.currentThread().getContextClassLoader().addURL(spark._jvm.java.net.URL(jar.as_uri()))
    return GraphFrame


def their_answer(name, spark, example):
    spark.sparkContext.setCheckpointDir(CHECKPOINTS.name)
    frames = [frame.localCheckpoint() for frame in example.frames(spark)]
    try:
        found = answer(name, graph := their_class(spark)(*frames), example)
        if name == "parallelPersonalizedPageRank":  # it loses rank, so its sources are taken one by one
            ranks = [graph.pageRank(0.3, example.id(n), 4).vertices.select("id", "pagerank").collect() for n in (2, 0)]
            found["rows"] = [[*row[:-1], plain([dict(each)[row[0]] for each in ranks])] for row in found["rows"]]
    finally:
        spark.catalog.clearCache()  # GraphFrames leaves much there
    return found | {"schema": described(found["schema"], True)}


def recorded(kind):
    lines = map(json.loads, Path(__file__).with_name(f"{kind}_answers.jsonl").read_text().splitlines())
    return {line["call"]: line for line in lines}


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "6g", "spark.sql.shuffle.partitions": "1", "spark.ui.enabled": "false"}
    settings |= dict.fromkeys(("spark.driver.bindAddress", "spark.driver.host"), "127.0.0.1")
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for kind in RECORDED:
        lines = [{"call": name, **their_answer(name, session, Example(kind))} for name in calls_for(kind)]
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        Path(__file__).with_name(f"{kind}_answers.jsonl").write_text(text)
