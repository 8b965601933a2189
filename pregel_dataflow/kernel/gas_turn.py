"""One block's part in the stages of a `GasProgram`: what it hands to `gas.py`, and what it makes of the outcome."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.block import Block, Topology
from pregel_dataflow.blocks.build import Addressed
from pregel_dataflow.blocks.ids import Array, distinct, is_thin, offsets_of, ranges, stable_order
from pregel_dataflow.kernel import messaging, mirroring
from pregel_dataflow.kernel.agenda import arrays_of_agenda
from pregel_dataflow.kernel.columns import replace_at, rows_at
from pregel_dataflow.kernel.executor import Effects, Work
from pregel_dataflow.kernel.gas import APPLY, GATHER, SCATTER
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.records import Copies, Signals
from pregel_dataflow.kernel.turn import Turn, trace

_NONE = np.zeros(0, np.int64)


class GasTurn(Turn):
    def start(self) -> Addressed:
        yield from mirroring.announced(self._initialize())
        yield self.index, self.live.state

    def gather(self) -> Addressed:
        """At the mirrors of the hubs that are about to run."""
        live, hubs = self._informed(), mirroring.signalled_hubs(self.records)
        if len(hubs) and self._gas.gathers:
            mirrors, values, near = self._of_mirrors(self._copies)
            work = self._work(mirrors.topology, hubs, values.take(hubs), near | {"phase": GATHER})
            self.outboxes += messaging.outboxes(live, work, self.job.executor.compute(work), self.job.executor)
        yield self.index, live.state

    def compute(self) -> Addressed:
        live, inbox = self._informed(), messaging.inbox_of(self.live.block, self.records)
        receivers = messaging.find_receivers(live, inbox, self.stage.superstep)[1]
        awake, bounds, messages = messaging.deliver(live, inbox, receivers, self.job.executor, self.notes)
        vertices, values, near = awake, live.state.values, self._near(self._copies) | {"phase": APPLY}
        near["by_slot"] = not self._gas.at_once and 2 * len(awake) > len(values)
        if self._gas.at_once and len(awake):
            counts = np.zeros(len(values), np.int64)
            counts[awake] = np.diff(bounds)
            vertices, bounds = np.arange(len(values)), offsets_of(counts)
            # Hubs go first, since what their mirrors have gathered does not last.
            priorities = mirroring.with_awake(live, live.block.own_hubs, np.inf).state.priorities
            near |= arrays_of_agenda(len(values), awake, priorities) | _arrays_of_sweep(live.block)
        work = replace(
            self._work(live.topology, vertices, rows_at(values, vertices), near), bounds=bounds, messages=messages
        )
        if len(vertices):
            effects = self.job.executor.compute(work)
            self.live = self._with_edges(self._after(vertices, work, effects), effects)
            self.facts |= {"ran": len(vertices), "aggregates": effects.aggregates}
            if self._gas.at_once:
                turned, updates, priorities = _turns(effects)
                vertices, self.facts["ran"] = turned[updates > 0], int(updates.sum())
                left, self.live = ~effects.halted[turned], self.live.updated(awake=_NONE, priorities=None)
                self.live = mirroring.with_awake(self.live, turned[left], priorities[left])
            previous = rows_at(values, vertices) if self._gas.at_once else work.values
            self.live = self.live.updated(values=self.live.state.values, applied=(vertices, previous))
            news = list(mirroring.published(self.live, vertices))
            self.facts["sent"] = messaging.count([record for _, record in news])
            yield from news
        if self.stage.superstep < self.job.traced_supersteps:
            self.facts["trace"] = trace(self.live, work.only(work.vertices.searchsorted(vertices)))
        yield self.index, self.live.state

    def scatter(self) -> Addressed:
        live, old, state = self.live, self._copies, self.live.state
        copies, changed = mirroring.updated(live, old, self.records)
        applied, previous = state.applied or (_NONE, state.values[:0])
        own: dict[str, Any] = {}
        if self._gas.twice or live.block.mirrors:
            own = {"changed": np.zeros(len(live.ids), bool), "previous": replace_at(state.values, applied, previous)}
            own["changed"][applied] = True
        near = self._near(copies) | {"phase": SCATTER, "changed": changed, "previous": old.values}
        near |= {f"own_{name}": each for name, each in own.items()}
        vertices = _reached(live.block.topology, changed, applied if self._gas.twice else _NONE)
        if self._gas.scatters and len(vertices):
            effects = self.job.executor.compute(
                self._work(live.topology, vertices, rows_at(state.values, vertices), near)
            )
            signalled = vertices[~effects.halted]
            live = mirroring.with_awake(self._with_edges(live, effects), signalled, _turns(effects)[2])
        if (
            self._gas.scatters
            and live.block.mirrors
            and len(hubs := _reached(live.block.mirrors, own["changed"], _NONE))
        ):
            mirrors, values, near = self._of_mirrors(copies)
            work = self._work(mirrors.topology, hubs, values.take(hubs), near | own | {"phase": SCATTER})
            if len(hubs := hubs[~self.job.executor.compute(work).halted]):
                signals = Signals(hubs)
                yield from ((block, signals) for block in range(self.job.placement.blocks))
        self.live = live.updated(copies=copies, applied=None)
        yield self.index, self.live.state

    @property
    def _gas(self) -> Any:
        return self.spec.gas

    @property
    def _copies(self) -> Copies:
        return mirroring.copies_of(self.live, self.records)

    def _informed(self) -> LiveBlock:
        self.live = mirroring.woken(self.live.updated(copies=self._copies), self.records)
        return self.live

    def _near(self, copies: Copies) -> dict[str, Any]:
        block = self.live.block
        near = {"values": copies.values, "degrees": copies.degrees, "identity": self.spec.identity}
        near["own_degrees"] = block.remember("degrees", block.topology.degrees)
        return near | ({"rows": block.remember("rows", partial(_rows_of_slots, block))} if self._gas.at_once else {})

    def _of_mirrors(self, copies: Copies) -> tuple[LiveBlock, pa.Array, dict[str, Any]]:
        """For them, the block's own vertices are the other ends."""
        block, first = self.live.block, len(self.live.block.topology.targets)
        near = {"values": self.live.state.values, "degrees": self._near(copies)["own_degrees"]}
        near |= {"own_degrees": copies.degrees[first:], "rows": partial(np.full, len(self.live.ids), -1)}
        mirrors = LiveBlock.unstarted(self.spec, self.job.placement, block.of_mirrors())
        return mirrors, copies.values[first:], near | {"identity": self.spec.identity}

    def _work(self, topology: Topology, vertices: Array, values: pa.Array, near: dict[str, Any]) -> Work:
        bounds, nothing = np.zeros(len(vertices) + 1, np.int64), self.spec.message.to_arrow([])
        return Work(self.stage, topology, vertices, values, bounds, nothing, self.notes, 0, self.watched, near)

    def _with_edges(self, live: LiveBlock, effects: Effects) -> LiveBlock:
        if (written := effects.logs.get("edge_values")) is None:
            return live
        places = written.field("position").to_numpy()
        return live.updated(edge_values=replace_at(live.topology.filled_values(), places, written.field("value")))


