"""Value types: how Python values are checked, kept in Arrow columns, and read and written by machine code.

Each type has two Arrow forms. The stored form is what blocks, messages and checkpoints hold: 64-bit
and lossless. The public form is what users get in tables and DataFrames.

Machine code sees a stored column as its lanes (see `lanes.py`). The compiler compiles `check`, `read` and `write`
along with the program, with `self` as a constant.
"""

from __future__ import annotations

import contextlib
import datetime
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from pregel_dataflow.model import lanes, objects
from pregel_dataflow.model.lanes import Lane, Sink, Source

INT_MIN, INT_MAX = -(2**63), 2**63 - 1


class ValueType:
    """Subclasses define `check`, `stored`, `read` and `write`, and `encode` and `decode` where Arrow needs help."""

    python: Any = object
    mutable = False
    flat = True
    """Whether a value has no container in it."""
    orderable = is_id = False
    shallow = False
    """Whether a value is a container whose `copy` shares nothing mutable with it."""
    plain = True
    """Whether Arrow converts values to and from the stored form unaided."""

    @property
    def stored(self) -> pa.DataType:
        raise NotImplementedError

    @property
    def public(self) -> pa.DataType:
        return self.stored

    def check(self, value: Any) -> Any:
        """Returns a copy of the value in this type, sharing nothing mutable with it, or raises TypeError."""
        raise NotImplementedError

    def holds(self, value: Any) -> bool:
        """Whether the value has exactly this type's class. Its contents are not checked."""
        return type(value) is self.python

    def zero(self, vertex_id: Any) -> Any:
        return None

    def with_parts(self, change: Callable[[ValueType], ValueType]) -> ValueType:
        """Returns this type with `change` applied to each type that it is directly made of."""
        return self

    def encode(self, value: Any, public: bool) -> Any:
        return value

    def decode(self, value: Any) -> Any:
        return value

    def to_arrow(self, values: Sequence[Any], public: bool = False) -> pa.Array:
        """Returns a column of values that are already checked. None becomes a null, whatever the type."""
        if not self.plain:
            values = [encoded(self, value, public) for value in values]
        return pa.array(values, self.public if public else self.stored)

    def checked_column(self, values: Sequence[Any]) -> pa.Array:
        return self.to_arrow([self.check(value) for value in values])

    def to_python(self, column: pa.Array) -> list[Any]:
        if column.null_count == 0 and column.type in (INT.stored, FLOAT.stored):
            return list(column.to_numpy().tolist())
        values: list[Any] = column.to_pylist()
        return values if self.plain else [decoded(self, value) for value in values]

    def at(self, column: pa.Array, row: Any) -> Any:
        return self.to_python(column[int(row) : int(row) + 1])[0]

    def iterate(self, column: pa.Array) -> Iterator[Any]:
        """Iterates over a column. Containers are made one by one, so the garbage collector has few to visit."""
        return iter(self.to_python(column))

    def publish(self, column: pa.Array) -> pa.Array:
        if self.public == self.stored:
            return column
        if pa.types.is_fixed_size_binary(self.public):
            return lanes.as_fixed_size(column, self.public)
        if self.plain:
            return column.cast(self.public)
        return self.to_arrow(self.to_python(column), public=True)

    def mismatch(self, value: Any) -> TypeError:
        return TypeError(f"expected {self}, got {type(value).__name__} {value!r:.60}")

    @property
    def width(self) -> int:
        """How many lanes a column has."""
        return 2 if self.stored in lanes.TEXTS else 1

    def to_lanes(self, column: pa.Array, gaps: int = 0) -> list[Lane]:
        """Returns a column's lanes. `gaps` is how many of its nulls are allowed, since an enclosing value is None."""
        return lanes.of_leaf(lanes.whole(column, gaps))

    def from_lanes(self, filled: Iterator[Lane], valid: Lane = None) -> pa.Array:
        return lanes.to_leaf(self.stored, filled, valid)

    def read(self, source: Source, row: int) -> Any:
        raise NotImplementedError

    def write(self, sink: Sink, value: Any) -> None:
        """Check the value, and add it to a column."""
        raise NotImplementedError

    def write_gap(self, sink: Sink) -> None:
        sink.put_int(0)


def encoded(kind: ValueType, value: Any, public: bool) -> Any:
    return None if value is None else kind.encode(value, public)


def decoded(kind: ValueType, value: Any) -> Any:
    return None if value is None else kind.decode(value)


