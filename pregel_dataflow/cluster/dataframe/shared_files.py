"""Packets in files that all tasks can open, such as those of a mounted volume. They never pass through Spark.

Each attempt of a task writes a file of its own, and tells the driver where each packet lies in it. Spark reports only
one attempt of each task, so the files of others are never read.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pregel_dataflow.cluster.remote import Packets
from pregel_dataflow.spark.failures import MISSING_FILE
from pregel_dataflow.storage.build import DRIVER


class Extent(NamedTuple):
    path: str
    offset: int
    size: int


@dataclass
class Extents:
    """Says where the packets for each block are."""

    of_block: dict[int, list[Extent]] = field(default_factory=dict)

    @staticmethod
    def united(parts: Sequence[Extents]) -> Extents:
        whole = Extents()
        for part in parts:
            for block, extents in part.of_block.items():
                whole.of_block.setdefault(block, []).extend(extents)
        return whole

    @property
    def size(self) -> int:
        return sum(extent.size for extents in self.of_block.values() for extent in extents)

    def read(self, blocks: Sequence[int]) -> Iterator[bytes]:
        for block in blocks:
            yield from map(_packet_at, self.of_block.get(block, ()))

    def write(self, folder: str, packets: Packets) -> Packets:
        """Writes the packets for blocks to a new file, and notes their extents. Yields those for the driver."""
        Path(folder).mkdir(exist_ok=True)  # without its parent, this host lacks the mount
        path, offset = f"{folder}/packets-{uuid.uuid4().hex}", 0
        with open(path, "xb") as file:
            for address, packet in packets:
                if address == DRIVER:
                    yield address, packet
                else:
                    self.of_block.setdefault(address, []).append(Extent(path, offset, len(packet)))
                    offset += file.write(packet)


def _packet_at(extent: Extent) -> bytes:
    with suppress(FileNotFoundError), open(extent.path, "rb") as file:
        file.seek(extent.offset)
        if len(packet := file.read(extent.size)) == extent.size:
            return packet
    raise OSError(f"{MISSING_FILE}: {extent.path}")
