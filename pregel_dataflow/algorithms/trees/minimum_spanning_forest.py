"""Borůvka's minimum spanning forest (1926). In each round every tree takes its lightest edge to another tree.

A round has four phases, each until it sends nothing. A former root stays the `boss` of those that joined it, so news
passes through a hierarchy no deeper than there were rounds, and no vertex hears from a whole tree.

OFFER: vertices tell neighbours their root, and the lightest edge to another tree climbs to each root.
HOOK: a root asks the root at the other end for its pointer. Of two that chose each other, the smaller stays a root.
JUMP: roots follow pointers, twice as far each time, to the root of their new tree.
RENAME: they join it, and all who were roots tell those below them. That wakes the other vertices for the next round.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms._neighbors import edges_to, own_weight

OFFER, HOOK, JUMP, RENAME = range(4)


class Note(NamedTuple):
    """An edge, whose ends break ties, and the `root` at its far end. Other notes only name `src` and a `root`."""

    weight: float
    src: pregel.VertexId
    dst: pregel.VertexId
    root: pregel.VertexId


class Neighbor(NamedTuple):
    target: pregel.VertexId
    root: pregel.VertexId


class Link(NamedTuple):
    src: pregel.VertexId
    dst: pregel.VertexId
    weight: float


@dataclass
class Place:
    root: pregel.VertexId
    boss: pregel.VertexId
    lightest: Note | None = None
    is_inner: bool = False
    """Whether all the vertex's edges stay within its tree."""
    staff: list[pregel.VertexId] = field(default_factory=list)
    branches: list[pregel.VertexId] = field(default_factory=list)
    """The vertex's neighbours in the forest."""


Vertex = pregel.Vertex[Place, Note]


