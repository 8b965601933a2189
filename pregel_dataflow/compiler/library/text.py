"""Strings, held as UTF-8. Python is called for anything that depends on Unicode's tables or on a format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.frame import HASH_BYTES
from pregel_dataflow.compiler.library.machine import (
    c_call,
    copy_bytes,
    peek_small,
    poke_small,
    raise_flag,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import allocate, indices, plus, tick
from pregel_dataflow.compiler.library.positions import Slice, position
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import underlying
from pregel_dataflow.compiler.registry import Plain, apart, by_type, hook, replaces, stands_for

_SPACES = " \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"


def new_text(size: int) -> Any:
    raise_flag("text")
    return Str(allocate((size + 7) & ~7), size)


def hash_of_bytes(address: int, size: int) -> Any:
    code = c_call(word(HASH_BYTES), int, address, size) if size else 0
    return -2 if code == -1 else code


class _Bytes(Plain):
    address: int
    size: int

    def _byte(self, at: int) -> Any:
        return peek_small(self.address, at, 8)

    def __bool__(self) -> bool:
        return self.size != 0

    def _is_at(self, at: int, part: Any) -> Any:
        return c_call("memcmp", "i32", plus(self.address, at), part.address, part.size) == 0

    def __eq__(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        return self.size == other.size and self._is_at(0, other)

    def _order(self, other: Any) -> Any:
        order = c_call(
            "memcmp", "i32", self.address, other.address, self.size if self.size < other.size else other.size
        )
        return order or unchecked("sub", self.size, other.size)

    def __lt__(self, other: Any) -> Any:
        return self._order(other) < 0 if type(other) is type(self) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self._order(other) <= 0 if type(other) is type(self) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self._order(other) > 0 if type(other) is type(self) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self._order(other) >= 0 if type(other) is type(self) else NotImplemented


@stands_for(bytes)
class Bytes(_Bytes):
    def __len__(self) -> int:
        return self.size

    def __getitem__(self, at: Any) -> Any:
        return (
            through_python(bytes.__getitem__, self, at)
            if isinstance(at, Slice)
            else self._byte(position(at, self.size))
        )

    def __iter__(self) -> Iterator[int]:
        for at in indices(self.size):
            yield self._byte(at)

    def __contains__(self, part: Any) -> Any:
        return through_python(bytes.__contains__, self, part)

    def __add__(self, other: Any) -> Any:
        if type(other) is not bytes:
            return NotImplemented
        return joined((Str(self.address, self.size), Str(other.address, other.size))).encode()  # type: ignore[attr-defined]

    def __hash__(self) -> Any:
        return hash_of_bytes(self.address, self.size)


@replaces(bytes)
def new_bytes(*given: Any) -> Any:
    return through_python(bytes, *given) if given else b""


@stands_for(object)
class Opaque(Plain):
    """A pickled value."""

    address: int
    size: int


@stands_for(str)
class Str(_Bytes):
    def _cut(self, low: int, high: int) -> Any:
        return Str(plus(self.address, low), unchecked("sub", high, low))

    @apart
    def __len__(self) -> int:
        count = 0
        for at in indices(self.size):
            count = plus(count, self._byte(at) & 0xC0 != 0x80)
        return count

    def isascii(self) -> bool:
        return len(self) == self.size

    def __iter__(self) -> Iterator[Any]:
        tick(self.size)
        at = 0
        while at < self.size:
            lead = self._byte(at)
            end = plus(at, 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4)
            yield self._cut(at, end)
            at = end

    def __hash__(self) -> Any:
        return hash_of_bytes(self.address, self.size) if self.isascii() else self._hash_of_code_points()

    @apart
    def _hash_of_code_points(self) -> Any:
        """Hashes the code points as CPython does, at the smallest width that holds them all."""
        largest = max(map(ord, self))
        width, size = 1 if largest < 0x100 else 2 if largest < 0x10000 else 4, 0
        address = allocate(8 * self.size)
        for letter in self:
            poke_small(address + size, 0, 32, ord(letter))
            size += width
        return hash_of_bytes(address, size)

    @by_type
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Slice):
            return self._cut(at := position(key, self.size), at + 1) if self.isascii() else list(self)[key]
        if key.step is None and self.isascii():
            first, _, count = key.within(self.size)
            return self._cut(first, first + count)
        return "".join(list(self)[key])  # type: ignore[call-overload]

    def __add__(self, other: Any) -> Any:
        return joined((self, other)) if type(other) is str else NotImplemented

    def __mul__(self, times: Any) -> Any:
        return "".join([self] * times) if isinstance(times, int) else NotImplemented  # type: ignore[list-item]

    __rmul__ = __mul__

    def __mod__(self, values: Any) -> Any:
        return through_python(str.__mod__, self, values)

    def encode(self, encoding: Any = "utf-8") -> Any:
        return Bytes(self.address, self.size) if encoding == "utf-8" else through_python(str.encode, self, encoding)

    @apart
    def _find(self, part: Any, start: int) -> Any:
        for at in indices(self.size - part.size + 1, start):
            if self._is_at(at, part):
                return at
        return -1

    def __contains__(self, part: Any) -> Any:
        return self._find(as_text(part), 0) >= 0

    def find(self, part: Any, *bounds: Any) -> Any:
        if bounds:
            return through_python(str.find, self, part, *bounds)
        at = self._find(as_text(part), 0)
        return -1 if at < 0 else len(self._cut(0, at))

    def count(self, part: Any) -> Any:
        return len(self.split(part)) - 1 if as_text(part) else len(self) + 1

    @by_type
    def startswith(self, part: Any) -> Any:
        if isinstance(part, tuple):
            return any(self.startswith(as_text(each)) for each in part)
        return as_text(part).size <= self.size and self._is_at(0, as_text(part))

    @by_type
    def endswith(self, part: Any) -> Any:
        if isinstance(part, tuple):
            return any(self.endswith(as_text(each)) for each in part)
        return as_text(part).size <= self.size and self._is_at(self.size - as_text(part).size, as_text(part))

    def removeprefix(self, part: Any) -> Any:
        return self._cut(part.size, self.size) if self.startswith(as_text(part)) else self

    def removesuffix(self, part: Any) -> Any:
        return self._cut(0, self.size - part.size) if self.endswith(as_text(part)) else self

    def partition(self, sep: Any) -> Any:
        parts = self.split(as_text(sep), 1)
        return (parts[0], sep, parts[1]) if len(parts) == 2 else (self, "", "")

    def split(self, sep: Any = None, maxsplit: int = -1) -> Any:
        if sep is None:
            return self._words() if maxsplit < 0 and self.isascii() else through_python(str.split, self, None, maxsplit)
        if not as_text(sep):
            raise ValueError
        parts: list[Any] = []
        low = 0
        while len(parts) != maxsplit and (high := self._find(as_text(sep), low)) >= 0:
            parts.append(self._cut(low, high))
            low = high + as_text(sep).size
        parts.append(self._cut(low, self.size))
        return parts

    def _words(self) -> Any:
        words, low = [], 0
        for at in indices(self.size + 1):
            if at == self.size or self._cut(at, at + 1) in _SPACES:
                if at > low:
                    words.append(self._cut(low, at))
                low = at + 1
        return words

    def replace(self, old: Any, new: Any, count: int = -1) -> Any:
        return (
            as_text(new).join(self.split(old, count))
            if as_text(old)
            else through_python(str.replace, self, old, new, count)
        )

    def join(self, items: Any) -> Any:
        parts = [as_text(item) for item in items]
        return _join(self, parts)

    def _stripped(self, method: Any, letters: Any, left: bool, right: bool) -> Any:
        if not self.isascii():
            return through_python(method, self, letters)
        letters, low, high = _SPACES if letters is None else as_text(letters), 0, self.size
        while left and low < high and self._cut(low, low + 1) in letters:
            low += 1
        while right and low < high and self._cut(high - 1, high) in letters:
            high -= 1
        return self._cut(low, high)

    def strip(self, letters: Any = None) -> Any:
        return self._stripped(str.strip, letters, True, True)

    def lstrip(self, letters: Any = None) -> Any:
        return self._stripped(str.lstrip, letters, True, False)

    def rstrip(self, letters: Any = None) -> Any:
        return self._stripped(str.rstrip, letters, False, True)

    @apart
    def _with_case(self, first: int) -> Any:
        made = new_text(self.size)
        for at in indices(self.size):
            byte = self._byte(at)
            poke_small(made.address, at, 8, byte ^ 32 if first <= byte < first + 26 else byte)
        return made

    def lower(self) -> Any:
        return self._with_case(65) if self.isascii() else through_python(str.lower, self)

    def upper(self) -> Any:
        return self._with_case(97) if self.isascii() else through_python(str.upper, self)

    def isdigit(self) -> Any:
        if not self.isascii():
            return through_python(str.isdigit, self)
        return self.size > 0 and all(48 <= self._byte(at) <= 57 for at in indices(self.size))

    @apart
    def as_int(self) -> Any:
        number = 0
        if not 0 < self.size < 19 or not self.isascii() or not self.isdigit():
            return through_python(int, self)
        for at in indices(self.size):
            number = 10 * number + self._byte(at) - 48
        return number


@replaces(str.__str__)
@by_type
def as_text(value: Any) -> Any:
    if not isinstance(value, str):
        raise TypeError
    return underlying(value)


@apart
def _join(sep: Any, parts: Any) -> Any:
    size = sep.size * (len(parts) - 1) if parts else 0
    for part in parts:
        size += part.size
    made, at, first = new_text(size), 0, True
    for part in parts:
        if not first and sep.size:
            copy_bytes(made.address + at, sep.address, sep.size)
            at += sep.size
        copy_bytes(made.address + at, part.address, part.size)
        at, first = at + part.size, False
    return made


@hook
def joined(parts: Any) -> Any:
    return parts[0] if len(parts) == 1 else _join("", parts)


@replaces(ord)
def code_point(letter: Any) -> Any:
    if len(as_text(letter)) != 1:
        raise TypeError
    code = letter._byte(0) & (0xFF >> (letter.size + (letter.size > 1)))
    for at in indices(letter.size, 1):
        code = code << 6 | letter._byte(at) & 0x3F
    return code