@dataclass(frozen=True)
class Scalar(ValueType):
    python: Any = field()
    accepts: tuple[type, ...]
    stored_type: pa.DataType
    public_type: pa.DataType
    is_id: bool = False

    orderable = True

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
                value = str.__str__(value) if self.python is str else self.python(value)
        if self.python is int and not INT_MIN <= value <= INT_MAX:
            raise OverflowError(f"{value} does not fit a 64-bit int")
        return value

    def checked_column(self, values: Sequence[Any]) -> pa.Array:
        if set(map(type, values)) <= {self.python}:
            with contextlib.suppress(OverflowError):  # `check` gives a clearer error below
                return self.to_arrow(values)
        return super().checked_column(values)

    def zero(self, vertex_id: Any) -> Any:
        if self.is_id:
            return vertex_id
        return self.python() if self.python in _ZERO_BY_CALL else None

    def read(self, source: Source, row: int) -> Any:
        if self.python is datetime.date:
            return EPOCH.date() + datetime.timedelta(source.number(row, int))
        if self.python is datetime.timedelta:
            return source.number(row, int) * MICROSECOND
        return source.text(row, self.python) if self.width == 2 else source.number(row, self.python)

    def write(self, sink: Sink, value: Any) -> None:
        value = self.check(value)
        if self.python is datetime.date:
            sink.put_int((value - EPOCH.date()).days)
        elif self.python is datetime.timedelta:
            sink.put_int(value // MICROSECOND)
        elif self.width == 2:
            sink.put_text(value)
        else:
            sink.put_number(value)


EPOCH, MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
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
class Pickled(ValueType):
    """Any picklable object. Machine code can only pass one on, unless `guesses.py` finds out what it is."""

    enum: Any = None
    """The declared class, if that is an enum. Tables then have the members' names."""

    mutable = True
    flat = False
    plain = False

    def __str__(self) -> str:
        return "object"

    @property
    def stored(self) -> pa.DataType:
        return pa.large_binary()

    @property
    def public(self) -> pa.DataType:
        return pa.string() if self.enum else pa.binary()

    def check(self, value: Any) -> Any:
        if value is None or type(value) in _ZERO_BY_CALL or type(value) in (complex, Fraction):  # these cannot change
            return value
        return pickle.loads(objects.dumps(value))

    def holds(self, value: Any) -> bool:
        return True

    def encode(self, value: Any, public: bool) -> Any:
        if public and self.enum:
            return (isinstance(value, self.enum) and value.name) or str(value)
        return cloudpickle.dumps(value) if public else objects.dumps(value)

    def decode(self, value: Any) -> Any:
        return pickle.loads(value)

    width = 3

    def to_lanes(self, column: pa.Array, gaps: int = 0) -> list[Lane]:
        return [lanes.validity(column), *lanes.of_leaf(column)]

    def from_lanes(self, filled: Iterator[Lane], valid: Lane = None) -> pa.Array:
        return Nullable(BYTES).from_lanes(filled)

    def read(self, source: Source, row: int) -> Any:
        return source.after(1).text(row, object) if source.has(row) else None

    def write(self, sink: Sink, value: Any) -> None:
        sink.put_int(value is not None)
        sink.after(1).put_pickled(value)

    def write_gap(self, sink: Sink) -> None:
        self.write(sink, None)


OBJECT = Pickled()


@dataclass(frozen=True)
class Nullable(ValueType):
    inner: ValueType

    def __post_init__(self) -> None:
        vars(self).update(mutable=self.inner.mutable, flat=self.inner.flat, plain=self.inner.plain)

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

    def publish(self, column: pa.Array) -> pa.Array:
        return self.inner.publish(column)

    def holds(self, value: Any) -> bool:
        return self.inner.holds(value)

    def with_parts(self, change: Callable[[ValueType], ValueType]) -> ValueType:
        return Nullable(change(self.inner))

    @property
    def width(self) -> int:
        return 1 + self.inner.width

    def to_lanes(self, column: pa.Array, gaps: int = 0) -> list[Lane]:
        return [lanes.validity(column), *self.inner.to_lanes(column, column.null_count)]

    def from_lanes(self, filled: Iterator[Lane], valid: Lane = None) -> pa.Array:
        return self.inner.from_lanes(filled, next(filled))

    def read(self, source: Source, row: int) -> Any:
        return self.inner.read(source.after(1), row) if source.has(row) else None

    def write(self, sink: Sink, value: Any) -> None:
        if value is None:
            self.write_gap(sink)
        else:
            sink.put_int(1)
            self.inner.write(sink.after(1), value)

    def write_gap(self, sink: Sink) -> None:
        sink.put_int(0)
        self.inner.write_gap(sink.after(1))


def parts_within(kind: ValueType) -> list[ValueType]:
    """Returns a type and all the types that it is made of, at any depth."""
    found = [kind]
    for each in found:
        each.with_parts(lambda part: found.append(part) or part)  # type: ignore[func-returns-value]
    return found


def nullable(kind: ValueType) -> ValueType:
    return kind if isinstance(kind, (Nullable, Pickled)) else Nullable(kind)


def required(kind: ValueType) -> ValueType:
    return kind.inner if isinstance(kind, Nullable) else kind
