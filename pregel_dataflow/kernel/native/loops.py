"""The compiled loops that call a program, and the backend through which its vertices reach their block."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.columns import Source, View, read, source_of, write
from pregel_dataflow.compiler.library.interpreter_lock import TICKS_OF_A_ROW
from pregel_dataflow.compiler.library.iterators import positions
from pregel_dataflow.compiler.library.machine import (
    flag,
    give_up,
    given,
    is_shared,
    on_stack,
    peek_input,
    peek_small,
    poke_small,
    prefetch,
    set_word,
    slot,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import indices, plus, release, switch_scratch, tick
from pregel_dataflow.compiler.library.reflection import each, has_method
from pregel_dataflow.compiler.registry import FIELDS, PURE, Plain, by_type, stands_for
from pregel_dataflow.kernel.native.cells import cells_of, ghost_of
from pregel_dataflow.kernel.native.signature import Signature
from pregel_dataflow.kernel.vertex import Edge, InitialEdge, InitialVertex, Vertex, combined
from pregel_dataflow.model.types import INT

FIELDS[Edge] = FIELDS[InitialEdge] = InitialEdge.__slots__
PURE.add(Signature.log)
LEAST_GARBAGE = 1 << 20


def number(name: str, at: int) -> Any:
    return peek_input(given(name), at, int)


@stands_for(list)
class Messages(View):
    signature: Any

    flag = "messages"

    def _at(self, at: int) -> Any:
        kind, row = self.signature.message, plus(self.first, at)
        if self.signature.shares_messages:
            row = peek_small(given("message_rows"), row, 32) if given("message_rows") else row
        if self.signature.lists_in_place and not flag("messages"):
            return kind.read(_InPlace(source_of("messages", kind).at), row)
        return read("messages", kind, row)


class _InPlace(Source):
    """Reads the lists within a message as views. A program that changes one is compiled again, with copies."""

    def after(self, count: int) -> Any:
        return _InPlace(self.at + count)

    def items(self, kind: Any, row: int) -> Any:
        first, end = self.number(row, int), self.number(plus(row, 1), int)
        if first < end:
            each(lambda lane: self.after(1 + lane).expect(first, end), positions(kind.width))
        return _Items(first, unchecked("sub", end, first), kind, self.after(1))

    def expect(self, first: int, end: int) -> None:
        """Prefetches both ends of a list, which lies with its sender's others. A lane of another width does no harm."""
        prefetch(plus(word(self.at), unchecked("mul", first, 8)))
        prefetch(plus(word(self.at), unchecked("mul", plus(end, -1), 8)))


@stands_for(list)
class _Items(View):
    kind: Any
    source: Any

    flag = "messages"

    def _at(self, at: int) -> Any:
        return self.kind.read(self.source, plus(self.first, at))


@stands_for(list)
class Edges(View):
    vertex: Any

    flag = "edges"

    def _at(self, at: int) -> Any:
        return self.vertex._block.edge(self.vertex, at)


class _Ids(Plain):
    signature: Any

    def __getitem__(self, row: int) -> Any:
        return read("ids", self.signature.id, number("vertices", row))


class _Targets(_Ids):
    def __getitem__(self, position: int) -> Any:
        return read("targets", self.signature.id, ghost_of(position))


class _Ghosts(_Ids):
    def __getitem__(self, position: int) -> Any:
        return ghost_of(position)


class _EdgeValues(_Ids):
    def __getitem__(self, position: int) -> Any:
        return read("edge_values", self.signature.edge, position & given("edge_mask"))


class _Hashes(_Ids):
    def __getitem__(self, row: int) -> Any:
        return number("hashes", row)


