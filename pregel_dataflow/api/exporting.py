"""Writes a graph for another program: GraphML, GEXF, or a folder of two tables for Gephi or Neo4j."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from pregel_dataflow.api.rows import Rows
from pregel_dataflow.errors import GraphError, extra
from pregel_dataflow.interop import networkx
from pregel_dataflow.interop.neo4j import imports
from pregel_dataflow.interop.neo4j.choice import DELIMITER, own
from pregel_dataflow.io.options import GRAPH_FORMATS
from pregel_dataflow.io.places import extension
from pregel_dataflow.io.writing import LocalFile, write_csv
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import required
from pregel_dataflow.patterns.catalog import Catalog

Cells = dict[str, pa.Array]
_FILES = {"gephi": ("nodes.csv", "edges.csv"), "neo4j": ("nodes.csv", "relationships.csv")}


class Export:
    """One export of a graph. The constructor checks the path, so that a bad one fails before a run."""

    def __init__(self, path: str, format: str | None, overwrite: bool, verbatim: bool = False) -> None:
        self._format, self._verbatim = (format or extension(path)[1:]).lower(), verbatim
        if self._format not in GRAPH_FORMATS or (not format and not path.lower().endswith((".graphml", ".gexf"))):
            raise GraphError(
                f"cannot tell how to write {path}; end it in .graphml or .gexf, or give a format (--output-format): "
                + ", ".join(GRAPH_FORMATS)
            )
        if self._format not in _FILES:
            extra("networkx")
        paths = [os.path.join(path, name) for name in _FILES.get(self._format, ())] or [path]
        self._files = [LocalFile(one, overwrite) for one in paths]

    def write(
        self, vertices: Rows, edges: Rows, directed: bool, label: str | None = None, type: str | None = None
    ) -> str:
        """Writes the files, and returns their paths as a text for the user."""
        if self._format != "neo4j" and (label or type):
            raise GraphError("only Neo4j's files have a label and a type")
        vertices = _with_given(vertices, label or ("labels" if self._format == "neo4j" else "label"))
        if self._format not in _FILES:
            with self._files[0].staged() as staged:
                networkx.write(network_of(vertices, edges, directed), staged, self._format)
            return self._files[0].path
        if self._format == "gephi":
            nodes, links = _for_gephi(vertices, directed), _for_gephi(edges, directed)
        else:
            nodes, links = _for_neo4j(vertices, label), _for_neo4j(edges, type)
        with self._files[0].staged() as first, self._files[1].staged() as second:
            for path, batches in ((first, nodes), (second, links)):
                write_csv(path, batches.schema, batches, ",", self._verbatim or self._format == "neo4j")
        return " and ".join(file.path for file in self._files)


def _with_given(vertices: Rows, name: str) -> Rows:
    """Joins the input's unused column of this name, if any, so that labels that came with the graph are exported."""
    found = [x for x in vertices._input_columns.unused if x.casefold() == name.casefold()][:1]
    return vertices.with_input(*found) if found and found[0] not in vertices._view.parts else vertices


def network_of(vertices: Rows, edges: Rows, directed: bool) -> Any:
    return networkx.network_of(directed, _attributed(vertices, vertices._view.name), _attributed(edges, "weight"))


def _attributed(rows: Rows, name: str) -> list[tuple[Any, ...]]:
    view = rows._view
    record = required(view.kind)

    def attributes(value: Any) -> dict[str, Any]:
        if value is None or view.is_default:
            return {}
        pairs = zip(record.names, record.parts(value), strict=True) if isinstance(record, Record) else [(name, value)]
        return {key: part for key, part in pairs if part is not None}

    return [(*ids, attributes(value)) for *ids, value in rows.to_list()]


def _mapped(rows: Rows, convert: Callable[[list[pa.Array], Cells], Cells]) -> pa.RecordBatchReader:
    """Returns the rows as batches that `convert` makes from the id columns and the other columns by name.

    A composite id becomes JSON, and a vertex also has its parts among the other columns.
    """
    view, batches = rows._typed_view, rows._batches()
    keys = [view.key_names(key) for key in view.keys]

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        ids = [_as_json([columns[x] for x in names]) if names[1:] else columns.pop(names[0]) for names in keys]
        if len(keys) == 2:
            columns = {} if view.is_default else {x: columns[x] for x in columns if x not in keys[0] + keys[1]}
            if list(columns) == ["value"] and required(view.kind).python in (int, float):
                columns = {"weight": columns["value"]}
        return pa.RecordBatch.from_pydict(convert(ids, columns))

    schema = converted(pa.RecordBatch.from_pylist([], batches.schema)).schema
    return pa.RecordBatchReader.from_batches(schema, map(converted, batches))


def _as_json(parts: Sequence[pa.Array]) -> pa.Array:
    rows = zip(*(part.to_pylist() for part in parts), strict=True)
    return pa.array([json.dumps(row, ensure_ascii=False, default=str) for row in rows], pa.string())


