"""Runs a program as the Python that it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.graph.ids import Array
from pregel_dataflow.kernel.blame import blame, blamed
from pregel_dataflow.kernel.columns import replace_at
from pregel_dataflow.kernel.executor import Cells, Effects, Notes, Work, over_budget
from pregel_dataflow.kernel.vertex import Context, InitialVertex, OverBudget, PythonVertex
from pregel_dataflow.model.spec import Spec


@dataclass(frozen=True)
class Interpreter:
    spec: Spec
    seed: int
    budget: int

    def initialize(self, work: Work) -> pa.Array:
        spec, context = self.spec, Context(self.spec, work, self.seed, self.budget, initializing=True)
        values = spec.input.to_python(work.values)
        for row, (index, id) in enumerate(context.vertices()):
            try:
                vertex = InitialVertex(context, row, index, id, values[row])
                values[row] = spec.value.check(spec.program.initial_value(vertex))  # type: ignore[arg-type]
            except Exception as error:
                raise blame(f"initial_value failed at vertex {id!r}", error) from error
        return spec.value.to_arrow(values)

    def fold(self, parts: Sequence[tuple[Array, pa.Array]], size: int, notes: Notes) -> Cells:
        kind, combine = self.spec.message, self.spec.combine
        assert combine
        cells: dict[int, Any] = {}
        with blamed("the combiner failed"):
            for positions, messages in parts:
                for at, message in zip(positions.tolist(), kind.to_python(messages), strict=True):
                    cells[at] = kind.check(combine(cells[at], message)) if at in cells else message
        return self._cells(cells)

    def compute(self, work: Work) -> Effects:
        spec, context = self.spec, Context(self.spec, work, self.seed, self.budget)
        values, messages = spec.value.to_python(work.values), spec.message.to_python(work.messages)
        bounds, superstep = work.bounds.tolist(), work.stage.superstep
        halted, removed = np.zeros(len(values), bool), np.zeros(len(values), bool)
        for row, (index, id) in enumerate(context.vertices()):
            vertex = PythonVertex(context, row, index, id, values[row])
            try:
                spec.program.compute(vertex, messages[bounds[row] : bounds[row + 1]])
                values[row], halted[row], removed[row] = vertex.conclude()
            except OverBudget:
                raise over_budget(self.budget, id, superstep) from None
            except Exception as error:
                raise blame(f"compute failed at vertex {id!r} in superstep {superstep}", error) from error
        return Effects(
            spec.value.to_arrow(values),
            halted,
            removed,
            context.sent,
            self._cells(context.outbox) if context.outbox else None,
            {name: _table(spec, name, rows) for name, rows in context.logs.items()},
            {name: spec.aggregators[name].kind.to_arrow([x]) for name, x in context.aggregates.items()},
            self._edge_values(work, context.edge_values) if context.edge_values else None,
            np.isin(np.arange(len(work.topology.slots)), context.dead_edges) if context.dead_edges else None,
        )

    def _cells(self, cells: dict[int, Any]) -> Cells:
        positions = sorted(cells)
        return Cells(np.array(positions, np.int32), self.spec.message.to_arrow([cells[at] for at in positions]))

    def _edge_values(self, work: Work, written: dict[int, Any]) -> pa.Array:
        values = work.topology.filled_values()
        positions = sorted(written)
        return replace_at(values, np.array(positions), self.spec.edge.to_arrow([written[at] for at in positions]))


def _table(spec: Spec, name: str, rows: list[tuple[Any, ...]]) -> pa.StructArray:
    record = spec.logs[name]
    columns = [kind.to_arrow(column) for kind, column in zip(record.fields, zip(*rows, strict=True), strict=True)]
    return pa.StructArray.from_arrays(columns, record.names)
