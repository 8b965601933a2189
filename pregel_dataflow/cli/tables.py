"""Reads further files whose ids are those of a graph that a command already has."""

from __future__ import annotations

import datetime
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
    if action == "remove_edges" and "" in kinds and not values and source.unused and options.edge_value is None:
        raise GraphError(
            f"{path} also has {', '.join(source.unused)}. To remove only edges with equal values, name that column "
            "with --edge-value. To remove all edges between each pair, leave it out of the file"
        )
    times = [name for name, (_, kind) in values.items() if kind and required(kind).python is datetime.datetime]
    if values:
        source = _source(path, graph, of_edges, replace(options, **{option: list(values)}, timestamps=times))  # type: ignore[arg-type]
    columns: dict[str, tuple[str, Any]] = {}
    for end, kind in zip(("src", "dst") if of_edges else ("id",), (ids[0], ids[-1]), strict=False):
        parts = getattr(kind, "names", None)
        ours = [f"{end}_{x}" if of_edges else x for x in parts] if parts else [end]
        columns |= zip(
            flat(source.columns.id_columns(end)), zip(ours, getattr(kind, "parts", [kind]), strict=True), strict=True
        )
    return _renamed(source.data, columns | values, len(columns))


def _renamed(data: Any, columns: Mapping[str, tuple[str, Any]], id_count: int) -> Any:
    """Returns these columns under their new names.

    A text file does not say whether digits are a number. So ints become text, and ids that are text become ints, where
    the graph has those.
    """
    is_local, made = isinstance(data, pa.Table), {}
    for at, (old, (new, kind)) in enumerate(columns.items()):
        made[new], wanted = data[old] if is_local else spark_column(old), kind and required(kind).python
        is_int = pa.types.is_integer(data[old].type) if is_local else dict(data.dtypes)[old].endswith("int")
        if (wanted is str and is_int) or (wanted is int and not is_int and at < id_count):
            try:
                made[new] = made[new].cast("string" if wanted is str else "int64" if is_local else "long")
            except pa.ArrowInvalid as error:
                raise GraphError(
                    f"the graph's ids are ints, but those in the column {old!r} are not: {error}"
                ) from None
    return pa.table(made) if is_local else data.select(*(column.alias(name) for name, column in made.items()))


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
