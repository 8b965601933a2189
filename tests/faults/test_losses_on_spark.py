"""Losses by shuffle, and manners, on the shared local session. Real executors die in test_real_processes.py."""

import functools
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest
from programs import ShortestPaths
from py4j.protocol import Py4JError
from reference import answer_of
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.rdd import cached
from pregel_dataflow.spark.jvm import Jvm

by_shuffle = functools.partial(pregel.run, exchange="shuffle")


def after(superstep, action):
    return lambda step: step.superstep == superstep and action()


def drop_cached(spark):
    for rdd in spark.sparkContext._jsc.getPersistentRDDs().values():
        rdd.unpersist(True)


def drop_shuffles(spark):
    # Deleting the files would make Spark drop the shared session's only executor.
    for shuffle in {int(x.name.split("_")[1]) for x in Path(spark.conf.get("spark.local.dir")).rglob("shuffle_*")}:
        Jvm(spark).drop_shuffle(shuffle)


def block_files(spark):
    return list(Path(spark.conf.get("spark.local.dir")).rglob("pregel-*"))


@pytest.fixture
def mapped_blocks(monkeypatch):
    """Even tiny blocks get a local copy."""
    monkeypatch.setattr(cached, "INLINE_BYTES", 0)


@pytest.mark.parametrize("checkpoints", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@pytest.mark.spans
def test_all_cached_data_dropped_during_the_run_and_after_it(spark, tmp_path, checkpoints, timing):
    timing(stages_between_persists=7)
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 5} if checkpoints else {}

    def lose_all():
        drop_cached(spark)
        drop_shuffles(spark)

    with pregel.Graph(EDGES, partitions=2) as graph:
        result = by_shuffle(Survivor(9), graph, runner="spark", compile=False, progress=after(7, lose_all), **options)
        assert f"rolled back to the {'last checkpoint' if checkpoints else 'start'}" in str(result.stats.recoveries)
        drop_cached(spark)
        assert answer_of(result) == undisturbed(9)


@pytest.mark.exhaustive
def test_a_loss_after_the_checkpoint_that_was_resumed_is_pruned(spark, tmp_path):
    options = {"compile": False, "checkpoint_dir": tmp_path, "checkpoint_every": 1}
    with pregel.Graph(EDGES, partitions=2) as graph:
        with pytest.warns(pregel.ConvergenceWarning):
            pregel.run(Survivor(7), graph, runner="local", max_supersteps=2, **options)
        lose = after(5, lambda: (drop_shuffles(spark), drop_cached(spark)))
        result = by_shuffle(Survivor(7), graph, runner="spark", resume=True, progress=lose, **options)
        assert answer_of(result) == undisturbed(7)
    assert "rolled back to the last checkpoint" in str(result.stats.recoveries)


@pytest.mark.spans
def test_large_shuffles_go_as_the_run_goes_on_and_a_loss_is_still_mended(spark, mapped_blocks, monkeypatch):
    def shuffles():
        return {x.name.split("_")[1] for x in Path(spark.conf.get("spark.local.dir")).rglob("shuffle_*")} - before

    def watch(step):
        counts.append(len(shuffles()))
        if step.superstep == 5:
            drop_shuffles(spark)

    monkeypatch.setattr("pregel_dataflow.cluster.rdd.cluster.KEPT_LINEAGE_BYTES", 0)
    before, counts = set(), []
    before = shuffles()
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = by_shuffle(Survivor(9), graph, runner="spark", compile=False, progress=watch)
        assert answer_of(result) == undisturbed(9)
    assert result.stats.recoveries
    assert max(counts[:6]) == 2  # that of the blocks, and that of the newest state
    assert counts[-1] <= 3


@pytest.mark.spans
def test_deleted_local_copies_come_from_the_rdd(spark, mapped_blocks):
    def delete_copies():
        (folder,) = block_files(spark)
        shutil.rmtree(folder)

    with pregel.Graph(EDGES, partitions=2) as graph:
        result = by_shuffle(Survivor(4), graph, runner="spark", compile=False, progress=after(1, delete_copies))
        assert answer_of(result) == undisturbed(4)
    assert result.stats.recoveries == ["superstep 2: state was out of reach, so 3 stages ran again"]
    assert not block_files(spark)


@pytest.mark.spans
def test_blocks_that_spark_has_cached_in_part_are_built_again(spark, mapped_blocks, monkeypatch):
    """A full disk can leave a cached partition empty without an error. That shows once the local copy is gone too."""
    whole, unpersist, emptied = cached.CachedBlocks.whole, Jvm.unpersist, []

    def whole_or_empty(blocks, count):
        return whole(blocks, count).sample(False, 0.0, 0) if blocks.folder in emptied else whole(blocks, count)

    def unpersist_and_heal(jvm, rdd):
        if rdd.name() == "pregel blocks":
            emptied.clear()
        unpersist(jvm, rdd)

    def lose_blocks():
        (folder,) = block_files(spark)
        emptied.append(folder.name)
        for copy in folder.glob("block-*"):
            copy.unlink()

    monkeypatch.setattr(cached.CachedBlocks, "whole", whole_or_empty)
    monkeypatch.setattr(Jvm, "unpersist", unpersist_and_heal)
    with pregel.Graph(EDGES, partitions=2) as graph:
        result = by_shuffle(Survivor(3), graph, runner="spark", compile=False, progress=after(1, lose_blocks))
        assert answer_of(result) == undisturbed(3)
        assert not emptied
    assert "submitted again" in str(result.stats.recoveries)


