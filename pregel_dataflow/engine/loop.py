"""The superstep loop."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pregel_dataflow.backends.contract import Stages
from pregel_dataflow.engine import master
from pregel_dataflow.engine.stats import SuperstepStats, VertexTrace
from pregel_dataflow.graph.conservation import require_conserved
from pregel_dataflow.kernel.blame import blamed
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.program import Program
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import nullable

_COUNTS = ("vertices", "edges", "active", "messages", "superstep")


@dataclass
class Barrier:
    """All that the driver knows between two supersteps."""

    program: Program[Any, Any]
    """The copy whose `master` runs. Vertices have another."""
    aggregated: dict[str, Any]
    vertices: int
    edges: int
    active: int
    messages: int = 0
    superstep: int = 0
    history: list[SuperstepStats] = field(default_factory=list)
    interpreted_because: str | None = None
    changed_field: str | None = None
    edges_changed: bool = False
    """Since the last checkpoint."""

    @staticmethod
    def of(program: Program[Any, Any], aggregated: dict[str, Any], counts: Mapping[str, int]) -> Barrier:
        vertices, edges, active, messages, superstep = (counts[name] for name in _COUNTS)
        return Barrier(program, aggregated, vertices, edges, active, messages, superstep)

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _COUNTS}

    @property
    def has_work(self) -> bool:
        return bool(self.active or self.messages)


@dataclass
class Loop:
    spec: Spec
    execution: Stages
    at: Barrier

    def run(self, cap: int | None, pause: Callable[[Barrier], int | None], patience: int | None = None) -> bool:
        """Returns whether the run ended by itself.

        `pause` is called between supersteps. Its result, at first `patience`, is how many may pass without a call.
        """
        at = self.at
        while self.proceeds():
            if cap is not None and at.superstep >= cap:
                return False
            self.advance(min(filter(None, [patience, cap and cap - at.superstep]), default=None))
            patience = pause(at)
        return True

    def proceeds(self) -> bool:
        """Whether there is to be another superstep. The master has its say only if there is work for one."""
        at = self.at
        if not at.has_work:
            return False
        step = master.MasterStep(self.spec, at.superstep, at.aggregated)
        with blamed(f"master failed before superstep {at.superstep}"):
            at.program.master(step)
        return not step.halted

    def finish(self) -> None:
        self._stage("finish")

    def advance(self, most: int | None) -> None:
        """Run at least one superstep."""
        at, started = self.at, time.perf_counter()
        reports = self._stage("compute")
        at.aggregated = master.reduce(self.spec, at.aggregated, [report.aggregates for report in reports])
        at.superstep += 1
        if requests := sum(report.requests for report in reports):
            self._stage("resolve", requests)
        at.history.append(self._stats(reports, time.perf_counter() - started))

    def _stage(self, phase: Literal["compute", "resolve", "finish"], requests: int = 0) -> list[Report]:
        at = self.at
        stage = Stage(phase, at.superstep, at.vertices, at.edges, master.stored(self.spec, at.aggregated))
        reports = self.execution.run(stage)
        created = sum(report.created for report in reports)
        if created and any(report.read_counts for report in reports):
            # Rare, and cheaper than an extra stage in every superstep to count what messages create.
            reports = self.execution.run(dataclasses.replace(stage, num_vertices=at.vertices + created))
        left = {"vertices": at.vertices, "edges": at.edges, "messages": at.messages, "requests": requests}
        left["states of blocks"] = len(reports) if at.superstep else 0
        require_conserved(stage, left, [report.found for report in reports])
        for report in reports:
            if report.error:
                raise report.error
            at.interpreted_because = at.interpreted_because or report.interpreted_because
            at.changed_field = at.changed_field or report.changed_field
            at.edges_changed |= report.edges_changed
        self.execution.commit()
        at.vertices = sum(report.vertices for report in reports)
        at.edges = sum(report.edges for report in reports)
        at.active = sum(report.active for report in reports)
        if phase != "finish":
            at.messages = sum(report.mailed for report in reports)
        return reports

    def _stats(self, reports: Sequence[Report], seconds: float) -> SuperstepStats:
        return SuperstepStats(
            superstep=self.at.superstep - 1,
            active_vertices=sum(report.ran for report in reports),
            messages_sent=sum(report.sent for report in reports),
            messages_after_combining=sum(report.mailed for report in reports),
            requests=sum(report.requests for report in reports),
            seconds=seconds,
            slowest_block_seconds=max(report.seconds for report in reports),
            median_block_seconds=statistics.median(report.seconds for report in reports),
            aggregated=dict(self.at.aggregated),
            trace=self._trace(reports),
        )

    def _trace(self, reports: Sequence[Report]) -> list[VertexTrace] | None:
        batches = [report.trace for report in reports if report.trace is not None]
        vertices: list[VertexTrace] = []
        for batch in batches:
            values = self.spec.value.to_python(batch["value"])
            received = nullable(ListOf(self.spec.message)).to_python(batch["received"])
            ids, halted, targets = (batch[name].to_pylist() for name in ("id", "halted", "targets"))
            vertices += map(VertexTrace, ids, values, halted, received, targets)
        return sorted(vertices, key=lambda vertex: vertex.id) if batches else None
