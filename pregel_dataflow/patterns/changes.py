"""Turns the tables that change a property graph into changes of the one graph that stores it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from pregel_dataflow.errors import GraphError, nearest
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.types import required
from pregel_dataflow.patterns import loading
from pregel_dataflow.patterns.catalog import Catalog, Label, Relation
from pregel_dataflow.plan.copartitioned import with_conversion
from pregel_dataflow.storage.tables import Table
from pregel_dataflow.storage.updating import Role


def of_vertices(catalog: Catalog, action: str, name: str, table: Table) -> tuple[Role, Table]:
    names = [label.name for label in catalog.labels]
    if name not in names:
        raise GraphError(f"{action} names the label {name!r}, which the graph lacks. {nearest(name, names)}")
    labels = list(catalog.labels)
    _require_ids(action, table, [labels[number := names.index(name)]])
    labels[number] = label = _as_in(table, labels[number], catalog, action)
    convert = partial(loading.stored_vertices, replace(catalog, labels=labels), number)
    return Role(action, tuple(label.properties.values())), with_conversion(table, convert)


def of_edges(catalog: Catalog, action: str, type: str, ends: tuple[str, ...], table: Table) -> list[tuple[Role, Table]]:
    """Returns the changes to the edges of a type. `ends` has the labels that they join, or is empty."""
    relations = list(catalog.relations)
    joined = {
        at: (catalog.labels[relations[at].source], catalog.labels[relations[at].target])
        for at in sorted(catalog.relations_named(type))
    }
    numbers = [at for at, (source, target) in joined.items() if ends in ((), (source.name, target.name))]
    if len({(relations[at].source, relations[at].target) for at in numbers}) != 1:
        choices = " or ".join(f"(table, {source.name!r}, {target.name!r})" for source, target in joined.values())
        raise GraphError(f"{action}[{type!r}] must be {choices}")
    _require_ids(action, table, joined[numbers[0]])
    # Several tables may have had these labels. A new edge needs just one of them, and a removal looks in each.
    fitting = [at for at in numbers if set(loading.properties_of(table)) <= set(relations[at].properties)] or numbers
    changes = []
    for at in fitting[:1] if action == "add_edges" else fitting:
        relations[at] = relation = _as_in(table, relations[at], catalog, action)
        convert = partial(loading.stored_edges, replace(catalog, relations=list(relations)), at)
        changes.append((Role(action, (0, *relation.properties.values())), with_conversion(table, convert)))
    return changes


def _as_in(table: Table, owner: Any, catalog: Catalog, action: str) -> Any:
    """Returns the label or the relation with just the table's properties, in the table's order."""
    given = loading.properties_of(table)
    for name, theirs in given.items():
        if name not in owner.properties:
            raise GraphError(
                f"{action} has {name!r}, which {owner.name} lacks. {nearest(name, list(owner.properties))}"
            )
        ours = required(catalog.field_type(isinstance(owner, Relation), owner.properties[name]))
        if not ({ours.python, theirs.python} <= {int, float} or ours.stored == theirs.stored or _is_empty(table, name)):
            raise GraphError(f"{name} of {owner.name} is {ours}, but in {action} it is {theirs}. Cast it")
    return replace(owner, properties={name: owner.properties[name] for name in given})


def _is_empty(table: Table, name: str) -> bool:
    """Whether a local column has only nulls, so that its type says nothing."""
    if not isinstance(table.data, pa.Table):
        return False
    columns = table.data.flatten()
    column = columns[f"value.{name}" if f"value.{name}" in columns.column_names else "value"]
    return bool(column.null_count == len(column))


def _require_ids(action: str, table: Table, labels: Sequence[Label]) -> None:
    for given, label in zip(table.id_types.values(), labels, strict=False):
        if not id_kinds.can_name(given, label.id):
            ours, theirs = id_kinds.name_of(label.id), id_kinds.name_of(given)
            raise GraphError(f"the ids of {label.name} are of type {ours}, but those in {action} of {theirs}")
