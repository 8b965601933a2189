"""Direct exchange, on threads. test_spans_on_spark.py has what takes Spark or real processes."""

import contextlib
import os
import socket
import threading
import time

import psutil
import pytest
import zmq
from faulty_cluster import FaultyCluster, Killed, graph_on
from programs import Diffusion, ShortestPaths, random_edges, scramble_case
from reference import World, answer_of
from seeds import seeds
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.direct import links
from pregel_dataflow.cluster.interface import SpanNotStarted
from pregel_dataflow.driver import spans


def listening():
    return {x.laddr for x in psutil.Process().net_connections() if x.status == psutil.CONN_LISTEN}


@pytest.fixture(autouse=True)
def no_listener_stays():
    before = listening()
    yield
    assert listening() <= before


@pytest.fixture
def short_spans(clock, timing):
    """Each span lasts for a few stages."""
    clock.tick = 1
    timing(work_per_span=0, shortest_span=6)


@pytest.mark.parametrize("combined", [False, True])
def test_random_mutating_programs_match_the_reference(combined, short_spans, tmp_path):
    for seed in seeds(10):
        program, edges, ids = scramble_case(300 + seed, combined, text_ids=seed % 2, mutates=seed % 5 > 0)
        options = {"checkpoint_dir": tmp_path / str(seed), "checkpoint_every": 2} if seed % 3 == 0 else {}
        graph = graph_on(1 + seed % 4, edges, ids, partitions=2 + seed % 6)
        result = pregel.run(program, graph, compile=False, exchange="direct", **options)
        assert answer_of(result) == World(program, edges, ids).answer(), seed


