"""Calls to Python's pure functions, and handles for those results that stay in Python."""

from __future__ import annotations

import datetime
import decimal
import difflib
import fractions
import functools
import operator
import random
import re
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pregel_dataflow.compiler import foreign, host, reads
from pregel_dataflow.compiler.calls import Spread
from pregel_dataflow.compiler.compiler import Compiler
from pregel_dataflow.compiler.frame import OBJECTS, REMEMBERED
from pregel_dataflow.compiler.objects import NUMBERS, Closure
from pregel_dataflow.compiler.outside import Self, is_constant
from pregel_dataflow.compiler.registry import Intrinsic, Plain, hook, intrinsic, takes_wide
from pregel_dataflow.compiler.state import Join, Refusal
from pregel_dataflow.compiler.types import (
    INT,
    Instance,
    Static,
    Type,
    Value,
    Word,
    has_changeable,
    static,
    struct,
    within,
)
from pregel_dataflow.model.types import Nullable, ValueType

_KEEPERS = difflib.SequenceMatcher, statistics.median_low, statistics.median_high, statistics.mode, statistics.multimode
"""Functions that keep or return their arguments. They are given copies, so mutable arguments are refused."""
_STREAMS = random.Random, np.random.Generator, np.random.RandomState
_TIMES = datetime.date, datetime.datetime, datetime.time, datetime.timedelta
_WITHOUT_ADDRESSES = int, complex, decimal.Decimal, fractions.Fraction, *_TIMES, range
_REMEDIES = {
    "print": "take it out, or use vertex.emit",
    "random": "use vertex.random(), which also gives the same when a task is run twice",
    "logging": "take it out, or use vertex.emit",
    "json": "parse it before the run, and give the program a dataclass",
    "time": "give the time to the program as a field",
    "datetime": "give the time to the program as a field",
    "numpy.random": "use vertex.random(), which also gives the same when a task is run twice",
}


