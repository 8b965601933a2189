"""Writes the Python expressions by which a pattern's program reads its vertices and edges."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pregel_dataflow.errors import PatternError, nearest
from pregel_dataflow.model import ids as id_kinds
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.types import FLOAT, INT, STR, ValueType, nullable, required
from pregel_dataflow.patterns import keys, runtime
from pregel_dataflow.patterns.catalog import WHOLE, Catalog, Label, Relation
from pregel_dataflow.patterns.shape import Element, Link, Variable

ONE, LAST, LIST = "", "_last", "_list"
"""The forms of a slot. A walk has slots for the edge at hand, for the one before it, and for all its edges."""


class Slot(NamedTuple):
    """One value of a partial match, such as a vertex's key or an edge's amount. It is a local in the code."""

    owner: Element
    part: str
    """For a vertex, "key". For an edge, "src", "dst", "rank" or "relation". For either, "f" and a field's number."""
    kind: ValueType
    form: str = ONE

    def __str__(self) -> str:
        return f"{self.owner.tag}_{self.part}{self.form}"

    def __hash__(self) -> int:
        return hash((self.owner, self.part, self.form))

    @property
    def field(self) -> int | None:
        """The field of the stored record that it holds, if it holds one."""
        return None if not self.part.startswith("f") else int(self.part[1:] or WHOLE)


class Expression(NamedTuple):
    source: str
    slots: frozenset[Slot]
    kind: ValueType | None = None


