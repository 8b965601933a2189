"""Reads CSV files in the form that neo4j-admin imports, or APOC's single one, as two tables."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pregel_dataflow.errors import GraphError, first_line
from pregel_dataflow.interop.neo4j.choice import DELIMITER, NODE_COLUMNS, RELATIONSHIP_COLUMNS, known, no_id, own

_FILE = re.compile(r"(.*)\.[ct]sv(\.gz|\.bz2)?", re.IGNORECASE)
_FIELD = re.compile(
    r"(?P<name>.*?)(:(?P<kind>[\w\[\]]+)(\((?P<space>.{0,999})\))?\s*(?P<options>\{.{0,999}\})?)?$", re.DOTALL
)
_ROLES = {"id": "id", "label": "labels", "start_id": "src", "end_id": "dst", "type": "type"}
_APOC = {"_id": "id", "_labels": "labels", "_start": "src", "_end": "dst", "_type": "type"}
_TYPES = dict.fromkeys(("byte", "short", "int", "long", "microseconds"), "int64")
_TYPES |= {"float": "f8", "double": "f8", "boolean": "bool"}
_INT = "0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18}"
_GUESSES = {
    "int64": _INT,
    "f8": r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?|NaN|-?Infinity",
    "bool": "true|false",
}
_NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class _Field:
    name: str
    role: str | None
    kind: str
    """Neo4j's name for the column's type, or "" if it is unknown."""
    space: str


@dataclass(frozen=True)
class _Header:
    fields: list[_Field]
    separator: str
    lines: int

    def has(self, *roles: str) -> bool:
        return {field.role for field in self.fields} >= set(roles)


@dataclass(frozen=True)
class Part:
    """The nodes or the relationships of one file, as text."""

    fields: list[_Field]
    table: pa.Table
    title: str
    """The label or the type in the file's name."""

    def space(self, role: str) -> str:
        """Returns the id space of the column "id", "src" or "dst"."""
        return next(field.space for field in self.fields if field.role == role)

    def with_table(self, table: pa.Table) -> Part:
        return replace(self, table=table)


def is_export(files: Sequence[str], encoding: str) -> bool:
    """Whether the files have both nodes and relationships. One kind alone is read as an ordinary table."""
    tables = [file for file in files if _FILE.fullmatch(file)]
    headers = [header for file in tables if (header := _header(file, encoding))]
    return any(x.has("id") for x in headers) and any(x.has("src", "dst") for x in headers)


def read(
    files: Sequence[str], encoding: str, labels: Sequence[str], types: Sequence[str], id: str | None
) -> tuple[pa.Table, pa.Table]:
    """Returns the tables of relationships and of nodes. `id` names a property that replaces Neo4j's ids."""
    node_files, edge_files = parts_in(files, encoding)
    nodes, edges = (
        pa.concat_tables([part.table for part in parts], promote_options="default")
        for parts in (node_files, edge_files)
    )
    if types:
        edges = edges.filter(_among(edges["type"], known(types, edges["type"].unique().to_pylist(), "type")))
    if labels:
        sets = {text: text.split(DELIMITER) for text in nodes["labels"].unique().drop_null().to_pylist()}
        wanted = set(known(labels, {label for some in sets.values() for label in some}, "label"))
        nodes = nodes.filter(_among(nodes["labels"], [text for text, some in sets.items() if wanted & set(some)]))
        edges = edges.filter(pc.and_(*(pc.is_in(edges[end], nodes["id"].combine_chunks()) for end in ("src", "dst"))))
    node_kinds, edge_kinds = kinds_of(node_files, NODE_COLUMNS), kinds_of(edge_files, RELATIONSHIP_COLUMNS)
    nodes, edges = _typed(nodes, node_kinds, NODE_COLUMNS), _typed(edges, edge_kinds, RELATIONSHIP_COLUMNS)
    ids = [nodes["id"], edges["src"], edges["dst"]]
    named_id = {field.name for part in node_files for field in part.fields if field.role == "id"}
    if id is None or (id in named_id and own(id, NODE_COLUMNS) not in nodes.column_names):
        ids = plain(ids, node_kinds["id"])
    else:
        (name,) = known(own(id, NODE_COLUMNS), nodes.column_names[2:], "property of nodes")
        ids = [nodes[name].take(pc.index_in(column, nodes["id"].combine_chunks())) for column in ids]
        if len(ids[0].unique()) < len(nodes) or any(column.null_count for column in ids):
            raise no_id(id)
        nodes = nodes.drop([name])
    return edges.set_column(0, "src", ids[1]).set_column(1, "dst", ids[2]), nodes.set_column(0, "id", ids[0])


