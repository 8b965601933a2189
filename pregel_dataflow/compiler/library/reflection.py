"""Functions that work on the types of their arguments, and so run within the compiler."""

from __future__ import annotations

import dataclasses
import inspect
import operator
import re
import typing
from typing import Any

from pregel_dataflow.compiler.arithmetic import python_operator
from pregel_dataflow.compiler.compiler import Compiler
from pregel_dataflow.compiler.library.machine import give_up
from pregel_dataflow.compiler.objects import is_ours
from pregel_dataflow.compiler.operators import SYMBOLS
from pregel_dataflow.compiler.outside import SELF
from pregel_dataflow.compiler.registry import (
    HOOKS,
    PURE,
    STAND_INS,
    Plain,
    folded,
    hook,
    intrinsic,
    intrinsic_on_unions,
    replaces,
)
from pregel_dataflow.compiler.state import Join, Refusal
from pregel_dataflow.compiler.types import (
    BOOL,
    INT,
    NOTHING,
    UNSET,
    Instance,
    Value,
    Word,
    has_changeable,
    static,
    struct,
    within,
)
from pregel_dataflow.model import composites, exact
from pregel_dataflow.model.reach import MISSING

PURE.add(composites.same_names)


def _class_of(c: Compiler, value: Value) -> Any:
    if value.type.cls is HOOKS["Handle"] and c.frame.definition.is_users:
        return value.parts[1].known
    return type(c.program) if value.known is SELF else value.type.python


def _known(value: Value, what: str) -> Any:
    if not value.is_known:
        raise Refusal(f"{what} does not compile if it is computed; write it out")
    return value.known


@replaces(type)
@intrinsic
def type_of(c: Compiler, value: Value) -> Value:
    return static(_class_of(c, value))


@replaces(isinstance)
@intrinsic
def is_instance(c: Compiler, value: Value, classes: Value) -> Value:
    wanted = _known(classes, "the class in isinstance")
    if value.type.python is object and c.frame.definition.is_users:
        raise c.unsupported(value, "")
    own = [
        each
        for each in (wanted if isinstance(wanted, tuple) else (wanted,))
        if isinstance(each, type) and is_ours(each)
    ]
    return c.constant(issubclass(value.type.cls, tuple(own)) or c.is_subclass(_class_of(c, value), wanted))


@replaces(issubclass)
@intrinsic
def is_subclass(c: Compiler, cls: Value, classes: Value) -> Value:
    if not isinstance(cls.known, type):
        c.fail()
    return c.constant(c.is_subclass(cls.known, _known(classes, "the class in issubclass")))


@intrinsic
def has_method(c: Compiler, value: Value, name: Value) -> Value:
    return c.constant(c.member(c.class_of(value), name.known) not in (MISSING, None))


@replaces(getattr)
@intrinsic
def get_attribute(c: Compiler, owner: Value, name: Value, default: Value | None = None) -> Value:
    if not name.is_known and (fields := _field_names(owner)):
        return _field_named(c, owner, name, fields)
    text = _known(name, "the name in getattr")
    if default is None:
        return c.attribute(owner, text)
    outer, missing, end = c.handlers, Join(), Join()
    c.handlers = [*outer, (AttributeError, missing)]
    try:
        c.arm(end, lambda: c.attribute(owner, text))
    finally:
        c.handlers = outer
    end.arrivals += [(block, variables, default) for block, variables, _ in missing.arrivals]
    return c.land(end)


def _field_names(record: Value) -> list[str]:
    cls = record.type.cls
    if dataclasses.is_dataclass(cls) and isinstance(record.type, Instance):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ())) if record.is_tuple else []


def _field_named(c: Compiler, record: Value, name: Value, fields: list[str]) -> Value:
    if not fields:
        c.fail("the computed name in getattr is not that of a field")
    with c.at(fields[0]):
        is_first = c.truth(c.binary("eq", name, c.constant(fields[0])))
        return c.choose(
            is_first, lambda: c.attribute(record, fields[0]), lambda: _field_named(c, record, name, fields[1:])
        )


@replaces(hasattr)
def has_attribute(owner: Any, name: str) -> bool:
    return getattr(owner, name, NotImplemented) is not NotImplemented


