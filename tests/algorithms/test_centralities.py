from functools import partial

import networkx as nx
import pytest
from algorithm_samples import each_way_of_an_option, samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

WEIGHTS = pytest.mark.parametrize("weight", [None, "weight"])


def summed(sample, weight):
    """NetworkX has no centralities of multigraphs. Here parallel edges add up."""
    graph = nx.DiGraph() if sample.directed else nx.Graph()
    graph.add_nodes_from(sample.ids)
    for a, b, value in sample.edges:
        graph.add_edge(a, b, weight=graph.get_edge_data(a, b, {"weight": 0})["weight"] + (value if weight else 1))
    return graph


@WEIGHTS
@each_way_of_an_option
def test_degrees(id_type, compile, weight):
    for _, sample in samples(id_type):
        graph = sample.networkx()
        kinds = (graph.degree, graph.in_degree, graph.out_degree) if sample.directed else ()
        expected = {id: tuple(x(id, weight) for x in kinds) or graph.degree(id, weight) for id in graph}
        assert algorithms.degrees(sample.graph(), weighted=bool(weight), compile=compile).to_dict() == expected


@WEIGHTS
@each_way_of_an_option
def test_scores_are_those_of_networkx(id_type, compile, weight):
    for _, sample in list(samples(id_type, count=4, size=16))[2:]:
        graph, network, close = sample.graph(), summed(sample, weight), partial(pytest.approx, abs=1e-6)
        options = {"weighted": bool(weight), "compile": compile}
        for normalized in (True, False):
            found = algorithms.katz_centrality(graph, alpha=0.02, beta=2, normalized=normalized, **options)
            assert found.to_dict() == close(
                nx.katz_centrality(network, 0.02, 2, normalized=normalized, weight="weight")
            )
        found = algorithms.eigenvector_centrality(graph, tolerance=1e-9, iterations=999, **options)
        assert found.to_dict() == close(nx.eigenvector_centrality(network, 999, 1e-9, weight="weight"))
        found = algorithms.hits(graph, **options)
        assert [found.select(x).to_dict() for x in ("hub", "authority")] == list(map(close, nx.hits(network)))


@pytest.mark.slow
def test_scores_on_a_public_graph(data):
    graph = pregel.read_graph(data / "real" / "email-Eu-core.txt", partitions=3)
    network = nx.read_edgelist(data / "real" / "email-Eu-core.txt", create_using=nx.DiGraph, nodetype=int)
    close = partial(pytest.approx, abs=1e-4)
    assert algorithms.eigenvector_centrality(graph).to_dict() == close(nx.eigenvector_centrality(network))
    assert algorithms.katz_centrality(graph, alpha=0.01).to_dict() == close(nx.katz_centrality(network, 0.01))
    assert algorithms.hits(graph).select("hub").to_dict() == pytest.approx(nx.hits(network)[0], abs=1e-8)


@pytest.mark.parametrize("algorithm", [algorithms.katz_centrality, algorithms.eigenvector_centrality, algorithms.hits])
def test_caps_and_bad_weights(algorithm):
    with pytest.warns(pregel.ConvergenceWarning, match="iterations=2"):
        assert not algorithm(pregel.Graph.from_networkx(nx.path_graph(9)), iterations=2, compile=False).converged
    for weight in (-1.0, None):
        with pytest.raises(pregel.GraphError, match="from 1 to 2"):
            algorithm(pregel.Graph([(1, 2, weight), (2, 3, 1.0)]), weighted=True, compile=False)


def test_katz_with_sums_that_have_no_end():
    with pytest.raises(pregel.GraphError, match="alpha"):
        algorithms.katz_centrality(pregel.Graph([(1, 1)] * 99), compile=False)
