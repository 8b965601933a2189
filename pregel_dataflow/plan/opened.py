"""The blocks of a saved graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pregel_dataflow.cluster.interface import Cluster
from pregel_dataflow.errors import GraphError, first_line
from pregel_dataflow.plan.block_set import BlockSet, BuildSummary
from pregel_dataflow.plan.dataset import Computed
from pregel_dataflow.plan.graphs import LOADING
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.storage import saved
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, only
from pregel_dataflow.storage.facts import describe


def damaged(path: str, cause: str) -> GraphError:
    return GraphError(f"the saved graph {path} is damaged or has changed: {cause}")


def replaced(path: str) -> GraphError:
    return GraphError(f"the saved graph {path} was replaced or removed after it was opened; open it again")


@dataclass(frozen=True)
class _Scatterer(Builder):
    path: str

    def split(self, batch: pa.RecordBatch, table: int | None = None) -> Addressed:
        for cell in batch.column(0):
            try:
                block = range(self.placement.blocks)[saved.block_number(cell.as_buffer())]
            except Exception:
                raise damaged(self.path, "one of its chunks cannot be read") from None
            yield block, np.frombuffer(cell.as_buffer(), np.uint8)


def open_blocks(
    cluster: Cluster,
    builder: Builder,
    manifest: saved.Manifest,
    path: str,
    mounted: Path | None,
    chunks: Callable[[], Any],
) -> BlockSet:
    """Loads a saved graph. Tasks read the folder `mounted` if it is given, or else the table that `chunks` returns."""

    def make(pipeline: Pipeline) -> BuildSummary:
        if mounted:
            with suppress(GraphError):  # a platform may have shared the chunks among the files in its own way
                pipeline.replace_output(cluster.nothing(builder.placement.blocks))
                return BuildSummary(builder, pipeline.cache_blocks(partial(_from_files, mounted, manifest, path), []))
        pipeline.split([chunks()], lambda _: _Scatterer(**vars(builder), path=path))
        return BuildSummary(builder, pipeline.cache_blocks(partial(_from_records, manifest, path), []))

    return BlockSet(Computed(cluster, builder.placement, [], LOADING, make), owns_cluster=True)


def _from_files(folder: Path, manifest: saved.Manifest, path: str, index: int, records: Sequence[Any]) -> Addressed:
    """Reads a block from its own files. The user sees its error only if they could be read once, and are read again."""
    try:
        files = [pq.ParquetFile(file, memory_map=True) for file in sorted(folder.glob(f"part-{index:05}[-.]*parquet"))]
        chunks = [batch.column(0)[0].as_buffer() for file in files for batch in file.iter_batches(1, use_threads=False)]
        yield from _built(manifest, path, index, chunks)
    except (OSError, pa.ArrowException, GraphError):
        raise replaced(path) from None


def _from_records(manifest: saved.Manifest, path: str, index: int, records: Sequence[Any]) -> Addressed:
    return _built(manifest, path, index, list(map(pa.py_buffer, only(np.ndarray, records))))


def _built(manifest: saved.Manifest, path: str, index: int, chunks: Sequence[Any]) -> Addressed:
    try:
        block = saved.block_from(manifest, index, chunks)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise damaged(path, f"of block {index}, {first_line(error)}") from None
    yield index, block
    yield DRIVER, describe(block, 0, 0)
