"""Runs a program as machine code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import CompileError, PregelError
from pregel_dataflow.graph.ids import Array, hashes
from pregel_dataflow.kernel.columns import rows_at
from pregel_dataflow.kernel.executor import Cells, Effects, Notes, Work, over_budget
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native import frame
from pregel_dataflow.kernel.native.call import Buffers, Call
from pregel_dataflow.kernel.native.machine_code import MachineCode, load, machine_code, processor
from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.kernel.native.words import is_native, width
from pregel_dataflow.kernel.randomness import stream_key
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.spec import AggregatorSpec, Spec
from pregel_dataflow.model.types import INT, ValueType, nullable

T = TypeVar("T")
_NO_WORDS = np.zeros((1, 0), np.int64)


@dataclass(frozen=True)
class Native:
    """Machine code raises wherever Python would, and wherever 64 bits would give another answer than Python.

    The interpreter then repeats the work, and gives either the real error or the right answer.
    """

    interpreter: Interpreter
    code: MachineCode
    parameters: list[tuple[ValueType, pa.Array]]
    blank: float | None
    required: bool
    """Whether it is an error to need the interpreter."""

    @staticmethod
    def of(interpreter: Interpreter, required: bool) -> Native:
        plan = Plan(interpreter.spec)
        parameters = [(p.held_kind, p.held_kind.to_arrow([p.held_value])) for p in plan.parameters.values()]
        return Native(interpreter, machine_code(plan), parameters, plan.blank, required)

    @property
    def spec(self) -> Spec:
        return self.interpreter.spec

    def initialize(self, work: Work) -> pa.Array:
        call = self._call_for(work, self.spec.input, initializing=True)
        call[frame.VALUES_OUT] = values = np.zeros((len(work.vertices), width(self.spec.value)), np.int64)
        if not self._run(call, frame.INITIALIZE, work):
            return self._replay(call, work, self.interpreter.initialize)
        return call.column(self.spec.value, values)

    def fold(self, parts: Sequence[tuple[Array, pa.Array]], size: int, notes: Notes) -> Cells:
        call = self._call()
        filled_cells = self._add_cells(call, size)
        for positions, messages in parts:
            call[frame.POSITIONS] = positions.astype(np.int32, copy=False)
            call[frame.MESSAGES] = call.words(self.spec.message, messages)
            if not call.run(frame.FOLD, len(positions)):
                if call.buffers.exhausted:
                    raise PregelError("combining messages passed message_budget; raise it, or use more partitions")
                cells = self.interpreter.fold(parts, size, notes)
                self._note_fallback(notes, "in the combiner")
                return cells
        return filled_cells()

    def compute(self, work: Work) -> Effects:
        spec, topology, count = self.spec, work.topology, len(work.vertices)
        call = self._call_for(work, spec.value, initializing=False)
        call[frame.BOUNDS], call[frame.MESSAGES] = work.bounds, call.words(spec.message, work.messages)
        call[frame.VALUES_OUT] = values = np.zeros((count, width(spec.value)), np.int64)
        call[frame.FLAGS] = flags = np.empty(count, np.uint8)
        kinds = {name: nullable(aggregator.kind) for name, aggregator in self._aggregators().items()}
        partials = np.zeros((1, sum(map(width, kinds.values()))), np.int64)
        call[frame.PARTIALS] = partials
        outbox = self._add_cells(call, len(topology.targets)) if spec.combines_at_sender else None
        dead_edges = np.zeros(len(topology.slots) if "edits" in self.code.uses else 0, bool)
        call[frame.DEAD_EDGES] = dead_edges
        edge_words = self._add_writable_edges(call, work) if "edge.value=" in self.code.uses else None
        if not self._run(call, frame.COMPUTE, work):
            return self._replay(call, work, self.interpreter.compute)

        counters, buffers = call.buffers.counters, call.buffers
        logs = {
            name: call.column(kind, buffers.filled(buffer).reshape(-1, width(kind)))
            for buffer, (name, kind) in enumerate(spec.logs.items(), frame.HEAP + 1)
            if len(buffers.filled(buffer))
        }
        aggregates = call.column(Record(tuple(kinds), tuple(kinds.values())), partials).flatten() if kinds else []
        wrote_edges = edge_words is not None and counters[frame.WROTE_EDGES]
        return Effects(
            call.column(spec.value, values),
            halted=flags & frame.HALTED != 0,
            removed=flags & frame.REMOVED != 0,
            sent=int(counters[frame.SENT]),
            outbox=outbox() if outbox and counters[frame.SENT] else None,
            logs=logs,
            aggregates={name: x for name, x in zip(kinds, aggregates, strict=True) if not x.null_count},
            edge_values=call.column(spec.edge, edge_words) if edge_words is not None and wrote_edges else None,
            dead_edges=dead_edges if dead_edges.any() else None,
        )

    def _aggregators(self) -> dict[str, AggregatorSpec]:
        return {name: each for name, each in self.spec.aggregators.items() if is_native(each.kind)}

    def _call(self) -> Call:
        code = self.code if self.code.processor == processor() else machine_code(Plan(self.spec))
        call = Call(load(code), Buffers(1 + len(self.spec.logs), self.interpreter.budget))
        call[frame.PARAMETERS] = np.hstack([_NO_WORDS, *(call.words(*each) for each in self.parameters)])
        return call

    def _call_for(self, work: Work, value_kind: ValueType, initializing: bool) -> Call:
        call, spec, uses = self._call(), self.spec, self.code.uses
        stage, topology = work.stage, work.topology
        call[frame.SUPERSTEP] = stage.superstep
        call[frame.NUM_VERTICES], call[frame.NUM_EDGES] = stage.num_vertices, stage.num_edges
        aggregated = [call.words(a.read_kind, stage.aggregated[name]) for name, a in self._aggregators().items()]
        call[frame.AGGREGATED] = np.hstack([_NO_WORDS, *aggregated])
        call[frame.OFFSETS], call[frame.SLOTS] = topology.offsets, topology.slots
        call[frame.INCOMING], call[frame.OUT_DEGREES] = topology.incoming, topology.out_degrees
        call[frame.VERTICES] = work.vertices.astype(np.int64, copy=False)
        if is_native(value_kind):
            call[frame.VALUES_IN] = call.words(value_kind, work.values)
        else:  # input values that the program does not read
            call[frame.VALUES_IN] = call.words(nullable(INT), pa.nulls(len(work.values), INT.stored))
        if "vertex.id" in uses:
            call[frame.IDS] = call.words(spec.id, rows_at(topology.ids, work.vertices))
        if "edge.target" in uses:
            call[frame.TARGETS] = call.words(spec.id, topology.targets)
        if "edge.value" in uses and topology.edge_values is None:
            call[frame.EDGE_VALUES] = np.ones(1)
        elif "edge.value" in uses:
            call[frame.EDGE_VALUES] = call.words(spec.edge, topology.edge_values)
            call[frame.EDGE_STRIDE] = width(spec.edge)
        if "vertex.random" in uses:
            call[frame.HASHES] = hashes(rows_at(topology.ids, work.vertices))
            call[frame.RANDOM_KEY] = stream_key(self.interpreter.seed, stage.superstep, initializing) - 2**63
        return call

    def _add_writable_edges(self, call: Call, work: Work) -> Array:
        call[frame.EDGE_VALUES] = words = call.words(self.spec.edge, work.topology.filled_values()).copy()
        call[frame.EDGE_STRIDE] = width(self.spec.edge)
        return words

    def _add_cells(self, call: Call, size: int) -> Callable[[], Cells]:
        """Gives the call empty cells to fold messages into. Returns a function that reads them."""
        kind = self.spec.message
        if self.blank is None:
            cells = np.zeros((size, width(kind)), np.int64)
        else:
            blank = call.words(kind, kind.to_arrow([self.blank]))[0, 0]
            cells = np.full((size, 1), blank)
        call[frame.CELLS] = cells
        call[frame.PRESENT] = present = np.zeros(size, bool)

        def filled() -> Cells:
            found = present if self.blank is None else present | (cells[:, 0] != blank)
            if found.all():
                return Cells(np.arange(size, dtype=np.int32), call.column(kind, cells))
            positions = np.flatnonzero(found)
            return Cells(positions, call.column(kind, cells.take(positions, axis=0)))

        return filled

    def _run(self, call: Call, operation: int, work: Work) -> bool:
        succeeded = call.run(operation, len(work.vertices))
        work.notes.read_counts |= bool(call.buffers.counters[frame.READ_COUNTS])
        return succeeded

    def _replay(self, call: Call, work: Work, interpret: Callable[[Work], T]) -> T:
        row, superstep = int(call.buffers.counters[frame.ROW]), work.stage.superstep
        id = work.topology.ids[work.vertices[row]].as_py()
        if call.buffers.exhausted:
            raise over_budget(self.interpreter.budget, id, superstep)
        # The one vertex alone first, so that an error comes quickly.
        low, high = work.bounds[row : row + 2]
        alone = {"vertices": work.vertices[row : row + 1], "values": work.values[row : row + 1]}
        interpret(
            dataclasses.replace(work, **alone, bounds=np.array([0, high - low]), messages=work.messages[low:high])
        )
        result = interpret(work)
        self._note_fallback(work.notes, f"at vertex {id!r} in superstep {superstep}")
        return result

    def _note_fallback(self, notes: Notes, place: str) -> None:
        reason = f"{place}, machine code could not follow Python, as when an int passes 64 bits"
        if self.required:
            raise CompileError(f"{reason}, and compile=True forbids the interpreter")
        notes.interpreted_because = reason
