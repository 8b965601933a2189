"""What every Spark must do with graphs as values."""

import runpy
from pathlib import Path

import gas_samples
import networkx as nx
import pandas as pd
import pytest
import samples
from samples import assert_same, random_network

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

leaders = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "community_leaders.py"))["leaders"]


def graph_of(session, network, **options):
    edges = session.createDataFrame(nx.to_pandas_edgelist(network, "src", "dst"))
    people = pd.DataFrame([(id, x, f"n{id}") for id, x in network.nodes(data="value")], columns=["id", "value", "name"])
    return pregel.Graph(edges, session.createDataFrame(people), directed=network.is_directed(), **options)


def short_chain(session, blocks):
    """A parent's result, a DataFrame and a predicate. It is read after the parent is closed."""
    network = random_network(1, True)
    with graph_of(session, network, partitions=blocks) as graph:
        hops = algorithms.bfs(graph, 20, cutoff=2, compile=False)
        near = hops.graph.subgraph(lambda vertex: vertex.value is not None)
    with near, near.subgraph(session.range(18)) as child:
        distances = nx.shortest_path_length(network, 20)
        nx.set_node_attributes(network, distances, "value")
        assert_same(child, network.subgraph(id for id in range(18) if distances.get(id, 9) <= 2), backwards=False)


def long_chain(session, blocks, path):
    network = random_network(2, True)
    with graph_of(session, network, partitions=blocks) as graph:
        chain = graph.reverse().undirected().simple()
        for most in range(24, 19, -1):
            chain = chain.subgraph(range(most))
        expected = samples.simple(samples.undirected(network)).subgraph(range(20))
        assert_same(chain, expected, backwards=False)
        chain.contract(graph.vertices).save(path)
        chain.close()
        result = algorithms.max_value(graph, compile=False, exchange="shuffle")
        with pregel.Graph(result.edges, graph.vertices, partitions=2) as again:
            assert_same(again, network)
            joined = again.vertices.rename("own").join(result).top(2, "own", per="value")
            assert [row.id for row in joined.to_spark().collect()] == [id for id, _ in joined.to_list()] != []
    expected = samples.contracted(expected, dict(network.nodes(data="value")))
    for count in (None, 2):
        with pregel.open_graph(path, spark=session, partitions=count) as opened:
            assert_same(opened, expected, backwards=False)
    return expected


def hubs_and_placement(session, blocks):
    """A hub whose edges stray as they load, a program on its mirrors and one that gathers them, and placement."""
    star = session.range(1, 30_001, 1, 2).selectExpr("0L src", "id dst", "cast(id % 7 as double) weight")
    with pregel.Graph(star, partitions=blocks) as graph:
        ranks = pregel.run(gas_samples.Spread(), graph)
        assert ranks.stats.split_hubs == 1 and max(ranks.stats.graph.edges_per_block) < 1.1 * 30_000 / blocks
        assert ranks.to_dict() == {0: 0} | dict.fromkeys(range(1, 30_001), 30_000)
        distances = algorithms.shortest_paths(graph, 0)
        assert distances.stats.gathered_hubs == 1
        assert distances.to_dict() == {id: id % 7 for id in range(30_001)}
    network = random_network(3, True)
    labels = session.range(25).selectExpr("id", "id % 2 value")
    with graph_of(session, network, partitions=blocks, split_hubs=5) as graph, graph.repartition(labels) as placed:
        found = pregel.run(gas_samples.example("gas_pagerank.py")["Rank"](), placed, schedule="async")
        assert found.to_dict() == pytest.approx(gas_samples.ranks_of(network))
        assert found.stats.split_hubs and len(found.stats.graph.edges_per_block) == 2


def phases(session, blocks):
    """Each stands on what an earlier run has left with the blocks."""
    network = random_network(5, False, vertices=40, edges=30)
    edges = session.createDataFrame(nx.to_pandas_edgelist(network, "src", "dst"))
    with (
        pregel.Graph(edges.where("weight < 5"), directed=False, partitions=blocks) as old,
        pregel.Graph(edges.where("weight >= 5"), directed=False, partitions=blocks) as new,
    ):
        labels = algorithms.connected_components(new, previous=algorithms.connected_components(old)).to_dict()
    found = {frozenset(id for id in labels if labels[id] == label) for label in labels.values()}
    assert found == {frozenset(part) for part in nx.connected_components(network) if part <= labels.keys()}


def the_example(session, blocks):
    network = random_network(4, True, vertices=60, edges=150)
    with graph_of(session, network, partitions=blocks) as graph:
        found = leaders(graph, {"iterations": 3}, {"synchronous": True, "iterations": 2}).to_list()
    people = pd.DataFrame({"id": list(network), "name": [f"n{id}" for id in network]})
    graph = pregel.Graph(list(network.edges(data="weight")), people, partitions=blocks)
    assert found == leaders(graph, {"iterations": 3}, {"synchronous": True, "iterations": 2}).to_list() != []