@replaces(setattr)
@intrinsic_on_unions
def set_attribute(c: Compiler, owner: Value, name: Value, value: Value) -> Value:
    c.set_attribute(owner, _known(name, "the name in setattr"), value)
    return NOTHING


@replaces(object.__setattr__)
@intrinsic_on_unions
def set_field(c: Compiler, owner: Value, name: Value, value: Value) -> Value:
    if not isinstance(owner.type, Instance):
        raise Refusal("changing the program's fields does not compile; keep state in the vertex's value")
    c.set_field(owner, _known(name, "the name in __setattr__"), value)
    return NOTHING


@replaces(object.__new__)
@intrinsic
def new_object(c: Compiler, cls: Value) -> Value:
    if not exact.is_plain_class(cls.known) and not is_ours(cls.known):
        raise Refusal(
            f"{cls.known.__name__} does not compile, as it has its own way to be made or copied; use a dataclass"
        )
    return c.new_instance(cls.known)


@replaces(tuple.__new__)
@intrinsic
def new_tuple(c: Compiler, cls: Value, parts: Value) -> Value:
    return (parts if parts.is_tuple else c.unpacked(parts, len(cls.known._fields), None)).renamed(cls.known)


@replaces(composites.each)
@intrinsic
def each(c: Compiler, function: Value, *tuples: Value) -> Value:
    count = next(len(given.parts) for given in tuples if given.is_tuple)
    results = []
    for at, row in enumerate(
        zip(*(x.parts if x.is_tuple else c.unpacked(x, count, None).parts for x in tuples), strict=True)
    ):
        with c.at(at):
            results.append(c.call(function, row))
    return struct(tuple, results)


@intrinsic
def is_fixed(c: Compiler, value: Value) -> Value:
    """Whether the value is a tuple whose length is known when compiling."""
    return c.constant(value.is_tuple)


@intrinsic
def as_plain_tuple(c: Compiler, value: Value) -> Value:
    return value.renamed(tuple)


@intrinsic
def count_parts(c: Compiler, value: Value) -> Value:
    return c.constant(len(value.parts))


@intrinsic
def unset(c: Compiler) -> Value:
    return static(UNSET.object)


@hook
@intrinsic_on_unions
def call_method(c: Compiler, name: Value, owner: Value, *arguments: Value, **keywords: Value) -> Value:
    return c.dispatch(owner, lambda member: c.call(c.attribute(member, name.known), arguments, keywords))


@hook
def do_nothing() -> None:
    pass


@replaces(typing.cast)
def as_it_is(_: Any, value: Any) -> Any:
    return value


def _operator(name: str) -> Any:
    def apply(c: Compiler, *operands: Value) -> Value:
        return c.binary(name, *operands) if len(operands) == 2 else c.unary(name, *operands)

    return intrinsic(apply)


STAND_INS.update({python_operator(name): _operator(name) for name in SYMBOLS})
STAND_INS[abs] = STAND_INS[operator.abs]


@intrinsic
def fields_of(c: Compiler, value: Value, role: Value, base: Value | None = None) -> Value:
    """Returns the values of a dataclass's "compare" or "hash" fields. If `role` is None, all attributes' names."""
    assert isinstance(value.type, Instance)
    if role.known is None:
        return c.constant(tuple(value.type.shape.fields))
    counts = [
        f
        for f in dataclasses.fields(base.known if base else value.type.cls)
        if (f.compare if getattr(f, role.known) is None else getattr(f, role.known))
    ]
    return struct(tuple, [c.attribute(value, field.name) for field in counts])


@replaces(dataclasses.replace)
@intrinsic_on_unions
def replace(c: Compiler, old: Value, /, **changes: Value) -> Value:
    def of(value: Value) -> Value:
        cls = value.type.cls
        if not value.is_tuple and not dataclasses.is_dataclass(cls):
            return c.throw(TypeError)  # type: ignore[no-any-return]
        names = cls._fields if value.is_tuple else [field.name for field in dataclasses.fields(cls) if field.init]
        if not set(changes) <= set(names):
            c.fail()
        parts = {name: changes.get(name) or c.attribute(value, name) for name in names}
        return struct(cls, list(parts.values())) if value.is_tuple else c.call(static(cls), [], parts)

    return c.dispatch(old, of)


