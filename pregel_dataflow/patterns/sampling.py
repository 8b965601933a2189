"""Draws the sample of a graph from which the planner estimates what a pattern will cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model.types import FLOAT, nullable
from pregel_dataflow.patterns import keys
from pregel_dataflow.patterns.catalog import WHOLE, Catalog
from pregel_dataflow.patterns.expressions import Slot
from pregel_dataflow.patterns.shape import Link
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.ids import Array, concat, hashes, ranges, scramble

_VERTICES, _EDGES = 500, 500
"""About so many are drawn for each label and each relation."""


@dataclass(frozen=True)
class Sample:
    """Some vertices and edges.

    A vertex is drawn with a chance that grows with its degree, so every hub is. Its weight is the number of vertices
    that it stands for, so a weighted sum estimates the sum over the whole graph (Horvitz and Thompson, 1952).
    """

    weights: Array
    labels: Array
    degrees: Array
    """For each vertex and relation, the out-degree and the in-degree."""
    vertex_ids: pa.Array
    vertex_values: pa.Array
    relations: Array
    sources: pa.Array
    targets: pa.Array
    edge_values: pa.Array

    @staticmethod
    def of_block(catalog: Catalog, blocks: int, block: Block) -> Sample:
        """The block must hold both the out-edges and the in-edges of its vertices."""
        topology, count = block.topology, len(catalog.relations)
        labels, degrees = keys.labels_in(catalog, topology.ids), np.diff(topology.offsets)
        incoming = np.zeros(len(topology.ghost_index), bool) if topology.incoming is None else topology.incoming
        ends = incoming.astype(np.int32)
        if count > 1 and topology.edge_values is not None:
            ends += 2 * topology.edge_values.field(0).to_numpy().astype(np.int32)
        totals = np.maximum(np.bincount(ends, minlength=2 * count), 1)
        shares = np.bincount(topology.sources(), (0.5 / totals)[ends], len(labels)) + 1 / np.bincount(labels)[labels]
        chances = np.minimum(shares * _VERTICES / blocks, 1)
        drawn = np.flatnonzero(scramble(hashes(topology.ids)) / 2.0**64 <= chances)
        cells = np.repeat(np.arange(len(drawn)), degrees[drawn]) * 2 * count
        cells += ends[ranges(topology.offsets[drawn], degrees[drawn])]

        by_relation = (np.flatnonzero(ends == 2 * relation) for relation in range(count))
        spaced = [some[:: math.ceil(len(some) * blocks / _EDGES) or 1] for some in by_relation]
        edges = np.concatenate([np.zeros(0, np.int64), *spaced])
        return Sample(
            1 / chances[drawn],
            labels[drawn],
            np.bincount(cells, minlength=len(drawn) * 2 * count).reshape(len(drawn), count, 2),
            topology.ids.take(drawn),
            pa.nulls(len(drawn), FLOAT.stored) if block.input_values is None else block.input_values.take(drawn),
            ends[edges] // 2,
            topology.ids.take(topology.offsets.searchsorted(edges, "right") - 1),
            topology.targets.take(topology.ghost_index[edges]),
            topology.values_at(edges),
        )

    @staticmethod
    def joined(parts: Sequence[Sample]) -> Sample:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Sample(*(np.concatenate(x) if isinstance(x[0], np.ndarray) else concat(x) for x in columns))

    @cached_property
    def all_degrees(self) -> Array:
        return np.asarray(self.degrees.sum(axis=(1, 2)))

    def values(self, catalog: Catalog, slot: Slot, rows: Array) -> list[Any]:
        """Returns what a slot holds for some of the vertices or edges."""
        of_edges = isinstance(slot.owner, Link)
        if slot.part in ("rank", "relation"):
            return list((self.relations[rows] * (slot.part == "relation")).tolist())
        if slot.field is None:
            ids = {"key": self.vertex_ids, "src": self.sources, "dst": self.targets}[slot.part]
            return catalog.types.id.to_python(ids.take(rows))
        values = (self.edge_values if of_edges else self.vertex_values).take(rows)
        kind = nullable(catalog.field_type(of_edges, slot.field))
        return kind.to_python(values if slot.field == WHOLE else values.flatten()[slot.field])
