"""The Pregel model on dictionaries, written from the paper and sharing no code with the package."""

from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Edge:
    vertex: "Vertex"
    target: object
    value: object
    new: bool = True

    def send(self, message):
        self.vertex.send(self.target, message, by_id=self.new)


class Vertex:
    def __init__(self, world, id, value=None):
        self.world, self.id, self.value = world, id, value
        self.out, self.active, self.removed = [], True, False

    edges = property(lambda self: list(self.out))
    out_degree = property(lambda self: len(self.out))
    superstep = property(lambda self: self.world.superstep)
    num_vertices = property(lambda self: self.world.num_vertices)
    num_edges = property(lambda self: self.world.num_edges)

    def send(self, target, message, by_id=True):
        self.world.mail[target].append(((self.id, by_id), message))

    def send_to_neighbors(self, message):
        for edge in self.out:
            edge.send(message)

    def vote_to_halt(self):
        self.active = False

    def aggregate(self, name, value):
        self.world.adding[name] += value

    def aggregated(self, name):
        return self.world.aggregated[name]

    def emit(self, row):
        self.world.emitted.append(row)

    def add_edge(self, target, value):
        self.out.append(Edge(self, target, value))

    def remove_edge(self, target):
        self.out = [edge for edge in self.out if edge.target != target]

    def remove(self):
        self.out, self.removed = [], True

    def request_remove_edge(self, src, dst):
        self.world.requests["remove_edge"].append((src, dst))

    def request_remove_vertex(self, id):
        self.world.requests["remove_vertex"].append(id)

    def request_add_vertex(self, id, value=None):
        self.world.requests["add_vertex"].append((id, value))

    def request_add_edge(self, src, dst, value):
        self.world.requests["add_edge"].append((src, dst, value))


class Step:
    def __init__(self, world):
        self.superstep, self.aggregated, self.set = world.superstep, world.aggregated.get, world.aggregated.__setitem__


class World:
    """Knows only aggregators that sum, never combines, and lets no master halt.

    The paper leaves the order of messages open. Here it is by sender, with what went along the edges that the sender
    had before the superstep first, and otherwise as they were sent.
    """

    def __init__(self, program, edges, ids):
        self.program, self.vertices, self.superstep = program, {}, 0
        self.mail, self.emitted = {}, []
        self.aggregated = dict.fromkeys(program.aggregators, 0)
        for id in {*ids, *(end for edge in edges for end in edge[:2])}:
            self.create(id)
        for src, dst, value in edges:
            self.vertices[src].add_edge(dst, value)
        while self.mail or any(vertex.active for vertex in self.vertices.values()):
            program.master(Step(self))
            self.compute()
            self.resolve()

    def create(self, id, value=None):
        vertex = self.vertices[id] = Vertex(self, id)
        vertex.value = self.program.initial_value(vertex) if value is None else value

    def compute(self):
        inbox, self.mail, self.requests = self.mail, defaultdict(list), defaultdict(list)
        for id in inbox.keys() - self.vertices.keys():
            if self.program.missing_target == "create":
                self.create(id)
        self.num_vertices = len(self.vertices)
        self.num_edges = sum(len(vertex.out) for vertex in self.vertices.values())
        self.adding = {name: self.aggregated[name] * each.sticky for name, each in self.program.aggregators.items()}
        for id, vertex in sorted(self.vertices.items()):
            if vertex.active or id in inbox:
                vertex.active = True
                vertex.out.sort(key=lambda edge: edge.target)
                for edge in vertex.out:
                    edge.new = False
                mail = sorted(inbox.get(id, []), key=lambda pair: pair[0])
                self.program.compute(vertex, [message for _, message in mail])
                if vertex.removed:
                    del self.vertices[id]
        self.aggregated = self.adding
        self.superstep += 1

    def resolve(self):
        for src, dst in self.requests["remove_edge"]:
            if src in self.vertices:
                self.vertices[src].remove_edge(dst)
        for id in self.requests["remove_vertex"]:
            self.vertices.pop(id, None)
        for id, value in self.requests["add_vertex"]:
            if id not in self.vertices:
                self.create(id, value)
        for src, dst, value in self.requests["add_edge"]:
            if src not in self.vertices and self.program.missing_source == "create":
                self.create(src)
            if src in self.vertices:
                self.vertices[src].add_edge(dst, value)

    def answer(self):
        return {
            "values": {id: vertex.value for id, vertex in self.vertices.items()},
            "edges": sorted((id, edge.target, edge.value) for id, v in self.vertices.items() for edge in v.out),
            "emitted": sorted(self.emitted),
            "aggregated": self.aggregated,
            "supersteps": self.superstep,
        }


def answer_of(result):
    return {
        "values": result.to_dict(),
        "edges": sorted(result.edges.to_list()),
        "emitted": sorted(result.emitted.to_list()),
        "aggregated": dict(result.aggregated),
        "supersteps": result.supersteps,
    }
