"""One record as a file holds it, before it means anything."""

from typing import Any, NamedTuple

Values = dict[str, Any]

ATTEMPT = "Attempt"
"""Names one of a record's several answers. No user's key can clash with it, since those are lower-cased."""

MAX_RECORD_CHARACTERS = 64_000_000
TOO_LARGE = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters. Write one record to a line."
NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."


class LocalNumber(str):
    """A cell such as `1.250` or `12,5` in a table whose separator hints that commas may be decimal marks."""


class Row(NamedTuple):
    place: str
    """Such as `line 812`."""
    values: Values
    damage: str | None = None
    """Why the record could not be parsed. Its values are then empty."""


def is_utf8(text: str) -> bool:
    """Files are opened so that a bad byte spoils its own record alone, where it shows as a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
