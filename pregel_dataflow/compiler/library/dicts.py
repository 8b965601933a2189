"""`dict`, its views, `defaultdict` and `OrderedDict`. All keep the order of insertion."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.compiler import Compiler
from pregel_dataflow.compiler.library.machine import changing, get, give_up, peek, poke, put, slots_at, unchecked
from pregel_dataflow.compiler.library.memory import allocate, cleared, indices, more_slots, plus, tick
from pregel_dataflow.compiler.library.ordering import ABSENT, same_item
from pregel_dataflow.compiler.library.reflection import is_code
from pregel_dataflow.compiler.library.sequences import search
from pregel_dataflow.compiler.registry import (
    Plain,
    apart,
    by_type,
    intrinsic_on_unions,
    replaces,
    stands_for,
)
from pregel_dataflow.compiler.types import Value, static, struct

_GONE = -1
"""Replaces the hash of an entry that was removed. No object has this hash."""
_SPREAD = 0x9E3779B97F4A7C15 - 2**64


@by_type
def _code_of(key: Any) -> Any:
    """Returns a key's hash. Classes, functions and patterns get 0: they have no compiled hash, and are rare keys."""
    return 0 if is_code(key) else hash(key)


@stands_for(dict)
class Dict:
    """A hash table whose entries are stored in order of insertion, with `room` for that many.

    `table` is the index, with 2 * `room` cells. Each is 0, or an entry's position plus 1.
    """

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, items: Any = ()) -> None:
        self._start()
        Dict.update(self, items)

    def _start(self) -> None:
        self.key_slots, self.value_slots = slots_at(0), slots_at(0)
        self.hashes = self.table = self.size = self.filled = self.room = 0

    def __len__(self) -> int:
        return self.size

    def _first_cell(self, code: int) -> Any:
        return unchecked("lshr", unchecked("mul", code, _SPREAD), 32) & plus(plus(self.room, self.room), -1)

    def _next_cell(self, cell: int) -> Any:
        return plus(cell, 1) & plus(plus(self.room, self.room), -1)

    @apart
    def _find(self, key: Any) -> Any:
        """Returns the position of the key's entry, or -1 if it is absent, and the key's hash."""
        code = _code_of(key)
        if self.size:
            cell = self._first_cell(code)
            while (at := plus(peek(self.table, cell), -1)) >= 0:
                if peek(self.hashes, at) == code and same_item(get(self.key_slots, at), key):
                    return at, code
                cell = self._next_cell(cell)
        return -1, code

    def _enter(self, code: int) -> None:
        cell = self._first_cell(code)
        while peek(self.table, cell):
            cell = self._next_cell(cell)
        poke(self.hashes, self.filled, code)
        self.filled = plus(self.filled, 1)
        poke(self.table, cell, self.filled)

    @apart
    def rebuild(self, least: int) -> None:
        """Makes room for at least this many entries, and drops those that were removed."""
        keys, values, hashes, filled = self.key_slots, self.value_slots, self.hashes, self.filled
        room = 8
        while room < least:
            room *= 2
        self.key_slots, self.value_slots = more_slots(keys, 0, room), more_slots(values, 0, room)
        self.hashes, self.table, self.room, self.filled = allocate(8 * room), cleared(16 * room), room, 0
        for at in indices(filled):
            if peek(hashes, at) != _GONE:
                put(self.key_slots, self.filled, get(keys, at))
                put(self.value_slots, self.filled, get(values, at))
                self._enter(peek(hashes, at))

    @apart
    def __setitem__(self, key: Any, value: Any) -> None:
        changing(self)
        at, code = self._find(key)
        if at < 0:
            if self.filled == self.room:
                self.rebuild(self.size * (4 if self.size < 4096 else 2))
            at, self.size = self.filled, plus(self.size, 1)
            put(self.key_slots, at, key)
            self._enter(code)
        put(self.value_slots, at, value)

    def __getitem__(self, key: Any) -> Any:
        at = self._find(key)[0]
        return get(self.value_slots, at) if at >= 0 else self.__missing__(key)

    def __missing__(self, key: Any) -> Any:
        raise KeyError

    def __contains__(self, key: Any) -> Any:
        return self._find(key)[0] >= 0

    def get(self, key: Any, default: Any = None) -> Any:
        at = self._find(key)[0]
        return get(self.value_slots, at) if at >= 0 else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        at = self._find(key)[0]
        if at >= 0:
            return get(self.value_slots, at)
        self[key] = default
        return default

    def _remove(self, at: int) -> Any:
        changing(self)
        poke(self.hashes, at, _GONE)
        self.size -= 1
        return get(self.value_slots, at)

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        at = self._find(key)[0]
        if at >= 0:
            return self._remove(at)
        if default is ABSENT:
            raise KeyError
        return default

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def popitem(self) -> Any:
        for at in self._positions(backwards=True):
            return get(self.key_slots, at), self._remove(at)
        raise KeyError

    def clear(self) -> None:
        changing(self)
        self.size = self.filled = self.room = 0

    def _positions(self, backwards: bool = False) -> Iterator[int]:
        size, filled = self.size, self.filled
        tick(filled)
        for step in indices(filled):
            at = filled - 1 - step if backwards else step
            if peek(self.hashes, at) != _GONE:
                yield at
                if self.size != size or self.filled != filled:
                    give_up("a dict changes while a loop reads it")

    def __iter__(self) -> Iterator[Any]:
        for at in self._positions():
            yield get(self.key_slots, at)

    def __reversed__(self) -> Any:
        return reversed(Keys(self))

    def keys(self) -> Any:
        return Keys(self)

    def values(self) -> Any:
        return Values(self)

    def items(self) -> Any:
        return Items(self)

    @by_type
    def update(self, other: Any = ()) -> None:
        for key, value in other.items() if isinstance(other, dict) else other:
            self[key] = value

    def _empty(self) -> Any:
        return type(self)()

    def copy(self) -> Any:
        made = self._empty()
        Dict.update(made, self)
        return made

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        if type(other) is not type(self) and type(self) is dict and not isinstance(other, collections.Counter):  # type: ignore[comparison-overlap]
            give_up("`|` joins two kinds of dict")
        made = dict(self) if isinstance(self, collections.Counter) else self.copy()
        made.update(other)
        return made

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(pair in other.items() for pair in self.items())


