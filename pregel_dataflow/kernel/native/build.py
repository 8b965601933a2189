"""Finds a program's machine code in memory or on disk, and compiles it only if there is none that still holds."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler import compilations, decimal_context
from pregel_dataflow.compiler.compilations import lock
from pregel_dataflow.kernel.native.compiled import Build
from pregel_dataflow.model.reductions import Reduction
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import parts_within

_MOST_KEPT = 256
_kept: list[tuple[Any, Build]] = []


def build(spec: Spec, profiled: bool = False) -> Build:
    key, program = (_key(spec), profiled), spec.program
    with lock:
        for old_key, old in _kept:
            if old_key == key and all(read.holds_for(program) for read in old.reads) and not old.has_twins(program):
                return old
        roots = key, _classes(spec), _types_of_fields(program)
        made = (stored := compilations.load(roots, program)) and Build(*stored)
        if not made or made.has_twins(program):
            from pregel_dataflow.kernel.native.analysis import compile_parts

            made = compile_parts(spec, profiled)
            if not made.diagnostics:  # a refusal may have a cause that no read records, such as a missing package
                compilations.store(roots, program, made.compiled, made.reads)
        _kept[:] = [(key, made), *_kept[:_MOST_KEPT]]
        return made


def _key(spec: Spec) -> Any:
    def function(reduction: Any) -> Any:
        combine: Any = reduction.combine if isinstance(reduction, Reduction) else reduction
        return combine.__func__ if getattr(combine, "__self__", None) is spec.program else combine

    aggregators = tuple(
        (name, each.read_kind, function(spec.program.aggregators[name].reduction))
        for name, each in spec.aggregators.items()
    )
    kinds = spec.graph, spec.value, spec.message, spec.edge, spec.row, bool(spec.weights_in_doubt)
    gas = spec.gas and (spec.gas, spec.identity is None)
    decimals = decimal_context.settings()
    return type(spec.program), kinds, aggregators, function(spec.combiner), spec.combine_at, decimals, gas


def _classes(spec: Spec) -> tuple[type, ...]:
    """Returns the classes of the program's values. Those of rows of input columns are made on demand."""
    kinds = spec.value, spec.message, spec.edge, spec.input, spec.row
    return tuple(part.python for kind in kinds if kind for part in parts_within(kind))


def _types_of_fields(program: Any) -> tuple[str, ...]:
    """Returns part of the key on disk, so that runs with and without an optional parameter have an entry each."""
    return tuple(type(value).__name__ for value in getattr(program, "__dict__", {}).values())
