"""Formats that one process reads whole. NetworkX or pandas parses them, and they come out as two tables."""

from __future__ import annotations

import io
import json
import re
import shlex
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas
import pyarrow as pa

from pregel_dataflow.errors import GraphError, extra, first_line
from pregel_dataflow.io.options import WHITESPACE, ReadOptions
from pregel_dataflow.io.places import compression

MOST_BYTES = 1 << 27
BY_EXTENSION = {".gml": "gml", ".graphml": "graphml", ".gexf": "gexf", ".net": "pajek", ".paj": "pajek"}
_INT = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Document(NamedTuple):
    edges: pa.Table
    vertices: pa.Table
    directed: bool
    format: str


def read(path: str, format: str, options: ReadOptions) -> Document:
    nx = extra("networkx")
    with pa.input_stream(path, compression(path)) as stream:
        if len(data := stream.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise GraphError(
                f"{format} is read by one process, up to {MOST_BYTES >> 20} MiB; save it as CSV or Parquet"
            )
    try:
        if format in ("graphml", "gexf"):
            network = getattr(nx, f"read_{format}")(io.BytesIO(_tidied_xml(data)))
        else:
            network = PARSERS[format](nx, data.decode(options.encoding).removeprefix("\ufeff"), options)
    except UnicodeError:
        raise GraphError(f"it is not {options.encoding} text; give its --encoding, such as cp1252") from None
    except Exception as error:  # the parsers raise all kinds
        cause = f"{error} is not declared, or no valid value" if isinstance(error, KeyError) else first_line(error)
        raise GraphError(f"it is not readable as {format}: {cause}") from None
    return _tables(network, format)


def _tidied_xml(data: bytes) -> bytes:
    """Refuses entities. NetworkX merges edges that share an id, and takes a GEXF's direction from its default alone."""
    parser = extra("defusedxml.ElementTree")
    root = parser.fromstring(data)
    edges = root.findall(".//{*}edge")
    for number, edge in enumerate(edges):
        edge.set("id", str(number))
    if {edge.get("type") for edge in edges} == {"directed"}:
        root.find("{*}graph").set("defaultedgetype", "directed")
    return bytes(parser.tostring(root))


def _tables(network: Any, format: str) -> Document:
    """As in NetworkX, a missing weight is 1, and an attribute may have a default."""
    are_ints = all(_INT.fullmatch(str(node)) for node in network)
    ids, arrow = (
        {node: int(node) if are_ints else str(node) for node in network},
        pa.int64() if are_ints else pa.string(),
    )
    edges = [(a, b, {k: x for k, x in more.items() if k != "id"}) for a, b, more in network.edges(data=True)]

    def table(rows: list[Any], keys: list[str], defaults: dict[str, Any]) -> pa.Table:
        columns = {key: pa.array([ids[row[at]] for row in rows], arrow) for at, key in enumerate(keys)}
        for name in dict.fromkeys([*(name for row in rows for name in row[-1]), *defaults]):
            cells = [row[-1].get(name, defaults.get(name, 1 if name == "weight" else None)) for row in rows]
            columns[f"own_{name}" if name.casefold() in keys else name] = _column(cells)
        return pa.table(columns)

    return Document(
        table(edges, ["src", "dst"], network.graph.get("edge_default", {})),
        table(list(network.nodes(data=True)), ["id"], network.graph.get("node_default", {})),
        network.is_directed(),
        format,
    )


def _column(cells: list[Any]) -> pa.Array:
    """Cells of several types, and nested ones, become text."""
    if not any(isinstance(cell, dict | list | tuple) for cell in cells):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([x if x is None or isinstance(x, str) else json.dumps(x, default=str) for x in cells], pa.string())


def _named(nx: Any, network: Any) -> Any:
    """By their labels, if all nodes have one of their own."""
    labels = dict(network.nodes(data="label"))
    if None in labels.values() or len(set(map(str, labels.values()))) < len(labels):
        return network
    for node, attributes in network.nodes(data=True):
        del attributes["label"]
        attributes["id"] = node
    return nx.relabel_nodes(network, labels)


def _gml(nx: Any, text: str, options: ReadOptions) -> Any:
    """Published files repeat edges without saying so. NetworkX reads 1e-05 as 1 and an attribute `e`."""
    text = re.sub(r'("[^"]*"|#.*)|(?<![\w.])(\d+)(?=[eE][-+]?\d)', lambda x: x[1] or f"{x[2]}.0", text)
    text = re.sub(r"(?m)^\s*multigraph\s+\d\s*$", "", text)
    return _named(nx, nx.parse_gml(re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1), label=None))


