"""A GraphFrame, whose loaded graph and whose loops' checkpoints lie on several hosts."""

import pytest
from calls import Example, answer, assert_same, recorded
from standalone import on
from test_healthy import nothing_fails_or_stays  # noqa: F401

from pregel_dataflow.graphframes import GraphFrame

pytestmark = pytest.mark.hosts


@on("classic-defaults", "connect-defaults")
def test_a_graphframe_gives_the_answers_of_graphframes(spark_on):
    example = Example("string")
    graph = GraphFrame(*(frame.repartition(3) for frame in example.frames(spark_on)))
    for name in ("pageRank", "connectedComponents two_phase", "pregel"):
        assert_same(name, example, answer(name, graph, example), recorded("string")[name])
    graph.unpersist()
