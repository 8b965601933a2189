"""Groups a graph of any size: contracts it level by level, searches the coarsest, and carries the groups back.

The limit on what one vertex gathers is in edges and vertices, so blocks do not change the answer. Each group is
labelled with its smallest id. So the vertices of a coarse graph are also vertices of the finer ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import _edge_values
from pregel_dataflow.algorithms._neighbors import equal_weight, own_weight
from pregel_dataflow.algorithms.communities._coarsening import Moves, WholeWeights
from pregel_dataflow.algorithms.communities._gathering import Gather, Membership
from pregel_dataflow.algorithms.communities._regrouping import Divide, Regroup
from pregel_dataflow.algorithms.communities._relabelling import BySmallestId
from pregel_dataflow.algorithms.communities._tidying import connected_parts


class Level(NamedTuple):
    graph: pregel.Graph
    parts: pregel.Rows
    """For each vertex, the vertex of the next coarser graph that it became a part of."""


@dataclass
class Hierarchy:
    phases: pregel.Phases
    run_options: dict[str, Any]
    levels: list[Level] = field(default_factory=list)
    """The graphs that were contracted, the finest first. They have whole weights."""

    def search(
        self,
        search: Gather | Regroup,
        graph: pregel.Graph,
        moves: list[Moves],
        refines: bool,
        most: int,
        start: pregel.Rows | None = None,
    ) -> pregel.Result:
        """Contracts the graph to at most `most` edges and vertices, and returns the result of `search` on what is left.

        When a level fails to shrink the graph, the next of `moves` is used. If none is left, the search is skipped.
        `start` has the communities to start from, which the search gets as its graph's values.
        """
        weighed = _edge_values.weigh(graph, search.weight, self.run_options)
        size, directed = weighed.stats.graph, graph.directed
        if size.vertices + size.edges <= most:
            return self.phases.run(search, graph.with_values(start) if start else graph)
        heaviest = max(weighed.aggregated["heaviest"], 0.0) or 1.0
        whole = self.phases.run(WholeWeights(search.weight, heaviest, directed), graph)
        graph = pregel.Graph(whole.emitted, whole, directed=directed, partitions=graph.partitions, split_hubs=False)
        communities: pregel.Rows = whole
        parts: pregel.Rows
        if start:
            communities = self.phases.run(BySmallestId(), graph.with_values(start))
        while size.vertices + size.edges > most:
            if not moves:
                return self.phases.run(Stay(), graph)
            communities = self.moved(moves[0], graph, communities)
            if start and not self.levels:
                # Earlier communities are nearly final, so a search within each can stand in for the refinement.
                divide = Divide(directed, own_weight, moves[0].resolution, 0, most)
                parts = communities = self.divided(divide, graph, communities, communities).select("community")
            elif refines:
                # The coarse vertices are parts of communities, and start in those communities.
                parts = self.moved(replace(moves[0], rounds=3, chance=0.6, refines=True), graph, communities)
            else:
                parts = communities = connected_parts(self.phases, graph, communities)
            self.levels.append(Level(graph, parts.rename("part")))
            graph, before = graph.contract(parts), size
            size = _edge_values.weigh(graph, equal_weight, self.run_options).stats.graph
            moves = moves if size.vertices < before.vertices else moves[1:]
        return self.phases.run(replace(search, weight=own_weight), graph.with_values(communities) if start else graph)

    def moved(self, moves: Moves, graph: pregel.Graph, communities: pregel.Rows) -> pregel.Rows:
        return self.phases.run(moves, graph.with_values(communities)).select("community")

    def divided(
        self, divide: Divide, graph: pregel.Graph, communities: pregel.Rows, earlier: pregel.Rows
    ) -> pregel.Result:
        pairs = communities.rename("community").join(earlier.rename("earlier"))
        return self.phases.run(divide, graph.with_values(pairs))

    def carried_back(self, groups: pregel.Rows, moves: Moves | None) -> pregel.Rows:
        """Returns the memberships in the finest graph, given those in the coarsest.

        `moves` improves the communities at each level. A vertex that moves keeps its `levels`, so those then need not
        lie within its community.
        """
        for graph, parts in reversed(self.levels):
            groups = self.phases.run(Inherit(), graph.with_values(parts.join(groups)))
            if moves:
                communities = self.moved(moves, graph, groups.select("community"))
                groups = communities.rename("community").join(groups.select("levels").rename("levels"))
        return groups


class Inherit(pregel.Program[Membership, Membership]):
    """Copies the memberships of a coarse graph to the vertices of the finer one.

    Each input value names the vertex's `part`. The vertex with that id holds the part's membership in the coarse graph.
    """

    revision = 2

    def initial_value(self, vertex: pregel.Vertex[Any, Membership]) -> Membership:
        part, community, levels = vertex.value
        return Membership(part if community is None else community, [part, *(levels or [])])

    def compute(self, vertex: pregel.Vertex[Membership, Membership], messages: Sequence[Membership]) -> None:
        if vertex.superstep == 0 and (part := vertex.value.levels[0]) != vertex.id:
            vertex.send(part, Membership(vertex.id, []))  # A request has the sender's id in place of a community.
        for message in messages:
            if vertex.superstep == 1:
                vertex.send(message.community, vertex.value)
            else:
                vertex.value = message
        vertex.vote_to_halt()


class Stay(pregel.Program[Membership, bool]):
    revision = 2

    def initial_value(self, vertex: pregel.Vertex[Any, bool]) -> Membership:
        return Membership(vertex.id, [vertex.id])

    def compute(self, vertex: pregel.Vertex[Membership, bool], messages: Sequence[bool]) -> None:
        vertex.vote_to_halt()
