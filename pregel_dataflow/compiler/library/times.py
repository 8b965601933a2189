"""Dates, times and durations, as days or microseconds. A time is either without a zone or in UTC."""

from __future__ import annotations

import datetime
import operator
from typing import Any

from pregel_dataflow.compiler.library.machine import give_up, poke_small, refuse
from pregel_dataflow.compiler.library.memory import allocate
from pregel_dataflow.compiler.library.numbers import index, nearest
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import each
from pregel_dataflow.compiler.library.text import hash_of_bytes
from pregel_dataflow.compiler.registry import PURE, Plain, apart, by_type, replaces, stands_for

PURE.update([datetime.datetime, datetime.date, datetime.timedelta])
_SECOND = 10**6
_DAY = 86400 * _SECOND
_LAST_DAY = datetime.date.max.toordinal()
_MICROSECOND = datetime.timedelta(microseconds=1)


def _comparison(test: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if type(other) is not type(self):
            return False if test is operator.eq and isinstance(other, _Counted) else NotImplemented
        if isinstance(self, Datetime) and self.tzinfo is not other.tzinfo:
            return False if test is operator.eq else give_up()
        return test(self.ticks, other.ticks)

    return compare


class _Counted(Plain):
    ticks: int

    __eq__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, [operator.eq, operator.lt, operator.le, operator.gt, operator.ge]
    )


@stands_for(datetime.timedelta)
class Timedelta(_Counted):
    @staticmethod
    def parts_of(value: datetime.timedelta) -> Any:
        return (value // _MICROSECOND,)

    @property
    def days(self) -> int:
        return self.ticks // _DAY

    @property
    def seconds(self) -> int:
        return self.ticks % _DAY // _SECOND

    @property
    def microseconds(self) -> int:
        return self.ticks % _SECOND

    def total_seconds(self) -> float:
        return self.ticks / _SECOND

    def __bool__(self) -> bool:
        return self.ticks != 0

    def __hash__(self) -> int:
        return hash((self.days, self.seconds, self.microseconds))

    def __neg__(self) -> Any:
        return Timedelta(-self.ticks)

    def __abs__(self) -> Any:
        return Timedelta(abs(self.ticks))

    def __add__(self, other: Any) -> Any:
        return Timedelta(self.ticks + other.ticks) if isinstance(other, Timedelta) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return Timedelta(self.ticks - other.ticks) if isinstance(other, Timedelta) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, float):
            return through_python(datetime.timedelta.__mul__, self, other)
        return Timedelta(self.ticks * other) if isinstance(other, int) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, (int, float)):
            return through_python(datetime.timedelta.__truediv__, self, other)
        return self.ticks / other.ticks if isinstance(other, Timedelta) else NotImplemented

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int):
            return Timedelta(self.ticks // other)
        return self.ticks // other.ticks if isinstance(other, Timedelta) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        return Timedelta(self.ticks % other.ticks) if isinstance(other, Timedelta) else NotImplemented


@replaces(datetime.timedelta)
def new_timedelta(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> Any:
    given = days, seconds, microseconds, milliseconds, minutes, hours, weeks
    ticks = each(_whole_ticks, given, (_DAY, _SECOND, 1, 1000, 60 * _SECOND, 3600 * _SECOND, 7 * _DAY))
    if any(each(lambda part: part is None, ticks)):
        return through_python(datetime.timedelta, *given)
    return Timedelta(sum(each(index, ticks)))


@by_type
def _whole_ticks(amount: Any, unit: int) -> Any:
    if isinstance(amount, int):
        return amount * unit
    return (
        int(amount) * unit if isinstance(amount, float) and abs(amount) < 1e15 and nearest(amount) == amount else None
    )


@apart
def _civil(ordinal: int) -> tuple[int, int, int]:
    """Returns the year, month and day of an ordinal. It counts 400-year eras from March, so leap days come last."""
    era, day = divmod(ordinal + 305, 146097)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


def _ordinal(year: Any, month: Any, day: Any) -> int:
    year, month, day = index(year), index(month), index(day)
    if not (1 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= 31):
        give_up()
    past = year - (month < 3)
    ordinal: int = 365 * past + past // 4 - past // 100 + past // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 306
    if _civil(ordinal)[2] != day:
        raise ValueError
    return ordinal


def _hash_of_state(*state: int) -> Any:
    address = allocate(16)
    for at, byte in enumerate(state):
        poke_small(address, at, 8, byte)
    return hash_of_bytes(address, len(state))


class _OnCalendar(_Counted):
    def toordinal(self) -> int:
        return self.ticks

    @property
    def year(self) -> int:
        return _civil(self.toordinal())[0]

    @property
    def month(self) -> int:
        return _civil(self.toordinal())[1]

    @property
    def day(self) -> int:
        return _civil(self.toordinal())[2]

    def weekday(self) -> int:
        return (self.toordinal() + 6) % 7

    def isoweekday(self) -> int:
        return self.weekday() + 1


@stands_for(datetime.date)
class Date(_OnCalendar):
    @staticmethod
    def parts_of(value: datetime.date) -> Any:
        return (value.toordinal(),)

    def __hash__(self) -> Any:
        return _hash_of_state(self.year >> 8, self.year, self.month, self.day)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Timedelta):
            return NotImplemented
        if not 1 <= self.ticks + other.days <= _LAST_DAY:
            raise OverflowError
        return Date(self.ticks + other.days)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, Timedelta):
            return self + Timedelta(-other.days * _DAY)
        return Timedelta((self.ticks - other.ticks) * _DAY) if isinstance(other, Date) else NotImplemented


