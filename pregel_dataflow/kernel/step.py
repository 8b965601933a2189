"""One stage on one block: deliver its mail, call the program on its vertices, and collect what they send."""

from __future__ import annotations

import dataclasses
import operator
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import PregelError, ProgramError
from pregel_dataflow.kernel import delivering, messaging, receiver_ranges, resolver
from pregel_dataflow.kernel.columns import convert, replace_at, rows_at
from pregel_dataflow.kernel.combining import Outbox
from pregel_dataflow.kernel.executor import Effects, Executor, Notes, Posted, Work
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.mail import HubBroadcast, Inbox, Mail, Mailbox
from pregel_dataflow.kernel.output_buffer import POSTED, SHARED, size_of_copies
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.kernel.state import FinalState, State
from pregel_dataflow.model.guesses import recast
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import REQUESTS, Spec
from pregel_dataflow.model.types import FLOAT, INT, nullable
from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ids import Array, Placement, concat, offsets_of
from pregel_dataflow.storage.memory import MemoryPool

MAX_TRACED_EDGES = 400
_MOST_ROUNDS = 10_000
"""A monotone program that never settles must still reach the barrier, where the master and the cap apply."""


class BlockStep:
    """One stage on one block, with a method for each phase.

    It changes nothing that it is given, so its worker can run a stage again.
    """

    def __init__(
        self, executor: Executor, memory: MemoryPool, stage: Stage, live: LiveBlock, mailbox: Mailbox, traced: bool
    ) -> None:
        self.executor, self.memory, self.stage, self.mailbox, self.traced = executor, memory, stage, mailbox, traced
        self.spec, self.index = live.spec, live.block.index
        self.live = live
        """The block with its newest state."""
        self.spot_checked = True
        self.other_workers: Sequence[range] = ()
        """The blocks of each other worker, if this one knows them."""
        self.notes = Notes()

        self.mail: Mail = defaultdict(Mailbox)
        self.outboxes: list[Outbox] = []
        """Combined messages. The worker merges those of its blocks before it sends them."""
        self.hub_broadcasts: list[HubBroadcast] = []
        self._aggregates: dict[str, list[pa.Array]] = defaultdict(list)

        found = {
            "states of blocks": int(live.has_started),
            "vertices": len(live.ids),
            "edges": live.num_edges,
            "messages": mailbox.message_count,
            "requests": mailbox.request_count,
        }
        self.report = Report(self.index, found)
        self._inputs = None if live.has_started else live.block.input_values

    def has_work(self) -> bool:
        active = self.live.state.active
        return bool(self.report.found["messages"] or self.mailbox.messages or active is None or len(active))

    def run(self) -> None:
        """Runs the stage's phase, and fills in the report."""
        started, before, report = time.perf_counter(), self.live.state, self.report
        try:
            getattr(self, self.stage.phase)()
        except PregelError as error:
            report.error = error
        if self.live.block.mirrors and self.notes.read_edges:
            name = type(self.spec.program).__name__
            report.error = ProgramError(f"{name} uses its edges without naming them. Give the Graph split_hubs=False")
        if report.error:
            self.mail, self.outboxes, self.hub_broadcasts = {}, [], []

        live, state = self.live, self.live.state
        report.vertices, report.edges = len(live.ids), live.num_edges
        report.active = len(live.ids if state.active is None else state.active)
        report.posted = sum(mailbox.message_count for mailbox in self.mail.values())
        report.posted += sum(len(outbox.cells.messages) for outbox in self.outboxes)
        report.posted += sum(len(each.messages) for each in self.hub_broadcasts) * live.placement.blocks
        report.requests = sum(mailbox.request_count for mailbox in self.mail.values())
        earlier = (None,) * len(state.changes) if self.stage.phase == "finish" else before.changes
        report.edges_changed = not all(map(operator.is_, state.changes, earlier))
        report.seconds = (time.perf_counter() - started,)

    @property
    def new_state(self) -> State | FinalState:
        if self.stage.phase != "finish":
            return self.live.state
        return FinalState(self.live.ids, dataclasses.replace(self.live.state, active=None))

    def compute(self) -> None:
        """Runs one round of `compute`. A monotone program gets more, on the messages that stay within the block."""
        stage, inbox = self.stage, delivering.inbox_of(self.live.block, self.mailbox)
        last_round = self._extra_rounds()
        for round in range(last_round + 1):
            earlier_outboxes = len(self.outboxes)
            self._round(stage, inbox, round)
            if round == last_round or not (inbox := self._take_own_messages(earlier_outboxes)):
                break
            stage = dataclasses.replace(stage, superstep=max(stage.superstep, 1))
        self.outboxes = [outbox for outbox in self.outboxes if len(outbox.cells.messages)]
        self.report.aggregates = {name: concat(values) for name, values in self._aggregates.items()}

    def resolve(self) -> None:
        """Applies the mutation requests. The messages that came with them wait for the next superstep."""
        memory, parts = self.memory, self.mailbox.requests
        count = memory.batches_in(sum(part.nbytes for part in parts))
        for _, requests in memory.regrouped(parts, range(count), partial(resolver.by_vertex, memory, count)):
            self.live = resolver.apply_requests(self.live, requests, self.stage.superstep)
        self.mail[self.index] = dataclasses.replace(self.mailbox, requests=[])

    def finish(self) -> None:
        """Gives each vertex that has never run its initial value, and drops what only a later stage would need."""
        live = self._initialize()
        self.live = live.updated(values=live.state.values, ghosts=None, priorities=None)

    def _extra_rounds(self) -> int:
        return min(len(self.live.ids), _MOST_ROUNDS) if has_extra_rounds(self.spec, self.live.placement) else 0

    def _take_own_messages(self, first_outbox: int) -> Inbox:
        """Takes the messages for this block out of its mail, and out of the outboxes from that index on."""
        own = self.mail[self.index]
        messages, own.messages = own.messages, []
        for at in range(first_outbox, len(self.outboxes)):
            inner, self.outboxes[at] = self.outboxes[at].apart(self.index)
            messages += (some for _, some in inner.posted())
        return messages

    def _round(self, stage: Stage, inbox: Inbox, round: int) -> None:
        """Delivers the messages, and runs each vertex that is active or has some."""
        if not (self.traced or inbox or self.has_work()):
            return
        known_vertices = len(self.live.ids)
        if receiver_ranges.are_needed(self.live, inbox, self.memory) and not self.traced:
            ranges = receiver_ranges.ReceiverRanges(self.live, inbox, stage.superstep, self.memory)
            self.live, compute = ranges.live, partial(ranges.compute, self.executor)
            delivery = delivering.without_messages(self._initialize(), ranges.vertices)
        else:
            loaded, compute = [part.load() for part in inbox], partial(self.executor.compute)
            self.live, receivers = delivering.find_receivers(self.live, loaded, stage.superstep)
            delivery = delivering.deliver(self._initialize(), loaded, receivers, self.executor, self.notes)
            del loaded, receivers  # the delivery has all that the vertices need
        self.report.created += len(self.live.ids) - known_vertices
        vertices = delivery.vertices
        self.live, topology, places = self.live.prepared(vertices)
        work = Work(
            stage,
            topology,
            places,
            self.live.state.column.take(vertices),
            delivery.bounds,
            delivery.messages,
            self.notes,
            # The extra rounds of superstep 0 are numbered as superstep 1, but must not share its random numbers.
            round if stage.superstep == self.stage.superstep else -round,
            self.spot_checked,
            block=self.live.block if messaging.is_routed(self.live) else None,
            message_rows=delivery.rows,
            **self._posting(topology),
        )
        if len(vertices):
            effects = compute(work)
            self._send(work, effects)
            self.live = resolver.apply_own_edits(self._after(vertices, work, effects), work, vertices, effects)
            self.report.ran += len(vertices)
            for name, value in effects.aggregates.items():
                self._aggregates[name].append(value)
        if self.traced:
            self.report.trace = trace(self.live, work)

    def _posting(self, topology: Topology) -> dict[str, Any]:
        """Returns the fields of `Work` that turn its logs into mail as they fill."""
        return {"post": partial(self._post, self.live, topology), "output_bytes": self.memory.output_bytes}

    def _post(self, live: LiveBlock, topology: Topology, name: str, log: pa.StructArray) -> Posted:
        if name in SHARED and self.spec.message.mutable and log.field("count").to_numpy().max() > 1:
            self.report.shared_bytes += size_of_copies(log)
        # Messages that go once to a whole worker arrive ahead of the others. Sorting by sender restores the order,
        # but not if the receiver combines, or if a vertex sends in several rounds.
        shared = () if self.spec.combines_at_receiver or self._extra_rounds() else self.other_workers
        return messaging.post(live, topology, self.memory, shared, name, log)

    def _send(self, work: Work, effects: Effects) -> None:
        live = self.live
        if self.spec.combines_at_sender:
            self.outboxes += messaging.outboxes(live, work, effects, self.executor)
        for name in POSTED:
            for block, part in effects.posted.get(name, ()):
                if isinstance(block, range):
                    self.mail[block.start].for_worker.append(part)
                elif name in REQUESTS:
                    self.mail[block].requests.append(part)
                    self.notes.read_edges = True
                elif name != "emitted":
                    self.mail[block].messages.append(part)
        broadcast, copies = messaging.hub_broadcast(live, work, effects)
        if broadcast:
            self.hub_broadcasts.append(broadcast)
        self.report.sent += effects.sent + copies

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
            if self._inputs is not None and spec.graph.vertex:
                inputs = recast(self._inputs, nullable(spec.graph.vertex), spec.input)
            bounds, nothing = np.zeros(len(ids) + 1, np.int64), spec.message.to_arrow([])
            self.live, topology, places = self.live.prepared(vertices)
            work = Work(self.stage, topology, places, inputs, bounds, nothing, self.notes, 0, self.spot_checked)
            return self.executor.initialize(work)
        if self._inputs is not None and spec.graph.vertex:
            return convert(self._inputs, spec.graph.vertex, spec.value, lambda row: f"vertex {spec.id.at(ids, row)!r}")
        if spec.value in (INT, FLOAT):
            return pa.array(np.zeros(len(ids), spec.value.stored.to_pandas_dtype()))
        if spec.value.zero(0) is None:
            return spec.value.to_arrow([None]).take(np.zeros(len(ids), np.int8))
        return spec.value.to_arrow([spec.value.zero(id) for id in spec.id.to_python(ids)])

    def _after(self, vertices: Array, work: Work, effects: Effects) -> LiveBlock:
        """Returns the block with the values, halt flags and emitted rows that these vertices have left."""
        state, emitted = self.live.state, list(self.live.state.emitted)
        for _, rows in effects.posted.get("emitted", ()):
            emitted.append(rows)
            # Only parts of a like size are joined, so that no row is copied often.
            while len(emitted) > 1 and emitted[-2].nbytes < 2 * emitted[-1].nbytes < self.memory.output_bytes:
                joined = concat([part.load() for part in emitted[-2:]])
                emitted[-2:] = [self.memory.keep(joined, len(joined), joined.nbytes)]
        everyone = len(vertices) == len(self.live.ids) and not effects.halted.any()
        return self.live.updated(
            column=state.column if effects.values is work.values else state.column.put(vertices, effects.values),
            active=None if everyone else vertices[~effects.halted],
            emitted=tuple(emitted),
        )


