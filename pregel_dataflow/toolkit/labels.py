"""Attaches a table of labels, such as an earlier result, to a graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.result import Result
from pregel_dataflow.api.rows import Rows
from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import ids
from pregel_dataflow.model.lanes import around_nulls
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.storage import frames, tables

COLUMNS = "component", "community", "value"
"""If a table has several columns, the first of these names that it has holds the labels."""


def labelled(name: str, graph: Graph, table: Any, as_ids: bool = False, add: bool = False) -> Graph:
    """Returns the graph with the table's labels as its values: the column `component`, `community` or `value`.

    With `as_ids`, the labels must be ids, and with `add` the vertices that only the table has are added.
    """
    if is_of_untyped_graph(table := frames.from_stream(table)) or (hasattr(table, "__len__") and not len(table)):
        return graph.with_values([])
    names = list(table._view.parts) if isinstance(table, Rows) else tables.column_names(table)
    whole = (x for column in COLUMNS for x in names if x.casefold() == column)
    in_parts = ([f"{column}_{part}" for part in getattr(graph._types.id, "names", ())] for column in COLUMNS)
    value = next(whole, None) or next((parts for parts in in_parts if parts and set(parts) <= set(names)), None)
    graph = graph.with_values(table, value=value, add=add)
    kind, values = graph._types.id, graph._types.vertex
    if not values or not (found := ids.of_values(values)) or (as_ids and not ids.can_name(found, kind)):
        wanted = f"of the ids' type, {ids.name_of(kind)}" if as_ids else "of a type that ids can have"
        raise GraphError(f"{name} needs one column of labels {wanted}, but its values are {values}")
    return graph


def is_of_untyped_graph(table: Any) -> bool:
    """Whether it is a result on `Graph([])`, which has no rows, and ids of a type that nobody has chosen."""
    return isinstance(table, Result) and table._ran.graph._is_untyped


@dataclass(frozen=True)
class AsIds:
    """A function for a block program, which turns a column of labels into the form that `block.ids` has."""

    kind: ValueType
    has_labels: bool

    @staticmethod
    def of(graph: Graph, has_labels: bool = True) -> AsIds:
        """Returns the function for that graph's ids. Without `has_labels`, it gives nulls."""
        return AsIds(graph._types.id, has_labels)

    def __call__(self, labels: pa.Array) -> pa.Array:
        if not self.has_labels:
            return pa.nulls(len(labels), self.kind.stored)
        return around_nulls(partial(ids.stored_ids, self.kind), labels)
