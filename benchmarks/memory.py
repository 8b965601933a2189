"""What runs take in memory and disk, and how well `pregel.estimate` foresees it."""

import os
import re
import tempfile
import threading
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import session
from benchmarks.programs import PageRank, ShortestPaths, Votes
from benchmarks.timing import in_a_new_process, timed

ALGORITHMS = {
    "leiden": {},
    "betweenness": {"samples": 64},
    "harmonic_centrality": {"error": 0.1},
    "minimum_spanning_forest": {},
    "cycles": {"max_length": 3},
    "node_similarity": {},
    "random_walks": {},
    "fast_rp": {},
}


def family():
    return [own := psutil.Process(), *own.children(recursive=True)]


def python_workers():
    """A process that has ended and is not yet reaped has no command line."""
    return [each for each in family() if "pyspark.daemon" in (each.as_dict(["cmdline"])["cmdline"] or ())]


@contextmanager
def peaks(folder, processes, every=0.5):
    """Yields a dict that gets the peaks of the folder's size, and of the memory that is not backed by a file."""
    peak, done = {"disk": 0, "memory": 0}, threading.Event()

    def watch():
        while not done.wait(every):
            with suppress(OSError):
                sizes = (os.path.getsize(Path(at, name)) for at, _, names in os.walk(folder) for name in names)
                peak["disk"] = max(peak["disk"], sum(sizes))
            with suppress(psutil.Error):
                used = [process.memory_info() for process in processes()]
                peak["memory"] = max(peak["memory"], sum(each.rss - each.shared for each in used))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def estimates(scale, repeats):
    """`pregel.estimate` against the measured peaks of loading and running on Spark, in one round."""
    plain, weighted = graphs.rmat(scale), graphs.rmat(scale, weighted=True)
    cases = {
        "PageRank": (plain.path, PageRank(5)),
        "PageRank on string ids": (graphs.with_text_ids(plain).path, PageRank(5)),
        "Shortest paths": (weighted.path, ShortestPaths(weighted.hub)),
        "Votes on labels, without a combiner": (plain.path, Votes()),
    }
    for work, case in cases.items():
        yield {"table": "estimates", "Work": work} | in_a_new_process(_estimated, *case)


def _estimated(path, program):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spark = session("1g", **{"spark.local.dir": scratch})
        with pregel.Graph(spark.read.parquet(path)) as graph:
            with peaks(scratch, python_workers, every=0.03) as peak:
                pregel.run(program, graph)
            expected = pregel.estimate(program, graph)
        spark.stop()
    assert peak["memory"], "no sample of the workers' memory has succeeded"
    sizes = {
        "Python's memory": peak["memory"],
        "Estimated memory": expected.peak_bytes,
        "Local disk": peak["disk"],
        "Estimated disk": expected.disk_bytes,
    }
    return {name: f"{size / 1e6:,.0f} MB" for name, size in sizes.items()}


def costs(scale, repeats):
    """The time and memory of the slower algorithms on the planted graph, locally and with loading, in one round."""
    path = graphs.planted(4 << scale).path
    for name, options in ALGORITHMS.items():
        call = ", ".join(["graph", *(f"{option}={value}" for option, value in options.items())])
        yield {"table": "costs", "Call": f"`{name}({call})`"} | in_a_new_process(_cost, name, path)


def _cost(name, path):
    warnings.simplefilter("error", pregel.PregelWarning)
    run, options = getattr(pregel.algorithms, name), ALGORITHMS[name]
    run(pregel.Graph([(n, n + 1, 1.0) for n in range(16)]), **options)  # this compiles
    graph = pregel.Graph(pq.read_table(path))
    seconds, _ = timed(lambda: run(graph, **options).to_arrow())
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]  # getrusage counts the parent's
    return {"Time": f"{seconds:.3g} s", "Peak memory": f"{int(peak) / 2**20:.1f} GiB"}
