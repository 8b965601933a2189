"""Value types: how Python values are checked, copied and kept in Arrow columns.

Each type has two Arrow forms. The stored form is what blocks, messages and checkpoints hold: 64-bit
and lossless. The public form is what users get in tables and DataFrames.
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import functools
import pickle
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

INT_MIN, INT_MAX = -(2**63), 2**63 - 1


class ValueType:
    """Subclasses define `check` and `stored`, and `encode` and `decode` where Arrow needs help."""

    mutable = False
    plain = True
    """Whether Arrow converts values to and from the stored form unaided."""

    @property
    def stored(self) -> pa.DataType:
        raise NotImplementedError

    @property
    def public(self) -> pa.DataType:
        return self.stored

    def check(self, value: Any) -> Any:
        """A copy of the value in this type that shares nothing mutable with it, or a TypeError."""
        raise NotImplementedError

    def zero(self, vertex_id: Any) -> Any:
        return None

    def encode(self, value: Any, public: bool) -> Any:
        return value

    def decode(self, value: Any) -> Any:
        return value

    def to_arrow(self, values: Sequence[Any], public: bool = False) -> pa.Array:
        """The column of checked values. None leaves a gap in any type."""
        if not self.plain:
            values = [_encoded(self, value, public) for value in values]
        return pa.array(values, self.public if public else self.stored)

    def to_python(self, column: pa.Array) -> list[Any]:
        if column.null_count == 0 and column.type in (INT.stored, FLOAT.stored):
            return list(column.to_numpy().tolist())
        values: list[Any] = column.to_pylist()
        return values if self.plain else [_decoded(self, value) for value in values]

    def publish(self, column: pa.Array) -> pa.Array:
        if self.public == self.stored:
            return column
        if self.plain:
            return column.cast(self.public)
        return self.to_arrow(self.to_python(column), public=True)

    def mismatch(self, value: Any) -> TypeError:
        return TypeError(f"expected {self}, got {type(value).__name__} {value!r:.60}")


def _encoded(kind: ValueType, value: Any, public: bool) -> Any:
    return None if value is None else kind.encode(value, public)


def _decoded(kind: ValueType, value: Any) -> Any:
    return None if value is None else kind.decode(value)


@dataclass(frozen=True)
class Scalar(ValueType):
    python: type
    accepts: tuple[type, ...]
    stored_type: pa.DataType
    public_type: pa.DataType
    is_id: bool = False

    def __str__(self) -> str:
        return f"a vertex id ({self.python.__name__})" if self.is_id else self.python.__name__

    @property
    def stored(self) -> pa.DataType:
        return self.stored_type

    @property
    def public(self) -> pa.DataType:
        return self.public_type

    def check(self, value: Any) -> Any:
        if type(value) is not self.python:
            if not isinstance(value, self.accepts):
                raise self.mismatch(value)
            if self.python in _ZERO_BY_CALL:
                convert: Callable[[Any], Any] = str.__str__ if self.python is str else self.python
                value = convert(value)
        if self.python is int and not INT_MIN <= value <= INT_MAX:
            raise OverflowError(f"{value} does not fit a 64-bit int")
        return value

    def zero(self, vertex_id: Any) -> Any:
        if self.is_id:
            return vertex_id
        return self.python() if self.python in _ZERO_BY_CALL else None


_ZERO_BY_CALL = (int, float, bool, str, bytes)
_INTEGERS = (int, np.integer, np.bool_)
INT = Scalar(int, _INTEGERS, pa.int64(), pa.int64())
FLOAT = Scalar(float, (float, np.floating, *_INTEGERS), pa.float64(), pa.float64())
BOOL = Scalar(bool, (np.bool_,), pa.bool_(), pa.bool_())
STR = Scalar(str, (str,), pa.large_string(), pa.string())
BYTES = Scalar(bytes, (bytes, bytearray), pa.large_binary(), pa.binary())
DATE = Scalar(datetime.date, (), pa.date32(), pa.date32())
DURATION = Scalar(datetime.timedelta, (datetime.timedelta,), pa.duration("us"), pa.duration("us"))


@dataclass(frozen=True)
class Timestamp(ValueType):
    """Either instants, kept in UTC, or wall-clock times without a zone."""

    aware: bool

    def __str__(self) -> str:
        return f"datetime {'with' if self.aware else 'without'} a time zone"

    @property
    def stored(self) -> pa.DataType:
        return pa.timestamp("us", "UTC" if self.aware else None)

    def check(self, value: Any) -> Any:
        if not isinstance(value, datetime.datetime) or (value.tzinfo is not None) != self.aware:
            raise self.mismatch(value)
        return value


@dataclass(frozen=True)
class DecimalType(ValueType):
    """Stored as text, so that no digit is lost during a run. Tables get decimal(38, 18)."""

    plain = False

    def __str__(self) -> str:
        return "Decimal"

    @property
    def stored(self) -> pa.DataType:
        return pa.large_string()

    @property
    def public(self) -> pa.DataType:
        return pa.decimal128(38, 18)

    def check(self, value: Any) -> Any:
        if not isinstance(value, (decimal.Decimal, int)):
            raise self.mismatch(value)
        return decimal.Decimal(value)

    def zero(self, vertex_id: Any) -> Any:
        return decimal.Decimal(0)

    def encode(self, value: Any, public: bool) -> Any:
        if not public:
            return str(value)
        if not value.is_finite() or abs(value) >= 10**20:
            raise OverflowError(f"{value} does not fit decimal(38, 18); to_dict() gives it exactly")
        return value.quantize(decimal.Decimal("1e-18"), context=decimal.Context(prec=38))

    def decode(self, value: Any) -> Any:
        return decimal.Decimal(value)


@dataclass(frozen=True)
class Pickled(ValueType):
    """Any picklable object."""

    mutable = True
    plain = False

    def __str__(self) -> str:
        return "object"

    @property
    def stored(self) -> pa.DataType:
        return pa.large_binary()

    @property
    def public(self) -> pa.DataType:
        return pa.binary()

    def check(self, value: Any) -> Any:
        if value is None or type(value) in _ZERO_BY_CALL:
            return value
        return self.decode(self.encode(value, False))

    def encode(self, value: Any, public: bool) -> Any:
        return cloudpickle.dumps(value)

    def decode(self, value: Any) -> Any:
        return pickle.loads(value)


DECIMAL, OBJECT = DecimalType(), Pickled()


@dataclass(frozen=True)
class Nullable(ValueType):
    inner: ValueType

    def __post_init__(self) -> None:
        vars(self).update(mutable=self.inner.mutable, plain=self.inner.plain)

    def __str__(self) -> str:
        return f"{self.inner} | None"

    @property
    def stored(self) -> pa.DataType:
        return self.inner.stored

    @property
    def public(self) -> pa.DataType:
        return self.inner.public

    def check(self, value: Any) -> Any:
        return None if value is None else self.inner.check(value)

    def encode(self, value: Any, public: bool) -> Any:
        return self.inner.encode(value, public)

    def decode(self, value: Any) -> Any:
        return self.inner.decode(value)


def nullable(kind: ValueType) -> ValueType:
    return kind if isinstance(kind, (Nullable, Pickled)) else Nullable(kind)


def required(kind: ValueType) -> ValueType:
    return kind.inner if isinstance(kind, Nullable) else kind


@functools.cache
def _row_class(names: tuple[str, ...]) -> type:
    return namedtuple("Row", names, rename=True)


@dataclass(frozen=True)
class Record(ValueType):
    """A tuple, NamedTuple or dataclass. With no class of the user's, a named tuple of input columns."""

    names: tuple[str, ...]
    fields: tuple[ValueType, ...]
    declared: type | None = None

    plain = False

    def __post_init__(self) -> None:
        mutable = dataclasses.is_dataclass(self.declared) or any(field.mutable for field in self.fields)
        vars(self).update(mutable=mutable)

    def __str__(self) -> str:
        return f"{self.python.__name__}[{', '.join(map(str, self.fields))}]"

    @property
    def python(self) -> type:
        return self.declared or _row_class(self.names)

    @property
    def stored(self) -> pa.DataType:
        return pa.struct([(name, field.stored) for name, field in zip(self.names, self.fields, strict=True)])

    @property
    def public(self) -> pa.DataType:
        return pa.struct([(name, field.public) for name, field in zip(self.names, self.fields, strict=True)])

    def positions_in(self, names: Sequence[str]) -> Sequence[int]:
        """Where each field is in another tuple: by name if that has the same names, else by position."""
        if set(names) == set(self.names):
            return [names.index(name) for name in self.names]
        return range(len(self.names))

    def make(self, parts: Sequence[Any]) -> Any:
        cls = self.python
        if issubclass(cls, tuple):
            return tuple.__new__(cls, parts)
        # Like unpickling: __init__ and __post_init__ ran when the user made the value.
        made: Any = object.__new__(cls)
        for name, part in zip(self.names, parts, strict=True):
            object.__setattr__(made, name, part)
        return made

    def parts(self, value: Any) -> Sequence[Any]:
        if type(value) is self.python and not isinstance(value, tuple):
            return [getattr(value, name) for name in self.names]
        if not isinstance(value, tuple) or len(value) != len(self.fields):
            raise self.mismatch(value)
        if type(value) in (tuple, self.python):
            return value
        return [value[position] for position in self.positions_in(getattr(value, "_fields", ()))]

    def check(self, value: Any) -> Any:
        return self.make([field.check(x) for field, x in zip(self.fields, self.parts(value), strict=True)])

    def zero(self, vertex_id: Any) -> Any:
        return self.make([field.zero(vertex_id) for field in self.fields])

    def encode(self, value: Any, public: bool) -> Any:
        return tuple(_encoded(f, x, public) for f, x in zip(self.fields, self.parts(value), strict=True))

    def decode(self, value: Any) -> Any:
        return self.make([_decoded(f, x) for f, x in zip(self.fields, value.values(), strict=True)])

    def publish(self, column: pa.Array) -> pa.Array:
        columns = [field.publish(part) for field, part in zip(self.fields, column.flatten(), strict=True)]
        return pa.StructArray.from_arrays(columns, self.names, mask=column.is_null())


