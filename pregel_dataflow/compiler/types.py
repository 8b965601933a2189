"""The type that the compiler gives to each expression, and its layout in words.

Types are exact: a variable that may hold an int or a float is a union of the two, with a tag.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pregel_dataflow.model.sharing import is_changeable

UNKNOWN: Any = object()
_ages = itertools.count()
_ALL = "*"


class Type:
    cls: Any
    """The class whose methods apply: the user's, or the library's stand-in."""
    width: int

    @property
    def python(self) -> Any:
        """The class that the program sees."""
        return vars(self.cls).get("__stands_for__", self.cls)

    @property
    def family(self) -> Any:
        """A key for joining types. Types of one family join into one type, and those of several into a union."""
        return self

    @property
    def members(self) -> tuple[Type, ...]:
        return (self,)

    def __str__(self) -> str:
        if self.cls.__name__ == "Handle" and isinstance(self, Struct):
            return str(self.parts[1].object.__name__)  # type: ignore[attr-defined]
        module = "numpy." if self.python.__module__ == "numpy" else ""
        return "None" if self == NONE else module + str(self.python.__name__).lstrip("_")


@dataclass(frozen=True)
class Word(Type):
    """A number of Python's or NumPy's, or the position of an enum's member. A float32 is held as a float64."""

    cls: Any
    width = 1


@dataclass(eq=False)  # a frozen dataclass takes twice as long to make
class Static(Type):
    """An object that is known when compiling, such as None, a class or a function."""

    object: Any
    width = 0

    @property
    def cls(self) -> Any:
        return type(self.object)

    def __eq__(self, other: Any) -> bool:
        return type(other) is Static and other.object is self.object

    def __hash__(self) -> int:
        return id(self.object)


@dataclass(unsafe_hash=True)
class Struct(Type):
    """A tuple, or another value that never changes and has no identity."""

    cls: Any
    parts: tuple[Type, ...]

    def __post_init__(self) -> None:
        self.width = sum([part.width for part in self.parts])

    @property
    def family(self) -> Any:
        if self.python is tuple or issubclass(self.cls, tuple):
            return self.python
        return self.cls, *(_outline(part) for part in self.parts)


def _outline(part: Type) -> Any:
    """Returns what a field adds to its struct's family. The library's classes are specialized on this."""
    if isinstance(part, Struct) and part.cls is tuple:
        return tuple(map(_outline, part.parts))
    return part.family


@dataclass(eq=False)
class Shape:
    """The attribute types shared by all objects that may reach the same place. They only ever widen."""

    types: dict[str, Type] = field(default_factory=dict)
    relied_on: set[str] = field(default_factory=set)
    """The attributes whose types this pass has built into its code. If one of them widens, another pass is needed."""
    shared: bool = False
    """Whether such an object may be part of a field or a global."""
    read_ahead: set[str] = field(default_factory=set)
    """The attributes that an eagerly run generator reads."""
    merged_into: Shape | None = None
    age: int = field(default_factory=lambda: next(_ages))

    @property
    def root(self) -> Shape:
        return self.merged_into.root if self.merged_into else self

    @property
    def fields(self) -> dict[str, Type]:
        """The types of all attributes. The pass then relies on them, and on there being no others."""
        self.relied_on.add(_ALL)
        return self.types

    def type_of(self, name: str) -> Type:
        """Returns an attribute's type, which the pass then relies on. It is NEVER if there is no such attribute."""
        self.relied_on.add(name)
        return self.types.get(name, NEVER)

    def is_relied_on(self, name: str) -> bool:
        return name in self.relied_on or _ALL in self.relied_on

    def words_before(self, name: str | None) -> int:
        """Returns the position of an attribute in an object, or with None the object's size. Word 0 has flags."""
        kinds = itertools.takewhile(lambda pair: pair[0] != name, self.root.types.items())
        return 1 + sum(kind.width for _, kind in kinds)


@dataclass(frozen=True)
class Instance(Type):
    """A mutable object, which is held by its address."""

    cls: Any
    origin: Shape
    width = 1

    @property
    def shape(self) -> Shape:
        return self.origin.root

    @property
    def family(self) -> Any:
        return self.cls


