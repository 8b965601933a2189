"""What the generated cases have at hand: some classes, and hard values of each type."""
# ruff: noqa: F401

import bisect
import cmath
import contextlib
import copy
import decimal
import enum
import functools
import hashlib
import heapq
import itertools
import json
import math
import operator
import random
import re
import statistics
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import asdict, astuple, dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

import pregel_dataflow as pregel
from fuzz.subclasses import Debt, Dial, Fee, Gauge, Meter, Money, Shifted, Span

TABLE = (3, 1, 2)
WORDS = {"wire", "a", "é"}
BY_CLASS = {int: 1, str: 2}
HALF = Fraction(1, 2)


class Color(enum.Enum):
    RED = 1
    GREEN = 2
    BLUE = 3

    def following(self):
        return Color(self.value % 3 + 1)


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: float = 0.5

    def norm(self):
        return abs(self.x)


@dataclass(frozen=True, order=True)
class Version:
    major: int
    tag: str = ""

    def __add__(self, other):
        return Version(self.major + other.major, max(self.tag, other.tag))


@dataclass
class Box:
    count: int = 0
    items: list[float] = field(default_factory=list)

    @property
    def mean(self):
        return sum(self.items, 0.0) / len(self.items)


class Tally:
    def __init__(self, total=0):
        self.total, self.seen = total, {}

    def add(self, word):
        self.seen[word] = self.seen.get(word, 0) + 1
        self.total += len(word)
        return self

    def __len__(self):
        return len(self.seen)

    def __eq__(self, other):
        return isinstance(other, Tally) and self.seen == other.seen


def either(first, one, *, other):
    return one if first else other


def attempt(convert, given):
    try:
        return convert(given)
    except ValueError:
        return 0


def refuse_odd(number):
    try:
        if number % 2:
            raise KeyError(f"{number} is odd")
        return number // 2
    except LookupError:
        return -1


def twice(items):
    for item in items:
        yield item
        yield item


def describe(thing):
    match thing:
        case None | Color.RED:
            return "nothing"
        case Point(x=0) | 0 | "":
            return "zero"
        case Point(x, y) if x > y:
            return f"right of {x}"
        case [first, *rest] if rest:
            return f"{first} and {len(rest)} more"
        case float() | str():
            return "float or text"
        case _:
            return "other"


INTS = [0, 1, 2, 3, -1, -3, 5, 8, 16, 40, 97, -100, 2**31, 2**53 - 1, 2**53 + 1, 2**61 - 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, 0.1, -1.5, 2.5, 3.0, 1e-9, 123.456, 1e16, 2.0**53, -(2.0**63), 1e308, math.inf, math.nan]
TEXTS = ["", "a", "b", "wire", "a,b,,c", " x y ", "é", "Ab", "12", "-3", "日本", "😀a", "ß"]
DECIMALS = ["0", "-0.00", "1.10", "-2.5", "1E+3", "0.005", "3", "-19.995", "7.000", "1E-9", "123456789012345678.9"]
DECIMALS += ["0." + "9" * 28, "-0." + "3" * 28, "1" * 40, "5E-60", "0E+30"]
MOMENTS = [datetime(1970, 1, 1), datetime(2024, 2, 29, 12, 30, 1, 5), datetime(1969, 12, 31, 23, 59), datetime.max]


def hard_value(kind, draws):
    def some(item):
        return [hard_value(item, draws) for _ in range(draws.choice([0, 1, 2, 3, 3, 5, 9, 20]))]

    def tame(values, share):
        """Mostly from the start of the list, or few cases would get past their first hard value."""
        return draws.choice(values if draws.random() < 0.2 else values[:share])

    if kind[0] == "?":
        return hard_value(kind[1:], draws) if draws.random() < 0.6 else None
    outer, _, inner = kind.removesuffix("]").partition("[") if kind[-1] == "]" else (kind, "", "")
    key, _, item = inner.partition(",")
    size = draws.choice([0, 1, 2, 2, 2, 2, 2, 3])
    return {
        "int": lambda: tame(INTS, 12),
        "float": lambda: tame(FLOATS, 9),
        "num": lambda: hard_value(draws.choice(["int", "float"]), draws),
        "bool": lambda: draws.random() < 0.5,
        "str": lambda: draws.choice([*TEXTS, "wire", "wire", "a"]),
        "pair": lambda: (hard_value("int", draws), hard_value("str", draws)),
        "Point": lambda: Point(hard_value("int", draws), hard_value("float", draws)),
        "Version": lambda: Version(*hard_value("pair", draws)),
        "Box": lambda: Box(hard_value("int", draws), some("float")),
        "Tally": lambda: Tally(draws.randrange(9)).add(hard_value("str", draws)),
        "Color": lambda: draws.choice(list(Color)),
        "Level": lambda: draws.choice(list(Level)),
        "Access": lambda: Access(draws.randrange(4)),
        "datetime": lambda: tame(MOMENTS, 3),
        "date": lambda: tame(MOMENTS, 3).date(),
        "timedelta": lambda: timedelta(
            draws.choice([0, 1, -1, 400]), draws.choice([0, 1, 86399]), draws.choice([0, 7])
        ),
        "Decimal": lambda: Decimal(tame(DECIMALS, 9)),
        "complex": lambda: complex(hard_value("float", draws), hard_value("float", draws)),
        "Fraction": lambda: Fraction(tame(INTS, 12), tame(INTS, 12) or 7),
        "time": lambda: tame(MOMENTS, 3).time(),
        "Money": lambda: draws.choice([Money, Debt, Fee])(draws.randrange(-3, 9)),
        "Span": lambda: draws.choice([Span, Shifted])(draws.randrange(3), draws.randrange(5)),
        "Meter": lambda: draws.choice([Meter, Gauge, Dial])(draws.randrange(-3, 9)),
        "vector": lambda: np.array([hard_value("float", draws) for _ in range(size)], float),
        "ivector": lambda: np.array([hard_value("int", draws) for _ in range(size)], int),
        "octets": lambda: np.array([draws.choice([0, 1, 200, 255]) for _ in range(size)], np.uint8),
        "matrix": lambda: np.array([[hard_value("float", draws) for _ in range(2)] for _ in range(2)]),
        "list": lambda: some(inner),
        "tuple": lambda: tuple(some(inner)),
        "set": lambda: {each for each in some(inner) if each == each},
        "frozenset": lambda: frozenset(some(inner)),
        "deque": lambda: deque(some(inner)),
        "Counter": lambda: Counter(some(inner)),
        "defaultdict": lambda: defaultdict(list, {each: [1] for each in some(inner)}),
        "dict": lambda: {each: hard_value(item, draws) for each in some(key)},
    }[outer]()
