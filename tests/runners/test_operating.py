"""What an operator sees of a run, and runs whose tasks share a mounted scratch path."""

import logging
import shutil

import pytest
from programs import ShortestPaths

import pregel_dataflow as pregel

CHAIN = [(n, n + 1, 2.0) for n in range(5)]
DISTANCES = {n: 2.0 * n for n in range(6)}


class Flood(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.value = len(messages)
        for number in range(0 if vertex.superstep else 20_000):
            vertex.send(0, number)
        vertex.vote_to_halt()


def test_a_run_logs_its_start_its_supersteps_and_its_end(caplog):
    with caplog.at_level(logging.DEBUG, "pregel_dataflow"):
        pregel.run(ShortestPaths(0), pregel.Graph(CHAIN), compile=False)
    first, *steps, last = caplog.messages
    assert first == "ShortestPaths starts on the local runner: 6 vertices and 5 edges in 1 blocks"
    assert [step.partition(":")[0] for step in steps] == [f"ShortestPaths, superstep {n}" for n in range(6)]
    assert last.startswith("ShortestPaths converged after 6 supersteps")


@pytest.mark.spans
@pytest.mark.parametrize(("exchange", "blocks"), [("direct", [(0, 3)]), ("shuffle", [(n, n) for n in range(4)])])
def test_each_worker_has_its_own_figures(spark, tmp_path, exchange, blocks):
    with pregel.Graph(CHAIN, partitions=4) as graph:
        result = pregel.run(Flood(), graph, runner="spark", exchange=exchange, memory="64KB")
        assert result.to_dict()[0] == 120_000
        result.save_report(tmp_path / "run.html")
    workers = result.stats.workers
    assert [(worker.first_block, worker.last_block) for worker in workers] == blocks
    assert sum(worker.spilled_bytes for worker in workers) >= result.stats.spilled_bytes > 0
    assert "<h2>Workers</h2>" in (tmp_path / "run.html").read_text()


@pytest.mark.spans
@pytest.mark.parametrize("most_extents", [4096, 0])
def test_blocks_in_a_mounted_scratch_path_are_not_shuffled(serverless, tmp_path, monkeypatch, most_extents):
    monkeypatch.setattr("pregel_dataflow.cluster.dataframe.cluster._MOST_EXTENTS", most_extents)
    unreached = [(n, n + step, 1.0) for n in range(10, 110) for step in range(500)]
    options = {"runner": "dataframe", "scratch": tmp_path, "exchange": "shuffle", "compile": False}
    with pregel.Graph([(0, 1, 2.0), *unreached], partitions=3) as graph:
        result = pregel.run(ShortestPaths(0), graph, **options)
        assert result.to_dict()[1] == 2.0
        assert result.stats.bytes_read > 12 * len(unreached)
        assert result.stats.bytes_shuffled <= (0 if most_extents else result.stats.bytes_read // 10)
    assert not list(tmp_path.iterdir())


@pytest.mark.spans
@pytest.mark.parametrize("damage", ["removed", pytest.param("cut short", marks=pytest.mark.exhaustive)])
def test_a_run_recovers_if_its_files_in_scratch_are_lost(serverless, tmp_path, damage, caplog):
    def lose(step):
        for folder in tmp_path.iterdir() if step.superstep == 1 else ():
            for file in folder.iterdir():
                file.write_bytes(file.read_bytes()[:-1])
            if damage == "removed":
                shutil.rmtree(folder)

    options = {"runner": "dataframe", "scratch": tmp_path, "exchange": "shuffle", "compile": False}
    with pregel.Graph(CHAIN, partitions=2) as graph, caplog.at_level(logging.INFO, "pregel_dataflow"):
        result = pregel.run(ShortestPaths(0), graph, progress=lose, **options)
        assert result.to_dict() == DISTANCES
    assert "rolled back to the start" in result.stats.recoveries[0]
    assert "rolled back to the start" in caplog.text


@pytest.mark.spans
@pytest.mark.exhaustive
def test_graphs_are_derived_and_results_are_read_in_a_mounted_scratch_path(serverless, tmp_path):
    options = {"runner": "dataframe", "scratch": tmp_path, "exchange": "shuffle", "compile": False}
    with pregel.Graph(CHAIN, partitions=3) as graph:
        near = graph.with_values(pregel.run(ShortestPaths(0), graph, **options)).subgraph(lambda v: v.value < 5)
        with near, near.reverse() as reverse:
            back = pregel.run(ShortestPaths(2), reverse, **options)
            assert sorted(map(tuple, back.to_spark().collect())) == [(0, 4.0), (1, 2.0), (2, 0.0)]
    assert not list(tmp_path.iterdir())
