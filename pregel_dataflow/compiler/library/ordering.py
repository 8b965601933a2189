"""Comparing items: sorting, extremes, heaps and bisection."""

from __future__ import annotations

import bisect
import dataclasses
import heapq
import operator
import statistics
from typing import Any

from pregel_dataflow.compiler.library.machine import get, give_up, put, refuse
from pregel_dataflow.compiler.library.memory import indices, more_slots, plus, tick
from pregel_dataflow.compiler.library.numbers import REAL, index
from pregel_dataflow.compiler.library.reflection import fields_of, has_method, is_object, unset
from pregel_dataflow.compiler.registry import Plain, apart, by_type, folded, replaces

_SHORT_RUN = 12
_WITH_NANS = *REAL, complex
ABSENT: Any = NotImplemented
"""The default for an omitted argument, where None is a valid argument."""


@by_type
def same_item(a: Any, b: Any) -> bool:
    """Compares as containers do, by identity or equality. It gives up on two NaNs, whose identity it cannot know."""
    if isinstance(a, _WITH_NANS) and isinstance(b, _WITH_NANS) and a != a and b != b:
        give_up("a container compares two NaNs, which Python tells apart by identity")
    if has_method(a, "reshape") and has_method(b, "reshape"):
        give_up("a container compares two arrays")
    return (is_object(a) and a is b) or bool(a == b)


@folded
def _orders_by_fields(cls: Any) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.order  # type: ignore[union-attr]


@by_type
def _require_total_order(key: Any) -> None:
    """Rejects NaNs and sets as sort keys. Their order would depend on which pairs the sort happens to compare."""
    if isinstance(key, REAL) and key != key:
        give_up("a NaN is sorted")
    elif isinstance(key, (set, frozenset)):
        refuse("sorting sets does not compile, as they are only partly ordered; give a key")
    elif isinstance(key, (tuple, list)):
        for part in key:
            _require_total_order(part)
    elif _orders_by_fields(type(key)):
        _require_total_order(fields_of(key, "compare"))


class _Ranked(Plain):
    rank: Any
    item: Any

    def __lt__(self, other: Any) -> Any:
        return self.rank < other.rank


def sort(items: Any, key: Any, reverse: Any) -> None:
    ranked = items if key is None else [_Ranked(key(item), item) for item in items]
    if len(ranked) > 1:
        for each in ranked:
            _require_total_order(each if key is None else each.rank)
        if reverse:
            ranked.reverse()
        _merge_sort(ranked.items, len(ranked))  # type: ignore[union-attr]
        if reverse:
            ranked.reverse()
        if key is not None:
            for at in indices(len(ranked)):
                items[at] = ranked[at].item


@apart
def _merge_sort(items: Any, count: int) -> None:
    tick(count)
    low = 0
    for at in indices(count, 1):
        low = at if at - low == _SHORT_RUN else low
        item, hole = get(items, at), at
        while hole > low and item < get(items, plus(hole, -1)):
            put(items, hole, get(items, plus(hole, -1)))
            hole = plus(hole, -1)
        put(items, hole, item)
    run, spare = _SHORT_RUN, more_slots(items, 0, count if count > _SHORT_RUN else 0)
    while run < count:
        low = 0
        while low + run < count:
            left, right, high = 0, low + run, low + 2 * run if low + 2 * run < count else count
            if not get(items, right) < get(items, right - 1):  # the two runs are in order already
                low = high
                continue
            for at in indices(run):
                put(spare, at, get(items, plus(low, at)))
            while left < run:
                if right < high and get(items, right) < get(spare, left):
                    put(items, low, get(items, right))
                    right = plus(right, 1)
                else:
                    put(items, low, get(spare, left))
                    left = plus(left, 1)
                low = plus(low, 1)
            low = high
        run *= 2


@by_type
def _items_to_sort(items: Any) -> Any:
    return items.as_list() if isinstance(items, (set, frozenset)) else list(items)  # type: ignore[union-attr]


