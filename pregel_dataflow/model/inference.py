"""Finds the value type of an annotation, an Arrow column or some Python values."""

from __future__ import annotations

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import types
import typing
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
import pyarrow as pa

from pregel_dataflow.errors import GraphError, ProgramError
from pregel_dataflow.model.composites import Record, tuple_of
from pregel_dataflow.model.containers import DictOf, ListOf, VectorOf
from pregel_dataflow.model.program import EdgeValue, VertexId
from pregel_dataflow.model.quantities import DECIMAL, Timestamp
from pregel_dataflow.model.types import (
    BOOL,
    BYTES,
    DATE,
    DURATION,
    FLOAT,
    INT,
    OBJECT,
    STR,
    Nullable,
    Pickled,
    Scalar,
    ValueType,
    nullable,
)

_SCALARS: dict[Any, ValueType] = {
    int: INT,
    float: FLOAT,
    bool: BOOL,
    str: STR,
    bytes: BYTES,
    decimal.Decimal: DECIMAL,
    datetime.date: DATE,
    datetime.timedelta: DURATION,
    datetime.datetime: Timestamp(aware=False),
    type(None): Nullable(BOOL),
}
_COLLECTIONS = (list, set, frozenset)


class Vector:
    """`Vector[3]` is the type of NumPy arrays of three floats, and `Vector[3, int]` of three ints.

    In `Vector["size"]`, the program's field of that name says how many.
    """

    def __class_getitem__(cls, key: Any) -> Any:
        size, item = key if isinstance(key, tuple) else (key, float)
        if not (isinstance(size, str) or (isinstance(size, int) and size > 0)) or item not in (int, float):
            raise ProgramError(f"write Vector[size] or Vector[size, int], not Vector[{key!r}]")
        return Annotated[np.ndarray, _Sized(INT if item is int else FLOAT, size)]


@dataclass(frozen=True)
class _Sized:
    item: Scalar
    size: int | str


@dataclass(frozen=True)
class Annotations:
    """Reads annotations for a graph with the given ids and values, and for a program with the given fields."""

    id: ValueType
    input: ValueType | None = None
    edge: ValueType = FLOAT
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    times_have_zones: bool = False
    """Whether `datetime` means a time with a zone. It follows the graph's times, since a program passes those on."""
    _open: tuple[type, ...] = ()

    def read(self, annotation: Any) -> ValueType:
        origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if isinstance(annotation, ValueType):  # a program that we have generated names its types directly
            return annotation
        if annotation is VertexId:
            return self.id
        if annotation is EdgeValue:
            return self.edge
        if isinstance(annotation, TypeVar):
            if self.input is None:
                raise ProgramError("this program needs vertex values, and the graph has none")
            return self.input
        if annotation is datetime.datetime:
            return Timestamp(self.times_have_zones)
        if annotation is None:
            return _SCALARS[type(None)]
        if origin is Annotated:
            return self._vector(args[1]) if isinstance(args[1], _Sized) else self.read(args[0])
        if origin in (typing.Union, types.UnionType):
            others = [arg for arg in args if arg is not type(None)]
            return nullable(self.read(others[0])) if len(others) == 1 else OBJECT
        if origin is np.ndarray:
            dtype = typing.get_args(args[1]) if args else ()
            integers = dtype and isinstance(dtype[0], type) and issubclass(dtype[0], np.integer)
            return VectorOf(INT if integers else FLOAT)
        if origin is tuple and args:
            if args[-1] is Ellipsis:
                return ListOf(self.read(args[0]), tuple)
            return tuple_of(*map(self.read, args))
        if origin in (*_COLLECTIONS, collections.abc.Sequence) and args:
            return ListOf(self.read(args[0]), origin if origin in _COLLECTIONS else list)
        if origin in (dict, collections.abc.Mapping) and args:
            return DictOf(self.read(args[0]), self.read(args[1]))
        if isinstance(origin, type) and _field_names(origin) and origin not in self._open:
            return self._record(origin)
        return _of_class(origin) if isinstance(origin, type) else OBJECT

    def _vector(self, sized: _Sized) -> VectorOf:
        size = self.fields.get(sized.size) if isinstance(sized.size, str) else sized.size
        if not isinstance(size, int) or size < 1:
            raise ProgramError(f"Vector[{sized.size!r}] needs a field of that name with a size, but finds {size!r}")
        return VectorOf(sized.item, size)

    def _record(self, cls: type) -> Record:
        try:
            hints = typing.get_type_hints(cls, include_extras=True)
        except NameError as error:
            raise ProgramError(f"cannot read the field types of {cls.__name__}: {error}") from None
        inner = dataclasses.replace(self, _open=(*self._open, cls))
        names = _field_names(cls)
        return Record(names, tuple(inner.read(hints.get(name, object)) for name in names), cls)


