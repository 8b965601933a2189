"""Formats strings and numbers by a constant format spec, which is parsed when compiling."""

from __future__ import annotations

import decimal
import re
from typing import Any, NamedTuple

import numpy as np

from pregel_dataflow.compiler.library import digits
from pregel_dataflow.compiler.library.machine import bits_as
from pregel_dataflow.compiler.library.memory import indices
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.text import new_text
from pregel_dataflow.compiler.library.text_letters import is_digit
from pregel_dataflow.compiler.registry import apart, folded, seldom

_SPEC = re.compile(r"(?:([ -~])?([<>=^]))?([-+ ]?)(0?)([0-9]{0,4})([,_]?)(?:\.([0-9]{1,2}))?([a-zA-Z%]?)")
_KINDS: dict[type, tuple[str, ...]] = {
    str: ("", "s"),
    decimal.Decimal: ("", "f"),
    **dict.fromkeys([float, np.float64], ("", "f", "%", "e", "g")),
    **dict.fromkeys([int, bool, np.int64], ("", "d", "x", "X", "o", "b", "f", "%", "e", "g")),
}


class Spec(NamedTuple):
    fill: str
    align: str
    sign: str
    """What stands before a number that is not negative."""
    width: int
    separator: str
    precision: int
    """It is -1 if there is none."""
    kind: str


@folded
def parsed(spec: Any, cls: Any) -> Spec | None:
    """Returns the parts of a spec for a class's values, or None if the spec is left to Python."""
    found = _SPEC.fullmatch(spec) if type(spec) is str else None
    if not found or found[8] not in _KINDS.get(cls, ()):
        return None
    try:
        format(cls(1), spec)
    except ValueError:
        return None
    fill, align, sign, zero, width, separator, given, kind = found.groups()
    fill = fill or zero or " "
    align = align or ("<" if cls is str else "=" if zero else ">")
    precision = int(given) if given else 6 if kind in ("f", "%", "e", "g") and cls is not decimal.Decimal else -1
    most = 99 if cls is str else {"": -1, "e": 13, "g": 14}.get(kind, digits.MOST_PLACES)
    groups_otherwise = separator and (fill + align == "0=" or kind in ("x", "X", "o", "b"))
    if precision > most or groups_otherwise:
        return None
    return Spec(fill, align, sign.strip("-"), int(width or 0), separator, precision, kind)


@seldom
def in_python(value: Any, spec: Any) -> Any:
    return through_python(format, value, spec)


def by_spec(value: Any, spec: Spec, text: str) -> Any:
    """Formats a value by `spec`, which was parsed from `text`."""
    if isinstance(value, str):
        return _aligned("", value if spec.precision < 0 else value[: spec.precision], spec)
    if isinstance(value, decimal.Decimal):
        negative, body = value.negative, _of_decimal(value, spec.precision, spec.kind == "f")  # type: ignore[attr-defined]
    elif isinstance(value, float) or spec.kind in ("f", "%", "e", "g"):
        negative, body = bits_as(int, float(value)) < 0, _of_float(abs(float(value)), spec)
    else:
        return _signed(int(value) < 0, _of_int(digits.magnitude(int(value)), spec.kind), spec)
    return _signed(negative, body, spec) if body else in_python(value, text)


def _of_int(unsigned: int, kind: str) -> Any:
    if kind in ("", "d"):
        return digits.written(False, unsigned, 0)
    body = digits.in_binary_base(unsigned, 1 if kind == "b" else 3 if kind == "o" else 4)
    return body.upper() if kind == "X" else body


def _of_float(x: float, spec: Spec) -> Any:
    if spec.kind == "%":
        return (body := digits.fixed(x * 100.0, spec.precision)) and body + "%"
    if spec.kind == "e":
        return digits.significant(x, spec.precision + 1, False)
    if spec.kind == "g":
        return digits.significant(x, spec.precision or 1, True)
    return digits.fixed(x, spec.precision) if spec.kind else digits.shortest(x)


@folded
def _rounding(places: int) -> tuple[decimal.Decimal, int]:
    """Returns the last place's unit, and a bound on the digits that `quantize` can round without an error."""
    return decimal.Decimal((0, (1,), -places)), 10 ** min(decimal.getcontext().prec, 18)


def _of_decimal(value: Any, places: int, is_fixed: bool) -> Any:
    if places >= 0 and value.exponent < -places:
        unit, bound = _rounding(places)
        if value.digits >= bound:
            return ""
        value = value.quantize(unit)
    return _with_places(digits.digits_of(value.digits), -value.exponent, places, is_fixed)


@apart
def _with_places(text: Any, places: int, least: int, is_fixed: bool) -> Any:
    """Writes a Decimal's digits with at least `least` places. Returns "" if Python might write an exponent."""
    if places < 0 or (not is_fixed and places - text.size > 5):
        return ""
    text = text._padded("0", places + 1 - text.size, least - places)
    point = text.size - max(places, least)
    return f"{text._cut(0, point)}.{text._cut(point, text.size)}" if point < text.size else text


def _signed(negative: bool, body: Any, spec: Spec) -> Any:
    return _aligned("-" if negative else spec.sign, _grouped(body, spec.separator) if spec.separator else body, spec)


@apart
def _grouped(body: Any, separator: Any) -> Any:
    whole = 0
    while whole < body.size and is_digit(body._byte(whole)):
        whole += 1
    made, size = new_text(body.size + (whole - 1) // 3), 0
    for at in indices(body.size):
        if 0 < at < whole and (whole - at) % 3 == 0:
            size = made._put(size, separator)
        made._set(size, body._byte(at))
        size += 1
    return made


def _aligned(sign: Any, body: Any, spec: Spec) -> Any:
    if spec.align == "=" and spec.width:
        body = body._padded(spec.fill, spec.width - sign.size - body.size, 0)
    text = sign + body if sign else body
    if spec.align == "=" or not spec.width:
        return text
    gap = spec.width - len(text)
    left = gap if spec.align == ">" else gap >> 1 if spec.align == "^" else 0
    return text._padded(spec.fill, left, gap - left)
