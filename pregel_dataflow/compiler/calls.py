"""Calls: binding arguments, inlining functions, and making instances."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from pregel_dataflow.compiler import ir, reads
from pregel_dataflow.compiler.attributes import Attributes, is_generated
from pregel_dataflow.compiler.diagnostics import PythonCall
from pregel_dataflow.compiler.foreign import is_pure
from pregel_dataflow.compiler.objects import Bound, Closure, Generator, Wide, closures_in, is_ours
from pregel_dataflow.compiler.outside import SELF, is_constant
from pregel_dataflow.compiler.registry import ALWAYS_INLINE, CLASSES, FIELDS, HOOKS, PURE, STAND_INS, Intrinsic, Plain
from pregel_dataflow.compiler.source import Definition, definition_of
from pregel_dataflow.compiler.state import Body, Dead, Frame, Memory, Refusal
from pregel_dataflow.compiler.types import (
    NEVER,
    NOTHING,
    POISON,
    Instance,
    Static,
    Type,
    Value,
    has_changeable,
    of_words,
    static,
    struct,
    within,
)
from pregel_dataflow.model import code
from pregel_dataflow.model.code import is_users_file
from pregel_dataflow.model.exact import is_plain_class
from pregel_dataflow.model.reach import MISSING

Keywords = dict[str, Value]
_TAKE_SPREADS = "through_python", "call_method", "format_method"
_DEEPEST, _MOST_REPEATS = 400, 3


class Spread(Plain):
    """A `*items` of unknown length, at the end of a call's arguments."""

    items: Any


