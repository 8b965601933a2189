"""Compiles a program to object code, or says why it cannot."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any
from unittest.mock import patch

import llvmlite.binding as llvm
from numba.core import errors, inline_closurecall
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from pregel_dataflow.errors import ProgramError
from pregel_dataflow.kernel.blame import is_users_file
from pregel_dataflow.kernel.compiler.findings import MARKER, Findings, current
from pregel_dataflow.kernel.compiler.memory import WORDS
from pregel_dataflow.kernel.compiler.operations import entry_point
from pregel_dataflow.kernel.compiler.translate import definition_of
from pregel_dataflow.kernel.native.machine_code import target_machine
from pregel_dataflow.kernel.native.plan import Obstacle, Plan
from pregel_dataflow.kernel.native.words import is_native

_PREAMBLE = "Failed in nopython|Resolution failure"


def register_runtime() -> None:
    """Let loaded code call Numba's helpers, which allocate lists and arrays."""
    cpu_target.target_context.refresh()
    rtsys.initialize(cpu_target.target_context)


def build(plan: Plan) -> tuple[str, list[str], list[str], bytes]:
    """The entry's symbol, the imported symbols, the members that the program uses, and the object code."""
    spec = plan.spec
    findings = Findings(place=definition_of(plan.functions[0]) if plan.functions else "compute")
    for role, kind in (("values", spec.value), ("messages", spec.message)):
        if not is_native(kind):
            raise Obstacle(f"{findings.place}: {role} of {kind} do not compile")
    token = current.set(findings)
    try:
        # Numba's shortcut for np.array([...]) knows only its own iterables.
        with warnings.catch_warnings(), patch.object(inline_closurecall, "enable_inline_arraycall", False):
            warnings.simplefilter("ignore", errors.NumbaWarning)
            warnings.simplefilter("error", errors.NumbaTypeSafetyWarning)
            warnings.filterwarnings("ignore", "(?s).* to undefined")  # a dict whose type is yet to be inferred
            entry = entry_point(plan)
            entry.compile((WORDS,))
    except Obstacle:
        raise
    except Exception as error:
        raise Obstacle(_explain(error, findings)) from error
    finally:
        current.reset(token)
    (compiled,) = entry.overloads.values()
    symbol = compiled.fndesc.llvm_func_name
    module = _only(symbol, llvm.parse_assembly(compiled.library.optimized()))
    imports = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    _check(imports, [variable.name for variable in module.global_variables], findings)
    return symbol, imports, sorted(findings.uses), target_machine().emit_object(module)


def _only(symbol: str, module: Any) -> Any:
    """Drop all that the entry does not reach."""
    for part in (*module.functions, *module.global_variables):
        if not part.is_declaration and part.name != symbol:
            part.linkage = "internal"
    module.get_function(symbol).linkage = "external"
    builder = llvm.create_pass_builder(target_machine(), llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return module


def _check(imports: list[str], variables: list[str], findings: Findings) -> None:
    mismatches = [findings.mismatches[int(name.removeprefix(MARKER))] for name in imports if name.startswith(MARKER)]
    for mismatch in mismatches:
        maybe_an_int = findings.mixes_numbers and mismatch.text.endswith(("got float", "got int"))
        if mismatch.certain and not maybe_an_int:
            raise ProgramError(mismatch.text)
    if mismatches:
        raise Obstacle(f"{mismatches[0].text} (in compiled code, a variable has one type throughout)")
    if any(name.startswith(".numba.unresolved") for name in variables):
        raise Obstacle(f"{findings.place}: recursion does not compile, since it could overflow the stack")
    if any(name.startswith("numba.dynamic.globals") for name in variables):
        raise Obstacle(f"{findings.place}: a large global array does not compile; make it a field of the program")


def _explain(error: Exception, findings: Findings) -> str:
    """Numba's report is long, and nests from the outside in. Its first user's line is the innermost."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = re.findall(r"During: .* at (.+) \((\d+)\)", text) + re.findall(r'File "(.+)", line (\d+)', text)
    place = next((f"{_absolute(file)}, line {line}" for file, line in places if is_users_file(file)), findings.place)
    lines = [line.strip(" -") for line in text.splitlines() if line.strip(" -") and not re.search(_PREAMBLE, line)]
    ours = [line for line in lines if re.search(r"not compile|compiled code|that compiles|its own way", line)]
    calls = [line.removeprefix(">>> ") for line in lines if line.startswith(">>> ")]
    if not ours and lines and lines[0].startswith("No implementation") and calls:
        return f"{place}: {_tidy(calls[0])} does not compile"
    return f"{place}: {_tidy((ours or lines or ['this line does not compile'])[0])}"


def _absolute(file: str) -> str:
    return os.path.abspath(file) if file.startswith("..") else file


def _tidy(reason: str) -> str:
    reason = re.sub(
        r"Cannot determine Numba type of <class '(?:[\w.]+\.)?(\w+)'>", r"a global \1 does not compile", reason
    )
    reason = re.sub(r"Cannot infer the type.*list\(undefined\).*", "nothing tells what an empty list holds", reason)
    reason = re.sub(r"Untyped global name '(\w+)': a global (type|builtin\w*) does", r"\1 does", reason)
    reason = re.sub(r" of type Module\(<module '([\w.]+)'.*", r" of \1 in compiled code", reason)
    reason = re.sub(r"^TypingError: |#\d+|<iv=[^>]*>|, defined at .*", "", reason)
    return re.sub(r"\b(int|float)64\b", r"\1", reason)
