"""The compiled loop that runs one sparse superstep after another. `sparse.py` prepares its arrays.

It is the same for every program: it calls the machine code of the program's `compute` on each block, through that
block's frame, and moves the values and messages in between. Vertices and ghosts are numbered through all blocks.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler.kernels import Kernel
from pregel_dataflow.compiler.words import call_entry, indices, number_at

MOST_VERTICES, MOST_SENT = 1 << 14, 1 << 18
"""A superstep with more is not sparse: threads would gain more than Python costs."""
RAN, SENT, POSTED, ACTIVE = range(4)
"""The places of a superstep's counts, in the order of `stage.Counts`."""
DONE, DUE = range(2)
"""The places in `Arrays.tally`."""


class Arrays(NamedTuple):
    entry: int
    """The address of the machine code of `compute`."""
    frames_address: int
    frames: Any
    superstep_slot: int
    values_slot: int
    """The place in a frame of the first lane to which `compute` appends values."""
    other_outputs: Any
    """The places in a frame that say how much `compute` has appended to each other output."""
    first_superstep: int
    counts: Any
    """Four counts for each superstep that may be run."""
    tally: Any
    """How many supersteps are done, and how many vertices are due in the next."""

    # These have a cell for each block.
    first_vertices: Any
    first_ghosts: Any
    offsets_addresses: Any
    edges_addresses: Any

    # These have a cell for each ghost.
    receivers: Any
    cells: Any
    cell_bits: Any
    """The same memory as `cells`, as ints."""
    marks: Any
    identity_bits: int

    # These have a cell for each vertex.
    values: Any
    """The lanes of the values, one after another, all as words."""
    is_active: Any
    has_mail: Any
    inbox: Any
    inbox_bits: Any
    due: Any
    """A bit for each vertex that is to run next, 32 to a word."""
    due_words: Any
    """Likewise for the words of `due` that are not zero."""

    # These have a row for each vertex that runs. `compute` reads a flag or a bool as a byte, and all else as a word.
    running: Any
    vertices: Any
    bounds: Any
    outcomes: Any
    message_words: Any
    message_bytes: Any
    value_words: Any
    value_bytes: Any


@functools.cache
def loop_for(combine: Any) -> Kernel:
    def supersteps(first_count: int, *arrays: Any) -> int:
        """Begins with the first vertices in `running`. Returns 1 if a superstep did what only Python can handle."""
        a, sent = Arrays(*arrays), 0
        for row in indices(first_count):
            _make_due(a, a.running[row])
        while 4 * a.tally[DONE] < len(a.counts) and 0 < a.tally[DUE] <= MOST_VERTICES and sent <= MOST_SENT:
            if not _superstep(a, combine):
                return 1
            sent = a.counts[4 * a.tally[DONE] + SENT]
            a.tally[DONE] += 1
        return 0

    return Kernel(supersteps)


def _superstep(a: Arrays, combine: Any) -> bool:
    counts, count, low = 4 * a.tally[DONE], _list_due(a), 0
    _fill_rows(a, count)
    a.counts[counts + RAN] = count
    for block in indices(len(a.offsets_addresses)):
        high = low
        while high < count and a.running[high] < a.first_vertices[block + 1]:
            a.vertices[high] = a.running[high] - a.first_vertices[block]
            high += 1
        if high > low:
            if not _computed(a, block, low, high):
                return False
            a.counts[counts + ACTIVE] += _take_values(a, block, low, high)
            if sent := a.frames[block * f.WORDS + f.SENT]:
                a.counts[counts + SENT] += sent
                a.counts[counts + POSTED] += _deliver(a, block, low, high, combine)
        low = high
    return True


def _make_due(a: Arrays, vertex: int) -> None:
    word, bit = vertex >> 5, 1 << (vertex & 31)
    a.tally[DUE] += int(not a.due[word] & bit)
    a.due[word] |= bit
    a.due_words[word >> 5] |= 1 << (word & 31)


