"""Whether the tasks of a span have the memory to hold all their blocks at once."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from pregel_dataflow.cluster.interface import Cluster
from pregel_dataflow.kernel.output_buffer import size_of
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.storage.facts import BlockFacts
from pregel_dataflow.storage.memory import memory_of_core

EDGES_THAT_FIT = 128_000_000
"""A task with the memory that the manual asks for can hold so many edges, even if they are not mapped."""
_GUESSED_BYTES = 128
"""What a value or a message with containers or texts is taken to need."""


def why_no_span(cluster: Cluster, spec: Spec, facts: Sequence[BlockFacts], tasks: int, are_mapped: bool) -> str | None:
    """Returns why so many tasks cannot hold these blocks, or None. By shuffle, a task holds one block at a time."""
    edges = sum(each.edges for each in facts) // tasks
    if tasks == len(facts) or edges <= EDGES_THAT_FIT:
        return None
    if not are_mapped:
        return f"each of {tasks} tasks would hold {edges:,} edges at once"
    vertices, ghosts = sum(each.vertices for each in facts), sum(each.ghosts for each in facts)
    needed = held_bytes(spec, vertices, ghosts, _width(spec.value), _width(spec.message)) / tasks
    if needed > (available := cluster.worker_memory() or memory_of_core()):
        return f"each of {tasks} tasks would need {needed / 2**30:.1f} GiB for state, and has {available / 2**30:.1f}"
    return None


def held_bytes(spec: Spec, vertices: int, ghosts: int, value: float, message: float) -> int:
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