class Calls(Attributes):
    def __init__(self, memory: Memory, program: Any) -> None:
        super().__init__(memory, program)
        self._outlined: dict[Any, tuple[ir.Function, Type]] = {}
        self._definitions: dict[Any, Definition] = {}
        self.python_calls: set[PythonCall] = set()

    def execute(self, statements: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def call(self, callee: Value, arguments: Sequence[Value], keywords: Keywords | None = None) -> Value:
        if callee.known is not POISON.object and type(callee.type) is Static:
            return self._call(callee, list(arguments), keywords or {})
        return self.dispatch(callee, lambda each: self._call(each, list(arguments), keywords or {}))

    def call_method(self, owner: Value, name: str, *arguments: Value) -> Value:
        return self.dispatch(owner, lambda each: self.call(self.attribute(each, name), arguments))

    def _call(self, callee: Value, arguments: list[Value], keywords: Keywords) -> Value:
        if callee.type.cls is Bound:
            return self._call(callee.parts[0], [callee.parts[1], *arguments], keywords)
        if not isinstance(callee.type, Static) or callee.known is None:
            method = self.method(callee, "__call__")
            return self.call(method, arguments, keywords) if method else self.throw(TypeError)
        target = callee.known
        if target is len and len(arguments) == 1 and (size := self._own_length(arguments[0])):
            return size
        hashable = type(target).__hash__ is not None
        if (
            hashable
            and target in PURE
            and all(each.is_known and each.known is not SELF for each in (*arguments, *keywords.values()))
        ):
            with suppress(Exception):
                result = target(*(each.known for each in arguments), **{k: v.known for k, v in keywords.items()})
                if is_constant(result) or (type(result) is tuple and is_ours(target)):
                    return self.fixed(result)
        target = STAND_INS.get(target, target) if hashable else target
        if isinstance(target, Intrinsic):
            return self._run_intrinsic(target, arguments, keywords)
        if arguments and ((owner := getattr(target, "__objclass__", None)) in CLASSES or owner in (int, float)):
            # This is a built-in class's unbound method, as in `map(str.lower, words)`.
            if arguments[0].type.cls is Spread:
                first, rest = self.library("first_and_rest", arguments[0].parts[0]).parts
                arguments = [first, struct(Spread, [rest])]
            self.choose(
                self.call(static(isinstance), [arguments[0], static(target.__objclass__)]), lambda: None, self.fail
            )
            return self.call(static(HOOKS["call_method"]), [self.constant(target.__name__), *arguments], keywords)
        if isinstance(target, Closure):
            return self._enter(callee, target.definition, arguments, keywords)
        if isinstance(target, type):
            return self._construct(target, arguments, keywords)
        if isinstance(target, functools.partial):
            given = {name: self.constant(value) for name, value in target.keywords.items()}
            if all(map(is_constant, (*target.args, *target.keywords.values()))):
                return self.call(static(target.func), [*map(self.constant, target.args), *arguments], given | keywords)
        ordering = isinstance(target, FunctionType) and "_from_" in target.__code__.co_name  # `total_ordering` made it
        if function := (target if ordering and target.__module__ == "functools" else code.as_function(target)):
            if is_generated(function):  # as in `super().__init__(...)`
                return self._initialize(function, arguments, keywords)
            if function is not callee.known and not takes(function, arguments, keywords) and is_pure(callee.known):
                return self._run_intrinsic(HOOKS["through_python"], [callee, *arguments], keywords)
            if by_type(function):
                action = functools.partial(self._enter, static(function), self.definition(function))
                return self.dispatch_all(arguments, lambda *each: action(list(each), keywords))
            result = self._enter(static(function), self.definition(function), arguments, keywords)
            if isinstance(target, functools._lru_cache_wrapper) and has_changeable(result.type):
                raise Refusal(f"{function.__name__} caches a result that can be changed; return a tuple or a frozenset")
            return result
        return self._run_intrinsic(HOOKS["through_python"], [callee, *arguments], keywords)

    def _own_length(self, items: Value) -> Value | None:
        """Returns the length of one of the library's containers, whose `__len__` needs no checks, or else None."""
        if items.is_tuple and items.type.cls is tuple:
            return self.constant(len(items.parts))
        method = is_ours(items.type.cls) and not items.is_known and self.method(items, "__len__")
        return self.call(method, []) if method else None

    def definition(self, function: FunctionType) -> Definition:
        if function not in self._definitions:
            try:
                self._definitions[function] = definition = definition_of(function)
            except NotImplementedError as error:
                raise Refusal(
                    f"Python has kept no source of {function.__name__}, and {error}; define it in a file"
                ) from None
            if definition.is_users:
                self.note((function, "code"), functools.partial(reads.attribute, function, "__code__"))
        return self._definitions[function]

    def _run_intrinsic(self, target: Intrinsic, arguments: list[Value], keywords: Keywords) -> Value:
        def run(*values: Value) -> Value:
            given, named = values[: len(arguments)], dict(zip(keywords, values[len(arguments) :], strict=True))
            if given and given[-1].type.cls is Spread and target.emit.__name__ not in _TAKE_SPREADS:
                raise Refusal("`*` on a sequence of any length does not compile in this call; use a loop")
            if not _fits(target.emit, len(given) + 1, tuple(named)):
                raise Refusal("this call does not compile with these arguments")
            return target.emit(self, *given, **named)

        values = [*arguments, *keywords.values()]
        return run(*values) if target.takes_unions else self.dispatch_all(values, run)

    def bind(self, function: Value, arguments: list[Value], keywords: Keywords) -> Keywords | None:
        """Returns the value of each parameter, or None if the arguments do not fit."""
        unit = getattr(function.known, "__code__", None)
        if (
            unit
            and not keywords
            and _is_simple(unit, len(arguments))
            and not (arguments and arguments[-1].type.cls is Spread)
        ):
            return dict(zip(unit.co_varnames, arguments, strict=False))
        names, only_named, rest, default = self._parameters(function.known)
        spread = arguments.pop().parts[0] if arguments and arguments[-1].type.cls is Spread else None
        if spread:
            wanted = [name for name in names[len(arguments) :] if name not in keywords and not (rest and default(name))]
            arguments += [self.call_method(spread, "__getitem__", self.constant(at)) for at in range(len(wanted))]
            spread = self.library("rest_of", spread, self.constant(len(wanted)), self.constant(bool(rest)))
        if (len(arguments) > len(names) and not rest) or set(keywords) - {*names[len(arguments) :], *only_named}:
            return None
        bound = dict(zip(names, arguments, strict=False)) | keywords
        for name in (*names, *only_named):
            if name not in bound:
                if (value := default(name)) is None:
                    return None
                bound[name] = value
        if rest:
            extra = struct(tuple, arguments[len(names) :])
            bound[rest] = self.call_method(extra, "__add__", spread) if spread else extra
        return bound

    def _parameters(self, function: Any) -> tuple[list[str], list[str], str | None, Callable[[str], Value | None]]:
        if isinstance(function, Closure):
            node = function.definition.node
            given = node.args
            names, only_named = ([each.arg for each in x] for x in (given.posonlyargs + given.args, given.kwonlyargs))
            site = function.frame.site if function.frame else 0
            return (
                names,
                only_named,
                given.vararg.arg if given.vararg else None,
                lambda name: self.variables.get((site, default_name(node, name))),
            )
        unit = function.__code__
        if unit.co_flags & inspect.CO_VARKEYWORDS:
            raise Refusal(f"the `**` parameter of {function.__name__} does not compile; name its parameters")
        names, total = list(unit.co_varnames[: unit.co_argcount]), unit.co_argcount + unit.co_kwonlyargcount

        def default(name: str) -> Value | None:
            if name not in (defaults := reads.defaults_of(function)):
                return None
            if type(defaults[name]).__module__ == "dataclasses" or not is_users_file(unit.co_filename):
                return self.constant(defaults[name])
            return self.from_outside(
                (function, f"the default of {name}"), functools.partial(reads.default, function, name)
            )

        rest = unit.co_varnames[total] if unit.co_flags & inspect.CO_VARARGS else None
        return names, list(unit.co_varnames[unit.co_argcount : total]), rest, default

    def _enter(self, function: Value, definition: Definition, arguments: list[Value], keywords: Keywords) -> Value:
        if self.frame.definition.is_users and not (definition.is_users or hasattr(function.known, "__wide__")):
            arguments = [self.narrowed(each) if each.type.cls is Wide else each for each in arguments]
        elif definition.is_users:
            arguments = [self.once(each) for each in arguments]
        if (bound := self.bind(function, arguments, keywords)) is None:
            if definition.is_users:
                self.throw(TypeError)
            raise Refusal("this call does not compile with these arguments")
        if definition.is_generator:
            return struct(Generator, [function, struct(tuple, [bound[name] for name in sorted(bound)])])
        attributes = getattr(function.known, "__apart__", None)
        if attributes is None or (self.handlers and attributes != ALWAYS_INLINE):
            return self.inline(function.known, bound)
        key = function.known, *(value.type for value in bound.values())

        def body(*values: Value) -> Value:
            return self.inline(function.known, dict(zip(bound, values, strict=True)))

        if any(map(closures_in, key[1:])):
            return body(*bound.values())
        return self.call_outlined(*self.outlined(key, attributes, list(bound.values()), body), list(bound.values()))

    def once(self, value: Value) -> Value:
        """Wraps a generator so that it is exhausted after one loop, as in Python. Other values pass unchanged."""
        return self.library("Once", value) if value.type.cls is Generator else value

    def run_generator(self, generator: Value, body: Body) -> None:
        function, arguments = generator.parts
        names, only_named, rest, _ = self._parameters(function.known)
        frame, handlers = self.frame, list(self.handlers)

        def on_yield(item: Value) -> None:
            inner = self.frame, self.handlers
            self.frame, self.handlers = frame, list(handlers)
            try:
                with self.at(inner[0].node):
                    body(item)
            finally:
                self.frame, self.handlers = inner

        parameters = sorted([*names, *only_named, *filter(None, [rest])])
        self.inline(function.known, dict(zip(parameters, arguments.parts, strict=True)), on_yield)

    def inline(self, function: Any, bound: Keywords, on_yield: Body | None = None) -> Value:
        is_closure = isinstance(function, Closure)
        definition = function.definition if is_closure else self.definition(function)
        caller, site = self.frame, self.site
        repeats = definition.is_users and sum(each.definition.node is definition.node for each in caller.chain())
        if repeats > _MOST_REPEATS or len(self.open_frames) > _DEEPEST:
            raise Refusal("recursion does not compile; write a loop over a list of what is left to do")
        self.site = self.site_of(caller.node, definition.node)
        frame = Frame(
            definition, self.site, function.frame if is_closure else None, caller, definition.node, self.forks
        )
        frame.on_yield, self.frame = on_yield, frame
        self.variables.update({(frame.site, name): value for name, value in bound.items()})
        self.open_frames.append(frame)
        try:
            self.arm(frame.returns, lambda: self.execute(definition.body))
            result = self.land(frame.returns)
        finally:
            self.frame, self.site = caller, site
            self.open_frames.pop()
        if definition.is_users:
            self.show_line()
        if not any(closure.frame for closure in closures_in(result.type)):
            for name in definition.locals:
                self.variables.pop((frame.site, name), None)
        return result

    def outlined(
        self, key: Any, attributes: str, arguments: list[Value], body: Callable[..., Value]
    ) -> tuple[ir.Function, Type]:
        """Compiles `body` as a separate IR function, once for each key. Returns the function and its result's type."""
        if key not in self._outlined:
            before = self.function, self.block, self.variables, self.site, self.handlers, self.frame
            function = ir.Function(sum(each.type.width for each in arguments), attributes)
            self.function, self.block, self.variables, self.site, self.handlers = function, function.start, {}, 0, []
            self.site, ahead_from, self.ahead_from = self.site_of(key), self.ahead_from, None
            self.frame = dataclasses.replace(self.frame, node=_NOWHERE)
            words = iter(function.arguments)
            kind: Type = NEVER
            try:
                with suppress(Dead):
                    result = body(*(of_words(each.type, words) for each in arguments))
                    kind, function.results, packed = result.type, result.type.width, "undef"
                    for at, word in enumerate(["1", *result.flat()]):
                        packed = self.emit(f"insertvalue {function.returns} {packed}, i64 {word}, {at}")
                    self.do(f"ret {function.returns} {packed}")
            finally:
                self.function, self.block, self.variables, self.site, self.handlers, self.frame = before
                self.ahead_from = ahead_from
            self._outlined[key] = self.module.add(function), kind
        return self._outlined[key]

    def call_outlined(self, function: ir.Function, kind: Type, arguments: list[Value]) -> Value:
        for each in arguments if self.ahead_from is not None else ():
            for part in within(each.type, set()):
                self.note_read(part.shape.read_ahead if isinstance(part, Instance) else {""}, "")
        for title, always in function.python_calls.items():
            self.note_python_call(title, always)
        given = ", ".join(["ptr %frame", *(f"i64 {word}" for each in arguments for word in each.flat())])
        packed = self.emit(f"call {function.returns} @{function.name}({given})")
        ok, *words = (self.emit(f"extractvalue {function.returns} {packed}, {at}") for at in range(kind.width + 1))
        self.fail_if(self.emit(f"icmp eq i64 {ok}, 0"))
        return self.fail() if kind == NEVER else of_words(kind, iter(words))

    def note_python_call(self, title: str, always: bool = True) -> None:
        """Records a call through Python at the user's line. It is not always made if library code has branched."""
        for frame in self.frame.chain():
            if frame.node is _NOWHERE:  # the function is outlined, and each line that calls it records this
                self.function.python_calls[title] = always
                return
            if frame.definition.is_users:
                self.python_calls.add(
                    PythonCall(frame.definition.file, getattr(frame.node, "lineno", 0), title, always)
                )
                return
            always &= frame.forks == self.forks

    def _construct(self, cls: Any, arguments: list[Value], keywords: Keywords) -> Value:
        if cls in FIELDS:
            return struct(cls, arguments)
        if typing.is_typeddict(cls):
            return self.call(static(dict), arguments, keywords)
        if issubclass(cls, enum.Enum):
            return self.call(
                static(HOOKS["flag_with" if issubclass(cls, enum.Flag) else "member_with"]),
                [static(cls), *arguments],
                keywords,
            )
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            if not is_generated(cls.__new__):
                return self.call(static(cls.__new__), [static(cls), *arguments], keywords)
            return self._initialize(cls.__new__, [static(cls), *arguments], keywords)
        if not is_plain_class(cls) and not is_ours(cls):
            return self._run_intrinsic(HOOKS["through_python"], [static(cls), *arguments], keywords)
        made = self.new_instance(cls)
        if (initializer := self.member(cls, "__init__")) is not MISSING:
            self.call(static(initializer), [made, *arguments], keywords)
        elif arguments or keywords:
            self.throw(TypeError)
        return made

    def _initialize(self, generated: FunctionType, arguments: list[Value], keywords: Keywords) -> Value:
        made = arguments[0]
        if (bound := self.bind(static(generated), arguments, keywords)) is None:
            return self.throw(TypeError)  # type: ignore[no-any-return]
        if generated.__name__ == "__new__":
            return struct(made.known, [bound[name] for name in made.known._fields])
        cls = next(base for base in made.type.cls.__mro__ if vars(base).get("__init__") is generated)
        frozen = cls.__dataclass_params__.frozen
        for field in dataclasses.fields(cls):
            value = bound.pop(field.name, None) if field.init else None
            if field.default_factory is not dataclasses.MISSING and (
                not value or value.type.cls.__module__ == "dataclasses"
            ):
                with self.at(field.name):
                    value = self.call(static(field.default_factory), [])
            elif not value and field.default is not dataclasses.MISSING:
                value = self.constant(field.default)
            if value:
                sets = self.set_attribute if self.method(made, "__setattr__") and not frozen else self.set_field
                sets(made, field.name, value)
        if hasattr(cls, "__post_init__") and (after := self.method(made, "__post_init__")):
            self.call(after, [bound[name] for name in cls.__dataclass_fields__ if name in bound])
        return NOTHING


_NOWHERE = ast.Pass()


@functools.cache
def _fits(function: Any, count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _is_simple(unit: Any, count: int) -> bool:
    starred = unit.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return bool(unit.co_argcount == count and not unit.co_kwonlyargcount and not starred)


def takes(function: Any, arguments: list[Value], keywords: Keywords) -> bool:
    return _fits(function, len(arguments), tuple(keywords)) or any(each.type.cls is Spread for each in arguments)


def default_name(node: Any, parameter: str) -> str:
    """Returns the name of the variable that holds an inner function's default, in the frame that defined it."""
    return f"{parameter} at {node.lineno}:{node.col_offset}"


@functools.lru_cache(4096)
def by_type(function: FunctionType) -> bool:
    """Whether the function is compiled once for each member of a union argument, as the value types' methods are."""
    of_model = function.__module__.startswith("pregel_dataflow.model.") and "." in function.__qualname__
    return hasattr(function, "__by_type__") or (of_model and "reductions" not in function.__module__)
