"""Calls of every built-in algorithm, whose checkpoints the archives in released/ hold. The calls must never change.

To make the archive of a release, run this file with that release on the path: python released_calls.py ARCHIVE.tar.xz
"""

import inspect
import random
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

_random = random.Random(7)
EDGES = [(*_random.sample(range(14), 2), float(_random.randint(1, 6))) for _ in range(30)]
EDGES += [(13, 14, 2.0), (14, 15, 1.0), (15, 16, 3.0), (17, 18, 1.0)]
ACYCLIC = [(min(a, b), max(a, b), weight) for a, b, weight in EDGES]
VALUES = [(n, (n * 7) % 19 + 1) for n in range(19)]

GRAPHS = {
    "directed": lambda: pregel.Graph(EDGES, VALUES, partitions=2),
    "undirected": lambda: pregel.Graph(EDGES, directed=False, partitions=2),
    "acyclic": lambda: pregel.Graph(ACYCLIC, partitions=2),
    "signed": lambda: pregel.Graph([(a, b, weight - 2) for a, b, weight in ACYCLIC], partitions=2),
}
PLAIN = (
    "betweenness bridges clustering_coefficient connected_components core_number degrees eigenvector_centrality "
    "graph_coloring harmonic_centrality hits katz_centrality label_propagation leiden louvain max_value "
    "maximal_independent_set min_value minimum_spanning_forest node_similarity pagerank semi_clustering "
    "strongly_connected_components triangle_count"
)
SEARCHES = "bfs distances earliest_arrival personalized_pagerank shortest_paths"
CALLS = {
    **{name: (name, "directed", {}) for name in PLAIN.split()},
    **{name: (name, "directed", {"source": 1}) for name in SEARCHES.split()},
    "bipartite_matching": ("bipartite_matching", "undirected", {}),
    "cycles": ("cycles", "directed", {"max_length": 4}),
    "fast_rp": ("fast_rp", "directed", {"dimensions": 4}),
    "flatten_hierarchy": ("flatten_hierarchy", "acyclic", {}),
    "link_scores": ("link_scores", "directed", {"pairs": [(1, 2), (3, 14)]}),
    "maximum_flow": ("maximum_flow", "directed", {"source": 1, "target": 16}),
    "track_components": ("track_components", "directed", {}),
    "modularity": ("modularity", "directed", {}),
    "partition": ("partition", "directed", {"parts": 2}),
    "random_walks": ("random_walks", "directed", {"length": 5, "q": 2}),
    "topological_levels": ("topological_levels", "acyclic", {}),
    "bfs-paths": ("bfs", "directed", {"source": 1, "paths": True}),
    "shortest_paths-paths": ("shortest_paths", "directed", {"source": 1, "paths": True}),
    "shortest_paths-signed": ("shortest_paths", "signed", {"source": 1}),
    "pagerank-options": ("pagerank", "directed", {"weighted": True, "warm_start": True, "personalization": {1: 1}}),
    "label_propagation-weighted": ("label_propagation", "directed", {"weighted": True}),
    "label_propagation-synchronous": ("label_propagation", "directed", {"synchronous": True, "iterations": 5}),
    "connected_components-sizes": ("connected_components", "directed", {"sizes": True}),
    "betweenness-weighted": ("betweenness", "directed", {"weighted": True}),
    "harmonic_centrality-estimated": ("harmonic_centrality", "directed", {"error": 0.25}),
}


class Crash(Exception):
    pass


def call(title, **run_options):
    name, graph, options = CALLS[title]
    return getattr(algorithms, name)(GRAPHS[graph](), compile=False, **options, **run_options)


def crash(title, folder, supersteps):
    """Leaves the checkpoints of a run that ended after so many supersteps."""
    steps = []

    def count(step):
        steps.append(step)
        if len(steps) == supersteps:
            raise Crash

    try:
        call(title, checkpoint_dir=folder, checkpoint_every=1, progress=count)
    except Crash:
        return
    raise AssertionError(f"{title} ended too soon")


def write(archive):
    with tempfile.TemporaryDirectory() as root, tarfile.open(archive, "w:xz") as tar:
        for title, (name, _, options) in CALLS.items():
            if hasattr(algorithms, name) and set(options) <= set(
                inspect.signature(getattr(algorithms, name)).parameters
            ):
                call(title, progress=(steps := []).append)
                for supersteps in {1, (len(steps) + 1) // 2}:
                    crash(title, Path(root, title, str(supersteps)), supersteps)
        for path in sorted(Path(root).rglob("*.*")):
            entry = tarfile.TarInfo(path.relative_to(root).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(entry, file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(sys.argv[1])
