"""Runs the parts of a program that compile as machine code, and the others interpreted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.call import Call, Unit
from pregel_dataflow.compiler.machine_code import Unavailable
from pregel_dataflow.errors import CompileError, PregelError
from pregel_dataflow.kernel.columns import replace_at, rows_at
from pregel_dataflow.kernel.executor import Cells, Effects, Notes, Work, in_turn, is_async_sweep
from pregel_dataflow.kernel.gas import APPLY, SCATTER
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native import gather, pulling
from pregel_dataflow.kernel.native.compiled import Constants
from pregel_dataflow.kernel.native.race import Race, Slower
from pregel_dataflow.kernel.native.signature import identity_of
from pregel_dataflow.kernel.output_buffer import EDITS, OutputBuffer, Parts, grouped, reducers_of, sizes_of_rows
from pregel_dataflow.kernel.randomness import stream_key
from pregel_dataflow.model.lanes import Unreadable
from pregel_dataflow.model.reductions import Or
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import INT, ValueType
from pregel_dataflow.storage.block import Topology
from pregel_dataflow.storage.ids import Array, cuts_of, distinct, hashes, is_sparse, ranges
from pregel_dataflow.storage.repeated_texts import is_numbered

T = TypeVar("T")


class GaveUp(Exception):
    """Machine code stops wherever Python would raise, and wherever it cannot be sure of Python's answer."""

    def __init__(self, call: Call, row: int | None = None) -> None:
        self.row, line = row, call.frame[f.STOPPED_AT]
        where = " at {}, line {}".format(*call.unit.lines[line - 1]) if line else ""
        why = f", because {call.cause}" if call.cause else " (the manual lists the causes)"
        super().__init__(f"machine code could not follow Python{where}{why}")


