"""Seeded histories of changes, applied to a NetworkX multigraph beside ours."""

import random
from collections import Counter

import networkx as nx

import pregel_dataflow as pregel


class History:
    def __init__(self, seed, id_of=int, directed=True, size=40, edges=45):
        self.random, self.ids = random.Random(seed), [id_of(n) for n in range(size)]
        self.network = nx.MultiDiGraph() if directed else nx.MultiGraph()
        self.network.add_nodes_from(self.ids[: size // 2], value=0)
        self.network.add_weighted_edges_from(self.new_edges(edges))

    def graph(self, **options):
        edges, vertices = list(self.network.edges(data="weight")), list(self.network.nodes(data="value"))
        return pregel.Graph(edges, vertices, directed=self.network.is_directed(), **options)

    def new_edges(self, count):
        return [(*self.random.choices(self.ids, k=2), float(self.random.randrange(3))) for _ in range(count)]

    def step(self):
        """Changes the network. Returns the arguments of `update`, and the counts that it should give."""
        draw, network = self.random, self.network
        present = list(network.edges(data="weight"))
        unwanted = draw.sample(present, min(len(present), draw.randrange(5))) + self.new_edges(draw.randrange(3))
        width = draw.choice([2, 3])
        changes = {
            "remove_edges": [edge[:width] for edge in unwanted],
            "remove_vertices": draw.sample(self.ids, draw.randrange(3)),
            "add_edges": self.new_edges(draw.randrange(14)),
            "add_vertices": [(id, draw.randrange(99)) for id in draw.sample(self.ids, draw.randrange(3))],
        }
        matches = [
            [(a, b, key) for key, x in network.get_edge_data(a, b, default={}).items() if value in ([], [x["weight"]])]
            for a, b, *value in changes["remove_edges"]
        ]
        erased = [id for id in changes["remove_vertices"] if id in network]
        network.remove_edges_from(edge for some in matches for edge in some)
        network.remove_nodes_from(erased)
        removed_edges, left = len(present) - network.number_of_edges(), len(network)
        network.add_weighted_edges_from(changes["add_edges"])
        network.add_nodes_from((id, {"value": value}) for id, value in changes["add_vertices"])
        unknown = matches.count([]), len(changes["remove_vertices"]) - len(erased)
        counts = len(changes["add_edges"]), removed_edges, len(network) - left, len(erased), *unknown
        return {name: rows for name, rows in changes.items() if rows or draw.random() < 0.5}, counts

    def assert_equals(self, graph):
        def counted(edges):
            return Counter((*((a, b) if graph.directed else sorted((a, b))), weight) for a, b, weight in edges)

        assert counted(graph.edges.to_list()) == counted(self.network.edges(data="weight"))
        assert graph.vertices.to_dict() == dict(self.network.nodes(data="value"))

    def assert_messages_arrive(self, graph, **run_options):
        heard = pregel.run(Senders(), graph, compile=False, **run_options).to_dict()
        senders = self.network.pred if graph.directed else self.network.adj
        assert heard == {id: sorted(a for a, edges in senders[id].items() for _ in edges) for id in self.network}


class Senders(pregel.Program[list[pregel.VertexId], pregel.VertexId]):
    def initial_value(self, vertex):
        return []

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbors(vertex.id)
        vertex.value = sorted(messages)
        vertex.vote_to_halt()
