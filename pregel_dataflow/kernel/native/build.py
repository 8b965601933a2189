"""Compiles each part of a program that it can, and gives diagnostics for the others."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.compiler import (
    decimal_context,
    library,  # noqa: F401 - it registers itself
)
from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.compiler import Compiler, SourceLine, lock, room_to_recurse, settle
from pregel_dataflow.compiler.outside import SELF, Read
from pregel_dataflow.compiler.source import Diagnostic
from pregel_dataflow.compiler.stored import Stored
from pregel_dataflow.kernel.native import gas_kernel, loops
from pregel_dataflow.kernel.native.executor import Constants
from pregel_dataflow.kernel.native.signature import CompiledReducer, Signature
from pregel_dataflow.kernel.output_buffer import reducers_of
from pregel_dataflow.model import code, exact
from pregel_dataflow.model.gas_program import GasProgram
from pregel_dataflow.model.guesses import with_guesses
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.reductions import Reduction
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import OBJECT, Nullable, Pickled, ValueType, parts_within

_MOST_GUESSES = 12
_MOST_KEPT = 256
_kept: list[Build] = []


@dataclass(frozen=True)
class Build:
    key: Any
    guesses: dict[int, ValueType]
    diagnostics: dict[str, list[Diagnostic]]
    """Why each part that does not compile was refused, by the part's name."""
    reads: list[Read]
    units: dict[str, tuple[Unit, list[Read]]]

    def units_for(self, program: Any) -> dict[str, tuple[Unit, Constants]]:
        return {
            name: (unit, [read.constant(program) for read in reads if read.kind])
            for name, (unit, reads) in self.units.items()
        }


def build(spec: Spec) -> Build:
    key = _key(spec)
    with lock:
        for old in _kept:
            if old.key == key and all(read.holds_for(spec.program) for read in old.reads):
                return old
        guesses, parts = analyze(spec)
        units: dict[str, tuple[Unit, list[Read]]] = {}
        for name, part in parts.items():
            try:
                units |= {} if part.diagnostics else {name: _unit(part)}
            except RuntimeError as error:  # from LLVM
                part.diagnostics.append(_place(None, spec.program).fault(error))
        diagnostics = {name: _distinct(part.diagnostics) for name, part in parts.items() if part.diagnostics}
        reads = [read for part in parts.values() for read in part.reads.values()]
        _kept[:] = [Build(key, guesses, diagnostics, reads, units), *_kept[:_MOST_KEPT]]
        return _kept[0]


def diagnostics_of(spec: Spec) -> list[Diagnostic]:
    return _distinct([diagnostic for part in analyze(spec)[1].values() for diagnostic in part.diagnostics])


def _distinct(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return sorted(set(diagnostics), key=dataclasses.astuple)


def _key(spec: Spec) -> Any:
    def function(reduction: Any) -> Any:
        combine: Any = reduction.combine if isinstance(reduction, Reduction) else reduction
        return combine.__func__ if getattr(combine, "__self__", None) is spec.program else combine

    aggregators = [
        (name, each.read_kind, function(spec.program.aggregators[name].reduction))
        for name, each in spec.aggregators.items()
    ]
    kinds = spec.graph, spec.value, spec.message, spec.edge, spec.row, bool(spec.weights_in_doubt)
    gas = spec.gas and (spec.gas, spec.identity is None)
    decimals = decimal_context.settings()
    return type(spec.program), kinds, aggregators, function(spec.combiner), spec.combine_at, decimals, gas


def _unit(compiler: Compiler) -> tuple[Unit, list[Read]]:
    return compiler.unit(), [compiler.reads[key] for key in compiler.setups]


def analyze(spec: Spec) -> tuple[dict[int, ValueType], dict[str, Compiler]]:
    """Returns guesses for the undeclared types, and the typed parts.

    It repeats until the guesses are wide enough for all that the parts store.
    """
    guesses: dict[int, ValueType] = {}
    with room_to_recurse():
        for _ in range(_MOST_GUESSES):
            parts, before = _parts(with_guesses(spec, guesses)), dict(guesses)
            # A part may fail to compile only because a guess is too narrow, so unknown types widen guesses last.
            for unknown in (exact.NOTHING, OBJECT):
                for number, kind in (pair for part in parts.values() for pair in part.observed):
                    guesses[number] = exact.merged([guesses.get(number, exact.NONE), Stored(unknown).kind_of(kind)])
                if guesses != before:
                    break
            else:
                break
    return before, parts


def _parts(spec: Spec) -> dict[str, Compiler]:
    program, parts, planned = spec.program, {}, {}
    for title, reducer in reducers_of(spec).items():
        if title is not None or spec.combines_at_sender or spec.combines_at_receiver:
            read_kind = reducer.kind if title is None else spec.aggregators[title].read_kind
            signature = CompiledReducer(title, reducer.kind, reducer.combine, read_kind)
            parts[signature.name] = part = settle(loops.fold, signature, program, _place(reducer.combine, program))
            planned[title] = dataclasses.replace(signature, compiles=not part.diagnostics)
    combiner = planned.pop(None, None)
    whole = Signature(
        program=SELF,
        id=spec.id,
        value=spec.value,
        message=spec.message,
        edge=spec.edge,
        input=spec.input,
        has_input=bool(spec.graph.vertex),
        logs=spec.logs,
        weights_in_doubt=bool(spec.weights_in_doubt),
        combiner=combiner if spec.combines_at_sender and not spec.gas else None,
        aggregators=tuple(planned.values()),
        gas=spec.gas,
        gatherer=combiner if spec.gas else None,
        has_identity=bool(spec.gas) and spec.identity is not None,
        shares_messages=not (spec.gas or spec.combines_at_receiver),
        lists_in_place=_can_read_in_place(spec),
    )
    if overrides(program, "initial_value"):
        parts["initial_value"] = settle(loops.initialize, whole, program, _place(program.initial_value, program))
    if spec.gas or overrides(program, "compute"):
        loop = gas_kernel.compute if spec.gas else loops.compute
        parts["compute"] = settle(loop, whole, program, _place(None, program))
        if parts["compute"].diagnostics and whole.lists_in_place:  # some uses, such as printing, need a real list
            whole = dataclasses.replace(whole, lists_in_place=False)
            parts["compute"] = settle(loop, whole, program, _place(None, program))
    return parts


def _can_read_in_place(spec: Spec) -> bool:
    """Whether messages have lists, and nothing else that can change. No view may reach a value of no declared type."""
    kinds = spec.value, spec.message, spec.edge, *(each.kind for each in spec.aggregators.values())
    kinds += (spec.row,) * spec.mentions({"emit"})
    if spec.gas or not spec.message.mutable or any(isinstance(x, Pickled) for k in kinds for x in parts_within(k)):
        return False
    return all(part.python is list or issubclass(part.python, tuple) for part in _containers_in(spec.message))


def _containers_in(kind: ValueType) -> list[ValueType]:
    return [part for part in parts_within(kind) if part.mutable and not isinstance(part, Nullable)]


def _place(callable: Any, program: Any) -> SourceLine:
    function: Any = code.as_function(getattr(callable, "__func__", callable))
    if function is None or function.__module__.startswith("pregel_dataflow.model"):
        function = type(program).apply if isinstance(program, GasProgram) else type(program).compute
    unit = getattr(function, "__code__", None)
    return SourceLine(unit.co_filename, unit.co_firstlineno) if unit else SourceLine(type(program).__name__, 0)