@replaces(sorted)
def sorted_list(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    made = _items_to_sort(iterable) if key is None else list(iterable)
    sort(made, key, reverse)
    return made


def _extreme(beats: Any, given: Any, key: Any, default: Any) -> Any:
    found, best, top = False, unset(), unset()
    for item in given[0] if len(given) == 1 else given:
        rank = item if key is None else key(item)
        if not found or beats(rank, top):
            found, best, top = True, item, rank
    if found:
        return best
    if default is ABSENT:
        raise ValueError
    return default


@replaces(min)
def smallest(*given: Any, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.lt, given, key, default)


@replaces(max)
def largest(*given: Any, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.gt, given, key, default)


def _first_sorted(n: int, iterable: Any, key: Any, reverse: bool) -> Any:
    """Returns the first `n` items in sorted order. It keeps only those that beat the `n`-th best of the last sort."""
    best: Any = []
    is_cut = False
    if n > 0:
        for item in _items_to_sort(iterable) if key is None else iterable:
            ranked = _Ranked(item, None) if key is None else _Ranked(key(item), item)
            _require_total_order(ranked.rank)
            if not is_cut or (best[n - 1] < ranked if reverse else ranked < best[n - 1]):
                best.append(ranked)
                if len(best) // 2 - _SHORT_RUN >= n:
                    _keep_first(best, n, reverse)
                    is_cut = True
        _keep_first(best, n, reverse)
    return [each.rank if key is None else each.item for each in best]


@apart
def _keep_first(best: Any, n: int, reverse: bool) -> None:
    sort(best, None, reverse)
    for at in indices(min(n, len(best) - 1) if n > 1 else 0):
        a, b = best[at], best[at + 1]
        if not (a < b or b < a or same_item(a.rank, b.rank)):
            give_up("heapq ranks two unequal items alike, so their order depends on its heap")
    while len(best) > n:
        best.pop()


@replaces(heapq.nsmallest)
def nsmallest(n: int, iterable: Any, key: Any = None) -> Any:
    return _first_sorted(index(n), iterable, key, False)


@replaces(heapq.nlargest)
def nlargest(n: int, iterable: Any, key: Any = None) -> Any:
    return _first_sorted(index(n), iterable, key, True)


@apart
def _rise(heap: Any, top: int, at: int) -> None:
    item = heap[at]
    while at > top and item < heap[(at - 1) >> 1]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item


@apart
def _sink(heap: Any, top: int) -> None:
    """Sifts an item down to a leaf and then back up, as CPython does, so that the list ends in the same order."""
    item, at = heap[top], top
    while (child := 2 * at + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[at], at = heap[child], child
    heap[at] = item
    _rise(heap, top, at)


@replaces(heapq.heappush)
def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


@replaces(heapq.heapreplace)
def heapreplace(heap: Any, item: Any) -> Any:
    first, heap[0] = heap[0], item
    _sink(heap, 0)
    return first


@replaces(heapq.heappop)
def heappop(heap: Any) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


@replaces(heapq.heappushpop)
def heappushpop(heap: Any, item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


@replaces(heapq.heapify)
def heapify(heap: Any) -> None:
    for at in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, at)


@replaces(heapq.merge)
def merge(*iterables: Any, key: Any = None, reverse: Any = False) -> Any:
    runs = [list(items) for items in iterables]
    for run in runs:
        if sorted(run, key=key, reverse=reverse) != run:
            give_up("an input of heapq.merge is not sorted")
    yield from sorted((item for run in runs for item in run), key=key, reverse=reverse)


def _bisect(goes_left: Any, items: Any, low: int, high: Any, key: Any) -> Any:
    if low < 0:
        raise ValueError
    low, high = index(low), len(items) if high is None or high == -1 else index(high)
    while low < high:
        middle = (low + high) >> 1
        if goes_left(items[middle] if key is None else key(items[middle])):
            high = middle
        else:
            low = middle + 1
    return low


@replaces(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(lambda item: not item < x, a, lo, hi, key)


@replaces(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(lambda item: x < item, a, lo, hi, key)


@replaces(bisect.insort_left)
def insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


@replaces(bisect.insort_right)
def insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)


@replaces(statistics.median)
def median(data: Any) -> Any:
    ordered = sorted(data)
    if not ordered:
        give_up()
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2
