"""Records that lie with blocks and can be made again: a graph, a result, or a table that was computed from those."""

from __future__ import annotations

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import pyarrow as pa

from pregel_dataflow.blocks.block import EdgeList
from pregel_dataflow.blocks.build import DRIVER, Addressed, Inboxes, VertexList, only
from pregel_dataflow.blocks.conservation import require_conserved
from pregel_dataflow.blocks.ids import Placement
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.output import Columns
from pregel_dataflow.spark.failures import Loss, Retries, loss_in, may_be_loss
from pregel_dataflow.transports.contract import Held, Read, Shared, Strayed, Transport

T = TypeVar("T")
Part: TypeAlias = Callable[[int, list[Any]], Addressed]
"""A block's part in a stage. Takes its number and its records."""

CLOSED = "the graph is closed, and what this reads went with it; read the result before that"


class Dependent(Protocol):
    """A run or a table, which may need the blocks."""

    @property
    def abandoned(self) -> bool: ...

    def release(self) -> None: ...


class Holder(ABC):
    transport: Transport
    placement: Placement
    upstream: Sequence[Holder] = ()

    @abstractmethod
    def sources(self, needs_block: bool) -> list[Held]:
        """Makes them if need be. A result can be read without its blocks, and so outlives them."""

    @abstractmethod
    def lose(self, loss: Loss | None) -> None:
        """Forget what may be gone, here and upstream."""

    @abstractmethod
    def admit(self, dependent: Dependent) -> None:
        """It is released once it is abandoned, or with the graph."""

    def collect(self, read: Read[T], needs_block: bool) -> list[T]:
        return self.using(needs_block, partial(self.transport.collect, partial(_read, self.transport.share(read))))

    def to_spark(self, read: Read[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        shared = partial(_read, self.transport.share(read))
        return self.using(needs_block, partial(self.transport.to_spark, shared, schema=schema))

    def using(self, needs_block: bool, action: Callable[[list[Held]], T], label: str = "read a table") -> T:
        return self.recovering(label, lambda: action(self.sources(needs_block)), lambda: self.sources(needs_block))

    def recovering(self, label: str, action: Callable[[], T], prepare: Callable[[], object]) -> T:
        """`prepare` makes what is upstream, which has retries of its own."""
        retries = Retries()
        while True:
            prepare()
            try:
                with self.transport.jobs(f"pregel: {label}"):
                    return action()
            except Strayed:
                self.transport.avoid_straying()
            except Exception as error:  # PySpark gives a failed job one of several classes
                if not ((loss_in(error) or may_be_loss(error)) and retries.allow(bool(loss_in(error)))):
                    raise
                self.lose(loss_in(error))


def _read(reader: Shared, records: list[Any]) -> Any:
    return reader.value(records)


@dataclass(eq=False)
class Lease:
    """What was made for something that the user holds."""

    user: weakref.ref[Any]
    helds: list[Held] = field(default_factory=list)
    exported: bool = False
    """Whether a DataFrame may read it."""

    @property
    def abandoned(self) -> bool:
        return self.user() is None and not self.exported

    def release(self) -> None:
        with ExitStack() as stack:
            while self.helds:
                stack.callback(self.helds.pop().release)


class Flow:
    """Stages outside a run. Each gets what the last has sent, and their rows must add up."""

    def __init__(self, transport: Transport, made: list[Held]) -> None:
        self.transport, self.made = transport, made
        self.arrived: list[Held] = []
        self.sent: dict[str, int] | None = None
        self.replies: list[Any] = []

    def stage(self, part: Part, sources: Sequence[Held], blocks: int, by: Transport | None = None) -> None:
        transport = by or self.transport
        moved = transport.send(partial(_counted, transport.share(part)), [*sources, *self.arrived], blocks)
        self.made.append(moved.held)
        counts = only(_Counts, moved.replies)
        if self.sent is not None:
            require_conserved("between two stages", self.sent, [count.found for count in counts])
        self.arrived, self.replies = [moved.held], moved.replies
        self.sent = {name: sum(count.sent[name] for count in counts) for name in _rows([])}


@dataclass(frozen=True)
class _Counts:
    found: dict[str, int]
    sent: dict[str, int]


def _rows(records: Sequence[Any]) -> dict[str, int]:
    vertices = sum(len(each.ids) for each in records if type(each) is VertexList)
    rows = sum(len(each.arrays[-1]) for each in only(Columns, records))
    return {"edges": sum(map(len, only(EdgeList, records))), "listed vertices": vertices, "rows": rows}


def each_block(part: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        for strayed in only(Strayed, records):
            raise strayed
        yield from part.value(index, records)


def _counted(part: Shared, inboxes: Inboxes) -> Addressed:
    yield from (output := list(each_block(part, inboxes)))
    found = [record for records in inboxes.values() for record in records]
    yield DRIVER, _Counts(_rows(found), _rows([record for _, record in output]))


class Computed(Holder):
    """What some stages leave. They run when it is first asked for."""

    def __init__(
        self, beside: Holder, upstream: Sequence[tuple[Holder, bool]], label: str, make: Callable[[Flow], None]
    ) -> None:
        """Each holder upstream comes with whether its blocks are needed."""
        self.transport, self.placement, self._beside = beside.transport, beside.placement, beside
        self.upstream, self._needs = [holder for holder, _ in upstream], upstream
        self._label, self._make, self._lock = label, make, threading.RLock()
        self.lease, self._held = Lease(weakref.ref(self)), list[Held]()
        self.replies: list[Any] = []

    def sources(self, needs_block: bool = False) -> list[Held]:
        def make() -> None:
            self._make(flow := Flow(self.transport, self.lease.helds))
            self._held, self.replies = flow.arrived, flow.replies

        with self._lock:
            if not self._held or self._held[0].released:
                self.admit(self.lease)
                self.recovering(self._label, make, lambda: [holder.sources(needs) for holder, needs in self._needs])
            return self._held

    def lose(self, loss: Loss | None) -> None:
        if loss is not Loss.WORKERS:
            self._held = []
            for holder in self.upstream:
                holder.lose(loss)

    def admit(self, dependent: Dependent) -> None:
        self._beside.admit(dependent)

    def to_spark(self, read: Read[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        frame = super().to_spark(read, needs_block, schema)
        self.lease.exported = True
        if self.transport.has_lineage:  # like a result, it outlives the graph, and Spark removes it with the DataFrame
            self.lease.helds.remove(self._held[0]) if self._held[0] in self.lease.helds else None
        return frame


class InMemory(Holder):
    """Records in this process, as those of one block."""

    def __init__(self, transport: Transport, records: list[Any]) -> None:
        self.transport, self.placement, self._held = transport, Placement(1), Held({0: records}, 1, 1)

    def sources(self, needs_block: bool) -> list[Held]:
        return [self._held]

    def lose(self, loss: Loss | None) -> None:
        raise PregelError("what is in memory cannot be lost")

    def admit(self, dependent: Dependent) -> None: ...
