import random
import sys

import networkx as nx
import pytest

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.compiler import call

pytestmark = pytest.mark.slow  # compiling the partitioner's programs takes long


def road(side):
    draws, grid = random.Random(1), nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    nx.set_edge_attributes(grid, {edge: float(draws.randrange(1, 99)) for edge in grid.edges}, "weight")
    return grid


def assert_good(graph, parts, most_cut=0.1):
    labels = algorithms.partition(graph, parts)
    found = algorithms.degrees(graph.repartition(labels)).stats.graph
    homes, edges = labels.to_dict(), graph.edges.to_list()
    assert sum(homes[a] != homes[b] for a, b, _ in edges) / len(edges) == pytest.approx(found.cut_share)
    assert found.cut_share < most_cut
    assert found.edges_per_block == pytest.approx([sum(found.edges_per_block) / parts] * parts, rel=0.1)


@pytest.mark.parametrize(("side", "parts"), [(32, 8), (100, 8), (60, 5), (9, 1)])
def test_a_grid(side, parts):
    assert_good(pregel.Graph.from_networkx(road(side)), parts)


def test_the_streets_of_rome(data):
    assert_good(pregel.read_graph(data / "real" / "rome99.gr"), 8)


def test_components_and_a_star():
    assert_good(pregel.Graph([(n, n + 1) for n in range(4000) if n % 5], directed=False), 8, 0.01)
    assert_good(pregel.Graph([(n, 0) for n in range(1, 2000)]), 4, 0.8)


def test_a_graph_that_is_too_large_to_gather(monkeypatch):
    monkeypatch.setattr(sys.modules[algorithms.partition.__module__], "MOST_GATHERED", 5000)
    assert_good(pregel.Graph.from_networkx(road(100), partitions=3), 8)


def test_there_are_as_many_parts_as_blocks():
    graph = pregel.Graph.from_networkx(road(6), partitions=3)
    assert set(algorithms.partition(graph, compile=False).to_dict().values()) == {0, 1, 2}
    with pytest.raises(pregel.PregelError, match="1,024"):
        algorithms.partition(graph, 5000)


@pytest.mark.parametrize("direction", ["out", "in", "both"])
@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_shortest_paths_at_once(direction, compile):
    network = nx.gnm_random_graph(60, 130, seed=1, directed=True)
    nx.set_edge_attributes(network, {edge: float(sum(edge) % 7) for edge in network.edges}, "weight")
    graph = pregel.Graph.from_networkx(network, partitions=3, split_hubs=5)
    seen = {"out": network, "in": network.reverse(), "both": nx.MultiDiGraph(network)}[direction]
    seen.add_edges_from(network.reverse().edges(data=True) if direction == "both" else ())
    result = algorithms.shortest_paths(graph, [1, 2], cutoff=9, direction=direction, schedule="async", compile=compile)
    assert result.to_dict() == dict.fromkeys(network) | nx.multi_source_dijkstra_path_length(seen, {1, 2}, 9)
    assert result.stats.schedule == "async"
    with pytest.raises(pregel.GraphError, match="not a vertex"):
        algorithms.shortest_paths(graph, 99, direction=direction, schedule="async", compile=compile)


def test_shortest_paths_run_at_once_where_that_pays():
    network = road(60)
    hashed = pregel.Graph.from_networkx(network, partitions=4)
    placed, scattered = (
        hashed.repartition({n: block(n) for n in network}) for block in (lambda n: n // 900, lambda n: n % 4)
    )
    results = [algorithms.shortest_paths(graph, 0) for graph in (hashed, scattered, placed)]
    assert [result.stats.schedule for result in results] == ["sync", "sync", "async"]
    assert all(result.to_dict() == nx.single_source_dijkstra_path_length(network, 0) for result in results)
    updates = [sum(step.active_vertices for step in result.stats.supersteps) for result in results]
    assert updates[2] < updates[0] / 2
    negative = algorithms.shortest_paths(pregel.Graph([(1, 2, -1.0)]), 1, schedule="async", compile=False)
    assert (negative.to_dict(), negative.stats.schedule) == ({1: 0, 2: -1}, "sync")


def test_the_search_stays_compiled_beyond_a_vertex_s_usual_memory(monkeypatch):
    monkeypatch.setattr(call, "_MOST_SCRATCH", 1 << 20)
    assert algorithms.partition(pregel.Graph.from_networkx(road(60)), 4).compiled
