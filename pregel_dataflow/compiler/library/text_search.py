"""The methods of `str` that search, split and strip. They need no Unicode table, so they are native for any text."""

from __future__ import annotations

import sys
from typing import Any

from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.positions import clamped
from pregel_dataflow.compiler.library.text import Str, as_text, extension, minus, new_text
from pregel_dataflow.compiler.registry import apart, by_type

_WIDE_SPACES = "".join(filter(str.isspace, map(chr, range(0x80, 0x3001))))
_WIDE_LINE_ENDS = "\x85\u2028\u2029"
_KEEPS_BY_TRUTH = sys.version_info >= (3, 12)
"""Whether `splitlines` takes any object as `keepends`, and not only an int."""


def _separator(given: Any) -> Any:
    if not as_text(given):
        raise ValueError
    return as_text(given)


def _found(at: int) -> int:
    if at < 0:
        raise ValueError
    return at


@apart
def _is_space(letter: Any) -> Any:
    byte = letter._byte(0)
    return (9 <= byte <= 13 or 28 <= byte <= 32) if byte < 0x80 else letter in _WIDE_SPACES


def _is_among(letter: Any, letters: Any) -> Any:
    return _is_space(letter) if letters is None else letter in letters


@extension
class _Searching(Str):
    def _window(self, start: Any, end: Any) -> Any:
        """Returns the offsets in bytes of a search's bounds. If even "" cannot be found, the first is the larger."""
        return (0, self.size) if start is None and end is None else self._bounds(start, end)

    @apart
    def _bounds(self, start: Any, end: Any) -> Any:
        length = len(self)
        low, high = clamped(start, length, 0, length + 1, 0), clamped(end, length, 0, length, length)
        return (1, 0) if low > high else (self._offset(low, length), self._offset(high, length))

    @apart
    def _find_last(self, part: Any, start: int) -> Any:
        at = minus(self.size, part.size)
        while at >= start:
            if not part.size or (self._byte(at) == part._byte(0) and self._is_at(at, part)):
                return at
            at = minus(at, 1)
        return -1

    @apart
    def _search(self, search: Any, part: Any, low: int, high: int) -> Any:
        at = search(self._cut(0, high), part, low) if low <= high else -1
        return at if at <= 0 else self._position(at)

    def find(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        return self._search(_first, as_text(part), *self._window(start, end))

    def rfind(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        return self._search(_last, as_text(part), *self._window(start, end))

    def index(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        return _found(self.find(part, start, end))

    def rindex(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        return _found(self.rfind(part, start, end))

    def count(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        part, (low, high) = as_text(part), self._window(start, end)
        return self._cut(low, high)._count(part) if low <= high else 0

    @apart
    def _count(self, part: Any) -> Any:
        if not part:
            return len(self) + 1
        count, at = 0, 0
        while (at := self._find(part, at)) >= 0:
            count, at = plus(count, 1), plus(at, part.size)
        return count

    @by_type
    def startswith(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        low, high = self._window(start, end)
        parts = part if isinstance(part, tuple) else (part,)
        return any(as_text(x).size <= minus(high, low) and self._is_at(low, as_text(x)) for x in parts)

    @by_type
    def endswith(self, part: Any, start: Any = None, end: Any = None, /) -> Any:
        low, high = self._window(start, end)
        parts = part if isinstance(part, tuple) else (part,)
        return any((at := minus(high, as_text(x).size)) >= low and self._is_at(at, as_text(x)) for x in parts)

    def removeprefix(self, part: Any, /) -> Any:
        return self._cut(as_text(part).size, self.size) if self.startswith(as_text(part)) else self

    def removesuffix(self, part: Any, /) -> Any:
        return self._cut(0, self.size - as_text(part).size) if self.endswith(as_text(part)) else self

    def _around(self, at: int, sep: Any) -> Any:
        return self._cut(0, at), sep, self._cut(plus(at, as_text(sep).size), self.size)

    def partition(self, sep: Any, /) -> Any:
        at = self._find(_separator(sep), 0)
        return (self, "", "") if at < 0 else self._around(at, sep)

    def rpartition(self, sep: Any, /) -> Any:
        at = self._find_last(_separator(sep), 0)
        return ("", "", self) if at < 0 else self._around(at, sep)

    # The methods that return lists are inlined, so that each call's list has an item type of its own.

    def split(self, sep: Any = None, maxsplit: Any = -1) -> Any:
        most = index(maxsplit)
        parts: list[Any] = []
        rest = self.lstrip() if sep is None else self
        sep = None if sep is None else _separator(sep)
        while sep is not None or rest:
            part, rest, is_last = (rest, rest, True) if len(parts) == most else rest._split_first(sep)
            parts.append(part)
            if is_last:
                break
        return parts

    def rsplit(self, sep: Any = None, maxsplit: Any = -1) -> Any:
        most = index(maxsplit)
        parts: list[Any] = []
        rest = self.rstrip() if sep is None else self
        sep = None if sep is None else _separator(sep)
        while sep is not None or rest:
            part, rest, is_last = (rest, rest, True) if len(parts) == most else rest._split_last(sep)
            parts.append(part)
            if is_last:
                break
        parts.reverse()
        return parts

    @apart
    def _split_first(self, sep: Any) -> Any:
        """Returns the first part, what follows its separator, and whether it has no separator."""
        if sep is not None:
            part, found, rest = self.partition(sep)
            return part, rest, not found
        at = 0
        while at < self.size and not _is_space(self._cut(at, self._after(at))):
            at = self._after(at)
        return self._cut(0, at), self._cut(at, self.size).lstrip(), False

    @apart
    def _split_last(self, sep: Any) -> Any:
        if sep is not None:
            rest, found, part = self.rpartition(sep)
            return part, rest, not found
        at = self.size
        while at and not _is_space(self._cut(self._before(at), at)):
            at = self._before(at)
        return self._cut(at, self.size), self._cut(0, at).rstrip(), False

    def splitlines(self, keepends: Any = False) -> Any:
        keeps, lines, low = bool(keepends if _KEEPS_BY_TRUTH else index(keepends)), [], 0
        while low < self.size:
            end, high = self._line_end(low)
            lines.append(self._cut(low, high if keeps else end))
            low = high
        return lines

    @apart
    def _line_end(self, at: int) -> Any:
        """Returns the offsets before and after the next line break."""
        while at < self.size:
            byte, after = self._byte(at), self._after(at)
            if 10 <= byte <= 13 or 28 <= byte <= 30 or (byte > 0x7F and self._cut(at, after) in _WIDE_LINE_ENDS):
                return at, plus(after, byte == 13 and after < self.size and self._byte(after) == 10)
            at = after
        return at, at

    def replace(self, old: Any, new: Any, count: Any = -1, /) -> Any:
        return self._replaced(as_text(old), as_text(new), index(count))

    if sys.version_info >= (3, 13):

        def replace(self, old: Any, new: Any, /, count: Any = -1) -> Any:
            return self._replaced(as_text(old), as_text(new), index(count))

    @apart
    def _replaced(self, old: Any, new: Any, most: int) -> Any:
        count = self._count(old)
        count = most if 0 <= most < count else count
        if not count:
            return self
        made, size, low = new_text(self.size + count * (new.size - old.size)), 0, 0
        for turn in indices(count):
            high = self._after(low) if turn and not old else self._find(old, low)
            size, low = made._put(made._put(size, self._cut(low, high)), new), plus(high, old.size)
        made._put(size, self._cut(low, self.size))
        return made

    def strip(self, letters: Any = None, /) -> Any:
        return self.lstrip(letters).rstrip(letters)

    @apart
    def lstrip(self, letters: Any = None, /) -> Any:
        letters, at = None if letters is None else as_text(letters), 0
        while at < self.size and _is_among(self._cut(at, self._after(at)), letters):
            at = self._after(at)
        return self._cut(at, self.size)

    @apart
    def rstrip(self, letters: Any = None, /) -> Any:
        letters, at = None if letters is None else as_text(letters), self.size
        while at and _is_among(self._cut(self._before(at), at), letters):
            at = self._before(at)
        return self._cut(0, at)

    def isspace(self) -> Any:
        return self.size > 0 and not self.lstrip()


def _first(text: Any, part: Any, start: int) -> Any:
    return text._find(part, start)


def _last(text: Any, part: Any, start: int) -> Any:
    return text._find_last(part, start)