def _pajek(nx: Any, text: str, options: ReadOptions) -> Any:
    """NetworkX reads a second section as more of the first, merges namesakes, and needs each vertex listed."""
    network, section, row, kinds, first_column = nx.MultiDiGraph(), "", 0, [], 1
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("*"):
            (section, *rest), row = line.lower().split(), 0
            if section == "*vertices" and not network:
                network.add_nodes_from(range(1, _at_most(int(rest[0])) + 1))
                first_column += int(rest[1]) if rest[1:] and rest[1].isdecimal() else 0  # of a network with two modes
            elif section in ("*partition", "*vector") and network:
                break
            elif section == "*vertices" or section not in ("*network", *_SECTIONS):
                raise ValueError(f"{line!r} begins a second network, or a section that is not read")
        elif section == "*vertices" and not line.startswith("%"):
            number, *more = shlex.split(line.replace("\\", "\\\\").replace("'", "\\'") if '"' not in line else line)
            network.nodes[int(number)].update({"label": more[0]} if more else {})
        elif section in _SECTIONS and not line.startswith("%"):
            cells, row = line.split(), row + 1
            if section == "*matrix":
                found = [(row, at, {"weight": float(x)}) for at, x in enumerate(cells, first_column) if float(x)]
            elif section.endswith("list"):
                found = [(int(cells[0]), int(other), {}) for other in cells[1:]]
            else:
                weighted = len(cells) > 2 and not cells[2].isalpha()
                found = [(int(cells[0]), int(cells[1]), {"weight": float(cells[2])} if weighted else {})]
            kinds += [(edge, section.startswith("*edges")) for edge in found]
    directed = not all(is_edge for _, is_edge in kinds)
    network = network if directed else nx.MultiGraph(network)
    network.add_edges_from(edge for edge, _ in kinds)
    network.add_edges_from((b, a, more) for (a, b, more), is_edge in kinds if directed and is_edge and a != b)
    if not network:
        raise ValueError("it has no *Vertices")
    return _named(nx, network)


_SECTIONS = "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix"


def _at_most(vertices: int) -> int:
    if vertices > MOST_BYTES // 8:
        raise ValueError(f"it counts {vertices:,} vertices, and one process reads up to {MOST_BYTES // 8:,}")
    return vertices


def _metis(nx: Any, text: str, options: ReadOptions) -> Any:
    """An empty line is a vertex without edges."""
    head, *rows = (line.split() for line in text.lstrip().splitlines() if not line.startswith("%"))
    count, edges, flags = _at_most(int(head[0])), int(head[1]), (head[2] if head[2:] else "").zfill(3)
    skipped = int(flags[0]) + int(flags[1]) * int(head[3] if head[3:] else 1)
    network, step = nx.MultiGraph(), 1 + int(flags[2])
    network.add_nodes_from(range(1, count + 1))
    for node, cells in enumerate(rows, 1):
        if cells and flags[1] == "1":
            network.nodes[node]["value"] = int(cells[int(flags[0])])
        for at in range(skipped, len(cells), step):
            if node <= int(cells[at]):
                network.add_edge(node, int(cells[at]), **({"weight": float(cells[at + 1])} if step > 1 else {}))
    if (len(network), network.number_of_edges()) != (count, edges):
        raise ValueError(
            f"it counts {count:,} vertices and {edges:,} edges, but has {len(network):,} and {network.size():,}"
        )
    return network


