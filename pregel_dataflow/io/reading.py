"""Reads a graph's edges and vertices from files or Spark's tables."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.doubts import of_unused
from pregel_dataflow.blocks.tables import ValueColumns, is_connect_frame, part_names
from pregel_dataflow.errors import GraphError, InputWarning
from pregel_dataflow.io import archives, documents, survey, times, typed
from pregel_dataflow.io.columns import EDGES, VERTICES, Columns, choose, find, id_space
from pregel_dataflow.io.files import LocalFiles, SparkFiles, local_files, spark_url
from pregel_dataflow.io.layout import Layout
from pregel_dataflow.io.options import DOCUMENTS, ReadOptions
from pregel_dataflow.io.places import TABLE, extension, needs_spark
from pregel_dataflow.io.text import TextInput
from pregel_dataflow.io.typed import TypedInput

SMALL_TEXT_BYTES = 1 << 26
"""Up to here, this process reads a local text file, even if Spark could."""
MAX_LOCAL_VERTICES = 1 << 28
_PARQUET = (".parquet", ".pq", ".parq")
_UNSUPPORTED = ".xlsx .xls .ods .zip .tar .tgz .xz .zst .7z .graphml .gml .gexf .xml .dot .net .orc .avro"

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
OtherReader: TypeAlias = Callable[[list[str], list[str], ReadOptions], documents.Document | None]


@dataclass
class Source:
    """The edges or the vertices, and how they were understood."""

    path: str
    format: str
    columns: Columns
    data: Any
    again: Callable[[list[str]], Any] = list
    """Reads the ids with these other columns."""


@dataclass(frozen=True)
class Reading:
    edges: Source
    vertices: Source | None
    directed: bool
    weight_doubt: str
    edge_value: ValueColumns
    """As the user gave it."""


def path_list(given: Paths | None) -> list[str]:
    if given is None or isinstance(given, (str, os.PathLike)):
        return [os.fspath(given)] if given else []
    if not (paths := [os.fspath(one) for one in given]):
        raise GraphError("the list of paths is empty")
    return paths


def read(
    edges: Paths | None, vertices: Paths | None, options: ReadOptions, session: Any, other: OtherReader
) -> Reading:
    """`other` gets the local files first, and gives their content if they are its kind."""
    edges, vertices, said_directed = path_list(edges), path_list(vertices), None
    file = os.path.expanduser(edges[0]) if len(edges) == 1 else ""
    if os.path.isfile(file) and extension(file) in archives.LIMITS:
        return _read_archive(edges[0], vertices, options, session, other)
    format = options.format or documents.BY_EXTENSION.get(extension(file) * os.path.isfile(file), "")
    if not (format or options.src) and extension(file) in (".adjlist", ".metis") and os.path.isfile(file):
        format = extension(file)[1:]
    if format in DOCUMENTS and not os.path.isfile(file):
        raise GraphError(f"{format} is read from one file on this machine, and {', '.join(edges)} is none")
    if format in DOCUMENTS and (vertices or options.src or options.dst or options.id):
        raise GraphError(f"{edges[0]} is {format}, which has its own vertices and ids; join other tables to the result")
    files = [[name for one in some if not needs_spark(one) for name in local_files(one)] for some in (edges, vertices)]
    with _naming(", ".join(edges)):
        document = documents.read(file, format, options) if format in DOCUMENTS else other(files[0], files[1], options)
        inputs: dict[str, TextInput | TypedInput] = {}
        if document:
            said_directed, vertices = document.directed, vertices or edges
            named = dataclasses.replace(options, src="src", dst="dst", id="id")
            for role, data in ((EDGES, document.edges), (VERTICES, document.vertices)):
                inputs[role] = TypedInput(data, choose(data.column_names, role, named), document.format)
    if len(edges) == 1 and not document:
        edges[0], listed, said_directed = _pair(edges[0], files[0])
        vertices = vertices or path_list(listed)
    paths = {role: some for role, some in ((EDGES, edges), (VERTICES, vertices)) if some}
    if not paths:
        raise GraphError("there is no path to read")
    if options.vertex_value and VERTICES not in paths:
        raise GraphError("--vertex-value names a column of the vertices, but there is no --vertices")
    if edges and not document:
        inputs[EDGES] = _open(edges, EDGES, options, session, ())
    text = first if isinstance(first := inputs.get(EDGES), TextInput) else None
    layout = text.layout if text else None
    own = dataclasses.replace(options, format=None, separator=None, header=None, skip_lines=0) if edges else options
    known_ids = text.first_cells if text else ()
    if (path := paths.get(VERTICES)) and not document:
        own = dataclasses.replace(own, header=False) if extension(path[0]) == ".v" else own
        if edges and not own.id and not isinstance(src := _columns(inputs[EDGES]).id_columns("src"), str):
            own = dataclasses.replace(own, id=part_names(src, _columns(inputs[EDGES]).id_columns("dst")))
        inputs[VERTICES] = _open(path, VERTICES, own, session, known_ids)
    _keep_id_spaces_apart(list(inputs.values()))
    id_types = _inspect(list(inputs.values()), options)
    id_type, has_parents = id_types[0], not edges and len(id_types) == 1

    def table(one: TextInput | TypedInput, has_parents: bool) -> tuple[Any, str]:
        data, format = one.table(id_types, has_parents) if isinstance(one, TextInput) else (one.data, one.format)
        columns = _columns(one)
        if options.null_ids and isinstance(one, TypedInput):
            data = typed.without(data, options.null_ids, columns.id_names)
        if options.id_type:
            data = typed.with_id_type(data, columns.id_names, id_type)
        if names := [name for wanted in options.timestamps for name in _values_named(columns, wanted)]:
            data = times.with_timestamps(data, names)
        return data, format

    def again(names: list[str]) -> Any:
        if document:
            return sources[VERTICES].data
        one = _open(vertices, VERTICES, dataclasses.replace(own, vertex_value=names), session, known_ids)
        if isinstance(one, TextInput) and isinstance(before := inputs[VERTICES], TextInput):
            one.keep_apart(before.layout.prefixes)
            one.inspect(demands_ints=options.id_type is int)
        return table(one, False)[0]

    for wanted in options.timestamps:
        if not any(_values_named(_columns(one), wanted) for one in inputs.values()):
            raise GraphError(
                f"--timestamp names {wanted!r}, which is no value; name it with --edge-value or --vertex-value too"
            )
    sources = {}
    for role, one in inputs.items():
        data, format = table(one, has_parents)
        sources[role] = Source(", ".join(paths[role]), format, _columns(one), data, again)
    if layout and layout.size and VERTICES not in sources:
        declared = _declared_vertices(layout, id_type, session)
        sources[VERTICES] = Source(
            sources[EDGES].path, "all that the size line counts", Columns(("id",), {"id": 0}), declared
        )
    if not edges:
        none = pa.nulls(0)
        sources[EDGES] = Source(
            "", "", Columns(("src", "dst"), {"src": 0, "dst": 1}), pa.table({"src": none, "dst": none})
        )
    choices = (options.directed, said_directed, layout.directed if layout else None, True)
    directed = next(choice for choice in choices if choice is not None)
    columns = sources[EDGES].columns
    doubt = layout.weight_doubt if layout else ""
    if not columns.values and not (layout and layout.size):
        is_gephi = layout and (layout.directed is False or layout.header[:3] == ("Source", "Target", "Type"))
        served = "Type" if is_gephi else "type" if document and document.format not in DOCUMENTS else None
        doubt = of_unused([name for name in columns.unused if name != served])
    return Reading(sources[EDGES], sources.get(VERTICES), directed, doubt, options.edge_value)


def _read_archive(path: str, vertices: list[str], options: ReadOptions, session: Any, other: OtherReader) -> Reading:
    """This process reads it, and the unpacked files stay only as long as columns may be read from them again."""
    folder = tempfile.mkdtemp()
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder)
        with _naming(path):
            inner = archives.unpacked(os.path.expanduser(path), Path(folder))
        if extension(path) == ".xlsx":
            options = dataclasses.replace(
                options, encoding="utf-8", separator=",", decimal_comma=False, comments=bool(options.comments)
            )
        try:
            reading = read(inner, vertices or None, options, None, other)
        except GraphError as error:
            raise GraphError(str(error).replace(folder, path)) from None
        if reading.vertices and not vertices:
            weakref.finalize(reading.vertices.again, cleanup.pop_all().close)
    for source in filter(None, (reading.edges, reading.vertices)):
        source.path = source.path.replace(folder, path)
    return reading


def _columns(one: TextInput | TypedInput) -> Columns:
    return one.layout.columns if isinstance(one, TextInput) else one.columns


def _values_named(columns: Columns, wanted: str) -> list[str]:
    with suppress(GraphError):
        return [columns.names[at] for at in [find(columns.names, wanted)] if at in columns.values]
    return []


def _pair(path: str, files: list[str]) -> tuple[str, str | None, bool | None]:
    """A folder may have edges and nodes. NAME.e has its vertices in NAME.v, and its direction in NAME.properties."""
    if pair := archives.edges_and_nodes(files):
        return *pair, None
    if not (match := re.fullmatch(r"(.*)\.[ev]((?:\.gz|\.bz2)?)", path)) or path.startswith(TABLE):
        return path, None, None
    edges, vertices = (f"{match[1]}.{letter}{match[2]}" for letter in "ev")
    if needs_spark(path):
        return edges, vertices, None
    properties = Path(f"{match[1]}.properties").expanduser()
    text = properties.read_text("latin-1") if properties.is_file() else ""
    said = re.search(r"^\s*graph\..*\.directed\s*=\s*(true|false)", text, re.MULTILINE)
    return edges, vertices if local_files(vertices) else None, said[1] == "true" if said else None


def _open(
    paths: list[str], role: str, options: ReadOptions, session: Any, known_ids: Collection[str]
) -> TextInput | TypedInput:
    path = ", ".join(paths)
    if any(one.startswith(TABLE) for one in paths):
        if len(paths) > 1:
            raise GraphError(f"{path}: a table cannot be one of several paths; make a view of their union")
        with _naming(path):
            return typed.spark_table(session, path.removeprefix(TABLE), role, options)
    found = {one: [] if needs_spark(one) else local_files(one) for one in paths}
    if absent := [one for one in paths if not found[one]]:
        if session is None:
            raise GraphError(f"there is no file {absent[0]}")
        remote = SparkFiles(session, paths, options.encoding)
        if not _is_parquet(path, remote.names, options):
            return TextInput(remote, role, options, known_ids)
        with _naming(path):
            nested = len({name.rpartition("/")[0] for name in remote.names}) > 1 and "=" not in remote.names[0]
            return typed.of_frame(session.read.parquet(*paths, recursiveFileLookup=nested), "Parquet", role, options)
    names = list(dict.fromkeys(name for some in found.values() for name in some))
    urls = _urls(names, session)
    if _is_parquet(path, names, options):
        with _naming(path):
            return typed.local_parquet(path if len(paths) == 1 else None, names, role, options, session, urls)
    if urls and sum(map(os.path.getsize, names)) > SMALL_TEXT_BYTES and "\n".encode(options.encoding) == b"\n":
        return TextInput(SparkFiles(session, urls, options.encoding), role, options, known_ids)
    return TextInput(LocalFiles(names, options.encoding), role, options, known_ids)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise GraphError(f"{path}: {error}") from None


def _urls(names: list[str], session: Any) -> list[str] | None:
    """Only executors on this machine see its files."""
    if session is None or is_connect_frame(session) or not session.conf.get("spark.master").startswith("local"):
        return None
    urls = [url for name in names if (url := spark_url(name))]
    return urls if len(urls) == len(names) else None


def _is_parquet(path: str, names: list[str], options: ReadOptions) -> bool:
    if options.format:
        return options.format == "parquet"
    extensions = {extension(name) for name in names}
    for unsupported in extensions & set(_UNSUPPORTED.split()):
        if unsupported in (*archives.LIMITS, *documents.BY_EXTENSION):
            raise GraphError(f"{path}: a {unsupported} file must be the edges' one local path; or save it as CSV")
        raise GraphError(f"{path}: cannot read {unsupported} files; unpack it, or save it as CSV or Parquet")
    if extensions & set(_PARQUET) and len(extensions - {*_PARQUET, ""}):
        raise GraphError(f"{path} has Parquet files and others; choose some with a glob")
    if extensions & set(_PARQUET) or extension(path.rstrip("/")) in _PARQUET:
        return True
    if extensions == {""} and os.access(names[0], os.R_OK):
        with open(names[0], "rb") as file:
            return file.read(5) == b"PAR1\x15"
    return False


def _keep_id_spaces_apart(inputs: list[TextInput | TypedInput]) -> None:
    texts = [one for one in inputs if isinstance(one, TextInput) and not one.layout.schema]
    spaces = [{name: space for name in one.layout.columns.id_names if (space := id_space(name))} for one in texts]
    if len({space for some in spaces for space in some.values()}) > 1:
        for one, some in zip(texts, spaces, strict=True):
            one.keep_apart({name: f"{space}:" for name, space in some.items()})


def _inspect(inputs: list[TextInput | TypedInput], options: ReadOptions) -> list[type]:
    """Checks the text files, and finds one type for the ids of all inputs, or for each part of them."""
    texts, first = [one for one in inputs if isinstance(one, TextInput)], _columns(inputs[0])
    width = len(first.ids) // (2 if "src" in first.ids else 1)
    if any(len(_columns(one).ids) != width for one in inputs[1:]):
        raise GraphError("for a composite id, --src, --dst and --id must name equally many columns")
    known = [options.id_type] * width
    if any(one.layout.prefixes for one in texts):
        if options.id_type is int:
            raise GraphError("the two sides are numbered independently, so the ids get a prefix and cannot be ints")
        known = [str] * width
    for one in inputs:
        if schema := one.layout.schema if isinstance(one, TextInput) else typed.schema_of(one.data):
            known = [x or typed.id_type_of(schema, _columns(one).id_names[at::width]) for at, x in enumerate(known)]
    if texts and texts[0].layout.size:
        known = [x or int for x in known]
    tallies = [one.inspect(demands_ints=set(known) == {int}) for one in texts]
    if survey.mixes_accents([tally for some in tallies for tally in some]):
        problem = "the ids spell accents both as one character and as two, so ids that look alike may differ"
        warnings.warn(f"{problem}; normalize the file to NFC to merge them", InputWarning, stacklevel=5)
    return [_id_type(x, texts, [some[at::width] for some in tallies], options) for at, x in enumerate(known)]


def _id_type(
    known: type | None, texts: list[TextInput], tallies: list[list[survey.Tally]], options: ReadOptions
) -> type:
    everywhere = [tally for some in tallies for tally in some if tally.counts]
    if not known and survey.are_ints(everywhere):
        return int
    if not known and survey.stray_id(everywhere):
        for one, some in zip(texts, tallies, strict=True):
            with one.placing():
                if stray := survey.stray_id(some):
                    raise stray
    if options.null_ids is None and (doubt := survey.null_doubt(everywhere)):
        warnings.warn(doubt, InputWarning, stacklevel=6)
    return known or str


def _declared_vertices(layout: Layout, id_type: type, session: Any) -> Any:
    assert layout.size
    sides = {"row:": layout.size.rows, "column:": layout.size.columns} if layout.prefixes else {"": layout.size.rows}
    total = sum(sides.values())
    if session is not None:
        from pyspark.sql import functions as sql

        parts = [
            session.range(1, count + 1).select(
                sql.concat(sql.lit(prefix), sql.col("id").cast("string")).alias("id") if id_type is str else "id"
            )
            for prefix, count in sides.items()
        ]
        return parts[0].union(parts[1]) if len(parts) > 1 else parts[0]
    if total > MAX_LOCAL_VERTICES:
        raise GraphError(f"the size line counts {total:,} vertices; more than {MAX_LOCAL_VERTICES:,} need --master")
    chunks = {prefix: pa.array(np.arange(1, count + 1)) for prefix, count in sides.items()}
    if id_type is str:
        chunks = {prefix: pc.utf8_replace_slice(ids.cast(pa.string()), 0, 0, prefix) for prefix, ids in chunks.items()}
    return pa.table({"id": pa.chunked_array(chunks.values())})
