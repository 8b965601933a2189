"""The result of compiling a program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.diagnostics import Diagnostic
from pregel_dataflow.compiler.reads import Read, twin_in
from pregel_dataflow.model.types import ValueType

Constants = list[tuple[ValueType, Any]]


@dataclass(frozen=True)
class Compiled:
    guesses: dict[int, ValueType]
    units: dict[str, Unit]
    """The parts that compile, by the name of their method or reducer."""
    constants: dict[str, list[int]]
    """For each part, the positions in `Build.reads` of the fields and globals that it is given when it runs."""


@dataclass(frozen=True)
class Build:
    compiled: Compiled
    reads: list[Read]
    diagnostics: dict[str, list[Diagnostic]] = field(default_factory=dict)
    """Why each part that does not compile was refused, by the part's name."""

    def has_twins(self, program: Any) -> bool:
        """Whether the program's fields now hold one object in two places, which the compiler would refuse."""
        given = ([self.reads[at] for at in positions] for positions in self.compiled.constants.values())
        return any(twin_in(reads, program) is not None for reads in given)

    def units_for(self, program: Any) -> dict[str, tuple[Unit, Constants]]:
        return {
            name: (unit, [self.reads[at].constant(program) for at in self.compiled.constants[name]])
            for name, unit in self.compiled.units.items()
        }
