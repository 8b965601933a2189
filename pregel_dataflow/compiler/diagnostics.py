"""What the compiler tells the user about lines of a program."""

from __future__ import annotations

import linecache
from dataclasses import dataclass

_GENERAL_REMEDY = "do it before the run, or write it with what the page on the compiler lists"


@dataclass(frozen=True, repr=False)
class Diagnostic:
    """Why a part of a program runs interpreted."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        remedy = "" if "; " in self.reason else f"; {_GENERAL_REMEDY}"
        return _at_line(self.file, self.line, f"{self.reason}{remedy}")

    __repr__ = __str__


@dataclass(frozen=True, repr=False, order=True)
class PythonCall:
    """A function that machine code calls through Python."""

    file: str
    line: int
    function: str
    always: bool
    """If False, machine code does the work itself for the usual values, such as ASCII text."""

    def __str__(self) -> str:
        when = "" if self.always else ", but only for rare values"
        return _at_line(self.file, self.line, f"{self.function} is called through Python{when}")

    __repr__ = __str__


def _at_line(file: str, line: int, message: str) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line}: {message}" + (f"\n    {text}" if text else "")
