"""A standalone cluster on loopback addresses. At one path, the driver and each of two workers have their own disk."""

import contextlib
import importlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from processes import LOOPBACK, SPARK_HOME, free_ports, server
from programs import Diffusion, random_edges
from reference import answer_of
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.runtime.spans import Spans
from pregel_dataflow.spark.jobs import slots_of
from pregel_dataflow.transports.rdd import cached

pytestmark = pytest.mark.hosts

WORKERS = ["127.0.0.2", "127.0.0.3"]
PORTS = range(23_100, 23_200)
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
            "spark.dynamicAllocation.enabled": "true",
            "spark.dynamicAllocation.minExecutors": len(WORKERS),
            "spark.dynamicAllocation.shuffleTracking.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": logs,
            "spark.eventLog.enabled": "true",
            "spark.executor.cores": 1,
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.log.level": "OFF",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.speculation": "true",
            "spark.speculation.efficiency.enabled": "false",
            "spark.speculation.task.duration.threshold": "6s",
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


def executors():
    return [x for x in psutil.Process().children(recursive=True) if "--executor-id" in x.cmdline()]


@pytest.fixture
def two_slots(cluster, monkeypatch):
    """And local copies of even tiny blocks."""
    monkeypatch.setattr(cached, "INLINE_BYTES", 0)
    while slots_of(cluster) < 2:
        time.sleep(0.2)


@pytest.mark.parametrize(("runner", "partitions"), [("spark", 2), ("spark", 5), ("dataframe", 5)])
def test_tasks_on_two_hosts_exchange_directly_and_keep_their_secret(
    cluster, two_slots, monkeypatch, runner, partitions
):
    def watch(step):
        for worker in (x for executor in executors() for x in executor.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                seen.update(x.laddr.ip for x in worker.net_connections() if x.laddr.port in PORTS)

    def answer(**options):
        result = pregel.run(Diffusion(2), graph, runner=runner, compile=False, **options)
        return result.to_dict(), sorted(result.to_spark().collect()), result.aggregated

    seen, given, terms = set(), [], Spans.terms
    monkeypatch.setattr(Spans, "terms", lambda spans: given.append(terms(spans)) or given[-1])
    with pregel.Graph(random_edges(200, 2000), partitions=partitions) as graph:
        assert answer(exchange="direct", ports=PORTS, progress=watch) == answer(exchange="shuffle")
    assert seen == set(WORKERS)
    logs = [path.read_bytes() for path in Path(cluster.conf.get("spark.eventLog.dir")).rglob("*") if path.is_file()]
    assert any(b"pregel Diffusion" in log for log in logs)
    assert not [key for each in given for key in each.keys for log in logs if key in log]


class Dawdler(Survivor):
    def initial_value(self, vertex):
        time.sleep(9 * (vertex.id == "v0" and not vertex.superstep))
        return super().initial_value(vertex)


def test_a_speculative_copy_does_not_disturb_a_span(cluster, two_slots):
    with pregel.Graph(EDGES) as graph:
        result = pregel.run(Dawdler(4), graph, runner="spark", compile=False, exchange="direct")
        assert (answer_of(result), result.stats.recoveries) == (undisturbed(4), [])
    events = [path.read_text() for path in Path(cluster.conf.get("spark.eventLog.dir")).rglob("events*")]
    assert any('"Speculative":true' in text for text in events)


def test_a_lost_executor_costs_its_span(cluster, two_slots, monkeypatch):
    def disturb(step):
        monkeypatch.setattr(
            Spans, "is_due", property(lambda spans: step.superstep == 3 and spans._ending_seconds is None)
        )
        if step.superstep == 5:
            executors()[0].kill()

    with pregel.Graph(EDGES, partitions=4) as graph:
        result = pregel.run(Survivor(8), graph, runner="spark", compile=False, progress=disturb)
        assert answer_of(result) == undisturbed(8)
    assert result.stats.exchange == "direct", (result.stats.fallback, result.stats.recoveries)
    assert "a span broke" in result.stats.recoveries[0]
    assert "rolled back" not in str(result.stats.recoveries)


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