@dataclass(frozen=True)
class Union(Type):
    """A tagged union. Its first word is the position of a member in `choices`, and that member's words follow."""

    choices: tuple[Type, ...]
    cls = object

    def __post_init__(self) -> None:
        vars(self).update(width=1 + max(member.width for member in self.choices) if self.choices else 0)

    @property
    def members(self) -> tuple[Type, ...]:
        return self.choices

    def __str__(self) -> str:
        return " | ".join(map(str, self.choices))


class Unset:
    """What a variable holds before it is assigned."""


class Poison:
    """The result of something that does not compile."""


INT, FLOAT, BOOL = Word(int), Word(float), Word(bool)
NONE, UNSET, POISON, NEVER = Static(None), Static(Unset()), Static(Poison()), Union(())


def union_of(members: Sequence[Type]) -> Type:
    return members[0] if len(members) == 1 else Union(tuple(members))


def alike(a: Type, b: Type) -> bool:
    """Whether two types have the same layout."""
    if a is b:
        return True
    if isinstance(a, Instance) and isinstance(b, Instance):
        return a.shape is b.shape and a.cls is b.cls
    if isinstance(a, Struct) and isinstance(b, Struct):
        return a.cls is b.cls and len(a.parts) == len(b.parts) and all(map(alike, a.parts, b.parts))
    if isinstance(a, Union) and isinstance(b, Union):
        return len(a.choices) == len(b.choices) and all(map(alike, a.choices, b.choices))
    return a == b


def within(kind: Type, seen: set[Shape] | None = None) -> Iterator[Type]:
    """Yields a type and the types that it is made of. With `seen`, it also follows the attributes of objects."""
    yield kind
    parts: Sequence[Type] = kind.parts if isinstance(kind, Struct) else kind.choices if isinstance(kind, Union) else ()
    if isinstance(kind, Instance) and seen is not None and kind.shape not in seen:
        seen.add(kind.shape)
        parts = list(kind.shape.fields.values())
    for part in parts:
        yield from within(part, seen)


def has_changeable(kind: Type) -> bool:
    parts = (part for part in within(kind, set()) if isinstance(part, (Instance, Struct)))
    return any(is_changeable(part.python) for part in parts)


@dataclass(slots=True, eq=False)
class Value:
    """A typed value in the IR. A struct has `parts`, any other value has `words`, and a constant also has `known`."""

    type: Type
    words: tuple[str, ...] = ()
    parts: tuple[Value, ...] = ()
    known: Any = UNKNOWN

    @property
    def word(self) -> str:
        return self.words[0]

    @property
    def is_known(self) -> bool:
        return self.known is not UNKNOWN

    @property
    def is_poison(self) -> bool:
        return self.known is POISON.object

    @property
    def is_tuple(self) -> bool:
        """Whether the value is a tuple whose length is known when compiling."""
        return isinstance(self.type, Struct) and issubclass(self.type.cls, tuple)

    def flat(self) -> list[str]:
        return [word for part in self.parts for word in part.flat()] if self.parts else list(self.words)

    def renamed(self, cls: Any) -> Value:
        return struct(cls, self.parts)

    def unknown(self) -> Value:
        return dataclasses.replace(self, known=UNKNOWN)


def static(object: Any) -> Value:
    return Value(Static(object), (), (), object)


def struct(cls: Any, parts: Sequence[Value]) -> Value:
    constant = cls is tuple and all(part.known is not UNKNOWN for part in parts)
    known = tuple([part.known for part in parts]) if constant else UNKNOWN
    return Value(Struct(cls, tuple([part.type for part in parts])), (), tuple(parts), known)


def of_words(kind: Type, words: Iterator[str]) -> Value:
    if isinstance(kind, Struct):
        return struct(kind.cls, [of_words(part, words) for part in kind.parts])
    if isinstance(kind, Static):
        return static(kind.object)
    return Value(kind, tuple(itertools.islice(words, kind.width)))


NOTHING = static(None)
