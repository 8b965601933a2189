"""Turns what a block holds into rows that name vertices by id, and back. Any number of blocks can read them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.backends import frames
from pregel_dataflow.graph.block import Block, EdgeList
from pregel_dataflow.graph.build import DRIVER, Addressed, only
from pregel_dataflow.graph.ids import Array, concat, groups, locate, ranges
from pregel_dataflow.kernel import mail
from pregel_dataflow.kernel.columns import replace_at
from pregel_dataflow.kernel.records import Mail, State
from pregel_dataflow.kernel.shard import Shard
from pregel_dataflow.kernel.superstep import Job
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.guesses import declared, recast
from pregel_dataflow.model.types import ValueType

Tables: TypeAlias = Callable[[Job, Block, Sequence[Any]], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class SavedRows:
    table: str
    rows: pa.RecordBatch


def sealed(tables: Tables, writer: str, job: Job, block: Block, records: Sequence[Any]) -> Iterator[bytes]:
    """The block's chunks, and a last one without rows that counts them.

    A folder read back has a checksum whatever is missing from it. Only its writers know what should be there.
    """
    counts = Counter(blocks=1)
    for batch in tables(job, block, records):
        yield (chunk := frames.serialize(batch))
        counts.update({"chunks": 1, "bytes": len(chunk), "rows": len(batch), _table_of(batch): len(batch)})
    metadata = {"table": "seal", "writer": writer, "counts": json.dumps(counts)}
    yield frames.serialize(pa.record_batch([pa.array([], job.spec.id.stored)], ["id"], metadata=metadata))


def seals(chunks: Sequence[bytes], writer: str) -> list[Counter[str]]:
    """The counts of that writer's blocks, with the seals themselves."""
    found = [(frames.deserialize(chunk).schema.metadata, len(chunk)) for chunk in chunks]
    return [
        Counter(json.loads(metadata[b"counts"])) + Counter(chunks=1, bytes=size)
        for metadata, size in found
        if metadata.get(b"writer") == writer.encode()
    ]


def of_nothing(job: Job, block: Block, records: Sequence[Any]) -> Iterator[pa.RecordBatch]:
    return iter(())


def of_state(job: Job, block: Block, records: Sequence[Any]) -> Iterator[pa.RecordBatch]:
    shard, inbox = _shard(job, block, records), only(Mail, records)
    state = shard.state
    fresh = np.zeros(len(shard.ids), bool) if state.fresh is None else state.fresh
    yield from _chunks("vertices", job, id=shard.ids, value=state.values, active=state.active, fresh=fresh)
    if inbox:
        order = mail.sender_order(inbox)
        ids = concat([mail.target_ids(shard, each) for each in inbox]).take(order)
        messages = concat([each.messages for each in inbox]).take(order)
        yield from _chunks("messages", job, id=ids, order=np.arange(len(ids)), message=messages)
    if state.emitted:
        rows = concat(state.emitted)
        yield from _chunks("emitted", job, group=np.full(len(rows), block.index), order=np.arange(len(rows)), row=rows)


def of_edges(job: Job, block: Block, records: Sequence[Any]) -> Iterator[pa.RecordBatch]:
    """Nothing for a block whose edges are as they were loaded."""
    shard = _shard(job, block, records)
    if shard.rebuilt or shard.state.edge_values is not None:
        edges, offsets = shard.topology.edge_list(), shard.topology.offsets
        targets, values = (pa.LargeListArray.from_arrays(offsets, x) for x in (edges.dst, edges.filled_values()))
        yield from _chunks("edges", job, id=shard.ids, targets=targets, values=values)


def scatter(job: Job, chunk: bytes) -> Addressed:
    rows, placement = frames.deserialize(chunk), job.placement
    table = _table_of(rows)
    homes = rows["group"].to_numpy() % placement.blocks if table == "emitted" else placement.of(rows["id"])
    for home, positions in groups(homes, placement.blocks):
        yield home, SavedRows(table, rows.take(positions))


