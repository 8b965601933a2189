"""Keeps a worker's messages, requests and emitted rows within a limit, by spilling the rest to local disk.

Half of the limit is for what waits in memory. The other half is for the batches that threads are working on.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from pregel_dataflow.errors import PregelError
from pregel_dataflow.storage.ids import Array, groups

if TYPE_CHECKING:
    from pregel_dataflow.storage.spill_file import Extent, SpillFile

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

UNLIMITED = 2**62
_MOST_GROUPS = 128
_LEAST_DEFAULT = 1 << 26
_MOST_OUTPUT_BYTES = 1 << 25
_MOST_BATCH_BYTES = 1 << 32
"""This keeps positions within a batch below 2**31."""

_pools: WeakValueDictionary[str, MemoryPool] = WeakValueDictionary()


def machine_memory() -> float:
    """Returns the bytes of memory of this machine or its container, or infinity where the system does not say."""
    if sys.platform == "win32":
        return math.inf
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)


def memory_of_core() -> float:
    return machine_memory() / (os.cpu_count() or 1)


def default_limit(worker_memory: float) -> int:
    """Returns a quarter of a worker's memory, which leaves the rest for Python, the blocks and their state."""
    return int(min(max(worker_memory / 4, _LEAST_DEFAULT), UNLIMITED))


class Stored(Protocol[T_co]):
    """A value that may have to be read from disk."""

    @property
    def nbytes(self) -> int: ...
    def load(self) -> T_co: ...


class Spillable(Generic[T]):
    """A value in memory or on disk. Its room is freed once nothing refers to it.

    In another process it joins the same run's pool there, which decides anew where it lies.
    """

    def __init__(self, pool: MemoryPool, count: int, nbytes: int, place: T | Extent, file: SpillFile | None) -> None:
        self.count, self.nbytes = count, nbytes
        self._pool, self._file = pool, file
        self._place: Any = place

    def load(self) -> T:
        value: T = self._file.read(self._place) if self._file else self._place
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryPool.keep, (self._pool, self.load(), self.count, self.nbytes)

    def __del__(self) -> None:
        if self._file:
            self._file.free(self._place)
        else:
            self._pool.release(self.nbytes)


Grouping: TypeAlias = Callable[[Array], list[tuple[int, Array]]]
"""Takes a number for each row, and returns each group with the positions of its rows."""
Split: TypeAlias = Callable[[list[T], Grouping], Iterable[tuple[int, Spillable[T]]]]


