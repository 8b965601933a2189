"""Gives components numbers that last from one version of a graph to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.result import Result
from pregel_dataflow.api.rows import Rows, table_of_ids
from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import required
from pregel_dataflow.plan import tracking
from pregel_dataflow.plan.table_view import TableView
from pregel_dataflow.storage import frames, tables
from pregel_dataflow.toolkit.labels import is_of_untyped_graph
from pregel_dataflow.toolkit.options import place_of

_MOST_CHANGED = 0.5
"""If a larger share of the vertices has changed, searching the whole graph is cheaper than making their subgraph."""


class Entities(Result):
    """A result whose tables have the columns that the next call needs. Its lists and dicts have just the numbers."""

    _events: TableView

    def to_list(self) -> list[Any]:
        rows = super().to_list()
        return [(id, x.entity if isinstance(x, tracking.Membership) else x) for id, x in rows]

    @property
    def emitted(self) -> Rows:
        return Rows(self._reference, self._events, self._input_columns)

    @property
    def edges(self) -> Rows:
        return self._ran.graph.edges


def tracked(graph: Graph, previous: Any, search: Callable[..., Result], **run_options: Any) -> Result:
    """Returns the result of `track_components`. `search` labels each vertex with the smallest id in its component."""
    place, previous = place_of(graph, run_options), None if is_of_untyped_graph(previous) else previous
    table, blocks = _table(previous, graph), graph._load(place)
    source = graph._plan.refer(place, blocks)
    reference, view, surveyed = tracking.FindChanged(source, table).apply(blocks)
    is_whole = surveyed.changed > _MOST_CHANGED * sum(facts.vertices for facts in blocks.facts)
    region = graph if is_whole else graph._with_only(Rows(reference, view, graph._input_columns))
    found = search(region, **run_options)
    if not found.converged:
        raise PregelError("the search for components has reached max_supersteps, so no entity is known")
    last = tracking.last_entity(surveyed.highest, has_history=previous is not None)
    roots = table_of_ids(found, graph._types.id)
    result = Entities.__new__(Entities)
    vars(result).update(vars(found), _ran=replace(found._ran, graph=graph._unowned()))
    numbering = tracking.NumberComponents(source)
    result._reference, result._view, result._events = numbering.apply(blocks, reference, roots, last)
    result.aggregated = {"searched": found.stats.graph.vertices}
    result._aggregates_are_inner = False
    return result


def _table(previous: Any, graph: Graph) -> tables.Table:
    previous = frames.from_stream([] if previous is None else previous)
    names = list(previous._view.parts) if isinstance(previous, Rows) else tables.column_names(previous)
    known = [name for name in names if name.casefold() in tracking.Membership._fields]
    table = table_of_ids(previous, graph._types.id, value=known if "entity" in map(str.casefold, known) else None)
    kind = table.value_type and required(table.value_type)
    kinds = kind.fields if isinstance(kind, Record) and "entity" in map(str.casefold, kind.names) else [kind]
    if table.id_types and not all(each and required(each).python is int for each in kinds):
        raise GraphError(
            f"previous needs a column `entity` of ints, as an earlier result has, but its values are {kind}. "
            "To start afresh, leave it out"
        )
    return table
