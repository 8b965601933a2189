"""Strings in compiled code: UTF-8 bytes that lie in an Arrow column. They can be passed on and compared."""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin, lower_cast, models, overload, register_model

WORD = ir.IntType(64)
_COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


class Text(types.Hashable):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.StringLiteral) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        from numba.core.typeconv import Conversion

        return Conversion.safe if isinstance(other, types.StringLiteral) else None


TEXT = Text("str")


@register_model(Text)
class _Model(models.StructModel):
    def __init__(self, manager: Any, text: Text) -> None:
        super().__init__(manager, text, [("address", types.int64), ("length", types.int64)])


@lower_cast(types.StringLiteral, Text)
def _from_literal(context: Any, builder: Any, literal: Any, _: Any, __: Any) -> Any:
    data = literal.literal_value.encode()
    address = builder.ptrtoint(context.insert_const_bytes(builder.module, data), WORD)
    return cgutils.make_anonymous_struct(builder, [address, WORD(len(data))])


def _order(builder: Any, left: Any, right: Any) -> Any:
    """Negative, zero or positive. Bytes of UTF-8 sort as Python sorts strings."""
    (a, a_length), (b, b_length) = (cgutils.unpack_tuple(builder, text, 2) for text in (left, right))
    shared = builder.select(builder.icmp_signed("<", a_length, b_length), a_length, b_length)
    pointer = cgutils.voidptr_t
    memcmp = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(ir.IntType(32), [pointer, pointer, WORD]), "memcmp"
    )
    order = builder.sext(
        builder.call(memcmp, [builder.inttoptr(a, pointer), builder.inttoptr(b, pointer), shared]), WORD
    )
    return builder.select(cgutils.is_null(builder, order), builder.sub(a_length, b_length), order)


def _register(comparison: Any, symbol: str) -> None:
    @templates.infer_global(comparison)
    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, args: Any, kws: Any) -> Any:
            if TEXT in args and all(isinstance(arg, (Text, types.StringLiteral)) for arg in args):
                return signature(types.boolean, TEXT, TEXT)
            return None

    @lower_builtin(comparison, Text, Text)
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.icmp_signed(symbol, _order(builder, *args), WORD(0))


for _comparison, _symbol in _COMPARISONS.items():
    _register(_comparison, _symbol)


@intrinsic
def _bytes_of(_: Any, text: Any) -> Any:
    result = types.Tuple([types.CPointer(types.uint8), types.int64])

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        address, length = cgutils.unpack_tuple(builder, args[0], 2)
        return context.make_tuple(builder, result, [builder.inttoptr(address, cgutils.voidptr_t), length])

    return result(text), emit


@overload(bool)
def _is_not_empty(text: Any) -> Any:
    return (lambda text: _bytes_of(text)[1] > 0) if text == TEXT else None


@overload(hash)
def _hash(text: Any) -> Any:
    def fnv(text: Any) -> Any:
        data, length = _bytes_of(text)
        total = 0
        for at in range(length):
            total = (total ^ data[at]) * 1099511628211 & 0x3FFFFFFFFFFFFFFF
        return total

    return fnv if text == TEXT else None
