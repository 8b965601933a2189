"""Ready-made algorithms. Each takes a graph, its own options and those of `pregel.run`, and returns a `Result`."""

from pregel_dataflow.algorithms.bfs import bfs
from pregel_dataflow.algorithms.connected_components import connected_components
from pregel_dataflow.algorithms.extremes import max_value, min_value
from pregel_dataflow.algorithms.pagerank import pagerank
from pregel_dataflow.algorithms.shortest_paths import shortest_paths

__all__ = [
    "bfs",
    "connected_components",
    "max_value",
    "min_value",
    "pagerank",
    "shortest_paths",
]
