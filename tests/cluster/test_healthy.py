"""With nothing failing, no task fails and nothing is recovered, wherever Spark puts the tasks."""

import contextlib
import time

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from programs import Diffusion, ShortestPaths, random_edges, scramble_case
from reference import World, answer_of
from scipy import sparse
from standalone import WORKERS, on, wait_until
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.driver.spans import SpanPolicy
from pregel_dataflow.kernel.native import gather
from pregel_dataflow.report.text import idle
from pregel_dataflow.spark.jobs import slots_of

pytestmark = pytest.mark.hosts

PORTS = range(23_100, 23_200)


@pytest.fixture(autouse=True)
def nothing_fails_or_stays(cluster, spark_on):
    def failures():
        reasons = (event["Task End Reason"] for event in cluster.logged("TaskEnd"))
        return [str(x)[:1500] for x in reasons if x["Reason"] not in ("Success", "TaskKilled")]

    before = failures()
    yield
    assert [failure for failure in failures() if failure not in before] == []
    assert not [folder for host in cluster.workers for folder in host.live_copies()]


@on(
    *(f"{kind}-{name}" for kind in ("classic", "connect") for name in ("defaults", "no-wait", "speculation", "dynamic"))
)
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
@pytest.mark.parametrize("blocks", [WORKERS, 7, 2], ids=["equal", "above", "below"])
def test_a_random_mutating_program(spark_on, runner, exchange, blocks):
    program, edges, ids = scramble_case(blocks, combined=blocks % 2, supersteps=3)
    with pregel.Graph(edges, ids, partitions=blocks) as graph:
        result = pregel.run(program, graph, runner=runner, exchange=exchange, compile=False)
        assert answer_of(result) == World(program, edges, ids).answer()
    assert result.stats.recoveries == []
    if spark_on.conf.get("spark.dynamicAllocation.enabled", "false") == "false":
        assert (f"too few blocks for {WORKERS} slots" in idle(result.stats)) == (blocks < WORKERS)


@on("classic-cores", "classic-crowded", "connect-cores")
@pytest.mark.parametrize("blocks_a_slot", [1, 3])
def test_each_executor_has_one_worker(cluster, spark_on, runner, blocks_a_slot, timing):
    def watch(step):
        listeners.append(sum(port in PORTS for host in cluster.workers for _, port in host.listeners()))

    edges, listeners, executors = random_edges(300, 3000), [], int(spark_on.conf.get("spark.cores.max")) // 2
    size = 2 * blocks_a_slot
    timing(meeting=600)
    with pregel.Graph(edges, partitions=executors * size) as graph:
        options = {"compile": True, "exchange": "direct", "ports": PORTS, "progress": watch}
        result = pregel.run(ShortestPaths(0), graph, runner=runner, **options)
        assert result.to_dict() == nx.shortest_path_length(nx.DiGraph(edges), 0)
    assert (set(listeners), result.stats.recoveries) == ({executors}, [])
    if spark_on.conf.get("spark.locality.wait", None):  # by default a task that waits for 3 s may run anywhere
        held = [(worker.first_block, worker.last_block) for worker in result.stats.workers]
        assert held == [(first, first + size - 1) for first in range(0, executors * size, size)]


@on("classic-defaults")
def test_in_edges_for_pulling_stay_on_their_hosts_and_go_with_the_graph(cluster, spark_on):
    def shelved():
        return {path: path.stat().st_mtime_ns for host in cluster.workers for path in host.disk.rglob("*.transposed")}

    size = 50_000
    src, dst = np.random.default_rng(0).integers(size, size=(2, int(2.1 * gather.LEAST_EDGES)))
    steps, ranks = sparse.csr_array((1 / np.bincount(src)[src], (dst, src))), np.full(size, 1 / size)
    for _ in range(4):
        ranks = 0.15 / size + 0.85 * (steps @ ranks)
    with pregel.Graph(pa.table({"src": src, "dst": dst}), partitions=2) as graph:
        first = pregel.algorithms.pagerank(graph, iterations=4, runner="spark", exchange="shuffle").to_arrow()
        assert len(built := shelved()) == 2
        assert pregel.algorithms.pagerank(graph, iterations=4, runner="spark").to_arrow() == first
        assert built.items() <= shelved().items()
    np.testing.assert_allclose(first["value"], ranks, rtol=1e-10)
    assert not shelved()


