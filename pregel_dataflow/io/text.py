"""Reads edges or vertices from text files."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError, InputWarning
from pregel_dataflow.io import formulas, layout, sniffing, survey
from pregel_dataflow.io.cells import Cells, cells_of
from pregel_dataflow.io.columns import EDGES
from pregel_dataflow.io.files import BadRow, LocalFiles, Piece, SparkFiles
from pregel_dataflow.io.layout import Layout
from pregel_dataflow.io.options import ReadOptions
from pregel_dataflow.io.places import extension
from pregel_dataflow.io.survey import Survey, Surveyor, Tally

_BY_EXTENSION = {".mtx": "mtx", ".gr": "dimacs", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


class TextInput:
    """Making it reads the first lines; then come `inspect` and `table`."""

    def __init__(
        self, files: LocalFiles | SparkFiles, role: str, options: ReadOptions, known_ids: Collection[str] = ()
    ) -> None:
        self._files, self._options = files, options
        heads = ((name, files.head(name)) for name in files.names)
        name, lines = next(((n, head) for n, head in heads if "".join(head[options.skip_lines :]).strip()), ("", []))
        if not lines:
            raise GraphError(f"{files.names[0]} is empty" + " below the skipped lines" * bool(options.skip_lines))
        try:
            self.layout = _layout(name, lines, role, options, known_ids)
        except GraphError as error:
            raise GraphError(f"{name}: {error}") from None
        self.first_cells = {cell for line in lines for cell in sniffing.split(line, self.layout.separator)}
        self._survey = Survey()
        self._held: list[Cells] = []

    def inspect(self, demands_ints: bool) -> list[Tally]:
        """Checks every row, and returns the tallies of the id columns."""
        size, ids = self.layout.size, self.layout.columns.id_names
        options = self._options
        surveyor = Surveyor(self.layout, demands_ints or size is not None, options.decimal_comma, options.null_ids)
        with self.placing():
            if isinstance(self._files, SparkFiles):
                for part in self._files.collect(partial(_survey, surveyor)):
                    self._survey.add(part)
            else:
                self._held = list(cells_of(self._files.pieces(), self.layout))
                self._survey = surveyor.survey(self._held)
            if self._survey.bad_rows:
                raise BadRow(*min(self._survey.bad_rows))
            survey.check_no_id_is_missing(self._survey, ids)
        if size and self._survey.rows != size.edges:
            promise = f"its size line says {size.edges:,} edges"
            raise GraphError(f"{self._files.names[0]}: {promise}, but it has {self._survey.rows:,}. Is it complete?")
        if self.layout.possible_count == self._survey.rows - 1:
            doubt = f"the first row of {self._files.names[0]} is read as an edge, but may count the vertices and edges"
            warnings.warn(
                f"{doubt}. Give --skip-lines to skip it, or --no-header to keep it", InputWarning, stacklevel=5
            )
        return [] if self.layout.schema else [self._survey[name] for name in ids]

    def table(self, id_types: Sequence[type], has_parents: bool) -> tuple[Any, str]:
        """An Arrow table or a DataFrame, and its format in words. With `has_parents`, the first value is an id."""
        found, columns, options = self._survey, self.layout.columns, self._options
        schema = self.layout.schema
        if schema is None:
            types = {
                name: pa.int64() if x is int else pa.string() for name, x in zip(columns.id_names, cycle(id_types))
            }
            for name in [columns.names[position] for position in columns.values[:has_parents]]:
                if id_types[0] is str or not found[name].count("float", "foreign", "defused", "live", "text"):
                    types[name] = types[columns.id_names[0]]
            with self.placing():
                for name, position in columns.used.items():
                    if name not in types:
                        is_weight = position == columns.weight
                        types[name] = survey.value_type(name, found[name], is_weight, options.decimal_comma)
            schema = pa.schema(types)
        # Beside =a, '=a is another text.
        defused, live = (sum(found[name].count(kind) for name in columns.used) for kind in ("defused", "live"))
        restores = bool(defused) and not live and not options.verbatim
        note = f"; dropped the ' that kept {defused:,} of its cells from being formulas" if restores else ""
        note += f"; dropped {found.dropped:,} of its rows for a null id" if found.dropped else ""
        converter = _Converter(self.layout, schema, options.decimal_comma, restores, options.null_ids)
        if isinstance(self._files, SparkFiles):
            return self._files.frame(converter.of_pieces, schema), self.layout.format + note
        batches = []
        while self._held:
            batches.append(converter.of_cells(self._held.pop(0)))
        return pa.Table.from_batches(batches, schema), self.layout.format + note

    def keep_apart(self, prefixes: dict[str, str]) -> None:
        self.layout = dataclasses.replace(self.layout, prefixes=prefixes)

    @contextmanager
    def placing(self) -> Iterator[None]:
        try:
            yield
        except BadRow as bad:
            raise GraphError(f"{self._files.describe(bad.place)}: {bad.problem}") from None


def _layout(name: str, lines: list[str], role: str, options: ReadOptions, known_ids: Collection[str]) -> Layout:
    declared = layout.declared_format(lines[options.skip_lines :])
    kind = options.format or declared or _BY_EXTENSION.get(extension(name), "csv")
    if kind == "jsonl":
        return layout.json_lines(lines, role, options)
    if kind == "csv":
        return sniffing.delimited(lines, role, options, extension(name) in (".csv", ".tsv"), known_ids)
    if role != EDGES:
        raise GraphError("this format holds edges, not vertices")
    return layout.matrix_market(lines, options) if kind == "mtx" else layout.dimacs(lines, options)


def _survey(surveyor: Surveyor, pieces: Iterable[Piece]) -> Survey:
    return surveyor.survey(cells_of(pieces, surveyor.layout))


@dataclass(frozen=True)
class _Converter:
    layout: Layout
    schema: pa.Schema
    decimal_comma: bool
    restores: bool
    null_ids: Sequence[str] | None

    def of_pieces(self, pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
        return map(self.of_cells, cells_of(pieces, self.layout))

    def of_cells(self, cells: Cells) -> pa.RecordBatch:
        cells = cells.without(self.null_ids, self.layout.columns.id_names)
        columns = [self._column(field.name, cells.columns[field.name], field.type) for field in self.schema]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _column(self, name: str, column: pa.Array, arrow: pa.DataType) -> pa.Array:
        is_id = name in self.layout.columns.id_names
        if self.layout.schema:
            return column
        if arrow != pa.string():
            return survey.as_ints(column) if is_id else survey.as_numbers(column, arrow, self.decimal_comma)
        column = formulas.restored(column) if self.restores else column
        if not is_id:
            return pc.if_else(pc.equal(column, ""), None, column)
        prefix = self.layout.prefixes.get(name)
        return pc.utf8_replace_slice(column, 0, 0, prefix) if prefix else column
