"""The tasks of a span that share an executor, and the tree of a span with many members."""

import contextlib
import pickle
import signal
import socket
import sys
import threading
import zlib

import networkx as nx
import psutil
import pytest
from faulty_cluster import FaultyCluster, Killed
from programs import Diffusion, ShortestPaths, random_edges, scramble_case
from reference import World, answer_of
from seeds import seeds
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.cluster.direct import lending, links, protocol
from pregel_dataflow.cluster.rdd import cached
from pregel_dataflow.driver import execution, sizing
from pregel_dataflow.kernel import merging
from pregel_dataflow.kernel.step import BlockStep

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each task works alone")

RING = [(n, (n + 1) % 12) for n in range(12)]


def graph_on(executors, *tables, **options):
    return FaultyCluster(len(executors), executors=executors).graph(*tables, **options)


def blocks_of_workers(result):
    return [(worker.first_block, worker.last_block) for worker in result.stats.workers]


@pytest.fixture
def even_if_interpreted(monkeypatch):
    """Interpreted programs share a worker too, which spares these tests the compiling."""
    monkeypatch.setattr(execution, "suits_threads", lambda _: True)


@pytest.mark.parametrize("executors", ["aaa", "aabb", "abab", "abcdefg"])
def test_random_mutating_programs_match_the_reference(executors, even_if_interpreted, monkeypatch, clock, timing):
    clock.tick = 1
    timing(work_per_span=0, shortest_span=6)
    monkeypatch.setattr(protocol, "FAN_OUT", 2)
    monkeypatch.setattr(merging, "MESSAGES_OF_A_MERGE", 2)
    for seed in seeds(6):
        program, edges, ids = scramble_case(500 + seed, combined=seed % 2 == 0, text_ids=seed % 3, mutates=seed % 4 > 0)
        graph = graph_on(executors, edges, ids, partitions=len(executors) + seed)
        result = pregel.run(program, graph, compile=False, exchange="direct", trace=False)
        assert (answer_of(result), result.stats.recoveries) == (World(program, edges, ids).answer(), []), seed


@pytest.mark.parametrize("program", [Diffusion(), Diffusion(share=0.02), Diffusion(by_id=True)], ids=repr)
@pytest.mark.slow
def test_floats_have_the_same_digits_however_executors_share_the_tasks(program, monkeypatch):
    def answer(executors, **options):
        result = pregel.run(program, graph_on(executors, edges, partitions=11), compile=True, **options)
        return result.to_dict(), result.aggregated

    edges = random_edges(3000, 30_000)
    expected = answer("a", exchange="shuffle")
    monkeypatch.setattr(protocol, "FAN_OUT", 2)
    for messages in (merging.MESSAGES_OF_A_MERGE, 5000, 1):
        monkeypatch.setattr(merging, "MESSAGES_OF_A_MERGE", messages)
        assert [answer(executors) for executors in ("aaa", "aaabb", "abaca", "abcdef")] == [expected] * 4


class Zeros(pregel.Program[float, float]):
    combiner = pregel.Sum

    def compute(self, vertex, messages):
        vertex.value = sum(1.0 for _ in messages)
        if not vertex.superstep:
            vertex.send_to_neighbors(-0.0)
        vertex.vote_to_halt()


def test_a_sum_of_negative_zeros_is_still_a_message():
    edges = [(n, 100 + n % 3) for n in range(40)]
    result = pregel.run(Zeros(), pregel.Graph(edges, partitions=8), compile=False)
    assert result.to_dict() == dict.fromkeys(range(40), 0) | {100: 1, 101: 1, 102: 1}


def test_an_executor_has_one_worker_and_sends_one_message_for_each_receiver():
    edges = random_edges(2000, 100_000)
    apart, paired, together = (
        pregel.run(ShortestPaths(0), graph_on(executors, edges, partitions=4), compile=True)
        for executors in ("abcd", "aabb", "aaaa")
    )
    assert paired.to_dict() == together.to_dict() == nx.shortest_path_length(nx.DiGraph(edges), 0)
    assert (blocks_of_workers(paired), blocks_of_workers(together)) == ([(0, 1), (2, 3)], [(0, 3)])
    assert together.stats.bytes_shuffled == 0 < paired.stats.bytes_shuffled < 0.7 * apart.stats.bytes_shuffled


