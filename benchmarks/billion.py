"""A graph of a billion edges, without a peer."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import load, quiet, session
from benchmarks.huge_graphs import HugeDataset, check_written
from benchmarks.memory import family, peaks
from benchmarks.programs import PageRank
from benchmarks.timing import compared, in_a_new_process, timed
from pregel_dataflow.io import generators


def billion(scale, repeats):
    """Loading, PageRank and components on R-MAT with 64 times the edges, and default settings. Needs 40 GB of disk."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spark = session("1g", **{"spark.local.dir": scratch})
        data = HugeDataset(f"rmat-{scale + 6}", 64 << scale, lambda on: generators.rmat(scale + 6, spark=on), spark)
        in_a_new_process(_store_answers, data)
        ranks, components = data.ranks, data.components
        vertices = np.count_nonzero(~np.isnan(ranks))
        with load(spark, graphs.rmat(scale).path) as graph:  # this compiles both programs, and warms the JVM
            pregel.run(PageRank(), graph)
            pregel.algorithms.connected_components(graph)
        measured = defaultdict(list)

        def measure(work, action, *arguments):
            with peaks(scratch, family) as peak:
                seconds, result = timed(lambda: action(*arguments))
            measured[work].append((seconds, peak["memory"], peak["disk"]))
            return result

        for _ in range(repeats):
            with measure("Loading a billion edges", load, spark, data.path) as graph:
                _check(measure("PageRank on a billion edges", pregel.run, PageRank(), graph), ranks, vertices)
                labels = measure("Components of a billion edges", pregel.algorithms.connected_components, graph)
                _check(labels, components, vertices)
                del labels
            quiet(spark)
    for work, rounds in measured.items():
        seconds, memory, disk = zip(*rounds, strict=True)
        peak = f"{max(memory) / 2**30:.1f} GiB of memory, {max(disk) / 1e9:.0f} GB of disk"
        yield compared("headline", f"{work} ({peak})", "", seconds)


def _store_answers(data):
    """SciPy leaves gigabytes with the process that calls it, which would count as ours."""
    return len(data.ranks), len(data.components)


def _check(result, expected, count):
    with tempfile.TemporaryDirectory() as folder:
        result.to_spark().write.parquet(folder, "overwrite")
        check_written(Path(folder), expected.take, count)