def _of_class(cls: type) -> ValueType:
    return Pickled(cls) if issubclass(cls, enum.Enum) else _SCALARS.get(cls, OBJECT)


def _field_names(cls: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ()


def is_text(arrow: pa.DataType) -> bool:
    return str(arrow) in ("string", "large_string", "string_view")


def of_arrow(arrow: pa.DataType) -> ValueType:
    """Returns the type of an input column, assuming that it holds no nulls. `with_nulls` adds those."""
    kinds = pa.types
    if kinds.is_dictionary(arrow):
        return of_arrow(arrow.value_type)
    if kinds.is_struct(arrow):
        return Record(tuple(field.name for field in arrow), tuple(of_arrow(field.type) for field in arrow))
    if kinds.is_map(arrow):
        return DictOf(of_arrow(arrow.key_type), nullable(of_arrow(arrow.item_type)))
    if kinds.is_list(arrow) or kinds.is_large_list(arrow) or kinds.is_fixed_size_list(arrow):
        return ListOf(of_arrow(arrow.value_type))
    if kinds.is_timestamp(arrow):
        return Timestamp(aware=arrow.tz is not None)
    for matches, kind in (
        (kinds.is_integer, INT),
        (kinds.is_floating, FLOAT),
        (kinds.is_null, FLOAT),
        (kinds.is_boolean, BOOL),
        (is_text, STR),
        (kinds.is_binary, BYTES),
        (kinds.is_large_binary, BYTES),
        (kinds.is_decimal, DECIMAL),
        (kinds.is_date, DATE),
        (kinds.is_duration, DURATION),
    ):
        if matches(arrow):
            return kind
    raise GraphError(f"columns of type {arrow} cannot be values; cast the column to another type")


Path = tuple[int, ...]


def null_paths(column: pa.Array, path: Path = ()) -> set[Path]:
    """Returns the paths to a stored column's nulls: () for itself, (2,) for its third field, (0,) for its items."""
    found = {path} if column.null_count else set()
    if pa.types.is_struct(column.type):
        for position, part in enumerate(column.drop_null().flatten()):
            found |= null_paths(part, (*path, position))
    elif pa.types.is_large_list(column.type):
        found |= null_paths(column.flatten(), (*path, 0))
    return found


def with_nulls(kind: ValueType, paths: Collection[Path], path: Path = ()) -> ValueType:
    if isinstance(kind, Record):
        fields = tuple(with_nulls(field, paths, (*path, at)) for at, field in enumerate(kind.fields))
        kind = dataclasses.replace(kind, fields=fields)
    elif isinstance(kind, ListOf):
        kind = ListOf(with_nulls(kind.item, paths, (*path, 0)), kind.container)
    return nullable(kind) if path in paths else kind


def of_values(values: Sequence[Any]) -> ValueType:
    """The narrowest type that holds all the values."""
    present = [value for value in values if value is not None]
    kind = _of_present(present) if present else FLOAT
    return nullable(kind) if len(present) < len(values) else kind


def _of_present(values: Sequence[Any]) -> ValueType:
    classes = {type(value) for value in values}
    for kind in (BOOL, INT, FLOAT, STR):
        if all(issubclass(cls, (kind.python, *kind.accepts)) for cls in classes):
            return kind
    if classes <= {decimal.Decimal, int}:
        return DECIMAL
    if len(classes) > 1:
        return OBJECT
    (cls,) = classes
    if cls is datetime.datetime:
        aware = {value.tzinfo is not None for value in values}
        return Timestamp(aware.pop()) if len(aware) == 1 else OBJECT
    if cls is np.ndarray and all(value.ndim == 1 and value.dtype.kind in "if" for value in values):
        return VectorOf(INT if all(value.dtype.kind == "i" for value in values) else FLOAT)
    if names := _field_names(cls):
        return Record(names, tuple(of_values([getattr(v, name) for v in values]) for name in names), cls)
    if cls is tuple and len({len(value) for value in values}) == 1 and values[0]:
        return tuple_of(*map(of_values, zip(*values, strict=True)))
    if cls in (*_COLLECTIONS, tuple):
        return ListOf(of_values([item for value in values for item in value]), cls)
    if cls is dict:
        keys = of_values([key for value in values for key in value])
        items = of_values([item for value in values for item in value.values()])
        return OBJECT if isinstance(keys, Nullable) else DictOf(keys, items)
    return _of_class(cls)
