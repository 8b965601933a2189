"""The vertex and the edges that a program sees, and the rule of combining. Both run interpreted and compiled."""

from __future__ import annotations

from typing import Any, NoReturn, Protocol

from pregel_dataflow.errors import ProgramError
from pregel_dataflow.kernel.randomness import draw


class Backend(Protocol):
    """A vertex's access to its block. A `row` is one of the vertices that run, and a `position` one of their edges."""

    spec: Any
    superstep: int
    num_edges: int
    key: int
    lazy: bool
    """Whether a value is worth reading only when it is asked for."""
    strict: bool
    """Whether to check each value as soon as it is given, so that an error has the line of its cause."""

    @property
    def ids(self) -> Any: ...
    @property
    def hashes(self) -> Any: ...
    @property
    def targets(self) -> Any: ...
    @property
    def ghosts(self) -> Any: ...
    @property
    def edge_values(self) -> Any: ...
    @property
    def num_vertices(self) -> int: ...
    def edge_range(self, row: int) -> tuple[int, int]: ...
    def value(self, row: int) -> Any: ...
    def out_degree(self, row: int, held: int) -> int: ...
    def away(self, row: int) -> int: ...
    def note_edges(self) -> None: ...
    def is_incoming(self, position: int) -> bool: ...
    def is_field(self, value: Any) -> bool: ...
    def edge(self, vertex: Any, at: int) -> Any: ...
    def edges(self, vertex: Any, count: int) -> Any: ...
    def aggregated(self, name: str) -> Any: ...
    def aggregate(self, name: str, value: Any) -> None: ...
    def log(self, name: str, row: int, *parts: Any) -> None: ...
    def send(self, row: int, position: int, message: Any) -> None: ...
    def send_along(self, row: int, first: int, count: int, message: Any) -> None: ...


def checked(kind: Any, value: Any, role: str) -> Any:
    try:
        return kind.check(value)
    except TypeError as error:
        raise TypeError(f"wrong type for {role}: {error}") from None


def combined(reducer: Any, a: Any, b: Any) -> Any:
    """Returns `a` combined with `b`. A container is checked only at the end, since each check would copy it."""
    kind, result = reducer.kind, reducer.combine(a, b)
    return result if kind.mutable and kind.holds(result) else kind.check(result)


def kept(block: Backend, kind: Any, value: Any, role: str) -> Any:
    """Returns the value to store on assignment. A container stays aliased as in Python, unless a program's field."""
    if kind.mutable and kind.holds(value) and not block.is_field(value):
        if block.strict:
            checked(kind, value, role)
        return value
    return checked(kind, value, role)


class WeightsInDoubt(BaseException):
    """The program has read an edge value that is 1 only by default. Not an Exception, so no program catches it."""


def require_weights(block: Backend) -> None:
    if block.spec.weights_in_doubt:
        raise WeightsInDoubt


def _refuse_initially(action: str) -> NoReturn:
    raise ProgramError(f"{action} is not possible in initial_value; do it in superstep 0")


class InitialEdge:
    """An edge as `initial_value` sees it. `_at` is its index among the vertex's edges, with added ones last."""

    __slots__ = ("_at", "_vertex")

    def __init__(self, at: int, vertex: Any) -> None:
        self._at, self._vertex = at, vertex

    def __repr__(self) -> str:
        value = 1.0 if self._vertex._block.spec.weights_in_doubt else self.value
        return f"<edge to {self.target!r}: {value!r}>"

    def _is(self, other: Any) -> bool:
        return bool(self._at == other._at)

    @property
    def target(self) -> Any:
        vertex = self._vertex
        if vertex._added is None or self._at < vertex._count:
            return vertex._block.targets[vertex._first + self._at]
        return vertex._added[self._at - vertex._count]

    @property
    def _ghost(self) -> Any:
        """A number that two of the vertex's loaded edges share if their targets are equal. It is quicker to read."""
        return self._vertex._block.ghosts[self._vertex._first + self._at]

    @property
    def incoming(self) -> bool:
        vertex = self._vertex
        return bool(self._at < vertex._count and vertex._block.is_incoming(vertex._first + self._at))

    @property
    def value(self) -> Any:
        require_weights(self._vertex._block)
        return self._vertex._block.edge_values[self._vertex._first + self._at]

    @value.setter
    def value(self, value: Any) -> None:
        _refuse_initially("writing an edge value")

    def send(self, message: Any) -> None:
        _refuse_initially("send")


class Edge(InitialEdge):
    __slots__ = ()

    @property
    def value(self) -> Any:
        vertex = self._vertex
        require_weights(vertex._block)
        if vertex._edge_values is None and not vertex._block.spec.edge.mutable:
            return vertex._block.edge_values[vertex._first + self._at]
        return vertex._own_edge_values()[self._at]

    @value.setter
    def value(self, value: Any) -> None:
        block = self._vertex._block
        self._vertex._own_edge_values()[self._at] = kept(block, block.spec.edge, value, "an edge value")

    def send(self, message: Any) -> None:
        vertex = self._vertex
        if vertex._added is None or self._at < vertex._count:
            vertex._block.send(vertex._row, vertex._first + self._at, message)
        else:
            vertex.send(self.target, message)


