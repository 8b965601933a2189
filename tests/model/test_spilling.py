"""Messages, requests and emitted rows beyond `memory=` go to disk, and the answer stays the same."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from faulty_cluster import graph_on
from letters import RING, Chatter, Letters, check_letters
from programs import Diffusion, scramble_case
from reference import World, answer_of
from seeds import seeds

import pregel_dataflow as pregel

LEAST = 1024
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("combined", "text_ids"), [(False, True), (True, False)])
def test_random_mutating_programs_match_the_reference(compile, combined, text_ids):
    spilled = 0
    for seed in seeds(12):
        program, edges, ids = scramble_case(seed, combined, text_ids, mutates=seed % 5 > 0)
        graph = pregel.Graph(edges, ids, partitions=[1, 2, 7][seed % 3], split_hubs=["auto", 2][seed % 2])
        result = pregel.run(program, graph, compile=compile, memory=LEAST, trace=False)
        assert answer_of(result) == World(program, edges, ids).answer(), seed
        spilled += result.stats.spilled_bytes
    assert spilled


@pytest.mark.parametrize("combine_at", ["both", "sender", "receiver", "off"])
@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_floats_get_the_same_digits_with_any_memory(compile, combine_at):
    graph, program = pregel.Graph(RING, partitions=3), Diffusion(2, by_id=True)
    roomy, tight = (pregel.run(program, graph, compile=compile, combine_at=combine_at, memory=x) for x in (None, "8k"))
    assert (tight.to_dict(), tight.aggregated) == (roomy.to_dict(), roomy.aggregated)
    assert roomy.stats.spilled_bytes == 0 < roomy.stats.peak_memory


class Totals(pregel.Program[float, float]):
    aggregators = {
        "number": pregel.Aggregator(pregel.Sum, float),
        "vector": pregel.Aggregator(pregel.Sum, pregel.Vector[2]),
        "untyped": pregel.Aggregator(lambda a, b: a + b, object),
        "text": pregel.Aggregator(pregel.Max, str),
    }

    def compute(self, vertex, messages):
        vertex.vote_to_halt()
        if not vertex.superstep:
            vertex.send_to_neighbors(vertex.random() * 10 ** (vertex.id % 9))
        for message in messages:
            vertex.aggregate("number", message)
            vertex.aggregate("vector", np.array([message, 1.0]))
            vertex.aggregate("untyped", message)
            vertex.aggregate("text", str(vertex.id))


@pytest.mark.slow
@pytest.mark.parametrize("compile", [False, True])
def test_aggregators_of_each_kind_go_on_from_one_range_of_receivers_to_the_next(compile):
    graph = pregel.Graph(RING, partitions=2)
    roomy, tight = (pregel.run(Totals(), graph, compile=compile, memory=x).aggregated for x in (None, LEAST))
    assert (tight["number"], tight["text"]) == (roomy["number"], "99")
    assert tight["untyped"] == roomy["untyped"] == roomy["number"]
    assert list(tight["vector"]) == [roomy["vector"][0], 900]


@pytest.mark.parametrize("slots", [1, 3])
def test_spilled_messages_cross_between_the_tasks_of_a_span(slots):
    result = pregel.run(Letters(), graph_on(slots, RING, partitions=3), compile=False, memory="200k")
    check_letters(result)
    assert result.stats.exchange == "direct"
    assert result.stats.spilled_bytes > 1_000_000


@pytest.mark.slow
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_on_spark_with_checkpoints(spark, tmp_path, runner, exchange):
    options = {"runner": runner, "exchange": exchange, "memory": "200k", "checkpoint_dir": tmp_path, "resume": True}
    with pregel.Graph(RING, partitions=2) as graph:
        with pytest.warns(pregel.ConvergenceWarning):
            stats = pregel.run(Letters(), graph, compile=False, max_supersteps=1, **options).stats
        assert stats.spilled_bytes > 500_000 > stats.peak_memory
        assert pregel.estimate(Letters(), graph, compile=False, runner=runner, memory="200k").spills
        check_letters(pregel.run(Letters(), graph, compile=False, **options))


@pytest.mark.parametrize("seed", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_checkpoint_of_spilled_messages_resumes_with_any_memory(seed, tmp_path):
    program, edges, ids = scramble_case(seed, combined=seed % 2)
    options = {"compile": False, "checkpoint_dir": tmp_path, "resume": True, "trace": False}
    for cap, memory in [(1, LEAST), (2, LEAST), (3, None)]:
        with pytest.warns(pregel.ConvergenceWarning):
            pregel.run(program, pregel.Graph(edges, ids, partitions=cap), max_supersteps=cap, memory=memory, **options)
    result = pregel.run(program, pregel.Graph(edges, ids, partitions=2), memory=LEAST, **options)
    assert answer_of(result) == World(program, edges, ids).answer()


@pytest.fixture
def spill_files(tmp_path, monkeypatch):
    """Returns the files without a name that this process has open in its temporary folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: [x for x in Path("/proc/self/fd").iterdir() if x.exists() and str(tmp_path) in os.readlink(x)]


