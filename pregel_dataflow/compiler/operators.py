"""Python's protocols: operators, truth, identity, subscripts and iteration."""

from __future__ import annotations

import collections.abc
import enum
import inspect
import operator
from contextlib import suppress
from typing import Any

import numpy as np

from pregel_dataflow.compiler.arithmetic import COMPARISONS, is_number, python_operator
from pregel_dataflow.compiler.calls import Calls
from pregel_dataflow.compiler.objects import Generator, is_ours
from pregel_dataflow.compiler.outside import SELF, is_constant
from pregel_dataflow.compiler.registry import CLASSES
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
_SEQUENCES = list, tuple, str, bytes, collections.deque
_OF_NUMBERS = "builtins", "decimal", "fractions", "numpy"
_SAMPLES = {type(each): each for each in (True, 1, 1.0, "1", b"1", [1], {1: 1})}
_UNORDERED = object, dict, collections.OrderedDict
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_foldable(value: Value) -> bool:
    """Whether the value is a constant on which an operator can be folded without running the user's code."""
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
        own, reflected = f"__{name}__", f"__{_MIRRORED.get(name, f'r{name}')}__"
        left, right = self._python_class(a), self._python_class(b)
        forward = [(a, f"__i{name}__", b)] * in_place + [(a, own, b)]
        backward = [] if a.type.cls is b.type.cls and name not in COMPARISONS else [(b, reflected, a)]
        if _yields_as_sequence(left, name, right):
            return self._attempt(name, a, b, backward + forward)
        overrides = getattr(right, reflected, None) is not getattr(left, reflected, None)
        if left in right.__mro__[1:] and (overrides or name in COMPARISONS):
            return self._attempt(name, a, b, forward[:-1] + backward + forward[-1:])
        return self._attempt(name, a, b, forward + backward)

    def _python_class(self, value: Value) -> Any:
        return type(self.program) if value.known is SELF else value.type.python

    def _attempt(self, name: str, a: Value, b: Value, attempts: list[tuple[Value, str, Value]]) -> Value:
        """Tries special methods in turn. Each attempt has the method's owner, its name, and the other operand."""
        if not attempts:
            return self._without_methods(name, a, b)
        owner, special, other = attempts[0]
        inherited_from = getattr(getattr(owner.type.python, special, None), "__objclass__", None)
        if (_is_mixed_enum(a) or _is_mixed_enum(b)) and _accepts(inherited_from, name, other.type.python):
            return self.binary(name, self.underlying(a), self.underlying(b))
        method = self.method(owner, special)
        inverts = special == "__ne__" and not method and (method := self._equality_for_ne(owner, inherited_from))
        if not method:
            return self._attempt(name, a, b, attempts[1:])

        def decide(result: Value) -> Value:
            if result.known is NotImplemented:
                return self._attempt(name, a, b, attempts[1:])
            return self.negated(self.truth(result)) if inverts else result

        with self.at(special):
            return self.dispatch(self.call(method, [other]), decide)

    def _equality_for_ne(self, owner: Value, inherited_from: Any) -> Value | None:
        """Returns the `__eq__` that `!=` inverts, or None. `tuple.__ne__` and the like ignore a subclass's `__eq__`."""
        if inherited_from in (None, object) or not inspect.isfunction(owner.type.python.__eq__):
            return self.method(owner, "__eq__")
        if inherited_from is tuple:
            return self._bind(self.member(CLASSES[tuple], "__eq__"), owner, "__eq__")
        return None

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
        has_no_order = name in COMPARISONS and _has_no_order(a, name) and _has_no_order(b, _MIRRORED[name])
        if NONE in (a.type, b.type) or has_no_order or _is_type_error(name, a.type.python, b.type.python):
            self.throw(TypeError)
        raise Refusal(f"{a.type} {SYMBOLS[name]} {b.type} does not compile")

    def underlying(self, value: Value) -> Value:
        """Returns the int, float or str behind a member of an enum such as IntEnum. Other values pass unchanged."""
        return self.attribute(value, "value") if _is_mixed_enum(value) else value

    def unary(self, name: str, value: Value) -> Value:
        def of(each: Value) -> Value:
            if result := self.folded(python_operator(name), each):
                return result
            if method := self.method(each, f"__{name}__") or self.method(self.underlying(each), f"__{name}__"):
                return self.call(method, [])
            return self._lacking(each, f"__{name}__", f"{SYMBOLS[name]} on {each.type}")

        return self.dispatch(value, of)

    def _lacking(self, operand: Value, name: str, what: str) -> Value:
        """Handles a special method that the library lacks. If a built-in class lacks it too, Python raises."""
        if operand.type == NONE or (operand.type.python in _SAMPLES and not hasattr(operand.type.python, name)):
            self.throw(TypeError)
        raise self.unsupported(operand, what)

    def special(self, owner: Value, name: str, what: str, *arguments: Value) -> Value:
        def of(each: Value) -> Value:
            method = self.method(each, name) or self.method(self.underlying(each), name)
            return self.call(method, arguments) if method else self._lacking(each, name, what.format(each.type))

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
        """Returns the items of a tuple or an enum class, or None if their number is not known when compiling."""
        if isinstance(value.known, enum.EnumMeta):
            return tuple(map(self.constant, value.known))
        return value.parts if value.is_tuple and self._is_as_tuple(value, "__iter__") else None

    def iterate(self, iterable: Value, body: Body) -> None:
        """Compiles a loop that runs `body` on each item. A generator is inlined, with the body at each `yield`."""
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


def _is_mixed_enum(value: Value) -> bool:
    is_member = isinstance(value.type, Word) and issubclass(value.type.cls, enum.Enum)
    return is_member and issubclass(value.type.cls, (int, float, str))


def _accepts(cls: Any, name: str, other: type) -> bool:
    """Whether a built-in class's method for this operator takes the other operand, and so decides the result."""
    if cls is str:
        return issubclass(other, str) and name in (*COMPARISONS, "add")
    if cls in (int, bool):
        return issubclass(other, int)
    return cls is not None and issubclass(cls, (float, np.number)) and issubclass(other, (int, float))


def _yields_as_sequence(left: Any, name: str, right: Any) -> bool:
    """Whether the right operand's method is tried first, as it is before a built-in sequence is joined or repeated."""
    if name not in ("add", "mul") or not issubclass(left, _SEQUENCES):
        return False
    own = [getattr(left, f"__{prefix}{name}__", None) for prefix in ("", "r", "i")]
    offers = inspect.isfunction(getattr(right, f"__r{name}__", None)) or right is np.ndarray
    return offers and not any(map(inspect.isfunction, own))


def _is_type_error(name: str, left: type, right: type) -> bool:
    """Whether Python rejects an operator for two built-in classes, as it does `"a" - 1`."""
    if left in _SAMPLES and right in _SAMPLES and not (name == "mod" and left in (str, bytes)):
        try:
            python_operator(name)(_SAMPLES[left], _SAMPLES[right])
        except TypeError:
            return True
    return False


def _has_no_order(value: Value, name: str) -> bool:
    """Whether the value lacks this comparison. It may still be in sorted tuples, if an earlier item decides."""
    return getattr(value.type.python, f"__{name}__") in (getattr(cls, f"__{name}__") for cls in _UNORDERED)


def _comparable(cls: type) -> Any:
    """Returns the class's family, or None. Objects of one family may be equal though their classes differ."""
    for family in (collections.abc.Set, collections.abc.Mapping, range, tuple, list):
        if issubclass(cls, family):
            return family
    return "number" if hasattr(cls, "__float__") and cls.__module__ in _OF_NUMBERS else None
