"""Strings, held as UTF-8, and bytes: how they are stored, compared, indexed and joined.

A new text is followed by a zero byte. Before that zero, a long sum of texts has spare room, which is filled with 0xFF.
No UTF-8 has that byte, so a text that is followed by it can grow in place.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, TypeVar

from pregel_dataflow.compiler.frame import BASE, HASH_BYTES, TOP
from pregel_dataflow.compiler.library.machine import (
    c_call,
    copy_bytes,
    peek_small,
    poke_small,
    raise_flag,
    set_word,
    slot,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import allocate, indices, plus, tick
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.positions import Slice, position
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import underlying
from pregel_dataflow.compiler.registry import Plain, apart, by_type, hook, replaces, stands_for

T = TypeVar("T")

_SHORT = 64
"""Texts of up to this many bytes get no spare room, and their lengths are not cached."""
_SPARE = 0xFF
_HIGH_BITS = int.from_bytes(b"\x80" * 8, signed=True)
_ADDRESS, _SIZE, _LENGTH, _LETTER, _OFFSET, _CONVERTED, _ENTRY = range(7)
"""The words that describe a long text that was measured, and the letter of it that was last looked up.

With them, a loop over `text[i]` takes linear time. The cache has two such entries, the one that was last used first.
"""


def _cache(field: int) -> Any:
    return slot("measured texts", 2 * _ENTRY) + field


def forget_length() -> None:
    """Empties the cache. Call it for each text that `new_text` has not made, which may lie where an older one did."""
    set_word(_cache(_ADDRESS), 0)
    set_word(_cache(_ENTRY + _ADDRESS), 0)


def _swap_entries() -> None:
    for at in indices(_cache(_ENTRY), _cache(0)):
        first = word(at)
        set_word(at, word(plus(at, _ENTRY)))
        set_word(plus(at, _ENTRY), first)


def conversion_of(text: Any) -> Any:
    """Returns the mark that `mark_conversion` has given this long text, or 0. Call it before that function."""
    len(text)
    return word(_cache(_CONVERTED))


def mark_conversion(mark: int) -> None:
    """Marks the text that was last measured as the only one that Python has a copy of."""
    set_word(_cache(_CONVERTED), mark)
    set_word(_cache(_ENTRY + _CONVERTED), 0)


@apart
def new_text(size: int) -> Any:
    raise_flag("text")
    address = allocate((size + 8) & ~7)
    for field in (_ADDRESS, _ENTRY + _ADDRESS):
        if unchecked("ult", minus(word(_cache(field)), address), size):
            set_word(_cache(field), 0)
    poke_small(address, size, 8, 0)
    return Str(address, size)


def minus(a: int, b: int) -> Any:
    return unchecked("sub", a, b)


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

    @apart
    def _find(self, part: Any, start: int) -> Any:
        """Returns the offset in bytes of the first `part` from `start` on, or -1."""
        if not part.size:
            return start
        found = c_call("memmem", int, plus(self.address, start), minus(self.size, start), part.address, part.size)
        return minus(found, self.address) if found else -1

    def __eq__(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        return self.size == other.size and self._is_at(0, other)

    def _order(self, other: Any) -> Any:
        order = c_call(
            "memcmp", "i32", self.address, other.address, self.size if self.size < other.size else other.size
        )
        return order or minus(self.size, other.size)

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

    @by_type
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Slice):
            return self._byte(position(key, self.size))
        if key.step is not None:
            return through_python(bytes.__getitem__, self, key)
        first, _, count = key.within(self.size)
        return Bytes(plus(self.address, first), count)

    def __iter__(self) -> Iterator[int]:
        for at in indices(self.size):
            yield self._byte(at)

    @by_type
    def __contains__(self, part: Any) -> Any:
        if type(part) is bytes:
            return self._find(part, 0) >= 0
        if type(part) is int and 0 <= part < 256:
            return any(byte == part for byte in self)
        return through_python(bytes.__contains__, self, part)

    def __add__(self, other: Any) -> Any:
        return _join("", (self, other)).encode() if type(other) is bytes else NotImplemented

    def __hash__(self) -> Any:
        return hash_of_bytes(self.address, self.size)

    @apart
    def decode(self, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
        if encoding in ("utf-8", "ascii") and errors in ("strict", "ignore", "replace") and all(x < 128 for x in self):
            return _join("", (self,))
        return through_python(bytes.decode, self, encoding, errors)

    @apart
    def hex(self) -> Any:
        made = new_text(2 * self.size)
        for at in indices(made.size):
            made._set(at, hex_digit(self._byte(at >> 1) >> (0 if at & 1 else 4) & 15))
        return made


def hex_digit(digit: int) -> Any:
    return plus(digit, 48 if digit < 10 else 87)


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
    # An offset counts bytes, and a position counts letters. `at`, `low` and `high` are offsets.

    def _cut(self, low: int, high: int) -> Any:
        return Str(plus(self.address, low), minus(high, low))

    def _set(self, at: int, byte: int) -> None:
        poke_small(self.address, at, 8, byte)

    def _put(self, at: int, part: Any) -> Any:
        """Copies `part` into a new text, and returns the offset after it."""
        copy_bytes(plus(self.address, at), part.address, part.size)
        return plus(at, part.size)

    def _ended(self, size: int) -> Any:
        """Returns the start of a new text that has not been filled."""
        self._set(size, 0)
        return Str(self.address, size)

    def _after(self, at: int) -> Any:
        lead = self._byte(at)
        return plus(at, 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4)

    def _before(self, at: int) -> Any:
        at = minus(at, 1)
        while self._byte(at) & 0xC0 == 0x80:
            at = minus(at, 1)
        return at

    @apart
    def _moved(self, at: int, letters: int) -> Any:
        for _ in indices(letters):
            at = self._after(at)
        for _ in indices(0, letters):
            at = self._before(at)
        return at

    def _is_cached(self) -> Any:
        return (word(_cache(_ADDRESS)) == self.address) & (word(_cache(_SIZE)) == self.size)

    @apart
    def _count_letters(self) -> Any:
        """Counts the bytes that do not begin with the bits 10, eight at a time."""
        count = self.size
        for at in indices(self.size >> 3):
            eight = peek_small(self.address, at, 64)
            count = minus(count, c_call("llvm.ctpop.i64", int, eight & ~unchecked("shl", eight, 1) & _HIGH_BITS))
        for at in indices(self.size, self.size & ~7):
            count = minus(count, self._byte(at) & 0xC0 == 0x80)
        return count

    @apart
    def __len__(self) -> Any:
        if self.size > _SHORT and not self._is_cached():
            _swap_entries()
        if self.size > _SHORT and self._is_cached():
            return word(_cache(_LENGTH))
        length = self._count_letters()
        if self.size > _SHORT:
            set_word(_cache(_ADDRESS), self.address)
            set_word(_cache(_SIZE), self.size)
            set_word(_cache(_LENGTH), length)
            set_word(_cache(_CONVERTED), 0)
            self._note_letter(0, 0)
        return length

    def _note_letter(self, letter: int, offset: int) -> None:
        set_word(_cache(_LETTER), letter)
        set_word(_cache(_OFFSET), offset)

    @apart
    def _offset(self, letter: int, length: int) -> Any:
        """Returns the offset in bytes of the letter at a position. `length` is the text's."""
        if length == self.size or letter == length:
            return plus(letter, minus(self.size, length))
        if not letter or not self._is_cached():
            return self._moved(0, letter)
        offset = self._moved(word(_cache(_OFFSET)), minus(letter, word(_cache(_LETTER))))
        self._note_letter(letter, offset)
        return offset

    def _position(self, offset: int) -> Any:
        """Returns the position of the letter at an offset in bytes."""
        if self.size > _SHORT and self._is_cached() and (known := word(_cache(_OFFSET))) <= offset:
            return offset if self.isascii() else word(_cache(_LETTER)) + self._cut(known, offset)._count_letters()
        return self._cut(0, offset)._count_letters()

    def isascii(self) -> bool:
        return len(self) == self.size

    def __iter__(self) -> Iterator[Any]:
        tick(self.size)
        at = 0
        while at < self.size:
            end = self._after(at)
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
        length = len(self)
        if not isinstance(key, Slice):
            at = self._offset(position(key, length), length)
            return self._cut(at, self._after(at))
        first, step, count = key.within(length)
        if key.step is None:
            return self._cut(self._offset(first, length), self._offset(plus(first, count), length))
        return self._picked(self._offset(first, length), step, count) if count else ""

    @apart
    def _picked(self, at: int, step: int, count: int) -> Any:
        made, size = new_text(min(4 * count, self.size)), 0
        for _ in indices(count):
            at = self._moved(at, step) if size else at
            size = made._put(size, self._cut(at, self._after(at)))
        return made._ended(size)

    def __contains__(self, part: Any) -> Any:
        return self._find(as_text(part), 0) >= 0

    def __add__(self, other: Any) -> Any:
        return self._extended(other) if type(other) is str else NotImplemented

    @apart
    def _extended(self, other: Any) -> Any:
        size, spare = plus(self.size, other.size), 0
        if self.size > _SHORT and word(BASE) <= self.address < word(TOP):
            end = self.size
            while end < size and self._byte(end) == _SPARE:
                end = plus(end, 1)
            if end == size:
                return Str(self.address, self._put(self.size, other))
            spare = size >> 1
        made = new_text(plus(size, spare))
        made._put(made._put(0, self), other)
        if spare:
            c_call("memset", int, plus(made.address, size), _SPARE, spare)
        return Str(made.address, size)

    def __mul__(self, times: Any) -> Any:
        return ""._padded(self, int(times), 0) if isinstance(times, int) else NotImplemented  # type: ignore[attr-defined]

    __rmul__ = __mul__

    @apart
    def _padded(self, fill: Any, left: int, right: int) -> Any:
        """Returns the text between `left` and `right` copies of `fill`. A negative count is like zero."""
        left, right = left if left > 0 else 0, right if right > 0 else 0
        if not (left or right) or not fill.size:
            return self
        made, at = new_text(self.size + (left + right) * fill.size), 0
        for _ in indices(left):
            at = made._put(at, fill)
        at = made._put(at, self)
        for _ in indices(right):
            at = made._put(at, fill)
        return made

    def join(self, items: Any, /) -> Any:
        return _join(self, [as_text(item) for item in items])

    def encode(self, encoding: Any = "utf-8") -> Any:
        return Bytes(self.address, self.size) if encoding == "utf-8" else through_python(str.encode, self, encoding)


def extension(cls: T) -> T:
    """Adds a class's methods to its base class, so that they can be in another file."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member):
            setattr(cls.__base__, name, member)  # type: ignore[attr-defined]
    return cls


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
            at = made._put(at, sep)
        at, first = made._put(at, part), False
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


@replaces(chr)
@apart
def letter_of(code: Any) -> Any:
    point = index(code)
    if not 0 <= point < 0xD800:
        return through_python(chr, point)
    made = new_text(1 if point < 0x80 else 2 if point < 0x800 else 3)
    for at in indices(made.size, 1):
        made._set(made.size - at, 0x80 | point & 0x3F)
        point >>= 6
    made._set(0, point if made.size == 1 else 0xF00 >> made.size | point)
    return made
