"""Keeps the results of compiling on disk, so that a later process need not import or run the compiler.

An entry's key describes the roots of a compilation: the program's class, its types and its reductions. The entry lists
all that the compiler went on to read, with a fingerprint of each value. It is used only if each of those reads gives
the same fingerprint again.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import io
import pickle
import sys
import threading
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

lock = threading.RLock()
"""Held for a whole compilation, since compiling changes the interpreter's recursion limit and garbage collector."""


def load(roots: tuple[Any, ...], program: Any) -> tuple[Any, list[Read]] | None:
    """Returns what was stored for these roots, and its reads, or None if there is nothing that still holds."""
    with contextlib.suppress(Exception):  # a fetch may raise anything, once what it reads has changed
        prints = Fingerprints(program)
        if entry := code_cache.read(_key(prints, roots)):
            (stored_reads, result), reads = pickle.loads(entry), []
            for stored, has_kind, is_field, expected in stored_reads:
                value = (fetch := _unpickled(prints, stored))(program)
                reads.append(Read(fetch, None, exact.of_all([value]), is_field) if has_kind else Read(fetch, value))
                if _fingerprint(prints, reads[-1]) != expected:
                    return None
            order, result = _unpickled(prints, result)
            return result, [read for _, read in sorted(zip(order, reads, strict=True))]
    return None


def store(roots: tuple[Any, ...], program: Any, result: Any, reads: Sequence[Read]) -> None:
    """Stores a result, unless it or a read refers to something that a later process could not identify."""
    with contextlib.suppress(Exception):  # each class raises its own kind of error when it cannot be pickled
        prints = Fingerprints(program)
        key, stored = _key(prints, roots), dict[int, Any]()
        # A fetch can refer only to objects that earlier reads have described. So it may have to wait for its turn.
        while (before := len(stored)) < len(reads):
            for at, read in enumerate(reads):
                if at not in stored:
                    with contextlib.suppress(_NotDescribed):
                        fetch = _pickled(prints, read.fetch)
                        stored[at] = fetch, read.kind is not None, read.is_field, _fingerprint(prints, read)
            if len(stored) == before:
                return
        code_cache.write(key, pickle.dumps((list(stored.values()), _pickled(prints, (list(stored), result)))))


def _key(prints: Fingerprints, roots: tuple[Any, ...]) -> str:
    return hashlib.sha256(f"{installation()} {processor()} {prints.of(roots)}".encode()).hexdigest()


def _fingerprint(prints: Fingerprints, read: Read) -> bytes:
    # The contents of a class's container are not compiled in. If the code reads them, another read gives their type.
    value = type(read.value) if type(read.value) in (list, dict, set, np.ndarray) else read.value
    return hashlib.sha256((canonical(read.kind, prints.of) if read.kind else prints.of(value)).encode()).digest()


class _NotDescribed(Exception):
    """A value refers to code of the user's that has no fingerprint."""


def _pickled(prints: Fingerprints, value: Any) -> bytes:
    """Pickles a value. It refers to the objects that were described by number, and to the libraries' code by name."""

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> int | str | None:
            if id(part) in prints.numbers:
                return prints.numbers[id(part)]
            if isinstance(part, ModuleType) and sys.modules.get(part.__name__) is part:
                return part.__name__
            if pickling.is_code(part) and not library_name(part):
                raise _NotDescribed(part)
            return None

    Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _unpickled(prints: Fingerprints, data: bytes) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: int | str) -> Any:
            return prints.objects[name] if isinstance(name, int) else importlib.import_module(name)

    return Unpickler(io.BytesIO(data)).load()
