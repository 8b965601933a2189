"""The same GraphFrames script with either import, from Parquet that is not cached to a written result."""

import shutil
import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel
from pyspark.sql import functions as f

from benchmarks import graphs
from benchmarks.contenders import quiet, session, uncache
from benchmarks.timing import race, report
from pregel_dataflow.graphframes.lib import AggregateMessages as AM
from pregel_dataflow.graphframes.lib import Pregel

LOCAL = {"use_local_checkpoints": True}
COMPONENTS = [{"algorithm": name} for name in ("graphx", "randomized_contraction")]


def vertices_of(data):
    """Each vertex has a property, so that every result must be joined with the vertices."""

    def make():
        edges = pq.read_table(data.path)
        ids = pa.chunked_array([*edges["src"].chunks, *edges["dst"].chunks]).unique()
        return pa.table({"id": ids, "age": np.random.default_rng(0).integers(1000, size=len(ids))})

    return graphs.Dataset(data.path.rpartition("/")[2].removesuffix(".parquet") + "-vertices", make)


def components(g, **settings):
    return g.connectedComponents(broadcastThreshold=-1, **LOCAL, **settings)


def oldest_known(g):
    builder = g.pregel.setMaxIter(10).setUseLocalCheckpoints(True).required_src_columns("oldest")
    builder = builder.withVertexColumn("oldest", f.col("age"), f.greatest(Pregel.msg(), f.col("oldest")))
    return builder.sendMsgToDst(Pregel.src("oldest")).aggMsgs(f.max(Pregel.msg())).run()


def rows_of(table):
    """Returns the sorted columns. Maps become lists of sorted pairs, and a leftover of their Pregel is dropped."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    plain = [field.name for field in table.schema if not pa.types.is_map(field.type)]
    table = table.sort_by([(name, "ascending") for name in plain])
    return {
        name: table[name].to_pandas().to_numpy() if name in plain else [sorted(x) for x in table[name].to_pylist()]
        for name in table.column_names
        if name != "_pregel_is_active"
    }


def same_rows(ours, theirs):
    for name, column in theirs.items():
        if name == "pagerank":
            np.testing.assert_allclose(ours[name], column, rtol=1e-6)
        elif isinstance(column, list):
            assert ours[name] == column
        else:
            np.testing.assert_equal(ours[name], column)


def same_components(ours, theirs):
    same_rows(ours, {"id": theirs["id"]})
    firsts = [np.unique(x["component"], return_index=True, return_inverse=True)[1:] for x in (ours, theirs)]
    np.testing.assert_array_equal(*(index[inverse] for index, inverse in firsts))


def same_vertices(ours, theirs):
    """Ties make the labels arbitrary, so they cannot be compared."""
    same_rows(ours, {"id": theirs["id"]})


def calls(scale):
    """Gives each call with its graph, the settings that may be GraphFrames' fastest, and the check of our answer."""
    large, small = graphs.rmat(scale), graphs.rmat(scale - 2)
    ages = "a.age < 20 AND c.age < 20"
    return {
        "pageRank, 20 iterations": (large, lambda g: g.pageRank(maxIter=20).vertices, [{}], same_rows),
        "labelPropagation, 5 iterations": (small, lambda g: g.labelPropagation(5), [{}], same_vertices),
        "shortestPaths, 4 landmarks": (
            large,
            lambda g, **settings: g.shortestPaths([large.hub, *large.edges[0][:3].tolist()], **LOCAL, **settings),
            [{"algorithm": "graphx"}],
            same_rows,
        ),
        "stronglyConnectedComponents": (large, lambda g: g.stronglyConnectedComponents(100), [{}], same_components),
        "connectedComponents": (large, components, COMPONENTS, same_components),
        "connectedComponents, string ids": (graphs.with_text_ids(large), components, COMPONENTS, same_components),
        "k_core": (small, lambda g: g.k_core(**LOCAL), [{}], same_rows),
        "triangleCount": (small, lambda g: g.triangleCount(StorageLevel.MEMORY_AND_DISK_DESER), [{}], same_rows),
        "find, two hops and a filter": (
            small,
            lambda g: g.find("(a)-[]->(b); (b)-[]->(c)").filter(ages),
            [{}],
            same_rows,
        ),
        "bfs": (small, lambda g: g.bfs("age = 1 AND id % 16 = 0", "age = 2 AND id % 16 = 0"), [{}], same_rows),
        "aggregateMessages": (
            large,
            lambda g: g.aggregateMessages([f.sum(AM.msg).alias("ages")], [AM.dst["age"]], [AM.src["age"]]),
            [{}],
            same_rows,
        ),
        "pregel, 10 iterations": (small, oldest_known, [{}], same_rows),
    }


def drop_in(scale, repeats, only=""):
    """Needs `make jars`. Each side first makes the call on a small graph, which compiles our programs."""
    from graphframes import GraphFrame as Theirs

    from pregel_dataflow.graphframes import GraphFrame as Ours

    spark, scratch = session(), tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(f"{scratch.name}/checkpoints")
    output, answers = f"{scratch.name}/output", {}

    def script(kind, data, call, settings):
        graph = kind(spark.read.parquet(vertices_of(data).path), spark.read.parquet(data.path))
        call(graph, **settings).write.parquet(output)
        return graph

    def finish(name, graph):
        answers[name] = rows_of(pq.read_table(output))
        graph.unpersist()
        spark.catalog.clearCache()
        uncache(spark, keep=())
        shutil.rmtree(output)
        quiet(spark)

    def sides(data, call, candidates):
        vertices_of(data)
        theirs = {", ".join(x.values()): partial(script, Theirs, data, call, x) for x in candidates}
        return {"ours": partial(script, Ours, data, call, {}), **theirs}

    for (work, (*case, check)), (*small_case, _) in zip(calls(scale).items(), calls(12).values(), strict=True):
        if work.startswith(only):
            race(sides(*small_case), 1, finish)
            seconds = race(sides(*case), repeats, finish)
            fastest = min(list(seconds)[1:], key=lambda name: sum(seconds[name]))
            check(answers["ours"], answers[fastest])
            report(
                f"{work}, {case[0].size:,} edges", f"GraphFrames {fastest}".strip(), seconds["ours"], seconds[fastest]
            )
