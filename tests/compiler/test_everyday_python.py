"""Programs as people write them compile, and agree with the interpreter."""

import enum
import heapq
import importlib.util
import sys
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pytest

import pregel_dataflow as pregel
from pregel_dataflow.model.exact import same

WORDS = {"wire", "card", "cash", "cheque", "barter"}


class Side(enum.Enum):
    SEEKS = "seeks"
    PLACED = "placed"


@dataclass
class Resident:
    wishes: list[str]
    side: Side = Side.SEEKS


@dataclass
class Hospital:
    held: list[tuple[int, str]] = field(default_factory=list)


class Match(pregel.Program[Resident | Hospital, str]):
    """The helpers' variables may hold either class, as far as the compiler can tell."""

    def initial_value(self, vertex):
        return Resident([edge.target for edge in vertex.edges]) if vertex.out_degree else Hospital()

    def compute(self, vertex, messages):
        (self.review if isinstance(vertex.value, Hospital) else self.apply)(vertex, messages)
        vertex.vote_to_halt()

    def apply(self, vertex, _):
        resident = vertex.value
        resident.side = Side.PLACED if resident.wishes else Side.SEEKS
        if resident.wishes:
            vertex.send(resident.wishes.pop(0), vertex.id)

    def review(self, vertex, names):
        for name in names:
            heapq.heappush(vertex.value.held, (len(name), name))
        while len(vertex.value.held) > 1:
            vertex.send(heapq.heappop(vertex.value.held)[1], "no")


def test_values_of_several_classes():
    graph = pregel.Graph([("al", "G"), ("al", "H"), ("bob", "G"), ("x", "H")])
    assert pregel.run(Match(), graph, compile=True).to_dict() == {
        "G": Hospital([(3, "bob")]),
        "H": Hospital([(2, "al")]),
        **dict.fromkeys(["al", "bob"], Resident([], Side.PLACED)),
        "x": Resident([], Side.SEEKS),
    }


class Fit(pregel.Program[np.ndarray, tuple[np.ndarray, float]]):
    def compute(self, vertex, messages):
        if messages:
            rows, heights = zip(*messages, strict=True)
            vertex.value = np.linalg.solve(np.vstack(rows), np.array(heights))
        for edge in vertex.edges:
            edge.send((np.array([1, vertex.id]), edge.value))
        vertex.vote_to_halt()


def test_a_line_through_two_points():
    assert pregel.run(Fit(), pregel.Graph([(1, 0, 5.0), (2, 0, 7.0)]), compile=True).to_dict()[0].tolist() == [3, 2]


class Sides(pregel.Program[tuple[Side, bool], int]):
    def compute(self, vertex, messages):
        in_order = " ".join(WORDS) == " ".join(sorted(WORDS, key=list(WORDS).index))
        vertex.value = Side.PLACED if vertex.id > 1 else Side.SEEKS, in_order
        vertex.emit(" ".join(WORDS))
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [True, False])
def test_an_enum_has_a_readable_column_and_a_global_set_its_order(compile):
    result = pregel.run(Sides(), pregel.Graph([(1, 2)]), compile=compile)
    assert result.to_dict() == {1: (Side.SEEKS, True), 2: (Side.PLACED, True)}
    assert result.to_arrow().column(1).to_pylist() == ["SEEKS", "PLACED"]
    assert result.emitted.to_list() == [" ".join(WORDS)] * 2


@pytest.mark.slow
def test_the_same_on_spark(spark):
    """The workers hash strings otherwise than the driver, and the spot check runs there."""
    with pregel.Graph([(1, 2)], partitions=2) as graph:
        result = pregel.run(Sides(), graph, runner="spark", compile=True)
        assert sorted(map(tuple, result.to_spark().collect())) == [(1, "SEEKS", True), (2, "PLACED", True)]


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", range(12))
def test_the_reference_programs(number, data, monkeypatch):
    spec = importlib.util.spec_from_file_location("natural", data.with_name("programs") / "natural.py")
    monkeypatch.setitem(sys.modules, "natural", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    _, program, graph = module.CASES[number]
    compiled, interpreted = (pregel.run(program(), graph(), compile=mode).to_dict() for mode in (True, False))
    assert same(compiled, interpreted, tolerance=1e-9)


@dataclass
class Plot:
    crop: str
    area: float
    yields: list = field(default_factory=list)


class Harvest(pregel.Program[Plot, int]):
    def initial_value(self, vertex):
        return Plot(*vertex.value)

    def compute(self, vertex, messages):
        vertex.value.yields.append(getattr(vertex.value, ["crop", "area"][vertex.id % 2]) * 2)
        vertex.vote_to_halt()


def test_an_input_row_is_unpacked_and_a_field_is_read_by_a_computed_name():
    plots = pa.table({"id": [1, 2], "crop": ["rye", "oats"], "area": [1.5, 2.0]})
    graph = pregel.Graph([(1, 2)], plots, vertex_value=["crop", "area"])
    expected = {1: Plot("rye", 1.5, [3.0]), 2: Plot("oats", 2.0, ["oatsoats"])}
    assert pregel.run(Harvest(), graph, compile=True).to_dict() == expected