def state_files(spark, block="*"):
    return [file for folder in block_files(spark) for file in folder.glob(f"*/{block}-*")]


@pytest.mark.spans
def test_state_on_disk_is_bounded_and_its_loss_costs_only_the_stages_since_it_was_kept(spark, mapped_blocks, timing):
    timing(stages_between_persists=4)
    counts = []

    def watch(step):
        counts.append(len(state_files(spark)))
        for file in state_files(spark, 1) if step.superstep == 6 else ():
            file.unlink()

    with pregel.Graph(EDGES, partitions=2) as graph:
        result = by_shuffle(Survivor(8), graph, runner="spark", compile=False, progress=watch)
        assert answer_of(result) == undisturbed(8)
    assert 0 < max(counts) <= 2 * (4 + 1)  # one stage runs twice
    (recovery,) = result.stats.recoveries
    assert re.fullmatch("superstep 7: state was out of reach, so [1-4] stages ran again", recovery)


@dataclass
class CountAndDieOnce(pregel.Program[list[int], int]):
    marker: str
    aggregators = {"now": pregel.Aggregator(pregel.Sum, int), "ever": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def compute(self, vertex, messages):
        vertex.aggregate("now", 1)
        vertex.aggregate("ever", 1)
        vertex.emit(vertex.id)
        if (vertex.id, vertex.superstep) == (50, 1) and not os.path.exists(self.marker):
            os.mkdir(self.marker)
            os._exit(1)
        if vertex.superstep == 2:
            vertex.vote_to_halt()


@pytest.mark.slow
def test_a_retried_task_counts_once(spark, tmp_path):
    with pregel.Graph([], range(100), partitions=2) as graph:
        program, evict = CountAndDieOnce(str(tmp_path / "died")), after(1, lambda: drop_cached(spark))
        result = by_shuffle(program, graph, runner="spark", compile=False, progress=evict)
        assert sorted(result.emitted.to_list()) == sorted(3 * list(range(100)))
    assert (tmp_path / "died").exists()
    assert [tuple(step.aggregated.values()) for step in result.stats.supersteps] == [(100, 100), (100, 200), (100, 300)]


@dataclass
class Trouble(pregel.Program[int, int]):
    marker: str | None = None
    aggregators = {"n": pregel.Aggregator(pregel.Sum, int)}

    def compute(self, vertex, messages):
        if vertex.superstep and not self.marker:
            raise ValueError("trouble")
        if vertex.superstep:
            Path(self.marker).touch()
            threading.Event().wait(600)


def interrupt_once_exists(path):
    while not path.exists():
        threading.Event().wait(0.05)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
@pytest.mark.parametrize("runs", [2, pytest.param(18, marks=pytest.mark.exhaustive)])
@pytest.mark.spans
def test_a_closed_graph_leaves_nothing_behind(spark, mapped_blocks, monkeypatch, tmp_path, runs, exchange):
    monkeypatch.setattr(pregel, "run", functools.partial(pregel.run, exchange=exchange), raising=False)
    context, broadcasts = spark.sparkContext, []
    broadcast = context.broadcast
    monkeypatch.setattr(context, "broadcast", lambda value: broadcasts.append(broadcast(value)) or broadcasts[-1])

    # What other tests left cached goes whenever the garbage is collected.
    def cached_since():
        return {each: rdd.name() for each, rdd in context._jsc.getPersistentRDDs().items() if each > start}

    start = context.emptyRDD().id()
    edges = spark.range(2).selectExpr("id src", "id + 1 dst").cache()
    edges.count()
    before, settings = cached_since(), spark.sql("set").collect()
    assert before

    with pregel.Graph(edges, partitions=3) as graph:
        results = [pregel.run(ShortestPaths(1), graph) for _ in range(runs)]
        with pytest.raises(pregel.ProgramError, match="trouble"):
            pregel.run(Trouble(), graph, compile=False)
        threading.Thread(target=interrupt_once_exists, args=[tmp_path / "waiting"], daemon=True).start()
        # PySpark 3.5's own handler for Ctrl-C fails if it interrupts a call to the JVM.
        with pytest.raises(KeyboardInterrupt if spark.version >= "4" else (KeyboardInterrupt, Py4JError)):
            pregel.run(Trouble(str(tmp_path / "waiting")), graph, compile=False)
        assert block_files(spark)

    context._jsc.sc().listenerBus().waitUntilEmpty(600_000)  # the tracker hears of a job's end a little later
    assert not context.statusTracker().getActiveJobsIds()
    assert cached_since() == before
    assert spark.sql("set").collect() == settings
    assert not block_files(spark)
    assert broadcasts
    assert not any(each._jbroadcast.isValid() for each in broadcasts)
    assert results[0].to_dict()[2] == 1
    edges.unpersist()


@pytest.mark.exhaustive
def test_late_supersteps_have_no_more_lineage_than_early_ones(spark):
    tracker, stages = spark.sparkContext.statusTracker(), []

    def count_stages(step):
        stages.append(len(tracker.getJobInfo(max(tracker.getJobIdsForGroup())).stageIds))

    with pregel.Graph([(n, n + 1) for n in range(299)], partitions=3) as graph:
        assert by_shuffle(ShortestPaths(0), graph, runner="spark", progress=count_stages).to_dict()[299] == 299
    assert max(stages[-50:]) <= max(stages[:50]) < 30
    jobs = spark._jsc.sc().statusStore().jobsList(None)
    assert "Some(pregel ShortestPaths: superstep 299)" in [jobs.apply(at).description().toString() for at in range(9)]


@pytest.mark.parametrize("runner", ["spark", pytest.param("dataframe", marks=pytest.mark.exhaustive)])
@pytest.mark.spans
def test_two_threads_run_different_graphs(spark, mapped_blocks, tmp_path, runner):
    def distances(weight):
        with pregel.Graph([(0, 1, weight), (1, 2, weight)], partitions=2) as graph:
            return pregel.run(ShortestPaths(0), graph, runner=runner, **options).to_dict()

    options, settings = {"scratch": tmp_path} if runner == "dataframe" else {}, spark.sql("set").collect()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(distances, [1.0, 5.0])) == [{0: 0, 1: 1, 2: 2}, {0: 0, 1: 5, 2: 10}]
    assert (spark.sql("set").collect(), list(tmp_path.iterdir())) == (settings, [])


