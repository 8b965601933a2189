"""The backend of interpreted vertices. It reads columns as lists, and collects effects to store them as columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.kernel import gas
from pregel_dataflow.kernel.blame import blame
from pregel_dataflow.kernel.executor import Work
from pregel_dataflow.kernel.output_buffer import OutputBuffer, reducers_of
from pregel_dataflow.kernel.randomness import stream_key
from pregel_dataflow.kernel.vertex import InitialEdge, checked
from pregel_dataflow.model.exact import order_sets
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import INT, ValueType, parts_within
from pregel_dataflow.storage.ids import Array, hashes, offsets_of, ranges

PIECE = 1 << 16
"""About how many vertices, edges and messages are Python objects at one time."""

_FIRST_FLUSH = 16
_MOST_FLUSHED_BYTES = 1 << 21
_ROLES = {"id": "an id", "target": "an id", "message": "a message", "row": "an emitted row", "value": "an edge value"}


class Misfit(BaseException):
    """A value in a column has the wrong type. This is not an Exception, so a program's own handlers let it pass."""


class InterpretedBackend:
    """Implements `vertex.Backend` for the interpreter. Positions count only the edges of this piece of work."""

    lazy = False

    def __init__(self, runner: Any, work: Work, edge: type, output: OutputBuffer, strict: bool = False) -> None:
        self.spec: Spec = runner.spec
        self.strict = strict
        self._runner, self._work, self._edge, self._output = runner, work, edge, output
        stage, offsets = work.stage, work.topology.offsets
        self.superstep, self.num_edges = stage.superstep, stage.num_edges
        self.key = stream_key(runner.seed, stage.superstep, edge is InitialEdge, work.round)
        self.values = (self.spec.input if edge is InitialEdge else self.spec.value).to_python(work.values)
        self._degrees = offsets[work.vertices + 1] - offsets[work.vertices]
        self.edge_range = list(
            zip(offsets_of(self._degrees).tolist(), self._degrees.tolist(), strict=False)
        ).__getitem__
        self.value = self.values.__getitem__
        self._edges: list[Any] = []
        self._copies = strict or self.spec.message.mutable
        self._shallow = self.spec.message.python if self.spec.message.shallow and not strict else None
        self._most = _FIRST_FLUSH
        """How many messages, or rows of a log, may wait. It is low until a flush has shown how large they are."""
        self._largest_row = 1
        self._firsts: list[int] = []
        self._messages: list[Any] = []
        self._counts: dict[int, int] = {}
        """The number of edges for each of `_messages` that goes to all neighbours, by its index."""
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
        return self.spec.id.to_python(topology.targets.take(topology.ghost_index[self._positions]))

    @cached_property
    def ghosts(self) -> Any:
        return self._work.topology.ghost_index[self._positions].tolist()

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
        if len(values) > PIECE:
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
        if len(rows) > self._most:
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
        self._counts[len(self._firsts)] = count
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
            raise Misfit(error) from None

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
                    self._output.sent += len(rows) * (name == "id_messages")
                    self._store(name, pa.StructArray.from_arrays(columns, record.names))
                    rows.clear()
            for name, values in self._aggregates.items():
                self._output.reduce(name, None, self.spec.aggregator(name).kind.to_arrow(values))
                values.clear()
        except Exception as error:
            self._failure = error
            raise

    def _flush_messages(self) -> None:
        if not self._firsts:
            return
        messages, firsts = self.column(self.spec.message, self._messages), np.array(self._firsts)
        counts = np.ones(len(firsts), np.int64)
        counts[list(self._counts)] = list(self._counts.values())
        self._firsts, self._messages, self._counts = [], [], {}
        self._output.sent += int(counts.sum())
        if self.spec.combines_at_sender:
            positions, rows = ranges(firsts, counts), np.repeat(np.arange(len(counts)), counts)
            ghosts = self._work.topology.ghost_index[self._positions[positions]]
            name, numbers = "ghost_messages", [self._senders(positions), ghosts]
        else:
            firsts, counts = firsts[rows := np.flatnonzero(counts)], counts[rows]
            name, numbers = "edge_messages", [self._senders(firsts), self._positions[firsts], counts]
        columns = [*(pa.array(x, INT.stored) for x in numbers), messages.take(rows)]
        self._store(name, pa.StructArray.from_arrays(columns, self.spec.logs[name].names))

    def _store(self, name: str, rows: pa.StructArray) -> None:
        self._largest_row = max(self._largest_row, rows.get_total_buffer_size() // max(len(rows), 1))
        self._most = min(self._work.output_bytes, _MOST_FLUSHED_BYTES) // self._largest_row
        self._output.log(name, rows)

    def _senders(self, positions: Any) -> Any:
        return np.repeat(self._work.vertices, self._degrees)[positions]


class InterpretedGasBackend(InterpretedBackend):
    """Implements `gas.GasBackend` for the interpreter."""

    positions, has_parts, has_totals = range, False, False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.phase, self.reducer = self._work.gas_arrays["phase"], reducers_of(self.spec).get(None)
        self._part = "scatter" if self.phase == gas.SCATTER else "the program"
        self._lists, self._stores = dict[str, list[Any]](), dict[str, _Store]()

    def _list(self, name: str, places: Callable[[], Array | slice]) -> list[Any]:
        if name not in self._lists:
            given = self._work.gas_arrays[name]
            given = given() if callable(given) else given
            is_array = isinstance(given, np.ndarray)
            self._lists[name] = (
                given[places()].tolist() if is_array else self.spec.value.to_python(given.take(places()))
            )
        return self._lists[name]

    def across(self, name: str, python: type, position: int) -> Any:
        return self._list(name, lambda: self._work.topology.ghost_index[self._positions])[position]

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
        column = self._work.gas_arrays["identity"]
        return None if column is None else self.spec.message.to_python(column)[0]

    def unshared(self, kind: Any, value: Any) -> Any:
        """Returns a copy whose sets have the order in which they were read, as those of machine code do."""
        if not kind.mutable:
            return value
        return order_sets(kind.check(value), depth=1) if _has_sets(kind) else kind.check(value)

    def tidied(self, total: Any) -> Any:
        return total

    def tidy(self) -> None: ...
    def note_edge_is_read(self, method: str) -> None: ...
    def expect(self, row: int) -> None: ...


@lru_cache(64)
def _has_sets(kind: ValueType) -> bool:
    return any(part.python in (set, frozenset, object) for part in parts_within(kind))


@dataclass
class _Store:
    kind: Any
    held: dict[int, Any]

    def get(self, at: int) -> Any:
        return self.kind.check(self.held[at]) if self.kind.mutable else self.held[at]

    def put(self, at: int, value: Any) -> None:
        self.held[at] = self.kind.check(value)
