"""From Parquet to Parquet in a process of its own, with an empty compile cache.

The imports are within the functions, so that GraphX's process pays for none that it does not need.
"""

import os
import subprocess
import sys
import tempfile


def main(who, source, target):
    from benchmarks.contenders import CORES, GraphX, session

    spark = session()
    if who == "GraphX":
        ranks = GraphX(spark, source).pagerank()
    else:
        import pregel_dataflow as pregel
        from benchmarks.programs import PageRank

        ranks = pregel.run(PageRank(), pregel.Graph(spark.read.parquet(source), partitions=CORES)).to_spark()
    ranks.write.parquet(target)
    spark.stop()


def seconds_of(who, data):
    import pyarrow.parquet as pq

    from benchmarks.timing import timed

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        command = [sys.executable, "-m", __name__, who, data.path, f"{scratch}/ranks"]
        environment = os.environ | {"PREGEL_CACHE_DIR": scratch, "SPARK_LOCAL_DIRS": scratch}
        seconds, _ = timed(lambda: subprocess.run(command, env=environment, capture_output=True, check=True))
        data.check_ranks(pq.read_table(f"{scratch}/ranks"))
    return seconds


def process(scale, repeats):
    """PageRank as a whole process."""
    from benchmarks import graphs
    from benchmarks.timing import compared

    data = graphs.rmat(scale)
    ours, theirs = zip(*([seconds_of(who, data) for who in ("ours", "GraphX")] for _ in range(repeats)), strict=True)
    yield compared("headline", "PageRank as a whole process, with Spark's start", "GraphX", ours, theirs)


if __name__ == "__main__":
    main(*sys.argv[1:])
