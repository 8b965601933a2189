"""Reading and setting attributes, by Python's rules of lookup."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import itertools
import re
import sys
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from pregel_dataflow.compiler import reads
from pregel_dataflow.compiler.foreign import HELD, is_pure
from pregel_dataflow.compiler.objects import NUMBERS, Bound, Wide, is_ours
from pregel_dataflow.compiler.outside import SELF, Outside, is_constant
from pregel_dataflow.compiler.registry import CLASSES, FIELDS, HOOKS, STAND_INS, Intrinsic, Plain
from pregel_dataflow.compiler.state import Join, Refusal
from pregel_dataflow.compiler.types import INT, NEVER, Instance, Static, Value, Word, has_changeable, static, struct
from pregel_dataflow.model import code
from pregel_dataflow.model.reach import MISSING


class Super(Plain):
    after: Any
    owner: Any


def is_generated(function: Any) -> bool:
    """Whether the function is a special method that `dataclass` or `namedtuple` generated."""
    return (
        isinstance(function, FunctionType)
        and function.__code__.co_qualname.startswith(("__create_fn__", "<lambda>"))
        and function.__code__.co_filename == "<string>"
        and function.__name__.startswith("__")
    )


class Attributes(Outside):
    def class_of(self, value: Value) -> Any:
        return type(self.program) if value.known is SELF else value.type.cls

    def member(self, cls: Any, name: str, after: Any = None) -> Any:
        """Returns a class's attribute, or MISSING. For a built-in class it comes from the library's stand-in."""
        if (cls, name, after) not in self._members:
            self._members[cls, name, after] = self._look_up(cls, name, after)
        return self._members[cls, name, after]

    @functools.cached_property
    def _members(self) -> dict[Any, Any]:
        return {}

    def _look_up(self, cls: Any, name: str, after: Any) -> Any:
        order = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
        if cls in NUMBERS or cls is Wide:
            order = (HOOKS["Number"],)
        for base in order:
            if base is enum.Flag or (base in CLASSES and base is not object and not issubclass(cls, enum.Enum)):
                return self.member(CLASSES[base], name)
            if is_ours(base):
                found = vars(base).get(name, MISSING)
            elif code.is_library_class(base):
                continue
            else:
                found = self.note((base, name, "raw"), functools.partial(reads.own_member, base, name))
                if getattr(found, "__module__", None) == "enum" and callable(found):
                    continue
                if name in ("_replace", "_asdict", "_make", "__repr__") and hasattr(base, "_fields"):
                    found = found if code.as_function(found) else vars(HOOKS["NamedTuple"]).get(name, MISSING)
                elif is_generated(getattr(found, "__wrapped__", found)) and name not in ("__init__", "__new__"):
                    found = self.memory.closures.setdefault((base, name), HOOKS["generated"](base, name) or MISSING)
            if found is not MISSING and not isinstance(found, MemberDescriptorType):
                return found
        return MISSING

    def method(self, owner: Value, name: str) -> Value | None:
        """Returns a bound special method, or None. Like Python, it looks in the class and not in the instance."""
        found = self.member(self.class_of(owner), name)
        return None if found is MISSING or found is None else self._bind(found, owner, name)

    def _bind(self, found: Any, owner: Value, name: str) -> Value:
        cls = self.class_of(owner)
        if isinstance(found, property):
            return self.call(static(found.fget), [owner])
        if isinstance(found, functools.cached_property):
            result = self.call(static(found.func), [owner])
            if has_changeable(owner.type) or has_changeable(result.type):
                raise Refusal(f"{cls.__name__}.{name} is cached, and it or its object can be changed; use @property")
            return result
        if isinstance(found, staticmethod):
            return static(found.__func__)
        if isinstance(found, classmethod):
            return struct(Bound, [static(found.__func__), static(cls)])
        if isinstance(found, (FunctionType, Intrinsic, functools._lru_cache_wrapper)):
            return struct(Bound, [static(found), owner])
        if hasattr(type(found), "__get__"):
            raise Refusal(f"{cls.__name__}.{name} does not compile")
        return self._of_class(cls, name)

    def attribute(self, owner: Value, name: str) -> Value:
        return self.dispatch(owner, lambda each: self._attribute(each, name))

    def _attribute(self, owner: Value, name: str) -> Value:
        cls = owner.type.cls
        if cls is Super:
            found = self.member(self.class_of(owner.parts[1]), name, owner.parts[0].known)
            if found is MISSING and name in ("__init__", "__post_init__"):
                return static(HOOKS["do_nothing"])
            return self._missing(owner, name) if found is MISSING else self._bind(found, owner.parts[1], name)
        if name == "__class__":
            return self.call(static(type), [owner])
        if isinstance(owner.type, Static):
            return self._of_static(owner, name)
        if owner.type.python is np.ndarray and name == "address" and self.ahead_from is not None:
            self.flags.add("arrays ahead")  # type: ignore[attr-defined]
        if name in (names := FIELDS.get(cls) or (getattr(cls, "_fields", ()) if owner.is_tuple else ())):
            return owner.parts[names.index(name)]
        if name == "_fields" and owner.is_tuple and hasattr(cls, "_fields"):
            return self.constant(names)
        found = self.member(cls, name)
        if isinstance(owner.type, Word) and issubclass(cls, enum.Enum):
            if name == "value" and issubclass(cls, enum.Flag):
                return Value(INT, owner.words)
            if name in ("name", "value") or name in cls.__members__ or name in vars(next(iter(cls))):
                return self.for_each_member(owner, lambda member: self._of_object(member, name))

        def of_class() -> Value:
            return self._missing(owner, name) if found is MISSING else self._bind(found, owner, name)

        if isinstance(found, property):
            return of_class()
        return self.choose(self.has_field(owner, name), lambda: self.field(owner, name), of_class)

    def for_each_member(self, value: Value, action: Any) -> Value:
        if value.is_known:
            return action(value.known)  # type: ignore[no-any-return]
        cls, arms = value.type.cls, []
        members = list(cls)
        if issubclass(cls, enum.Flag):
            if len(members) > 6:
                raise Refusal("the text of a flag with more than six bits does not compile; use its value")
            members = [
                cls(sum(x.value for x in some)) for count in range(7) for some in itertools.combinations(members, count)
            ]
        for member in members:
            is_it = self.boolean(self.emit(f"icmp eq i64 {value.word}, {self.constant(member).word}"))
            self.fork(is_it, yes := Join(), no := Join())
            arms.append((yes, functools.partial(action, member)))
            self.land(no)
        self.arm(Join(), self.fail)
        return self.branches(*arms)

    def _missing(self, owner: Value, name: str) -> Value:
        if fallback := self.method(owner, "__getattr__"):
            return self.call(fallback, [self.constant(name)])
        if issubclass(owner.type.cls, enum.Enum) and hasattr(type(next(iter(owner.type.cls)).value), name):
            return self.attribute(self.attribute(owner, "value"), name)
        held = owner.parts[1].known if owner.type.cls is HOOKS["Handle"] else owner.type.python
        if (
            inspect.isroutine(method := getattr(held, name, None))
            and not hasattr(method, "__self__")
            and is_pure(method)
        ):
            return struct(Bound, [struct(Bound, [static(HOOKS["through_python"]), static(method)]), owner])
        if owner.type.cls is HOOKS["Handle"] and hasattr(HELD[held], name) and not inspect.isroutine(method):
            return self.call(static(HOOKS["through_python"]), [static(getattr), owner, self.constant(name)])
        is_slot = isinstance(method, MemberDescriptorType) and not code.is_library_class(held)
        if (hasattr(held, name) and not is_slot) or held is object:
            raise self.unsupported(owner, f"{held.__name__}.{name}")
        return self.throw(AttributeError)  # type: ignore[no-any-return]

    def unsupported(self, operand: Value, what: str) -> Refusal:
        if operand.type.cls is HOOKS["Opaque"]:
            return Refusal("looking into a value of no known class does not compile; annotate its type")
        return Refusal(f"{what} does not compile")

    def _of_static(self, owner: Value, name: str) -> Value:
        object = owner.known
        if object is SELF:
            found = inspect.getattr_static(self.program, name, MISSING)
            own = name in getattr(self.program, "__dict__", ()) and not hasattr(type(self.program), name)
            if found is MISSING:
                self.note((SELF, name, "absent"), functools.partial(reads.has_field, name))
                return self._missing(owner, name)
            if isinstance(found, property) and not own:
                return self._bind(self.member(type(self.program), name), owner, name)
            return self.from_outside((SELF, f"self.{name}"), functools.partial(reads.field, name), is_field=True)
        if isinstance(object, type):
            return self._of_class(object, name)
        if is_ours(type(object)) and hasattr(object, name):
            return self.fixed(getattr(object, name))
        if (found := self.member(type(object), name)) is not MISSING and type(object) in CLASSES:
            return self._bind(found, owner, name)
        return (
            self._of_object(object, name)
            if self._has(object, name) and not (isinstance(object, re.Pattern) and callable(getattr(object, name)))
            else self._missing(owner, name)
        )

    def _is_settled(self, owner: Any) -> bool:
        """Whether the object's attributes need no record of reads, as they are the same in every run."""
        if not isinstance(owner, ModuleType):
            return is_ours(owner if isinstance(owner, type) else type(owner))
        return not self.frame.definition.is_users and _is_of_library(owner)

    def _has(self, owner: Any, name: str) -> Any:
        if self._is_settled(owner):
            return hasattr(owner, name)
        return self.note((id(owner), name, "present"), functools.partial(reads.has_attribute, owner, name))

    def _of_class(self, cls: Any, name: str) -> Value:
        if not self._has(cls, name):
            return self.throw(AttributeError)  # type: ignore[no-any-return]
        original = getattr(cls, name)
        if callable(original) and original.__hash__ and original in STAND_INS:
            return static(STAND_INS[original])
        if isinstance(found := self.member(cls, name), classmethod):
            return struct(Bound, [static(found.__func__), static(cls)])
        return (
            static(self.memory.closures.setdefault(original, original))
            if inspect.isbuiltin(original)
            else self._of_object(cls, name)
        )

    def _of_object(self, owner: Any, name: str) -> Value:
        if self._is_settled(owner) and is_constant(getattr(owner, name)):
            return self.fixed(getattr(owner, name))
        title = f"{owner.__name__}.{name}" if isinstance(owner, (type, ModuleType)) else name
        return self.from_outside((id(owner), title), functools.partial(reads.attribute, owner, name))

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        self.effects += self.frame.definition.is_users and self.frame.definition.function.__name__ != "__init__"
        self.dispatch(owner, lambda each: self._set_attribute(each, name, value))

    def _set_attribute(self, owner: Value, name: str, value: Value) -> None:
        cls = self.class_of(owner)
        if owner.known is SELF:
            raise Refusal(f"assigning to self.{name} does not compile; keep state in the vertex's value")
        if isinstance(found := self.member(cls, name), property):
            self.call(static(found.fset), [owner, value]) if found.fset else self.throw(AttributeError)
        elif isinstance(owner.type, Static) and owner.known is not None:
            raise Refusal(f"assigning to .{name} of a class or module does not compile; keep state in a value")
        elif not isinstance(owner.type, Instance) or (not cls.__dictoffset__ and not hasattr(cls, name)):
            self.throw(AttributeError)
        elif _is_frozen(cls, name):
            self.throw(dataclasses.FrozenInstanceError)
        elif setter := self.method(owner, "__setattr__"):
            self.call(setter, [self.constant(name), value])
        elif _may_have(cls, name) or owner.type.shape.type_of(name) is not NEVER:
            self.set_field(owner, name, value)
        else:
            self.fail("an object gets an attribute that its class never mentions")


def _is_frozen(cls: Any, name: str) -> bool:
    """Whether the attribute is frozen. A plain subclass of a frozen dataclass may set attributes of its own."""
    frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[union-attr]
    return bool(frozen and ("__dataclass_params__" in vars(cls) or name in cls.__dataclass_fields__))


@functools.lru_cache(4096)
def _may_have(cls: Any, name: str) -> bool:
    """Whether the class may have this attribute. If not, an assignment is likely meant for another type of a union."""
    if is_ours(cls) or cls.__init__ is object.__init__ or name in getattr(cls, "__dataclass_fields__", ()):
        return True
    members = [getattr(member, "fset", member) for base in cls.__mro__ for member in vars(base).values()]
    functions = filter(None, map(code.as_function, members))
    return hasattr(cls, name) or any(name in function.__code__.co_names for function in functions)


@functools.lru_cache(256)
def _is_of_library(module: ModuleType) -> bool:
    """Whether the module is Python's, NumPy's or the engine's. A notebook has no file either."""
    file = code.file_of(module)
    return not code.is_users_file(file) if file else module.__name__ in sys.builtin_module_names