def _adjlist(nx: Any, text: str, options: ReadOptions) -> Any:
    """Undirected, an edge may be listed at one end or at both."""
    marks = () if options.comments is False else ("#", "%")
    lines = [x for x in map(str.strip, text.splitlines()[options.skip_lines :]) if x and not x.startswith(marks)]
    network = nx.MultiDiGraph()
    for ids in filter(None, (_listed_ids(line, options.separator) for line in lines[bool(options.header) :])):
        nx.add_star(network, ids)
    if options.directed is False:
        listed = Counter(network.edges())
        network.remove_edges_from(
            [(a, b) for (a, b), n in listed.items() if a > b for _ in range(min(n, listed[b, a]))]
        )
    return network


def _listed_ids(line: str, separator: str | None) -> list[str]:
    """Of `a b c`, `a: b, c`, `a -> b c` or `a [b, c]`."""
    quoted = r'"[^"]*"'
    marks = rf"[\t\[\]{re.escape((separator or ',;').strip())}]|:(?:\s|$)|->"
    cells = [x.strip() for x in re.sub(rf"({quoted})|{marks}", lambda x: x[1] or "\n", line).split("\n")]
    bare = [re.sub(quoted, "", cell) for cell in cells]
    if re.search(r"[{}]|\S:\d", "\n".join(bare[1:] or bare[0].split()[1:])) and ":" not in re.split(r":?\s", line)[0]:
        raise ValueError(f"the neighbours in {line!r} have weights or attributes; save it as a list of edges")
    if separator is None and len(cells) > 1 and any(" " in x and not re.fullmatch(r"[\d ]*", x) for x in bare):
        raise ValueError(f"a space in {line!r} may part two ids or be in one; give --separator")
    if separator in (None, WHITESPACE):
        cells = [word for cell in cells for word in re.findall(rf"{quoted}|\S+", cell)]
    return [cell.strip('"') for cell in cells if cell]


def _matrix(nx: Any, text: str, options: ReadOptions) -> Any:
    """A symmetric one is undirected. Labels are a first row, with or without a first column."""
    separator = options.separator or next((x for x in "\t;," if x in text), " ")
    lines = "\n".join(
        line.strip(" ") for line in text.splitlines()[options.skip_lines :] if line.strip(f" {separator}")
    )
    rows = pandas.read_csv(
        io.StringIO(lines), sep=r"\s+" if separator == " " else separator, header=None, dtype=str, keep_default_na=False
    ).to_numpy()
    corner, names = rows[0, 0].strip(), [str(n) for n in range(len(rows))]
    if len(rows) == rows.shape[1] + 1 or not re.fullmatch(r"[-+.,\deE]+", corner) or options.header:
        sides = rows.shape[1] - len(rows) + 1
        names = [name.strip() for name in rows[0, sides:]]
        if sides not in (0, 1) or len(set(names)) < len(names) or (sides and names != [x.strip() for x in rows[1:, 0]]):
            raise ValueError("its rows and columns must have the same distinct labels, in one order")
        rows = rows[1:, sides:]
    cells = np.char.strip(rows.astype(str))
    numbers = np.where(cells == "", "0", np.char.replace(cells, ",", ".") if options.decimal_comma else cells).astype(
        float
    )
    kind = nx.Graph if options.directed is not True and np.array_equal(numbers, numbers.T) else nx.DiGraph
    return nx.relabel_nodes(nx.from_numpy_array(numbers, create_using=kind), dict(enumerate(names)))


PARSERS: dict[str, Callable[[Any, str, ReadOptions], Any]] = {
    "gml": _gml,
    "pajek": _pajek,
    "metis": _metis,
    "adjlist": _adjlist,
    "matrix": _matrix,
}