def test_a_value_past_the_packet_limit_is_split(monkeypatch):
    monkeypatch.setattr(wire, "PACKET_BYTES", 1000)
    packets = [packet for sender in (1, 0) for _, packet in wire.send([(7, list(range(sender, 3000)))], sender)]
    assert max(map(len, packets)) <= 1032
    assert wire.inboxes(reversed(packets), [7])[7] == [list(range(3000)), list(range(1, 3000))]


@pytest.mark.parametrize("extreme", [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, None])
def test_long_columns_of_ints_travel_exactly(extreme):
    column = pa.array([*range(5000), extreme])
    assert wire.values(wire.packets(column, 0)) == [column]


@pytest.mark.exhaustive
@pytest.mark.parametrize("checkpoints", [False, True])
def test_the_dataframe_runner_recovers_from_lost_local_checkpoints(spark, connect, tmp_path, checkpoints):
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 2} if checkpoints else {}
    with pregel.Graph(EDGES, partitions=2) as graph:
        lose = after(2, lambda: drop_cached(spark))
        result = by_shuffle(Survivor(5), graph, runner="dataframe", compile=False, progress=lose, **options)
        assert answer_of(result) == undisturbed(5)
    assert "rolled back" in result.stats.recoveries[0]


@pytest.mark.parametrize("place", ["tables", pytest.param("path", marks=pytest.mark.exhaustive)])
@pytest.mark.spans
def test_the_dataframe_runner_removes_its_scratch(serverless, tmp_path, place):
    def leftovers():
        return list(tmp_path.iterdir()) + serverless.sql("show tables like 'pregel*'").collect()

    with pregel.Graph(serverless.sql("select 1L src, 2L dst")) as graph:
        result = pregel.run(ShortestPaths(1), graph, scratch=tmp_path if place == "path" else None)
        assert (result.stats.runner, sorted(result.to_spark().collect())) == ("dataframe", [(1, 0), (2, 1)])
        assert len(leftovers()) == 2
    assert not leftovers()
    with pytest.raises(pregel.PregelError, match="the graph is closed"):
        result.to_dict()


@pytest.mark.spans
@pytest.mark.parametrize("runner", ["local", "spark"])
def test_a_failure_of_other_input_leaves_a_result_alone(spark, tmp_path, runner):
    failing = spark.range(3).selectExpr("id src", "cast(raise_error('bad row') as long) dst")
    options = {"runner": runner, "compile": False, "checkpoint_dir": tmp_path / "kept", "checkpoint_every": 1}
    with pregel.Graph([(1, 2), (2, 3)], partitions=2) as graph:
        hops = pregel.algorithms.bfs(graph, 1, **options)
        shutil.rmtree(tmp_path / "kept")
        with pregel.Graph(failing, hops) as other, pytest.raises(Exception, match="bad row"):
            other.num_edges  # noqa: B018
        assert hops.to_dict() == {1: 0, 2: 1, 3: 2}
        assert hops.stats.recoveries == []
