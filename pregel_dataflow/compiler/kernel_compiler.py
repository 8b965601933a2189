"""Compiles loops over flat arrays: the engine's kernels, and users' loops from `array_loops.py`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.compiler import compilations, library, words  # noqa: F401 - the library registers itself
from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.compiler import Compiler, SourceLine, room_to_recurse, settle
from pregel_dataflow.compiler.library import machine
from pregel_dataflow.compiler.library.interpreter_lock import hold_lock
from pregel_dataflow.compiler.library.machine import give_up, peek_small, poke_small, set_word, slot, unchecked, word
from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.reflection import each
from pregel_dataflow.compiler.registry import Plain, replaces, seldom


def compile_kernel(function: Callable[..., int | None], kinds: Sequence[str | None]) -> Unit:
    compiler = _typed(function, [kind and COLUMNS[kind] for kind in kinds])
    assert not compiler.diagnostics, compiler.diagnostics
    return compiler.unit()


def typed_with_checks(function: Callable[..., None], arrays: Sequence[tuple[str, bool] | None]) -> Compiler:
    """Compiles a user's loop. `arrays` has each array's dtype and whether it is writable, and None for each int."""
    return _typed(function, [array and _checked_column(*array) for array in arrays])


def _typed(function: Callable[..., int | None], columns: Sequence[Any]) -> Compiler:
    """Compiles a loop. `columns` has the class through which it sees each array, and None for each int."""
    with compilations.lock, room_to_recurse():
        return settle(_enter, _Plan(function, tuple(enumerate(columns))), object(), SourceLine(__file__, 0))


@dataclass(frozen=True, eq=False)
class _Plan:
    function: Any
    arguments: tuple[tuple[int, Any], ...]


def _enter(plan: Any) -> None:
    def argument(pair: Any) -> Any:
        at = slot(pair[0], 2)
        return word(at) if pair[1] is None else pair[1](word(at), word(at + 1))

    set_word(slot("result", 1), plan.function(*each(argument, plan.arguments)) or 0)


class _Int64s(Plain):
    address: int
    size: int

    bits, signed = 64, False

    def __len__(self) -> int:
        return self.size

    def _checked(self, at: int) -> int:
        if not unchecked("ult", at, self.size):
            give_up()
        return at

    def __getitem__(self, at: int) -> Any:
        return self.item(self._checked(at))

    def item(self, at: int) -> Any:
        number, spare = peek_small(self.address, at, self.bits), 64 - self.bits
        return unchecked("ashr", unchecked("shl", number, spare), spare) if self.signed else number

    def __setitem__(self, at: int, number: int) -> None:
        poke_small(self.address, self._checked(at), self.bits, number)


class _Int32s(_Int64s):
    bits, signed = 32, True


class _Bytes(_Int64s):
    bits = 8


class _Floats(_Int64s):
    def item(self, at: int) -> Any:
        return machine.peek(self.address, at, float)

    def __setitem__(self, at: int, number: float) -> None:
        machine.poke(self.address, self._checked(at), number)


COLUMNS: dict[str, Any] = {
    "float64": _Floats,
    "int64": _Int64s,
    "uint64": _Int64s,
    "int32": _Int32s,
    "uint8": _Bytes,
}


class _Checked(Plain):
    """An array that gives up wherever a `memoryview` raises, and on a negative position."""

    _items: Any

    _is_writable, _holds_floats = True, False

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, int):
            give_up()
        return self._items[at]

    def __setitem__(self, at: Any, number: Any) -> None:
        if not (self._is_writable and isinstance(at, int)):
            give_up()
        if self._holds_floats and isinstance(number, (int, float)):
            self._items[at] = float(number)
        elif isinstance(number, int):
            self._items[at] = int(number)
            if self._items[at] != number:  # it did not fit
                give_up()
        else:
            give_up()


@functools.cache
def _checked_column(dtype: str, is_writable: bool) -> Callable[[int, int], _Checked]:
    members = {"_is_writable": is_writable, "_holds_floats": dtype == "float64"}
    checked, items = type("_Checked", (_Checked,), {**members, "__module__": __name__}), COLUMNS[dtype]

    def column(address: int, size: int) -> Any:
        return checked(items(address, size))

    return column


replaces(words.indices)(indices)
replaces(words.item)(lambda column, at: column.item(at))
replaces(words.number_at)(lambda address, at, bits: peek_small(address, at, bits))


@replaces(words.call_entry)
def _call_entry(entry: int, frame: int) -> Any:
    hold_lock()
    return machine.c_call(entry, int, frame)


@replaces(words.copy_items)
def _copy_items(source: Any, first: int, target: Any, at: int, count: int) -> None:
    if min(first, at, count) < 0 or first + count > source.size or at + count > target.size:
        give_up()
    size = source.bits // 8
    machine.copy_bytes(target.address + at * size, source.address + first * size, count * size)


@replaces(words.expect)
def _prefetch(column: Any, at: int) -> None:
    machine.prefetch(plus(column.address, unchecked("mul", at, column.bits // 8)))


@replaces(words.word_at)
def _word_at(data: Any, at: int) -> Any:
    if at >= 0 and plus(at, 8) <= data.size:
        return peek_small(plus(data.address, at), 0, 64)
    return _last_word(data, at)


@seldom
def _last_word(data: Any, at: int) -> Any:
    found = 0
    for place in indices(data.size, at):
        found |= data[place] << 8 * (place - at)
    return found


@replaces(words.put_word)
def _put_word(data: Any, at: int, value: int) -> None:
    if at < 0 or plus(at, 8) > data.size:
        give_up()
    poke_small(plus(data.address, at), 0, 64, value)