@intrinsic
def of_member(c: Compiler, function: Value, member: Value, *arguments: Value) -> Value:
    """Returns a function's result for an enum member. The result for each member is computed at compile time."""
    given = [_known(argument, "the format of an enum") for argument in arguments]
    return c.for_each_member(member, lambda each: c.constant(function.known(each, *given)))


@intrinsic
def underlying(c: Compiler, value: Value) -> Value:
    return c.underlying(value)


@replaces(exact.position_of)
@intrinsic
def position_of(c: Compiler, member: Value) -> Value:
    return Value(INT, member.words)


@replaces(exact.member_at)
@intrinsic
def member_at(c: Compiler, cls: Value, position: Value) -> Value:
    return Value(Word(cls.known), position.words)


@folded
def _has_fallback(cls: Any) -> bool:
    return cls._missing_.__module__ != "enum"  # type: ignore[no-any-return]


@hook
def member_with(cls: Any, value: Any) -> Any:
    for member in cls:
        if member is value or member.value == value:
            return member
    if _has_fallback(cls):
        give_up("no member of an enum has the value, and its `_missing_` decides")
    raise ValueError


@hook
def member_named(cls: Any, name: str) -> Any:
    for member in cls:
        if member.name == name:
            return member
    give_up("the name is no member of the enum, or an alias of one")


class Frozen(Plain):
    """An object's class and attributes as a struct, which needs no scratch memory."""

    cls: Any
    names: Any
    parts: Any


def _has(value: Value, wanted: Any) -> bool:
    return any(map(wanted, within(value.type)))


@intrinsic_on_unions
def frozen(c: Compiler, value: Value) -> Value:
    """Returns the value with each object replaced by a `Frozen`, so that it outlasts scratch memory."""

    def of(member: Value) -> Value:
        if not isinstance(member.type, Instance):
            return (
                struct(member.type.cls, [c.call(static(frozen), [x]) for x in member.parts])
                if member.is_tuple
                else member
            )
        names = tuple(sorted(member.type.shape.fields))
        parts = [c.call(static(frozen), [c.field(member, name)]) for name in names]
        return struct(Frozen, [static(member.type.cls), c.interned(names), struct(tuple, parts)])

    return c.dispatch(value, of) if _has(value, lambda kind: isinstance(kind, Instance)) else value


@intrinsic_on_unions
def thawed(c: Compiler, value: Value) -> Value:
    def thaw(at: Any, part: Value) -> Value:
        with c.at(at):
            return c.call(static(thawed), [part])

    def of(member: Value) -> Value:
        if member.type.cls is not Frozen:
            return struct(member.type.cls, [thaw(*x) for x in enumerate(member.parts)]) if member.is_tuple else member
        cls, names, parts = member.parts
        made = c.new_instance(cls.known)
        for name, part in zip(names.known, parts.parts, strict=True):
            c.set_field(made, name, thaw(name, part))
        return made

    return c.dispatch(value, of) if _has(value, lambda kind: kind.cls is Frozen) else value


@intrinsic_on_unions
def observe(c: Compiler, place: Value, value: Value) -> Value:
    """Records the type that is stored in a place of no declared type, for `model/guesses.py`.

    Returns True, but not as a constant, so that the code after it is compiled even if the guess lacks that type.
    """
    c.observed.append((place.known, value.type))
    return Value(BOOL, ("1",))


@intrinsic
def is_object(c: Compiler, value: Value) -> Value:
    """Whether the value is a mutable object with an address of its own."""
    return c.constant(isinstance(value.type, Instance))


@intrinsic
def can_share(c: Compiler, value: Value) -> Value:
    """Whether the value may hold a mutable object. It is False for a recursive type, which is refused when stored."""
    kind = value.type
    parts = kind.shape.fields.values() if isinstance(kind, Instance) else [part.type for part in value.parts]
    nested = isinstance(kind, Instance) and any(
        isinstance(x, Instance) and x.shape is kind.shape for part in parts for x in within(part, set())
    )
    return c.constant(not nested and any(map(has_changeable, parts)))


@intrinsic
def is_code(c: Compiler, value: Value) -> Value:
    return c.constant(isinstance(value.known, (type, re.Pattern)) or inspect.isroutine(value.known))


@intrinsic
def is_constant(c: Compiler, value: Value) -> Value:
    return c.constant(value.is_known)
