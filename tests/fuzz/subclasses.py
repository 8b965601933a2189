"""Families of classes with operators. The results show which method Python chose."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, order=True)
class Money:
    cents: int

    def __add__(self, other):
        return type(self)(self.cents + other.cents) if isinstance(other, Money) else NotImplemented

    def __radd__(self, other):
        return Money(self.cents + other) if isinstance(other, int) else NotImplemented

    def __sub__(self, other):
        return self + -other

    def __neg__(self):
        return Debt(-self.cents)

    def __mul__(self, other):
        return Money(self.cents * other) if isinstance(other, int) else NotImplemented

    __rmul__ = __mul__


class Debt(Money):
    """Overrides reflected methods, which Python tries before those of a left operand of the base class."""

    def __radd__(self, other):
        return Debt(100 + self.cents) if self.cents % 2 else super().__radd__(other)

    def __rsub__(self, other):
        return Fee(200 + self.cents)

    def __gt__(self, other):
        return self.cents < 0 or NotImplemented


@dataclass(frozen=True)
class Fee(Money):
    waived: bool = False

    def __iadd__(self, other):
        return NotImplemented if self.cents > 3 else Fee(300, not self.waived)

    def __bool__(self):
        return not self.waived


class Span(NamedTuple):
    low: int
    high: int

    def __add__(self, other):
        return Span(self.low + other[0], self.high + other[1])

    def __or__(self, other):
        return Span(min(self.low, other.low), max(self.high, other.high))

    def __mul__(self, other):
        return Span(self.low * other, self.high)


class Shifted(Span):
    def __radd__(self, other):
        return Shifted(other[0] + 100, self.high)

    def __ror__(self, other):
        return Shifted(200, other.high) if other.low else NotImplemented

    def __rmul__(self, other):
        return Shifted(self.low, self.high * other)

    def __eq__(self, other):
        return self.low == other[0]

    def __lt__(self, other):
        return self.high < other[1]


class Meter:
    def __init__(self, reading):
        self.reading = reading

    def __add__(self, other):
        return Meter(self.reading + (other.reading if isinstance(other, Meter) else other))

    def __eq__(self, other):
        return self.reading == other.reading if isinstance(other, Meter) else NotImplemented

    def __lt__(self, other):
        return self.reading < other.reading


class Gauge(Meter):
    def __iadd__(self, other):
        self.reading += 100
        return self

    def __radd__(self, other):
        return Gauge(self.reading + 200)

    def __ne__(self, other):
        return self.reading > 2


class Dial(Gauge):
    def __add__(self, other):
        return NotImplemented if isinstance(other, Gauge) else Dial(super().__add__(other).reading)

    def __gt__(self, other):
        return self.reading % 2 == 0
