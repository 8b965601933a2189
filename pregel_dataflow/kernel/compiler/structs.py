"""Objects for compiled code whose members are plain Python functions. Once inlined, they cost nothing."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin, lower_getattr_generic, models, register_model

from pregel_dataflow.kernel.compiler.findings import current
from pregel_dataflow.kernel.compiler.values import fit, numba_type
from pregel_dataflow.model.types import ValueType

_serial = itertools.count()


@dataclass(frozen=True)
class Method:
    dispatcher: Any
    takes: Mapping[int, tuple[ValueType, str]] = field(default_factory=dict)
    """The arguments, counted from 1, that must be of a program's type, and what an error calls them."""

    def choose(self, args: tuple[Any, ...]) -> Method:
        return self

    def inner_signature(self, typing_context: Any, args: tuple[Any, ...]) -> Any:
        args = tuple(numba_type(self.takes[at][0]) if at in self.takes else arg for at, arg in enumerate(args))
        return types.Dispatcher(self.dispatcher).get_call_type(typing_context, args, {})

    def call(self, context: Any, builder: Any, args: tuple[Any, ...], values: list[Any]) -> Any:
        inner = self.inner_signature(context.typing_context, args)
        for at, (kind, role) in self.takes.items():
            values[at] = fit(context, builder, kind, values[at], args[at], role)
        result = context.get_function(types.Dispatcher(self.dispatcher), inner)(builder, values)
        for at in self.takes:
            context.nrt.decref(builder, inner.args[at], values[at])
        return result


class Property(Method):
    pass


@dataclass(frozen=True)
class ByName:
    """A method for each value of the first argument, which must be literal text."""

    methods: Mapping[str, Method]

    @property
    def dispatcher(self) -> Any:
        if not self.methods:
            raise TypingError("no aggregator has a type that compiles")
        return next(iter(self.methods.values())).dispatcher

    def choose(self, args: tuple[Any, ...]) -> Method:
        name = getattr(args[1], "literal_value", "")
        if name not in self.methods:
            raise TypingError("an aggregator must be named by literal text, and have a type that compiles")
        return self.methods[name]


@dataclass(frozen=True)
class Refusal:
    reason: str


class Struct(types.Type):
    """A setter is the member "name="."""

    def __init__(self, title: str, **fields: Any) -> None:
        self.title, self.fields = title, fields
        self.members: dict[str, Method | ByName | Refusal] = {}
        super().__init__(f"{title}#{next(_serial)}")

    def member(self, name: str) -> Method | ByName:
        current.get().uses.add(f"{self.title}.{name}")
        member = self.members.get(name, Refusal(f"compiled code has no {self.title}.{name}"))
        if isinstance(member, Refusal):
            raise TypingError(member.reason)
        return member

    def call(self, context: Any, builder: Any, name: str, args: tuple[Any, ...], values: list[Any]) -> Any:
        return self.member(name).choose((self, *args)).call(context, builder, (self, *args), values)

    def result_of(self, typing_context: Any, name: str, *args: Any) -> Any:
        method = self.member(name).choose((self, *args))
        return method.inner_signature(typing_context, (self, *args)).return_type


class Sequence(Struct, types.IterableType):
    """Read-only. Has the field `_count`, and the member `_at` for an index within bounds."""

    def __init__(self, title: str, item: Any, **fields: Any) -> None:
        self.dtype = item
        super().__init__(title, _count=types.int64, **fields)

    @property
    def iterator_type(self) -> Any:
        return Cursor(self)


class Cursor(types.SimpleIteratorType):
    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        super().__init__(f"cursor({sequence})", sequence.dtype)


def constructor(struct: Struct) -> Any:
    """A function from a tuple of the fields to the struct."""

    @intrinsic
    def make(_: Any, fields: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
            made = context.make_helper(builder, struct)
            values = cgutils.unpack_tuple(builder, args[0])
            for (name, wanted), value, given in zip(struct.fields.items(), values, fields, strict=True):
                setattr(made, "f" + name, context.cast(builder, value, given, wanted))
            return impl_ret_borrowed(context, builder, struct, made._getvalue())

        return struct(fields), emit

    return make


@register_model(Struct)
@register_model(Sequence)
class _StructModel(models.StructModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        super().__init__(manager, struct, [("f" + name, kind) for name, kind in struct.fields.items()])


@register_model(Cursor)
class _CursorModel(models.StructModel):
    def __init__(self, manager: Any, cursor: Cursor) -> None:
        members = [("sequence", cursor.sequence), ("next", types.EphemeralPointer(types.int64))]
        super().__init__(manager, cursor, members)


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        if name in struct.fields:
            return struct.fields[name]
        member = struct.member(name)
        if isinstance(member, Property):
            return struct.result_of(self.context, name)

        class Template(templates.AbstractTemplate):
            key = name
            prefer_literal = True

            def generic(self, args: Any, kws: Any) -> Any:
                parameters, folded = member.dispatcher._compiler.fold_argument_types((struct, *args), kws)
                folded = [_default_type(self.context, arg) for arg in folded]
                result = struct.result_of(self.context, name, *folded[1:])
                return signature(result, *folded).replace(pysig=parameters).as_method()

        return types.BoundFunction(Template, struct)


def _default_type(typing_context: Any, arg: Any) -> Any:
    return typing_context.resolve_value_type_prefer_literal(arg.value) if isinstance(arg, types.Omitted) else arg


@lower_getattr_generic(Struct)
def _get_attribute(context: Any, builder: Any, struct: Struct, value: Any, name: str) -> Any:
    if name not in struct.fields:
        return struct.call(context, builder, name, (), [value])
    held = getattr(context.make_helper(builder, struct, value), "f" + name)
    return impl_ret_borrowed(context, builder, struct.fields[name], held)


@lower_builtin("getiter", Sequence)
def _start(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    cursor = context.make_helper(builder, sig.return_type)
    cursor.sequence = args[0]
    cursor.next = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    return cursor._getvalue()


@lower_builtin("iternext", Cursor)
@iternext_impl(RefType.NEW)
def _advance(context: Any, builder: Any, sig: Any, args: Any, result: Any) -> None:
    sequence, cursor = sig.args[0].sequence, context.make_helper(builder, sig.args[0], args[0])
    index = builder.load(cursor.next)
    valid = builder.icmp_signed("<", index, context.make_helper(builder, sequence, cursor.sequence).f_count)
    result.set_valid(valid)
    with builder.if_then(valid):
        result.yield_(sequence.call(context, builder, "_at", (types.int64,), [cursor.sequence, index]))
        builder.store(cgutils.increment_index(builder, index), cursor.next)


def _forward(function: Callable[..., Any], name: str) -> None:
    @templates.infer_global(function)
    class Template(templates.AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if args and isinstance(args[0], Struct) and name in args[0].members:
                return signature(args[0].result_of(self.context, name, *args[1:]), *args)
            return None

    @lower_builtin(function, Struct, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return sig.args[0].call(context, builder, name, tuple(sig.args[1:]), list(args))


_forward(len, "__len__")
_forward(bool, "__bool__")
_forward(operator.truth, "__bool__")
_forward(operator.not_, "__not__")
_forward(operator.getitem, "__getitem__")
_forward(operator.contains, "__contains__")
