"""What a user's choices gain or cost: the kind of program, the schedule, checkpoints, and updates in place of loads."""

import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, load, session
from benchmarks.peers_on_spark import warm_race
from benchmarks.programs import GasPageRank, PageRank
from benchmarks.timing import compared, race
from pregel_dataflow import algorithms


def options(scale, repeats):
    """A `GasProgram`, and checkpoints, against plain PageRank on Spark."""
    spark, data = session(), graphs.rmat(scale)
    graph = load(spark, data.path, partitions=CORES)

    def with_checkpoints():
        with tempfile.TemporaryDirectory() as folder:
            return pregel.run(PageRank(), graph, checkpoint_dir=folder)

    ways = {
        "gas": partial(pregel.run, GasPageRank(), graph),
        "checkpoints": with_checkpoints,
        "plain": partial(pregel.run, PageRank(), graph),
    }
    gas, checkpoints, plain = warm_race(spark, ways, repeats, data.check_ranks).values()
    yield compared("choices", "PageRank as a `GasProgram`", "A vertex program", gas, plain)
    yield compared("choices", "PageRank with `checkpoint_dir`", "Without", checkpoints, plain)


def schedules(scale, repeats):
    """Shortest paths on a road network in 8 blocks, locally."""
    data = graphs.road(20 * scale)
    hashed, check = pregel.Graph(pq.read_table(data.path), partitions=8), data.distance_check(0)
    placed = hashed.repartition(algorithms.partition(hashed, 8))
    for name, graph in {"after `repartition`": placed, "placed by hash": hashed}.items():
        ways = {way: partial(algorithms.shortest_paths, graph, 0, schedule=way) for way in ("async", "sync")}
        ours, theirs = race(ways, 2, lambda _, result: check(result.to_arrow())).values()
        yield compared("choices", f"Async shortest paths on a road network {name}", "Sync", ours[1:], theirs[1:])


def _changes(spark, data, folder, rewired, count):
    """Returns `count` batches. Each removes 1% of the edges, and adds as many that `rewired` makes from others."""
    edges, draw, batches = pq.read_table(data.path), np.random.default_rng(0), []
    for number in range(count):
        old, one, other = (edges.take(draw.integers(len(edges), size=round(len(edges) / 100))) for _ in range(3))
        batches.append({})
        for name, table in {"remove_edges": old, "add_edges": rewired(one, other)}.items():
            pq.write_table(table, path := f"{folder.name}/{name}-{number}.parquet")
            batches[-1][name] = spark.read.parquet(path)
    return batches


def updates(scale, repeats):
    """A chain of updates on Spark. A round is the mean of four, since every fourth also cuts the lineage."""

    def crossed(one, other):
        return pa.table({"src": one["src"], "dst": other["dst"]})

    spark, data, folder = session(), graphs.rmat(scale), tempfile.TemporaryDirectory()
    graph, batches = load(spark, data.path), _changes(spark, data, folder, crossed, 4 * (1 + repeats))

    def update():
        nonlocal graph
        for _ in range(4):
            graph = graph.update(**batches.pop())
            assert graph.changes.added_edges == round(data.size / 100)

    sides = {"update": update, "load": lambda: load(spark, data.path)}
    ours, theirs = race(sides, 1 + repeats, lambda _, loaded: loaded and loaded.close()).values()
    work = "`update` that adds and removes 1% of the edges"
    yield compared("choices", work, "A new load", [seconds / 4 for seconds in ours[1:]], theirs[1:])


def entities(scale, repeats):
    """An update and `track_components` on Spark, in one round. Each new link joins a record to one that is new."""

    def to_new_records(one, _):
        return pa.table({"src": one["src"], "dst": pc.binary_join_element_wise(one["dst"], "new", "-")})

    spark, data, folder = session("6g"), graphs.small_clusters(16 << scale), tempfile.TemporaryDirectory()
    graph, [batch] = load(spark, data.path), _changes(spark, data, folder, to_new_records, 1)
    result = algorithms.track_components(graph)

    def follow():
        nonlocal graph, result
        graph = graph.update(**batch)
        result = algorithms.track_components(graph, result)

    def afresh():
        algorithms.track_components(whole := load(spark, data.path))
        return whole

    seconds = race({"follow": follow, "afresh": afresh}, 1, lambda _, whole: whole and whole.close())
    both = result.select("entity").join(algorithms.connected_components(graph).rename("root")).to_arrow()
    assert len({len(both.group_by(keys).aggregate([])) for keys in (["value"], ["root"], ["value", "root"])}) == 1
    work = "Such an `update` and `track_components`, on small clusters with string ids"
    yield compared("choices", work, "A new load and a full search", *seconds.values())
