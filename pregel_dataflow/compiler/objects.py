"""Objects in memory: constants, the frame's words, and instances with their attributes."""

from __future__ import annotations

import datetime
import decimal
import enum
import fractions
import functools
import struct as packing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.compiler import ir
from pregel_dataflow.compiler.flow import Flow
from pregel_dataflow.compiler.frame import CHANGES, LINE, SHARING, SIZE, WORDS
from pregel_dataflow.compiler.registry import HOOKS, Plain
from pregel_dataflow.compiler.source import Definition
from pregel_dataflow.compiler.state import Frame, Memory, Refusal
from pregel_dataflow.compiler.types import (
    BOOL,
    INT,
    NEVER,
    Instance,
    Shape,
    Static,
    Type,
    Value,
    Word,
    of_words,
    static,
    struct,
    within,
)
from pregel_dataflow.model.exact import NUMPY_NUMBERS, fits_leaf, of_leaf, position_of
from pregel_dataflow.model.types import INT_MAX, INT_MIN

NUMBERS = frozenset([int, float, bool, *NUMPY_NUMBERS])
FLOATS = frozenset(cls for cls in NUMBERS if "float" in cls.__name__)
WIDE_WORDS = 3
_OURS = tuple(f"pregel_dataflow.{package}" for package in ("kernel", "compiler", "model"))
_TIMES = datetime.datetime, datetime.date, datetime.time, datetime.timedelta
_TAKEN_APART = *_TIMES, decimal.Decimal, fractions.Fraction, complex, range, slice


class Wide(Plain):
    """An int of 192 bits, for constants and products beyond 64."""

    __stands_for__ = int
    low: int
    middle: int
    high: int


class WideConstant(int):
    """An int constant that is compiled as a `Wide`, however small it is."""


class Bound(Plain):
    function: Any
    owner: Any


class Generator(Plain):
    """A call of a generator function. It is inlined where it is looped over."""

    function: Any
    arguments: Any


@dataclass(eq=False)
class Closure:
    """A function that is defined within compiled code. It reads the variables of the frame that made it."""

    definition: Definition
    frame: Frame | None


