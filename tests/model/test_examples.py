import random
import runpy
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy.cluster.vq import kmeans2

import pregel_dataflow as pregel

ROOT = Path(__file__).parents[2]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_coarsening_gives_the_quotient_graph(compile):
    fine, draws = nx.gnm_random_graph(40, 90, seed=1), random.Random(1)
    edges = [(a, b, float(draws.randrange(1, 99))) for a, b in fine.edges]
    graph = pregel.Graph(edges, directed=False, partitions=3)
    result = pregel.run(example("coarsening.py")["Coarsen"](levels=3), graph, compile=compile)

    groups = result.select("members").to_dict()
    assert len(groups) < 25
    assert sorted(id for members in groups.values() for id in members) == sorted(id for id in fine if fine[id])
    assert all(nx.is_connected(fine.subgraph(members)) and min(members) == id for id, members in groups.items())
    home, weights = {member: id for id, members in groups.items() for member in members}, Counter()
    for a, b, weight in edges:
        weights.update({(home[a], home[b]): weight, (home[b], home[a]): weight})
    assert result.edges.to_list() == sorted((a, b, weight) for (a, b), weight in weights.items() if a != b)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_k_means_agrees_with_scipy(compile):
    points = np.random.default_rng(0).normal(size=(120, 3))
    centres, clusters = kmeans2(points, points[:4].copy(), iter=100, minit="matrix")
    graph = pregel.Graph([], enumerate(points.tolist()), partitions=3)
    result = pregel.run(example("k_means.py")["KMeans"](points[:4].tolist()), graph, compile=compile)
    assert list(result.select("cluster").to_dict().values()) == clusters.tolist()
    assert result.aggregated["centres"] == pytest.approx(centres.ravel())
