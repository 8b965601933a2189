"""Servers on loopback, and spark-submit, for the tests of platforms."""

import contextlib
import ipaddress
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = "127.0.0.1"


def fetched(path):
    assert (ROOT / "build" / path).exists(), f"there is no build/{path}; run `make test-platforms`"
    return ROOT / "build" / path


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def environment(**variables):
    """Nothing is inherited that could lead to another cluster, or to this checkout's Python."""
    kept = {name: os.environ[name] for name in ("PATH", "JAVA_HOME", "LANG", "TMPDIR") if name in os.environ}
    return kept | {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": LOOPBACK} | variables


@contextlib.contextmanager
def server(command, log, is_ready, **options):
    with log.open("w") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment(), **options)
    try:
        deadline = time.monotonic() + 300
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
            time.sleep(0.5)
        addresses = [found.laddr for found in process.net_connections() if found.status == psutil.CONN_LISTEN]
        assert addresses
        assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip, _ in addresses), addresses
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def spark_submit(conf, settings, *words, cwd=ROOT, **variables):
    """With a shipped conf file, of which `settings` override some."""
    command = [SPARK_HOME / "bin" / "spark-submit", "--properties-file", ROOT / "conf" / conf]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    return subprocess.run(
        list(map(str, [*command, *words])), cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )


def submit_here(*words, cwd, driver=sys.executable, workers=sys.executable, **variables):
    settings = {"spark.pyspark.driver.python": driver, "spark.pyspark.python": workers, "spark.ui.enabled": "false"}
    return spark_submit("local.conf", settings, ROOT / "runners" / "spark_job.py", *words, cwd=cwd, **variables)


def failure(done):
    """What a spark-submit printed, less Java's stack frames."""
    return "\n".join(line for line in (done.stdout + done.stderr).splitlines() if not line.startswith("\tat "))[-4000:]
