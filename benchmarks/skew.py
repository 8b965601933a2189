"""Split hubs, gather-apply-scatter, the async schedule and the partitioner."""

import re
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, load, session, table_of
from benchmarks.growth import row
from benchmarks.programs import GasPageRank, PageRank
from benchmarks.timing import race, report, timed
from examples.gas_pagerank import Rank
from pregel_dataflow import algorithms

ROME = Path(__file__).parents[2] / "shared" / "data" / "real" / "rome99.gr"


def _unevenness(sizes):
    return max(sizes) / statistics.mean(sizes)


def _largest_worker(spark):
    """The peak of its resident memory, in GiB."""
    workers = psutil.Process(spark.sparkContext._gateway.proc.pid).children(recursive=True)
    return max(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{x.pid}/status").read_text())[1]) for x in workers) / 2**20


def hubs(scale, repeats):
    """Three PageRank iterations on Spark, split and unsplit. Each row has fresh workers."""
    row(
        "Graph",
        "Blocks",
        "Hubs",
        "Largest block / mean",
        "Load s",
        "Superstep s",
        "MB sent",
        "Worker GiB, loaded",
        "And run",
    )
    star, rmat = graphs.star(20_000_000 >> (20 - scale)), graphs.rmat(scale)
    for name, data, count in (("Star", star, 8), ("R-MAT", rmat, 64), ("R-MAT", rmat, 512)):
        for rule in (False, "auto"):
            spark = session("4g")
            loading, graph = timed(partial(load, spark, data.path, partitions=count, split_hubs=rule))
            loaded, result = _largest_worker(spark), pregel.run(PageRank(3), graph)
            stats, memory = result.stats, _largest_worker(spark)
            np.testing.assert_allclose(data.values_in(table_of(result)), data.ranks(3))
            sizes = _unevenness(stats.graph.edges_per_block)
            row(
                name,
                count,
                stats.split_hubs,
                sizes,
                loading,
                stats.supersteps[2].seconds,
                stats.bytes_shuffled / 3e6,
                loaded,
                memory,
            )
            spark.stop()


def _updates(result):
    return sum(step.active_vertices for step in result.stats.supersteps)


def _places(data, partitions):
    yield "local", pregel.Graph(pq.read_table(data.path), partitions=partitions)
    yield "Spark", load(session(), data.path, partitions=partitions)


def gas(scale, repeats):
    """Twenty PageRank iterations. The first round compiles, and builds the in-edges."""
    data = graphs.rmat(scale)
    for place, graph in _places(data, CORES):
        ways = {x: lambda x=x, graph=graph: table_of(pregel.run(x, graph)) for x in (GasPageRank(), PageRank())}
        ours, theirs = race(ways, 1 + repeats, lambda _, table: data.check_ranks(table)).values()
        report(f"PageRank as a GasProgram, {place}", "The vertex program", ours[1:], theirs[1:])
        report("The same, at its first run", "The vertex program", ours[:1], theirs[:1])
        graph.close()


def schedules(scale, repeats):
    """Async against sync, to convergence, on 8 blocks. Sync shortest paths are the built-in vertex program."""
    road, rmat = graphs.road(700 >> (20 - scale) // 2), graphs.rmat(scale - 2, weighted=True)
    labels = algorithms.partition(pregel.Graph(pq.read_table(road.path)), 8).to_arrow()
    for place, hashed in _places(road, 8):
        _race_schedules(f"partitioned road, {place}", hashed.repartition(labels), road, 0, repeats)
    for name, data, source in (("small road", graphs.road(200), 0), ("R-MAT", rmat, rmat.hub)):
        _race_schedules(f"hashed {name}, local", next(_places(data, 8))[1], data, source, repeats)


def _race_schedules(name, graph, data, source, repeats):
    ranks, updates = data.ranks(150) * len(data.edges[0]), {}
    works = {
        "PageRank": (
            partial(pregel.run, Rank(1e-6), graph),
            lambda x: np.testing.assert_allclose(data.values_in(x), ranks, 1e-3),
        ),
        "Shortest paths": (partial(algorithms.shortest_paths, graph, source), data.distance_check(source)),
    }
    for work, (run, check) in works.items():

        def finish(schedule, run=run):
            updates[schedule] = _updates(result := run(schedule=schedule))
            return table_of(result)

        ways = {schedule: partial(finish, schedule) for schedule in ("async", "sync")}
        ours, theirs = race(ways, 1 + repeats, lambda _, table, check=check: check(table)).values()
        share = f"{updates['async'] / updates['sync']:.3g} of {updates['sync']:,} updates"
        report(f"{work}, {name}; {share}", "sync", ours[1:], theirs[1:])


def parts(scale, repeats):
    """The partitioner, for 8 blocks, on the local runner. Seconds are without loading and compiling."""
    row("Graph", "Edges", "Cut", "Smallest block / mean", "Largest block / mean", "Partition s", "Repartition s")
    sets = {"Grid": graphs.grid(500), "Road": graphs.road(1000), "Planted": graphs.planted(2_000_000)}
    loaded = {name: pregel.Graph(pq.read_table(data.path)) for name, data in sets.items()}
    algorithms.partition(pregel.Graph(pq.read_table(graphs.road(30).path)), 8)
    loaded |= {"rome99": pregel.read_graph(ROME)} if ROME.exists() else {}
    for name, graph in loaded.items():
        edges = graph.num_edges
        finding, labels = timed(partial(algorithms.partition, graph, 8))
        moving, found = timed(lambda: algorithms.degrees(graph.repartition(labels)).stats.graph)  # noqa: B023
        sizes = np.array(found.edges_per_block) / np.mean(found.edges_per_block)
        row(name, f"{edges:,}", f"{found.cut_share:.2%}", sizes.min(), sizes.max(), finding, moving)
