"""One PageRank on each runner, as `pregel compare` measures it."""

import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import session

RUNNERS = ["beam", "spark-interpreted", "spark-shuffle", "spark", "local"]


def mapreduce(scale, repeats):
    """Ten iterations on a million edges, in one round. Each runner but Beam has run once before."""
    session()
    graph = pregel.Graph(pq.read_table(graphs.rmat(scale - 4).path))
    for runners in (RUNNERS[1:], RUNNERS):
        comparison = pregel.compare(pregel.algorithms.pagerank, graph, runners=runners, iterations=10)
        assert comparison.agree
    for name, measured in comparison.measurements.items():
        yield {
            "table": "mapreduce",
            "Runner": f"`{name}`",
            "Supersteps' time": f"{measured.run_seconds:.3g} s",
            "With loading": f"{measured.total_seconds:.3g} s",
            "Read and written": f"{(measured.bytes_read + measured.bytes_written) / 1e6:.3g} MB",
            "Shuffled": f"{measured.bytes_shuffled / 1e6:.3g} MB",
        }
