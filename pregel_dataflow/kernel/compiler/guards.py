"""Makes machine code either do what Python does or raise, where Numba alone would differ silently."""

from __future__ import annotations

import math
import operator
import re
from typing import Any

from numba.core import cgutils, ir, lowering, types

from pregel_dataflow.kernel.blame import is_users_file
from pregel_dataflow.kernel.compiler.findings import current, give_up_if
from pregel_dataflow.kernel.compiler.structs import Method, Sequence, Struct
from pregel_dataflow.kernel.compiler.text import WORD
from pregel_dataflow.kernel.compiler.values import is_shared, numba_type
from pregel_dataflow.kernel.native.plan import Obstacle
from pregel_dataflow.model.composites import ListOf
from pregel_dataflow.model.types import required

_CHECKED = {
    operator.add: "sadd_with_overflow",
    operator.iadd: "sadd_with_overflow",
    operator.sub: "ssub_with_overflow",
    operator.isub: "ssub_with_overflow",
    operator.mul: "smul_with_overflow",
    operator.imul: "smul_with_overflow",
}
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_DIVISIONS = (operator.truediv, operator.itruediv)
_SHIFTS = (operator.lshift, operator.ilshift, operator.rshift, operator.irshift)
_POWERS = (operator.pow, operator.ipow)
_EXACT = 2**53
"""Floats hold all ints up to this."""


def place_of(location: Any) -> str:
    return f"{location.filename}, line {location.line}"


def _plain(kind: Any) -> Any:
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def _number_classes(kind: Any) -> list[type]:
    """The classes of the numbers in a type, in order."""
    kind = _plain(kind)
    if isinstance(kind, types.BaseTuple):
        return [cls for part in kind for cls in _number_classes(part)]
    if isinstance(kind, (types.List, types.Set, Sequence)):
        return _number_classes(kind.dtype)
    return [type(kind)] if isinstance(kind, (types.Number, types.Boolean)) else []


class StructLowering(lowering.Lower):
    """Calls the members of structs."""

    def lower_inst(self, inst: Any) -> None:
        if not isinstance(inst, ir.SetAttr) or not isinstance(struct := self.typeof(inst.target.name), Struct):
            super().lower_inst(inst)
        elif f"{inst.attr}=" in struct.members:
            self._refuse_lost_alias(inst, struct)
            values = [self.loadvar(inst.target.name), self.loadvar(inst.value.name)]
            struct.call(self.context, self.builder, f"{inst.attr}=", (self.typeof(inst.value.name),), values)
        else:
            raise Obstacle(f"{place_of(inst.loc)}: compiled code cannot set {struct.title}.{inst.attr}")

    def _refuse_lost_alias(self, inst: Any, struct: Struct) -> None:
        """In Python, later changes through the list's other name would show in the value."""
        given, setter = self.typeof(inst.value.name), struct.members[f"{inst.attr}="]
        if isinstance(given, types.List) and isinstance(setter, Method) and not inst.value.is_temp:
            kind = required(setter.takes[1][0])
            if isinstance(kind, ListOf) and not is_shared(given, numba_type(kind)):
                raise Obstacle(f"{place_of(inst.loc)}: the items of this list must already be {kind.item}")

    def _lower_call_normal(self, function: Any, call: Any, signature: Any) -> Any:
        if not isinstance(function, types.BoundFunction) or not isinstance(function.this, Struct):
            return super()._lower_call_normal(function, call, signature)
        values = [
            self.loadvar(call.func.name),
            *self.fold_call_args(function, signature, call.args, call.vararg, call.kws),
        ]
        return function.this.call(self.context, self.builder, function.typing_key, signature.args, values)


