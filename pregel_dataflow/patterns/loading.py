"""Turns the tables of a property graph into the vertices and edges of the one graph that stores them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.errors import GraphError
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import INT, ValueType, required
from pregel_dataflow.patterns import keys
from pregel_dataflow.patterns.catalog import Catalog, Label, Relation
from pregel_dataflow.plan.copartitioned import with_conversion
from pregel_dataflow.storage.tables import Table


class Edges(NamedTuple):
    type: str
    source: str
    target: str
    table: Table


def stored(vertices: Mapping[str, Table | None], edges: Sequence[Edges]) -> tuple[Catalog, list[Table]]:
    """Returns the catalog, and the tables as the stored graph is to load them."""
    if len(vertices) > keys.MOST_LABELS:
        raise GraphError(f"a graph may have {keys.MOST_LABELS:,} labels, not {len(vertices):,}")
    of_vertices, of_edges, numbers = _Fields(), _Fields(), {name: at for at, name in enumerate(vertices)}
    of_edges.add("(relation)", INT)
    labels = [Label(name, _id_type(name, x, edges), of_vertices.of(x)) for name, x in vertices.items()]
    relations = [Relation(x.type, numbers[x.source], numbers[x.target], of_edges.of(x.table)) for x in edges]
    types = GraphTypes(
        keys.KEY if labels[1:] else labels[0].id, of_edges.record(), of_vertices.record() if of_vertices.kinds else None
    )
    catalog = Catalog(labels, relations, types)
    tables = [with_conversion(x.table, partial(stored_edges, catalog, at)) for at, x in enumerate(edges)]
    for at, table in enumerate(vertices.values()):
        tables += [with_conversion(table, partial(stored_vertices, catalog, at))] if table else []
    return catalog, tables


class _Fields:
    """The fields of a stored record. Properties of several tables share one if they have the same name and type."""

    def __init__(self) -> None:
        self.kinds: dict[str, ValueType] = {}

    def of(self, table: Table | None) -> dict[str, int]:
        return {name: self.add(name, kind) for name, kind in properties_of(table).items()}

    def add(self, name: str, kind: ValueType) -> int:
        while self.kinds.setdefault(name, kind) != kind:
            name += "'"
        return list(self.kinds).index(name)

    def record(self) -> Record:
        return Record(tuple(self.kinds), tuple(self.kinds.values()))


def properties_of(table: Table | None) -> dict[str, ValueType]:
    if table is None or table.value_type is None:
        return {}
    if isinstance(record := required(table.value_type), Record):
        return {name: required(kind) for name, kind in zip(record.names, record.fields, strict=True)}
    return {"value": record}


def _id_type(label: str, table: Table | None, edges: Sequence[Edges]) -> ValueType:
    """Returns the type that holds a label's ids, in its own table and at the ends of all its edges."""
    found = dict(zip(["its vertices"], table.id_types.values() if table else (), strict=False))
    for each in edges:
        for column, kind in each.table.id_types.items():
            if (each.source if column.casefold().startswith("src") else each.target) == label:
                found[f"{column} of {each.type}"] = kind
    shared: Any = next(iter(found.values()), id_kinds.of_column(INT.stored))
    for kind in found.values():
        if not (shared := id_kinds.common(shared, kind)):
            listing = ", ".join(f"{each.public} in {place}" for place, each in found.items())
            raise GraphError(f"the ids of {label} differ in type: {listing}. Cast them all to strings or all to ints")
    return shared  # type: ignore[no-any-return]


def _keyed(catalog: Catalog, label: int, ids: pa.Array, place: str) -> pa.Array:
    """Returns the keys for a column of a label's ids, as the user has given them."""
    if nulls := id_kinds.count_nulls(ids):
        raise GraphError(f"ids cannot be null, but {place} has {nulls:,} or more nulls. Drop or fill those rows")
    try:
        return keys.keys_of(catalog, label, id_kinds.stored_ids(catalog.labels[label].id, ids))
    except ValueError as error:
        raise GraphError(f"{place} holds what cannot be an id of {catalog.labels[label].name}: {error}") from None


def stored_vertices(catalog: Catalog, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    label = catalog.labels[number]
    columns = {"id": _keyed(catalog, number, batch["id"], f"id of {label.name}")}
    if label.properties and catalog.types.vertex:
        columns["value"] = _widened(catalog.types.vertex, label, batch, {})
    return pa.RecordBatch.from_pydict(columns)


def stored_edges(catalog: Catalog, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    relation = catalog.relations[number]
    ends = {"src": relation.source, "dst": relation.target}
    columns = {end: _keyed(catalog, label, batch[end], f"{end} of {relation.name}") for end, label in ends.items()}
    columns["value"] = _widened(catalog.types.edge, relation, batch, {0: pa.array(np.full(len(batch), number))})
    return pa.RecordBatch.from_pydict(columns)


def _widened(record: Any, table: Label | Relation, batch: pa.RecordBatch, fields: dict[int, pa.Array]) -> pa.Array:
    """Returns a batch's values as the stored record, with nulls for the properties that only other tables have."""
    if table.properties:
        values = batch["value"]
        given = values.flatten() if pa.types.is_struct(values.type) else [values]
        for (name, field), column in zip(table.properties.items(), given, strict=True):
            column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            try:
                fields[field] = column.cast(record.fields[field].stored)
            except pa.ArrowInvalid as error:
                raise GraphError(f"cannot hold {name} of {table.name} as {record.fields[field]}: {error}") from None
    columns = [fields[at] if at in fields else pa.nulls(len(batch), x.stored) for at, x in enumerate(record.fields)]
    return pa.StructArray.from_arrays(columns, record.names)


def with_keys(catalog: Catalog, label: int, table: Table, record: Record) -> Table:
    """Returns a table of one label's vertices, with keys for its ids and this record for its values.

    If its ids are pairs of label and id, the rows of other labels are left out.
    """
    own = catalog.labels[label]
    kind = next(iter(table.id_types.values()), own.id)
    has_labels = getattr(kind, "names", ()) == ("label", "id") and not id_kinds.can_name(kind, own.id)
    if not (has_labels or id_kinds.can_name(kind, own.id)):
        ours, theirs = id_kinds.name_of(own.id), id_kinds.name_of(kind)
        raise GraphError(f"the ids of {own.name} are of type {ours}, but those in the table of {theirs}")
    converted = with_conversion(table, partial(_with_keys, catalog, label, kind if has_labels else None, record))
    return replace(converted, id_types={"id": catalog.types.id}, value_type=record)


def _with_keys(catalog: Catalog, number: int, pairs: Any, record: Record, batch: pa.RecordBatch) -> pa.RecordBatch:
    ids, label = batch["id"], catalog.labels[number]
    if pairs:
        names, ids = pairs.publish(id_kinds.stored_ids(pairs, ids)).flatten()
        batch, ids = (x.filter(pc.equal(names, label.name)) for x in (batch, ids))
    values = _widened(record, replace(label, properties={name: at for at, name in enumerate(record.names)}), batch, {})
    return pa.RecordBatch.from_pydict({"id": _keyed(catalog, number, ids, "the table's id"), "value": values})
