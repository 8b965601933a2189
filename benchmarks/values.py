"""What deriving a graph costs beside loading it, a whole pipeline against GraphFrames, and what mutation costs."""

import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as f

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, load, session
from benchmarks.growth import row
from benchmarks.programs import PageRank
from benchmarks.timing import race, report, timed

ROUNDS = 5
"""Of label propagation, on both sides."""


def deriving(scale, repeats):
    """Each graph is built and counted. The first round is cold, and later ones find their machine code in the cache."""
    spark, data, folder = session(), graphs.rmat(scale), tempfile.TemporaryDirectory()
    graph, (ids, src, dst, _) = load(spark, data.path, partitions=CORES), data.edges
    ranks, saved = pregel.run(PageRank(), graph), f"{folder.name}/graph"
    graph.save(saved)
    least, values = np.median(data.ranks()) * 1.0001, graph.with_values(ranks)
    high = data.ranks() > least
    chosen = ranks.top(int(high.sum()))
    chosen.to_arrow()
    between = np.count_nonzero(high[src] & high[dst])
    works = {
        "load": (lambda: load(spark, data.path, partitions=CORES), data.size),
        "with_values": (lambda: graph.with_values(ranks), data.size),
        "subgraph, by a function of vertices": (lambda: values.subgraph(lambda vertex: vertex.value > least), between),
        "subgraph, by a table": (lambda: graph.subgraph(chosen), between),
        "subgraph, by a function of edges": (
            lambda: graph.subgraph(edges=lambda x: x.source < x.target),
            (src < dst).sum(),
        ),
        "open_graph": (lambda: pregel.open_graph(saved, spark=spark), data.size),
        "reverse": (graph.reverse, data.size),
        "simple": (graph.simple, len(np.unique((src * np.int64(len(ids)) + dst)[src != dst]))),
    }

    def after(name, result):
        derived, edges = result
        assert edges == works[name][1], name
        derived.close()

    def built(make):
        return (derived := make()), derived.num_edges

    seconds = race({name: lambda make=make: built(make) for name, (make, _) in works.items()}, 1 + repeats, after)
    loading = seconds.pop("load")[1:]
    name = "subgraph, by a function of vertices"
    report(f"{name}, first use", "our load", seconds[name][:1], loading[:1])
    for name, times in seconds.items():
        report(name, "our load", times[1:], loading)


def pipeline(scale, repeats):
    """From Parquet to the leaders' names, in one round. Needs `make jars`."""
    spark, data, scratch = session(), graphs.rmat(scale), tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(scratch.name)
    leaders = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "community_leaders.py"))["leaders"]
    people = spark.range(1 << scale).selectExpr("id", "concat('user ', id) name")

    def ours():
        with pregel.Graph(spark.read.parquet(data.path), people, partitions=CORES) as graph:
            return leaders(graph, {"iterations": 20}, {"synchronous": True, "iterations": ROUNDS}).to_arrow()

    (our_seconds, found), (their_seconds, expected) = timed(ours), timed(lambda: _leaders(spark, data, people))
    # The two break ties between labels differently, so only the best of all and their names must agree.
    assert found.sort_by([("rank", "descending")])["name"][:3] == expected.sort_by([("rank", "descending")])["name"][:3]
    report("Component, 3-core, PageRank, communities, top five", "GraphFrames", [our_seconds], [their_seconds])


def _leaders(spark, data, people):
    from graphframes import GraphFrame

    def kept(vertices, edges):
        graph = GraphFrame(vertices.select("id").localCheckpoint(), edges).filterVertices("true")
        return GraphFrame(graph.vertices, graph.edges.localCheckpoint())

    local, edges = {"use_local_checkpoints": True}, spark.read.parquet(data.path).cache()
    labels = GraphFrame(people, edges).connectedComponents("randomized_contraction", broadcastThreshold=-1, **local)
    largest = labels.groupBy("component").count().orderBy(f.desc("count")).first().component
    giant = kept(labels.where(f.col("component") == largest), edges)
    # Its own k_core finds every core number, which takes far longer than peeling for just the third.
    links = giant.edges.where("src != dst").selectExpr("least(src, dst) src", "greatest(src, dst) dst").distinct()
    links, inner, size = links.localCheckpoint(), giant.vertices, None
    while size != (size := inner.count()):
        inner = GraphFrame(inner, links).degrees.where("degree >= 3").select("id").localCheckpoint()
        links = GraphFrame(inner, links).filterVertices("true").edges.localCheckpoint()
    core = kept(inner, giant.edges)
    ranks = core.pageRank(maxIter=20).vertices.selectExpr("id", "pagerank rank")
    communities = core.labelPropagation(ROUNDS)  # Its default, on GraphX: the other kind is far slower at hubs.
    place = f.row_number().over(Window.partitionBy("label").orderBy(f.desc("rank"), "id"))
    return ranks.join(communities, "id").withColumn("place", place).where("place <= 5").join(people, "id").toArrow()


class Linking(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        if vertex.id == 0 and vertex.superstep < 50:
            vertex.request_add_edge(vertex.superstep, 7 * vertex.superstep)
        else:
            vertex.vote_to_halt()


class Pruning(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        for edge in vertex.edges:
            if edge.target % 2:
                vertex.remove_edge(edge.target)
        vertex.vote_to_halt()


def mutation(scale, repeats):
    """On the local runner, with the graph loaded and the program compiled."""

    def measure(work, program, src, dst, edges):
        with pregel.Graph(pa.table({"src": src, "dst": dst})) as graph:
            runs = [timed(lambda: pregel.run(program, graph, compile=True)) for _ in range(1 + repeats)]
            assert len(runs[0][1].edges.to_arrow()) == edges
        row(work, f"{len(src):,}", statistics.median(seconds for seconds, _ in runs[1:]))

    row("Work", "Edges", "Seconds")
    for size in (500_000, 5_000_000):
        ends = np.random.default_rng(0).integers(size // 10, size=(2, size))
        measure("An edge is added in each of 50 supersteps", Linking(), *ends, size + 50)
    for size in (10_000, 60_000, 600_000):
        measure("A hub removes half its edges", Pruning(), np.zeros(size, int), np.arange(1, size + 1), size // 2)
