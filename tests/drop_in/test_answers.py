"""Our class gives the schemas and the values that the real GraphFrames gives."""

import re

import pytest
from calls import ALGORITHMS, RECORDED, Example, answer, assert_same, calls_for, recorded, their_answer
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from pregel_dataflow.graphframes import GraphFrame

IN_CI = {
    ("spark", "int"): calls_for("int"),
    ("spark", "string"): ALGORITHMS,
    ("connect", "int"): ["pregel", "pageRank", "triangleCount"],
    ("serverless", "string"): ["bfs", "find (a)-[e]-(b)", "pregel", "connectedComponents two_phase", "shortestPaths"],
}


def case(is_in_ci, *values):
    return pytest.param(*values, marks=[] if is_in_ci else pytest.mark.exhaustive)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "kind", "name"),
    [
        case(name in IN_CI.get((platform, kind), ()), platform, kind, name)
        for platform in ("spark", "connect", "serverless")
        for kind in RECORDED
        for name in calls_for(kind)
    ],
)
def test_a_call_gives_the_recorded_answer(request, platform, kind, name):
    session, example = request.getfixturevalue(platform), Example(kind)
    if name == "triangleCount approx" and session.version < "4.1":
        pytest.skip("GraphFrames refuses this before Spark 4.1")
    options = {}
    if platform == "serverless":  # results stay in scratch tables until exit, where other tests must not find them
        session.sql("CREATE SCHEMA IF NOT EXISTS drop_in")
        options = {"scratch": "drop_in"}
    graph = GraphFrame(*example.frames(session), **options)
    # Scratch storage forgets which columns have no nulls, and Connect knows more of them in their own type_degree.
    with_nulls = platform == "spark" or (platform == "connect" and name != "type_degree")
    assert_same(name, example, answer(name, graph, example), recorded(kind)[name], with_nulls)
    graph.unpersist()


EXAMPLES = {
    "another seed": Example("bigint", seed=1),
    "a third seed": Example("string", seed=2),
    "clean ints": Example("bigint", seed=3, is_clean=True),
    "clean strings": Example("string", seed=4, is_clean=True),
    "null ints": Example("int", seed=5, has_null_ids=True),
    "null strings": Example("string", seed=6, has_null_ids=True),
}
LIVE_IN_CI = [
    ("clean ints", "connectedComponents graphx"),
    ("clean strings", "pageRank"),
    ("null strings", "shortestPaths"),
    ("another seed", "find (a)-[]->(b); !(b)-[]->(a)"),
]


@pytest.mark.platforms
@pytest.mark.parametrize(
    ("example", "name"),
    [
        case((title, name) in LIVE_IN_CI, title, name)
        for title, example in EXAMPLES.items()
        for name in calls_for(example.kind)
        if not example.is_clean or name in ALGORITHMS
        # This call starts from a column that clean graphs lack, and we give no label to a vertex without an id.
        if "cdlp undirected" not in name or "seed" in title
    ],
)
def test_a_call_gives_the_answer_of_their_jar(spark, example, name):
    example = EXAMPLES[example]
    graph = GraphFrame(*example.frames(spark))
    ours = answer(name, graph, example)
    graph.unpersist()
    try:
        theirs = their_answer(name, spark, example)
    except (Py4JJavaError, PySparkException) as error:
        if example.vertices[-1][0] is None and re.search("null", str(error), re.IGNORECASE):
            pytest.skip("GraphFrames fails on null ids here")
        raise
    assert_same(name, example, ours, theirs)
