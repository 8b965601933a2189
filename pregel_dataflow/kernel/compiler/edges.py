"""A vertex's edges in compiled code, and sending along them."""

from __future__ import annotations

from typing import Any

from numba.core import types

from pregel_dataflow.kernel.compiler.findings import current
from pregel_dataflow.kernel.compiler.memory import WORDS, as_words, int32s, number, octets, words
from pregel_dataflow.kernel.compiler.outbox import buffer_of, logger
from pregel_dataflow.kernel.compiler.pipeline import trusted
from pregel_dataflow.kernel.compiler.sequences import define_sequence
from pregel_dataflow.kernel.compiler.structs import Method, Property, Refusal, Sequence, Struct, constructor
from pregel_dataflow.kernel.compiler.values import reader, writer
from pregel_dataflow.kernel.native import frame as f
from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.kernel.native.words import is_native, width

FLAGS, DRAWS, SENT, FIRST_ADDED, DEGREE_CHANGE, STATE_SIZE = range(6)
"""The words of the running vertex's state. They lie on the stack, so LLVM keeps them in registers."""

PLACE = {"_frame": WORDS, "_state": WORDS, "_index": types.int64}
"""The fields through which a vertex and its edges find all else."""


def edge_members(plan: Plan, fold: Any, acting: bool) -> dict[str, Any]:
    """The members of the vertex that concern edges. Without `acting`, they only read."""
    spec = plan.spec
    edge = Struct("edge", **PLACE, _position=types.int64)
    read_id, id_size = reader(spec.id), width(spec.id)
    read_value, write_value = reader(spec.edge), writer(spec.edge)
    along = _sender(plan, fold)

    def send(edge: Any, message: Any) -> None:
        edge._state[SENT] += 1
        along(edge._frame, edge._index, int32s(edge._frame, f.SLOTS)[edge._position], message)

    def set_value(edge: Any, value: Any) -> None:
        frame = edge._frame
        write_value(frame, words(frame, f.EDGE_VALUES), edge._position * number(frame, f.EDGE_STRIDE), value)
        words(frame, f.COUNTERS)[f.WROTE_EDGES] = 1

    def send_to_neighbors(vertex: Any, message: Any) -> None:
        frame, index = vertex._frame, vertex._index
        slots, low, high = (int32s(frame, f.SLOTS), words(frame, f.OFFSETS)[index], words(frame, f.OFFSETS)[index + 1])
        vertex._state[SENT] += high - low
        while low < high:
            along(frame, index, slots[low], message)
            low += 1

    def out_degree(vertex: Any) -> Any:
        offsets, index = words(vertex._frame, f.OFFSETS), vertex._index
        if number(vertex._frame, f.OUT_DEGREES):
            return words(vertex._frame, f.OUT_DEGREES)[index]
        return offsets[index + 1] - offsets[index] + vertex._state[DEGREE_CHANGE]

    functions: dict[str, Any] = {
        "target": lambda e: read_id(words(e._frame, f.TARGETS), int32s(e._frame, f.SLOTS)[e._position] * id_size),
        "value": lambda e: read_value(words(e._frame, f.EDGE_VALUES), e._position * number(e._frame, f.EDGE_STRIDE)),
        "incoming": lambda e: number(e._frame, f.INCOMING) != 0 and octets(e._frame, f.INCOMING)[e._position] != 0,
        "value=": set_value,
        "send": send,
    }
    own: dict[str, Any] = {"edges": _view_of_edges(edge), "send_to_neighbors": send_to_neighbors}
    if acting and plan.edits_edges:
        functions, own = _with_edits(plan, edge, {name: trusted(x) for name, x in functions.items()})

    message, id, value = (spec.message, "a message"), (spec.id, "an id"), (spec.edge, "an edge value")
    edge.members = {name: Property(trusted(functions[name])) for name in ("target", "value", "incoming")}
    members: dict[str, Any] = {"edges": Property(trusted(own["edges"])), "out_degree": Property(trusted(out_degree))}
    if acting:
        edge.members["send"] = Method(trusted(functions["send"]), {1: message})
        edge.members["value="] = Method(trusted(functions["value="]), {1: value})
        takes: dict[str, Any] = {
            "send_to_neighbors": {1: message},
            "add_edge": {1: id, 2: value},
            "remove_edge": {1: id},
            "remove": {},
        }
        members |= {name: Method(trusted(own[name]), takes[name]) for name in takes if name in own}
    # A list in an edge could be changed in place, and that change would be lost.
    if not is_native(spec.edge) or spec.edge.mutable:
        refusal = Refusal(f"edge values of {spec.edge} do not compile")
        edge.members |= {"value": refusal, "value=": refusal}
        members["add_edge"] = refusal
    return members


