"""Sets. A program can see the order of a set, so these put each item in the cell where CPython puts it.

That takes the same hashes, probes and sizes, and for each operation the same order of steps.

A set starts without a table, as a *run*: its items in the order of insertion, for as long as they are ascending ints or
strings. Stored sets and a vertex's targets are like that. The table is built when it is first needed, if ever.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.frame import SHARING
from pregel_dataflow.compiler.laid import Laid
from pregel_dataflow.compiler.library.machine import (
    c_call,
    changing,
    copy_bytes,
    get,
    give_up,
    peek,
    peek_small,
    poke,
    poke_small,
    put,
    slot,
    slots_at,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import cleared, indices, more_slots, plus, tick
from pregel_dataflow.compiler.library.ordering import same_item
from pregel_dataflow.compiler.library.sequences import List
from pregel_dataflow.compiler.registry import apart, by_type, hook, replaces, stands_for

_EMPTY, _GONE = 0, -(2**63)
"""The marks of cells without an item. Another cell's mark is its item's hash plus 1."""
_SMALLEST, _NEIGHBOURS = 8, 9
_SPREAD = 0x9E3779B97F4A7C15 - 2**64
_SETS = set, frozenset


def _mark(item: Any) -> Any:
    return plus(hash(item), 1)


def _probes(mark: int, mask: int) -> Iterator[int]:
    rest = plus(mark, -1)
    start = rest & mask
    cell = start
    while True:
        yield cell
        if cell < plus(start, _NEIGHBOURS) <= mask:
            cell = plus(cell, 1)
        else:
            rest = unchecked("lshr", rest, 5)
            cell = start = plus(unchecked("mul", start, 5), plus(rest, 1)) & mask


def _taken(marks: int, mask: int) -> Iterator[int]:
    """Yields the cells that hold an item. It reads 64 marks ahead, to avoid a mispredicted branch for each item."""
    for group in indices(plus(mask >> 6, 1)):
        bits = _taken_bits(plus(marks, unchecked("shl", group, 9)), mask & 63)
        while bits:
            below = plus(bits, -1)
            yield plus(unchecked("shl", group, 6), c_call("llvm.ctpop.i64", int, below & ~bits))
            bits &= below


@apart
def _taken_bits(marks: int, last: int) -> int:
    bits = 0
    while last >= 0:
        bits, last = plus(plus(bits, bits), peek(marks, last) & ~_GONE != 0), plus(last, -1)
    return bits


@by_type
def _ascends(last: Any, item: Any) -> bool:
    """Whether an item may follow the last of a run. `last` is None if the run is empty."""
    return type(item) in (int, str) and (last is None or (type(last) is type(item) and last < item))


def _unordered(items: Any) -> Iterator[Any]:
    if isinstance(items, _AnySet):
        yield from items._in_any_order()
    else:
        yield from items


def _of_sets(method: Any) -> Any:
    return lambda self, other: method(self, other) if isinstance(other, _SETS) else NotImplemented


def _in_place(method: Any) -> Any:
    def apply(self: Any, other: Any) -> Any:
        method(self, other)
        return self

    return _of_sets(apply)


class _AnySet:
    """`items` and `marks` have `mask` + 1 cells. In a run `marks` is 0, and the items fill the first `size` cells."""

    def __init__(self, items: Any = ()) -> None:
        self.items, self.mask = slots_at(0), -1
        self.marks = self.size = self.filled = self.finger = self.index = self.shift = 0
        if word(SHARING) or word(slot("storing", 1)):  # such a set outlives any table that a vertex could build for it
            self._need_table()
        self._update(items)

    def _clear(self, cells: int) -> None:
        self.items, self.marks, self.mask = more_slots(self.items, 0, cells), cleared(8 * cells), cells - 1
        self.size = self.filled = 0

    def _need_table(self) -> None:
        if not self.marks:
            self._build_table()

    @apart
    def _build_table(self) -> None:
        run, count = self.items, self.size
        self._clear(_SMALLEST)
        for at in indices(count):
            self._place(get(run, at), _mark(get(run, at)))
            if self._is_crowded(0):
                self._tidy()

    def __len__(self) -> int:
        return self.size

    def _in_any_order(self) -> Iterator[Any]:
        """Yields the items without building the table. The set must not change meanwhile."""
        items, marks, last = self.items, self.marks, self.mask if self.marks else plus(self.size, -1)
        tick(self.size)
        for cell in indices(plus(last, 1)):
            if not marks or peek(marks, cell) & ~_GONE:
                yield get(items, cell)

    @apart
    def as_list(self) -> Any:
        """Returns the items in any order. To save a branch, an empty cell is copied too and then overwritten."""
        made, items, marks, cell, count = List(self.size), self.items, self.marks, 0, 0
        while count < self.size:
            put(made.items, count, get(items, cell))
            cell, count = plus(cell, 1), plus(count, not marks or peek(marks, cell) & ~_GONE != 0)
        made.size = count
        return made

    def _cells(self) -> Iterator[int]:
        self._need_table()
        size, marks = self.size, self.marks
        tick(self.mask)
        for cell in indices(plus(self.mask, 1)):
            if peek(marks, cell) & ~_GONE:
                yield cell
                if self.size != size or self.marks != marks:
                    give_up("a set changes while a loop reads it")

    def __iter__(self) -> Iterator[Any]:
        for cell in self._cells():
            yield get(self.items, cell)

    @apart
    def _find(self, item: Any, mark: int) -> Any:
        """Returns the item's cell or, if it is absent, the bitwise complement of the cell where it would go."""
        self._need_table()
        free = -1
        for cell in _probes(mark, self.mask):
            found = peek(self.marks, cell)
            if found == _EMPTY:
                return ~(cell if free < 0 else free)
            if found == mark and same_item(get(self.items, cell), item):
                return cell
            if found == _GONE:
                free = cell
        return None

    @by_type
    def __contains__(self, item: Any) -> Any:
        if isinstance(item, set):
            return frozenset(item) in self
        return self._holds(item)

    @apart
    def _holds(self, item: Any) -> Any:
        mark = _mark(item)
        if self.marks or type(item) not in (int, str):
            return self._find(item, mark) >= 0
        if not self.index:
            self._build_index()
        cell = self._first_in_index(mark)
        while position := peek_small(self.index, cell, 32):
            if same_item(get(self.items, plus(position, -1)), item):
                return True
            cell = plus(cell, 1)
        return False

    def _first_in_index(self, mark: int) -> Any:
        return unchecked("lshr", unchecked("mul", mark, _SPREAD), self.shift)

    @apart
    def _build_index(self) -> None:
        """Builds a hash table of a run's positions, plus 1. It is far sparser than CPython's, so most misses are quick.

        Probes do not wrap around: there is a spare cell at the end for each item.
        """
        cells, self.shift = 2, 63
        while cells < 8 * self.size:
            cells, self.shift = 2 * cells, self.shift - 1
        self.index = cleared(4 * (cells + self.size + 1 & -2))
        for at in indices(self.size):
            cell = self._first_in_index(_mark(get(self.items, at)))
            while peek_small(self.index, cell, 32):
                cell = plus(cell, 1)
            poke_small(self.index, cell, 32, plus(at, 1))

    def take_over(self, items: Any) -> None:
        """Fills a new set from a list that nothing else uses. If the list is a run, it is not copied."""
        is_run = not self.marks and items.size > 0 and _ascends(None, items._at(0))
        for at in indices(items.size, 1):
            is_run &= _ascends(items._at(plus(at, -1)), items._at(at))
        if is_run:
            self.items, self.size, self.mask = items.items, items.size, items.size - 1
        else:
            self._update(items)

    @apart
    def _include(self, item: Any) -> None:
        if self.marks or self.index or not _ascends(get(self.items, plus(self.size, -1)) if self.size else None, item):
            self._add(item, _mark(item))
            return
        changing(self)
        if self.size > self.mask:
            self.mask = 2 * self.mask + 33
            self.items = more_slots(self.items, self.size, self.mask + 1)
        put(self.items, self.size, item)
        self.size = plus(self.size, 1)

    @apart
    def _add(self, item: Any, mark: int) -> None:
        if (cell := ~self._find(item, mark)) >= 0:
            changing(self)
            was_empty = peek(self.marks, cell) == _EMPTY
            put(self.items, cell, item)
            poke(self.marks, cell, mark)
            self.size, self.filled = plus(self.size, 1), plus(self.filled, was_empty)
            if was_empty and self._is_crowded(0):
                self._tidy()

    def _is_crowded(self, more: int) -> Any:
        return unchecked("mul", plus(self.filled, more), 5) >= unchecked("mul", self.mask, 3)

    def _tidy(self) -> None:
        self._resize(self.size * (2 if self.size > 50000 else 4))

    @apart
    def _place(self, item: Any, mark: int) -> None:
        """Inserts an item that is known to be absent, into a table that has no removed entries."""
        for cell in _probes(mark, self.mask):
            if peek(self.marks, cell) == _EMPTY:
                put(self.items, cell, item)
                poke(self.marks, cell, mark)
                self.size = self.filled = plus(self.size, 1)
                return

    @apart
    def _resize(self, least: int) -> None:
        cells, items, marks, mask = _SMALLEST, self.items, self.marks, self.mask
        while cells <= least:
            cells *= 2
        if cells == _SMALLEST == mask + 1 and self.filled == self.size:
            return
        self._clear(cells)
        for cell in _taken(marks, mask):
            self._place(get(items, cell), peek(marks, cell))

    def _expect(self, count: int) -> None:
        changing(self)
        self._need_table()
        if self._is_crowded(count):
            self._resize((self.size + count) * 2)

    @by_type
    def _update(self, items: Any) -> None:
        if isinstance(items, _SETS):
            self._merge(items)
            return
        if type(items) is dict:
            self._expect(len(items))
        for item in items:
            self._include(item)

    @apart
    def _merge(self, other: Any) -> None:
        if not other or other is self:
            return
        self._expect(other.size)
        other._need_table()
        fresh, items, marks = not self.filled, other.items, other.marks
        tick(other.mask)
        if fresh and self.mask == other.mask and other.filled == other.size:
            for cell in indices(plus(self.mask, 1)):
                put(self.items, cell, get(items, cell))
            copy_bytes(self.marks, marks, 8 * (self.mask + 1))
            self.size = self.filled = other.size
            return
        for cell in _taken(marks, other.mask):
            if fresh:
                self._place(get(items, cell), peek(marks, cell))
            else:
                self._add(get(items, cell), peek(marks, cell))

    def _discard(self, item: Any) -> bool:
        cell = self._find(item, _mark(item))
        if cell >= 0:
            changing(self)
            poke(self.marks, cell, _GONE)
            self.size -= 1
        return bool(cell >= 0)

    def _copy(self) -> Any:
        made = type(self)()
        made._merge(self)
        return made

    def union(self, *others: Any) -> Any:
        made = self._copy()
        for other in others:
            if not (isinstance(other, _SETS) and other is self):  # type: ignore[comparison-overlap]
                made._update(other)
        return made

    @by_type
    def _intersection(self, other: Any) -> Any:
        if isinstance(other, _SETS) and other is self:
            return self._copy()
        made = type(self)()
        if isinstance(other, _SETS) and len(other) > len(self):
            made._update(item for item in self if item in other)
        else:
            made._update(item for item in other if item in self)
        return made

    def intersection(self, *others: Any) -> Any:
        made = self if others else self._copy()
        for other in others:
            made = made._intersection(other)
        return made

    @by_type
    def _subtract(self, other: Any) -> None:
        changing(self)
        if isinstance(other, _SETS) and other is self:
            self._clear(_SMALLEST)
            return
        self._need_table()
        for item in _unordered(other):
            self._discard(item)
        if self.filled - self.size > self.mask // 4:
            self._tidy()

    @by_type
    def _difference(self, other: Any) -> Any:
        if (isinstance(other, _SETS) or type(other) is dict) and len(self) >> 2 <= len(other):
            return type(self)(item for item in self if item not in other)
        (made := self._copy())._subtract(other)
        return made

    def difference(self, first: Any = (), *others: Any) -> Any:
        made = self._difference(first)
        for other in others:
            made._subtract(other)
        return made

    def _toggle(self, other: Any) -> None:
        for item in other:
            if not self._discard(item):
                self._add(item, _mark(item))

    def symmetric_difference(self, other: Any) -> Any:
        (made := type(self)())._update(other)
        made._toggle(self)
        return made

    def isdisjoint(self, other: Any) -> bool:
        return not any(item in self for item in _unordered(other))

    def issuperset(self, other: Any) -> bool:
        return all(item in self for item in _unordered(other))

    @by_type
    def issubset(self, other: Any) -> bool:
        other = other if isinstance(other, _SETS) else set(other)
        return len(self) <= len(other) and all(item in other for item in self._in_any_order())

    __or__, __and__, __sub__, __xor__ = map(_of_sets, [union, _intersection, _difference, symmetric_difference])
    __le__, __ge__ = map(_of_sets, [issubset, issuperset])
    __eq__ = _of_sets(lambda self, other: len(self) == len(other) and self <= other)
    __lt__ = _of_sets(lambda self, other: len(self) < len(other) and self <= other)
    __gt__ = _of_sets(lambda self, other: len(self) > len(other) and self >= other)