@linux_only
def test_spilled_data_is_encrypted_has_no_name_and_goes_with_the_result(spill_files, tmp_path):
    seen = []

    def look(step):
        seen.append(b"".join(file.read_bytes() for file in spill_files()))

    result = pregel.run(Letters(), pregel.Graph(RING), compile=False, memory="100k", progress=look)
    check_letters(result)
    assert len(seen[0]) > 500_000 and b"secret" not in seen[0] + seen[1]
    assert (len(spill_files()), list(tmp_path.iterdir())) == (1, [])  # the emitted rows are left


@linux_only
def test_spilled_data_is_removed_after_a_failure(spill_files):
    with pytest.raises(pregel.ProgramError, match="on purpose") as caught:
        pregel.run(Letters(fails=True), pregel.Graph(RING), compile=False, memory="100k")
    assert caught.tb and not spill_files()


@linux_only
def test_the_disk_that_is_used_does_not_grow_over_a_run(spill_files):
    sizes = []

    def look(step):
        sizes.append(sum(file.stat().st_size for file in spill_files()))

    pregel.run(Chatter(), pregel.Graph(RING), compile=False, memory="200k", progress=look)
    assert 0 < max(sizes) < 1.2 * sizes[2]


def test_a_full_disk_is_named(full_disk):
    with full_disk(100_000), pytest.raises(pregel.PregelError, match=r"could not be spilled to .*: File too large"):
        pregel.run(Letters(), pregel.Graph(RING), compile=False, memory="100k")


@pytest.mark.parametrize("memory", [0, -1, 512, "lots", "2 apples", True, float("nan")])
def test_a_memory_that_is_no_size_is_refused(memory):
    with pytest.raises(pregel.PregelError, match="memory must be"):
        pregel.run(Letters(), pregel.Graph(RING), memory=memory)


@pytest.mark.parametrize("memory", [2**22, 4e6, "4m", "4MB", "4 MiB", ".5g"])
def test_sizes_as_users_write_them(memory):
    assert pregel.run(Letters(1), pregel.Graph(RING), compile=False, memory=memory).stats.spilled_bytes == 0


