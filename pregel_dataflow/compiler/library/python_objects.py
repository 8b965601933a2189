"""Makes Python's objects from values, and values from Python's objects, with CPython's own API.

An object is known by its address. Each new one is owned by the list at TEMPORARIES, which is emptied when no call is
open, so nothing leaks if machine code gives up. A result that stays in Python is owned by the list at HANDLES until
the next row. The list at REMEMBERED owns the last result of each place that calls Python.

The functions here are compiled as slow paths, since their time goes into CPython.
"""

from __future__ import annotations

import collections
import datetime
import decimal
import enum
import fractions
import uuid
from typing import Any

import numpy as np

from pregel_dataflow.compiler import frame as f
from pregel_dataflow.compiler import host
from pregel_dataflow.compiler.frame import LONG_TEXT
from pregel_dataflow.compiler.library.arrays import Array, Lent, new_array
from pregel_dataflow.compiler.library.columns import View
from pregel_dataflow.compiler.library.interpreter_lock import hold_lock, tick
from pregel_dataflow.compiler.library.iterators import Once
from pregel_dataflow.compiler.library.machine import (
    bits_as,
    c_call,
    copy_bytes,
    give_up,
    is_shared,
    peek,
    poke,
    refuse,
    set_word,
    stack_words,
    word,
)
from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.python_calls import Handle, address_of
from pregel_dataflow.compiler.library.reflection import (
    as_plain_tuple,
    each,
    fields_of,
    is_constant,
    is_fixed,
    is_object,
)
from pregel_dataflow.compiler.library.sequences import List, Tuple
from pregel_dataflow.compiler.library.shapes import dense
from pregel_dataflow.compiler.library.text import conversion_of, mark_conversion, new_text
from pregel_dataflow.compiler.objects import Generator, Wide
from pregel_dataflow.compiler.registry import PURE, by_type, folded, hook, seldom, takes_wide
from pregel_dataflow.model import exact
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.containers import DictOf, ListOf
from pregel_dataflow.model.types import INT, Nullable

PURE.add(host.cell_of)
_FAILED = "a call through Python raised, or gave a result of an unexpected type or size"
_VIEWS: Any = type({}.keys()), type({}.values()), type({}.items())
_LEAST_COPIED_ONCE = 64
"""A container in a field or a global is converted only once if it has this many items."""
_MOST_COPIES = 64
_LEAST_DECODED_ONCE = 512
_READ_ONLY = 0x100  # PyBUF_READ
_NEW_TUPLE = tuple.__new__


@hook
@by_type
@takes_wide
def for_python(value: Any) -> Any:
    """Returns the value in a form that can be converted: a view or a generator becomes a list."""
    return list(value) if isinstance(value, (View, Generator, Once)) else value  # type: ignore[arg-type]


@hook
@seldom
def open_call() -> None:
    hold_lock()
    set_word(f.PYTHON_CALLS, plus(word(f.PYTHON_CALLS), 1))
    set_word(f.OPEN_CALLS, plus(word(f.OPEN_CALLS), 1))


@hook
@seldom
def close_call() -> None:
    set_word(f.OPEN_CALLS, plus(word(f.OPEN_CALLS), -1))
    if not word(f.OPEN_CALLS):
        _empty(word(f.TEMPORARIES))
        tick(1)


def _empty(items: int) -> None:
    c_call("PyList_SetSlice", None, items, 0, 2**62, 0)


@seldom
def _owned(address: int) -> Any:
    """Hands a new reference to TEMPORARIES. An address of 0 means that Python has raised."""
    if not address or c_call("PyList_Append", "i32", word(f.TEMPORARIES), address):
        give_up(_FAILED)
    c_call("Py_DecRef", None, address)
    return address


def _new(function: str, *arguments: Any) -> Any:
    return _owned(c_call(function, int, *arguments))


