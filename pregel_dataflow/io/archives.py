"""Takes the one graph out of a zip file, or the one sheet out of a workbook."""

from __future__ import annotations

import re
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import pandas

from pregel_dataflow.errors import GraphError, extra, first_line
from pregel_dataflow.io.columns import listing
from pregel_dataflow.io.documents import MOST_BYTES
from pregel_dataflow.io.places import extension

LIMITS = {".zip": 1 << 32, ".xlsx": MOST_BYTES}
"""Of the unpacked bytes."""
_NOTES = re.compile(
    r"(.*/)?(\.|__macosx/|readme|licen[cs]e|copying|citation|meta\.).*|.*\.(md|html?|pdf|bib|rtf|docx?|png|jpg)"
)


def unpacked(path: str, folder: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > (limit := LIMITS[extension(path)]):
                raise GraphError(f"it unpacks to more than {limit >> 20:,} MiB; save its content as CSV or Parquet")
            if extension(path) == ".xlsx":
                return _sheet(path, folder)
            names = [x for x in archive.namelist() if not (x.endswith("/") or _NOTES.fullmatch(x.lower()))]
            name = _only([x for x in names if extension(x) != ".txt"] or names, "files that may be graphs")
            with archive.open(name) as member, open(file := folder / PurePosixPath(name).name, "wb") as copy:
                shutil.copyfileobj(member, copy)
            return str(file)
    except GraphError:
        raise
    except Exception as error:  # the readers raise all kinds
        raise GraphError(f"it is not readable as {extension(path)}: {first_line(error)}") from None


def _sheet(path: str, folder: Path) -> str:
    """As text, so that a title and empty rows are treated as they are there."""
    extra("defusedxml")  # with which openpyxl refuses entities
    extra("openpyxl")
    sheets = pandas.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    name = _only([name for name, sheet in sheets.items() if not sheet.empty], "sheets")
    sheets[name].to_csv(file := folder / "sheet.csv", header=False, index=False)
    return str(file)


def _only(names: list[str], what: str) -> str:
    if len(names) != 1:
        raise GraphError(f"it has {len(names)} {what} ({listing(names)}); save the one that you mean by itself")
    return names[0]
