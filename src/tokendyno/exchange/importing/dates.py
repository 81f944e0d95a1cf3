"""Reads when a row was measured. A time with no zone is taken as written, and stored as UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from dateutil import parser

from tokendyno.exchange.fields import BadRow
from tokendyno.inferencex.rows import Row
from tokendyno.model.value import timestamp_of

_ISO_DAY = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])")
_FIELDS = ("date", "timestamp")
_UNORDERED = re.compile(r"\s*([0-9]{1,2})[/-]([0-9]{1,2})[/-][0-9]")
_DOTTED = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}\.")  # Those who write so put the day first.
_SHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEARS = range(2000, 2200)


def when_of(row: Row, given: str | None, day_first: bool | None) -> Row:
    """`date` and `timestamp`, from the most exact time that the row has."""
    exact = row.get("benchmark_end_time_unix")
    # A spreadsheet may have rounded a Unix time, but it leaves an ISO timestamp as text.
    if not (exact and 1e9 < exact < 1e10) or str(row.get("timestamp")).endswith("Z"):
        written = row.get("timestamp") or row.get("date") or given
        exact = None if written is None else _seconds_of(str(written), day_first)
    if exact is None:
        return {"date": None, "timestamp": None}
    timestamp = timestamp_of(exact)
    date = row.get("date")
    # InferenceX dates a row by its sweep, which may have started the day before.
    if not (isinstance(date, str) and _ISO_DAY.fullmatch(date)):
        date = timestamp[:10]
    return {"date": date, "timestamp": timestamp}


def day_first_in(records: Iterable[object]) -> bool | None:
    """Whether a file writes 21/06/2026 or 06/21/2026, where its dates agree on one."""
    written = {str(r.get(name)) for r in records if isinstance(r, dict) for name in _FIELDS}
    pairs = [(int(m[1]), int(m[2])) for each in written if (m := _UNORDERED.match(each))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


@lru_cache(maxsize=4096)
def _seconds_of(written: str, day_first: bool | None) -> float:
    readings = {each for each in _readings(written.strip()) if each.year in _YEARS}
    if day_first is not None and len(readings) > 1 and (match := _UNORDERED.match(written)):
        readings = {each for each in readings if each.day == int(match[1 if day_first else 2])}
    if len(readings) == 1:
        moment = readings.pop()
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    cause = "may have the day or the month first" if readings else "is no date"
    raise BadRow(f'"{written[:60]}" {cause}. Write dates as 2026-06-11.')


def _readings(written: str) -> list[datetime]:
    if re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", written):  # A spreadsheet's count of days.
        return [_SHEET_EPOCH + timedelta(seconds=round(float(written) * 86_400))]
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", written):
        return [datetime.fromtimestamp(float(written), UTC)]
    with suppress(ValueError):
        return [datetime.fromisoformat(written)]  # This takes 20260428-105748 too.
    try:
        orders = (False, True) if _UNORDERED.match(written) else (bool(_DOTTED.match(written)),)
        return [_whole_date(written, day_first) for day_first in orders]
    except (ValueError, OverflowError):
        return []


def _whole_date(written: str, day_first: bool) -> datetime:
    """dateutil would take a missing part from its default, and guess at a zone's name."""
    first, second = (
        parser.parse(written, dayfirst=day_first, default=default, tzinfos=_only_utc)
        for default in (datetime(2001, 1, 1), datetime(2002, 3, 3))
    )
    if first != second:
        raise ValueError("it lacks its year, month or day")
    return first


def _only_utc(name: str | None, offset: int | None) -> tzinfo:
    if offset or name not in (None, "UTC", "GMT"):
        raise ValueError("its zone is unclear")
    return UTC