@pytest.mark.parametrize("blocks", [5, pytest.param(12, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("program", [Diffusion(), Diffusion(share=0.02), Diffusion(by_id=True)], ids=repr)
@pytest.mark.slow
def test_floats_have_the_same_digits_however_tasks_share_the_blocks(program, blocks, tmp_path):
    def answer(slots, **options):
        result = pregel.run(program, graph_on(slots, edges, partitions=blocks), compile=True, **options)
        return result.to_dict(), result.aggregated, result.stats.supersteps[-2].messages_after_combining

    edges = random_edges(3000, 30_000)
    expected = answer(1, exchange="shuffle")
    assert [answer(slots) for slots in (1, 2, 3)] == [expected] * 3
    with pytest.warns(pregel.ConvergenceWarning):
        answer(2, checkpoint_dir=tmp_path, max_supersteps=2)
    assert answer(3, checkpoint_dir=tmp_path, resume=True) == expected


@pytest.mark.parametrize("by_id", [False, True])
def test_traffic_grows_with_the_tasks_and_not_the_blocks(by_id):
    edges = random_edges(20_000, 400_000)
    few, many = (
        pregel.run(Diffusion(2, by_id=by_id), graph_on(2, edges, partitions=blocks)).stats for blocks in (2, 16)
    )
    assert many.messages_after_combining > 4 * few.messages_after_combining
    assert 0 < many.bytes_shuffled < (2.1 if by_id else 1.1) * few.bytes_shuffled  # there, each travels with its id


def test_values_past_the_packet_limit(monkeypatch):
    monkeypatch.setattr(links, "_PACKET_BYTES", 500)
    assert answer_of(pregel.run(Survivor(), graph_on(2, EDGES, partitions=4), compile=False)) == undisturbed()


def test_the_master_and_progress_run_live_on_the_driver():
    events = []

    class Watched(ShortestPaths):
        def master(self, step):
            events.append(("master", step.superstep, threading.current_thread()))

    def progress(step):
        events.append(("progress", step.superstep, threading.current_thread()))

    result = pregel.run(Watched(0), graph_on(2, [(0, 1), (1, 2)], partitions=2), compile=False, progress=progress)
    assert events == [(who, at, threading.current_thread()) for at in range(3) for who in ("master", "progress")]
    assert (result.stats.exchange, result.stats.fallback) == ("direct", None)
    assert [vertex.value for vertex in result.stats.supersteps[-1].trace] == [0, 1, 2]


@pytest.mark.parametrize("fault", [Killed, MemoryError])
def test_a_lost_task_costs_its_span_at_most(short_spans, fault):
    (cluster := FaultyCluster(2)).strike(fault, [1, 6, 10], block=3)
    result = pregel.run(Survivor(), cluster.graph(EDGES, partitions=4), compile=False, exchange="direct")
    assert answer_of(result) == undisturbed()
    repeated = [int(note.split()[-4]) for note in result.stats.recoveries]
    assert len(repeated) == 3
    assert max(repeated) <= 4


@pytest.mark.parametrize("replaying", [False, True])
def test_a_task_whose_input_was_cut_short_breaks_its_span(short_spans, replaying):
    def kill_once(superstep, block):
        if replaying and (superstep, block) == (6, 3) and not kills:
            kills.append(superstep)
            raise Killed

    def cut_once(inboxes):
        if not cuts and len(inboxes.get(0, ())) > 1 and (kills or not replaying):
            cuts.append(inboxes[0].pop(1))

    cluster, kills, cuts = FaultyCluster(2), [], []
    cluster.before_step, cluster.before_span = kill_once, cut_once
    result = pregel.run(Survivor(), cluster.graph(EDGES, partitions=4), compile=False, exchange="direct")
    assert answer_of(result) == undisturbed()
    assert "part of its input" in result.stats.recoveries[-1]


@pytest.mark.slow
def test_spans_that_keep_breaking_give_way_to_the_shuffle_and_the_first_cause_is_shown():
    (cluster := FaultyCluster(3)).strike(MemoryError("no room"), [3], block=5, times=99)
    result = pregel.run(Survivor(), cluster.graph(EDGES, partitions=6), compile=False)
    assert (answer_of(result), result.stats.exchange) == (undisturbed(), "shuffle")
    assert "MemoryError: no room" in result.stats.fallback
    with pytest.raises(pregel.PregelError, match="MemoryError: no room"):
        pregel.run(Survivor(), cluster.graph(EDGES, partitions=6), compile=False, exchange="direct")


def test_tasks_that_die_before_they_meet_give_way_to_the_shuffle():
    def die(*_):
        raise Killed

    (cluster := FaultyCluster(2)).before_span = die
    result = pregel.run(Survivor(4), cluster.graph(EDGES, partitions=2), compile=False)
    assert (answer_of(result), result.stats.exchange) == (undisturbed(4), "shuffle")
    assert "Python worker exited" in result.stats.fallback


def test_direct_exchange_names_the_superstep_and_the_blocks_of_a_task_that_keeps_dying():
    (cluster := FaultyCluster(3)).strike(Killed(), [3], block=5, times=99)
    with pytest.raises(pregel.PregelError, match=r"memory.*superstep 3: the task with blocks 4 to 5"):
        pregel.run(Survivor(), cluster.graph(EDGES, partitions=6), compile=False, exchange="direct")


@contextlib.contextmanager
def descriptors_left(count):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    free = [os.open(os.devnull, os.O_RDONLY) for _ in range(count + 1)]
    for descriptor in free:
        os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (free[-1], before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_driver_without_file_descriptors_goes_by_shuffle():
    graph = graph_on(2, EDGES, partitions=2)
    assert graph.num_edges
    with descriptors_left(4):
        result = pregel.run(Survivor(4), graph, compile=False)
    assert (answer_of(result), result.stats.exchange) == (undisturbed(4), "shuffle")
    assert "file descriptors" in result.stats.fallback


def test_a_party_does_not_wait_for_connections_that_it_has_no_descriptors_for():
    with contextlib.closing(links.Links(links.SpanSettings(None, 0, 0, 0, 0))) as party:
        with descriptors_left(4), pytest.raises(SpanNotStarted, match="file descriptors"):
            party.listen("127.0.0.1", connections=10)
        own = party.listen("127.0.0.1", connections=10)
        with descriptors_left(0), pytest.raises(SpanNotStarted):
            party.connect([own])


def test_tasks_that_do_not_meet(timing):
    """The deadline runs from the first task's arrival, and no second task can come, so its length does not matter."""
    timing(meeting=0)
    graph = FaultyCluster(3, free=1).graph(EDGES, partitions=3)
    result = pregel.run(Survivor(4), graph, compile=False)
    assert (answer_of(result), result.stats.exchange) == (undisturbed(4), "shuffle")
    assert "1 of 3 tasks" in result.stats.fallback
    with pytest.raises(pregel.PregelError, match="1 of 3 tasks"):
        pregel.run(Survivor(4), graph, compile=False, exchange="direct")


@contextlib.contextmanager
def ports(free, taken=0):
    """A range with that many of each."""
    for first in range(23_000, 24_000, free + taken):
        with contextlib.ExitStack() as stack:
            try:
                servers = [
                    stack.enter_context(socket.create_server(("127.0.0.1", first + n))) for n in range(free + taken)
                ]
            except OSError:
                continue
            for server in servers[:free]:
                server.close()
            yield range(first, first + free + taken)
            return


@pytest.mark.parametrize("free", [0, 2, 3], ids=["none for the driver", "too few for the tasks", "enough"])
def test_listeners_keep_to_the_given_ports(free):
    seen, graph = set(), graph_on(2, EDGES, partitions=2)
    with ports(free, taken=2) as allowed:
        before = listening()
        result = pregel.run(
            Survivor(4), graph, compile=False, ports=allowed, progress=lambda _: seen.update(listening())
        )
    assert answer_of(result) == undisturbed(4)
    if free == 3:
        assert (result.stats.exchange, seen - before) == ("direct", {("127.0.0.1", port) for port in allowed[:3]})
    else:
        assert f"no port from {allowed[0]} to {allowed[-1]}" in result.stats.fallback


class Trap:
    sprung = False

    def __reduce__(self):
        return setattr, (Trap, "sprung", True)


def test_strangers_get_nothing_unpickled_and_disturb_nothing():
    (packet,) = wire.packets(Trap(), 0)
    signature, frame = b"\xff" + bytes(7) + b"\x01\x7f", bytes([len(packet)]) + packet
    greetings = [
        b"",
        bytes(range(256)) * 99,
        b"\x01\x00" + bytes([len(packet) + 1, 0]) + packet,  # ZMTP 1 and 2 have no security
        signature + b"\x01\x05\x00\x00\x00" + frame,
        signature + b"\x03\x01" + b"CURVE".ljust(52, b"\0") + b"\x06" + (2**40).to_bytes(8),
    ]

    def intrude(step):
        for address in listening() - before if step.superstep == 1 else ():
            visited.append(address)
            for greeting in greetings:
                stack.enter_context(socket.create_connection(address)).sendall(greeting)
            for guesses_key in (False, True):
                stranger = context.socket(zmq.DEALER)
                stack.callback(stranger.close, 0)
                if guesses_key:
                    stranger.curve_publickey, stranger.curve_secretkey = zmq.curve_keypair()
                    stranger.curve_serverkey = zmq.curve_keypair()[0]
                with stranger.get_monitor_socket(zmq.EVENT_DISCONNECTED) as dropped:
                    stranger.connect("tcp://{}:{}".format(*address))
                    stranger.send(packet)
                    dropped.poll()
                    stranger.disable_monitor()

    before, visited = listening(), []
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        result = pregel.run(Survivor(4), graph_on(2, EDGES, partitions=2), compile=False, progress=intrude)
    assert (len(visited), Trap.sprung) == (3, False)
    assert (answer_of(result), result.stats.exchange, result.stats.recoveries) == (undisturbed(4), "direct", [])


@pytest.mark.parametrize("has", ["the public key", "the public key as its own too", "both keys"])
def test_only_a_peer_with_the_secret_key_is_admitted(has):
    terms = links.SpanSettings(None, 3600, 3600, 3600, 3600)
    public, secret = terms.keys
    other_public, other_secret = zmq.curve_keypair()
    own_keys = {"the public key": (other_public, other_secret), "both keys": (public, secret)}
    received = []
    with contextlib.closing(links.Links(terms)) as party, zmq.Context() as context, context.socket(zmq.DEALER) as peer:
        peer.linger, peer.reconnect_ivl, peer.curve_serverkey = 0, -1, public
        peer.curve_publickey, peer.curve_secretkey = own_keys.get(has, (public, other_secret))
        with peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as dropped:
            peer.connect(f"tcp://{party.listen('127.0.0.1', 1)}")
            peer.send(next(wire.packets("hello", 0)))
            while not received and not dropped.poll(0):
                if message := party.receive(0.01):
                    received.append(message[1])
            peer.disable_monitor()
    assert received == (["hello"] if has == "both keys" else [])


def test_a_slow_receiver_holds_its_senders_back():
    """So what they have queued for it stays that of one stage."""
    cluster, started = FaultyCluster(3), []

    def slow(superstep, block):
        time.sleep(0.03 * (block == 0))
        started.append(superstep)

    cluster.before_step = slow
    pregel.run(Diffusion(), cluster.graph(random_edges(30, 200), partitions=3), compile=False)
    assert started == [superstep for superstep in range(7) for _ in range(3)]


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, ValueError])
def test_a_run_that_stops_ends_its_span(interruption):
    def stop(step):
        raise interruption

    graph, before = graph_on(2, EDGES, partitions=2), set(threading.enumerate())
    with pytest.raises(interruption):
        pregel.run(Survivor(), graph, compile=False, progress=stop)
    for thread in set(threading.enumerate()) - before:
        thread.join()  # a thread that stays makes the test time out
    assert answer_of(pregel.run(Survivor(4), graph, compile=False)) == undisturbed(4)


def test_ending_spans_takes_a_twentieth_of_the_time(timing, clock):
    policy = spans.SpanPolicy(graph_on(2, EDGES)._blocks, "auto", None, True, False)
    timing(shortest_span=3)
    policy.ended(seconds=1.5)
    policy.started(seconds=0.5)
    clock.now = 39
    assert not policy.is_due
    clock.now = 41
    assert policy.is_due
    policy.messages_in_transit = 30_000_000
    assert not policy.is_due


@pytest.mark.parametrize(
    "options", [{"exchange": "fast"}, {"ports": (1, 2)}, {"ports": range(0)}, {"exchange": "direct", "runner": "beam"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(pregel.PregelError, match=next(iter(options))):
        pregel.run(Survivor(), pregel.Graph(EDGES), **options)
