"""One record as a file holds it, before it means anything."""

from typing import Any, NamedTuple

Values = dict[str, Any]

MAX_RECORD_CHARACTERS = 64_000_000
TOO_LARGE = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters. Write one record to a line."
NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."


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