def has_extra_rounds(spec: Spec, placement: Placement) -> bool:
    """Unless async, extra rounds within a block pay only if a partitioner keeps neighbours together."""
    return spec.is_async or bool(spec.program.monotone and placement.partitioner and placement.blocks > 1)


def trace(live: LiveBlock, work: Work) -> pa.RecordBatch:
    """Returns a row for each vertex after the superstep. What it received is null if it did not run."""
    received = pa.LargeListArray.from_arrays(work.bounds, work.received())
    rows = pc.index_in(live.ids, work.topology.ids.take(work.vertices))
    columns = [live.ids, live.state.values, pa.array(~live.state.is_active), received.take(rows)]
    shown = work.stage.num_edges <= MAX_TRACED_EDGES and not live.block.mirrors
    targets = _out_targets(live.topology) if shown else pa.nulls(len(rows))
    return pa.RecordBatch.from_arrays([*columns, targets], ["id", "value", "halted", "received", "targets"])


def _out_targets(topology: Topology) -> pa.Array:
    out = np.ones(len(topology.ghost_index), bool) if topology.incoming is None else ~topology.incoming
    offsets = offsets_of(out)[topology.offsets]
    return pa.LargeListArray.from_arrays(offsets, topology.targets.take(topology.ghost_index[out]))
