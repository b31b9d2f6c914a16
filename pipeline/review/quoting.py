"""Prompts, answers and reasons as a review repeats them."""

from ...core.records import Text
from ...data.pairs.sides import flat
from ...data.readers.secrets import redact_text

_LONGEST_SECRET = 4000


def redacted(text: str) -> str:
    """More people read a report or a dashboard than the logs, so secrets are taken out."""
    return redact_text(text)[0]


def quote(text: Text | None, longest: int = 400) -> str:
    """The last turn, cut short and without its secrets."""
    whole = flat(text[-1:] if isinstance(text, list) else text or "")
    safe = redacted(whole[: longest + _LONGEST_SECRET])
    return safe if len(whole) <= longest else f"{safe[: longest - 1]}…"