class GuardedLowering(StructLowering):
    def lower_inst(self, inst: Any) -> None:
        if is_users_file(inst.loc.filename):
            current.get().place = place_of(inst.loc)
        if isinstance(inst, ir.Print):
            self._refuse("print does not compile")
        if isinstance(inst, ir.Assign):
            target = self.typeof(inst.target.name)
            narrow = r"\b(uint64|float32|complex)" + r"|int(8|16|32)" * isinstance(target, types.Array)
            if isinstance(target, (types.Number, types.Array)) and re.search(narrow, str(target)):
                self._refuse("compiled numbers are 64-bit ints and floats")
            if isinstance(inst.value, ir.Var):
                self._guard_conversion(inst.value, target)
            elif not isinstance(inst.value, ir.Expr) or inst.value.op not in ("cast", "build_tuple", "build_list"):
                pass
            elif inst.value.op == "cast":
                self._guard_conversion(inst.value.value, target)
            elif inst.value.op == "build_list":
                for item in inst.value.items:
                    self._guard_conversion(item, target.dtype)
        super().lower_inst(inst)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        container = _plain(self.typeof(target.name))
        if isinstance(container, types.DictType):
            self._guard_conversion(index, container.key_type)
            self._guard_conversion(value, container.value_type)
        elif isinstance(container, types.List):
            self._guard_conversion(value, container)
        return super().lower_setitem(target, index, value, signature)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op in ("getiter", "exhaust_iter") and isinstance(self.typeof(expr.value.name), types.Set):
            self._refuse("Python orders a set in its own way; loop over sorted(...) of it")
        if expr.op == "getitem" and isinstance(table := _plain(self.typeof(expr.value.name)), types.DictType):
            self._guard_conversion(expr.index, table.key_type)
        if expr.op == "unary" and expr.fn is operator.invert and _plain(self.typeof(expr.value.name)) == types.boolean:
            self._refuse("~ on a bool does not compile; write `not`")
        if expr.op == "unary" and expr.fn is operator.not_ and isinstance(self.typeof(expr.value.name), types.Optional):
            truth, typing = self.context.typing_context.resolve_value_type(bool), self.context.typing_context
            call = self.context.get_function(truth, truth.get_call_type(typing, (self.typeof(expr.value.name),), {}))
            return self.builder.not_(call(self.builder, [self.loadvar(expr.value.name)]))
        if expr.op == "unary" and expr.fn is operator.neg and self._is_int(expr.value):
            self._require_within(self._int(expr.value), 2**63 - 1)
        return super().lower_expr(result, expr)

    def lower_binop(self, result: Any, expr: Any, op: Any) -> Any:
        operands = expr.lhs, expr.rhs
        if op in (operator.eq, operator.ne) and any(isinstance(self.typeof(x.name), types.Optional) for x in operands):
            return self._compare_optionals(result, expr, op)
        container = _plain(self.typeof(expr.lhs.name))
        if isinstance(container, (types.Set, types.DictType)) or (
            isinstance(container, types.List) and op is operator.iadd
        ):
            self._guard_conversion(expr.rhs, getattr(container, "key_type", container))
        builder, ints = self.builder, [operand for operand in operands if self._is_int(operand)]
        answer = self.fndesc.calltypes[expr].return_type
        if answer == types.int64 and op in _CHECKED:
            total, overflow = cgutils.unpack_tuple(
                builder, getattr(builder, _CHECKED[op])(*map(self._int, operands)), 2
            )
            give_up_if(self.context, builder, overflow)
            return self.context.cast(builder, total, answer, result)
        floats = any(isinstance(_plain(self.typeof(operand.name)), types.Float) for operand in operands)
        if (op in _COMPARISONS and floats) or (op in _DIVISIONS and len(ints) == 2):
            for operand in ints:
                self._require_within(self._int(operand), _EXACT)
        if answer == types.int64 and op in (operator.floordiv, operator.ifloordiv):
            left, right = map(self._int, operands)
            wraps = builder.and_(
                builder.icmp_signed("==", left, WORD(-(2**63))), builder.icmp_signed("==", right, WORD(-1))
            )
            give_up_if(self.context, builder, wraps)
        if answer == types.int64 and op in _SHIFTS:
            left, right = map(self._int, operands)
            give_up_if(self.context, builder, builder.icmp_unsigned(">", right, WORD(63)))
            if op in _SHIFTS[:2]:
                give_up_if(
                    self.context,
                    builder,
                    builder.icmp_signed("!=", builder.ashr(builder.shl(left, right), right), left),
                )
        if answer == types.int64 and op in _POWERS:
            power = self.context.compile_internal(builder, _power, answer(answer, answer), [*map(self._int, operands)])
            return self.context.cast(builder, power, answer, result)
        value = super().lower_binop(result, expr, op)
        if op in _POWERS and result == types.float64:
            self._require_finite(value)
        return value

    def lower_call(self, result: Any, call: Any) -> Any:
        function = self.typeof(call.func.name)
        key = function.typing_key if isinstance(function, (types.Function, types.BoundFunction)) else None
        module = str(getattr(key, "__module__", None) or type(getattr(key, "__self__", None)).__module__)
        if "random" in module:
            self._refuse("only vertex.random() gives the same numbers when a task is retried")
        if key in (hash, isinstance, type, str, repr, pow, divmod) or (key == "list.sort" and "key" in dict(call.kws)):
            self._refuse(f"{getattr(key, '__name__', 'sort(key=...)')} does not compile")
        if key is round and len(call.args) + len(call.kws) > 1:
            self._refuse("round to a number of digits does not compile")
        sets = [arg for arg in call.args if isinstance(self.typeof(arg.name), types.Set)]
        if key == "set.pop" or (sets and key in (list, iter, enumerate, zip, "list.extend")):
            self._refuse("Python orders a set in its own way; use sorted(...) of it")
        answer = self.fndesc.calltypes[call].return_type
        this = getattr(function, "this", None)
        if isinstance(this, (types.List, types.Set)) and call.args and key != "list.pop":
            self._guard_conversion(call.args[0 if key == "list.index" else -1], this.dtype)
        if isinstance(this, types.DictType):
            for arg, part in zip(call.args, (this.key_type, this.value_type), strict=False):
                self._guard_conversion(arg, part)
        if key is range:
            for arg in call.args:
                self._guard_conversion(arg, types.int64)
        if key is abs and self._is_int(call.args[0]):
            self._require_within(self._int(call.args[0]), 2**63 - 1)
        if key in (int, round, math.floor, math.ceil, math.trunc) and answer == types.int64 and call.args:
            if not self._is_int(call.args[0]):
                self._require_below(self._cast_var(call.args[0], types.float64), 2.0**63)
        elif getattr(key, "mixes_its_arguments", False):
            for arg in (*call.args, *dict(call.kws).values()):
                if isinstance(_plain(self.typeof(arg.name)), (types.Number, types.Boolean)):
                    self._guard_conversion(arg, answer)
        value = super().lower_call(result, call)
        if module == "math" and result == types.float64 and key not in (math.fabs, math.copysign):
            self._require_finite(value)
        return value

    def _compare_optionals(self, result: Any, expr: Any, op: Any) -> Any:
        """Numba would raise on a None, which in Python is just unequal."""
        builder, present = self.builder, []
        for operand in (expr.lhs, expr.rhs):
            kind = self.typeof(operand.name)
            optional = isinstance(kind, types.Optional) and self.context.make_helper(
                builder, kind, self.loadvar(operand.name)
            )
            present.append(
                cgutils.as_bool_bit(builder, optional.valid)
                if optional is not False
                else cgutils.bool_t(kind != types.none)
            )
        answer = cgutils.alloca_once_value(
            builder, builder.icmp_unsigned("==" if op is operator.eq else "!=", *present)
        )
        with builder.if_then(builder.and_(*present)):
            builder.store(super().lower_binop(types.boolean, expr, op), answer)
        return self.context.cast(builder, builder.load(answer), types.boolean, result)

    def _guard_conversion(self, variable: Any, target: Any) -> None:
        before, after = _number_classes(self.typeof(variable.name)), _number_classes(target)
        if before == after or len(before) != len(after):
            return
        if any(old is types.Float and new is not types.Float for old, new in zip(before, after, strict=True)):
            self._refuse("a float is put where there were only ints; start with floats")
        if any(old is types.Integer and new is types.Boolean for old, new in zip(before, after, strict=True)):
            self._refuse("an int is put where there were only bools; start with ints")
        current.get().mixes_numbers = True
        self._require_exact(self.loadvar(variable.name), self.typeof(variable.name), target)

    def _require_exact(self, value: Any, kind: Any, target: Any) -> None:
        if isinstance(kind, types.Optional):
            optional = self.context.make_helper(self.builder, kind, value)
            with self.builder.if_then(cgutils.as_bool_bit(self.builder, optional.valid)):
                self._require_exact(optional.data, kind.type, target)
        elif isinstance(kind, types.BaseTuple):
            for part in zip(cgutils.unpack_tuple(self.builder, value, len(kind)), kind, _plain(target), strict=True):
                self._require_exact(*part)
        elif isinstance(kind, types.Integer) and isinstance(_plain(target), types.Float):
            self._require_within(self.context.cast(self.builder, value, kind, types.int64), _EXACT)

    def _is_int(self, variable: Any) -> bool:
        return isinstance(_plain(self.typeof(variable.name)), types.Integer)

    def _int(self, variable: Any) -> Any:
        return self._cast_var(variable, types.int64)

    def _require_within(self, value: Any, limit: int) -> None:
        beyond = (self.builder.icmp_signed(">", value, WORD(limit)), self.builder.icmp_signed("<", value, WORD(-limit)))
        give_up_if(self.context, self.builder, self.builder.or_(*beyond))

    def _require_below(self, value: Any, limit: float) -> None:
        size = self.builder.call(self.builder.module.declare_intrinsic("llvm.fabs", [value.type]), [value])
        give_up_if(self.context, self.builder, self.builder.fcmp_unordered(">=", size, value.type(limit)))

    def _require_finite(self, value: Any) -> None:
        self._require_below(value, math.inf)

    def _refuse(self, reason: str) -> None:
        raise Obstacle(f"{current.get().place}: {reason}")


def _power(base: int, exponent: int) -> int:
    if exponent < 0 or abs(float(base)) ** exponent >= 9.2e18:
        raise OverflowError
    result = 1
    while exponent:
        result *= base if exponent & 1 else 1
        base *= base
        exponent >>= 1
    return result
