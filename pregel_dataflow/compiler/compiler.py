"""Repeats passes over a kernel, and all that it calls, until no type widens."""

from __future__ import annotations

import ast
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.diagnostics import Diagnostic
from pregel_dataflow.compiler.frame import LONG_TEXT
from pregel_dataflow.compiler.machine_code import VECTORIZE, load, machine_code
from pregel_dataflow.compiler.patterns import Patterns
from pregel_dataflow.compiler.source import definition_of
from pregel_dataflow.compiler.state import Dead, Frame, Memory, Refusal
from pregel_dataflow.compiler.types import Type, static

_MOST_PASSES = 40


class Compiler(Patterns):
    def __init__(self, memory: Memory, program: Any) -> None:
        super().__init__(memory, program)
        self.objects: list[Any] = []
        """The objects of Python's that the code refers to."""
        self.remembered = LONG_TEXT + 1
        self.observed: list[tuple[int, Type]] = []
        """What the program stores in each place of no declared type."""
        self.flags, self.asked = set(memory.flags), set[str]()

    def compile(self, kernel: Any, plan: Any) -> None:
        self.frame = Frame(definition_of(kernel), 0, None, None, ast.Pass())
        run, _ = self.outlined("run", "", [], lambda: self.call(static(kernel), [static(plan)]))
        self.module.export("run", run)
        if "profile" in self.flags:
            self.module.export_sampler()
        self.module.export("setup", self.outlined("setup", "", [], self._setup)[0])

    def unit(self) -> Unit:
        code = machine_code(VECTORIZE * ("vectors" in self.flags) + str(self.module))
        load(code)  # if loading fails this early, the interpreter can still take over
        lines = tuple(self.lines)
        return Unit(
            code,
            self.slots,
            tuple(self.objects),
            self.remembered,
            any(call.always for call in self.python_calls),
            "rounding" in self.flags,
            lines,
            "profile" in self.flags,
        )

    def _setup(self) -> Any:
        for key, (_, place) in self.setups.items():
            with suppress(Dead):
                self.store(self.call_outlined(*self._outlined["constant", key], []), None, place.word)
                continue
            self.fail()
        return static(None)


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int

    def fault(self, error: Exception) -> Diagnostic:
        """Returns a diagnostic for a bug in the compiler, so that the bug costs only speed."""
        return Diagnostic(self.file, self.line, f"the compiler failed on this ({error!r:.200}); please report it")


def settle(kernel: Any, plan: Any, program: Any, place: SourceLine, profiled: bool = False) -> Compiler:
    """Runs passes until the types are stable, and returns the last. Diagnostics outside user code point at `place`."""
    memory = Memory(flags={"profile"} if profiled else set())
    for _ in range(_MOST_PASSES):
        compiler = Compiler(memory, program)
        try:
            compiler.compile(kernel, plan)
        except Refusal as refusal:
            if refusal.args:
                compiler.diagnostics.append(Diagnostic(place.file, place.line, str(refusal)))
        except Exception as error:
            compiler.diagnostics.append(place.fault(error))
            return compiler
        if (compiler.flags - memory.flags) & compiler.asked:
            memory = Memory(flags=compiler.flags)
        elif not compiler.changed:
            if compiler.diagnostics or not compiler.left_out:
                return compiler
            memory.left_out |= compiler.left_out
    reason = "a nest of tuples that deepens each time round does not compile; use a list"
    compiler.diagnostics = compiler.diagnostics or [Diagnostic(place.file, place.line, reason)]
    return compiler


# CPython maps and unmaps a piece of its stack whenever calls cross the end of the last piece, which inlining does all
# the time. A frame this large gets a piece with room for all the calls below it, which saves a fifth of the time.
settle.__code__ = settle.__code__.replace(co_stacksize=1 << 18)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raises the recursion limit and pauses the garbage collector, which would double the time to compile.

    Inlining nests some twenty of the compiler's calls for each call in the program.
    """
    before, collects = sys.getrecursionlimit(), gc.isenabled()
    gc.disable()
    sys.setrecursionlimit(max(before, 20_000))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
        if collects:
            gc.enable()
