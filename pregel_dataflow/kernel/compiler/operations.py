"""The loops that call the program, behind one function that takes a frame."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.kernel.compiler import edges
from pregel_dataflow.kernel.compiler.memory import copy_bytes, int32s, number, octets, stack_words, words
from pregel_dataflow.kernel.compiler.outbox import buffer_of, folder
from pregel_dataflow.kernel.compiler.pipeline import trusted
from pregel_dataflow.kernel.compiler.program import CompiledProgram
from pregel_dataflow.kernel.compiler.sequences import span
from pregel_dataflow.kernel.compiler.structs import constructor
from pregel_dataflow.kernel.compiler.translate import definition_of
from pregel_dataflow.kernel.compiler.values import reader, variable, writer
from pregel_dataflow.kernel.compiler.vertex import vertex_struct
from pregel_dataflow.kernel.native import frame as f
from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.kernel.native.words import is_native, width
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.types import INT, nullable

_STATE_SIZE = edges.STATE_SIZE


@trusted
def _nothing(frame: Any) -> None:
    pass


@trusted
def _gather(frame: Any) -> None:
    spans, target = words(frame, f.VALUES_IN), number(frame, f.VALUES_OUT)
    for row in range(number(frame, f.COUNT)):
        copy_bytes(target, spans[2 * row], spans[2 * row + 1])
        target += spans[2 * row + 1]


def entry_point(plan: Plan) -> Any:
    spec, program = plan.spec, CompiledProgram(plan)
    fold = folder(plan, program) if spec.combines_at_sender or spec.combines_at_receiver else None
    initialize = _initialize(plan, program) if overrides(spec.program, "initial_value") else _nothing
    compute, fold_all = _compute(plan, program, fold), _fold_all(plan, fold) if fold else _nothing

    @trusted
    def entry(frame: Any) -> int:
        operation = number(frame, f.OPERATION)
        if operation == f.COMPUTE:
            compute(frame)
        elif operation == f.FOLD:
            fold_all(frame)
        elif operation == f.INITIALIZE:
            initialize(frame)
        else:
            _gather(frame)
        return 0

    return entry


def _fold_all(plan: Plan, fold: Any) -> Any:
    read, size = reader(plan.spec.message), width(plan.spec.message)

    @trusted
    def fold_all(frame: Any) -> None:
        for row in range(number(frame, f.COUNT)):
            fold(frame, int32s(frame, f.POSITIONS)[row], read(words(frame, f.MESSAGES), row * size))

    return fold_all


def _initialize(plan: Plan, program: CompiledProgram) -> Any:
    spec, make_self = plan.spec, program.make
    initial_value, make_vertex = (
        program.method("initial_value"),
        constructor(vertex_struct(plan, program, None, False)),
    )
    given = spec.input if is_native(spec.input) else nullable(INT)
    read, (new, _, put), given_size = reader(given), variable(given), width(given)
    write, size = (
        writer(spec.value, "the vertex value", place=definition_of(initial_value.py_func)),
        width(spec.value),
    )

    @trusted
    def initialize(frame: Any) -> None:
        state, value = stack_words(_STATE_SIZE), new()
        for row in range(number(frame, f.COUNT)):
            words(frame, f.COUNTERS)[f.ROW] = row
            state[edges.DRAWS] = state[edges.DEGREE_CHANGE] = 0
            put(value, read(words(frame, f.VALUES_IN), row * given_size))
            vertex = make_vertex((frame, state, words(frame, f.VERTICES)[row], row, value))
            write(frame, words(frame, f.VALUES_OUT), row * size, initial_value(make_self((frame,)), vertex))
        put(value, None)

    return initialize


def _compute(plan: Plan, program: CompiledProgram, fold: Any) -> Any:
    spec, make_self = plan.spec, program.make
    compute, make_vertex = program.method("compute"), constructor(vertex_struct(plan, program, fold, True))
    read, write, size = reader(spec.value), writer(spec.value), width(spec.value)
    new, get, put = variable(spec.value)
    make_messages = constructor(span("messages", spec.message))
    # Lists and vectors are copied out once, so that changing one in place works as in Python.
    unpack = trusted((lambda messages: list(messages)) if spec.message.mutable else (lambda messages: messages))
    added_edges = f.BUFFERS + 3 * buffer_of(spec, "own_edges") + f.USED

    @trusted
    def compute_all(frame: Any) -> None:
        state, value = stack_words(_STATE_SIZE), new()
        counters, bounds = words(frame, f.COUNTERS), words(frame, f.BOUNDS)
        state[edges.SENT] = 0
        for row in range(number(frame, f.COUNT)):
            counters[f.ROW] = row
            state[edges.FLAGS] = state[edges.DRAWS] = state[edges.DEGREE_CHANGE] = 0
            state[edges.FIRST_ADDED] = counters[added_edges]
            put(value, read(words(frame, f.VALUES_IN), row * size))
            vertex = make_vertex((frame, state, words(frame, f.VERTICES)[row], row, value))
            messages = make_messages((bounds[row + 1] - bounds[row], words(frame, f.MESSAGES), bounds[row]))
            compute(make_self((frame,)), vertex, unpack(messages))
            write(frame, words(frame, f.VALUES_OUT), row * size, get(value))
            octets(frame, f.FLAGS)[row] = state[edges.FLAGS]
        counters[f.SENT] = state[edges.SENT]
        put(value, None)

    return compute_all
