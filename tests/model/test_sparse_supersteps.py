"""Long runs of sparse supersteps stay in machine code. Nothing but the time may show that."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import pytest
from faulty_cluster import FaultyCluster, Killed
from programs import ShortestPaths
from seeds import seeds

import pregel_dataflow as pregel
from pregel_dataflow.compiler import kernels
from pregel_dataflow.worker import sparse, sparse_loop

CHAIN = [(n, n + 1) for n in range(120)]


@pytest.fixture(autouse=True)
def in_machine_code(monkeypatch):
    """Has the loop take over at once, and gives how many supersteps it has run each time."""

    def noted(loop, seconds):
        counts.append(loop.done)
        leave_outcome(loop, seconds)

    counts, leave_outcome = [], sparse._Loop.leave_outcome
    monkeypatch.setattr(sparse, "LEAST_STREAK", 1)
    monkeypatch.setattr(sparse, "MOST_SECONDS", math.inf)
    monkeypatch.setattr(sparse._Loop, "leave_outcome", noted)
    return counts


def winding(seed, size=150):
    """A long, thin graph with loops and parallel edges."""
    draws = random.Random(seed)
    near = [(n, min(max(n + draws.randint(-3, 2), 0), size), draws.randint(0, 9) / 4) for n in range(size)] * 2
    return near + [(n, n + 1, draws.random()) for n in range(size)]


def all_of(result):
    steps = result.stats.supersteps
    counts = [
        (x.superstep, x.active_vertices, x.messages_sent, x.messages_after_combining, x.aggregated) for x in steps
    ]
    return repr(result.to_list()), result.aggregated, result.converged, counts


class Visit(NamedTuple):
    first: int | None
    times: int
    is_odd: bool
    total: float


class Tokens(pregel.Program[Visit, int]):
    """Its messages may add up to the sum's identity, and a vertex stays active for a while."""

    combiner = pregel.Sum

    def initial_value(self, vertex):
        return Visit(None, 0, False, -0.0)

    def compute(self, vertex, messages):
        seen = vertex.value
        if seen.first is None and (messages or vertex.id == 0):
            seen = seen._replace(first=vertex.superstep)
            for edge in vertex.edges:
                edge.send(edge.target % 3 - 1)
        if messages:
            vertex.value = Visit(seen.first, seen.times + 1, not seen.is_odd, seen.total + messages[0] / 7)
        elif vertex.id == 0:
            vertex.value = seen
        if not messages or vertex.superstep % 3:
            vertex.vote_to_halt()


class Reached(pregel.Program[int | None, bool]):
    combiner = pregel.Or

    def compute(self, vertex, messages):
        if vertex.value is None and (messages or vertex.id == 0):
            vertex.value = 2 * vertex.superstep + any(messages)
            vertex.send_to_neighbors(vertex.id % 2 == 0)
        vertex.vote_to_halt()


@pytest.mark.parametrize("program", [ShortestPaths(0), Tokens(), Reached()], ids=lambda x: type(x).__name__)
@pytest.mark.parametrize("loop", ["interpreted", "compiled"])
def test_values_and_statistics_are_the_interpreters(program, loop, in_machine_code, monkeypatch):
    monkeypatch.setattr(kernels, "ITEMS_LIKE_COMPILING", 0 if loop == "compiled" else 2**62)
    sparse_loop.loop_for.cache_clear()
    for seed in seeds(6):
        graph = pregel.Graph(winding(seed), partitions=[1, 2, 7][seed % 3])
        assert all_of(result := pregel.run(program, graph, compile=True)) == all_of(
            pregel.run(program, graph, compile=False)
        )
        assert sum(in_machine_code) > result.supersteps / 2
        in_machine_code.clear()


