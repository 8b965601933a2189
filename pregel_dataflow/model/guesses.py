"""Gives structure to values of no declared type, such as enums, unions and plain classes, so that they compile.

The compiler sees what a program stores in each such place. Whatever else turns up there is pickled beside it, so a
guess never changes what a program may store. Checkpoints and tables have the declared types.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from pregel_dataflow.model import exact
from pregel_dataflow.model.composites import Record, tuple_of
from pregel_dataflow.model.containers import DictOf
from pregel_dataflow.model.lanes import Lane, Sink, Source, Unreadable
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.sharing import is_tree
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import OBJECT, Nullable, Pickled, ValueType, nullable, required


@dataclass(frozen=True)
class Guessed(Pickled):
    number: int = 0
    guess: ValueType = exact.NONE

    def __post_init__(self) -> None:
        vars(self).update(flat=self.guess.flat)

    @cached_property
    def _form(self) -> Record:
        return tuple_of(nullable(self.guess), OBJECT)

    @property
    def stored(self) -> pa.DataType:
        return self._form.stored

    def encode(self, value: Any, public: bool) -> Any:
        if public:
            return super().encode(value, public)
        with contextlib.suppress(Exception):  # a value that raises here does not fit the guess
            if exact.same(self.guess.check(value), value) and is_tree(value):
                return self._form.encode((value, None), False)
        return self._form.encode((None, value), False)

    def decode(self, value: Any) -> Any:
        guessed, other = self._form.decode(value)
        return guessed if other is None else other

    @property
    def width(self) -> int:  # type: ignore[override]
        return nullable(self.guess).width

    def to_lanes(self, column: pa.Array, gaps: int = 0) -> list[Lane]:
        guessed, others = column.flatten()
        if others.null_count < len(others):
            raise Unreadable("a value of no declared type has one object in two places, or an unforeseen class")
        return nullable(self.guess).to_lanes(guessed)

    def from_lanes(self, filled: Iterator[Lane], valid: Lane = None) -> pa.Array:
        guessed = nullable(self.guess).from_lanes(filled)
        parts = [guessed, pa.nulls(len(guessed), OBJECT.stored)]
        return pa.StructArray.from_arrays(parts, self._form.names, mask=guessed.is_null())

    @property
    def _optional(self) -> ValueType:
        return nullable(self.guess)

    def read(self, source: Source, row: int) -> Any:
        return self._optional.read(source, row)

    def write(self, sink: Sink, value: Any) -> None:
        if sink.observe(self.number, value):
            self._optional.write(sink, value)

    def write_gap(self, sink: Sink) -> None:
        self._optional.write_gap(sink)


def with_guesses(spec: Spec, guesses: Mapping[int, ValueType]) -> Spec:
    """Returns the spec with a guess in each place that has no declared type. Places are numbered in a fixed order."""
    numbers = itertools.count()

    def refined(kind: ValueType, given: ValueType | None = None) -> ValueType:
        """Returns the type with its guesses. `given` is the type of the input values that go into this place."""
        if not isinstance(kind, Pickled):
            parts = _counterparts(kind, given or exact.NONE)
            return kind.with_parts(lambda part: refined(part, next(parts)))
        number, members = next(numbers), exact.MemberOf(kind.enum) if kind.enum else exact.NONE
        return Guessed(
            kind.enum, number, exact.merged([exact.NONE, members, given or members, guesses.get(number, members)])
        )

    graph, initializes = spec.graph, overrides(spec.program, "initial_value")
    inputs = graph.found_in_vertices or graph.vertex
    return dataclasses.replace(
        spec,
        value=refined(spec.value, None if initializes else inputs),
        message=refined(spec.message),
        edge=refined(spec.edge, graph.seen_edge if graph.edge_field else graph.found_in_edges or graph.edge),
        row=refined(spec.row),
        aggregators={
            name: dataclasses.replace(each, kind=refined(each.kind, exact.of_all([each.identity])))
            for name, each in spec.aggregators.items()
        },
        guessed_input=refined(graph.vertex, inputs)
        if initializes and graph.vertex and graph.found_in_vertices
        else None,
    )


def _counterparts(kind: ValueType, given: ValueType) -> Iterator[ValueType]:
    """Yields, for each part of `kind`, the type that values of type `given` have in that place."""
    members: Any = getattr(required(given), "members", [required(given)])
    records = [member for member in members if isinstance(member, Record)]
    items = [member.item for member in members if hasattr(member, "item")]
    if isinstance(kind, Nullable):
        yield given
    elif isinstance(kind, Record):
        for at, name in enumerate(kind.names):
            alike = (x for x in records if len(x.names) == len(kind.names))
            yield exact.merged([*items, *(x.fields[x.names.index(name) if name in x.names else at] for x in alike)])
    elif isinstance(kind, DictOf):
        for part in ("key", "value"):
            yield exact.merged(getattr(member, part) for member in members if isinstance(member, DictOf))
    else:
        yield exact.merged([*items, *(field for record in records for field in record.fields)])


def declared(kind: ValueType) -> ValueType:
    return Pickled(kind.enum) if isinstance(kind, Guessed) else kind.with_parts(declared)


def recast(column: pa.Array, old: ValueType, new: ValueType) -> pa.Array:
    """Converts a column from a type with guesses to the declared type, or the other way round."""
    return column if old == new else new.to_arrow(Nullable(old).to_python(column))
