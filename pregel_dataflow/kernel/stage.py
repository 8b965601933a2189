"""The order that starts a stage on all blocks, and the report with which each block answers.

A superstep is one stage, and one more if there are mutation requests. A `GasProgram` takes two or three.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa

from pregel_dataflow.errors import PregelError
from pregel_dataflow.storage.conservation import require_conserved

Phase: TypeAlias = Literal["compute", "resolve", "finish", "start", "gather", "scatter"]
"""The method of `BlockStep` or `GasStep` that a stage runs."""
_FEW_CALLS = 1000


@dataclass(frozen=True)
class Stage:
    phase: Phase
    superstep: int
    num_vertices: int
    num_edges: int
    aggregated: Mapping[str, pa.Array]
    """The value of each aggregator, as a column of one row."""
    work: int = 0
    """The number of active vertices and of messages in transit, together."""
    expected: Mapping[str, int] = field(default_factory=dict)
    """The vertices, edges, messages and requests that the last stage left, all of which this one must find."""
    is_first: bool = False
    most_supersteps: int = 1
    """A worker that owns all blocks may run so many supersteps in this stage, if they are sparse."""

    def one_by_one(self, reports: Sequence[Report]) -> list[Stage]:
        """Returns a stage for each superstep that has run in this one, so that any workers can repeat them."""
        stages = [replace(self, most_supersteps=1)]
        for counts in reports[0].earlier:
            last, expected = stages[-1], {**self.expected, "messages": counts.posted}
            work = counts.active + counts.posted
            stages.append(replace(last, superstep=last.superstep + 1, work=work, expected=expected))
        return stages

    def require_found(self, reports: Sequence[Report]) -> None:
        """Raises if anything was lost or repeated since the last stage."""
        blocks = sum(len(report.seconds) for report in reports)
        expected = {**self.expected, "states of blocks": 0 if self.is_first else blocks}
        require_conserved(self, expected, [report.found for report in reports])

    def require_success(self, reports: Sequence[Report]) -> None:
        """Raises unless the stage may be committed: it has found all its input, and no block has had an error."""
        self.require_found(reports)
        for report in reports:
            if report.error:
                raise report.error

    def __str__(self) -> str:
        names = {"resolve": "mutations before superstep {}", "finish": "result"}
        return names.get(self.phase, "superstep {}").format(self.superstep)


class Counts(NamedTuple):
    """The fields of the same names in `Report`, for one superstep on all blocks."""

    ran: int
    sent: int
    posted: int
    active: int


@dataclass
class Report:
    """What a block has done in a stage. In a span, one report may stand for several blocks from `block` on."""

    block: int
    found: Mapping[str, int]
    """How much of each kind in `Stage.expected` the block began with."""
    vertices: int = 0
    edges: int = 0
    active: int = 0
    ran: int = 0
    sent: int = 0
    posted: int = 0
    """The messages that leave the block after combining."""
    shared_bytes: int = 0
    """What messages with containers to all neighbours would take if each receiver had a copy, as in a checkpoint."""
    requests: int = 0
    created: int = 0
    """The vertices that messages created, which the stage's `num_vertices` could not count."""
    read_counts: bool = False
    """Whether the program read `num_vertices`."""
    edges_changed: bool = False
    """Whether the topology changed in this stage. After "finish", whether it changed in the whole run."""
    aggregates: Mapping[str, pa.Array] = field(default_factory=dict)
    seconds: Sequence[float] = (0.0,)
    """The time that each of its blocks took."""
    workers: Sequence[tuple[int, int, int, int]] = ()
    """The fields of a `WorkerStats`, for each worker whose first block this report is about."""
    earlier: Sequence[Counts] = ()
    """If the stage has run several supersteps, the first block has the counts of all but the last here."""
    trace: pa.RecordBatch | None = None
    interpreted_because: str | None = None
    python_calls: int = 0
    line_seconds: Mapping[tuple[str, int], float] = field(default_factory=dict)
    error: PregelError | None = None
    """A program's error travels as data, because a task that raised it would only be retried in vain."""

    @property
    def needed_python(self) -> bool:
        """Whether so much of the work took Python's lock that threads would have waited for one another."""
        return bool(self.interpreted_because) or self.python_calls > _FEW_CALLS + self.ran // 100