@hook
@intrinsic
def through_python(c: Compiler, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    target, title = function.known, foreign.title_of(function.known)
    pure = foreign.is_pure(target) or (target in _OF_HANDLES and any(map(_is_handle, arguments)))
    # An object that outlives the vertex, such as the generator behind `random.randint`, would carry state to the next.
    if not pure or any(isinstance(x.type, Static) and isinstance(x.known, foreign.CHANGEABLE) for x in arguments):
        remedy = next((f"; {text}" for start, text in _REMEDIES.items() if title.startswith(start)), "")
        raise Refusal(f"{title.replace('Random.', '')} does not compile{remedy}")
    names = tuple(keywords)
    if arguments and arguments[-1].type.cls is Spread:
        target, arguments = host.Spreading(target), (*arguments[:-1], arguments[-1].parts[0])
    elif not isinstance(target, type) and (
        constant := c.folded(functools.partial(_fold, c, target, names), *arguments, *keywords.values())
    ):
        return constant
    c.note_python_call(title)

    def call(*given: Value) -> Value:
        count = len(arguments)
        kind = foreign.result_of(target, given[:count], dict(zip(names, given[count:], strict=True)))
        if target in _KEEPERS and any(map(has_changeable, _kept_of(target, given))):
            raise Refusal(f"{title} does not compile for objects that can be changed; give it tuples")
        held = [x.parts[1].known for x in given if _is_handle(x)]
        c.effects += any(cls in _STREAMS for cls in held)
        make = functools.partial(_result, c, target, given, names)
        has_no_state = {kind.python, *held}.isdisjoint(foreign.CHANGEABLE)
        if has_no_state and all(_is_handle(x) or _is_told_by_words(c, x) for x in given):
            return _remembered(c, kind, struct(tuple, [x for x in given if not x.is_known]), make)
        return c.library("value_of_result", c.interned(kind), make())

    return c.dispatch_all([c.library("for_python", value) for value in (*arguments, *keywords.values())], call)


def _fold(c: Compiler, function: Any, names: Sequence[str], *values: Any) -> Any:
    """Makes a call while compiling, and records it as a read."""
    arguments = values[: len(values) - len(names)]
    keywords = dict(zip(names, values[len(arguments) :], strict=True))
    if is_constant(result := function(*arguments, **keywords)):
        c.note(("call", len(c.reads)), functools.partial(reads.text_of_result, function, arguments, keywords))
    return result


def _result(c: Compiler, function: Any, given: Sequence[Value], names: tuple[str, ...]) -> Value:
    """Emits the call, and returns the address of its result. The call stays open until that has been read."""
    # The call is compiled once for each list of types, so constants are passed as objects.
    arguments = struct(tuple, [_handle(c, x.known, object) if x.is_known else x for x in given])
    c.library("open_call")
    of_names = _address(c, names) if names else c.constant(0)
    result = c.library("call_python", _address(c, function), arguments, c.constant(len(names)), of_names)
    # An array is passed as a read-only copy, which may itself cause an error, so no handler may catch one.
    if not any(part.python is np.ndarray for part in within(arguments.type, set())):
        for classes, handler in c.handlers[::-1]:
            c.fork(c.library("is_caught", result, _address(c, classes)), handler, onward := Join())
            c.land(onward)
    return c.library("owned_result", result)


def _remembered(c: Compiler, kind: ValueType, arguments: Value, make: Callable[[], Value]) -> Value:
    """Emits a call that is made only if its arguments differ from the last at this place."""
    site, words = _new_place(c), arguments.flat()
    # A frame begins as a copy of another, so the last arguments count only with this frame's list of objects.
    key = struct(tuple, [c.load(INT, None, REMEMBERED), *(Value(INT, (word,)) for word in words)])
    place, differences = c.reserve(key.type.width), "0"
    for new, old in zip(key.flat(), c.load(key.type, None, place).flat(), strict=True):
        differences = c.emit(f"or i64 {differences}, {c.emit(f'xor i64 {new}, {old}')}")
    differs = c.nonzero(Value(INT, (differences,)))

    read = functools.partial(c.library, "value_of_result", c.interned(kind))

    def anew() -> Value:
        c.library("remember", site, result := make())
        for part in filter(_is_handle, arguments.parts):  # or another object could get its address
            c.library("remember", _new_place(c), part.parts[0])
        c.store(key, None, place)
        return result

    def as_before() -> Value:
        c.library("open_call")
        return c.library("remembered", site)

    if kind.python in NUMBERS and not isinstance(kind, (host.Held, Nullable)):  # then no lock is needed again
        number = c.reserve(1)
        c.choose(differs, lambda: c.store(read(anew()), None, number), lambda: None)
        return c.load(Word(kind.python), None, number)
    return read(c.choose(differs, anew, as_before))


def _new_place(c: Compiler) -> Value:
    """Returns a new position in the list at REMEMBERED."""
    c.remembered += 1
    return c.constant(c.remembered - 1)


def _is_handle(value: Value) -> bool:
    return value.type.cls is Handle


def _is_told_by_words(c: Compiler, value: Value) -> bool:
    """Whether two values with the same words are the same. What is in scratch memory may change under its address."""
    if value.is_known or isinstance(value.type, Word):
        return True
    if value.is_tuple or value.type.python in _WITHOUT_ADDRESSES:
        return all(_is_told_by_words(c, part) for part in value.parts)
    has_one_address = isinstance(value.type, Instance) or value.type.python in (str, bytes, tuple, np.ndarray)
    return has_one_address and value.flat()[0] in c.function.lasting


@intrinsic
def address_of(c: Compiler, constant: Value) -> Value:
    """Returns the address of a constant as an object of Python's."""
    assert constant.is_known
    return _address(c, constant.known)


@hook
@intrinsic
def handle_of(c: Compiler, constant: Value) -> Value:
    return _handle(c, constant.known, type(constant.known))


def _handle(c: Compiler, object: Any, cls: type) -> Value:
    return struct(Handle, [_address(c, object), static(cls)])


def _address(c: Compiler, object: Any) -> Value:
    if any(isinstance(x, (Closure, Intrinsic, Self)) for x in (object if type(object) is tuple else (object,))):
        raise Refusal("passing an inner function or the program to this call does not compile; write a loop")
    at = next((at for at, known in enumerate(c.objects) if known is object), len(c.objects))
    c.objects[at : at + 1] = [object]
    address = c.invariant(INT, c.load(INT, None, OBJECTS).word, str(at))
    c.function.lasting.add(address.word)
    return address


def _kept_of(function: Any, given: Sequence[Value]) -> list[Type]:
    kinds = [value.type for value in given]
    return kinds if isinstance(function, type) else [x for kind in kinds for x in list(within(kind, set()))[1:]]


@hook
class Handle(Plain):
    """An object that stays in Python, such as a match, a hash or an int of many digits."""

    address: int
    cls: Any

    def __getitem__(self, key: Any) -> Any:
        return self.group(key) if self.cls is re.Match else through_python(operator.getitem, self, key)  # type: ignore[attr-defined]

    def __hash__(self) -> Any:
        return through_python(hash, self)

    def __bool__(self) -> Any:
        return through_python(bool, self) if hasattr(self.cls, "__bool__") else True

    def __iter__(self) -> Any:
        yield from through_python(list, self)

    def __neg__(self) -> Any:
        return through_python(operator.neg, self)

    def __abs__(self) -> Any:
        return through_python(abs, self)

    def __int__(self) -> Any:
        return through_python(int, self)

    def __float__(self) -> Any:
        return through_python(float, self)

    # These methods ask the random generator for positions, since Python would return copies of the items.

    def shuffle(self, items: Any) -> None:
        items[:] = [items[at] for at in through_python(host.shuffled_positions, self, len(items))]

    def choice(self, items: Any) -> Any:
        if self.cls is not random.Random:
            return through_python(self.cls.choice, self, items)
        return items[through_python(random.Random.choice, self, range(len(items)))]

    def sample(self, population: Any, k: int) -> Any:
        return [population[at] for at in through_python(random.Random.sample, self, range(len(population)), k)]

    def choices(self, population: Any, weights: Any = None, *, k: int = 1) -> Any:
        chosen = through_python(random.Random.choices, self, range(len(population)), weights, k=k)
        return [population[at] for at in chosen]


def _forward(name: str, mirrored: bool = False) -> Any:
    function = getattr(operator, f"__{name}__")
    return takes_wide(lambda a, b: through_python(function, b, a) if mirrored else through_python(function, a, b))


_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"
_TESTS = "eq", "ne", "lt", "le", "gt", "ge", "contains"
_OPERATORS = [getattr(operator, f"__{name}__") for name in (*_ARITHMETIC, *_TESTS, "getitem", "neg")]
_OF_HANDLES = hash, bool, list, abs, getattr, *_OPERATORS
for _name in (*_ARITHMETIC, *_TESTS):
    setattr(Handle, f"__{_name}__", _forward(_name))
for _name in _ARITHMETIC:
    setattr(Handle, f"__r{_name}__", _forward(_name, mirrored=True))
