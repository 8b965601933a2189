"""The statistics that each block reports to the driver while a graph loads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from pregel_dataflow.model.inference import Path, null_paths, with_nulls
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.ids import locate, locate_sorted


@dataclass(frozen=True)
class BlockFacts:
    checksum: int
    vertices: int
    edges: int
    """The number of edges that lie in the block, including those of its mirrors."""
    own_edges: int
    """The number of edges that the block's vertices have, in whichever block those lie."""
    ghosts: int
    hubs: int
    cut_edges: int
    self_loops: int
    unlisted_vertices: int
    repeated_vertices: int
    missing_edge_values: int
    degree_histogram: list[int]
    edge_nulls: set[Path]
    vertex_nulls: set[Path]


def describe(block: Block, unlisted: int, repeated: int) -> BlockFacts:
    topology, mirrors = block.topology, block.mirrors
    low, high = topology.target_starts[block.index : block.index + 2]
    own_ghost = np.full(len(topology.ids), -1, np.int32)
    own_ghost[locate_sorted(topology.ids, topology.targets[low:high])] = np.arange(low, high, dtype=np.int32)
    held = np.diff(topology.offsets)
    cut = np.count_nonzero((topology.ghost_index < low) | (topology.ghost_index >= high))
    loops = np.count_nonzero(np.repeat(own_ghost, held) == topology.ghost_index)
    if mirrors:
        hubs = np.repeat(locate(topology.ids, mirrors.ids).astype(np.int32), np.diff(mirrors.offsets))
        cut, loops = cut + np.count_nonzero(hubs < 0), loops + np.count_nonzero(hubs == mirrors.ghost_index)
    values = [layer.edge_values for layer in block.layers if layer.edge_values is not None]
    degrees = held if topology.away is None else held + topology.away
    return BlockFacts(
        checksum=block.checksum,
        vertices=len(topology.ids),
        edges=sum(len(layer.ghost_index) for layer in block.layers),
        own_edges=int(degrees.sum()),
        ghosts=len(topology.targets),
        hubs=len(block.own_hubs),
        cut_edges=int(cut),
        self_loops=int(loops),
        unlisted_vertices=unlisted,
        repeated_vertices=repeated,
        missing_edge_values=sum(column.null_count for column in values),
        degree_histogram=np.bincount(np.frexp(degrees)[1]).tolist(),
        edge_nulls={path for column in values for path in null_paths(column)},
        vertex_nulls=set() if block.input_values is None else null_paths(block.input_values),
    )


def count_hubs(blocks: Sequence[BlockFacts]) -> int:
    return sum(block.hubs for block in blocks)


def observed_types(types: GraphTypes, blocks: Sequence[BlockFacts]) -> GraphTypes:
    """Returns the types of a graph, made nullable just where it has nulls."""
    edge = with_nulls(types.edge, {path for block in blocks for path in block.edge_nulls})
    vertex = types.vertex and with_nulls(types.vertex, {p for block in blocks for p in block.vertex_nulls})
    return replace(types, edge=edge, vertex=vertex)


@dataclass(frozen=True)
class GraphStats:
    """Statistics of the graph as it was loaded."""

    vertices: int
    edges: int
    """The number of edges as given: an undirected edge counts once."""
    directed: bool
    self_loops: int
    edges_per_block: list[int]
    """How many edges lay in each block during the run. A split hub's edges lie in the blocks of their targets."""
    cut_share: float
    """The share of edges whose ends lie in different blocks."""
    degree_histogram: list[int]
    """How many vertices have out-degree 0, 1, 2-3, 4-7, and so on."""
    unlisted_vertices: int
    """How many vertices were created because an edge names them although the list of vertices does not."""
    repeated_vertices: int
    """How many rows repeat a listed vertex and its value."""
    missing_edge_values: int
    """How many out-edges have a null value."""

    @staticmethod
    def of(blocks: Sequence[BlockFacts], directed: bool, gathered: bool = False) -> GraphStats:
        def total(name: str) -> int:
            return sum(getattr(block, name) for block in blocks)

        held, loops = total("edges"), total("self_loops")
        histograms = [block.degree_histogram for block in blocks]
        return GraphStats(
            vertices=total("vertices"),
            edges=held if directed else (held + loops) // 2,
            directed=directed,
            self_loops=loops,
            edges_per_block=[block.own_edges if gathered else block.edges for block in blocks],
            cut_share=total("cut_edges") / max(held, 1),
            degree_histogram=[sum(counts) for counts in zip_longest(*histograms, fillvalue=0)],
            unlisted_vertices=total("unlisted_vertices"),
            repeated_vertices=total("repeated_vertices"),
            missing_edge_values=total("missing_edge_values"),
        )
