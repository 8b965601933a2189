"""The operations that make a graph from tables or from another graph. `subgraph.py` has one more."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pregel_dataflow.cluster.interface import Read
from pregel_dataflow.errors import GraphError
from pregel_dataflow.model.snapshot import Snapshot
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import ValueType
from pregel_dataflow.plan import copartitioned, selecting
from pregel_dataflow.plan.block_set import BlockSet, BlockSetWithValues, BuildSummary
from pregel_dataflow.plan.copartitioned import CopartitionedTable
from pregel_dataflow.plan.dataset import Computed, Dataset, Input
from pregel_dataflow.plan.functions import Merger
from pregel_dataflow.plan.lineage import GraphOperation, Plan, Reference
from pregel_dataflow.plan.pipeline import BlockTask, Pipeline
from pregel_dataflow.plan.place import Place
from pregel_dataflow.plan.table_view import TableView
from pregel_dataflow.storage import deriving, lookup
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Addressed, Builder, require_whole
from pregel_dataflow.storage.ids import Placement
from pregel_dataflow.storage.tables import Table

LOADING = "load the graph"


@dataclass(frozen=True, eq=False)
class Load(GraphOperation):
    tables: Sequence[Table]
    """The edges, and then any tables of vertices."""
    builder: Builder
    """The builder's placement has 0 blocks if the cluster is to choose their number."""

    @property
    def inputs(self) -> Sequence[Plan]:
        return copartitioned.plans_of(self.tables)

    @property
    def places(self) -> Sequence[Place]:
        return copartitioned.places_of(self.tables)

    @property
    def details(self) -> str:
        edges, *vertices = map(copartitioned.describe, self.tables)
        return ", ".join([f"edges from {edges}", *(f"vertices from {each}" for each in vertices)])

    def load(self, place: Place) -> BlockSet:
        cluster, data = place.cluster(), [copartitioned.current(table.data) for table in self.tables]
        colocated = [
            x
            for x in data
            if isinstance(x, CopartitionedTable) and cluster.remote and cluster.reaches(x.dataset.cluster)
        ]
        others = [at for at, x in enumerate(data) if not any(x is each for each in colocated)]
        least_blocks, builder = max((table.dataset.placement.blocks for table in colocated), default=0), self.builder

        def builder_for(suggested_blocks: int) -> Builder:
            blocks = builder.placement.blocks or max(suggested_blocks, least_blocks)
            conversions = [self.tables[at].convert for at in others]
            return replace(builder, placement=replace(builder.placement, blocks=blocks), conversions=conversions)

        def make(pipeline: Pipeline) -> BuildSummary:
            nonlocal builder  # blocks that are lost must be loaded again in the same number
            plain = [x.collected() if isinstance(x, CopartitionedTable) else x for x in map(data.__getitem__, others)]
            builder, rows = pipeline.split(plain, builder_for) if plain else (builder_for(0), 0)
            for table in colocated:
                rows += table.split(branch := pipeline.branch(), builder)
                pipeline.output += branch.output
            built = pipeline.build_blocks(builder)
            builder.require_rows(rows, built)
            return BuildSummary(builder, built)

        loaded = Computed(cluster, builder.placement, copartitioned.inputs_of(data), LOADING, make)
        return BlockSet(loaded, owns_cluster=True)


@dataclass(frozen=True, eq=False)
class Derivation(GraphOperation):
    """An operation on the blocks of one parent graph, which runs on the parent's cluster."""

    parent: Plan

    @property
    def tables(self) -> Sequence[Table]:
        return ()

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.parent, *copartitioned.plans_of(self.tables)]

    @property
    def places(self) -> Sequence[Place]:
        return copartitioned.places_of(self.tables)

    def load(self, place: Place) -> BlockSet:
        return self.derive(self.parent.load(place))

    @abstractmethod
    def derive(self, parent: BlockSet) -> BlockSet: ...


@dataclass(frozen=True, eq=False)
class WithValues(Derivation):
    table: Table
    types: GraphTypes

    @property
    def tables(self) -> Sequence[Table]:
        return [self.table]

    @property
    def details(self) -> str:
        return f"from {copartitioned.describe(self.table)}"

    def derive(self, parent: BlockSet) -> BlockSet:
        values = copartitioned.placed_beside(parent, self.types.id, self.table, deriving.Values)
        return BlockSetWithValues(parent, self.types, values)


@dataclass(frozen=True, eq=False)
class AddVertices(GraphOperation):
    """Gives a graph the values of a table, and also the table's ids that are no vertices yet. That takes a new load."""

    parent: Plan
    table: Table
    builder: Builder
    has_weights: bool

    @property
    def inputs(self) -> Sequence[Plan]:
        return [self.parent, *copartitioned.plans_of([self.table])]

    @property
    def places(self) -> Sequence[Place]:
        return copartitioned.places_of([self.table])

    @property
    def details(self) -> str:
        return f"from {copartitioned.describe(self.table)}"

    def load(self, place: Place) -> BlockSet:
        """Loads the graph anew.

        If the parent is just an unloaded table of edges, reading that directly saves a load.
        """
        if (edges := only_edges(self.parent)) and place not in self.parent.datasets:
            return Load([edges, self.table], self.builder).load(place)
        blocks: BlockSet = self.parent.load(place)
        reference, types, reader = Reference(self.parent, place, blocks), blocks.types, blocks.adjacency().reader
        of_edges = TableView.of_edges(types, reader, self.builder.directed, not self.has_weights)
        edges = selecting.select(reference, of_edges, "edges", {"src": "src", "dst": "dst"}, None, "value")
        ids = selecting.select(reference, TableView.of_vertices(types, reader), "vertices", {"id": "id"}, [], "")
        return Load([edges, ids, self.table], self.builder).load(place)