@dataclass(frozen=True)
class Native:
    """The executor that runs machine code.

    If that gives up, the interpreter repeats the work, and gives either the real error or the answer.
    """

    interpreter: Interpreter
    units: Mapping[str, tuple[Unit, Constants]]
    """The compiled parts, by the name of their method or reducer."""
    required: bool
    """Whether it is an error to need the interpreter."""
    is_whole: bool = True
    """Whether all parts have compiled."""
    _built: dict[str, Call] = field(default_factory=dict)
    _pushes: list[bool] = field(default_factory=list)
    """A mutable flag: it is not empty once the program has sent what cannot be pulled."""
    _race: Race = field(default_factory=Race)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": {}}

    @property
    def spec(self) -> Spec:
        return self.interpreter.spec

    def initialize(self, work: Work) -> pa.Array:
        return self._either("initial_value", self.initialize_natively, self.interpreter.initialize, work)

    def compute(self, work: Work) -> Effects:
        if work.message_rows is not None and is_numbered(work.messages):
            # Machine code reads only plain texts. They are looked up for a few vertices at a time.
            sizes = work.received_bytes(sizes_of_rows(work.messages))
            return in_turn(self.compute, work.pieces(cuts_of(sizes, _LOOKED_UP_BYTES)))
        interpret = partial(self.interpreter.compute, reduce=partial(self._reduce, work.notes))
        return self._either("compute", self.compute_natively, interpret, work)

    def fold(self, parts: Parts, size: int, notes: Notes) -> Cells:
        return self._reduce(notes, None, parts, size)

    def _either(self, name: str, natively: Callable[[Work], T], interpret: Callable[[Work], T], work: Work) -> T:
        if name not in self.units:
            return interpret(work)
        try:
            return natively(work)
        except Slower as slower:
            reason = str(slower)
        except Unavailable as error:
            reason = f"on a worker, {error}"
        except Unreadable as error:
            reason = f"in superstep {work.stage.superstep}, {error}"
        except GaveUp as stop:
            if work.gas_arrays.get("per_ghost"):  # it may have failed on a ghost that no vertex asks for
                return self._either(
                    name, natively, interpret, replace(work, gas_arrays={**work.gas_arrays, "per_ghost": False})
                )
            reason = str(stop)
            if stop.row is not None and not is_async_sweep(self.spec, work):
                interpret(work.only(np.array([stop.row])))  # so that an error comes quickly
                id = self.spec.id.at(work.topology.ids, work.vertices[stop.row])
                reason = f"at vertex {id!r} in superstep {work.stage.superstep}, {reason}"
        result = interpret(work)
        self._note_fallback(work.notes, reason)
        return result

    def _note_fallback(self, notes: Notes, reason: str) -> None:
        if self.required:
            raise CompileError(f"{reason}, and compile=True forbids the interpreter")
        notes.interpreted_because = reason

    def _call(self, name: str) -> Call:
        unit, constants = self.units[name]
        if name not in self._built:
            call = Call(unit)
            for at, (kind, given) in enumerate(constants):
                column = kind.to_arrow([given(self.spec.program)]) if callable(given) else given
                call.give({("constant", at): partial(kind.to_lanes, column)})
            if not call.setup():
                raise GaveUp(call)
            self._built[name] = call
        return Call(unit, self._built[name])

    def _reduce(self, notes: Notes, title: str | None, parts: Parts, size: int) -> Cells:
        reducer = reducers_of(self.spec)[title]
        if str(reducer) not in self.units:
            return self.interpreter.reduce(title, parts, size)
        try:
            return self.reduce_natively(title, parts, size)
        except (GaveUp, Unavailable, Unreadable) as stop:
            cells = self.interpreter.reduce(title, parts, size)
            self._note_fallback(notes, f"in {reducer}, {stop}")
            return cells

    def reduce_natively(self, title: str | None, parts: Parts, size: int) -> Cells:
        reducer = reducers_of(self.spec)[title]
        call, name, kind = self._call(str(reducer)), str(reducer), reducer.kind
        call.open(("positions", name), INT)
        call.open(("combined", name), kind)

        def run(count: int, values: pa.Array, **arrays: Any) -> None:
            call.give({("source", "messages"): lambda: kind.to_lanes(values)})
            call.give({name: partial(arrays.get, name) for name in arrays})
            call.frame[f.COUNT] = count
            if not call.run():
                raise GaveUp(call)

        if "order" in call.unit.slots:
            positions, bounds, order, values = grouped(parts)
            run(len(positions), values, bounds=bounds, order=order)
            return Cells(positions, call.take(("combined", name), kind))
        if is_sparse(sum(len(positions) for positions, _ in parts), size):
            _list_cells(call, name, np.concatenate([positions for positions, _ in parts]))
        for at, (positions, values) in enumerate(parts):
            call.frame[f.LAST] = at == len(parts) - 1
            run(len(positions), values, positions=positions.astype(np.int32, copy=False), size=size)
        return _cells(call, name, kind)

    def initialize_natively(self, work: Work) -> pa.Array:
        call = self.call_for("initial_value", work, self.spec.input)
        if not _ran(call, work.notes):
            raise GaveUp(call, int(call.frame[f.ROW]))
        return call.take("values", self.spec.value)

    def compute_natively(self, work: Work) -> Effects:
        totals = self._gathered_from_ghosts(work) if work.gas_arrays.get("per_ghost") else None
        if totals is None:
            return self._run_vertices(work)
        if work.gas_arrays["phase"] == SCATTER:  # a vertex is signalled if any of its ghosts has signalled
            totals = totals if len(totals) == len(work.vertices) else totals.take(work.vertices)
            return Effects(work.values, totals == 0, np.zeros(len(work.vertices), bool), sent=0)
        gas_arrays = {
            **work.gas_arrays,
            "per_ghost": False,
            "totals": totals.astype(self.spec.message.python, copy=False),
        }
        return self._run_vertices(replace(work, gas_arrays=gas_arrays))

    def _gathered_from_ghosts(self, work: Work) -> Array | None:
        """Calls `gather` or `scatter` once for each ghost, and returns what each vertex's ghosts give together.

        Returns None unless the compiler has found that the method reads only the ghost, and the block has a matrix.
        """
        phase, spec = work.gas_arrays["phase"], self.spec
        if not work.block or ("ghost shares", phase) not in self.units["compute"][0].slots:
            return None
        if not (matrix := gather.matrix_of(work.block, transposed=False)):
            gather.note_pass(work.block, False, len(work.topology.ghost_index))
            return None
        shares = matrix.new_shares(identity_of(spec.message, spec.combine) if phase == APPLY else False)
        call = self.call_for("compute", work, spec.value)
        call.give({("ghost shares", phase): lambda: shares, "places": lambda: matrix.places})
        if not _ran(call, work.notes):
            raise GaveUp(call)
        try:
            return matrix.gather(shares, spec.combine if phase == APPLY else Or.combine, len(work.topology.ids))
        except (IndexError, OverflowError, ValueError):
            raise GaveUp(call) from None

    def _run_vertices(self, work: Work) -> Effects:
        if self._may_race(work):
            self._race.require_not_lost(work.stage.superstep)
        spec, count, reducers = self.spec, len(work.vertices), reducers_of(self.spec)
        call, outcomes = self.call_for("compute", work, spec.value), np.empty(count, np.uint8)
        call.give({"outcomes": lambda: outcomes})
        output = OutputBuffer(spec, work, self.interpreter.budget, partial(self._reduce, work.notes))
        for name, (kind, account) in outputs_of(spec).items():
            call.open(name, kind, account)
        for name, earlier in work.aggregates.items():
            reducer = reducers[name]
            if reducer.earlier in call.unit.slots:
                lanes = partial(reducer.kind.to_lanes, earlier)
                call.give({reducer.earlier: lambda: 1, ("source", reducer.earlier): lanes})
            else:
                output.reduce(name, None, earlier)
        shares = None
        if spec.combines_at_sender and not spec.gas and (ghosts := _few_ghosts(work)) is not None:
            _list_cells(call, str(reducers[None]), ghosts)
        elif work.block and self._may_pull and (matrix := gather.matrix_of(work.block, transposed=True)):
            shares = pulling.Shares(spec, work.topology, matrix)
            call.give({"shares": lambda: shares.numbers, "places": lambda: matrix.places, "cell_count": int})
        while call.frame[f.ROW] < count:
            succeeded = self._ran_until_full(call, work, output)
            if shares and not succeeded:
                return self._without_pulling(work)
            if not succeeded:
                raise GaveUp(call, min(int(call.frame[f.ROW]), count - 1))
            if call.has("sent"):
                messages = call.take("sent", spec.message)
                columns = [call.take("edge_senders", INT), call.take("edge_ghosts", INT), messages]
                output.log("ghost_messages", pa.StructArray.from_arrays(columns, spec.logs["ghost_messages"].names))
            for name, kind in spec.logs.items():
                if call.has(name):
                    output.log(name, call.take(name, kind))
            for title, reducer in reducers.items():
                if call.has(("pending", str(reducer))):
                    output.reduce(title, None, call.take(("pending", str(reducer)), reducer.kind))
        for title, reducer in reducers.items():
            output.reduced(title, _cells(call, str(reducer), reducer.kind))
        if shares:
            try:
                output.reduced(None, shares.combined(work.vertices, int(call.frame[call.unit.slots["shared edges"]])))
            except (IndexError, OverflowError, ValueError):
                return self._without_pulling(work)
        elif work.block and self._may_pull:
            gather.note_pass(work.block, True, int(call.frame[call.unit.slots["shared edges"]]))
        output.sent += int(call.frame[f.SENT])
        values = call.take("values", spec.value)
        if len(values) < count:
            values = replace_at(work.values, np.flatnonzero(outcomes & f.TOUCHED), values)
        return output.effects(values, outcomes & f.HALTED != 0, outcomes & f.REMOVED != 0)

    def _ran_until_full(self, call: Call, work: Work, output: OutputBuffer) -> bool:
        """Runs vertices until their output is to be taken. Raises if that of one vertex is too large."""
        call.frame[f.LOGGED] = call.frame[f.PENDING] = 0
        # Machine code counts a word for each flag, which the budget does not. So it stops only far beyond that.
        call.frame[f.BUDGET] = min(_SLACK * output.bytes_left, 2**62) if self.interpreter.budget else _MOST_OF_A_VERTEX
        while True:
            call.frame[f.MOST_LOGGED] = work.output_bytes // 2  # machine code counts a buffer only when it doubles
            call.frame[f.SLOWEST_PACE] = self._race.slowest_pace * self._may_race(work)
            succeeded = _ran(call, work.notes)
            done, pace = int(call.frame[f.ROW]), int(call.frame[f.PACE])
            if not (succeeded and pace and done < len(work.vertices)):
                break
            # No output is taken at such a pause, so the clock cannot change the order in which floats are combined.
            with suppress(GaveUp, Unreadable, PregelError):  # the run will get to that vertex in its turn
                self._race.run(work, done, pace, self.compute_natively, self.interpreter.compute)
        if call.frame[f.LOGGED] > call.frame[f.BUDGET]:
            vertex = work.vertices[call.frame[f.ROW]]
            if self.interpreter.budget:
                output.overflow(vertex, int(call.frame[f.LOGGED]))
            raise PregelError(
                f"vertex {self.spec.id.at(work.topology.ids, vertex)!r} sent over {_MOST_OF_A_VERTEX:,} bytes in "
                f"superstep {work.stage.superstep}, and what one call sends cannot be spilled. "
                "Spread it over several supersteps, or allow more with message_budget"
            )
        return succeeded

    def _may_race(self, work: Work) -> bool:
        """Whether the interpreter may take over for its speed. With NumPy's rounding, the answer would show that."""
        may_race = self.spec.program._may_race and not self.units["compute"][0].rounds_apart
        return may_race and not (self.required or work.is_sample or is_async_sweep(self.spec, work))

    @property
    def _may_pull(self) -> bool:
        used = self.units["compute"][0].slots
        return "shares" in used and "single sends" not in used and not self._pushes

    def _without_pulling(self, work: Work) -> Effects:
        self._pushes.append(True)
        return self._run_vertices(work)

    def call_for(self, name: str, work: Work, value_kind: ValueType) -> Call:
        call, spec, stage, topology = self._call(name), self.spec, work.stage, work.topology
        call.frame[f.COUNT] = len(work.vertices)
        if spec.program.sequential is True:
            call.frame[f.SCRATCH_LEFT] = 2**62
        call.open("values", spec.value, rows=len(work.vertices) * spec.value.flat)
        weights = topology.edge_values
        lasting = {
            "ids": (spec.id, topology.ids),
            "targets": (spec.id, topology.targets),
            "edge_values": (spec.edge, _ONE if weights is None else weights),
        }
        call.give({("source", at): partial(_lasting_lanes, topology, at, *pair) for at, pair in lasting.items()})
        columns = {
            "values": (value_kind, work.values),
            "messages": (spec.message, work.messages),
            **{f"aggregator {name!r}": (x.read_kind, stage.aggregated[name]) for name, x in spec.aggregators.items()},
        }
        for key, given in work.gas_arrays.items():
            if isinstance(given, pa.Array):
                columns[f"gas_arrays {key}"] = spec.message if key == "identity" else spec.value, given
            else:
                call.give({f"gas_arrays {key}": given if callable(given) else partial(work.gas_arrays.get, key)})
        call.give({("source", name): partial(kind.to_lanes, x) for name, (kind, x) in columns.items()})
        call.give(
            {
                "vertices": lambda: work.vertices.astype(np.int64, copy=False),
                "bounds": lambda: work.bounds,
                "message_rows": lambda: work.message_rows,
                "offsets": lambda: topology.offsets,
                "ghost_index": lambda: topology.ghost_index,
                "last_edge": lambda: len(topology.ghost_index) - 1,
                "ghost_count": lambda: len(topology.targets),
                "cell_count": lambda: len(topology.targets),
                "incoming": lambda: topology.incoming,
                "out_degrees": lambda: topology.out_degrees,
                "away": lambda: topology.away,
                "edge_mask": lambda: 0 if weights is None else -1,
                "hashes": lambda: hashes(rows_at(topology.ids, work.vertices)),
                "key": lambda: stream_key(self.interpreter.seed, stage.superstep, name != "compute", work.round),
                "superstep": lambda: stage.superstep,
                "num_vertices": lambda: stage.num_vertices,
                "num_edges": lambda: stage.num_edges,
            }
        )
        return call


