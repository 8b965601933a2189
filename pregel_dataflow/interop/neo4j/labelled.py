"""Reads an export of Neo4j as a table for each label, and one for each type between two labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.interop.neo4j import exports
from pregel_dataflow.interop.neo4j.choice import DELIMITER, NODE_COLUMNS, RELATIONSHIP_COLUMNS, own
from pregel_dataflow.interop.neo4j.exports import Part
from pregel_dataflow.storage.ids import groups

_CASTS = {
    "date": pa.date32(),
    "localdatetime": pa.timestamp("us"),
    "datetime": pa.timestamp("us", "UTC"),
    "microseconds": pa.duration("us"),
    "decimal": pa.decimal128(38, 18),
}


def read(files: Sequence[str], encoding: str) -> tuple[dict[str, pa.Table], dict[str, list[tuple[pa.Table, str, str]]]]:
    """Returns the `vertices` and `edges` of a property graph."""
    node_files, edge_files = exports.parts_in(files, encoding)
    by_label: dict[str, list[Part]] = defaultdict(list)
    spellings: dict[frozenset[str], str] = {}
    for part in node_files:
        for text, some in _split(part, "labels", part.space("id") or part.title):
            labels = list(dict.fromkeys(filter(None, map(str.strip, text.split(DELIMITER))))) or ["Vertex"]
            by_label[spellings.setdefault(frozenset(labels), DELIMITER.join(labels))].append(some)
    ends = _Ends(by_label, edge_files)
    vertices = {label: _typed(parts, NODE_COLUMNS, id=ends.ids[label]) for label, parts in by_label.items()}

    by_relation: dict[tuple[str, str, str], list[tuple[Part, pa.Array, pa.Array]]] = defaultdict(list)
    for part in edge_files:
        for type, some in _split(part, "type", part.title):
            if type == part.title:  # the type is from the file's name, which may be Source_type_Target
                type = type.removeprefix(f"{part.space('src')}_").removesuffix(f"_{part.space('dst')}")
            for source, target, rows, src, dst in ends.of(some):
                by_relation[type, source, target].append((some.with_table(some.table.take(rows)), src, dst))
    edges = defaultdict(list)
    for (type, source, target), found in by_relation.items():
        parts, src, dst = zip(*found, strict=True)
        table = _typed(parts, RELATIONSHIP_COLUMNS, src=pa.concat_arrays(src), dst=pa.concat_arrays(dst))
        edges[type].append((table, source, target))
    return vertices, dict(edges)


def _split(part: Part, column: str, default: str) -> Iterator[tuple[str, Part]]:
    """Yields the rows for each text in a column. If there are several, each has only the properties that it fills."""
    texts = part.table[column].combine_chunks().cast(pa.string()).fill_null("").dictionary_encode()
    if len(texts.dictionary) <= 1:
        yield texts[0].as_py() if len(texts) else default, part
        return
    for number, rows in groups(texts.indices.to_numpy(), len(texts.dictionary)):
        table = part.table.take(rows)
        empty = [name for name in table.column_names if name != column and table[name].null_count == len(table)]
        yield texts.dictionary[number].as_py(), part.with_table(table.drop(empty))


class _Ends:
    """Finds the label and the id of the node that a relationship names by its id space and its text."""

    def __init__(self, by_label: dict[str, list[Part]], edge_files: Sequence[Part]) -> None:
        self._labels = list(by_label)
        self._of_space: dict[str, set[str]] = defaultdict(set)
        for label, parts in by_label.items():
            for part in parts:
                self._of_space[part.space("id")].add(label)
        listed = _texts([part for parts in by_label.values() for part in parts], "id")
        for part, end in ((part, end) for part in edge_files for end in ("src", "dst")):
            if len(unlisted := part.table[end].filter(pc.invert(pc.is_in(part.table[end], listed))).unique()):
                label = self._only_label(part.space(end), unlisted[0].as_py())
                by_label[label].append(by_label[label][0].with_table(pa.table({"id": unlisted})))
                listed = pa.concat_arrays([listed, unlisted])
        texts = {label: _texts(parts, "id") for label, parts in by_label.items()}
        self._texts = pa.concat_arrays(list(texts.values()))
        sizes = [len(some) for some in texts.values()]
        self._firsts, self._numbers = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)
        firsts = pc.index_in(self._texts, self._texts).to_numpy()
        for row in np.flatnonzero(self._numbers[firsts] != self._numbers)[:1]:
            labels = " and ".join(self._labels[self._numbers[at]] for at in (firsts[row], row))
            raise GraphError(f"the id {self._texts[row].as_py().lstrip(':')!r} names nodes of both {labels}")
        self.ids = {
            label: exports.plain([pa.chunked_array([some])], exports.kinds_of(by_label[label], NODE_COLUMNS)["id"])[
                0
            ].combine_chunks()
            for label, some in texts.items()
        }

    def of(self, part: Part) -> Iterator[tuple[str, str, Any, pa.Array, pa.Array]]:
        """Yields the labels, the rows and the ids of the relationships between each two labels."""
        places = [pc.index_in(part.table[end], self._texts).to_numpy().astype(np.int64) for end in ("src", "dst")]
        count = len(self._labels)
        pairs = self._numbers[places[0]] * count + self._numbers[places[1]]
        found = [(divmod(int(pair), count), np.flatnonzero(pairs == pair)) for pair in np.unique(pairs)]
        spaces = [self._of_space[part.space(end)] for end in ("src", "dst")]
        if not found and all(len(labels) == 1 for labels in spaces):  # a file without rows still declares its type
            found = [((self._labels.index(min(spaces[0])), self._labels.index(min(spaces[1]))), pairs)]
        for numbers, rows in found:
            source, target = (self._labels[number] for number in numbers)
            src, dst = (at[rows] - self._firsts[number] for at, number in zip(places, numbers, strict=True))
            yield source, target, rows, self.ids[source].take(src), self.ids[target].take(dst)

    def _only_label(self, space: str, text: str) -> str:
        if len(labels := self._of_space[space]) != 1:
            raise GraphError(
                f"a relationship names the node {text.lstrip(':')!r}, which no file has, so it has no label"
            )
        return next(iter(labels))


def _texts(parts: Sequence[Part], column: str) -> pa.Array:
    return pa.chunked_array([x for part in parts for x in part.table[column].chunks], pa.string()).combine_chunks()


def _typed(parts: Sequence[Part], taken: Sequence[str], **ids: pa.Array) -> pa.Table:
    """Returns the rows with these id columns, and with each property in its declared type."""
    table, kinds = pa.concat_tables([x.table for x in parts], promote_options="default"), exports.kinds_of(parts, taken)
    fields = [field for part in parts for field in part.fields]
    # Labels and types are no columns here, so properties may have those names.
    names = {own(x.name, taken): x.name for x in fields if not x.role and x.name.casefold() in ("labels", "type")}
    columns = dict(ids)
    for name in (name for name in table.column_names if name not in taken):
        column = exports.typed_property(name, table[name], kinds[name])
        if len(kinds[name]) == 1 and (arrow := _CASTS.get(min(kinds[name]))):
            with suppress(pa.ArrowInvalid):  # a time with a zone's name, or with nanoseconds, stays text
                column = column.cast(arrow)
        columns[names.get(name, name)] = column
    # Neo4j makes a property of an id column that has a name.
    named_ids = [x.name for x in fields if x.role == "id" and x.name.casefold() not in ("", "id", "_id")]
    return pa.table(columns | {name: columns["id"] for name in named_ids if name not in columns})
