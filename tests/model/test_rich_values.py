import datetime
import enum
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import pregel_dataflow as pregel


class Kind(enum.Enum):
    ASK = 1


@dataclass
class Item:
    name: str
    price: Decimal
    day: datetime.date
    tags: list[str]
    stock: dict[str, int]
    place: pregel.Vector[2]
    note: str | None


class Describe(pregel.Program[Item, int]):
    def initial_value(self, vertex):
        row, (edge,) = vertex.value, vertex.edges
        return Item(row.name, row.price * edge.value.count, edge.value.day, ["x"], {"a": 1}, np.ones(2), None)

    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def test_columns_form_values_and_come_back_as_spark_types(spark):
    edges = spark.sql("select 1 src, 1 dst, 3 count, date'2020-02-29' day")
    vertices = spark.sql("select 1 id, 'bolt' name, 0.10 price")
    with pregel.Graph(edges, vertices, edge_value=["count", "day"], vertex_value=["name", "price"]) as graph:
        frame = pregel.run(Describe(), graph, compile=False).to_spark()
        assert frame.schema.simpleString() == (
            "struct<id:int,name:string,price:decimal(38,18),day:date,tags:array<string>,stock:map<string,bigint>,"
            "place:array<double>,note:string>"
        )
        day = datetime.date(2020, 2, 29)
        assert frame.collect() == [(1, "bolt", Decimal("0.3"), day, ["x"], {"a": 1}, [1.0, 1.0], None)]


class Keep(pregel.Program):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def test_an_untyped_program_keeps_the_inputs_columns(spark):
    vertices = spark.sql("select 1 id, 1.5d price, timestamp'2020-01-02 03:04:05' seen")
    with pregel.Graph([], vertices, vertex_value=["price", "seen"]) as graph:
        assert pregel.run(Keep(), graph, compile=False).to_spark().collect() == vertices.collect()


def test_a_value_that_no_table_holds_is_named():
    result = pregel.run(Keep(), pregel.Graph([], {1: Decimal(10**25)}), compile=False)
    with pytest.raises(pregel.PregelError, match=r"does not fit decimal\(38, 18\). to_list"):
        result.to_arrow()


def exact_sum(a, b):
    return a + b


class PassOn(pregel.Program):
    aggregators = {"sum": pregel.Aggregator(exact_sum, object, sticky=True)}

    def compute(self, vertex, messages):
        for message in messages:
            vertex.value = message
            vertex.emit(message)
        if vertex.superstep == 0:
            vertex.send_to_neighbors(vertex.value)
            vertex.aggregate("sum", Fraction(1, 3))
        vertex.vote_to_halt()


@pytest.mark.parametrize(
    "value",
    [
        Fraction(1, 3),
        Kind.ASK,
        (1, "a"),
        b"\x00",
        2**63 - 1,
        None,
        *(pytest.param(x, marks=pytest.mark.exhaustive) for x in ({"a": [1, None]}, {1, 2})),
    ],
)
@pytest.mark.slow
def test_any_picklable_object_is_a_value_and_a_message(value):
    graph = pregel.Graph([(1, 2)], [(1, value)], partitions=2)
    result = pregel.run(PassOn(), graph)
    assert result.to_dict() == {1: value, 2: value}
    assert result.emitted.to_list() == [value]
    assert result.aggregated == {"sum": Fraction(2, 3)}


class Neighbors(pregel.Program[tuple[list[pregel.VertexId], list[pregel.VertexId], int], int]):
    def __init__(self, direction):
        self.direction = direction

    def compute(self, vertex, messages):
        into = [edge.target for edge in vertex.edges if edge.incoming]
        vertex.value = into, [edge.target for edge in vertex.edges if not edge.incoming], vertex.out_degree
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [True, False])
def test_directions(compile):
    graph = pregel.Graph(pd.DataFrame({"src": list("abbb"), "dst": list("bbcc")}), partitions=2)
    seen = {way: pregel.run(Neighbors(way), graph, compile=compile).to_dict()["b"] for way in ("out", "in", "both")}
    assert seen == {"out": ([], list("bcc"), 3), "in": (list("ab"), [], 3), "both": (list("ab"), list("bcc"), 3)}


class LatestArrival(pregel.Program[datetime.datetime | None, datetime.datetime]):
    combiner = pregel.Max

    def compute(self, vertex, messages):
        vertex.value = max(messages, default=None)
        for edge in vertex.edges if not vertex.superstep else ():
            edge.send(edge.value)
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("zone", [None, datetime.UTC])
def test_a_declared_datetime_is_of_the_graphs_kind(zone, compile):
    early, late = (datetime.datetime(2024, 1, day, tzinfo=zone) for day in (1, 2))
    graph = pregel.Graph([(1, 3, late), (2, 3, early)])
    assert pregel.run(LatestArrival(), graph, compile=compile).to_dict() == {1: None, 2: None, 3: late}


def test_a_timestamp_of_spark_is_a_datetime(spark):
    with pregel.Graph(spark.sql("select 1L src, 2L dst, timestamp_seconds(86400) at"), edge_value="at") as graph:
        result = pregel.run(LatestArrival(), graph, compile=False)
        assert result.to_dict()[2] == datetime.datetime(1970, 1, 2, tzinfo=datetime.UTC)
        assert result.to_spark().dtypes[1] == ("value", "timestamp")
