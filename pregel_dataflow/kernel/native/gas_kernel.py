"""The backend and the loops of a `GasProgram` in machine code. See `gas.GasBackend`."""

from __future__ import annotations

import dataclasses
from typing import Any

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.library.columns import read
from pregel_dataflow.compiler.library.machine import (
    flag,
    get,
    give_up,
    given,
    item_size,
    on_stack,
    peek,
    peek_input,
    peek_small,
    poke,
    poke_small,
    prefetch,
    put,
    raise_flag,
    set_word,
    slot,
    slots_at,
    word,
)
from pregel_dataflow.compiler.library.memory import indices, lasting, release, tick
from pregel_dataflow.compiler.library.reflection import each, frozen, thawed
from pregel_dataflow.compiler.registry import FIELDS, PURE, Plain, folded
from pregel_dataflow.kernel import gas
from pregel_dataflow.kernel.native.cells import ghost_of
from pregel_dataflow.kernel.native.loops import LEAST_GARBAGE, CompiledBackend, messages_of, moved, number, run_rows
from pregel_dataflow.kernel.native.signature import has_text
from pregel_dataflow.kernel.worklist import Worklist

for _cls in (
    gas.OwnEnd,
    gas.GhostEnd,
    gas.ScatteringOwnEnd,
    gas.ScatteringGhostEnd,
    gas.GatherEdge,
    gas.ScatterEdge,
    Worklist,
):
    FIELDS[_cls] = tuple(field.name for field in dataclasses.fields(_cls))
PURE.add(has_text)
_ROWS_AHEAD = 16


@folded
def _gas_array(name: str) -> str:
    return f"gas_arrays {name}"


class _Array(Plain):
    address: int
    python: Any

    def __getitem__(self, at: int) -> Any:
        return peek_small(self.address, at, 8) != 0 if self.python is bool else peek(self.address, at, self.python)

    def __setitem__(self, at: int, value: Any) -> None:
        poke_small(self.address, at, 8, int(value)) if self.python is bool else poke(self.address, at, value)


class _Store(Plain):
    """Values that outlast the update that made them. Containers are copied to scratch memory of their own."""

    name: str
    kind: Any

    @property
    def _slots(self) -> Any:
        return slots_at(given(("store", self.name)), _gas_array(self.name))

    def open(self, size: int) -> None:
        set_word(slot(("store", self.name), 1), lasting(size * item_size(self._slots), False))

    def get(self, at: int) -> Any:
        if self.kind.flat:
            return thawed(get(self._slots, at))
        return self.kind.check(get(self._slots, at))

    def put(self, at: int, value: Any) -> None:
        if self.kind.flat:
            put(self._slots, at, frozen(self.kind.check(value)))
        else:
            _swap_scratch()
            put(self._slots, at, self.kind.check(value))
            _swap_scratch()
        if has_text(self.kind) and flag("text"):  # strings are not copied, so all that was made must stay
            set_word(f.BASE, word(f.TOP))


def _swap_scratch() -> None:
    def swap(at: int, own: int) -> None:
        other = word(slot("stored scratch", 3) + at)
        set_word(slot("stored scratch", 3) + at, word(own))
        set_word(own, other)

    each(swap, (0, 1, 2), (f.TOP, f.END, f.BASE))
    set_word(slot("storing", 1), word(slot("storing", 1)) ^ 1)


