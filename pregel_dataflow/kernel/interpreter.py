"""Runs a program as the Python that it is."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.ids import Array, concat, hashes, offsets_of, ranges
from pregel_dataflow.kernel import fields, gas
from pregel_dataflow.kernel.blame import blame, blamed
from pregel_dataflow.kernel.executor import Cells, Effects, Notes, Work, is_live
from pregel_dataflow.kernel.ledger import Ledger, Parts, grouped, reducers_of, size_of
from pregel_dataflow.kernel.randomness import stream_key
from pregel_dataflow.kernel.vertex import Edge, InitialEdge, InitialVertex, Vertex, checked, combined
from pregel_dataflow.model.reductions import BuiltIn, Sum
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import FLOAT, INT

_PIECE = 1 << 16
"""About how many vertices, edges and messages are Python objects at one time."""

_ROLES = {"id": "an id", "target": "an id", "message": "a message", "row": "an emitted row", "value": "an edge value"}


@dataclass(frozen=True)
class Interpreter:
    spec: Spec
    seed: int
    budget: int

    @cached_property
    def field_objects(self) -> dict[int, Any]:
        return fields.objects_in(self.spec)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "field_objects"}

    def initialize(self, work: Work) -> pa.Array:
        spec, columns = self.spec, []
        with fields.watched(spec.program, work):
            for piece in _pieces(work):
                block = _Block(self, piece, InitialEdge, self._ledger(work))
                vertex, values = InitialVertex(block), block.values
                for row in range(len(values)):
                    try:
                        vertex._begin(row)
                        values[row] = spec.value.check(spec.program.initial_value(vertex))
                    except Exception as error:
                        raise blame(f"initial_value failed at vertex {block.ids[row]!r}", error) from error
                columns.append(spec.value.to_arrow(values))
        return concat(columns)

    def fold(self, parts: Parts, size: int, notes: Notes) -> Cells:
        return self.reduce(None, parts, size)

    def reduce(self, title: str | None, parts: Parts, size: int) -> Cells:
        reducer = reducers_of(self.spec)[title]
        positions, bounds, order, column = grouped(parts)
        kind, combine, totals = reducer.kind, functools.partial(combined, reducer), [column[:0]]
        if title is None and isinstance(self.spec.combiner, BuiltIn) and kind in (INT, FLOAT):
            combine = operator.add if self.spec.combiner is Sum else reducer.combine  # type: ignore[assignment]
        with blamed(f"{reducer} failed"):
            for low, high in itertools.pairwise(_cuts(np.diff(bounds))):
                values = kind.to_python(column.take(order[bounds[low] : bounds[high]]))
                spans = itertools.pairwise((bounds[low : high + 1] - bounds[low]).tolist())
                totals.append(kind.checked_column([functools.reduce(combine, values[a:b]) for a, b in spans]))
        return Cells(positions, concat(totals))

    def compute(self, work: Work, reduce: Callable[[str | None, Parts, int], Cells] | None = None) -> Effects:
        ledger, results = self._ledger(work, reduce), []
        with fields.watched(self.spec.program, work):
            for piece in [work] if is_live(self.spec, work) else _pieces(work):
                try:
                    results.append(self._compute(piece, ledger, strict=False))
                except _Misfit as misfit:
                    self._compute(piece, self._ledger(work), strict=True)
                    raise blame(f"compute failed in superstep {work.stage.superstep}", misfit.args[0]) from None
        values, halted, removed = zip(*results, strict=True)
        return ledger.effects(concat(values), np.concatenate(halted), np.concatenate(removed))

    def _ledger(self, work: Work, reduce: Any = None) -> Ledger:
        return Ledger(self.spec, work, self.budget, reduce or self.reduce)

    def _compute(self, work: Work, ledger: Ledger, strict: bool) -> tuple[pa.Array, Array, Array]:
        """Types are checked a column at a time. If one is wrong, a strict run finds the vertex and the line."""
        spec, block = self.spec, (_GasBlock if self.spec.gas else _Block)(self, work, Edge, ledger, strict)
        vertex: Any = gas.GasVertex(block) if spec.gas else Vertex(block)
        values, compute, kind = block.values, spec.program.compute, spec.value
        messages, counts = spec.message.iterate(work.messages), np.diff(work.bounds).tolist()
        halted, removed = [False] * len(values), [False] * len(values)
        try:
            if spec.gas:
                gas.sweep(vertex)
        except Exception as error:
            raise block.blame(vertex._row, error) from error
        for row in range(len(values)):
            try:
                vertex._begin(row)
                if spec.gas:
                    gas.take_turn(vertex, row)
                else:
                    compute(vertex, list(itertools.islice(messages, counts[row])))
                vertex._conclude()
            except Exception as error:
                raise block.blame(row, error) from error
            values[row], halted[row], removed[row] = vertex._value, vertex._halted, vertex._removed
            if kind.shallow and not strict and type(vertex._value) is kind.python:
                values[row] = vertex._value.copy()
            elif kind.mutable:
                try:
                    values[row] = checked(kind, vertex._value, "the vertex value")
                except Exception as error:
                    raise (block.blame(row, error) if strict else _Misfit(error)) from error
        block.flush()
        column = block.column(kind, values) if kind.shallow else kind.to_arrow(values)
        return column, np.array(halted, bool), np.array(removed, bool)


class _Misfit(BaseException):
    """No Exception, so that a program's own handlers let it pass."""