def with_keywords(function: Any) -> Any:
    """Wraps a dict's constructor or `update`, so that keyword arguments are added as entries after the others."""

    def call(c: Compiler, /, *given: Value, **named: Value) -> Value:
        result = c.call(static(function), given)
        if named:
            pairs = struct(tuple, [struct(tuple, [c.constant(name), value]) for name, value in named.items()])
            c.call_method(result if isinstance(function, type) else given[0], "update", c.call(static(Dict), [pairs]))
        return result

    return intrinsic_on_unions(call)


replaces(dict)(with_keywords(Dict))
Dict.update = with_keywords(Dict.update)  # type: ignore[method-assign]


@replaces(dict.fromkeys)
def fromkeys(keys: Any, value: Any = None) -> Any:
    return {key: value for key in keys}  # noqa: C420 - this is fromkeys


class _View(Plain):
    owner: Any
    _at = None

    def __len__(self) -> int:
        return len(self.owner)

    def __iter__(self) -> Iterator[Any]:
        for at in self.owner._positions():
            yield self._at(at)  # type: ignore[misc]

    def __reversed__(self) -> Iterator[Any]:
        for at in self.owner._positions(backwards=True):
            yield self._at(at)  # type: ignore[misc]


@stands_for(type({}.values()))
class Values(_View):
    def _at(self, at: int) -> Any:  # type: ignore[override]
        return get(self.owner.value_slots, at)

    __contains__ = search


@stands_for(type({}.items()))
class Items(_View):
    def _at(self, at: int) -> Any:  # type: ignore[override]
        return get(self.owner.key_slots, at), get(self.owner.value_slots, at)

    def __contains__(self, pair: Any) -> Any:
        if not isinstance(pair, tuple) or len(pair) != 2:
            return False
        at = self.owner._find(pair[0])[0]
        return at >= 0 and same_item(get(self.owner.value_slots, at), pair[1])


@stands_for(type({}.keys()))
class Keys(_View):
    """A dict's keys. Its set operators take the same steps as CPython's, since those decide the result's order."""

    def _at(self, at: int) -> Any:  # type: ignore[override]
        return get(self.owner.key_slots, at)

    def __contains__(self, key: Any) -> Any:
        return key in self.owner

    def _as_set(self) -> Any:
        return set(self.owner if type(self.owner) is dict else self)

    def __sub__(self, other: Any) -> Any:
        (made := self._as_set()).difference_update(other)
        return made

    def __rsub__(self, other: Any) -> Any:
        (made := set(other)).difference_update(self)
        return made

    def __or__(self, other: Any) -> Any:
        (made := self._as_set()).update(other)
        return made

    def __ror__(self, other: Any) -> Any:
        (made := set(other)).update(self)
        return made

    def __and__(self, other: Any) -> Any:
        if type(other) is set and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, Keys) and len(other) > len(self):
            return {key for key in self if key in other}
        return {key for key in other if key in self}

    __rand__ = __and__

    def isdisjoint(self, other: Any) -> bool:
        return not any(key in self for key in other)

    def __le__(self, other: Any) -> Any:
        return all(key in other for key in self) if isinstance(other, (set, frozenset, Keys)) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return all(key in self for key in other) if isinstance(other, (set, frozenset, Keys)) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        return (
            len(self) == len(other) and self <= other if isinstance(other, (set, frozenset, Keys)) else NotImplemented
        )


@replaces(collections.defaultdict)
@stands_for(collections.defaultdict)
class DefaultDict(Dict):
    def __init__(self, default_factory: Any = None, items: Any = ()) -> None:
        self.default_factory = default_factory
        Dict.__init__(self, items)

    def _empty(self) -> Any:
        return DefaultDict(self.default_factory)

    def __missing__(self, key: Any) -> Any:
        if (factory := self.default_factory) is None:
            raise KeyError
        self[key] = value = factory()
        return value


@replaces(collections.OrderedDict)
@stands_for(collections.OrderedDict)
class OrderedDict(Dict):
    def move_to_end(self, key: Any) -> None:
        at = self._find(key)[0]
        if at < 0:
            raise KeyError
        self[get(self.key_slots, at)] = self._remove(at)

    def popitem(self, last: Any = True) -> Any:
        for at in self._positions(backwards=bool(last)):
            return get(self.key_slots, at), self._remove(at)
        raise KeyError

    def __eq__(self, other: Any) -> Any:
        return (
            Dict.__eq__(self, other) and list(self) == list(other)
            if isinstance(other, OrderedDict)
            else Dict.__eq__(self, other)
        )
