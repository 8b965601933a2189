"""Strong components by trimming and colouring (Orzan, 2004). Three phases repeat, each until it sends nothing.

TRIM: a vertex that has no live edge in, or none out, is a component. It leaves, as do those that were claimed.
COLOR: each vertex draws a colour, and takes the least colour that reaches it.
CLAIM: a vertex that kept its own colour claims all of that colour that reach it. They are its component.

Colours are random because ids that follow the edges, as in a citation graph, would give one component a round.
All of this moves one edge in a superstep, so a run that takes long stops, and `_finish` takes over what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms.components import _bypassing
from pregel_dataflow.algorithms.components._tarjan import Tarjan
from pregel_dataflow.algorithms.components.connected_components import connected_components

TRIM, COLOR, CLAIM = range(3)
PATIENCE = 256
MOST_GATHERED = 4_000_000
"""The most edges and vertices, added together, that one vertex may gather."""

Color = tuple[float, pregel.VertexId]


class State(NamedTuple):
    component: pregel.VertexId | None
    color: Color
    ins: int
    outs: int
    gone: bool


class News(NamedTuple):
    phase: int
    color: Color
    component: pregel.VertexId
    """The smallest id claimed so far."""
    lost_ins: int
    lost_outs: int


Vertex = pregel.Vertex[State, News]


@dataclass(frozen=True)
class StronglyConnectedComponents(pregel.Program[State, News]):
    patience: int = PATIENCE
    """The run stops before this superstep. With -1 it runs to the end."""

    direction = "both"
    aggregators = {"phase": pregel.Aggregator(pregel.Max, int), "busy": pregel.Aggregator(pregel.Or, bool)}

    def combiner(self, a: News, b: News) -> News:
        """Keeps the least colour in COLOR, and the greatest in CLAIM.

        Colours only fall along edges, so if any claim has the receiver's colour, the greatest one has.
        """
        if a.phase == TRIM:
            return News(TRIM, a.color, a.component, a.lost_ins + b.lost_ins, a.lost_outs + b.lost_outs)
        if a.color == b.color:
            return a if a.component < b.component else b
        return a if (a.color < b.color) == (a.phase == COLOR) else b

    def initial_value(self, vertex: pregel.Vertex[Any, News]) -> State:
        ins = outs = 0
        for edge in vertex.edges:
            if edge.target != vertex.id:
                ins, outs = ins + int(edge.incoming), outs + int(not edge.incoming)
        return State(None, (0.0, vertex.id), ins, outs, False)

    def compute(self, vertex: Vertex, messages: Sequence[News]) -> None:
        starting = not vertex.aggregated("busy")
        phase = (vertex.aggregated("phase") + int(starting)) % 3 if vertex.superstep else TRIM
        vertex.aggregate("phase", phase)
        if vertex.value.gone:
            vertex.vote_to_halt()
        elif phase == TRIM:
            self.trim(vertex, messages)
        elif phase == COLOR:
            self.color(vertex, messages, starting)
        else:
            self.claim(vertex, messages, starting)

    def trim(self, vertex: Vertex, messages: Sequence[News]) -> None:
        component, color, ins, outs, _ = vertex.value
        for news in messages:
            ins, outs = ins - news.lost_ins, outs - news.lost_outs
        if component is None and ins > 0 and outs > 0:
            vertex.value = State(None, color, ins, outs, False)
            return
        vertex.value = State(vertex.id if component is None else component, color, ins, outs, True)
        for edge in vertex.edges:
            edge.send(News(TRIM, color, vertex.id, int(not edge.incoming), int(edge.incoming)))
        vertex.aggregate("busy", True)
        vertex.vote_to_halt()

    def color(self, vertex: Vertex, messages: Sequence[News], starting: bool) -> None:
        state = vertex.value
        # Dividing by the degrees favours vertices with many edges, which tend to lie in the largest component.
        color = (vertex.random() / state.ins / state.outs, vertex.id) if starting else state.color
        for news in messages:
            color = min(color, news.color)
        if starting or color != state.color:
            vertex.value = state._replace(color=color)
            self.tell(vertex, News(COLOR, color, vertex.id, 0, 0))

    def claim(self, vertex: Vertex, messages: Sequence[News], starting: bool) -> None:
        state = vertex.value
        claims = [news.component for news in messages if news.color == state.color]
        if claims or (starting and state.color[1] == vertex.id):
            smallest = min(vertex.id, min(claims, default=vertex.id))
            if state.component is None or smallest < state.component:
                vertex.value = state._replace(component=smallest)
                self.tell(vertex, News(CLAIM, state.color, smallest, 0, 0))

    def tell(self, vertex: Vertex, news: News) -> None:
        """Sends a colour along the out-edges, or a claim along the in-edges."""
        for edge in vertex.edges:
            if edge.incoming == (news.phase == CLAIM):
                edge.send(news)
        vertex.aggregate("busy", True)

    def master(self, step: pregel.Step) -> None:
        if step.superstep == self.patience:
            step.halt()


class LiveEdges(pregel.Program[bool, pregel.VertexId]):
    """Emits the edges among the vertices that are not gone."""

    row_type = _bypassing.Link
    revision = 2
    aggregators = {"size": _bypassing.SIZE}

    def compute(self, vertex: pregel.Vertex[bool, pregel.VertexId], senders: Sequence[pregel.VertexId]) -> None:
        gone = vertex.value
        if not gone and vertex.superstep == 0:
            vertex.aggregate("size", 1)
            vertex.send_to_neighbors(vertex.id)
        for sender in senders:
            if not gone and sender != vertex.id:
                vertex.aggregate("size", 1)
                vertex.emit(_bypassing.Link(sender, vertex.id))
        vertex.vote_to_halt()


class Labelled(NamedTuple):
    component: pregel.VertexId | None


class Merge(pregel.Program[Labelled, bool]):
    """Joins the labels that were found first to those found later. A vertex with neither had no live edge."""

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> Labelled:
        known = vertex.value
        return Labelled(known.component if known.gone else vertex.id if known.label is None else known.label)

    def compute(self, vertex: pregel.Vertex[Labelled, bool], messages: Sequence[bool]) -> None:
        vertex.vote_to_halt()


def _finish(phases: pregel.Phases, graph: pregel.Graph, so_far: pregel.Result) -> pregel.Result:
    """Labels the vertices that are left. One vertex gathers them if they are few, or are few after bypassing."""

    def graph_of(listed: pregel.Result) -> pregel.Graph:
        return pregel.Graph(listed.emitted, partitions=graph.partitions)

    def search(listed: pregel.Result) -> pregel.Rows:
        if listed.aggregated["size"] <= MOST_GATHERED:
            return phases.run(Tarjan(), graph_of(listed))
        return phases.run(StronglyConnectedComponents(patience=-1), graph_of(listed)).select("component")

    live = phases.run(LiveEdges(), graph.with_values(so_far.select("gone")))
    is_small = live.aggregated["size"] <= MOST_GATHERED
    labels = search(live) if is_small else _bypassing.labels_by(search, phases, graph_of(live))
    return phases.run(Merge(), graph.with_values(so_far.select("component", "gone").join(labels.rename("label"))))


@_checks.algorithm
def strongly_connected_components(graph: pregel.Graph, **run_options: Any) -> pregel.Result:
    """Label each vertex with the smallest id among those that it can both reach and be reached from.

    A vertex on no cycle, such as an isolated one, is a component of its own. Weights, self-loops and parallel edges
    change nothing. On an undirected graph these are the connected components.

    It trims vertices that are on no cycle, and then colours forwards and claims backwards, by one edge in each
    superstep. After 256 supersteps, one worker runs Tarjan's search on what is left, if that is at most 4 million edges
    and vertices. From a larger rest, vertices with few neighbours are first eliminated, which takes thin graphs apart
    in a logarithmic number of supersteps. Only what is still too large, such as a huge grid, takes a superstep for each
    edge of its longest paths. The labels do not depend on `seed`.

    >>> strongly_connected_components(pregel.Graph([("a", "b"), ("b", "c"), ("c", "b")])).to_dict()
    {'a': 'a', 'b': 'b', 'c': 'b'}
    """
    if not graph.directed:
        return connected_components(graph, **run_options)
    with pregel.Phases("StronglyConnectedComponents", **run_options) as phases:
        result = phases.run(StronglyConnectedComponents(PATIENCE), graph)
        if result.converged and result.supersteps == PATIENCE:
            try:
                result = _finish(phases, graph, result)
            except pregel.PregelError:
                # Otherwise `max_supersteps` was reached and has warned, and the partial result stands.
                if phases.converged:
                    raise
        return phases.result(result.select("component"))
