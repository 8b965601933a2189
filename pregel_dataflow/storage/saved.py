"""Writes and reads the chunks of a saved graph's blocks, and its manifest. See docs/reference/formats.md."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model.described import describe, kind_of
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.storage.batches import deserialize, serialize, slices
from pregel_dataflow.storage.block import Block, Topology, all_in
from pregel_dataflow.storage.hubs import Rule
from pregel_dataflow.storage.ids import Array

FORMAT = 3
_ADDED: dict[int, dict[str, Any]] = {3: {"catalog": None}, 2: {"split_hubs": "auto", "hubs": 0, "lookup": None}}
"""The fields that each format added, with their defaults. A graph is saved in the oldest format that can hold it."""


class Newer(Exception):
    pass


@dataclass(frozen=True)
class Manifest:
    """Describes a saved graph: its types, its placement, and the folder and digests of its chunks."""

    types: GraphTypes
    directed: bool
    weighted: bool
    doubt: str
    hashed: bool
    """Whether the vertices are placed by the hash, and not by a user's function."""
    edges: int
    folder: str
    blocks: list[list[int]]
    """The digest of each block's chunks."""
    split_hubs: Rule = "auto"
    hubs: int = 0
    lookup: list[Any] | None = None
    """The description of a `Lookup`, if one places the vertices."""
    catalog: dict[str, Any] | None = None
    """The labels and relations of a property graph."""

    def to_bytes(self) -> bytes:
        kinds = {"id": self.types.id, "edge": self.types.edge, "vertex": self.types.vertex}
        body = {"format": FORMAT, **vars(self), "types": {name: x and describe(x) for name, x in kinds.items()}}
        for format, added in _ADDED.items():
            if body["format"] == format and all(body[name] == usual for name, usual in added.items()):
                body = {name: value for name, value in body.items() if name not in added} | {"format": format - 1}
        return json.dumps({**body, "crc32": _checksum(body)}, indent=1).encode()

    @staticmethod
    def from_bytes(data: bytes) -> Manifest:
        body = json.loads(data)
        if body["format"] > FORMAT:
            raise Newer(body["format"])
        if body.pop("crc32") != _checksum(body):
            raise ValueError("its manifest does not match its checksum")
        del body["format"]
        return Manifest(**body | {"types": GraphTypes(**{name: x and kind_of(x) for name, x in body["types"].items()})})


def _checksum(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def digest(chunks: Iterable[Any]) -> list[int]:
    """Returns the number of chunks, their total bytes, and the sum of their CRC-32s."""
    return [sum(column) for column in zip((0, 0, 0), *((1, len(x), zlib.crc32(x)) for x in chunks), strict=True)]


def chunks_of(block: Block) -> Iterator[bytes]:
    """Yields a block's columns as serialized chunks. The last chunk is a seal, with the digest of the others."""
    topology, total = block.topology, np.zeros(3, np.int64)
    columns = {
        name: _column(topology, name) for name in ("ids", "offsets", "slots", "targets", "target_starts", "edge_values")
    }
    columns |= {"values": block.input_values, "routes": block.routes, "route_starts": block.route_starts}
    if block.mirrors:
        columns |= {
            f"mirror_{name}": _column(block.mirrors, name) for name in ("ids", "offsets", "slots", "edge_values")
        }
        columns["away"] = topology.away
    for name, column in columns.items():
        if column is not None:
            column = pa.array(column) if isinstance(column, np.ndarray) else column
            for piece, batch in enumerate(slices(pa.table([column], [name])) or [pa.record_batch([column], [name])]):
                yield (
                    chunk := serialize(batch.replace_schema_metadata({"block": str(block.index), "piece": str(piece)}))
                )
                total += digest([chunk])
    yield serialize(pa.record_batch([pa.array(total)], ["seal"], metadata={"block": str(block.index)}))


def _column(topology: Topology, name: str) -> Any:
    """Returns the column that is saved under this name. The format calls the ghost index "slots"."""
    return topology.ghost_index if name == "slots" else getattr(topology, name)


def block_number(chunk: Any) -> int:
    return int(pa.ipc.open_stream(chunk).schema.metadata[b"block"])


def seals(chunks: Sequence[bytes]) -> list[tuple[int, list[int], bytes]]:
    """Returns (block, digest, chunk) for each seal among the chunks, in order of block."""
    found = [(chunk, deserialize(chunk)) for chunk in chunks]
    return sorted(
        (block_number(chunk), x["seal"].to_pylist(), chunk) for chunk, x in found if x.schema.names == ["seal"]
    )


def block_from(manifest: Manifest, index: int, chunks: Sequence[Any]) -> Block:
    """Rebuilds a block from its chunks, and raises a ValueError if any is missing or damaged.

    Machine code trusts a block's indices, so their bounds are checked too.
    """
    kept = [chunk for chunk in chunks if pa.ipc.open_stream(chunk).schema.names != ["seal"]]
    if (found := digest(kept)) != manifest.blocks[index]:
        missing = manifest.blocks[index][0] - found[0]
        raise ValueError(f"{missing} of its chunks are missing" if missing > 0 else "it does not match its checksum")
    pieces = defaultdict(list)
    for batch in sorted(map(deserialize, kept), key=lambda batch: int(batch.schema.metadata[b"piece"])):
        batch.validate(full=True)
        pieces[batch.schema.names[0]].append(batch.column(0))
    types, count = manifest.types, len(manifest.blocks)

    def column(name: str, arrow: pa.DataType, size: int | None = None) -> pa.Array:
        if (
            name not in pieces
            or (whole := pa.concat_arrays(pieces[name]).cast(arrow)) is None
            or size not in (None, len(whole))
        ):
            raise ValueError(f"its column {name} is missing or has the wrong length")
        return whole

    def positions(name: str, limit: int) -> Array:
        numbers = column(name, pa.int32()).to_numpy()
        if len(numbers) and numbers.view(np.uint32).max() >= limit:
            raise ValueError(f"its column {name} points outside the block")
        return np.asarray(numbers)

    def bounds(name: str, parts: int, end: int) -> Array:
        numbers = column(name, pa.int64(), parts + 1).to_numpy()
        if numbers[0] or numbers[-1] != end or (np.diff(numbers) < 0).any():
            raise ValueError(f"its column {name} points outside the block")
        return np.asarray(numbers)

    def topology_of(prefix: str, ids: pa.Array, targets: pa.Array, starts: Array) -> Topology:
        slots, values = positions(f"{prefix}slots", len(targets)), f"{prefix}edge_values"
        weights = column(values, types.edge.stored, len(slots)) if values in pieces else None
        return Topology(ids, bounds(f"{prefix}offsets", len(ids), len(slots)), slots, targets, starts, weights)

    ids, targets = column("ids", types.id.stored), column("targets", types.id.stored)
    topology, mirrors = topology_of("", ids, targets, bounds("target_starts", count, len(targets))), None
    if manifest.hubs:
        hubs = column("mirror_ids", types.id.stored, manifest.hubs)
        mirrors = topology_of("mirror_", hubs, ids, all_in(index, count, len(ids)))
    if "away" in pieces:
        topology = replace(topology, away=column("away", pa.int64(), len(ids)).to_numpy())
    values = column("values", types.vertex.stored, len(ids)) if types.vertex else None
    routes = positions("routes", len(ids))
    return Block.of(index, topology, values, routes, bounds("route_starts", count, len(routes)), mirrors)
