"""What blocks send to one another between stages. Each column is in the stored form of its type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pregel_dataflow.storage import repeated_texts
from pregel_dataflow.storage.ids import Array, concat, offsets_of
from pregel_dataflow.storage.memory import MemoryPool, Spillable
from pregel_dataflow.storage.taking import take


@dataclass(frozen=True)
class Messages:
    """Messages to the vertices of one block, from the blocks in `sources`.

    The receivers are named in one of three ways. `ids` has their ids. `positions` has their positions on the route from
    `sources`. If both are None, there is one message for each position of that route.
    Messages that mirrors pass on have an empty `sources`.
    """

    sources: range
    messages: pa.Array
    """Long texts in uncombined messages, and in their `ids`, may be numbered: see `storage/repeated_texts.py`."""
    positions: Array | None = None
    ids: pa.Array | None = None
    senders: pa.Array | None = None
    """If messages are never combined, the vertex senders[i] sent the next runs[i] rows of them."""
    runs: Array | None = None
    bounds: Array | None = None
    """If it is given, row i of `messages` goes to all the receivers from bounds[i] to before bounds[i + 1]."""
    route_starts: Array | None = None
    """Only `Mailbox.for_worker` has this. `positions` then spans the routes to several blocks, which start here."""
    by_index: bool = False
    """Whether `positions` has the indices of the receivers in their block, which only that block's worker knows."""

    @property
    def count(self) -> int:
        """The number of messages that vertices will receive."""
        return len(self.messages) if self.bounds is None else int(self.bounds[-1])

    @property
    def nbytes(self) -> int:
        parts = self.messages, self.positions, self.ids, self.senders, self.runs, self.bounds
        return sum(part.nbytes for part in parts if part is not None)

    def load(self) -> Messages:
        """Lets these messages stand wherever spillable ones can."""
        return self

    def kept_in(self, memory: MemoryPool) -> Spillable[Messages]:
        ids = None if self.ids is None else repeated_texts.numbered_if_smaller(self.ids)
        kept = replace(self, messages=repeated_texts.numbered_if_smaller(self.messages), ids=ids)
        return memory.keep(kept, kept.count, kept.nbytes)

    @staticmethod
    def joined(parts: Sequence[Messages]) -> Messages:
        """Returns the messages of all parts, as if from the first one's sources. They name no receivers."""
        joined = Messages(parts[0].sources, repeated_texts.joined([some.messages for some in parts]))
        runs = [some.runs for some in parts if some.runs is not None]
        if len(runs) == len(parts):
            joined = replace(joined, senders=concat([some.senders for some in parts]), runs=np.concatenate(runs))
        if any(some.bounds is not None for some in parts):
            joined = replace(joined, bounds=offsets_of(np.concatenate([some.copies for some in parts])))
        return joined

    def split(self, groups: Iterable[tuple[int, Array]]) -> Iterator[tuple[int, Array, Messages]]:
        """Yields each group, its rising positions among the receivers, and its messages without their receivers."""
        row_of = None if self.bounds is None else np.repeat(np.arange(len(self.messages), dtype=np.int32), self.copies)
        sender_of = None if self.runs is None else np.repeat(np.arange(len(self.runs), dtype=np.int32), self.runs)
        for group, chosen in groups:
            rows, bounds = (chosen, None) if row_of is None else runs_in(row_of.take(chosen))
            piece = Messages(
                self.sources,
                repeated_texts.looked_up(take(self.messages, rows)),
                bounds=None if len(rows) == len(chosen) else bounds,
            )
            if sender_of is not None and self.senders is not None:
                senders, ends = runs_in(sender_of.take(rows))
                piece = replace(piece, senders=self.senders.take(senders), runs=np.diff(ends))
            yield group, chosen, piece

    @property
    def copies(self) -> Array:
        """The number of receivers of each row."""
        return np.ones(len(self.messages), np.int8) if self.bounds is None else np.diff(self.bounds)

    def copied(self) -> Messages:
        """Returns the same messages with a row for each receiver, and with their texts looked up."""
        messages = repeated_texts.looked_up(self.messages)
        if self.bounds is None:
            return self if messages is self.messages else replace(self, messages=messages)
        if isinstance(messages, pa.DoubleArray | pa.Int64Array) and not messages.null_count:
            messages = pa.array(np.repeat(messages.to_numpy(), self.copies))  # this takes a third of the time
        else:
            messages = messages.take(np.repeat(np.arange(len(messages)), self.copies))
        runs = None if self.runs is None else np.diff(self.bounds[offsets_of(self.runs)])
        return replace(self, messages=messages, runs=runs, bounds=None)


