"""Python's protocols: operators, truth, identity, subscripts and iteration."""

from __future__ import annotations

import collections.abc
import enum
import operator
from contextlib import suppress
from typing import Any

from pregel_dataflow.compiler.arithmetic import COMPARISONS, is_number, python_operator
from pregel_dataflow.compiler.calls import Calls
from pregel_dataflow.compiler.objects import Generator, is_ours
from pregel_dataflow.compiler.outside import SELF, is_constant
from pregel_dataflow.compiler.state import Body, Refusal
from pregel_dataflow.compiler.types import BOOL, INT, NONE, Instance, Static, Value, Word, alike, struct

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lshift": "<<",
    "rshift": ">>",
    "neg": "-",
    "pos": "+",
    "invert": "~",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
    "abs": "abs",
}
_UNORDERED = object, dict, collections.OrderedDict
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_foldable(value: Value) -> bool:
    """No code of the user's would run."""
    if value.is_tuple:
        return value.is_known and all(map(_is_foldable, value.parts))
    return value.is_known and not isinstance(value.known, enum.Enum) and value.known is not SELF


class Operators(Calls):
    def folded(self, function: Any, *operands: Value) -> Value | None:
        if all(map(_is_foldable, operands)):
            with suppress(Exception):
                if is_constant(result := function(*(each.known for each in operands))):
                    return self.fixed(result)
        return None

    def binary(self, name: str, a: Value, b: Value, in_place: bool = False) -> Value:
        return self.dispatch_all([a, b], lambda x, y: self._binary(name, x, y, in_place))

    def _binary(self, name: str, a: Value, b: Value, in_place: bool) -> Value:
        huge = name in ("pow", "lshift", "mul") and b.type == INT and b.is_known and abs(b.known) > 256
        if not (huge and (name != "mul" or not is_number(a))) and (result := self.folded(python_operator(name), a, b)):
            return result
        if is_number(a) and is_number(b):
            return self.arithmetic(name, a, b)
        attempts = [(a, f"__{name}__", b), (b, f"__{_MIRRORED.get(name, f'r{name}')}__", a)]
        if a.type.python is not b.type.python and issubclass(b.type.python, a.type.python) and name in COMPARISONS:
            attempts.reverse()
        if a.type.cls is b.type.cls and name not in COMPARISONS:
            attempts.pop()
        return self._attempt(name, a, b, [(a, f"__i{name}__", b)] * in_place + attempts)

    def _attempt(self, name: str, a: Value, b: Value, attempts: list[tuple[Value, str, Value]]) -> Value:
        if not attempts:
            return self._without_methods(name, a, b)
        owner, special, other = attempts[0]
        method = self.method(owner, special)
        inverts = special == "__ne__" and not method and (method := self.method(owner, "__eq__"))
        if not method:
            return self._attempt(name, a, b, attempts[1:])

        def decide(result: Value) -> Value:
            if result.known is NotImplemented:
                return self._attempt(name, a, b, attempts[1:])
            return self.negated(self.truth(result)) if inverts else result

        with self.at(special):
            return self.dispatch(self.call(method, [other]), decide)

    def _without_methods(self, name: str, a: Value, b: Value) -> Value:
        if (x := self.underlying(a)) is not a or self.underlying(b) is not b:
            return self.binary(name, x, self.underlying(b))
        for operand in (a, b):
            if operand.type.python is object:
                raise self.unsupported(operand, "")
        if name in ("eq", "ne"):
            families = {_comparable(a.type.python), _comparable(b.type.python)}
            if len(families) == 1 and None not in families:
                raise Refusal(f"comparing {a.type} with {b.type} does not compile")
            same = self.identical(a, b)
            return same if name == "eq" else self.negated(same)
        if NONE in (a.type, b.type) or (
            name in COMPARISONS and _has_no_order(a, name) and _has_no_order(b, _MIRRORED[name])
        ):
            self.throw(TypeError)
        raise Refusal(f"{a.type} {SYMBOLS[name]} {b.type} does not compile")

    def underlying(self, value: Value) -> Value:
        """The int or str that a member of an IntEnum or a StrEnum is."""
        mixed = isinstance(value.type, Word) and issubclass(value.type.cls, enum.Enum)
        return self.attribute(value, "value") if mixed and issubclass(value.type.cls, (int, float, str)) else value

    def unary(self, name: str, value: Value) -> Value:
        def of(each: Value) -> Value:
            if result := self.folded(python_operator(name), each):
                return result
            if method := self.method(each, f"__{name}__") or self.method(self.underlying(each), f"__{name}__"):
                return self.call(method, [])
            return self.refuse_for(each, f"{SYMBOLS[name]} on {each.type}")  # type: ignore[no-any-return]

        return self.dispatch(value, of)

    def refuse_for(self, operand: Value, what: str) -> Any:
        if operand.type == NONE:
            self.throw(TypeError)
        raise self.unsupported(operand, what)

    def special(self, owner: Value, name: str, what: str, *arguments: Value) -> Value:
        def of(each: Value) -> Value:
            method = self.method(each, name) or self.method(self.underlying(each), name)
            return self.call(method, arguments) if method else self.refuse_for(each, what.format(each.type))

        return self.dispatch(owner, of)

    def truth(self, value: Value) -> Value:
        return value if value.type == BOOL else self.dispatch(value, self._truth)

    def _truth(self, value: Value) -> Value:
        if value.is_known and _is_foldable(value):
            return self.constant(bool(value.known))
        if is_number(value):
            return self.nonzero(value)
        if method := self.method(value, "__bool__") or self.method(value, "__len__"):
            return self.truth(self.call(method, []))
        if value.type.python is object:
            raise self.unsupported(value, "")
        return self.truth(inner) if (inner := self.underlying(value)) is not value else self.constant(True)

    def negated(self, flag: Value) -> Value:
        return self.constant(not flag.known) if flag.is_known else Value(BOOL, (self.emit(f"xor i64 {flag.word}, 1"),))

    def identical(self, a: Value, b: Value) -> Value:
        def of(x: Value, y: Value) -> Value:
            if isinstance(x.type, Static) or isinstance(y.type, Static) or x.type.python is not y.type.python:
                return self.constant(x.type == y.type)
            if x.is_known and y.is_known and isinstance(x.known, (bool, enum.Enum)):
                return self.constant(x.known is y.known)
            if self.frame.definition.is_users and not (self.is_shared(x).is_known or self.is_shared(y).is_known):
                self.library("require_no_twins", x, y)
            if isinstance(x.type, Instance) or issubclass(x.type.cls, (bool, enum.Enum)):
                return self.boolean(self.emit(f"icmp eq i64 {x.word}, {y.word}"))
            if same := self.method(x, "_is"):
                return self.call(same, [y])
            raise Refusal(f"`is` on two of {x.type} does not compile, since Python may or may not share them; use ==")

        return self.dispatch_all([a, b], of)

    def contains(self, container: Value, item: Value) -> Value:
        def of(each: Value) -> Value:
            if result := self.folded(operator.contains, each, item):
                return result
            method = self.method(each, "__contains__")
            return self.truth(self.call(method, [item]) if method else self.library("search", each, item))

        return self.dispatch(container, of)

    def item(self, container: Value, key: Value) -> Value:
        def of(each: Value) -> Value:
            if (
                each.is_tuple
                and key.is_known
                and isinstance(key.known, (int, slice))
                and self._is_as_tuple(each, "__getitem__")
            ):
                try:
                    found = each.parts[key.known]
                except IndexError:
                    return self.throw(IndexError)  # type: ignore[no-any-return]
                return struct(tuple, found) if isinstance(found, tuple) else found
            if isinstance(each.known, enum.EnumMeta):
                return self.library("member_named", each, key)
            return self.folded(operator.getitem, each, key) or self.special(each, "__getitem__", "indexing {}", key)

        return self.dispatch(container, of)

    def _is_as_tuple(self, value: Value, name: str) -> bool:
        return getattr(value.type.cls, name) is getattr(tuple, name)

    def parts_of(self, value: Value) -> tuple[Value, ...] | None:
        """The items, if their number is known."""
        if isinstance(value.known, enum.EnumMeta):
            return tuple(map(self.constant, value.known))
        return value.parts if value.is_tuple and self._is_as_tuple(value, "__iter__") else None

    def iterate(self, iterable: Value, body: Body) -> None:
        """Compile the body for the items. Generators are inlined around it."""
        self.dispatch(iterable, lambda each: self._iterate(each, body))

    def _iterate(self, iterable: Value, body: Body) -> None:
        if iterable.type.cls is Generator:
            return self.run_generator(iterable, body)
        if (parts := self.parts_of(iterable)) is not None:
            uniform = all(part.type.width and alike(part.type, parts[0].type) for part in parts)
            if uniform and len(parts) > (2 if self.frame.definition.is_users else 8):
                return self.iterate(self.library("of_any_length", struct(tuple, parts)), body)
            for at, part in enumerate(parts):
                with self.at(at):
                    body(part)
            return None
        inner = self.special(iterable, "__iter__", "looping over {}")
        if inner.type.cls is iterable.type.cls and not is_ours(inner.type.cls):
            raise Refusal(f"{iterable.type}.__next__ does not compile; let __iter__ yield the items")
        return self.iterate(inner, body)


def _has_no_order(value: Value, name: str) -> bool:
    """Such a value may still be in tuples that are sorted, as long as something before it decides."""
    return getattr(value.type.python, f"__{name}__") in (getattr(cls, f"__{name}__") for cls in _UNORDERED)


def _comparable(cls: type) -> Any:
    """Objects of one such family may be equal though their classes differ."""
    for family in (collections.abc.Set, collections.abc.Mapping, range, tuple, list):
        if issubclass(cls, family):
            return family
    return "number" if hasattr(cls, "__float__") and cls.__module__ in ("builtins", "decimal", "numpy") else None