@replaces(set)
@stands_for(set)
class Set(_AnySet):
    __hash__ = None  # type: ignore[assignment]
    copy = _AnySet._copy

    def add(self, item: Any) -> None:
        self._include(item)

    def discard(self, item: Any) -> None:
        self._discard(item)

    def remove(self, item: Any) -> None:
        if not self._discard(item):
            raise KeyError

    def pop(self) -> Any:
        if not self.size:
            raise KeyError
        changing(self)
        self._need_table()
        cell = self.finger & self.mask
        while not peek(self.marks, cell) & ~_GONE:
            cell = (cell + 1) & self.mask
        poke(self.marks, cell, _GONE)
        self.size, self.finger = self.size - 1, cell + 1
        return get(self.items, cell)

    def clear(self) -> None:
        changing(self)
        self._clear(_SMALLEST)

    def update(self, *others: Any) -> None:
        for other in others:
            self._update(other)

    def difference_update(self, *others: Any) -> None:
        for other in others:
            self._subtract(other)

    def intersection_update(self, *others: Any) -> None:
        changing(self)
        new = self.intersection(*others)
        self.items, self.marks, self.mask, self.size, self.filled = new.items, new.marks, new.mask, new.size, new.filled
        self.index = 0

    @by_type
    def symmetric_difference_update(self, other: Any) -> None:
        if isinstance(other, _SETS) and other is self:
            self.clear()
        else:
            self._toggle(other if isinstance(other, _SETS) or type(other) is dict else set(other))

    __ior__, __iand__, __isub__, __ixor__ = map(
        _in_place, [update, intersection_update, difference_update, symmetric_difference_update]
    )