Inbox: TypeAlias = Sequence[Messages | Spillable[Messages]]
"""Uncombined messages are spillable. Combined ones stay in memory, since the graph's size bounds their number."""


def runs_in(numbers: Array) -> tuple[Array, Array]:
    """Returns the value of each run of equal numbers, and the bounds of those runs. There must be some numbers."""
    starts = np.ones(len(numbers) + 1, bool)
    np.not_equal(numbers[1:], numbers[:-1], out=starts[1:-1])
    bounds = np.flatnonzero(starts)
    return numbers.take(bounds[:-1]), bounds.astype(np.int32)


@dataclass(frozen=True)
class Requests:
    """Mutations of one kind that concern one block: rows of `Spec.logs[kind]`, and the vertex that asked for each."""

    kind: str
    senders: pa.Array
    rows: pa.StructArray

    def kept_in(self, memory: MemoryPool) -> Spillable[Requests]:
        return memory.keep(self, len(self.rows), self.senders.nbytes + self.rows.nbytes)


@dataclass(frozen=True)
class HubBroadcast:
    """Messages that split hubs send to all their neighbours. Every block gets them, and its mirrors pass them on."""

    hubs: Array
    """The sender of each message, as an index among the mirrors."""
    messages: pa.Array


@dataclass(frozen=True)
class GhostUpdate:
    """New values of the vertices of block `source`, for a block that has ghosts of them."""

    source: int | None
    """None if the vertices are split hubs, of which every block has ghosts."""
    values: pa.Array
    positions: Array | None = None
    """The places of those vertices on the route to `source`, or among the hubs. None stands for the whole route."""
    degrees: Array | None = None
    """The vertices' out-degrees, which only the first update of a run has."""
    active: Array | None = None
    """Which of the hubs are active. Only the first update of hubs has this."""
    changed: Array | None = None
    """Which of the values are new. None stands for all."""


@dataclass(slots=True)
class Mailbox:
    """All that was sent to one block in one stage. Each list is in the order of the sending blocks."""

    messages: list[Messages | Spillable[Messages]] = field(default_factory=list)
    for_worker: list[Spillable[Messages]] = field(default_factory=list)
    """Messages for this block and for those that follow it in its worker. That worker shares them out on arrival."""
    requests: list[Spillable[Requests]] = field(default_factory=list)
    hub_broadcasts: list[HubBroadcast] = field(default_factory=list)
    hub_signals: list[Array] = field(default_factory=list)
    """Split hubs that are to run next, as indices among the mirrors."""
    ghost_updates: list[GhostUpdate] = field(default_factory=list)
    combined_away: int = 0
    """How many messages were merged into others after their blocks had counted them."""

    @staticmethod
    def among(records: Iterable[Any]) -> Mailbox:
        """Returns the mailboxes among these records, merged into a new one."""
        merged = Mailbox()
        for record in records:
            if isinstance(record, Mailbox):
                merged.extend(record)
        return merged

    def extend(self, other: Mailbox) -> None:
        self.messages += other.messages
        self.for_worker += other.for_worker
        self.requests += other.requests
        self.hub_broadcasts += other.hub_broadcasts
        self.hub_signals += other.hub_signals
        self.ghost_updates += other.ghost_updates
        self.combined_away += other.combined_away

    @property
    def message_count(self) -> int:
        """How many messages the senders have counted for this mailbox. The loop compares the two, to find losses."""
        count = self.combined_away + sum(map(len, self.hub_signals))
        count += sum(each.count for each in self.messages + self.for_worker)
        count += sum(len(each.messages) for each in self.hub_broadcasts)
        # The first update needs no count, since its receiver knows how many ghosts it has.
        return count + sum(len(update.values) for update in self.ghost_updates if update.degrees is None)

    @property
    def request_count(self) -> int:
        return sum(each.count for each in self.requests)


Mail: TypeAlias = dict[int, Mailbox]
"""Mailboxes by the index of the block that is to receive them."""
