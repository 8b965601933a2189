"""Types that give a value back exactly as it was: an int stays an int, and an object keeps its class.

No annotation names them. They describe a program's fields, and what the compiler finds in values of no declared type.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import fractions
import operator
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model import code, types
from pregel_dataflow.model.composites import Record, each, tuple_of
from pregel_dataflow.model.containers import DictOf, ListOf
from pregel_dataflow.model.lanes import Lane, Sink, Source
from pregel_dataflow.model.quantities import DECIMAL, Timestamp
from pregel_dataflow.model.types import BOOL, FLOAT, INT, OBJECT, Nullable, Pickled, ValueType, nullable, required

SCALARS: dict[type, ValueType] = {
    kind.python: kind for kind in (INT, FLOAT, BOOL, types.STR, types.BYTES, types.DATE, types.DURATION, DECIMAL)
}
NUMPY_NUMBERS = np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64
NUMPY_NUMBERS += np.float32, np.float64  # type: ignore[assignment]
_DEEPEST = 12


class Converted(ValueType):
    """A type whose values are stored in a simpler type, its `form`. `lower` converts to that, and `lift` back."""

    plain = False

    @property
    def form(self) -> ValueType:
        raise NotImplementedError

    def lower(self, value: Any) -> Any:
        raise NotImplementedError

    def lift(self, value: Any) -> Any:
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.python.__name__)

    @property
    def stored(self) -> pa.DataType:
        return self.form.stored

    def check(self, value: Any) -> Any:
        if not self.holds(value):
            raise self.mismatch(value)
        return self.lift(self.form.check(self.lower(value)))

    def encode(self, value: Any, public: bool) -> Any:
        return self.form.encode(self.lower(value), False)

    def decode(self, value: Any) -> Any:
        return self.lift(self.form.decode(value))

    @property
    def width(self) -> int:
        return self.form.width

    def to_lanes(self, column: pa.Array, gaps: int = 0) -> list[Lane]:
        return self.form.to_lanes(column, gaps)

    def from_lanes(self, filled: Iterator[Lane], valid: Lane = None) -> pa.Array:
        return self.form.from_lanes(filled, valid)

    def read(self, source: Source, row: int) -> Any:
        return self.lift(self.form.read(source, row))

    def write(self, sink: Sink, value: Any) -> None:
        if not self.holds(value):
            raise self.mismatch(value)
        self.form.write(sink, self.lower(value))

    def write_gap(self, sink: Sink) -> None:
        self.form.write_gap(sink)


def position_of(member: enum.Enum) -> int:
    """Returns an enum member's position in its class, or a flag's bits."""
    return member.value if isinstance(member, enum.Flag) else type(member)._member_names_.index(member._name_)


def member_at(cls: Any, position: int) -> Any:
    return cls(position) if issubclass(cls, enum.Flag) else list(cls)[position]


@dataclass(frozen=True)
class MemberOf(Converted):
    python: Any

    form = INT

    def lower(self, value: Any) -> Any:
        return position_of(value)

    def lift(self, value: Any) -> Any:
        return member_at(self.python, value)


def _number_kind(scalar: type) -> ValueType:
    return BOOL if scalar is np.bool_ else FLOAT if issubclass(scalar, np.floating) else INT


@dataclass(frozen=True)
class NumPyNumber(Converted):
    python: Any

    @property
    def form(self) -> ValueType:
        return _number_kind(self.python)

    def lower(self, value: Any) -> Any:
        return as_signed(value) if self.python is np.uint64 else value.item()

    def lift(self, value: Any) -> Any:
        return as_unsigned(value) if self.python is np.uint64 else self.python(value)


def as_signed(value: np.uint64) -> int:
    return int(value.astype(np.int64))


def as_unsigned(word: int) -> np.uint64:
    return np.uint64(word % 2**64)


@dataclass(frozen=True)
class ComplexParts(Converted):
    python = complex
    form = tuple_of(FLOAT, FLOAT)

    def lower(self, value: Any) -> Any:
        return value.real, value.imag

    def lift(self, value: Any) -> Any:
        return complex(*value)


@dataclass(frozen=True)
class Ratio(Converted):
    python = fractions.Fraction
    form = tuple_of(INT, INT)
    orderable = True

    def lower(self, value: Any) -> Any:
        return value.numerator, value.denominator

    def lift(self, value: Any) -> Any:
        return fractions.Fraction(*value)


@dataclass(frozen=True)
class TimeOfDay(Converted):
    python = datetime.time
    form = INT
    orderable = True

    def holds(self, value: Any) -> bool:
        return type(value) is datetime.time and value.tzinfo is None and not value.fold

    def lower(self, value: Any) -> Any:
        return ((value.hour * 60 + value.minute) * 60 + value.second) * 10**6 + value.microsecond

    def lift(self, value: Any) -> Any:
        return (types.EPOCH + value * types.MICROSECOND).time()


@dataclass(frozen=True)
class Halves(Converted):
    python = uuid.UUID
    form = tuple_of(INT, INT)
    orderable = True

    def lower(self, value: Any) -> Any:
        return halves_of(value)

    def lift(self, value: Any) -> Any:
        return uuid_of(*value)


def halves_of(value: uuid.UUID) -> tuple[int, int]:
    """Returns a UUID as two signed words, which sort in the same order as UUIDs do."""
    return (value.int >> 64) - 2**63, value.int % 2**64 - 2**63


def uuid_of(high: int, low: int) -> uuid.UUID:
    return uuid.UUID(int=(high + 2**63 << 64) + low + 2**63)


@dataclass(frozen=True)
class ArrayOf(Converted):
    scalar: Any
    ndim: int

    python = np.ndarray
    mutable = True
    flat = False

    @property
    def form(self) -> ValueType:
        return tuple_of(tuple_of(*[INT] * self.ndim), ListOf(_number_kind(self.scalar)))

    def holds(self, value: Any) -> bool:
        return type(value) is np.ndarray and value.dtype == self.scalar and value.ndim == self.ndim

    def lower(self, value: Any) -> Any:
        return value.shape, value.ravel().tolist()

    def lift(self, value: Any) -> Any:
        return np.array(value[1], self.scalar).reshape(value[0])


@dataclass(frozen=True)
class DequeOf(Converted):
    item: ValueType

    python = deque
    mutable = True
    flat = False

    @property
    def form(self) -> ValueType:
        return tuple_of(ListOf(self.item), Nullable(INT))

    def with_parts(self, change: Callable[[ValueType], ValueType]) -> ValueType:
        return DequeOf(change(self.item))

    def lower(self, value: Any) -> Any:
        return list(value), value.maxlen

    def lift(self, value: Any) -> Any:
        return deque(value[0], value[1])


@dataclass(frozen=True)
class OneOf(Converted):
    """A union of types. With no members, it is the type of an empty list's items."""

    members: tuple[ValueType, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(mutable=any(m.mutable for m in self.members), flat=all(m.flat for m in self.members))

    def __str__(self) -> str:
        return " | ".join(map(str, self.members)) or "nothing"

    @property
    def form(self) -> ValueType:
        return tuple_of(*map(nullable, self.members))

    def with_parts(self, change: Callable[[ValueType], ValueType]) -> ValueType:
        return OneOf(each(change, self.members))

    def holds(self, value: Any) -> bool:
        return any(each(lambda member: member.holds(value), self.members))

    def lower(self, value: Any) -> Any:
        known = any(each(lambda member: not isinstance(member, Pickled) and member.holds(value), self.members))
        return each(
            lambda m: value if (not known if isinstance(m, Pickled) else m.holds(value)) else None, self.members
        )

    def lift(self, value: Any) -> Any:
        for part in value:
            if part is not None:
                return part
        raise ValueError("a value of no type")


NOTHING = OneOf()
NONE = Nullable(NOTHING)
_OTHER_LEAVES: dict[type, ValueType] = {
    type(None): NONE,
    **{kind.python: kind for kind in (Halves(), ComplexParts(), Ratio(), TimeOfDay())},
}


def merged(kinds: Iterable[ValueType]) -> ValueType:
    """Returns the exact type that holds the values of all these types."""
    families: dict[Any, list[ValueType]] = defaultdict(list)
    distinct = list(dict.fromkeys(kinds))
    for kind in map(required, distinct):
        for member in kind.members if isinstance(kind, OneOf) else (kind,):
            families[_family(member)].append(member)
    members = tuple(map(_merged_family, families.values()))
    whole = members[0] if len(members) == 1 else OneOf(members)
    return nullable(whole) if any(isinstance(kind, Nullable) or kind == OBJECT for kind in distinct) else whole


def _family(kind: ValueType) -> Any:
    if isinstance(kind, (ArrayOf, Timestamp)):
        return kind
    return kind.python, getattr(kind, "factory", None)


def _merged_family(kinds: list[Any]) -> Any:
    first = kinds[0]
    if all(kind == first for kind in kinds):
        return first
    if all(isinstance(kind, Record) and set(kind.names) == set(first.names) for kind in kinds):
        fields = (merged(kind.fields[kind.names.index(name)] for kind in kinds) for name in first.names)
        return dataclasses.replace(first, fields=tuple(fields))
    if isinstance(first, DictOf):
        return dataclasses.replace(first, key=merged(k.key for k in kinds), value=merged(k.value for k in kinds))
    if first.python is tuple:
        return ListOf(merged(item for k in kinds for item in (k.fields if isinstance(k, Record) else [k.item])), tuple)
    if isinstance(first, (ListOf, DequeOf)):
        return dataclasses.replace(first, item=merged(kind.item for kind in kinds))
    return OBJECT if isinstance(first, Record) else first


def of_leaf(cls: type) -> ValueType | None:
    if cls in NUMPY_NUMBERS:
        return NumPyNumber(cls)
    if issubclass(cls, enum.Enum):
        return MemberOf(cls)
    return _OTHER_LEAVES.get(cls) or SCALARS.get(cls)


def fits_leaf(value: Any) -> bool:
    """Whether a Fraction's parts are ints of 64 bits, or a time has neither zone nor fold. It is true of all else."""
    if type(value) is fractions.Fraction:
        return all(type(part) is int and types.INT_MIN <= part <= types.INT_MAX for part in value.as_integer_ratio())
    return type(value) is not datetime.time or TimeOfDay().holds(value)


def is_plain_class(cls: type) -> bool:
    """Whether the class is the user's, and its instances have no state but their attributes."""
    special = "__new__", "__getattribute__", "__del__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"
    own = [base for base in cls.__mro__[:-1] if base.__module__ not in ("typing", "abc")]
    python = all(code.is_in_python(base) and not code.is_library_class(base) for base in own)
    own_code = (code.as_function(vars(base).get(name)) for base in own for name in special)
    return bool(own) and python and not any(own_code)


def attributes_of(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value) or {}
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)  # type: ignore[call-overload]


