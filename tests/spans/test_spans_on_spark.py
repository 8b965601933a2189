"""Direct exchange on the shared session, classic and through Connect. tests/cluster has several hosts."""

import ctypes
import os
import signal
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from programs import Diffusion, random_edges, scramble_case
from reference import World, answer_of
from survivor import EDGES, Survivor, undisturbed
from troubles import BEFORE_MEETING, TooLarge, strike_before_meeting

import pregel_dataflow as pregel
from pregel_dataflow.cluster.dataframe.cluster import DataFrames
from pregel_dataflow.cluster.direct import span
from pregel_dataflow.cluster.rdd import cached

disturbed = pytest.mark.spans


@pytest.fixture(params=["spark", pytest.param("dataframe", marks=disturbed)])
def runner(request, spark):
    if request.param == "dataframe":
        request.getfixturevalue("connect")
    return request.param


@pytest.fixture
def out_of_reach(monkeypatch):
    """Tasks are sent to a port where the driver is not."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = span.Address
        monkeypatch.setattr(span, "Address", lambda host, _: address(host, deaf.getsockname()[1]))
        yield


def test_one_job_gives_the_digits_of_a_job_for_each_superstep(spark, runner):
    def answer(**options):
        result = pregel.run(Diffusion(3), graph, compile=False, **options)
        return result.stats.exchange, result.to_dict(), result.aggregated

    def watch(step):
        spark._jsc.sc().listenerBus().waitUntilEmpty(600_000)  # the store hears of a job a little later
        jobs.append(spark._jsc.sc().statusStore().jobsList(None).head().jobId())

    jobs = []
    with pregel.Graph(random_edges(200, 2000), partitions=5) as graph:
        _, *expected = answer(runner="local")
        assert answer(runner=runner, exchange="shuffle") == ("shuffle", *expected)
        assert answer(runner=runner, progress=watch) == ("direct", *expected)
    assert len(jobs) == 4
    assert len(set(jobs)) == 1


@disturbed
def test_a_span_that_ends_before_its_first_stage_is_no_loss(spark, runner, a_span_for_each_stage):
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(3), graph, runner=runner, compile=False, exchange="direct")
        assert (answer_of(result), result.stats.recoveries) == (undisturbed(3), [])


@dataclass
class Troubled(pregel.Program[int, int]):
    """Counts supersteps. Its worker meets the trouble once."""

    trouble: str
    marker: str

    def compute(self, vertex, messages):
        if (vertex.id, vertex.superstep) == (0, 3) and not os.path.exists(self.marker):
            Path(self.marker).touch()
            if self.trouble == "slow":
                ctypes.PyDLL(None).sleep(4)  # no other Python thread can run meanwhile
            else:
                os.kill(os.getpid(), signal.SIGSTOP if self.trouble == "frozen" else signal.SIGKILL)
        vertex.value += 1 + sum(messages)
        vertex.send_to_neighbors(1) if vertex.superstep < 5 else vertex.vote_to_halt()


@disturbed
@pytest.mark.parametrize("trouble", ["killed", "frozen", "slow"])
def test_a_silent_task_is_noticed_and_a_slow_one_is_not_mistaken_for_one(runner, tmp_path, trouble, timing):
    timing(silence=2)
    with pregel.Graph([(n, (n + 1) % 8) for n in range(8)], partitions=3) as graph:
        result = pregel.run(Troubled(trouble, str(tmp_path / "met")), graph, runner=runner, compile=False)
        assert result.to_dict() == dict.fromkeys(range(8), 11)
    assert (tmp_path / "met").exists()
    assert (result.stats.exchange, len(result.stats.recoveries)) == ("direct", trouble != "slow")


@disturbed
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
def test_a_job_that_the_user_cancels_ends_the_run(spark, runner, exchange, tmp_path):
    def cancel():
        while not marker.exists():
            time.sleep(0.05)
        spark.sparkContext.cancelAllJobs()

    marker = tmp_path / "met"
    threading.Thread(target=cancel, daemon=True).start()
    with pregel.Graph([(0, 1), (1, 0)], partitions=2) as graph, pytest.raises(Exception, match="cancel"):
        pregel.run(Troubled("slow", str(marker)), graph, runner=runner, compile=False, exchange=exchange)


@disturbed
@pytest.mark.parametrize(
    "trouble", [pytest.param(x, marks=[pytest.mark.exhaustive] * ("descriptors" not in x)) for x in BEFORE_MEETING]
)
def test_tasks_that_fail_before_they_meet_give_way_to_the_shuffle(runner, monkeypatch, trouble):
    strike_before_meeting(monkeypatch, trouble)
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(2), graph, runner=runner, compile=False)
        assert (answer_of(result), result.stats.exchange) == (undisturbed(2), "shuffle")
    assert ("file descriptors" if trouble == "out of descriptors" else "spans in a row broke") in result.stats.fallback


@disturbed
@pytest.mark.parametrize("blocks", [pytest.param(1, marks=pytest.mark.exhaustive), 2])
def test_a_worker_that_keeps_being_killed_is_named_with_the_remedy(runner, blocks):
    graph = pregel.Graph([(0, 1)], partitions=blocks, partitioner=lambda id: id % blocks)
    with graph, pytest.raises(pregel.PregelError, match=f"superstep 2, block {blocks - 1}: .*memoryOverhead") as raised:
        pregel.run(TooLarge(), graph, runner=runner, compile=False)
    assert "org.apache.spark" not in "".join(traceback.format_exception(raised.value))


@disturbed
@pytest.mark.parametrize("host", [None, "unix:/" + 80 * "s" + ".sock"], ids=["no host", "a socket's path"])
def test_a_connect_channel_that_names_no_host(spark, connect, monkeypatch, host):
    import grpc
    from pyspark.sql.connect.client import ChannelBuilder

    class Custom(ChannelBuilder):
        def toChannel(self):
            return grpc.insecure_channel("127.0.0.1:" + spark.conf.get("spark.connect.grpc.binding.port"))

    if host:
        Custom.host = host
    session = type(connect)(Custom())
    monkeypatch.setattr(type(connect)._active_session, "session", session)
    with closing(session.client), pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(2), graph, runner="dataframe", compile=False)
        assert (answer_of(result), result.stats.exchange) == (undisturbed(2), "shuffle")
    assert "the driver has no address" in result.stats.fallback


@disturbed
def test_many_spans_and_the_loss_of_all_that_is_cached(spark, runner, monkeypatch, timing):
    def lose(step):
        for rdd in spark.sparkContext._jsc.getPersistentRDDs().values() if step.superstep == 3 else ():
            rdd.unpersist(False)

    monkeypatch.setattr(cached, "INLINE_BYTES", 0)
    timing(shortest_span=0)
    timing(work_per_span=0.001)
    with pregel.Graph(EDGES, partitions=3) as graph:
        result = pregel.run(Survivor(6), graph, runner=runner, compile=False, progress=lose, exchange="direct")
        assert answer_of(result) == undisturbed(6)


@disturbed
def test_a_result_that_is_lost_is_computed_again(spark):
    from test_losses_on_spark import drop_shuffles

    with pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(4), graph, runner="spark", compile=False, exchange="direct")
        drop_shuffles(spark)
        assert answer_of(result) == undisturbed(4)
    assert result.stats.recoveries


@disturbed
@pytest.mark.parametrize(("exchange", "at_the_end"), [("auto", "shuffle"), ("direct", "direct")])
def test_a_progress_function_may_run_spark_jobs(spark, exchange, at_the_end, timing):
    def count(step):
        counts.append(spark.range(step.superstep).count())

    timing(idle=0.5)
    counts = []
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(3), graph, runner="spark", compile=False, progress=count, exchange=exchange)
        assert (answer_of(result), result.stats.exchange) == (undisturbed(3), at_the_end)
    assert counts == list(range(result.supersteps))


@contextmanager
def a_slot_taken(spark, folder):
    def hold(_):
        (folder / "taken").touch()
        while not (folder / "freed").exists():
            time.sleep(0.05)

    with ThreadPoolExecutor() as pool:
        pool.submit(spark.sparkContext.parallelize([0], 1).foreach, hold)
        try:
            while not (folder / "taken").exists():
                time.sleep(0.05)
            yield
        finally:
            (folder / "freed").touch()


@disturbed
def test_beside_a_job_that_holds_a_slot(spark, runner, tmp_path, timing):
    timing(meeting=1)
    with a_slot_taken(spark, tmp_path), pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(2), graph, runner=runner, compile=False)
        assert answer_of(result) == undisturbed(2)
    assert result.stats.exchange == "shuffle"
    assert "1 of 2 tasks" in result.stats.fallback


@disturbed
def test_two_runs_that_each_get_half_the_slots(spark, monkeypatch, tmp_path, timing):
    """Each is told of four, and there are two."""
    from pregel_dataflow.cluster.rdd.cluster import Rdds

    def run(_):
        with pregel.Graph(EDGES, partitions=4) as graph:
            together.wait()
            result = pregel.run(Survivor(2), graph, runner="spark", compile=False)
            return answer_of(result), result.stats.exchange

    timing(meeting=1)
    monkeypatch.setattr(Rdds, "slots", lambda _: 4)
    together = threading.Barrier(2)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, range(2))) == [(undisturbed(2), "shuffle")] * 2


@disturbed
def test_a_connect_client_that_guesses_too_many_slots_goes_by_those_that_came(connect, monkeypatch, timing):
    timing(meeting=2)
    monkeypatch.setattr(DataFrames, "slots", lambda _: 4)
    with pregel.Graph(EDGES, partitions=4) as graph:
        result = pregel.run(Survivor(2), graph, runner="dataframe", compile=False, exchange="direct")
        assert answer_of(result) == undisturbed(2)


@disturbed
def test_a_master_that_needs_a_driver_out_of_reach(runner, out_of_reach):
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = pregel.run(Survivor(2), graph, runner=runner, compile=False)
        assert (answer_of(result), result.stats.exchange) == (undisturbed(2), "shuffle")
    assert "cannot reach the driver" in result.stats.fallback


@disturbed
@pytest.mark.parametrize(("session", "mounted"), [("connect", False), ("serverless", False), ("serverless", True)])
def test_without_the_driver_a_task_leads(spark, request, session, mounted, out_of_reach, tmp_path, tmp_path_factory):
    request.getfixturevalue(session)
    program, edges, ids = scramble_case(7, combined=session == "connect", supersteps=4)
    options, seen = {"compile": False, "checkpoint_dir": tmp_path, "checkpoint_every": 3}, []
    options["scratch"] = tmp_path_factory.mktemp("scratch") if mounted else None
    with pregel.Graph(edges, ids, partitions=3) as graph:
        result = pregel.run(program, graph, runner="dataframe", exchange="direct", progress=seen.append, **options)
        assert answer_of(result) == World(program, edges, ids).answer()
    assert [step.superstep for step in seen] == list(range(result.supersteps))


@disturbed
def test_a_task_that_leads_reports_errors_and_survives_a_loss(connect, out_of_reach, tmp_path):
    with pregel.Graph([(n, (n + 1) % 8) for n in range(8)], partitions=2) as graph:
        result = pregel.run(Troubled("killed", str(tmp_path / "met")), graph, runner="dataframe", compile=False)
        assert (result.to_dict(), result.stats.exchange) == (dict.fromkeys(range(8), 11), "direct")
        with pytest.raises(pregel.ProgramError, match="vertex 0 in superstep 3: FileNotFoundError"):
            pregel.run(Troubled("slow", str(tmp_path / "no" / "where")), graph, runner="dataframe", compile=False)


@pytest.mark.parametrize("partition", [0, 1])
def test_a_barrier_task_that_spark_retries_alone_fails_and_does_not_wait(monkeypatch, partition):
    # Spark does this only when two events race, so the context is a stand-in.
    alone = SimpleNamespace(
        partitionId=lambda: partition,
        getTaskInfos=lambda: [SimpleNamespace(address="127.0.0.1:7077")],
        allGather=lambda _: pytest.fail("it would wait for ever"),
    )
    monkeypatch.setattr("pyspark.BarrierTaskContext.get", lambda: alone)
    with pytest.raises(span.SpanBroken, match="only 1 of its 2 tasks"):
        next(span.led_by_first_task(SimpleNamespace(tasks=2), None, {}))


@disturbed
@pytest.mark.parametrize("obstacle", ["refused", "free slots"])
def test_without_the_driver_and_without_barrier_mode(connect, monkeypatch, out_of_reach, obstacle, timing):
    def refusing(frame, function, schema, barrier=False):
        if barrier:
            raise RuntimeError("not with dynamic allocation")
        return map_in_arrow(frame, function, schema)

    map_in_arrow = type(connect.range(1)).mapInArrow
    timing(meeting=2)
    if obstacle == "refused":
        monkeypatch.setattr(type(connect.range(1)), "mapInArrow", refusing)
    else:
        monkeypatch.setattr(DataFrames, "slots", lambda _: 3)
    program, edges, ids = scramble_case(1, supersteps=1)
    with pregel.Graph(edges, ids, partitions=3) as graph:
        result = pregel.run(program, graph, runner="dataframe", compile=False)
        assert answer_of(result) == World(program, edges, ids).answer()
    assert obstacle in result.stats.fallback
