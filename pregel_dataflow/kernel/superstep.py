"""One stage on one block. Every runner calls `Job.run`, and only moves what it yields."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.block import Block, Topology
from pregel_dataflow.blocks.build import DRIVER, Addressed, only
from pregel_dataflow.blocks.ids import Array, Placement, concat, offsets_of
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel import messaging, resolver
from pregel_dataflow.kernel.columns import convert, replace_at, rows_at
from pregel_dataflow.kernel.executor import Effects, Executor, Notes, Work
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.output import Final
from pregel_dataflow.kernel.records import Messages, Report, Requests, Stage, State
from pregel_dataflow.model import objects
from pregel_dataflow.model.guesses import recast
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import FLOAT, INT, nullable

MAX_TRACED_EDGES = 400
_MOST_ROUNDS = 10_000
"""A monotone program that never settles must still reach the barrier, where the master and the cap apply."""


@dataclass(frozen=True)
class Job:
    """What stays the same in all stages of a run."""

    spec: Spec
    placement: Placement
    executor: Executor
    traced_supersteps: float = 0

    def run(self, stage: Stage, block: Block, records: Sequence[Any]) -> Addressed:
        """Takes the records that the last stage addressed to this block, in order of their senders.

        Yields records for blocks, and a `Report` for the driver. A program's error is part of the report:
        it would only happen again if the task failed and was retried.
        """
        started = time.perf_counter()
        objects.introduce(self.spec.classes)  # a worker may have served another version of them since
        task = _Task(self, stage, block, records)
        before = task.live.state
        try:
            outgoing = list(getattr(task, stage.phase)())
        except PregelError as error:
            outgoing, task.facts["error"] = [], error
        yield from outgoing
        live = task.live
        yield (
            DRIVER,
            Report(
                block.index,
                task.found,
                vertices=len(live.ids),
                edges=live.structure.num_out_edges,
                active=int(np.count_nonzero(live.state.active)),
                mailed=sum(len(record.messages) for _, record in outgoing if isinstance(record, Messages)),
                requests=sum(len(record.rows) for _, record in outgoing if isinstance(record, Requests)),
                edges_changed=live.state.topology is not before.topology
                or live.state.edge_values is not before.edge_values,
                seconds=time.perf_counter() - started,
                **dataclasses.asdict(task.notes),
                **dict[str, Any](task.facts, **task.counts),
            ),
        )


class _Task:
    """Has a method for each phase."""

    def __init__(self, job: Job, stage: Stage, block: Block, records: Sequence[Any]) -> None:
        self.job, self.spec, self.stage, self.index = job, job.spec, stage, block.index
        self.inbox, self.requests = only(Messages, records), only(Requests, records)
        self.notes = Notes()
        self.facts: dict[str, Any] = {}
        self.counts: Counter[str] = Counter()
        self.partials: dict[str, list[pa.Array]] = defaultdict(list)
        states = only(State, records)
        self.inputs = None if states else block.input_values
        place = job.spec, job.placement, block
        self.live = LiveBlock(*place, states[0]) if states else LiveBlock.unstarted(*place)
        self.found = {
            "states of blocks": len(states),
            "vertices": len(self.live.ids),
            "edges": self.live.structure.num_out_edges,
            "messages": sum(len(each.messages) for each in self.inbox),
            "requests": sum(len(each.rows) for each in self.requests),
        }

    def compute(self) -> Addressed:
        stage, inbox = self.stage, self.inbox
        for round in range(self._extra_rounds()):
            outgoing, inbox = self._round(stage, inbox, round), []
            for address, record in outgoing:
                if address == self.index and isinstance(record, Messages):
                    inbox.append(record)
                else:
                    yield address, record
            if not inbox:
                break
            stage = dataclasses.replace(stage, superstep=max(stage.superstep, 1))
        else:
            yield from self._round(stage, inbox, self._extra_rounds())
        self.facts["aggregates"] = {name: concat(partials) for name, partials in self.partials.items()}
        yield self.index, self.live.state

    def resolve(self) -> Addressed:
        if self.requests:
            self.live = resolver.apply_requests(self.live, self.requests, self.stage.superstep)
        for record in (self.live.state, *self.inbox):
            yield self.index, record

    def finish(self) -> Addressed:
        live = self._initialize()
        yield self.index, Final(live.ids, live.state)

    def _extra_rounds(self) -> int:
        """Under a hash few messages stay in their block, and a single block gains nothing."""
        placement = self.job.placement
        local_work_pays = self.spec.program.monotone and placement.partitioner and placement.blocks > 1
        return min(len(self.live.ids), _MOST_ROUNDS) if local_work_pays else 0

    def _round(self, stage: Stage, inbox: Sequence[Messages], round: int) -> Addressed:
        """Deliver the mail, and run each vertex that is active or has some."""
        executor, known = self.job.executor, len(self.live.ids)
        self.live, receivers = messaging.find_receivers(self.live, inbox, stage.superstep)
        self.counts["created"] += len(self.live.ids) - known
        live = self._initialize()
        vertices, bounds, messages = messaging.deliver(live, inbox, receivers, executor, self.notes)
        values = rows_at(live.state.values, vertices)
        # Superstep 0's extra rounds go by the next one's number, and must not share its random numbers.
        round = round if stage.superstep == self.stage.superstep else -round
        work = Work(stage, live.topology, vertices, values, bounds, messages, self.notes, round)
        if len(vertices):
            effects = executor.compute(work)
            yield from messaging.post(live, effects, executor, self.notes)
            yield from messaging.post_requests(live, effects)
            self.live = resolver.apply_own_edits(self._after(work, effects), vertices, effects)
            self.counts.update(ran=len(vertices), sent=effects.sent)
            for name, partial in effects.aggregates.items():
                self.partials[name].append(partial)
        if self.stage.superstep < self.job.traced_supersteps:
            self.facts["trace"] = _trace(self.live, work)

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
            work = Work(self.stage, self.live.topology, vertices, inputs, bounds, nothing, self.notes)
            return self.job.executor.initialize(work)
        if self.inputs is not None and spec.graph.vertex:
            return convert(self.inputs, spec.graph.vertex, spec.value, lambda row: f"vertex {ids[row].as_py()!r}")
        if spec.value in (INT, FLOAT):
            return pa.array(np.zeros(len(ids), spec.value.stored.to_pandas_dtype()))
        return spec.value.to_arrow([spec.value.zero(id) for id in ids.to_pylist()])

    def _after(self, work: Work, effects: Effects) -> LiveBlock:
        state, active = self.live.state, ~effects.halted
        if len(active) < len(state.active):
            active = np.zeros_like(state.active)
            active[work.vertices] = ~effects.halted
        emitted = effects.logs.get("emitted")
        return self.live.updated(
            values=replace_at(state.values, work.vertices, effects.values),
            active=active,
            edge_values=state.edge_values if effects.edge_values is None else effects.edge_values,
            emitted=state.emitted if emitted is None else (concat([*state.emitted, emitted.field("row")]),),
        )


def _trace(live: LiveBlock, work: Work) -> pa.RecordBatch:
    """Each vertex after the superstep, with what it received: null if it did not run."""
    received = pa.LargeListArray.from_arrays(work.bounds, work.messages)
    rows = pc.index_in(live.ids, work.topology.ids.take(work.vertices))
    columns = [live.ids, live.state.values, pa.array(~live.state.active), received.take(rows)]
    targets = _out_targets(live.structure) if work.stage.num_edges <= MAX_TRACED_EDGES else pa.nulls(len(rows))
    return pa.RecordBatch.from_arrays([*columns, targets], ["id", "value", "halted", "received", "targets"])


def _out_targets(topology: Topology) -> pa.Array:
    out = np.ones(len(topology.slots), bool) if topology.incoming is None else ~topology.incoming
    offsets = offsets_of(out)[topology.offsets]
    return pa.LargeListArray.from_arrays(offsets, topology.targets.take(topology.slots[out]))
