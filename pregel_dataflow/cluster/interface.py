"""What a cluster offers: it stores records that are addressed to blocks, and runs tasks on them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from pregel_dataflow.spark.files import Files
from pregel_dataflow.spark.jobs import BackgroundJob
from pregel_dataflow.stats import Costs
from pregel_dataflow.storage.build import Addressed, Builder, Inboxes

T = TypeVar("T")
Task: TypeAlias = Callable[[Inboxes], Addressed]
"""Takes the records of some neighbouring blocks, and yields addressed records. It may change the lists that it gets.

It must yield the same records each time, since Spark may run it again.
"""
Read: TypeAlias = Callable[[list[Any]], T]
"""Takes the records of one block, and returns something for the driver or for a file."""

KEPT_LINEAGE_BYTES = 1 << 28
"""Earlier shuffles stay up to this size in all, so that after a loss Spark computes only what they have lost."""


class SpanNotStarted(Exception):
    """The tasks of a span could not all start and connect."""

    def __init__(self, why: str, driver_unreachable: bool = False, arrived: int = 0) -> None:
        super().__init__(why)
        self.driver_unreachable, self.arrived = driver_unreachable, arrived


class SpanBroken(Exception):
    """A span has lost a task or a connection."""


class LocalityMiss(Exception):
    """A task ran on a host that lacks its block's local copy. The task gets this in place of the block, to raise."""


@dataclass(eq=False)
class Handle:
    """Refers to stored records that are addressed to blocks, or to the blocks themselves."""

    data: Any
    """Only the cluster that made the handle knows what this is."""
    blocks: int
    tasks: int
    """The number of tasks among which the blocks were shared when the records were made."""
    cleanups: list[Callable[[], object]] = field(default_factory=list)
    drops: list[Callable[[], object]] = field(default_factory=list)
    """Further cleanups, which may also be called early and again, since they free only what lineage can restore."""
    released: bool = False
    """Whether the records are gone. Records that need no cleanup last for as long as the handle does."""

    def release(self) -> None:
        self.cleanups, self.drops = [*self.drops, *self.cleanups], []
        while self.cleanups:
            self.released = True
            self.cleanups.pop()()


class Exchanged(NamedTuple):
    handle: Handle
    replies: list[Any]
    """The records that were addressed to the driver, in the order of their senders."""
    costs: Costs


@dataclass(frozen=True)
class Shared:
    """A value on its way to tasks."""

    form: Any

    @property
    def value(self) -> Any:
        return self.form

    def release(self) -> None: ...


