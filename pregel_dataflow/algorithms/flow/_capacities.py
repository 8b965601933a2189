"""Capacities as whole numbers, so that no excess is lost to rounding, and no answer depends on the order of sums."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import pregel_dataflow as pregel

V = TypeVar("V")
M = TypeVar("M")

UNITS = 2**60
"""The source starts with this excess, and no edge can carry more."""


class Flow(NamedTuple):
    src: pregel.VertexId
    dst: pregel.VertexId
    capacity: float
    flow: float


@dataclass(frozen=True)
class FlowProgram(pregel.Program[V, M]):
    source: pregel.VertexId
    target: pregel.VertexId
    directed: bool
    limit: float
    """A power of two that exceeds the flow. It is worth `UNITS`."""

    row_type = Flow

    def units(self, capacity: float) -> int:
        return int(min(capacity, self.limit) / self.limit * UNITS)

    def amount(self, units: int) -> float:
        return float(units) / float(UNITS) * self.limit

    def note_rounding(self, vertex: pregel.Vertex[Any, Any], capacity: float) -> None:
        if self.amount(self.units(capacity)) < min(capacity, self.limit):
            vertex.aggregate("rounded", True)


ROUNDED = pregel.Aggregator(pregel.Or, bool, sticky=True)
FLOW = pregel.Aggregator(pregel.Sum, int, sticky=True)
