"""A worker owns some neighbouring blocks, with their state and their mailboxes, and runs stages on them.

In a span or on the local runner, it lasts for many supersteps. With a job for each stage, it is made from its saved
state, runs one stage, and is saved again.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from pregel_dataflow.kernel import combining, merging, messaging
from pregel_dataflow.kernel.executor import Executor
from pregel_dataflow.kernel.gas_step import GasStep
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.mail import HubBroadcast, Mail, Mailbox, Messages
from pregel_dataflow.kernel.stage import Report, Stage
from pregel_dataflow.kernel.state import FinalState, State
from pregel_dataflow.kernel.step import BlockStep
from pregel_dataflow.model import objects
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Addressed, Inboxes, only
from pregel_dataflow.storage.deriving import BlockReader, Values, one
from pregel_dataflow.storage.ids import Placement, concat
from pregel_dataflow.storage.memory import MemoryPool
from pregel_dataflow.worker.sparse import SparseSupersteps

_SPOT_CHECKED_BLOCKS = 2
"""Of a worker's blocks that have work, so many get the spot check in each stage. They take turns."""
_WORK_FOR_THREADS = 1000
"""With fewer active vertices and messages than this, one thread is done before others have started."""


class OwnedBlock(NamedTuple):
    block: Block
    state: State | FinalState | None
    """None before the first stage."""
    mailbox: Mailbox


class BlockResult(NamedTuple):
    """A copy of a block's final state for the driver, so that reading the result takes no job."""

    block: int
    state: FinalState


@dataclass(frozen=True)
class RunContext:
    """What stays the same in all stages of a run. Every worker gets a copy."""

    spec: Spec
    placement: Placement
    executor: Executor
    traced_supersteps: float = 0
    reader: BlockReader | None = None
    """Takes a block from a task's records. It is None if the blocks do not come from a cluster."""
    memory: MemoryPool = field(default_factory=MemoryPool)

    def block_in(self, records: Sequence[Any]) -> Block:
        """Returns the block among these records. If the graph's input values are beside it, it gets those."""
        if isinstance(records[0], Exception):  # the cluster could not reach the block
            raise records[0]
        assert self.reader
        return self.reader(records) if only(Values, records) else self.reader.as_loaded(records)

    def step(self, stage: Stage, owned: OwnedBlock) -> BlockStep:
        block, state, mailbox = owned
        if isinstance(state, State):
            live = LiveBlock(self.spec, self.placement, block, state)
        else:
            live = LiveBlock.unstarted(self.spec, self.placement, block)
        kind = GasStep if self.spec.gas else BlockStep
        return kind(self.executor, self.memory, stage, live, mailbox, traced=stage.superstep < self.traced_supersteps)