class Expressions:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.scope: dict[str, Any] = {"label_in": keys.label_in}
        """The globals of the generated code. The user's texts and functions reach it only as such."""

    def constant(self, value: Any) -> str:
        """Returns the name of a global that has this value."""
        name = next((name for name, known in self.scope.items() if known is value), f"given{len(self.scope)}")
        self.scope[name] = value
        return name

    def key(self, variable: Variable) -> Slot:
        return Slot(variable.original, "key", self.catalog.types.id)

    def slot(self, element: Element, part: str, form: str = ONE) -> Slot:
        kind = self.catalog.types.id if part in ("key", "src", "dst", "inner", "origin") else INT
        if (field := Slot(element, part, kind).field) is not None:
            kind = self.catalog.field_type(isinstance(element, Link), field)
        return Slot(element, part, {ONE: kind, LAST: nullable(kind), LIST: ListOf(kind)}[form], form)

    def properties(self, element: Element) -> list[str]:
        """Returns the names of all properties that the element may have."""
        return list(dict.fromkeys(name for table in self._tables(element).values() for name in table.properties))

    def names(self, element: Element) -> list[str]:
        """Returns all that can be read from the element. A property hides a `label` or `type` of the same name."""
        ends, kind = (["src", "dst"], "type") if isinstance(element, Link) else (["id"], "label")
        return list(dict.fromkeys([*ends, *[kind] * (not self.catalog.is_plain), *self.properties(element)]))

    def usual_columns(self, element: Element) -> list[str]:
        """Returns the names that stand for the whole element in a result. They say nothing twice."""
        tables = self._tables(element, possible=True).values()
        fields = {name: field for table in tables for name, field in table.properties.items()}
        if WHOLE in fields.values():  # a plain graph's value has other names, or fields
            fields = {name: x for name, x in fields.items() if x != WHOLE} or {list(fields)[-1]: WHOLE}
        kind = ["type" if isinstance(element, Link) else "label"] * (len({table.name for table in tables}) > 1)
        return [name for name in self.names(element) if name in ("id", "src", "dst", *kind, *fields)]

    def require(self, element: Element, name: str) -> None:
        if name not in (names := self.names(element)):
            hint = " A Graph has only the columns that edge_value and vertex_value name." * self.catalog.is_plain
            raise PatternError(f"{element.name} has no property {name!r}. {nearest(name, names)}{hint}")

    def column(self, element: Element, name: str) -> Expression:
        """Returns the expression for a column of the result. For a walk, its value is a list."""
        self.require(element, name)
        slots: set[Slot] = set()
        form = LIST if isinstance(element, Link) and element.is_walk else ONE
        source, kind = self._value(element, name, self._reader(element, form, slots), for_table=True)
        if form == LIST:
            source, kind = self._for_each_edge(element, source, slots), ListOf(kind)
        return Expression(source, frozenset(slots), kind)

    def view(self, element: Element, names: Sequence[str], with_identity: bool, form: str = ONE) -> Expression:
        """Returns the expression for a condition's argument, which has these attributes."""
        slots: set[Slot] = set()
        read = self._reader(element, form, slots)
        items = [self._identity(element, read) if with_identity else "0"]
        items += [self._value(element, name, read)[0] for name in names]
        source = f"{self.constant(runtime.view_class(tuple(names)))}({', '.join(items)})"
        if form == LIST and not (names or with_identity):  # the condition needs only the length
            slots.add(length := self.slot(element, "length"))
            return Expression(f"range({length})", frozenset(slots))
        return Expression(self._for_each_edge(element, source, slots) if form == LIST else source, frozenset(slots))

    def identity(self, element: Element, form: str = ONE) -> Expression:
        """Returns the expression for what tells one vertex or edge from all others. For a walk, it is a list."""
        slots: set[Slot] = set()
        source = self._identity(element, self._reader(element, form, slots))
        return Expression(self._for_each_edge(element, source, slots) if form == LIST else source, frozenset(slots))

    def _reader(self, element: Element, form: str, slots: set[Slot]) -> Callable[[str], str]:
        """Returns a function that gives the expression for a part, and adds the slot that it needs to `slots`."""

        def read(part: str) -> str:
            slots.add(slot := self.slot(element, part, form))
            return f"{slot}[hop]" if form == LIST else str(slot)

        return read

    def _for_each_edge(self, element: Element, source: str, slots: set[Slot]) -> str:
        slots.add(length := self.slot(element, "length"))
        return f"[{source} for hop in range({length})]"

    def _identity(self, element: Element, read: Callable[[str], str]) -> str:
        return f"({read('src')}, {read('dst')}, {read('rank')})" if isinstance(element, Link) else read("key")

    def _tables(self, element: Element, possible: bool = False) -> Mapping[int, Label | Relation]:
        """Returns the element's labels or relations: as declared or, with `possible`, those that a match can have."""
        if isinstance(element, Link):
            numbers = (possible and element.rightward | element.leftward) or element.declared
            return {at: self.catalog.relations[at] for at in sorted(numbers)}
        numbers = (possible and element.labels) or element.declared or frozenset(range(len(self.catalog.labels)))
        return {at: self.catalog.labels[at] for at in sorted(numbers)}

    def _value(
        self, element: Element, name: str, read: Callable[[str], str], for_table: bool = False
    ) -> tuple[str, ValueType]:
        tables = self._tables(element, possible=True)

        def number() -> str:
            return read("relation") if isinstance(element, Link) else f"label_in({read('key')})"

        if name == "id" and isinstance(element, Variable):
            return self._id(read("key"), tables, for_table)
        if name in ("src", "dst") and isinstance(element, Link):
            relations = [self.catalog.relations[at] for at in tables]
            labels = {x.source if name == "src" else x.target for x in relations} or {0}
            return self._id(read(name), labels, for_table)
        if name not in self.properties(element):
            names = {at: self.constant(table.name) for at, table in tables.items()}
            return _by_number(number, names), STR
        if not any(name in table.properties for table in tables.values()):
            tables = self._tables(element)
        fields = {at: table.properties[name] for at, table in tables.items() if name in table.properties}
        parts = {at: "f" if field == WHOLE else f"f{field}" for at, field in fields.items()}
        kinds = {at: self.slot(element, part).kind for at, part in parts.items()}
        shared = shared_type(kinds.values())
        if for_table and not shared:
            listing = ", ".join(f"{required(kind)} in {tables[at].name}" for at, kind in kinds.items())
            raise PatternError(
                f"{element.name}.{name} cannot be one column, since it is {listing}. Match one at a time"
            )
        choices = {at: read(part) for at, part in parts.items()}
        if len(set(choices.values())) > 1:  # a field may hold an earlier version of a property that was replaced
            choices |= {at: "None" for at in tables if at not in choices}
        return _by_number(number, choices), nullable(shared or FLOAT)

    def _id(self, key: str, labels: Collection[int], for_table: bool) -> tuple[str, ValueType]:
        kinds = {at: self.catalog.labels[at].id for at in sorted(labels)}
        if not self.catalog.has_keys:
            return key, kinds[0]
        shared = next(iter(kinds.values())) if len(set(kinds.values())) == 1 else keys.shared_type(kinds.values())
        choices = {at: f"{self.constant(keys.id_reader(kind))}({key})" for at, kind in kinds.items()}
        if for_table:
            unlike = [at for at, kind in kinds.items() if id_kinds.name_of(kind) != id_kinds.name_of(shared)]
            choices |= {at: f"str({choices[at]})" for at in unlike}
        return _by_number(lambda: f"label_in({key})", choices), shared


def shared_type(kinds: Collection[ValueType]) -> ValueType | None:
    """Returns the one type that properties of these types have as a column, or None if there is none."""
    distinct = {required(kind) for kind in kinds}
    return FLOAT if distinct == {INT, FLOAT} else distinct.pop() if len(distinct) == 1 else None


def _by_number(number: Callable[[], str], choices: Mapping[int, str]) -> str:
    """Returns an expression that has the choice for the number of a label or a relation."""
    *others, source = dict.fromkeys(choices.values()) or ["None"]
    for choice in others:
        source = f"({choice} if {number()} in {tuple(at for at in choices if choices[at] == choice)} else {source})"
    return source
