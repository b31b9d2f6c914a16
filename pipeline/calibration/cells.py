"""Ratings, labels and signals as files spell them."""

import math
from typing import Any

from ...core.settings.calibrator import FeedbackColumns
from ...data.readers.row import LocalNumber
from ...data.readers.set_aside import BadRecordError
from ...data.readers.values import label


def _meanings(yes: str, no: str) -> dict[str, bool]:
    return {word: meaning for words, meaning in ((yes, True), (no, False)) for word in words.split()}


# A spreadsheet saves TRUE and FALSE in its own language.
_WORDS = _meanings(
    "yes y true t right correct wahr vrai verdadero verdadeiro vero waar",
    "no n false f wrong incorrect falsch faux falso onwaar",
)
_THUMBS = _WORDS | _meanings("up thumbs_up good accepted", "down thumbs_down bad rejected")


def read_truth(value: Any) -> bool:
    if (word := _word(value)) in _WORDS:
        return _WORDS[word]
    if (number := _number(value)) in (0, 1):
        return bool(number)
    raise BadRecordError(f"{label(value)!r:.60} is neither yes nor no. Write one of those.")


def read_rating(value: Any, columns: FeedbackColumns) -> float:
    """From 0 to 1."""
    if (thumb := _THUMBS.get(_word(value))) is not None:
        return float(thumb)
    worst, best, number = columns.worst_rating, columns.best_rating, _number(value)
    if number is not None and 0 <= (rating := (number - worst) / (best - worst)) <= 1:
        return rating
    raise BadRecordError(
        f"{label(value)!r:.60} is not up, down or a number from {worst:g} to {best:g}. "
        "Give your scale as calibrator.columns.worst_rating and best_rating."
    )


def read_signal(value: Any) -> float:
    if (number := _WORDS.get(_word(value), _number(value))) is None:
        raise BadRecordError(f"{label(value)!r:.60} is not plainly a number. Write it like 1250.5.")
    return float(number)


def _word(value: Any) -> str:
    return str(label(value)).casefold().replace(" ", "_")


def _number(value: Any) -> float | None:
    text = str(value).strip()
    if isinstance(value, LocalNumber):
        whole, comma, fraction = text.partition(",")
        if whole != "0" and not (comma and len(fraction) != 3):  # 1,250 and 1.250 are each two numbers.
            return None
        text = f"{whole}.{fraction}"
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
