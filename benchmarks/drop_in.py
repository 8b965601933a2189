"""The same GraphFrames script with either import, from Parquet that is not cached to a written result."""

import shutil
import tempfile
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel
from pyspark.sql import functions as f

from benchmarks import graphs
from benchmarks.contenders import quiet, session, uncache
from benchmarks.timing import compared, race
from pregel_dataflow.graphframes.lib import AggregateMessages as AM
from pregel_dataflow.graphframes.lib import Pregel

LOCAL = {"use_local_checkpoints": True}


def vertices_of(data):
    """Each vertex has a property, so that every result must be joined with the vertices."""

    def make():
        edges = pq.read_table(data.path)
        ids = pa.chunked_array([*edges["src"].chunks, *edges["dst"].chunks]).unique()
        return pa.table({"id": ids, "age": np.random.default_rng(0).integers(1000, size=len(ids))})

    return graphs.Dataset(data.path.rpartition("/")[2].removesuffix(".parquet") + "-vertices", make)


def components(g):
    """Of GraphFrames' three methods, this is the fastest on R-MAT."""
    return g.connectedComponents("randomized_contraction", broadcastThreshold=-1, **LOCAL)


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


def main_calls(scale):
    """Gives each call with its graph, and the check of our answer."""
    data = graphs.rmat(scale)
    return {
        "`pageRank`": (data, lambda g: g.pageRank(maxIter=20).vertices, same_rows),
        "`connectedComponents`": (data, components, same_components),
        "`connectedComponents` on string ids": (graphs.with_text_ids(data), components, same_components),
    }


def other_algorithms(scale):
    data, smaller = graphs.rmat(scale - 2), graphs.rmat(scale - 4)
    landmarks = [data.hub, *data.edges[0][:3].tolist()]
    return {
        "`labelPropagation`, 5 iterations": (data, lambda g: g.labelPropagation(5), same_vertices),
        "`shortestPaths`, 4 landmarks": (data, lambda g: g.shortestPaths(landmarks, "graphx", **LOCAL), same_rows),
        "`stronglyConnectedComponents`": (data, lambda g: g.stronglyConnectedComponents(100), same_components),
        "`k_core`": (smaller, lambda g: g.k_core(**LOCAL), same_rows),
        "`triangleCount`": (smaller, lambda g: g.triangleCount(StorageLevel.MEMORY_AND_DISK_DESER), same_rows),
    }


def queries(scale):
    data, ages = graphs.rmat(scale - 2), "a.age < 20 AND c.age < 20"
    total = [f.sum(AM.msg).alias("ages")]
    return {
        "`find`, two hops and a filter": (data, lambda g: g.find("(a)-[]->(b); (b)-[]->(c)").filter(ages), same_rows),
        "`aggregateMessages`": (data, lambda g: g.aggregateMessages(total, [AM.dst.age], [AM.src.age]), same_rows),
        "`pregel`, 10 iterations": (data, oldest_known, same_rows),
    }


def _races(calls, scale, repeats):
    """Each side first makes the call on a small graph, which compiles our programs and warms the JVM."""
    from graphframes import GraphFrame as Theirs

    from pregel_dataflow.graphframes import GraphFrame as Ours

    spark, scratch = session(), tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(f"{scratch.name}/checkpoints")
    output, answers = f"{scratch.name}/output", {}

    def script(kind, data, call):
        graph = kind(spark.read.parquet(vertices_of(data).path), spark.read.parquet(data.path))
        call(graph).write.parquet(output)
        return graph

    def finish(name, graph):
        answers[name] = rows_of(pq.read_table(output))
        graph.unpersist()
        spark.catalog.clearCache()
        uncache(spark, keep=())
        shutil.rmtree(output)
        quiet(spark)

    def sides(data, call):
        vertices_of(data)
        return {"ours": partial(script, Ours, data, call), "theirs": partial(script, Theirs, data, call)}

    small = calls(12)
    for work, (data, call, check) in calls(scale).items():
        race(sides(*small[work][:2]), 1, finish)
        seconds = race(sides(data, call), repeats, finish)
        check(answers["ours"], answers["theirs"])
        yield work, data.size, seconds.values()


def scripts(scale, repeats):
    """PageRank and components in a GraphFrames script."""
    for work, _, seconds in _races(main_calls, scale, repeats):
        yield compared("headline", f"A script with {work}, with loading", "GraphFrames", *seconds)


def other_calls(scale, repeats):
    """The other methods of GraphFrames. Its algorithms are slow, so they get one round."""
    for work, edges, seconds in chain(_races(other_algorithms, scale, 1), _races(queries, scale, repeats)):
        yield compared("graphframes", f"{work}, {edges / 1e6:.2g} million edges", "GraphFrames", *seconds)
