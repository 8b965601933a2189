"""Chooses between machine code and the interpreter."""

from __future__ import annotations

from typing import Literal

from pregel_dataflow.errors import CompileError
from pregel_dataflow.kernel.block_executor import BlockExecutor
from pregel_dataflow.kernel.executor import Executor
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native.executor import Native
from pregel_dataflow.kernel.native.plan import Obstacle
from pregel_dataflow.model.block_program import BlockProgram
from pregel_dataflow.model.spec import Spec


def choose_executor(spec: Spec, compile: bool | Literal["auto"], seed: int, budget: int) -> tuple[Executor, str | None]:
    """The executor, and what kept the program from compiling, if anything did."""
    interpreter = Interpreter(spec, seed, budget)
    if isinstance(spec.program, BlockProgram):
        return BlockExecutor(spec.program, interpreter), None
    if not compile:
        return interpreter, None
    try:
        return Native.of(interpreter, required=compile != "auto"), None
    except Obstacle as obstacle:
        if compile != "auto":
            raise CompileError(f"{type(spec.program).__name__} cannot compile: {obstacle}") from obstacle.__cause__
        return interpreter, str(obstacle)
