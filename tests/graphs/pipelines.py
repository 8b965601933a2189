"""What every Spark must do with graphs as values."""

import runpy
from pathlib import Path

import networkx as nx
import pandas as pd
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


def the_example(session, blocks):
    network = random_network(4, True, vertices=60, edges=150)
    with graph_of(session, network, partitions=blocks) as graph:
        found = leaders(graph, {"iterations": 3}, {"synchronous": True, "iterations": 2}).to_list()
    people = pd.DataFrame({"id": list(network), "name": [f"n{id}" for id in network]})
    graph = pregel.Graph(list(network.edges(data="weight")), people, partitions=blocks)
    assert found == leaders(graph, {"iterations": 3}, {"synchronous": True, "iterations": 2}).to_list() != []
