"""What goes into and comes out of one stage on one block. Columns are in their types' stored form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from pregel_dataflow.blocks.block import Topology
from pregel_dataflow.blocks.ids import Array
from pregel_dataflow.errors import PregelError


@dataclass(frozen=True)
class Stage:
    """The driver's order to all blocks."""

    phase: Literal["compute", "resolve", "finish"]
    superstep: int
    num_vertices: int
    num_edges: int
    aggregated: Mapping[str, pa.Array]
    """One row for each aggregator."""

    def __str__(self) -> str:
        return {"compute": "superstep {}", "resolve": "mutations before superstep {}", "finish": "result"}[
            self.phase
        ].format(self.superstep)


@dataclass(frozen=True)
class State:
    """All that a run has changed in one block. The block sends it to itself from stage to stage."""

    values: pa.Array
    active: Array
    fresh: Array | None = None
    """Which vertices still await their initial value."""
    topology: Topology | None = None
    """Replaces the loaded topology, once that has been mutated."""
    edge_values: pa.Array | None = None
    """Replaces the topology's edge values, once one has been written."""
    emitted: tuple[pa.Array, ...] = ()


@dataclass(frozen=True)
class Messages:
    """Messages from one block to one block.

    They go to `ids`, or to the positions `slots` of the route between the two blocks. With neither,
    there is one for each position of the route.
    """

    source: int
    messages: pa.Array
    slots: Array | None = None
    ids: pa.Array | None = None
    senders: pa.Array | None = None
    """If the messages are never combined: senders[i] sent the next runs[i] of them."""
    runs: Array | None = None


@dataclass(frozen=True)
class Requests:
    """Mutations of one kind that concern one block: rows of `Spec.logs[kind]`, and who asked for each."""

    kind: str
    senders: pa.Array
    rows: pa.StructArray


@dataclass(frozen=True)
class Report:
    """What one block tells the driver of one stage."""

    block: int
    found: Mapping[str, int]
    """How much of each kind the block began with. Over all blocks, that must be what the last stage left."""
    vertices: int = 0
    edges: int = 0
    active: int = 0
    ran: int = 0
    sent: int = 0
    mailed: int = 0
    """Messages that leave the block after combining."""
    requests: int = 0
    created: int = 0
    """Vertices that messages created, which the stage's `num_vertices` could not count."""
    read_counts: bool = False
    edges_changed: bool = False
    aggregates: Mapping[str, pa.Array] = field(default_factory=dict)
    seconds: float = 0.0
    trace: pa.RecordBatch | None = None
    interpreted_because: str | None = None
    changed_field: str | None = None
    error: PregelError | None = None
