"""A program together with its types and all that a run knows of it. `binding.py` makes one."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from pregel_dataflow.errors import ProgramError
from pregel_dataflow.model import code, exact, objects
from pregel_dataflow.model.block_program import BlockProgram
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.gas_program import GasProgram
from pregel_dataflow.model.program import Program
from pregel_dataflow.model.quantities import Timestamp
from pregel_dataflow.model.reach import CodeInData, Reach
from pregel_dataflow.model.reductions import BuiltIn, Combine, Reduction, Sum
from pregel_dataflow.model.types import BOOL, FLOAT, INT, OBJECT, STR, ValueType, nullable, parts_within, required

REQUESTS = ("remove_edge", "remove_vertex", "add_vertex", "add_edge")
"""The kinds of mutation request, in the order in which they are applied."""
GAS_METHODS = ("gather", "apply", "scatter", "priority")
_AT_VERTICES = (
    *("compute", "initial_value", "combiner", "aggregators", "missing_source", "missing_target"),
    *("on_competing_additions", "on_existing_vertex", "on_missing_source", "on_missing_target"),
)
"""The members of a program that workers use."""
_ON_EDGES = {"edges", "add_edge", "remove_edge", "remove", *(f"request_{kind}" for kind in REQUESTS)}


def _classes_in(*kinds: ValueType | None) -> list[type]:
    parts = [part for kind in kinds if kind for part in parts_within(kind)]
    named = (getattr(part, name, None) for part in parts for name in ("python", "enum"))
    return [cls for cls in dict.fromkeys(named) if isinstance(cls, type) and not code.is_library_class(cls)]


@dataclass(frozen=True)
class GraphTypes:
    id: ValueType
    edge: ValueType
    vertex: ValueType | None
    found_in_edges: ValueType | None = None
    found_in_vertices: ValueType | None = None
    """The exact types of the edge and vertex values, if those were given as Python objects."""
    edge_field: str | None = None
    """If set, a program sees only this field of the edges' values."""

    @property
    def classes(self) -> list[type]:
        """The classes of the values of vertices and edges, as far as they are known."""
        return _classes_in(self.edge, self.vertex, self.found_in_edges, self.found_in_vertices)

    @property
    def holds_unknown_classes(self) -> bool:
        kinds = self.found_in_edges or self.edge, self.found_in_vertices or self.vertex
        return any(part == OBJECT for kind in kinds if kind for part in parts_within(kind))

    @property
    def times_have_zones(self) -> bool:
        """Whether the values hold times, and all of those are instants, as Spark's `timestamp` is."""
        parts = [part for kind in (self.seen_edge, self.vertex) if kind for part in parts_within(kind)]
        return {part.aware for part in parts if isinstance(part, Timestamp)} == {True}

    def with_edge_columns(self, names: tuple[str, ...]) -> GraphTypes:
        """Returns the types of the graph with just these fields of its edges' values. Without any, all are 1.0."""
        record: Any = required(self.edge)
        fields = tuple(nullable(record.fields[record.names.index(name)]) for name in names)
        return dataclasses.replace(self, edge=Record(names, fields) if names else FLOAT)

    @property
    def seen_edge(self) -> ValueType:
        record = required(self.edge)
        if self.edge_field is None or not isinstance(record, Record):
            return self.edge
        kind = record.fields[record.names.index(self.edge_field)]
        return kind if record is self.edge else nullable(kind)


@dataclass(frozen=True)
class AggregatorSpec:
    kind: ValueType
    combine: Combine
    identity: Any
    sticky: bool

    @property
    def read_kind(self) -> ValueType:
        """The type that readers see: None stands in for a missing identity."""
        return nullable(self.kind) if self.identity is None else self.kind


@dataclass(frozen=True)
class Gas:
    """How a `GasProgram` runs."""

    gathers: str | None
    scatters: str | None
    directed: bool
    held: str
    """The edges that each vertex holds: "out", "in" or "both"."""
    writes: bool
    """Whether `scatter` may change an edge."""
    twice: bool
    """Whether `scatter` may change an edge that is held at both ends, so that both copies must be changed."""
    is_async: bool
    has_priority: bool

    priority = FLOAT


