"""A standalone Spark cluster on the hosts of `network.py`: a master, three workers, and a Connect server on demand.

As a script, it starts one, runs a command or a shell beside it, and removes it.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

import network
import psutil
import pyspark

BIN = Path(pyspark.__file__).with_name("bin")
WORKERS = 3
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
EXECUTOR = "CoarseGrainedExecutorBackend"


def with_cores(cores, executors=WORKERS):
    return {"spark.cores.max": cores * executors, "spark.executor.cores": cores}


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return found


def answers(address, port):
    with contextlib.suppress(OSError), socket.create_connection((address, port), 1):
        return True


class Cluster:
    def __init__(self, folder, hosts, daemon_options):
        self.folder, self.disk, self.events = folder, folder / "disk", folder / "events"
        self.head, *self.workers = hosts
        self.url, self._daemon_options = f"spark://{self.head.address}:7077", daemon_options
        self._start(self.head, "spark-class", "org.apache.spark.deploy.master.Master", "-h", self.head.address)
        wait_until(lambda: answers(self.head.address, 7077), "the master")
        for host in self.workers:
            self.start_worker(host)
        wait_until(lambda: self.status().get("aliveworkers") == WORKERS, "the workers")

    def start_worker(self, host):
        """It has room for a second executor of two cores, so that a lost host's can be replaced."""
        words = ["-h", host.address, "-c", 4, "-m", "12g", "-d", self.folder / host.address, self.url]
        self._start(host, "spark-class", "org.apache.spark.deploy.worker.Worker", *words)

    def status(self):
        with contextlib.suppress(OSError, ValueError):
            return json.load(build_opener(ProxyHandler({})).open(f"http://{self.head.address}:8080/json/"))
        return {}

    def executors(self):
        return [process for host in self.workers for process in host.processes(EXECUTOR)]

    def variables(self, address=network.HERE):
        """The environment of a Spark process at that address."""
        return {
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_START} -Dspark.deploy.maxExecutorRetries=-1 {self._daemon_options}",
            "SPARK_HOME": str(BIN.parent),
            "SPARK_LOCAL_DIRS": f"{self.disk}/local",
            "SPARK_LOCAL_HOSTNAME": address,
            "SPARK_LOCAL_IP": address,
            "SPARK_SCALA_VERSION": "2.13",
        }

    def settings(self, more=None):
        """An executor with one slot on each worker. Scheduling is left at Spark's defaults."""
        return {
            "spark.cores.max": WORKERS,
            "spark.driver.extraJavaOptions": QUICK_START,
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": str(self.events),
            "spark.eventLog.enabled": "true",
            "spark.executor.cores": 1,
            "spark.executor.extraJavaOptions": QUICK_START,
            "spark.log.level": "OFF",
            "spark.master": self.url,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.sql.warehouse.dir": str(self.folder / "warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        } | (more or {})

    @contextlib.contextmanager
    def session(self, more=None):
        """A classic one, with its driver here."""
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        with patch.dict(os.environ, self.variables()):
            try:
                with SparkSession.builder.config(map=self.settings(more)).getOrCreate() as spark:
                    yield spark
            finally:  # the JVM would pass its settings on to the next session
                if gateway := SparkContext._gateway:
                    gateway.shutdown()
                    gateway.proc.kill()
                    gateway.proc.wait()
                SparkContext._gateway = SparkContext._jvm = None
        wait_until(lambda: not self.executors(), "the executors to end")

    @contextlib.contextmanager
    def connect_server(self, more=None):
        """Beside the master. Yields its URL."""
        words = [f"--conf={name}={value}" for name, value in self.settings(more).items()]
        words += ["--class=org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
        server = self._start(self.head, "spark-submit", *words)
        try:
            wait_until(lambda: answers(self.head.address, 15002), "the Connect server")
            yield f"sc://{self.head.address}:15002"
        finally:
            server.kill()
            server.wait()
        wait_until(lambda: not self.executors(), "the executors to end")

    def logged(self, kind, application=None):
        """The events of that kind from one folder of logs, or from all."""
        paths = (application or self.events).rglob("events_*")
        lines = (line for path in paths for line in path.read_text().splitlines(True))
        return [json.loads(x) for x in lines if x.startswith(f'{{"Event":"SparkListener{kind}"') and x.endswith("\n")]

    def _start(self, host, program, *words):
        kept = {name: os.environ[name] for name in ("PATH", "JAVA_HOME", "LANG", "HOME") if name in os.environ}
        with (self.folder / f"{host.address}.log").open("a") as log:
            command = list(map(str, [*host.enter, BIN / program, *words]))
            variables = kept | self.variables(host.address)
            return psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables)


def on(*names):
    """Marks a test for the `spark_on` fixture."""
    import pytest

    return pytest.mark.parametrize("spark_on", names, indirect=True)


@contextlib.contextmanager
def client_of(url):
    """Within, this process knows Spark only through Connect."""
    from pyspark.sql.connect.session import SparkSession

    client = SparkSession(url)
    with (
        patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"),
        patch.object(SparkSession._active_session, "session", client, create=True),
    ):
        try:
            yield client
        finally:
            client.stop()


@contextlib.contextmanager
def cluster(folder, daemon_options=""):
    for name in ("disk", "events"):
        (folder / name).mkdir()
    with network.hosts(1 + WORKERS, folder / "disk") as hosts:
        yield Cluster(folder, hosts, daemon_options)


if __name__ == "__main__":
    if network.obstacle():
        sys.exit(network.obstacle())
    with tempfile.TemporaryDirectory() as root, cluster(Path(root)) as spark, spark.connect_server() as remote:
        print(f"MASTER={spark.url} and REMOTE={remote}, until this command ends. Logs are in {root}", flush=True)
        variables = os.environ | spark.variables() | {"MASTER": spark.url, "REMOTE": remote}
        sys.exit(subprocess.call(sys.argv[1:] or [os.environ.get("SHELL", "sh")], env=variables))
