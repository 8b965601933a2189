"""The methods that `dataclass` and `NamedTuple` write, and those of flags."""

from __future__ import annotations

import copy
import dataclasses
import enum
import operator
from typing import Any

from pregel_dataflow.compiler.arithmetic import COMPARISONS
from pregel_dataflow.compiler.library.machine import give_up, refuse
from pregel_dataflow.compiler.library.reflection import each, fields_of, is_fixed, member_at, replace
from pregel_dataflow.compiler.registry import PURE, by_type, folded, hook, replaces, stands_for

PURE.add(dataclasses.is_dataclass)


@hook
def generated(cls: Any, name: str) -> Any:
    """Returns a stand-in for a dataclass's generated comparison or hash, or None. This runs at compile time.

    The method uses the fields of `cls`, for which it was generated, and not those of a subclass.
    """

    def compare(self: Any, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        return test(fields_of(self, "compare", cls), fields_of(other, "compare", cls))

    if name == "__hash__":
        return lambda self: hash(fields_of(self, "hash", cls))
    test: Any = getattr(operator, name, None)
    return compare if name[2:-2] in COMPARISONS else None


@hook
class NamedTuple:
    _replace = replace

    def _asdict(self: Any) -> Any:
        return dict(each(lambda name, part: (name, part), self._fields, self))

    @classmethod
    def _make(cls: Any, items: Any) -> Any:
        return cls(*counted_as(items, cls._fields))


@hook
@by_type
def items_of_named_tuple(record: Any) -> Any:
    """Returns the items of `record._asdict()`, or None if the record's class has its own such method."""
    if record is None:
        raise AttributeError
    return each(lambda name, part: (name, part), record._fields, record) if _has_usual_asdict(type(record)) else None


@folded
def _has_usual_asdict(cls: Any) -> bool:
    return getattr(getattr(cls, "_asdict", None), "__module__", None) == "collections"


def counted_as(items: Any, names: Any) -> Any:
    parts = tuple(items)
    if len(parts) != len(names):
        raise TypeError
    return parts


@replaces(dataclasses.asdict)
def as_dict(record: Any) -> Any:
    return dict(items_of_dataclass(record))


@hook
def items_of_dataclass(record: Any) -> Any:
    return each(lambda name: (name, _exported(getattr(record, name), as_dict)), _names(type(record)))


@replaces(dataclasses.astuple)
def as_tuple(record: Any) -> Any:
    return each(lambda name: _exported(getattr(record, name), as_tuple), _names(type(record)))


@folded
def _names(cls: Any) -> Any:
    return tuple(field.name for field in dataclasses.fields(cls))


@by_type
def _exported(value: Any, export: Any) -> Any:
    if dataclasses.is_dataclass(type(value)):
        return export(value)
    if type(value) in (list, tuple):
        return (
            each(lambda x: _exported(x, export), value)
            if is_fixed(value)
            else type(value)(_exported(x, export) for x in value)
        )
    if type(value) is dict:
        return {_exported(key, export): _exported(item, export) for key, item in value.items()}
    if isinstance(value, (dict, tuple)):
        refuse("asdict and astuple do not compile for a field of {}; name the fields", value)
    return copy.deepcopy(value)


@folded
def _all_bits(cls: Any) -> Any:
    return sum(member.value for member in cls)


@hook
def flag_with(cls: Any, bits: Any) -> Any:
    if bits & ~_all_bits(cls):
        give_up("a flag has bits that none of its members has")
    return member_at(cls, +bits)


def _bitwise(function: Any) -> Any:
    def apply(self: Any, other: Any) -> Any:
        if type(other) is not type(self) and not (isinstance(self, int) and isinstance(other, int)):
            return NotImplemented
        return flag_with(type(self), function(self.value, other.value if type(other) is type(self) else other))

    return apply


@stands_for(enum.Flag)
class Flag:
    value: Any

    __or__, __and__, __xor__ = __ror__, __rand__, __rxor__ = [
        *map(_bitwise, [operator.or_, operator.and_, operator.xor])
    ]

    def __invert__(self) -> Any:
        return flag_with(type(self), _all_bits(type(self)) ^ self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __contains__(self, other: Any) -> Any:
        if type(other) is not type(self):
            raise TypeError
        return other.value & self.value == other.value

    def __iter__(self) -> Any:
        return (member for member in type(self) if member in self)  # type: ignore[attr-defined]

    def __len__(self) -> Any:
        return self.value.bit_count()