_ONE = pa.array([1.0])
_SLACK = 4
_LOOKED_UP_BYTES = 1 << 23
_MOST_OF_A_VERTEX = 2**32
"""Without `message_budget`, this stops a vertex that sends without end before memory runs out."""


def outputs_of(spec: Spec) -> dict[Any, tuple[ValueType, int]]:
    """Returns each output of `compute` besides the values, with its type and the frame's counter of its bytes."""
    parts = zip(("edge_senders", "edge_ghosts", "sent"), spec.logs["ghost_messages"].fields, strict=True)
    outputs: dict[Any, tuple[ValueType, int]] = {name: (kind, f.PENDING) for name, kind in parts}
    outputs |= {name: (kind, 0 if name in EDITS else f.LOGGED) for name, kind in spec.logs.items()}
    for reducer in reducers_of(spec).values():
        outputs["pending", str(reducer)] = reducer.kind, f.PENDING
        outputs["positions", str(reducer)], outputs["combined", str(reducer)] = (INT, 0), (reducer.kind, 0)
    return outputs


def _ran(call: Call, notes: Notes) -> bool:
    succeeded = call.run()
    notes.read_counts |= bool(call.frame[f.READ_COUNTS])
    notes.read_edges |= bool(call.frame[f.READ_EDGES])
    notes.python_calls += int(call.frame[f.PYTHON_CALLS])
    call.frame[f.PYTHON_CALLS] = 0
    return succeeded


def _lasting_lanes(topology: Topology, name: str, kind: ValueType, column: pa.Array) -> Any:
    return topology.remember(name, partial(kind.to_lanes, column), (kind,))


def _few_ghosts(work: Work) -> Array | None:
    """Returns the ghost index of each edge of the work's vertices, or None if those edges are many."""
    topology = work.topology
    if not is_sparse(len(work.vertices), len(topology.targets)):
        return None
    firsts = topology.offsets[work.vertices]
    degrees = topology.offsets[work.vertices + 1] - firsts
    return (
        topology.ghost_index[ranges(firsts, degrees)] if is_sparse(int(degrees.sum()), len(topology.targets)) else None
    )


def _list_cells(call: Call, name: str, positions: Array) -> None:
    cells = distinct(positions).astype(np.int32, copy=False)
    call.give({("listed cells", name): lambda: cells, ("listed count", name): lambda: len(cells)})


def _cells(call: Call, name: str, kind: ValueType) -> Cells:
    return Cells(call.take(("positions", name), INT).to_numpy(), call.take(("combined", name), kind))
