"""Keeps up what each block knows of the vertices that its edges lead to, for a `GasProgram`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.block import Block
from pregel_dataflow.blocks.build import only
from pregel_dataflow.blocks.conservation import BROKEN
from pregel_dataflow.blocks.ids import Array, concat, distinct, locate, stable_order
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.columns import replace_at
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.records import Copies, News, Signals


def mirrors_of_own(block: Block) -> Array:
    """The place of each of the block's hubs among all."""
    hubs = block.topology.ids.take(block.own_hubs)
    return locate(block.mirrors.ids, hubs) if block.mirrors else block.own_hubs


def announced(live: LiveBlock) -> Iterator[tuple[int, News]]:
    """All that the others need to make their copies."""
    block, values, degrees = live.block, live.state.values, live.block.topology.degrees()
    for other, (low, high) in enumerate(pairwise(block.route_starts.tolist())):
        if low < high:
            route = block.routes[low:high]
            yield other, News(block.index, values.take(route), None, degrees[route])
    if len(hubs := block.own_hubs):
        news = News(None, values.take(hubs), mirrors_of_own(block), degrees[hubs], live.state.active[hubs])
        yield from ((other, news) for other in range(live.placement.blocks))


def published(live: LiveBlock, vertices: Array) -> Iterator[tuple[int, News]]:
    """The values of these vertices. If they are most, it is quicker to send all."""
    block, values, starts = live.block, live.state.values, live.block.route_starts
    marks = np.zeros(len(values), bool)
    marks[vertices] = True
    changed = marks.take(block.routes)
    places = None if 3 * len(vertices) > 2 * len(values) else np.flatnonzero(changed)
    news = values.take(block.routes if places is None else block.routes[places])
    for other, (low, high) in enumerate(pairwise((starts if places is None else places.searchsorted(starts)).tolist())):
        if low < high and places is None:
            yield other, News(block.index, news[low:high], changed=changed[low:high])
        elif low < high and places is not None:
            yield other, News(block.index, news[low:high], (places[low:high] - starts[other]).astype(np.int32))
    if (changed := marks[block.own_hubs]).any():
        of_hubs = News(None, values.take(block.own_hubs[changed]), mirrors_of_own(block)[changed])
        yield from ((other, of_hubs) for other in range(live.placement.blocks))


def copies_of(live: LiveBlock, records: Sequence[Any]) -> Copies:
    if live.state.copies:
        return live.state.copies
    block, news = live.block, only(News, records)
    places, order = _places(block, news)
    if not np.array_equal(
        places, np.arange(len(block.topology.targets) + len(block.mirrors.ids if block.mirrors else ()))
    ):
        raise PregelError(f"{BROKEN}: a block has not heard once from each vertex that its edges lead to")
    degrees = np.concatenate([places[:0], *(each.degrees for each in news if each.degrees is not None)])
    return Copies(_values(live, news, order), degrees if order is None else degrees[order])


def updated(live: LiveBlock, copies: Copies, records: Sequence[Any]) -> tuple[Copies, Array]:
    """Also which have changed."""
    news = only(News, records)
    flags = [np.ones(len(each.values), bool) if each.changed is None else each.changed for each in news]
    values, changed = _values(live, news, None), np.concatenate([np.zeros(0, bool), *flags])
    if len(values) == len(copies.values) and not live.block.mirrors:
        return Copies(values, copies.degrees), changed
    (places, order), marks = _places(live.block, news), np.zeros(len(copies.values), bool)
    marks[places] = changed if order is None else changed[order]
    return Copies(
        replace_at(copies.values, places, values if order is None else values.take(order)), copies.degrees
    ), marks


def _places(block: Block, news: Sequence[News]) -> tuple[Array, Array | None]:
    """Rising, and the order of the values that goes with that."""
    starts, parts = block.topology.target_starts, [np.zeros(0, np.int64)]
    for each in news:
        first = starts[-1 if each.source is None else each.source]
        parts.append(first + (np.arange(len(each.values)) if each.slots is None else each.slots.astype(np.int64)))
    places = np.concatenate(parts)
    return (places[order := stable_order(places)], order) if block.mirrors else (places, None)


def _values(live: LiveBlock, news: Sequence[News], order: Array | None) -> pa.Array:
    values = concat([each.values for each in news] or [live.state.values[:0]])
    return values if order is None else values.take(order)


def signalled_hubs(records: Sequence[Any]) -> Array:
    parts = [each.hubs for each in only(Signals, records)]
    parts += [x.slots[x.awake] for x in only(News, records) if x.awake is not None and x.slots is not None]
    return distinct(np.concatenate([np.zeros(0, np.int64), *parts]))


def woken(live: LiveBlock, records: Sequence[Any]) -> LiveBlock:
    """With its hubs that mirrors have signalled."""
    if not only(Signals, records):
        return live
    return with_awake(live, live.block.own_hubs[np.isin(mirrors_of_own(live.block), signalled_hubs(records))], -np.inf)


def with_awake(live: LiveBlock, vertices: Array, priorities: Array | float) -> LiveBlock:
    """Takes distinct rising vertices."""
    state, known = live.state, live.state.priorities
    if live.spec.gas and live.spec.gas.has_priority:
        known = np.full(len(live.ids), -np.inf) if known is None else known.copy()
        known[vertices] = np.maximum(known[vertices], priorities)
    if state.awake is None or not len(vertices):
        return live.updated(priorities=known)
    awake = distinct(np.concatenate([state.awake, vertices])) if len(state.awake) else vertices
    return live.updated(awake=awake, priorities=known)