class MemoryPool:
    """The memory that one run may use in one process. All its copies in that process are the same object.

    Without a `limit`, the pool takes the default for one core's share of the host on which it finds itself.
    """

    def __init__(
        self, limit: int | None = UNLIMITED, threads: int = 1, of_one_slot: bool = False, name: str | None = None
    ) -> None:
        """With `of_one_slot`, a worker that has several of Spark's slots gets the limit for each."""
        self._name, self._threads, self._of_one_slot = name or uuid.uuid4().hex, threads, of_one_slot
        self._arguments = limit, threads, of_one_slot, self._name
        self.limit = limit or default_limit(memory_of_core())
        self._held = self._peak = self._spilled = 0
        self._lock = threading.RLock()  # the garbage collector may call `release` while this thread has the lock
        self._files: WeakValueDictionary[type, SpillFile] = WeakValueDictionary()
        _pools[self._name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _pool_named, self._arguments

    @property
    def batch_bytes(self) -> int:
        """How much a thread may load at once. Sorting and copying a batch takes a few times its size."""
        return max(min(self.limit // (8 * self._threads), _MOST_BATCH_BYTES), 1)

    @property
    def output_bytes(self) -> int:
        """How much a thread's vertices may send before that is turned into mail."""
        return min(self.batch_bytes // 2, _MOST_OUTPUT_BYTES)

    @contextmanager
    def shared_by(self, slots: int) -> Iterator[None]:
        """Within it, the pool serves a worker that has a thread for each of so many slots."""
        with self._lock:
            factor = slots if self._of_one_slot else 1
            self.limit, self._threads = self.limit * factor, self._threads * slots
        try:
            yield
        finally:
            with self._lock:
                self.limit, self._threads = self.limit // factor, self._threads // slots

    def keep(self, value: T, count: int, nbytes: int) -> Spillable[T]:
        """Holds a value of so many rows and bytes in memory if there is room, and writes it to disk otherwise."""
        with self._lock:
            self.note(nbytes)
            if self._held + nbytes <= self.limit // 2:
                self._held += nbytes
                return Spillable(self, count, nbytes, value, None)
            file = self._file_for(type(value))
        extent = file.write(value)
        with self._lock:
            self._spilled += extent.size
        return Spillable(self, count, nbytes, extent, file)

    def release(self, nbytes: int) -> None:
        with self._lock:
            self._held -= nbytes

    def note(self, nbytes: int) -> None:
        """Notes for the statistics that so many bytes are in use besides those that the pool holds."""
        self._peak = max(self._peak, self._held + nbytes)

    def take_counts(self) -> tuple[int, int]:
        """Returns the peak of memory and the bytes that were spilled, both since the last call."""
        with self._lock:
            counts, self._peak, self._spilled = (self._peak, self._spilled), self._held, 0
        return counts

    def batches(self, parts: Iterable[Stored[T]]) -> Iterator[list[T]]:
        """Loads the parts in order, in lists of at most `batch_bytes`, or of one part if that is larger."""
        batch: list[T] = []
        size = 0
        for part in parts:
            if batch and size + part.nbytes > self.batch_bytes:
                yield batch
                batch, size = [], 0
            batch.append(part.load())
            size += part.nbytes
            self.note(size)
        if batch:
            yield batch

    def regrouped(self, parts: Sequence[Stored[T]], numbers: range, split: Split[T]) -> Iterator[tuple[int, list[T]]]:
        """Yields each of the numbers that some rows have, in order, with the parts that hold just those rows.

        `split` takes a batch of parts, and a function that groups rows by their numbers. It yields each group's part.
        Many numbers take several passes, since one would make a tiny part for each batch and each number.
        """
        if len(numbers) <= 1:
            self.note(sum(part.nbytes for part in parts))
            yield from [(numbers.start, [part.load() for part in parts])] if parts else ()
            return
        width = math.ceil(len(numbers) / _MOST_GROUPS)
        count = math.ceil(len(numbers) / width)
        found: dict[int, list[Spillable[T]]] = {}
        for batch in self.batches(parts):
            for group, part in split(batch, lambda of_rows: groups((of_rows - numbers.start) // width, count)):
                found.setdefault(group, []).append(part)
            del batch
        for group in sorted(found):
            yield from self.regrouped(found.pop(group), numbers[group * width : (group + 1) * width], split)

    def batches_in(self, nbytes: int) -> int:
        return max(math.ceil(nbytes / self.batch_bytes), 1)

    def discard(self) -> None:
        """Removes all that was spilled, without waiting for a failed run's traceback to let go of it."""
        for file in list(self._files.values()):
            file.close()
        self._files.clear()

    def _file_for(self, kind: type) -> SpillFile:
        """Each kind of value has a file, so that emitted rows, which outlive the run, do not keep that of messages."""
        try:
            from pregel_dataflow.storage.spill_file import SpillFile  # most runs need not wait for its library
        except ImportError as error:
            raise PregelError(f"spilling to disk needs `pip install cryptography` on every worker: {error}") from None

        if (file := self._files.get(kind)) is None:
            file = self._files[kind] = SpillFile()
        return file


def _pool_named(limit: int | None, threads: int, of_one_slot: bool, name: str) -> MemoryPool:
    return _pools.get(name) or MemoryPool(limit, threads, of_one_slot, name)
