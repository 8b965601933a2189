"""Records that wait in an executor's local directory, since mapping a file costs far less than passing through Spark.

No such file is the only source of its records. A block comes from its RDD, and parked records from lineage.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pregel_dataflow.backends import wire
from pregel_dataflow.graph.build import only
from pregel_dataflow.kernel.output import Final

MISSING_BLOCK = "pregel: this executor cannot open the local copy of block"
MISSING_STATE = "pregel: this executor cannot open the state of block"


@dataclass(frozen=True)
class BlockFile:
    path: str

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


@dataclass(frozen=True)
class Parked:
    """Stands in a shuffle for what a block sent to itself."""

    path: str
    size: int


@dataclass(frozen=True)
class Recomputed:
    """Takes the place of a `Parked` whose file is lost."""

    records: list[Any]


@dataclass(frozen=True)
class Parking:
    """Where a stage may park records: in a folder beside the block's file."""

    name: str
    least_bytes: int
    stale: frozenset[str]
    """The folders that no lineage needs any more."""

    def park(self, handle: BlockFile, file_name: str, records: list[Any]) -> list[Any]:
        for name in self.stale:
            shutil.rmtree(Path(handle.folder, name), ignore_errors=True)
        size = sum(map(len, pieces := wire.pieces(records)))
        if only(Final, records) or size <= self.least_bytes:  # a result outlives the graph's folder
            return records
        with contextlib.suppress(OSError):  # the folder may have gone with its executor
            return [Parked(write(Path(handle.folder, self.name, file_name), pieces), size)]
        return records


def write(path: Path, pieces: Sequence[Any]) -> str:
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.writelines(pieces)
    os.replace(file.name, path)
    return str(path)


def read(path: str, complaint: str) -> Any:
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        return wire.loads(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    # Raised, not reported: Spark may be recomputing an old stage, whose reports nobody reads.
    raise FileNotFoundError(complaint)


def unparked(index: int, records: Sequence[Any]) -> list[Any]:
    found: list[Any] = []
    recomputed = only(Recomputed, records)
    for record in records:
        if isinstance(record, Parked):
            found += recomputed[0].records if recomputed else read(record.path, f"{MISSING_STATE} {index}")
        elif not isinstance(record, Recomputed):
            found.append(record)
    return found
