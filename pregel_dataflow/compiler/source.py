"""Finds the syntax tree of a function."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from pregel_dataflow.compiler.bytecode import decompile
from pregel_dataflow.model.code import PACKAGE_ROOT, code_objects, is_users_file

Node = ast.FunctionDef | ast.Lambda
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_PLUMBING = "PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "RESUME", "NOT_TAKEN"


@dataclass(frozen=True, eq=False)
class Definition:
    node: Node
    function: FunctionType
    """The function itself or, for an inner function, the one that encloses it. It supplies the globals."""

    @cached_property
    def is_users(self) -> bool:
        return is_users_file(self.file)

    @property
    def file(self) -> str:
        return self.function.__code__.co_filename

    @cached_property
    def body(self) -> list[ast.stmt]:
        return _body(self.node)

    @cached_property
    def locals(self) -> frozenset[str]:
        return _locals(self.node)

    @cached_property
    def is_generator(self) -> bool:
        return _yields(self.node)

    def mangled(self, name: str) -> str:
        if not name.startswith("__") or name.endswith("__"):
            return name
        names = (name for unit in code_objects(self.function.__code__) for name in unit.co_names)
        return next((each for each in names if each.endswith(name) and each[0] == "_" and each != name), name)


def own_nodes(nodes: Any) -> Iterator[ast.AST]:
    """Yields the nodes of one scope. It enters comprehensions, but skips their loop variables."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def assigned_in(nodes: Any) -> list[str]:
    names: list[Any] = []
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            names.append(node.name)
    return list(dict.fromkeys(filter(None, names)))


@functools.lru_cache(4096)
def _body(node: Node) -> list[ast.stmt]:
    return [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body


@functools.lru_cache(4096)
def _locals(node: Node) -> frozenset[str]:
    given = [each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
    declared = [each for each in own_nodes(_body(node)) if isinstance(each, (ast.Nonlocal, ast.Global))]
    return frozenset([*given, *assigned_in(_body(node))]) - {name for each in declared for name in each.names}


@functools.lru_cache(4096)
def _yields(node: Node) -> bool:
    return any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in own_nodes(_body(node)))


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)  # the file may be in a zip
    return Definition(_syntax(code, code.co_filename), function)


@functools.lru_cache(4096)
def _syntax(code: CodeType, file: str) -> Node:
    """Returns the code's syntax tree. It is decompiled if the source is missing, or was edited and does not match."""
    ours = file.startswith(str(PACKAGE_ROOT))
    text = _text(file) if ours else "".join(linecache.getlines(file))
    rivals = _definitions(text, code.co_name == "<lambda>").get((code.co_name, code.co_firstlineno), [])
    if code.co_name == "<lambda>" and len(rivals) > 1:
        places = [(line, column) for line, _, column, end in code.co_positions() if end]
        rivals = [node for node in rivals if places and all(_holds(node, place) for place in places)][-1:]
    rewritten = any(name.startswith("@py") for name in code.co_varnames)  # pytest's asserts
    if len(rivals) == 1 and (ours or rewritten or _is_compiled_from(code, text)):
        return rivals[0]
    return decompile(code)


def _holds(node: Any, place: Any) -> bool:
    body = node.body
    return bool((body.lineno, body.col_offset) <= place <= (body.end_lineno, body.end_col_offset))


@functools.lru_cache(256)
def _text(file: str) -> str:
    return "".join(linecache.getlines(file))


@functools.lru_cache(128)
def _tree(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@functools.lru_cache(128)
def _definitions(text: str, of_lambdas: bool) -> dict[tuple[str, int], list[Node]]:
    """Returns the lambdas or the other functions in a file, by their names and first lines."""
    found: dict[tuple[str, int], list[Node]] = {}
    for node in ast.walk(_tree(text)) if of_lambdas else _statements(_tree(text)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, first_line), []).append(node)
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the statements within a node. That is many times quicker than a walk through all expressions."""
    for name in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, name, ()):
            yield child
            yield from _statements(child)


@functools.lru_cache(64)
def _code_objects(text: str) -> list[CodeType]:
    try:
        return list(code_objects(compile(_tree(text), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return []


def _is_compiled_from(code: CodeType, text: str) -> bool:
    return any(x.co_firstlineno == code.co_firstlineno and _gist(x) == _gist(code) for x in _code_objects(text))


def _gist(code: CodeType) -> Any:
    """Returns a key for comparing bytecode. It omits call setup, which varies with the rest of a notebook's cell."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PLUMBING]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return sum(offset < step.argval for offset in offsets)
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        return _gist(step.argval) if isinstance(step.argval, CodeType) else repr(step.argval)

    return code.co_varnames, [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(step)) for step in steps]
