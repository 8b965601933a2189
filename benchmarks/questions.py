"""The algorithms for communities, centrality, identity and fraud: against NetworKit and GraphFrames, and alone."""

import multiprocessing
import re
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, GraphFrames, load, session, table_of
from benchmarks.growth import row
from benchmarks.peers_on_spark import checked_race
from benchmarks.timing import race, report, timed
from pregel_dataflow import algorithms

SAMPLES = 64


def edges_at(scale):
    return 4_200_000 >> (20 - scale)


def networkit(scale, repeats):
    """The local runner's Leiden and sampled betweenness. Both sides have their graph loaded, and two threads."""
    import networkit as nk

    nk.setNumberOfThreads(CORES)
    for name, make in (("planted", graphs.planted), ("R-MAT", graphs.simple_rmat)):
        data = make(edges_at(scale))
        _race_networkit(nk, f"{name}, {data.size:,} edges", data, repeats)


def _race_networkit(nk, name, data, repeats):
    ids, src, dst, _ = data.edges
    ours, found = pregel.Graph(pq.read_table(data.path), directed=False), {}
    theirs = nk.GraphFromCoo((src.astype(np.uint64), dst.astype(np.uint64)), n=len(ids))

    def modularity(labels):
        labels = np.unique(labels, return_inverse=True)[1]
        shares = np.bincount(labels[np.r_[src, dst]]) / (2 * len(src))
        return np.mean(labels[src] == labels[dst]) - shares @ shares

    searches = {
        "ours": lambda: algorithms.leiden(ours).to_arrow()["value"].to_numpy(),
        "theirs": lambda: nk.community.ParallelLeiden(theirs).run().getPartition().getVector(),
    }
    seconds = race(searches, 1 + repeats, lambda side, labels: found.setdefault(side, []).append(modularity(labels)))
    qualities = " against ".join(f"{np.median(each):.4f}" for each in found.values())
    report(f"Leiden, {name}; modularity {qualities}", "NetworKit", *(x[1:] for x in seconds.values()))

    estimates = {
        "ours": lambda: algorithms.betweenness(ours, SAMPLES).to_arrow()["value"].to_numpy(),
        "theirs": lambda: nk.centrality.EstimateBetweenness(theirs, SAMPLES, True, True).run().scores(),
    }
    seconds = race(estimates, 1 + repeats, found.__setitem__)
    truth = nk.centrality.EstimateBetweenness(theirs, 4 * SAMPLES, True, True).run().scores()
    likeness = " against ".join(f"{np.corrcoef(each, truth)[0, 1]:.3f}" for each in found.values())
    report(f"Betweenness, {name}; correlation {likeness}", "NetworKit", *(x[1:] for x in seconds.values()))


def _race_graphframes(spark, rounds, work, peer_name, data, ours, theirs, check):
    graph, peer = load(spark, data.path, partitions=CORES), GraphFrames(spark, data.path)
    seconds = checked_race(spark, {"ours": lambda: ours(graph), "peer": lambda: theirs(peer)}, rounds.stop, check)
    report(f"{work}, {data.size:,} edges", f"GraphFrames {peer_name}", *(x[rounds] for x in seconds.values()))
    graph.close()
    peer.close()


def rings(scale, repeats):
    """Cycles on Spark. The first round warms both sides up."""
    against, edges = partial(_race_graphframes, session(), slice(1, 1 + repeats)), edges_at(scale)

    def agreement():
        answers = set()

        def check(table):
            cycles = table["cycle" if "cycle" in table.column_names else -1].combine_chunks()
            answers.add(frozenset(map(frozenset, cycles.to_pylist())))
            assert len(answers) == 1

        return check

    def cycles(longest):
        return lambda graph: algorithms.cycles(graph, longest).emitted

    data = graphs.payments(edges, 5000)
    against("Cycles of up to 4", "motifs", data, cycles(4), lambda peer: peer.short_cycles(4), agreement())
    against("All cycles", "detectingCycles", graphs.payments(edges, 6), cycles(6), GraphFrames.all_cycles, agreement())


def independent(scale, repeats):
    """A maximal independent set on Spark, in one cold round, since GraphFrames takes minutes."""
    data, sides = graphs.planted(edges_at(scale)), (algorithms.maximal_independent_set, GraphFrames.independent_set)

    def check_independent(table):
        ids, src, dst, _ = data.edges
        member = np.isin(ids, (table.filter(table["value"]) if "value" in table.column_names else table)["id"])
        assert not (member[src] & member[dst]).any()
        member[np.r_[src[member[dst]], dst[member[src]]]] = True
        assert member.all()

    _race_graphframes(session(), slice(1), "Independent set, first run", "", data, *sides, check_independent)


def daily(scale, repeats):
    """Components when a hundredth of the edges is new, against loading all and starting afresh. From Parquet."""
    spark, data = session(), graphs.rmat(scale)
    _race_days(spark, "int ids", data, data.check_components, repeats)

    def check_text(table):
        data.check_components(table.set_column(0, "id", pc.utf8_slice_codeunits(table["id"], 5).cast("int64")))

    _race_days(spark, "string ids", graphs.with_text_ids(data), check_text, repeats)


def _race_days(spark, name, data, check, repeats):
    table = pq.read_table(data.path)
    with tempfile.TemporaryDirectory() as folder:
        new, before = f"{folder}/new.parquet", f"{folder}/before.parquet"
        pq.write_table(table[: len(table) // 100], new)
        algorithms.connected_components(pregel.Graph(table[len(table) // 100 :])).write(before)
        for runner, read in (("Spark", spark.read.parquet), ("local", pq.read_table)):

            def components(path, previous=None, read=read):
                with pregel.Graph(read(path)) as graph:
                    return table_of(algorithms.connected_components(graph, previous=previous and read(previous)))

            ways = {"new": lambda: components(new, before), "all": lambda: components(data.path)}
            seconds = race(ways, 1 + repeats, lambda _, labels: check(labels))
            report(f"Components with 1% new edges, {name}, {runner}", "All edges", *(x[1:] for x in seconds.values()))


COSTS = {
    "leiden": {},
    "louvain": {},
    "betweenness": {"samples": SAMPLES},
    "harmonic_centrality": {"error": 0.1},
    "distances": {"source": range(16), "weighted": True},
    "personalized_pagerank": {"source": range(16)},
    "minimum_spanning_forest": {},
    "bridges": {},
    "cycles": {"max_length": 3},
    "earliest_arrival": {"source": 0},
    "node_similarity": {},
    "random_walks": {"p": 2, "q": 0.5},
    "fast_rp": {},
    "graph_coloring": {},
    "maximal_independent_set": {},
}


def _cost(name, path):
    warnings.simplefilter("error", pregel.PregelWarning)
    run, options = getattr(algorithms, name), COSTS[name]
    run(pregel.Graph([(n, n + 1, 1.0) for n in range(16)]), **options)  # compiles
    graph = pregel.Graph(pq.read_table(path))
    seconds, _ = timed(lambda: run(graph, **options).to_arrow())
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]  # getrusage counts the parent's
    return seconds, int(peak) / 2**20


def costs(scale, repeats):
    """Seconds with loading, and the peak of memory, each in a process of its own. Local, in one round."""
    sizes = [graphs.planted(edges_at(scale) // part) for part in (10, 1)]
    row("Algorithm", *(f"{unit} at {data.size:,}" for unit in ("Seconds", "GiB") for data in sizes))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in COSTS:
            seconds, memory = zip(*(pool.apply(_cost, (name, data.path)) for data in sizes), strict=True)
            row(name, *seconds, *memory)
