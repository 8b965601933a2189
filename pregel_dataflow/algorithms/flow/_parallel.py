"""Push-relabel on all blocks, in the pulses of Goldberg and Tarjan (1988), for a graph that is too large to gather.

An epoch labels the vertices by a breadth-first search from the sink, and then pulses for as long as that took. The sink
is the target until no more excess can reach it. Then it is the source, which takes the rest back.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.flow._capacities import FLOW, ROUNDED, UNITS, Flow, FlowProgram

LABEL, PUSH, RELABEL = range(3)
UNREACHED = 2**62
_LEAST_PULSES = 8


class Note(NamedTuple):
    """Either some flow, or the sender's new height."""

    sender: pregel.VertexId
    flow: int
    height: int
    epoch: int


@dataclass
class Node:
    """The lists have an entry for each neighbour, for which parallel edges are merged."""

    neighbors: list[pregel.VertexId]
    capacities: list[int]
    room: list[int]
    heights: list[int]
    excess: int
    height: int = UNREACHED
    epoch: int = -1
    """The epoch that the heights are from."""
    reached_target: int = -1
    """The last epoch in which the search from the target has found the vertex."""


Vertex = pregel.Vertex[Node, Note]


@dataclass(frozen=True)
class PushRelabel(FlowProgram[Node, Note]):
    direction = "both"
    aggregators = {
        **{name: pregel.Aggregator(pregel.Sum, int, sticky=True) for name in ("phase", "epoch", "pulses", "cut")},
        **{name: pregel.Aggregator(pregel.Or, bool) for name in ("labelled", "active")},
        "returning": pregel.Aggregator(pregel.Or, bool, sticky=True),
        "flow": FLOW,
        "rounded": ROUNDED,
    }

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> Node:
        neighbors: list[pregel.VertexId] = []
        capacities: list[int] = []
        for edge in vertex.edges:
            if not neighbors or neighbors[-1] != edge.target:
                neighbors.append(edge.target)
                capacities.append(0)
            if not edge.incoming and edge.target != vertex.id:
                capacities[-1] = min(capacities[-1] + self.units(float(edge.value)), UNITS)
        return Node(neighbors, capacities, list(capacities), [], UNITS * (vertex.id == self.source))

    def compute(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        node, phase, is_returning = vertex.value, vertex.aggregated("phase"), vertex.aggregated("returning")
        is_sink = vertex.id == (self.source if is_returning else self.target)
        if vertex.superstep == 0:
            for edge in vertex.edges:
                self.note_rounding(vertex, float(edge.value))
        if node.epoch != vertex.aggregated("epoch"):
            node.epoch, node.height = vertex.aggregated("epoch"), UNREACHED
            node.heights = [UNREACHED] * len(node.neighbors)
        self.hear(vertex, notes)
        if phase == LABEL:
            if node.height == UNREACHED and not (is_returning and vertex.id == self.target):
                self.rise(vertex, 0 if is_sink else self.lowest(node) + 1)
                vertex.aggregate("labelled", node.height < UNREACHED)
                if node.height < UNREACHED and not is_returning:
                    node.reached_target = node.epoch
        elif node.excess and node.height < UNREACHED and not is_sink:
            if phase == PUSH:
                self.push(vertex)
            else:
                self.rise(vertex, max(node.height, self.lowest(node) + 1))
        vertex.aggregate("active", node.excess > 0 and node.height < UNREACHED and not is_sink)
        if not node.excess and vertex.id != self.source and vertex.id != self.target:
            vertex.vote_to_halt()

    def hear(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        node = vertex.value
        for note in notes:
            at = bisect_left(node.neighbors, note.sender)
            if note.flow:
                node.room[at] += note.flow
                node.excess += note.flow
                vertex.aggregate("flow", note.flow * (vertex.id == self.target))
            elif note.epoch == node.epoch:
                node.heights[at] = note.height

    def lowest(self, node: Node) -> int:
        return min([height for height, room in zip(node.heights, node.room, strict=True) if room], default=UNREACHED)

    def rise(self, vertex: Vertex, height: int) -> None:
        node, height = vertex.value, height if height < vertex.num_vertices else UNREACHED
        if height != node.height:
            node.height = height
            vertex.send_to_neighbors(Note(vertex.id, 0, height, node.epoch))

    def push(self, vertex: Vertex) -> None:
        node = vertex.value
        for at, neighbor in enumerate(node.neighbors):
            if node.heights[at] < node.height and (flow := min(node.excess, node.room[at])):
                node.room[at] -= flow
                node.excess -= flow
                vertex.send(neighbor, Note(vertex.id, flow, 0, 0))

    def master(self, step: pregel.Step) -> None:
        phase, pulses, is_active = step.aggregated("phase"), step.aggregated("pulses"), step.aggregated("active")
        if step.superstep == 0 or step.aggregated("labelled"):
            step.set("pulses", max(pulses + 1, _LEAST_PULSES))
        elif phase == PUSH:
            step.set("phase", RELABEL)
        elif is_active and pulses:
            step.set("phase", PUSH)
            step.set("pulses", pulses - 1)
        elif phase == LABEL and step.aggregated("returning"):
            step.halt()
        else:
            if phase == LABEL:
                step.set("returning", True)
                step.set("cut", step.aggregated("epoch"))
            step.set("phase", LABEL)
            step.set("pulses", 0)
            step.set("epoch", step.aggregated("epoch") + 1)


class Outcome(NamedTuple):
    source_side: bool
    flows: list[int]
    """The net flow to each out-edge's target."""


@dataclass(frozen=True)
class ShareOut(FlowProgram[Outcome, bool]):
    """Shares the flow to each neighbour among the parallel edges. The input values are those of `PushRelabel`."""

    cut: int
    """The epoch of the last search from the target."""

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> Outcome:
        node = vertex.value
        places = [bisect_left(node.neighbors, edge.target) for edge in vertex.edges]
        return Outcome(node.reached_target != self.cut, [node.capacities[at] - node.room[at] for at in places])

    def compute(self, vertex: pregel.Vertex[Outcome, bool], messages: Sequence[bool]) -> None:
        edges, left = vertex.edges, 0
        for at, net in enumerate(vertex.value.flows):
            if at == 0 or edges[at].target != edges[at - 1].target:
                left = max(net, 0)
            if self.directed or net > 0 or (net == 0 and vertex.id <= edges[at].target):
                flow = min(left, self.units(capacity := float(edges[at].value)))
                vertex.emit(Flow(vertex.id, edges[at].target, capacity, self.amount(flow)))
                left -= flow
        vertex.vote_to_halt()
