"""Reads some labels or relations of a stored property graph as a table, with the users' ids and properties."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import FLOAT, STR, ValueType, nullable, required
from pregel_dataflow.patterns import keys
from pregel_dataflow.patterns.catalog import Catalog, Label, Relation
from pregel_dataflow.patterns.expressions import shared_type
from pregel_dataflow.plan.table_view import EDGES, TableView
from pregel_dataflow.storage.ids import concat

Ids = tuple[ValueType, Callable[[pa.Array], pa.Array]]
"""The type of a view's ids, and the function that makes them from keys."""


def ids_of(catalog: Catalog, labels: Collection[int]) -> Ids:
    return keys.id_type(catalog, labels), partial(keys.ids_in, catalog, labels)


def columns_of(catalog: Catalog, of_edges: bool, numbers: Collection[int]) -> list[str]:
    """Returns the properties of these labels or relations. If their names differ, `label` or `type` comes first."""
    tables = _tables(catalog, of_edges, numbers).values()
    names = ["type" if of_edges else "label"] * (len({table.name for table in tables}) > 1)
    return list(dict.fromkeys([*names, *(name for table in tables for name in table.properties)]))


def view_of(catalog: Catalog, stored: TableView, numbers: Collection[int], ids: Ids, names: Sequence[str]) -> TableView:
    """Returns those of the stored vertices or edges that have these labels or relations, with these columns.

    A property whose type differs among them is text.
    """
    of_edges, kinds = stored.keys == EDGES, {}
    tables = _tables(catalog, of_edges, numbers)
    for name in names:
        found = [catalog.field_type(of_edges, x.properties[name]) for x in tables.values() if name in x.properties]
        kinds[name] = nullable(shared_type(found) or STR)
    read = partial(_read, catalog, stored, tables, ids[1], kinds)
    kind = Record(tuple(kinds), tuple(kinds.values())) if kinds else FLOAT if of_edges else nullable(FLOAT)
    return replace(stored, id=ids[0], kind=kind, read=read, is_default=not kinds)


def _tables(catalog: Catalog, of_edges: bool, numbers: Collection[int]) -> dict[int, Label | Relation]:
    return {at: (catalog.relations if of_edges else catalog.labels)[at] for at in sorted(numbers)}


def _read(
    catalog: Catalog,
    stored: TableView,
    tables: Mapping[int, Label | Relation],
    ids_in: Callable[[pa.Array], pa.Array],
    kinds: Mapping[str, ValueType],
    records: Sequence[Any],
) -> list[pa.Array]:
    *ends, values = stored.read(records)
    of_edges = stored.keys == EDGES
    numbers = values.field(0).to_numpy() if of_edges else keys.labels_in(catalog, ends[0])
    rows = [np.flatnonzero(numbers == number) for number in tables]
    ids = [ids_in(end.take(np.concatenate([np.zeros(0, np.int64), *rows]))) for end in ends]
    if not kinds:
        return [*ids, pa.array(np.ones(len(ids[0]))) if of_edges else pa.nulls(len(ids[0]), FLOAT.stored)]

    def column(name: str, table: Label | Relation, some: Any) -> pa.Array:
        kind = required(kinds[name])
        if name not in table.properties:
            is_property = any(name in other.properties for other in tables.values())
            return (
                pa.nulls(len(some), kind.stored) if is_property else pa.repeat(table.name, len(some)).cast(kind.stored)
            )
        own, cells = catalog.field_type(of_edges, field := table.properties[name]), values.flatten()[field].take(some)
        if kind == STR and required(own) != STR:
            return kind.to_arrow([None if x is None else str(x) for x in nullable(own).to_python(cells)])
        return cells.cast(kind.stored, safe=False)

    columns = [concat([column(name, *pair) for pair in zip(tables.values(), rows, strict=True)]) for name in kinds]
    return [*ids, pa.StructArray.from_arrays(columns, list(kinds))]
