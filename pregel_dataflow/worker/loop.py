"""The superstep loop. It orders the stages, runs the master, and checks after each stage that nothing was lost."""

from __future__ import annotations

import dataclasses
import statistics
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pregel_dataflow.kernel.blame import blamed
from pregel_dataflow.kernel.stage import Phase, Report, Stage
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.program import Program, overrides
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import nullable
from pregel_dataflow.stats import SuperstepStats, VertexTrace, WorkerStats, by_worker
from pregel_dataflow.worker import master


class Workers(Protocol):
    """All workers of a run, wherever they are."""

    def run(self, stage: Stage) -> list[Report]:
        """Runs the stage on every block, and returns the reports in the order of the blocks."""

    def commit(self) -> None:
        """Makes the last stage count, and delivers its mail. Until then, `run` starts from the state before it."""


@dataclass
class LoopState:
    """All that the loop knows between two supersteps."""

    program: Program[Any, Any]
    """The copy of the program whose `master` runs. The vertices have another."""
    aggregated: dict[str, Any]
    vertices: int
    edges: int
    active: int
    messages: int = 0
    shared_bytes: int = 0
    """The sum of `Report.shared_bytes` for the messages in transit."""
    superstep: int = 0
    history: list[SuperstepStats] = field(default_factory=list)
    interpreted_because: str | None = None
    needed_python: bool = False
    workers: list[WorkerStats] = field(default_factory=list)
    line_seconds: Counter[tuple[str, int]] = field(default_factory=Counter)
    edges_changed: bool = False
    """Whether the topology has changed since the last checkpoint. At the end, whether it has in the whole run."""
    converged: bool | None = None
    """None until the run is over."""

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("vertices", "edges", "active", "messages", "superstep")}

    @property
    def has_work(self) -> bool:
        return bool(self.active or self.messages)


