"""Emits operators on numbers. Those that take more than an instruction are in `library/numbers.py`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pregel_dataflow.compiler.objects import FLOATS, NUMBERS, WIDE_WORDS, Objects, Wide
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.state import Refusal
from pregel_dataflow.compiler.types import BOOL, FLOAT, INT, Value, Word, struct

COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_PYTHON = int, float, bool, Wide
_BITWISE = "and", "or", "xor"
_RINGS = "add", "sub", "mul"
_WIDE = f"i{64 * WIDE_WORDS}"


def is_number(value: Value) -> bool:
    return value.type.cls in NUMBERS or value.type.cls is Wide


def python_operator(name: str) -> Any:
    return getattr(operator, f"__{name}__")


class Arithmetic(Objects):
    def cast(self, value: Value, cls: Any) -> Value:
        """Converts like NumPy's `astype`. Fails where that is undefined, or where a Python int does not fit."""
        value = self.narrowed(value)
        source = value.type.cls
        if source is cls:
            return value
        if value.is_known and source in (int, bool) and cls in (int, float, np.float64):
            return self.constant(cls(value.known))
        if cls in (bool, np.bool_):
            return Value(Word(cls), self.nonzero(value).words)
        if cls in FLOATS:
            if source in FLOATS:
                double = self.as_double(value)
            else:
                real = "float" if cls is np.float32 and source is not int else "double"
                double = self.emit(f"{'u' if source is np.uint64 else 's'}itofp i64 {value.word} to {real}")
                double = self.emit(f"fpext float {double} to double") if real == "float" else double
            if cls is np.float32:
                double = self.emit(f"fpext float {self.emit(f'fptrunc double {double} to float')} to double")
            return self.of_double(double, cls)
        if source in FLOATS:
            return self.cast(self.library("truncated", Value(FLOAT, value.words)), cls)
        if (source, cls) in ((np.uint64, int), (int, np.uint64)):
            self.fail_if(self.emit(f"icmp slt i64 {value.word}, 0"), "an int passes 64 bits")
        wrapped = self.wrapped(value.word, cls)
        if source is int and wrapped.word != value.word:
            self.fail_if(self.emit(f"icmp ne i64 {wrapped.word}, {value.word}"))
        return wrapped

    def wrapped(self, word: str, cls: Any) -> Value:
        if cls is not int and (bits := 8 * np.dtype(cls).itemsize) < 64:
            extend = "sext" if issubclass(cls, np.signedinteger) else "zext"
            word = self.emit(f"{extend} i{bits} {self.emit(f'trunc i64 {word} to i{bits}')} to i64")
        return Value(Word(cls), (word,))

    def nonzero(self, value: Value) -> Value:
        if value.type == BOOL:
            return value
        if value.type.cls is Wide:
            return self.boolean(self.emit(f"icmp ne {_WIDE} {self._wide(value)}, 0"))
        if value.type.cls in FLOATS:
            return self.boolean(self.emit(f"fcmp une double {self.as_double(value)}, 0.0"))
        return self.boolean(self.emit(f"icmp ne i64 {value.word}, 0"))

    def arithmetic(self, name: str, a: Value, b: Value) -> Value:
        classes = a.type.cls, b.type.cls
        if not all(cls in _PYTHON for cls in classes):
            return self._of_numpy(name, self.narrowed(a), self.narrowed(b))
        if Wide in classes and float not in classes and name not in ("pow", "matmul"):
            return self._of_wide(name, a, b)
        if float not in classes:
            result = self._of_ints(name, self.cast(a, int), self.cast(b, int))
            return Value(BOOL, result.words) if classes == (bool, bool) and name in _BITWISE else result
        if name in COMPARISONS and classes != (float, float):
            whole, real = (a, b) if classes[1] is float else (b, a)
            if not (whole.is_known and abs(whole.known) <= 2**53):
                gap, zero = self.library("int_minus_float", self.cast(whole, int), real), self.constant(0.0)
                a, b = (gap, zero) if whole is a else (zero, gap)
        a, b = self.cast(a, float), self.cast(b, float)
        if name == "truediv":
            self.choose(self.nonzero(b), lambda: None, lambda: self.throw(ZeroDivisionError))
        return self._of_floats(name, a, b)

    def _of_ints(self, name: str, a: Value, b: Value) -> Value:
        if name in COMPARISONS:
            return self.boolean(self.emit(f"icmp {'' if name in ('eq', 'ne') else 's'}{name} i64 {a.word}, {b.word}"))
        if name in _BITWISE:
            return Value(INT, (self.emit(f"{name} i64 {a.word}, {b.word}"),))
        if name in _RINGS:
            return Value(INT, (self._checked(name, "i64", a.word, b.word),))
        return self._by_library("int", name, a, b)

    def _checked(self, name: str, size: str, a: str, b: str) -> str:
        function, pair = f"llvm.s{name}.with.overflow.{size}", f"{{{size}, i1}}"
        self.module.declare(function, pair, [size, size])
        both = self.emit(f"call {pair} @{function}({size} {a}, {size} {b})")
        self.fail_if(self.emit(f"extractvalue {pair} {both}, 1"), f"an int passes {size[1:]} bits")
        return self.emit(f"extractvalue {pair} {both}, 0")

    def _of_floats(self, name: str, a: Value, b: Value) -> Value:
        if name in COMPARISONS:
            test = "une" if name == "ne" else f"o{name}"
            return self.boolean(self.emit(f"fcmp {test} double {self.as_double(a)}, {self.as_double(b)}"))
        if name in (*_RINGS, "truediv"):
            instruction = "fdiv" if name == "truediv" else f"f{name}"
            return self.of_double(self.emit(f"{instruction} double {self.as_double(a)}, {self.as_double(b)}"))
        return self._by_library("float", name, a, b)

    def _by_library(self, kind: str, name: str, a: Value, b: Value) -> Value:
        return self.library(f"{kind}_{name}", a, b) if f"{kind}_{name}" in HOOKS else self.throw(TypeError)

    def _of_numpy(self, name: str, a: Value, b: Value) -> Value:
        """Emits an operator on NumPy scalars. NumPy is asked for the result's type, as its rules vary by release."""
        try:
            common = type(python_operator("add" if name in COMPARISONS else name)(a.type.cls(1), b.type.cls(1)))
        except TypeError:
            self.throw(TypeError)
        if common not in NUMBERS:
            raise Refusal(f"numpy.{common.__name__} does not compile; convert to float first")
        if name in COMPARISONS and not {a.type.cls, b.type.cls} & FLOATS:
            common = np.uint64 if a.type == b.type == Word(np.uint64) else int
        a, b = self.cast(a, common), self.cast(b, common)
        if common in FLOATS:
            if name == "pow":
                result = self.library("numpy_pow", Value(FLOAT, a.words), Value(FLOAT, b.words))
            else:
                result = self._of_floats(name, Value(FLOAT, a.words), Value(FLOAT, b.words))
        elif name in (*_RINGS, *_BITWISE):
            instruction = {"add": "or", "mul": "and"}.get(name, name) if common is np.bool_ else name
            return self.wrapped(self.emit(f"{instruction} i64 {a.word}, {b.word}"), common)
        elif name in ("lshift", "rshift"):
            self.fail_if(self.emit(f"icmp ugt i64 {b.word}, 63"), "a NumPy int is shifted by more than 63 bits")
            instruction = "shl" if name == "lshift" else "lshr" if common is np.uint64 else "ashr"
            return self.wrapped(self.emit(f"{instruction} i64 {a.word}, {b.word}"), common)
        elif common is np.uint64 and name in ("floordiv", "mod"):
            self.fail_if(self.emit(f"icmp eq i64 {b.word}, 0"), "a NumPy int is divided by zero")
            return self.wrapped(self.emit(f"{'urem' if name == 'mod' else 'udiv'} i64 {a.word}, {b.word}"), common)
        elif common is np.uint64 and name in COMPARISONS[:4]:
            result = self.boolean(self.emit(f"icmp u{name} i64 {a.word}, {b.word}"))
        else:
            if name in ("pow", "floordiv", "mod"):  # where Python raises or gives a float, NumPy has rules of its own
                test, fault = ("slt", "has a negative power") if name == "pow" else ("eq", "is divided by zero")
                self.fail_if(self.emit(f"icmp {test} i64 {b.word}, 0"), f"a NumPy int {fault}")
            whole = [Value(INT, x.words) if name in COMPARISONS else self.cast(x, int) for x in (a, b)]
            result = self.library("whole_pow", *whole) if name == "pow" else self._of_ints(name, *whole)
        return self.cast(result, np.bool_ if name in COMPARISONS else common)

    def widened(self, value: Value) -> Value:
        return self._split(self._wide(value)) if value.type.cls in (int, bool) else value

    def narrowed(self, value: Value) -> Value:
        if value.type.cls is not Wide:
            return value
        low = value.parts[0]
        self.fail_if(self.emit(f"icmp ne {_WIDE} {self._wide(low)}, {self._wide(value)}"), "an int passes 64 bits")
        return low

    def _wide(self, value: Value) -> str:
        if value.type.cls is not Wide:
            return self.emit(f"sext i64 {value.word} to {_WIDE}")
        total = "0"
        for at, part in enumerate(value.parts):
            shifted = self.emit(f"shl {_WIDE} {self.emit(f'zext i64 {part.word} to {_WIDE}')}, {64 * at}")
            total = self.emit(f"or {_WIDE} {total}, {shifted}")
        return total

    def _split(self, wide: str) -> Value:
        shifted = [self.emit(f"lshr {_WIDE} {wide}, {64 * at}") for at in range(WIDE_WORDS)]
        return struct(Wide, [Value(INT, (self.emit(f"trunc {_WIDE} {part} to i64"),)) for part in shifted])

    def wide_instruction(self, instruction: str, a: Value, b: Value) -> Value:
        return self._split(self.emit(f"{instruction} {_WIDE} {self._wide(a)}, {self._wide(b)}"))

    def _of_wide(self, name: str, a: Value, b: Value) -> Value:
        if name in COMPARISONS:
            test = name if name in ("eq", "ne") else f"s{name}"
            return self.boolean(self.emit(f"icmp {test} {_WIDE} {self._wide(a)}, {self._wide(b)}"))
        if name in _RINGS:
            return self._split(self._checked(name, _WIDE, self._wide(a), self._wide(b)))
        result = self.wide_instruction(name, a, b) if name in _BITWISE else self._by_library("wide", name, a, b)
        small = b.type.cls is not Wide and (name == "mod" or (name == "and" and b.is_known and b.known >= 0))
        return result.parts[0] if small and result.parts else result
