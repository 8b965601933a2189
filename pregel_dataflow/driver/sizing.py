"""What a run needs in memory and on disk, and whether the tasks of a span can hold all their blocks at once.

The factors here are fitted to measurements, which the benchmark's suite `estimates` repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from pregel_dataflow.cluster.interface import KEPT_LINEAGE_BYTES, Cluster
from pregel_dataflow.kernel.native import gather
from pregel_dataflow.kernel.output_buffer import size_of
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.storage.facts import BlockFacts
from pregel_dataflow.storage.memory import memory_of_core

EDGES_THAT_FIT = 128_000_000
"""A task with the memory that the manual asks for can hold so many edges, even if they are not mapped."""
_GUESSED_BYTES = 128
"""What a value or a message with containers or texts is taken to need."""
_PROCESS_BYTES = 110 << 20
"""What Python and its libraries take in each process."""


class BlockSizes(NamedTuple):
    """Counts for one block, and then sizes in bytes."""

    vertices: int
    edges: int
    ghosts: int
    graph: int
    ids: int
    edge_values: int
    values: int
    messages: int
    others: int
    """Requests and emitted rows."""
    memory: int


def total(blocks: Sequence[BlockSizes]) -> BlockSizes:
    return BlockSizes(*map(sum, zip(*blocks, strict=True)))


@dataclass(frozen=True)
class Needs:
    """What an executor needs for its blocks, of which it works on one for each slot at a time."""

    cluster: Cluster
    spec: Spec
    blocks: Sequence[BlockSizes]
    slots: int
    memory: int

    @property
    def peak_bytes(self) -> int:
        whole, at_once = total(self.blocks), total(sorted(self.blocks, key=lambda x: x.graph)[-self.slots :])
        beyond_an_int = max(whole.ids / max(whole.vertices, 1) - 8, 0)
        loading = (14 + beyond_an_int) * at_once.edges + 2.2 * at_once.graph
        running = self._state_bytes + min(self._waiting_bytes, self.memory // 2) + self._working_bytes(at_once)
        if not self.cluster.has_lineage:  # only the spark runner maps its blocks
            running += self._graph_bytes + self._matrix_bytes
        if not self.cluster.remote:  # all rows wait for their blocks in this process
            loading += (20 + 1.5 * beyond_an_int) * whole.edges + whole.edge_values + self._graph_bytes - at_once.graph
        return int(max(loading, running)) + _PROCESS_BYTES * (self.slots if self.cluster.remote else 1)

    @property
    def disk_bytes(self) -> int:
        if not self.cluster.remote:
            return self.spilled_bytes
        whole = total(self.blocks)
        # The shuffle that a block is built from stays. That of the input's rows is removed if it is large.
        rows, routes = 5 * whole.edges + whole.edge_values, 3.3 * whole.edges + whole.edge_values + 3 * whole.ghosts
        kept = routes + (rows if routes * self.cluster.executors() <= KEPT_LINEAGE_BYTES else 0)
        graph = (kept + whole.graph) * self._graph_bytes / max(whole.graph, 1)
        return int(graph + self._matrix_bytes + (whole.ids + whole.values) / 2 + self.spilled_bytes)

    @property
    def spilled_bytes(self) -> int:
        return max(self._waiting_bytes - self.memory // 2, 0)

    @property
    def _graph_bytes(self) -> int:
        """In-edges lie in a second set of blocks, beside those that were loaded."""
        return int(total(self.blocks).graph * {"out": 1, "in": 2, "both": 1.5}[self.spec.direction])

    @property
    def _matrix_bytes(self) -> int:
        may_gather = self.spec.gas or (self.spec.combines_at_sender and not self.spec.may_use_edges)
        sizes = (4 * x.edges + 6 * x.ghosts for x in self.blocks if gather.pays(x.edges, x.ghosts))
        return sum(sizes) if may_gather and self.spec.message.flat else 0

    @property
    def _state_bytes(self) -> int:
        whole = total(self.blocks)
        value, message = whole.values / max(whole.vertices, 1), whole.messages / max(whole.ghosts, 1)
        return _held_bytes(self.spec, whole.vertices, whole.ghosts, value, message)

    @property
    def _waiting_bytes(self) -> int:
        """The uncombined messages of two supersteps exist at once. They share half of `memory` with other rows."""
        whole, are_combined = total(self.blocks), self.spec.combines_at_sender or self.spec.gas
        return whole.others + (0 if are_combined else 2 * whole.messages)

    def _working_bytes(self, at_once: BlockSizes) -> int:
        """Returns what the slots need while they deliver, compute and send."""
        if self.spec.combines_at_sender or self.spec.gas:
            return at_once.messages + (4 * at_once.edges if self._matrix_bytes else 0)
        return min(2 * at_once.messages, self.memory // 2)


def why_no_span(cluster: Cluster, spec: Spec, facts: Sequence[BlockFacts], tasks: int, are_mapped: bool) -> str | None:
    """Returns why so many tasks cannot hold these blocks, or None. By shuffle, a task holds one block at a time."""
    edges = sum(each.edges for each in facts) // tasks
    if tasks == len(facts) or edges <= EDGES_THAT_FIT:
        return None
    if not are_mapped:
        return f"each of {tasks} tasks would hold {edges:,} edges at once"
    vertices, ghosts = sum(each.vertices for each in facts), sum(each.ghosts for each in facts)
    needed = _held_bytes(spec, vertices, ghosts, _width(spec.value), _width(spec.message)) / tasks
    if needed > (available := cluster.worker_memory() or memory_of_core()):
        return f"each of {tasks} tasks would need {needed / 2**30:.1f} GiB for state, and has {available / 2**30:.1f}"
    return None


def _held_bytes(spec: Spec, vertices: int, ghosts: int, value: float, message: float) -> int:
    """Returns what a worker holds for its vertices and ghosts, given the bytes of one value and of one message.

    Until a stage is committed, there is an old and a new state, each with the list of the active vertices.
    """
    of_vertex, of_ghost = 2 * (value + 8), 0.0
    if spec.gas:
        of_ghost = 2 * value + 8
    elif spec.combines_at_sender:
        of_vertex, of_ghost = of_vertex + 2 * (message + 4), message + 8
    return int(vertices * of_vertex + ghosts * of_ghost)


def _width(kind: ValueType) -> int:
    return size_of(pa.nulls(1, kind.stored)) if kind.flat else _GUESSED_BYTES
