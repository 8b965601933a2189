"""A pytest plugin for NetworkX's own tests. It counts those that the backend answers and those that it declines."""

import collections

import pytest

import pregel_dataflow.networkx_backend

MOST_CALLS = 20
"""In one test. NetworkX answers the rest, since some of its algorithms call ours by the thousand."""
DIFFERENT = {}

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
            if item.nodeid.endswith(name):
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
