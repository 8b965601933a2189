"""Runs the exchanges that compute a graph or a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from pregel_dataflow.cluster.interface import Cluster, Handle, LocalityMiss, Shared
from pregel_dataflow.plan.table_view import Columns
from pregel_dataflow.storage import hubs
from pregel_dataflow.storage.block import EdgeList
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, Built, Inboxes, Size, VertexList, only
from pregel_dataflow.storage.conservation import require_conserved
from pregel_dataflow.storage.entities import Mail

BlockTask: TypeAlias = Callable[[int, list[Any]], Addressed]
"""One block's part in an exchange. It takes the block's index and its records."""


class Pipeline:
    """A sequence of exchanges. Each gets the output of the one before, and checks that no row was lost or repeated."""

    def __init__(self, cluster: Cluster, handles: list[Handle]) -> None:
        """Starts with no output. Every handle that is made goes into `handles`, for the caller to release."""
        self.cluster, self._handles = cluster, handles
        self.output: list[Handle] = []
        self.sent: dict[str, int] | None = None
        """The numbers of rows of each kind in the output."""
        self.replies: list[Any] = []
        """What the last exchange has sent to the driver."""

    def split(self, tables: Sequence[Any], builder_for: Callable[[int], Builder]) -> tuple[Builder, int]:
        """Starts with the rows of tables, as `Cluster.split` does. Returns the builder and the number of rows."""
        builder, handles, rows = self.cluster.split(tables, builder_for)
        self._handles += handles
        self.output = handles[-1:]
        return builder, rows

    def branch(self) -> Pipeline:
        """Returns a pipeline that starts with no output, and whose handles are released with those of this one."""
        return Pipeline(self.cluster, self._handles)

    def exchange(self, task: BlockTask, sources: Sequence[Handle], blocks: int, on: Cluster | None = None) -> None:
        """Runs the task on the sources and the last output, and delivers its records to so many blocks."""
        cluster = on or self.cluster
        handle, replies, _ = cluster.send(partial(_counted, cluster.share(task)), [*sources, *self.output], blocks)
        self._handles.append(handle)
        counts = only(_Counts, replies)
        if self.sent is not None:
            require_conserved("between two exchanges", self.sent, [count.found for count in counts])
        self.output, self.replies = [handle], replies
        names = dict.fromkeys([*_rows([]), *(name for count in counts for name in count.sent)])
        self.sent = {name: sum(count.sent.get(name, 0) for count in counts) for name in names}

    def build_blocks(self, builder: Builder) -> list[Built]:
        """Makes blocks of the edges and vertices in the output. `storage/build.py` describes the exchanges."""
        cluster, placement, shared = self.cluster, builder.placement, self.cluster.share(builder)
        indexed, replies, _ = cluster.exchange(partial(_index, shared), self.output)
        self._handles.append(indexed)

        rule, sizes = placement.blocks > 1 and builder.split_hubs, [size.edges for size in only(Size, replies)]
        diverted = any(size.diverted for size in only(Size, replies))
        if diverted or (hubs.are_uneven(sizes) if rule == "auto" else rule):
            least = hubs.least_degree(rule, sizes)
            found = hubs.chosen(cluster.collect(partial(_census, shared, least), self.output), placement, rule, least)
            if diverted or len(found.ids):
                self._handles.pop().release()
                del indexed  # in this process, that frees its memory
                settle = partial(_each_block, cluster.share(partial(hubs.settled, found, placement)))
                self.replace_output(cluster.exchange(settle, self.output).handle)
                indexed = cluster.exchange(partial(_index, shared), self.output).handle
        self.replace_output(indexed)
        return self._cache(partial(_assemble, shared), self.output)

    def cache_blocks(self, task: BlockTask, sources: Sequence[Handle]) -> list[Any]:
        """Ends with a task that makes each block itself, and sends its facts to the driver."""
        return self._cache(partial(_each_block, self.cluster.share(task)), [*sources, *self.output])

    def persist(self) -> None:
        """Cuts the lineage of the output, and releases all that has led to it."""
        (output,) = self.output
        earlier, self.output = list(self._handles), [self.cluster.persist(output)]
        self._handles[:] = self.output
        for handle in (handle for handle in earlier if handle is not self.output[0]):
            handle.release()

    def replace_output(self, handle: Handle) -> None:
        """Makes this the output. The earlier handles are released, unless Spark's lineage needs them."""
        others = [other for other in self._handles if other is not handle]
        self._handles[:] = [*others, handle]
        self.output = [handle]
        if self.cluster.has_lineage:
            self.cluster.trim(self._handles)
        else:
            del self._handles[:-1]
            for other in others:
                other.release()

    def _cache(self, task: Any, sources: Sequence[Handle]) -> list[Any]:
        handle, facts, _ = self.cluster.cache(task, sources)
        self.replace_output(handle)
        return facts


@dataclass(frozen=True)
class _Counts:
    found: dict[str, int]
    sent: dict[str, int]


def _rows(records: Sequence[Any]) -> dict[str, int]:
    vertices = sum(len(each.ids) for each in records if type(each) is VertexList)
    rows = sum(len(each.arrays[-1]) for each in only(Columns, records))
    counts = {"edges": sum(map(len, only(EdgeList, records))), "listed vertices": vertices, "rows": rows}
    for mail in only(Mail, records):
        name = f"rows of {type(mail).__name__.strip('_').lower()}"
        counts[name] = counts.get(name, 0) + len(mail.table)
    return counts


def _each_block(task: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        for miss in only(LocalityMiss, records):
            raise miss
        yield from task.value(index, records)


def _counted(task: Shared, inboxes: Inboxes) -> Addressed:
    yield from (output := list(_each_block(task, inboxes)))
    found = [record for records in inboxes.values() for record in records]
    yield DRIVER, _Counts(_rows(found), _rows([record for _, record in output]))


def _index(builder: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        yield from builder.value.index(index, records)


def _census(builder: Shared, least: int, records: list[Any]) -> hubs.Census:
    return hubs.census(records, builder.value.placement, least)


def _assemble(builder: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        yield from zip((index, DRIVER), builder.value.assemble(index, records), strict=True)
