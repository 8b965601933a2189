"""Cuts lines into the cells of the columns in use. The same code runs in this process and in Spark's tasks.

`pyarrow.csv` cannot do this: it refuses runs of spaces and trailing empty cells, and silently takes all that follows an
open quote for one cell.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pregel_dataflow.blocks.ids import Array
from pregel_dataflow.io import columns as naming
from pregel_dataflow.io.files import BadRow, Piece, Place, first_failure
from pregel_dataflow.io.layout import Layout, Marked, shown
from pregel_dataflow.io.options import WHITESPACE, ReadOptions
from pregel_dataflow.io.sniffing import split

_FIRST_LINES = 100


@dataclass(frozen=True)
class Cells:
    columns: dict[str, pa.Array]
    origin: Place
    lines: Array
    """Each row's line, counted from `origin`."""

    def place(self, row: int) -> Place:
        return _down(self.origin, int(self.lines[row]))

    def without(self, ids: Sequence[str] | None, names: Sequence[str]) -> Cells:
        """Less the rows that have one of these ids in one of the named columns."""
        if not ids:
            return self
        kept = np.flatnonzero(~np.any([flags(is_among(self.columns[name], ids)) for name in names], axis=0))
        return Cells({name: column.take(kept) for name, column in self.columns.items()}, self.origin, self.lines[kept])


def is_among(column: pa.Array, texts: Sequence[str]) -> pa.Array:
    """A null counts as empty text."""
    return pc.is_in(column.cast(pa.string()).fill_null(""), pa.array(texts, pa.string()))


def flags(condition: pa.Array) -> Array:
    return np.asarray(condition.to_numpy(zero_copy_only=False))


def cells_of(pieces: Iterable[Piece], layout: Layout) -> Iterator[Cells]:
    for _, run in itertools.groupby(pieces, lambda piece: piece.place[:2]):
        rest = None  # a quoted cell may go on in the next piece
        for piece in run:
            if rest:
                piece = Piece(rest.place, pa.concat_arrays([rest.lines, piece.lines]))
            elif piece.place[1:] == (0, 1):
                piece = _from(piece, _first_row(piece, layout))
            cells, end = _of_json(piece, layout) if layout.schema else _of_text(piece, layout)
            rest = _from(piece, end) if end < len(piece.lines) else None
            if len(cells.lines):
                yield cells
        if rest:
            raise BadRow(rest.place, f"a quote is not closed: {shown(rest.lines[0].as_py())}")


def _down(place: Place, lines: int) -> Place:
    return place._replace(line=place.line + lines)


def _from(piece: Piece, line: int) -> Piece:
    return Piece(_down(piece.place, line), piece.lines[line:])


def _first_row(piece: Piece, layout: Layout) -> int:
    """Further files may repeat the first one's header, or go without."""
    start = layout.skip_lines
    lines = piece.lines[: max(len(layout.preamble), start) + _FIRST_LINES].to_pylist()
    if layout.preamble and tuple(lines[: len(layout.preamble)]) == layout.preamble:
        return len(layout.preamble)
    if layout.schema or layout.denies_header:
        return start
    content = (at for at, line in enumerate(lines) if at >= start and not re.match(r"\s*([#%]+(\s|$)|$)", line))
    if (at := next(content, None)) is None:
        return start
    names = split(lines[at], layout.separator)
    found, header = ([name.casefold() for name in some] for some in (names, layout.header))
    if header and found[: len(header)] == header:
        return at + 1
    role = naming.EDGES if "src" in layout.columns.ids else naming.VERTICES
    reordered = header and {name.casefold() for name in layout.columns.id_names} <= set(found)
    if reordered or (naming.is_header(names, role, ReadOptions()) and lines[at].lstrip()[0] not in layout.marks):
        raise BadRow(_down(piece.place, at), f"the header {shown(lines[at])} differs from that of the first file")
    return start


