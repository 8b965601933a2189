"""Combines the messages of several blocks.

The order is that of a tree which halves the range of blocks, so it depends on nothing but their number. A task can
thus combine any subtree that it holds before sending, and floats get the same digits as if it had not.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import indices
from pregel_dataflow.kernel.executor import Cells, Executor, Notes
from pregel_dataflow.kernel.mail import Messages
from pregel_dataflow.kernel.output_buffer import Parts
from pregel_dataflow.model.reductions import Max, Min, Sum
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import FLOAT, INT, Scalar
from pregel_dataflow.storage.ghost_table import GhostTable
from pregel_dataflow.storage.ids import Array, concat, is_sparse, stable_order

T = TypeVar("T")

_UFUNCS: dict[Any, np.ufunc] = {Sum: np.add, Min: np.minimum, Max: np.maximum}
_FEW = 2000
"""Up to this many messages, NumPy finishes sooner than machine code can be called."""
_COUNTED = 1 << 19
"""Full outboxes of up to so many cells share one array of positions."""


@dataclass(frozen=True)
class Outbox:
    """At most one message for each ghost, from one block or from neighbouring ones."""

    sources: range
    ghosts: GhostTable
    cells: Cells
    routed: bool
    """Whether the ghosts are those of the loaded edges, which the other blocks know."""

    def posted(self) -> Iterator[tuple[int, Messages]]:
        (targets, starts), positions = self.ghosts, self.cells.positions
        cuts, bounds = positions.searchsorted(starts.astype(positions.dtype)).tolist(), starts.tolist()
        for home, (low, high) in enumerate(pairwise(cuts)):
            if low == high:
                continue
            messages = self.cells.messages[low:high]
            if not self.routed:
                yield home, Messages(self.sources, messages, ids=targets.take(positions[low:high]))
            elif high - low == bounds[home + 1] - bounds[home]:
                yield home, Messages(self.sources, messages)
            else:
                yield home, Messages(self.sources, messages, (positions[low:high] - bounds[home]).astype(np.int32))

    def within(self, homes: range) -> Outbox:
        """Returns the outbox of just the ghosts that lead to these blocks."""
        if len(homes) == len(self.ghosts.starts) - 1:
            return self
        positions, ends = self.cells.positions, self.ghosts.starts[[homes.start, homes.stop]]
        low, high = positions.searchsorted(ends := ends.astype(positions.dtype)).tolist()
        is_full = high - low == ends[1] - ends[0] <= _COUNTED
        own = _counting()[: high - low] if is_full else positions[low:high] - ends[0]
        cells = Cells(own, self.cells.messages[low:high])
        return Outbox(self.sources, self.ghosts.within(homes), cells, self.routed)

    def apart(self, home: int) -> tuple[Outbox, Outbox]:
        """Returns two outboxes: the messages for block `home`, and the rest."""
        positions, messages = self.cells.positions, self.cells.messages
        low, high = np.searchsorted(positions, self.ghosts.starts[home : home + 2]).tolist()
        rest = Cells(np.concatenate([positions[:low], positions[high:]]), concat([messages[:low], messages[high:]]))
        return replace(self, cells=Cells(positions[low:high], messages[low:high])), replace(self, cells=rest)


class Part(NamedTuple):
    source: int
    positions: Array
    messages: pa.Array


@dataclass(frozen=True)
class Combiner:
    """Applies a program's combiner to the messages of several blocks, in the order of the tree."""

    spec: Spec
    executor: Executor
    notes: Notes

    def fold(self, parts: Sequence[Part], blocks: range, size: int) -> Cells:
        """Combines the parts in the tree's order. They must be sorted by source, with positions below `size`."""
        spec, first = self.spec, parts[0]
        if len(parts) == 1 and (first.positions[1:] > first.positions[:-1]).all():
            return Cells(*first[1:])
        # Messages that no sender has combined need no tree, and their digits must not depend on how they were cut.
        if len(parts) == 1 or spec.combines_exactly or not spec.combines_at_sender:
            return self._in_order(parts, size)
        sums_floats = spec.combiner is Sum and spec.message == FLOAT
        if (
            sums_floats
            and len(parts) > 2
            and not is_sparse(sum(len(x.positions) for x in parts), size * len(parts) // 2)
        ):
            return _summed(parts, blocks, size)

        def leaf(some: Sequence[Part]) -> Part:
            return some[0] if len(some) == 1 else Part(0, **vars(self._in_order(some, size)))

        return Cells(*_by_halves(parts, blocks, leaf, lambda left, right: leaf([left, right]))[1:])

    def _in_order(self, parts: Sequence[Part], size: int) -> Cells:
        pairs = [part[1:] for part in parts]
        kind, few = self.spec.message, sum(len(part.positions) for part in parts) <= _FEW
        # NumPy may choose differently from Python between 0.0 and -0.0, so it gets no float zeros.
        safe = few and (kind == INT or (kind == FLOAT and all(part.messages.to_numpy().all() for part in parts)))
        cells = by_numpy(self.spec, pairs) if safe and self.spec.combines_exactly else None
        return cells or self.executor.fold(pairs, size, self.notes)


def by_numpy(spec: Spec, parts: Parts) -> Cells | None:
    """Combines with NumPy. Returns None unless the combiner is Sum, Min or Max on numbers that cannot overflow."""
    ufunc = next((ufunc for combiner, ufunc in _UFUNCS.items() if combiner is spec.combiner), None)
    if not ufunc or not isinstance(spec.message, Scalar) or spec.message.python not in (int, float):
        return None
    positions, numbers = (np.concatenate(x) for x in zip(*((at, x.to_numpy()) for at, x in parts), strict=True))
    if not len(numbers) or (
        ufunc is np.add and spec.message.python is int and np.abs(numbers.astype(float)).sum() >= 2**62
    ):
        return None
    order = stable_order(positions)
    positions = positions[order]
    (firsts,) = np.concatenate([[True], positions[1:] != positions[:-1]]).nonzero()
    with np.errstate(invalid="ignore"):
        return Cells(positions[firsts], pa.array(ufunc.reduceat(numbers[order], firsts)))


def _by_halves(
    parts: Sequence[Part], blocks: range, leaf: Callable[[Sequence[Part]], T], join: Callable[[T, T], T]
) -> T:
    if len(parts) <= 2 or len(blocks) == 1:
        return leaf(parts)
    sides = [([part for part in parts if part.source in half], half) for half in halves(blocks)]
    return reduce(join, [_by_halves(some, half, leaf, join) for some, half in sides if some])


def _summed(parts: Sequence[Part], blocks: range, size: int) -> Cells:
    """Sums floats in the tree's order on dense arrays, so that no node must search for its messages.

    Empty cells hold -0.0, which changes no sum.
    """

    def leaf(some: Sequence[Part]) -> Array:
        totals = np.full(size, -0.0)
        for part in some:
            _add_to(totals, got_zero, part.positions, part.messages.to_numpy())
        return totals

    got_zero = np.zeros(size, np.uint8)
    with np.errstate(all="ignore"):
        totals = _by_halves(parts, blocks, leaf, operator.iadd)
    positions = np.flatnonzero((totals != 0) | ~np.signbit(totals) | got_zero.view(bool))
    return Cells(positions, pa.array(totals if len(positions) == size else totals[positions]))


@Kernel
def _add_to(totals: Any, got_zero: Any, positions: Any, numbers: Any) -> None:
    """Adds the numbers to their totals. A total that is still -0.0 has got no message, or only zeros."""
    for at in indices(len(positions)):
        totals[positions[at]] += numbers[at]
        if numbers[at] == 0.0:
            got_zero[positions[at]] = 1


@cache
def _counting() -> Array:
    """Returns the positions of a full outbox, which are the same in every superstep."""
    return np.arange(_COUNTED, dtype=np.int32)


def subtrees(held: range, node: range) -> Iterator[range]:
    """Yields the largest subtrees of `node` that lie within `held`."""
    if held.start <= node.start and node.stop <= held.stop:
        yield node
    elif held.start < node.stop and node.start < held.stop:
        for half in halves(node):
            yield from subtrees(held, half)


def halves(blocks: range) -> tuple[range, range]:
    return blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
