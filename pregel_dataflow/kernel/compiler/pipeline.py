"""Numba's pipeline, adjusted for the code of users and for our own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass

from pregel_dataflow.kernel.blame import is_users_file
from pregel_dataflow.kernel.compiler.findings import current
from pregel_dataflow.kernel.compiler.guards import GuardedLowering, StructLowering, place_of


@register_pass(mutates_CFG=False, analysis_only=False)
class SimplifyRaises(FunctionPass):
    """The interpreter makes the real exception, so the code that builds its message need not compile."""

    _name = "pregel_simplify_raises"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        if is_users_file(state.func_ir.loc.filename):
            current.get().place = place_of(state.func_ir.loc)
        for block in state.func_ir.blocks.values():
            if isinstance(block.terminator, ir.Raise):
                arguments = [x for x in block.body if isinstance(x, ir.Assign) and isinstance(x.value, ir.Arg)]
                block.body = [*arguments, ir.StaticRaise(ArithmeticError, (), block.terminator.loc)]
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class EmptyListsToTuples(FunctionPass):
    """Numba cannot type a `[]` that is handed on at once. An empty tuple fits wherever a list is declared."""

    _name = "pregel_empty_lists_to_tuples"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        statements = [statement for block in state.func_ir.blocks.values() for statement in block.body]
        returns = sum(isinstance(statement, ir.Return) for statement in statements)
        handing_on = ("call", "build_tuple", "cast") if returns == 1 else ("call", "build_tuple")
        for made in statements:
            if _operation(made) == "build_list" and not made.value.items and made.target.is_temp:
                uses = [x for x in statements if x is not made and made.target in x.list_vars()]
                if all(isinstance(use, ir.SetAttr) or _operation(use) in handing_on for use in uses):
                    made.value = ir.Expr.build_tuple([], made.loc)
        return True


def _operation(statement: Any) -> str | None:
    return statement.value.op if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class GuardLambdas(FunctionPass):
    _name = "pregel_guard_lambdas"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for statement in (statement for block in state.func_ir.blocks.values() for statement in block.body):
            value: Any = getattr(statement, "value", None)
            compiler_of = getattr(value.value, "_compiler", None) if isinstance(value, ir.Global) else None
            if compiler_of and compiler_of.pipeline_class is compiler.Compiler:  # a lambda that is passed on
                statement.value = ir.Global(value.name, guarded(value.value.py_func), value.loc)
        return True


class _Part(codegen.JITCodeLibrary):
    """Numba would optimise and assemble each small function on its own. Only the whole program needs that."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def optimized(self) -> str:
        super()._optimize_functions(self._final_module)
        super()._optimize_final_module()
        return str(self._final_module)


def _pipeline(name: str, lowering: type, checks: bool) -> type:
    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(typed_passes.NativeLowering):
        _name = f"pregel_{name}_lowering"
        lowering_class = lowering

        def run_pass(self, state: Any) -> bool:
            state.library = _Part(state.targetctx.codegen(), state.func_id.func_qualname)
            state.flags.no_compile = True
            super().run_pass(state)
            state.library.finalize()
            # Callers find the function by this key, which must be built in. Nothing calls it.
            state["cr"] = state["cr"]._replace(cfunc=object().__sizeof__)
            state.targetctx.insert_user_function(state["cr"].cfunc, state["cr"].fndesc, [state.library])
            return True

    class Pipeline(compiler.CompilerBase):
        def define_pipelines(self) -> list[Any]:
            manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            manager.passes = [(Lowering if p is typed_passes.NativeLowering else p, text) for p, text in manager.passes]
            if checks:
                manager.add_pass_after(SimplifyRaises, untyped_passes.FixupArgs)
                manager.add_pass_after(EmptyListsToTuples, SimplifyRaises)
                manager.add_pass_after(GuardLambdas, untyped_passes.MakeFunctionToJitFunction)
            manager.finalize()
            return [manager]

    return Pipeline


_COMMON = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
_AS_PYTHON = {"boundscheck": True, "error_model": "python"}  # left unset, they would be those of the caller
GUARDED = {**_COMMON, "pipeline_class": _pipeline("guarded", GuardedLowering, True), **_AS_PYTHON}
TRUSTED = {**_COMMON, "pipeline_class": _pipeline("trusted", StructLowering, False), "error_model": "numpy"}


def guarded(function: Callable[..., Any]) -> Any:
    return numba.njit(**GUARDED)(function)


def trusted(function: Callable[..., Any]) -> Any:
    """For our own code, whose indices and sums are known to be in range."""
    return numba.njit(**TRUSTED)(function)
