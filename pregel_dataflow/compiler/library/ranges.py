"""The stand-in for `range`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pregel_dataflow.compiler.library.machine import refuse
from pregel_dataflow.compiler.library.memory import plus, tick
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.positions import steps_between
from pregel_dataflow.compiler.library.sequences import Sequence, search
from pregel_dataflow.compiler.registry import Plain, by_type, replaces, stands_for


@stands_for(range)
class Range(Sequence, Plain):
    start: int
    stop: int
    step: int

    @staticmethod
    def parts_of(value: range) -> Any:
        return value.start, value.stop, value.step

    def __len__(self) -> Any:
        return steps_between(self.start, self.stop, self.step)

    def _at(self, at: int) -> Any:
        return self.start + at * self.step

    def _like(self, items: Any) -> Any:
        refuse("this does not compile for a range; make a list of it first")

    def _is_alike(self, other: Any) -> bool:
        return isinstance(other, range) and self._like(other)

    def __iter__(self) -> Iterator[int]:
        at, turn = self.start, 0
        tick(1)
        while at < self.stop if self.step > 0 else at > self.stop:
            turn = plus(turn, 1)
            if not turn & 63:  # a tick in each turn would slow a tight loop
                tick(64)
            yield at
            at += self.step

    @by_type
    def __contains__(self, item: Any) -> Any:
        if not isinstance(item, int):
            return search(self, item)
        inside = self.start <= item < self.stop if self.step > 0 else self.stop < item <= self.start
        return inside and (item - self.start) % self.step == 0


@replaces(range)
def new_range(a: Any, b: Any = None, step: Any = 1) -> Any:
    if index(step) == 0:
        raise ValueError
    return Range(0, index(a), 1) if b is None else Range(index(a), index(b), index(step))
