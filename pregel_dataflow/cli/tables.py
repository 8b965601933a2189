"""Reads further files whose ids are those of a graph that a command already has."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.reading import graph_in
from pregel_dataflow.api.rows import Rows
from pregel_dataflow.errors import GraphError
from pregel_dataflow.io.options import ReadOptions
from pregel_dataflow.io.places import needs_spark
from pregel_dataflow.io.reading import Source, path_list, read
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import ValueType, required
from pregel_dataflow.spark.session import active_session
from pregel_dataflow.storage.tables import flat, spark_column


def labels_in(path: str, graph: Graph) -> Rows:
    """Reads a table of ids and their labels, as `--output` writes it."""
    session, options = _session(path, graph), _for_ids([graph._types.id], False, ReadOptions())
    listed, _ = graph_in([], path_list(path), options, session)
    if "component" in listed.unused_columns:
        listed, _ = graph_in([], path_list(path), replace(options, vertex_value="component"), session)
    if listed.vertex_type or not listed.unused_columns:
        return listed.vertices
    return listed.vertices.with_input()


def pairs_in(path: str, graph: Graph) -> Any:
    return changes_in(path, "remove_edges", graph, [graph._types.id], {}, ReadOptions(edge_value=[]))


def columns_of(kind: ValueType | None) -> dict[str, ValueType]:
    """Returns the types of a value's columns. A value that is no record has the name ""."""
    record = kind and required(kind)
    return (
        dict(zip(record.names, record.fields, strict=True))
        if isinstance(record, Record)
        else {"": kind}
        if kind
        else {}
    )


def changes_in(
    path: str, action: str, graph: Graph, ids: Sequence[ValueType], kinds: Mapping[str, ValueType], options: ReadOptions
) -> Any:
    """Reads a table for `update`, with the graph's names for its columns. `ids` has one type, or one for each end."""
    of_edges = action.endswith("edges")
    option, usual = ("edge_value", "weight") if of_edges else ("vertex_value", "value")
    options = _for_ids(ids, of_edges, replace(options, **{"vertex_value" if of_edges else "edge_value": None}))  # type: ignore[arg-type]
    source = _source(path, graph, of_edges, options)
    if action == "remove_vertices":
        values = {}
    elif "" in kinds or not kinds:
        values = dict.fromkeys(flat(source.columns.value), (usual, kinds.get("")))
    else:
        known = {name.casefold(): (name, kind) for name, kind in kinds.items()}
        values = {
            x: known[x.casefold()] for x in [*flat(source.columns.value), *source.unused] if x.casefold() in known
        }
    others = [name for name in [*flat(source.columns.value), *source.unused] if name not in values]
    if others and len(values) < len(kinds) and action != "remove_vertices":
        flag = f"--{option.replace('_', '-')}"
        remedy = f"Name the value with {flag}" if "" in kinds else f"The graph's fields are {', '.join(kinds)}"
        raise GraphError(f"{path} has {', '.join(others)}, which the graph does not know. {remedy}, or leave that out")
    data = source.data
    times = [name for name, (_, kind) in values.items() if kind and required(kind).python is datetime.datetime]
    if values:
        source = _source(path, graph, of_edges, replace(options, **{option: list(values)}, timestamps=times))  # type: ignore[arg-type]
        # Without edges, a first reading takes the vertices' first value for the id of a parent.
        data = source.data if of_edges else source.again(list(values))
    ends: dict[str, tuple[str, Any]] = {}
    for end, kind in zip(("src", "dst") if of_edges else ("id",), (ids[0], ids[-1]), strict=False):
        parts = getattr(kind, "names", None)
        ours = [f"{end}_{x}" if of_edges else x for x in parts] if parts else [end]
        for old, new, part in zip(
            flat(source.columns.id_columns(end)), ours, getattr(kind, "parts", [kind]), strict=True
        ):
            ends[old] = new, part
    made = {new: _column(data, old, kind, old in ends) for old, (new, kind) in (ends | values).items()}
    return pa.table(made) if isinstance(data, pa.Table) else data.select(*(x.alias(name) for name, x in made.items()))


def _column(data: Any, name: str, kind: ValueType | None, is_id: bool) -> Any:
    """Returns a column in the graph's type, where a text file cannot show that: digits may be text, and text a date."""
    is_local, wanted = isinstance(data, pa.Table), kind and required(kind).python
    column, found = (data[name], str(data[name].type)) if is_local else (spark_column(name), dict(data.dtypes)[name])
    if found == "double" and wanted in (str, decimal.Decimal):
        raise GraphError(f"{name!r} was read as floats, which may differ from the graph's {kind}. Give it as Parquet")
    try:
        if wanted is str and "int" in found:
            return column.cast("string")
        if wanted is int and is_id and "string" in found:
            return column.cast("int64" if is_local else "long")
        if wanted is datetime.date and "string" in found:
            return column.cast("date32" if is_local else "date")
    except pa.ArrowInvalid as error:
        raise GraphError(f"the column {name!r} does not hold the graph's {kind}: {error}") from None
    return column


def _source(path: str, graph: Graph, of_edges: bool, options: ReadOptions) -> Source:
    edges, vertices = (path, None) if of_edges else (None, path)
    reading = read(edges, vertices, options, _session(path, graph), lambda *_: None)
    return reading.edges if of_edges or not reading.vertices else reading.vertices


def _session(path: str, graph: Graph) -> Any:
    return graph._plan.home.session or (active_session() if needs_spark(path) else None)


def _for_ids(ids: Sequence[ValueType], of_edges: bool, options: ReadOptions) -> ReadOptions:
    """Returns options by which the parts of ids are found, and ids that look like numbers stay text."""
    parts = getattr(ids[0], "names", None)
    if parts and of_edges and not options.src:
        options = replace(options, src=[f"src_{x}" for x in parts], dst=[f"dst_{x}" for x in parts])
    if not of_edges:
        options = replace(options, src=None, dst=None, id=options.id or parts)
    return replace(options, id_type=str if any(kind.python is str for kind in ids) else None)
