"""The tasks that build blocks on a cluster, and the choice of how many."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pregel_dataflow.backends import wire
from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.graph.build import DRIVER, Addressed, Builder, only

ONE_BLOCK_EDGES = 500_000
"""Up to here, one task computes a superstep faster than Spark can schedule two."""
BLOCK_EDGES = 32_000_000
CHANGED_INPUT = "Spark lost a block and read the input again, but got other rows. Save the input to a table first"
_ROWS_PER_PARCEL = 1 << 21


@dataclass(frozen=True)
class RowCount:
    rows: int


def blocks_for(rows: int, cores: int) -> int:
    return 1 if rows <= ONE_BLOCK_EDGES else cores * math.ceil(rows / (BLOCK_EDGES * cores))


def errors_as_data(records: Addressed) -> list[tuple[int, Any]]:
    """Spark would retry a task that raises, and then bury the message in a stack trace."""
    try:
        return list(records)
    except PregelError as error:
        return [(DRIVER, error)]


def raise_first_error(records: Sequence[Any]) -> None:
    for error in only(PregelError, records):
        raise error


def raise_if_input_changed(failure: str) -> None:
    if CHANGED_INPUT in failure:
        raise GraphError(CHANGED_INPUT) from None


def split(builder: Builder, sender: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, bytes]]:
    for number, batch in enumerate(coalesced(batches)):
        yield from wire.send([*errors_as_data(builder.split(batch)), (DRIVER, RowCount(len(batch)))], sender, number)


def coalesced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's batches of 10,000 rows would make too many parcels."""
    pending: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        pending.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _ROWS_PER_PARCEL or size >= wire.FRAME_BYTES:
            yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
            pending, rows, size = [], 0, 0
    if rows:
        yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