def _vectorcall(function: int, addresses: Any, keywords: int, names: int) -> Any:
    vector = stack_words(len(addresses))
    each(lambda at, address: poke(vector, at, address), _positions(len(addresses)), addresses)
    return c_call("PyObject_Vectorcall", int, function, vector, len(addresses) - keywords, names)


@folded
def _positions(count: int) -> Any:
    return tuple(range(count))


@hook
@seldom
def call_python(function: int, arguments: Any, keywords: int, names: int) -> Any:
    """Returns a new reference to the result, or 0 if the function has raised. The last arguments have the `names`."""
    return _vectorcall(function, each(_object, arguments), keywords, names)


@hook
def is_caught(result: int, classes: int) -> Any:
    """Whether the call has raised an error of these classes. If so, the error is cleared and the call is closed."""
    if result or not c_call("PyErr_ExceptionMatches", "i32", classes):
        return False
    c_call("PyErr_Clear", None)
    close_call()
    return True


@hook
def owned_result(result: int) -> Any:
    return _owned(result)


@hook
@seldom
def remember(place: int, address: int) -> None:
    c_call("Py_IncRef", None, address)
    c_call("PyList_SetItem", None, word(f.REMEMBERED), place, address)


@hook
def remembered(place: int) -> Any:
    return c_call("PyList_GetItem", int, word(f.REMEMBERED), place)


def _made(function: Any, *arguments: Any) -> Any:
    return _owned(_vectorcall(address_of(function), each(_object, arguments), 0, 0))


def _at(address: int) -> Any:
    """Returns an object that is already made, as an argument for `_made`."""
    return Handle(address, object)


# From values to objects


@by_type
def _object(value: Any) -> Any:
    if is_constant(value):
        return address_of(value)
    return value.address if isinstance(value, Handle) else _converted(value)


@seldom
def _converted(value: Any) -> Any:
    if isinstance(value, enum.Flag):
        return _made(type(value), value.value)
    if isinstance(value, enum.Enum):
        return c_call("PyTuple_GetItem", int, address_of(_members(type(value))), exact.position_of(value))
    if isinstance(value, (int, float, np.generic)):
        return _of_number(value)
    if isinstance(value, complex):
        return _new("PyComplex_FromDoubles", value.real, value.imag)
    if isinstance(value, (str, bytes)):
        return _of_text(value)
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return _of_time(value)
    if isinstance(value, fractions.Fraction):
        return _made(fractions.Fraction, value.numerator, value.denominator)
    if isinstance(value, decimal.Decimal):
        return _of_decimal(value)
    if isinstance(value, uuid.UUID):
        return _made(exact.uuid_of, *exact.halves_of(value))
    if isinstance(value, (range, slice)):
        return _made(type(value), value.start, value.stop, value.step)
    if isinstance(value, _VIEWS):
        return _new("PyObject_CallNoArgs", _attribute(_object(value.owner), _method_for(type(value))))
    if is_fixed(value):
        return _of_parts(value)
    if isinstance(value, Lent) and value.scalar is np.float64 and value.strides == dense(value.shape)[1]:
        return _lent(value)
    if isinstance(value, Array):
        return _copied_once(value, (value.address, value.shape, value.strides), value.shared, value.size)
    if isinstance(value, (list, tuple, set, frozenset, dict, collections.deque)):
        owner = value.items if isinstance(value, Tuple) else value
        return _copied_once(value, (bits_as(int, owner), len(value)), is_shared(owner), len(value))
    if not is_object(value) or not _is_plain(type(value)):
        refuse("a call through Python does not compile for {}", value)
    names = fields_of(value, None)
    return _made(host.plain_object, type(value), names, each(lambda name: getattr(value, name), names))


@folded
def _method_for(view: type) -> str:
    return view.__name__.removeprefix("dict_")


@folded
def _members(cls: Any) -> Any:
    return tuple(cls)


@folded
def _is_plain(cls: Any) -> bool:
    return exact.is_plain_class(cls)


