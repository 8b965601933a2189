"""Turns what a block's vertices have sent into mail for other blocks. `delivering.py` is the receiving end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import indices, plus
from pregel_dataflow.kernel.columns import rows_at
from pregel_dataflow.kernel.combining import Outbox
from pregel_dataflow.kernel.executor import Effects, Executor, Posted, Work
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.mail import HubBroadcast, Messages, Requests, runs_in
from pregel_dataflow.kernel.output_buffer import SHARED
from pregel_dataflow.model.spec import REQUESTS
from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ghost_table import GhostTable, ghost_table_of
from pregel_dataflow.storage.ids import Array, cuts_of, groups, locate, offsets_of, ranked
from pregel_dataflow.storage.memory import MemoryPool


def outboxes(live: LiveBlock, work: Work, effects: Effects, executor: Executor) -> Iterator[Outbox]:
    """Yields the messages, combined for each receiver. `live` is the block as `compute` found it."""
    own = range(live.block.index, live.block.index + 1)
    if effects.outbox is not None:
        yield Outbox(own, GhostTable.of(work.topology), effects.outbox, is_routed(live))
    if (log := effects.logs.get("id_messages")) is not None:
        ids, ranks = ranked(log.field("id"))
        ghosts, places = ghost_table_of(ids, live.placement.of(ids), live.placement.blocks)
        cells = executor.fold([(places[ranks], log.field("message"))], len(ids), work.notes)
        yield Outbox(own, ghosts, cells, routed=False)


def post(
    live: LiveBlock, topology: Topology, memory: MemoryPool, shared: Sequence[range], name: str, log: pa.StructArray
) -> Posted:
    """Splits some rows of a log by the blocks that are to have them, and hands the parts to the memory pool.

    Each of `shared` is the blocks of another worker, which get one copy of a message to all neighbours between them.
    """
    memory.note(log.get_total_buffer_size())
    if name == "emitted":
        return [(live.block.index, memory.keep(rows := log.field("row"), len(rows), rows.nbytes))]
    if name in REQUESTS:
        return [(home, part.kept_in(memory)) for home, part in _requests(live, topology, name, log)]
    if name == "id_messages":
        return [(home, part.kept_in(memory)) for home, part in _to_ids(live, topology, log)]
    return [(home, part.kept_in(memory)) for home, part in _along_edges(live, topology, memory, shared, name, log)]


def _to_ids(live: LiveBlock, topology: Topology, log: pa.StructArray) -> Iterator[tuple[int, Messages]]:
    own, ids = range(live.block.index, live.block.index + 1), log.field("id")
    for home, rows in groups(live.placement.of(ids), live.placement.blocks):
        senders = _senders_and_runs(live, topology.ids, log, rows)
        yield home, Messages(own, rows_at(log.field("message"), rows), None, rows_at(ids, rows), *senders)


def _along_edges(
    live: LiveBlock, topology: Topology, memory: MemoryPool, shared: Sequence[range], name: str, log: pa.StructArray
) -> Iterator[tuple[int | range, Messages]]:
    own, known, routed = range(live.block.index, live.block.index + 1), GhostTable.of(topology), is_routed(live)
    if name == "edge_messages":
        firsts, counts, ghosts = log.field("first").to_numpy(), log.field("count").to_numpy(), topology.ghost_index
    elif name == "chosen_messages":
        counts, first_edges = log.field("count").to_numpy(), topology.offsets[log.field("sender").to_numpy()]
        edges = log.field("positions").flatten().to_numpy() + np.repeat(first_edges, counts)
        firsts, ghosts = offsets_of(counts)[:-1], topology.ghost_index[edges]
    else:
        firsts, counts, ghosts = np.arange(len(log)), np.ones(len(log), np.int64), log.field("ghost").to_numpy()
    shares = routed and name in SHARED
    destinations = _destinations(live.placement.blocks, tuple(shared) if shares else ())
    # One row may name many receivers, so a small log can still make more mail than a thread may hold.
    bytes_of_receiver = 4 if routed else 8 + known.targets.nbytes // len(known.targets)
    for low, high in pairwise(cuts_of(counts, max(memory.output_bytes // bytes_of_receiver, 1))):
        sent = _Sent(
            np.arange(low, high, dtype=np.int32), firsts[low:high], firsts[low:high] + counts[low:high], ghosts
        )
        for homes, part in _by_block(sent, known.starts, destinations):
            starts = known.starts[homes.start : homes.stop + 1]
            ids = None if routed else known.targets.take(part.ghosts + starts[0])
            bounds = None if len(part.rows) == len(part.ghosts) else np.append(part.firsts, part.ends[-1])
            messages, places = rows_at(log.field("message"), part.rows), part.ghosts if routed else None
            senders = _senders_and_runs(live, topology.ids, log, part.rows)
            if len(homes) == 1:
                yield homes.start, Messages(own, messages, places, ids, *senders, bounds)
            else:
                yield homes, Messages(own, messages, places, ids, *senders, bounds, starts - starts[0])


@cache
def _destinations(blocks: int, shared: tuple[range, ...]) -> list[range]:
    """Returns all blocks in order, each alone unless it is in one of `shared`."""
    together = {block: some for some in shared for block in some}
    return list(dict.fromkeys(together.get(block, range(block, block + 1)) for block in range(blocks)))


def shared_out(first: int, some: Messages) -> Iterator[tuple[int, Messages]]:
    """Splits messages of `Mailbox.for_worker` among their blocks, of which `first` is the first."""
    assert some.route_starts is not None and some.positions is not None
    homes = some.route_starts.searchsorted(some.positions, "right") - 1
    for home, chosen, piece in some.split(groups(homes, len(some.route_starts) - 1)):
        yield first + home, replace(piece, positions=some.positions.take(chosen) - np.int32(some.route_starts[home]))


class _Sent(NamedTuple):
    """Some rows of a log. Row rows[i] goes to the ghosts[firsts[i] : ends[i]]."""

    rows: Array
    firsts: Array
    ends: Array
    ghosts: Array


def _by_block(sent: _Sent, starts: Array, blocks: Sequence[range]) -> Iterator[tuple[range, _Sent]]:
    """Splits messages among some consecutive ranges of blocks, by halving their list until one is left.

    Unlike a counting sort, a pass keeps its counters in registers. Ghosts are counted from the first of `blocks`.
    """
    total, middle = int((sent.ends - sent.firsts).sum()), (len(blocks) + 1) // 2
    ghosts, rows = np.empty((2, total + 1), np.int32), np.empty((2, len(sent.rows) + 1), np.int32)
    bounds, counts = np.zeros((2, len(sent.rows) + 2), np.int32), np.empty(2, np.int64)
    _halve(*sent, starts[blocks[middle - 1].stop] - starts[blocks[0].start], *ghosts, *rows, *bounds, counts)
    for side, half in enumerate([blocks[:middle], blocks[middle:]]):
        if count := counts[side]:
            ends = bounds[side, 1 : count + 1]
            part = _Sent(rows[side, :count], bounds[side, :count], ends, ghosts[side, : ends[-1]])
            yield from [(half[0], part)] if len(half) == 1 else _by_block(part, starts, half)


@Kernel
def _halve(
    rows: Any,
    firsts: Any,
    ends: Any,
    ghosts: Any,
    middle: int,
    low_ghosts: Any,
    high_ghosts: Any,
    low_rows: Any,
    high_rows: Any,
    low_bounds: Any,
    high_bounds: Any,
    counts: Any,
) -> None:
    """Splits messages at the ghost `middle`. It has no branch: it writes to both halves, and advances in one."""
    low = high = low_count = high_count = 0
    for at in indices(len(rows)):
        low_before, high_before = low, high
        for edge in indices(ends[at], firsts[at]):
            ghost = ghosts[edge]
            low_ghosts[low], high_ghosts[high] = ghost, ghost - middle
            low, high = plus(low, int(ghost < middle)), plus(high, int(ghost >= middle))
        low_rows[low_count] = high_rows[high_count] = rows[at]
        low_bounds[low_count + 1], high_bounds[high_count + 1] = low, high
        low_count, high_count = plus(low_count, int(low > low_before)), plus(high_count, int(high > high_before))
    counts[0], counts[1] = low_count, high_count


def hub_broadcast(live: LiveBlock, work: Work, effects: Effects) -> tuple[HubBroadcast | None, int]:
    """Returns what split hubs have sent to all their neighbours, and how many messages that stands for."""
    log, mirrors, away = effects.logs.get("hub_broadcasts"), live.block.mirrors, work.topology.away
    if log is None or mirrors is None or away is None:
        return None, 0
    senders = log.field("sender").to_numpy()
    hubs = locate(mirrors.ids, work.topology.ids.take(senders)).astype(np.int32)
    return HubBroadcast(hubs, log.field("message")), int(away[senders].sum())


def _requests(live: LiveBlock, topology: Topology, kind: str, log: pa.StructArray) -> Iterator[tuple[int, Requests]]:
    for home, rows in groups(live.placement.of(log.field("id")), live.placement.blocks):
        part = log.take(rows)
        yield home, Requests(kind, topology.ids.take(part.field("sender")), part)


def is_routed(live: LiveBlock) -> bool:
    """Whether messages can go by routes. Other blocks know only the routes of the loaded topology."""
    return not (live.rebuilt or live.state.edits)


def _senders_and_runs(
    live: LiveBlock, ids: pa.Array, log: pa.StructArray, rows: Array
) -> tuple[pa.Array | None, Array | None]:
    if live.spec.combines_at_receiver:
        return None, None
    senders, bounds = runs_in(log.field("sender").to_numpy()[rows])
    return ids.take(senders), np.diff(bounds)
