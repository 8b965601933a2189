"""Reading columns in place, and appending to them. `model/lanes.py` has the layout."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.copies import require_tree
from pregel_dataflow.compiler.library.iterators import positions
from pregel_dataflow.compiler.library.machine import (
    c_call,
    copy_bytes,
    give_up,
    peek_input,
    peek_small,
    poke,
    raise_flag,
    refuse,
    set_word,
    slot,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import indices, plus, use_huge_pages
from pregel_dataflow.compiler.library.reflection import each, observe
from pregel_dataflow.compiler.library.sequences import List, Sequence
from pregel_dataflow.compiler.library.text import Bytes, Opaque, Str, forget_length
from pregel_dataflow.compiler.registry import Plain, apart, by_type, common, hook, replaces, seldom, stands_for
from pregel_dataflow.model.containers import DictOf, ListOf


class Source(Plain):
    """A column that is read in place. The frame holds the address of each of its lanes, from position `at` on."""

    at: int

    def after(self, count: int) -> Any:
        return Source(self.at + count)

    def has(self, row: int) -> Any:
        return not word(self.at) or self.number(row, bool)

    def number(self, row: int, python: Any) -> Any:
        return peek_small(word(self.at), row, 8) != 0 if python is bool else peek_input(word(self.at), row, python)

    def text(self, row: int, python: Any) -> Any:
        low, high = self.number(row, int), self.number(plus(row, 1), int)
        forget_length()
        cls = Str if python is str else Bytes if python is bytes else Opaque
        return cls(plus(word(self.at + 1), low), unchecked("sub", high, low))

    def items(self, kind: Any, row: int) -> Any:
        return _read_all(kind, self.after(1), self.number(row, int), self.number(plus(row, 1), int))


def _read_all(kind: Any, source: Any, low: int, high: int) -> Any:
    made = List(high - low)
    for row in indices(high, low):
        made.push(kind.read(source, row))
    return made


@replaces(ListOf.read)
def _read_collection(kind: Any, source: Any, row: int) -> Any:
    items = kind.read_items(source, row)
    if not kind.is_set or not isinstance(items, List):
        return items if kind.container is list else kind.container(items)
    (made := kind.container(())).take_over(items)
    return made


@replaces(DictOf.read)
def _read_dict(kind: Any, source: Any, row: int) -> Any:
    made, low, high = kind._of(()), source.number(row, int), source.number(plus(row, 1), int)
    if high > low:
        made.rebuild(high - low)
    for at in indices(high, low):
        key, value = kind._item.read(source.after(1), at)
        made[key] = value
    return made


def source_of(name: Any, kind: Any) -> Any:
    return Source(slot(("source", name), kind.width))


def read(name: Any, kind: Any, row: int) -> Any:
    return kind.read(source_of(name, kind), row) if kind.flat else _read_apart(kind, source_of(name, kind), row)


@apart
def _read_apart(kind: Any, source: Any, row: int) -> Any:
    return kind.read(source, row)


@hook
def read_constant(kind: Any, at: int) -> Any:
    return kind.read(Source(at), 0)


class Sink(Plain):
    """A column that is appended to. The frame holds the words that describe each lane, from position `at` on."""

    at: int

    def after(self, count: int) -> Any:
        return Sink(self.at + count * f.LANE_SIZE)

    @property
    def used(self) -> Any:
        return word(self.at + f.USED)

    @common
    def room(self, size: int) -> Any:
        """Makes room for `size` more bytes, and returns their address. It does not mark them as used."""
        if plus(self.used, size) > word(self.at + f.CAPACITY):
            _grow(self.at, plus(self.used, size))
        return plus(word(self.at + f.ADDRESS), self.used)

    @common
    def reserve(self, size: int) -> Any:
        address = self.room(size)
        set_word(self.at + f.USED, plus(self.used, size))
        return address

    @common
    def put_int(self, value: int) -> None:
        poke(self.reserve(8), 0, value)

    put_number = put_int

    @common
    def put_text(self, value: Any) -> None:
        self.put_int(value.size)
        copy_bytes(self.after(1).reserve(value.size), value.address, value.size)

    @by_type
    def put_pickled(self, value: Any) -> None:
        if value is not None and not isinstance(value, Opaque):
            refuse("storing this {} does not compile; store numbers, strings, containers or dataclasses", value)
        self.put_text("" if value is None else value)

    def observe(self, place: int, value: Any) -> Any:
        if isinstance(value, View):
            value._change()
        require_tree(value)
        return observe(place, value)

    @apart
    def repeat(self, start: int, times: int) -> None:
        """Appends `times` more copies of this lane's bytes from offset `start` on."""
        size = self.used - start
        target = self.reserve(size * times)
        for at in indices(times if size else 0):
            copy_bytes(target + at * size, word(self.at + f.ADDRESS) + start, size)


@seldom
def _grow(lane: int, needed: int) -> None:
    if account := word(lane + f.ACCOUNT):
        set_word(account, word(account) + needed - word(lane + f.COUNTED))
        set_word(lane + f.COUNTED, needed)
        if word(f.LOGGED) > word(f.BUDGET):
            give_up()
    capacity = 2 * needed + 256 if word(lane + f.USED) else max(needed + 256, word(lane + f.EXPECTED))
    address = c_call("realloc", int, word(lane + f.ADDRESS), capacity)
    if not address:
        give_up("memory ran out")
    use_huge_pages(address, capacity)
    set_word(lane + f.ADDRESS, address)
    set_word(lane + f.CAPACITY, capacity)


def sink_of(name: Any, kind: Any) -> Any:
    return Sink(slot(("sink", name), kind.width * f.LANE_SIZE))


def write(name: Any, kind: Any, value: Any, times: Any = None) -> None:
    sink = sink_of(name, kind)
    lanes = () if times is None else each(lambda at: (sink.after(at), sink.after(at).used), positions(kind.width))
    kind.write(sink, value) if kind.flat else _write_apart(kind, sink, value)
    if lanes and times > 1:
        each(lambda pair: pair[0].repeat(pair[1], times - 1), lanes)


@apart
def _write_apart(kind: Any, sink: Any, value: Any) -> None:
    kind.write(sink, value)


@stands_for(list)
class View(Sequence, Plain):
    """A read-only list that is never built. Any other use raises the subclass's `flag`, to ask for a real list."""

    first: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __getattr__(self, name: str) -> Any:
        raise_flag(self.flag)
        give_up()

    def _change(self, *arguments: Any) -> Any:
        return self.made

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _is = _change
    __hash__ = None  # type: ignore[assignment]
