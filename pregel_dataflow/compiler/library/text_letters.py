"""The methods of `str` that test, change or add letters. Case and kind are native for ASCII, and Python's otherwise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.library.memory import indices
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.text import Str, as_text, extension, new_text
from pregel_dataflow.compiler.registry import apart, by_type


def is_digit(byte: int) -> bool:
    return (byte >= 48) & (byte <= 57)


def _is_upper(byte: int) -> bool:
    return (byte >= 65) & (byte <= 90)


def _is_lower(byte: int) -> bool:
    return _is_upper(byte ^ 32)


def _is_letter(byte: int) -> bool:
    return _is_lower(byte | 32)


def _bytes_of(text: Any) -> Iterator[int]:
    for at in indices(text.size):
        yield text._byte(at)


def _recasing(method: Any, is_capital: Any) -> Any:
    """Returns a method that sets each letter's case. `is_capital` takes the text and the letter's position."""

    @apart
    def recase(self: Any, /) -> Any:
        if not self.isascii():
            return through_python(method, self)
        made = new_text(self.size)
        for at in indices(self.size):
            byte = self._byte(at)
            made._set(at, (byte & ~32 if is_capital(self, at) else byte | 32) if _is_letter(byte) else byte)
        return made

    return recase


def _testing(method: Any, test: Any) -> Any:
    @apart
    def holds(self: Any, /) -> Any:
        return self.size > 0 and test(self) if self.isascii() else through_python(method, self)

    return holds


def _has_only_digits(text: Any) -> bool:
    return all(is_digit(byte) for byte in _bytes_of(text))


def _has(text: Any, kind: Any) -> bool:
    return any(kind(byte) for byte in _bytes_of(text))


def _is_name(text: Any) -> bool:
    return not is_digit(text._byte(0)) and all(_is_letter(x) or is_digit(x) or x == 95 for x in _bytes_of(text))


def _fill(given: Any) -> Any:
    if len(as_text(given)) != 1:
        raise TypeError
    return as_text(given)


@by_type
def _translation(entry: Any) -> Any:
    return "" if entry is None else chr(entry) if isinstance(entry, int) else as_text(entry)


@extension
class _Letters(Str):
    lower = _recasing(str.lower, lambda text, at: False)
    casefold = _recasing(str.casefold, lambda text, at: False)
    upper = _recasing(str.upper, lambda text, at: True)
    capitalize = _recasing(str.capitalize, lambda text, at: at == 0)
    swapcase = _recasing(str.swapcase, lambda text, at: _is_lower(text._byte(at)))
    title = _recasing(str.title, lambda text, at: at == 0 or not _is_letter(text._byte(at - 1)))

    isdigit = _testing(str.isdigit, _has_only_digits)
    isdecimal = _testing(str.isdecimal, _has_only_digits)
    isnumeric = _testing(str.isnumeric, _has_only_digits)
    isalpha = _testing(str.isalpha, lambda text: all(_is_letter(x) for x in _bytes_of(text)))
    isalnum = _testing(str.isalnum, lambda text: all(_is_letter(x) or is_digit(x) for x in _bytes_of(text)))
    islower = _testing(str.islower, lambda text: _has(text, _is_lower) and not _has(text, _is_upper))
    isupper = _testing(str.isupper, lambda text: _has(text, _is_upper) and not _has(text, _is_lower))
    istitle = _testing(str.istitle, lambda text: _has(text, _is_upper) and text.title() == text)
    isidentifier = _testing(str.isidentifier, _is_name)

    @apart
    def isprintable(self) -> Any:
        return all(32 <= x < 127 for x in _bytes_of(self)) if self.isascii() else through_python(str.isprintable, self)

    def ljust(self, width: Any, fill: Any = " ", /) -> Any:
        return self._padded(_fill(fill), 0, index(width) - len(self))

    def rjust(self, width: Any, fill: Any = " ", /) -> Any:
        return self._padded(_fill(fill), index(width) - len(self), 0)

    def center(self, width: Any, fill: Any = " ", /) -> Any:
        gap = index(width) - len(self)
        left = (gap >> 1) + (gap & index(width) & 1)
        return self._padded(_fill(fill), left, gap - left)

    @apart
    def zfill(self, width: Any, /) -> Any:
        made = self._padded("0", index(width) - len(self), 0)
        if 0 < self.size < made.size and self._byte(0) in (43, 45):
            made._set(made.size - self.size, 48)
            made._set(0, self._byte(0))
        return made

    @apart
    def expandtabs(self, tabsize: Any = 8) -> Any:
        step, made, column = index(tabsize), "", 0
        if not -(2**31) <= step < 2**31:
            return through_python(str.expandtabs, self, step)
        for letter in self:
            part = letter if letter != "\t" else " " * (step - column % step) if step > 0 else ""
            made, column = made + part, 0 if letter in "\r\n" else column + len(part)
        return made

    def translate(self, table: Any, /) -> Any:
        if type(table) is not dict:
            return through_python(str.translate, self, table)
        return "".join([_translation(table.get(ord(letter), letter)) for letter in self])