def parts_in(files: Sequence[str], encoding: str) -> tuple[list[Part], list[Part]]:
    """Returns the nodes of each file that has some, and likewise the relationships."""
    parts: dict[bool, list[Part]] = {True: [], False: []}
    for file, (header, title) in _headers([x for x in files if _FILE.fullmatch(x)] or files, encoding).items():
        cells, fields = _cells(file, header, encoding), header.fields
        cut = [x.role for x in fields].index("src") if header.has("id", "src") else len(fields) * header.has("id")
        for are_nodes, at in ((True, slice(cut)), (False, slice(cut, None))):
            if fields[at]:
                parts[are_nodes].append(Part(fields[at], _table(file, fields[at], cells[at], title, are_nodes), title))
    for are_nodes, what in ((True, "nodes, whose header has :ID"), (False, "relationships, with :START_ID")):
        if not parts[are_nodes]:
            raise GraphError(f"a Neo4j export needs a file of {what}")
    return parts[True], parts[False]


def _among(column: pa.Array, texts: list[str]) -> pa.Array:
    return pc.is_in(column, pa.array(texts, pa.string()))


def _field(text: str, line: str) -> _Field:
    is_apoc = re.search(r"\b_labels\b.*\b_start\b", line, re.IGNORECASE)
    parts = next(_FIELD.finditer(text.strip())).groupdict("")
    name, kind = parts["name"], parts["kind"].lower()
    role = _APOC.get(name.lower()) if is_apoc else _ROLES.get(kind)
    # In a file of relationships, :ID is not a node's id.
    role = None if role == "id" and ":start_id" in line.lower() else role
    if role or is_apoc:  # APOC guesses its types from a sample, so they are ignored.
        kind = "string" if re.search(r"id-type\W+string", parts["options"], re.IGNORECASE) else ""
    elif held := re.search(r"holds:(\w+)", parts["options"]):
        kind = held[1]
    return _Field(name, role, kind, parts["space"])


def _header(file: str, encoding: str) -> _Header | None:
    try:
        with pa.input_stream(file) as stream:
            lines = stream.read(1 << 16).decode(encoding, "replace").removeprefix("\ufeff").splitlines()[:30]
    except OSError:
        return None  # The error is reported when the file is read.
    for at, line in enumerate(lines, 1):
        for separator in ",;\t|" if re.search(r":(start_)?id\b|\b_labels\b", line, re.IGNORECASE) else "":
            header = _Header([_field(x, line) for x in next(csv.reader([line], delimiter=separator))], separator, at)
            is_whole = len(header.fields) > 1 or not re.search(r"[,;\t|]", re.sub(r"\{[^{}]*\}", "", line))
            if is_whole and (header.has("src", "dst") or header.has("id")):
                return header
    return None


def _headers(files: Sequence[str], encoding: str) -> dict[str, tuple[_Header, str]]:
    """Returns each file's header, which may be in a separate file, and the label or type in the file's name."""
    stems = {file: re.sub(r"(?i)[._-]header\b|^header[._-]", "", _FILE.sub(r"\1", Path(file).name)) for file in files}
    headers = {file: _header(file, encoding) for file in files}
    apart = {stems[x]: replace(header, lines=0) for x, header in headers.items() if header and "header" in x.lower()}
    found = {}
    for file, stem in stems.items():
        if headers[file] is None and stem not in apart:
            stem = re.sub(r"(?i)[._-](part[._-]?)?\d+$", "", stem)
        if not (header := headers[file] or apart.get(stem)):
            raise GraphError(f"{file} has no header with :ID or :START_ID, and no header file is named like it")
        found[file] = header, re.sub(r"(?i)^(.*\.)?(nodes?|relationships?|rels?)[._-]", "", stem)
    return found


