"""Says what keeps a program from compiling, and what it calls through Python."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.compiler.diagnostics import Diagnostic, PythonCall
from pregel_dataflow.model.binding import bind
from pregel_dataflow.model.block_program import BlockProgram
from pregel_dataflow.model.program import Program


class Explanation(list[Diagnostic]):
    """The diagnostics of a program, so it is empty if the program compiles. It prints with its `python_calls`."""

    def __init__(self, diagnostics: Iterable[Diagnostic] = (), python_calls: Iterable[PythonCall] = ()) -> None:
        super().__init__(diagnostics)
        self.python_calls = list(python_calls)

    def __repr__(self) -> str:
        return "\n".join(map(str, [*(self or ["The program compiles."]), *self.python_calls]))


def explain(program: Program[Any, Any], graph: Graph) -> Explanation:
    """Returns the diagnostics that keep the program from compiling for this graph's types, if any. Nothing is run.

    Each has a `file`, a `line` and a `reason`, and prints as the warning would. The result's `python_calls` are the
    functions that machine code calls through Python. Each has a `file`, a `line`, a `function`, and `always`, which is
    False if the usual values need no call.
    """
    from pregel_dataflow.kernel.native.analysis import explanation_of

    spec = bind(program, graph._types, directed=graph.directed)
    return Explanation() if isinstance(program, BlockProgram) else Explanation(*explanation_of(spec))
