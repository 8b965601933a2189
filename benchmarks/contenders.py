"""One Spark session with the same settings for all, and the peers in it."""

import os
import socket
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

import pregel_dataflow as pregel
from benchmarks.graphs import BUILD

CORES = 2
CLASSES = BUILD / "classes"
GRAPHFRAMES_JARS = BUILD.parent / "jars" / "graphframes"


def compile_peer():
    """With the Scala compiler that ships inside PySpark."""
    source, stamp = Path(__file__).with_name("GraphXPeer.scala"), CLASSES / "benchmarks" / "GraphXPeer.class"
    if not stamp.exists() or stamp.stat().st_mtime < source.stat().st_mtime:
        CLASSES.mkdir(parents=True, exist_ok=True)
        jars = Path(pyspark.__file__).with_name("jars") / "*"
        subprocess.run(["java", "-cp", jars, "scala.tools.nsc.Main", "-usejavacp", "-d", CLASSES, source], check=True)


def session(heap="12g", **more):
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port),
        "spark.driver.extraClassPath": f"{CLASSES}:{GRAPHFRAMES_JARS}/*",
        "spark.driver.memory": heap,
        "spark.log.level": "ERROR",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.sql.shuffle.partitions": str(CORES),
        "spark.sql.warehouse.dir": str(BUILD / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings | more).getOrCreate()


@contextmanager
def connected(spark):
    """Starts a Connect server in this session. Within, PySpark's functions are those of its client."""
    from pyspark.sql.connect.session import SparkSession

    spark._jvm.org.apache.spark.sql.connect.service.SparkConnectService.start(spark._jsc.sc())
    client = SparkSession("sc://127.0.0.1:" + spark.conf.get("spark.connect.grpc.binding.port"))
    SparkSession._set_default_and_active_session(client)  # as its builder would
    with patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"):
        yield client


def load(spark, path, runner="spark", scratch=None, **options):
    """Returns a ready graph. A run would load it too, but then the two could not be timed apart."""

    graph = pregel.Graph(spark.read.parquet(path), **options)
    graph._load(graph._plan.home.chosen(runner, scratch))
    return graph


class GraphX:
    def __init__(self, spark, path):
        self._spark, self._before = spark, cached(spark)
        self._peer = spark._jvm.benchmarks.GraphXPeer(spark._jsparkSession, path)

    def pagerank(self, iterations=20):
        return DataFrame(self._peer.pageRank(iterations), self._spark)

    def components(self):
        return DataFrame(self._peer.components(), self._spark)

    def shortest_paths(self, source):
        return DataFrame(self._peer.shortestPaths(source), self._spark)

    def close(self):
        uncache(self._spark, keep=self._before)


class GraphFrames:
    def __init__(self, spark, path):
        from graphframes import GraphFrame

        edges = spark.read.parquet(path).cache()
        ends = edges.selectExpr("src id", "1 out").union(edges.selectExpr("dst id", "0 out"))
        self._size = (vertices := ends.groupBy("id").agg(f.sum("out").alias("degree")).cache()).count()
        self._graph = GraphFrame(vertices, edges)

    def count(self, motif):
        return self._graph.find(motif).count()

    def pregel_pagerank(self, iterations=20):
        from graphframes.lib import Pregel

        rank = 0.15 / self._size + 0.85 * f.coalesce(Pregel.msg(), f.lit(0.0))
        pregel = self._graph.pregel.setMaxIter(iterations).setUseLocalCheckpoints(True)
        pregel = pregel.withVertexColumn("value", f.lit(1 / self._size), rank).aggMsgs(f.sum(Pregel.msg()))
        pregel = pregel.required_src_columns("value", "degree")
        ranks = pregel.sendMsgToDst(Pregel.src("value") / Pregel.src("degree")).run()
        ranks.count()
        return ranks.select("id", "value")


def quiet(spark):
    """Collects garbage, and waits a little for the JVM to finish that, so that no contender pays for the last."""
    spark._jvm.System.gc()
    jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
    for _ in range(15):
        if jvm.cpu_percent(0.2) <= 10:
            break


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def uncache(spark, keep):
    for id, rdd in spark.sparkContext._jsc.getPersistentRDDs().items():
        if id not in keep:
            rdd.unpersist(True)


def table_of(answer):
    if isinstance(answer, pregel.Rows):
        return answer.to_arrow()
    return answer.toArrow() if isinstance(answer, DataFrame) else answer
