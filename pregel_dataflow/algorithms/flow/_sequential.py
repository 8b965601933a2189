"""Push-relabel (Goldberg and Tarjan, 1988) with a queue and global relabelling, on a graph that the source gathers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms.flow._capacities import FLOW, ROUNDED, UNITS, Flow, FlowProgram


class Edges(NamedTuple):
    id: pregel.VertexId
    targets: list[pregel.VertexId]
    capacities: list[float]


class Residual:
    """The residual graph in CSR form. Node v has the arcs `offsets[v]` to before `offsets[v + 1]`."""

    def __init__(self, count: int, arcs: int) -> None:
        self.offsets, self.excess, self.heights = [0] * (count + 1), [0] * count, [0] * count
        self.heads, self.opposites, self.room = [0] * arcs, [0] * arcs, [0] * arcs
        self.queue, self.current = [0] * count, [0] * count

    def drain(self, sink: int, barred: int) -> None:
        """Moves all excess that can reach the sink there. Afterwards only the nodes that can reach it have a height."""
        count = len(self.excess)
        while True:
            self.label(sink, barred)
            waiting = 0
            for node in range(count):
                self.current[node] = self.offsets[node]
                if self.excess[node] and node != sink and self.heights[node] < count:
                    self.queue[waiting], waiting = node, waiting + 1
            if not waiting:
                return
            self.discharge(sink, waiting)

    def label(self, sink: int, barred: int) -> None:
        """Gives each node its distance to the sink as its height, or else the number of nodes."""
        heights, queue, heads, count = self.heights, self.queue, self.heads, len(self.heights)
        for node in range(count):
            heights[node] = count
        heights[sink], queue[0], first, last = 0, sink, 0, 1
        while first < last:
            node, first = queue[first], first + 1
            for arc in range(self.offsets[node], self.offsets[node + 1]):
                if heights[other := heads[arc]] == count and other != barred and self.room[self.opposites[arc]]:
                    heights[other], queue[last], last = heights[node] + 1, other, last + 1

    def discharge(self, sink: int, waiting: int) -> None:
        """Empties the queued nodes in turn, until relabelling has cost about as much as new labels would."""
        heights, heads, room, excess, queue = self.heights, self.heads, self.room, self.excess, self.queue
        count, first, work = len(heights), 0, 0
        while waiting and work < count + len(heads) // 4:
            node, first, waiting = queue[first], (first + 1) % count, waiting - 1
            arc, end = self.current[node], self.offsets[node + 1]
            while excess[node] and heights[node] < count:
                if arc == end:
                    arc, lowest = self.offsets[node], count
                    for at in range(arc, end):
                        if room[at]:
                            lowest = min(lowest, heights[heads[at]] + 1)
                    heights[node], work = lowest, work + 8 + end - arc
                elif room[arc] and heights[other := heads[arc]] < heights[node]:
                    if not excess[other] and other != sink:
                        queue[(first + waiting) % count], waiting = other, waiting + 1
                    pushed = min(excess[node], room[arc])
                    room[arc] -= pushed
                    room[self.opposites[arc]] += pushed
                    excess[node] -= pushed
                    excess[other] += pushed
                else:
                    arc += 1
            self.current[node] = arc


@dataclass(frozen=True)
class GatheredFlow(FlowProgram[bool, Edges]):
    sequential = True
    aggregators = {"flow": FLOW, "rounded": ROUNDED}

    def initial_value(self, vertex: pregel.Vertex[Any, Edges]) -> bool:
        return False

    def compute(self, vertex: pregel.Vertex[bool, Edges], messages: Sequence[Edges]) -> None:
        if vertex.superstep == 0:
            edges = [edge for edge in vertex.edges if self.directed or vertex.id <= edge.target]
            capacities = [float(edge.value) for edge in edges]
            for capacity in capacities:
                self.note_rounding(vertex, capacity)
            vertex.send(self.source, Edges(vertex.id, [edge.target for edge in edges], capacities))
        elif vertex.superstep == 1:
            self.search(vertex, sorted(messages, key=lambda edges: edges.id))
        else:
            vertex.value = True
        vertex.vote_to_halt()

    def search(self, vertex: pregel.Vertex[bool, Edges], nodes: list[Edges]) -> None:
        numbers = {edges.id: node for node, edges in enumerate(nodes)}
        graph, arcs = self.residual(nodes, numbers)
        source, target = numbers[self.source], numbers[self.target]
        graph.excess[source] = UNITS
        graph.drain(target, -1)
        vertex.aggregate("flow", graph.excess[target])
        for node, edges in enumerate(nodes):
            if graph.heights[node] == len(nodes):
                vertex.send(edges.id, Edges(edges.id, [], []))
        if graph.excess[source] + graph.excess[target] < UNITS:
            graph.drain(source, target)
        at = 0
        for id, targets, capacities in nodes:
            for other, capacity in zip(targets, capacities, strict=True):
                flow, at = self.amount(self.units(capacity) - graph.room[arcs[at]]), at + 1
                vertex.emit(Flow(id, other, capacity, flow) if flow >= 0 else Flow(other, id, capacity, -flow))

    def residual(self, nodes: list[Edges], numbers: dict[pregel.VertexId, int]) -> tuple[Residual, list[int]]:
        """Returns the residual graph without any flow, and the forward arc of each edge."""
        arcs, at = [0] * sum(len(edges.targets) for edges in nodes), 0
        graph = Residual(len(nodes), 2 * len(arcs))
        ends = graph.offsets
        for node, edges in enumerate(nodes):
            ends[node] += len(edges.targets)
            for id in edges.targets:
                arcs[at], at = numbers[id], at + 1  # this holds the edge's head until its arc is known
        for head in arcs:
            ends[head] += 1
        for node in range(len(nodes)):
            ends[node + 1] += ends[node]
        at = 0
        for node, edges in enumerate(nodes):
            for capacity in edges.capacities:
                head = arcs[at]
                ends[node] -= 1  # Filling each row backwards turns its end offset into its start offset.
                forward = ends[node]
                ends[head] -= 1
                backward = ends[head]
                graph.heads[forward], graph.heads[backward] = head, node
                graph.opposites[forward], graph.opposites[backward] = backward, forward
                graph.room[forward] = self.units(capacity)
                graph.room[backward] = 0 if self.directed else graph.room[forward]
                arcs[at], at = forward, at + 1
        return graph, arcs