class CompiledBackend(Plain):
    """Implements `vertex.Backend` in machine code."""

    spec: Any
    vertex_class: Any

    ids = property(lambda self: _Ids(self.spec))
    targets = property(lambda self: _Targets(self.spec))
    ghosts = property(lambda self: _Ghosts(self.spec))
    edge_values = property(lambda self: _EdgeValues(self.spec))
    hashes = property(lambda self: _Hashes(self.spec))
    superstep = property(lambda self: given("superstep"))
    num_edges = property(lambda self: given("num_edges"))
    key = property(lambda self: given("key"))
    strict = False

    @property
    def num_vertices(self) -> Any:
        set_word(f.READ_COUNTS, 1)
        return given("num_vertices")

    @property
    def lazy(self) -> bool:
        return not (self.spec.input if self.vertex_class is InitialVertex else self.spec.value).flat

    def edge_range(self, row: int) -> Any:
        index = number("vertices", row)
        return number("offsets", index), unchecked("sub", number("offsets", plus(index, 1)), number("offsets", index))

    def value(self, row: int) -> Any:
        if self.vertex_class is not InitialVertex:
            return read("values", self.spec.value, row)
        return read("values", self.spec.input, row) if self.spec.has_input else None

    def out_degree(self, row: int, held: int) -> Any:
        return number("out_degrees", number("vertices", row)) if given("out_degrees") else held

    def away(self, row: int) -> Any:
        return number("away", number("vertices", row)) if given("away") else 0

    def note_edges(self) -> None:
        set_word(f.READ_EDGES, 1)

    def is_incoming(self, position: int) -> Any:
        return given("incoming") != 0 and peek_small(given("incoming"), position, 8) != 0

    def edge(self, vertex: Any, at: int) -> Any:
        return Edge(at, vertex) if self.vertex_class is Vertex else InitialEdge(at, vertex)

    def edges(self, vertex: Any, count: int) -> Any:
        return list(Edges(0, count, vertex)) if flag("edges") else Edges(0, count, vertex)

    @by_type
    def is_field(self, value: Any) -> Any:
        return value.shared != 0 if has_method(value, "reshape") else is_shared(value)

    def _named(self, name: str, action: Any) -> Any:
        for reducer in self.spec.aggregators:
            if name == reducer.title:
                return action(reducer)
        give_up()

    def aggregated(self, name: str) -> Any:
        return self._named(name, lambda reducer: read(reducer.name, reducer.read_kind, 0))

    def aggregate(self, name: str, value: Any) -> None:
        def add(reducer: Any) -> None:
            if cells_of(reducer).usable:
                cells_of(reducer).add(0, cells_of(reducer).checked(value))
            else:
                write(("pending", reducer.name), reducer.kind, value)

        self._named(name, add)

    def log(self, name: str, row: int, *parts: Any) -> None:
        if name == "id_messages":
            set_word(f.SENT, plus(word(f.SENT), 1))
        write(name, self.spec.log(name), (number("vertices", row), *parts))

    def send(self, row: int, position: int, message: Any) -> None:
        self.send_along(row, position, None, message)

    def send_along(self, row: int, first: int, count: Any, message: Any) -> None:
        kind, combiner, end = self.spec.message, self.spec.combiner, plus(first, 1 if count is None else count)
        set_word(f.SENT, plus(word(f.SENT), 1 if count is None else count))
        if combiner is not None and cells_of(combiner).usable:
            cells, message = cells_of(combiner), cells_of(combiner).checked(message)
            if count is None:
                slot("single sends", 0)
                cells.expect(first)
                cells.add(ghost_of(first), message)
            elif count:
                set_word(slot("shared edges", 1), plus(given("shared edges"), count))
                if combiner.identity is not None and given("shares"):
                    cells.hold(number("vertices", row), message)
                else:
                    cells.add_along(first, end, message)
        elif first < end and combiner is None:
            self.log("edge_messages", row, first, 1 if count is None else count, message)
        elif first < end:
            write("sent", kind, message, count)
            for position in (first,) if count is None else indices(end, first):
                write("edge_senders", INT, number("vertices", row))
                write("edge_ghosts", INT, ghost_of(position))
        else:
            kind.check(message)


def _rows() -> Any:
    """Yields the rows that are left. It stops early when much output waits, and Python then calls again."""
    for row in indices(word(f.COUNT), word(f.ROW)):
        set_word(f.ROW, row)
        if word(f.PENDING) > f.MOST_PENDING or word(f.LOGGED) > word(f.MOST_LOGGED):
            return
        release()
        tick(TICKS_OF_A_ROW)
        yield row
    set_word(f.ROW, word(f.COUNT))


def initialize(signature: Any) -> None:
    vertex = on_stack(InitialVertex)
    vertex.__init__(CompiledBackend(signature, InitialVertex))
    for row in _rows():
        vertex._begin(row)
        write("values", signature.value, signature.program.initial_value(vertex))


def compute(signature: Any) -> None:
    def call(row: int) -> None:
        messages = messages_of(signature, row)
        copies = flag("messages") or (signature.message.mutable and not signature.lists_in_place)
        signature.program.compute(vertex, list(messages) if copies else messages)

    vertex = on_stack(Vertex)
    vertex.__init__(CompiledBackend(signature, Vertex))
    run_rows(signature, vertex, lambda: None, call)


def messages_of(signature: Any, row: int) -> Any:
    first = number("bounds", row)
    return Messages(first, unchecked("sub", number("bounds", plus(row, 1)), first), signature)


def run_rows(signature: Any, vertex: Any, prepare: Any, call: Any) -> None:
    def size(reducer: Any) -> Any:
        return given("cell_count") if reducer is signature.combiner else 1

    each(lambda reducer: cells_of(reducer).usable and cells_of(reducer).open(size(reducer)), signature.reducers)
    each(lambda reducer: cells_of(reducer).usable and cells_of(reducer).resume(), signature.aggregators)
    prepare()
    for row in _rows():
        vertex._begin(row)
        call(row)
        vertex._conclude()
        if vertex._has_value:
            write("values", signature.value, vertex._value)
        poke_small(
            given("outcomes"),
            row,
            8,
            vertex._halted * f.HALTED | vertex._removed * f.REMOVED | vertex._has_value * f.TOUCHED,
        )
    if word(f.ROW) == word(f.COUNT):
        each(lambda reducer: cells_of(reducer).usable and cells_of(reducer).close(size(reducer)), signature.reducers)


def fold(reducer: Any) -> None:
    cells, kind = cells_of(reducer), reducer.kind
    if cells.usable:
        cells.open(given("size"))
        for row in indices(word(f.COUNT)):
            if kind.mutable:
                release()
            cells.add(peek_small(given("positions"), row, 32), read("messages", kind, row))
        if word(f.LAST):
            cells.close(given("size"))
        return
    for group in _rows():
        first, base, limit = number("bounds", group), word(f.BASE), LEAST_GARBAGE
        total = read("messages", kind, number("order", first))
        for at in indices(number("bounds", group + 1), first + 1):
            tick(1)
            total = combined(reducer, total, read("messages", kind, number("order", at)))
            if word(f.BASE) != base or word(f.TOP) - base > limit:
                total = moved(kind, total)
                base, limit = word(f.BASE), 4 * (word(f.TOP) - word(f.BASE)) + LEAST_GARBAGE
        write(("combined", reducer.name), kind, total)


def moved(kind: Any, value: Any) -> Any:
    """Copies a fold's total to fresh scratch memory, so that the garbage of earlier steps can be freed.

    Strings within a container are not copied, so nothing moves if the code makes new strings.
    """
    if flag("text") and not isinstance(value, str):
        return value
    switch_scratch()
    return value + "" if isinstance(value, str) else kind.check(value)