def of_all(values: Iterable[Any], depth: int = 0) -> ValueType:
    """Returns the exact type of some values. A value that has no exact type counts as OBJECT."""
    by_class: dict[type, list[Any]] = defaultdict(list)
    for value in values:
        by_class[type(value)].append(value)
    return merged(kind for cls, alike in by_class.items() for kind in _of_class(cls, alike, depth + 1))


def _of_class(cls: Any, values: list[Any], depth: int) -> Iterable[ValueType]:
    if cls is int and not types.INT_MIN <= min(values) <= max(values) <= types.INT_MAX:
        return [OBJECT]
    if cls in (fractions.Fraction, datetime.time) and not all(map(fits_leaf, values)):
        return [OBJECT]
    if (leaf := of_leaf(cls)) or depth > _DEEPEST:
        return [leaf or OBJECT]
    if cls is datetime.datetime:
        zones = {value.tzinfo for value in values}
        return [Timestamp(zone is not None) if zone in (None, datetime.UTC) else OBJECT for zone in zones]
    if cls is np.ndarray:
        return [ArrayOf(x.dtype.type, x.ndim) if x.dtype.type in NUMPY_NUMBERS and x.ndim else OBJECT for x in values]
    if cls in (dict, Counter, defaultdict, OrderedDict):
        keys = of_all((key for value in values for key in value), depth)
        items = of_all((item for value in values for item in value.values()), depth)
        return [dict_of(keys, items, cls, getattr(value, "default_factory", None)) for value in values]
    if cls is tuple and len({len(value) for value in values}) == 1 and 0 < len(values[0]) <= 16:
        fixed = tuple_of(*(of_all(column, depth) for column in zip(*values, strict=True)))
        if depth > 1 or len(set(fixed.fields)) > 1:  # a uniform tuple in a field may change length without recompiling
            return [fixed]
    if cls in (list, tuple, set, frozenset, deque):
        items = of_all((item for value in values for item in value), depth)
        return [DequeOf(items) if cls is deque else ListOf(items, cls)]
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return [Record(cls._fields, tuple(of_all(column, depth) for column in zip(*values, strict=True)), cls)]
    if is_plain_class(cls) and len({frozenset(attributes_of(value)) for value in values}) == 1:
        names = tuple(attributes_of(values[0]))
        return [Record(names, tuple(of_all([getattr(x, name) for x in values], depth) for name in names), cls)]
    return [OBJECT]


