"""What the engine asks of a runner: to keep blocks and to move records between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import pyarrow as pa

from pregel_dataflow.errors import CheckpointError
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import Addressed, Built
from pregel_dataflow.graph.conservation import require_conserved
from pregel_dataflow.graph.ids import Placement
from pregel_dataflow.kernel.output import Final
from pregel_dataflow.kernel.records import Report, Stage
from pregel_dataflow.kernel.superstep import Job

T = TypeVar("T")
Reader: TypeAlias = Callable[[Block | None, Final], T]
Task: TypeAlias = Callable[[Job, Block, Sequence[Any]], Addressed]
Chunker: TypeAlias = Callable[[Job, Block, Sequence[Any]], Iterator[bytes]]


@dataclass
class Costs:
    """What a runner measured while it moved data."""

    launch_seconds: float = 0.0
    """Spent building and starting jobs, before any of their tasks ran."""
    bytes_read: int = 0
    bytes_written: int = 0
    bytes_shuffled: int = 0
    recoveries: list[str] = field(default_factory=list)
    """One line for each loss, saying what was computed again."""


class Outcome(Protocol):
    """The `Final` records of a run. Readers get their block only if they say that they need it."""

    def collect(self, read: Reader[T], needs_block: bool) -> Sequence[T]: ...

    def to_spark(self, read: Reader[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any: ...


class Stages(Protocol):
    """Between stages it holds the records that are addressed to blocks."""

    def run(self, stage: Stage) -> list[Report]:
        """Call `Job.run` on every block with the held records. Returns the reports in block order."""

    def commit(self) -> None:
        """Hold the records of the last `run` in place of the old ones."""


class Execution(Stages, Protocol):
    """One run."""

    costs: Costs

    def outcome(self) -> Outcome:
        """Called once, after the phase "finish" is committed. It outlives `close`."""

    def close(self) -> None: ...


class Contents(NamedTuple):
    """Of a folder of chunks, as read."""

    digest: list[int]
    """The number of chunks, their bytes, and the sum of their CRC-32s."""
    small_chunks: list[bytes]
    """Those of up to `files.SMALL_CHUNK` bytes."""


class Files(Protocol):
    """Durable storage, as the driver reaches it. A folder of chunks is Parquet with one binary column."""

    def names(self, folder: str) -> list[str]:
        """Empty if there is no such folder."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes) -> None:
        """The file appears whole or not at all."""

    def delete(self, path: str) -> None: ...

    def contents(self, folder: str) -> Contents: ...


@dataclass(frozen=True)
class Restore:
    """How to turn folders of chunks back into records."""

    folders: Sequence[str]
    scatter: Callable[[Job, bytes], Addressed]
    gather: Task
    counts: Mapping[str, int]
    """What was saved."""

    def check(self, reports: Sequence[Mapping[str, int]]) -> None:
        """Takes what `gather` sent to the driver."""
        require_conserved(f"restoring {self.folders[0]}", self.counts, reports, CheckpointError)


@runtime_checkable
class BlockExecution(Execution, Protocol):
    """The execution of a runner that keeps whole blocks, and so can run any task on them."""

    files: Files

    def apply(self, task: Task, label: str) -> list[Any]:
        """As `run`, for any task that gives the same records each time. Returns those for the driver."""

    def save(self, chunks: Chunker, folder: str) -> Contents:
        """Write the folder, and read it back."""

    def restore(self, restore: Restore) -> None:
        """Hold what was saved."""

    def saved(self, restore: Restore) -> None:
        """Learn that the held records can be had back this way."""


class LoadedGraph(Protocol):
    """A graph's blocks, kept until the graph is closed."""

    placement: Placement
    facts: list[Built]

    def start(self, job: Job, direction: str) -> Execution: ...

    def close(self) -> None: ...
