"""What holds for all algorithms."""

import datetime
from functools import partial

import pyarrow as pa
import pytest
from algorithm_samples import samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

EACH = pytest.mark.parametrize("name", algorithms.__all__)
SCORES = "eigenvector_centrality", "hits", "katz_centrality"


def call(name, id_type, **run_options):
    _, sample = next(samples(id_type, size=8))
    if name == "bipartite_matching":
        sample = sample._replace(directed=False)
    elif name in ("flatten_hierarchy", "topological_levels"):
        sample = sample._replace(edges=[edge for edge in sample.edges if edge[0] < edge[1]])
    values = {id: number for number, id in enumerate(sample.ids)} if name.endswith("_value") else None
    search = {"source": sample.edges[0][0]}
    options = {"bfs": search, "shortest_paths": search, "pagerank": {"iterations": 3}}.get(name, {})
    options = {"tolerance": 0.05} if name in SCORES else options
    with sample._replace(partitions=2).graph(values) as graph:
        found = getattr(algorithms, name)(graph, **options, **run_options).to_dict()
    rounds = name in ("pagerank", *SCORES) and run_options["runner"] == "local"
    return {id: pytest.approx(value) for id, value in found.items()} if rounds else found


@EACH
@pytest.mark.parametrize("vertices", [[], ["a"]])
def test_a_graph_without_edges(name, vertices):
    ids, nothing = pa.array(vertices, pa.string()), pa.array([], pa.string())
    table = pa.table({"id": ids, "value": ids} if name.endswith("_value") else {"id": ids})
    graph = pregel.Graph(pa.table({"src": nothing, "dst": nothing}), table)
    options = {"source": "a"} if name in ("bfs", "shortest_paths") else {}
    if options and not vertices:
        with pytest.raises(pregel.GraphError, match="not a vertex"):
            getattr(algorithms, name)(graph, compile=False, **options)
    else:
        result = getattr(algorithms, name)(graph, compile=False, **options)
        assert result.converged
        assert result.to_arrow()["id"].combine_chunks() == ids


@pytest.mark.parametrize("name", [name for name in algorithms.__all__ if not name.endswith("_value")])
@pytest.mark.parametrize("compile", [False, pytest.param("auto", marks=pytest.mark.slow)])
def test_values_that_go_unread_may_be_of_any_type(name, compile):
    day, edges = datetime.date(2020, 1, 1), [("a", "b"), ("a", "c")]
    reads_weights = name in ("flatten_hierarchy", "semi_clustering", "shortest_paths")
    cluttered = pregel.Graph(edges if reads_weights else [(*edge, day) for edge in edges], {"a": day})
    options = {"source": "a"} if name in ("bfs", "shortest_paths") else {"tolerance": 0.05} if name in SCORES else {}
    run = partial(getattr(algorithms, name), **options)
    assert run(cluttered, compile=compile).to_dict() == run(pregel.Graph(edges), compile=False).to_dict()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pagerank", {"weighted": True}),
        ("pagerank", {"warm_start": True}),
        ("pagerank", {"personalization": {"a": 1e308, "b": 1e308}}),
        ("label_propagation", {"weighted": True}),
        ("semi_clustering", {}),
        *((name, {"weighted": True}) for name in ("degrees", *SCORES)),
    ],
)
def test_sums_that_overflow_are_refused(name, options):
    graph = pregel.Graph([("a", "b", 1e308), ("a", "c", 1e308)], {"a": 1e308, "b": 1e308})
    with pytest.raises(pregel.PregelError, match=r"overflow|finite sum"):
        getattr(algorithms, name)(graph, compile=False, **options)


def test_a_hierarchy_multiplies_beyond_floats():
    graph = pregel.Graph([("a", "b", 1e308), ("b", "c", 1e308)])
    assert algorithms.flatten_hierarchy(graph, compile=False).to_dict()["c"].quantity == 10**616


@EACH
@pytest.mark.slow
@pytest.mark.parametrize("id_type", [int, str])
@pytest.mark.parametrize("runner", ["spark", "beam"])
def test_runners_agree(name, id_type, runner, request):
    request.getfixturevalue("spark") if runner == "spark" else pytest.importorskip("apache_beam")
    assert call(name, id_type, runner=runner) == call(name, id_type, runner="local", compile=False)
