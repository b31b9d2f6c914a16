"""Replace keys and passwords, which a model would otherwise learn to recite."""

import re
from collections import Counter
from typing import Any

from ...core.records import Pair
from ..readers.secrets import PLACEHOLDER, redact_text
from ..readers.values import strings_in

_SHORTEST_REPEAT = 8
_MOST_REPEATS = 1000
"""Each costs a pass over the text. Secrets beyond these are still replaced wherever a pattern finds them."""


def redact_pair(pair: Pair) -> tuple[Pair, Counter[str]]:
    """The pair without its secrets, and how many of each kind it had.

    A secret that shows itself in one place is also replaced where it stands bare in another.
    """
    parts = {key: value for key, value in vars(pair).items() if value and key != "field"}
    kinds = redact_text("\n\0".join(strings_in(parts)))[1]
    if not kinds:
        return pair, Counter()
    repeats = sorted(filter(_is_distinctive, kinds), key=len, reverse=True)[:_MOST_REPEATS]
    bare = re.compile("|".join(map(re.escape, repeats)) or "(?!)")
    return pair.model_copy(update=_redacted(parts, bare)), Counter(kinds.values())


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
