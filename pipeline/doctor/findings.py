"""What a check reports, and how it is shown."""

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...core.errors import VerdigrisError
from ...core.records import Record
from ...data.readers.secrets import PLACEHOLDER, redact_text

Status = Literal["ok", "warning", "broken"]
_SECRET_VARIABLE = re.compile(r".*(KEY|TOKEN|SECRET|PASSWORD|WEBHOOK_URL)")
_SHORTEST_SECRET = 4


class Note(NamedTuple):
    status: Status
    detail: str
    """Unless it is ok, it ends with the way out."""


Check = Iterator[Note]


class Finding(Record):
    subject: str
    status: Status
    detail: str


def findings(subject: str, check: Check) -> Iterator[Finding]:
    """What the check raises is its last finding, so that no fault hides the others."""
    try:
        for status, detail in check:
            yield Finding(subject=subject, status=status, detail=_without_secrets(detail))
    except Exception as error:
        cause = str(error) if isinstance(error, VerdigrisError) else f"{type(error).__name__}: {error}"
        yield Finding(subject=subject, status="broken", detail=_without_secrets(cause))


def without_value_of(variable: str, text: str) -> str:
    secret = os.environ.get(variable, "").strip()
    return text.replace(secret, PLACEHOLDER) if len(secret) >= _SHORTEST_SECRET else text


def _without_secrets(text: str) -> str:
    """Servers, drivers and users' own checks may quote a key in their errors."""
    for variable in filter(_SECRET_VARIABLE.fullmatch, os.environ):
        text = without_value_of(variable, text)
    return redact_text(text.encode(errors="backslashreplace").decode())[0]