def _cells(file: str, header: _Header, encoding: str) -> list[pa.ChunkedArray]:
    names = list(map(str, range(len(header.fields))))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=1 << 24, skip_rows=header.lines, column_names=names, encoding=encoding
    )
    parsing = pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True)
    text = dict.fromkeys(names, pa.string())
    converting = pyarrow.csv.ConvertOptions(
        column_types=text, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    try:
        return list(pyarrow.csv.read_csv(file, reading, parsing, converting).columns)
    except (ValueError, OSError) as error:
        if re.search("Empty CSV|Could not skip", str(error)):
            return [pa.chunked_array([], pa.string())] * len(names)
        raise GraphError(f"{file}: {first_line(error)}") from None


def _table(file: str, fields: list[_Field], cells: list[pa.ChunkedArray], title: str, are_nodes: bool) -> pa.Table:
    """Returns the nodes or relationships as text, with each id prefixed by its id space.

    Empty rows are dropped, since APOC's single file has them wherever a row is of the other kind.
    """
    taken = NODE_COLUMNS if are_nodes else RELATIONSHIP_COLUMNS
    cells = [x if field.kind == "string" else _or_null(x) for field, x in zip(fields, cells, strict=True)]
    filled = np.any([_or_null(column).is_valid().to_numpy(zero_copy_only=False) for column in cells], axis=0)
    columns = dict.fromkeys(taken)
    for field, column in zip(fields, cells, strict=True):
        name, column = field.role or own(field.name, taken), column.filter(filled)
        if field.role in ("id", "src", "dst"):
            if column.null_count:
                row = np.flatnonzero(filled)[pc.index(column.is_null(), True).as_py()]
                raise GraphError(f"{file}: row {row + 1} below the header has no {name}")
            column = pc.binary_join_element_wise(field.space, column, ":")
            title = field.space if are_nodes and field.space else title
        elif field.role == "labels" and field.name.lower() in _APOC:
            column = pc.replace_substring(pc.utf8_ltrim(column, ":"), ":", DELIMITER)
        if field.role == "labels" and columns[name] is not None:
            column = pc.binary_join_element_wise(columns[name], column, DELIMITER, null_handling="replace")
        elif columns.get(name) is not None:
            raise GraphError(f"{file} has two columns for {name!r}")
        if field.kind != "ignore" and name:
            columns[name] = column
    return pa.table({name: pa.repeat(title, filled.sum()) if x is None else x for name, x in columns.items()})


def _or_null(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(text, ""), _NO_TEXT, text)


def kinds_of(parts: Sequence[Part], taken: Sequence[str]) -> dict[str, set[str]]:
    """Returns the types that the headers declare for each column."""
    kinds = defaultdict(set)
    for field in (field for part in parts for field in part.fields if field.kind not in ("", "ignore")):
        kinds[field.role or own(field.name, taken)].add(field.kind)
    return kinds


def _typed(table: pa.Table, kinds: dict[str, set[str]], taken: Sequence[str]) -> pa.Table:
    """Returns the table with typed properties. Those that are null in all the chosen rows are dropped."""
    columns = {name: table[name] for name in taken}
    for name in table.column_names:
        if name not in taken and (table[name].null_count < len(table) or not len(table)):
            columns[name] = typed_property(name, table[name], kinds[name])
    return pa.table(columns)


def typed_property(name: str, text: pa.ChunkedArray, kinds: set[str]) -> pa.Array:
    try:
        return _property(text.combine_chunks(), kinds)
    except pa.ArrowInvalid as error:
        raise GraphError(f"the property {name!r} is not all {' or '.join(kinds)}: {error}") from None


def _property(text: pa.Array, kinds: set[str]) -> pa.Array:
    """Casts a property to its declared type, or else to a guessed one. Mixed types give text, or floats if numeric."""
    if not kinds:
        return text.cast(next((arrow for arrow, pattern in _GUESSES.items() if _all(text, pattern)), "string"))
    types, are_lists = {_TYPES.get(x.removesuffix("[]"), "string") for x in kinds}, {x.endswith("[]") for x in kinds}
    arrow = "f8" if types == {"int64", "f8"} else "string" if len(types) > 1 else types.pop()
    if are_lists == {True}:
        return pc.split_pattern(text, DELIMITER).cast(pa.list_(pa.type_for_alias(arrow)))
    return text if True in are_lists or arrow == "string" else pc.utf8_trim_whitespace(text).cast(arrow)


def _all(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, f"^({pattern})$"), min_count=0).as_py())


def plain(ids: list[pa.ChunkedArray], kinds: set[str]) -> list[pa.ChunkedArray]:
    """Strips the id space from the ids if all share one. Untyped ids that are all written as ints then become ints."""
    first = next((column[0].as_py() for column in ids if len(column)), ":")
    space = first[: first.index(":") + 1]
    if not all(pc.all(pc.starts_with(column, space), min_count=0).as_py() for column in ids):
        return ids
    ids = [pc.utf8_slice_codeunits(column, len(space), 2**31) for column in ids]
    try:
        numbers = [column.cast(pa.int64()) for column in ids]
    except pa.ArrowInvalid:
        return ids
    return numbers if not kinds and all(x.cast(pa.string()) == y for x, y in zip(numbers, ids, strict=True)) else ids