class Worker:
    """A stage takes effect only when it is committed, so the loop can run one again, or drop it after an error."""

    def __init__(
        self,
        context: RunContext,
        blocks: Iterable[OwnedBlock],
        map_on_threads: Callable[..., Iterable[Any]] = map,
        other_workers: Sequence[range] = (),
    ) -> None:
        self._other_workers = other_workers
        self._context, self._map_on_threads = context, map_on_threads
        self.blocks = {owned.block.index: owned for owned in blocks}
        self._sparse = SparseSupersteps(context.executor, context.placement, [x.block for x in self.blocks.values()])
        self._new_states: dict[int, State | FinalState] = {}
        self._outgoing: Mail = {}

    @staticmethod
    def restore(context: RunContext, inboxes: Inboxes, **options: Any) -> Worker:
        """Returns a worker for the blocks in these inboxes, with the state and the mail that `save` has put there."""
        blocks = []
        for records in inboxes.values():
            block = context.block_in(records)
            state = one(State, records) if only(State, records) else None
            if state is None and context.reader and context.reader.value_checksums:
                one(Values, records)  # without them, the block's own values would pass for the input
            blocks.append(OwnedBlock(block, state, Mailbox.among(records)))
        return Worker(context, blocks, **options)

    def run(self, stage: Stage) -> list[Report]:
        """Runs a stage on all blocks, and returns their reports. `take_mail` then gives what they have sent."""
        objects.introduce(self._context.spec.classes)  # this process may have served another version of them since
        self._new_states, self._outgoing = {}, {}
        steps, map_on_threads = self._steps(stage), self._map_for(stage)
        if stage.most_supersteps == 1 or not self._sparse.run(stage, steps):
            list(map_on_threads(BlockStep.run, steps))
            self._sparse.note(stage, steps)
        self._outgoing = self._mail_of(steps, map_on_threads)
        for step in steps:
            self._new_states[step.index] = step.new_state
            step.report.read_counts = step.notes.read_counts
            step.report.interpreted_because = step.notes.interpreted_because
            step.report.python_calls = step.notes.python_calls
            step.report.line_seconds = step.notes.line_seconds
        steps[0].report.workers = [(steps[0].index, steps[-1].index, *self._context.memory.take_counts())]
        return [step.report for step in steps]

    def take_mail(self) -> Mail:
        """Returns what the last stage has sent, to the blocks of this worker too."""
        mail, self._outgoing = self._outgoing, {}
        return dict(mail)

    def commit(self, deliveries: Sequence[Mail] | None = None) -> None:
        """Makes the last stage count. `deliveries` has the mail from each worker, in the order of those workers.

        A worker that owns all blocks can leave it out, and gets its own mail.
        """
        deliveries = [self.take_mail()] if deliveries is None else deliveries
        if self._other_workers:
            deliveries = [*map(self._shared_out, deliveries), *deliveries]
        for index, owned in self.blocks.items():
            mailbox = Mailbox.among(mail.get(index) for mail in deliveries)
            self.blocks[index] = OwnedBlock(owned.block, self._new_states[index], mailbox)

    def save(self) -> Addressed:
        """Yields the committed state and the mailbox of each block, as records that are addressed to that block."""
        for index, (_, state, mailbox) in self.blocks.items():
            if state is not None:
                yield index, state
                yield index, mailbox

    def results(self, most_bytes: int) -> list[BlockResult]:
        """Returns the final state of all blocks, if the run is over and the whole result is likely to be so small."""
        found = [BlockResult(at, x.state) for at, x in self.blocks.items() if isinstance(x.state, FinalState)]
        share = len(self.blocks) / self._context.placement.blocks
        return found if sum(each.state.nbytes for each in found) <= share * most_bytes else []

    def _shared_out(self, mail: Mail) -> Mail:
        """Takes the messages that came once for all this worker's blocks out of the mail, and returns them by block."""
        shares: Mail = defaultdict(Mailbox)
        for first, mailbox in mail.items():
            while mailbox.for_worker:
                for block, messages in messaging.shared_out(first, mailbox.for_worker.pop(0).load()):
                    shares[block].messages.append(messages.kept_in(self._context.memory))
        return shares

    def _map_for(self, stage: Stage) -> Callable[..., Iterable[Any]]:
        threads_pay = stage.work >= _WORK_FOR_THREADS and not isinstance(self._context.executor, Interpreter)
        return self._map_on_threads if threads_pay else map

    def _steps(self, stage: Stage) -> list[BlockStep]:
        steps = [self._context.step(stage, owned) for owned in self.blocks.values()]
        busy = deque(step for step in steps if step.has_work())
        busy.rotate(stage.superstep * _SPOT_CHECKED_BLOCKS)
        for step in islice(busy, _SPOT_CHECKED_BLOCKS, None):
            step.spot_checked = False
        for step in steps:
            step.other_workers = self._other_workers
        return steps

    def _mail_of(self, steps: Sequence[BlockStep], map_on_threads: Callable[..., Iterable[Any]]) -> Mail:
        mail: Mail = defaultdict(Mailbox)
        for step in steps:
            for block, mailbox in step.mail.items():
                mail[block].extend(mailbox)
        outboxes = [outbox for step in steps for outbox in step.outboxes]
        self._context.memory.note(sum(outbox.cells.messages.get_total_buffer_size() for outbox in outboxes))
        merged_away = sum(len(outbox.cells.messages) for outbox in outboxes)
        for block, messages in self._posted(steps, map_on_threads):
            mail[block].messages.append(messages)
            merged_away -= messages.count
        if merged_away:
            mail[steps[0].index].combined_away += merged_away
        if broadcasts := [each for step in steps for each in step.hub_broadcasts]:
            hubs = np.concatenate([each.hubs for each in broadcasts])
            merged = HubBroadcast(hubs, concat([each.messages for each in broadcasts]))
            for block in range(self._context.placement.blocks):
                mail[block].hub_broadcasts.append(merged)
        return mail

    def _posted(
        self, steps: Sequence[BlockStep], map_on_threads: Callable[..., Iterable[Any]]
    ) -> Iterator[tuple[int, Messages]]:
        """Yields the messages in the outboxes, merged as far as the order of combining allows."""
        context, held = self._context, range(steps[0].index, steps[-1].index + 1)
        blocks = {step.index: step.live.block for step in steps}
        for subtree in combining.subtrees(held, range(context.placement.blocks)) if len(held) > 1 else [held]:
            senders = [steps[index - held.start] for index in subtree]
            outboxes = [outbox for step in senders for outbox in step.outboxes]
            may_merge = len(outboxes) > 1 and context.spec.combines_at_receiver
            if may_merge and merging.pays(subtree, held, context.placement.blocks):
                combiner = combining.Combiner(context.spec, context.executor, senders[0].notes)
                merges = merging.merges(combiner, [blocks[index] for index in subtree], outboxes, blocks)
                yield from chain.from_iterable(map_on_threads(merging.Merge.posted, list(merges)))
            else:
                yield from chain.from_iterable(outbox.posted() for outbox in outboxes)
