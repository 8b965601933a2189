"""Dates, times and durations, as days or microseconds. A time is either without a zone or in UTC."""

from __future__ import annotations

import calendar
import datetime
import operator
import sys
from typing import Any

from pregel_dataflow.compiler.host import WeekDate
from pregel_dataflow.compiler.library.digits import rounded_product
from pregel_dataflow.compiler.library.machine import c_call, give_up, poke_small, refuse
from pregel_dataflow.compiler.library.memory import allocate
from pregel_dataflow.compiler.library.numbers import index, is_finite, nearest
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import each
from pregel_dataflow.compiler.library.text import hash_of_bytes
from pregel_dataflow.compiler.registry import FIELDS, PURE, Plain, apart, by_type, replaces, stands_for
from pregel_dataflow.model.exact import TimeOfDay

PURE.update([datetime.datetime, datetime.date, datetime.time, datetime.timedelta])
FIELDS[WeekDate] = "year", "week", "weekday"
_SECOND = 10**6
_DAY = 86400 * _SECOND
_LAST_DAY = datetime.date.max.toordinal()
_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.date(1970, 1, 1).toordinal() * _DAY
_UNITS = 1, 1000, _SECOND, 60 * _SECOND, 3600 * _SECOND, _DAY, 7 * _DAY
_NAMES_DAYS = sys.version_info >= (3, 12)
# Compiled code that named these as attributes would get their stand-ins.
_FROM_TIMESTAMP, _MONTH_RANGE = datetime.datetime.fromtimestamp, calendar.monthrange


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

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return Timedelta(abs(self.ticks))

    def __add__(self, other: Any) -> Any:
        return Timedelta(self.ticks + other.ticks) if isinstance(other, Timedelta) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return Timedelta(self.ticks - other.ticks) if isinstance(other, Timedelta) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, float):
            return self._times_float(float(other))
        return Timedelta(self.ticks * other) if isinstance(other, int) else NotImplemented

    __rmul__ = __mul__

    @apart
    def _times_float(self, factor: float) -> Any:
        if -(2**53) < self.ticks < 2**53 and abs(self.ticks * factor) < 2.0**52:
            return Timedelta(rounded_product(float(self.ticks), factor))
        return through_python(datetime.timedelta.__mul__, self, factor)

    @apart
    def _over_float(self, divisor: float) -> Any:
        if -(2**53) < self.ticks < 2**53 and is_finite(divisor):
            quotient = self.ticks / divisor
            if abs(quotient) < 2.0**52 and abs(quotient - nearest(quotient)) < 0.5:
                return Timedelta(int(nearest(quotient)))
        return through_python(datetime.timedelta.__truediv__, self, divisor)

    @apart
    def _over_int(self, divisor: int) -> Any:
        whole, rest = divmod(self.ticks, divisor)
        excess = abs(rest) - abs(divisor - rest)
        return Timedelta(whole + (excess > 0 or (excess == 0 and whole & 1 == 1)))

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, (int, float)):
            return self._over_int(int(other)) if isinstance(other, int) else self._over_float(float(other))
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
    amounts = microseconds, milliseconds, seconds, minutes, hours, days, weeks  # Python adds them in this order
    if not all(each(lambda amount: isinstance(amount, (int, float)), amounts)):
        return through_python(datetime.timedelta, days, seconds, microseconds, milliseconds, minutes, hours, weeks)
    parts = each(_in_ticks, amounts, _UNITS)
    ticks, fraction = sum(each(lambda part: part[0], parts)), _plain_sum(each(lambda part: part[1], parts))
    return Timedelta(_rounded_sum(ticks, fraction) if fraction else ticks)


@by_type
def _in_ticks(amount: Any, unit: int) -> Any:
    """Returns the whole microseconds in an amount of a unit, and the fraction of one that is left."""
    return (amount * unit, 0.0) if isinstance(amount, int) else _split(float(amount), unit)


@apart
def _split(amount: float, unit: int) -> Any:
    rest = (amount - _whole_part(amount)) * float(unit)
    return int(amount) * unit + int(rest), rest - _whole_part(rest)


def _whole_part(x: float) -> Any:
    return c_call("llvm.trunc.f64", float, x)


def _plain_sum(parts: Any) -> Any:
    """Adds from left to right, without the compensation that `sum` has from Python 3.12 on."""
    total = 0.0
    for part in parts:
        total += part
    return total


@apart
def _rounded_sum(ticks: int, fraction: float) -> int:
    """Rounds to the nearest int, or to the even one in a tie."""
    odd = ticks & 1 if abs(fraction - nearest(fraction)) == 0.5 else 0
    return ticks + int(nearest(fraction + float(odd))) - odd


@apart
def _civil(ordinal: int) -> tuple[int, int, int]:
    """Returns the year, month and day of an ordinal. It counts 400-year eras from March, so leap days come last."""
    era, day = divmod(ordinal + 305, 146097)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


def _days_in(year: int, month: int) -> Any:
    return 28 + is_leap(year) if month == 2 else 30 + ((month + (month >> 3)) & 1)


@apart
def ticks_at(year: int, month: int, day: int, hour: int, minute: int, second: int, microsecond: int) -> int:
    """Returns the ticks of a `Datetime` with these fields, or 0 if there is none."""
    if not (1 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= _days_in(year, month)):
        return 0
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= microsecond < _SECOND):
        return 0
    past = year - (month < 3)
    ordinal = 365 * past + past // 4 - past // 100 + past // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 306
    return ordinal * _DAY + ((hour * 60 + minute) * 60 + second) * _SECOND + microsecond