def _lowest(bits: int) -> int:
    return ((bits & -bits) - 1).bit_count()


def _list_due(a: Arrays) -> int:
    """Moves the vertices that are due to `running`, in rising order, and returns their number."""
    count = a.tally[DUE] = 0
    for group in indices(len(a.due_words)):
        while a.due_words[group]:
            word = 32 * group + _lowest(a.due_words[group])
            while a.due[word]:
                a.running[count] = 32 * word + _lowest(a.due[word])
                a.due[word] &= a.due[word] - 1
                count += 1
            a.due_words[group] &= a.due_words[group] - 1
    return count


def _fill_rows(a: Arrays, count: int) -> None:
    """Gives each row its value and its message. That empties the inbox for the messages of this superstep."""
    size, messages = len(a.has_mail), 0
    for row in indices(count):
        vertex = a.running[row]
        a.message_words[messages], a.message_bytes[messages] = a.inbox_bits[vertex], int(a.inbox_bits[vertex] != 0)
        messages += a.has_mail[vertex]
        a.bounds[row + 1], a.has_mail[vertex] = messages, 0
    for lane in indices(len(a.values) // size):
        for row in indices(count):
            word, at = a.values[lane * size + a.running[row]], lane * MOST_VERTICES + row
            a.value_words[at], a.value_bytes[at] = word, int(word != 0)


def _computed(a: Arrays, block: int, low: int, high: int) -> bool:
    """Runs `compute` on these rows. Returns whether it only set values, halted, and sent along edges."""
    frame = block * f.WORDS
    a.frames[frame + f.ROW], a.frames[frame + f.COUNT], a.frames[frame + f.SENT] = low, high, 0
    if a.superstep_slot:
        a.frames[frame + a.superstep_slot] = a.first_superstep + a.tally[DONE]
    if not call_entry(a.entry, a.frames_address + 8 * frame) or a.frames[frame + f.ROW] < high:
        return False
    others = 0
    for at in indices(len(a.other_outputs)):
        others |= a.frames[frame + a.other_outputs[at]]
    for row in indices(high, low):
        others |= a.outcomes[row] & f.REMOVED
    return not others


def _take_values(a: Arrays, block: int, low: int, high: int) -> int:
    """Stores the values and halt flags that `compute` has left, and returns how many vertices stay active."""
    size, active = len(a.has_mail), 0
    for lane in indices(len(a.values) // size if a.values_slot else 0):
        output, taken = block * f.WORDS + a.values_slot + lane * f.LANE_SIZE, 0
        for row in indices(high, low):
            if a.outcomes[row] & f.TOUCHED:
                a.values[lane * size + a.running[row]] = number_at(a.frames[output + f.ADDRESS], taken, 64)
                taken += 1
        a.frames[output + f.USED] = 0
    for row in indices(high, low):
        a.is_active[a.running[row]] = stays = int(not a.outcomes[row] & f.HALTED)
        if stays:
            _make_due(a, a.running[row])
            active += 1
    return active


def _deliver(a: Arrays, block: int, low: int, high: int, combine: Any) -> int:
    """Empties the cells that the edges of these rows lead to into the inbox, and returns how many were full."""
    offsets, posted = a.offsets_addresses[block], 0
    for row in indices(high, low):
        for edge in indices(number_at(offsets, a.vertices[row] + 1, 64), number_at(offsets, a.vertices[row], 64)):
            ghost = a.first_ghosts[block] + number_at(a.edges_addresses[block], edge, 32)
            if a.marks[ghost] or a.cell_bits[ghost] != a.identity_bits:
                to = a.receivers[ghost]
                a.inbox[to] = combine(a.inbox[to], a.cells[ghost]) if a.has_mail[to] else a.cells[ghost]
                a.has_mail[to], a.marks[ghost], a.cell_bits[ghost] = 1, 0, a.identity_bits
                _make_due(a, to)
                posted += 1
    return posted
