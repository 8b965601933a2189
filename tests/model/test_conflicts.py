from dataclasses import dataclass

import pytest

import pregel_dataflow as pregel

GRAPH = pregel.Graph([], {"b": 2, "a": 1, "c": 3}, partitions=2)


@dataclass
class Requesting(pregel.Program[int, int]):
    request: object
    missing_source: str = "create"
    missing_target: str = "create"

    def compute(self, vertex, messages):
        vertex.value += sum(messages)
        if vertex.superstep == 0:
            self.request(vertex)
        vertex.vote_to_halt()


class Handling(Requesting):
    def on_competing_additions(self, id, values):
        return int("".join(map(str, values)))

    def on_existing_vertex(self, id, current, requested):
        return current + requested

    def on_missing_target(self, id):
        return "create" if id == "wanted" else "drop"


def values(program):
    return pregel.run(program, GRAPH, compile=False).to_dict()


def add_two(vertex):
    vertex.request_add_vertex("new", vertex.value)
    vertex.request_add_vertex("c", vertex.value)


def test_by_default_the_smallest_id_wins_and_an_existing_vertex_stays():
    assert values(Requesting(add_two)) == {"a": 1, "b": 2, "c": 3, "new": 1}


def test_handlers_get_the_additions_in_order_of_id():
    assert values(Handling(add_two)) == {"a": 1, "b": 2, "c": 126, "new": 123}


def test_a_handler_chooses_for_each_missing_target():
    program = Handling(lambda vertex: [vertex.send(id, 1) for id in ("wanted", "other")])
    assert values(program) == {"a": 1, "b": 2, "c": 3, "wanted": 3}


def test_the_policy_raise_names_the_missing_vertex():
    with pytest.raises(pregel.ProgramError, match="in superstep 0, a message was sent to vertex 'x'"):
        values(Requesting(lambda vertex: vertex.send("x", 1), missing_target="raise"))
    with pytest.raises(pregel.ProgramError, match="in superstep 0, an edge was requested from vertex 'x'"):
        values(Requesting(lambda vertex: vertex.request_add_edge("x", "a"), missing_source="raise"))


def test_a_program_with_in_edges_cannot_change_the_topology():
    program = Requesting(lambda vertex: vertex.add_edge("a"))
    program.direction = "in"
    with pytest.raises(pregel.ProgramError, match="both ends hold each edge"):
        values(program)
