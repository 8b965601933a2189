"""Counts what `pregel info` shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import pregel_dataflow as pregel
from pregel_dataflow.storage.input_columns import InputColumns

_LARGEST = 5
_FEW_EDGES = 100


class Degrees(NamedTuple):
    out: int
    into: int


@dataclass(frozen=True)
class Count(pregel.BlockProgram[Degrees, int]):
    directed: bool

    combiner = pregel.Sum
    aggregators = {
        name: pregel.Aggregator(pregel.Sum, int, sticky=True) for name in ("repeated", "missing", "isolated")
    }

    def initial_value(self, block: pregel.ActiveBlock) -> Any:  # type: ignore[override]
        return _degrees(block, np.zeros(len(block.ids), np.int64))

    def compute(self, block: pregel.ActiveBlock, messages: pregel.BlockMessages) -> None:  # type: ignore[override]
        if block.superstep:
            into = np.zeros(len(block.ids), np.int64)
            into[messages.receivers] = messages.values.to_numpy()
            block.values = _degrees(block, into)
            block.aggregate("isolated", np.count_nonzero(np.diff(block.offsets) + into == 0))
            return block.vote_to_halt()
        counts = np.bincount(block.slots)
        block.send_to_slots(np.flatnonzero(counts), counts[counts > 0])
        sources = np.repeat(np.arange(len(block.ids)), np.diff(block.offsets))
        marked = {
            "repeated": np.diff(sources << 32 | block.slots, prepend=-1) == 0,
            "missing": block.edge_values.is_null(),
        }
        for name, marks in marked.items():
            edges = np.flatnonzero(marks)
            once = pc.less_equal(block.ids.take(sources[edges]), block.targets.take(block.slots[edges]))
            block.aggregate(name, len(edges if self.directed else edges[np.asarray(once)]))


class LikePageRank(pregel.Program[float, float]):
    """Has the values and messages of PageRank, for an estimate of what such a run needs."""

    combiner = pregel.Sum

    def initial_value(self, vertex: pregel.Vertex[float, float]) -> float:
        return 1.0

    def compute(self, vertex: pregel.Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.out_degree < _FEW_EDGES:  # one message tells the size, and interpreting a hub takes long
            vertex.send_to_neighbors(vertex.value)


def _degrees(block: pregel.ActiveBlock, into: Any) -> pa.Array:
    return pa.StructArray.from_arrays([np.diff(block.offsets), into], Degrees._fields)


def profile(graph: pregel.Graph) -> tuple[pregel.Result, dict[str, list[tuple[Any, int]]]]:
    """Runs `Count`, and returns its result and the (id, degree) pairs with the largest degrees, by title."""
    graph._input_columns = InputColumns()  # a profile describes the values as they are, even those in doubt
    result = pregel.run(Count(graph.directed), graph, trace=False)
    titles = {"out-degrees": "out", "in-degrees": "into"} if graph.directed else {"degrees": "out"}
    largest = {title: result.select(field).top(_LARGEST).to_list() for title, field in titles.items()}
    return result, {title: [pair for pair in pairs if pair[1]] for title, pairs in largest.items()}
