"""The intrinsics on which the library is built: memory access, machine instructions and calls to C functions."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.compiler import words
from pregel_dataflow.compiler.compiler import Compiler
from pregel_dataflow.compiler.ir import ELSEWHERE
from pregel_dataflow.compiler.objects import FLOATS, Generator
from pregel_dataflow.compiler.registry import hook, intrinsic, intrinsic_on_unions, replaces
from pregel_dataflow.compiler.state import Refusal
from pregel_dataflow.compiler.types import INT, NOTHING, Instance, Value, Word


@intrinsic
def give_up(c: Compiler, cause: Value | None = None) -> Any:
    """Leaves the work to the interpreter. The cause is needed unless Python is sure to raise."""
    c.fail(cause.known if cause else None)


@intrinsic_on_unions
def refuse(c: Compiler, reason: Value, *operands: Value) -> Any:
    raise Refusal(reason.known.format(*(each.type for each in operands)))


@intrinsic
def word(c: Compiler, position: Value) -> Value:
    """Returns the word at a position of the frame."""
    return c.load(INT, None, position.word)


@intrinsic
def set_word(c: Compiler, position: Value, value: Value) -> Value:
    c.store(value, None, position.word)
    return NOTHING


@intrinsic
def slot(c: Compiler, name: Value, count: Value) -> Value:
    return c.constant(c.slot(name.known, count.known))


@intrinsic
def given(c: Compiler, name: Value) -> Value:
    """Returns a number, or the address of an array, that Python has put in the frame under this name."""
    return c.load(INT, None, c.slot(name.known))


@intrinsic
def flag(c: Compiler, name: Value) -> Value:
    """Whether any part of the program raises this flag. If one does so later, the passes start again."""
    c.asked.add(name.known)
    return c.constant(name.known in c.memory.flags)


@intrinsic
def raise_flag(c: Compiler, name: Value) -> Value:
    c.flags.add(name.known)
    return NOTHING


@intrinsic
def peek(c: Compiler, address: Value, position: Value, cls: Value | None = None) -> Value:
    return c.load(Word(cls.known) if cls else INT, address.word, position.word)


@intrinsic
def poke(c: Compiler, address: Value, position: Value, value: Value) -> Value:
    c.store(c.narrowed(value), address.word, position.word)
    return NOTHING


@intrinsic
def peek_input(c: Compiler, address: Value, position: Value, cls: Value) -> Value:
    """Like `peek`, but for memory that does not change during the call, so LLVM may hoist the load."""
    return c.invariant(Word(cls.known), address.word, position.word)


@intrinsic
def peek_small(c: Compiler, address: Value, position: Value, bits: Value) -> Value:
    unit = f"i{bits.known}"
    small = c.emit(f"load {unit}, ptr {c.pointer(address.word, position.word, unit)}, align 1{ELSEWHERE}")
    return Value(INT, (small if unit == "i64" else c.emit(f"zext {unit} {small} to i64"),))


@intrinsic
def poke_small(c: Compiler, address: Value, position: Value, bits: Value, value: Value) -> Value:
    unit = f"i{bits.known}"
    small = value.word if unit == "i64" else c.emit(f"trunc i64 {value.word} to {unit}")
    c.do(f"store {unit} {small}, ptr {c.pointer(address.word, position.word, unit)}, align 1{ELSEWHERE}")
    return NOTHING


@intrinsic
def unchecked(c: Compiler, instruction: Value, a: Value, b: Value) -> Value:
    """Emits the named LLVM instruction on two ints, without checks for overflow or a zero divisor."""
    if a.parts or b.parts:
        return c.wide_instruction(instruction.known, a, b)
    if instruction.known == "ult":
        return c.boolean(c.emit(f"icmp ult i64 {a.word}, {b.word}"))
    return Value(INT, (c.emit(f"{instruction.known} i64 {a.word}, {b.word}"),))


@intrinsic
def plus(c: Compiler, a: Value, b: Value) -> Value:
    """Adds without an overflow check, for positions and addresses, which cannot overflow."""
    return Value(INT, (c.emit(f"add i64 {c.narrowed(a).word}, {c.narrowed(b).word}"),))


@intrinsic
def bits_as(c: Compiler, cls: Value, value: Value) -> Value:
    return Value(Word(cls.known), value.words)


@intrinsic
def cast(c: Compiler, value: Value, cls: Value) -> Value:
    return c.cast(value, cls.known)


@intrinsic
def widened(c: Compiler, value: Value) -> Value:
    return c.widened(value)


@intrinsic
def chopped(c: Compiler, value: Value) -> Value:
    return Value(INT, (c.emit(f"fptosi double {c.as_double(value)} to i64"),))


@intrinsic
def prefetch(c: Compiler, address: Value) -> Value:
    """Prefetches memory that is about to be written."""
    c.module.declare("llvm.prefetch.p0", "void", ["ptr", "i32", "i32", "i32"])
    c.do(f"call void @llvm.prefetch.p0(ptr {c.pointer(address.word, 0)}, i32 1, i32 3, i32 1)")
    return NOTHING


@intrinsic
def c_call(c: Compiler, name: Value, returns: Value, *arguments: Value) -> Value:
    """Calls a C function by its name or its address. `returns` is int, float, None or "i32"."""
    arguments = tuple(map(c.narrowed, arguments))
    real = [each.type.cls in FLOATS for each in arguments]
    given = [
        f"double {c.as_double(x)}" if is_real else f"i64 {x.word}" for x, is_real in zip(arguments, real, strict=True)
    ]
    result = {int: "i64", float: "double", None: "void", "i32": "i32"}[returns.known]
    if name.type == INT:
        callee, exact = c.pointer(name.word, 0), ""
    else:
        c.module.declare(name.known, result, [each.split()[0] for each in given])
        # LLVM would turn pow(x, 2) into a product, which may differ in the last digit. Its fmod loses a NaN.
        callee, exact = (
            f"@{name.known}",
            " nobuiltin" if result == "double" and not name.known.startswith("llvm") else "",
        )
    call = f"call {result} {callee}({', '.join(given)}){exact}"
    if result == "void":
        c.do(call)
        return NOTHING
    made = c.emit(call)
    return (
        c.of_double(made)
        if result == "double"
        else Value(INT, (made if result == "i64" else c.emit(f"sext i32 {made} to i64"),))
    )


@intrinsic
def copy_bytes(c: Compiler, target: Value, source: Value, size: Value) -> Value:
    c.module.declare("llvm.memmove.p0.p0.i64", "void", ["ptr", "ptr", "i64", "i1"])
    places = f"ptr {c.pointer(target.word, 0)}, ptr {c.pointer(source.word, 0)}"
    c.do(f"call void @llvm.memmove.p0.p0.i64({places}, i64 {size.word}, i1 0)")
    return NOTHING


@intrinsic
def clear_bytes(c: Compiler, target: Value, size: Value) -> Value:
    c.module.declare("llvm.memset.p0.i64", "void", ["ptr", "i8", "i64", "i1"])
    c.do(f"call void @llvm.memset.p0.i64(ptr {c.pointer(target.word, 0)}, i8 0, i64 {size.word}, i1 0)")
    return NOTHING


@hook
class Slots:
    """The address of an array of items. Their type is the union of all that is put there."""


@intrinsic
def slots_at(c: Compiler, address: Value, like: Value | None = None) -> Value:
    """Returns an address as `Slots`. `like` is other `Slots` with the same item type, or a name for that type.

    Without `like`, this call site has an item type of its own.
    """
    if like and isinstance(like.type, Instance):
        return Value(like.type, address.words)
    site, c.site = c.site, 0 if like else c.site
    shape, c.site = c.shape_at(like.known if like else c.frame.node), site
    return Value(Instance(Slots, shape), address.words)


def _item(slots: Any) -> Any:
    return slots.type.shape.type_of("item")


@intrinsic
def item_size(c: Compiler, slots: Value) -> Value:
    return Value(INT, (c.module.later(lambda: 8 * _item(slots).width),))


@intrinsic
def get(c: Compiler, slots: Value, position: Value) -> Value:
    return c.load(_item(slots), slots.word, c.emit(f"mul i64 {position.word}, {_item(slots).width}"))


@intrinsic_on_unions
def put(c: Compiler, slots: Value, position: Value, item: Value) -> Value:
    stored = c.fitted(slots, "item", c.once(item) if item.type.cls is Generator else item)
    c.store(stored, slots.word, c.emit(f"mul i64 {position.word}, {stored.type.width}"))
    return NOTHING


@intrinsic
def changing(c: Compiler, owner: Value) -> Value:
    c.require_unshared(owner)
    return NOTHING


@intrinsic
def is_shared(c: Compiler, owner: Value) -> Value:
    return c.is_shared(owner)


@intrinsic
def stack_words(c: Compiler, count: Value) -> Value:
    """Returns the address of some words on the stack."""
    return Value(INT, (c.on_stack(count.known),))


@intrinsic
def on_stack(c: Compiler, cls: Value) -> Value:
    """Allocates an instance on the stack, where LLVM can keep it in registers."""
    return c.new_instance(cls.known, on_stack=True)


replaces(words.times)(lambda a, b: unchecked("mul", a, b))
replaces(words.plus)(plus)
replaces(words.shifted)(lambda a, b: unchecked("lshr", a, b))