def _cuts(sizes: Array) -> list[int]:
    ends = offsets_of(sizes + 1)
    return [
        *np.unique(np.searchsorted(ends, np.arange(0, ends[-1], _PIECE)).clip(max=len(sizes) - 1)).tolist(),
        len(sizes),
    ]


def _pieces(work: Work) -> Iterator[Work]:
    offsets = work.topology.offsets
    for low, high in itertools.pairwise(
        _cuts(offsets[work.vertices + 1] - offsets[work.vertices] + np.diff(work.bounds))
    ):
        bounds = work.bounds[low : high + 1]
        yield dataclasses.replace(
            work,
            vertices=work.vertices[low:high],
            values=work.values[low:high],
            bounds=bounds - bounds[0],
            messages=work.messages[bounds[0] : bounds[-1]],
        )


class _Block:
    """See `vertex.Block`. Positions count the edges of this piece of work alone."""

    lazy = False

    def __init__(self, runner: Interpreter, work: Work, edge: type, ledger: Ledger, strict: bool = False) -> None:
        self.spec, self.strict = runner.spec, strict
        self._runner, self._work, self._edge, self._ledger = runner, work, edge, ledger
        stage, offsets = work.stage, work.topology.offsets
        self.superstep, self.num_edges = stage.superstep, stage.num_edges
        self.key = stream_key(runner.seed, stage.superstep, edge is InitialEdge, work.round)
        self.values = (self.spec.input if edge is InitialEdge else self.spec.value).to_python(work.values)
        self._degrees = offsets[work.vertices + 1] - offsets[work.vertices]
        self.span = list(zip(offsets_of(self._degrees).tolist(), self._degrees.tolist(), strict=False)).__getitem__
        self.value = self.values.__getitem__
        self._edges: list[Any] = []
        self._copies = strict or self.spec.message.mutable
        self._shallow = self.spec.message.python if self.spec.message.shallow and not strict else None
        self._most = _PIECE if self.spec.message.flat else _PIECE >> 6
        self._firsts: list[int] = []
        self._messages: list[Any] = []
        self._fans: list[tuple[int, int]] = []
        self._logs: dict[str, list[Any]] = defaultdict(list)
        self._aggregates: dict[str, list[Any]] = defaultdict(list)

    @cached_property
    def _own_ids(self) -> pa.Array:
        return self._work.topology.ids.take(self._work.vertices)

    @cached_property
    def _positions(self) -> Array:
        return ranges(self._work.topology.offsets[self._work.vertices], self._degrees)

    @cached_property
    def ids(self) -> list[Any]:
        return self.spec.id.to_python(self._own_ids)

    @cached_property
    def hashes(self) -> Any:
        return hashes(self._own_ids).tolist()

    @cached_property
    def targets(self) -> list[Any]:
        topology = self._work.topology
        return self.spec.id.to_python(topology.targets.take(topology.slots[self._positions]))

    @cached_property
    def edge_values(self) -> list[Any]:
        column = self._work.topology.edge_values
        return (
            [1.0] * len(self._positions) if column is None else self.spec.edge.to_python(column.take(self._positions))
        )

    @cached_property
    def _aggregated(self) -> dict[str, Any]:
        kinds, columns = self.spec.aggregators, self._work.stage.aggregated
        return {name: kinds[name].read_kind.to_python(column)[0] for name, column in columns.items()}

    @property
    def num_vertices(self) -> int:
        self._work.notes.read_counts = True
        return self._work.stage.num_vertices

    def out_degree(self, row: int, held: int) -> int:
        degrees = self._work.topology.out_degrees
        return held if degrees is None else int(degrees[self._work.vertices[row]])

    def away(self, row: int) -> int:
        away = self._work.topology.away
        return 0 if away is None else int(away[self._work.vertices[row]])

    def note_edges(self) -> None:
        self._work.notes.read_edges = True

    def is_incoming(self, position: int) -> bool:
        incoming = self._work.topology.incoming
        return incoming is not None and bool(incoming[self._positions[position]])

    def is_field(self, value: Any) -> bool:
        return id(value) in self._runner.field_objects

    def edge(self, vertex: Any, at: int) -> Any:
        return self._edges[at] if at < len(self._edges) else self.edges(vertex, at + 1)[at]

    def edges(self, vertex: Any, count: int) -> list[Any]:
        if count > len(self._edges):
            self._edges += [self._edge(at, vertex) for at in range(len(self._edges), count)]
        return self._edges[:count]

    def aggregated(self, name: str) -> Any:
        kind = self.spec.aggregator(name).kind
        value = self._aggregated[name]
        return kind.check(value) if kind.mutable and value is not None else value

    def aggregate(self, name: str, value: Any) -> None:
        values = self._aggregates[name]
        values.append(checked(self.spec.aggregator(name).kind, value, f"aggregator {name!r}"))
        if len(values) > _PIECE:
            self.flush()

    def log(self, name: str, row: int, *parts: Any) -> None:
        record, rows = self.spec.logs[name], self._logs[name]
        if self.strict or record.mutable:
            roles = (
                "the vertex value" if (name, x) == ("add_vertex", "value") else _ROLES.get(x, x)
                for x in record.names[1:]
            )
            parts = tuple(map(checked, record.fields[1:], parts, roles))
        rows.append((row, *parts))
        if len(rows) > (_PIECE if record.flat else _PIECE >> 6):
            self.flush()

    def send(self, row: int, position: int, message: Any) -> None:
        if self._copies:
            message = (
                message.copy() if type(message) is self._shallow else checked(self.spec.message, message, "a message")
            )
        self._messages.append(message)
        self._firsts.append(position)
        if len(self._firsts) > self._most:
            self.flush()

    def send_along(self, row: int, first: int, count: int, message: Any) -> None:
        self._fans.append((len(self._firsts), count))
        self.send(row, first, message)

    def blame(self, row: int, error: Exception) -> Exception:
        if error is self._failure:
            return error
        return blame(f"{self._part} failed at vertex {self.ids[row]!r} in superstep {self.superstep}", error)

    _part = "compute"
    _failure: Exception | None = None

    def column(self, kind: Any, values: Any) -> pa.Array:
        try:
            return kind.to_arrow(values) if kind.mutable and not kind.shallow else kind.checked_column(values)
        except (TypeError, OverflowError) as error:
            raise _Misfit(error) from None

    def flush(self) -> None:
        try:
            self._flush_messages()
            for name, rows in self._logs.items():
                if rows:
                    record, (senders, *parts) = self.spec.logs[name], zip(*rows, strict=True)
                    parts[0] = self._positions[list(parts[0])].tolist() if "position" in record.names else parts[0]
                    columns = [
                        pa.array(self._work.vertices[list(senders)], INT.stored),
                        *map(self.column, record.fields[1:], parts),
                    ]
                    self._ledger.sent += len(rows) * (name == "id_messages")
                    self._ledger.log(name, pa.StructArray.from_arrays(columns, record.names))
                    rows.clear()
            for name, values in self._aggregates.items():
                self._ledger.reduce(name, None, self.spec.aggregator(name).kind.to_arrow(values))
                values.clear()
        except Exception as error:
            self._failure = error
            raise

    def _flush_messages(self) -> None:
        if not self._firsts:
            return
        messages, positions = self.column(self.spec.message, self._messages), np.array(self._firsts)
        if self._fans:
            counts, (rows, sizes) = np.ones(len(positions), np.int64), np.array(self._fans).T
            counts[rows] = sizes
            widest = int(counts.argmax())
            if (
                not self.spec.combines_at_sender
                and counts[widest] * size_of(messages.take([widest])) > self._ledger.bytes_left
            ):
                self._ledger.overflow(self._senders(positions[widest]))
            messages, positions = messages.take(np.repeat(np.arange(len(counts)), counts)), ranges(positions, counts)
        columns = self._senders(positions), self._work.topology.slots[self._positions[positions]]
        self._ledger.sent += len(positions)
        self._firsts, self._messages, self._fans = [], [], []
        rows = pa.StructArray.from_arrays(
            [*(pa.array(x, INT.stored) for x in columns), messages], self.spec.logs["edge_messages"].names
        )
        self._ledger.log("edge_messages", rows)

    def _senders(self, positions: Any) -> Any:
        return np.repeat(self._work.vertices, self._degrees)[positions]