def tuple_of(*fields: ValueType) -> Record:
    return Record(tuple(f"_{position + 1}" for position in range(len(fields))), fields, tuple)


@dataclass(frozen=True)
class ListOf(ValueType):
    """A list, set or tuple of any length."""

    item: ValueType
    container: Callable[..., Any] = list

    mutable = True

    def __post_init__(self) -> None:
        vars(self).update(plain=self.item.plain and self.container is list)

    def __str__(self) -> str:
        return f"{self.container.__name__}[{self.item}]"

    @property
    def stored(self) -> pa.DataType:
        return pa.large_list(self.item.stored)

    @property
    def public(self) -> pa.DataType:
        return pa.list_(self.item.public)

    @property
    def is_set(self) -> bool:
        return self.container in (set, frozenset)

    def check(self, value: Any) -> Any:
        if not isinstance(value, (list, tuple, set, frozenset, np.ndarray)):
            raise self.mismatch(value)
        return self.container(map(self.item.check, value))

    def zero(self, vertex_id: Any) -> Any:
        return self.container()

    def encode(self, value: Any, public: bool) -> Any:
        if self.is_set and isinstance(self.item, Scalar):
            value = sorted(value)
        return [_encoded(self.item, item, public) for item in value]

    def decode(self, value: Any) -> Any:
        return self.container(_decoded(self.item, item) for item in value)