@dataclass(frozen=True)
class MinimumSpanningForest(pregel.Program[Place, Note]):
    weight: Callable[..., float]

    direction = "both"
    row_type = Link
    revision = 2
    aggregators = {
        "busy": pregel.Aggregator(pregel.Or, bool),
        **{name: pregel.Aggregator(pregel.Sum, int, sticky=True) for name in ("phase", "step", "trees")},
    }

    def initial_value(self, vertex: pregel.Vertex[Any, Note]) -> Place:
        return Place(vertex.id, vertex.id)

    def compute(self, vertex: Vertex, notes: Sequence[Note]) -> None:
        phase, step = vertex.aggregated("phase"), vertex.aggregated("step")
        if phase == OFFER and (step < 2 or notes):
            self.offer(vertex, notes, step)
        elif phase == HOOK and (step == 0 or notes):
            self.hook(vertex, notes, step)
        elif phase == JUMP and (step == 0 or notes):
            self.jump(vertex, notes, step)
        elif phase == RENAME and (step == 0 or notes):
            self.rename(vertex, notes, step)
        else:
            return
        will_offer = not vertex.value.is_inner and (phase == RENAME or (phase == OFFER and step == 0))
        if vertex.value.boss != vertex.id and not will_offer:
            vertex.vote_to_halt()

    def offer(self, vertex: Vertex, notes: Sequence[Note], step: int) -> None:
        place = vertex.value
        before = place.lightest
        if vertex.superstep == 0:  # each vertex is its own root, so nobody needs to be told
            self.choose(vertex, lambda id: id)
        elif step == 0 and not place.is_inner:
            vertex.send_to_neighbors(Note(0.0, vertex.id, vertex.id, place.root))
            vertex.aggregate("busy", True)
        elif step == 1 and not place.is_inner:
            others = sorted([Neighbor(note.src, note.root) for note in notes if note.root != place.root])
            self.choose(vertex, lambda id: others[found[0]].root if (found := edges_to(others, id)) else place.root)
        elif step > 1:
            place.lightest = min(notes) if before is None else min(before, min(notes))
        if place.lightest is not None and place.lightest != before and place.boss != vertex.id:
            vertex.send(place.boss, place.lightest)
            vertex.aggregate("busy", True)

    def choose(self, vertex: Vertex, root_of: Callable[[pregel.VertexId], pregel.VertexId]) -> None:
        """Finds the vertex's lightest edge to another tree. The first wins a tie, as it has the smallest ends."""
        place, least = vertex.value, math.inf
        for edge in vertex.edges:
            if (weight := self.weight(edge)) < least and (root := root_of(edge.target)) != place.root:
                least = weight
                place.lightest = Note(weight, min(vertex.id, edge.target), max(vertex.id, edge.target), root)
        place.is_inner = place.lightest is None

    def hook(self, vertex: Vertex, notes: Sequence[Note], step: int) -> None:
        place = vertex.value
        edge = place.lightest
        if step == 2:
            place.branches += [note.src for note in notes]
        elif edge is not None and place.boss == vertex.id and step == 0:
            self.tell(vertex, edge.root, vertex.id)
            self.tell(vertex, vertex.id, vertex.id)
        elif edge is not None and step and (vertex.id > edge.root or all(x.root != edge.root for x in notes)):
            place.root = edge.root
            vertex.emit(Link(edge.src, edge.dst, edge.weight))
            for end, other in ((edge.src, edge.dst), (edge.dst, edge.src)):
                vertex.send(end, edge._replace(src=other))
            vertex.aggregate("busy", True)
        elif edge is not None and step:
            vertex.aggregate("trees", 1)

    def jump(self, vertex: Vertex, notes: Sequence[Note], step: int) -> None:
        place = vertex.value
        if step % 2:
            for note in notes:
                self.tell(vertex, note.src, place.root)
        elif notes[0].root != place.root if notes else place.boss == vertex.id != place.root:
            place.root = notes[0].root if notes else place.root
            self.tell(vertex, place.root, place.root)

    def rename(self, vertex: Vertex, notes: Sequence[Note], step: int) -> None:
        place = vertex.value
        if notes and notes[0].root == vertex.id:
            place.staff += [note.src for note in notes]
            return
        if notes:
            place.root = notes[0].root
        elif place.lightest is None:  # its tree is a whole component
            return
        elif place.root != vertex.id:
            place.boss = place.root
            self.tell(vertex, place.boss, place.root)
        place.lightest = None
        for id in place.staff:
            self.tell(vertex, id, place.root)

    def tell(self, vertex: Vertex, id: pregel.VertexId, root: pregel.VertexId) -> None:
        vertex.send(id, Note(0.0, vertex.id, vertex.id, root))
        vertex.aggregate("busy", True)

    def master(self, step: pregel.Step) -> None:
        if step.aggregated("busy"):
            step.set("step", step.aggregated("step") + 1)
        elif step.superstep:
            step.set("step", 0)
            step.set("phase", (step.aggregated("phase") + 1) % 4)
            # "trees" counts those that may still grow. One alone has no other to join.
            if step.aggregated("phase") == JUMP and step.aggregated("trees") < 2:
                step.halt()
            step.set("trees", 0)


@_checks.algorithm
def minimum_spanning_forest(graph: pregel.Graph, *, weight: str | None = None, **run_options: Any) -> pregel.Result:
    """The lightest edges that connect each component. They are the result's `emitted`: `src`, `dst` and `weight`.

    weight: the field that is the weight, if the edges' values are records.

    A vertex's value lists its neighbours in the forest. Direction is ignored, and `src` is the smaller id. Of parallel
    edges the lightest counts, self-loops never do, and smaller ids win a tie. Weights may be negative.

    The supersteps grow with the logarithm of the number of vertices, whatever the graph's shape.

    >>> graph = pregel.Graph([("a", "b", 1.0), ("b", "c", 2.0), ("c", "a", 3.0)])
    >>> sorted(minimum_spanning_forest(graph, compile=False).emitted.to_list())
    [Link(src='a', dst='b', weight=1.0), Link(src='b', dst='c', weight=2.0)]
    """
    graph = _checks.weighted_by(weight, graph)
    _edge_values.weigh(graph, own_weight, run_options, least=-float("inf"))
    return pregel.run(MinimumSpanningForest(own_weight), graph, **run_options).select("branches")