class Reader:
    """The read-only part of a vertex. One object serves each vertex of a block in turn."""

    __slots__ = ("_added", "_block", "_count", "_degree", "_draws", "_first", "_has_value", "_left", "_row", "_value")

    def __init__(self, block: Backend) -> None:
        self._block = block

    def __repr__(self) -> str:
        return f"<vertex {self.id!r}: {self._read()!r}>"

    def _begin(self, row: int) -> None:
        block = self._block
        self._row, self._draws, self._has_value = row, 0, not block.lazy
        self._first, self._count = block.edge_range(row)
        self._degree = self._count
        self._added: Any = None
        self._left: Any = None
        """Whether each edge is still there. It is None until the vertex adds or removes one."""
        if not block.lazy:
            self._value = block.value(row)

    def _read(self) -> Any:
        if self._block.lazy and not self._has_value:
            self._value, self._has_value = self._block.value(self._row), True
        return self._value

    @property
    def id(self) -> Any:
        return self._block.ids[self._row]

    @property
    def edges(self) -> Any:
        if self._block.spec.gas is not None:
            raise ProgramError("a GasProgram's vertex has no edges; read them in gather, and change them in scatter")
        self._block.note_edges()
        if self._left is None:
            return self._block.edges(self, self._count)
        return [self._block.edge(self, at) for at in range(len(self._left)) if self._left[at]]

    @property
    def out_degree(self) -> int:
        return self._block.out_degree(self._row, self._degree or self._block.away(self._row))

    @property
    def superstep(self) -> int:
        return self._block.superstep

    @property
    def num_vertices(self) -> int:
        return self._block.num_vertices

    @property
    def num_edges(self) -> int:
        return self._block.num_edges

    def random(self) -> float:
        self._draws += 1
        return draw(self._block.key, self._block.hashes[self._row], self._draws)

    def aggregated(self, name: str) -> Any:
        return self._block.aggregated(name)


class InitialVertex(Reader):
    __slots__ = ()

    value = property(Reader._read)

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(Vertex, name):
            _refuse_initially(name)
        raise AttributeError(f"a vertex has no attribute {name!r}")


class Vertex(Reader):
    __slots__ = ("_added_to", "_edge_values", "_halted", "_removed")

    def _begin(self, row: int) -> None:
        Reader._begin(self, row)
        self._edge_values: Any = None
        self._added_to: Any = None
        self._halted = self._removed = False

    def _write(self, value: Any) -> None:
        self._value, self._has_value = kept(self._block, self._block.spec.value, value, "the vertex value"), True

    value = property(Reader._read, _write)

    def vote_to_halt(self) -> None:
        self._halted = True

    def send(self, target: Any, message: Any) -> None:
        self._block.log("id_messages", self._row, target, message)

    def send_to_neighbors(self, message: Any) -> None:
        if self._left is None and not self._count and self._block.away(self._row):
            self._block.log("hub_broadcasts", self._row, message)
        elif self._left is None:
            self._block.send_along(self._row, self._first, self._count, message)
        else:
            for edge in self.edges:
                edge.send(message)

    def _send_along(self, positions: list[int], message: Any) -> None:
        """Sends along some of `edges`, and stores the message only once.

        It is for programs that have no combiner and change no edges, as those of patterns.
        """
        if positions:
            self._block.log("chosen_messages", self._row, positions, len(positions), message)

    def aggregate(self, name: str, value: Any) -> None:
        self._block.aggregate(name, value)

    def emit(self, row: Any) -> None:
        self._block.log("emitted", self._row, row)

    def add_edge(self, target: Any, value: Any = 1) -> None:
        spec = self._block.spec
        target, value = checked(spec.id, target, "an id"), checked(spec.edge, value, "an edge value")
        if self._added is None:
            self._added, self._added_to = [], {}
        self._added_to.setdefault(target, []).append(self._count + len(self._added))
        self._own_edges().append(True)
        self._own_edge_values().append(value)
        self._added.append(target)
        self._degree += 1

    def remove_edge(self, target: Any) -> None:
        target = checked(self._block.spec.id, target, "an id")
        self._block.note_edges()
        low, high = 0, self._count
        while low < high:  # the edges are in order of their targets
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self._block.targets[self._first + middle] < target else (low, middle)
        while low < self._count and self._block.targets[self._first + low] == target:
            self._drop(low)
            low += 1
        if self._added_to is not None and target in self._added_to:
            for at in self._added_to.pop(target):
                self._drop(at)

    def _drop(self, at: int) -> None:
        if self._own_edges()[at]:
            self._left[at] = False
            self._degree -= 1

    def remove(self) -> None:
        self._left = [False] * len(self._own_edges())
        self._degree, self._removed = 0, True

    def request_add_vertex(self, id: Any, value: Any = None) -> None:
        self._block.log("add_vertex", self._row, id, value)

    def request_remove_vertex(self, id: Any) -> None:
        self._block.log("remove_vertex", self._row, id)

    def request_add_edge(self, src: Any, dst: Any, value: Any = 1) -> None:
        self._block.log("add_edge", self._row, src, dst, value)

    def request_remove_edge(self, src: Any, dst: Any) -> None:
        self._block.log("remove_edge", self._row, src, dst)

    def _own_edges(self) -> Any:
        self._block.note_edges()
        if self._left is None:
            self._left = [True] * self._count
        return self._left

    def _own_edge_values(self) -> Any:
        if self._edge_values is None:
            self._edge_values = [self._block.edge_values[self._first + at] for at in range(self._count)]
        return self._edge_values

    def _conclude(self) -> None:
        """Record what the vertex did to its edges."""
        block, row, values = self._block, self._row, self._edge_values
        if values is not None:
            for at in range(self._count):
                block.log("edge_values", row, self._first + at, values[at])
        if self._left is not None:
            for at in range(len(self._left)):
                if at < self._count and not self._left[at]:
                    block.log("dead_edges", row, self._first + at)
                elif at >= self._count and self._left[at]:
                    block.log("own_edges", row, self._added[at - self._count], values[at])