@dataclass(frozen=True)
class VectorOf(ValueType):
    """A one-dimensional NumPy array of int64 or float64."""

    item: Scalar
    size: int | None = None

    mutable = True
    plain = False

    def __str__(self) -> str:
        return f"a vector of {self.size or 'any number of'} {self.item}s"

    @property
    def stored(self) -> pa.DataType:
        return pa.large_list(self.item.stored)

    @property
    def public(self) -> pa.DataType:
        return pa.list_(self.item.public)

    def check(self, value: Any) -> Any:
        array = np.asarray(value)
        numeric = array.size == 0 or np.can_cast(array.dtype, self.item.python)
        if array.ndim != 1 or not numeric or self.size not in (None, len(array)):
            raise self.mismatch(value)
        return array.astype(self.item.python)

    def zero(self, vertex_id: Any) -> Any:
        return np.zeros(self.size or 0, self.item.python)

    def decode(self, value: Any) -> Any:
        return np.array(value, self.item.python)


@dataclass(frozen=True)
class DictOf(ValueType):
    key: ValueType
    value: ValueType

    mutable = True
    plain = False

    def __str__(self) -> str:
        return f"dict[{self.key}, {self.value}]"

    @property
    def stored(self) -> pa.DataType:
        return pa.map_(self.key.stored, self.value.stored)

    @property
    def public(self) -> pa.DataType:
        return pa.map_(self.key.public, self.value.public)

    def check(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise self.mismatch(value)
        return {self.key.check(k): self.value.check(v) for k, v in value.items()}

    def zero(self, vertex_id: Any) -> Any:
        return {}

    def encode(self, value: Any, public: bool) -> Any:
        return [(self.key.encode(k, public), _encoded(self.value, v, public)) for k, v in value.items()]

    def decode(self, value: Any) -> Any:
        return {self.key.decode(k): _decoded(self.value, v) for k, v in value}
