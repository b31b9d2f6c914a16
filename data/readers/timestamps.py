"""Times as logs and spreadsheets write them. One that could mean two days is refused."""

import re
from datetime import UTC, datetime
from typing import Any

from dateutil import parser

from .set_aside import BadRecordError
from .values import label, shown

# Not 20250331 or 20250331143000, which as Unix times would lie in 1970 and 2611.
_SECONDS = re.compile(r"(?!20\d{6}(?:\d{6})?$)\d+(\.\d*)?")
_YEAR_FIRST_OR_MONTH_NAMED = re.compile(r"\d{14}|\d{4}[-/.]\d.*|(?=.*\b[A-Za-z]{3,9}\b.*\b\d{4}\b)[^/]*")
_SPREADSHEET_DAYS = (30_000, 80_000)
_LATEST_SECOND = 2e10


def read_timestamp(value: Any) -> datetime | None:
    """A time with no zone is taken as UTC."""
    if (text := label(value)) is None:
        return None
    try:
        time = _parse(text)
    except (ValueError, OverflowError):
        raise BadRecordError(
            f'"timestamp" is {shown(text)}, which is not plainly one time. Write it as 2025-03-31T14:30:00Z, '
            "or ignore it with --column timestamp=''."
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _parse(text: str) -> datetime:
    if _SECONDS.fullmatch(text):
        seconds = float(text[:30])
        if _SPREADSHEET_DAYS[0] < seconds < _SPREADSHEET_DAYS[1]:
            raise ValueError("a count of days or of seconds")
        while seconds > _LATEST_SECOND:  # Milliseconds, microseconds or nanoseconds.
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > 60 or not _YEAR_FIRST_OR_MONTH_NAMED.fullmatch(text):
            raise
        return parser.parse(text, tzinfos=_offset).astimezone(UTC)


def _offset(name: str | None, seconds: int | None) -> int:
    """A bare zone name, such as CST, is taken as UTC: hours are nothing to trust that fades in months."""
    return seconds or 0
