"""Keeps object code in memory and on disk, and loads it into this process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import json
import os
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import platformdirs

from pregel_dataflow.kernel.native.plan import Plan
from pregel_dataflow.model.code import PACKAGE_ROOT

Entry = Callable[[int], int]
"""Takes the address of a frame. Returns zero, unless the code raised."""

_lock = threading.RLock()
_compiled: dict[str, MachineCode] = {}
_loaded: dict[str, tuple[Entry, Any]] = {}


@dataclass(frozen=True)
class MachineCode:
    key: str
    processor: str
    symbol: str
    imports: list[str]
    """The functions that it calls and does not hold."""
    uses: list[str]
    """The members of the vertex and its edges that the program may touch."""
    image: bytes


@functools.cache
def processor() -> str:
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=3, codemodel="jitdefault", jit=True
    )


def machine_code(plan: Plan) -> MachineCode:
    """Compile, unless this process or an earlier one has."""
    key = hashlib.sha256(f"{plan.digest()} {_toolchain()} {processor()}".encode()).hexdigest()
    with _lock:
        if key not in _compiled:
            _compiled[key] = _read(key) or _compile(plan, key)
        return _compiled[key]


def load(code: MachineCode) -> Entry:
    with _lock:
        if code.key not in _loaded:
            _loaded[code.key] = _link(code)
        return _loaded[code.key][0]


def _compile(plan: Plan, key: str) -> MachineCode:
    from pregel_dataflow.kernel.compiler.build import build

    code = MachineCode(key, processor(), *build(plan))
    header = json.dumps({name: value for name, value in vars(code).items() if name != "image"}).encode()
    # The cache only saves time, and the home directory may not be writable.
    with contextlib.suppress(OSError):
        _cache().mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=_cache(), delete=False) as file:
            file.write(zlib.compress(header + b"\n" + code.image))
        os.replace(file.name, _cache() / key)
    return code


def _read(key: str) -> MachineCode | None:
    try:
        header, _, image = zlib.decompress((_cache() / key).read_bytes()).partition(b"\n")
    except (OSError, zlib.error):
        return None
    return MachineCode(**json.loads(header), image=image)


def _cache() -> Path:
    return Path(os.environ.get("PREGEL_CACHE_DIR") or platformdirs.user_cache_dir("pregel-dataflow"))


@functools.cache
def _toolchain() -> str:
    sources = [path for part in ("model", "graph", "kernel") for path in sorted((PACKAGE_ROOT / part).rglob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {version('numba')} {version('numpy')} {sys.version}"


def _link(code: MachineCode) -> tuple[Entry, Any]:
    if any(not hasattr(ctypes.pythonapi, name) for name in code.imports):
        from pregel_dataflow.kernel.compiler.build import register_runtime

        register_runtime()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.image))
    engine.finalize_object()
    # Numba's convention: pointers for the result and for an exception, then the arguments.
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
    function = signature(engine.get_function_address(code.symbol))

    def entry(frame: int) -> int:
        return int(function(ctypes.byref(ctypes.c_int64()), ctypes.byref(ctypes.c_void_p()), frame))

    return entry, engine
