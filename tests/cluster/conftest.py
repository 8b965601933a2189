import contextlib
import os

import network
import pytest
import standalone

from pregel_dataflow.cluster.rdd import cached

SETTINGS = {
    "defaults": {},
    "no-wait": {"spark.locality.wait": 0},
    "speculation": {
        "spark.speculation": "true",
        "spark.speculation.efficiency.enabled": "false",
        "spark.speculation.multiplier": 1.1,
        "spark.speculation.quantile": 0.5,
        "spark.speculation.task.duration.threshold": "6s",
    },
    "dynamic": {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.executorIdleTimeout": "3s",
        "spark.dynamicAllocation.minExecutors": 1,
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.timeout": "3s",
    },
    "hardened": {
        "spark.io.encryption.enabled": "true",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), os.getenv("PYTHONPATH", "")]),
        "spark.python.daemon.module": "hardened_daemon",
    },
    "cores": standalone.with_cores(2),
    "crowded": standalone.with_cores(2, executors=4) | {"spark.locality.wait": "600s"},
    "roomy": {"spark.driver.memory": "3g"},
}


def is_in_short_form(name):
    """Each application takes long to start, so the short form has few of them, and spares the longest tests."""

    def has(*words):
        return any(word in name for word in words)

    if has("classic-defaults"):
        longest = has("sizes", "below", "equal", "saved[driver", "both_directions[shuffle", "meet[killed")
        return has("own_disk_fail_before_the_first_superstep[spark", "not_trusted") if has("disks") else not longest
    if has("connect-defaults"):
        return has("mutating_program[above", "killed_executor[direct")
    if has("classic-crowded"):
        return has("one_worker")
    return has("classic-hardened") and not has("direct")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of one application run together."""
    ours = [at for at, item in enumerate(items) if item.get_closest_marker("hosts")]
    for at in ours:
        if not is_in_short_form(items[at].nodeid):
            items[at].add_marker(pytest.mark.exhaustive)
    ordered = sorted(
        (items[at] for at in ours),
        key=lambda x: (getattr(x, "callspec", None) and x.callspec.params.get("spark_on")) or "",
    )
    for at, item in zip(ours, ordered, strict=True):
        items[at] = item


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if network.obstacle():
        pytest.skip(network.obstacle())
    with standalone.cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="session")
def application(cluster):
    """Gives the session of that name, and ends the last one if it is another."""

    def named(name):
        if name not in running:
            stack.close()
            running.clear()
            kind, _, settings = name.partition("-")
            if kind == "classic":
                running[name] = stack.enter_context(cluster.session(SETTINGS[settings]))
            else:
                url = stack.enter_context(cluster.connect_server(SETTINGS[settings]))
                running[name] = stack.enter_context(standalone.client_of(url))
        return running[name]

    running = {}
    with contextlib.ExitStack() as stack:
        yield named


@pytest.fixture
def spark_on(application, request, monkeypatch):
    """Its parameter is "classic" or "connect", a dash, and a name of settings. Even tiny blocks get local copies."""
    monkeypatch.setattr(cached, "INLINE_BYTES", 0)
    return application(request.param)


@pytest.fixture
def runner(request):
    return "spark" if request.node.callspec.params["spark_on"].startswith("classic") else "dataframe"