def dict_of(key: ValueType, value: ValueType, cls: type, factory: Any) -> ValueType:
    """Returns the type of a dict, or OBJECT if a key may be None, since Arrow has no null keys."""
    return OBJECT if nullable(key) == key else DictOf(key, value, cls, factory)


def same(a: Any, b: Any, tolerance: float = 0.0) -> bool:
    """Whether two values have the same classes and contents throughout. Floats may differ by a relative tolerance."""
    if type(a) is not type(b):
        return False
    if isinstance(a, (float, np.floating)):
        close = abs(float(a) - float(b)) <= tolerance * max(abs(float(a)), abs(float(b)), 1.0)
        return repr(a) == repr(b) or (bool(tolerance) and close)
    if isinstance(a, complex):
        return same((a.real, a.imag), (b.real, b.imag), tolerance)
    if isinstance(a, np.ndarray):
        return a.dtype == b.dtype and a.shape == b.shape and same(a.tolist(), b.tolist(), tolerance)
    if isinstance(a, (set, frozenset)):
        return same(sorted(a, key=repr), sorted(b, key=repr), tolerance)
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()), tolerance)
    if isinstance(a, (list, tuple, deque)):
        return len(a) == len(b) and all(same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if is_plain_class(type(a)):
        ours, theirs = attributes_of(a), attributes_of(b)
        return ours.keys() == theirs.keys() and all(same(ours[name], theirs[name], tolerance) for name in ours)
    return bool(a == b) or repr(a) == repr(b) or OBJECT.encode(a, False) == OBJECT.encode(b, False)


def order_sets(value: Any, depth: int = 0) -> Any:
    """Rebuilds each set within an object from its stored order, in place, so it iterates like machine code's copy."""
    if type(value) in (set, frozenset):
        kind = of_all([value])
        return kind.python(order_sets(item, depth + 1) for item in kind.in_stored_order(value))  # type: ignore[attr-defined]
    if depth > _DEEPEST or type(value) in SCALARS:
        return value
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        parts = [order_sets(part, depth + 1) for part in value]
        return value if all(map(operator.is_, parts, value)) else tuple.__new__(type(value), parts)
    is_object = depth == 0 or is_plain_class(type(value))
    items: Any = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else attributes_of(value).items()
        if is_object
        else ()
    )
    for key, old in list(items):
        if type(old) not in SCALARS and (new := order_sets(old, depth + 1)) is not old:
            object.__setattr__(value, key, new) if is_object else value.__setitem__(key, new)
    return value


def parts_of(value: Any) -> Any:
    """Returns the values within a container or a plain object, or None for anything else. Sets and arrays give ()."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, (list, tuple, deque, frozenset)):
        return value
    if isinstance(value, (set, np.ndarray)):
        return ()
    plain = not isinstance(value, (type, enum.Enum)) and not code.as_function(value) and is_plain_class(type(value))
    return attributes_of(value).values() if plain else None
