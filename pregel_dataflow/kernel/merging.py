"""Merges the outboxes of a worker's blocks, so that it sends one message for each receiver.

A merge takes a subtree of sending blocks and a range of receiving blocks. Each range gets so few messages that their
cells stay in the processor's cache, and the ranges can be merged on several threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.combining import Combiner, Outbox, Part
from pregel_dataflow.kernel.mail import Messages
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.ghost_table import GhostTable, joined
from pregel_dataflow.storage.ids import Array, cuts_of, is_sparse

MESSAGES_OF_A_MERGE = 1 << 21
_FEW_SENDERS = 4
"""In a worker that holds all blocks no message travels, so merging pays only if there are more blocks than this."""


@dataclass(frozen=True)
class Merge:
    """The messages from a subtree of blocks to a range of blocks."""

    combiner: Combiner
    senders: Sequence[Block]
    outboxes: Sequence[Outbox]
    receivers: range
    by_routes: bool
    """Whether the messages are many and go along the loaded edges. Otherwise they are merged by their ids."""
    receiver: Block | None = None
    """The only receiving block, if the worker has it."""

    @property
    def sources(self) -> range:
        return range(self.senders[0].index, self.senders[-1].index + 1)

    def posted(self) -> list[tuple[int, Messages]]:
        """Returns the messages for each receiving block."""
        outboxes = [some for each in self.outboxes if len((some := each.within(self.receivers)).cells.positions)]
        if len(outboxes) > 1:
            try:
                return list(self._merged(outboxes))
            except PregelError:  # the combiner will raise again at the receiver, in the superstep that is to blame
                pass
        return [pair for outbox in outboxes for pair in outbox.posted()]

    def _merged(self, outboxes: Sequence[Outbox]) -> Iterator[tuple[int, Messages]]:
        if self.by_routes and (receiver := self.receiver):  # its routes already say where each message goes
            places = [_at(receiver.route_from(x.sources), x.cells.positions) for x in outboxes]
            cells = self.combiner.fold(_parts(outboxes, places), self.sources, len(receiver.topology.ids))
            positions = cells.positions.astype(np.int32, copy=False)
            yield receiver.index, Messages(self.sources, cells.messages, positions, by_index=True)
            return
        if self.by_routes:
            ghosts, of_senders = self._ghosts_of_all_senders()
            places = [_at(of_senders[x.sources.start - self.sources.start], x.cells.positions) for x in outboxes]
        else:
            ghosts, places = joined([(x.ghosts, x.cells.positions) for x in outboxes])
        cells = self.combiner.fold(_parts(outboxes, places), self.sources, len(ghosts.targets))
        yield from Outbox(self.sources, ghosts, cells, self.by_routes).posted()

    def _ghosts_of_all_senders(self) -> tuple[GhostTable, list[Array]]:
        """Returns the distinct ghosts, and where those of each sender are among them. Later runs reuse both."""
        cache = self.senders[0].derived
        name = f"merged-{len(self.senders)}-{self.receivers.start}-{self.receivers.stop}"
        if cache.get(name) is None:
            cache[name] = joined([(GhostTable.of(x.topology).within(self.receivers), None) for x in self.senders])
        found: tuple[GhostTable, list[Array]] = cache.get(name)
        return found


def pays(senders: range, held: range, blocks: int) -> bool:
    """Returns whether to merge the outboxes of these senders, in a worker that holds some of so many blocks."""
    return len(senders) > (_FEW_SENDERS if len(held) == blocks else 1)


def merges(
    combiner: Combiner, senders: Sequence[Block], outboxes: Sequence[Outbox], held: Mapping[int, Block]
) -> Iterator[Merge]:
    """Yields a merge for each range of receivers. The ranges depend on the graph alone, so their tables can be kept."""
    ghosts, cuts = senders[0].remember(("merges", len(senders)), lambda: _ghosts_and_cuts(senders))
    count = sum(len(outbox.cells.positions) for outbox in outboxes)
    by_routes = all(outbox.routed for outbox in outboxes) and not is_sparse(count, ghosts)
    if not by_routes and count <= MESSAGES_OF_A_MERGE:
        cuts = [cuts[0], cuts[-1]]
    for low, high in pairwise(cuts):
        yield Merge(
            combiner, senders, outboxes, range(low, high), by_routes, held.get(low) if high == low + 1 else None
        )


def _ghosts_and_cuts(senders: Sequence[Block]) -> tuple[int, list[int]]:
    by_receiver = np.sum([np.diff(block.topology.target_starts) for block in senders], axis=0)
    return int(by_receiver.sum()), cuts_of(by_receiver, MESSAGES_OF_A_MERGE)


def _parts(outboxes: Sequence[Outbox], places: Sequence[Array]) -> list[Part]:
    return [Part(x.sources.start, at, x.cells.messages) for x, at in zip(outboxes, places, strict=True)]


def _at(places: Array, positions: Array) -> Array:
    return places if len(positions) == len(places) else places[positions]
