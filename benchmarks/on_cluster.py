"""Races on the test cluster, whose hosts share this machine's cores but talk through links that can be measured."""

import contextlib
import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from benchmarks import graphs
from benchmarks.contenders import CLASSES, GraphX, load, table_of
from benchmarks.peers_on_spark import run, warm_race
from benchmarks.programs import PageRank

sys.path.append(str(Path(__file__).parents[1] / "tests" / "cluster"))

SETTINGS = {
    "spark.driver.extraClassPath": str(CLASSES),
    "spark.driver.extraJavaOptions": "",
    "spark.driver.memory": "2g",
    "spark.eventLog.enabled": "false",
    "spark.executor.extraClassPath": str(CLASSES),
    "spark.executor.extraJavaOptions": "",
    "spark.executor.memory": "4g",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
}


def cluster(scale, repeats):
    """PageRank on three hosts with links of 1 Gbit/s, in one round."""
    import standalone

    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    data, sent = graphs.rmat(scale), {}

    def metered(name, action):
        before = sum(host.bytes_sent() for host in hosts.workers)
        table = table_of(action())
        sent[name] = sum(host.bytes_sent() for host in hosts.workers) - before
        return table

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        hosts = stack.enter_context(standalone.cluster(Path(folder)))
        spark = stack.enter_context(hosts.session(SETTINGS))
        ours, peer = stack.enter_context(load(spark, data.path)), GraphX(spark, data.path)
        for host in hosts.workers:
            stack.enter_context(host.throttled("1gbit"))
        ways = {
            "Ours, by direct exchange": lambda: run(PageRank(), ours, exchange="direct"),
            "Ours, by shuffle": lambda: run(PageRank(), ours, exchange="shuffle"),
            "GraphX": peer.pagerank,
        }
        contenders = {name: partial(metered, name, action) for name, action in ways.items()}
        seconds = warm_race(spark, contenders, 1, data.check_ranks)
    for name, [took] in seconds.items():
        yield {"table": "cluster", "PageRank": name, "Time": f"{took:.3g} s", "Sent": f"{sent[name] / 1e6:.0f} MB"}


def hosts(scale, repeats):
    """Small supersteps on up to 128 hosts, each with two tasks. Plain processes stand in for Spark's executors."""
    import many_hosts

    counts = ["8", "32", "128"] if scale == 20 else ["4"]
    for line in subprocess.check_output([sys.executable, many_hosts.__file__, *counts]).splitlines():
        found = json.loads(line)
        yield {
            "table": "hosts",
            "Workers": found["workers"],
            "Each sends": found["mail"],
            "Superstep": f"{found['superstep ms']:,.0f} ms",
            "The driver's CPU": "{:.1f} ms".format(found["driver's CPU ms"]),
            "A worker's connections": found["most connections of a worker"],
        }
