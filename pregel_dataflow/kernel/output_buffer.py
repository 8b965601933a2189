"""Gathers what the vertices of a block do, piece by piece: combines what can be, and posts the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.kernel.executor import Cells, Charges, Effects, Posted, Work, over_budget
from pregel_dataflow.model.spec import REQUESTS, Spec
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.storage.ids import Array, concat, offsets_of, ranked, stable_order
from pregel_dataflow.storage.memory import UNLIMITED

Parts = Sequence[tuple[Array, pa.Array]]
EDITS = "edge_values", "dead_edges", "activations"
"""The logs that do not count against the budget, since the number of edges or vertices bounds their size."""

SHARED = "edge_messages", "chosen_messages"
"""The logs in which one row is a message along `count` edges."""

POSTED = *SHARED, "ghost_messages", "id_messages", *REQUESTS, "emitted"
"""The logs that leave the buffer as they fill, in the order in which their mail is delivered."""

_LEAST_TO_FOLD = 1 << 24


@dataclass(frozen=True, eq=False)
class Reducer:
    """The combiner, or an aggregator."""

    title: str | None
    kind: ValueType
    combine: Callable[[Any, Any], Any]

    def __str__(self) -> str:
        return "the combiner" if self.title is None else f"aggregator {self.title!r}"

    @property
    def earlier(self) -> str:
        """The name under which machine code gets its part of `Work.aggregates`."""
        return f"earlier part of {self}"


def reducers_of(spec: Spec) -> dict[str | None, Reducer]:
    found: dict[str | None, Reducer] = {name: Reducer(name, x.kind, x.combine) for name, x in spec.aggregators.items()}
    return found | ({None: Reducer(None, spec.message, spec.combine)} if spec.combine else {})


def grouped(parts: Parts) -> tuple[Array, Array, Array, pa.Array]:
    """Groups values by position. Returns the distinct positions, their bounds in `order`, `order` and the values."""
    positions = np.concatenate([positions for positions, _ in parts])
    order = stable_order(positions)
    positions = positions[order]
    firsts = np.flatnonzero(np.diff(positions, prepend=-1))
    return positions[firsts], np.append(firsts, len(order)), order, concat([values for _, values in parts])


def size_of(column: pa.Array) -> int:
    """Returns a size that does not depend on buffers: 8 bytes for each number or length, plus those of strings."""
    if pa.types.is_struct(column.type):
        return sum(map(size_of, column.flatten()))
    if pa.types.is_map(column.type):
        return 8 * len(column) + size_of(column.values)
    if pa.types.is_large_list(column.type):
        return 8 * len(column) + size_of(column.flatten())
    is_text = column.type in (pa.large_string(), pa.large_binary())
    return 8 * len(column) + (pc.sum(pc.binary_length(column)).as_py() or 0 if is_text else 0)


def sizes_of_rows(column: pa.Array) -> Array:
    """Returns what `size_of` counts, for each row."""
    if isinstance(column, pa.DictionaryArray):
        return np.asarray(np.append(sizes_of_rows(column.dictionary), 8).take(column.indices.fill_null(-1).to_numpy()))
    if pa.types.is_struct(column.type):
        return np.asarray(sum(map(sizes_of_rows, column.flatten()), np.zeros(len(column), np.int64)))
    if pa.types.is_nested(column.type):
        return np.asarray(8 + np.diff(offsets_of(sizes_of_rows(column.values))[column.offsets.to_numpy()]))
    is_text = column.type in (pa.large_string(), pa.large_binary())
    return 8 + np.asarray(pc.binary_length(column).fill_null(0) if is_text else np.zeros(len(column), np.int64))


def size_of_copies(rows: pa.StructArray) -> int:
    """Returns the size of messages along edges as a checkpoint has them: a copy and two numbers for each edge."""
    counts, messages = rows.field("count").to_numpy(), rows.field("message")
    total = int(counts.sum())
    return 16 * total + (size_of(messages) if total == len(rows) else int(counts @ sizes_of_rows(messages)))


class OutputBuffer:
    """Collects the messages, logs and aggregates of one `Work`. Raises if the uncombined ones exceed a given budget."""

    def __init__(
        self, spec: Spec, work: Work, budget: int | None, fold: Callable[[str | None, Parts, int], Cells]
    ) -> None:
        self._spec, self._work, self._budget, self._fold = spec, work, budget, fold
        self._logs: dict[str, list[pa.StructArray]] = defaultdict(list)
        self._posted: dict[str, Posted] = defaultdict(list)
        self._bytes_until_posting = work.output_bytes
        self._pending: dict[str | None, list[tuple[Array, pa.Array]]] = defaultdict(list)
        self._folded: dict[str | None, Cells] = {}
        charges = work.charges or Charges(budget or UNLIMITED, np.zeros(len(work.topology.ids) if budget else 0))
        self.bytes_left, self._bytes_by_sender, self.sent = charges.bytes_left, charges.by_sender.copy(), 0

    def log(self, name: str, rows: pa.StructArray) -> None:
        if not len(rows):
            return
        if name == "ghost_messages" and self._spec.combines_at_sender:
            return self.reduce(None, rows.field("ghost").to_numpy(), rows.field("message"))
        if self._budget and name not in EDITS:
            self._charge(name, rows)
        if name == "chosen_messages":
            self.sent += int(rows.field("count").to_numpy().sum())
        self._logs[name].append(rows)
        if name in POSTED and self._work.post:
            self._bytes_until_posting -= rows.get_total_buffer_size()
            if self._bytes_until_posting < 0:
                self._post()
                self._combine_messages_to_ids()

    def _charge(self, name: str, rows: pa.StructArray) -> None:
        topology, senders = self._work.topology, rows.field("sender").to_numpy()
        copies: Any = 1
        if name in SHARED:
            copies = rows.field("count").to_numpy()
        elif name == "hub_broadcasts" and topology.away is not None:
            copies = topology.away[senders]
            if not self._spec.combines_at_receiver:
                self.bytes_left -= int(size_of(rows) * copies.mean() / (len(topology.target_starts) - 1))
        self.bytes_left -= size_of_copies(rows) if name in SHARED else size_of(rows)
        sizes = np.bincount(senders - senders.min(), sizes_of_rows(rows) * copies)
        self._bytes_by_sender[senders.min() : senders.max() + 1] += sizes
        if self.bytes_left < 0:
            self.overflow()

    def overflow(self, vertex: int = 0, unlogged: int = 0) -> NoReturn:
        """Raises the budget error, naming the vertex that sent most. `vertex` has sent `unlogged` more bytes."""
        assert self._budget
        self._bytes_by_sender[vertex] += unlogged
        id = self._spec.id.at(self._work.topology.ids, self._bytes_by_sender.argmax())
        raise over_budget(self._budget, self._work.stage.superstep, f"where vertex {id!r} had sent the most")

    def _post(self) -> None:
        self._bytes_until_posting = self._work.output_bytes
        for name in [name for name in self._logs if name in POSTED]:
            if self._work.post and not (name == "id_messages" and self._spec.combines_at_sender):
                self._posted[name] += self._work.post(name, concat(self._logs.pop(name)))

    def _combine_messages_to_ids(self) -> None:
        """Leaves one message for each id. Later ones are combined after it, just as if they had all waited."""
        parts = self._logs.get("id_messages", [])
        # The first part is what earlier calls have left. Waiting until it has doubled keeps the total work linear.
        if len(parts) == 1 or (parts and sum(map(len, parts)) > 2 * len(parts[0])):
            log = concat(parts)
            ids, ranks = ranked(log.field("id"))
            messages = self._fold(None, [(ranks, log.field("message"))], len(ids)).messages
            senders = pa.array(np.zeros(len(ids), np.int64))  # nothing reads the senders of combined messages
            parts[:] = [pa.StructArray.from_arrays([senders, ids, messages], self._spec.logs["id_messages"].names)]

    def reduce(self, title: str | None, positions: Array | None, values: pa.Array) -> None:
        pending = self._pending[title]
        if len(values):
            pending.append((np.zeros(len(values), np.int32) if positions is None else positions, values))
        if sum(values.nbytes for _, values in pending[1:]) > _LEAST_TO_FOLD + (pending[0][1].nbytes if pending else 0):
            cells = self._settle(title)
            self._pending[title] = [(cells.positions, cells.messages)]

    def reduced(self, title: str | None, cells: Cells) -> None:
        if len(cells.positions):
            self._folded[title] = cells

    def _settle(self, title: str | None) -> Cells:
        return self._fold(title, self._pending[title], len(self._work.topology.targets) if title is None else 1)

    def effects(self, values: pa.Array, halted: Array, removed: Array) -> Effects:
        cells = self._folded | {title: self._settle(title) for title, parts in self._pending.items() if parts}
        self._post()
        logs = {name: concat(parts) for name, parts in self._logs.items()}
        outbox = cells.pop(None, None)
        aggregates = {str(title): each.messages for title, each in cells.items()}
        charges = Charges(self.bytes_left, self._bytes_by_sender)
        return Effects(values, halted, removed, self.sent, outbox, logs, aggregates, self._posted, charges)
