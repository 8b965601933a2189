"""Patterns, where the ends of an edge lie on different hosts."""

import bank
import pytest
from standalone import WORKERS, on
from test_healthy import nothing_fails_or_stays  # noqa: F401
from test_patterns_on_spark import frames_of

import pregel_dataflow as pregel

pytestmark = pytest.mark.hosts


@on("classic-defaults", "connect-defaults")
def test_a_property_graph_is_matched_saved_and_opened(spark_on, tmp_path):
    with bank.bank(frames_of(spark_on), partitions=WORKERS) as graph:
        bank.assert_paths_in_order_of_time(graph, compile=True)
        graph.save((tmp_path / "bank").as_uri())
    with pregel.read_property_graph((tmp_path / "bank").as_uri(), spark=spark_on) as graph:
        bank.assert_round_trips(graph, exchange="shuffle")
