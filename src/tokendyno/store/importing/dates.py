"""Reads when a row was measured. A time with no zone is taken as written, and stored as UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from tokendyno.store.fields import BadRow
from tokendyno.store.rows import Row, timestamp_of

_DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_SHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEARS = range(2000, 2200)


def when_of(row: Row, given: str | None) -> Row:
    """`date`, `timestamp` and `time`, from the most exact of them that the row has."""
    exact = row.get("time") or row.get("benchmark_end_time_unix")
    if not (exact and 1e9 < exact < 1e10):
        written = row.get("timestamp") or row.get("date") or given
        exact = None if written is None else seconds_of(str(written))
    if exact is None:
        return {"date": None, "timestamp": None, "time": None}
    timestamp = timestamp_of(exact)
    date = row.get("date")
    # InferenceX dates a row by its sweep, which may have started the day before.
    if not (isinstance(date, str) and re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", date)):
        date = timestamp[:10]
    return {"date": date, "timestamp": timestamp, "time": exact}


@lru_cache(maxsize=4096)
def seconds_of(written: str) -> float:
    readings = {each for each in _readings(written.strip()) if each.year in _YEARS}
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
    readings = []
    for spelling in (day + clock for day in _DAYS for clock in _CLOCKS):
        with suppress(ValueError):
            readings.append(datetime.strptime(written, spelling))
    return readings