class _GasBlock(_Block):
    """See `gas.GasBlock`."""

    positions, has_parts = range, False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.phase, self.reducer = self._work.near["phase"], reducers_of(self.spec).get(None)
        self._part = "scatter" if self.phase == gas.SCATTER else "the program"
        self._lists, self._stores = dict[str, list[Any]](), dict[str, _Store]()

    def _list(self, name: str, places: Callable[[], Array | slice]) -> list[Any]:
        if name not in self._lists:
            given = self._work.near[name]
            given = given() if callable(given) else given
            is_array = isinstance(given, np.ndarray)
            self._lists[name] = (
                given[places()].tolist() if is_array else self.spec.value.to_python(given.take(places()))
            )
        return self._lists[name]

    def across(self, name: str, python: type, position: int) -> Any:
        return self._list(name, lambda: self._work.topology.slots[self._positions])[position]

    def at(self, name: str, python: type, row: int) -> Any:
        return self._list(name, lambda: self._work.vertices)[row]

    def array(self, name: str, python: type) -> list[Any]:
        return self._list(name, lambda: slice(None))

    def store(self, name: str, kind: Any) -> _Store:
        return self._stores.setdefault(name, _Store(kind, {}))

    def messages(self, row: int) -> list[Any]:
        low, high = self._work.bounds[row : row + 2]
        return self.spec.message.to_python(self._work.messages[low:high]) if low < high else []

    def identity(self) -> Any:
        column = self._work.near["identity"]
        return None if column is None else self.spec.message.to_python(column)[0]

    def unshared(self, kind: Any, value: Any) -> Any:
        return kind.check(value) if kind.mutable else value

    def tidied(self, total: Any) -> Any:
        return total

    def tidy(self) -> None: ...
    def note_more_than_neighbor(self) -> None: ...
    def expect(self, row: int) -> None: ...


@dataclass
class _Store:
    kind: Any
    held: dict[int, Any]

    def get(self, at: int) -> Any:
        return self.kind.check(self.held[at]) if self.kind.mutable else self.held[at]

    def put(self, at: int, value: Any) -> None:
        self.held[at] = self.kind.check(value)
