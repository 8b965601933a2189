"""Takes the one graph out of a zip file or a workbook."""

from __future__ import annotations

import re
import zipfile
from collections import Counter
from pathlib import Path

import pandas

from pregel_dataflow.errors import GraphError, extra, first_line
from pregel_dataflow.io.columns import listing
from pregel_dataflow.io.documents import MOST_BYTES
from pregel_dataflow.io.places import extension

LIMITS = {".zip": 1 << 32, ".xlsx": MOST_BYTES}
"""Of the unpacked bytes."""
_NOTES = re.compile(
    r"(.*/)?(\.|__macosx/|readme|licen[cs]e|copying|citation|meta\.|gprops\.).*|.*\.(md|html?|pdf|bib|rtf|docx?|png|jpg)"
)


def unpacked(path: str, folder: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > (limit := LIMITS[extension(path)]):
                raise GraphError(f"it unpacks to more than {limit >> 20:,} MiB; save its content as CSV or Parquet")
            if extension(path) == ".xlsx":
                return _sheet(path, folder)
            names = [x for x in archive.namelist() if not (x.endswith("/") or _NOTES.fullmatch(x.lower()))]
            names = [x for x in names if extension(x) != ".txt" or _has_rows(archive, x)] or names
            is_set = edges_and_nodes(names) or (len(names) > 1 and any(_has_neo4j_ids(archive, x) for x in names))
            for name in names if is_set else [_only(names, "files that may be graphs")]:
                if extension(name) == ".zip":
                    raise GraphError("it holds another zip file; unpack it")
                file = archive.extract(name, folder)
            return str(folder) if is_set else file
    except GraphError:
        raise
    except Exception as error:  # the readers raise all kinds
        raise GraphError(f"it is not readable as {extension(path)}: {first_line(error)}") from None


def edges_and_nodes(names: list[str]) -> tuple[str, str] | None:
    """If there are two tables, which are named so."""
    found = [
        [x for x in names if re.search(rf"(?i)(\b|_)({y})\.[ct]sv$", x)] for y in ("edges|links", "nodes|vertices")
    ]
    return (found[0][0], found[1][0]) if len(names) == 2 and all(found) else None


def _head(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(1 << 14)


def _has_neo4j_ids(archive: zipfile.ZipFile, name: str) -> bool:
    return b":START_ID" in _head(archive, name).upper()


def _has_rows(archive: zipfile.ZipFile, name: str) -> bool:
    """Unlike prose, most of its lines are numbers, or have as many cells as each other."""
    lines = [line for line in map(bytes.strip, _head(archive, name).splitlines()) if line[:1] not in b"#%"]
    if 2 * sum(bool(re.fullmatch(rb"\d[\d\s,;:.|e+-]*", line)) for line in lines) > len(lines):
        return True
    widths = Counter((mark, line.count(mark)) for line in lines for mark in b"\t,;| " if mark in line)
    return max(widths.values(), default=0) > max(1, len(lines) // 2)


def _sheet(path: str, folder: Path) -> str:
    """As text, so that a title and empty rows are treated as they are there."""
    extra("defusedxml")  # with which openpyxl refuses entities
    extra("openpyxl")
    sheets = pandas.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    pair = edges_and_nodes([f"{name}.csv" for name in filled]) or [_only(filled, "sheets") + ".csv"]
    for name, file in zip(pair, ("edges.csv", "nodes.csv"), strict=False):
        sheets[name.removesuffix(".csv")].to_csv(folder / file, header=False, index=False)
    return str(folder)


def _only(names: list[str], what: str) -> str:
    if len(names) != 1:
        raise GraphError(f"it has {len(names)} {what} ({listing(names)}); save the one that you mean by itself")
    return names[0]
