"""The blocks of a graph on one cluster. They are built once, and serve all runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pregel_dataflow.cluster.interface import Cluster, Handle, Read
from pregel_dataflow.errors import PregelError
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.plan.copartitioned import Listing
from pregel_dataflow.plan.dataset import CLOSED, Computed, Dataset, Input
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.spark.failures import Loss
from pregel_dataflow.storage import hubs
from pregel_dataflow.storage.block import Block, Memoizing
from pregel_dataflow.storage.build import DRIVER, Addressed, Builder, only, require_rearranged
from pregel_dataflow.storage.deriving import BlockReader, Values, one
from pregel_dataflow.storage.facts import BlockFacts, count_hubs, observed_types
from pregel_dataflow.storage.ids import locate

T = TypeVar("T")


class BuildSummary(NamedTuple):
    builder: Builder
    facts: Sequence[BlockFacts]


class Arrangement(NamedTuple):
    """Which edges the vertices of some blocks hold."""

    direction: str = "out"
    whole_hubs: bool = False
    """Whether even a hub holds all its own edges."""
    columns: tuple[str, ...] | None = None
    """The fields of the edges' values that are needed, or None for the whole values."""

    def has_columns_of(self, other: Arrangement) -> bool:
        return self.columns is None or (other.columns is not None and set(other.columns) <= set(self.columns))


AS_LOADED = Arrangement()


class BlockSet(Dataset, Memoizing):
    """Has the blocks with their out-edges, and any other arrangement of the edges that a run has asked for."""

    builder: Builder
    facts: Sequence[BlockFacts]

    def __init__(self, loaded: Computed[BuildSummary], owns_cluster: bool) -> None:
        self.cluster, self._owns_cluster = loaded.cluster, owns_cluster
        self.cluster.owners += owns_cluster
        self._arrangements = {AS_LOADED: loaded}
        self._lock, self._is_freed = threading.RLock(), False
        self._compute(loaded)
        super().__init__(loaded.cluster, self.builder.placement)

    @property
    def types(self) -> GraphTypes:
        return observed_types(self.builder.types, self.facts)

    def adjacency(self, arrangement: Arrangement = AS_LOADED) -> Adjacency:
        return Adjacency(self, self._arranged(arrangement), None)

    def sources(self, needs_block: bool = True) -> list[Handle]:
        return self.adjacency().sources()

    def split_hubs(self) -> None:
        """Splits the hubs of blocks that were made without that. Those blocks stay, for runs that need whole hubs."""
        if self._would_split(self.facts):
            whole = self._arrangements.pop(AS_LOADED)
            make = partial(_rearrange, whole, self.builder, AS_LOADED)
            split = Computed(self.cluster, self.placement, [Input(whole)], "split hubs", make)
            self._arrangements = {Arrangement(whole_hubs=True): whole, AS_LOADED: split}
            self._compute(split)

    def survey(self, look: Callable[[Block], T], arrangement: Arrangement) -> list[T]:
        """Returns what a function finds in each block of that arrangement. Unlike `collect`, it reads local copies."""
        adjacency = self.adjacency(arrangement)

        def make(pipeline: Pipeline) -> list[T]:
            pipeline.exchange(partial(_look, adjacency.reader, look), adjacency.local_copies(), self.placement.blocks)
            return [finding.value for finding in only(_Finding, pipeline.replies)]

        found = Computed(self.cluster, self.placement, [Input(self)], "sample the graph", make)
        try:
            return found.summary
        finally:
            found.free(in_use=False)

    def invalidate(self, loss: Loss | None) -> None:
        with self._lock:
            arrangements = list(self._arrangements.values())
        for blocks in arrangements:
            blocks.invalidate(loss)

    def free(self, in_use: bool) -> None:
        """Frees all arrangements. Blocks in this process stay for as long as a result refers to them."""
        with self._lock, ExitStack() as stack:
            self.cluster.owners -= self._owns_cluster
            if self._owns_cluster and not self.cluster.owners:
                stack.callback(self.cluster.close)
            self._owns_cluster = False
            self._is_freed = self.cluster.remote
            for blocks in self._arrangements.values():
                stack.callback(blocks.free, False)

    def require_open(self) -> None:
        if self._is_freed:
            raise PregelError(CLOSED)

    def _compute(self, loaded: Computed[BuildSummary]) -> None:
        try:
            self.builder, self.facts = loaded.summary
        except BaseException:
            self.free(in_use=False)
            raise

    def _arranged(self, wanted: Arrangement) -> Computed[BuildSummary]:
        """Returns blocks that serve as this arrangement, and builds them with just its columns if there are none."""
        with self._lock:
            self.require_open()
            for built in sorted(self._arrangements, key=lambda built: built.whole_hubs):
                if self._serves(built, wanted):
                    return self._arrangements[built]
            loaded, builder = self._arrangements[AS_LOADED], self.builder
            if wanted.whole_hubs:
                builder = replace(builder, split_hubs=False)
            if wanted.columns is not None:
                builder = replace(builder, types=builder.types.with_edge_columns(wanted.columns))
            make = partial(_rearrange, loaded, builder, wanted)
            label = "gather the edges of hubs" if wanted.direction == "out" else "load the in-edges"
            self._arrangements[wanted] = Computed(self.cluster, self.placement, [Input(loaded)], label, make)
            return self._arrangements[wanted]

    def _serves(self, built: Arrangement, wanted: Arrangement) -> bool:
        """Whether the blocks that were built will do. In a graph without hubs, `whole_hubs` makes no difference."""
        if built.direction != wanted.direction or not built.has_columns_of(wanted):
            return False
        if built.whole_hubs == wanted.whole_hubs:
            return True
        facts = self._arrangements[built].summary.facts
        return not (count_hubs(facts) if wanted.whole_hubs else self._would_split(facts))

    def _would_split(self, facts: Sequence[BlockFacts]) -> bool:
        rule = self.builder.split_hubs
        return hubs.are_uneven([x.edges for x in facts]) if rule == "auto" else bool(rule) and len(facts) > 1


