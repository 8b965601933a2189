"""Records that wait in an executor's local directory, since mapping a file costs far less than passing through Spark.

No such file is the only source of its records. A block comes from its RDD, and the rest can be computed again. The
files are not encrypted, but are private to the user. All lie beside a block's copy, so there are none without that.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.interface import LocalityMiss
from pregel_dataflow.kernel.state import FinalState
from pregel_dataflow.spark.failures import MISSING_STATE
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import only


@dataclass(frozen=True)
class BlockFile:
    path: Path


@dataclass(frozen=True)
class Parked:
    """Names a file with the records that a block sent to itself. It goes through the shuffle in their place."""

    path: Path
    size: int


@dataclass(frozen=True)
class Parking:
    """Lets a stage park records in a folder beside the block's file. It is used only with a local master.

    There, PageRank by shuffle takes about a quarter longer without it. On a cluster the next task may run elsewhere.
    """

    name: str
    least_bytes: int
    stale: frozenset[str]
    """The folders that nothing needs any more."""

    def park(self, copy: BlockFile, file_name: str, records: list[Any]) -> list[Any]:
        for name in self.stale:
            shutil.rmtree(copy.path.with_name(name), ignore_errors=True)
        attachments: list[Any] = []
        size = sum(map(len, pieces := wire.pieces(records, attachments)))
        # A result outlives the graph's folder, and attachments may be too large to read back at once.
        if only(FinalState, records) or attachments or size <= self.least_bytes:
            return records
        with contextlib.suppress(OSError):  # the folder may have gone with its executor
            return [Parked(_write(copy.path.with_name(self.name) / file_name, pieces), size)]
        return records


class _DerivedFiles:
    """A `DerivedCache` in files beside the block's local copy, which are removed with it."""

    def __init__(self, block: Path) -> None:
        self.block, self._values = block, dict[str, Any]()

    def get(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = _read(self.block.with_suffix(f".{name}"))
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value
        if self.block.exists():
            with contextlib.suppress(OSError):
                self._values[name] = _read(_write(self.block.with_suffix(f".{name}"), wire.pieces(value)))


def copy(folder: str, index: int, block: Block) -> BlockFile:
    roots = _roots()
    path = Path(roots[index % len(roots)], folder, f"block-{index}")
    return BlockFile(path if path.exists() else _write(path, wire.pieces([block])))


def remove(folder: str) -> str:
    """Removes the folder from this executor's local directories, and returns a name that identifies the executor."""
    for root in _roots():
        shutil.rmtree(Path(root, folder), ignore_errors=True)
    return _roots()[0]


def opened(index: int, records: Sequence[Any]) -> Iterator[Any]:
    for record in records:
        if isinstance(record, BlockFile):
            (block,) = _read(record.path) or [LocalityMiss()]
            if isinstance(block, Block):
                block.remember("derived", partial(_DerivedFiles, record.path))
            yield block
        elif not isinstance(record, Parked):
            yield record
        elif parked := _read(record.path):
            yield from parked
        else:  # raised, not reported: Spark may be recomputing an old stage, whose reports nobody reads
            raise FileNotFoundError(f"{MISSING_STATE} {index}")


def by_name(record: Any) -> Any:
    """Returns the name of a block's file in place of a block that `opened` has given, and any other record as it is."""
    is_mapped = isinstance(record, Block) and isinstance(record.derived, _DerivedFiles)
    return BlockFile(record.derived.block) if is_mapped else record


def _roots() -> list[str]:
    return os.environ["SPARK_LOCAL_DIRS"].split(",")


def _write(path: Path, pieces: Sequence[Any]) -> Path:
    path.parent.mkdir(exist_ok=True, mode=0o700)
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=0o600)) as file:
            file.writelines(pieces)
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)  # on a full disk, Spark needs the room


def _read(path: Path) -> Any:
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        return wire.loads(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return None
