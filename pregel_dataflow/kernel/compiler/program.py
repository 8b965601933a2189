"""`self` in compiled code: parameters that are read from the frame, and helper methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pregel_dataflow.kernel.compiler.memory import WORDS, as_words, words
from pregel_dataflow.kernel.compiler.pipeline import trusted
from pregel_dataflow.kernel.compiler.sequences import lookup, span
from pregel_dataflow.kernel.compiler.structs import Method, Property, Refusal, Struct, constructor
from pregel_dataflow.kernel.compiler.translate import Translator, definition_of
from pregel_dataflow.kernel.compiler.values import reader
from pregel_dataflow.kernel.native.frame import PARAMETERS
from pregel_dataflow.kernel.native.plan import Obstacle, Plan
from pregel_dataflow.kernel.native.words import width
from pregel_dataflow.model import code
from pregel_dataflow.model.composites import DictOf, ListOf
from pregel_dataflow.model.types import ValueType


class CompiledProgram:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._translator = plan, Translator()
        struct = Struct("self", _frame=WORDS)
        self.make = constructor(struct)
        for name, value in plan.attributes.items():
            struct.members[name] = self._member(name, value)
        at = 0
        for name, parameter in plan.parameters.items():
            struct.members[name] = Property(trusted(_parameter_getter(f"self.{name}", parameter.kind, at)))
            at += width(parameter.held_kind)

    def method(self, name: str) -> Any:
        return self._translator.function(self._users_function(getattr(type(self._plan.spec.program), name)))

    def reduction(self, combine: Callable[..., Any]) -> tuple[Any, str]:
        """The function as `(frame, a, b)`, and where it is defined."""
        make, bound = self.make, getattr(combine, "__self__", None) is self._plan.spec.program
        if combine in (min, max):
            return self.reduction((lambda a, b: min(a, b)) if combine is min else (lambda a, b: max(a, b)))
        if code.as_function(getattr(combine, "__func__", None) if bound else combine) is None:
            return trusted(lambda frame, a, b: combine(a, b)), f"the reduction {combine!r}"
        function = self._users_function(getattr(combine, "__func__", combine))
        compiled = self._translator.function(function)
        if bound:
            return trusted(lambda frame, a, b: compiled(make((frame,)), a, b)), definition_of(function)
        return trusted(lambda frame, a, b: compiled(a, b)), definition_of(function)

    def _users_function(self, value: Any) -> Any:
        if (function := code.as_function(value)) is None:
            raise Obstacle(f"{value!r} is not a plain Python function")
        return function

    def _member(self, name: str, value: Any) -> Method | Refusal:
        function = code.as_function(value)
        if function is None or isinstance(value, classmethod):
            return Refusal(f"self.{name} is of type {type(value).__name__}, which does not compile")
        compiled = self._translator.function(function)
        if isinstance(value, (property, functools.cached_property)):
            return Property(compiled)
        if isinstance(value, staticmethod) or name in getattr(self._plan.spec.program, "__dict__", ()):
            return Method(trusted(lambda self, *args: compiled(*args)))
        return Method(compiled)


def _parameter_getter(title: str, kind: ValueType, at: int) -> Callable[[Any], Any]:
    """Collections are read in place, since a copy for each vertex would cost too much."""
    if not isinstance(kind, (ListOf, DictOf)):
        read = reader(kind)
        return lambda self: read(words(self._frame, PARAMETERS), at)
    if isinstance(kind, ListOf) and not kind.is_set:
        make_span = constructor(span(title, kind.item))

        def get_span(self: Any) -> Any:
            held = words(self._frame, PARAMETERS)
            return make_span((held[at + 1], as_words(held[at]), 0))

        return get_span
    table = lookup(title, kind.key, kind.value) if isinstance(kind, DictOf) else lookup(title, kind.item, None)
    make, values_at = constructor(table), at + 2 * isinstance(kind, DictOf)

    def get_table(self: Any) -> Any:
        held = words(self._frame, PARAMETERS)
        return make((held[at + 1], as_words(held[at]), as_words(held[values_at])))

    return get_table
