"""Updates and entities, where the ends of an edge lie on different hosts."""

import pytest
from histories import History
from standalone import WORKERS, on
from test_healthy import nothing_fails_or_stays  # noqa: F401

import pregel_dataflow as pregel

pytestmark = pytest.mark.hosts


@on("classic-defaults", "connect-defaults")
def test_entities_follow_updates_past_a_cut_of_the_lineage(spark_on, runner):
    history = History(5, "v{}".format, size=200, edges=60)
    graph, local = history.graph(partitions=WORKERS), history.graph()
    entities = pregel.algorithms.track_components(graph, runner=runner)
    expected = pregel.algorithms.track_components(local)
    for _ in range(4):
        changes, _ = history.step()
        graph, local = graph.update(**changes), local.update(**changes)
    entities = pregel.algorithms.track_components(graph, entities, runner=runner)
    assert entities.to_dict() == pregel.algorithms.track_components(local, expected).to_dict()
    history.assert_equals(graph)
    history.assert_messages_arrive(graph, runner=runner)
    graph.close()
