"""The value types that are made of others."""

from __future__ import annotations

import dataclasses
import functools
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.model.types import Scalar, ValueType, decoded, encoded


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
        return tuple(encoded(f, x, public) for f, x in zip(self.fields, self.parts(value), strict=True))

    def decode(self, value: Any) -> Any:
        return self.make([decoded(f, x) for f, x in zip(self.fields, value.values(), strict=True)])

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
        return [encoded(self.item, item, public) for item in value]

    def decode(self, value: Any) -> Any:
        return self.container(decoded(self.item, item) for item in value)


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
        return [(self.key.encode(k, public), encoded(self.value, v, public)) for k, v in value.items()]

    def decode(self, value: Any) -> Any:
        return {self.key.decode(k): decoded(self.value, v) for k, v in value}
