"""The vertex and edge objects that an interpreted program sees."""

from __future__ import annotations

import enum
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

from pregel_dataflow.errors import ProgramError
from pregel_dataflow.graph.ids import hashes
from pregel_dataflow.kernel.columns import rows_at
from pregel_dataflow.kernel.executor import Work
from pregel_dataflow.kernel.randomness import draw, stream_key
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import ValueType, nullable

_ROW_BYTES = 100
"""About what Python needs for a tuple of small numbers in a list."""


class OverBudget(BaseException):
    """No Exception, so that a program's own handlers let it pass."""


def _checked(kind: ValueType, value: Any, role: str) -> Any:
    try:
        return kind.check(value)
    except TypeError as error:
        raise TypeError(f"wrong type for {role}: {error}") from None


def _bytes_in(value: Any, depth: int = 6) -> int:
    """An estimate. The depth is limited, since objects may refer to each other."""
    if not depth or isinstance(value, (type, enum.Enum)):
        return 0
    if isinstance(value, (list, tuple, set, frozenset)):
        return sys.getsizeof(value) + sum(_bytes_in(item, depth - 1) for item in value)
    if isinstance(value, dict) or hasattr(value, "__dict__"):
        return _bytes_in(list((value if isinstance(value, dict) else vars(value)).items()), depth)
    return sys.getsizeof(value)


class Context:
    """What the vertices of one block share in one superstep."""

    def __init__(self, spec: Spec, work: Work, seed: int, budget: int, initializing: bool = False) -> None:
        self.spec, self.work, self.topology = spec, work, work.topology
        self.key = stream_key(seed, work.stage.superstep, initializing)
        self.combine = spec.combine if spec.combines_at_sender else None
        self.ids = rows_at(work.topology.ids, work.vertices)
        self.bytes_left = budget
        self.sent = 0
        self.outbox: dict[int, Any] = {}
        self.logs: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.aggregates: dict[str, Any] = {}
        self.edge_values: dict[int, Any] = {}
        self.dead_edges: list[int] = []

    def vertices(self) -> Iterator[tuple[int, Any]]:
        return zip(self.work.vertices.tolist(), self.spec.id.to_python(self.ids), strict=True)

    @cached_property
    def targets(self) -> list[Any]:
        return self.spec.id.to_python(self.topology.targets)

    @cached_property
    def hashes(self) -> list[int]:
        return list(hashes(self.ids).tolist())

    @cached_property
    def aggregated(self) -> dict[str, Any]:
        kinds, columns = self.spec.aggregators, self.work.stage.aggregated
        return {name: kinds[name].read_kind.to_python(column)[0] for name, column in columns.items()}

    def log(self, name: str, *row: Any) -> None:
        self.bytes_left -= _ROW_BYTES if type(row[-1]) in (int, float) else _ROW_BYTES + _bytes_in(row[-1])
        if self.bytes_left < 0:
            raise OverBudget
        self.logs[name].append(row)

    def send_along(self, sender: int, slots: list[int], message: Any) -> None:
        kind, combine, outbox = self.spec.message, self.combine, self.outbox
        message = _checked(kind, message, "a message")
        self.sent += len(slots)
        for slot in slots:
            if combine is None:
                self.log("edge_mail", sender, slot, message)
                continue
            own = kind.check(message) if kind.mutable else message  # a combiner may change its arguments
            outbox[slot] = kind.check(combine(outbox[slot], own)) if slot in outbox else own


class PythonEdge:
    """`position` and `slot` are None for an edge added in this call."""

    __slots__ = ("_position", "_slot", "_target", "_value", "_vertex", "_written")

    def __init__(self, vertex: _ReadingVertex, position: int | None, slot: int | None, target: Any, value: Any):
        self._vertex, self._position, self._slot = vertex, position, slot
        self._target, self._value, self._written = target, value, False

    def __repr__(self) -> str:
        return f"<edge to {self._target!r}: {self._value!r}>"

    @property
    def target(self) -> Any:
        return self._target

    @property
    def incoming(self) -> bool:
        incoming = self._vertex._context.topology.incoming
        return incoming is not None and self._position is not None and bool(incoming[self._position])

    @property
    def value(self) -> Any:
        self._written |= self._vertex._context.spec.edge.mutable
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        vertex = self._acting_vertex("writing an edge value")
        self._value, self._written = _kept(vertex._context.spec.edge, value, "an edge value"), True

    def send(self, message: Any) -> None:
        vertex = self._acting_vertex("send")
        if self._slot is None:
            vertex.send(self._target, message)
        else:
            vertex._context.send_along(vertex._index, [self._slot], message)

    def _acting_vertex(self, action: str) -> PythonVertex:
        return self._vertex if isinstance(self._vertex, PythonVertex) else _refuse_initially(action)


def _kept(kind: ValueType, value: Any, role: str) -> Any:
    """As Python assigns: the program may go on changing a list or dict through its other name."""
    copy = _checked(kind, value, role)
    alike = type(value) is type(copy) and getattr(value, "dtype", None) == getattr(copy, "dtype", None)
    return value if kind.mutable and alike else copy


def _refuse_initially(action: str) -> NoReturn:
    raise ProgramError(f"{action} is not possible in initial_value; do it in superstep 0")