def only_edges(plan: Plan) -> Table | None:
    """Returns the table of edges, if the plan loads just that."""
    operation = plan.operation
    return operation.tables[0] if isinstance(operation, Load) and len(operation.tables) == 1 else None


class Reverse(Derivation):
    def derive(self, parent: BlockSet) -> BlockSet:
        return _rebuilt(parent, parent.builder, [partial(deriving.reorient, True)])


class Undirected(Derivation):
    def derive(self, parent: BlockSet) -> BlockSet:
        return _rebuilt(parent, replace(parent.builder, directed=False), [partial(deriving.reorient, False)])


class Directed(Derivation):
    """Gives each edge of an undirected graph one direction, from its smaller id."""

    def derive(self, parent: BlockSet) -> BlockSet:
        return _rebuilt(parent, replace(parent.builder, directed=True), [deriving.direct])


@dataclass(frozen=True, eq=False)
class Simple(Derivation):
    combine: Snapshot

    @property
    def details(self) -> str:
        return f"parallel edges merged by {self.combine.name}"

    def derive(self, parent: BlockSet) -> BlockSet:
        merge = Merger(self.combine.function(), parent.types)
        return _rebuilt(parent, parent.builder, [partial(deriving.simplify, merge)])


@dataclass(frozen=True, eq=False)
class Contract(Derivation):
    """Makes one vertex for each distinct vertex value of the parent."""

    combine: Snapshot
    types: GraphTypes

    @property
    def details(self) -> str:
        return f"edges merged by {self.combine.name}"

    def derive(self, parent: BlockSet) -> BlockSet:
        merge = Merger(self.combine.function(), parent.types)
        placement = replace(parent.placement, partitioner=None, id=self.types.id)
        builder = replace(parent.builder, types=self.types, placement=placement)
        exchanges = deriving.tell_labels, partial(deriving.relabel, merge)
        return _rebuilt(parent, builder, exchanges, last=partial(deriving.merge_labels, merge, builder))


@dataclass(frozen=True, eq=False)
class Repartition(Derivation):
    placement: Placement

    @property
    def details(self) -> str:
        return f"into {self.placement.blocks:,} {'block' if self.placement.blocks == 1 else 'blocks'}"

    def derive(self, parent: BlockSet) -> BlockSet:
        return _rebuilt(parent, replace(parent.builder, placement=self.placement), [deriving.move])


def placement_by_labels(labelled: BlockSet, kind: ValueType, partitions: int | None) -> Placement:
    """Returns a placement in which vertices with the same value share a block."""
    if (count := sum(facts.vertices for facts in labelled.facts)) > lookup.MOST_VERTICES:
        raise GraphError(
            f"repartition takes up to {lookup.MOST_VERTICES:,} vertices, not {count:,}, since every task gets a table "
            "of their blocks. Give Graph a partitioner, which computes a block from an id"
        )
    labels = labelled.collect(partial(_labels, kind, labelled.adjacency().reader), True)
    return lookup.placement_of(labels, labelled.placement, partitions)


def _labels(kind: ValueType, reader: Read[Block], records: list[Any]) -> lookup.Labels:
    return lookup.Labels.of(kind, reader(records))


def derived(
    parent: BlockSet, make: Callable[[Pipeline], BuildSummary], private_inputs: Sequence[Dataset] = ()
) -> BlockSet:
    """Returns the blocks that a pipeline makes from those of the parent."""
    blocks = Computed(parent.cluster, parent.placement, [Input(parent)], LOADING, make, private_inputs)
    return BlockSet(blocks, owns_cluster=False)


def on_block(reader: Read[Block], function: Callable[..., Addressed], index: int, records: list[Any]) -> Addressed:
    return function(reader(records), records)


def build_from_output(pipeline: Pipeline, builder: Builder) -> BuildSummary:
    """Builds blocks from the edges and vertices that the last exchange has sent, and checks that all have arrived."""
    sent = {name: count for name, count in (pipeline.sent or {}).items() if name != "rows"}
    built = pipeline.build_blocks(builder)
    require_whole(built, "deriving a graph", sent)
    return BuildSummary(builder, built)


def _rebuilt(
    parent: BlockSet, builder: Builder, exchanges: Sequence[Callable[..., Addressed]], last: BlockTask | None = None
) -> BlockSet:
    """Builds a graph by exchanges, each of which takes the builder, a parent's block and its records.

    A `last` exchange runs without the parent.
    """

    def make(pipeline: Pipeline) -> BuildSummary:
        adjacency, blocks = parent.adjacency(), builder.placement.blocks
        for exchange in exchanges:
            pipeline.exchange(
                partial(on_block, adjacency.reader, partial(exchange, builder)), adjacency.local_copies(), blocks
            )
        if last:
            pipeline.exchange(last, [], blocks)
        return build_from_output(pipeline, builder)

    return derived(parent, make)