@pytest.mark.parametrize("executors", ["aaa", "aba"])
def test_a_worker_has_no_more_threads_than_tasks(executors, monkeypatch):
    def noted(step):
        threads.add(threading.current_thread())
        run(step)

    threads, run = set(), BlockStep.run
    monkeypatch.setattr(BlockStep, "run", noted)
    monkeypatch.setattr("pregel_dataflow.worker.worker._WORK_FOR_THREADS", 0)
    pregel.run(ShortestPaths(0), graph_on(executors, random_edges(2000, 20_000), partitions=12), compile=True)
    assert 1 < len(threads) <= 3


class Checksums(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.value = zlib.crc32(str(vertex.id).encode())
        vertex.vote_to_halt()


@pytest.mark.parametrize(("program", "compile"), [(ShortestPaths(0), False), (Checksums(), True)])
def test_a_program_that_needs_python_has_a_worker_for_each_task(program, compile):
    result = pregel.run(program, graph_on("aa", RING, partitions=2), compile=compile)
    assert blocks_of_workers(result) == [(0, 0), (1, 1)]


class Outgrows(pregel.Program[int, int]):
    """From superstep 1 on, an int has more than 64 bits for a moment, and the interpreter takes over."""

    def compute(self, vertex, messages):
        vertex.value += 3 ** (200 * vertex.superstep) % 7
        if vertex.superstep == 3:
            vertex.vote_to_halt()


def test_the_tasks_part_when_the_interpreter_takes_over():
    with pytest.warns(pregel.CompileWarning, match="partly interpreted"):
        result = pregel.run(Outgrows(), graph_on("aa", RING, partitions=2))
    assert set(result.to_dict().values()) == {sum(3 ** (200 * step) % 7 for step in range(4))}
    assert blocks_of_workers(result) == [(0, 0), (0, 1), (1, 1)]


class Shouts(pregel.Program[str, int]):
    """Machine code leaves the case of letters beyond ASCII to Python."""

    def compute(self, vertex, messages):
        vertex.value = (vertex.id + str(vertex.superstep)).upper()
        if vertex.superstep == 2:
            vertex.vote_to_halt()


@pytest.mark.parametrize(("letter", "workers"), [("e", [(0, 1)]), ("é", [(0, 0), (0, 1), (1, 1)])])
def test_the_tasks_part_if_the_data_needs_many_calls_through_python(letter, workers):
    edges = [(f"{letter}{n}", f"{letter}{n + 1}") for n in range(4000)]
    result = pregel.run(Shouts(), graph_on("aa", edges, partitions=2), compile=True)
    assert result.to_dict() == {f"{letter}{n}": f"{letter.upper()}{n}2" for n in range(4001)}
    assert blocks_of_workers(result) == workers


def test_a_given_memory_is_that_of_the_whole_worker(even_if_interpreted):
    program, edges, ids = scramble_case(3)
    result = pregel.run(program, graph_on("aaa", edges, ids, partitions=3), compile=False, memory=1024, trace=False)
    assert answer_of(result) == World(program, edges, ids).answer()
    assert result.stats.spilled_bytes


def test_a_lost_worker_takes_its_lenders_with_it(even_if_interpreted):
    (cluster := FaultyCluster(4, executors="aabb")).strike(Killed, [4], block=3)
    result = pregel.run(Survivor(), cluster.graph(EDGES, partitions=4), compile=False, exchange="direct")
    assert answer_of(result) == undisturbed()
    assert "the task with blocks 2 to 3" in result.stats.recoveries[0]


def test_members_connect_only_where_mail_goes(monkeypatch):
    def noted(self, peers):
        calls.extend(peers)
        return connect(self, peers)

    calls, connect = [], links.Links.connect
    monkeypatch.setattr(links.Links, "connect", noted)
    graph = graph_on("abcdefgh", [(0, 2), (2, 5), (5, 2)], partitions=8, partitioner=lambda id: id)
    assert pregel.run(ShortestPaths(0), graph, compile=False).to_dict() == {0: 0, 2: 1, 5: 2}
    assert len(calls) == 8 + 8 + 3  # each calls the leader and the next member


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a stranger's value was unpickled",)


def test_a_stranger_on_the_executor_lends_nothing():
    settings = links.SpanSettings(None, 3600, 3600, 3600, 3600)
    with lending.role(settings, "a", 0, {0: []}) as borrower, socket.socket(socket.AF_UNIX) as stranger:
        (name,) = {x.laddr for x in psutil.Process().net_connections("unix") if x.laddr.startswith("@pregel-")}
        stranger.connect("\0" + name[1:])
        stranger.sendall(settings.keys[0] + pickle.dumps(Trap()))
        assert (list(borrower.arrivals()), list(borrower.inboxes)) == ([], [0])


@pytest.fixture(params=["spark", pytest.param("dataframe", marks=pytest.mark.spans)])
def runner(request, spark, monkeypatch):
    monkeypatch.setattr(cached, "INLINE_BYTES", 0)
    if request.param == "dataframe":
        request.getfixturevalue("connect")
    return request.param


def test_on_spark(runner):
    with pregel.Graph(RING, partitions=5) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner=runner, compile=True, exchange="direct")
        assert (result.to_dict(), result.stats.recoveries) == ({n: n for n in range(12)}, [])
    assert blocks_of_workers(result) == [(0, 4)]


