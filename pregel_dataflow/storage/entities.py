"""Each block's part in giving components lasting numbers. `plan/tracking.py` runs these exchanges in their order here.

An entity's checksum covers its members, their out-edges and their in-degrees. If it is as it was, the entity is still
exactly one component. So only the others are searched, however the graph and the earlier table have come about.

The rows of an entity meet in the block that its number hashes to. A component is named by its root, which is its
smallest id, and its rows meet in the block of the root's bucket. Buckets make new numbers independent of the blocks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.storage import deriving
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import DRIVER, Addressed, only
from pregel_dataflow.storage.deriving import Joined, one
from pregel_dataflow.storage.ids import (
    GOLDEN,
    Array,
    Placement,
    buckets_of,
    concat,
    groups,
    hashes,
    locate_sorted,
    offsets_of,
    ranked,
    scramble,
    stable_order,
)

BUCKETS = 4096
NO_ENTITY = -(2**63)
EVENTS = pa.schema({"event": pa.large_string(), "entity": pa.int64(), "into": pa.int64(), "size": pa.int64()})


@dataclass(frozen=True)
class Mail:
    """Some rows on their way to a block. Each subclass has its own columns, and a pipeline checks its count."""

    table: pa.Table

    @classmethod
    def sent(cls, table: pa.Table, homes: Array, blocks: int) -> Iterator[tuple[int, Self]]:
        return ((block, cls(table.take(rows))) for block, rows in groups(homes, blocks))

    @classmethod
    def received(cls, records: Sequence[Any]) -> dict[str, Any]:
        """Returns the columns of all such records, with numbers and flags in NumPy. It is empty if there are none."""
        tables = [record.table for record in only(cls, records)]
        names = tables[0].column_names if tables else []
        columns = {name: concat([chunk for table in tables for chunk in table[name].chunks]) for name in names}
        return {name: x if name == "root" else x.to_numpy(zero_copy_only=False) for name, x in columns.items()}


class _Shares(Mail):
    """What each block has of each former entity."""


class _Verdicts(Mail):
    """For each row of `_Shares`, whether its entity has changed, and its checksum."""


class _Overlaps(Mail):
    """How many vertices of a former entity each block has in a component."""


class _Numbers(Mail):
    """The number and the checksum of each component that a block has vertices of."""


class Events(Mail):
    """Rows of `EVENTS`."""


class _Removals(Events):
    """The events that are known before the search."""


@dataclass(frozen=True)
class _Former:
    """The distinct former entities of a block's vertices, and each vertex's position among them, or -1."""

    entities: Array
    rows: Array
    checksums: Array
    """Each vertex's share of its entity's checksum."""


@dataclass(frozen=True)
class _Surveyed:
    entities: Array
    checksums: Array
    """That of its entity for an unchanged vertex, and its own share for a changed one."""
    changed: Array


@dataclass(frozen=True)
class Changed:
    ids: pa.Array


@dataclass(frozen=True)
class _Roots:
    """For each changed vertex, the position of its root among those of the block."""

    rows: Array


class Highest(NamedTuple):
    entity: int
    last_entity: int | None


class NewByBucket(NamedTuple):
    buckets: Array
    counts: Array


def tell_in_degrees(block: Block, records: Sequence[Any]) -> Addressed:
    topology = block.topology
    return deriving.to_owners(
        block, np.bincount(topology.ghost_index, minlength=len(topology.targets)).astype(np.int32)
    )


def share_checksums(block: Block, records: Sequence[Any]) -> Addressed:
    """Takes the earlier table as a `Joined`, whose values have `entity`, and maybe `checksum` and `last_entity`."""
    topology, previous, blocks = block.topology, one(Joined, records), len(block.route_starts) - 1
    running = np.zeros(len(topology.ghost_index) + 1, np.uint64)
    np.cumsum(hashes(topology.targets).take(topology.ghost_index), out=running[1:])
    checksums = scramble(scramble(hashes(topology.ids)) + np.diff(running[topology.offsets]))
    in_degrees = np.bincount(block.routes, deriving.from_ghosts(block, records), len(checksums))
    checksums += in_degrees.astype(np.uint64) * np.uint64(GOLDEN)

    ids, columns = _former_rows(previous)
    entities, numbers = ranked(columns["entity"])
    places = np.arange(len(ids)) if ids.equals(topology.ids) else locate_sorted(ids, topology.ids)
    rows = np.append(numbers, np.int32(-1))[places]
    recorded, present = np.zeros(len(entities), np.int64), rows >= 0
    if "checksum" in columns:
        recorded[numbers] = columns["checksum"].fill_null(0).to_numpy()
    shares = {
        "entity": entities,
        "recorded": recorded,
        "checksum": _sums(rows[present], checksums[present], len(entities)),
        "before": np.bincount(numbers, minlength=len(entities)),
        "left": np.bincount(rows[present], minlength=len(entities)),
        "block": np.full(len(entities), block.index, np.int32),
        "row": np.arange(len(entities), dtype=np.int32),
    }
    yield from _Shares.sent(pa.table(shares), Placement(blocks).of(entities), blocks)
    yield block.index, _Former(entities.to_numpy(), rows, checksums)
    if len(entities):
        last = pc.max(columns["last_entity"]).as_py() if "last_entity" in columns else None
        yield DRIVER, Highest(entities[-1].as_py(), last)


def judge(blocks: int, index: int, records: Sequence[Any]) -> Addressed:
    if not (shares := _Shares.received(records)):
        return
    entities, numbers = ranked(pa.array(shares["entity"]))
    checksums, before, left = (_sums(numbers, shares[x], len(entities)) for x in ("checksum", "before", "left"))
    has_changed = left == 0
    has_changed[numbers[shares["recorded"] != checksums.view(np.int64)[numbers]]] = True
    verdicts = pa.table({"row": shares["row"], "changed": has_changed[numbers], "checksum": checksums[numbers]})
    yield from _Verdicts.sent(verdicts, shares["block"], blocks)
    yield index, _Removals(_events("removed", entities.to_numpy()[left == 0], None, before[left == 0]).table)


def mark_changed(block: Block, records: Sequence[Any]) -> Addressed:
    former, verdicts = one(_Former, records), _Verdicts.received(records)
    # The last cell is for the vertices that are new.
    has_changed, checksums = np.ones(len(former.entities) + 1, bool), np.zeros(len(former.entities) + 1, np.uint64)
    if verdicts:
        has_changed[verdicts["row"]], checksums[verdicts["row"]] = verdicts["changed"], verdicts["checksum"]
    changed, entities = has_changed[former.rows], np.append(former.entities, NO_ENTITY)[former.rows]
    yield block.index, _Surveyed(entities, np.where(changed, former.checksums, checksums[former.rows]), changed)
    yield block.index, Changed(block.topology.ids.filter(pa.array(changed)))
    yield from ((block.index, events) for events in only(Events, records))
    yield DRIVER, int(changed.sum())


def count_overlaps(blocks: int, index: int, records: Sequence[Any]) -> Addressed:
    """Takes the roots of at least the changed vertices, as a `Joined`."""
    surveyed, found = one(_Surveyed, records), one(Joined, records)
    assert found.values is not None
    is_whole = len(found.ids) == len(surveyed.changed)
    roots, root_rows = ranked(found.values.filter(pa.array(surveyed.changed)) if is_whole else found.values)
    entities, entity_rows = ranked(pa.array(surveyed.entities[surveyed.changed]))
    pair_roots, pair_entities, rows = _pairs(root_rows, entity_rows)
    overlaps = {
        "root": roots.take(pair_roots),
        "entity": (former := entities.take(pair_entities)),
        "size": np.bincount(rows, minlength=len(former)),
        "checksum": _sums(rows, surveyed.checksums[surveyed.changed], len(former)),
        "block": np.full(len(former), index, np.int32),
        "row": pair_roots,
    }
    is_new = former.to_numpy() == NO_ENTITY
    homes = np.where(is_new, _homes(roots, blocks)[pair_roots], Placement(blocks).of(former))
    yield from _Overlaps.sent(pa.table(overlaps), homes, blocks)
    yield index, _Roots(root_rows)


def claim(blocks: int, index: int, records: Sequence[Any]) -> Addressed:
    """Each former entity claims the component that has most of its vertices. The smallest root wins a tie."""
    if not (overlaps := _Overlaps.received(records)):
        return
    roots, root_rows = ranked(overlaps["root"])
    _, pair_entities, rows = _pairs(root_rows, ranked(pa.array(overlaps["entity"]))[1])
    sizes = _sums(rows, overlaps["size"], len(pair_entities))
    is_first, claims = np.zeros(len(rows), bool), np.zeros(len(sizes), bool)
    claims[_largest(pair_entities, sizes)] = True
    firsts = np.empty(len(sizes), np.int64)
    firsts[rows] = np.arange(len(rows))
    is_first[firsts] = True
    # Only one row of a pair has its whole size, so that it gives one event.
    overlaps |= {"size": sizes[rows] * is_first, "claims": claims[rows] & is_first & (overlaps["entity"] != NO_ENTITY)}
    yield from _Overlaps.sent(pa.table(overlaps), _homes(roots, blocks)[root_rows], blocks)


def settle_claims(index: int, records: Sequence[Any]) -> Addressed:
    """Each component takes the number of its largest claim. The smallest number wins a tie."""
    if not (overlaps := _Overlaps.received(records)):
        return
    roots, rows = ranked(overlaps.pop("root"))
    claims = np.flatnonzero(overlaps["claims"])
    claims = claims[np.argsort(overlaps["entity"][claims])]
    winners, kept = claims[_largest(rows[claims], overlaps["size"][claims])], np.full(len(roots), NO_ENTITY)
    kept[rows[winners]] = overlaps["entity"][winners]
    buckets = buckets_of(roots, BUCKETS)
    yield index, _Overlaps(pa.table(overlaps | {"component": rows, "kept": kept[rows], "bucket": buckets[rows]}))
    yield DRIVER, NewByBucket(*np.unique(buckets[kept == NO_ENTITY], return_counts=True))


def give_numbers(firsts: Array, blocks: int, index: int, records: Sequence[Any]) -> Addressed:
    """`firsts` has the first new number of each bucket."""
    if not (overlaps := _Overlaps.received(records)):
        return
    rows, former, sizes = overlaps["component"], overlaps["entity"], overlaps["size"]
    numbers, buckets = np.empty((2, rows.max() + 1), np.int64)
    numbers[rows], buckets[rows] = overlaps["kept"], overlaps["bucket"]
    new = np.flatnonzero(numbers == NO_ENTITY)
    new = new[stable_order(buckets[new])]
    numbers[new] = firsts[buckets[new]] + np.arange(len(new)) - offsets_of(np.bincount(buckets[new]))[buckets[new]]
    checksums = _sums(rows, overlaps["checksum"], len(numbers))
    answers = pa.table({"row": overlaps["row"], "entity": numbers[rows], "checksum": checksums[rows]})
    yield from _Numbers.sent(answers, overlaps["block"], blocks)

    yield index, _events("created", numbers[new], None, _sums(rows, sizes, len(numbers))[new])
    has_moved = (sizes > 0) & (former != NO_ENTITY) & (former != numbers[rows])
    for event, chosen in (("merged", has_moved & overlaps["claims"]), ("split", has_moved & ~overlaps["claims"])):
        yield index, _events(event, former[chosen], numbers[rows[chosen]], sizes[chosen])


def entities_of(block: Block, records: Sequence[Any]) -> tuple[Array, Array]:
    """Returns the number and the checksum of each vertex's entity."""
    surveyed, rows = one(_Surveyed, records), one(_Roots, records).rows
    found = {"entity": surveyed.entities.copy(), "checksum": surveyed.checksums.copy()}
    answers = _Numbers.received(records)
    for name, column in found.items() if len(rows) else ():
        of_roots = np.empty(rows.max() + 1, column.dtype)
        of_roots[answers["row"]] = answers[name]
        column[surveyed.changed] = of_roots[rows]
    return found["entity"], found["checksum"].view(np.int64)


