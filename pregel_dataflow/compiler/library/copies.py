"""The module `copy`, and the copies that the engine makes."""

from __future__ import annotations

import collections
import copy
from typing import Any

from pregel_dataflow.compiler.library.iterators import Cursor, Once
from pregel_dataflow.compiler.library.machine import bits_as, give_up, is_shared, refuse
from pregel_dataflow.compiler.library.reflection import (
    can_share,
    each,
    fields_of,
    has_method,
    is_fixed,
    is_object,
)
from pregel_dataflow.compiler.objects import Generator
from pregel_dataflow.compiler.registry import PURE, by_type, hook, replaces
from pregel_dataflow.model.sharing import is_changeable
from pregel_dataflow.model.types import Pickled

PURE.add(is_changeable)
_CONTAINERS = list, set, frozenset, collections.deque


def _copied(value: Any, of_part: Any) -> Any:
    if has_method(value, "__copy__") or has_method(value, "__deepcopy__"):
        refuse("copying {} does not compile, as it has its own way; call that", value)
    made: Any = object.__new__(type(value))

    def carry(name: str) -> None:
        if hasattr(value, name):
            object.__setattr__(made, name, of_part(getattr(value, name)))

    each(carry, fields_of(value, None))
    return made


def _require_no_iterator(value: Any) -> None:
    if isinstance(value, (Cursor, Generator, Once)):
        refuse("copying an iterator or a generator does not compile; make a list of it")


@replaces(copy.copy)
@by_type
def shallow_copy(value: Any) -> Any:
    _require_no_iterator(value)
    if isinstance(value, set):
        return set(list(value))  # noqa: C414 - Python copies through a list too, which decides the order
    if isinstance(value, (*_CONTAINERS, dict)) or has_method(value, "reshape"):
        return value.copy()
    return _copied(value, lambda part: part) if is_object(value) else value


@replaces(copy.deepcopy)
def deep_copy(value: Any) -> Any:
    return _deep_copy(value, set())


@by_type
def _deep_copy(value: Any, seen: Any) -> Any:
    _require_no_iterator(value)
    if is_object(value) and seen is not None:
        if bits_as(int, value) in seen:
            give_up("a value holds one changeable object in two places")
        seen.add(bits_as(int, value))
    if is_fixed(value):
        return tuple.__new__(type(value), each(lambda part: _deep_copy(part, seen), value))
    if isinstance(value, collections.deque):
        return collections.deque((_deep_copy(item, seen) for item in value), value.maxlen)
    if isinstance(value, (*_CONTAINERS, tuple)):
        return type(value)(_deep_copy(item, seen) for item in value)
    if isinstance(value, dict):
        made = value._empty()  # type: ignore[attr-defined]
        for key, item in value.items():
            made[key] = _deep_copy(item, seen)
        return made
    if has_method(value, "reshape"):
        return value.copy()
    return _copied(value, lambda part: _deep_copy(part, seen)) if is_object(value) else value


@replaces(Pickled.check)
def copy_of_any(kind: Any, value: Any) -> Any:
    require_tree(value)
    return _deep_copy(value, None)


@hook
def require_no_twins(a: Any, b: Any) -> None:
    """Gives up on `is` for two equal objects from fields or globals. They are copies, and may be one in Python."""
    if is_shared(a) and is_shared(b) and a is not b and a == b:
        give_up("`is` compares two equal objects from fields or globals")


@by_type
def require_tree(value: Any) -> None:
    """Gives up if the value holds one mutable object in two places. Only the interpreter can store that sharing."""
    if can_share(value):
        _visit(value, {})


@by_type
def _visit(value: Any, seen: Any) -> None:
    if is_changeable(type(value)) and (is_object(value) or (has_method(value, "reshape") and value.size)):
        count = len(seen)
        seen[bits_as(int, value) if is_object(value) else value.address] = True
        if len(seen) == count:
            give_up("a value holds one changeable object in two places")
    if not can_share(value):
        return
    if is_fixed(value):
        each(lambda part: _visit(part, seen), value)
    elif isinstance(value, (*_CONTAINERS, tuple, dict)):
        for item in value.items() if isinstance(value, dict) else value:
            _visit(item, seen)
    else:
        each(lambda name: hasattr(value, name) and _visit(getattr(value, name), seen), fields_of(value, None))
