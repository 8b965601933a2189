"""Generates the code that reads, writes and checks values of a program's types. See `native.words`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.listobj import ListInstance
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl

from pregel_dataflow.kernel.compiler.findings import current, give_up_if
from pregel_dataflow.kernel.compiler.memory import emit_reserve, shifted
from pregel_dataflow.kernel.compiler.text import TEXT, WORD, Text
from pregel_dataflow.kernel.native.frame import HEAP
from pregel_dataflow.kernel.native.words import width
from pregel_dataflow.model.composites import ListOf, Record, VectorOf
from pregel_dataflow.model.types import Nullable, Scalar, ValueType

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, str: TEXT}
_ACCEPTED = {
    int: (types.Integer, types.Boolean),
    float: (types.Float, types.Integer, types.Boolean),
    bool: (types.Boolean,),
    str: (Text, types.StringLiteral),
}
_UNDERSTOOD = (types.Number, types.Boolean, Text, types.StringLiteral, types.NoneType, types.BaseTuple)


def numba_type(kind: ValueType) -> Any:
    if isinstance(kind, Nullable):
        return types.Optional(numba_type(kind.inner))
    if isinstance(kind, Record):
        return types.BaseTuple.from_types([numba_type(field) for field in kind.fields], kind.python)
    if isinstance(kind, ListOf):
        return types.List(numba_type(kind.item))
    if isinstance(kind, VectorOf):
        return types.Array(numba_type(kind.item), 1, "C")
    assert isinstance(kind, Scalar)
    return _SCALARS[kind.python]


def load(context: Any, builder: Any, kind: ValueType, pointer: Any) -> Any:
    """A new value, which shares no list or vector with the words."""
    if isinstance(kind, Record):
        parts = [load(context, builder, field, at) for field, at in _fields(builder, kind, pointer)]
        return context.make_tuple(builder, numba_type(kind), parts)
    first = builder.load(pointer)
    if isinstance(kind, Nullable):
        inner = kind.inner
        present = cgutils.is_not_null(builder, first)
        return _optional(
            context, builder, inner, present, lambda: load(context, builder, inner, shifted(builder, pointer, 1))
        )
    if width(kind) == 1:
        wanted = context.get_value_type(numba_type(kind))
        return cgutils.is_not_null(builder, first) if wanted == ir.IntType(1) else builder.bitcast(first, wanted)
    count = builder.load(shifted(builder, pointer, 1))
    if not isinstance(kind, (ListOf, VectorOf)):
        return cgutils.make_anonymous_struct(builder, [first, count])
    items, item = builder.inttoptr(first, WORD.as_pointer()), kind.item
    return _collect(
        context, builder, kind, count, lambda at: load(context, builder, item, _item(builder, item, items, at))
    )


def store(context: Any, builder: Any, frame: Any, kind: ValueType, pointer: Any, value: Any, reuse: bool) -> None:
    """With `reuse`, the words are zero or were stored here before, and a list of equal length is overwritten."""
    if isinstance(kind, Record):
        parts = cgutils.unpack_tuple(builder, value, len(kind.fields))
        for (field, at), part in zip(_fields(builder, kind, pointer), parts, strict=True):
            store(context, builder, frame, field, at, part, reuse)
    elif isinstance(kind, Nullable):
        optional = context.make_helper(builder, numba_type(kind), value)
        present = cgutils.as_bool_bit(builder, optional.valid)
        builder.store(builder.zext(present, WORD), pointer)
        with builder.if_then(present):
            store(context, builder, frame, kind.inner, shifted(builder, pointer, 1), optional.data, reuse)
    elif isinstance(kind, (ListOf, VectorOf)):
        count, item_at = _sequence(context, builder, numba_type(kind), value)
        length = shifted(builder, pointer, 1)
        with builder.if_then(builder.icmp_signed("!=", builder.load(length), count) if reuse else cgutils.true_bit):
            items = emit_reserve(context, builder, frame, WORD(HEAP), builder.mul(count, WORD(width(kind.item))))
            builder.store(builder.ptrtoint(items, WORD), pointer)
            builder.store(count, length)
        items = builder.inttoptr(builder.load(pointer), WORD.as_pointer())
        with cgutils.for_range(builder, count) as loop:
            at = _item(builder, kind.item, items, loop.index)
            store(context, builder, frame, kind.item, at, item_at(loop.index), reuse=False)
    elif width(kind) == 2:
        for at, word in enumerate(cgutils.unpack_tuple(builder, value, 2)):
            builder.store(word, shifted(builder, pointer, at))
    else:
        builder.store((builder.zext if value.type == ir.IntType(1) else builder.bitcast)(value, WORD), pointer)


def fit(context: Any, builder: Any, kind: ValueType, value: Any, given: Any, role: str) -> Any:
    """`ValueType.check` in machine code: a new reference to the value, as `numba_type(kind)`."""
    wanted = numba_type(kind)

    def fit_part(part_kind: ValueType, part: Any, part_type: Any) -> Any:
        return fit(context, builder, part_kind, part, part_type, role)

    if isinstance(given, types.Optional):
        optional = context.make_helper(builder, given, value)
        present = cgutils.as_bool_bit(builder, optional.valid)
        if isinstance(kind, Nullable):
            inner = kind.inner
            return _optional(context, builder, inner, present, lambda: fit_part(inner, optional.data, given.type))
        give_up_if(context, builder, builder.not_(present))
        return fit_part(kind, optional.data, given.type)
    if isinstance(kind, Nullable):
        if given == types.none:
            return context.make_optional_none(builder, wanted.type)
        return context.make_optional_value(builder, wanted.type, fit_part(kind.inner, value, given))
    if isinstance(kind, Scalar) and isinstance(given, _ACCEPTED[kind.python]):
        return context.cast(builder, value, given, wanted)
    if isinstance(kind, Record) and isinstance(given, types.BaseTuple) and len(given) == len(kind.fields):
        parts = cgutils.unpack_tuple(builder, value, len(given))
        positions = kind.positions_in(getattr(given, "fields", ()))
        fitted = [fit_part(f, parts[at], given[at]) for f, at in zip(kind.fields, positions, strict=True)]
        return context.make_tuple(builder, wanted, fitted)
    if isinstance(kind, ListOf) and given == types.Tuple(()):
        return _collect(context, builder, kind, WORD(0), lambda _: context.get_constant_null(wanted.dtype))
    if isinstance(kind, (ListOf, VectorOf)) and (sequence := _sequence(context, builder, given, value)):
        (count, item_at), item = sequence, kind.item
        if isinstance(kind, VectorOf) and kind.size:
            give_up_if(context, builder, builder.icmp_signed("!=", count, WORD(kind.size)))
        if not is_shared(given, wanted):
            return _collect(context, builder, kind, count, lambda at: fit_part(item, item_at(at), given.dtype))
        context.nrt.incref(builder, given, value)
        return value
    certain = isinstance(given, _UNDERSTOOD) and not (kind.mutable and isinstance(given, types.BaseTuple))
    current.get().mismatch(builder, f"wrong type for {role}: expected {kind}, got {_describe(given)}", certain)
    return context.get_constant_null(wanted)


def is_shared(given: Any, wanted: Any) -> bool:
    """Whether `fit` passes a list or vector on as it is. Otherwise it makes a converted copy."""
    both_lists = isinstance(given, types.List) and isinstance(wanted, types.List)
    return bool(is_shared(given.dtype, wanted.dtype) if both_lists else given == wanted)


def _describe(given: Any) -> str:
    if isinstance(given, types.BaseTuple):
        return f"a tuple of {len(given)}"
    names = {python.__name__: accepted for python, accepted in _ACCEPTED.items()}
    fitting = [name for name in ("bool", "int", "float", "str") if isinstance(given, names[name])]
    return fitting[0] if fitting else "None" if given == types.none else str(given)


def _fields(builder: Any, kind: Record, pointer: Any) -> list[tuple[ValueType, Any]]:
    return [(f, shifted(builder, pointer, sum(map(width, kind.fields[:at])))) for at, f in enumerate(kind.fields)]


def _item(builder: Any, item: ValueType, items: Any, index: Any) -> Any:
    return shifted(builder, items, builder.mul(index, WORD(width(item))))


def _optional(context: Any, builder: Any, inner: ValueType, present: Any, make: Callable[[], Any]) -> Any:
    result = cgutils.alloca_once_value(builder, context.make_optional_none(builder, numba_type(inner)))
    with builder.if_then(present):
        builder.store(context.make_optional_value(builder, numba_type(inner), make()), result)
    return builder.load(result)


def _sequence(context: Any, builder: Any, given: Any, value: Any) -> Any:
    """The length of a list or the like, and a function that borrows an item. None for other types."""
    if isinstance(given, types.List):
        items = ListInstance(context, builder, given, value)
        return items.size, items.getitem
    if isinstance(given, types.Array) and given.ndim == 1:
        array = context.make_array(given)(context, builder, value)
        return array.nitems, lambda at: context.unpack_value(
            builder, given.dtype, cgutils.get_item_pointer(context, builder, given, array, [at])
        )
    if "_at" in getattr(given, "members", ()) and not context.data_model_manager[given.dtype].contains_nrt_meminfo():
        count = context.make_helper(builder, given, value).f_count
        return count, lambda at: given.call(context, builder, "_at", (types.int64,), [value, at])
    return None


def _collect(context: Any, builder: Any, kind: ValueType, count: Any, item_at: Callable[[Any], Any]) -> Any:
    if isinstance(kind, VectorOf):
        array = _empty_nd_impl(context, builder, numba_type(kind), [count])
        with cgutils.for_range(builder, count) as loop:
            builder.store(item_at(loop.index), shifted(builder, array.data, loop.index))
        return array._getvalue()
    items = ListInstance.allocate(context, builder, numba_type(kind), count)
    items.size = count
    with cgutils.for_range(builder, count) as loop:
        items.inititem(loop.index, item_at(loop.index), incref=False)
    return items.value


def reader(kind: ValueType) -> Any:
    """`read(words, at)`."""

    @intrinsic
    def read(_: Any, words: Any, at: Any) -> Any:
        return numba_type(kind)(words, types.int64), lambda c, b, __, args: load(c, b, kind, shifted(b, *args))

    return read


def writer(kind: ValueType, role: str = "a value", reuse: bool = False, place: str | None = None) -> Any:
    """`write(frame, words, at, value)`, which checks the value. `place` is the user's line that made it."""

    @intrinsic(prefer_literal=True)
    def write(_: Any, frame: Any, words: Any, at: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
            current.get().place = place or current.get().place
            fitted = fit(context, builder, kind, args[3], value, role)
            store(context, builder, args[0], kind, shifted(builder, args[1], args[2]), fitted, reuse)
            context.nrt.decref(builder, numba_type(kind), fitted)

        return types.void(frame, words, types.int64, value), emit

    return write


def variable(kind: ValueType) -> tuple[Any, Any, Any]:
    """`new()`, `get(variable)` and `put(variable, value)`, for one on the caller's stack. None empties it."""
    held = numba_type(kind)

    @intrinsic
    def new(_: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, ___: Any) -> Any:
            return builder.bitcast(
                cgutils.alloca_once_value(builder, context.get_constant_null(held)), cgutils.voidptr_t
            )

        return types.voidptr(), emit

    def typed(context: Any, builder: Any, pointer: Any) -> Any:
        return builder.bitcast(pointer, context.get_value_type(held).as_pointer())

    @intrinsic
    def get(_: Any, pointer: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
            value = builder.load(typed(context, builder, args[0]))
            context.nrt.incref(builder, held, value)
            return value

        return held(pointer), emit

    @intrinsic
    def put(_: Any, pointer: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
            new, cell = (
                args[1] if value == held else context.get_constant_null(held),
                typed(context, builder, args[0]),
            )
            context.nrt.incref(builder, held, new)
            context.nrt.decref(builder, held, builder.load(cell))
            builder.store(new, cell)

        return types.void(pointer, value), emit

    return new, get, put
