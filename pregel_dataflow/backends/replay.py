"""What it takes to compute a run's held records again, and the failures that call for it."""

from __future__ import annotations

from dataclasses import dataclass, field

from pregel_dataflow.backends.contract import Restore, Task

MAX_RECOVERIES = 5
"""In a row, for one stage."""


@dataclass
class Journal:
    """The last checkpoint, if any, and the tasks since. Tasks are deterministic."""

    base: Restore | None = None
    since: list[Task] = field(default_factory=list)
    tried: Task | None = None

    def commit(self) -> None:
        assert self.tried
        self.since.append(self.tried)

    def __str__(self) -> str:
        origin = "the last checkpoint" if self.base else "the start"
        return f"rolled back to {origin} and ran {len(self.since)} stages again"


def is_lost_cut(failure: str) -> bool:
    return any(sign in failure for sign in ("Checkpoint block", "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"))


def is_passing(failure: str) -> bool:
    """Whether Spark gave up on a job only because machines or processes went away."""
    signs = "ExecutorLostFailure", "FetchFailed", "maximum allowable number", "Python worker exited", "Connection reset"
    return any(sign in failure for sign in signs)
