"""Analyses and rewrites of expressions that need only their syntax."""

from __future__ import annotations

import ast
import functools
import re
from typing import Any

from pregel_dataflow.compiler.source import Definition, Node

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_ACTIONS = re.compile(
    r"(add|append|extend|heap|ins|pop|remove|request|send).*|.*update|aggregate|clear|discard|emit|fill|move_to_end"
    r"|random|reverse|rotate|setdefault|sort|subtract|vote_to_halt"
)


def is_action(method: str) -> bool:
    """Whether a method with this name, on a built-in type or a vertex, has side effects."""
    return bool(_ACTIONS.fullmatch(method))


class Truth(ast.expr):
    _fields = ("value",)


@functools.lru_cache(8192)
def truth_of(test: ast.expr) -> ast.expr:
    return ast.copy_location(Truth(test), test)  # type: ignore[arg-type, call-arg]


@functools.cache
def handler(cls: type) -> str:
    return f"on_{cls.__name__}"


@functools.lru_cache(8192)
def first_starred(call: ast.Call) -> int:
    """Returns the position of the first starred argument, or the number of arguments if there is none."""
    return next((at for at, each in enumerate(call.args) if isinstance(each, ast.Starred)), len(call.args))


def is_test(node: ast.expr) -> bool:
    """Whether the expression always gives a bool."""
    if isinstance(node, ast.Compare):
        return all(isinstance(test, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for test in node.ops)
    is_instance = isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "isinstance"
    return is_instance or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def subject(test: Any) -> str | None:
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot)):
        test = test.left
    if isinstance(test, ast.Call) and getattr(test.func, "id", "") in ("isinstance", "type") and test.args:
        test = test.args[0]
    return test.id if isinstance(test, ast.Name) else None


def is_literal(node: ast.AST) -> bool:
    return all(
        isinstance(x, (ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp))
        for x in ast.walk(node)
        if isinstance(x, ast.expr)
    )


@functools.lru_cache(4096)
def free_names(node: Node) -> list[str]:
    own = Definition(node, None).locals  # type: ignore[arg-type]
    return list({each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - own)


@functools.lru_cache(4096)
def as_function(node: Any) -> Any:
    """Returns the generator function that is equivalent to a comprehension. It takes the outermost iterable."""
    item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    body: Any = ast.Expr(ast.Yield(item))
    for loop in reversed(node.generators):
        for test in reversed(loop.ifs):
            body = ast.If(test, [body], [])
        body = ast.For(loop.target, ast.Name(".0", ast.Load()) if loop is node.generators[0] else loop.iter, [body], [])
    outer = ast.Nonlocal([each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr)])
    parameters = ast.arguments([], [ast.arg(".0")], None, [], [], None, [])
    function = ast.FunctionDef("<comprehension>", parameters, [outer, body], [])
    return ast.fix_missing_locations(ast.copy_location(function, node))


def set_operation_in(call: ast.Call) -> ast.BinOp | None:
    """Returns a call's only argument, if it is an operation that sets have."""
    match call.args, call.keywords:
        case [ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Sub()) as operation], []:
            return operation
    return None
