"""Gets code to Spark's Python workers."""

from __future__ import annotations

import functools
import gc
import io
import linecache
import pickle
import re
import sys
import threading
import zipimport
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.conservation import BROKEN
from pregel_dataflow.model.code import PACKAGE_ROOT, is_users_module

MISSING_PACKAGE = "pregel-dataflow is not usable on the executors"
_REMEDY = "Install it there, ship an environment with --archives, or set PYSPARK_PYTHON to a Python that has it"
_lock = threading.Lock()


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """Cloudpickle drops the name of code's file, and a worker lacks the file. An error should show both."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            _, parts = self.dispatch_table[CodeType](value)
            return _code, (parts, value.co_filename, linecache.getlines(value.co_filename))
        return super().reducer_override(value)


def _code(parts: tuple[Any, ...], file: str, lines: list[str]) -> CodeType:
    if lines:
        linecache.cache[file] = (0, None, lines, file)  # without a time, it never expires
    return CodeType(*parts).replace(co_filename=file)


def with_users_code(value: Any) -> bytes:
    """Pickle, with the code from all modules that are not installed, since workers cannot import those."""
    with _lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [m for name, m in list(sys.modules.items()) if name not in registered and _is_loose(name, m)]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(stream := io.BytesIO()).dump(value)
            return stream.getvalue()
        except Exception as error:
            raise PregelError(f"the program uses something that cannot be pickled for the workers: {error}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _is_loose(name: str, module: Any) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not file or "-packages" in file or ".zip" in file or module.__name__ != name or not is_users_module(module):
        return False
    return name.partition(".")[0] not in ("pyspark", "py4j") and not Path(file).is_relative_to(PACKAGE_ROOT)


@functools.lru_cache(maxsize=4)
def unpickled(payload: bytes) -> Any:
    """Once for each worker, not once for each task."""
    return pickle.loads(payload)


def shipped(function: Callable[..., Iterator[Any]], *extra: Any) -> Callable[..., Iterator[Any]]:
    """`function(*extra, ...)` for a worker, which says so plainly if it lacks this package."""
    payload, problem, remedy = pickle.dumps(function), MISSING_PACKAGE, _REMEDY

    # Nested, so that it is pickled by value and needs no import to get here.
    def on_worker(*args: Any) -> Iterator[Any]:
        import pickle
        import sys

        try:
            from pregel_dataflow.backends.shipping import settle_worker

            task = pickle.loads(payload)
        except ImportError as error:
            raise ImportError(f"{problem}: {sys.executable} says: {error}. {remedy}") from None
        yield from task(*extra, *args)
        settle_worker()

    return on_worker


_settled_modules = 0


def settle_worker() -> None:
    """Between tasks, PySpark collects garbage and rereads zip files, at a cost that grows with each import."""
    global _settled_modules
    if len(sys.modules) != _settled_modules:
        _settled_modules = len(sys.modules)
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimport.zipimporter):
                del sys.path_importer_cache[path]
        gc.collect()
        gc.freeze()


def plain_error(error: BaseException) -> PregelError | None:
    """The cause of a failed job, if it is one that we can name in a line."""
    if not isinstance(error, PregelError) and (said := re.search(f"({MISSING_PACKAGE}|{BROKEN}):.*", str(error))):
        return PregelError(said[0])
    # These imports can fail in PySpark's own code, before `shipped` has a say.
    missing = r"ModuleNotFoundError: (No module named '(pregel_dataflow|numpy|pandas|pyarrow)')"
    if said := re.search(missing, str(error)):
        return PregelError(f"{MISSING_PACKAGE}: their Python says: {said[1]}. {_REMEDY}")
    return None