def _of_number(value: Any) -> Any:
    if isinstance(value, Wide):
        return _made(host.wide, value.low, value.middle, value.high)
    if isinstance(value, np.uint64):
        return _made(exact.as_unsigned, exact.as_signed(value))
    if isinstance(value, np.generic):
        return _made(type(value), value.item())
    if isinstance(value, bool):
        return address_of(True) if value else address_of(False)
    return _new("PyFloat_FromDouble" if isinstance(value, float) else "PyLong_FromLongLong", value)


def _of_text(value: Any) -> Any:
    if type(value) is bytes:
        return _new("PyBytes_FromStringAndSize", value.address, value.size)  # type: ignore[attr-defined]
    errors: Any = b"surrogatepass"
    # A loop may pass one long text again and again, as it does to `pattern.match(text, position)`.
    is_long = value.size > _LEAST_DECODED_ONCE
    if is_long and conversion_of(value) == word(f.REMEMBERED):
        c_call("Py_IncRef", None, made := remembered(LONG_TEXT))
        return _owned(made)
    made = _new("PyUnicode_DecodeUTF8", value.address, value.size, errors.address)
    if is_long:
        remember(LONG_TEXT, made)
        mark_conversion(word(f.REMEMBERED))
    return made


def _of_decimal(value: Any) -> Any:
    return _made(decimal.Decimal, f"{'-' if value.negative else ''}{value.digits}E{value.exponent}")


