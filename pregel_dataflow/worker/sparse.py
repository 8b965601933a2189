"""Stays in machine code for many sparse supersteps in a row, in a worker that owns all blocks.

Such a superstep takes microseconds there, and most of a millisecond with the Python around it. The loop in
`sparse_loop.py` works on copies, and handles only values and combined messages along edges. If a superstep does
anything else, or fails, the loop is run again up to that superstep, which is then left to the usual way.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.call import Call, address
from pregel_dataflow.compiler.machine_code import Unavailable, load
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel import delivering, messaging
from pregel_dataflow.kernel.executor import Executor, Work, is_due
from pregel_dataflow.kernel.mail import Messages
from pregel_dataflow.kernel.native.executor import GaveUp, Native, outputs_of
from pregel_dataflow.kernel.native.gather import ON_INTS
from pregel_dataflow.kernel.native.signature import has_text, identity_of
from pregel_dataflow.kernel.output_buffer import reducers_of
from pregel_dataflow.kernel.spot_check import SpotChecked
from pregel_dataflow.kernel.stage import Counts, Stage
from pregel_dataflow.kernel.step import BlockStep, has_extra_rounds
from pregel_dataflow.model.lanes import Unreadable
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.ids import Array, Placement, concat, offsets_of
from pregel_dataflow.worker.sparse_loop import DONE, MOST_VERTICES, Arrays, loop_for

LEAST_STREAK = 16
MOST_SECONDS = 5.0
"""One call of the loop should last no longer, since checkpoints and the end of a span must wait for it."""
_FEWEST_SUPERSTEPS, _MOST_SUPERSTEPS = 4, 1 << 13
_SIZE_LIKE_A_STAGE = 100_000
"""Preparing the loop for so many vertices and ghosts takes as long as Python does for one sparse stage."""
_LARGEST_SIZE, _MOST_BLOCKS = 1 << 25, 256
"""The loop needs about 20 bytes for each vertex and ghost, and a frame for each block."""


class SparseSupersteps:
    """Watches a worker's stages, and takes over once enough sparse ones in a row have passed to make that pay."""

    def __init__(self, executor: Executor, placement: Placement, blocks: Sequence[Block]) -> None:
        native = executor.native if isinstance(executor, SpotChecked) else executor
        size = sum(len(block.topology.ids) + len(block.topology.targets) for block in blocks)
        fits = placement.blocks == len(blocks) <= _MOST_BLOCKS and size <= _LARGEST_SIZE
        fits = fits and not any(block.mirrors for block in blocks)  # the loop knows nothing of split hubs
        self._native = native if fits and isinstance(native, Native) and _suits(native, placement) else None
        self._streak, self._needed = 0, LEAST_STREAK + size // _SIZE_LIKE_A_STAGE
        self._seconds = 0.0
        """The time of the last superstep."""

    def note(self, stage: Stage, steps: Sequence[BlockStep]) -> None:
        """Notes a stage that has run as usual. After one without aggregates, those stay as they are."""
        is_plain = not any(step.report.aggregates or step.notes.interpreted_because for step in steps)
        self._streak = self._streak + 1 if is_plain and stage.phase == "compute" and stage.work <= MOST_VERTICES else 0
        self._seconds = sum(sum(step.report.seconds) for step in steps)

    def run(self, stage: Stage, steps: Sequence[BlockStep]) -> bool:
        """Runs some supersteps in place of these steps, and leaves the outcome in them. Returns whether it did."""
        if not self._native or self._streak < self._needed or stage.work > MOST_VERTICES:
            return False
        most = int(min(stage.most_supersteps, _MOST_SUPERSTEPS, MOST_SECONDS / (self._seconds or 1e-9)))
        most = next((count for count in range(most) if is_due(stage.superstep + count)), most)  # for the spot check
        if most < _FEWEST_SUPERSTEPS or any(step.traced or not _is_as_loaded(step) for step in steps):
            return False
        started = time.perf_counter()
        if not (loop := _completed_loop(self._native, stage, steps, most)):
            self._streak, self._needed = 0, 2 * self._needed  # a program that never suits the loop seldom pays for it
            return False
        self._seconds = (time.perf_counter() - started) / loop.done
        loop.leave_outcome(self._seconds)
        if loop.done < most:
            self._streak = 0
        return True


def _completed_loop(native: Native, stage: Stage, steps: Sequence[BlockStep], most: int) -> _Loop | None:
    """Returns a loop that has run some supersteps and has stopped between two, or None if there is none."""
    with suppress(PregelError, GaveUp, Unavailable, Unreadable):
        while most:
            loop = _Loop(native, stage, steps, most)
            if loop.run():
                return loop if loop.done else None
            most = min(loop.done, most - 1)
    return None


