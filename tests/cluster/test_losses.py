import re

import pytest
from programs import ShortestPaths
from reference import answer_of
from standalone import WORKERS, on, wait_until
from survivor import EDGES, Survivor, undisturbed
from troubles import strike_before_meeting

import pregel_dataflow as pregel

pytestmark = pytest.mark.hosts


@on("classic-defaults", "connect-defaults")
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
def test_a_killed_executor(cluster, spark_on, runner, exchange, clock):
    def disturb(step):
        clock.now += 3600 * (step.superstep == 3)  # so that a span ends there, and no other
        if step.superstep == 5:
            cluster.executors()[0].kill()

    with pregel.Graph(EDGES, partitions=4) as graph:
        result = pregel.run(Survivor(8), graph, runner=runner, compile=False, exchange=exchange, progress=disturb)
        assert answer_of(result) == undisturbed(8)
    wait_until(lambda: len(cluster.executors()) == WORKERS, "a new executor")
    spark_on.range(0, 9, 1, 9).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)").collect()
    notes = str(result.stats.recoveries)
    if runner == "spark":  # local checkpoints go with their executor, so the dataframe runner rolls back
        # Spark's lineage is enough only if it reruns each lost task beside a copy of its block, which is up to Spark.
        assert re.search("a span broke" if exchange == "direct" else "from lineage|state was out of reach", notes)
        assert "rolled back" not in notes


@on("classic-cores", "connect-cores")
@pytest.mark.parametrize("blocks", [2 * WORKERS, 4 * WORKERS])
def test_a_killed_executor_of_several_cores(cluster, spark_on, runner, blocks):
    def disturb(step):
        if step.superstep == 5:
            cluster.executors()[0].kill()

    with pregel.Graph([(n, n + 1) for n in range(11)], partitions=blocks) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner=runner, compile=True, progress=disturb)
        assert result.to_dict() == {n: n for n in range(12)}
    assert result.stats.recoveries
    wait_until(lambda: len(cluster.executors()) == WORKERS, "a new executor")
    spark_on.range(0, 12, 1, 12).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)").collect()


@on("classic-defaults", "connect-defaults")
def test_an_executor_dies_under_a_derived_graph(cluster, spark_on):
    edges = spark_on.range(40).selectExpr("id src", "(id + 2) % 40 dst")
    with pregel.Graph(edges, partitions=WORKERS) as graph:
        labels = pregel.algorithms.connected_components(graph)
        with labels.graph.subgraph(lambda vertex: vertex.value == 1) as odd:
            assert odd.num_edges == 20
            cluster.executors()[0].kill()
            hops = pregel.algorithms.bfs(odd, 1, cutoff=2, compile=False).rename("hops")
            assert hops.join(labels).top(2, "hops").to_list() == [(5, (2, 1)), (3, (1, 1))]
    wait_until(lambda: len(cluster.executors()) == WORKERS, "a new executor")
    spark_on.range(0, 9, 1, 9).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)").collect()


@pytest.mark.exhaustive
@on("classic-defaults", "connect-defaults")
def test_an_executor_dies_under_a_chain_of_updates(cluster, spark_on):
    graph = pregel.Graph(spark_on.range(20).selectExpr("id src", "id + 1 dst"), partitions=WORKERS)
    for day in range(5):  # the fourth cuts the lineage
        graph = graph.update(add_edges=[(20 + day, 21 + day)], remove_vertices=[day])
        assert graph.num_edges == 20
    cluster.executors()[0].kill()
    assert pregel.algorithms.bfs(graph, 5, compile=False).to_dict() == {id: id - 5 for id in range(5, 26)}
    graph.close()
    wait_until(lambda: len(cluster.executors()) == WORKERS, "a new executor")
    spark_on.range(0, 9, 1, 9).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)").collect()


@on("classic-defaults")
@pytest.mark.parametrize("trouble", ["killed", "out of descriptors"])
def test_tasks_that_fail_before_they_meet(spark_on, monkeypatch, trouble):
    strike_before_meeting(monkeypatch, trouble)
    with pregel.Graph(EDGES, partitions=WORKERS) as graph:
        result = pregel.run(Survivor(2), graph, runner="spark", compile=False)
        assert (answer_of(result), result.stats.exchange) == (undisturbed(2), "shuffle")
