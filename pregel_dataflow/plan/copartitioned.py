"""Tables that are co-partitioned with a graph's blocks, and the exchanges that co-partition any other table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from pregel_dataflow.cluster.interface import Read
from pregel_dataflow.model.inference import Path, null_paths
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import FLOAT, ValueType
from pregel_dataflow.plan.dataset import Computed, Dataset, Input
from pregel_dataflow.plan.lineage import Plan, Reference
from pregel_dataflow.plan.pipeline import BlockTask, Pipeline
from pregel_dataflow.plan.place import Place
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, VertexList, only
from pregel_dataflow.storage.deriving import Values
from pregel_dataflow.storage.tables import Conversion, Table, is_spark_frame


@dataclass(frozen=True)
class CopartitionedTable:
    """The rows of a result or a graph, as the `data` of a `Table`. They need not pass through the driver."""

    reference: Reference
    read: Read[pa.RecordBatch]
    """Returns a block's rows, with the columns that `Builder.split` takes."""
    needs_block: bool
    is_placed_by_id: bool = False
    """Whether each row lies with the block of its id."""

    @property
    def dataset(self) -> Dataset:
        return self.reference.dataset

    def collected(self) -> pa.Table:
        return pa.Table.from_batches(self.dataset.collect(self.read, self.needs_block))

    def exchange(self, pipeline: Pipeline, task: BlockTask, blocks: int) -> None:
        """Runs an exchange of the pipeline where these rows are."""
        pipeline.exchange(task, self.dataset.sources(self.needs_block), blocks, on=self.dataset.cluster)

    def split(self, pipeline: Pipeline, builder: Builder) -> int:
        """Sends the rows to the builder's blocks, and returns their number."""
        self.exchange(pipeline, partial(_split, builder, self.read), builder.placement.blocks)
        return sum(only(int, pipeline.replies))


def _split(builder: Builder, read: Read[pa.RecordBatch], index: int, records: list[Any]) -> Addressed:
    batch = read(records)
    yield from builder.split(batch)
    yield DRIVER, len(batch)


def _converted(convert: Conversion, read: Read[pa.RecordBatch], records: list[Any]) -> pa.RecordBatch:
    return convert(read(records))


def with_conversion(table: Table, convert: Conversion) -> Table:
    """Returns the table with that function applied to its batches, by the tasks that read them."""
    if not isinstance(data := table.data, CopartitionedTable):
        return replace(table, convert=convert)
    return replace(table, data=replace(data, read=partial(_converted, convert, data.read), is_placed_by_id=False))


def current(data: Any) -> Any:
    """Returns a table's data. If the data is the rows of a graph that has been closed, it loads that graph again."""
    if not isinstance(data, CopartitionedTable):
        return data
    return replace(data, reference=replace(data.reference, dataset=data.reference.current_dataset()))


def inputs_of(data: Iterable[Any]) -> list[Input]:
    return [Input(each.dataset, each.needs_block) for each in only(CopartitionedTable, data)]


def plans_of(tables: Iterable[Table]) -> list[Plan]:
    return [data.reference.plan for data in only(CopartitionedTable, (table.data for table in tables))]


def places_of(tables: Iterable[Table]) -> list[Place]:
    data = [table.data for table in tables]
    frames = [Place.on(each.sparkSession) for each in data if is_spark_frame(each)]
    return frames + [each.reference.place for each in only(CopartitionedTable, data)]


def describe(table: Table) -> str:
    if isinstance(table.data, pa.Table):
        return f"{len(table.data):,} {'row' if len(table.data) == 1 else 'rows'} in this process"
    return "rows that lie with blocks" if isinstance(table.data, CopartitionedTable) else "a Spark DataFrame"


@dataclass(frozen=True)
class Listing:
    """What the driver learns of one block's rows of a table."""

    block: int
    nulls: set[Path]
    checksum: int


def placed_beside(
    other: Dataset, id: ValueType, table: Table, record: type[VertexList], name_vertex: Callable[[Any], str] = repr
) -> Computed[list[Listing]]:
    """Returns a dataset with one `record` for each block of `other`, which has that block's rows in order of id."""
    cluster, data = other.cluster, current(table.data)
    names = {"id": f"the column {next(iter(table.id_types), 'id')!r}"}
    types, placement = GraphTypes(id, FLOAT, table.value_type), replace(other.placement, id=id)
    builder = Builder(types, placement, True, True, names, name_vertex=name_vertex)
    merge, blocks = partial(_merge, builder, record), builder.placement.blocks

    def make(pipeline: Pipeline) -> list[Listing]:
        is_near = isinstance(data, CopartitionedTable) and cluster.reaches(data.dataset.cluster)
        if is_near and data.is_placed_by_id and data.dataset.placement == builder.placement:
            data.exchange(pipeline, partial(_merge_own, builder, merge, data.read), blocks)
        elif is_near:
            data.split(pipeline, builder)
            pipeline.exchange(merge, [], blocks)
        else:
            plain = data.collected() if isinstance(data, CopartitionedTable) else data
            _, rows = pipeline.split([plain], lambda _: replace(builder, conversions=[table.convert]))
            pipeline.sent = {"listed vertices": rows}
            pipeline.exchange(merge, [], blocks)
        return sorted(only(Listing, pipeline.replies), key=lambda listing: listing.block)

    return Computed(cluster, other.placement, inputs_of([data]), "place a table", make)


def _merge(builder: Builder, record: type[VertexList], index: int, records: list[Any]) -> Addressed:
    merged = builder.merged(records)
    nulls = set() if merged.values is None else null_paths(merged.values)
    made = record(merged.ids, merged.values)
    yield DRIVER, Listing(index, nulls, made.checksum if isinstance(made, Values) else 0)
    yield index, made


def _merge_own(builder: Builder, merge: Any, read: Read[pa.RecordBatch], index: int, records: list[Any]) -> Addressed:
    alone = replace(builder, placement=replace(builder.placement, blocks=1))
    yield from merge(index, [record for _, record in alone.split(read(records))])