def _suits(native: Native, placement: Placement) -> bool:
    spec = native.spec
    if not native.is_whole or "compute" not in native.units or spec.gas:
        return False
    unit, has_rounds = native.units["compute"][0], has_extra_rounds(spec, placement)
    # The loop combines the messages of blocks from left to right, and not along their tree.
    combines_alike = spec.combines_exactly or placement.blocks <= 2
    in_cells = spec.combines_at_sender and identity_of(spec.message, spec.combine) is not None
    return bool(
        in_cells
        and spec.combines_at_receiver
        and combines_alike
        and spec.value.flat
        and not (has_text(spec.value) or has_rounds or unit.calls_python or "hashes" in unit.slots)
    )


def _is_as_loaded(step: BlockStep) -> bool:
    """Returns whether the block has its loaded edges, a value for each vertex, and no mail but messages."""
    mailbox = step.mailbox
    has_only_messages = mailbox.message_count == mailbox.combined_away + sum(each.count for each in mailbox.messages)
    return messaging.is_routed(step.live) and step.live.state.fresh is None and has_only_messages


class _Loop:
    """One call of the compiled loop, on copies of the state of all blocks."""

    def __init__(self, native: Native, stage: Stage, steps: Sequence[BlockStep], most: int) -> None:
        self._spec, self._steps = (spec := native.spec), steps
        blocks = [step.live.block for step in steps]
        self._starts = starts = offsets_of(np.array([len(block.topology.ids) for block in blocks]))
        first_ghosts = offsets_of(np.array([len(block.topology.targets) for block in blocks]))
        identity, size = identity_of(spec.message, spec.combine), int(starts[-1])
        cells = np.full(first_ghosts[-1], identity, np.float64 if isinstance(identity, float) else np.int64)
        self._calls = [native.call_for("compute", _no_work(stage, step), spec.value) for step in steps]
        unit, inbox = self._calls[0].unit, np.zeros(size, cells.dtype)
        values, self._in_bytes = _as_words(native, steps)
        self._frames = np.empty((len(steps), f.WORDS), np.int64)
        self._arrays = Arrays(
            entry=ctypes.cast(load(unit.code)[1], ctypes.c_void_p).value or 0,  # type: ignore[arg-type]
            frames_address=address(self._frames),
            frames=self._frames.reshape(-1),
            superstep_slot=unit.slots.get("superstep", 0),
            values_slot=unit.slots.get(("sink", "values"), 0),
            other_outputs=np.array([at + f.USED for name, at in unit.slots.items() if _is_other_sink(name)], np.int64),
            first_superstep=stage.superstep,
            counts=np.zeros(4 * most, np.int64),
            tally=np.zeros(2, np.int64),
            first_vertices=starts,
            first_ghosts=first_ghosts,
            offsets_addresses=np.array([address(block.topology.offsets) for block in blocks]),
            edges_addresses=np.array([address(block.topology.ghost_index) for block in blocks]),
            receivers=blocks[0].remember("receivers", lambda: _receivers(blocks, starts)),
            cells=cells,
            cell_bits=cells.view(np.int64),
            marks=np.zeros(len(cells), np.uint8),
            identity_bits=int(np.array(identity, cells.dtype).view(np.int64)),
            values=values.reshape(-1),
            is_active=np.concatenate([step.live.state.is_active for step in steps]).view(np.uint8),
            has_mail=np.zeros(size, np.uint8),
            inbox=inbox,
            inbox_bits=inbox.view(np.int64),
            due=np.zeros(size // 32 + 1, np.int64),
            due_words=np.zeros(size // 1024 + 1, np.int64),
            running=np.zeros(MOST_VERTICES, np.int64),
            vertices=np.zeros(MOST_VERTICES, np.int64),
            bounds=np.zeros(MOST_VERTICES + 1, np.int64),
            outcomes=np.zeros(MOST_VERTICES, np.uint8),
            message_words=np.zeros(MOST_VERTICES, np.int64),
            message_bytes=np.zeros(MOST_VERTICES, np.uint8),
            value_words=np.zeros(len(values) * MOST_VERTICES, np.int64),
            value_bytes=np.zeros(len(values) * MOST_VERTICES, np.uint8),
        )
        for step, call, start, first_ghost in zip(steps, self._calls, starts, first_ghosts, strict=False):
            self._take_mail(native, step, start)
            self._connect(call, first_ghost)

    @property
    def done(self) -> int:
        return int(self._arrays.tally[DONE])

    def run(self) -> bool:
        """Returns False if it had to stop within a superstep, which leaves the arrays unusable."""
        a = self._arrays
        combine: Any = self._spec.combine
        due = np.flatnonzero(a.is_active | a.has_mail)
        a.running[: len(due)] = due
        with ExitStack() as stack, suppress(IndexError, OverflowError, ValueError):
            for call, frame in zip(self._calls, self._frames, strict=True):
                stack.enter_context(call.moved_to(frame))
            return not loop_for(ON_INTS.get(combine, combine))(len(due), *a)
        return False

    def leave_outcome(self, seconds: float) -> None:
        """Gives each step its new state, its mail and its report. The first report has the counts of all blocks.

        `seconds` is the time of one superstep.
        """
        a, spec, steps = self._arrays, self._spec, self._steps
        *earlier, last = (Counts(*each) for each in a.counts.reshape(-1, 4)[: self.done].tolist())
        lanes = a.values.reshape(-1, len(a.has_mail))
        for step, (low, high) in zip(steps, pairwise(self._starts), strict=True):
            if low < high:
                values = spec.value.from_lanes(iter(lanes[:, low:high]))
                step.live = step.live.updated(values=values, is_active=a.is_active[low:high])
            if len(receivers := np.flatnonzero(a.has_mail[low:high]).astype(np.int32)):
                column = pa.array(a.inbox[low:high][receivers].astype(spec.message.python))
                step.mail[step.index].messages.append(Messages(range(len(steps)), column, receivers, by_index=True))
            step.report.vertices, step.report.edges = len(step.live.ids), step.live.num_edges
            step.report.seconds = (seconds,)
        steps[0].mail[0].combined_away = last.posted - int(np.count_nonzero(a.has_mail))
        steps[0].notes.python_calls = sum(int(call.frame[f.PYTHON_CALLS]) for call in self._calls)
        steps[0].report = replace(steps[0].report, **last._asdict(), earlier=earlier)

    def _take_mail(self, native: Native, step: BlockStep, start: int) -> None:
        if inbox := [part.load() for part in step.mailbox.messages]:
            live, receivers = delivering.find_receivers(step.live, inbox, step.stage.superstep)
            if not messaging.is_routed(live):
                raise Unreadable("a message has created a vertex")
            cells = delivering.combined(live, inbox, receivers, len(live.ids), native, step.notes)
            self._arrays.inbox[start + cells.positions] = cells.messages.to_numpy(zero_copy_only=False)
            self._arrays.has_mail[start + cells.positions] = 1

    def _connect(self, call: Call, first_ghost: int) -> None:
        """Points a block's frame at the loop's rows and cells. An empty list of cells leaves those to the loop."""
        a, spec, combiner = self._arrays, self._spec, str(reducers_of(self._spec)[None])
        rows = zip(self._in_bytes, *(x.reshape(-1, MOST_VERTICES) for x in (a.value_words, a.value_bytes)), strict=True)
        given = {
            "vertices": a.vertices,
            "bounds": a.bounds,
            "outcomes": a.outcomes,
            ("source", "values"): [as_bytes if in_bytes else as_words for in_bytes, as_words, as_bytes in rows],
            ("source", "messages"): a.message_bytes if spec.message.python is bool else a.message_words,
            ("cells", combiner): a.cells[first_ghost:],
            ("marks", combiner): a.marks[first_ghost:],
            ("listed cells", combiner): a.vertices,
        }
        call.give({name: partial(given.get, name) for name in given})
        for name, (kind, _) in outputs_of(spec).items():  # so that the call frees them
            call.open(name, kind)
        call.frame[[f.MOST_LOGGED, f.BUDGET]] = 2**62


def _no_work(stage: Stage, step: BlockStep) -> Work:
    nothing, spec = np.zeros(0, np.int64), step.spec
    no_values, no_messages = pa.nulls(0, spec.value.stored), pa.nulls(0, spec.message.stored)
    return Work(stage, step.live.topology, nothing, no_values, nothing, no_messages, step.notes)


def _as_words(native: Native, steps: Sequence[BlockStep]) -> tuple[Array, list[bool]]:
    """Returns the lanes of all values as rows of words, and whether `compute` reads each lane as bytes."""
    values = concat([step.live.state.values for step in steps])
    lanes = native.spec.value.to_lanes(values)
    words = np.ones((len(lanes), len(values)), np.int64)  # a lane of flags is None if all are set
    for row, lane in zip(words, lanes, strict=True):
        if lane is not None:
            row[:] = lane
    return words, [lane is None or lane.itemsize == 1 for lane in lanes]


def _receivers(blocks: Sequence[Block], starts: Array) -> Array:
    """Returns the vertex that each ghost stands for."""
    homes = list(zip(blocks, starts.tolist(), strict=False))
    sources = [range(block.index, block.index + 1) for block in blocks]
    return np.concatenate([home.route_from(source) + start for source in sources for home, start in homes])


def _is_other_sink(name: object) -> bool:
    return isinstance(name, tuple) and name[0] == "sink" and name[1] != "values"
