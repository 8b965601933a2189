"""Dates, times and durations as text, and back. Only numeric formats are native, since names depend on the locale."""

from __future__ import annotations

import datetime
import re
from typing import Any

from pregel_dataflow.compiler.library.digits import digits_of
from pregel_dataflow.compiler.library.machine import unchecked
from pregel_dataflow.compiler.library.memory import indices, plus
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import is_constant
from pregel_dataflow.compiler.library.text import extension, minus, new_text
from pregel_dataflow.compiler.library.text_letters import is_digit
from pregel_dataflow.compiler.library.times import Date, Datetime, Timedelta, ticks_at
from pregel_dataflow.compiler.registry import apart, by_type, folded, replaces

_DIRECTIVES = "YmdHMSfy"
"""A pattern is a format in which each directive is one byte, its position here. All other bytes are printable."""
_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _MICROSECOND, _SHORT_YEAR = range(8)
_TIMES = {"hours": "%H", "minutes": "%H:%M", "seconds": "%H:%M:%S"}
_TIMES |= dict.fromkeys(["milliseconds", "microseconds"], "%H:%M:%S.%f")
_YEAR_1000 = datetime.date(1000, 1, 1).toordinal()
# Compiled code that named these as attributes would get their stand-ins.
_READ_DATE, _READ_DATETIME = datetime.date.fromisoformat, datetime.datetime.fromisoformat
_STRPTIME = datetime.datetime.strptime


@folded
def _pattern(format: Any) -> str:
    """Returns the pattern of a format of `strftime`, or "" if the format is left to Python."""
    if type(format) is not str or not re.fullmatch(f"(%[{_DIRECTIVES}]|[ -$&-~])+", format):
        return ""
    return re.sub("%(.)", lambda found: chr(_DIRECTIVES.index(found[1])), format)


@folded
def _pattern_to_read(format: Any) -> str:
    """Like `_pattern`, but the format must have a year, and no field twice."""
    fields = re.findall("[\0-\7]", _pattern(format).replace(chr(_SHORT_YEAR), chr(_YEAR)))
    return _pattern(format) if chr(_YEAR) in fields and len(set(fields)) == len(fields) else ""


@folded
def _iso_pattern(sep: Any, timespec: Any) -> str:
    is_plain = sep in ("T", " ") and timespec in _TIMES
    return _pattern(f"%Y-%m-%d{sep}{_TIMES[timespec]}") if is_plain else ""


_ISO_DATE = _pattern("%Y-%m-%d")


def _width(code: int) -> int:
    return 4 if code == _YEAR else 6 if code == _MICROSECOND else 2


@apart
def _written(pattern: Any, numbers: Any) -> Any:
    year, month, day, hour, minute, second, microsecond = numbers
    made, size = new_text(6 * pattern.size), 0
    for at in indices(pattern.size):
        code = pattern._byte(at)
        if code > _SHORT_YEAR:
            made._set(size, code)
            size = plus(size, 1)
            continue
        number = month if code == _MONTH else day if code == _DAY else hour if code == _HOUR else year
        number = minute if code == _MINUTE else second if code == _SECOND else number
        number, size = microsecond if code == _MICROSECOND else number, plus(size, _width(code))
        for place in indices(_width(code)):
            made._set(minus(size, plus(place, 1)), plus(48, unchecked("urem", number, 10)))
            number = unchecked("udiv", number, 10)
    return made._ended(size)


@apart
def _read(pattern: Any, text: Any) -> Any:
    """Returns the ticks of a `Datetime`, or 0 unless the text fits the pattern with all its leading zeros."""
    year, month, day, hour, minute, second, microsecond, at = 0, 1, 1, 0, 0, 0, 0, 0
    for step in indices(pattern.size):
        code, number = pattern._byte(step), 0
        if code > _SHORT_YEAR:
            if at == text.size or text._byte(at) != code:
                return 0
            at = plus(at, 1)
            continue
        for place in indices(_width(code)):
            if at < text.size and is_digit(text._byte(at)):
                number, at = number * 10 + (text._byte(at) & 15), plus(at, 1)
            elif code == _MICROSECOND and place:
                number *= 10
            else:
                return 0
        year = number if code == _YEAR else number + (1900 if number > 68 else 2000) if code == _SHORT_YEAR else year
        month, day = number if code == _MONTH else month, number if code == _DAY else day
        hour, minute = number if code == _HOUR else hour, number if code == _MINUTE else minute
        second, microsecond = number if code == _SECOND else second, number if code == _MICROSECOND else microsecond
    return ticks_at(year, month, day, hour, minute, second, microsecond) if at == text.size else 0