class _ReadingVertex:
    __slots__ = ("_context", "_draws", "_edges", "_id", "_index", "_row", "_value")

    def __init__(self, context: Context, row: int, index: int, id: Any, value: Any) -> None:
        self._context, self._row, self._index, self._id, self._value = context, row, index, id, value
        self._edges: list[PythonEdge] | None = None
        self._draws = 0

    def __repr__(self) -> str:
        return f"<vertex {self._id!r}: {self._value!r}>"

    @property
    def id(self) -> Any:
        return self._id

    @property
    def edges(self) -> list[PythonEdge]:
        return list(self._own_edges())

    @property
    def out_degree(self) -> int:
        degrees = self._context.topology.out_degrees
        if degrees is not None:
            return int(degrees[self._index])
        return len(self._span() if self._edges is None else self._edges)

    @property
    def superstep(self) -> int:
        return self._context.work.stage.superstep

    @property
    def num_vertices(self) -> int:
        self._context.work.notes.read_counts = True
        return self._context.work.stage.num_vertices

    @property
    def num_edges(self) -> int:
        return self._context.work.stage.num_edges

    def random(self) -> float:
        self._draws += 1
        return draw(self._context.key, self._context.hashes[self._row], self._draws)

    def aggregated(self, name: str) -> Any:
        kind = self._context.spec.aggregator(name).read_kind
        value = self._context.aggregated[name]
        return kind.check(value) if kind.mutable else value

    def _span(self) -> range:
        offsets = self._context.topology.offsets
        return range(offsets.item(self._index), offsets.item(self._index + 1))

    def _own_edges(self) -> list[PythonEdge]:
        if self._edges is None:
            context, span = self._context, self._span()
            slots = context.topology.slots[span.start : span.stop].tolist()
            column = context.topology.edge_values
            values = (
                [1.0] * len(span)
                if column is None or not span
                else context.spec.edge.to_python(column.slice(span.start, len(span)))
            )
            self._edges = [
                PythonEdge(self, position, slot, context.targets[slot], value)
                for position, slot, value in zip(span, slots, values, strict=True)
            ]
        return self._edges


class InitialVertex(_ReadingVertex):
    __slots__ = ()

    @property
    def value(self) -> Any:
        return self._value

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(PythonVertex, name):
            _refuse_initially(name)
        raise AttributeError(f"a vertex has no attribute {name!r}")


class PythonVertex(_ReadingVertex):
    __slots__ = ("_halted", "_removed")

    def __init__(self, context: Context, row: int, index: int, id: Any, value: Any) -> None:
        super().__init__(context, row, index, id, value)
        self._halted = self._removed = False

    @property
    def value(self) -> Any:
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value = _kept(self._context.spec.value, value, "the vertex value")

    def vote_to_halt(self) -> None:
        self._halted = True

    def send(self, target: Any, message: Any) -> None:
        message = _checked(self._context.spec.message, message, "a message")
        self._log("id_mail", self._as_id(target), message)
        self._context.sent += 1

    def send_to_neighbors(self, message: Any) -> None:
        if self._edges is None:
            span = self._span()
            slots = self._context.topology.slots[span.start : span.stop].tolist()
        else:
            slots = [edge._slot for edge in self._edges if edge._slot is not None]
        self._context.send_along(self._index, slots, message)
        for added in (self._edges or ())[len(slots) :]:
            added.send(message)

    def aggregate(self, name: str, value: Any) -> None:
        aggregator, partials = self._context.spec.aggregator(name), self._context.aggregates
        value = _checked(aggregator.kind, value, f"aggregator {name!r}")
        if name in partials:
            value = aggregator.kind.check(aggregator.combine(partials[name], value))
        partials[name] = value

    def emit(self, row: Any) -> None:
        self._log("emitted", _checked(self._context.spec.row, row, "an emitted row"))

    def add_edge(self, target: Any, value: Any = 1) -> None:
        self._own_edges().append(PythonEdge(self, None, None, self._as_id(target), self._as_edge_value(value)))

    def remove_edge(self, target: Any) -> None:
        target = self._as_id(target)
        self._drop([edge for edge in self._own_edges() if edge._target == target])

    def remove(self) -> None:
        self._drop(list(self._own_edges()))
        self._removed = True

    def request_add_vertex(self, id: Any, value: Any = None) -> None:
        value = _checked(nullable(self._context.spec.value), value, "the vertex value")
        self._log("add_vertex", self._as_id(id), value)

    def request_remove_vertex(self, id: Any) -> None:
        self._log("remove_vertex", self._as_id(id))

    def request_add_edge(self, src: Any, dst: Any, value: Any = 1) -> None:
        self._log("add_edge", self._as_id(src), self._as_id(dst), self._as_edge_value(value))

    def request_remove_edge(self, src: Any, dst: Any) -> None:
        self._log("remove_edge", self._as_id(src), self._as_id(dst))

    def conclude(self) -> tuple[Any, bool, bool]:
        """Record the edits of edges. Returns the value, and whether the vertex halted and was removed."""
        for edge in self._edges or ():
            if edge._position is None:
                self._log("own_edges", edge._target, self._as_edge_value(edge._value), 1)
            elif edge._written:
                self._context.edge_values[edge._position] = self._as_edge_value(edge._value)
        kind = self._context.spec.value
        value = _checked(kind, self._value, "the vertex value") if kind.mutable else self._value
        return value, self._halted, self._removed

    def _drop(self, edges: list[PythonEdge]) -> None:
        self._context.dead_edges += [edge._position for edge in edges if edge._position is not None]
        dropped = set(edges)
        self._edges = [edge for edge in self._own_edges() if edge not in dropped]

    def _log(self, name: str, *row: Any) -> None:
        self._context.log(name, self._index, *row)

    def _as_id(self, id: Any) -> Any:
        return _checked(self._context.spec.id, id, "an id")

    def _as_edge_value(self, value: Any) -> Any:
        return _checked(self._context.spec.edge, value, "an edge value")
