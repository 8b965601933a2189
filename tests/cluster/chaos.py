"""Inflicts seeded random faults on random mutating programs on the test cluster. The reference model is the judge.

A fault counts if Spark's event log shows that a job was running when it struck. Each invocation adds to a tally.
"""

import contextlib
import json
import os
import queue
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import psutil

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

import chaos_driver  # noqa: E402
import faults  # noqa: E402
import network  # noqa: E402
import standalone  # noqa: E402
from reference import World  # noqa: E402

HANG_SECONDS = 240
TIMEOUT_SECONDS = 8
SETTINGS = {
    "spark.decommission.enabled": "true",
    "spark.executor.heartbeatInterval": "2s",
    "spark.network.timeout": f"{TIMEOUT_SECONDS}s",
    "spark.network.timeoutInterval": "2s",
    "spark.shuffle.io.maxRetries": 1,
    "spark.shuffle.io.retryWait": "1s",
    "spark.storage.decommission.enabled": "true",
}
"""Spark's timeouts are minutes by default."""


class Driver:
    def __init__(self, cluster, settings):
        command = [sys.executable, chaos_driver.__file__, json.dumps(settings)]
        variables = os.environ | cluster.variables() | {"PYTHONPATH": str(TESTS)}
        self.log, self.moment, self._events = cluster.folder / "driver.log", None, queue.SimpleQueue()
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = psutil.Popen(command, env=variables, text=True, bufsize=1, **pipes)
        threading.Thread(target=self._listen, daemon=True).start()
        self.next("ready")

    def _listen(self):
        for event in (json.loads(line) for line in self._process.stdout if line.startswith("{")):
            self.moment = event.get("moment")
            self._events.put(event)
        self._events.put(None)

    def next(self, *keys):
        """Skips events without one of these keys."""
        while True:
            try:
                event = self._events.get(timeout=HANG_SECONDS)
            except queue.Empty:
                event = None
            assert event, f"the driver, {self._process.pid}, hangs or has ended: {self.log.read_text()[-4000:]}"
            if event.keys() & keys:
                return event

    def tell(self, value):
        print(json.dumps(value), file=self._process.stdin)

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [*self._process.children(recursive=True), self._process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


class Campaign:
    """One way to Spark: classic, or through Connect."""

    def __init__(self, cluster, settings, draws, driver_deaths):
        self.strikes, self.deaths = [], []
        self._cluster, self._settings, self._draws, self._driver_deaths = cluster, settings, draws, driver_deaths
        self._driver, self._pool, self._lasting = Driver(cluster, settings), ThreadPoolExecutor(), {}

    def run_case(self):
        """Returns what happened, and leaves the faults in `strikes`."""
        draws, self.strikes, stops = self._draws, [], 0
        options = {"exchange": draws.choice(["auto", "auto", "shuffle"]), "compile": draws.random() < 0.2}
        case = {"seed": (seed := draws.getrandbits(32)), "blocks": draws.choice([2, 3, 6, 6, 12]), "options": options}
        if seed % 3 == 0:  # then most messages spill
            options |= {"memory": 1024, "trace": False}
        if draws.random() < 0.7:
            folder = str(self._cluster.folder / f"checkpoints-{seed}")
            options |= {"checkpoint_dir": folder, "checkpoint_every": draws.randint(3, 7), "resume": True}
        expected = World(*chaos_driver.case_of(seed)).answer()
        expected = json.loads(json.dumps(expected | {"values": sorted(expected["values"].items())}))
        for attempt in range(4):  # as a user would, start a run again that has stopped; the last time in peace
            if "answer" in (event := self._attempt(case, attempt < 3)):
                assert event["answer"] == expected, f"a wrong answer to {case}: {event}"
                return Counter({"right answers": 1, "recoveries": len(event["recoveries"]), "stops on an error": stops})
            click.echo(f"{case} stopped: {event['error']}")
            assert event.get("excusable", True), event["whole"]
            stops += "whole" in event
        raise AssertionError(f"no answer to {case}, even without faults: {event}")

    def _attempt(self, case, disturbs):
        self._driver.tell(case)
        due = 0
        while "moment" in (event := self._driver.next("moment", "answer", "error")):
            if not disturbs or time.monotonic() < due:
                continue
            time.sleep(self._draws.random() * 0.2)
            if self._draws.random() < self._driver_deaths:
                self._note("killed driver", time.time(), self._driver.moment)
                self.deaths.append(1000 * time.time())
                self._driver.kill()
                self._heal()
                self._driver = Driver(self._cluster, self._settings)
                return {"error": "the driver was killed"}
            for _ in range(self._draws.randint(1, 3)):
                self._strike()
            due = time.monotonic() + 0.3
        self._heal()
        self._driver.tell(None)
        assert not self._driver.next("cached")["cached"], f"cached RDDs are left after {case}"
        standalone.wait_until(lambda: not self._leftovers(), f"what is left after {case} to go", 60)
        return event

    def _strike(self):
        draws = self._draws
        if well := [x for x in self._cluster.workers if x not in self._lasting or self._lasting[x].done()]:
            (fault,), host = draws.choices(list(faults.WEIGHTS), faults.WEIGHTS.values()), draws.choice(well)
            seconds = TIMEOUT_SECONDS + 4 if draws.random() < 0.03 else draws.uniform(0.2, 1.2)
            if host in self._lasting:
                self._lasting[host].result()
            self._lasting[host] = self._pool.submit(self._inflict, fault, host, random.Random(draws.random()), seconds)

    def _inflict(self, fault, host, draws, seconds):
        began, moment = time.time(), self._driver.moment
        with (context := fault(self._cluster, host, draws)) as hit:
            lasts = not isinstance(context, contextlib.nullcontext)
            name = fault.__name__.replace("_", " ") + ", past the timeouts" * (lasts and seconds > TIMEOUT_SECONDS)
            if hit:
                self._note(name, time.time() if lasts and fault is not faults.lost_host else began, moment)
            time.sleep(seconds * (lasts and hit))

    def _note(self, name, at, moment):
        self.strikes += [(name, 1000 * at, moment)] * bool(moment)

    def _heal(self):
        while self._lasting:
            self._lasting.popitem()[1].result()

    def _leftovers(self):
        workers = self._cluster.workers
        ports = [port for host in workers for _, port in host.listeners() if port in chaos_driver.PORTS]
        return ports + [folder for host in workers for folder in host.live_copies()]

    def close(self):
        self._heal()
        self._driver.kill()


def struck(cluster, strikes, deaths):
    """Those that fell within a job. A job whose end a killed driver did not log counts up to that driver's death."""
    jobs = []
    for log in cluster.events.iterdir():
        ends = {event["Job ID"]: event["Completion Time"] for event in cluster.logged("JobEnd", log)}
        for event in cluster.logged("JobStart", log):
            start = event["Submission Time"]
            jobs.append((start, ends.get(event["Job ID"], next((at for at in deaths if at >= start), start))))
    return [(name, moment) for name, at, moment in strikes if any(start <= at <= end for start, end in jobs)]


@click.command(help=__doc__)
@click.option("--faults", "wanted", default=100, show_default=True, help="It stops after the run that reaches this.")
@click.option("--seed", default=0, show_default=True)
@click.option("--connect", is_flag=True, help="Through Spark Connect.")
@click.option("--cores", default=2, show_default=True, type=click.IntRange(1, 2), help="Of each executor.")
@click.option("--driver-deaths", default=0.02, show_default=True, help="Their share of the faults.")
@click.option("--tally", default="build/chaos.jsonl", show_default=True, type=click.Path(path_type=Path))
def main(wanted, seed, connect, cores, driver_deaths, tally):
    if network.obstacle():
        return click.echo(f"Skipped: {network.obstacle()}")
    tally.parent.mkdir(exist_ok=True)
    way, own = "faults through Connect" if connect else "faults on classic Spark", Counter()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(standalone.cluster(folder, f"-Dspark.worker.timeout={2 * TIMEOUT_SECONDS}"))
        more = SETTINGS | standalone.with_cores(cores)
        settings = stack.enter_context(cluster.connect_server(more)) if connect else cluster.settings(more)
        campaign = Campaign(cluster, settings, random.Random(f"{seed} {connect}"), driver_deaths)
        stack.callback(campaign.close)
        while own["faults"] < wanted:
            counts = campaign.run_case()
            for name, moment in struck(cluster, campaign.strikes, campaign.deaths):
                counts.update(["faults", way, f"fault: {name}", f"while {moment}"])
            with tally.open("a") as file:
                print(json.dumps(counts), file=file)
            own += counts
            click.echo(f"{own['faults']} faults have struck a job; {own['right answers']} answers, all right")
    total = sum(map(Counter, map(json.loads, tally.read_text().splitlines())), Counter())
    click.echo(f"In all, by {tally}: {json.dumps(total, indent=1, sort_keys=True)}")


if __name__ == "__main__":
    main()
