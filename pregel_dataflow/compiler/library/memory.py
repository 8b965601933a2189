"""Scratch memory."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.interpreter_lock import tick as tick
from pregel_dataflow.compiler.library.machine import (
    bits_as,
    c_call,
    clear_bytes,
    copy_bytes,
    give_up,
    item_size,
    poke,
    set_word,
    slots_at,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.machine import plus as plus
from pregel_dataflow.compiler.registry import common, hook, seldom

_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0)
_FIRST_CHUNK = 1 << 16


def indices(count: int, at: int = 0) -> Iterator[int]:
    while at < count:
        yield at
        at = plus(at, 1)


def use_huge_pages(address: int, size: int) -> None:
    """Asks for huge pages for a large buffer, as NumPy does. Scattered writes over small pages miss the TLB."""
    if _HUGE_PAGES and size > 1 << 21:
        c_call("madvise", None, address & -4096, size, _HUGE_PAGES)


@seldom
def lasting(size: int, all_used: bool) -> Any:
    """Allocates memory that lasts until Python frees the `Call`."""
    chunk = c_call("malloc", int, size + 16)
    if not chunk:
        give_up("memory ran out")
    if all_used:
        use_huge_pages(chunk, size)
    poke(chunk, 0, word(f.CHUNKS))
    set_word(f.CHUNKS, chunk)
    return chunk + 16


@seldom
def _refill(size: int) -> Any:
    doubled = 2 * (word(f.END) - word(f.BASE)) + _FIRST_CHUNK
    size = size if size > doubled else doubled
    set_word(f.SCRATCH_LEFT, word(f.SCRATCH_LEFT) - size)
    if word(f.SCRATCH_LEFT) < 0:
        give_up("one vertex makes more than 2 GiB of objects")
    base = lasting(size, True)
    set_word(f.BASE, base)
    set_word(f.END, base + size)
    return base


@hook
@common
def allocate(size: int) -> Any:
    """Returns the address of `size` bytes of scratch memory, valid until `release`. `size` is a multiple of 8."""
    top = word(f.TOP)
    if size > unchecked("sub", word(f.END), top):
        top = _refill(size)
    set_word(f.TOP, plus(top, size))
    return top


def cleared(size: int) -> Any:
    address = allocate(size)
    clear_bytes(address, size)
    return address


def release() -> None:
    set_word(f.TOP, word(f.BASE))


def switch_scratch() -> None:
    """Swaps to the spare scratch memory, and empties it. The present contents stay valid until the next swap."""
    base, end = word(f.SPARE_BASE), word(f.SPARE_END)
    set_word(f.SPARE_BASE, word(f.BASE))
    set_word(f.SPARE_END, word(f.END))
    set_word(f.BASE, base)
    set_word(f.END, end)
    release()


def new_slots(count: int) -> Any:
    return more_slots(slots_at(0), 0, count)


def more_slots(old: Any, kept: int, count: int) -> Any:
    new = allocate(count * item_size(old))
    if kept:
        copy_bytes(new, bits_as(int, old), kept * item_size(old))
    return slots_at(new, old)


def move_slots(slots: Any, target: int, source: int, count: int) -> None:
    start, size = bits_as(int, slots), item_size(slots)
    copy_bytes(start + target * size, start + source * size, count * size)
