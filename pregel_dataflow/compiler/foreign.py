"""Calls from machine code to those pure functions of Python's and NumPy's that the library has no stand-in for."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import datetime
import decimal
import difflib
import enum
import fractions
import hashlib
import ipaddress
import json
import operator
import pathlib
import posixpath
import random
import re
import statistics
import struct
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pregel_dataflow.compiler import host
from pregel_dataflow.compiler.objects import NUMBERS
from pregel_dataflow.compiler.registry import HOOKS
from pregel_dataflow.compiler.state import Refusal
from pregel_dataflow.compiler.types import NEVER, Instance, Static, Struct, Type, Union, Value
from pregel_dataflow.model import exact
from pregel_dataflow.model.containers import DictOf, ListOf
from pregel_dataflow.model.quantities import Timestamp
from pregel_dataflow.model.types import BOOL, BYTES, FLOAT, INT, OBJECT, STR, Nullable, ValueType

_MODULES = (
    *("math", "statistics", "numpy", "numpy.linalg", "scipy.special", "zlib", "binascii", "base64", "_struct"),
    *("unicodedata", "re", "_hashlib", "string", "textwrap", "fnmatch", "difflib", "calendar", "urllib.parse"),
    *("ipaddress", "html", "shlex", "colorsys", "cmath"),
)
_FUNCTIONS = (
    *(ascii, bin, chr, format, hex, oct, pow, repr, round, hashlib.new, np.random.default_rng),
    *(uuid.uuid3, uuid.uuid5, posixpath.basename, posixpath.dirname, posixpath.join, posixpath.splitext),
)
_GENERATORS = random.Random, np.random.default_rng, np.random.RandomState
HELD = {
    type(each): each
    for each in (
        *(re.match("(1)" * 9, "1" * 9), hashlib.sha256(), hashlib.blake2b(), hashlib.blake2s(), uuid.UUID(int=0)),
        *(difflib.SequenceMatcher(None, "a", "a"), *(make(0) for make in _GENERATORS)),
        *(make(text) for make in (ipaddress.ip_address, ipaddress.ip_network) for text in ("1.1.1.1", "::1")),
        *(pathlib.PurePosixPath("a/b.c"), 3, datetime.date.min.timetuple(), statistics.NormalDist(), re.compile("1")),
    )
}
"""A sample of each class whose objects stay in Python, for as long as one vertex runs."""
_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}
_TIMES = {type(each): each for each in (datetime.date(2001, 2, 3), datetime.time(1), datetime.timedelta(1))}
_CLASSES = (
    *(str, bytes, int, float, complex, decimal.Decimal, fractions.Fraction, datetime.datetime, *_TIMES),
    *(np.ndarray, np.generic, random.Random.__base__, *HELD),
)
CHANGEABLE = tuple(cls for cls in HELD if hasattr(cls, "update") or hasattr(cls, "shuffle") or hasattr(cls, "set_seqs"))
"""The classes of hashes, random generators and matchers, whose methods change them."""
_IMPURE = (
    *("load", "save", "fromfile", "tofile", "genfromtxt", "set", "now", "today", "utcnow", "dump", "shuffle", "seed"),
    *("samples", "kde_random"),
)

_OF_MANY_DIGITS = int, uuid.UUID, ipaddress.IPv6Address
_UNBOUNDED = "from_bytes", "getrandbits", "factorial", "comb", "perm"
_IMMUTABLE = *_OF_MANY_DIGITS[1:], ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv6Network

_REAL = exact.OneOf((INT, FLOAT))
_MAYBE_TEXT = Nullable(STR)
_RESULTS: dict[str, ValueType] = {
    **dict.fromkeys(["match", "search", "fullmatch"], Nullable(host.Held(re.Match))),
    **dict.fromkeys(["group", "__getitem__"], _MAYBE_TEXT),
    "groups": ListOf(_MAYBE_TEXT, tuple),
    "groupdict": DictOf(STR, _MAYBE_TEXT),
    "sub": STR,
    "split": ListOf(_MAYBE_TEXT),
    "findall": ListOf(exact.OneOf((STR, ListOf(STR, tuple)))),
}
"""The result types of the functions and methods of `re`, which a sample call would not reveal."""


def stays_in_python(value: Any) -> bool:
    return type(value) in _IMMUTABLE


def _owner(function: Any) -> Any:
    if hasattr(function, "__self__") or hasattr(function, "__objclass__"):
        return getattr(function, "__objclass__", None) or function.__self__
    return next((cls for cls in _CLASSES if getattr(cls, getattr(function, "__name__", ""), None) is function), None)


def is_pure(function: Any) -> bool:
    if any(function is each for each in (json.dumps, json.loads, host.shuffled_positions)):
        return True
    known = isinstance(function, np.ufunc) or getattr(function, "__module__", None) in _MODULES
    owner, listed = _owner(function), (*_CLASSES, *_FUNCTIONS)
    known = known or any(each is function or each is owner for each in listed)
    name = getattr(function, "__name__", "")
    known = known or (isinstance(owner, np.ufunc) and name != "at")
    return known and not name.startswith(_IMPURE)


def title_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or type(getattr(function, "__self__", None)).__module__
    name = getattr(function, "__qualname__", None) or type(function).__name__
    name = name.removeprefix("openssl_").replace("HASH.", "hash.")  # hashlib has these names within
    return name if module in ("builtins", "__main__") else f"{module.lstrip('_')}.{name}"


@dataclass(frozen=True)
class Sampler:
    """Makes up values of a type, to learn what type a function gives for them."""

    number: float
    text: str
    keeps_numbers: bool = True
    pick: int = 0
    """The position of the member that is sampled from a union."""

    def of(self, value: Value) -> Any:
        if value.is_known and (self.keeps_numbers or value.type.cls not in (int, float)):
            return value.known
        return tuple(map(self.of, value.parts)) if value.type.cls is tuple else self._of(value.type)

    def _of(self, kind: Type) -> Any:
        python: Any = kind.python
        if isinstance(kind, Static):
            return kind.object
        if isinstance(kind, Union):
            return self._of(kind.choices[self.pick % len(kind.choices)]) if kind.choices else 1.0
        if kind.cls is HOOKS["Handle"]:
            return HELD[kind.parts[1].object]  # type: ignore[attr-defined]
        if python is uuid.UUID:
            return HELD[python]
        if python in NUMBERS or python in (complex, decimal.Decimal, fractions.Fraction):
            return python(self.number)
        if issubclass(python, enum.Enum):
            return next(iter(python))
        if python in (str, bytes):
            return self.text if python is str else self.text.encode("latin-1")
        if python is host.WeekDate:
            return datetime.date.min.isocalendar()
        if isinstance(kind, Struct) and issubclass(kind.cls, tuple):
            return tuple.__new__(kind.cls, map(self._of, kind.parts))
        if python is np.ndarray:
            shape, scalar = kind.parts[1].parts, kind.parts[3].object  # type: ignore[attr-defined]
            return (np.eye(2) + 1 if len(shape) == 2 else np.ones((2,) * len(shape))).astype(scalar)
        if python is datetime.datetime:
            return datetime.datetime(2001, 2, 3, tzinfo=kind.parts[1].object)  # type: ignore[attr-defined]
        if python is slice:
            return slice(None)
        if python in _VIEWS:
            return getattr(self._of(kind.parts[0]), _VIEWS[python])()  # type: ignore[attr-defined]
        if isinstance(kind, Instance) and issubclass(python, dict):
            slots = (kind.shape.fields[name].shape for name in ("key_slots", "value_slots"))  # type: ignore[attr-defined]
            key, value = (self._of(each.fields.get("item", NEVER)) for each in slots)
            return {key: value, key * 2: value} if isinstance(key, (int, str)) else {key: value}
        if python in (list, tuple, set, frozenset, collections.deque):
            slots = kind.shape.fields["items"] if isinstance(kind, Instance) else kind.parts[0]  # type: ignore[assignment, attr-defined]
            return python([self._of(slots.shape.fields.get("item", NEVER))] * 2)  # type: ignore[attr-defined]
        if python is range:
            return range(1, 3)
        return _TIMES[python]


_SAMPLERS = (
    Sampler(2, "1"),
    Sampler(1, "2001-02-03"),
    Sampler(0, ""),
    Sampler(1, "sha256"),
    Sampler(1, "1.1.1.1"),
    Sampler(0.5, "a://b:1/c?d=e#f"),
    Sampler(1, "a=1 b=2"),
    Sampler(1, "12:00:00"),
    Sampler(15, zlib.compress(b"1").decode("latin-1")),
    Sampler(1, "1", keeps_numbers=False),
)
_ANY_SCALAR = exact.OneOf((FLOAT, INT, BOOL, STR, BYTES))
_DEEPEST_JSON = 4


def result_of(function: Callable[..., Any], arguments: Sequence[Value], keywords: dict[str, Value]) -> ValueType:
    if function in (str, repr, format, ascii, str.format, str.__mod__, str.translate, json.dumps):
        return STR
    if function is json.loads:
        if keywords:
            raise Refusal("json.loads does not compile with options; convert the parts of its result")
        return host.Json(_DEEPEST_JSON)
    if function is struct.unpack and arguments and arguments[0].is_known:
        with contextlib.suppress(struct.error, TypeError):
            return exact.of_all([struct.unpack(arguments[0].known, bytes(struct.calcsize(arguments[0].known)))])
    if function in (str.index, str.rindex):
        return INT
    if function == datetime.datetime.strptime:
        return Timestamp("%z" in str(arguments[-1].known))
    name, module = getattr(function, "__name__", ""), getattr(_owner(function) or function, "__module__", None)
    if module == "re" and name in _RESULTS:
        return _RESULTS[name]
    if function in _GENERATORS and all(each.known is None for each in (*arguments, *keywords.values())):
        raise Refusal(f"{title_of(function)} without a seed does not compile; use vertex.random()")
    kind = _guess(function, arguments, keywords)
    if module == "statistics" and name in ("mean", "variance", "pvariance") and exact.merged([_REAL, kind]) == _REAL:
        return _REAL
    holds_digits = any(x.type.cls is HOOKS["Handle"] and x.parts[1].known in _OF_MANY_DIGITS for x in arguments)
    holds_digits &= not (function is operator.mod and arguments[1].type.cls is int)
    if kind == INT and (holds_digits or name in _UNBOUNDED or (function is int and arguments[1:])):
        return host.ANY_INT
    return kind


def _guess(function: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> ValueType:
    """Returns the type of the results of sample calls. Machine code checks each real result against it."""
    kinds: list[ValueType] = []
    errors: list[Exception] = []
    for pick in range(3):
        for result in _sample_results(function, arguments, keywords, pick, errors):
            kinds.append(_kind_of(result))
            if kinds[-1] != OBJECT and not _has_empty_parts(kinds[-1]):
                break
    usable = [kind for kind in kinds if kind != OBJECT]
    # A function that only returns None is called for its effect, which is lost unless its object stays in Python.
    if set(usable) - {exact.NONE} or (usable and getattr(function, "__name__", "") == "update"):
        return exact.merged(usable)
    if function in (int, float):
        return exact.SCALARS[function]
    if kinds or not errors or any(each.type.python is np.ndarray for each in arguments):
        raise Refusal(f"{title_of(function)} does not compile with these arguments")
    return exact.NOTHING if all(isinstance(error, (TypeError, AttributeError)) for error in errors) else _ANY_SCALAR


def _sample_results(
    function: Any, arguments: Sequence[Value], keywords: dict[str, Value], pick: int, errors: list[Exception]
) -> Iterator[Any]:
    """Yields the function's result for each sampler. What the function raises is added to `errors`."""
    for sampler in (dataclasses.replace(each, pick=pick) for each in _SAMPLERS):
        try:
            given, named = list(map(sampler.of, arguments)), {k: sampler.of(v) for k, v in keywords.items()}
        except Exception:  # there is no sample of some argument's type
            return
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = function(*given, **named)
        except Exception as error:
            errors.append(error)
        else:
            yield result


def _kind_of(result: Any) -> ValueType:
    return INT if type(result) is int else host.Held(type(result)) if type(result) in HELD else exact.of_all([result])


def _has_empty_parts(kind: ValueType) -> bool:
    """Whether a sample was, or held, None or an empty container, which says nothing of what else may be there."""
    return kind == exact.NOTHING or kind != kind.with_parts(lambda part: OBJECT if _has_empty_parts(part) else part)
