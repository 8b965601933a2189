"""The stand-in for `collections.deque`."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.library.machine import changing, get, give_up, put
from pregel_dataflow.compiler.library.memory import indices, more_slots, new_slots, plus
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.positions import position
from pregel_dataflow.compiler.library.sequences import Sequence
from pregel_dataflow.compiler.registry import apart, replaces, stands_for


@stands_for(collections.deque)
class Deque(Sequence):
    """A ring buffer whose capacity is a power of two."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError
        self.items, self.first, self.size, self.mask, self.turns = new_slots(4), 0, 0, 3, 0
        self.maxlen = None if maxlen is None else index(maxlen)
        for item in iterable:
            self.append(item)

    def __len__(self) -> int:
        return self.size

    def _at(self, at: int) -> Any:
        return get(self.items, plus(self.first, at) & self.mask)

    def _like(self, items: Any) -> Any:
        return Deque(items, self.maxlen)

    def __iter__(self) -> Iterator[Any]:
        turns = self.turns
        for item in Sequence.__iter__(self):
            yield item
            if turns != self.turns:
                give_up()

    def __getitem__(self, key: Any) -> Any:
        return self._at(position(key, self.size))

    def __setitem__(self, key: Any, item: Any) -> None:
        changing(self)
        put(self.items, (self.first + position(key, self.size)) & self.mask, item)

    def _resize(self, by: int) -> None:
        changing(self)
        if self.size + by > self.mask + 1:
            self._grow()
        self.size, self.turns = self.size + by, self.turns + 1

    @apart
    def _grow(self) -> None:
        items = more_slots(self.items, 0, 2 * self.size)
        for at in indices(self.size):
            put(items, at, self._at(at))
        self.items, self.first, self.mask = items, 0, 2 * self.size - 1

    def _is_over(self) -> bool:
        limit = self.maxlen
        return limit is not None and self.size > limit

    def append(self, item: Any) -> None:
        self._resize(1)
        self[-1] = item
        if self._is_over():
            self.popleft()

    def appendleft(self, item: Any) -> None:
        self._resize(1)
        self.first = (self.first - 1) & self.mask
        self[0] = item
        if self._is_over():
            self.pop()

    def pop(self) -> Any:
        item = self[-1]
        self._resize(-1)
        return item

    def popleft(self) -> Any:
        item = self[0]
        self._resize(-1)
        self.first = (self.first + 1) & self.mask
        return item

    def extend(self, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def extendleft(self, items: Any) -> None:
        for item in list(items):
            self.appendleft(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def clear(self) -> None:
        self._resize(-self.size)

    def copy(self) -> Any:
        return Deque(self, self.maxlen)

    def rotate(self, steps: Any = 1) -> None:
        for _ in indices(index(steps) % self.size if self.size else 0):
            self.appendleft(self.pop())

    def remove(self, item: Any) -> None:
        for at in indices(self.size - 1, self.index(item)):
            self[at] = self._at(at + 1)
        self.pop()


replaces(collections.deque)(Deque)
