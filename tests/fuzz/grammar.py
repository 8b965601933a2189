"""Writes well-typed Python at random. A case is the body of a function, which ends in a `return`."""

import functools
import itertools
import re

from fuzz import library_templates, number_templates, text_templates
from fuzz.templates import HASHABLE, ITEMS, LITERALS, ORDERED, SIMPLEST, STATEMENTS, TEMPLATES

_HOLE = re.compile(r"<(?:(\w+):([^|<>\s]+)\|)?(\??[A-Za-z][\w\[\],?]*)>")
_VARIABLE = re.compile(r"@(\w):([\w?]+(?:\[[\w,]+\])?)|\$([\w?]+(?:\[[\w,]+\])?)")
_TEMPLATES = [*TEMPLATES.items(), *number_templates.TEMPLATES.items(), *text_templates.TEMPLATES.items()]
_TEMPLATES += library_templates.TEMPLATES.items()
_STATEMENTS = STATEMENTS + number_templates.STATEMENTS
_RANGES = {"T": ITEMS, "U": ITEMS, "K": HASHABLE, "O": ORDERED}
_LETTER = re.compile(r"\b[TUKO]\b")


@functools.cache
def _split(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" ; ")]


def _bindings(pattern, wanted):
    """What the letters in a pattern must stand for to give a type, or None."""
    letters = _LETTER.findall(pattern)
    found = re.fullmatch(_LETTER.sub("(.+?)", re.escape(pattern)), wanted)
    if found and all(
        letter == "T" or part in _RANGES[letter] for letter, part in zip(letters, found.groups(), strict=True)
    ):
        return dict(zip(letters, found.groups(), strict=True))
    return None


@functools.cache
def _types_in(template):
    kinds = [kind for found in (*_HOLE.findall(template), *_VARIABLE.findall(template)) for kind in found[1:]]
    return set(re.findall(r"\w+", " ".join(kinds)))


def plain(kind):
    return kind.replace("??", "?")


