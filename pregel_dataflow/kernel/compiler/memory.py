"""Compiled code's access to the frame and to the buffers that it fills."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from pregel_dataflow.kernel.compiler.findings import give_up_if
from pregel_dataflow.kernel.compiler.text import WORD
from pregel_dataflow.kernel.native import frame as layout

WORDS = types.CPointer(types.int64)


def shifted(builder: Any, pointer: Any, words: Any) -> Any:
    return builder.gep(pointer, [WORD(words) if isinstance(words, int) else words], inbounds=True)


def _frame_word(builder: Any, frame: Any, index: Any) -> Any:
    loaded = builder.load(shifted(builder, frame, index))
    # The frame never changes during a call. Knowing that, LLVM lifts these loads out of loops.
    loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
    return loaded


def _frame_reader(result: Any) -> Any:
    @intrinsic
    def read(_: Any, frame: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
            word = _frame_word(builder, *args)
            return word if result == types.int64 else builder.inttoptr(word, context.get_value_type(result))

        return result(frame, types.int64), emit

    return read


number = _frame_reader(types.int64)
words = _frame_reader(WORDS)
int32s = _frame_reader(types.CPointer(types.int32))
octets = _frame_reader(types.CPointer(types.uint8))


@intrinsic
def as_words(_: Any, address: Any) -> Any:
    return WORDS(types.int64), lambda _, builder, __, args: builder.inttoptr(args[0], WORD.as_pointer())


@intrinsic(prefer_literal=True)
def stack_words(_: Any, count: Any) -> Any:
    return WORDS(count), lambda _, builder, __, ___: builder.bitcast(
        cgutils.alloca_once(builder, ir.ArrayType(WORD, count.literal_value)), WORD.as_pointer()
    )


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> None:
        to, start = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, to, start, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


def emit_reserve(context: Any, builder: Any, frame: Any, buffer: Any, count: Any) -> Any:
    """A pointer to `count` new words at the end of a buffer."""
    counters = builder.inttoptr(_frame_word(builder, frame, layout.COUNTERS), WORD.as_pointer())
    state = shifted(builder, counters, builder.add(builder.mul(buffer, WORD(3)), WORD(layout.BUFFERS)))
    address, used, capacity = (shifted(builder, state, at) for at in (layout.ADDRESS, layout.USED, layout.CAPACITY))
    full = builder.icmp_signed(">", builder.add(builder.load(used), count), builder.load(capacity))
    with builder.if_then(full, likely=False):
        signature = ir.FunctionType(WORD, [WORD, WORD])
        grow = builder.inttoptr(_frame_word(builder, frame, layout.GROW), signature.as_pointer())
        give_up_if(context, builder, builder.icmp_signed("!=", builder.call(grow, [buffer, count]), WORD(1)))
    start = builder.load(used)
    builder.store(builder.add(start, count), used)
    return shifted(builder, builder.inttoptr(builder.load(address), WORD.as_pointer()), start)


@intrinsic
def reserve(_: Any, frame: Any, buffer: Any, count: Any) -> Any:
    return WORDS(frame, types.int64, types.int64), lambda c, builder, __, args: emit_reserve(c, builder, *args)
