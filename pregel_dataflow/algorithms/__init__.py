"""Ready-made algorithms. Each takes a graph, its own options and those of `pregel.run`, and returns a `Result`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pregel_dataflow.algorithms.centrality.betweenness import betweenness
    from pregel_dataflow.algorithms.centrality.degrees import degrees
    from pregel_dataflow.algorithms.centrality.eigenvector_centrality import eigenvector_centrality
    from pregel_dataflow.algorithms.centrality.harmonic_centrality import harmonic_centrality
    from pregel_dataflow.algorithms.centrality.hits import hits
    from pregel_dataflow.algorithms.centrality.katz_centrality import katz_centrality
    from pregel_dataflow.algorithms.centrality.pagerank import pagerank
    from pregel_dataflow.algorithms.centrality.personalized_pagerank import personalized_pagerank
    from pregel_dataflow.algorithms.cohesion.core_number import core_number
    from pregel_dataflow.algorithms.cohesion.triangles import clustering_coefficient, triangle_count
    from pregel_dataflow.algorithms.communities.label_propagation import label_propagation
    from pregel_dataflow.algorithms.communities.leiden import leiden, louvain
    from pregel_dataflow.algorithms.communities.modularity import modularity
    from pregel_dataflow.algorithms.communities.partition import partition
    from pregel_dataflow.algorithms.communities.semi_clustering import semi_clustering
    from pregel_dataflow.algorithms.components.connected_components import connected_components
    from pregel_dataflow.algorithms.components.strongly_connected_components import strongly_connected_components
    from pregel_dataflow.algorithms.components.track_components import track_components
    from pregel_dataflow.algorithms.flow.maximum_flow import maximum_flow
    from pregel_dataflow.algorithms.matching.bipartite_matching import bipartite_matching
    from pregel_dataflow.algorithms.matching.graph_coloring import graph_coloring
    from pregel_dataflow.algorithms.matching.maximal_independent_set import maximal_independent_set
    from pregel_dataflow.algorithms.paths.bfs import bfs
    from pregel_dataflow.algorithms.paths.cycles import cycles
    from pregel_dataflow.algorithms.paths.distances import distances
    from pregel_dataflow.algorithms.paths.earliest_arrival import earliest_arrival
    from pregel_dataflow.algorithms.paths.extremes import max_value, min_value
    from pregel_dataflow.algorithms.paths.shortest_paths import shortest_paths
    from pregel_dataflow.algorithms.similarity.fast_rp import fast_rp
    from pregel_dataflow.algorithms.similarity.link_scores import link_scores
    from pregel_dataflow.algorithms.similarity.node_similarity import node_similarity
    from pregel_dataflow.algorithms.similarity.random_walks import random_walks
    from pregel_dataflow.algorithms.trees.bridges import bridges
    from pregel_dataflow.algorithms.trees.flatten_hierarchy import flatten_hierarchy
    from pregel_dataflow.algorithms.trees.minimum_spanning_forest import minimum_spanning_forest
    from pregel_dataflow.algorithms.trees.topological_levels import topological_levels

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
    "link_scores",
    "louvain",
    "max_value",
    "maximal_independent_set",
    "maximum_flow",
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
    "track_components",
    "triangle_count",
]

# Each is imported on first use, since all together would add a tenth to a short run of the command.
_HOMES = {
    "betweenness": "centrality.betweenness",
    "bfs": "paths.bfs",
    "bipartite_matching": "matching.bipartite_matching",
    "bridges": "trees.bridges",
    "clustering_coefficient": "cohesion.triangles",
    "connected_components": "components.connected_components",
    "core_number": "cohesion.core_number",
    "cycles": "paths.cycles",
    "degrees": "centrality.degrees",
    "distances": "paths.distances",
    "earliest_arrival": "paths.earliest_arrival",
    "eigenvector_centrality": "centrality.eigenvector_centrality",
    "fast_rp": "similarity.fast_rp",
    "flatten_hierarchy": "trees.flatten_hierarchy",
    "graph_coloring": "matching.graph_coloring",
    "harmonic_centrality": "centrality.harmonic_centrality",
    "hits": "centrality.hits",
    "katz_centrality": "centrality.katz_centrality",
    "label_propagation": "communities.label_propagation",
    "leiden": "communities.leiden",
    "link_scores": "similarity.link_scores",
    "louvain": "communities.leiden",
    "max_value": "paths.extremes",
    "maximal_independent_set": "matching.maximal_independent_set",
    "maximum_flow": "flow.maximum_flow",
    "min_value": "paths.extremes",
    "minimum_spanning_forest": "trees.minimum_spanning_forest",
    "modularity": "communities.modularity",
    "node_similarity": "similarity.node_similarity",
    "pagerank": "centrality.pagerank",
    "partition": "communities.partition",
    "personalized_pagerank": "centrality.personalized_pagerank",
    "random_walks": "similarity.random_walks",
    "semi_clustering": "communities.semi_clustering",
    "shortest_paths": "paths.shortest_paths",
    "strongly_connected_components": "components.strongly_connected_components",
    "topological_levels": "trees.topological_levels",
    "track_components": "components.track_components",
    "triangle_count": "cohesion.triangles",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = algorithm = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return algorithm


def __dir__() -> list[str]:
    return __all__
