"""Hands the messages in a block's mailbox to its vertices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import expect, indices
from pregel_dataflow.kernel.combining import Combiner, Part
from pregel_dataflow.kernel.executor import Cells, Executor, Notes
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.mail import Inbox, Mailbox, Messages
from pregel_dataflow.kernel.output_buffer import sizes_of_rows
from pregel_dataflow.kernel.resolver import admit
from pregel_dataflow.storage import repeated_texts
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.ids import (
    Array,
    concat,
    cuts_of,
    distinct,
    is_sparse,
    locate,
    offsets_of,
    ranges,
    ranked,
    stable_order,
)
from pregel_dataflow.storage.taking import take_numbers

_AHEAD = 16


class Delivery(NamedTuple):
    """The vertices that must run, and their messages as `Work` has them."""

    vertices: Array
    bounds: Array
    messages: pa.Array
    rows: Array | None = None


def inbox_of(block: Block, mailbox: Mailbox) -> Inbox:
    """Returns the block's messages. Those that its mirrors pass on come first, in the order of their hubs."""
    inbox, broadcasts, mirrors = mailbox.messages, mailbox.hub_broadcasts, block.mirrors
    if not broadcasts or mirrors is None:
        return inbox
    hubs = np.concatenate([each.hubs for each in broadcasts])
    hubs = hubs[order := stable_order(hubs)]
    counts = mirrors.offsets[hubs + 1] - mirrors.offsets[hubs]
    if not counts.any():
        return inbox
    messages = concat([each.messages for each in broadcasts]).take(order)
    each_once = np.array_equal(hubs, np.arange(len(mirrors.ids)))
    receivers = mirrors.ghost_index if each_once else mirrors.ghost_index[ranges(mirrors.offsets[hubs], counts)]
    senders = mirrors.ids.take(hubs), np.ones(len(hubs), np.int32)
    return [Messages(range(0), messages, receivers, None, *senders, offsets_of(counts), by_index=True), *inbox]


def bytes_of_copies(inbox: Inbox) -> int:
    """Returns what the messages would take with a copy and an address for each receiver."""
    loaded = (part.load() for part in inbox)
    return sum(int((sizes_of_rows(some.messages) + 8) @ some.copies) for some in loaded)


def target_ids(live: LiveBlock, some: Messages) -> pa.Array:
    return live.block.topology.ids.take(_routed(live, some)) if some.ids is None else repeated_texts.looked_up(some.ids)


def _routed(live: LiveBlock, some: Messages) -> Array:
    if some.by_index and some.positions is not None:
        return some.positions
    route = live.block.route_from(some.sources)
    return route if some.positions is None else take_numbers(route, some.positions)


def find_receivers(live: LiveBlock, inbox: Sequence[Messages], superstep: int) -> tuple[LiveBlock, list[Array]]:
    """Returns the block with any vertices that messages create, and each message's receiver: -1 if it is dropped."""

    def look_up(live: LiveBlock) -> list[Array]:
        by_id = _located(live.ids, [x.ids or target_ids(live, x) for x in inbox if live.rebuilt or x.ids])
        return [next(by_id) if live.rebuilt or x.ids else _routed(live, x) for x in inbox]

    receivers = look_up(live)
    missing = [
        target_ids(live, some).filter(pa.array(found < 0))
        for some, found in zip(inbox, receivers, strict=True)
        if (live.rebuilt or some.ids) and found.min() < 0
    ]
    if not missing:
        return live, receivers
    live = admit(live, concat(missing), "target", superstep)
    return live, look_up(live)


def _located(ids: pa.Array, parts: Sequence[pa.Array]) -> Iterator[Array]:
    """Locates each part among the ids. Small parts go together, since each call may first make a table of all ids."""
    if len(parts) <= 1:
        yield from (locate(ids, part) for part in parts)
        return
    sizes = np.array([len(part) for part in parts])
    for low, high in pairwise(cuts_of(sizes, len(ids) + 1)):
        yield from np.split(locate(ids, concat(parts[low:high])).astype(np.int32), np.cumsum(sizes[low : high - 1]))


