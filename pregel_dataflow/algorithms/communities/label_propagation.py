"""Communities by label propagation (Raghavan et al., 2007).

A vertex remembers the label at the end of each edge, so only changes are sent. Neighbours that move at once can swap
labels for ever. So by default a vertex moves only to a label with more votes than its own, and only if a coin says so.

In synchronous rounds most labels change at first. There a vertex remembers nothing, and tells all neighbours its label.
It does the same where labels are long ids, which would take too much memory if each edge had a copy.
"""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow.compute as pc

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms._neighbors import edges_to, equal_weight, own_weight
from pregel_dataflow.annotations import Table

L = TypeVar("L")

LONG_ID = 128
"""Ids are long if they have more bytes than this on average."""

State: TypeAlias = tuple[L | None, bool, list[tuple[L, float]] | None]
"""The label, whether it is fixed, and the vote of each edge: None until a label is heard."""

Change: TypeAlias = tuple[pregel.VertexId, L]
Vertex: TypeAlias = pregel.Vertex[State[L], Change[L]]


def tally(votes: list[tuple[Any, float]], own: Any) -> tuple[Any, float, float]:
    """Returns the label with most votes (the smallest on a tie), its votes, and the votes for the label `own`."""
    votes = sorted(votes)
    best, most, for_own, total = votes[0][0], 0.0, 0.0, 0.0
    for at in range(len(votes)):
        label, weight = votes[at]
        total = weight + (total if at and label == votes[at - 1][0] else 0.0)
        if total > most:
            best, most = label, total
        if label == own:
            for_own = total
    return best, most, for_own


@dataclass(frozen=True)
class Propagation(pregel.Program[State[L], Change[L]]):
    iterations: int = sys.maxsize
    synchronous: bool = False
    weight: Callable[..., float] = equal_weight
    """Reads an edge's weight. It is a function, not a flag, so that unread edge values may be of any type."""

    direction = "both"
    aggregators = {"unsettled": pregel.Aggregator(pregel.Or, bool), "bad_edge": _checks.BAD_EDGE}

    def compute(self, vertex: Vertex[L], messages: Sequence[Change[L]]) -> None:
        label, fixed, votes = vertex.value
        waits = False
        if vertex.superstep == 0:
            if self.weight is own_weight:
                _checks.total_weight(vertex, 1.0)
            if label is not None:
                self.announce(vertex, label)
        elif not fixed and vertex.aggregated("bad_edge") is None:
            heard = [(messages[0][1], 0.0)] * len(vertex.edges) if votes is None else votes
            self.hear(vertex, messages, heard)
            best, most, for_own = tally(heard, label)
            if self.wants_to_move(label, best, most, for_own):
                vertex.aggregate("unsettled", True)
                waits = not self.may_move(vertex, label, best)
                if not waits:
                    label = best
                    self.announce(vertex, best)
            vertex.value = label, False, heard
        if not waits or vertex.superstep == self.iterations:
            vertex.vote_to_halt()

    def hear(self, vertex: Vertex[L], messages: Sequence[Change[L]], votes: list[tuple[L, float]]) -> None:
        """Notes each sender's label as the vote of all edges to it. Parallel edges each bring the same message."""
        previous = vertex.id
        for sender, theirs in messages:
            if sender != previous and sender != vertex.id:
                for at in edges_to(vertex.edges, sender):
                    votes[at] = theirs, self.weight(vertex.edges[at])
            previous = sender

    def wants_to_move(self, label: Any, best: Any, most: float, for_own: float) -> bool:
        return most > for_own or (self.synchronous and most > 0 and best != label)

    def may_move(self, vertex: Vertex[L], label: Any, best: Any) -> bool:
        if self.synchronous or label is None:
            return True
        # In superstep 1 every vertex wants to move. Moving only to smaller labels prevents swaps faster than a coin.
        return bool(best < label) if vertex.superstep == 1 else vertex.random() < 0.5

    def announce(self, vertex: Vertex[L], label: L) -> None:
        if vertex.superstep < self.iterations:
            vertex.send_to_neighbors((vertex.id, label))


class LabelPropagation(Propagation[pregel.VertexId]):
    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> State[Any]:
        return vertex.id, False, None


class ForgetfulLabelPropagation(LabelPropagation):
    """Finds the same labels without remembering votes. So each round costs a message along every edge."""

    former_name, revision = "LabelPropagation", 2

    def compute(self, vertex: Vertex[Any], messages: Sequence[Change[Any]]) -> None:
        label = vertex.value[0]
        if vertex.superstep == 0 and self.weight is own_weight:
            _checks.total_weight(vertex, 1.0)
        if messages and vertex.aggregated("bad_edge") is None:
            votes = [(label, 0.0)] * len(vertex.edges)
            self.hear(vertex, messages, votes)
            best, most, for_own = tally(votes, label)
            if self.wants_to_move(label, best, most, for_own):
                vertex.aggregate("unsettled", True)
                label = best if self.may_move(vertex, label, best) else label
        vertex.value = label, False, None
        self.announce(vertex, label)
        vertex.vote_to_halt()

    def master(self, step: pregel.Step) -> None:
        if step.superstep > 1 and not step.aggregated("unsettled"):
            step.halt()


