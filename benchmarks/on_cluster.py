"""Races on the test cluster, whose hosts share this machine's cores but talk through links that can be measured."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks import graphs
from benchmarks.contenders import CLASSES, GraphX, load, table_of
from benchmarks.growth import row
from benchmarks.peers_on_spark import checked_race, run
from benchmarks.programs import PageRank, ShortestPaths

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
    """PageRank and shortest paths on three hosts, with links unthrottled and at 1 Gbit/s."""
    import network
    import standalone

    if network.obstacle():
        return print(f"Skipped: {network.obstacle()}")
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    row("Work", "Links", "Exchange", "Ours s", "GraphX s", "Ratio", "Range", "Our MB", "Its MB")
    plain, weighted = graphs.rmat(scale), graphs.rmat(scale, weighted=True)
    hub = weighted.hub
    works = {
        "PageRank": (plain, PageRank(), GraphX.pagerank, plain.check_ranks),
        "Shortest paths": (weighted, ShortestPaths(hub), lambda x: x.shortest_paths(hub), weighted.distance_check(hub)),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        standalone.cluster(Path(folder)) as hosts,
        hosts.session(SETTINGS) as spark,
    ):
        for work, parts in works.items():
            _race(spark, hosts, repeats, work, *parts)


def _race(spark, hosts, repeats, work, data, program, theirs, check):
    def metered(name, action):
        def contender():
            before = sum(host.bytes_sent() for host in hosts.workers)
            table = table_of(action())
            sent[name] = (sum(host.bytes_sent() for host in hosts.workers) - before) / 1e6
            return table

        return contender

    ours, peer, sent = load(spark, data.path), GraphX(spark, data.path), {}
    actions = {way: lambda way=way: run(program, ours, exchange=way) for way in ("direct", "shuffle")}
    contenders = {name: metered(name, x) for name, x in (actions | {"GraphX": lambda: theirs(peer)}).items()}
    checked_race(spark, contenders, 1, check)
    for rate in (None, "1gbit"):
        with contextlib.ExitStack() as stack:
            for host in hosts.workers if rate else ():
                stack.enter_context(host.throttled(rate))
            seconds = checked_race(spark, contenders, repeats, check)
        for way in actions:
            ratios = [b / a for a, b in zip(seconds[way], seconds["GraphX"], strict=True)]
            medians = map(statistics.median, (seconds[way], seconds["GraphX"], ratios))
            spread = f"{min(ratios):.3g} to {max(ratios):.3g}"
            row(work, rate or "unthrottled", way, *medians, spread, round(sent[way]), round(sent["GraphX"]))
    peer.close()
    ours.close()


def hosts(scale, repeats):
    """Small supersteps on up to 128 hosts, each with two tasks. Plain processes stand in for Spark's executors."""
    import many_hosts

    lines = subprocess.check_output([sys.executable, many_hosts.__file__, "8", "16", "32", "64", "128"]).splitlines()
    found = list(map(json.loads, lines))
    row(*found[0])
    for each in found:
        row(*each.values())
