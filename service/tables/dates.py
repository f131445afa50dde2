"""Dates as people write them, to and from seconds since 1970 in UTC."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from algorithms.features.numbers import SECONDS_A_DAY

FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799
"""The years 1 to 9999. The last second loses any fraction, which in a float may round into the next year."""
SERIAL_DAY_OF_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_LENGTH = 64
# POSIX's pivot: 69 is 1969 and 68 is 2068.
_CENTURY_PIVOT = 69
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(date + _TIME, re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
        # Without a long year or full padding, 1.2.10 is more likely a version.
        rf"(?=\d\d\.\d\d\.|.*\.\d{{4}})(?P<first>\d\d?)\.(?P<next>\d\d?)\.{_YEAR}",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?(?P<month>[a-z]{{3,9}})[.,]?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.?[- ]{_DAY},?[- ]{_YEAR}",
        r"(?P<year>\d{4})[-/ ](?P<month>[a-z]{3,9})[-/ ](?P<day>\d\d?)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
    )
]
_PERIODS = [
    re.compile(period, re.ASCII)
    for period in (
        r"(?P<year>\d{4})(?:[-/]|[- ]?m|年)(?P<month>\d\d?)月?",
        r"(?P<year>(?:18|19|20)\d\d)(?P<month>\d\d)",
        r"(?P<year>\d{4})[- ](?P<month>[a-z]{3,9})",
        r"(?P<month>\d\d?(?=[-/])|[a-z]{3,9})\.?,?[-/ ](?P<year>\d{4})",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[-/ ]?(?P<year>\d{4})",
    )
]


class Date(NamedTuple):
    """A cell's instant under each order of day and month, or None under one that it cannot have."""

    day_first: float | None
    month_first: float | None
    ordered: bool
    """Whether the spelling leaves the order to custom, as `01/02/2024` does and `2024-02-01` does not."""
    short_year: bool
    """Whether it leaves out the century."""


def read_date(text: str) -> Date | None:
    """Reads trimmed text as a date with an optional time. A time without a zone is taken as UTC."""
    if len(text) > _MAX_LENGTH:
        return None
    text = " ".join(text.lower().split())
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return None
    parts = match.groupdict("")
    short_year = len(parts["year"]) == 2
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        date = Date(_instant(parts, second, first), _instant(parts, first, second), ordered=True, short_year=short_year)
    else:
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"], 0)
        seconds = _instant(parts, month, int(parts["day"]))
        date = Date(seconds, seconds, ordered=False, short_year=short_year)
    return None if date.day_first is None and date.month_first is None else date


def _instant(parts: dict[str, str], month: int, day: int) -> float | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
    try:
        moment = datetime(year, month, day, hour, minute, second, int(f"{parts['fraction']:0<6.6}"), UTC)
    except ValueError:
        return None
    offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    since = moment - _EPOCH + (offset if parts["sign"] == "-" else -offset)
    seconds = float(since // timedelta(microseconds=1)) / 1e6
    return _within_calendar(seconds)


def _within_calendar(seconds: float) -> float | None:
    return min(seconds, float(LAST_SECOND)) if FIRST_SECOND <= seconds <= LAST_SECOND + 1 else None


def read_period(text: str) -> float | None:
    """The start of a month or a quarter, such as `2024-01`, `Jan 2024`, `2024M01` or `2024-Q1`."""
    text = text[: _MAX_LENGTH + 1].lower()
    match = next(filter(None, (period.fullmatch(text) for period in _PERIODS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    month = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _MONTHS.get(parts["month"], parts["month"])
    date = read_date(f"{parts['year']}-{month}-1")
    return date.day_first if date else None


def read_formatted(text: str, date_format: str) -> float | None:
    """Reads text by a pattern for `strptime`. A time without a zone is taken as UTC."""
    try:
        moment = datetime.strptime(text, date_format)  # noqa: DTZ007 - the zone is set below
    except (ValueError, re.error):
        return None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()
    return _within_calendar(seconds)


def read_timestamp(text: str) -> float | None:
    """Reads a number that is known to be a date.

    By its length it is a spreadsheet's day, a date such as 20240131, or seconds or milliseconds since 1970.
    """
    if re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text):
        return float(round((float(text) - SERIAL_DAY_OF_1970) * SECONDS_A_DAY))
    if not re.fullmatch(r"[0-9]{8,13}(\.[0-9]+)?", text):
        return None
    if len(text) == 8:
        date = read_date(f"{text[:4]}-{text[4:6]}-{text[6:]}")
        return date.day_first if date else None
    number = float(text)
    return round(number * (1e3 if number >= 1e11 else 1e6)) / 1e6


def write_date(seconds: float, *, with_time: bool) -> str:
    """ISO 8601 text."""
    moment = _EPOCH + timedelta(microseconds=round(min(seconds, LAST_SECOND) * 1e6))
    return moment.isoformat().replace("+00:00", "Z") if with_time else moment.date().isoformat()


def swap_day_and_month(seconds: float) -> float:
    """The instant that a date such as 01/02/2024 would be in the other order."""
    moment = _EPOCH + timedelta(seconds=seconds)
    return (moment.replace(month=moment.day, day=moment.month) - _EPOCH).total_seconds()