def _of_time(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return _made(datetime.timedelta, value.days, value.seconds, value.microseconds)
    if isinstance(value, datetime.time):
        return _made(datetime.time, value.hour, value.minute, value.second, value.microsecond)
    if isinstance(value, datetime.datetime):
        clock = value.hour, value.minute, value.second, value.microsecond, value.tzinfo
        return _made(datetime.datetime, value.year, value.month, value.day, *clock)
    return _made(datetime.date, value.year, value.month, value.day)


def _of_parts(value: Any) -> Any:
    if type(value) is host.WeekDate:
        return _made(host.week_date, *value)
    parts = each(_object, as_plain_tuple(value))
    made = _new("PyTuple_New", len(parts))
    for at, part in enumerate(parts):
        c_call("Py_IncRef", None, part)
        c_call("PyTuple_SetItem", None, made, at, part)
    return made if type(value) is tuple else _made(_NEW_TUPLE, type(value), _at(made))


def _copied_once(value: Any, place: Any, shared: Any, size: int) -> Any:
    """Converts a container. One in a field or a global never changes, so its copy is kept in the dict at COPIES."""
    key, copies = _object(place) if shared and size >= _LEAST_COPIED_ONCE else 0, word(f.COPIES)
    if key and (made := c_call("PyDict_GetItem", int, copies, key)):
        c_call("Py_IncRef", None, made)
        return _owned(made)
    made = _of_array(value) if isinstance(value, Array) else _of_container(value)
    if key:
        if c_call("PyDict_Size", int, copies) >= _MOST_COPIES:
            c_call("PyDict_Clear", None, copies)
        c_call("PyDict_SetItem", None, copies, key, made)
    return made


def _lent(array: Any) -> Any:
    data = _new("PyMemoryView_FromMemory", array.address, 8 * array.size, _READ_ONLY)
    return _made(np.ndarray, array.shape, array.scalar, _at(data))


def _of_array(value: Any) -> Any:
    size, strides = dense(value.shape)
    cells = value if value.strides == strides else value.copy()
    data = _new("PyBytes_FromStringAndSize", cells.address, size)  # so the array is read-only
    made = _made(np.ndarray, value.shape, host.cell_of(value.scalar), _at(data))
    return made if host.cell_of(value.scalar).type is value.scalar else _made(host.narrowed, _at(made), value.scalar)


def _of_container(value: Any) -> Any:
    items, is_set = _new("PyList_New", 0), isinstance(value, (set, frozenset))
    for item in value._in_any_order() if is_set else value.items() if isinstance(value, dict) else value:
        if c_call("PyList_Append", "i32", items, _object(item)):
            give_up(_FAILED)
    if is_set and value.marks:  # a set without a table has the order of one that is built from its items
        return _made(host.ordered_set, type(value), _at(items))
    if isinstance(value, collections.deque):
        return _made(collections.deque, _at(items), value.maxlen)
    if isinstance(value, collections.defaultdict):
        return _made(collections.defaultdict, value.default_factory, _at(items))
    if isinstance(value, collections.Counter):
        return _made(collections.Counter, _at(_made(dict, _at(items))))
    return items if isinstance(value, list) else _made(type(value), _at(items))


# From objects to values


@hook
def value_of_result(kind: Any, result: int) -> Any:
    value = _value(kind, result)
    close_call()
    return value


def _value(kind: Any, address: int) -> Any:
    """Returns the value of an object, and gives up unless the object has exactly this value type."""
    if isinstance(kind, host.Json):
        return _json(kind, address)
    if isinstance(kind, Nullable):
        return None if address == address_of(None) else _value(kind.inner, address)
    for member in kind.members if isinstance(kind, exact.OneOf) else (kind,):
        if _has_type(member, address):
            return _read(member, address) if member.flat else _read_new(member, address)
    give_up(_FAILED)


@seldom
def _json(kind: Any, address: int) -> Any:
    """Reads one level of a JSON document. It is compiled once for each level, and not for each path to it."""
    return _value(kind.form, address)


def _attribute(address: int, name: str) -> Any:
    return _new("PyObject_GetAttr", address, address_of(name))


def _has_type(kind: Any, address: int) -> Any:
    cls = c_call("PyObject_Type", int, address)
    c_call("Py_DecRef", None, cls)
    if cls != address_of(kind.python):
        return False
    if isinstance(kind, exact.ArrayOf):
        scalar = _attribute(_attribute(address, "dtype"), "type")
        return scalar == address_of(kind.scalar) and _int(_attribute(address, "ndim")) == kind.ndim
    if kind.python is datetime.datetime or kind.python is datetime.time:
        zone = address_of(datetime.UTC if kind.python is datetime.datetime and kind.aware else None)
        return _attribute(address, "tzinfo") == zone and not _int(_attribute(address, "fold"))
    return not isinstance(kind, Record) or c_call("PyTuple_Size", int, address) == len(kind.fields)


@seldom
def _int(address: int) -> Any:
    number = c_call("PyLong_AsLongLong", int, address)
    if number == -1 and c_call("PyErr_Occurred", int):
        give_up("an int passes 64 bits")
    return number


def _ints(address: int, *names: str) -> Any:
    return each(lambda name: _int(_attribute(address, name)), names)


@seldom
def _read(kind: Any, address: int) -> Any:
    cls = kind.python
    if isinstance(kind, host.Held):
        return _int_or_handle(address) if cls is int else _handle(address, cls)
    if issubclass(cls, enum.Flag):
        return exact.member_at(cls, _int(_attribute(address, "value")))
    if issubclass(cls, enum.Enum):
        return exact.member_at(cls, c_call("PySequence_Index", int, address_of(_members(cls)), address))
    if cls is bool or cls is np.bool_:
        return bits_as(cls, c_call("PyObject_IsTrue", "i32", address))
    if issubclass(cls, (float, np.floating)):
        return bits_as(cls, c_call("PyFloat_AsDouble", float, address))
    if issubclass(cls, (int, np.integer)):
        return bits_as(cls, _int(_made(exact.as_signed, _at(address)) if cls is np.uint64 else address))
    if cls is complex:
        return complex(*each(lambda part: c_call(f"PyComplex_{part}AsDouble", float, address), ("Real", "Imag")))
    if cls is str:
        return _text(address)
    if cls is bytes:
        return _copy(c_call("PyBytes_AsString", int, address), c_call("PyBytes_Size", int, address)).encode()
    if cls is decimal.Decimal:
        return decimal.Decimal(_text(_new("PyObject_Str", address)))
    if cls is fractions.Fraction:
        return cls(*each(lambda name: _value(INT, _attribute(address, name)), ("numerator", "denominator")))
    if cls is datetime.time:
        return cls(*_ints(address, "hour", "minute", "second", "microsecond"))
    if cls is datetime.timedelta:
        return datetime.timedelta(*_ints(address, "days", "seconds", "microseconds"))
    if cls is datetime.date:
        return datetime.date(*_ints(address, "year", "month", "day"))
    if cls is datetime.datetime:
        parts = _ints(address, "year", "month", "day", "hour", "minute", "second", "microsecond")
        return datetime.datetime(*parts, datetime.UTC if kind.aware else None)  # type: ignore[arg-type, call-arg]
    return _read_new(kind, address)


def _read_new(kind: Any, address: int) -> Any:
    """Reads what may hold containers. It is inlined, so each call in the program has its own types of items."""
    if isinstance(kind, exact.ArrayOf):
        return _array(kind, address)
    if isinstance(kind, Record) and issubclass(kind.python, tuple):
        parts = each(lambda at, field: _value(field, _item(address, at)), _positions(len(kind.fields)), kind.fields)
        return parts if kind.python is tuple else tuple.__new__(kind.python, parts)
    if isinstance(kind, DictOf) and kind.python is dict:
        pairs = _items(_new("PyDict_Items", address))
        return {_value(kind.key, _item(pair, 0)): _value(kind.value, _item(pair, 1)) for pair in pairs}
    if not isinstance(kind, ListOf) or kind.is_set:
        refuse("the result of this call through Python does not compile")
    made = List(c_call("PySequence_Size", int, address))
    for item in _items(address):
        made.push(_value(kind.item, item))
    return made if kind.python is list else tuple(made)


def _item(parts: int, at: int) -> Any:
    return c_call("PyTuple_GetItem", int, parts, at)


def _items(sequence: int) -> Any:
    parts = _new("PySequence_Tuple", sequence)
    for at in indices(c_call("PyTuple_Size", int, parts)):
        yield _item(parts, at)


def _copy(address: int, size: int) -> Any:
    made = new_text(size)
    copy_bytes(made.address, address, size)
    return made


@seldom
def _text(address: int) -> Any:
    size = stack_words(1)
    if not (start := c_call("PyUnicode_AsUTF8AndSize", int, address, size)):
        give_up(_FAILED)
    return _copy(start, peek(size, 0))


@seldom
def _array(kind: Any, address: int) -> Any:
    if _attribute(_attribute(address, "flags"), "writeable") != address_of(True):
        give_up("a call through Python gives a view of its argument")  # a change through the view would be lost
    shape = _attribute(address, "shape")
    made = new_array(each(lambda at: _int(_item(shape, at)), _positions(kind.ndim)), kind.scalar)
    data = _made(np.ndarray.tobytes, _at(_made(np.asarray, _at(address), host.cell_of(kind.scalar))))
    copy_bytes(made.address, c_call("PyBytes_AsString", int, data), 8 * made.size)
    return made


def _handle(address: int, cls: Any) -> Any:
    if word(f.HANDLES_ROW) != word(f.ROW):
        set_word(f.HANDLES_ROW, word(f.ROW))
        _empty(word(f.HANDLES))
    if c_call("PyList_Append", "i32", word(f.HANDLES), address):
        give_up(_FAILED)
    return Handle(address, cls)


def _int_or_handle(address: int) -> Any:
    number = c_call("PyLong_AsLongLong", int, address)
    if number == -1 and c_call("PyErr_Occurred", int):
        c_call("PyErr_Clear", None)
        return _handle(address, int)
    return number
