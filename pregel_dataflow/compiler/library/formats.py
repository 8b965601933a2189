"""Values as text: `str`, `repr`, `format`, `%` and `str.format`."""

from __future__ import annotations

import enum
import re
import string
from typing import Any

import numpy as np

from pregel_dataflow.compiler.calls import Spread
from pregel_dataflow.compiler.compiler import Compiler
from pregel_dataflow.compiler.library import format_specs
from pregel_dataflow.compiler.library.digits import digits_of as digits_of
from pregel_dataflow.compiler.library.digits import shortest
from pregel_dataflow.compiler.library.machine import bits_as, refuse
from pregel_dataflow.compiler.library.memory import indices
from pregel_dataflow.compiler.library.python_calls import Handle, through_python
from pregel_dataflow.compiler.library.reflection import each, has_method, is_constant, is_fixed, is_object, of_member
from pregel_dataflow.compiler.library.text import Str, joined
from pregel_dataflow.compiler.objects import Wide
from pregel_dataflow.compiler.registry import apart, by_type, folded, hook, intrinsic_on_unions, replaces, takes_wide
from pregel_dataflow.compiler.types import Value, static, struct

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}
_PERCENT = re.compile(r"(%[-+ 0]*[0-9]*(?:\.[0-9]+)?[sridxXofeg])|%%")


@replaces(str)
@by_type
@takes_wide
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
    if type(value) is float:
        return _float_text(value)
    if type(value) is str:
        return _quoted(value)
    if has_method(value, "__repr__"):
        return value.__repr__()
    if is_object(value) and type(value).__repr__ is object.__repr__:  # type: ignore[comparison-overlap]
        refuse("the text of a {} is its address, which does not compile; give it a __repr__", value)
    return through_python(function, value)


@apart
def _float_text(x: float) -> Any:
    body = shortest(abs(x))
    return through_python(repr, x) if not body else "-" + body if bits_as(int, x) < 0 else body


@apart
def _quoted(text: Any) -> Any:
    is_plain = all(32 <= (byte := text._byte(at)) < 127 and byte not in (39, 92) for at in indices(text.size))
    return text._padded("'", 1, 1) if is_plain else through_python(repr, text)


@replaces(format)
@by_type
@takes_wide
def formatted(value: Any, spec: Any = "", /) -> Any:
    if isinstance(value, enum.Enum):
        return of_member(format, value, spec)
    if has_method(value, "__format__"):
        return value.__format__(spec)
    if not spec and not isinstance(value, np.floating):
        return str(value)
    is_native = is_constant(spec) and spec and not is_constant(value) and not isinstance(value, Wide)
    parts = format_specs.parsed(spec, type(value)) if is_native else None
    return through_python(format, value, spec) if parts is None else format_specs.by_spec(value, parts, spec)


@folded
def _percent_fields(template: str, count: int) -> Any:
    """Splits a `%` template into its fields and the texts around them. Returns None if it is left to Python."""
    pieces = _PERCENT.split(template)
    literals, fields = [pieces[0]], []
    for field, literal in zip(pieces[1::2], pieces[2::2], strict=True):
        if field:
            fields.append(field)
            literals.append(literal)
        else:
            literals[-1] += "%" + literal
    is_understood = 0 < len(fields) == count and "%" not in "".join(pieces[::2])
    return (tuple(fields), tuple(literals[:-1]), literals[-1]) if is_understood else None


@folded
def _as_spec(field: str, cls: Any) -> Any:
    """Returns the conversion and the format spec that do what a `%` field does to a class's values, or None."""
    flags, rest, kind = re.findall(r"%([-+ 0]*)(.*)(.)", field)[0]
    if kind in "sr":
        return _CONVERSIONS[kind], rest and ("<" if "-" in flags else ">") + rest
    sign = "+" if "+" in flags else " " * (" " in flags)
    spec = (f"<{sign}" if "-" in flags else sign + "0" * ("0" in flags)) + rest + kind.replace("i", "d")
    if kind in "feg":
        return (float, spec) if cls in (int, bool, float, np.float64) else None
    return (_same, spec) if cls in (int, bool, np.int64) and "." not in rest else None


def _same(value: Any) -> Any:
    return value


@by_type
def _percent_field(field: str, value: Any) -> Any:
    plan = _as_spec(field, type(value))
    return through_python(str.__mod__, field, (value,)) if plan is None else format(plan[0](value), plan[1])


def _percent(template: Any, values: Any) -> Any:
    given = values if isinstance(values, tuple) else (values,)
    is_native = is_constant(template) and is_fixed(given) and not isinstance(values, Handle)
    plan = _percent_fields(template, len(given)) if is_native else None
    if plan is None:
        return through_python(str.__mod__, template, values)
    fields, literals, last = plan
    return joined((*each(_after, literals, each(_percent_field, fields, given)), last))


def _after(literal: str, text: str) -> str:
    return literal + text if literal else text


def _format_fields(template: str, keys: list[Any]) -> list[Any] | None:
    """Splits a template of `str.format` into texts, and fields of a key, a conversion and a spec.

    Returns None if it is left to Python, as is a field with an attribute, an index or a nested field.
    """
    pieces: list[Any] = []
    try:
        found = list(string.Formatter().parse(template))
    except ValueError:
        return None
    names = [name for _, name, _, _ in found if name is not None]
    if "" in names and any(map(str.isdigit, names)):
        return None
    automatic = iter(range(len(names)))
    for literal, name, spec, conversion in found:
        pieces += [literal] * bool(literal)
        if name is not None:
            key = int(name) if name.isdecimal() else name or next(automatic)
            if key not in keys or "{" in str(spec) or conversion not in (None, *_CONVERSIONS):
                return None
            pieces.append((key, conversion, spec))
    return pieces


@hook
@intrinsic_on_unions
def format_method(c: Compiler, template: Value, /, *values: Value, **keywords: Value) -> Value:
    given: dict[Any, Value] = {**dict(enumerate(values)), **keywords}
    is_native = template.is_known and all(value.type.cls is not Spread for value in values)
    if not is_native or not (pieces := _format_fields(template.known, list(given))):
        return c.call(static(through_python), [static(str.format), template, *values], keywords)

    def text_of(at: int, piece: Any) -> Value:
        if isinstance(piece, str):
            return c.constant(piece)
        key, conversion, spec = piece
        with c.at(at):
            value = c.call(static(_CONVERSIONS[conversion]), [given[key]]) if conversion else given[key]
            return c.call(static(format), [value, c.constant(spec)])

    texts = [text_of(*each) for each in enumerate(pieces)]
    return c.folded(lambda *parts: "".join(parts), *texts) or c.library("joined", struct(tuple, texts))


Str.__mod__, Str.format = _percent, format_method  # type: ignore[attr-defined, operator]
