"""What holds for all algorithms."""

import datetime
import uuid
from functools import partial

import pyarrow as pa
import pytest
from algorithm_samples import samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

EACH = pytest.mark.parametrize("name", [name for name in algorithms.__all__ if name != "modularity"])
SCORES = "eigenvector_centrality", "hits", "katz_centrality"
SEARCHES = "bfs", "distances", "earliest_arrival", "personalized_pagerank", "shortest_paths"
ROUNDED = "betweenness", "fast_rp", "harmonic_centrality", "pagerank", "personalized_pagerank", *SCORES
READ_VALUES = "earliest_arrival", "flatten_hierarchy", "minimum_spanning_forest", "semi_clustering", "shortest_paths"
READ_VALUES += ("maximum_flow",)


def options_of(name, source, target):
    given = {"pagerank": {"iterations": 3}, "cycles": {"max_length": 3}, "random_walks": {"length": 4, "q": 2}}
    given |= {"partition": {"parts": 2}, "link_scores": {"pairs": [(source, target)]}}
    given["maximum_flow"] = {"source": source, "target": target}
    return (
        given.get(name, {})
        | ({"source": source} if name in SEARCHES else {})
        | ({"tolerance": 0.05} if name in (*SCORES, "personalized_pagerank") else {})
    )


def comparable(name, result, roughly):
    found = {id: list(x) if name == "fast_rp" else x for id, x in result.to_dict().items()}
    return {id: pytest.approx(value) for id, value in found.items()} if roughly and name in ROUNDED else found


def call(name, id_type, partitions=2, roughly=False, **run_options):
    _, sample = next(samples(id_type, size=8))
    if name == "bipartite_matching":
        sample = sample._replace(directed=False)
    elif name in ("flatten_hierarchy", "topological_levels"):
        sample = sample._replace(edges=[edge for edge in sample.edges if edge[0] < edge[1]])
    values = {id: number for number, id in enumerate(sample.ids)} if name.endswith("_value") else None
    with sample._replace(partitions=partitions).graph(values) as graph:
        result = getattr(algorithms, name)(graph, **options_of(name, sample.edges[0][0], sample.ids[0]), **run_options)
        return comparable(name, result, roughly)


@EACH
@pytest.mark.parametrize("vertices", [[], ["a"]])
def test_a_graph_without_edges(name, vertices):
    ids, nothing = pa.array(vertices, pa.string()), pa.array([], pa.string())
    table = pa.table({"id": ids, "value": ids} if name.endswith("_value") else {"id": ids})
    graph = pregel.Graph(pa.table({"src": nothing, "dst": nothing, "weight": pa.array([], pa.float64())}), table)
    options = options_of(name, "a", "b")
    if (name in SEARCHES and not vertices) or name in ("link_scores", "maximum_flow"):
        with pytest.raises(pregel.GraphError, match="not a vertex"):
            getattr(algorithms, name)(graph, compile=False, **options)
    else:
        result = getattr(algorithms, name)(graph, compile=False, **options)
        assert result.converged
        assert result.to_arrow()["id"].combine_chunks() == ids


@pytest.mark.parametrize("name", [name for name in EACH.args[1] if not name.endswith("_value")])
@pytest.mark.parametrize("compile", [False, pytest.param("auto", marks=pytest.mark.exhaustive)])
def test_values_that_go_unread_may_be_of_any_type(name, compile):
    day, edges = datetime.date(2020, 1, 1), [("a", "b", 1.0), ("a", "c", 1.0)]
    cluttered = pregel.Graph(edges if name in READ_VALUES else [(a, b, day) for a, b, _ in edges], {"a": day})
    run = partial(getattr(algorithms, name), **options_of(name, "a", "b"))
    expected = comparable(name, run(pregel.Graph(edges), compile=False), roughly=True)
    assert comparable(name, run(cluttered, compile=compile), roughly=False) == expected


@EACH
@pytest.mark.parametrize(
    "id_type",
    [int, pytest.param(lambda n: uuid.UUID(int=n + 99), marks=pytest.mark.exhaustive), lambda n: ("crm", n)],
    ids=["int", "uuid", "composite"],
)
@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_blocks_do_not_change_the_answer(name, id_type, compile):
    assert call(name, id_type, 1, compile=compile) == call(name, id_type, 5, roughly=True, compile=False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pagerank", {"weighted": True}),
        ("pagerank", {"warm_start": True}),
        ("pagerank", {"personalization": {"a": 1e308, "b": 1e308}}),
        ("label_propagation", {"weighted": True}),
        ("semi_clustering", {}),
        *(
            (name, {"weighted": True})
            for name in ("betweenness", "degrees", "fast_rp", "leiden", "random_walks", *SCORES)
        ),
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
@pytest.mark.algorithms
@pytest.mark.parametrize(
    ("runner", "id_type"),
    [
        *(("local", str), ("spark", int), ("dataframe", int), ("beam", str)),
        *(pytest.param(*x, marks=pytest.mark.exhaustive) for x in [("spark", str), ("dataframe", str), ("beam", int)]),
    ],
)
def test_runners_agree(name, id_type, runner, request):
    """Each runner but Beam runs machine code, and is compared with the interpreter."""
    if runner in ("spark", "dataframe"):
        request.getfixturevalue("spark")
    found = call(name, id_type, runner=runner, compile=runner != "beam")
    assert found == call(name, id_type, roughly=True, runner="local", compile=False)


@pytest.mark.parametrize("name", algorithms.__all__)
def test_an_option_that_does_not_exist_is_named(name):
    with pytest.raises(pregel.PregelError, match=f"^{name} has no option 'tagret'"):
        getattr(algorithms, name)(pregel.Graph([(1, 2)]), tagret=5)
    with pytest.raises(pregel.PregelError, match="did you mean 'max_supersteps'"):
        getattr(algorithms, name)(pregel.Graph([(1, 2)]), max_superstep=5)
