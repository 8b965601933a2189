"""Each test makes the compiler mistranslate a function."""

import math
from dataclasses import dataclass

import pytest

import pregel_dataflow as pregel
from pregel_dataflow.compiler import library, registry  # noqa: F401 - a later import would undo the fault
from pregel_dataflow.kernel.native import build

RING = pregel.Graph([(n, (n + 1) % 20) for n in range(20)], partitions=2)


@pytest.fixture(autouse=True)
def broken(monkeypatch):
    monkeypatch.setitem(registry.STAND_INS, math.trunc, lambda x: x + 1)
    monkeypatch.setattr(build, "_kept", [])


@dataclass(frozen=True)
class Victim(pregel.Program[int, int]):
    where: str
    since: int = 0

    aggregators = {"total": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def zero(self, vertex, place):
        return math.trunc(vertex.id * 0) if place == self.where and vertex.superstep >= self.since else 0

    def initial_value(self, vertex):
        return self.zero(vertex, "initial")

    def compute(self, vertex, messages):
        vertex.value += sum(messages) + self.zero(vertex, "value")
        vertex.aggregate("total", self.zero(vertex, "aggregate"))
        if vertex.superstep < 10:
            vertex.send_to_neighbors(1 + self.zero(vertex, "message"))
        if vertex.superstep >= 10 or self.zero(vertex, "halt"):
            vertex.vote_to_halt()


@pytest.mark.parametrize(
    ("program", "difference"),
    [
        (Victim("initial"), "superstep 0, the value is 1 .* but 0"),
        (Victim("value"), "superstep 0, the value is 1 .* but 0"),
        (Victim("message"), "superstep 0, what it sends"),
        (Victim("halt"), "superstep 0, whether it halts is True .* but False"),
        (Victim("aggregate"), "superstep 0, its part of 'total'"),
        (Victim("value", since=5), "superstep 10, the value"),
    ],
)
def test_a_difference_is_noticed_and_the_answer_is_pythons(program, difference):
    with pytest.warns(pregel.CompileWarning, match=rf"at vertex \d+ in {difference}"):
        result = pregel.run(program, RING)
    assert (result.to_dict(), result.aggregated, result.compiled) == (dict.fromkeys(range(20), 10), {"total": 0}, False)
    with pytest.raises(pregel.CompileError, match=difference):
        pregel.run(program, RING, compile=True)


def test_it_can_be_switched_off():
    assert set(pregel.run(Victim("initial"), RING, spot_check=False).to_dict().values()) == {11}


def test_checkpoints_from_before_the_difference_are_not_trusted(tmp_path):
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 1, "resume": True}
    with pytest.warns(pregel.CompileWarning):
        assert set(pregel.run(Victim("value", since=5), RING, **options).to_dict().values()) == {10}


@pytest.mark.parametrize("partitions", [1, 2])
def test_on_spark(spark, partitions):
    graph = pregel.Graph([(n, (n + 1) % 20) for n in range(20)], partitions=partitions)
    with graph, pytest.warns(pregel.CompileWarning, match="superstep 2, the value"):
        assert set(pregel.run(Victim("value", since=2), graph, runner="spark").to_dict().values()) == {10}
