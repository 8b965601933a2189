"""Lists and tuples."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.library.machine import changing, get, give_up, put, unchecked
from pregel_dataflow.compiler.library.memory import indices, more_slots, move_slots, new_slots, plus, tick
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.ordering import same_item, sort
from pregel_dataflow.compiler.library.positions import Slice, clamped, position
from pregel_dataflow.compiler.library.reflection import as_plain_tuple, count_parts, each, has_method, is_fixed
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, hook, replaces, stands_for

PURE.update([range, slice])
_PRIMES = 11400714785074694791 - 2**64, 14029467366897019727 - 2**64, 2870177450012600261


@hook
def search(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if same_item(item, wanted):
            return True
    return False


def hash_of_items(items: Any) -> Any:
    total, count = _PRIMES[2], 0
    for item in items:
        total = plus(total, unchecked("mul", hash(item), _PRIMES[1]))
        total = unchecked("mul", unchecked("shl", total, 31) | unchecked("lshr", total, 33), _PRIMES[0])
        count = plus(count, 1)
    total = plus(total, count ^ (_PRIMES[2] ^ 3527539))
    return 1546275796 if total == -1 else total


def _comparison(test: Any) -> Any:
    return lambda self, other: self._compare(other, test)


class Sequence:
    """The methods that all sequences share.

    A subclass defines `__len__`, `_at` for a valid position, and `_like`, which converts a list to its own class.
    """

    _at: Any
    __len__: Any

    def _like(self, items: Any) -> Any:
        return items

    def _is_alike(self, other: Any) -> bool:
        return isinstance(other, tuple if isinstance(self, tuple) else type(self))

    def __iter__(self) -> Iterator[Any]:
        tick(len(self))
        at = 0
        while at < len(self):
            yield self._at(at)
            at = plus(at, 1)

    def __reversed__(self) -> Iterator[Any]:
        return self._back_from(len(self) - 1)

    def _back_from(self, at: int) -> Iterator[Any]:
        while 0 <= at < len(self):
            yield self._at(at)
            at = plus(at, -1)

    @by_type
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self._at(position(key, len(self)))
        first, step, count = key.within(len(self))  # type: ignore[attr-defined]
        made = List(count)
        for at in indices(count):
            made.push(self._at(plus(first, unchecked("mul", at, step))))
        return self._like(made)

    def index(self, wanted: Any, start: Any = None, stop: Any = None) -> Any:
        first, _, count = Slice(start, stop, None).within(len(self))
        for at in indices(first + count, first):
            if same_item(self._at(at), wanted):
                return at
        raise ValueError

    def count(self, wanted: Any) -> Any:
        total = 0
        for item in self:
            total = plus(total, same_item(item, wanted))
        return total

    def __add__(self, other: Any) -> Any:
        if not self._is_alike(other):
            return NotImplemented
        made = List(len(self) + len(other))
        for item in self:
            made.push(item)
        for item in other:
            made.push(item)
        return self._like(made)

    def __mul__(self, times: Any) -> Any:
        if not hasattr(type(times), "__index__") or has_method(times, "reshape"):
            return NotImplemented
        times = index(times) if times > 0 and len(self) else 0
        made = List(len(self) * times)
        for _ in indices(times):
            for item in self:
                made.push(item)
        return self._like(made)

    __rmul__ = __mul__

    def _compare(self, other: Any, test: Any) -> Any:
        if not self._is_alike(other):
            return NotImplemented
        if test is operator.eq and len(self) != len(other):
            return False
        for at in indices(len(self) if len(self) < len(other) else len(other)):
            a, b = self._at(at), other._at(at)
            if not same_item(a, b):
                return False if test is operator.eq else test(a, b)
        return test(len(self), len(other))

    __eq__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, [operator.eq, operator.lt, operator.le, operator.gt, operator.ge]
    )


@stands_for(tuple)
class FixedTuple(Sequence):
    """The methods of a tuple whose length is known. Its items need not be of one type."""

    def __len__(self) -> Any:
        return count_parts(self)

    def _at(self, at: int) -> Any:
        parts = as_plain_tuple(self)
        if not parts:
            give_up()
        return parts[0] if at == 0 else parts[1:]._at(at - 1) if len(parts) <= 4 else of_any_length(parts)._at(at)

    def _like(self, items: Any) -> Any:
        return Tuple(items.items, items.size)

    def __iter__(self) -> Iterator[Any]:
        yield from as_plain_tuple(self)

    def __reversed__(self) -> Iterator[Any]:
        yield from as_plain_tuple(self)[::-1]

    def __add__(self, other: Any) -> Any:
        return (*self, *other) if isinstance(other, tuple) else NotImplemented

    def __hash__(self) -> Any:
        return hash_of_items(self)

    def _compare(self, other: Any, test: Any) -> Any:
        if not is_fixed(other):
            return Sequence._compare(self, other, test)
        return _compare_parts(as_plain_tuple(self), as_plain_tuple(other), test)


def _compare_parts(a: Any, b: Any, test: Any) -> Any:
    if not a or not b or (test is operator.eq and len(a) != len(b)):
        return test(len(a), len(b))
    if not same_item(a[0], b[0]):
        return False if test is operator.eq else test(a[0], b[0])
    return _compare_parts(a[1:], b[1:], test)


@stands_for(tuple)
class Tuple(Sequence, Plain):
    items: Any
    size: int

    def __len__(self) -> int:
        return self.size

    def _at(self, at: int) -> Any:
        return get(self.items, at)

    _like, __hash__ = FixedTuple._like, FixedTuple.__hash__


@hook
def of_any_length(items: Any) -> Any:
    made = List(len(items)) if is_fixed(items) else list(items)
    if is_fixed(items):
        each(made.push, items)  # type: ignore[union-attr]
    return Tuple(made.items, made.size)  # type: ignore[union-attr]


@replaces(tuple)
@by_type
def new_tuple(items: Any = ()) -> Any:
    return as_plain_tuple(items) if is_fixed(items) else items if isinstance(items, Tuple) else of_any_length(items)


@hook
def concatenated(pieces: Any) -> Any:
    made = List(0)
    each(made.extend, pieces)
    return Tuple(made.items, made.size)


@hook
def counted(items: Any, count: int, exactly: bool) -> Any:
    """Returns the items to unpack, as a sequence. Raises ValueError if there are too few, or too many."""
    items = list(items) if not exactly or not isinstance(items, Sequence) else items
    if len(items) < count or (exactly and len(items) > count):
        raise ValueError
    return items


@hook
def first_and_rest(items: Any) -> Any:
    if not items:
        raise TypeError
    return items[0], items[1:]


@hook
def rest_of(items: Any, taken: int, allowed: bool) -> Any:
    if not allowed and len(items) > taken:
        give_up()
    return items[taken:] if taken else items


@stands_for(list)
class List(Sequence):
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, capacity: int) -> None:
        self.items, self.size, self.capacity = new_slots(capacity), 0, capacity

    def __len__(self) -> int:
        return self.size

    def _at(self, at: int) -> Any:
        return get(self.items, at)

    def push(self, item: Any) -> None:
        """Appends without checking the capacity. The caller must have made room."""
        put(self.items, self.size, item)
        self.size = plus(self.size, 1)

    def _make_room(self) -> None:
        changing(self)
        if self.size == self.capacity:
            self._grow()

    @apart
    def _grow(self) -> None:
        self.capacity = 2 * self.capacity + 8
        self.items = more_slots(self.items, self.size, self.capacity)

    def append(self, item: Any) -> None:
        self._make_room()
        self.push(item)

    @by_type
    def extend(self, items: Any) -> None:
        if isinstance(items, List):
            for at in indices(items.size):
                self.append(items._at(at))
        else:
            for item in items:
                self.append(item)

    def __iadd__(self, items: Any) -> Any:
        if has_method(items, "reshape"):
            return NotImplemented  # NumPy's addition comes first
        self.extend(items)
        return self

    def __imul__(self, times: Any) -> Any:
        self[:] = self * times
        return self

    def insert(self, given: Any, item: Any) -> None:
        at = clamped(index(given), self.size, 0, self.size, 0)
        self._make_room()
        move_slots(self.items, at + 1, at, self.size - at)
        put(self.items, at, item)
        self.size += 1

    def pop(self, given: Any = -1) -> Any:
        at = position(given, self.size)
        item = self._at(at)
        self._cut(at, 1)
        return item

    def _cut(self, at: int, count: int) -> None:
        changing(self)
        self.size -= count
        if at < self.size:
            move_slots(self.items, at, at + count, self.size - at)

    def remove(self, item: Any) -> None:
        self._cut(self.index(item), 1)

    def clear(self) -> None:
        self._cut(0, self.size)

    def copy(self) -> Any:
        return list(self)

    @by_type
    def __delitem__(self, key: Any) -> None:
        if not isinstance(key, Slice):
            return self._cut(position(key, self.size), 1)
        first, step, count = key.within(self.size)
        if step == 1:
            return self._cut(first, count)
        for at in indices(count):
            self._cut(first + at * (step - 1 if step > 0 else step), 1)
        return None

    def __setitem__(self, key: Any, value: Any) -> None:
        changing(self)
        if not isinstance(key, Slice):
            return put(self.items, position(key, self.size), value)  # type: ignore[no-any-return]
        new = list(value)
        first, step, count = key.within(self.size)
        if step == 1:
            rest = self[first + count :]
            self.size = first
            self.extend(new)
            self.extend(rest)
        elif len(new) != count:
            raise ValueError
        else:
            for at in indices(count):
                put(self.items, first + at * step, new[at])
        return None

    def reverse(self) -> None:
        changing(self)
        for low in indices(self.size >> 1):
            a, b = self._at(low), self._at(self.size - 1 - low)
            put(self.items, low, b)
            put(self.items, self.size - 1 - low, a)

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        changing(self)
        sort(self, key, reverse)


@replaces(list)
@by_type
def new_list(items: Any = ()) -> Any:
    if isinstance(items, Sequence) or is_fixed(items):
        made = List(len(items))
        for item in items:
            made.push(item)
        return made
    made = List(0)
    for item in items:
        made.append(item)
    return made