def _strftime(self: Any, format: Any) -> Any:
    pattern = _pattern(format) if is_constant(format) else ""
    if pattern and self.toordinal() >= _YEAR_1000:  # some systems write no zeros before an earlier year
        return _written(pattern, self._numbers())
    return through_python(datetime.date.strftime, self, format)


def _format(self: Any, spec: Any) -> Any:
    return self.strftime(spec) if spec else str(self)


@extension
class _DateText(Date):
    strftime, __format__ = _strftime, _format

    def isoformat(self) -> Any:
        return _written(_ISO_DATE, self._numbers())

    __str__ = isoformat


@extension
class _DatetimeText(Datetime):
    strftime, __format__ = _strftime, _format

    def isoformat(self, sep: Any = "T", timespec: Any = "auto") -> Any:
        is_known = is_constant(sep) and is_constant(timespec)
        if not is_known or not _iso_pattern(sep, "seconds" if timespec == "auto" else timespec):
            return through_python(datetime.datetime.isoformat, self, sep, timespec)
        if timespec == "auto":
            pattern = _iso_pattern(sep, "microseconds") if self.microsecond else _iso_pattern(sep, "seconds")
        else:
            pattern = _iso_pattern(sep, timespec)
        text = _written(pattern, self._numbers())
        text = text._cut(0, text.size - 3) if timespec == "milliseconds" else text
        return text if self.tzinfo is None else text + "+00:00"

    def __str__(self) -> Any:
        return self.isoformat(" ")


@extension
class _TimedeltaText(Timedelta):
    @apart
    def __str__(self) -> Any:
        days, seconds = self.days, self.seconds
        start = f"{digits_of(days)} {'day' if abs(days) == 1 else 'days'}, " if days else ""
        pattern = _pattern(":%M:%S.%f") if self.microseconds else _pattern(":%M:%S")
        end = _written(pattern, (0, 0, 0, 0, seconds // 60 % 60, seconds % 60, self.microseconds))
        return f"{start}{digits_of(seconds // 3600)}{end}"


@replaces(_STRPTIME)
@by_type
def parsed(text: Any, format: Any, /) -> Any:
    pattern = _pattern_to_read(format) if is_constant(format) and type(text) is str and not is_constant(text) else ""
    if pattern and (ticks := _read(pattern, text)):
        return Datetime(ticks, None)
    return through_python(_STRPTIME, text, format)


@replaces(_READ_DATE)
@by_type
def date_from_iso(text: Any, /) -> Any:
    if type(text) is str and not is_constant(text) and (ticks := _read(_ISO_DATE, text)):
        return Datetime(ticks, None).date()
    return through_python(_READ_DATE, text)


@replaces(_READ_DATETIME)
@by_type
def datetime_from_iso(text: Any, /) -> Any:
    if type(text) is str and not is_constant(text):
        ticks, is_utc = _read_iso(text)
        if ticks:
            return Datetime(ticks, datetime.UTC) if is_utc else Datetime(ticks, None)
    return through_python(_READ_DATETIME, text)


@apart
def _read_iso(text: Any) -> Any:
    """Returns what `_read` does, and whether the text ends in the zone UTC."""
    local = text if text.size < 17 else text.removesuffix("Z") if text.endswith("Z") else text.removesuffix("+00:00")
    is_spaced = local.size > 10 and local._byte(10) == 32
    whole: Any = _iso_pattern(" ", "microseconds") if is_spaced else _iso_pattern("T", "microseconds")
    # The pattern's first 5 bytes are the date. The minutes end after 9, and the seconds after 11.
    steps = 5 if text.size == 10 else 9 if local.size == 16 else 11 if local.size == 19 else whole.size
    return _read(whole._cut(0, steps), local), local.size < text.size
