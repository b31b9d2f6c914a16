"""Prompts and answers as a review repeats them."""

from ...core.records import Text, as_messages
from ...data.pairs.sides import flat
from ...data.readers.secrets import redact_text

_LONGEST_SECRET = 4000


def quote(text: Text | None, longest: int = 400) -> str:
    """The last turn. More people read a report or a dashboard than the logs, so secrets are taken out."""
    whole = flat(as_messages(text or "")[-1:])
    safe = redact_text(whole[: longest + _LONGEST_SECRET])[0]
    return safe if len(whole) <= longest else f"{safe[: longest - 1]}…"