@dataclass
class Loop:
    spec: Spec
    workers: Workers
    at: LoopState
    max_supersteps: int | None = None
    journal: list[Stage] | None = None
    """If it is given, each stage that is committed is appended to it."""
    is_watched: bool = False
    """Whether a function of the user's is to hear of each superstep before the next begins."""

    def advance(self, most_supersteps: int | None = 1) -> None:
        """Runs the master and one superstep, or ends the run. Without a master, it may run several sparse ones."""
        proceeds = self._proceeds()
        if proceeds and not self.is_at_cap:
            until_cap = self.max_supersteps and self.max_supersteps - self.at.superstep
            one_at_a_time = self.is_watched or overrides(self.at.program, "master")
            self._superstep(1 if one_at_a_time else min(filter(None, [most_supersteps, until_cap, sys.maxsize])))
        else:
            self._stage("finish")
            self.at.converged = not proceeds

    @property
    def is_at_cap(self) -> bool:
        return self.max_supersteps is not None and self.at.superstep >= self.max_supersteps

    def _proceeds(self) -> bool:
        """Returns whether there is to be another superstep. The master is asked only if there is work for one."""
        at = self.at
        if not at.has_work:
            return False
        step = master.MasterStep(self.spec, at.superstep, at.vertices, at.edges, at.aggregated)
        with blamed(f"master failed before superstep {at.superstep}"):
            at.program.master(step)
        return not step.halted

    def _superstep(self, most: int) -> None:
        at, started = self.at, time.perf_counter()
        reports, *others = self._gather_apply_scatter() if self.spec.gas else [self._stage("compute", most=most)]
        at.aggregated = master.reduce(self.spec, at.aggregated, reports)
        at.shared_bytes = sum(report.shared_bytes for report in reports)
        at.superstep += 1 + len(earlier := reports[0].earlier)
        requests = sum(report.requests for report in reports)
        resolved = self._stage("resolve", requests) if requests else []
        last = self._stats(reports, others, resolved, (time.perf_counter() - started) / (1 + len(earlier)))
        for superstep, (ran, sent, posted, _) in enumerate(earlier, last.superstep - len(earlier)):
            counts: Any = {"active_vertices": ran, "messages_sent": sent, "messages_after_combining": posted}
            at.history.append(dataclasses.replace(last, superstep=superstep, **counts))
        at.history.append(last)

    def _gather_apply_scatter(self) -> list[list[Report]]:
        """Returns the reports of the stage that applies, and then those of each other stage."""
        others = [] if self.at.superstep else [self._stage("start")]
        others += [self._stage("gather")] if self.spec.has_split_hubs else []
        return [self._stage("compute"), *others, self._stage("scatter")]

    def _stage(self, phase: Phase, requests: int = 0, most: int = 1) -> list[Report]:
        """Runs one stage, checks it, and commits it."""
        at = self.at
        expected = {"vertices": at.vertices, "edges": at.edges, "messages": at.messages, "requests": requests}
        aggregated, work = master.stored(self.spec, at.aggregated), at.active + at.messages
        is_first = not at.superstep and (phase in ("start", "finish") or not self.spec.gas)
        stage = Stage(phase, at.superstep, at.vertices, at.edges, aggregated, work, expected, is_first, most)
        reports = self.workers.run(stage)
        created = sum(report.created for report in reports)
        if created and any(report.read_counts for report in reports):
            # The program saw too few vertices. This is rare, so running again costs less than counting beforehand.
            reports = self.workers.run(stage := dataclasses.replace(stage, num_vertices=at.vertices + created))
        stage.require_success(reports)
        for report in reports:
            at.interpreted_because = at.interpreted_because or report.interpreted_because
            at.needed_python |= report.needed_python
            at.line_seconds.update(report.line_seconds)
            at.edges_changed |= report.edges_changed
        at.workers = by_worker([*at.workers, *_workers_in(reports)])
        self.workers.commit()
        if self.journal is not None:
            self.journal += stage.one_by_one(reports)
        at.vertices = sum(report.vertices for report in reports)
        at.edges = sum(report.edges for report in reports)
        at.active = sum(report.active for report in reports)
        if phase != "finish":
            at.messages = sum(report.posted for report in reports)
        return reports

    def _stats(
        self, reports: Sequence[Report], others: Sequence[Sequence[Report]], resolved: Sequence[Report], seconds: float
    ) -> SuperstepStats:
        """Sums up a superstep. `others` are the further stages of a `GasProgram`, of which only the time counts."""
        by_stage = ([each for report in stage for each in report.seconds] for stage in (reports, *others))
        of_blocks, workers = list(map(sum, zip(*by_stage, strict=False))), _workers_in([*reports, *resolved])
        return SuperstepStats(
            superstep=self.at.superstep - 1,
            active_vertices=sum(report.ran for report in reports),
            messages_sent=sum(report.sent for report in reports),
            messages_after_combining=sum(report.posted for report in reports),
            requests=sum(report.requests for report in reports),
            seconds=seconds,
            slowest_block_seconds=max(of_blocks),
            median_block_seconds=statistics.median(of_blocks),
            aggregated=dict(self.at.aggregated),
            trace=self._trace(reports),
            peak_memory=max((worker.peak_memory for worker in workers), default=0),
            spilled_bytes=sum(worker.spilled_bytes for worker in workers),
        )

    def _trace(self, reports: Sequence[Report]) -> list[VertexTrace] | None:
        batches = [report.trace for report in reports if report.trace is not None]
        vertices: list[VertexTrace] = []
        for batch in batches:
            values = self.spec.value.to_python(batch["value"])
            received = nullable(ListOf(self.spec.message)).to_python(batch["received"])
            ids, targets = (
                self.spec.id.to_python(batch["id"]),
                nullable(ListOf(self.spec.id)).to_python(batch["targets"]),
            )
            vertices += map(VertexTrace, ids, values, batch["halted"].to_pylist(), received, targets)
        return sorted(vertices, key=lambda vertex: vertex.id) if batches else None


def _workers_in(reports: Sequence[Report]) -> list[WorkerStats]:
    return [WorkerStats(*fields) for report in reports for fields in report.workers]
