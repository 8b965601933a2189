"""Value types: how Python values are checked, copied and kept in Arrow columns.

Each type has two Arrow forms. The stored form is what blocks, messages and checkpoints hold: 64-bit
and lossless. The public form is what users get in tables and DataFrames.
"""

from __future__ import annotations

import datetime
import decimal
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from pregel_dataflow.model import objects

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
            values = [encoded(self, value, public) for value in values]
        return pa.array(values, self.public if public else self.stored)

    def to_python(self, column: pa.Array) -> list[Any]:
        if column.null_count == 0 and column.type in (INT.stored, FLOAT.stored):
            return list(column.to_numpy().tolist())
        values: list[Any] = column.to_pylist()
        return values if self.plain else [decoded(self, value) for value in values]

    def publish(self, column: pa.Array) -> pa.Array:
        if self.public == self.stored:
            return column
        if self.plain:
            return column.cast(self.public)
        return self.to_arrow(self.to_python(column), public=True)

    def mismatch(self, value: Any) -> TypeError:
        return TypeError(f"expected {self}, got {type(value).__name__} {value!r:.60}")


def encoded(kind: ValueType, value: Any, public: bool) -> Any:
    return None if value is None else kind.encode(value, public)


def decoded(kind: ValueType, value: Any) -> Any:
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
            raise OverflowError(f"{value} does not fit decimal(38, 18)")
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
        return cloudpickle.dumps(value) if public else objects.dumps(value)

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