@pytest.mark.spans
@pytest.mark.parametrize("blocks", [1, 2])
def test_a_small_result_comes_with_its_span(spark, blocks):
    def jobs():
        spark._jsc.sc().listenerBus().waitUntilEmpty(600_000)  # the store hears of a job a little later
        return spark._jsc.sc().statusStore().jobsList(None).head().jobId()

    with pregel.Graph(RING, partitions=blocks) as graph:
        result, before = pregel.run(ShortestPaths(0), graph, runner="spark"), jobs()
        assert (result.to_dict(), jobs()) == ({n: n for n in range(12)}, before)
        assert sorted(result.to_spark().collect()) == result.to_list()


def lenders(spark):
    """Returns the Python workers that are connected to a borrower. Only a borrower's end has the socket's name."""
    found, ends = [], psutil.net_connections("unix")
    borrowers = {end.pid for end in ends if end.laddr.startswith("@pregel-")}
    for borrower in psutil.Process(spark.sparkContext._gateway.proc.pid).children(recursive=True):
        if borrower.pid in borrowers:
            found += [each for each in borrower.parent().children() if each != borrower]
    return found


@pytest.mark.spans
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lender_that_is_lost_breaks_its_span(spark, runner, number, timing):
    def strike(step):
        for lender in lenders(spark) if step.superstep == 3 else ():
            lender.send_signal(number)
            struck.append(lender)

    timing(silence=2)
    struck = []
    with pregel.Graph(RING, partitions=2) as graph:
        try:
            result = pregel.run(ShortestPaths(0), graph, runner=runner, compile=True, progress=strike)
        finally:
            for lender in struck:
                with contextlib.suppress(psutil.NoSuchProcess):
                    lender.resume()
        assert (result.to_dict(), result.stats.exchange) == ({n: n for n in range(12)}, "direct")
    assert "the task that lent block" in result.stats.recoveries[0]


@pytest.mark.spans
def test_mapped_blocks_run_in_spans_where_they_lie_if_their_state_fits(spark, runner, monkeypatch):
    monkeypatch.setattr(sizing, "EDGES_THAT_FIT", 0)
    with pregel.Graph(RING, partitions=6) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner=runner, compile=True)
        if runner == "dataframe":
            assert "would hold 6 edges at once" in result.stats.fallback
            return
        assert (result.stats.exchange, result.to_dict()) == ("direct", {n: n for n in range(12)})
        cached_rdds = spark.sparkContext._jsc.getPersistentRDDs().values()
        assert [rdd.name() for rdd in cached_rdds].count("pregel block locators") == 1  # moved blocks have their own
        monkeypatch.setattr(sizing, "memory_of_core", lambda: 100)
        result = pregel.run(ShortestPaths(0), graph, runner=runner, compile=True)
        assert "GiB for state" in result.stats.fallback
