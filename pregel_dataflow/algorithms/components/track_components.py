"""Connected components with numbers that last while the graph changes."""

from typing import Any

import pregel_dataflow as pregel
from pregel_dataflow import toolkit
from pregel_dataflow.algorithms import _checks
from pregel_dataflow.algorithms.components.connected_components import connected_components
from pregel_dataflow.annotations import Labels


@_checks.algorithm
def track_components(graph: pregel.Graph, previous: Labels | None = None, **run_options: Any) -> pregel.Result:
    """Give each connected component a number that lasts while the graph changes, and is never used again.

    previous: the result for an earlier version of the graph, or the table that it was written to.

    In a merge the largest entity keeps its number, and in a split the largest part does. Ties go to the smaller number,
    and to the part with the smallest id. Only entities that have changed are searched, unless they are most of the
    graph. `aggregated["searched"]` is the number of vertices that were.

    As a table, the result has `entity`, and for the next call `checksum` and `last_entity`. If `previous` lacks those
    two, all is searched, and new numbers start from the time in microseconds.

    `emitted` has a row of `(event, entity, into, size)` for each of these events:

    - "created": the number is new, and has `size` vertices.
    - "merged": the number is gone, and the largest part of its vertices is now in `into`.
    - "split": another part of its vertices is now in `into`.
    - "removed": the number is gone, with all its vertices.

    >>> monday = pregel.Graph([("a", "b"), ("b", "c")])
    >>> before = track_components(monday)
    >>> after = track_components(monday.update(remove_edges=[("a", "b")]), previous=before)
    >>> before.to_dict(), after.to_dict()
    ({'a': 1, 'b': 1, 'c': 1}, {'a': 2, 'b': 1, 'c': 1})
    >>> [tuple(event) for event in after.emitted.to_list()]
    [('created', 2, None, 1), ('split', 1, 2, 1)]
    """
    return toolkit.tracked(graph, previous, connected_components, **run_options)