def _checked_ticks(*fields: Any) -> Any:
    numbers = each(index, fields)
    if not (ticks := ticks_at(*numbers)):
        _reject(numbers)
    return ticks


def _reject(numbers: Any) -> None:
    """Raises Python's error for fields that are out of range, unless that is an OverflowError."""
    for number in numbers:
        if not -(2**31) <= number < 2**31:
            give_up("a field of a date passes 32 bits")
    raise ValueError


def _or_else(given: Any, old: Any) -> Any:
    return old if given is ... else given


def _hash_of_state(*state: int) -> Any:
    address = allocate(16)
    for at, byte in enumerate(state):
        poke_small(address, at, 8, byte)
    return hash_of_bytes(address, len(state))


class _OnClock(_Counted):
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

    @property
    def fold(self) -> int:
        return 0


@stands_for(datetime.time)
class Time(_OnClock):
    @staticmethod
    def parts_of(value: datetime.time) -> Any:
        return (TimeOfDay().lower(value),)

    @property
    def tzinfo(self) -> None:
        return None

    @apart
    def __hash__(self) -> Any:
        tiny = self.microsecond
        return _hash_of_state(self.hour, self.minute, self.second, tiny >> 16, tiny >> 8, tiny)


@replaces(datetime.time)
def new_time(hour: Any = 0, minute: Any = 0, second: Any = 0, microsecond: Any = 0) -> Any:
    return Time(_checked_ticks(1, 1, 1, hour, minute, second, microsecond) - _DAY)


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

    @apart
    def isocalendar(self) -> Any:
        thursday = self.toordinal() - self.weekday() + 3  # a week belongs to the year of its Thursday
        year = _civil(thursday)[0]
        return WeekDate(year, (thursday - new_date(year, 1, 1).ticks) // 7 + 1, self.isoweekday())


@stands_for(datetime.date)
class Date(_OnCalendar):
    @staticmethod
    def parts_of(value: datetime.date) -> Any:
        return (value.toordinal(),)

    def _numbers(self) -> Any:
        return *_civil(self.ticks), 0, 0, 0, 0

    def replace(self, year: Any = ..., month: Any = ..., day: Any = ...) -> Any:
        return new_date(*each(_or_else, (year, month, day), _civil(self.ticks)))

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
    return Date(_checked_ticks(year, month, day, 0, 0, 0, 0) // _DAY)


@replaces(datetime.date.fromordinal)
def date_at(ordinal: Any, /) -> Any:
    if not 1 <= index(ordinal) <= _LAST_DAY:
        _reject((index(ordinal),))
    return Date(index(ordinal))


@stands_for(datetime.datetime)
class Datetime(_OnCalendar, _OnClock):
    tzinfo: Any

    @staticmethod
    def parts_of(value: datetime.datetime) -> Any:
        return (value.replace(tzinfo=None) - datetime.datetime.min) // _MICROSECOND + _DAY, value.tzinfo

    def toordinal(self) -> int:
        return self.ticks // _DAY

    def date(self) -> Any:
        return Date(self.toordinal())

    def time(self) -> Any:
        return Time(self.ticks % _DAY)

    @apart
    def _numbers(self) -> Any:
        return *_civil(self.toordinal()), self.hour, self.minute, self.second, self.microsecond

    def replace(
        self,
        year: Any = ...,
        month: Any = ...,
        day: Any = ...,
        hour: Any = ...,
        minute: Any = ...,
        second: Any = ...,
        microsecond: Any = ...,
        tzinfo: Any = ...,
    ) -> Any:
        given = year, month, day, hour, minute, second, microsecond, tzinfo
        return new_datetime(*each(_or_else, given, (*self._numbers(), self.tzinfo)))

    def timestamp(self) -> Any:
        if self.tzinfo is None:
            return through_python(datetime.datetime.timestamp, self)
        return (self.ticks - _EPOCH) / _SECOND

    def utcoffset(self) -> Any:
        return None if self.tzinfo is None else Timedelta(0)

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
    return Datetime(_checked_ticks(year, month, day, hour, minute, second, microsecond), tzinfo)


@replaces(datetime.datetime.fromordinal)
def midnight_at(ordinal: Any, /) -> Any:
    return Datetime(date_at(ordinal).ticks * _DAY, None)


@replaces(datetime.datetime.combine)
@by_type
def combined(date: Any, time: Any) -> Any:
    if not (isinstance(date, _OnCalendar) and isinstance(time, Time)):
        raise TypeError
    return Datetime(date.toordinal() * _DAY + time.ticks, None)


@replaces(_FROM_TIMESTAMP)
@by_type
def from_timestamp(timestamp: Any, tz: Any = None) -> Any:
    if tz is datetime.UTC and isinstance(timestamp, (int, float)) and -6e10 < timestamp < 2.5e11:
        return Datetime(_EPOCH + new_timedelta(seconds=timestamp).ticks, tz)
    return through_python(_FROM_TIMESTAMP, timestamp, tz)


@replaces(calendar.isleap)
def is_leap(year: Any) -> Any:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


@replaces(_MONTH_RANGE)
@apart
def month_range(year: Any, month: Any) -> Any:
    if type(year) is not int or type(month) is not int or not (ticks := ticks_at(year, month, 1, 0, 0, 0, 0)):
        return through_python(_MONTH_RANGE, year, month)
    weekday = Datetime(ticks, None).weekday()
    return calendar.Day(weekday) if _NAMES_DAYS else weekday, _days_in(year, month)  # type: ignore[attr-defined]
