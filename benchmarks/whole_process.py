"""From Parquet to Parquet in a process of its own, with an empty compile cache."""

import os
import subprocess
import sys
import tempfile


def main(who, source, target, heap):
    from benchmarks.contenders import CORES, GraphX, session

    spark = session(heap)
    if who == "GraphX":
        ranks = GraphX(spark, source).pagerank()
    else:
        import pregel_dataflow as pregel
        from benchmarks.programs import PageRank

        ranks = pregel.run(PageRank(), pregel.Graph(spark.read.parquet(source), partitions=CORES)).to_spark()
    ranks.write.parquet(target)
    spark.stop()


def measure(who, data, heap, limit=None):
    """The seconds and peak GiB, or None if it fails or takes longer than `limit`."""
    import psutil
    import pyarrow.parquet as pq

    from benchmarks.timing import peak_memory, timed

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        command = [sys.executable, "-m", __name__, who, data.path, f"{scratch}/ranks", heap]
        environment = os.environ | {"PREGEL_CACHE_DIR": scratch, "SPARK_LOCAL_DIRS": scratch}
        process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with peak_memory(process.pid) as peak:
            try:
                seconds, status = timed(lambda: process.wait(limit))
            except psutil.TimeoutExpired:
                for each in (*process.children(recursive=True), process):
                    each.kill()
                return None
        if status:
            return None
        data.check_ranks(pq.read_table(f"{scratch}/ranks"))
    return seconds, peak[0]


def process(scale, repeats):
    """A whole process, and its peak memory at the smallest heap that costs under half as much time again."""
    from benchmarks import graphs
    from benchmarks.timing import report

    data = graphs.rmat(scale)
    rounds = [[measure(who, data, "12g") for who in ("ours", "GraphX")] for _ in range(repeats)]
    seconds = [[each[0] for each in column] for column in zip(*rounds, strict=True)]
    report("PageRank, whole process", "GraphX", *seconds)
    smallest = []
    for who, times in zip(("ours", "GraphX"), seconds, strict=True):
        trials = ((heap, measure(who, data, heap, 1.5 * max(times))) for heap in ("512m", "1g", "2g", "3g", "4g", "6g"))
        smallest.append(next((heap, measured[1]) for heap, measured in trials if measured))
    (our_heap, ours), (their_heap, theirs) = smallest
    report(f"Peak memory, {our_heap} heap", f"GraphX, {their_heap} heap", [ours], [theirs], "GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