def deliver(
    live: LiveBlock, inbox: Sequence[Messages], receivers: list[Array], executor: Executor, notes: Notes, size: int = 0
) -> Delivery:
    """Groups the messages by receiver. With `size`, they are for a range of so many vertices, all of which run."""
    size, active = (size, None) if size else (len(live.ids), live.state.active)
    if not inbox:
        return without_messages(live, np.arange(size) if active is None else active)
    if not live.spec.combines_at_receiver:
        # Numbered texts make the work run in pieces, whose outboxes could not be merged. So they are looked up now.
        plain = [some.copied() for some in inbox] if live.spec.combines_at_sender else inbox
        return _uncombined(plain, receivers, size, active)
    cells = combined(live, inbox, receivers, size, executor, notes)
    found, messages = cells.positions, cells.messages
    if active is not None and not len(active):
        return Delivery(found.astype(np.int64, copy=False), np.arange(len(found) + 1), messages)
    if active is not None and is_sparse(len(active) + len(found), size):
        vertices = distinct(np.concatenate([active, found]))
        return Delivery(vertices, np.append(np.searchsorted(np.sort(found), vertices), len(found)), messages)
    counts = np.zeros(size, np.int8)
    counts[found] = 1
    return Delivery(*running(counts, active), messages)


def without_messages(live: LiveBlock, vertices: Array) -> Delivery:
    return Delivery(vertices, np.zeros(len(vertices) + 1, np.int64), live.spec.message.to_arrow([]))


def running(counts: Array, active: Array | None) -> tuple[Array, Array]:
    """Returns the vertices that are active or have messages, and the bounds of their messages."""
    if active is None:
        return np.arange(len(counts)), offsets_of(counts)
    runs = counts > 0
    runs[active] = True
    return (vertices := np.flatnonzero(runs)), offsets_of(counts[vertices])


def _uncombined(inbox: Sequence[Messages], receivers: list[Array], size: int, active: Array | None) -> Delivery:
    """Groups the messages by a counting sort of their row numbers. They stay where they are."""
    found, few = np.concatenate(receivers), None
    if active is not None and is_sparse(len(active) + len(found), size):  # then the others need no counters
        few = distinct(np.concatenate([active, found[found >= 0]]))
        found, size, active = np.where(found < 0, -1, np.searchsorted(few, found)), len(few), None
    _count(found, counts := np.zeros(size, np.int32))
    vertices, bounds = running(counts, active)
    rows = np.empty(bounds[-1], np.int32)
    _sort(
        sender_order(inbox),
        offsets_of(np.concatenate([some.copies for some in inbox])),
        found,
        offsets_of(counts),
        rows,
    )
    messages = repeated_texts.joined([some.messages for some in inbox])
    return Delivery(vertices if few is None else few, bounds, messages, rows)


@Kernel
def _count(receivers: Any, counts: Any) -> None:
    for at in indices(len(receivers)):
        if receivers[at] >= 0:
            counts[receivers[at]] += 1


@Kernel
def add_up(receivers: Any, sizes: Any, totals: Any) -> None:
    for at in indices(len(receivers)):
        if receivers[at] >= 0:
            totals[receivers[at]] += sizes[at]


@Kernel
def _sort(order: Any, bounds: Any, receivers: Any, cursors: Any, rows: Any) -> None:
    """Takes the messages in this order, and appends each one's row to the lists of its receivers."""
    last = len(receivers) - 1
    for turn in indices(len(order)):
        row = order[turn]
        for at in indices(bounds[row + 1], bounds[row]):
            expect(rows, cursors[max(receivers[min(at + _AHEAD, last)], 0)])
            if (receiver := receivers[at]) >= 0:
                rows[cursors[receiver]] = row
                cursors[receiver] += 1


def combined(
    live: LiveBlock, inbox: Sequence[Messages], receivers: Sequence[Array], size: int, executor: Executor, notes: Notes
) -> Cells:
    parts = []
    for some, found in zip(map(Messages.copied, inbox), receivers, strict=True):
        if (live.rebuilt or some.ids) and found.min() < 0:
            parts.append(Part(some.sources.start, found[found >= 0], some.messages.filter(pa.array(found >= 0))))
        else:
            parts.append(Part(some.sources.start, found, some.messages))
    fold = Combiner(live.spec, executor, notes).fold
    if inbox[0].sources or len(parts) == 1:
        return fold(parts, range(live.placement.blocks), size)
    others = fold(parts[1:], range(live.placement.blocks), size)  # mirrors are not in the tree of blocks
    return fold([Part(0, others.positions, others.messages), parts[0]], range(1), size)


def sender_order(inbox: Sequence[Messages]) -> Array:
    """Returns the order of the messages' rows by their senders' ids, which does not depend on the placement."""
    senders = [some.runs for some in inbox if some.runs is not None]
    if len(senders) < len(inbox):
        return np.arange(sum(len(some.messages) for some in inbox))
    runs = np.concatenate(senders)
    order = stable_order(ranked(concat([some.senders for some in inbox]))[1])
    return ranges(offsets_of(runs)[order], runs[order])