class Writer:
    """`choose(options)` makes each choice."""

    _options = {}

    def __init__(self, choose, inputs, theme):
        """The types of the `theme` occur beside numbers and bools."""
        self.types = [*theme, *theme, "int", "float", "bool", "num", *["str"] * bool(theme)]
        self.words = {word for kind in self.types for word in re.findall(r"\w+", kind)} | {
            "small",
            "rounding",
            *_RANGES,
        }
        self.words |= {"items", "list", "tuple"} if theme else set()
        self.choose, self.inputs, self.scope = choose, inputs, []
        self.expressions, self._names = 0, itertools.count()

    @classmethod
    def options(cls, kind):
        if kind not in cls._options:
            found = [(text, _bindings(pattern, kind)) for pattern, text in _TEMPLATES]
            found += [each for each in found[2:] for _ in range(3)]  # those for any type would crowd out the rest
            cls._options[kind] = [(x, bound) for text, bound in found if bound is not None for x in _split(text)]
        return cls._options[kind]

    def within_theme(self, options, text_of):
        """Now and then, or if it must, it strays."""
        for _ in range(self.choose([1, *[30] * 19]) if "list" in self.words else 30):
            if _types_in(text_of(option := self.choose(options))) <= self.words:
                break
        return option

    def leaves(self, kind):
        names = [name for name, each in self.scope if each == kind]
        return [*names * 3, *self.inputs.get(kind, ()) * 3, *LITERALS.get(kind, ())]

    def expression(self, kind, depth, may_be_leaf=True):
        kind = plain(kind)
        leaves = self.leaves(kind)
        if leaves and may_be_leaf and (depth <= 0 or not self.choose(range(5))):
            return f"({self.choose(leaves)})"
        if depth <= 0:
            template, bound = next(
                (x, bound) for key, x in SIMPLEST.items() if (bound := _bindings(key, kind)) is not None
            )
        else:
            template, bound = self.within_theme(self.options(kind), lambda option: option[0])
            self.expressions += not _HOLE.fullmatch(template)
        return f"({self.fill(template, dict(bound), depth - 1)})"

    def resolve(self, kind, bound):
        def of(letter):
            if letter[0] not in bound:
                bound[letter[0]] = self.within_theme(_RANGES[letter[0]], lambda kind: f"<{kind}>")
            return bound[letter[0]]

        return plain(_LETTER.sub(of, kind))

    def fill(self, template, bound, depth):
        def hole(found):
            name, given, kind = found.groups()
            outer = list(self.scope)
            if name:
                self.scope = [*(each for each in outer if each[0] != name), (name, self.resolve(given, bound))]
            elif re.search(r"for x in|lambda x", template):
                self.scope = [each for each in outer if each[0] != "x"]
            text = self.expression(self.resolve(kind, bound), depth)
            self.scope = outer
            return text

        return _HOLE.sub(hole, template)

    def declare(self, kind):
        self.scope.append((name := f"v{next(self._names)}", kind))
        return name

    def statement(self, depth, in_loop):
        template, bound, before, used, declared = self.within_theme(_split(_STATEMENTS), str), {}, [], {}, []
        patterns = [found[2] for found in _VARIABLE.findall(template) if found[2]]
        fitting = [(name, _bindings(patterns[0], kind)) for name, kind in self.scope] if patterns else []
        if (fitting := [each for each in fitting if each[1] is not None]) and self.choose(range(4)):
            used[patterns[0]], bound = self.choose(fitting)

        def variable(found):
            if found[1]:
                declared.append((f"v{next(self._names)}", self.resolve(found[2], bound)))
                return declared[-1][0]
            if found[3] not in used:
                value = self.expression(kind := self.resolve(found[3], bound), 1)
                used[found[3]] = self.declare(kind)
                before.append(f"{used[found[3]]} = {value}")
            return used[found[3]]

        self.expressions += 1
        text = self.fill(_VARIABLE.sub(variable, template), bound, 1)
        if not text.endswith(":"):
            self.scope += declared
            return [*before, text]
        outer, loops = list(self.scope), text.startswith(("for", "while"))
        self.scope += declared
        lines = [*before, text, *self.block(depth - 1, in_loop or loops)]
        self.scope = list(outer)
        if text == "try:":
            lines += ["except (KeyError, IndexError, ZeroDivisionError, ValueError):", *self.block(0, in_loop)]
        elif not text.startswith("with") and not self.choose(range(3)):
            lines += ["else:", *self.block(depth - 1, in_loop)]
        self.scope = outer
        return lines

    def block(self, depth, in_loop):
        lines = [
            line for _ in range(self.choose([1, 2]) if depth >= 0 else 0) for line in self.statement(depth, in_loop)
        ]
        if in_loop and not self.choose(range(4)):
            lines += [f"if {self.expression('bool', 1)}:", f"    {self.choose(['break', 'continue'])}"]
        return [f"    {line}" for line in lines or ["pass"]]

    def mentioning(self, kind, variables):
        """Perhaps a statement, and an expression. They use these variables, if such a pair turns up."""
        counted, names = self.expressions, "|".join(variables)
        for _ in range(200):
            self.expressions, self.scope = counted, list(variables.items())
            lines = [
                *(self.statement(0, False) if self.choose([0, 1]) else ()),
                self.expression(kind, self.choose([1, 2])),
            ]
            if all(re.search(rf"\b({names})\b", line) and "FUEL" not in line for line in (lines[0], lines[-1])):
                return lines
        self.scope = []
        return [self.expression(kind, 1)]

    def case(self):
        """Some statements, and then an expression and the variables."""
        lines = [line for _ in range(self.choose([0, 0, 0, 1, 2, 4])) for line in self.statement(2, False)]
        result = self.expression(self.choose(self.types), self.choose([1, 2, 2, 3, 3]), may_be_leaf=False)
        if any("FUEL" in line for line in lines):
            lines = ["fuel = 0", *(line.replace("next(FUEL)", "(fuel := fuel + 1) < 6") for line in lines)]
        return [*lines, f"return {', '.join([result, *(name for name, _ in self.scope)])},"]
