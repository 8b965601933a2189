"""What the runtime asks of a transport."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from pregel_dataflow.blocks.build import Addressed, Builder, Inboxes
from pregel_dataflow.spark.files import Files
from pregel_dataflow.spark.jobs import BackgroundJob
from pregel_dataflow.stats import Costs

T = TypeVar("T")
Task: TypeAlias = Callable[[Inboxes], Addressed]
"""Works on a run of neighbouring blocks, and gives the same records each time. The lists are its own."""
Read: TypeAlias = Callable[[list[Any]], T]
"""Takes the records of one block."""


class Unmet(Exception):
    """The tasks of a span could not come together."""

    def __init__(self, why: str, out_of_reach: bool = False, came: int = 0) -> None:
        super().__init__(why)
        self.out_of_reach, self.came = out_of_reach, came


class Broken(Exception):
    """A span has lost a task or a connection."""


class Strayed(Exception):
    """Stands in an inbox for a block whose copy is on another host. The task is to raise it."""


@dataclass(eq=False)
class Held:
    """Records that are addressed to blocks, or the blocks themselves, in the form and place of their transport."""

    data: Any
    blocks: int
    tasks: int
    """Among how many the blocks were shared when these were made."""
    cleanups: list[Callable[[], object]] = field(default_factory=list)
    released: bool = False

    def release(self) -> None:
        while self.cleanups:
            self.released = True
            self.cleanups.pop()()


class Moved(NamedTuple):
    held: Held
    replies: list[Any]
    """The records for the driver, in order of their senders."""
    costs: Costs


@dataclass(frozen=True)
class Shared:
    """A value on its way to tasks."""

    form: Any

    @property
    def value(self) -> Any:
        return self.form

    def release(self) -> None: ...


class Transport(ABC):
    """A block's records are those of all `sources`, in order of their senders. A cached block comes first."""

    remote = False
    has_lineage = False
    """Whether records are computed again from their sources if lost, so that those must stay."""
    guesses_slots = False
    has_barrier = False
    session: Any = None

    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def split(self, tables: Sequence[Any], builder: Callable[[int], Builder]) -> tuple[Builder, list[Held], int]:
        """The first stage of loading: the builder for a suitable number of blocks, its output last, and the rows."""

    @abstractmethod
    def exchange(self, task: Task, sources: Sequence[Held], count: int | None = None) -> Moved:
        """Run the task, `count` times or once for each block, and deliver what it yields."""

    @abstractmethod
    def send(self, task: Task, sources: Sequence[Held], blocks: int) -> Moved:
        """As `exchange`, outside a run, to any number of blocks. The output can join any other sources."""

    @abstractmethod
    def collect(self, read: Read[T], sources: Sequence[Held]) -> list[T]: ...

    @abstractmethod
    def to_spark(self, read: Read[pa.RecordBatch], sources: Sequence[Held], schema: pa.Schema) -> Any: ...

    @abstractmethod
    def files(self, root: str) -> Files:
        """What reaches the folders of chunks there."""

    @abstractmethod
    def write_chunks(self, read: Read[Iterator[bytes]], sources: Sequence[Held], folder: str) -> None: ...

    @abstractmethod
    def read_chunks(self, scatter: Callable[[bytes], Addressed], folders: Sequence[str], blocks: int) -> Held: ...

    def exchange_at_barrier(self, task: Task, sources: Sequence[Held], count: int, seconds: float) -> Moved:
        """As `exchange`, in a barrier job. Raises `Unmet` unless Spark starts one within that time."""
        raise Unmet("this runner has no barrier mode")

    def cache(self, task: Task, sources: Sequence[Held]) -> Moved:
        """As `exchange`, for a task that gives each block the block itself."""
        return self.exchange(task, sources)

    def nothing(self, blocks: int) -> Held:
        """A source for a task that needs none."""
        return Held({}, blocks, blocks)

    def reaches(self, other: Transport) -> bool:
        """Whether what that one holds can be a source here."""
        return type(other) is type(self) and other.session is self.session

    def near(self, blocks: Held) -> Held:
        """The same cached blocks, quicker for an exchange to open. It may then raise `Strayed`."""
        return blocks

    def avoid_straying(self) -> None:  # noqa: B027
        """The next exchange is not to raise `Strayed`."""

    def keep(self, held: Held) -> Held:
        """The same records, needing no sources, and as safe from a lost executor as this transport can make them."""
        return held

    def share(self, value: Any) -> Shared:
        """With the user's code."""
        return Shared(value)

    def broadcast(self, value: Any) -> Shared:
        """Once to each executor, if this transport can do that. It must be released."""
        return Shared(value)

    def jobs(self, label: str) -> AbstractContextManager[Any]:
        """Names the jobs within, and gives what cancels them."""
        return nullcontext()

    def start(self, label: str, action: Callable[[], Any]) -> BackgroundJob:
        return BackgroundJob(nullcontext(lambda: None), action)

    def driver_addresses(self) -> tuple[str, str]:
        """The one to listen on, and the one at which tasks find that."""
        return "127.0.0.1", "127.0.0.1"

    def misunderstood(self, error: Exception) -> None:  # noqa: B027
        """This error, of no known wording, has turned out to mean a loss."""

    def close(self) -> None: ...  # noqa: B027


def blocks_of(task: int, tasks: int, blocks: int) -> range:
    return range(task * blocks // tasks, (task + 1) * blocks // tasks)


def task_of(block: int, tasks: int, blocks: int) -> int:
    return ((block + 1) * tasks - 1) // blocks
