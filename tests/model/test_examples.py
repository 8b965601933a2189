import random
import re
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


@pytest.mark.slow
def test_the_graphframes_script_in_the_manual(spark):
    script, own, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/graphframes.md").read_text(), re.DOTALL)
    exec(script + own, names := {"spark": spark})
    assert [(row.x.id, row.y.id) for row in names["mutual"].collect()] == [("a", "b")]
    assert max(names["ranks"].collect(), key=lambda row: row.pagerank).id == "b" and names["triangles"] == 0


def test_the_recipe_for_a_number_of_iterations_gives_the_answer_of_graphframes():
    """In three iterations GraphFrames takes a to 0.5, 0.25 and 0.125, and b to 0.6, 0.35 and 0.2."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/graphframes.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "class Damped" in block), scope := {"__name__": "page"})
    assert scope["result"].to_dict() == pytest.approx({"a": 0.125, "b": 0.2})


@pytest.mark.parametrize(
    "page", ["README.md", "docs/programs.md", "docs/changes.md", "docs/graphs.md", "docs/gas.md", "docs/patterns.md"]
)
def test_the_python_in_the_docs_prints_what_its_comments_say(page, capsys):
    source = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(compile(source, page, "exec"), {"__name__": "builtins"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", source, re.MULTILINE) != []