@on("classic-defaults", "classic-no-wait")
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
def test_a_large_graph_in_both_directions(spark_on, exchange):
    """Its messages are large enough to sway where Spark puts a task."""
    size = 900_000
    ends = np.arange(1, size)
    with pregel.Graph(pa.table({"src": (ends - 1) // 30, "dst": ends}), partitions=WORKERS) as graph:
        hops = pregel.run(ShortestPaths(0), graph, runner="spark", exchange=exchange)
        labels = pregel.algorithms.connected_components(graph, runner="spark", exchange=exchange)
    assert np.bincount(hops.to_arrow()["value"].to_numpy().astype(int)).tolist() == [
        1,
        30,
        900,
        27_000,
        810_000,
        62_069,
    ]
    assert labels.to_arrow()["value"].unique().to_pylist() == [0]
    assert hops.stats.recoveries == labels.stats.recoveries == []


@on("classic-defaults", "connect-defaults")
def test_tasks_listen_on_their_hosts_and_keep_their_secret(cluster, spark_on, runner, monkeypatch):
    def listening():
        return {address for host in cluster.workers for address, port in host.listeners() if port in PORTS}

    def answer(**options):
        result = pregel.run(Diffusion(2), graph, runner=runner, compile=False, **options)
        return result.to_dict(), sorted(result.to_spark().collect()), result.aggregated

    seen, given, settings = set(), [], SpanPolicy.settings
    monkeypatch.setattr(SpanPolicy, "settings", lambda spans: given.append(settings(spans)) or given[-1])
    with pregel.Graph(random_edges(200, 2000), partitions=5) as graph:
        direct = answer(exchange="direct", ports=PORTS, progress=lambda _: seen.update(listening()))
        assert direct == answer(exchange="shuffle")
    assert (seen, listening()) == ({host.address for host in cluster.workers}, set())
    logs = [path.read_bytes() for path in [*cluster.events.rglob("events_*"), *cluster.folder.glob("*.log")]]
    assert any(b"SparkListenerJobStart" in log for log in logs)
    assert not [key for each in given for key in each.keys for log in logs if key in log]


@on("classic-defaults", "connect-defaults")
def test_slow_links(cluster, spark_on, runner):
    edges = random_edges(200, 2000)
    first, second, _ = cluster.workers
    with first.delayed(0.02), second.throttled("10mbit"), pregel.Graph(edges, partitions=WORKERS) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner=runner, exchange="direct", compile=False)
        reached = {id: hops for id, hops in result.to_dict().items() if hops < np.inf}
    assert reached == nx.shortest_path_length(nx.DiGraph([edge[:2] for edge in edges]), 0)
    assert min(step.seconds for step in result.stats.supersteps) >= 0.04
    assert result.stats.recoveries == []


class Dawdler(Survivor):
    def initial_value(self, vertex):
        time.sleep(9 * (vertex.id == "v0" and not vertex.superstep))
        return super().initial_value(vertex)


@on("classic-speculation", "connect-speculation")
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
def test_a_speculative_copy_disturbs_nothing(cluster, spark_on, runner, exchange):
    def copies():
        return sum(event["Task Info"]["Speculative"] for event in cluster.logged("TaskStart"))

    before = copies()
    # Spark copies a task when others have ended, which in a span none has, or when it is the only one.
    with pregel.Graph(EDGES, partitions=1 if exchange == "direct" else 2) as graph:
        result = pregel.run(Dawdler(4), graph, runner=runner, compile=False, exchange=exchange)
        assert (answer_of(result), result.stats.recoveries) == (undisturbed(4), [])
    assert copies() > before


@on("classic-dynamic", "connect-dynamic")
@pytest.mark.parametrize("exchange", ["auto", "shuffle"])
def test_executors_come_and_go(cluster, spark_on, runner, exchange, tmp_path):
    """Spark keeps an executor that caches anything, and local checkpoints lie on all. So Connect gets scratch."""

    def grow():
        nap = spark_on.range(0, 9, 1, 9).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)")
        wait_until(lambda: nap.collect() and len(cluster.executors()) == WORKERS, "more executors")

    def run():
        options = {"scratch": tmp_path} if runner == "dataframe" else {}
        result = pregel.run(Survivor(3), graph, runner=runner, compile=False, exchange=exchange, **options)
        assert (answer_of(result), result.stats.recoveries) == (undisturbed(3), [])

    removed = len(cluster.logged("ExecutorRemoved"))
    with pregel.Graph(EDGES, partitions=2) as graph:
        run()
        grow()
        run()
        wait_until(lambda: len(cluster.logged("ExecutorRemoved")) > removed, "an idle executor to be removed")
        run()


@on("classic-defaults")
def test_an_executor_that_comes_late_joins_the_next_span(a_span_for_each_stage, cluster, spark_on):
    def watch(step):
        hosts.append(sum(any(port in PORTS for _, port in host.listeners()) for host in cluster.workers))
        if not step.superstep:
            late.close()
            wait_until(lambda: slots_of(spark_on) == WORKERS, "the late executor")

    hosts = []
    with contextlib.ExitStack() as late, pregel.Graph(EDGES, partitions=WORKERS) as graph:
        context = spark_on._jsc.sc()
        context.killExecutor(context.getExecutorIds().head())
        late.callback(context.requestExecutors, 2 * WORKERS)  # spark.cores.max still holds
        wait_until(lambda: slots_of(spark_on) < WORKERS, "an executor to end")
        result = pregel.run(
            Survivor(3), graph, runner="spark", compile=False, exchange="direct", ports=PORTS, progress=watch
        )
        assert (answer_of(result), result.stats.recoveries) == (undisturbed(3), [])
    assert (hosts[0], hosts[-1], result.stats.idle_slots) == (WORKERS - 1, WORKERS, 0)
