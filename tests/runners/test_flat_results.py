"""Results of numbers and text, which the JVM reads without a schema."""

import math
from typing import NamedTuple

import pytest

import pregel_dataflow as pregel
from pregel_dataflow.spark import flat
from pregel_dataflow.storage import batches


class Row(NamedTuple):
    count: int | None
    share: float | None
    odd: bool | None
    text: str | None


def row_of(number):
    cells = -(2**63) + number, [-0.0, math.inf, number / 7][number % 3], number % 2 == 1, "é🙂" * (number % 4)
    return Row(*(None if number % 11 == at else cell for at, cell in enumerate(cells)))


class Fill(pregel.Program[Row, bool]):
    def initial_value(self, vertex):
        return row_of(int(vertex.id))

    def compute(self, vertex, messages):
        vertex.vote_to_halt()


@pytest.mark.parametrize(("count", "as_id"), [(1, int), (200, str)])
def test_rows_reach_spark_unchanged(spark, count, as_id):
    """One vertex leaves two of the blocks empty."""
    with pregel.Graph([(as_id(n), as_id(n)) for n in range(count)], partitions=3) as graph:
        frame = pregel.run(Fill(), graph, runner="spark", compile=False).to_spark()
    assert "MapInArrow" not in frame._jdf.queryExecution().toString()
    assert repr(sorted(map(tuple, frame.collect()))) == repr(sorted((as_id(n), *row_of(n)) for n in range(count)))


def test_large_tables_reach_spark_through_python_which_frees_each_batch(spark, monkeypatch):
    monkeypatch.setattr("pregel_dataflow.spark.flat.MOST_BYTES", 1000)
    with pregel.Graph([(n, n) for n in range(200)], partitions=3) as graph:
        frame = pregel.run(Fill(), graph, runner="spark", compile=False).to_spark()
    assert "MapInArrow" in frame._jdf.queryExecution().toString()
    assert repr(sorted(map(tuple, frame.collect()))) == repr([(n, *row_of(n)) for n in range(200)])


def test_a_session_with_large_texts(spark):
    other = spark.newSession()
    other.conf.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    with pregel.Graph(other.createDataFrame([("5", "6")], "src string, dst string")) as graph:
        frame = pregel.run(Fill(), graph, compile=False).to_spark()
        assert sorted(map(tuple, frame.collect())) == [("5", *row_of(5)), ("6", *row_of(6))]


def test_cells_of_a_large_batch(spark, monkeypatch):
    """They begin in the middle of a byte of marks."""
    monkeypatch.setattr(batches, "_SMALL_BYTES", 500)
    (batch,) = pregel.run(Fill(), pregel.Graph([(n, n) for n in range(100)]), compile=False).to_arrow().to_batches()
    cells = list(flat.cells(batch, schema := flat.schema_for(spark, batch.schema)))
    assert len(cells) > 5
    frame = flat.frame_of(spark, spark.sparkContext._jsc.parallelize(cells, 1), schema)
    assert repr(list(map(tuple, frame.collect()))) == repr([(n, *row_of(n)) for n in range(100)])
