"""Ready-made algorithms. Each takes a graph, its own options and those of `pregel.run`, and returns a `Result`."""

from pregel_dataflow.algorithms.betweenness import betweenness
from pregel_dataflow.algorithms.bfs import bfs
from pregel_dataflow.algorithms.bipartite_matching import bipartite_matching
from pregel_dataflow.algorithms.bridges import bridges
from pregel_dataflow.algorithms.connected_components import connected_components
from pregel_dataflow.algorithms.core_number import core_number
from pregel_dataflow.algorithms.cycles import cycles
from pregel_dataflow.algorithms.degrees import degrees
from pregel_dataflow.algorithms.distances import distances
from pregel_dataflow.algorithms.earliest_arrival import earliest_arrival
from pregel_dataflow.algorithms.eigenvector_centrality import eigenvector_centrality
from pregel_dataflow.algorithms.extremes import max_value, min_value
from pregel_dataflow.algorithms.fast_rp import fast_rp
from pregel_dataflow.algorithms.flatten_hierarchy import flatten_hierarchy
from pregel_dataflow.algorithms.graph_coloring import graph_coloring
from pregel_dataflow.algorithms.harmonic_centrality import harmonic_centrality
from pregel_dataflow.algorithms.hits import hits
from pregel_dataflow.algorithms.katz_centrality import katz_centrality
from pregel_dataflow.algorithms.label_propagation import label_propagation
from pregel_dataflow.algorithms.leiden import leiden, louvain
from pregel_dataflow.algorithms.maximal_independent_set import maximal_independent_set
from pregel_dataflow.algorithms.minimum_spanning_forest import minimum_spanning_forest
from pregel_dataflow.algorithms.modularity import modularity
from pregel_dataflow.algorithms.node_similarity import node_similarity
from pregel_dataflow.algorithms.pagerank import pagerank
from pregel_dataflow.algorithms.partition import partition
from pregel_dataflow.algorithms.personalized_pagerank import personalized_pagerank
from pregel_dataflow.algorithms.random_walks import random_walks
from pregel_dataflow.algorithms.semi_clustering import semi_clustering
from pregel_dataflow.algorithms.shortest_paths import shortest_paths
from pregel_dataflow.algorithms.strongly_connected_components import strongly_connected_components
from pregel_dataflow.algorithms.topological_levels import topological_levels
from pregel_dataflow.algorithms.triangles import clustering_coefficient, triangle_count

__all__ = [
    "betweenness",
    "bfs",
    "bipartite_matching",
    "bridges",
    "clustering_coefficient",
    "connected_components",
    "core_number",
    "cycles",
    "degrees",
    "distances",
    "earliest_arrival",
    "eigenvector_centrality",
    "fast_rp",
    "flatten_hierarchy",
    "graph_coloring",
    "harmonic_centrality",
    "hits",
    "katz_centrality",
    "label_propagation",
    "leiden",
    "louvain",
    "max_value",
    "maximal_independent_set",
    "min_value",
    "minimum_spanning_forest",
    "modularity",
    "node_similarity",
    "pagerank",
    "partition",
    "personalized_pagerank",
    "random_walks",
    "semi_clustering",
    "shortest_paths",
    "strongly_connected_components",
    "topological_levels",
    "triangle_count",
]