class Objects(Flow):
    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self.slots: dict[Any, int] = {}
        self.size = SIZE
        self._pointers: dict[tuple[ir.Function, str], str] = {}
        self.open_frames: list[Frame] = []
        self.ahead_from: int | None = None
        """While a generator is run eagerly, the number of open frames that lie outside it. Otherwise None."""

    def constant(self, object: Any) -> Value:
        """Returns the compiler's value for an immutable Python object."""
        cls = type(object)
        if cls is bool or (cls is int and INT_MIN <= object <= INT_MAX):
            return Value(INT if cls is int else BOOL, (str(int(object)),), (), object)
        if cls in (int, WideConstant):
            if object.bit_length() >= 64 * WIDE_WORDS:
                self.fail("an int passes 192 bits")
            words = packing.unpack(f"<{WIDE_WORDS}q", object.to_bytes(8 * WIDE_WORDS, "little", signed=True))
            value = struct(Wide, [Value(INT, (str(word),)) for word in words])
        elif cls in NUMBERS:
            bits = packing.pack("d", object) if cls in FLOATS else packing.pack("Q", int(object) % 2**64)
            value = Value(Word(cls), (str(packing.unpack("q", bits)[0]),))
        elif cls in (str, bytes):
            data = object if cls is bytes else object.encode(errors="surrogatepass")
            value = struct(
                HOOKS[cls.__name__.title()], [Value(INT, (self.module.text(data),)), self.constant(len(data))]
            )
        elif isinstance(object, enum.Enum) and of_leaf(cls):
            value = Value(Word(cls), (str(position_of(object)),))
        elif cls is tuple or (isinstance(object, tuple) and hasattr(cls, "_fields")):
            return struct(cls, [self.constant(part) for part in object])
        elif cls in _TAKEN_APART and fits_leaf(object):
            stand_in = HOOKS[cls.__name__.title()]
            value = struct(stand_in, [self.constant(part) for part in stand_in.parts_of(object)])
        else:
            return static(object)
        value.known = object
        return value

    def slot(self, name: Any, words: int = 1) -> int:
        """Returns the position of the frame's words with this name, and reserves them on first use."""
        if name not in self.slots:
            self.slots[name] = self.reserve(words)
        return self.slots[name]

    def reserve(self, words: int) -> int:
        """Returns the position of some new words in the frame."""
        self.size += words
        if self.size > WORDS:
            raise Refusal("the program has too many fields and globals; gather them in a list or a dict")
        return self.size - words

    def pointer(self, address: str | None, position: Any, unit: str = "i64") -> str:
        """Returns a pointer to a position after `address`, or in the frame if `address` is None."""
        base = "%frame" if address is None else self._pointers.get((self.function, address))
        base = base or self.emit(f"inttoptr i64 {address} to ptr")
        return base if position in (0, "0") else self.emit(f"getelementptr {unit}, ptr {base}, i64 {position}")

    def load(self, kind: Type, address: str | None, position: Any, note: str = "") -> Value:
        if kind == NEVER:
            self.fail()
        first = self.pointer(address, position) if kind.width else ""
        note += ir.IN_FRAME if address is None else ir.ELSEWHERE
        words = [self.emit(f"load i64, ptr {self._next(first, at)}, align 1{note}") for at in range(kind.width)]
        if address in self.function.lasting:
            self.function.lasting.update(words)
        return of_words(kind, iter(words))

    def store(self, value: Value, address: str | None, position: Any) -> None:
        first, note = self.pointer(address, position), ir.IN_FRAME if address is None else ir.ELSEWHERE
        for at, word in enumerate(value.flat()):
            self.do(f"store i64 {word}, ptr {self._next(first, at)}, align 1{note}")

    def show_line(self) -> None:
        """In a profiled unit, tells the sampler which of the user's lines is running."""
        if "profile" in self.memory.flags:
            number = self.number_of(line) if (line := self.users_line()) else 0
            self.do(f"store volatile i64 {number}, ptr {self.pointer(None, LINE)}")

    def _next(self, pointer: str, count: int) -> str:
        return self.emit(f"getelementptr i64, ptr {pointer}, i64 {count}") if count else pointer

    def on_stack(self, words: int | str) -> str:
        pointer, address = self.function.new_name(), self.function.new_name()
        self.function.entry.lines += [
            f"{pointer} = alloca [{words} x i64]",
            f"{address} = ptrtoint ptr {pointer} to i64",
        ]
        self._pointers[self.function, address] = pointer
        return address

    def new_instance(self, cls: type, on_stack: bool = False) -> Value:
        """Allocates an object. Bit 0 of its first word says whether it is shared, and the rest which fields are set."""
        kind = Instance(cls, self.shape_at((self.frame.node, cls)))
        words = self.module.later(functools.partial(kind.shape.words_before, None))
        size = Value(INT, (self.emit(f"shl i64 {words}, 3"),))
        address = self.on_stack(words) if on_stack else self.library("allocate", size).word
        self.store(self.load(INT, None, SHARING) if kind.shape.shared else self.constant(0), address, 0)
        return Value(kind, (address,))

    def _position(self, owner: Value, name: str) -> str:
        return self.module.later(functools.partial(_shape(owner).words_before, name))

    def _bit(self, owner: Value, name: str) -> str:
        """Returns the bit of the object's first word that says whether the attribute is set."""
        return self.module.later(lambda: 2 << list(_shape(owner).types).index(name))

    def has_field(self, owner: Value, name: str) -> Value:
        if not isinstance(owner.type, Instance) or owner.type.shape.type_of(name) is NEVER:
            return self.constant(False)
        if is_ours(owner.type.cls):
            return self.constant(True)
        bit = self.emit(f"and i64 {self.load(INT, owner.word, 0).word}, {self._bit(owner, name)}")
        return self.boolean(self.emit(f"icmp ne i64 {bit}, 0"))

    def field(self, owner: Value, name: str) -> Value:
        self.note_read(_shape(owner).read_ahead, name)
        return self.load(_shape(owner).type_of(name), owner.word, self._position(owner, name))

    def set_field(self, owner: Value, name: str, value: Value) -> None:
        self.store(self.fitted(owner, name, value), owner.word, self._position(owner, name))
        self.note_change(name == "_value" and name in _shape(owner).read_ahead)
        if not is_ours(owner.type.cls):
            self.require_unshared(owner)
            marks = self.emit(f"or i64 {self.load(INT, owner.word, 0).word}, {self._bit(owner, name)}")
            self.store(Value(INT, (marks,)), owner.word, 0)

    def fitted(self, owner: Value, name: str, value: Value) -> Value:
        self.require_lasting(value.type)
        self.widen(_shape(owner), name, value.type)
        return self.convert(value, _shape(owner).type_of(name))

    def is_shared(self, owner: Value) -> Value:
        if not isinstance(owner.type, Instance) or not owner.type.shape.shared:
            return self.constant(False)
        mark = self.emit(f"and i64 {self.load(INT, owner.word, 0).word}, 1")
        return Value(BOOL, (self.emit(f"xor i64 {mark}, {self.load(INT, None, SHARING).word}"),))

    def require_unshared(self, owner: Value) -> None:
        """Gives up if the object is part of a field or a global. All vertices share those, so none may change them."""
        self.note_change(isinstance(owner.type, Instance) and bool(owner.type.shape.read_ahead))
        if not (shared := self.is_shared(owner)).is_known:
            self.fail_if(self.emit(f"icmp ne i64 {shared.word}, 0"), "an object in a field or a global is changed")

    def note_read(self, reads: set[Any], what: Any) -> None:
        if self.ahead_from is not None and what not in reads:
            reads.add(what)
            self.changed = True

    def note_change(self, was_read_ahead: bool) -> None:
        if was_read_ahead and self.ahead_from is None:
            self.store(Value(INT, (self.emit(f"add i64 {self.load(INT, None, CHANGES).word}, 1"),)), None, CHANGES)

    def slots_of(self, values: Sequence[Value], kind: Any) -> Value:
        item = kind.shape.type_of("item")
        slots = Value(kind, self.library("allocate", self.constant(8 * item.width * len(values))).words)
        for at, value in enumerate(values):
            self.store(self.fitted(slots, "item", value), slots.word, at * item.width)
        return slots

    def require_lasting(self, kind: Type) -> None:
        if any(closure.frame and closure.frame not in self.open_frames for closure in closures_in(kind)):
            raise Refusal("keeping an inner function after its maker has returned does not compile; use a class")

    def as_double(self, value: Value) -> str:
        return self.emit(f"bitcast i64 {value.word} to double")

    def of_double(self, double: str, cls: type = float) -> Value:
        return Value(Word(cls), (self.emit(f"bitcast double {double} to i64"),))

    def invariant(self, kind: Type, address: str, position: str) -> Value:
        return self.load(kind, address, position, ir.INVARIANT)


def _shape(owner: Value) -> Shape:
    assert isinstance(owner.type, Instance)
    return owner.type.shape


def closures_in(kind: Type) -> list[Closure]:
    if isinstance(kind, (Word, Instance)):
        return []
    return [part.object for part in within(kind) if isinstance(part, Static) and isinstance(part.object, Closure)]


def is_ours(cls: Any) -> bool:
    """Whether the class belongs to the engine. A named tuple, such as one of input columns, does not."""
    ours = (getattr(cls, "__module__", None) or "").startswith(_OURS)
    return ours and not hasattr(cls, "_fields")