class Cluster(ABC):
    """Where workers run. For each of its blocks, a task gets the records of all `sources`, in order of their senders.

    If the blocks themselves are among the sources, each comes before its records.
    """

    remote = False
    """Whether tasks run in other processes."""
    has_lineage = False
    """Whether lost records are computed again from their sources, which must therefore stay."""
    guesses_slots = False
    frames_keep_records = True
    """Whether records without lineage last for as long as a DataFrame that reads them."""
    has_barrier = False
    session: Any = None
    owners = 0
    """How many loaded graphs need it. The last of them closes it."""
    executor_of: Callable[[int], str | None] | None = None
    """A task calls this with its number. The tasks that get the same name may share one process."""

    @abstractmethod
    def slots(self) -> int:
        """Returns how many tasks can run at once."""

    @abstractmethod
    def split(self, tables: Sequence[Any], builder: Callable[[int], Builder]) -> tuple[Builder, list[Handle], int]:
        """Sends the rows of the tables to their blocks. `builder` takes the number of blocks that suits this cluster.

        Returns the builder that was used, all handles that were made with the output last, and the number of rows.
        """

    @abstractmethod
    def exchange(self, task: Task, sources: Sequence[Handle], count: int | None = None) -> Exchanged:
        """Runs `count` tasks, or one for each block, and delivers the records that they yield."""

    @abstractmethod
    def send(self, task: Task, sources: Sequence[Handle], blocks: int) -> Exchanged:
        """Like `exchange`, but delivers to any number of blocks. The output can be a source beside any others."""

    @abstractmethod
    def collect(self, read: Read[T], sources: Sequence[Handle]) -> list[T]: ...

    @abstractmethod
    def to_spark(self, read: Read[pa.RecordBatch], sources: Sequence[Handle], schema: pa.Schema) -> Any: ...

    @abstractmethod
    def files(self, root: str) -> Files:
        """Returns the driver's way to list, read and remove what `write_chunks` writes below `root`."""

    @abstractmethod
    def write_chunks(self, read: Read[Iterator[bytes]], sources: Sequence[Handle], folder: str) -> None: ...

    @abstractmethod
    def read_chunks(self, scatter: Callable[[bytes], Addressed], folders: Sequence[str], blocks: int) -> Handle: ...

    def exchange_at_barrier(self, task: Task, sources: Sequence[Handle], count: int, seconds: float) -> Exchanged:
        """Like `exchange`, in a barrier job. Raises `SpanNotStarted` unless Spark starts one within that time."""
        raise SpanNotStarted("this runner has no barrier mode")

    def cache(self, task: Task, sources: Sequence[Handle]) -> Exchanged:
        """Like `exchange`, for a task that makes the blocks themselves."""
        return self.exchange(task, sources)

    def executors(self) -> int:
        """Returns among how many executors the slots are shared."""
        return 1

    def worker_memory(self) -> float | None:
        """Returns the bytes of memory that a worker has, or None if that is one core's share of its host."""
        return None

    def nothing(self, blocks: int) -> Handle:
        """Returns an empty source, for a task that needs no input."""
        return Handle({}, blocks, blocks)

    def reaches(self, other: Cluster) -> bool:
        """Returns whether the handles of that cluster can be sources here."""
        return type(other) is type(self) and other.session is self.session

    def local_copies(self, blocks: Handle) -> Handle:
        """Returns a handle through which tasks open these cached blocks sooner, at the risk of a `LocalityMiss`."""
        return blocks

    def maps(self, blocks: Handle) -> bool:
        """Returns whether tasks read these cached blocks from mapped files, which the system can page out."""
        return False

    def trim(self, lineage: Sequence[Handle]) -> None:  # noqa: B027
        """Frees the disk of all these records but the last, if they are large. Lineage can compute them again."""

    def avoid_locality_misses(self) -> None:  # noqa: B027
        """Makes sure that the next exchange raises no `LocalityMiss`."""

    def uncache_blocks(self) -> None:  # noqa: B027
        """Drops all cached blocks, since one of them is damaged. They are computed again from their lineage."""

    def persist(self, handle: Handle) -> Handle:
        """Returns the same records without their lineage, and as safe from a lost executor as they can be here."""
        return handle

    def uncache_export(self, handle: Handle) -> None:  # noqa: B027
        """Frees what `to_spark` has cached for these records. Its DataFrame stays readable."""

    @property
    def has_ended(self) -> bool:
        """Whether its Spark session has been stopped, and all its records have gone with that."""
        return False

    def share(self, value: Any) -> Shared:
        """Prepares a value for tasks, together with the user's code that it needs."""
        return Shared(value)

    def broadcast(self, value: Any) -> Shared:
        """Sends plain data once to each executor, if this cluster can do that. The result must be released."""
        return Shared(value)

    def broadcast_code(self, value: Any) -> Shared:
        """Like `broadcast`, together with the user's code that the value needs."""
        return self.share(value)

    def jobs(self, label: str) -> AbstractContextManager[Any]:
        """Labels the jobs that start within it, and gives a function that cancels them."""
        return nullcontext()

    def start(self, label: str, action: Callable[[], Any]) -> BackgroundJob:
        return BackgroundJob(nullcontext(lambda: None), action)

    def driver_addresses(self) -> tuple[str, str]:
        """Returns the address for the driver to listen on, and the one at which tasks reach that."""
        return "127.0.0.1", "127.0.0.1"

    def note_unknown_loss(self, error: Exception) -> None:  # noqa: B027
        """Notes that this error, whose wording we do not know, has turned out to mean a loss."""

    def close(self) -> None: ...  # noqa: B027


def blocks_of(task: int, tasks: int, blocks: int) -> range:
    return range(task * blocks // tasks, (task + 1) * blocks // tasks)


def task_of(block: int, tasks: int, blocks: int) -> int:
    return ((block + 1) * tasks - 1) // blocks
