"""Turns LLVM IR into object code, keeps that in memory and on disk, and loads it into this process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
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

Entry = Callable[[int], int]
"""Takes the address of a frame. Returns whether it did its work."""

VECTORIZE = "; vectorize\n"
"""Before the IR of a program whose loops over vectors are worth the time that this takes."""
_EFFORT = 2
_lock = threading.RLock()
_loaded: dict[str, tuple[Entry, Entry, Any]] = {}


@dataclass(frozen=True)
class MachineCode:
    key: str
    processor: str
    image: bytes
    packed_ir: bytes
    """For a worker with another kind of processor."""


@functools.cache
def processor() -> str:
    features = llvm.get_host_cpu_features().flatten()
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {features} {version('llvmlite')}"


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=_EFFORT, codemodel="jitdefault", jit=True
    )


def machine_code(ir: str) -> MachineCode:
    """Compile, unless an earlier process has. The key is the IR itself, so a stale entry cannot be found."""
    key = hashlib.sha256(f"{ir} {processor()} {_EFFORT}".encode()).hexdigest()
    return MachineCode(key, processor(), _read(key) or _compile(ir, key), zlib.compress(ir.encode(), 1))


def load(code: MachineCode) -> tuple[Entry, Entry]:
    """The functions that build the constants, and that do the work."""
    with _lock:
        if code.key not in _loaded:
            own = code if code.processor == processor() else machine_code(zlib.decompress(code.packed_ir).decode())
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(own.image))
            engine.finalize_object()
            # If one function is missing, LLVM says nothing, and leaves null for all.
            if not ctypes.CFUNCTYPE(ctypes.c_int64)(engine.get_function_address("linked"))():
                raise RuntimeError("the machine code calls a function that this process lacks")
            # Unlike CFUNCTYPE, this raises what Python raised within the call, such as KeyboardInterrupt.
            signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
            _loaded[code.key] = (
                signature(engine.get_function_address("setup")),
                signature(engine.get_function_address("run")),
                engine,
            )
        return _loaded[code.key][:2]


def _compile(ir: str, key: str) -> bytes:
    machine, module = _target_machine(), llvm.parse_assembly(ir)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=_EFFORT)
    options.loop_unrolling = options.slp_vectorization = False  # they only cost time here
    options.loop_vectorization = ir.startswith(VECTORIZE)
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    image: bytes = machine.emit_object(module)
    # The cache only saves time, and the home directory may not be writable.
    with contextlib.suppress(OSError):
        _cache().mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=_cache(), delete=False) as file:
            file.write(zlib.compress(image))
        os.replace(file.name, _cache() / key)
    return image


def _read(key: str) -> bytes | None:
    try:
        return zlib.decompress((_cache() / key).read_bytes())
    except (OSError, zlib.error):
        return None


def _cache() -> Path:
    return Path(os.environ.get("PREGEL_CACHE_DIR") or platformdirs.user_cache_dir("pregel-dataflow"))
