"""Carries the labels of earlier communities over to new ones.

A label is an id, so the vertex of that id can speak for it. If that vertex has been removed, a message creates it for
the length of the run.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.communities._gathering import Membership
from pregel_dataflow.algorithms.components._bypassing import Smallest

REPORT, COUNT, OFFER, CHOOSE, CONFIRM = range(5)


@dataclass(frozen=True)
class Earlier(pregel.BlockProgram[pregel.VertexId | None, bool]):
    """Reads the graph's values as ids."""

    as_ids: Callable[[pa.Array], pa.Array]

    def initial_value(self, block: pregel.ActiveBlock) -> pa.Array:  # type: ignore[override]
        return self.as_ids(block.values)

    def compute(self, block: pregel.ActiveBlock, messages: pregel.BlockMessages) -> None:  # type: ignore[override]
        block.vote_to_halt()


class BySmallestId(Smallest):
    """Labels each earlier community with its smallest id, which is a vertex. A vertex without a label is alone."""

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> pregel.VertexId:
        return vertex.id if vertex.value is None else vertex.value


@dataclass
class State:
    community: pregel.VertexId
    levels: list[pregel.VertexId]
    """It is empty for a vertex that a message has created."""
    earlier: pregel.VertexId | None
    members: list[pregel.VertexId]
    holder: pregel.VertexId | None
    """The community that keeps this vertex's id as its label."""


class Note(NamedTuple):
    kind: str
    id: pregel.VertexId
    other: pregel.VertexId
    size: int


class KeepLabels(pregel.Program[State, Note]):
    """The graph's values are a community by its smallest id, its levels and an earlier label.

    Each earlier label is offered to the community that has most of its vertices, which takes its largest offer.
    A community without one takes its smallest id. If another community keeps that as a label, it takes the smallest id
    of that community, and so on.
    """

    sequential = True

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> State:
        if vertex.value is None:
            return State(vertex.id, [], None, [], None)
        community, levels, earlier = vertex.value
        return State(vertex.id if community is None else community, list(levels or []), earlier, [], None)

    def compute(self, vertex: pregel.Vertex[State, Note], notes: Sequence[Note]) -> None:
        state, me = vertex.value, vertex.id
        if vertex.superstep == REPORT:
            label = state.earlier
            vertex.send(state.community, Note("member", me, me if label is None else label, int(label is not None)))
        elif vertex.superstep == COUNT:
            state.members = sorted([note.id for note in notes])
            for label, size in sorted(Counter([note.other for note in notes if note.size]).items()):
                vertex.send(label, Note("overlap", me, me, size))
        elif vertex.superstep == OFFER and notes:
            best = min(notes, key=lambda note: (-note.size, note.id))
            vertex.send(best.id, Note("offer", me, me, best.size))
        elif vertex.superstep == CHOOSE:
            label = min(notes, key=lambda note: (-note.size, note.id)).id if notes else me
            vertex.send(label, Note("keep" if notes else "ask", me, me, 0))
        elif vertex.superstep >= CONFIRM:
            self.answer(vertex, notes)
        if not (state.members and vertex.superstep < CHOOSE):
            vertex.vote_to_halt()

    def answer(self, vertex: pregel.Vertex[State, Note], notes: Sequence[Note]) -> None:
        state, me = vertex.value, vertex.id
        for note in [note for note in notes if note.kind == "keep"]:
            state.holder = note.id
        for note in notes:
            if note.kind == "ask" and state.holder is not None:
                vertex.send(state.holder, note)
            elif note.kind in ("ask", "keep"):
                vertex.send(note.id, Note("named", me, me, 0))
            elif note.kind == "named":
                for id in state.members:
                    vertex.send(id, Note("label", note.id, me, 0))
            else:
                state.community = state.levels[-1] = note.id


class Settle(pregel.Program[Membership, bool]):
    """Takes the memberships from the graph's values, which leaves out the vertices that `KeepLabels` has created."""

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> Membership:
        community, levels = vertex.value
        return Membership(community, levels)

    def compute(self, vertex: pregel.Vertex[Membership, bool], messages: Sequence[bool]) -> None:
        vertex.vote_to_halt()
