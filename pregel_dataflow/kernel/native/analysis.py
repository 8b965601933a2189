"""Compiles each part of a program that it can, and gives diagnostics for the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from pregel_dataflow.compiler import library  # noqa: F401 - it registers itself
from pregel_dataflow.compiler.call import Unit
from pregel_dataflow.compiler.compilations import lock
from pregel_dataflow.compiler.compiler import Compiler, SourceLine, room_to_recurse, settle
from pregel_dataflow.compiler.diagnostics import Diagnostic, PythonCall
from pregel_dataflow.compiler.outside import SELF
from pregel_dataflow.compiler.stored import Stored
from pregel_dataflow.kernel.native import gas_kernel, loops
from pregel_dataflow.kernel.native.compiled import Build, Compiled
from pregel_dataflow.kernel.native.signature import CompiledReducer, Signature
from pregel_dataflow.kernel.output_buffer import reducers_of
from pregel_dataflow.model import code, exact
from pregel_dataflow.model.gas_program import GasProgram
from pregel_dataflow.model.guesses import with_guesses
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import OBJECT, Nullable, Pickled, ValueType, parts_within

_MOST_GUESSES = 12
OnTyped = Callable[[Compiler], Any]
"""A function that is given each part that compiles, as soon as it is typed."""


def compile_parts(spec: Spec, profiled: bool) -> Build:
    started: dict[Compiler, Future[Unit]] = {}
    units: dict[str, Unit] = {}
    # LLVM works without Python's lock, so it compiles each part while the next is being typed.
    with ThreadPoolExecutor(1, "pregel-llvm") as llvm:
        guesses, parts = analyze(spec, profiled, lambda part: started.setdefault(part, llvm.submit(part.unit)))
        for part in started.keys() - parts.values():  # it was typed with a guess that has changed since
            started[part].cancel()
        for name, part in parts.items():
            try:
                units |= {} if part.diagnostics else {name: started[part].result()}
            except RuntimeError as error:  # from LLVM
                part.diagnostics.append(_place(None, spec.program).fault(error))
    diagnostics = {name: _distinct(part.diagnostics) for name, part in parts.items() if part.diagnostics}
    reads = [read for part in parts.values() for read in part.reads.values()]
    numbers = {id(read): number for number, read in enumerate(reads)}
    inputs = {name: [parts[name].reads[key] for key in parts[name].setups] for name in units}
    constants = {name: [numbers[id(read)] for read in found if read.kind] for name, found in inputs.items()}
    return Build(Compiled(guesses, units, constants), reads, diagnostics)


def explanation_of(spec: Spec) -> tuple[list[Diagnostic], list[PythonCall]]:
    parts = analyze(spec)[1].values()
    diagnostics = _distinct([diagnostic for part in parts for diagnostic in part.diagnostics])
    return diagnostics, sorted({call for part in parts for call in part.python_calls})


def _distinct(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return sorted(set(diagnostics), key=dataclasses.astuple)


def analyze(
    spec: Spec, profiled: bool = False, on_typed: OnTyped = lambda part: None
) -> tuple[dict[int, ValueType], dict[str, Compiler]]:
    """Returns guesses for the undeclared types, and the typed parts.

    It repeats until the guesses are wide enough for all that the parts store.
    """
    guesses: dict[int, ValueType] = {}
    with lock, room_to_recurse():
        for _ in range(_MOST_GUESSES):
            guessed, before = with_guesses(spec, guesses), dict(guesses)
            parts = _parts(guessed, profiled, on_typed)
            # A part may fail to compile only because a guess is too narrow, so unknown types widen guesses last.
            for unknown in (exact.NOTHING, OBJECT):
                for number, kind in (pair for part in parts.values() for pair in part.observed):
                    guesses[number] = exact.merged([guesses.get(number, exact.NONE), Stored(unknown).kind_of(kind)])
                if with_guesses(spec, guesses) != guessed:
                    break
            else:
                break
    return before, parts


def _parts(spec: Spec, profiled: bool, on_typed: OnTyped) -> dict[str, Compiler]:
    def typed(loop: Any, signature: Any, method: Any = None) -> Compiler:
        part = settle(loop, signature, spec.program, _place(method, spec.program), profiled)
        if not part.diagnostics:
            on_typed(part)
        return part

    program, parts, planned = spec.program, {}, {}
    for title, reducer in reducers_of(spec).items():
        if title is not None or spec.combines_at_sender or spec.combines_at_receiver:
            read_kind = reducer.kind if title is None else spec.aggregators[title].read_kind
            signature = CompiledReducer(title, reducer.kind, reducer.combine, read_kind)
            # `compute` folds the numbers of a built-in aggregator itself, and leaves only one from each call.
            if title is None or signature.identity is None:
                parts[signature.name] = part = typed(loops.fold, signature, reducer.combine)
                signature = dataclasses.replace(signature, compiles=not part.diagnostics)
            planned[title] = signature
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
        parts["initial_value"] = typed(loops.initialize, whole, program.initial_value)
    if spec.gas or overrides(program, "compute"):
        loop = gas_kernel.compute if spec.gas else loops.compute
        parts["compute"] = typed(loop, whole)
        if parts["compute"].diagnostics and whole.lists_in_place:  # some uses, such as printing, need a real list
            whole = dataclasses.replace(whole, lists_in_place=False)
            parts["compute"] = typed(loop, whole)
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
