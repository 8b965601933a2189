"""How the cost of an edge holds up on many cores and on large graphs."""

import multiprocessing
import os
import statistics
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import load, quiet, session
from benchmarks.growth import row
from benchmarks.huge_graphs import HugeDataset, check_written
from benchmarks.programs import PageRank, ShortestPaths, Votes
from benchmarks.timing import race, report, sampling, timed
from examples.label_spreading import LabelSpreading
from pregel_dataflow.io import generators


def _family():
    return [own := psutil.Process(), *own.children(recursive=True)]


def _cpu_seconds():
    """Returns the CPU time so far of this process and all that it has started."""
    total = 0
    for process in _family():
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _cpu_of(spark, action):
    quiet(spark)
    before, result = _cpu_seconds(), action()
    return _cpu_seconds() - before, result


def cores(scale, repeats):
    """The CPU time of loading and of PageRank, with as many blocks as Spark is told that it has cores."""
    data, medians = graphs.rmat(scale), {}
    row("Slots and blocks", "Load, CPU s", "CPU ns for each edge and superstep")
    for slots in (2, 32):
        spark, loads, runs = session("4g", slots), [], []
        for _ in range(1 + repeats):  # the first round starts Python workers and compiles
            seconds, graph = _cpu_of(spark, lambda: load(spark, data.path, partitions=slots))  # noqa: B023
            loads.append(seconds)
            with graph:
                for _ in range(2):  # the second run on a graph is the warm one
                    seconds, table = _cpu_of(spark, lambda: pregel.run(PageRank(), graph).to_arrow())  # noqa: B023
                    data.check_ranks(table)
            runs.append(seconds * 1e9 / data.size / 21)
        medians[slots] = np.array([statistics.median(loads[1:]), statistics.median(runs[1:])])
        row(slots, *medians[slots].tolist())
        spark.stop()
    row("Ratio", *(medians[32] / medians[2]).tolist())


@contextmanager
def _peaks(folder, processes=_family, seconds=0.5):
    """Yields a dict that gets the peaks of the folder's size, and of the memory that is not backed by a file."""
    peaks = {"disk": 0, "memory": 0}

    def sample():
        with suppress(OSError, psutil.Error):
            sizes = (os.path.getsize(Path(at, name)) for at, _, names in os.walk(folder) for name in names)
            peaks["disk"] = max(peaks["disk"], sum(sizes))
        with suppress(psutil.Error):
            used = [process.memory_info() for process in processes()]
            peaks["memory"] = max(peaks["memory"], sum(each.rss - each.shared for each in used))

    with sampling(sample, seconds):
        yield peaks


def _measured(name, scratch, action):
    with _peaks(scratch) as peaks:
        seconds, result = timed(action)
    row(name, seconds, peaks["memory"] / 2**30, peaks["disk"] / 1e9)
    return seconds, result


def _check(result, expected_of, count):
    with tempfile.TemporaryDirectory() as folder:
        result.to_spark().write.parquet(folder, "overwrite")
        check_written(Path(folder), expected_of, count)


