"""Keeps the results of compiling on disk, so that a later process need not import or run the compiler.

An entry's key describes the roots of a compilation: the program's class, its types and its reductions. The entry lists
all that the compiler went on to read, with a fingerprint of each value. It is used only if each of those reads gives
the same fingerprint again.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import pickle
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from pregel_dataflow.compiler import code_cache
from pregel_dataflow.compiler.fingerprints import Fingerprints, installation, library_name
from pregel_dataflow.compiler.machine_code import processor
from pregel_dataflow.compiler.reads import Read
from pregel_dataflow.model import exact, pickling
from pregel_dataflow.model.canonical import canonical


def load(roots: tuple[Any, ...], program: Any) -> tuple[Any, list[Read]] | None:
    """Returns what was stored for these roots, and its reads, or None if there is nothing that still holds."""
    with contextlib.suppress(Exception):  # a fetch may raise anything, once what it reads has changed
        prints = Fingerprints(program)
        if entry := code_cache.read(_key(prints, roots)):
            unpickler, reads = _Unpickler(io.BytesIO(entry)), []
            unpickler.prints = prints
            for _ in range(unpickler.load()):
                fetch, has_kind, is_field, expected = unpickler.load()
                value = fetch(program)
                reads.append(Read(fetch, None, exact.of_all([value]), is_field) if has_kind else Read(fetch, value))
                if _fingerprint(prints, reads[-1]) != expected:
                    return None
            return unpickler.load(), reads
    return None


def store(roots: tuple[Any, ...], program: Any, result: Any, reads: Sequence[Read]) -> None:
    """Stores a result, unless it or a read refers to something that a later process could not identify."""
    with contextlib.suppress(Exception):  # each class raises its own kind of error when it cannot be pickled
        prints, entry = Fingerprints(program), io.BytesIO()
        key, pickler = _key(prints, roots), _Pickler(entry)
        pickler.prints = prints
        pickler.dump(len(reads))
        for read in reads:
            # A fetch may refer only to objects that are numbered before it runs.
            pickler.known = len(prints.objects)
            pickler.dump((read.fetch, read.kind is not None, read.is_field, _fingerprint(prints, read)))
        pickler.known = len(prints.objects)
        pickler.dump(result)
        code_cache.write(key, entry.getvalue())


def _key(prints: Fingerprints, roots: tuple[Any, ...]) -> str:
    return hashlib.sha256(f"{installation()} {processor()} {prints.of(roots)}".encode()).hexdigest()


def _fingerprint(prints: Fingerprints, read: Read) -> bytes:
    # The contents of a class's container are not compiled in. If the code reads them, another read gives their type.
    value = type(read.value) if type(read.value) in (list, dict, set, np.ndarray) else read.value
    return hashlib.sha256((canonical(read.kind, prints.of) if read.kind else prints.of(value)).encode()).digest()


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """Refers to the objects that were described by their numbers, and to the libraries' code by name."""

    prints: Fingerprints
    known = 0

    def persistent_id(self, value: Any) -> int | None:
        if (number := self.prints.numbers.get(id(value), self.known)) < self.known:
            return number
        is_imported = isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value
        if pickling.is_code(value) and not (is_imported or library_name(value)):
            raise pickle.PicklingError(f"{value} was not described")
        return None


class _Unpickler(pickle.Unpickler):
    prints: Fingerprints

    def persistent_load(self, number: int) -> Any:
        return self.prints.objects[number]
