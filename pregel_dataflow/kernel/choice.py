"""Chooses between machine code and the interpreter."""

from __future__ import annotations

import functools
import warnings
from typing import Literal, NamedTuple

from pregel_dataflow.compiler.machine_code import why_unavailable
from pregel_dataflow.errors import CompileError, CompileWarning
from pregel_dataflow.kernel.block_executor import BlockExecutor
from pregel_dataflow.kernel.executor import Executor
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native.build import build
from pregel_dataflow.kernel.native.executor import Native
from pregel_dataflow.kernel.profiling import Profiled
from pregel_dataflow.kernel.spot_check import SpotChecked
from pregel_dataflow.model.block_program import BlockProgram
from pregel_dataflow.model.guesses import with_guesses
from pregel_dataflow.model.program import Program, overrides
from pregel_dataflow.model.spec import Spec


class Choice(NamedTuple):
    spec: Spec
    """The program's spec. If `compute` is compiled, it has the compiler's guesses for undeclared types."""
    executor: Executor
    diagnostic: str | None = None
    """Which parts of the program run interpreted, and why."""

    @property
    def is_compiled(self) -> bool:
        executor = self.executor.executor if isinstance(self.executor, Profiled) else self.executor
        return not (isinstance(executor, Interpreter) or self.diagnostic)


def suits_threads(executor: Executor) -> bool:
    """Returns whether none of the user's code needs Python's lock, for which threads would have to take turns."""
    executor = executor.executor if isinstance(executor, Profiled) else executor
    executor = executor.native if isinstance(executor, SpotChecked) else executor
    if not isinstance(executor, Native) or not executor.is_whole:
        return False
    has_handlers = any(overrides(executor.spec.program, name) for name in vars(Program) if name.startswith("on_"))
    return not has_handlers and not any(unit.calls_python for unit, _ in executor.units.values())


@functools.cache
def _warn_once(message: str) -> None:
    """Warns once in a process, since the cause lies in the process and one algorithm may run many programs."""
    warnings.warn(message, CompileWarning, stacklevel=5)


def choose_executor(
    spec: Spec,
    compile: bool | Literal["auto"],
    seed: int,
    budget: int | None = None,
    spot_check: bool = False,
    profile: bool = False,
) -> Choice:
    choice = _choose(Interpreter(spec, seed, budget), compile, spot_check, profile)
    return choice._replace(executor=Profiled(choice.executor, type(spec.program).__module__)) if profile else choice


def _choose(interpreter: Interpreter, compile: bool | Literal["auto"], spot_check: bool, profile: bool) -> Choice:
    spec = interpreter.spec
    if compile and (reason := why_unavailable()):
        if compile != "auto":
            raise CompileError(f"{reason}, and compile=True forbids the interpreter")
        _warn_once(f"all programs run interpreted, and far more slowly: {reason}")
        compile = False
    if isinstance(spec.program, BlockProgram):
        return Choice(spec, BlockExecutor(spec.program, interpreter))
    if not compile:
        return Choice(spec, interpreter)
    built, name = build(spec, profile), type(spec.program).__name__
    reasons = "\n".join(dict.fromkeys(str(each) for found in built.diagnostics.values() for each in found))
    if reasons and compile != "auto":
        raise CompileError(f"{name} cannot compile: {reasons}")
    subject = name if "compute" in built.diagnostics else f"{' and '.join(built.diagnostics)} of {name}"
    diagnostic = f"{subject} runs interpreted: {reasons}" if reasons else None
    guessed = with_guesses(spec, built.compiled.guesses)
    # The interpreter is slower on guessed types than on pickled values, so it gets the spec without guesses.
    if not built.compiled.units or ("compute" in built.diagnostics and guessed != spec):
        return Choice(spec, interpreter, diagnostic)
    fallback = Interpreter(guessed, interpreter.seed, interpreter.budget)
    native = Native(fallback, built.units_for(spec.program), required=compile != "auto", is_whole=not reasons)
    return Choice(guessed, SpotChecked(native) if spot_check else native, diagnostic)