def billion(scale, repeats):
    """PageRank and components on R-MAT with 64 times the edges, and default settings. It needs 40 GB of disk."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spark, small = session("1g", **{"spark.local.dir": scratch}), graphs.rmat(scale)
        with load(spark, small.path) as graph:
            runs = [timed(lambda: pregel.run(PageRank(), graph))[0] for _ in range(1 + repeats)]
            pregel.algorithms.connected_components(graph)
        data = HugeDataset(f"rmat-{scale + 6}", 64 << scale, lambda on: generators.rmat(scale + 6, spark=on), spark)
        ranks, components = data.ranks, data.components
        vertices = np.count_nonzero(ranks == ranks)

        row("Work", "Seconds", "Peak GiB that cannot be paged out", "Peak GB of disk")
        _, graph = _measured(f"Loading {data.size:,} edges", scratch, lambda: load(spark, data.path))
        with graph:
            seconds, result = _measured("PageRank", scratch, lambda: pregel.run(PageRank(), graph))
            _, labels = _measured("Components", scratch, lambda: pregel.algorithms.connected_components(graph))
            _check(result, ranks.take, vertices)
            _check(labels, components.take, vertices)
        costs = [1e9 * statistics.median(runs[1:]) / small.size / 21, 1e9 * seconds / data.size / 21]
        row(
            f"ns for each edge and superstep: small, large ({result.stats.exchange}), ratio",
            *costs,
            costs[1] / costs[0],
        )
        data.delete()


def trees(scale, repeats):
    """The paper's shortest paths on binary trees of 25 and 250 million vertices, with default settings."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spark, costs = session("1g", **{"spark.local.dir": scratch}), []
        with load(spark, graphs.binary_tree(2**scale - 1).path) as graph:
            pregel.run(ShortestPaths(0), graph)
        row("Work", "Seconds", "Peak GiB that cannot be paged out", "Peak GB of disk")
        for size in (25_000_000 >> 20 - scale, 250_000_000 >> 20 - scale):
            data = HugeDataset(f"tree-{size}", size, lambda on: generators.binary_tree(size, spark=on), spark)  # noqa: B023
            _, graph = _measured(f"Loading {size:,} vertices", scratch, lambda: load(spark, data.path))  # noqa: B023
            with graph:
                seconds, result = _measured("Shortest paths", scratch, lambda: pregel.run(ShortestPaths(0), graph))  # noqa: B023
                _check(result, lambda ids: np.frexp(ids + 1)[1] - 1, size)
            costs.append(1e9 * seconds / size)
            data.delete()
        row("ns for each vertex: small, large, ratio", *costs, costs[1] / costs[0])


def estimates(scale, repeats):
    """`pregel.estimate` against the measured peaks of loading and running, each in a new process."""
    plain, weighted, large = graphs.rmat(scale), graphs.rmat(scale, weighted=True), graphs.tenfold_rmat(scale)
    cases = [
        ("PageRank", plain.path, PageRank(5)),
        ("PageRank, ten times the edges", large.path, PageRank(5)),
        ("PageRank, string ids", graphs.with_text_ids(plain).path, PageRank(5)),
        ("Weighted shortest paths", weighted.path, ShortestPaths(weighted.hub)),
        ("Shortest paths, tree", graphs.binary_tree(24 << scale).path, ShortestPaths(0)),
        ("Label spreading, both directions", plain.path, LabelSpreading()),
        ("Votes, without a combiner", plain.path, Votes()),
    ]
    row("Work", "Runner", "Memory MB", "Estimate over that", "Disk MB", "Estimate over that")
    for case in cases:
        for runner in ("spark", "local"):
            (child := multiprocessing.get_context("spawn").Process(target=_estimated, args=(*case, runner))).start()
            child.join()
            assert not child.exitcode


def _estimated(name, path, program, runner):
    def workers():
        return [each for each in _family() if "pyspark.daemon" in each.cmdline()] if spark else [psutil.Process()]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spark = session("1g", **{"spark.local.dir": scratch}) if runner == "spark" else None
        edges = spark.read.parquet(path) if spark else pq.read_table(path).combine_chunks()
        pa.default_memory_pool().release_unused()
        with pregel.Graph(edges) as graph:
            with _peaks(scratch, workers, 0.03) as peaks:
                pregel.run(program, graph)
            expected = pregel.estimate(program, graph)
        memory = peaks["memory"] - (0 if spark else edges.nbytes)  # the input table is the user's
        disk = [round(peaks["disk"] / 1e6), expected.disk_bytes / peaks["disk"]] if spark else ["", ""]
        row(name, runner, round(memory / 1e6), expected.peak_bytes / memory, *disk)


def sparse(scale, repeats):
    """Shortest paths across a grid on the local runner. A progress function makes each superstep return to Python."""
    data = graphs.grid(500 >> (20 - scale) // 2)
    graph, check = pregel.Graph(pq.read_table(data.path)), data.distance_check(0)
    ways = {
        "in machine code": lambda: pregel.run(ShortestPaths(0), graph),
        "through Python": lambda: pregel.run(ShortestPaths(0), graph, progress=lambda _: None),
    }
    seconds = race(ways, 1 + repeats, lambda _, result: check(result.to_arrow()))
    report("Shortest paths across a grid", "With a progress function", *(times[1:] for times in seconds.values()))