@dataclass(frozen=True)
class Surprise(pregel.Program[float, float]):
    """Does one thing at vertex 60 that the loop leaves to Python."""

    action: str
    combiner = pregel.Min
    row_type = int
    aggregators = {"now": pregel.Aggregator(pregel.Sum, int), "ever": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def compute(self, vertex, messages):
        if messages or (vertex.id, vertex.superstep) == (0, 0):
            vertex.value += min(messages, default=0.0) + vertex.aggregated("now") + vertex.aggregated("ever")
            vertex.send_to_neighbors(vertex.value + 1)
            if vertex.id == 60:
                self.act(vertex)
        vertex.vote_to_halt()

    def act(self, vertex):
        if self.action == "aggregate":
            vertex.aggregate("now", 5)
            vertex.aggregate("ever", 7)
        elif self.action == "emit":
            vertex.emit(vertex.superstep)
        elif self.action == "send":
            vertex.send(1000, 0.5)
        elif self.action == "remove":
            vertex.remove()
        elif self.action == "rewire":
            vertex.request_add_edge(70, 100, 1.0)
        else:
            vertex.value = math.sqrt(-vertex.value)


@pytest.mark.parametrize("action", ["aggregate", "emit", "send", "remove", "rewire"])
def test_a_superstep_that_does_more_is_left_to_python(action, in_machine_code):
    graph = pregel.Graph(CHAIN, partitions=3)
    ours, theirs = (pregel.run(Surprise(action), graph, compile=compile) for compile in (True, False))
    assert (all_of(ours), ours.emitted.to_list()) == (all_of(theirs), theirs.emitted.to_list())
    assert 30 in in_machine_code  # from the spot check of superstep 29 to the surprise


def test_an_error_names_its_vertex_and_superstep():
    with pytest.raises(pregel.ProgramError, match="vertex 60 in superstep 60: ValueError"):
        pregel.run(Surprise("fail"), pregel.Graph(CHAIN, partitions=3), compile=True)


def test_it_stops_for_a_dense_superstep(in_machine_code):
    edges = CHAIN + [(50, 1000 + n) for n in range(2 * sparse_loop.MOST_VERTICES)]
    result = pregel.run(ShortestPaths(0), pregel.Graph(edges, partitions=2), compile=True)
    assert result.to_dict() == nx.shortest_path_length(nx.DiGraph(edges), 0)
    assert 21 in in_machine_code


def test_what_a_split_hub_sends_arrives():
    edges = CHAIN + [(28, 500)] + [(500, 1000 + n) for n in range(200)]
    result = pregel.algorithms.bfs(pregel.Graph(edges, partitions=4, split_hubs=100), 0, compile=True)
    assert (result.to_dict(), result.stats.split_hubs) == (nx.shortest_path_length(nx.DiGraph(edges), 0), 1)


def test_a_second_failure_leaves_no_half_superstep(monkeypatch):
    def run(loop):
        real_run(loop)
        loop._arrays.has_mail[:] = 0
        return False

    real_run = sparse._Loop.run
    monkeypatch.setattr(sparse._Loop, "run", run)
    result = pregel.run(ShortestPaths(0), pregel.Graph(CHAIN[:40]), compile=True)
    assert result.to_dict() == {n: n for n in range(41)}


def test_slow_supersteps_run_one_at_a_time(in_machine_code, monkeypatch):
    monkeypatch.setattr(sparse, "MOST_SECONDS", 0)
    assert pregel.run(ShortestPaths(0), pregel.Graph(CHAIN), compile=True).supersteps == 121
    assert not in_machine_code


def test_the_cap_and_checkpoints_fall_where_they_should(tmp_path, in_machine_code):
    graph, options = pregel.Graph(CHAIN, partitions=2), {"checkpoint_dir": tmp_path, "checkpoint_every": 20}
    with pytest.warns(pregel.ConvergenceWarning):
        stopped = pregel.run(ShortestPaths(0), graph, compile=True, max_supersteps=50, **options)
    assert [n for n, hops in stopped.to_list() if hops < math.inf] == list(range(50))
    resumed = pregel.run(ShortestPaths(0), graph, compile=True, resume=True, **options)
    assert resumed.to_dict() == {n: n for n in range(121)}
    assert 10 < max(in_machine_code) <= 20


def test_a_progress_function_hears_of_each_superstep_before_the_next(in_machine_code):
    heard = []
    pregel.run(ShortestPaths(0), pregel.Graph(CHAIN), compile=True, progress=heard.append)
    assert (len(heard), in_machine_code) == (121, [])


def test_after_a_loss_the_supersteps_are_repeated_one_by_one(in_machine_code):
    (cluster := FaultyCluster(2, executors="aa")).strike(Killed, [84], block=1)
    result = pregel.run(ShortestPaths(0), cluster.graph(CHAIN, partitions=4), compile=True)
    assert (result.to_dict(), result.supersteps) == ({n: n for n in range(121)}, 121)
    assert "84 stages ran again" in result.stats.recoveries[0]
    assert 54 in in_machine_code


@pytest.mark.parametrize("blocks", [1, 2])
def test_on_spark(spark, blocks):
    with pregel.Graph(CHAIN, partitions=blocks) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner="spark", compile=True)
        assert result.to_dict() == {n: n for n in range(121)}
    assert [step.superstep for step in result.stats.supersteps] == list(range(121))
    assert len({step.slowest_block_seconds for step in result.stats.supersteps}) < 100  # many were timed as one