class Multiplies(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        for _ in range([20, 100, 0][vertex.superstep]):
            vertex.send(vertex.id, 1)
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_message_budget_is_for_all_ranges_of_receivers_together(compile):
    """Superstep 0 sends 144,000 bytes, and superstep 1 sends 720,000."""
    with pytest.raises(pregel.PregelError, match=r"message_budget .* superstep 1"):
        pregel.run(Multiplies(), pregel.Graph(RING), compile=compile, memory="200k", message_budget=500_000)


class Announces(pregel.Program[int, str]):
    def compute(self, vertex, messages):
        vertex.value = sum(map(len, messages))
        if not vertex.superstep:
            vertex.send_to_neighbors(f"{vertex.id:200000}")
        vertex.vote_to_halt()


@pytest.mark.parametrize("edges", [[(0, n) for n in range(400)], [(n, (n + 1) % 400) for n in range(400)]])
def test_the_interpreter_holds_few_large_messages_at_a_time(edges):
    """All of them would take 80 MB."""
    tracemalloc.start()
    try:
        result = pregel.run(Announces(), pregel.Graph(edges), compile=False, memory="4MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert set(result.to_dict().values()) == {200_000}
    assert max(peak, result.stats.peak_memory) < 25_000_000


@pytest.mark.slow
def test_more_ranges_than_one_pass_makes():
    result = pregel.run(Letters(), pregel.Graph(RING), compile=False, memory="8k")
    check_letters(result)


@pytest.mark.parametrize("memory", ["200k", "20m"])
def test_an_estimate_is_near_what_the_run_then_holds(memory):
    graph = pregel.Graph([(n, (n + 1) % 3000) for n in range(3000)], partitions=2)
    expected = pregel.estimate(Chatter(), graph, compile=False, memory=memory)
    assert expected.message_bytes == pytest.approx(3000 * 1000, rel=0.1)
    assert expected.value_bytes == pytest.approx(3000 * 8, rel=0.1)
    with pytest.warns(pregel.ConvergenceWarning):
        stats = pregel.run(Chatter(), graph, compile=False, memory=memory, max_supersteps=2).stats
    assert expected.spills == (stats.spilled_bytes > 0) == (memory == "200k")


def test_an_estimate_of_combined_messages_counts_receivers_and_not_edges():
    graph = pregel.Graph([(a, b) for a in range(50) for b in range(50)])
    expected = pregel.estimate(Diffusion(), graph, compile=False, memory=LEAST)
    assert (expected.message_bytes, expected.spills) == (pytest.approx(50 * 8, rel=0.1), False)
    assert expected.graph_bytes > 4 * 2500


def test_an_estimate_on_spark_has_the_disk_and_the_settings(spark, monkeypatch):
    def on_disk():
        return sum(x.stat().st_size for x in Path(spark.conf.get("spark.local.dir")).rglob("*") if x.is_file())

    edges = spark.range(800_000).selectExpr("pmod(xxhash64(id), 65536) src", "pmod(xxhash64(id, 1), 65536) dst")
    monkeypatch.setattr("pregel_dataflow.cluster.rdd.cached.INLINE_BYTES", 0)
    with pregel.Graph(edges, partitions=2) as graph:
        expected = pregel.estimate(Diffusion(), graph, compile=False, runner="spark")
        used = on_disk()
    assert 1 / 1.5 < expected.disk_bytes / (used - on_disk()) < 1.5
    assert expected.settings["spark.executor.cores"] == "2"
    assert int(expected.settings["spark.executor.memoryOverhead"].removesuffix("m")) << 20 > expected.peak_bytes


MEASURED = """
import sys, numpy as np, psutil, pyarrow as pa, pregel_dataflow as pregel

class Flood(pregel.Program[int, tuple[int, int]]):
    def compute(self, vertex, messages):
        vertex.value = sum([number for _, number in messages])
        for number in range(0 if vertex.superstep else 500):
            vertex.send((vertex.id + 41 * number) % vertex.num_vertices, (vertex.id, number))
        vertex.vote_to_halt()

def ring(size):
    return pregel.Graph(pa.table({"src": np.arange(size), "dst": (np.arange(size) + 1) % size}), partitions=2)

pregel.run(Flood(), ring(1000), compile=True, memory="4m")
open("/proc/self/clear_refs", "w").write("5")  # this resets the peak
before = psutil.Process().memory_info().rss
result = pregel.run(Flood(), ring(60_000), compile=True, memory="64m")
assert set(result.to_dict().values()) == {sum(range(500))}
peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(peak - before, result.stats.spilled_bytes)
"""


@linux_only
@pytest.mark.slow
def test_the_process_stays_near_its_memory_while_ten_times_that_passes(tmp_path):
    (tmp_path / "flood.py").write_text(MEASURED)
    output = subprocess.run([sys.executable, tmp_path / "flood.py"], capture_output=True, text=True, check=True).stdout
    added, spilled = map(int, output.split())
    assert added < 2 * 2**26 < spilled / 5
