"""Splits a user's function at each `and`, and finds what each condition reads from its parameters."""

from __future__ import annotations

import ast
import copy
import hashlib
import inspect
import linecache
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from types import FunctionType
from typing import Any

from pregel_dataflow.compiler.bytecode import Goto, Jumps, Label
from pregel_dataflow.compiler.source import definition_of
from pregel_dataflow.errors import PatternError
from pregel_dataflow.model.reach import Reach

_MOST_BRANCHES = 2_000
_LITERALS = int, float, complex, str, bytes, tuple, frozenset, type(None)
_FALSE = ast.Constant(False)


@dataclass
class Use:
    """What a condition does with one parameter."""

    attributes: list[str] = field(default_factory=list)
    """Those that it reads by name. For a list of edges, they are those of its items."""
    is_compared: bool = False
    is_passed_on: bool = False
    """Whether it is used in any other way, so that other code may read it or compare it."""


@dataclass(frozen=True)
class Condition:
    function: Callable[..., Any]
    text: str
    uses: Mapping[str, Use]
    """The function's parameters, in order."""

    def may_read(self, names: Sequence[str]) -> list[str]:
        """Returns those of these attributes that any code which the function reaches may read."""
        reach = Reach([self.function])
        is_any = reach.may_read_any_attribute or not reach.names.isdisjoint(("_asdict", "_fields"))
        return [name for name in names if is_any or name in reach.names]


def defined(source: str, name: str, scope: dict[str, Any], title: str) -> Any:
    """Runs source code in a scope, and returns what it has named so. The compiler and tracebacks find the source."""
    file = f"<{title} {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec", dont_inherit=True), scope)
    return scope[name]


def conditions_in(
    function: Any, parameters: Sequence[str], splits: bool, guarded: Collection[str] = ()
) -> list[Condition]:
    """Returns conditions that all hold exactly if the function returns something true for these parameters.

    If it `splits`, each takes only the parameters that it needs. A function that is more than tests stays whole.
    A condition whose text is among `guarded` is joined to all that come before it.
    """
    _refuse_identity(function, parameters)
    try:
        parts = _parts_of(function)
    except NotImplementedError:
        name = getattr(function, "__name__", type(function).__name__)
        uses = {parameter: Use(is_passed_on=True) for parameter in parameters}
        return [Condition(function, f"{name}({', '.join(parameters)})", uses)]
    if not splits:
        parts = [_all_of(parts)]
    conditions = []
    for at, part in enumerate(parts):
        whole = _all_of(parts[: at + 1])
        if ast.unparse(part) in guarded and _named(whole, parameters) != _named(part, parameters):
            part = whole
        own = _named(part, parameters) if splits else parameters
        text, scope = ast.unparse(part), _scope_of(function, parameters)
        made = defined(f"__condition = lambda {', '.join(own)}: ({text})\n", "__condition", scope, "condition")
        del scope["__condition"]
        conditions.append(Condition(made, text, {parameter: _use_of(parameter, part) for parameter in own}))
    return conditions


def _named(expression: ast.expr, parameters: Sequence[str]) -> list[str]:
    names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
    return [parameter for parameter in parameters if parameter in names]


def _refuse_identity(function: Any, parameters: Sequence[str]) -> None:
    """Each argument is an object of its own, so `a is b` would never hold."""
    with suppress(NotImplementedError):
        body = definition_of(function).body if isinstance(function, FunctionType) else []
        for node in (node for statement in body for node in ast.walk(statement)):
            match node:
                case ast.Compare(ast.Name(one), [ast.Is() | ast.IsNot()], [ast.Name(other)]):
                    if one in parameters and other in parameters:
                        raise PatternError(f"compare {one} and {other} with == or !=, and not with `is`")


