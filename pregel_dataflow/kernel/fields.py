"""Watches a program's fields, which all vertices of a process share and so must not change."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pregel_dataflow.kernel.executor import Work, is_due
from pregel_dataflow.model import code, exact, objects
from pregel_dataflow.model.spec import Spec, parameters_of


def _fields(program: Any) -> dict[str, Any]:
    classes = [cls for cls in reversed(type(program).__mro__) if not cls.__module__.startswith("pregel_dataflow.model")]
    shared = {name: x for cls in classes for name, x in vars(cls).items() if not name.startswith(("_abc", "__"))}
    cached = {name for name, value in shared.items() if isinstance(value, functools.cached_property)}
    containers = {name: value for name, value in shared.items() if exact.parts_of(value) is not None}
    return {name: value for name, value in (containers | parameters_of(program)).items() if name not in cached}


def objects_in(spec: Spec) -> dict[int, Any]:
    """The containers in the fields, and in the globals that the program's methods read, by their ids."""
    program, functions = spec.program, code.reachable(spec.program, spec.methods())
    pending = [*_fields(program).values(), *(x for function in functions for x in code.values_read(function).values())]
    found: dict[int, Any] = {}
    while pending:
        value = pending.pop()
        if type(value) not in exact.SCALARS and id(value) not in found and (parts := exact.parts_of(value)) is not None:
            found[id(value)] = value
            pending += parts
    return found


def _picture(value: Any) -> Any:
    try:
        return objects.dumps(value)
    except Exception:  # what cannot be pickled was not there when the run began
        return id(value)


@contextmanager
def watched(program: Any, work: Work) -> Iterator[None]:
    """Notes a field that changes. Looking inside one takes time, so that is done ever more seldom."""
    look = _picture if is_due(work.stage.superstep) else id
    before = _fields(program)
    pictures = {name: look(value) for name, value in before.items()}
    yield
    for name, value in _fields(program).items():
        if name not in before or look(value) != pictures[name]:
            work.notes.changed_field = name