class BlockSetWithValues(BlockSet):
    """The blocks of another graph, with a list of new vertex values beside each. No block is copied."""

    def __init__(self, parent: BlockSet, types: GraphTypes, values: Computed[list[Listing]]) -> None:
        Dataset.__init__(self, parent.cluster, parent.placement)
        self._parent, self._values, self._is_freed = parent, values, False
        try:
            nulls = {(), *(path for listing in values.summary for path in listing.nulls)}
        except BaseException:
            self.free(in_use=False)
            raise
        self.builder = replace(parent.builder, types=types)
        self.facts = [replace(x, vertex_nulls=nulls, unlisted_vertices=0, repeated_vertices=0) for x in parent.facts]

    def adjacency(self, arrangement: Arrangement = AS_LOADED) -> Adjacency:
        return Adjacency(self, self._parent.adjacency(arrangement).blocks, self._values)

    def invalidate(self, loss: Loss | None) -> None:
        if loss is not Loss.WORKERS:
            self._parent.invalidate(loss)
            self._values.invalidate(loss)

    def free(self, in_use: bool) -> None:
        self._is_freed = self.cluster.remote
        self._values.free(False)

    def unknown_ids(self) -> tuple[int, Any]:
        """Returns how many of the listed ids are not vertices, and the smallest of them."""
        found = self.collect(partial(_unknown_ids, self.builder.types), needs_block=True)
        return sum(count for count, _ in found), min((id for count, id in found if count), default=None)


@dataclass(frozen=True)
class _Finding:
    value: Any


def _look(reader: Read[Block], look: Callable[[Block], Any], index: int, records: list[Any]) -> Addressed:
    yield DRIVER, _Finding(look(reader(records)))


def _unknown_ids(types: GraphTypes, records: Sequence[Any]) -> tuple[int, Any]:
    ids = one(Values, records).ids
    rows = np.flatnonzero(locate(one(Block, records).topology.ids, ids) < 0)
    return len(rows), types.id.at(ids, rows[0]) if len(rows) else None


@dataclass(frozen=True)
class Adjacency:
    """A graph's blocks in one arrangement of its edges, with the vertex values that lie beside them, if any."""

    graph: BlockSet
    blocks: Computed[BuildSummary]
    values: Computed[list[Listing]] | None

    @property
    def cluster(self) -> Cluster:
        return self.graph.cluster

    @property
    def facts(self) -> Sequence[BlockFacts]:
        return self.blocks.summary.facts

    @property
    def reader(self) -> BlockReader:
        """Takes a block from the records that a task gets from `sources` or `local_copies`."""
        value_checksums = [listing.checksum for listing in self.values.summary] if self.values else []
        return BlockReader([facts.checksum for facts in self.facts], value_checksums)

    def sources(self) -> list[Handle]:
        self.graph.require_open()
        return [*self.blocks.sources(), *(self.values.sources() if self.values else ())]

    def local_copies(self) -> list[Handle]:
        """Returns sources that are quicker to open. The caller must retry its job after a locality miss."""
        blocks, *values = self.sources()
        return [self.cluster.local_copies(blocks), *values]


def _rearrange(
    loaded: Computed[BuildSummary], builder: Builder, wanted: Arrangement, pipeline: Pipeline
) -> BuildSummary:
    facts = loaded.summary.facts
    task = partial(_send_edges, BlockReader([each.checksum for each in facts]), builder, wanted)
    pipeline.exchange(task, [pipeline.cluster.local_copies(*loaded.sources())], builder.placement.blocks)
    built = pipeline.build_blocks(builder)
    require_rearranged(wanted.direction, facts, built)
    return BuildSummary(builder, built)


def _send_edges(
    reader: Read[Block], builder: Builder, wanted: Arrangement, index: int, records: list[Any]
) -> Addressed:
    return builder.rearrange(reader(records), wanted.direction, wanted.columns)
