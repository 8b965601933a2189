"""Finds all that a program or a function can reach: code, globals, closures, defaults, classes and containers.

Predicate snapshots, checkpoint identities and the check that nothing changes what vertices read all use this. It
overestimates: a member of a class or a module counts if any reached code mentions its name. The user's code is
followed. Of other packages, only the functions and classes that the user's code names are noted.
"""

from __future__ import annotations

import builtins
import dataclasses
import dis
import enum
import functools
import inspect
import itertools
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

from pregel_dataflow.errors import first_line
from pregel_dataflow.model import code, pickling


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Any = _Missing.MISSING
"""The value of a variable that is not set."""
PLAIN = frozenset([type(None), bool, int, float, complex, str, bytes, type(MISSING)])
"""The types that cannot change, and that hold no other object."""

CodeInData: TypeAlias = dict[int, tuple[Any, list[Any]]]
"""Maps each inspected object's id to the object and the code in it. Sharing it avoids pickling large data again."""

_READS_ANY_ATTRIBUTE = {"getattr", "vars", "dir", "__dict__", "attrgetter", "methodcaller", "getmembers"}
_READS_ANY_VARIABLE = {"eval", "exec", "globals", "__import__"}
_ONLY_ADDS = {"append", "add", "extend"}
_SET_BY_PYTHON = {"__doc__", "__module__", "__firstlineno__", "__hash__"}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}


@dataclass(frozen=True, eq=False)
class Variable:
    """A place outside a function from which the function reads a value."""

    kind: Literal["global", "closure", "attribute", "declaration"]
    owner: Any
    """The function, for a global or a closure. For an attribute, a function, a class, a module or the program."""
    name: str

    def __str__(self) -> str:
        if self.kind in ("global", "closure"):
            return self.name
        if self.kind == "declaration":
            return f"class {self.owner.__name__}"
        if not pickling.is_code(self.owner):
            return f"self.{self.name}"
        is_default = self.name in ("__defaults__", "__kwdefaults__")
        return f"the defaults of {self.owner.__name__}" if is_default else f"{self.owner.__name__}.{self.name}"

    def read(self) -> Any:
        owner, name = self.owner, self.name
        if self.kind == "global":
            return owner.__globals__.get(name, MISSING)
        if self.kind == "closure":
            try:
                return owner.__closure__[owner.__code__.co_freevars.index(name)].cell_contents
            except ValueError:
                return MISSING
        if self.kind == "declaration":
            return declaration(owner)
        return vars(owner).get(name, MISSING) if isinstance(owner, type | ModuleType) else getattr(owner, name, MISSING)


