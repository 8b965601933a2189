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

from pregel_dataflow.blocks import saved
from pregel_dataflow.blocks.build import DRIVER, Addressed, Builder, only
from pregel_dataflow.blocks.facts import describe
from pregel_dataflow.errors import GraphError, first_line
from pregel_dataflow.runtime.block_set import BlockSet
from pregel_dataflow.runtime.holder import each_block
from pregel_dataflow.transports.contract import Held, Transport


def damaged(path: str, cause: str) -> GraphError:
    return GraphError(f"the saved graph {path} is damaged or has changed: {cause}")


@dataclass(frozen=True)
class _Scatterer(Builder):
    path: str

    def split(self, batch: pa.RecordBatch) -> Addressed:
        for cell in batch.column(0):
            try:
                block = range(self.placement.blocks)[saved.block_number(cell.as_buffer())]
            except Exception:
                raise damaged(self.path, "one of its chunks cannot be read") from None
            yield block, np.frombuffer(cell.as_buffer(), np.uint8)


class Opened(BlockSet):
    def __init__(
        self,
        transport: Transport,
        builder: Builder,
        manifest: saved.Manifest,
        path: str,
        mounted: Path | None,
        chunks: Callable[[], Any],
    ) -> None:
        """`mounted` is the folder of chunks, if tasks can read it themselves. `chunks` gives a table of them."""
        self.builder, self._manifest, self._path, self._mounted, self._chunks = builder, manifest, path, mounted, chunks
        super().__init__(transport)

    def _load(self) -> None:
        if self._mounted:
            with suppress(GraphError):  # a platform may have shared the chunks among the files in its own way
                read = partial(_from_files, self._mounted, self._manifest, self._path)
                return self._assemble(read, [self.transport.nothing(self.builder.placement.blocks)])
        scatterer = _Scatterer(**vars(self.builder), path=self._path)
        _, sources, _ = self.transport.split([self._chunks()], lambda _: scatterer)
        self._assemble(partial(_from_records, self._manifest, self._path), sources)

    def _assemble(self, part: Any, sources: list[Held]) -> None:
        self._sources += sources
        self._cache(partial(each_block, self.transport.share(part)), sources[-1:], lambda _: None)


def _from_files(folder: Path, manifest: saved.Manifest, path: str, index: int, records: Sequence[Any]) -> Addressed:
    try:
        files = [pq.ParquetFile(file, memory_map=True) for file in sorted(folder.glob(f"part-{index:05}[-.]*parquet"))]
        chunks = [batch.column(0)[0].as_buffer() for file in files for batch in file.iter_batches(1, use_threads=False)]
    except (OSError, pa.ArrowException) as error:
        raise damaged(path, first_line(error)) from None
    return _built(manifest, path, index, chunks)


def _from_records(manifest: saved.Manifest, path: str, index: int, records: Sequence[Any]) -> Addressed:
    return _built(manifest, path, index, list(map(pa.py_buffer, only(np.ndarray, records))))


def _built(manifest: saved.Manifest, path: str, index: int, chunks: Sequence[Any]) -> Addressed:
    try:
        block = saved.block_from(manifest, index, chunks)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise damaged(path, f"of block {index}, {first_line(error)}") from None
    yield index, block
    yield DRIVER, describe(block, 0, 0)
