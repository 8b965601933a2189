"""Where compiled code puts its effects: cells that combine messages, and logs."""

from __future__ import annotations

import math
from typing import Any

from pregel_dataflow.kernel.compiler.memory import octets, reserve, words
from pregel_dataflow.kernel.compiler.pipeline import trusted
from pregel_dataflow.kernel.compiler.program import CompiledProgram
from pregel_dataflow.kernel.compiler.values import reader, writer
from pregel_dataflow.kernel.native.frame import CELLS, HEAP, PRESENT
from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.kernel.native.words import width
from pregel_dataflow.model.spec import Spec


def buffer_of(spec: Spec, log: str) -> int:
    return HEAP + 1 + list(spec.logs).index(log)


def logger(spec: Spec, log: str) -> Any:
    """`log(frame, row)`."""
    buffer, size, write = buffer_of(spec, log), width(spec.logs[log]), writer(spec.logs[log])
    return trusted(lambda frame, row: write(frame, reserve(frame, buffer, size), 0, row))


def folder(plan: Plan, program: CompiledProgram) -> Any:
    """`fold(frame, cell, message)`."""
    kind, blank = plan.spec.message, plan.blank
    assert plan.spec.combine
    combine, place = program.reduction(plan.spec.combine)
    read, size = reader(kind), width(kind)
    write = writer(kind, "the combiner's result", reuse=True, place=place)

    def fold_checking(frame: Any, cell: int, message: Any) -> None:
        cells, present = words(frame, CELLS), octets(frame, PRESENT)
        if present[cell]:
            write(frame, cells, cell * size, combine(frame, read(cells, cell * size), message))
        else:
            write(frame, cells, cell * size, message)
            present[cell] = 1

    # A cell that differs from the blank has had a message. These messages may leave no such trace.
    if type(blank) is int and blank == 0:
        may_leave_blank = trusted(lambda message: message <= 0)
    elif type(blank) is float and blank == 0:
        may_leave_blank = trusted(lambda message: message == 0 and math.copysign(1.0, message) < 0)
    else:
        may_leave_blank = trusted(lambda message: message == blank)

    def fold_blindly(frame: Any, cell: int, message: Any) -> None:
        cells = words(frame, CELLS)
        write(frame, cells, cell, combine(frame, read(cells, cell), message))
        if may_leave_blank(message):
            octets(frame, PRESENT)[cell] = 1

    return trusted(fold_checking if blank is None else fold_blindly)
