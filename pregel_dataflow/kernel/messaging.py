"""Moves messages from a block's outbox to the vertices of other blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.ids import Array, concat, groups, locate, offsets_of, ranges, ranked, stable_order
from pregel_dataflow.kernel.executor import Cells, Effects, Executor, Notes
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.records import Messages, Requests
from pregel_dataflow.kernel.resolver import admit
from pregel_dataflow.model.spec import REQUESTS


def post(live: LiveBlock, effects: Effects, executor: Executor, notes: Notes) -> Iterator[tuple[int, Messages]]:
    """Address the messages to blocks. `live` is as `compute` found it."""
    if effects.outbox is not None:
        yield from _post_outbox(live, effects.outbox)
    if (log := effects.logs.get("edge_mail")) is not None:
        slots, starts = log.field("slot").to_numpy(), live.structure.target_starts
        homes = np.repeat(np.arange(live.placement.blocks, dtype=np.int32), np.diff(starts))[slots]
        for home, rows in groups(homes, live.placement.blocks):
            address = _address(live, home, slots[rows])
            yield (
                home,
                Messages(live.block.index, log.field("message").take(rows), *address, *_signed(live, log, rows)),
            )
    if (log := effects.logs.get("id_mail")) is not None:
        ids, messages = log.field("id"), log.field("message")
        if live.spec.combines_at_sender:
            ids, ranks = ranked(ids)
            messages = executor.fold([(ranks, messages)], len(ids), notes).messages
        for home, rows in groups(live.placement.of(ids), live.placement.blocks):
            signed = _signed(live, log, rows)
            yield home, Messages(live.block.index, messages.take(rows), None, ids.take(rows), *signed)


def post_requests(live: LiveBlock, effects: Effects) -> Iterator[tuple[int, Requests]]:
    for kind in REQUESTS:
        if (log := effects.logs.get(kind)) is not None:
            for home, rows in groups(live.placement.of(log.field("id")), live.placement.blocks):
                part = log.take(rows)
                yield home, Requests(kind, live.ids.take(part.field("sender")), part)


def _post_outbox(live: LiveBlock, outbox: Cells) -> Iterator[tuple[int, Messages]]:
    starts = live.structure.target_starts
    cuts = np.searchsorted(outbox.positions, starts.astype(outbox.positions.dtype))
    for home in np.flatnonzero(np.diff(cuts)).tolist():
        low, high = cuts[home : home + 2]
        whole_route = high - low == starts[home + 1] - starts[home] and not live.rebuilt
        address = (None, None) if whole_route else _address(live, home, outbox.positions[low:high])
        yield home, Messages(live.block.index, outbox.messages[low:high], *address)


def _address(live: LiveBlock, home: int, slots: Array) -> tuple[Array | None, pa.Array | None]:
    """The other blocks know only the routes of the loaded topology."""
    if live.rebuilt:
        return None, live.structure.targets.take(slots)
    return (slots - int(live.structure.target_starts[home])).astype(np.int32, copy=False), None


def _signed(live: LiveBlock, log: pa.StructArray, rows: Array) -> tuple[pa.Array | None, Array | None]:
    if live.spec.combines_at_sender or live.spec.combines_at_receiver:
        return None, None
    senders = log.field("sender").to_numpy()[rows]
    firsts = np.flatnonzero(np.concatenate([[True], senders[1:] != senders[:-1]]))
    return live.ids.take(senders[firsts]), np.diff(firsts, append=len(senders)).astype(np.int32)


def target_ids(live: LiveBlock, mail: Messages) -> pa.Array:
    return live.block.topology.ids.take(_routed(live, mail)) if mail.ids is None else mail.ids


def _routed(live: LiveBlock, mail: Messages) -> Array:
    route = live.block.route_from(mail.source)
    return route if mail.slots is None else route[mail.slots]


def find_receivers(live: LiveBlock, inbox: Sequence[Messages], superstep: int) -> tuple[LiveBlock, list[Array]]:
    """The index of each message's vertex, which may have to be created, or -1 if the message is dropped."""

    def look_up(live: LiveBlock) -> list[Array]:
        return [
            locate(live.ids, target_ids(live, mail)) if live.rebuilt or mail.ids else _routed(live, mail)
            for mail in inbox
        ]

    receivers = look_up(live)
    missing = [
        target_ids(live, mail).filter(pa.array(found < 0))
        for mail, found in zip(inbox, receivers, strict=True)
        if (live.rebuilt or mail.ids) and found.min() < 0
    ]
    if not missing:
        return live, receivers
    live = admit(live, concat(missing), "target", superstep)
    return live, look_up(live)


def deliver(
    live: LiveBlock, inbox: Sequence[Messages], receivers: list[Array], executor: Executor, notes: Notes
) -> tuple[Array, Array, pa.Array]:
    """The vertices that must run, and the bounds of each one's messages in the column of all."""
    size, spec = len(live.ids), live.spec
    if not inbox:
        vertices = np.flatnonzero(live.state.active)
        return vertices, np.zeros(len(vertices) + 1, np.int64), spec.message.to_arrow([])
    if spec.combines_at_receiver:
        parts = [
            (found[found >= 0], mail.messages.filter(pa.array(found >= 0)))
            if found.min() < 0
            else (found, mail.messages)
            for mail, found in zip(inbox, receivers, strict=True)
        ]
        cells = executor.fold(parts, size, notes)
        messages, counts = cells.messages, np.zeros(size, bool)
        counts[cells.positions] = True
    else:
        found, order = np.concatenate(receivers), sender_order(inbox)
        if found.min() < 0 or not (order[1:] > order[:-1]).all():
            order = order[found[order] >= 0] if found.min() < 0 else order
            order = order[stable_order(found := found[order])]
        else:
            order = stable_order(found)
        messages = concat([mail.messages for mail in inbox]).take(order)
        counts = np.bincount(found, minlength=size)
    vertices = np.flatnonzero(np.logical_or(live.state.active, counts))
    return vertices, offsets_of(counts if len(vertices) == size else counts[vertices]), messages


def sender_order(inbox: Sequence[Messages]) -> Array:
    """By the senders' ids, so that what a vertex sees does not depend on how the graph is split."""
    signed = [mail.runs for mail in inbox if mail.runs is not None]
    if len(signed) < len(inbox):
        return np.arange(sum(len(mail.messages) for mail in inbox))
    runs = np.concatenate(signed)
    order = stable_order(ranked(concat([mail.senders for mail in inbox]))[1])
    return ranges(offsets_of(runs)[order], runs[order])
