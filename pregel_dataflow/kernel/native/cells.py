"""Where machine code combines messages and aggregates as they come."""

from __future__ import annotations

from typing import Any

import numpy as np

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.arrays import Array
from pregel_dataflow.compiler.library.columns import read, sink_of, write
from pregel_dataflow.compiler.library.machine import (
    bits_as,
    clear_bytes,
    copy_bytes,
    flag,
    get,
    give_up,
    given,
    item_size,
    peek,
    peek_small,
    poke,
    poke_small,
    prefetch,
    put,
    raise_flag,
    set_word,
    slot,
    slots_at,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import indices, lasting, plus, release
from pregel_dataflow.compiler.library.reflection import frozen, thawed
from pregel_dataflow.compiler.registry import Plain
from pregel_dataflow.kernel.vertex import combined
from pregel_dataflow.model.types import INT

_EDGES_AHEAD = 32
_VECTORS_AHEAD, _LINES_AHEAD = 8, 8
_POOL_BYTES = 1 << 22


def ghost_of(position: int) -> Any:
    return peek_small(given("ghost_index"), position, 32)


class Cells(Plain):
    """An array of cells in which values without containers are combined as they come.

    Other values are logged, and combined in groups.
    """

    reducer: Any

    @property
    def usable(self) -> bool:
        return bool(self.reducer.in_cells and not (self.reducer.has_text and flag("text")))

    @property
    def _slots(self) -> Any:
        return slots_at(given(("cells", self.reducer.name)), self.reducer.name)

    @property
    def _marks(self) -> Any:
        return given(("marks", self.reducer.name))

    def _in_use(self, size: int) -> Any:
        """Yields the index of every cell, or of just the few that Python has listed as able to get a value."""
        listed = given(("listed cells", self.reducer.name))
        for at in indices(self._count(size)):
            yield peek_small(listed, at, 32) if listed else at

    def _count(self, size: int) -> Any:
        return given(("listed count", self.reducer.name)) if given(("listed cells", self.reducer.name)) else size

    def open(self, size: int) -> None:
        if not self._marks:
            whole = not given(("listed cells", self.reducer.name))
            set_word(slot(("cells", self.reducer.name), 1), lasting(size * item_size(self._slots), whole))
            set_word(slot(("marks", self.reducer.name), 1), lasting(size, whole))
            if whole:
                clear_bytes(self._marks, size)
            for at in self._in_use(size):
                if not whole:
                    poke_small(self._marks, at, 8, 0)
                if self.reducer.identity is not None:
                    put(self._slots, at, self.reducer.identity)

    def resume(self) -> None:
        """Starts an aggregator's cell from what the block's earlier vertices have aggregated, if Python gives that."""
        name = self.reducer.earlier
        if given(name):
            set_word(slot(name, 1), 0)
            put(self._slots, 0, frozen(read(name, self.reducer.kind, 0)))
            poke_small(self._marks, 0, 8, 1)

    def expect(self, position: int) -> None:
        """Prefetches the cell of a later edge, since the processor's own speculation ends with each vertex's loop."""
        self._fetch(min(plus(position, _EDGES_AHEAD), given("last_edge")))

    def _fetch(self, position: int) -> None:
        prefetch(plus(bits_as(int, self._slots), unchecked("mul", ghost_of(position), item_size(self._slots))))

    def checked(self, value: Any) -> Any:
        return self.reducer.kind.check(value)

    def _held(self, at: int) -> Any:
        return thawed(get(self._slots, at))

    def add(self, at: int, value: Any) -> None:
        """Combines a value into the cell `at`. The caller must have checked the value's type."""
        kind = self.reducer.kind
        if self.reducer.identity is not None:
            put(self._slots, at, combined(self.reducer, get(self._slots, at), value))
            if self._may_leave_identity(value):
                poke_small(self._marks, at, 8, 1)
        elif peek_small(self._marks, at, 8):
            new = combined(self.reducer, self._held(at), kind.check(value) if kind.mutable else value)
            put(self._slots, at, frozen(kind.check(new) if kind.mutable else new))
        else:
            put(self._slots, at, frozen(value))
            poke_small(self._marks, at, 8, 1)

    def _may_leave_identity(self, value: Any) -> Any:
        """Whether the cell may equal the identity after this value. Only then does it need a mark to count as full."""
        identity = self.reducer.identity
        return value <= 0 if type(identity) is int and identity == 0 else bits_as(int, value) == bits_as(int, identity)

    def hold(self, vertex: int, value: Any) -> None:
        """Stores the vertex's share for `pulling.py`, or gives up so that Python calls again without shares."""
        place = peek_small(given("places"), vertex, 32)
        if peek(given("shares"), place) != bits_as(int, self.reducer.identity) or self._is_special(value):
            give_up()
        poke(given("shares"), place, value)

    def _is_special(self, value: Any) -> Any:
        return self._may_leave_identity(value) or value != value

    def add_along(self, first: int, end: int, value: Any) -> None:
        """Combines a value into the cells of these edges. Most of a dense superstep is spent in the second loop."""
        if self.reducer.identity is None or self._is_special(value):
            for position in indices(end, first):
                self.expect(position)
                self.add(ghost_of(position), value)
            return
        ahead = _EDGES_AHEAD if plus(end, _EDGES_AHEAD) <= given("last_edge") else 0
        for position in indices(end, first):
            self._fetch(plus(position, ahead))
            put(self._slots, ghost_of(position), combined(self.reducer, get(self._slots, ghost_of(position)), value))

    def close(self, size: int) -> None:
        if self.reducer.identity is not None:
            return self._close_numbers(size)
        for at in self._in_use(size):
            if peek_small(self._marks, at, 8):
                write(("positions", self.reducer.name), INT, at)
                write(("combined", self.reducer.name), self.reducer.kind, self._held(at))
                release()

    def _close_numbers(self, size: int) -> None:
        """Outputs the full cells without a branch: it writes every cell, but advances only after a full one."""
        positions = sink_of(("positions", self.reducer.name), INT)
        numbers, count = sink_of(("combined", self.reducer.name), self.reducer.kind), 0
        first_position, first_number = positions.room(8 * self._count(size)), numbers.room(8 * self._count(size))
        for at in self._in_use(size):
            bits = bits_as(int, get(self._slots, at))
            poke(first_position, count, at)
            poke(first_number, count, bits)
            count = plus(count, peek_small(self._marks, at, 8) | (bits != bits_as(int, self.reducer.identity)))
        positions.reserve(8 * count)
        numbers.reserve(8 * count)


class VectorCells(Cells):
    """Cells for vectors of a declared size. Each holds the address of its vector, so only those in use take room."""

    def checked(self, value: Any) -> Any:
        """Returns the checked vector, without a copy if it fits. `add` copies where it needs to."""
        kind = self.reducer.kind
        fits = kind.holds(value) and value.shape == (self.reducer.width,) and value.strides == (8,)
        return value if fits else kind.check(value)

    def resume(self) -> None:
        name = self.reducer.earlier
        if given(name):
            set_word(slot(name, 1), 0)
            self.add(0, read(name, self.reducer.kind, 0))

    def expect(self, position: int) -> None:
        Cells.expect(self, position)
        at = ghost_of(min(plus(position, _VECTORS_AHEAD), given("last_edge")))
        for line in indices(min(self.reducer.width + 7 >> 3, _LINES_AHEAD)):
            prefetch(plus(get(self._slots, at), line << 6))  # harmless if the cell has no address yet

    def _held(self, at: int) -> Any:
        scalar = np.int64 if self.reducer.kind.item is INT else np.float64
        return Array(get(self._slots, at), (self.reducer.width,), (8,), scalar, word(f.SHARING))

    def add(self, at: int, value: Any) -> None:
        reducer, size = self.reducer, 8 * self.reducer.width
        if not peek_small(self._marks, at, 8):
            put(self._slots, at, _pooled(slot(("pool", reducer.name), 2), size))
            poke_small(self._marks, at, 8, 1)
            copy_bytes(get(self._slots, at), value.address, size)
        elif reducer.of_elements is not None:
            held = self._held(at)
            raise_flag("vectors")
            for k in indices(reducer.width):
                poke(
                    held.address,
                    k,
                    reducer.of_elements(peek(held.address, k, held.scalar), peek(value.address, k, held.scalar)),
                )
        else:
            base, top = word(f.BASE), word(f.TOP)
            new = self.checked(reducer.combine(self._held(at), reducer.kind.check(value)))
            copy_bytes(get(self._slots, at), new.address, size)
            set_word(f.TOP, top if word(f.BASE) == base else word(f.BASE))  # or a hub would fill scratch memory


def _pooled(pool: int, size: int) -> Any:
    """Allocates `size` bytes from a pool. The frame has the pool's next address, and how many bytes are left."""
    if word(pool + 1) < size:
        set_word(pool, lasting(size + _POOL_BYTES, True))
        set_word(pool + 1, size + _POOL_BYTES)
    set_word(pool, plus(word(pool), size))
    set_word(pool + 1, word(pool + 1) - size)
    return word(pool) - size


def cells_of(reducer: Any) -> Any:
    return VectorCells(reducer) if reducer.width else Cells(reducer)
