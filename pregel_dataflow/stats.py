"""What a run measured."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pregel_dataflow.storage.facts import GraphStats


@dataclass(frozen=True)
class VertexTrace:
    """One vertex after one superstep."""

    id: Any
    value: Any
    halted: bool
    received: list[Any] | None
    """The messages that the vertex received, or None if it did not run."""
    targets: list[Any] | None = None
    """The targets of its out-edges, if the graph has at most 400 edges. With direction "in", a vertex knows of none."""


@dataclass(frozen=True)
class SuperstepStats:
    superstep: int
    active_vertices: int
    """How many vertices ran. A vertex that ran several times counts each time."""
    messages_sent: int
    messages_after_combining: int
    """How many messages left their blocks' outboxes."""
    requests: int
    seconds: float
    """The superstep's time as the driver saw it, including all of the runner's overhead."""
    slowest_block_seconds: float
    median_block_seconds: float
    aggregated: Mapping[str, Any]
    """The aggregators' values at the end of this superstep."""
    trace: list[VertexTrace] | None = None
    peak_memory: int = 0
    """The most bytes of messages, requests and emitted rows that one worker had in memory."""
    spilled_bytes: int = 0
    """What all workers wrote to local disk, because it did not fit in `memory`."""


@dataclass(frozen=True)
class WorkerStats:
    """The worker that held the blocks from `first_block` to `last_block`. See `SuperstepStats` for its figures."""

    first_block: int
    last_block: int
    peak_memory: int
    spilled_bytes: int


def by_worker(parts: Iterable[WorkerStats]) -> list[WorkerStats]:
    """Returns the highest peak and the total of spilled bytes for each worker, in the order of their blocks."""
    totals: dict[tuple[int, int], tuple[int, int]] = {}
    for part in parts:
        peak, spilled = totals.get(blocks := (part.first_block, part.last_block), (0, 0))
        totals[blocks] = max(peak, part.peak_memory), spilled + part.spilled_bytes
    return [WorkerStats(*blocks, *totals[blocks]) for blocks in sorted(totals)]


@dataclass(frozen=True)
class LineTime:
    """The time that all workers together spent on a line of a program, with the built-in functions that it calls."""

    file: str
    line: int
    seconds: float

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()


def profile_of(times: Iterable[LineTime]) -> list[LineTime]:
    """Returns the total of each line, the slowest first."""
    totals: dict[tuple[str, int], float] = defaultdict(float)
    for each in times:
        totals[each.file, each.line] += each.seconds
    return sorted((LineTime(*line, seconds) for line, seconds in totals.items()), key=lambda each: -each.seconds)


@dataclass
class Costs:
    """What a runner measured while it moved data. See `RunStats`."""

    launch_seconds: float = 0.0
    bytes_read: int = 0
    bytes_written: int = 0
    bytes_shuffled: int = 0
    recoveries: list[str] = field(default_factory=list)

    def add(self, more: Costs) -> None:
        for name, amount in vars(more).items():
            vars(self)[name] += amount


@dataclass(frozen=True)
class RunStats:
    program: str
    runner: str
    graph: GraphStats
    supersteps: list[SuperstepStats]
    """The stats of each superstep. After a resume, only those that followed the checkpoint are listed."""
    load_seconds: float
    """The time to load the graph, which is close to zero if an earlier run has loaded it."""
    compile_seconds: float
    run_seconds: float
    launch_seconds: float
    """The part of `run_seconds` that went into building and starting jobs, before any of their tasks ran."""
    checkpoint_seconds: float
    """The part of `run_seconds` that went into writing checkpoints."""
    bytes_read: int
    """The bytes read from storage between supersteps. The input does not count."""
    bytes_written: int
    bytes_shuffled: int
    """The bytes sent from task to task, through a shuffle or directly."""
    recoveries: list[str]
    """What was computed again, and why."""
    exchange: str = "shuffle"
    """How messages travelled by the end: "direct", "shuffle", or on the local runner "threads"."""
    fallback: str | None = None
    """Why messages did not travel directly, if `exchange="auto"` tried that."""
    idle_slots: int = 0
    """How many of Spark's slots had no block by the end. 0 for a graph so small that one block is fastest."""
    schedule: str = "sync"
    split_hubs: int = 0
    """How many hubs were split, so that their edges lay in the blocks of their targets."""
    gathered_hubs: int = 0
    """How many of the graph's split hubs had their edges gathered in one place, because the program needs that."""
    workers: list[WorkerStats] = field(default_factory=list)
    """The memory of each worker. If the blocks were shared out anew during the run, both sets are listed."""
    profile: list[LineTime] | None = None
    """With `profile=True`, the lines of the program on which time was spent, the slowest first."""

    @property
    def peak_memory(self) -> int:
        """The most bytes of messages, requests and emitted rows that one worker held. Values and edges do not count."""
        return max((step.peak_memory for step in self.supersteps), default=0)

    @property
    def spilled_bytes(self) -> int:
        return sum(step.spilled_bytes for step in self.supersteps)

    @property
    def messages_sent(self) -> int:
        return sum(step.messages_sent for step in self.supersteps)

    @property
    def messages_after_combining(self) -> int:
        return sum(step.messages_after_combining for step in self.supersteps)
