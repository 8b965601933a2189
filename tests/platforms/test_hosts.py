"""A standalone cluster on loopback addresses. At one path, the driver and each of two workers have their own disk."""

import contextlib
import importlib
import json
import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from processes import LOOPBACK, SPARK_HOME, free_ports, server
from reference import answer_of
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel

pytestmark = pytest.mark.hosts

WORKERS = ["127.0.0.2", "127.0.0.3"]
SCRIPT = """import pregel_dataflow as pregel

class Divide(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.value = 6 // (vertex.id - 2)
        vertex.vote_to_halt()
"""


def isolated(namespace, setup):
    """The words that run a command in a namespace of its own, after a shell command there."""
    words = ["unshare", "--map-root-user", namespace, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    try:
        subprocess.run([*words, "true"], check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"needs `unshare {namespace}`: {getattr(error, 'stderr', error)}")
    return words


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("disk")


@pytest.fixture(scope="module")
def cluster(disk, tmp_path_factory):
    from pyspark.sql import SparkSession

    own_disk = isolated(
        "--mount",
        f"mount -t tmpfs disk {disk} && mkdir {disk}/spark {disk}/full && mount -t tmpfs -o size=4k full {disk}/full"
        f" && head -c 4096 /dev/zero > {disk}/full/filler",
    )
    logs, (port, page, rest, *others) = tmp_path_factory.mktemp("logs"), free_ports(3 + len(WORKERS))
    url = f"spark://{LOOPBACK}:{port}"

    def daemon(kind, host, page, *words):
        variables = [f"SPARK_LOCAL_IP={host}", f"SPARK_LOCAL_DIRS={disk}/spark", "SPARK_SCALA_VERSION=2.13"]
        variables += [f"SPARK_DAEMON_JAVA_OPTS=-XX:TieredStopAtLevel=1 -Dspark.master.rest.port={rest}"]
        name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        return ["env", *variables, SPARK_HOME / "bin" / "spark-class", name, "-h", host, "--webui-port", page, *words]

    def has_workers(count):
        with contextlib.suppress(OSError, ValueError):
            status = json.load(build_opener(ProxyHandler({})).open(f"http://{LOOPBACK}:{page}/json/"))
            return status["aliveworkers"] == count

    with contextlib.ExitStack() as stack:
        stack.enter_context(
            server(daemon("Master", LOOPBACK, page, "-p", port), logs / "master", lambda: has_workers(0))
        )
        for count, (host, own_page) in enumerate(zip(WORKERS, others, strict=True), 1):
            command = [*own_disk, *daemon("Worker", host, own_page, "-c", 1, "-m", "1g", "-d", logs / host, url)]
            stack.enter_context(server(command, logs / f"{host}.log", lambda count=count: has_workers(count)))
        settings = {
            "spark.cores.max": len(WORKERS),
            "spark.driver.bindAddress": LOOPBACK,
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.driver.host": LOOPBACK,
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.log.level": "OFF",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.sql.warehouse.dir": logs / "warehouse",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        yield stack.enter_context(SparkSession.builder.master(url).config(map=settings).getOrCreate())


def run(runner, directory, partitions=2, **options):
    with pregel.Graph(EDGES, partitions=partitions) as graph:
        result = pregel.run(Survivor(4), graph, runner=runner, compile=False, checkpoint_dir=directory, **options)
        return result.stats.supersteps[0].superstep, answer_of(result)


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_checkpoints_on_each_hosts_own_disk_fail_before_the_first_superstep(cluster, disk, runner):
    with pytest.raises(pregel.CheckpointError, match=re.escape(str(disk / runner))):
        run(runner, disk / runner, resume=True, checkpoint_every=100, progress=lambda _: pytest.fail("it ran"))
    assert not list((disk / runner).iterdir())


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_checkpoints_in_a_shared_directory_resume(cluster, tmp_path, runner):
    with pytest.warns(pregel.ConvergenceWarning):
        run(runner, tmp_path, max_supersteps=2, checkpoint_every=2)
    assert run(runner, tmp_path, partitions=1, resume=True, checkpoint_every=100) == (2, undisturbed(4))


def test_scratch_of_the_dataframe_runner_on_each_hosts_own_disk_is_refused(cluster, disk):
    with pytest.raises(pregel.PregelError, match=re.escape(str(disk / "scratch"))):
        run("dataframe", None, scratch=disk / "scratch")


def test_a_full_disk_on_the_workers_is_named(cluster, disk):
    with pytest.raises(pregel.CheckpointError, match=re.escape(str(disk / "full")) + ".*No space left"):
        run("spark", disk / "full")


def test_an_error_shows_a_line_of_a_file_that_only_the_driver_has(cluster, disk, monkeypatch):
    (disk / "script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(disk)
    with pregel.Graph([(1, 2)]) as graph, pytest.raises(pregel.ProgramError) as raised:
        pregel.run(importlib.import_module("script").Divide(), graph, runner="spark", compile=False)
    assert f'{disk / "script.py"}", line 5' in str(raised.value)
    assert "6 // (vertex.id - 2)" in str(raised.value)


def test_beam_workers_in_other_processes_need_no_copy_of_the_users_module(tmp_path):
    """In this mode Beam listens on all interfaces, so it gets a network with nothing but loopback."""
    (tmp_path / "mine.py").write_text(SCRIPT)
    driver = (
        "import mine, os, pregel_dataflow as pregel\n"
        "os.remove(mine.__file__)\n"
        "options = ['--direct_running_mode=multi_processing']\n"
        "print(pregel.run(mine.Divide(), pregel.Graph([(3, 4)]), runner='beam', pipeline_options=options).to_dict())"
    )
    command = [*isolated("--net", "ip link set lo up"), sys.executable, "-c", driver]
    assert "{3: 6, 4: 3}" in subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
