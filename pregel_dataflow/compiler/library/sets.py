"""Sets. A program can see the order of a set, so these put each item in the cell where CPython puts it.

That takes the same hashes, probes and sizes, and for each operation the same order of steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.laid import Laid
from pregel_dataflow.compiler.library.machine import (
    changing,
    get,
    give_up,
    peek,
    poke,
    put,
    slots_at,
    unchecked,
)
from pregel_dataflow.compiler.library.memory import cleared, indices, more_slots, plus, tick
from pregel_dataflow.compiler.library.ordering import same_item
from pregel_dataflow.compiler.registry import apart, by_type, replaces, stands_for

_EMPTY, _GONE = 0, -(2**63)
"""The marks of cells without an item. Another cell's mark is its item's hash plus 1."""
_SMALLEST, _NEIGHBOURS = 8, 9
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


def _of_sets(method: Any) -> Any:
    return lambda self, other: method(self, other) if isinstance(other, _SETS) else NotImplemented


def _in_place(method: Any) -> Any:
    def apply(self: Any, other: Any) -> Any:
        method(self, other)
        return self

    return _of_sets(apply)


class _AnySet:
    def __init__(self, items: Any = ()) -> None:
        self.items = slots_at(0)
        self.size = self.finger = 0
        self._clear(_SMALLEST)
        self._update(items)

    def _clear(self, cells: int) -> None:
        self.items, self.marks, self.mask = more_slots(self.items, 0, cells), cleared(8 * cells), cells - 1
        self.size = self.filled = 0

    def __len__(self) -> int:
        return self.size

    def _cells(self) -> Iterator[int]:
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
        return self._find(item, _mark(item)) >= 0

    @apart
    def _add(self, item: Any, mark: int) -> None:
        if (cell := ~self._find(item, mark)) >= 0:
            changing(self)
            was_empty = peek(self.marks, cell) == _EMPTY
            put(self.items, cell, item)
            poke(self.marks, cell, mark)
            self.size, self.filled = plus(self.size, 1), plus(self.filled, was_empty)
            if was_empty and self.filled * 5 >= self.mask * 3:
                self._tidy()

    def _tidy(self) -> None:
        self._resize(self.size * (2 if self.size > 50000 else 4))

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
        for cell in indices(mask + 1):
            if peek(marks, cell) & ~_GONE:
                self._place(get(items, cell), peek(marks, cell))

    def _expect(self, count: int) -> None:
        changing(self)
        if (self.filled + count) * 5 >= self.mask * 3:
            self._resize((self.size + count) * 2)

    @by_type
    def _update(self, items: Any) -> None:
        if isinstance(items, _SETS):
            self._merge(items)
            return
        if type(items) is dict:
            self._expect(len(items))
        for item in items:
            self._add(item, _mark(item))

    @apart
    def _merge(self, other: Any) -> None:
        if not other or other is self:
            return
        self._expect(other.size)
        fresh, same_cells = not self.filled, self.mask == other.mask and other.filled == other.size
        for cell in other._cells():
            item, mark = get(other.items, cell), peek(other.marks, cell)
            if not fresh:
                self._add(item, mark)
            elif same_cells:
                put(self.items, cell, item)
                poke(self.marks, cell, mark)
                self.size = self.filled = plus(self.size, 1)
            else:
                self._place(item, mark)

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
        for item in other:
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
        return not any(item in self for item in other)

    def issuperset(self, other: Any) -> bool:
        return all(item in self for item in other)

    @by_type
    def issubset(self, other: Any) -> bool:
        other = other if isinstance(other, _SETS) else set(other)
        return len(self) <= len(other) and all(item in other for item in self)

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
        self._add(item, _mark(item))

    def discard(self, item: Any) -> None:
        self._discard(item)

    def remove(self, item: Any) -> None:
        if not self._discard(item):
            raise KeyError

    def pop(self) -> Any:
        if not self.size:
            raise KeyError
        changing(self)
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
