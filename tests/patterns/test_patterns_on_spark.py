import bank
import brute_force
import pytest

import pregel_dataflow as pregel


def frames_of(session):
    """PySpark 3.5 takes no Arrow table."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def frame(table):
        return session.createDataFrame([tuple(x.values()) for x in table.to_pylist()], from_arrow_schema(table.schema))

    return frame


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs().keys())


def test_the_bank_on_spark(spark):
    before = cached(spark)
    with bank.bank(frames_of(spark), partitions=2) as graph:
        found = graph.match("(c)-[:OWNS]->()-[p:PAYS*2]->()", lambda c: c.name == "Bob").select("p.reference")
        assert sorted(row.p_reference for row in found.to_spark().collect()) == [
            ["r2", "r1"],
            ["r2", "r3"],
            ["r4", "r5"],
        ]
    assert cached(spark) <= before


@pytest.mark.slow
@pytest.mark.parametrize(
    "session", ["spark", "connect", pytest.param("serverless", marks=pytest.mark.exhaustive)], ids="{} on spark".format
)
def test_all_that_a_property_graph_does(request, session, tmp_path):
    session = request.getfixturevalue(session)
    with bank.bank(frames_of(session), partitions=3) as graph:
        bank.assert_paths_in_order_of_time(graph)
        bank.assert_a_failing_condition_is_named(graph)
        bank.assert_results_come_back(graph)
        graph.save((tmp_path / "bank").as_uri())
    with pregel.read_property_graph((tmp_path / "bank").as_uri(), spark=session) as graph:
        bank.assert_whole(graph)
        bank.assert_round_trips(graph, exchange="shuffle")


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(12))
def test_random_patterns_on_spark(spark, seed):
    runner, exchange = ["spark", "dataframe"][seed % 2], ["direct", "shuffle"][seed // 2 % 2]
    brute_force.check(seed, frames_of(spark), questions=1, runner=runner, exchange=exchange, compile=seed > 7)