def _sender(plan: Plan, fold: Any) -> Any:
    """`send(frame, sender, slot, message)`."""
    if plan.spec.combines_at_sender:
        return trusted(lambda frame, sender, slot, message: fold(frame, slot, message))
    log = logger(plan.spec, "edge_mail")
    return trusted(lambda frame, sender, slot, message: log(frame, (sender, slot, message)))


def _view_of_edges(edge: Struct) -> Any:
    edges = Sequence("edges", edge, **PLACE, _first=types.int64)
    make_edge, make_edges = constructor(edge), constructor(edges)
    define_sequence(edges, lambda s, at: make_edge((s._frame, s._state, s._index, s._first + at)))

    def view(vertex: Any) -> Any:
        offsets, index = words(vertex._frame, f.OFFSETS), vertex._index
        return make_edges((offsets[index + 1] - offsets[index], vertex._frame, vertex._state, index, offsets[index]))

    return view


def _with_edits(plan: Plan, edge: Struct, loaded: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The functions of edge and vertex for a program that edits its edges.

    An added edge is a row of the log `own_edges`. Its position is negative: the complement of the row's first word.
    """
    spec, make_edge = plan.spec, constructor(edge)
    current.get().uses.add("edits")
    read_id, read_value, write_value = reader(spec.id), reader(spec.edge), writer(spec.edge)
    log_edge, log_mail = logger(spec, "own_edges"), logger(spec, "id_mail")
    buffer = f.BUFFERS + 3 * buffer_of(spec, "own_edges")
    value_at, size = 1 + width(spec.id), width(spec.logs["own_edges"])
    target, value, incoming, set_value, send = (loaded[n] for n in ("target", "value", "incoming", "value=", "send"))
    rows = trusted(lambda frame: as_words(words(frame, f.COUNTERS)[buffer + f.ADDRESS]))

    def set_any_value(edge: Any, value: Any) -> None:
        if edge._position < 0:
            write_value(edge._frame, rows(edge._frame), ~edge._position + value_at, value)
        else:
            set_value(edge, value)

    def send_any(edge: Any, message: Any) -> None:
        if edge._position < 0:
            edge._state[SENT] += 1
            log_mail(edge._frame, (edge._index, read_id(rows(edge._frame), ~edge._position + 1), message))
        else:
            send(edge, message)

    def edges(vertex: Any) -> Any:
        frame, state, index = vertex._frame, vertex._state, vertex._index
        found = []
        for position in range(words(frame, f.OFFSETS)[index], words(frame, f.OFFSETS)[index + 1]):
            if not octets(frame, f.DEAD_EDGES)[position]:
                found.append(make_edge((frame, state, index, position)))
        for row in range(state[FIRST_ADDED], words(frame, f.COUNTERS)[buffer + f.USED], size):
            if rows(frame)[row + size - 1]:
                found.append(make_edge((frame, state, index, ~row)))
        return found

    @trusted
    def drop(edge: Any) -> None:
        edge._state[DEGREE_CHANGE] -= 1
        if edge._position < 0:
            rows(edge._frame)[~edge._position + size - 1] = 0
        else:
            octets(edge._frame, f.DEAD_EDGES)[edge._position] = 1

    def send_to_neighbors(vertex: Any, message: Any) -> None:
        for edge in vertex.edges:
            edge.send(message)

    def add_edge(vertex: Any, target: Any, value: Any = 1) -> None:
        vertex._state[DEGREE_CHANGE] += 1
        log_edge(vertex._frame, (vertex._index, target, value, 1))

    def remove_edge(vertex: Any, target: Any) -> None:
        for edge in vertex.edges:
            if edge.target == target:
                drop(edge)

    def remove(vertex: Any) -> None:
        vertex._state[FLAGS] |= f.REMOVED
        for edge in vertex.edges:
            drop(edge)

    of_edge = {
        "target": lambda e: read_id(rows(e._frame), ~e._position + 1) if e._position < 0 else target(e),
        "value": lambda e: read_value(rows(e._frame), ~e._position + value_at) if e._position < 0 else value(e),
        "incoming": lambda e: e._position >= 0 and incoming(e),
        "value=": set_any_value,
        "send": send_any,
    }
    return of_edge, {x.__name__: x for x in (edges, send_to_neighbors, add_edge, remove_edge, remove)}