def _for_gephi(rows: Rows, directed: bool) -> pa.RecordBatchReader:
    def convert(ids: list[pa.Array], others: Cells) -> Cells:
        if len(ids) == 1:
            first = {"Id": ids[0]} | ({} if "label" in map(str.casefold, others) else {"Label": ids[0]})
        else:
            kind = pa.repeat("Directed" if directed else "Undirected", len(ids[0]))
            first = {"Source": ids[0], "Target": ids[1], "Type": kind}
        return first | {own(name, ["id", *map(str.casefold, first)]): column for name, column in others.items()}

    return _mapped(rows, convert)


def _for_neo4j(rows: Rows, named: str | None) -> pa.RecordBatchReader:
    """Returns the rows in Neo4j's import format. `named` is the label or the type, or the column that has it."""
    are_nodes = len(rows._view.keys) == 1
    title, usual, default = (":LABEL", "labels", "Vertex") if are_nodes else (":TYPE", "type", "EDGE")
    if named == usual and usual not in rows._view.parts:
        raise GraphError(f"there is no column {usual!r}; name it with edge_value or vertex_value as you read the graph")

    def first_columns(ids: list[pa.Array], others: Cells) -> Cells:
        kind = "{id-type:long}" if pa.types.is_signed_integer(ids[0].type) else "{id-type:string}"
        titles = ["id:ID"] if are_nodes else [":START_ID", ":END_ID"]
        names = others.pop(named or usual, pa.repeat(named or default, len(ids[0])))
        if imports.is_list(names.type):
            names = pa.array([DELIMITER.join(map(str, x or ())) for x in names.to_pylist()], pa.string())
        first = {name + kind: column for name, column in zip(titles, ids, strict=True)}
        return first | {title: names.cast(pa.string()).fill_null(default)}

    return _with_properties(rows, first_columns)


def _with_properties(rows: Rows, first_columns: Callable[[list[pa.Array], Cells], Cells]) -> pa.RecordBatchReader:
    """Returns the columns that a function makes, followed by those that it leaves, as Neo4j's properties."""
    arrays = {field.name for field in rows._typed_view.schema if imports.is_list(field.type)}
    for batch in rows._batches() if arrays else ():
        arrays = {name for name in arrays if imports.fits_array(batch[name])}

    def convert(ids: list[pa.Array], others: Cells) -> Cells:
        first = first_columns(ids, others)
        return first | dict(imports.as_property(name, column, name in arrays) for name, column in others.items())

    return _mapped(rows, convert)


def write_labelled(path: str, catalog: Catalog, vertices: list[Rows], edges: list[Rows], overwrite: bool) -> None:
    """Writes a folder for Neo4j, from the rows of each label and relation. Each label has an id space of its own."""
    spaces = _safe_names([label.name for label in catalog.labels])
    kinds = ["long" if label.id.python is int else "string" for label in catalog.labels]
    ids = [f"({space}){{id-type:{kind}}}" for space, kind in zip(spaces, kinds, strict=True)]
    types = _safe_names([relation.name for relation in catalog.relations])
    names = [f"nodes_{space}.csv" for space in spaces]
    names += [
        f"relationships_{spaces[x.source]}_{type}_{spaces[x.target]}.csv"
        for x, type in zip(catalog.relations, types, strict=True)
    ]
    headers = [([f"id:ID{id}"], ":LABEL", label.name) for id, label in zip(ids, catalog.labels, strict=True)]
    headers += [([f":START_ID{ids[x.source]}", f":END_ID{ids[x.target]}"], ":TYPE", x.name) for x in catalog.relations]
    files = [LocalFile(os.path.join(path, name), overwrite) for name in names]
    for other in (x for x in Path(path).expanduser().glob("*.csv") if x.name not in names):
        raise GraphError(
            f"{other} is no part of this graph, but would be read with it. Remove it, or name another folder"
        )

    def first_columns(titles: list[str], title: str, name: str, ids: list[pa.Array], others: Cells) -> Cells:
        return dict(zip(titles, ids, strict=True)) | {title: pa.repeat(name, len(ids[0]))}

    with ExitStack() as stack:
        for file, rows, header in zip(files, [*vertices, *edges], headers, strict=True):
            batches = _with_properties(rows, partial(first_columns, *header))
            write_csv(stack.enter_context(file.staged()), batches.schema, batches, ",", True)


def _safe_names(names: Sequence[str]) -> list[str]:
    """Returns names that suit files and id spaces, and that differ even if letter case is ignored."""
    safe: dict[str, str] = {}
    for name in names:
        word = re.sub(r"\W", "_", name)[:40]
        while word.casefold() in safe:
            word += str(len(safe))
        safe[word.casefold()] = word
    return list(safe.values())