@dataclass(frozen=True)
class Spec:
    program: Program[Any, Any]
    graph: GraphTypes
    value: ValueType
    message: ValueType
    edge: ValueType
    row: ValueType
    aggregators: Mapping[str, AggregatorSpec]
    combiner: Reduction | None
    combine_at: str
    classes: tuple[type, ...] = ()
    """The user's classes that a value of no declared type may have."""
    guessed_input: ValueType | None = None
    direction: str = "out"
    is_async: bool = False
    """Whether the schedule is "async"."""
    gas: Gas | None = None
    has_split_hubs: bool = False
    """Whether hubs are split."""
    weights_in_doubt: str = ""
    """Why the edges' values may not be the ones meant, and the remedy. Reading one is then an error."""
    code_in_data: CodeInData = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        objects.introduce(self.classes)
        exact.order_sets(self.program)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reach"} | {"code_in_data": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def id(self) -> ValueType:
        return self.graph.id

    @property
    def input(self) -> ValueType:
        """The type of `vertex.value` within `initial_value`."""
        return nullable(self.guessed_input or self.graph.vertex or self.value)

    @property
    def combines_at_sender(self) -> bool:
        return self.combiner is not None and self.combine_at in ("both", "sender")

    @property
    def combines_at_receiver(self) -> bool:
        return self.combiner is not None and self.combine_at in ("both", "receiver")

    @cached_property
    def combines_exactly(self) -> bool:
        """Whether the combiner is known to give the same result however messages are grouped."""
        rounds = self.combiner is Sum and self.message == FLOAT
        return isinstance(self.combiner, BuiltIn) and self.message in (INT, FLOAT, BOOL, STR) and not rounds

    @cached_property
    def combine(self) -> Combine | None:
        return self.combiner.combine_for(self.message) if self.combiner else None

    @property
    def identity(self) -> pa.Array | None:
        """The combiner's identity as a column of one row, or None if it has none."""
        identity = self.combiner.identity_for(self.message) if self.combiner else None
        return None if identity is None else self.message.to_arrow([self.message.check(identity)])

    @cached_property
    def logs(self) -> dict[str, Record]:
        """The row type of each list of effects that `compute` can add to. `sender` is a vertex's index.

        A row of "edge_messages" stands for `count` messages, along the edges from position `first` on. One of
        "chosen_messages" does so for the sender's edges at `positions`, which count from its first edge.
        """
        columns: dict[str, dict[str, ValueType]] = {
            "ghost_messages": {"ghost": INT, "message": self.message},
            "edge_messages": {"first": INT, "count": INT, "message": self.message},
            "chosen_messages": {"positions": ListOf(INT), "count": INT, "message": self.message},
            "id_messages": {"id": self.id, "message": self.message},
            "hub_broadcasts": {"message": self.message},
            "own_edges": {"target": self.id, "value": self.edge},
            "edge_values": {"position": INT, "value": self.edge},
            "dead_edges": {"position": INT},
            "emitted": {"row": self.row},
            "remove_edge": {"id": self.id, "target": self.id},
            "remove_vertex": {"id": self.id},
            "add_vertex": {"id": self.id, "value": nullable(self.value)},
            "add_edge": {"id": self.id, "target": self.id, "value": self.edge},
        }
        columns |= {"activations": {"updates": INT, "priority": FLOAT}} if self.gas else {}
        return {name: Record(("sender", *row), (INT, *row.values()), tuple) for name, row in columns.items()}

    def reach_of(self, *methods: str) -> Reach:
        """Returns all that these methods of the program can reach, assuming that they call any method of a value."""
        kinds = self.value, self.message, self.edge, self.row, *(x.kind for x in self.aggregators.values())
        return Reach([*_classes_in(*kinds), *self.graph.classes], self.program, methods, self.code_in_data)

    @cached_property
    def reach(self) -> Reach:
        """All that the code which runs at vertices can reach."""
        return self.reach_of(*self._members_at_vertices)

    def reach_of_all(self) -> Reach:
        """Returns what `reach` has, and also what the master and the fields that no code mentions can reach."""
        return self.reach_of(*self._members_at_vertices, "master", *parameters_of(self.program))

    @property
    def _members_at_vertices(self) -> tuple[str, ...]:
        return *_AT_VERTICES, *(GAS_METHODS if isinstance(self.program, GasProgram) else ())

    @property
    def is_built_in(self) -> bool:
        return type(self.program).__module__.startswith("pregel_dataflow.algorithms.")

    @property
    def may_use_edges(self) -> bool:
        """Whether a vertex may need its edges in one place. It is False only if no code that it reaches can use them.

        The compiler cannot answer this, since the interpreter may take over and run code that the compiler left out.
        """
        if isinstance(self.program, BlockProgram) or (self.gas and self.gas.writes):
            return True
        return self.mentions(_ON_EDGES) or (not self.gas and self.reach.may_read_any_attribute)

    @property
    def edge_columns(self) -> tuple[str, ...] | None:
        """The fields of the edges' values that the run may need, or None for the whole values.

        A message to an id may create a vertex. The run then has a topology of its own, which must keep the values.
        """
        if not isinstance(required(self.graph.edge), Record):
            return None
        if not (self.gas or self.may_use_edges or self.mentions({"send"})):
            return ()
        return None if self.graph.edge_field is None else (self.graph.edge_field,)

    def mentions(self, names: set[str]) -> bool:
        """Whether the code that runs at vertices has any of these names in it."""
        return any(not names.isdisjoint(code.names_in(function)) for function in self.reach.functions)

    def aggregator(self, name: str) -> AggregatorSpec:
        if name not in self.aggregators:
            declared = ", ".join(map(repr, self.aggregators)) or "none"
            raise ProgramError(f"unknown aggregator {name!r}; the program declares {declared}")
        return self.aggregators[name]


def parameters_of(program: Program[Any, Any]) -> dict[str, Any]:
    fields: Any = dataclasses.fields(program) if dataclasses.is_dataclass(program) else []
    attributes = {name: value for name, value in vars(program).items() if not code.is_cache(type(program), name)}
    return {field.name: getattr(program, field.name) for field in fields} | attributes