def _of_json(piece: Piece, layout: Layout) -> tuple[Cells, int]:
    parsing = pyarrow.json.ParseOptions(explicit_schema=layout.schema, unexpected_field_behavior="ignore")

    def parsed(lines: pa.Array) -> pa.Table:
        text = "\n".join(lines.to_pylist()).encode()
        reading = pyarrow.json.ReadOptions(block_size=len(text) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
        if len(table) != len(lines):
            raise ValueError("a line must hold one object")
        return table

    kept = np.flatnonzero(flags(pc.not_equal(pc.utf8_trim_whitespace(piece.lines), "")))
    lines = piece.lines.take(kept)
    try:
        table = parsed(lines) if len(kept) else pa.table({})
    except ValueError as error:
        row, problem = first_failure(parsed, lines), re.sub(r" in row \d+", "", str(error))
        raise BadRow(_down(piece.place, int(kept[row])), f"{problem}: {shown(lines[row].as_py())}") from None
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    return Cells(columns, piece.place, kept), len(piece.lines)


def _of_text(piece: Piece, layout: Layout) -> tuple[Cells, int]:
    """Also the line at which a row begins that does not end in this piece."""
    lines = pc.utf8_ltrim(piece.lines, "\ufeff")  # where files were joined
    trimmed = pc.ascii_trim_whitespace(lines)
    marked = np.zeros(len(trimmed), bool)
    for mark in layout.marks:
        marked |= flags(pc.starts_with(trimmed, mark))
    comments = marked
    if marked.any() and layout.marked is not Marked.COMMENT:
        comments = flags(pc.match_substring_regex(trimmed, f"^[{layout.marks}]+( |$)"))
    lines = trimmed if layout.separator == WHITESPACE else lines
    cells, bounds, at, end = _unquoted(lines, comments, layout) or _quoted(piece, lines, comments, layout)

    fewest, most = layout.widths
    starts, ends = bounds[:-1], bounds[1:]
    filled_before = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy() > 0)])
    misfit = (ends - starts < fewest) | (filled_before[ends] > filled_before[np.minimum(starts + most, ends)])
    is_row = (filled_before[ends] > filled_before[starts]) & ~(misfit & marked[at])

    def refuse(rows: Array, problem: str) -> None:
        for row in np.flatnonzero(rows & is_row)[:1]:
            text = problem.replace("COUNT", str(ends[row] - starts[row]))
            raise BadRow(_down(piece.place, int(at[row])), f"{shown(piece.lines[at[row]].as_py())} {text}")

    hint = "; --skip-lines skips a title" if piece.place[1:] == (0, 1) and misfit[is_row][:1].any() else ""
    refuse(misfit, f"does not have {fewest} cells like the other rows, but COUNT{hint}")
    if layout.marked is Marked.UNKNOWN:
        refuse(marked[at], "may be a comment or a row; give --comments or --no-comments")
    rows = np.flatnonzero(is_row)
    firsts = starts[rows]
    if rule := layout.rule:
        tested, others = np.flatnonzero(ends - starts > rule.position), np.zeros(len(is_row), bool)
        others[tested] = ~flags(pc.match_substring_regex(cells.take(starts[tested] + rule.position), rule.pattern))
        refuse(others, rule.problem)
    columns = {name: cells.take(firsts + position) for name, position in layout.columns.used.items()}
    if layout.header:
        repeats = np.zeros(len(is_row), bool)
        repeats[rows] = np.all([flags(pc.equal(columns[name], name)) for name in columns], axis=0)
        refuse(repeats, "repeats the header; remove it, or if it is a row, give --no-header and --skip-lines")
    return Cells(columns, piece.place, at[rows]), end


def _unquoted(lines: pa.Array, comments: Array, layout: Layout) -> tuple[pa.Array, Array, Array, int] | None:
    """All cells, each row's bounds among them and its line; or None if a quote does more than enclose one cell."""
    at = np.flatnonzero(~comments)
    kept = lines.take(at) if comments.any() else lines
    if layout.separator == WHITESPACE:
        rows = pc.ascii_split_whitespace(kept)
        cells = rows.flatten()
    else:
        rows = pc.split_pattern(kept, layout.separator)
        cells = pc.utf8_trim_whitespace(rows.flatten())
    if b'"' in bytes(cells.buffers()[2] or b""):
        if not pc.all(pc.match_substring_regex(cells, '^("[^"]*"|[^"]*)$')).as_py():
            return None
        cells = pc.utf8_trim_whitespace(pc.ascii_trim(cells, '"'))
    return cells, rows.offsets.to_numpy().astype(np.int64), at, len(lines)


def _quoted(piece: Piece, lines: pa.Array, comments: Array, layout: Layout) -> tuple[pa.Array, Array, Array, int]:
    if layout.separator == WHITESPACE:
        lines = pc.replace_substring(lines, "\t", " ")
    else:  # the reader allows spaces before a quoted cell, but not after it
        lines = pc.replace_substring_regex(lines, f'([^"])" +({re.escape(layout.separator)}|$)', r'\1"\2')
    at: list[int] = []
    cells: list[str] = []
    bounds, end, exhausted = [0], len(lines), False

    def feed() -> Iterator[str]:
        nonlocal exhausted
        for number, line in enumerate(lines.to_pylist()):
            if len(at) < len(bounds):  # between rows
                if comments[number]:
                    continue
                at.append(number)
            yield line + "\n"
        exhausted = True

    try:
        for row in csv.reader(feed(), delimiter=layout.separator, skipinitialspace=True, strict=True):
            cells += row
            bounds.append(len(cells))
    except csv.Error as error:
        end = at.pop()
        if not exhausted:
            problem = f"the quotes in {shown(piece.lines[end].as_py())} do not enclose whole cells ({error})"
            raise BadRow(_down(piece.place, end), problem) from None
    return pc.utf8_trim_whitespace(pa.array(cells, pa.string())), np.array(bounds), np.array(at, np.int64), end