class Reach:
    def __init__(
        self, roots: Iterable[Any], program: Any = None, methods: Iterable[str] = (), known: CodeInData | None = None
    ) -> None:
        """Follows the `roots`, and the `methods` of the `program` with those of its fields that they mention."""
        self._known = {} if known is None else known
        self.functions: list[FunctionType] = []
        self.classes: list[type] = []
        self.modules: list[ModuleType] = []
        self.foreign: list[Any] = []
        """The functions, classes and modules of other packages."""
        self.variables: list[Variable] = []
        self.logs: list[Variable] = []
        """The lists and sets that code only adds to. Their contents cannot affect that code."""
        self.gaps: dict[str, str] = {}
        """The name of each thing that could not be followed, and the reason."""
        self.names = set(methods)
        """The attributes that the code mentions."""
        self._program, roots = program, list(roots)
        self._own_packages = {_package_of(x) for x in (*roots, *type(program).__mro__) if pickling.is_code(x)}
        self._seen: dict[Any, Any] = {}
        self._owners: list[Any] = [] if program is None else [program]
        self._pending = deque([("the function", root) for root in roots])
        if program is not None:
            self._pending.append(("the program", type(program)))
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for owner in self._owners:  # the code that was just found may mention more of their members
                for name in self._members(owner):
                    self._add(Variable("attribute", owner, name), (id(owner), name))
        self.logs = [log for log in self.logs if id(log.read()) not in self._seen]

    @property
    def may_read_any_attribute(self) -> bool:
        """Whether an object that the code is given may be read in ways that its names do not show."""
        names = self.names | {getattr(value, "__name__", "") for value in self.foreign}
        files = filter(None, map(code.file_of, self.foreign))
        calls_package = any(code.is_users_file(file) and not code.is_ours(file) for file in files)
        return bool(self.gaps) or calls_package or not _READS_ANY_ATTRIBUTE.isdisjoint(names)

    def _add(self, variable: Variable, key: Any) -> None:
        if key not in self._seen:
            self._seen[key] = value = variable.read()
            self.variables.append(variable)
            self._pending.append((str(variable), value))

    def _visit(self, title: str, value: Any) -> None:
        if type(value) in PLAIN or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if not pickling.is_code(value):
            self._visit_data(title, value)
        elif not self._is_own(value):
            self._visit_foreign(value)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        else:
            self._owners.append(value)
            if isinstance(value, type):
                self.classes.append(value)
                self._add(Variable("declaration", value, ""), (id(value), "declaration"))
            else:
                self.modules.append(value)

    def _visit_data(self, title: str, value: Any) -> None:
        try:
            if id(value) not in self._known:
                self._known[id(value)] = value, list(filter(pickling.is_code, pickling.dump(value).references))
        except Exception as error:  # each class raises its own kind of error when it cannot be pickled
            self.gaps[title] = first_line(error)
        else:
            self._pending += ((title, each) for each in self._known[id(value)][1])

    def _is_own(self, value: Any) -> bool:
        """Whether it is the user's code or a built-in algorithm. The program may itself be an installed package."""
        if not isinstance(value, FunctionType | type | ModuleType) or code.is_generated(value):
            return False
        file = code.file_of(value)
        if file is None:  # a notebook has no file, and neither has a module that is built into Python
            is_from_exec = isinstance(value, type) and value.__module__ == "builtins" and code.is_in_python(value)
            return is_from_exec or _package_of(value) not in sys.stdlib_module_names
        if code.is_ours(file):
            return code.is_users_file(file) or type(self._program).__module__ == getattr(value, "__module__", None)
        return code.is_users_file(file) and ("-packages" not in file or _package_of(value) in self._own_packages)

    def _visit_function(self, function: FunctionType) -> None:
        self.functions.append(function)
        self._owners.append(function)
        mentions = _mentions(function.__code__)
        self.names |= mentions.attributes | (mentions.globals & _READS_ANY_ATTRIBUTE)
        for name in sorted(mentions.globals):
            if name in function.__globals__ or not hasattr(builtins, name):
                self._add_unless_log(Variable("global", function, name), (id(function.__globals__), name), mentions)
            elif name in _READS_ANY_VARIABLE:
                self.gaps[function.__name__] = f"it calls {name}, which can read any variable"
        if "import_module" in mentions.attributes | mentions.globals:
            self.gaps[function.__name__] = "it calls import_module; use an import statement"
        if "sys" in mentions.globals and "modules" in mentions.attributes:
            self.gaps[function.__name__] = "it reads sys.modules, which leads to any variable"
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._add_unless_log(Variable("closure", function, name), (id(cell), name), mentions)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._add(Variable("attribute", function, name), (id(function), name))
        self._pending += ((module.__name__, module) for module in _imported(function, mentions))

    def _add_unless_log(self, variable: Variable, key: Any, mentions: _Mentions) -> None:
        if variable.name in mentions.read or type(variable.read()) not in (list, set, deque):
            self._add(variable, key)
        else:
            self.logs.append(variable)

    def _visit_foreign(self, value: Any) -> None:
        """Records another package's code. It follows decorators, which hold user functions, and modules' variables."""
        self.foreign.append(value)
        file = code.file_of(value)
        if isinstance(value, type | ModuleType):
            if file and code.is_users_file(file):
                self._owners += [value] if isinstance(value, ModuleType) else []
        elif hasattr(value, "__wrapped__"):
            for name in ("__wrapped__", "registry"):  # singledispatch keeps its functions in `registry`
                if hasattr(value, name):
                    self._add(Variable("attribute", value, name), (id(value), name))
        elif isinstance(value, FunctionType) and not code.is_generated(value):
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                self._add(Variable("closure", value, name), (id(cell), name))

    def _members(self, owner: Any) -> Iterator[str]:
        """Yields the names of the owner's attributes that reached code, or Python on its behalf, may read."""
        any_name = not _READS_ANY_ATTRIBUTE.isdisjoint(self.names)
        if owner is self._program:
            fields = [x.name for x in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
            fields += [name for name in vars(owner) if not code.is_cache(type(owner), name)]
            yield from (name for name in sorted(fields) if any_name or name in self.names)
        elif not isinstance(owner, type):
            any_name = any_name and self._is_own(owner)
            yield from (x for x in sorted(vars(owner)) if (any_name or x in self.names) and not _is_special(x))
        else:
            is_program = isinstance(self._program, owner)
            hooks = [] if is_program else [base for base in owner.__mro__ if not self._is_own(base)]
            for name, member in sorted(vars(owner).items()):
                if _is_special(name):
                    # The program's constructor is not followed, since its effects are all in the fields.
                    is_called = code.is_special_method(name, member) and not (is_program and name in _CONSTRUCTORS)
                    if is_called or (name in self.names and type(member) in PLAIN and name not in _SET_BY_PYTHON):
                        yield name
                elif not (isinstance(member, enum.Enum) and isinstance(member, owner)) and name != "_abc_impl":
                    is_hook = inspect.isfunction(member) and any(hasattr(base, name) for base in hooks)
                    if is_hook or any_name or name in self.names:
                        yield name


def _is_special(name: str) -> bool:
    """Whether the name starts and ends with an underscore, like `__eq__` or an enum's `_missing_`."""
    return len(name) > 2 and name[0] == name[-1] == "_"


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def declaration(cls: Any) -> dict[str, Any]:
    """Returns what a class statement declares apart from its methods. Python generates further methods from that."""
    found: dict[str, Any] = {"bases": cls.__bases__, "metaclass": type(cls), "match": vars(cls).get("__match_args__")}
    if issubclass(cls, enum.Enum):
        found["members"] = [
            (name, member.value, {key: x for key, x in vars(member).items() if not _is_special(key)})
            for name, member in cls.__members__.items()
        ]
    if issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        found["defaults"] = cls._field_defaults
    if options := vars(cls).get("__dataclass_params__"):
        found["options"] = options.eq, options.order, options.frozen, options.unsafe_hash
        found["fields"] = [
            (
                x.name,
                x.init,
                x.compare,
                x.repr,
                [y for y in (x.default, x.default_factory) if y is not dataclasses.MISSING],
            )
            for x in dataclasses.fields(cls)
        ]
    return found


class _Mentions(NamedTuple):
    globals: frozenset[str]
    read: frozenset[str]
    """The globals and closure variables that the function uses for more than adding items to them."""
    attributes: frozenset[str]
    """The attribute names that it mentions, even in strings, as `getattr`, `match` and `str.format` take them."""
    imports: tuple[str, ...]


@functools.lru_cache(maxsize=1024)
def _mentions(function: CodeType) -> _Mentions:
    globals, read, attributes, imports = set[str](), set[str](), set[str](), list[str]()
    for unit in code.code_objects(function):
        constants = [x for constant in unit.co_consts for x in (constant if type(constant) is tuple else [constant])]
        attributes |= {x for x in constants if isinstance(x, str) and x.isidentifier()}
        attributes |= {name for x in constants if isinstance(x, str) and "{" in x for name in re.findall(r"\.(\w+)", x)}
        steps: list[dis.Instruction] = [step for step in code.instructions(unit) if step.opname != "EXTENDED_ARG"]
        for step, following in itertools.pairwise(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                globals.add(step.argval)
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                if following.opname not in ("LOAD_ATTR", "LOAD_METHOD") or following.argval not in _ONLY_ADDS:
                    read.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
                attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.append(step.argval)
    return _Mentions(frozenset(globals), frozenset(read), frozenset(attributes), tuple(imports))


def _imported(function: FunctionType, mentions: _Mentions) -> Iterator[ModuleType]:
    """Yields the modules that the function's import statements would give, and imports any that are not loaded."""
    for name in mentions.imports:
        for level in (0, 1, 2):
            try:
                yield __import__(name, function.__globals__, None, (), level)
                yield __import__(name, function.__globals__, None, sorted(mentions.attributes), level)
                break
            except (ImportError, KeyError, ValueError):
                continue  # the import may be relative, or may be one that the function expects to fail
