"""The driver's side of aggregators, and the object that `Program.master` gets."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pregel_dataflow.kernel.stage import Report
from pregel_dataflow.model import code
from pregel_dataflow.model.program import Program, overrides
from pregel_dataflow.model.snapshot import copy_of_program
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.worker.reports import aggregated

_CONSTANT = (type(None), bool, int, float, str)
_OF_A_STEP = {"superstep", "num_vertices", "num_edges", "aggregated", "set", "halt"}
_HARMLESS = {*_OF_A_STEP, "abs", "float", "int", "len", "max", "min", *vars(math)}


def own_copy(program: Program[Any, Any]) -> Program[Any, Any]:
    """The object on which the master runs. What it changes there, neither the vertices nor the caller see."""
    return copy_of_program(program) if overrides(program, "master") else copy.copy(program)


def identities(spec: Spec) -> dict[str, Any]:
    return {name: each.read_kind.check(each.identity) for name, each in spec.aggregators.items()}


def reduce(spec: Spec, before: Mapping[str, Any], reports: Sequence[Report]) -> dict[str, Any]:
    """Returns the aggregates after a superstep, from the partial results of all blocks."""
    totals = identities(spec)
    for name, aggregator in spec.aggregators.items():
        earlier = [aggregator.kind.check(before[name])] if aggregator.sticky and before[name] is not None else []
        (totals[name],) = aggregated(spec, reports, name, earlier) or [totals[name]]
    return totals


def stored(spec: Spec, aggregated: Mapping[str, Any]) -> dict[str, pa.Array]:
    return {name: spec.aggregators[name].kind.to_arrow([value]) for name, value in aggregated.items()}


def loaded(spec: Spec, columns: Mapping[str, pa.Array]) -> dict[str, Any]:
    return {name: spec.aggregator(name).read_kind.to_python(column)[0] for name, column in columns.items()}


def runs_anywhere(program: Program[Any, Any]) -> bool:
    """Whether the master may run in a task. It may if it only reads its step, plain fields and constants."""
    master = code.as_function(type(program).master)
    if master is None or master.__closure__:
        return False
    for unit in code.code_objects(master.__code__):
        for step in code.instructions(unit):
            in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
            if in_place or (step.opname.startswith(("STORE_", "DELETE_", "IMPORT_")) and "_FAST" not in step.opname):
                return False
    fields, constants = code.attributes_read(program, code.names_in(master)), code.globals_read(master)
    plain_fields = all(isinstance(value, (*_CONSTANT, tuple, list, set, frozenset, dict)) for value in fields.values())
    plain_constants = all(value is math or isinstance(value, _CONSTANT) for value in constants.values())
    return plain_fields and plain_constants and set(code.names_in(master)) <= {*fields, *constants, *_HARMLESS}


class MasterStep:
    def __init__(self, spec: Spec, superstep: int, vertices: int, edges: int, aggregated: dict[str, Any]) -> None:
        self._spec, self._aggregated = spec, aggregated
        self.superstep, self.num_vertices, self.num_edges = superstep, vertices, edges
        self.halted = False

    def aggregated(self, name: str) -> Any:
        return self._spec.aggregator(name).read_kind.check(self._aggregated[name])

    def set(self, name: str, value: Any) -> None:
        self._aggregated[name] = self._spec.aggregator(name).read_kind.check(value)

    def halt(self) -> None:
        self.halted = True
