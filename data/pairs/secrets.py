"""Replace keys and passwords, which a model would otherwise learn to recite."""

import re
from collections import Counter
from typing import Any, TypeVar

from ...core.records import Pair, Text
from ..readers.secrets import PLACEHOLDER, redact_text
from ..readers.values import strings_in

T = TypeVar("T")

_SEARCHED = (
    "prompt",
    "chosen",
    "rejected",
    "tools",
    "reference",
    "tests",
    "json_schema",
    "problem",
    "origin",
)
_SHORTEST_REPEAT = 8
_MOST_REPEATS = 1000
"""Each costs a pass over the text. Secrets beyond these are still replaced wherever a pattern finds them."""


def redact_pair(pair: Pair) -> tuple[Pair, Counter[str]]:
    """The pair without its secrets, and how many of each kind it had."""
    parts, kinds = _redact_all({key: value for key in _SEARCHED if (value := getattr(pair, key))})
    return pair.model_copy(update=parts) if kinds else pair, Counter(kinds)


def redact_prompt(prompt: Text) -> Text:
    return _redact_all(prompt)[0]


def _redact_all(value: T) -> tuple[T, list[str]]:
    """A secret that shows itself in one place is also replaced where it stands bare in another."""
    kinds = redact_text("\n\0".join(strings_in(value)))[1]
    if not kinds:
        return value, []
    repeats = sorted(filter(_is_distinctive, kinds), key=len, reverse=True)[:_MOST_REPEATS]
    bare = re.compile("|".join(map(re.escape, repeats)) or "(?!)")
    return _redacted(value, bare), list(kinds.values())


def _is_distinctive(secret: str) -> bool:
    """A password such as `postgres` is also a word, which must stay where it is used as one."""
    return len(secret) >= _SHORTEST_REPEAT and not secret.isalpha()


def _redacted(value: Any, bare: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return bare.sub(PLACEHOLDER, redact_text(value)[0])
    if isinstance(value, dict):
        return {key: _redacted(item, bare) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_redacted(item, bare) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