@replaces(datetime.date)
def new_date(year: Any, month: Any, day: Any) -> Any:
    return Date(_ordinal(year, month, day))


@stands_for(datetime.datetime)
class Datetime(_OnCalendar):
    tzinfo: Any

    @staticmethod
    def parts_of(value: datetime.datetime) -> Any:
        return (value.replace(tzinfo=None) - datetime.datetime.min) // _MICROSECOND + _DAY, value.tzinfo

    def toordinal(self) -> int:
        return self.ticks // _DAY

    def date(self) -> Any:
        return Date(self.toordinal())

    @property
    def hour(self) -> int:
        return self.ticks // (3600 * _SECOND) % 24

    @property
    def minute(self) -> int:
        return self.ticks // (60 * _SECOND) % 60

    @property
    def second(self) -> int:
        return self.ticks // _SECOND % 60

    @property
    def microsecond(self) -> int:
        return self.ticks % _SECOND

    @apart
    def __hash__(self) -> Any:
        if self.tzinfo is not None:
            return hash(Timedelta(self.ticks))
        year, tiny = self.year, self.microsecond
        return _hash_of_state(
            year >> 8, year, self.month, self.day, self.hour, self.minute, self.second, tiny >> 16, tiny >> 8, tiny
        )

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Timedelta):
            return NotImplemented
        if not _DAY <= self.ticks + other.ticks < (_LAST_DAY + 1) * _DAY:
            raise OverflowError
        return Datetime(self.ticks + other.ticks, self.tzinfo)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, Timedelta):
            return self + -other
        if not isinstance(other, Datetime):
            return NotImplemented
        if self.tzinfo is not other.tzinfo:
            raise TypeError
        return Timedelta(self.ticks - other.ticks)


@replaces(datetime.datetime)
def new_datetime(
    year: Any,
    month: Any,
    day: Any,
    hour: Any = 0,
    minute: Any = 0,
    second: Any = 0,
    microsecond: Any = 0,
    tzinfo: Any = None,
) -> Any:
    if tzinfo is not None and tzinfo is not datetime.UTC:
        refuse("a time zone other than UTC does not compile; convert the times to UTC before the run")
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= microsecond < _SECOND):
        give_up()
    seconds = (index(hour) * 60 + index(minute)) * 60 + index(second)
    return Datetime(_ordinal(year, month, day) * _DAY + seconds * _SECOND + index(microsecond), tzinfo)