class MeasureIds(pregel.BlockProgram[bool, bool]):
    aggregators = {"bytes": pregel.Aggregator(pregel.Sum, int)}

    def initial_value(self, block: pregel.ActiveBlock) -> Any:  # type: ignore[override]
        return np.zeros(len(block.ids), bool)

    def compute(self, block: pregel.ActiveBlock, messages: pregel.BlockMessages) -> None:  # type: ignore[override]
        block.aggregate("bytes", pc.sum(pc.binary_length(block.ids), min_count=0).as_py())
        block.vote_to_halt()


def has_long_ids(graph: pregel.Graph, run_options: dict[str, Any]) -> bool:
    if graph.id_type not in (str, bytes, tuple):
        return False
    measured = pregel.run(MeasureIds(), graph, **_checks.placing(run_options))
    return bool(measured.aggregated["bytes"] > LONG_ID * measured.stats.graph.vertices)


class SeededLabelPropagation(Propagation[L]):
    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> State[L]:
        seed = vertex.value if vertex.value == vertex.value else None  # NaN is no label
        return seed, seed is not None, None


@dataclass(frozen=True)
class SynchronousLabelPropagation(pregel.Program[pregel.VertexId, pregel.VertexId]):
    iterations: int

    former_name, revision = "LabelPropagation", 2
    direction = "both"
    aggregators = {"unsettled": pregel.Aggregator(pregel.Or, bool)}

    def initial_value(self, vertex: pregel.Vertex[Any, Any]) -> pregel.VertexId:
        return vertex.id

    def compute(self, vertex: pregel.Vertex[Any, Any], messages: Sequence[pregel.VertexId]) -> None:
        votes = Counter(messages)
        if messages:
            votes[vertex.value] -= len(edges_to(vertex.edges, vertex.id))  # self-loops do not vote
        best, most = vertex.value, 0
        for label, count in votes.items():
            if count > most or (count == most > 0 and label < best):
                best, most = label, count
        vertex.aggregate("unsettled", best != vertex.value or not vertex.superstep)
        vertex.value = best
        if vertex.superstep < self.iterations:
            vertex.send_to_neighbors(best)
        vertex.vote_to_halt()

    def master(self, step: pregel.Step) -> None:
        if step.superstep and not step.aggregated("unsettled"):
            step.halt()


@_checks.algorithm
def label_propagation(
    graph: pregel.Graph,
    *,
    iterations: int | None = None,
    synchronous: bool = False,
    weighted: bool = False,
    seeded: bool = False,
    weight: str | None = None,
    seeds: Table | None = None,
    skip_unknown: bool = False,
    **run_options: Any,
) -> pregel.Result:
    """Find communities: each vertex ends with a label that is commonest among its neighbours. Labels start as ids.

    iterations: a cap on the rounds. With synchronous, their number.
    synchronous: in each round all take the commonest label, the smallest on a tie. This is CDLP of LDBC
        Graphalytics. It may never settle, so it needs iterations.
    weighted: an edge's vote is its value.
    weight: the same, by this field of values that are records.
    seeded: the graph's vertex values are labels that never change. Vertices with a null take labels from their
        neighbours, and stay null if none arrives.
    seeds: the same, with the labels in a table.
    skip_unknown: pass over seeds that are no vertex, and count them in the result's `unknown_ids`.

    Every edge votes at both ends, so parallel edges and edges both ways each count. Self-loops do not vote. An
    isolated vertex keeps its label. Unless synchronous, the communities depend on `seed`.

    By default it runs until no vertex sees a label with more votes than its own. Reaching `iterations` before that
    warns, and sets `converged=False`. A vertex remembers a label for each edge, so that only changes are sent. If
    labels have over 128 bytes on average, all are sent in each round instead, with the same result.

    >>> label_propagation(pregel.Graph([("a", "b"), ("c", "d"), ("d", "e"), ("e", "c")], ["f"])).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'c', 'd': 'c', 'e': 'c', 'f': 'f'}
    """
    if iterations is not None:
        _checks.check_count("iterations", iterations)
    elif synchronous:
        raise pregel.PregelError("synchronous label propagation may never settle; give iterations too")
    settings = min(int(iterations or sys.maxsize), sys.maxsize), bool(synchronous)
    graph, unknown = (graph, 0) if seeds is None else _checks.seeded(graph, seeds, skip_unknown, run_options)
    graph, weighted = _checks.weighted_by(weight, graph), weighted or weight is not None
    if synchronous and not (weighted or seeded or seeds is not None):
        return pregel.run(SynchronousLabelPropagation(settings[0]), graph, **run_options)
    kind: type[Propagation[Any]] = SeededLabelPropagation
    if not seeded and seeds is None:
        kind = ForgetfulLabelPropagation if has_long_ids(graph, run_options) else LabelPropagation
    program = kind(*settings, own_weight if weighted else equal_weight)
    result = pregel.run(program, graph, **run_options)
    _checks.refuse_bad_edge(result)
    result.unknown_ids = unknown
    if not synchronous and result.aggregated["unsettled"]:
        _checks.warn_of_cap(result, "label_propagation", iterations)
    return result.select("_1")
