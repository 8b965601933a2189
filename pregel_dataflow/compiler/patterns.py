"""Compiles `match` statements."""

from __future__ import annotations

import ast
import collections.abc
import functools
from contextlib import suppress
from typing import Any

from pregel_dataflow.compiler.state import Dead, Join, Refusal
from pregel_dataflow.compiler.statements import Statements
from pregel_dataflow.compiler.types import Value, static

_MATCH_THEMSELVES = bool, bytes, dict, float, frozenset, int, list, set, str, tuple


class Patterns(Statements):
    def on_Match(self, node: ast.Match) -> None:
        subject, end = self.evaluate(node.subject), Join()
        variable = self.variable(node.subject.id) if isinstance(node.subject, ast.Name) else None

        def try_case(case: ast.match_case, no: Join, member: Value) -> None:
            if variable and self.variables.get(variable) is subject:
                self.variables[variable] = member
            self.match(case.pattern, member, no)

        def take(case: ast.match_case, no: Join) -> None:
            self.dispatch(subject, lambda member: try_case(case, no, member))
            if case.guard:
                self.branch(case.guard, yes := Join(), no)
                self.land(yes)
            self.execute(case.body)

        with suppress(Dead):
            for case in node.cases:
                with self.at(case):
                    self.arm(end, functools.partial(take, case, no := Join()))
                self.land(no)
            self.jump(end)
        self.land(end)

    def _require(self, test: Value, no: Join) -> None:
        self.fork(self.truth(test), yes := Join(), no)
        self.land(yes)

    def match(self, pattern: ast.pattern, value: Value, no: Join) -> None:
        """Emits a test of the pattern, which falls through if the value matches and jumps to `no` if it does not."""
        with self.at(pattern):
            self.dispatch(value, lambda each: self._match(pattern, each, no))

    def _match(self, pattern: Any, value: Value, no: Join) -> None:
        if isinstance(pattern, ast.MatchValue):
            self._require(self.binary("eq", value, self.evaluate(pattern.value)), no)
        elif isinstance(pattern, ast.MatchSingleton):
            self._require(self.identical(value, self.constant(pattern.value)), no)
        elif isinstance(pattern, (ast.MatchAs, ast.MatchStar)):
            if isinstance(pattern, ast.MatchAs) and pattern.pattern:
                self.match(pattern.pattern, value, no)
            if pattern.name:
                self.assign(ast.Name(pattern.name), value)
        elif isinstance(pattern, ast.MatchOr):
            matched = Join()
            with suppress(Dead):
                for choice in pattern.patterns:
                    self.arm(matched, functools.partial(self.match, choice, value, other := Join()))
                    self.land(other)
                self.jump(no)
            self.land(matched)
        elif isinstance(pattern, ast.MatchSequence):
            self._match_sequence(pattern.patterns, value, no)
        elif isinstance(pattern, ast.MatchClass):
            self._match_class(pattern, value, no)
        elif pattern.rest:
            raise Refusal("`**` in a pattern does not compile; read the other keys from the dict itself")
        else:
            self._require(self.constant(self.is_subclass(value.type.python, collections.abc.Mapping)), no)
            for key, inner in zip(map(self.evaluate, pattern.keys), pattern.patterns, strict=True):
                self._require(self.contains(value, key), no)
                self.match(inner, self.item(value, key), no)

    def _match_sequence(self, patterns: list[ast.pattern], value: Value, no: Join) -> None:
        cls = value.type.python
        self._require(
            self.constant(self.is_subclass(cls, collections.abc.Sequence) and not issubclass(cls, (str, bytes))), no
        )
        star = next((at for at, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
        least = self.constant(len(patterns) - (star is not None))
        self._require(self.binary("eq" if star is None else "ge", self.call(static(len), [value]), least), no)
        for pattern, part in zip(patterns, self.unpacked(value, len(patterns), star).parts, strict=True):
            self.match(pattern, part, no)

    def _match_class(self, pattern: ast.MatchClass, value: Value, no: Join) -> None:
        cls = self.evaluate(pattern.cls)
        self._require(self.call(static(isinstance), [value, cls]), no)
        if cls.known in _MATCH_THEMSELVES and len(pattern.patterns) == 1:
            return self.match(pattern.patterns[0], value, no)
        names = getattr(cls.known, "__match_args__", ())[: len(pattern.patterns)]
        if len(names) < len(pattern.patterns):
            self.throw(TypeError)
        for name, inner in zip((*names, *pattern.kwd_attrs), pattern.patterns + pattern.kwd_patterns, strict=True):
            self.match(inner, self.attribute(value, name), no)
        return None
