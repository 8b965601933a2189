"""One stage on one block. Every runner calls `Job.run`, and only moves what it yields."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.block import Block
from pregel_dataflow.graph.build import DRIVER, Addressed, only
from pregel_dataflow.graph.ids import Array, Placement
from pregel_dataflow.kernel import mail, resolver
from pregel_dataflow.kernel.columns import convert, replace_at, rows_at
from pregel_dataflow.kernel.executor import Effects, Executor, Notes, Work
from pregel_dataflow.kernel.output import Final
from pregel_dataflow.kernel.records import Mail, Report, Requests, Stage, State
from pregel_dataflow.kernel.shard import Shard
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import FLOAT, INT


@dataclass(frozen=True)
class Job:
    """What stays the same in all stages of a run."""

    spec: Spec
    placement: Placement
    executor: Executor
    trace: bool = False

    def run(self, stage: Stage, block: Block, records: Sequence[Any]) -> Addressed:
        """Takes the records that the last stage addressed to this block, in order of their senders.

        Yields records for blocks, and a `Report` for the driver. A program's error is part of the report:
        it would only happen again if the task failed and was retried.
        """
        started = time.perf_counter()
        task = _Task(self, stage, block, records)
        try:
            outgoing = list(getattr(task, stage.phase)())
        except PregelError as error:
            outgoing, task.facts["error"] = [], error
        yield from outgoing
        shard = task.shard
        yield (
            DRIVER,
            Report(
                block.index,
                vertices=len(shard.ids),
                edges=shard.structure.num_out_edges,
                active=int(np.count_nonzero(shard.state.active)),
                mailed=sum(len(record.messages) for _, record in outgoing if isinstance(record, Mail)),
                requests=sum(len(record.rows) for _, record in outgoing if isinstance(record, Requests)),
                seconds=time.perf_counter() - started,
                **dataclasses.asdict(task.notes),
                **task.facts,
            ),
        )


class _Task:
    """Has a method for each phase."""

    def __init__(self, job: Job, stage: Stage, block: Block, records: Sequence[Any]) -> None:
        self.job, self.spec, self.stage, self.index = job, job.spec, stage, block.index
        self.inbox, self.requests = only(Mail, records), only(Requests, records)
        self.notes = Notes()
        self.facts: dict[str, Any] = {}
        states = only(State, records)
        self.inputs = None if states else block.input_values
        self.shard = Shard(job.spec, job.placement, block, states[0] if states else self._unstarted(block))

    def compute(self) -> Addressed:
        executor, known = self.job.executor, len(self.shard.ids)
        self.shard, receivers = mail.find_receivers(self.shard, self.inbox, self.stage.superstep)
        self.facts["created"] = len(self.shard.ids) - known
        shard = self._initialize()
        vertices, bounds, messages = mail.deliver(shard, self.inbox, receivers, executor, self.notes)
        values = rows_at(shard.state.values, vertices)
        work = Work(self.stage, shard.topology, vertices, values, bounds, messages, self.notes)
        if len(vertices):
            effects = executor.compute(work)
            yield from mail.post(shard, effects, executor, self.notes)
            yield from mail.post_requests(shard, effects)
            self.shard = resolver.apply_own_edits(self._after(work, effects), vertices, effects)
            self.facts |= {"ran": len(vertices), "sent": effects.sent, "aggregates": effects.aggregates}
        if self.job.trace:
            self.facts["trace"] = _trace(self.shard, work)
        yield self.index, self.shard.state

    def resolve(self) -> Addressed:
        if self.requests:
            self.shard = resolver.apply_requests(self.shard, self.requests, self.stage.superstep)
        for record in (self.shard.state, *self.inbox):
            yield self.index, record

    def finish(self) -> Addressed:
        shard = self._initialize()
        yield self.index, Final(shard.ids, shard.state)

    def _unstarted(self, block: Block) -> State:
        everyone = np.ones(len(block.topology.ids), bool)
        return State(pa.nulls(len(everyone), self.spec.value.stored), active=everyone, fresh=everyone)

    def _initialize(self) -> Shard:
        state = self.shard.state
        if state.fresh is not None:
            vertices = np.flatnonzero(state.fresh)
            values = replace_at(state.values, vertices, self._initial_values(vertices))
            self.shard = self.shard.updated(values=values, fresh=None)
        return self.shard

    def _initial_values(self, vertices: Array) -> pa.Array:
        spec, ids = self.spec, rows_at(self.shard.ids, vertices)
        if overrides(spec.program, "initial_value") and len(vertices):
            inputs = pa.nulls(len(ids), spec.input.stored) if self.inputs is None else self.inputs
            bounds, nothing = np.zeros(len(ids) + 1, np.int64), spec.message.to_arrow([])
            work = Work(self.stage, self.shard.topology, vertices, inputs, bounds, nothing, self.notes)
            return self.job.executor.initialize(work)
        if self.inputs is not None and spec.graph.vertex:
            return convert(self.inputs, spec.graph.vertex, spec.value, lambda row: f"vertex {ids[row].as_py()!r}")
        if spec.value in (INT, FLOAT):
            return pa.array(np.zeros(len(ids), spec.value.stored.to_pandas_dtype()))
        return spec.value.to_arrow([spec.value.zero(id) for id in ids.to_pylist()])

    def _after(self, work: Work, effects: Effects) -> Shard:
        state, active = self.shard.state, ~effects.halted
        if len(active) < len(state.active):
            active = np.zeros_like(state.active)
            active[work.vertices] = ~effects.halted
        emitted = effects.logs.get("emitted")
        return self.shard.updated(
            values=replace_at(state.values, work.vertices, effects.values),
            active=active,
            edge_values=state.edge_values if effects.edge_values is None else effects.edge_values,
            emitted=state.emitted if emitted is None else (*state.emitted, emitted.field("row")),
        )


def _trace(shard: Shard, work: Work) -> pa.RecordBatch:
    """Each vertex after the superstep, with what it received: null if it did not run."""
    received = pa.LargeListArray.from_arrays(work.bounds, work.messages)
    rows = pc.index_in(shard.ids, work.topology.ids.take(work.vertices))
    columns = [shard.ids, shard.state.values, pa.array(~shard.state.active), received.take(rows)]
    return pa.RecordBatch.from_arrays(columns, ["id", "value", "halted", "received"])
