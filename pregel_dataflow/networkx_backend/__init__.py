"""The NetworkX backend `pregel`. Importing NetworkX imports this file, so it must stay light."""

from typing import Any

FUNCTIONS = """
    pagerank hits eigenvector_centrality katz_centrality betweenness_centrality harmonic_centrality
    degree_centrality in_degree_centrality out_degree_centrality
    single_source_shortest_path_length single_target_shortest_path_length single_source_shortest_path
    single_source_dijkstra_path_length multi_source_dijkstra_path_length single_source_dijkstra_path
    single_source_bellman_ford_path_length all_pairs_shortest_path_length all_pairs_dijkstra_path_length
    descendants ancestors topological_generations simple_cycles
    connected_components number_connected_components is_connected
    weakly_connected_components number_weakly_connected_components is_weakly_connected
    strongly_connected_components number_strongly_connected_components is_strongly_connected
    bridges has_bridges minimum_spanning_edges triangles clustering average_clustering core_number
    louvain_communities leiden_communities asyn_lpa_communities modularity
    greedy_color maximal_independent_set maximal_matching
"""


def info() -> dict[str, Any]:
    return {
        "backend_name": "pregel",
        "project": "pregel-dataflow",
        "package": "pregel_dataflow",
        "short_summary": "Compiled vertex programs, on this machine or on Spark.",
        "functions": {name: {} for name in FUNCTIONS.split()},
    }