class CompiledGasBackend(CompiledBackend):
    phase = property(lambda self: given(_gas_array("phase")))
    reducer = property(lambda self: self.spec.gatherer)

    @property
    def gathers_per_ghost(self) -> Any:
        gas, message = self.spec.gas, self.spec.message
        on_all_edges = gas.gathers == gas.held or (gas.gathers is not None and not gas.directed)
        is_plain = message.flat and not message.mutable and not has_text(message)
        return on_all_edges and is_plain and not (gas.is_async or flag("gather"))

    @property
    def scatters_per_ghost(self) -> Any:
        gas = self.spec.gas
        from_the_ghost = (gas.held == "in" and gas.scatters == "out") or (gas.held == "out" and gas.scatters == "in")
        on_all_edges = from_the_ghost or gas.scatters == "both" or (gas.scatters is not None and not gas.directed)
        return on_all_edges and not (gas.is_async or gas.writes or flag("scatter"))

    @property
    def has_parts(self) -> Any:
        return self.gathers_per_ghost and given(_gas_array("per_ghost")) != 0

    @property
    def has_totals(self) -> Any:
        return self.gathers_per_ghost and self.reducer.identity is not None and given(_gas_array("totals")) != 0

    def part(self, position: int) -> Any:
        return _Store("parts", self.spec.message).get(ghost_of(position))

    def note_edge_is_read(self, method: str) -> None:
        raise_flag(method)

    def expect(self, row: int) -> None:
        """Prefetches a later vertex's edges. Most scatters end at the first edge, which defeats the CPU's prefetch."""
        first = number("offsets", number("vertices", min(row + _ROWS_AHEAD, word(f.COUNT) - 1)))
        prefetch(given("ghost_index") + 4 * first)

    def _cell(self, name: str, python: type, at: int) -> Any:
        if python is object:
            return read(_gas_array(name), self.spec.value, at)
        return self.array(name, bool)[at] if python is bool else peek_input(given(_gas_array(name)), at, python)

    def across(self, name: str, python: type, position: int) -> Any:
        return self._cell(name, python, ghost_of(position))

    def at(self, name: str, python: type, row: int) -> Any:
        return self._cell(name, python, number("vertices", row))

    def array(self, name: str, python: type) -> Any:
        return _Array(given(_gas_array(name)), python)

    def store(self, name: str, kind: Any) -> Any:
        return _Store(name, kind)

    def messages(self, row: int) -> Any:
        return messages_of(self.spec, row)

    def identity(self) -> Any:
        return read(_gas_array("identity"), self.spec.message, 0) if self.spec.has_identity else None

    def positions(self, first: int, end: int) -> Any:
        return indices(end, first)

    def unshared(self, kind: Any, value: Any) -> Any:
        return value

    def tidied(self, total: Any) -> Any:
        if self.spec.message.flat and not self.spec.message.mutable and self.spec.value.flat:
            return total
        if word(f.TOP) - word(f.BASE) > LEAST_GARBAGE + given("kept garbage"):
            total = moved(self.spec.message, total)
            set_word(slot("kept garbage", 1), 4 * (word(f.TOP) - word(f.BASE)))
        return total

    def tidy(self) -> None:
        release()
        tick(1)
        set_word(f.ROW, word(f.ROW) ^ 1)  # a change of row lets Python free the results of earlier callbacks


class _GhostIds(Plain):
    signature: Any

    def __getitem__(self, at: int) -> Any:
        return read("targets", self.signature.id, at)


class _GhostBackend(CompiledGasBackend):
    """A backend whose positions stand for ghosts, and not for edges."""

    targets = property(lambda self: _GhostIds(self.spec))

    def across(self, name: str, python: type, position: int) -> Any:
        return self._cell(name, python, position)


def _gather_per_ghost(signature: Any) -> None:
    """Stores what `gather` returns for each ghost, as its share if Python has asked for those."""
    vertex, parts = on_stack(gas.GasVertex), _Store("parts", signature.message)
    vertex.__init__(_GhostBackend(signature, gas.GasVertex))
    shares = given(("ghost shares", gas.APPLY)) if signature.gatherer.identity is not None else 0
    if not shares:
        parts.open(given("ghost_count"))
    for ghost in indices(given("ghost_count")):
        vertex._block.tidy()
        part = gas.gather(vertex, 0, ghost, False)
        if signature.gatherer.identity is not None and shares:
            if part != part:  # the minimum of a NaN and the identity is not the NaN
                give_up()
            poke(shares, peek_small(given("places"), ghost, 32), part)
        else:
            parts.put(ghost, part)
    set_word(f.ROW, 0)


def _scatter_per_ghost(signature: Any, shares: int) -> None:
    vertex = on_stack(gas.GasVertex)
    vertex.__init__(_GhostBackend(signature, gas.GasVertex))
    for ghost in indices(given("ghost_count")):
        vertex._block.tidy()
        poke(shares, peek_small(given("places"), ghost, 32), int(gas.ghost_signals(vertex, ghost)))


def compute(signature: Any) -> None:
    """Runs the vertices, or only fills the ghosts' shares if Python gives an array for those, and then calls again."""

    def prepare() -> None:
        if signature.gas.is_async and not given(("store", "values")):
            _Store("values", signature.value).open(word(f.COUNT) if vertex._block.phase == gas.APPLY else 0)
            if signature.gas.writes:
                _Store("edges", signature.edge).open(given("last_edge") + 1)
            gas.sweep(vertex)
            set_word(f.ROW, 0)

    vertex = on_stack(gas.GasVertex)
    vertex.__init__(CompiledGasBackend(signature, gas.GasVertex))
    block = vertex._block
    if block.scatters_per_ghost and given(("ghost shares", gas.SCATTER)):
        return _scatter_per_ghost(signature, given(("ghost shares", gas.SCATTER)))
    if block.has_parts and block.phase == gas.APPLY and not given(("store", "parts")):
        _gather_per_ghost(signature)
        if not given(("store", "parts")):
            return
    run_rows(signature, vertex, prepare, lambda row: gas.run_vertex(vertex, row))