def _shuffled(code: int) -> Any:
    return unchecked("mul", code ^ 89869747 ^ unchecked("shl", code, 16), 3644798167)


@stands_for(frozenset)
class FrozenSet(_AnySet):
    def copy(self) -> Any:
        return self

    @apart
    def __hash__(self) -> Any:
        code = unchecked("mul", self.size + 1, 1927868237)
        for cell in self._cells():
            code ^= _shuffled(plus(peek(self.marks, cell), -1))
        code ^= unchecked("lshr", code, 11) ^ unchecked("lshr", code, 25)
        code = plus(unchecked("mul", code, 69069), 907133923)
        return 590923713 if code == -1 else code


@replaces(frozenset)
@by_type
def new_frozenset(items: Any = ()) -> Any:
    return items if isinstance(items, FrozenSet) else FrozenSet(items)


@hook
@by_type
def length_of_result(operation: Any, a: Any, b: Any) -> Any:
    """Returns `len(a & b)`, or the same for `|`, `-` or `^`. For two sets it only counts their common items."""
    if not (isinstance(a, _AnySet) and isinstance(b, _AnySet)):
        return len(operation(a, b))
    # Looking into a run builds its index, so one that has none yet is read from end to end, unless it is far longer.
    reads_a = a.size * (8 if a.marks | a.index else 1) < b.size * (8 if b.marks | b.index else 1)
    common = _count_in(a, b) if reads_a else _count_in(b, a)
    if operation is operator.and_ or operation is operator.sub:
        return common if operation is operator.and_ else a.size - common
    return a.size + b.size - (common if operation is operator.or_ else 2 * common)


@apart
def _count_in(items: Any, other: Any) -> int:
    count = 0
    for item in items._in_any_order():
        count = plus(count, item in other)
    return count


@replaces(Laid.lift)
def _with_cells(kind: Any, value: Any) -> Any:
    (cells, items), made, at = value, Set() if kind.python is set else FrozenSet(), 0
    made._clear(len(cells))
    for cell, state in enumerate(cells):
        if state == Laid.TAKEN:
            put(made.items, cell, items[at])
            poke(made.marks, cell, _mark(items[at]))
            at += 1
        elif state:
            poke(made.marks, cell, _GONE)
        made.filled += state != 0
    made.size = at
    return made
