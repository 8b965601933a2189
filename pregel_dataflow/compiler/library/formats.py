"""Values as text: `str`, `repr`, `format` and `chr`."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from pregel_dataflow.compiler.library.machine import (
    poke_small,
    refuse,
)
from pregel_dataflow.compiler.library.numbers import index
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import has_method, is_object, of_member
from pregel_dataflow.compiler.library.text import new_text
from pregel_dataflow.compiler.registry import apart, by_type, replaces


@replaces(chr)
def letter_of(code: Any) -> Any:
    if not 0 <= index(code) < 0x80:
        return through_python(chr, code)
    made = new_text(1)
    poke_small(made.address, 0, 8, index(code))
    return made


@apart
def digits_of(number: Any) -> Any:
    made, rest = new_text(64), number
    at = made.size
    while rest or at == made.size:
        at -= 1
        digit = rest % 10 if rest >= 0 else -(rest % -10)
        poke_small(made.address, at, 8, 48 + digit)
        rest = (rest - digit if rest >= 0 else rest + digit) // 10
    if number < 0:
        at -= 1
        poke_small(made.address, at, 8, 45)
    return made._cut(at, made.size)


@replaces(str)
@by_type
def to_text(value: Any = "") -> Any:
    if isinstance(value, enum.Enum):
        return of_member(str, value)
    if isinstance(value, str):
        return value
    if isinstance(value, np.integer) and not isinstance(value, np.uint64):
        return digits_of(int(value))
    return value.__str__() if has_method(value, "__str__") else _shown(str, value)


@replaces(repr)
@by_type
def representation(value: Any) -> Any:
    return of_member(repr, value) if isinstance(value, enum.Enum) else _shown(repr, value)


def _shown(function: Any, value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return "None" if value is None else "True" if value else "False"
    if type(value) is int:
        return digits_of(value)
    if has_method(value, "__repr__"):
        return value.__repr__()
    if is_object(value) and type(value).__repr__ is object.__repr__:  # type: ignore[comparison-overlap]
        refuse("the text of a {} is its address, which does not compile; give it a __repr__", value)
    return through_python(function, value)


@replaces(format)
@by_type
def formatted(value: Any, spec: Any = "") -> Any:
    if isinstance(value, enum.Enum):
        return of_member(format, value, spec)
    if has_method(value, "__format__"):
        return value.__format__(spec)
    return through_python(format, value, spec) if spec or isinstance(value, np.floating) else str(value)
