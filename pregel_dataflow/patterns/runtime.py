"""What the program of a pattern calls. All of it is compiled with that program."""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Iterator, Sequence
from typing import Any

_PROBES_LIKE_A_SEARCH = 32
_FLAGS_FOR_A_KEY = 16


@functools.cache
def view_class(names: tuple[str, ...]) -> type:
    """Returns the class by which a condition sees a vertex or an edge with these attributes.

    It is a tuple, so that machine code allocates nothing for it. The first item is the identity, and the attributes
    follow. They are properties, since not every column's name can be that of a field.
    """

    def reader(at: int) -> property:
        return property(lambda self: self[at])

    members: dict[str, Any] = {name: reader(at) for at, name in enumerate(names, 1) if not name.startswith("__")}
    members |= {"__slots__": (), "__eq__": _is_same, "__ne__": _is_other, "__hash__": _refuse_hash}
    members |= dict.fromkeys(("__lt__", "__le__", "__gt__", "__ge__"), _refuse_order)
    return type("Element", (namedtuple("Element", [f"item{at}_" for at in range(len(names) + 1)]),), members)


def _is_same(one: Any, other: Any) -> bool:
    if not isinstance(other, tuple):
        raise TypeError("a vertex or an edge can be compared only with another. Compare its id, as in a.id == 5")
    return bool(one[0] == other[0])


def _is_other(one: Any, other: Any) -> bool:
    return not _is_same(one, other)


def _refuse_hash(one: Any) -> int:
    """A set of ids would otherwise seem to lack every vertex."""
    raise TypeError("a vertex or an edge cannot be in a set or a dict. Use its id, as in a.id in watched")


def _refuse_order(one: Any, other: Any) -> bool:
    raise TypeError("vertices and edges have no order. Compare their ids or properties, as in a.id < b.id")


def edges_to(edges: Sequence[Any], target: Any) -> range:
    """Returns the positions of a vertex's edges to and from one neighbour. There must be some."""
    first = end = _first_at(edges, target, False)
    while end < len(edges) and edges[end]._ghost == edges[first]._ghost:
        end += 1
    return range(first, end)


def rank_of(edges: Sequence[Any], at: int) -> int:
    """Counts the edges with the same source and target before this one. Both its ends get the same number."""
    if at == 0 or edges[at - 1]._ghost != edges[at]._ghost:
        return 0
    return at - _first_at(edges, edges[at].target, edges[at].incoming)


def _first_at(edges: Sequence[Any], target: Any, incoming: bool) -> int:
    """Bisects a vertex's edges. They are in order of their other ends, and for each the out-edges are first."""
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) // 2
        edge = edges[middle]
        if edge.target < target or (incoming and not edge.incoming and edge.target == target):
            low = middle + 1
        else:
            high = middle
    return low


def sieve_of(table: dict[Any, Any]) -> list[bool]:
    """Returns a flag for each short hash, which is set if a key of the table has it.

    Few are set, so the processor foresees that a test fails. That makes it several times cheaper than a lookup.
    """
    sieve = [False] * (1 << (_FLAGS_FOR_A_KEY * len(table)).bit_length())
    for key in table:
        sieve[hash(key) & len(sieve) - 1] = True
    return sieve


def worth_probing(rows: Sequence[Any], table: dict[Any, Any], sieve: list[bool]) -> Iterator[int]:
    """Yields the positions of all rows whose key is in the table, and of a few more. The rows are sorted by that key.

    A long list is searched for each key of a small table. So an intersection costs about the length of its shorter
    side, and a hub's list does not slow down its many neighbours.
    """
    if len(rows) <= _PROBES_LIKE_A_SEARCH * len(table):
        mask = len(sieve) - 1
        for at, row in enumerate(rows):
            if sieve[hash(key_of(row)) & mask]:
                yield at
        return
    for key in table:
        low, high = 0, len(rows)
        while low < high:
            middle = (low + high) // 2
            if key_of(rows[middle]) < key:
                low = middle + 1
            else:
                high = middle
        while low < len(rows) and key_of(rows[low]) == key:
            yield low
            low += 1


def key_of(row: Any) -> Any:
    return row[1]


def extended(rows: list[Any], more: list[Any]) -> list[Any]:
    rows.extend(more)
    return rows
