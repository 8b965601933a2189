"""Leiden and Louvain, which find communities of high modularity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks, _edge_values
from pregel_dataflow.algorithms.communities._coarsening import Moves
from pregel_dataflow.algorithms.communities._gathering import Gather
from pregel_dataflow.algorithms.communities._hierarchy import Hierarchy
from pregel_dataflow.algorithms.communities._regrouping import Divide, Regroup
from pregel_dataflow.algorithms.communities._relabelling import Earlier, KeepLabels, Settle
from pregel_dataflow.algorithms.communities._sequential import Network, best_levels
from pregel_dataflow.algorithms.communities._tidying import Nest, connected_parts
from pregel_dataflow.annotations import Labels

MOST_GATHERED = 6_000_000
"""The most edges and vertices, added together, that one vertex may gather."""
MOST_DIVIDED = 30_000_000
"""The same for one community that `max_size` divides."""
MOST_ROUNDS, CHANCE = 24, 0.3
"""The parallel moves on one level. If more vertices move at once, R-MAT graphs lose up to 5% of their modularity."""


@dataclass(frozen=True)
class Communities(Gather):
    refines: bool
    resolution: float

    def levels(self, network: Network, tries: int, random: Callable[[], float]) -> list[list[int]]:
        return best_levels(network, self.refines, self.resolution, tries, random)


def _communities(
    refines: bool,
    graph: pregel.Graph,
    weight: Callable[..., float],
    resolution: float,
    levels: bool,
    run_options: dict[str, Any],
    previous: Any = None,
    max_size: int | None = None,
) -> pregel.Result:
    _checks.check_number("resolution", resolution, most=1e100)
    _checks.check_count("max_size", 1 if max_size is None else max_size)
    directed, resolution = graph.directed, float(resolution)
    with pregel.Phases("Leiden" if refines else "Louvain", **run_options) as phases:
        search: Gather | Regroup = Communities(directed, weight, refines, resolution)
        earlier = None
        if previous is not None:
            labelled = toolkit.labelled("previous", graph, previous, as_ids=True)
            search, earlier = (
                Regroup(directed, weight, resolution),
                phases.run(Earlier(toolkit.AsIds.of(graph)), labelled),
            )
        hierarchy, moves = Hierarchy(phases, run_options), Moves(resolution, directed, MOST_ROUNDS, CHANCE)
        result = hierarchy.search(search, graph, [moves], refines, MOST_GATHERED, earlier)
        if not (hierarchy.levels or earlier or max_size):
            return phases.result(result if levels else result.select("community"))
        groups = hierarchy.carried_back(result, moves)
        communities = groups.select("community")
        if hierarchy.levels and refines:
            communities = connected_parts(phases, graph, communities)
        if max_size:
            divide = Divide(directed, weight, resolution, min(int(max_size), 2**60), MOST_DIVIDED)
            # Without earlier labels a community starts as one group. That is too large, so its vertices start alone.
            result = hierarchy.divided(divide, graph, communities, earlier or communities)
            if (size := result.aggregated["too_large"] or 0) > 0:
                raise pregel.GraphError(
                    f"max_size can divide a community of up to {MOST_DIVIDED:,} vertices and edges, but one has "
                    f"{size:,}. Give a higher resolution"
                )
            communities = result.select("community")
        groups = communities.rename("community").join(groups.select("levels").rename("levels"))
        result = phases.run(Nest(bool(levels)), graph.with_values(groups))
        if earlier:
            kept = phases.run(KeepLabels(), graph.with_values(result.join(earlier.rename("earlier"))))
            result = phases.run(Settle(), graph.with_values(kept.select("community", "levels")))
        return phases.result(result if levels else result.select("community"))


@_checks.algorithm
def leiden(
    graph: pregel.Graph,
    resolution: float = 1.0,
    weighted: bool = False,
    *,
    levels: bool = False,
    weight: str | None = None,
    previous: Labels | None = None,
    max_size: int | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Find connected communities of high modularity, and label each vertex with the smallest id in its own.

    resolution: above 1 gives smaller communities, and below 1 larger ones.
    weighted: an edge counts by its value, which must not be negative.
    weight: the same, by this field of values that are records.
    levels: give `(community, levels)`, with the labels of ever larger groups that end with the community.
    previous: an earlier result, or a table of its ids and labels. The search starts from those communities, and changes
        them little. A label stays with most of its vertices, even if its own vertex has left or has been removed.
    max_size: no community has more vertices than this. A larger one is divided by a search within it.

    Modularity is that of NetworkX: a directed graph has its own kind, and parallel edges and self-loops each count.
    An isolated vertex is a community. The communities depend on `seed`.

    For the usual modularity of a directed graph, pass `graph.undirected()`.

    Up to 6 million edges and vertices, one worker gathers the graph and searches alone. That takes about 0.5 GB for
    each million edges, and finds better communities sooner than moves in parallel do. A larger graph is first
    contracted to that size, level by level, by moves on all blocks. On the way back to the whole graph, the vertices of
    each level move again. `levels` then has the pieces of the contracted groups that lie in one community.

    For `max_size`, one worker gathers each community that is too large. It may have up to 30 million vertices and
    edges.

    >>> triangles = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("d", "e"), ("e", "f"), ("f", "d")]
    >>> leiden(pregel.Graph(triangles, directed=False), compile=False).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'a', 'd': 'd', 'e': 'd', 'f': 'd'}
    """
    search = *_edge_values.weighing(graph, weighted, weight), resolution, levels, run_options
    return _communities(True, *search, previous, max_size)


@_checks.algorithm
def louvain(
    graph: pregel.Graph,
    resolution: float = 1.0,
    weighted: bool = False,
    *,
    levels: bool = False,
    weight: str | None = None,
    **run_options: Any,
) -> pregel.Result:
    """Find communities of high modularity, sooner than `leiden` but not always connected. Its options are as there.

    >>> louvain(pregel.Graph([("a", "b"), ("c", "d")], directed=False), compile=False).to_dict()
    {'a': 'a', 'b': 'a', 'c': 'c', 'd': 'c'}
    """
    return _communities(False, *_edge_values.weighing(graph, weighted, weight), resolution, levels, run_options)