def _scope_of(function: FunctionType, parameters: Sequence[str]) -> dict[str, Any]:
    """Returns all that the function sees besides those parameters, as globals for a function that replaces it."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    defaults = {x.name: x.default for x in inspect.signature(function).parameters.values() if x.name not in parameters}
    return function.__globals__ | {name: cell.cell_contents for name, cell in cells} | defaults


def _parts_of(function: Any) -> list[ast.expr]:
    """Returns the expressions that the function joins by `and`. Raises NotImplementedError if it does more."""
    if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        raise NotImplementedError
    if function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR):
        raise NotImplementedError
    body = definition_of(function).body
    statements = [inner for each in body for inner in (getattr(each, "body", []) if type(each) is Jumps else [each])]
    parts = _Reader(statements).parts(statements, {}, {})
    for node in (node for part in parts for node in ast.walk(part)):
        is_private = str(getattr(node, "attr", getattr(node, "id", ""))).startswith("__")  # a class renames those
        is_object = isinstance(node, ast.Constant) and not isinstance(node.value, _LITERALS)
        if is_private or is_object or isinstance(node, ast.NamedExpr) or getattr(node, "id", "").startswith("."):
            raise NotImplementedError
    return parts


class _Reader:
    """Follows each way through a function of `if` and `return`, and gives its result as a list of tests.

    Where Python has kept no source, the statements come from bytecode. They then have jumps, and temporary variables
    whose names begin with a dot.
    """

    def __init__(self, statements: Sequence[Any]) -> None:
        self._after = {getattr(x, "label", 0): statements[at:] for at, x in enumerate(statements) if type(x) is Label}
        self._branches = 0

    def parts(self, statements: Sequence[Any], values: dict[str, ast.expr], known: dict[str, bool]) -> list[ast.expr]:
        """`values` has the temporary variables, and `known` the outcome of each test that was made on the way."""
        for at, statement in enumerate(statements):
            match statement:
                case ast.Assign([ast.Name(name)], value) if name.startswith("."):
                    values = values | {name: _with_values(value, values)}
                case ast.Return(value):
                    return _split(_with_values(value or _FALSE, values), known)
                case ast.If(test, body, otherwise):
                    ways = [*body, *statements[at + 1 :]], [*otherwise, *statements[at + 1 :]]
                    return self._either(_with_values(test, values), ways, values, known)
                case Goto():
                    self._count_branch()
                    return self.parts(self._after.get(getattr(statement, "label", 0), [None]), values, known)
                case Label() | ast.Nonlocal() | ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise NotImplementedError
        return [_FALSE]

    def _either(self, test: ast.expr, ways: Any, values: dict[str, ast.expr], known: dict[str, bool]) -> list[ast.expr]:
        self._count_branch()
        while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test, ways = test.operand, ways[::-1]
        if (text := ast.dump(test)) in known:
            return self.parts(ways[not known[text]], values, known)
        if_true, if_false = (self.parts(way, values, known | {text: way is ways[0]}) for way in ways)
        if if_false == [_FALSE]:
            return [*_split(test, {}), *if_true]
        if if_true == [_FALSE]:
            return [ast.UnaryOp(ast.Not(), test), *if_false]
        shared: list[ast.expr] = []
        while if_true and if_false and ast.dump(if_true[-1]) == ast.dump(if_false[-1]):
            shared.insert(0, if_true.pop())
            if_false.pop()
        if not if_true:
            return [ast.BoolOp(ast.Or(), [test, _all_of(if_false)]), *shared]
        return [ast.IfExp(test, _all_of(if_true), _all_of(if_false)), *shared]

    def _count_branch(self) -> None:
        self._branches += 1
        if self._branches > _MOST_BRANCHES:
            raise NotImplementedError


def _with_values(expression: ast.expr, values: Mapping[str, ast.expr]) -> ast.expr:
    class Replacer(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return values.get(node.id, node)

    replaced: ast.expr = Replacer().visit(copy.deepcopy(expression)) if values else expression
    return replaced


def _split(expression: ast.expr, known: Mapping[str, bool]) -> list[ast.expr]:
    if isinstance(expression, ast.BoolOp) and isinstance(expression.op, ast.And):
        return [part for value in expression.values for part in _split(value, known)]
    if isinstance(expression, ast.Compare) and expression.ops[1:]:  # a < b < c means a < b and b < c
        sides = pairwise([expression.left, *expression.comparators])
        return [ast.Compare(left, [test], [right]) for test, (left, right) in zip(expression.ops, sides, strict=True)]
    truth = bool(expression.value) if isinstance(expression, ast.Constant) else known.get(ast.dump(expression))
    return [expression] if truth is None else [] if truth else [_FALSE]


def _all_of(parts: Sequence[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), list(parts)) if parts[1:] else parts[0] if parts else ast.Constant(True)


def _use_of(name: str, expression: ast.expr) -> Use:
    nodes = list(ast.walk(expression))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    bound = [x.arg for x in nodes if isinstance(x, ast.arg)]
    bound += [x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]

    def mentions(name: str) -> Iterator[ast.Name]:
        return (x for x in nodes if isinstance(x, ast.Name) and x.id == name and isinstance(x.ctx, ast.Load))

    use, pending = Use(is_passed_on=name in bound), [] if name in bound else list[ast.AST](mentions(name))
    for node in pending:
        match parents.get(node):
            case ast.Attribute(attr=attribute):
                use.attributes.append(attribute)
            case ast.Subscript(value) if value is node:
                pending.append(parents[node])
            case ast.comprehension(ast.Name(item), source) if source is node and bound.count(item) == 1:
                pending += [x for x in mentions(item) if _is_within(x, parents[parents[node]], parents)]
            case ast.Call(ast.Name("len")):
                pass
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()]):
                use.is_compared = True
            case _:
                use.is_passed_on = True
    return use


def _is_within(node: ast.AST, outer: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> bool:
    return node is outer or (node in parents and _is_within(parents[node], outer, parents))
