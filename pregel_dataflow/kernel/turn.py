"""One block's part in a stage."""

from __future__ import annotations

import dataclasses
import operator
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.block import Block, Topology
from pregel_dataflow.blocks.build import Addressed, only
from pregel_dataflow.blocks.ids import Array, Placement, concat, offsets_of
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel import messaging, resolver
from pregel_dataflow.kernel.columns import convert, replace_at, rows_at
from pregel_dataflow.kernel.combining import Outbox
from pregel_dataflow.kernel.executor import Effects, Executor, Notes, Work
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.output import Final
from pregel_dataflow.kernel.records import Combined, Fans, Messages, NeedsEdges, Report, Requests, Stage, State
from pregel_dataflow.model.guesses import recast
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import REQUESTS, Spec
from pregel_dataflow.model.types import FLOAT, INT, nullable

MAX_TRACED_EDGES = 400
_MOST_ROUNDS = 10_000
"""A monotone program that never settles must still reach the barrier, where the master and the cap apply."""


@dataclass(frozen=True)
class Setting:
    """What stays the same in all stages of a run."""

    spec: Spec
    placement: Placement
    executor: Executor
    traced_supersteps: float = 0


class Turn:
    """Has a method for each phase."""

    def __init__(self, job: Setting, stage: Stage, block: Block, records: Sequence[Any]) -> None:
        self.job, self.spec, self.stage, self.index = job, job.spec, stage, block.index
        self.records, self.requests = records, only(Requests, records)
        self.fans: list[Fans] = []
        self.outboxes: list[Outbox] = []
        self.notes, self.watched = Notes(), True
        self.facts: dict[str, Any] = dict.fromkeys(("created", "ran", "sent", "posted", "requests"), 0)
        self.partials: dict[str, list[pa.Array]] = defaultdict(list)
        states = only(State, records)
        self.inputs = None if states else block.input_values
        place = job.spec, job.placement, block
        self.live = LiveBlock(*place, states[0]) if states else LiveBlock.unstarted(*place)
        self.found = {
            "states of blocks": len(states),
            "vertices": len(self.live.ids),
            "edges": self.live.num_edges,
            "messages": messaging.count(records),
            "requests": sum(len(each.rows) for each in self.requests),
        }

    def has_work(self) -> bool:
        awake = self.live.state.awake
        return bool(self.found["messages"] or awake is None or len(awake) or only(Messages, self.records))

    def take(self) -> list[tuple[int, Any]]:
        started, before, facts = time.perf_counter(), self.live.state, self.facts
        try:
            outgoing = list(getattr(self, self.stage.phase)())
        except PregelError as error:
            facts["error"] = error
        if self.live.block.mirrors and self.notes.read_edges:
            facts["error"] = NeedsEdges()
        if "error" in facts:
            outgoing, self.outboxes, self.fans = [], [], []
        after, records = self.live.state, [record for _, record in outgoing]
        facts["posted"] = messaging.count(records) + messaging.count(self.fans) * self.job.placement.blocks
        facts["posted"] += sum(len(x.cells.messages) for x in self.outboxes)
        facts["requests"] = sum(len(x.rows) for x in only(Requests, records))
        changes = (None,) * len(after.changes) if self.stage.phase == "finish" else before.changes
        facts["edges_changed"] = not all(map(operator.is_, after.changes, changes))
        facts["seconds"] = time.perf_counter() - started
        return outgoing

    def report(self) -> Report:
        live, awake = self.live, self.live.state.awake
        active = len(live.ids if awake is None else awake)
        return Report(self.index, self.found, len(live.ids), live.num_edges, active, **vars(self.notes), **self.facts)

    def compute(self) -> Addressed:
        stage, inbox, extra = self.stage, messaging.inbox_of(self.live.block, self.records), self._extra_rounds()
        for round in range(extra + 1):
            known, stays = len(self.outboxes), round < extra
            outgoing, inbox = list(self._round(stage, inbox, round)), []
            for at in range(known, len(self.outboxes)) if stays else ():
                own, self.outboxes[at] = self.outboxes[at].apart(self.index)
                outgoing += own.posted()
            for address, record in outgoing:
                if stays and address == self.index and isinstance(record, Messages):
                    inbox.append(record)
                else:
                    yield address, record
            if not inbox:
                break
            stage = dataclasses.replace(stage, superstep=max(stage.superstep, 1))
        self.outboxes = [outbox for outbox in self.outboxes if len(outbox.cells.messages)]
        self.facts["aggregates"] = {name: concat(partials) for name, partials in self.partials.items()}
        yield self.index, self.live.state

    def resolve(self) -> Addressed:
        if self.requests:
            self.live = resolver.apply_requests(self.live, self.requests, self.stage.superstep)
        for record in (self.live.state, *(x for x in self.records if isinstance(x, Messages | Combined))):
            yield self.index, record

    def finish(self) -> Addressed:
        live = self._initialize()
        yield (
            self.index,
            Final(live.ids, live.updated(values=live.state.values, awake=None, copies=None, priorities=None).state),
        )

    def _extra_rounds(self) -> int:
        """Under a hash few messages stay in their block, and a single block gains nothing."""
        placement = self.job.placement
        local_work_pays = self.spec.at_once or (
            self.spec.program.monotone and placement.partitioner and placement.blocks > 1
        )
        return min(len(self.live.ids), _MOST_ROUNDS) if local_work_pays else 0

    def _round(self, stage: Stage, inbox: Sequence[Messages], round: int) -> Addressed:
        """Deliver the messages, and run each vertex that is active or has some."""
        executor, known, traced = (
            self.job.executor,
            len(self.live.ids),
            self.stage.superstep < self.job.traced_supersteps,
        )
        if not (traced or inbox or self.has_work()):
            return
        self.live, receivers = messaging.find_receivers(self.live, inbox, stage.superstep)
        self.facts["created"] += len(self.live.ids) - known
        live = self._initialize()
        vertices, bounds, messages = messaging.deliver(live, inbox, receivers, executor, self.notes)
        # Superstep 0's extra rounds go by the next one's number, and must not share its random numbers.
        round = round if stage.superstep == self.stage.superstep else -round
        live, topology, places = live.prepared(vertices)
        self.live = live
        work = Work(
            stage,
            topology,
            places,
            live.state.column.take(vertices),
            bounds,
            messages,
            self.notes,
            round,
            self.watched,
            block=live.block if messaging.is_routed(live) else None,
        )
        if len(vertices):
            effects = executor.compute(work)
            if self.spec.combines_at_sender:
                self.outboxes += messaging.outboxes(live, work, effects, executor)
            else:
                yield from messaging.post(live, work, effects)
            if fanned := messaging.fans(live, work, effects):
                self.fans.append(fanned[0])
                self.facts["sent"] += fanned[1]
            self.notes.read_edges |= not effects.logs.keys().isdisjoint(REQUESTS)
            yield from messaging.post_requests(live, work, effects)
            self.live = resolver.apply_own_edits(self._after(vertices, work, effects), work, vertices, effects)
            self.facts["ran"] += len(vertices)
            self.facts["sent"] += effects.sent
            for name, partial in effects.aggregates.items():
                self.partials[name].append(partial)
        if traced:
            self.facts["trace"] = trace(self.live, work)

    def _initialize(self) -> LiveBlock:
        state = self.live.state
        if state.fresh is not None:
            vertices = np.flatnonzero(state.fresh)
            values = replace_at(state.values, vertices, self._initial_values(vertices))
            self.live = self.live.updated(values=values, fresh=None)
        return self.live

    def _initial_values(self, vertices: Array) -> pa.Array:
        spec, ids = self.spec, rows_at(self.live.ids, vertices)
        if overrides(spec.program, "initial_value") and len(vertices):
            inputs = pa.nulls(len(ids), spec.input.stored)
            if self.inputs is not None and spec.graph.vertex:
                inputs = recast(self.inputs, nullable(spec.graph.vertex), spec.input)
            bounds, nothing = np.zeros(len(ids) + 1, np.int64), spec.message.to_arrow([])
            self.live, topology, places = self.live.prepared(vertices)
            work = Work(self.stage, topology, places, inputs, bounds, nothing, self.notes, 0, self.watched)
            return self.job.executor.initialize(work)
        if self.inputs is not None and spec.graph.vertex:
            return convert(self.inputs, spec.graph.vertex, spec.value, lambda row: f"vertex {spec.id.at(ids, row)!r}")
        if spec.value in (INT, FLOAT):
            return pa.array(np.zeros(len(ids), spec.value.stored.to_pandas_dtype()))
        if spec.value.zero(0) is None:
            return spec.value.to_arrow([None]).take(np.zeros(len(ids), np.int8))
        return spec.value.to_arrow([spec.value.zero(id) for id in spec.id.to_python(ids)])

    def _after(self, vertices: Array, work: Work, effects: Effects) -> LiveBlock:
        state, emitted = self.live.state, list(self.live.state.emitted)
        if (rows := effects.logs.get("emitted")) is not None:
            emitted.append(rows.field("row"))
            while len(emitted) > 1 and len(emitted[-2]) < 2 * len(emitted[-1]):  # so each row is copied seldom
                emitted[-2:] = [concat(emitted[-2:])]
        everyone = len(vertices) == len(self.live.ids) and not effects.halted.any()
        return self.live.updated(
            column=state.column if effects.values is work.values else state.column.put(vertices, effects.values),
            awake=None if everyone else vertices[~effects.halted],
            emitted=tuple(emitted),
        )


def trace(live: LiveBlock, work: Work) -> pa.RecordBatch:
    """Each vertex after the superstep, with what it received: null if it did not run."""
    received = pa.LargeListArray.from_arrays(work.bounds, work.messages)
    rows = pc.index_in(live.ids, work.topology.ids.take(work.vertices))
    columns = [live.ids, live.state.values, pa.array(~live.state.active), received.take(rows)]
    shown = work.stage.num_edges <= MAX_TRACED_EDGES and not live.block.mirrors
    targets = _out_targets(live.topology) if shown else pa.nulls(len(rows))
    return pa.RecordBatch.from_arrays([*columns, targets], ["id", "value", "halted", "received", "targets"])


def _out_targets(topology: Topology) -> pa.Array:
    out = np.ones(len(topology.slots), bool) if topology.incoming is None else ~topology.incoming
    offsets = offsets_of(out)[topology.offsets]
    return pa.LargeListArray.from_arrays(offsets, topology.targets.take(topology.slots[out]))
