"""What the compiler notices about the program that it is working on."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils

MARKER = "pregel.mismatch."


@dataclass(frozen=True)
class Mismatch:
    text: str
    certain: bool
    """Whether the interpreter would refuse the value too."""


@dataclass
class Findings:
    place: str = ""
    """The user's line that is being translated."""
    uses: set[str] = field(default_factory=set)
    mixes_numbers: bool = False
    """Whether a variable holds both ints and floats, so that a float may be an int in Python."""
    mismatches: list[Mismatch] = field(default_factory=list)

    def mismatch(self, builder: Any, text: str, certain: bool) -> None:
        """Mark this spot in the code. Numba also tries out types that it later widens, and drops that code."""
        marker = f"{MARKER}{len(self.mismatches)}"
        self.mismatches.append(Mismatch(f"{self.place}: {text}", certain))
        llvm.add_symbol(marker, 1)  # never called, but LLVM aborts the process over a symbol that it cannot find
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), marker), [])


current: ContextVar[Findings] = ContextVar("findings")


def give_up_if(context: Any, builder: Any, condition: Any) -> None:
    """Raise in machine code. The interpreter then finds out what the matter is."""
    with builder.if_then(condition, likely=False):
        context.call_conv.return_user_exc(builder, ArithmeticError, ())
