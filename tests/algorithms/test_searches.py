"""Shortest paths, breadth-first search, and the spreading of extremes."""

import math
import random
from itertools import pairwise

import networkx as nx
import pytest
from algorithm_samples import each_way, each_way_of_an_option, samples

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import bfs, max_value, min_value, shortest_paths

SEARCHES = pytest.mark.parametrize("search", [shortest_paths, bfs])


def searches(search, id_type):
    """A graph, options, the graph as NetworkX should walk it, and the distances that it finds."""
    for number, (rng, sample) in enumerate(samples(id_type, 9)):
        direction, walked = ("out", "in", "both")[number // 3], nx.MultiDiGraph()
        walked.add_nodes_from(sample.ids)
        for a, b, weight in sample.edges:
            for ends, skipped_by in (((a, b), "in"), ((b, a), "out")):
                if direction != skipped_by or not sample.directed:
                    walked.add_edge(*ends, weight=1 if search is bfs else weight)
        sources, cutoff = rng.sample(sample.ids, rng.choice([1, 3])), rng.choice([None, 2])
        expected = dict.fromkeys(sample.ids) | nx.multi_source_dijkstra_path_length(walked, sources, cutoff)
        yield sample.graph(), {"source": sources, "cutoff": cutoff, "direction": direction}, walked, expected


@SEARCHES
@each_way
def test_distances_agree_with_networkx(search, id_type, compile):
    for graph, options, _, expected in searches(search, id_type):
        assert search(graph, compile=compile, **options).to_dict() == expected


@SEARCHES
@each_way_of_an_option
def test_paths_are_real_and_shortest(search, id_type, compile):
    for graph, options, walked, expected in searches(search, id_type):
        routes = search(graph, paths=True, compile=compile, **options).to_dict()
        steps = search(graph, predecessors=True, compile=compile, **options).to_dict()
        assert {id: route and route.distance for id, route in routes.items()} == expected
        assert steps == {id: route and route[:2] for id, route in routes.items()}
        for id, (distance, predecessor, path) in ((id, route) for id, route in routes.items() if route):
            assert path[0] in options["source"]
            assert [None, *path][-2:] == [predecessor, id]
            assert sum(min(e["weight"] for e in walked[a][b].values()) for a, b in pairwise(path)) == distance


@each_way
def test_negative_weights_agree_with_bellman_ford(id_type, compile):
    outcomes = set()
    for rng, sample in samples(id_type, 16, size=12):
        sample = sample._replace(directed=True, edges=[(a, b, weight - 0.75) for a, b, weight in sample.edges])
        source = rng.choice(sample.edges)[0]
        try:
            expected = nx.single_source_bellman_ford_path_length(sample.networkx(), source)
        except nx.NetworkXUnbounded:
            outcomes.add("cycle")
            with pytest.raises(pregel.GraphError, match="negative cycle"):
                shortest_paths(sample.graph(), source, compile=compile)
        else:
            outcomes.add("distances")
            found = shortest_paths(sample.graph(), source, compile=compile).to_dict()
            assert found == dict.fromkeys(sample.ids) | expected
    assert outcomes == {"cycle", "distances"}


def test_a_detour_beats_a_heavy_edge():
    graph = pregel.Graph([("a", "b", 1.0), ("b", "c", 1.0), ("a", "c", 5.0)], ["d"])
    routes = shortest_paths(graph, "a", paths=True).to_dict()
    assert routes["c"] == (2, "b", ["a", "b", "c"])
    assert routes["d"] is None


@pytest.mark.parametrize("paths", [False, True])
@pytest.mark.parametrize(
    ("weight", "options", "cause"),
    [
        (1, {"source": "z"}, "source names 'z', which is not a vertex"),
        (1, {"source": ["a", "z"]}, "source names 'z', which is not a vertex"),
        (1, {"source": 7}, "ids are of type str"),
        (1, {"source": []}, "at least one"),
        (1, {"direction": "up"}, "direction must be one of"),
        (1, {"cutoff": -1}, "cutoff must be"),
        (None, {}, "from 'b' to 'a' has a null weight"),
        (math.nan, {}, "must be finite"),
        (-2, {}, "negative cycle"),
        (-0.5, {"cutoff": 3}, "a cutoff or a target needs weights of at least 0"),
        (-0.5, {"direction": "both"}, "followed both ways"),
    ],
)
def test_refusals(weight, options, cause, paths):
    graph = pregel.Graph([("a", "b", 1), ("b", "a", weight)])
    with pytest.raises(pregel.PregelError, match=cause):
        shortest_paths(graph, **{"source": "a"} | options, paths=paths, compile=False)


def test_bfs_names_an_unknown_source():
    with pytest.raises(pregel.GraphError, match="source names 9"):
        bfs(pregel.Graph([(1, 2)]), [1, 9], compile=False)


@pytest.mark.parametrize(("spread", "extreme"), [(min_value, min), (max_value, max)])
@each_way_of_an_option
def test_extremes_are_those_of_the_ancestors(spread, extreme, id_type, compile):
    for rng, sample in samples(id_type, 4):
        values, graph = {id: rng.randrange(99) for id in sample.ids[::2]}, sample.networkx()
        reaching = {id: (nx.ancestors(graph, id) | {id}) & set(values) for id in sample.ids}
        expected = {id: extreme(map(values.get, others), default=None) for id, others in reaching.items()}
        assert spread(sample.graph(values), compile=compile).to_dict() == expected


@pytest.mark.parametrize("leaves", [0, 4])
@pytest.mark.parametrize("cycle", [(31.9, -31.9), (0.3, -0.1, -0.2), (1e15 + 0.5, 0.1, -1e15 - 0.5, -0.1)])
def test_rounding_makes_no_negative_cycle(cycle, leaves):
    ring = [(at + 1, (at + 1) % len(cycle) + 1, weight) for at, weight in enumerate(cycle)]
    graph = pregel.Graph([(0, 1, 0.3), *ring, *((0, -leaf - 1, 1.0) for leaf in range(leaves))])
    routes = shortest_paths(graph, 0, paths=True, compile=False).to_dict()
    assert routes[1] == (0.3, 0, [0, 1])
    assert routes[len(cycle)].path == list(range(len(cycle) + 1))
    assert shortest_paths(graph, 0, compile=False).to_dict() == {id: route.distance for id, route in routes.items()}


def test_differences_in_height_add_up_to_the_difference_in_height():
    for rng, sample in samples(int, 8):
        height = {id: rng.randrange(10**6) / 1000 for id in sample.ids}
        sample = sample._replace(directed=True, edges=[(a, b, height[b] - height[a]) for a, b, _ in sample.edges])
        source = sample.edges[0][0]
        routes = shortest_paths(sample.graph(), source, paths=True, compile=False).to_dict()
        for id in nx.descendants(sample.networkx(), source):
            assert routes[id].distance == pytest.approx(height[id] - height[source], abs=1e-9)
            assert len(set(routes[id].path)) == len(routes[id].path)


@pytest.mark.parametrize("cycle", [(1e15, -1e15 - 1), (0.5, -0.5 - 1e-12), (-1e-300,)])
def test_a_cycle_that_is_barely_negative_is_one(cycle):
    graph = pregel.Graph([(at, (at + 1) % len(cycle), weight) for at, weight in enumerate(cycle)])
    with pytest.raises(pregel.GraphError, match="negative cycle"):
        shortest_paths(graph, 0, compile=False)


@pytest.mark.parametrize(("size", "compile"), [(500, False), pytest.param(16_000, True, marks=pytest.mark.exhaustive)])
def test_a_slight_negative_cycle_is_found_in_few_supersteps(size, compile):
    rng, steps = random.Random(1), []
    edges = [(a, rng.randrange(size), rng.uniform(1, 2)) for a in range(size) for _ in range(4)]
    graph = pregel.Graph([*edges, (7, 8, 1.0), (8, 9, 1.0), (9, 7, -2.001)], partitions=2)
    with pytest.raises(pregel.GraphError, match="negative cycle"):
        shortest_paths(graph, 0, compile=compile, progress=steps.append)
    assert len(steps) < 40


@pytest.mark.exhaustive
@pytest.mark.parametrize("runner", ["spark", "beam"])
def test_negative_weights_on_other_runners(runner, request):
    request.getfixturevalue("spark") if runner == "spark" else pytest.importorskip("apache_beam")
    with pregel.Graph([("a", "b", 0.3), ("b", "c", 31.9), ("c", "b", -31.9), ("d", "d", -1)]) as graph:
        assert shortest_paths(graph, "a", runner=runner).to_dict() == {"a": 0, "b": 0.3, "c": 0.3 + 31.9, "d": None}
        with pytest.raises(pregel.GraphError, match="negative cycle"):
            shortest_paths(graph, "d", runner=runner)


@pytest.mark.parametrize("weight", [2.0, -2.0])
def test_a_search_resumes_whatever_the_signs(weight, tmp_path):
    graph = pregel.Graph([(0, 1, 1.0), (1, 2, weight), (2, 3, 1.0)])
    options = {"compile": False, "checkpoint_dir": tmp_path, "checkpoint_every": 1}
    with pytest.warns(pregel.ConvergenceWarning):
        shortest_paths(graph, 0, max_supersteps=2, **options)
    assert shortest_paths(graph, 0, resume=True, **options).to_dict() == {0: 0, 1: 1, 2: 1 + weight, 3: 2 + weight}


@pytest.mark.parametrize("paths", [False, True])
@pytest.mark.parametrize("weight", [1e308, -1e308])
def test_a_distance_that_overflows_is_an_error(weight, paths):
    with pytest.raises(pregel.GraphError, match="overflow"):
        shortest_paths(pregel.Graph([(0, 1, weight), (1, 2, weight)]), 0, paths=paths, compile=False)


def test_an_overflow_is_harmless_on_a_path_that_does_not_count():
    heavy = [(0, 1, 1e308), (1, 2, 1e308)]
    assert shortest_paths(pregel.Graph(heavy), 0, cutoff=1.5e308, compile=False).to_dict() == {0: 0, 1: 1e308, 2: None}
    graph = pregel.Graph([*heavy, (0, 3, 1), (3, 4, 1), (4, 2, 1)])
    assert shortest_paths(graph, 0, compile=False).to_dict()[2] == 3
    assert shortest_paths(graph, 0, paths=True, compile=False).to_dict()[2] == (3, 4, [0, 3, 4, 2])
