"""Reads the ids and tables that an algorithm is given as options. `name` is the option's, for errors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from pregel_dataflow.api.changes import change_of
from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.rows import Rows, table_of_ids
from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.model.ids import count_nulls, name_of, stored_ids
from pregel_dataflow.model.program import VertexId
from pregel_dataflow.model.types import nullable
from pregel_dataflow.plan.block_set import BlockSetWithValues
from pregel_dataflow.plan.copartitioned import CopartitionedTable
from pregel_dataflow.plan.place import Place
from pregel_dataflow.spark.tables import to_arrow
from pregel_dataflow.storage import frames, tables


def is_table(given: Any) -> bool:
    """Whether this is a table with named columns, of any kind that `Graph` takes."""
    if isinstance(given, Rows) or frames.is_stream(given) or tables.column_names(given):
        return True
    # A pandas Series is a table if its index is named "id".
    return "id" in getattr(getattr(given, "index", None), "names", ())


def rows_of(name: str, table: Any, graph: Graph, with_values: bool) -> list[tuple[Any, Any]]:
    """Collects a table on the driver as (id, value) pairs. Without values, each id is paired with itself."""
    kind = graph._types.id
    given = table_of_ids(table, kind, value=None if with_values else [])
    if with_values and given.value_type is None:
        raise GraphError(f"{name} needs a column of values beside the ids")
    data = given.data.collected() if isinstance(given.data, CopartitionedTable) else to_arrow(given.data)
    ids = data["id"].combine_chunks()
    if nulls := count_nulls(ids):
        raise GraphError(f"{name} has {nulls:,} null ids; drop those rows")
    try:
        ids = kind.to_python(stored_ids(kind, ids))
    except ValueError as error:
        raise GraphError(f"{name} holds what cannot be {kind}: {error}") from None
    values = given.value_type and nullable(given.value_type).to_python(
        data["value"].combine_chunks().cast(given.value_type.stored)
    )
    return list(zip(ids, values or ids, strict=True))


def as_id(name: str, given: Any, graph: Graph) -> VertexId:
    """Returns the id as the graph's programs see it, such as an int for a NumPy int. Raises if no id can be that."""
    kind = graph._types.id
    try:
        return kind.decode(kind.encode(kind.check(given), False))
    except (TypeError, OverflowError):
        problem = f"the graph's ids are of type {name_of(kind)}"
        raise GraphError(f"{name} names {given!r}, which is not a vertex: {problem}") from None


def as_ids(name: str, given: Any, graph: Graph) -> frozenset[VertexId]:
    """Returns the set of ids in an option, which may be one id, several ids or a table of ids."""
    is_composite = graph.id_type is tuple and isinstance(given, tuple) and not any(isinstance(x, tuple) for x in given)
    if is_table(given):
        ids = frozenset(id for id, _ in rows_of(name, given, graph, with_values=False))
    elif isinstance(given, Iterable) and not isinstance(given, (str, bytes)) and not is_composite:
        ids = frozenset(as_id(name, id, graph) for id in (given.to_pylist() if hasattr(given, "to_pylist") else given))
    else:
        ids = frozenset([as_id(name, given, graph)])
    if not ids:
        raise PregelError(f"{name} must name at least one vertex")
    return ids


def unknown_ids(graph: Graph, **run_options: Any) -> tuple[int, VertexId]:
    """Returns how many ids `with_values` has passed over since they are no vertices, and the smallest of them.

    It collects no others. It loads the graph where a run with these options would, so that the run finds it there.
    """
    blocks = graph._load(place_of(graph, run_options))
    return blocks.unknown_ids() if isinstance(blocks, BlockSetWithValues) else (0, None)


def place_of(graph: Graph, run_options: Mapping[str, Any]) -> Place:
    """Returns where a run with these options has the graph's blocks. Beam makes its files from local ones."""
    scratch = run_options.get("scratch")
    place = graph._plan.home.chosen(run_options.get("runner", "auto"), scratch and os.fspath(scratch))
    return Place() if place.runner == "beam" else place


def graph_of_pairs(name: str, pairs: Any, graph: Graph) -> Graph:
    """Returns the directed graph whose edges are these pairs of the graph's ids, and whose ids have the same type."""
    _, table = change_of(name, pairs, graph._types.id, None, {**graph._column_names, "edge_value": ()})
    return Graph._of_edges(table, graph)
