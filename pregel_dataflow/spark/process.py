"""Tunes Spark's Python worker process, to spare tasks delays from TCP, malloc and garbage collection."""

from __future__ import annotations

import ctypes
import gc
import os
import socket
import sys
import time
import zipimport
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
"""The C library, or None except on Linux. The delays that this module avoids are those of Linux and glibc."""
_FIRST_DESCRIPTORS = range(3, 16)
"""The connection to the JVM is among these descriptors, since a worker opens it before all else."""
LARGE_BYTES = 1 << 25
"""glibc gives an array of this size back as soon as it is freed, so the system must clear new pages for the next."""
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_WORTH_TIDYING = 0.3

_settled_modules = 0
_keeps_memory = False


def serve(task: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Any]:
    started = time.monotonic()
    _acknowledge_input()
    yield from task(*arguments)
    _settle(time.monotonic() - started)


def _acknowledge_input() -> None:
    """Acknowledges the start of a task's input at once. Linux would take 40 ms, while the JVM holds back the end.

    TCP_QUICKACK lasts only until the worker next replies. It has no effect on a descriptor that is not a TCP socket.
    """
    if _LIBC and (option := getattr(socket, "TCP_QUICKACK", None)):
        for descriptor in _FIRST_DESCRIPTORS:
            _LIBC.setsockopt(descriptor, socket.IPPROTO_TCP, option, ctypes.byref(ctypes.c_int(1)), 4)


def executor_of(task: int) -> str | None:
    """Returns a name that all tasks on this executor share, or None if this process cannot work for the others.

    `spark.executor.pyspark.memory` limits each process to the share of one task. Containers on one host may have the
    same local directories, or the same process ids, but not both.
    """
    if sys.platform != "linux" or "SPARK_LOCAL_DIRS" not in os.environ:
        return None
    import resource

    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    return None if is_limited else f"{os.getppid()} {socket.gethostname()} {os.environ['SPARK_LOCAL_DIRS']}"


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse until the task ends."""
    global _keeps_memory
    if _keeps_memory := hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_MMAP_MAX, 0)
        _LIBC.mallopt(_TRIM_THRESHOLD, -1)


def _settle(seconds: float) -> None:
    """Tidies up after a task.

    It frees memory, and cuts the cost of the garbage collection and the rereading of zip files that PySpark does
    between tasks, which grows with each import.
    """
    global _settled_modules, _keeps_memory
    if _keeps_memory:  # restore the settings that glibc would reach by itself
        _keeps_memory = False
        for option, value in ((_MMAP_MAX, 65536), (_MMAP_THRESHOLD, LARGE_BYTES), (_TRIM_THRESHOLD, 2 * LARGE_BYTES)):
            _LIBC.mallopt(option, value)
    if seconds > _WORTH_TIDYING:  # or an idle worker would hold as much as its largest task needed
        pa.default_memory_pool().release_unused()
        getattr(_LIBC, "malloc_trim", int)(0)
    if len(sys.modules) != _settled_modules:
        _settled_modules = len(sys.modules)
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimport.zipimporter):
                del sys.path_importer_cache[path]
        gc.collect()
        gc.freeze()
