"""Problem names for questions that come without one."""

import unicodedata

from ...core.hashing import digest
from ...core.records import Text, as_messages

_PREFIX = "text-"


def problem_of(prompt: Text) -> str:
    """The same question gets the same name in any file, whatever its case, spacing and system prompt."""
    turns = (message["content"] for message in as_messages(prompt) if message["role"] != "system")
    return (
        _PREFIX
        + digest(*(" ".join(unicodedata.normalize("NFC", turn).casefold().split()) for turn in turns))[:16]
    )


def is_declared(problem: str | None) -> bool:
    """Whether someone who knew the problem named it. Two derived names can still be one problem, reworded."""
    return problem is not None and not problem.startswith(_PREFIX)
