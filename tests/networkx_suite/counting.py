"""A pytest plugin for NetworkX's own tests. It counts those that the backend answers and those that it declines."""

import collections

import pytest

import pregel_dataflow.networkx_backend

MOST_CALLS = 20
"""In one test. NetworkX answers the rest, since some of its algorithms call ours by the thousand."""
DIFFERENT = {
    "test_min_edge_dominating_set": "needs NetworkX's own choice of a maximal matching",
    "test_strategy_as_function": "ties of degree are broken at random",
    "test_mis.py::test_random_seed": "a seed gives another valid set",
    "test_equivalence_non_subset": "compares floats exactly",
    "test_condensation_mapping_and_members": "components come in the order of their first nodes",
    "test_topological_sort6": "changes the graph while it is being sorted",
    **{
        f"test_louvain.py::test_{name}": "a seed gives another partition, or its sets in another order"
        for name in (
            "karate_club_partition",
            "undirected_selfloops",
            "directed_partition",
            "none_weight_param",
            "multigraph",
        )
    },
}

calls = collections.Counter()
answered = collections.Counter()
tests = collections.Counter()


def pytest_sessionstart():
    from pregel_dataflow.networkx_backend.interface import backend

    for name in pregel_dataflow.networkx_backend.FUNCTIONS.split():
        setattr(backend, name, counted(name, getattr(backend, name)))


def counted(name, function):
    def call(*arguments, **keywords):
        if calls.total() >= MOST_CALLS:
            raise NotImplementedError
        outcome = "answered"
        try:
            return function(*arguments, **keywords)
        except NotImplementedError:
            outcome = "declined"
            raise
        finally:
            calls[outcome] += 1
            answered[name] += outcome == "answered"

    return call


def pytest_collection_modifyitems(items):
    for item in items:
        for name, reason in DIFFERENT.items():
            if f"{item.path.name}::{item.name}".endswith(name):  # the id of a module given by name lacks its file
                item.add_marker(pytest.mark.xfail(reason=reason))


def pytest_runtest_setup():
    calls.clear()


def pytest_runtest_logreport(report):
    if report.when == "call" and calls:
        kind = "answered" if "declined" not in calls else "declined in part" if "answered" in calls else "declined"
        tests["differ" if hasattr(report, "wasxfail") else kind if report.passed else report.outcome] += 1


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"Tests that reached the backend: {dict(tests)}")
    untried = [name for name in pregel_dataflow.networkx_backend.FUNCTIONS.split() if not answered[name]]
    terminalreporter.write_line(f"Functions that answered no call: {', '.join(untried) or 'none'}")


def pytest_sessionfinish(session):
    if not tests["answered"]:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
