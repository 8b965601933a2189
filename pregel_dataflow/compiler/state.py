"""What a pass keeps as it walks a program, and what it hands to the next pass."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pregel_dataflow.compiler import ir
from pregel_dataflow.compiler.source import Definition
from pregel_dataflow.compiler.types import (
    Shape,
    Type,
    Value,
)

Variable = tuple[int, str]
"""A variable's identity: the site of its frame, and its name."""
Variables = dict[Variable, Value]
Body = Callable[[Value], Any]


class Dead(Exception):
    """Raised when the point being compiled is unreachable."""


class Refusal(Exception):
    """Raised when something does not compile. A refusal without a message only follows from an earlier one."""


@dataclass
class Memory:
    """What the passes over one program have learnt."""

    sites: dict[Any, int] = field(default_factory=dict)
    shapes: dict[Any, Shape] = field(default_factory=dict)
    loops: dict[int, dict[Variable, Type]] = field(default_factory=dict)
    maybe_unset: set[Variable] = field(default_factory=set)
    read_ahead: set[Variable] = field(default_factory=set)
    closures: dict[Any, Any] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    left_out: set[int] = field(default_factory=set)
    """The sites of those members of unions for which something does not compile."""


@dataclass(eq=False)
class Join:
    arrivals: list[tuple[ir.Block, Variables, Value]] = field(default_factory=list)


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    definition: Definition
    site: int
    outer: Frame | None
    """The frame that defined the function, or None if it was defined outside compiled code."""
    caller: Frame | None
    node: ast.AST
    forks: int = 0
    """How many branches had been emitted when the call began."""
    returns: Join = field(default_factory=Join)
    loops: list[tuple[Join, Join]] = field(default_factory=list)
    """For each open loop, the targets of `break` and `continue`."""
    labels: dict[Any, Join] = field(default_factory=dict)
    on_yield: Body | None = None

    def chain(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller
