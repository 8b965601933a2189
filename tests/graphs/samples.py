"""Random graphs, what NetworkX makes of them, and what ours must then be."""

import random
from collections import Counter

import networkx as nx

import pregel_dataflow as pregel


def random_network(seed, directed, name=int, vertices=25, edges=90):
    """With loops, parallel edges and isolated vertices. Weights are whole, so that sums are exact."""
    draws = random.Random(seed)
    network = nx.MultiDiGraph() if directed else nx.MultiGraph()
    network.add_nodes_from((name(n), {"value": draws.randrange(4)}) for n in range(vertices))
    ends = [(draws.randrange(vertices - 3), int(draws.triangular(0, vertices - 3, 0))) for _ in range(edges)]
    network.add_weighted_edges_from((name(a), name(b), float(draws.randrange(1, 9))) for a, b in ends)
    return network


def merged(network, combine, label=lambda id: id):
    weights = {}
    for a, b, weight in network.edges(data="weight"):
        pair = (label(a), label(b))
        weights.setdefault(pair if network.is_directed() else tuple(sorted(pair)), []).append(weight)
    result = type(network)()
    result.add_weighted_edges_from((a, b, combine(some)) for (a, b), some in weights.items())
    return result


def simple(network, combine=sum):
    result = merged(network, combine)
    result.remove_edges_from(list(nx.selfloop_edges(result, keys=True)))
    result.add_nodes_from(network.nodes(data=True))
    return result


def contracted(network, labels, combine=sum):
    result = merged(network, combine, labels.get)
    result.add_nodes_from((label, {"value": size}) for label, size in Counter(labels[id] for id in network).items())
    return result


def undirected(network):
    result = nx.MultiGraph()
    result.add_nodes_from(network.nodes(data=True))
    result.add_weighted_edges_from(network.edges(data="weight"))
    return result


def with_edges(network, keep):
    result = type(network)()
    result.add_nodes_from(network.nodes(data=True))
    result.add_weighted_edges_from(edge for edge in edges_of(network) if keep(*edge))
    return result


def edges_of(network):
    edges = network.edges(data="weight")
    return sorted(edges if network.is_directed() else ((min(a, b), max(a, b), weight) for a, b, weight in edges))


class Hearing(pregel.Program[tuple[int | None, list[tuple[pregel.VertexId, float]]], tuple[pregel.VertexId, float]]):
    """Uses every slot and route."""

    def initial_value(self, vertex):
        return vertex.value, []

    def compute(self, vertex, messages):
        for edge in vertex.edges if vertex.superstep == 0 else ():
            edge.send((vertex.id, edge.value))
        vertex.value = vertex.value[0], sorted(messages)
        vertex.vote_to_halt()


class HearingBackwards(Hearing):
    direction = "in"


def assert_same(graph, network, backwards=True, **options):
    def heard(program, view):
        expected = {id: (value, []) for id, value in network.nodes(data="value")}
        for a, b, weight in view.edges(data="weight"):
            expected[b][1].append((a, weight))
        result = pregel.run(program, graph, compile=False, **options)
        assert result.to_dict() == {id: (value, sorted(some)) for id, (value, some) in expected.items()}
        assert result.stats.recoveries == []

    heard(Hearing(), network.to_directed())
    if backwards:
        heard(HearingBackwards(), network.to_directed().reverse())
    assert (graph.num_vertices, graph.num_edges) == (len(network), network.number_of_edges())
    assert graph.directed == network.is_directed()
    assert sorted(graph.edges.to_list()) == edges_of(network)
    assert graph.vertices.to_dict() == dict(network.nodes(data="value"))
