"""What can happen to a worker's host. Each lasts while its context does, and gives whether it found a victim."""

import contextlib
import shutil
import signal
import time

import psutil
from standalone import EXECUTOR


def _signalled(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    return bool(processes)


def _python_workers(host):
    found = host.processes("pyspark.daemon")
    with contextlib.suppress(psutil.NoSuchProcess):
        return [each for each in found if each.parent() in found]  # forked from a daemon
    return []


def _one_or_all(processes, draws):
    return draws.choice([processes, draws.sample(processes, min(len(processes), 1))])


@contextlib.contextmanager
def _while(context):
    with context:
        yield True


def cut_link(cluster, host, draws):
    return _while(host.cut())


def one_way_cut(cluster, host, draws):
    return _while(host.cut(inward := draws.random() < 0.5, not inward))


def full_disk(cluster, host, draws):
    return _while(host.full())


@contextlib.contextmanager
def frozen_process(cluster, host, draws):
    victims = draws.choice([_one_or_all(_python_workers(host), draws), host.processes(EXECUTOR), host.processes()])
    try:
        yield _signalled(victims, signal.SIGSTOP)
    finally:
        _signalled(victims, signal.SIGCONT)


def killed_worker(cluster, host, draws):
    return contextlib.nullcontext(_signalled(_one_or_all(_python_workers(host), draws), signal.SIGKILL))


def killed_executor(cluster, host, draws):
    return contextlib.nullcontext(_signalled(host.processes(EXECUTOR), signal.SIGKILL))


def decommissioned_executor(cluster, host, draws):
    return contextlib.nullcontext(_signalled(host.processes(EXECUTOR), signal.SIGPWR))


def deleted_copies(cluster, host, draws):
    for folder in (folders := host.live_copies()):
        shutil.rmtree(folder, ignore_errors=True)
    return contextlib.nullcontext(bool(folders))


@contextlib.contextmanager
def lost_host(cluster, host, draws):
    """It says no goodbye, and returns with an empty disk."""
    with host.cut():
        had_executor = bool(host.processes(EXECUTOR))
        host.crash()
        yield had_executor
        time.sleep(0.2)
    cluster.start_worker(host)


WEIGHTS = {
    cut_link: 18,
    one_way_cut: 18,
    frozen_process: 20,
    full_disk: 10,
    killed_worker: 8,
    deleted_copies: 10,
    killed_executor: 1,
    decommissioned_executor: 1.5,
    lost_host: 1.5,
}
"""Replacing an executor takes most of the time."""
