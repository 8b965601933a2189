import contextlib
import dataclasses
import os
import socket
import sys
from pathlib import Path

import pytest

from pregel_dataflow.driver import spans

DATA = Path(__file__).parents[2] / "shared" / "data"
SUITES = "slow", "spans", "hosts", "algorithms", "browser", "networkx", "notebooks", "manual", "platforms"

os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Just one of the two processes of `make test` starts Spark. An exhaustive test of no other suite is slow."""
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        if "exhaustive" in markers and markers.isdisjoint(SUITES):
            item.add_marker(pytest.mark.slow)
        # Some ask for the session only as they run, by a parameter.
        on_spark = hasattr(item, "callspec") and item.callspec.params.get("on_spark")
        if on_spark or "spark" in item.fixturenames or "spark" in item.name or "dataframe" in item.name:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(scope="session", autouse=True)
def fresh_compile_cache(tmp_path_factory):
    """Unless one is named, which saves time between runs."""
    os.environ.setdefault("PREGEL_CACHE_DIR", str(tmp_path_factory.mktemp("machine-code")))


@pytest.fixture
def timing(monkeypatch):
    """`timing(meeting=1)` changes a deadline or an interval of the runs in this test."""
    return lambda **changes: monkeypatch.setattr(spans, "TIMING", dataclasses.replace(spans.TIMING, **changes))


@dataclasses.dataclass
class Clock:
    now: float = 0
    tick: float = 0
    """Each reading moves the clock on by this."""

    def __call__(self):
        self.now += self.tick
        return self.now


@pytest.fixture
def clock(timing):
    """The clock by which spans end. It stands still unless the test moves it."""
    timing(clock=(clock := Clock()))
    return clock


@pytest.fixture
def a_span_for_each_stage(clock, timing):
    clock.tick = 1
    timing(work_per_span=0, shortest_span=0)


@pytest.fixture(autouse=True)
def no_deadlines(request, timing):
    """In the quick suite, no span ends or is given up because the machine is slow."""
    if not any(map(request.node.get_closest_marker, SUITES)):
        timing(meeting=3600, connect=3600, silence=3600, idle=3600, shortest_span=3600)


@pytest.fixture
def full_disk():
    """Within `full_disk(size)`, the system refuses to let a file grow past that size."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def data():
    """Public graphs and their published results, which lie beside the checkout."""
    if not DATA.is_dir():
        pytest.skip(f"needs the reference graphs in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # the optimising JIT never pays off here
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.log.level": "OFF",
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    # Each task gets a second attempt, as on a cluster.
    session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def connect_client(spark):
    """A client of a real Connect server, which runs in the JVM of the shared session."""
    if spark.version < "4":
        pytest.skip("PySpark 3.5 ships no Connect server")
    from pyspark.sql.connect.session import SparkSession

    spark._jvm.org.apache.spark.sql.connect.service.SparkConnectService.start(spark._jsc.sc())
    client = SparkSession("sc://127.0.0.1:" + spark.conf.get("spark.connect.grpc.binding.port"))
    yield client
    client.client.close()


@pytest.fixture
def connect(connect_client, monkeypatch):
    """For one test, this process knows Spark only through Connect."""
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr(type(connect_client)._active_session, "session", connect_client, raising=False)
    return connect_client


@pytest.fixture
def serverless(connect, monkeypatch):
    """Connect, less what Databricks' serverless compute refuses."""

    def refuse(*args, **kwargs):
        raise RuntimeError("not supported on serverless compute")

    for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(type(connect.range(1)), name, refuse)
    monkeypatch.setattr(type(connect.conf), "set", refuse)
    return connect
