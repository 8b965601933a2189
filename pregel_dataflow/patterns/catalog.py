"""The labels, edge types and properties of a graph, and where each property is stored.

A property graph is stored as one `Graph`. The value of a vertex is a record with the properties of all labels, and is
null in those of other labels. That of an edge is like it, and its first field is the number of the edge's relation.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.errors import PatternError, nearest
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.described import describe, kind_of
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import Nullable, ValueType, nullable, required

WHOLE = -1
"""The field of a property that is the whole value of a plain graph's vertex or edge."""
LABEL_SEPARATOR = ";"
"""As in Neo4j's files, it lies between the labels of vertices that have several."""


@dataclass(frozen=True)
class Label:
    """One table of vertices."""

    name: str
    id: ValueType
    properties: Mapping[str, int]
    """The field of each property in the stored record."""


@dataclass(frozen=True)
class Relation:
    """One table of edges: those of one type, from the label numbered `source` to the one numbered `target`."""

    name: str
    source: int
    target: int
    properties: Mapping[str, int]


@dataclass(frozen=True)
class Catalog:
    labels: Sequence[Label]
    relations: Sequence[Relation]
    types: GraphTypes
    """The types of the `Graph` that stores it."""
    is_plain: bool = False
    """Whether it describes a `Graph` of the user's, which has one label and one relation, both without a name."""

    @staticmethod
    def of_plain(types: GraphTypes, edge_columns: Sequence[str] | None) -> Catalog:
        """Each field of a value is a property. So is the whole `value`, also by the name of the edges' one column."""

        def properties(kind: ValueType | None, *aliases: str) -> dict[str, int]:
            record = kind and required(kind)
            if isinstance(record, Record) and record.declared is not tuple:
                return {"value": WHOLE} | {name: at for at, name in enumerate(record.names)}
            return dict.fromkeys(["value", *aliases] if kind else [], WHOLE)

        relation = Relation("", 0, 0, properties(types.edge, *(edge_columns or ["weight"])))
        return Catalog([Label("", types.id, properties(types.vertex))], [relation], types, is_plain=True)

    @property
    def has_keys(self) -> bool:
        """Whether a stored id is a key, of a label and an id. With just one label, ids are stored as they are."""
        return len(self.labels) > 1

    def field_type(self, of_edges: bool, field: int) -> ValueType:
        whole: Any = self.types.edge if of_edges else self.types.vertex
        if field == WHOLE:
            return whole  # type: ignore[no-any-return]
        kind: ValueType = required(whole).fields[field]  # type: ignore[attr-defined]
        return nullable(kind) if isinstance(whole, Nullable) else kind

    def labels_named(self, name: str) -> frozenset[int]:
        """Returns the numbers of the tables of vertices that have this label. Raises if there are none."""
        names = [(label.name, *label.name.split(LABEL_SEPARATOR)) for label in self.labels]
        return self._named(name, names, "label")

    def relations_named(self, name: str) -> frozenset[int]:
        return self._named(name, [(relation.name,) for relation in self.relations], "edge type")

    def _named(self, name: str, names: Sequence[Sequence[str]], what: str) -> frozenset[int]:
        if self.is_plain:
            raise PatternError(f"a Graph has no {what}s. Test its values in where=, or make a PropertyGraph")
        if found := frozenset(at for at, some in enumerate(names) if name in some):
            return found
        raise PatternError(f"there is no {what} {name!r}. {nearest(str(name), [x for some in names for x in some])}")

    def described(self) -> dict[str, Any]:
        """Returns the labels and relations as JSON data, for a saved graph."""
        return {
            "labels": [[x.name, describe(x.id), list(x.properties.items())] for x in self.labels],
            "relations": [[x.name, x.source, x.target, list(x.properties.items())] for x in self.relations],
        }

    @staticmethod
    def from_description(described: Mapping[str, Any], types: GraphTypes) -> Catalog:
        labels = [Label(name, kind_of(id), dict(properties)) for name, id, properties in described["labels"]]
        relations = [Relation(name, a, b, dict(properties)) for name, a, b, properties in described["relations"]]
        return Catalog(labels, relations, types)
