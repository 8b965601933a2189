"""Turns LLVM IR into object code, and loads that into this process."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import sys
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from pregel_dataflow.compiler import code_cache

Entry = Callable[[int], int]
"""An entry point of machine code. It takes the address of a frame, and returns whether it succeeded."""

VECTORIZE = "; vectorize\n"
"""A prefix for IR that turns on LLVM's loop vectorizer. Only programs with loops over vectors repay its time."""
_EFFORT = 2
_LONG = 3000
"""IR of more lines is optimized less. Its time goes into containers and texts, where the last level gains nothing."""
_OLDEST_LLVM = 15
"""The LLVM version of llvmlite 0.44."""
_lock = threading.RLock()
_loaded: dict[str, tuple[Entry, Entry, Any]] = {}


@dataclass(frozen=True)
class MachineCode:
    key: str
    processor: str
    image: bytes
    packed_ir: bytes
    """The compressed IR, which a worker with another kind of processor compiles again."""


class Unavailable(Exception):
    """This process cannot run machine code. The message says why."""


def why_unavailable() -> str | None:
    """Returns the reason why this process cannot run machine code, or None if it can."""
    if sys.platform == "win32":
        return "machine code is not supported on Windows"
    if llvm.llvm_version_info[0] < _OLDEST_LLVM:
        return f"machine code needs llvmlite 0.44 or later, and {llvmlite.__version__} is installed"
    try:
        llvm.check_jit_execution()
    except OSError:
        return "this system forbids executable memory, as SELinux or systemd's MemoryDenyWriteExecute may"
    return None


@functools.cache
def processor() -> str:
    features = llvm.get_host_cpu_features().flatten()
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {features} {llvmlite.__version__}"


@functools.cache
def _context() -> Any:
    """Returns an LLVM context with opaque pointers. The global one, Numba's, has typed pointers in llvmlite 0.44."""
    if llvm.llvm_version_info[0] == _OLDEST_LLVM:
        # The public way is an environment variable, which would switch Numba's context too.
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=_EFFORT, codemodel="jitdefault", jit=True
    )


def machine_code(ir: str) -> MachineCode:
    """Compiles the IR, unless the disk cache has the result. The key is a hash of the IR, so no entry is stale."""
    key = hashlib.sha256(f"{ir} {processor()} {_EFFORT}".encode()).hexdigest()
    if not (image := code_cache.read(key)):
        code_cache.write(key, image := _compile(ir))
    return MachineCode(key, processor(), image, zlib.compress(ir.encode(), 1))


def load(code: MachineCode) -> tuple[Entry, Entry]:
    """Returns the function that builds the constants, and the one that does the work. May raise `Unavailable`."""
    with _lock:
        if code.key not in _loaded:
            if reason := why_unavailable():  # a worker may forbid what the driver allows
                raise Unavailable(reason)
            own = code if code.processor == processor() else machine_code(zlib.decompress(code.packed_ir).decode())
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", _context()), _target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(own.image))
            engine.finalize_object()
            # If one symbol is unresolved, LLVM reports nothing and leaves all null. `linked` reveals that.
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


def sampler(code: MachineCode) -> Callable[[int, int], int]:
    """Returns the sampler of a profiled unit that is loaded. Calling it releases Python's lock."""
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    with _lock:
        return signature(_loaded[code.key][2].get_function_address("sample"))


def _compile(ir: str) -> bytes:
    machine, module = _target_machine(), llvm.parse_assembly(ir, _context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    vectorizes = ir.startswith(VECTORIZE)
    options = llvm.create_pipeline_tuning_options(speed_level=_EFFORT if ir.count("\n") < _LONG or vectorizes else 1)
    options.loop_unrolling = options.slp_vectorization = False  # these passes only add compile time here
    options.loop_vectorization = vectorizes
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    image: bytes = machine.emit_object(module)
    return image
