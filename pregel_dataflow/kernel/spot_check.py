"""Has the interpreter repeat a few vertices of a compiled run, and compares."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import CompileError, PregelError
from pregel_dataflow.kernel.executor import Cells, Effects, Notes, Work, is_async_sweep, is_due
from pregel_dataflow.kernel.native.executor import GaveUp, Native
from pregel_dataflow.kernel.output_buffer import Parts
from pregel_dataflow.model import exact
from pregel_dataflow.model.lanes import Unreadable
from pregel_dataflow.model.types import INT, ValueType, nullable
from pregel_dataflow.storage.ids import Array

_SAMPLES = 8
_CANDIDATES = 64
_MOST_WORK = 128
"""Vertices with more edges and messages than this are left out, unless there are no others."""
_MOST_BYTES = 1 << 16
"""If vertices get more than this on average, the interpreter might take hours over one, and none is checked."""
_ROUNDING = 1e-5


class Disagreement(CompileError):
    """Machine code gave another answer than Python."""


@dataclass(frozen=True)
class SpotChecked:
    """An executor that runs machine code, and raises `Disagreement` if the interpreter differs on a sample."""

    native: Native

    def initialize(self, work: Work) -> pa.Array:
        values = self.native.initialize(work)
        due = is_due(work.stage.superstep) and work.spot_checked
        if "initial_value" in self.native.units and due and not work.notes.interpreted_because:
            self._check(work, values, None)
        return values

    def fold(self, parts: Parts, size: int, notes: Notes) -> Cells:
        return self.native.fold(parts, size, notes)

    def compute(self, work: Work) -> Effects:
        effects = self.native.compute(work)
        due = (
            is_due(work.stage.superstep)
            and work.spot_checked
            and not (work.round or is_async_sweep(self.native.spec, work))
        )
        received_bytes = work.messages.nbytes * int(work.bounds[-1]) // max(len(work.messages), 1)
        due = due and received_bytes <= _MOST_BYTES * len(work.vertices)
        if "compute" in self.native.units and due and not work.notes.interpreted_because:
            self._check(work, effects.values, effects.halted)
        return effects

    def _check(self, work: Work, values: pa.Array, halted: Array | None) -> None:
        """Raises if the interpreter differs on a sample of the compiled results.

        `halted` is None for initial values.
        """

        def difference_in(rows: Array) -> str | None:
            return self._difference(work.sample(rows), values.take(rows), None if halted is None else halted[rows])

        rows, superstep = self._sample(work), work.stage.superstep
        if difference := difference_in(rows):
            for row in rows:  # an error that names one vertex is more useful
                if own := difference_in(np.array([row])):
                    id = self.native.spec.id.at(work.topology.ids, work.vertices[row])
                    raise Disagreement(f"at vertex {id!r} in superstep {superstep}, {own}")
            raise Disagreement(f"in superstep {superstep}, {difference}")

    def _sample(self, work: Work) -> Array:
        """Returns a few random rows to check. It prefers vertices with messages, since those do the most."""
        draws = np.random.default_rng(
            [self.native.interpreter.seed % 2**64, work.stage.superstep, int(work.vertices[0])]
        )
        rows = draws.integers(len(work.vertices), size=_CANDIDATES)
        if work.bounds[-1]:
            rows[: _SAMPLES // 2] = (
                np.searchsorted(work.bounds, draws.integers(work.bounds[-1], size=_SAMPLES // 2), "right") - 1
            )
        offsets, vertices = work.topology.offsets, work.vertices[rows]
        sizes = offsets[vertices + 1] - offsets[vertices] + work.bounds[rows + 1] - work.bounds[rows]
        light = rows[sizes <= max(_MOST_WORK, sizes.min())]
        return np.array(sorted(list(dict.fromkeys(light.tolist()))[: _SAMPLES if sizes.min() <= _MOST_WORK else 1]))

    def _difference(self, work: Work, values: pa.Array, halted: Array | None) -> str | None:
        native = self.native
        try:
            if halted is not None:
                ours = dataclasses.replace(native.compute_natively(work), values=values, halted=halted)
                pairs = list(self._pairs(ours, native.interpreter.compute(work)))
            else:
                pairs = [("the value", native.spec.value, values, native.interpreter.initialize(work))]
        except (GaveUp, Unreadable):
            return None
        except PregelError as error:
            return f"Python raises where machine code does not: {error}"
        tolerance = _ROUNDING * any(unit.rounds_apart for unit, _ in native.units.values())
        for what, kind, compiled, interpreted in pairs:
            a, b = ([] if x is None else nullable(kind).to_python(x) for x in (compiled, interpreted))
            if not (kind.plain and repr(a) == repr(b)) and not exact.same(a, b, tolerance):
                a, b = (x[0] if len(x) == 1 else x for x in (a, b))
                return f"{what} is {a!r:.200} in machine code but {b!r:.200} in Python"
        return None

    def _pairs(self, a: Effects, b: Effects) -> Iterator[tuple[str, ValueType, Any, Any]]:
        spec = self.native.spec
        yield "the value", spec.value, a.values, b.values
        yield "whether it halts", exact.SCALARS[bool], pa.array(a.halted), pa.array(b.halted)
        yield "whether it is removed", exact.SCALARS[bool], pa.array(a.removed), pa.array(b.removed)
        yield "what it sends", spec.message, a.outbox and a.outbox.messages, b.outbox and b.outbox.messages
        yield "where it sends", INT, *(x.outbox and pa.array(x.outbox.positions, INT.stored) for x in (a, b))  # type: ignore[misc]
        for name in dict.fromkeys([*a.logs, *b.logs]):
            yield (
                "what it sends" if "messages" in name else "what it changes or asks for",
                spec.logs[name],
                a.logs.get(name),
                b.logs.get(name),
            )
        for name in dict.fromkeys([*a.aggregates, *b.aggregates]):
            yield f"its part of {name!r}", spec.aggregators[name].kind, a.aggregates.get(name), b.aggregates.get(name)
