"""Finds the value type that can store values of one of the compiler's types."""

from __future__ import annotations

import datetime
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from pregel_dataflow.compiler.objects import Closure, is_ours
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.types import NEVER, POISON, Instance, Static, Struct, Type, Union
from pregel_dataflow.model import exact
from pregel_dataflow.model.composites import Record, tuple_of
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.quantities import Timestamp
from pregel_dataflow.model.types import OBJECT, ValueType


@dataclass(frozen=True)
class Stored:
    unknown: ValueType
    """The value type that is assumed for the result of code that does not compile."""
    within: tuple[Any, ...] = ()

    def kind_of(self, kind: Any) -> ValueType:
        """Returns the value type that stores this compiler type, or OBJECT if there is none."""
        if isinstance(kind, Union):
            return exact.merged(self.kind_of(member) for member in kind.choices)
        if kind == POISON:
            return self.unknown
        python = int if kind.cls is HOOKS["Handle"] and kind.parts[1].object is int else kind.python
        if leaf := exact.of_leaf(python):
            return leaf
        if isinstance(kind, Instance):
            return (
                OBJECT
                if kind.shape in self.within
                else Stored(self.unknown, (*self.within, kind.shape))._of_instance(kind)
            )
        if not isinstance(kind, Struct):
            return OBJECT
        parts: Any = kind.parts
        if issubclass(kind.cls, tuple):
            fields = tuple(self.kind_of(part) for part in parts)
            if python is tuple:
                return tuple_of(*fields)
            return Record(names, fields, python) if (names := getattr(python, "_fields", None)) is not None else OBJECT
        if python is tuple:
            return ListOf(self._items(parts[0]), tuple)
        if python is np.ndarray:
            return exact.ArrayOf(parts[3].object, len(parts[1].parts))
        return Timestamp(parts[1].object is not None) if python is datetime.datetime else OBJECT

    def _items(self, slots: Any) -> ValueType:
        return self.kind_of(slots.shape.fields.get("item", NEVER))

    def _of_instance(self, kind: Instance) -> ValueType:
        fields: dict[str, Type] = kind.shape.fields
        if not is_ours(kind.cls):
            return Record(tuple(fields), tuple(self.kind_of(field) for field in fields.values()), kind.cls)
        if "key_slots" in fields:
            factory = getattr(fields.get("default_factory", Static(None)), "object", Closure)
            if factory is Closure or isinstance(factory, Closure):
                return OBJECT
            return exact.dict_of(
                self._items(fields["key_slots"]), self._items(fields["value_slots"]), kind.python, factory
            )
        if kind.python in (list, set, frozenset):
            return ListOf(self._items(fields["items"]), kind.python)
        return exact.DequeOf(self._items(fields["items"])) if kind.python is deque else OBJECT
