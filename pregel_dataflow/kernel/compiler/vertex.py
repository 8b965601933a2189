"""The vertex that a compiled program sees."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.core import types

from pregel_dataflow.graph.ids import scramble
from pregel_dataflow.kernel.compiler.edges import DRAWS, FLAGS, PLACE, SENT, edge_members
from pregel_dataflow.kernel.compiler.memory import number, words
from pregel_dataflow.kernel.compiler.outbox import logger
from pregel_dataflow.kernel.compiler.pipeline import trusted
from pregel_dataflow.kernel.compiler.program import CompiledProgram
from pregel_dataflow.kernel.compiler.structs import ByName, Method, Property, Refusal, Struct
from pregel_dataflow.kernel.compiler.values import reader, variable, writer
from pregel_dataflow.kernel.native import frame as f
from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.kernel.native.words import is_native, width
from pregel_dataflow.kernel.randomness import drawer
from pregel_dataflow.model.spec import AggregatorSpec, Spec
from pregel_dataflow.model.types import nullable

_draw = trusted(drawer(np.uint64, trusted(scramble)))


def vertex_struct(plan: Plan, program: CompiledProgram, fold: Any, acting: bool) -> Struct:
    """For `compute`, or without `acting` for `initial_value`. The fields after PLACE are its row and value."""
    spec = plan.spec
    vertex = Struct("vertex", **PLACE, _row=types.int64, _value=types.voidptr)
    vertex.members = _reading(spec) | edge_members(plan, fold, acting)
    kind = spec.value if acting else spec.input
    if is_native(kind):
        _, get, put = variable(kind)
        vertex.members["value"] = Property(trusted(lambda vertex: get(vertex._value)))
    else:
        vertex.members["value"] = Refusal(f"input values of {kind} do not compile")
    aggregated, aggregate, read_at, partial_at = {}, {}, 0, 0
    for name, aggregator in spec.aggregators.items():
        if is_native(aggregator.kind):
            aggregated[name] = _aggregated(aggregator, read_at)
            aggregate[name] = _aggregate(program, name, aggregator, partial_at)
            read_at += width(aggregator.read_kind)
            partial_at += width(nullable(aggregator.kind))
    vertex.members["aggregated"] = ByName(aggregated)
    if acting:
        setter = Method(trusted(lambda vertex, value: put(vertex._value, value)), {1: (kind, "the vertex value")})
        vertex.members |= _actions(spec) | {"aggregate": ByName(aggregate), "value=": setter}
    return vertex


def _reading(spec: Spec) -> dict[str, Any]:
    read_id, id_size = reader(spec.id), width(spec.id)

    def num_vertices(vertex: Any) -> Any:
        words(vertex._frame, f.COUNTERS)[f.READ_COUNTS] = 1
        return number(vertex._frame, f.NUM_VERTICES)

    def random(vertex: Any) -> Any:
        vertex._state[DRAWS] += 1
        key = np.uint64(number(vertex._frame, f.RANDOM_KEY)) + np.uint64(2**63)
        return _draw(key, np.uint64(words(vertex._frame, f.HASHES)[vertex._row]), np.uint64(vertex._state[DRAWS]))

    return {
        "id": Property(trusted(lambda vertex: read_id(words(vertex._frame, f.IDS), vertex._row * id_size))),
        "superstep": Property(trusted(lambda vertex: number(vertex._frame, f.SUPERSTEP))),
        "num_vertices": Property(trusted(num_vertices)),
        "num_edges": Property(trusted(lambda vertex: number(vertex._frame, f.NUM_EDGES))),
        "random": Method(trusted(random)),
    }


def _actions(spec: Spec) -> dict[str, Any]:
    id, edge = (spec.id, "an id"), (spec.edge, "an edge value")
    mail, emitted, add_vertex, remove_vertex, add_edge, remove_edge = (
        logger(spec, log) for log in ("id_mail", "emitted", "add_vertex", "remove_vertex", "add_edge", "remove_edge")
    )

    def vote_to_halt(vertex: Any) -> None:
        vertex._state[FLAGS] |= f.HALTED

    def send(vertex: Any, target: Any, message: Any) -> None:
        vertex._state[SENT] += 1
        mail(vertex._frame, (vertex._index, target, message))

    actions: dict[str, tuple[Any, dict[int, Any]]] = {
        "vote_to_halt": (vote_to_halt, {}),
        "send": (send, {1: id, 2: (spec.message, "a message")}),
        "emit": (lambda v, row: emitted(v._frame, (v._index, row)), {1: (spec.row, "an emitted row")}),
        "request_add_vertex": (
            lambda v, id, value=None: add_vertex(v._frame, (v._index, id, value)),
            {1: id, 2: (nullable(spec.value), "the vertex value")},
        ),
        "request_remove_vertex": (lambda v, id: remove_vertex(v._frame, (v._index, id)), {1: id}),
        "request_add_edge": (
            lambda v, src, dst, value=1: add_edge(v._frame, (v._index, src, dst, value)),
            {1: id, 2: id, 3: edge},
        ),
        "request_remove_edge": (lambda v, src, dst: remove_edge(v._frame, (v._index, src, dst)), {1: id, 2: id}),
    }
    members: dict[str, Any] = {name: Method(trusted(function), takes) for name, (function, takes) in actions.items()}
    if not is_native(spec.row):
        members["emit"] = Refusal(f"rows of {spec.row} do not compile; declare another row_type in the program")
    if not is_native(spec.edge):
        members["request_add_edge"] = Refusal(f"edge values of {spec.edge} do not compile")
    return members


def _aggregated(aggregator: AggregatorSpec, at: int) -> Method:
    read = reader(aggregator.read_kind)
    return Method(trusted(lambda vertex, name: read(words(vertex._frame, f.AGGREGATED), at)))


def _aggregate(program: CompiledProgram, name: str, aggregator: AggregatorSpec, at: int) -> Method:
    """A partial result is a flag that says whether there is one, and then the value."""
    kind, role = aggregator.kind, f"aggregator {name!r}"
    combine, place = program.reduction(aggregator.combine)
    read, write = reader(kind), writer(kind, f"the result of {role}", reuse=True, place=place)

    def aggregate(vertex: Any, name: str, value: Any) -> None:
        frame, partials = vertex._frame, words(vertex._frame, f.PARTIALS)
        if partials[at]:
            write(frame, partials, at + 1, combine(frame, read(partials, at + 1), value))
        else:
            write(frame, partials, at + 1, value)
            partials[at] = 1

    return Method(trusted(aggregate), {2: (kind, role)})
