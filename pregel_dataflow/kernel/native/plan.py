"""What machine code for a program depends on, and what it reads only when it runs."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from pregel_dataflow.kernel.native.words import is_native, is_plain_tuple
from pregel_dataflow.model import code
from pregel_dataflow.model.composites import DictOf, ListOf, tuple_of
from pregel_dataflow.model.inference import Annotations, of_values
from pregel_dataflow.model.reductions import And, BuiltIn, Max, Min, Or, Sum
from pregel_dataflow.model.spec import Spec, parameter_annotations
from pregel_dataflow.model.types import Scalar, ValueType, required


class Obstacle(Exception):
    """Why a program cannot compile, and where."""


@dataclass(frozen=True)
class Parameter:
    kind: ValueType
    value: Any

    @property
    def held_kind(self) -> ValueType:
        """Sets and dicts are held sorted, for binary search."""
        kind = self.kind
        if isinstance(kind, DictOf):
            return tuple_of(ListOf(kind.key), ListOf(kind.value))
        return ListOf(kind.item) if isinstance(kind, ListOf) else kind

    @property
    def held_value(self) -> Any:
        if isinstance(self.kind, DictOf):
            return sorted(self.value), [self.value[key] for key in sorted(self.value)]
        return sorted(self.value) if isinstance(self.kind, ListOf) and self.kind.is_set else self.value


@dataclass(frozen=True)
class Plan:
    spec: Spec

    @cached_property
    def functions(self) -> list[FunctionType]:
        return self.spec.functions()

    @cached_property
    def names(self) -> set[str]:
        return {name for function in self.functions for name in code.names_in(function)}

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return code.attributes_read(self.spec.program, self.names)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The attributes that compiled code can read. Their values are no part of the code."""
        hints, annotations = parameter_annotations(type(self.spec.program)), Annotations(self.spec.id)
        found = {}
        for name, value in self.attributes.items():
            declared = [annotations.read(hints[name])] if name in hints and "~" not in str(hints[name]) else []
            if not callable(value) and (parameter := _as_parameter(value, declared)):
                found[name] = parameter
        return found

    @property
    def edits_edges(self) -> bool:
        return bool(self.names & {"add_edge", "remove_edge", "remove"})

    @cached_property
    def blank(self) -> Any:
        """What empty cells hold if the combiner can fold into them unasked, which saves a test per message."""
        kind, combiner = self.spec.message, self.spec.combiner
        if not isinstance(kind, Scalar) or not isinstance(combiner, BuiltIn):
            return None
        blanks: dict[type, dict[Any, Any]] = {
            float: {Sum.name: -0.0, Min.name: np.inf, Max.name: -np.inf},
            int: {Sum.name: 0, Min.name: 2**63 - 1, Max.name: -(2**63)},
            bool: {And.name: True, Or.name: False},
        }
        return blanks.get(kind.python, {}).get(combiner.name)

    def digest(self) -> str:
        """Changes with anything that would change the machine code."""
        return hashlib.sha256(repr(list(self._ingredients())).encode()).hexdigest()

    def _ingredients(self) -> Iterator[Any]:
        spec = self.spec
        yield spec.combines_at_sender, spec.combines_at_receiver, repr(self.blank)
        yield [_type_key(kind) for kind in (spec.id, spec.input, spec.value, spec.message, spec.edge, spec.row)]
        yield [(name, _type_key(parameter.kind)) for name, parameter in self.parameters.items()]
        yield [(name, _type_key(a.read_kind), self._key(a.combine)) for name, a in spec.aggregators.items()]
        yield self._key(getattr(spec.combine, "__func__", spec.combine))
        yield [self._key(getattr(type(spec.program), root)) for root in ("compute", "initial_value")]
        yield [(n, type(v).__name__, self._key(v)) for n, v in self.attributes.items() if n not in self.parameters]
        for function in self.functions:
            names = code.names_in(function)
            yield code.code_key(function.__code__)
            for scope in (code.globals_read(function), code.closure_of(function), function.__kwdefaults__ or {}):
                yield [(name, self._key(value, names)) for name, value in scope.items()]
            yield self._key(function.__defaults__)

    def _key(self, value: Any, names: list[str] | None = None, within: tuple[ModuleType, ...] = ()) -> Any:
        if (function := code.as_function(value)) in self.functions:
            return "function", self.functions.index(function)
        if code.is_users_module(value) and value not in within:
            members = code.module_members(value, names or ())
            return [(name, self._key(member, names, (*within, value))) for name, member in members.items()]
        return constant_key(value)


def _as_parameter(value: Any, declared: list[ValueType]) -> Parameter | None:
    if isinstance(value, Mapping):
        value = dict(value)
    for kind in [*declared, of_values([value])]:
        # None decides branches at compile time when a collection is optional.
        if value is not None and required(kind).mutable:
            kind = required(kind)
        if not isinstance(value, tuple) and type(value) in (list, set, frozenset) and isinstance(kind, ListOf):
            kind = dataclasses.replace(kind, container=type(value))
        try:
            parameter = Parameter(kind, kind.check(value))
            if is_native(parameter.held_kind):
                parameter.held_value  # noqa: B018 - the keys must be sortable
                return parameter
        except Exception:  # any object may be an attribute, and only one that is read must fit
            continue
    return None


def constant_key(value: Any) -> Any:
    """What compiled code sees of a global, or None if it cannot use it."""
    if value is None or isinstance(value, (bool, int, float, str, bytes, np.generic)):
        return type(value).__name__, repr(value)
    if isinstance(value, tuple):
        parts = [constant_key(part) for part in value]
        return None if None in parts or not is_plain_tuple(type(value)) else (getattr(value, "_fields", ()), parts)
    if isinstance(value, np.ndarray) and value.dtype.kind in "ifb":
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
        defaults = constant_key(value.__new__.__defaults__)
        return (value.__name__, value._fields, defaults) if defaults and is_plain_tuple(value) else None
    if isinstance(value, enum.EnumMeta):
        members: Mapping[str, Any] = value.__members__
        return value.__name__, [(name, repr(member.value)) for name, member in members.items()]
    module = value if isinstance(value, ModuleType) else inspect.getmodule(value)
    if (callable(value) or module is value) and (
        isinstance(value, np.ufunc) or (module and not code.is_users_module(module))
    ):
        return getattr(module, "__name__", None), getattr(value, "__name__", None)
    return None


def _type_key(kind: ValueType) -> Any:
    parts = [getattr(kind, name) for name in ("inner", "item", "key", "value") if hasattr(kind, name)]
    inner = [_type_key(part) for part in (*parts, *getattr(kind, "fields", ()))]
    return str(kind), getattr(kind, "names", ()), inner