def _former_rows(previous: Joined) -> tuple[pa.Array, dict[str, pa.Array]]:
    """Returns the ids and the columns of those rows of the earlier table that have a number."""
    ids, values = previous.ids, pa.array([], pa.int64()) if previous.values is None else previous.values
    columns = {"entity": values}
    if pa.types.is_struct(values.type):
        columns = {field.name.casefold(): x for field, x in zip(values.type, values.flatten(), strict=True)}
    if not columns["entity"].null_count:
        return ids, columns
    has_number = columns["entity"].is_valid()
    return ids.filter(has_number), {name: column.filter(has_number) for name, column in columns.items()}


def _events(event: str, entities: Array, into: Array | None, sizes: Array) -> Events:
    count = len(entities)
    columns = [
        pa.repeat(pa.scalar(event, pa.large_string()), count),
        entities,
        pa.nulls(count) if into is None else into,
    ]
    return Events(pa.table([*columns, sizes], EVENTS.names).cast(EVENTS))


def _homes(roots: pa.Array, blocks: int) -> Array:
    return buckets_of(roots, BUCKETS) % blocks


def _sums(rows: Array, values: Array, size: int) -> Array:
    """Returns exact sums by row. Those of checksums wrap around."""
    np.add.at(sums := np.zeros(size, values.dtype), rows, values)
    return sums


def _pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Returns both parts of the distinct pairs, in order, and each pair's position among those."""
    pairs, rows = ranked(pa.array(first.astype(np.int64) << 32 | second))
    return pairs.to_numpy() >> 32, pairs.to_numpy() & 2**32 - 1, rows


def _largest(keys: Array, sizes: Array) -> Array:
    """Returns the position of the largest size for each key. The first wins a tie."""
    order = np.lexsort((-sizes, keys))
    return np.asarray(order[np.diff(keys[order], prepend=-1) != 0])