def _turns(effects: Effects) -> tuple[Array, Array, Array]:
    """Some vertices, how often each has run, and the priority of its signal."""
    if (log := effects.logs.get("turns")) is None:
        return _NONE, _NONE, np.zeros(0)
    return log.field("sender").to_numpy(), log.field("updates").to_numpy(), log.field("priority").to_numpy()


def _by_slot(topology: Topology) -> tuple[Array, Array]:
    """The bounds of each slot's edges among all, and the vertex that holds each."""
    holders = topology.sources()[stable_order(topology.slots)]
    return offsets_of(np.bincount(topology.slots, minlength=len(topology.targets))), holders


def _reached(topology: Topology, changed: Array, also: Array) -> Array:
    """Those that have an edge to a changed slot, or all if there are many."""
    changed = changed[: len(topology.targets)]
    if not (count := int(np.count_nonzero(changed))):
        return also
    if not is_thin(count, len(changed)):
        return np.arange(len(topology.ids))
    (starts, holders), slots = topology.remember("by slot", partial(_by_slot, topology)), np.flatnonzero(changed)
    return distinct(np.concatenate([also, holders[ranges(starts[slots], starts[slots + 1] - starts[slots])]]))


def _rows_of_slots(block: Block) -> Array:
    """The vertex that each slot leads to, or -1 if that is in another block."""
    rows, starts = np.full(len(block.topology.targets), -1), block.topology.target_starts
    rows[starts[block.index] : starts[block.index + 1]] = block.route_from(range(block.index, block.index + 1))
    return rows


def _arrays_of_sweep(block: Block) -> dict[str, Any]:
    topology = block.topology

    def watchers() -> dict[str, Array]:
        """For each vertex, the edges of this block that lead to it."""
        rows = _rows_of_slots(block)[topology.slots]
        places = np.flatnonzero(rows >= 0)
        starts, places = (
            offsets_of(np.bincount(rows[places], minlength=len(topology.ids))),
            places[stable_order(rows[places])],
        )
        return {"starts": starts, "places": places, "holders": topology.sources()[places].astype(np.int64)}

    fresh = {
        "updates": partial(np.zeros, len(topology.ids), np.int64),
        "written": partial(np.zeros, len(topology.slots), bool),
    }
    return block.remember("watchers", watchers) | fresh