def gather(job: Job, block: Block, records: Sequence[Any]) -> Addressed:
    def read(table: str, *keys: str) -> dict[str, pa.Array]:
        batches = [saved.rows for saved in only(SavedRows, records) if saved.table == table]
        if not batches:
            return {}
        columns = {name: concat([batch[name] for batch in batches]) for name in batches[0].schema.names}
        columns |= {name: recast(columns[name], declared(x), x) for name, x in _kinds(job).items() if name in columns}
        order = pc.sort_indices(pa.table({key: columns[key] for key in keys}), [(key, "ascending") for key in keys])
        return {name: column.take(order) for name, column in columns.items()}

    vertices, messages, edges = read("vertices", "id"), read("messages", "order", "id"), read("edges", "id")
    ids = vertices.get("id", block.topology.ids[:0])
    if edges and locate(ids, edges["id"]).min() < 0:
        edges = {}  # their vertices are lost, as the counts will show
    shard = _with_topology(Shard.unstarted(job.spec, job.placement, block), ids, edges)
    emitted = read("emitted", "group", "order")
    shard = shard.updated(fresh=None, emitted=(emitted["row"],) if emitted else ())
    if vertices:
        active, fresh = (vertices[flag].to_numpy(zero_copy_only=False) for flag in ("active", "fresh"))
        shard = shard.updated(values=vertices["value"], active=active, fresh=fresh if fresh.any() else None)
    yield block.index, shard.state
    if messages:
        yield block.index, Mail(block.index, messages["message"], ids=messages["id"])
    held = {"vertices": len(shard.ids), "edges": shard.structure.num_out_edges, "messages": len(messages.get("id", ()))}
    yield DRIVER, held | {"rows": sum(len(saved.rows) for saved in only(SavedRows, records))}


def _with_topology(shard: Shard, ids: pa.Array, edges: dict[str, pa.Array]) -> Shard:
    """Rebuilds the loaded block only if its vertices or the targets of its edges differ."""
    shard = shard.with_vertices(ids.filter(pa.array(locate(shard.ids, ids) < 0)))
    removed = locate(ids, shard.ids) < 0
    if not edges:
        return shard.without(removed, None)
    topology, owners = shard.topology, locate(shard.ids, edges["id"])
    degrees = np.diff(topology.offsets)[owners]
    old = ranges(topology.offsets[owners], degrees)
    sources = edges["id"].take(pc.list_parent_indices(edges["targets"]))
    saved = EdgeList(sources, edges["targets"].flatten(), edges["values"].flatten())
    same_degrees = np.array_equal(degrees, edges["targets"].value_lengths().to_numpy())
    if same_degrees and saved.dst.equals(topology.targets.take(topology.slots[old])):
        values = replace_at(topology.filled_values(), old, saved.filled_values())
        return shard.updated(edge_values=values).without(removed, None)
    dead = np.zeros(len(topology.slots), bool)
    dead[old] = True
    return shard.without(removed, dead, saved or None)


def _shard(job: Job, block: Block, records: Sequence[Any]) -> Shard:
    return Shard(job.spec, job.placement, block, only(State, records)[0])


def _kinds(job: Job) -> dict[str, ValueType]:
    """A checkpoint has the declared types, so that it does not depend on what a compiler guessed."""
    spec = job.spec
    return {"value": spec.value, "message": spec.message, "row": spec.row, "values": ListOf(spec.edge)}


def _chunks(table: str, job: Job, **columns: pa.Array | Array) -> list[pa.RecordBatch]:
    columns |= {name: recast(columns[name], x, declared(x)) for name, x in _kinds(job).items() if name in columns}
    return frames.slices(pa.table(columns, metadata={"table": table}))


def _table_of(batch: pa.RecordBatch) -> str:
    return str(batch.schema.metadata[b"table"].decode())
