"""The contract between the kernel and the code that calls the user's program, interpreted or compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.block import Topology
from pregel_dataflow.graph.ids import Array
from pregel_dataflow.kernel.records import Stage


@dataclass
class Notes:
    """What an executor notices along the way. Unlike its result, these survive an error."""

    read_counts: bool = False
    interpreted_because: str | None = None


@dataclass(frozen=True)
class Work:
    """Vertices to run, in rising order. Number i has values[i] and messages[bounds[i]:bounds[i + 1]]."""

    stage: Stage
    topology: Topology
    vertices: Array
    values: pa.Array
    bounds: Array
    messages: pa.Array
    notes: Notes


@dataclass(frozen=True)
class Cells:
    """One message for each of some rising positions."""

    positions: Array
    messages: pa.Array


@dataclass(frozen=True)
class Effects:
    """What `compute` did. `values`, `halted` and `removed` line up with `Work.vertices`."""

    values: pa.Array
    halted: Array
    removed: Array
    sent: int
    outbox: Cells | None = None
    """Messages along edges by slot, if the sender combines. Otherwise they are in the log `edge_mail`."""
    logs: dict[str, pa.StructArray] = field(default_factory=dict)
    """Those of `Spec.logs` that have rows."""
    aggregates: dict[str, pa.Array] = field(default_factory=dict)
    edge_values: pa.Array | None = None
    dead_edges: Array | None = None


class Executor(Protocol):
    def initialize(self, work: Work) -> pa.Array:
        """Call `initial_value`. Here `work.values` are the input values."""

    def fold(self, parts: Sequence[tuple[Array, pa.Array]], size: int, notes: Notes) -> Cells:
        """Combine messages by their positions, which are below `size`, in the order given."""

    def compute(self, work: Work) -> Effects: ...


def over_budget(budget: int, vertex_id: Any, superstep: int) -> PregelError:
    return PregelError(
        f"the messages, requests and rows of one block passed message_budget ({budget:,} bytes) at vertex "
        f"{vertex_id!r} in superstep {superstep}. Add a combiner, use more partitions, or raise the budget"
    )
