"""At one path, each host has its own disk."""

import contextlib
import importlib
import re
import subprocess
import sys

import pytest
from network import call
from reference import answer_of
from standalone import on
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.cluster.rdd.cluster import Rdds

pytestmark = [pytest.mark.hosts, on("classic-defaults")]

SCRIPT = """import pregel_dataflow as pregel

class Divide(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.value = 6 // (vertex.id - 2)
        vertex.vote_to_halt()
"""


@pytest.fixture
def disk(cluster):
    return cluster.disk


def run(runner, directory, partitions=2, **options):
    with pregel.Graph(EDGES, partitions=partitions) as graph:
        result = pregel.run(Survivor(4), graph, runner=runner, compile=False, checkpoint_dir=directory, **options)
        return result.stats.supersteps[0].superstep, answer_of(result)


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_checkpoints_on_each_hosts_own_disk_fail_before_the_first_superstep(spark_on, disk, runner):
    with pytest.raises(pregel.CheckpointError, match=re.escape(str(disk / runner))):
        run(runner, disk / runner, resume=True, checkpoint_every=100, progress=lambda _: pytest.fail("it ran"))
    assert not list((disk / runner).iterdir())


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_checkpoints_in_a_shared_directory_resume(spark_on, tmp_path, runner):
    with pytest.warns(pregel.ConvergenceWarning):
        run(runner, tmp_path, max_supersteps=2, checkpoint_every=2)
    assert run(runner, tmp_path, partitions=1, resume=True, checkpoint_every=100) == (2, undisturbed(4))


def test_scratch_of_the_dataframe_runner_on_each_hosts_own_disk_is_refused(spark_on, disk):
    with pytest.raises(pregel.PregelError, match=re.escape(str(disk / "scratch"))):
        run("dataframe", None, scratch=disk / "scratch")


def test_hosts_exchange_through_a_scratch_path_that_they_share(spark_on, tmp_path):
    options = {"runner": "dataframe", "scratch": tmp_path, "exchange": "shuffle", "compile": False}
    with pregel.Graph(EDGES, partitions=3) as graph:
        result = pregel.run(Survivor(3), graph, **options)
        assert (answer_of(result), result.stats.bytes_shuffled) == (undisturbed(3), 0)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_on_the_workers_is_named(spark_on, cluster, disk):
    (disk / "full").mkdir()
    for host in cluster.workers:
        (host.disk / "full").mkdir()
        call(*host.enter, "mount -t tmpfs -o size=4k full", disk / "full")
        (host.disk / "full" / "filler").write_bytes(bytes(4096))
    with pytest.raises(pregel.CheckpointError, match=re.escape(str(disk / "full")) + ".*No space left"):
        run("spark", disk / "full")


def test_state_that_spark_caches_in_part_on_a_full_disk_is_not_trusted(spark_on, cluster, monkeypatch, timing):
    def persist_on_full_disks(rdds, handle):
        monkeypatch.setattr(Rdds, "persist", persist)
        with contextlib.ExitStack() as stack:
            for host in cluster.workers:
                stack.enter_context(host.full())
            return persist(rdds, handle)

    persist = Rdds.persist
    monkeypatch.setattr(Rdds, "persist", persist_on_full_disks)
    timing(stages_between_persists=2)
    with pregel.Graph(EDGES, partitions=3) as graph:
        result = pregel.run(Survivor(3), graph, runner="spark", compile=False, exchange="shuffle")
        assert answer_of(result) == undisturbed(3)
    assert "ran again" in result.stats.recoveries[0], result.stats.recoveries


def test_an_error_shows_a_line_of_a_file_that_only_the_driver_has(spark_on, disk, monkeypatch):
    (disk / "script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(disk)
    with pregel.Graph([(1, 2)]) as graph, pytest.raises(pregel.ProgramError) as raised:
        pregel.run(importlib.import_module("script").Divide(), graph, runner="spark", compile=False)
    assert f'{disk / "script.py"}", line 5' in str(raised.value)
    assert "6 // (vertex.id - 2)" in str(raised.value)


def test_beam_workers_in_other_processes_need_no_copy_of_the_users_module(spark_on, tmp_path):
    """In this mode Beam listens on all interfaces, so it needs a network of its own too."""
    (tmp_path / "mine.py").write_text(SCRIPT)
    driver = (
        "import mine, os, pregel_dataflow as pregel\n"
        "os.remove(mine.__file__)\n"
        "options = ['--direct_running_mode=multi_processing']\n"
        "print(pregel.run(mine.Divide(), pregel.Graph([(3, 4)]), runner='beam', pipeline_options=options).to_dict())"
    )
    command = [sys.executable, "-c", driver]
    assert "{3: 6, 4: 3}" in subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
