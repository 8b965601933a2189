"""The contract between the kernel and the code that calls the user's program, interpreted or compiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.stage import Stage
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.storage.block import Block, Topology
from pregel_dataflow.storage.ghost_table import gathered
from pregel_dataflow.storage.ids import Array, concat, offsets_of, ranges
from pregel_dataflow.storage.memory import UNLIMITED, Spillable
from pregel_dataflow.storage.repeated_texts import looked_up

Posted: TypeAlias = list[tuple[int | range, Spillable[Any]]]
"""Messages, requests or emitted rows, each part with the block that is to have it, or with the blocks of a worker."""


@dataclass
class Notes:
    """What an executor notices along the way. Unlike its result, these survive an error."""

    read_counts: bool = False
    read_edges: bool = False
    interpreted_because: str | None = None
    python_calls: int = 0
    """How often machine code has called through Python."""
    line_seconds: dict[tuple[str, int], float] = field(default_factory=dict)
    """In a profiled run, the time that was spent on each file and line of the user's."""


class Charges(NamedTuple):
    bytes_left: int
    by_sender: Array


@dataclass(frozen=True)
class Work:
    """The vertices that an executor is to run, in rising order.

    Row i has values[i], and the messages from bounds[i] to before bounds[i + 1] among those that were `received`.
    """

    stage: Stage
    topology: Topology
    vertices: Array
    values: pa.Array
    bounds: Array
    messages: pa.Array
    notes: Notes
    round: int = 0
    """Counts a monotone program's extra calls within the superstep."""
    spot_checked: bool = True
    """Whether the spot check may sample this work."""
    gas_arrays: Mapping[str, Any] = field(default_factory=dict)
    """The columns and arrays that `gas.py` reads for a `GasProgram`, indexed by ghost or by vertex, not by row."""
    block: Block | None = None
    """The loaded block, whose matrix of edges an executor may use. It is set only if `topology` has those edges."""
    is_sample: bool = False
    """Whether it only repeats some vertices of a compiled run, for the spot check or a race."""
    message_rows: Array | None = None
    """The row in `messages` of each message that was received, so many can share one. None stands for all in turn."""
    post: Callable[[str, pa.StructArray], Posted] | None = None
    """Takes some rows of the log of that name. Without it, they stay in `Effects.logs`."""
    output_bytes: int = UNLIMITED
    """The logs are posted whenever they have grown by about this much."""
    aggregates: Mapping[str, pa.Array] = field(default_factory=dict)
    """What the block's earlier vertices have aggregated. Going on from that gives floats the same digits."""
    charges: Charges | None = None
    """What the block's earlier vertices have taken from `message_budget`."""

    def received(self, positions: Array | slice = slice(None)) -> pa.Array:
        """Returns a copy of each message that was received, or of those at these positions."""
        if self.message_rows is not None:
            return looked_up(self.messages.take(self.message_rows[positions]))
        return self.messages[positions] if isinstance(positions, slice) else self.messages.take(positions)

    def pieces(self, cuts: Sequence[int]) -> Iterator[Work]:
        """Yields the work of the rows between each two cuts, with copies of their messages."""
        for low, high in pairwise(cuts):
            bounds = self.bounds[low : high + 1]
            yield replace(
                self,
                vertices=self.vertices[low:high],
                values=self.values[low:high],
                bounds=bounds - bounds[0],
                messages=self.received(slice(bounds[0], bounds[-1])),
                message_rows=None,
            )

    def received_bytes(self, sizes: Array) -> Array:
        """Returns what each vertex has received in all, given the size of each row of `messages`."""
        return np.diff(offsets_of(sizes if self.message_rows is None else sizes.take(self.message_rows))[self.bounds])

    def only(self, rows: Array) -> Work:
        counts = self.bounds[rows + 1] - self.bounds[rows]
        return replace(
            self,
            vertices=self.vertices[rows],
            values=self.values.take(rows),
            bounds=offsets_of(counts),
            messages=self.received(ranges(self.bounds[rows], counts)),
            message_rows=None,
        )

    def sample(self, rows: Array) -> Work:
        """Returns the work of some rows on a topology of just their edges, so its cost is not that of the block."""
        part = replace(self.only(rows), is_sample=True, notes=Notes(), post=None, aggregates={}, charges=None)
        if self.gas_arrays:  # a GasProgram's arrays are indexed by the block's ghosts, so the topology must stay
            return replace(part, gas_arrays={**self.gas_arrays, "per_ghost": False})
        topology = gathered(self.topology.ids.take(part.vertices), self.topology)
        return replace(part, topology=topology, vertices=np.arange(len(rows)), block=None)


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
    """Messages along edges by ghost index, if the sender combines. Otherwise they are in the logs."""
    logs: dict[str, pa.StructArray] = field(default_factory=dict)
    """The rows of each log in `Spec.logs`. Empty logs and posted ones are left out."""
    aggregates: dict[str, pa.Array] = field(default_factory=dict)
    posted: dict[str, Posted] = field(default_factory=dict)
    """What `Work.post` has returned for each log."""
    charges: Charges | None = None


class Executor(Protocol):
    """Calls a program on some vertices of a block, and returns the effects without applying them."""

    def initialize(self, work: Work) -> pa.Array:
        """Call `initial_value`. Here `work.values` are the input values."""

    def fold(self, parts: Sequence[tuple[Array, pa.Array]], size: int, notes: Notes) -> Cells:
        """Combine messages by their positions, which are below `size`, in the order given."""

    def compute(self, work: Work) -> Effects: ...


def in_turn(compute: Callable[[Work], Effects], pieces: Iterable[Work]) -> Effects:
    """Computes consecutive pieces of one work, and returns the effects that the whole would have had."""
    results: list[Effects] = []
    logs: dict[str, list[pa.StructArray]] = defaultdict(list)
    posted: dict[str, Posted] = defaultdict(list)
    for piece in pieces:
        if results:
            piece = replace(piece, aggregates=results[-1].aggregates, charges=results[-1].charges)
        results.append(effects := compute(piece))
        del piece  # its messages must be gone before those of the next are loaded
        for name, log in effects.logs.items():
            logs[name].append(log)
        for name, parts in effects.posted.items():
            posted[name] += parts
    return Effects(
        concat([effects.values for effects in results]),
        np.concatenate([effects.halted for effects in results]),
        np.concatenate([effects.removed for effects in results]),
        sum(effects.sent for effects in results),
        logs={name: concat(parts) for name, parts in logs.items()},
        aggregates=results[-1].aggregates,
        posted=posted,
        charges=results[-1].charges,
    )


def is_async_sweep(spec: Spec, work: Work) -> bool:
    """Whether this is an async `GasProgram`'s sweep, in which all vertices are rows and see the newest values."""
    return bool(spec.gas and spec.is_async and work.stage.phase == "compute")


def is_due(superstep: int) -> bool:
    """Whether slow checks run: in supersteps 0 to 3, 10, 29, 84 and so on, to hit each phase of a periodic program."""
    return superstep < 4 or any(superstep == 3**k + k - 1 for k in range(2, superstep.bit_length() + 1))


def over_budget(budget: int, superstep: int, place: str) -> PregelError:
    return PregelError(
        f"the messages, requests and rows of one block passed message_budget ({budget:,} bytes) in superstep "
        f"{superstep}, {place}. Add a combiner, use more partitions, or raise the budget. If the messages grow from "
        "one superstep to the next, send only what is new"
    )
