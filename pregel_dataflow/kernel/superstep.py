"""One stage on the blocks of a task. Every runner calls `Job.run`, and only moves what it yields."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from pregel_dataflow.blocks.block import Block
from pregel_dataflow.blocks.build import DRIVER, Addressed
from pregel_dataflow.blocks.ids import concat
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel import combining
from pregel_dataflow.kernel.combining import Combiner
from pregel_dataflow.kernel.gas_turn import GasTurn
from pregel_dataflow.kernel.records import Combined, Fans, Stage
from pregel_dataflow.kernel.turn import Setting, Turn
from pregel_dataflow.model import objects

_WATCHED_BLOCKS = 2
"""Of each task, by the checks that take time."""


class Job(Setting):
    def run(self, stage: Stage, blocks: Sequence[tuple[Block, Sequence[Any]]]) -> Addressed:
        """Takes neighbouring blocks, each with the records that the last stage addressed to it, in order of senders.

        Yields records for blocks, and a `Report` of each block for the driver. A program's error is part of the
        report: it would only happen again if the task failed and was retried.
        """
        objects.introduce(self.spec.classes)  # a worker may have served another version of them since
        kind = GasTurn if self.spec.gas else Turn
        turns = {block.index: kind(self, stage, block, records) for block, records in blocks}
        busy = deque(turn for turn in turns.values() if turn.has_work())
        busy.rotate(stage.superstep * _WATCHED_BLOCKS)
        for turn in islice(busy, _WATCHED_BLOCKS, None):
            turn.watched = False
        for turn in turns.values():
            yield from turn.take()
        held = range(min(turns), max(turns) + 1)
        for node in combining.subtrees(held, range(self.placement.blocks)) if len(held) > 1 else [held]:
            outboxes = [outbox for index in node for outbox in turns[index].outboxes]
            if len(node) > 1 and len(outboxes) > 1 and self.spec.combines_at_receiver:
                with suppress(PregelError):  # the receiver meets it again, in its own superstep
                    combiner = Combiner(self.spec, self.executor, turns[node.start].notes)
                    one = combiner.merge(outboxes, [turns[index].live.block for index in node])
                    yield node.start, Combined(sum(len(x.cells.messages) for x in outboxes) - len(one.cells.messages))
                    outboxes = [one]
            for outbox in outboxes:
                yield from outbox.posted()
        if fans := [each for turn in turns.values() for each in turn.fans]:
            all_fans = Fans(np.concatenate([x.hubs for x in fans]), concat([x.messages for x in fans]))
            yield from ((block, all_fans) for block in range(self.placement.blocks))
        for turn in turns.values():
            yield DRIVER, turn.report()
