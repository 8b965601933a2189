"""Lets workers read a DataFrame's Parquet files themselves, where they can.

Spark makes rows of Parquet's columns, and Arrow's columns of those rows. That takes longer than the rest of a load.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq

_TYPES = {
    "integer": [pa.int32()],
    "long": [pa.int64()],
    "float": [pa.float32()],
    "double": [pa.float64()],
    "string": [pa.string(), pa.large_string()],
}
"""Spark's types that both readers take alike, and how a file must have them."""
_ROWS_PER_TASK = 1 << 24
_ROWS_PER_BATCH = 1 << 20
_VERIFY = {} if pa.__version__.startswith("14.") else {"page_checksum_verification": True}
"""In place of Hadoop's .crc files. The option came with pyarrow 15."""


@dataclass(frozen=True)
class Scan:
    columns: dict[str, str]
    """The files' name for each of the DataFrame's."""
    shares: list[list[tuple[str, int]]]
    """The files and row groups of each task."""

    def batches(self, task: int) -> Iterator[pa.RecordBatch]:
        for path, group in self.shares[task]:
            with pq.ParquetFile(path, **_VERIFY) as file:
                for batch in file.iter_batches(_ROWS_PER_BATCH, [group], list({*self.columns.values()}), False):
                    columns = [batch[name] for name in self.columns.values()]
                    wide = [x.cast(pa.large_string()) if x.type == pa.string() else x for x in columns]
                    yield pa.RecordBatch.from_arrays(wide, list(self.columns))


def plain_scan(frame: Any, cores: int) -> Scan | None:
    """None unless the DataFrame just picks columns from Parquet files on a mounted file system."""
    plan = frame._jdf.queryExecution().optimizedPlan()
    sources = _stored_columns(plan)
    if sources is None:
        return None
    groups: list[tuple[str, int, int]] = []
    for url in map(urlparse, sorted(frame.inputFiles())):
        if url.scheme != "file":
            return None
        try:
            footer = pq.read_metadata(path := unquote(url.path))
            schema = footer.schema.to_arrow_schema()
        except (pa.ArrowException, OSError):
            return None
        if not all(schema.names.count(name) == 1 and schema.field(name).type in _TYPES[kind] for name, kind in sources):
            return None
        groups += [(path, group, footer.row_group(group).num_rows) for group in range(footer.num_row_groups)]
    rows, before = sum(size for *_, size in groups), 0
    shares: list[list[tuple[str, int]]] = [[] for _ in range(cores * math.ceil((rows + 1) / (cores * _ROWS_PER_TASK)))]
    for path, group, size in groups:
        shares[(before + size // 2) * len(shares) // (rows + 1)].append((path, group))
        before += size
    return Scan(dict(zip(frame.columns, (name for name, _ in sources), strict=True)), shares)


def _stored_columns(plan: Any) -> list[tuple[str, str]] | None:
    """The name and type in the files of each column of the plan."""
    projects = plan.nodeName() == "Project"
    leaf = plan.child() if projects else plan
    if leaf.nodeName() != "LogicalRelation" or not _is_plain_parquet(leaf.relation()):
        return None
    columns, found = plan.projectList() if projects else plan.output(), []
    for column in map(columns.apply, range(columns.size())):
        source = column.child() if column.nodeName() == "Alias" else column
        if source.nodeName() != "AttributeReference" or source.metadata().json() != "{}":
            return None
        if str(kind := json.loads(source.dataType().json())) not in _TYPES or "." in source.name():
            return None
        found.append((source.name(), kind))
    return found


def _is_plain_parquet(relation: Any) -> bool:
    """Delta's format is a subclass of Parquet's, so the names must match exactly."""
    if relation.getClass().getSimpleName() != "HadoopFsRelation":
        return False
    options = set(relation.options().keys().mkString(" ").lower().split())
    return bool(
        relation.fileFormat().getClass().getSimpleName() == "ParquetFileFormat"
        and relation.location().getClass().getSimpleName() == "InMemoryFileIndex"
        and relation.partitionSchema().isEmpty()
        and options <= {"path", "paths", "recursivefilelookup"}
    )
