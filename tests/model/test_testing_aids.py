import math
from dataclasses import dataclass

import pytest
from programs import ShortestPaths

import pregel_dataflow as pregel
from pregel_dataflow.testing import check_combiner, run_vertex


@pytest.mark.parametrize("compile", [False, True])
def test_one_vertex_for_one_superstep(compile):
    step = run_vertex(
        ShortestPaths(1), 2, value=9, messages=[7, 4], edges=[(3, 1.0), (1, 2.5)], superstep=3, compile=compile
    )
    assert (step.value, step.halted, step.sent) == (4.0, True, [(1, 6.5), (3, 5.0)])


def test_without_a_value_the_vertex_has_its_initial_one():
    step = run_vertex(ShortestPaths("a"), "b", edges=["c"])
    assert (step.value, step.sent, step.edges) == (math.inf, [], [("c", 1.0)])


class Busy(pregel.Program[int, int]):
    aggregators = {"n": pregel.Aggregator(pregel.Sum, int)}

    def compute(self, vertex, messages):
        vertex.aggregate("n", vertex.aggregated("n") + vertex.num_vertices)
        vertex.emit("row")
        vertex.send("far", 1)
        vertex.request_add_edge("x", "y", 2)
        vertex.request_remove_vertex("z")
        vertex.remove()


def test_all_effects_can_be_inspected():
    step = run_vertex(Busy(), "v", aggregated={"n": 5}, num_vertices=100)
    assert (step.aggregated, step.emitted, step.sent, step.removed) == ({"n": 105}, ["row"], [("far", 1)], True)
    assert step.requests == [("remove_vertex", "z"), ("add_edge", "x", "y", 2.0)]


@dataclass
class Gather(pregel.Program[float, float]):
    combiner: object
    read: object = sum

    def compute(self, vertex, messages):
        vertex.value = self.read(messages)
        vertex.send_to_neighbors(vertex.id / 10)
        vertex.vote_to_halt()


STAR = pregel.Graph([(1, 0), (2, 0), (7, 0)])


def test_a_sound_combiner_passes():
    assert check_combiner(Gather(pregel.Sum), STAR) is None


@pytest.mark.parametrize(
    ("program", "finding"),
    [
        (Gather(lambda a, b: a - b), r"not commutative: f\(0\.\d, 0\.\d\) is"),
        (Gather(lambda a, b: (a + b) / 2), r"not associative: f\(f\("),
        (Gather(pregel.Sum, len), r"depends on the combiner: 1 vertex differs: 0 is 3\.0 .* but 1\.0"),
    ],
)
def test_an_unsound_one_gets_a_counter_example(program, finding):
    with pytest.raises(AssertionError, match=finding):
        check_combiner(program, STAR)
