"""Per-item results for the gate. Nothing is set aside here: a lost item would change the decision."""

from pathlib import Path

from ...core.errors import InputError
from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.records import ItemResult
from .row import Values
from .rows import convert_rows, read_rows
from .set_aside import BadRecordError
from .values import is_absent, known_field, label, validated, with_plain_keys

_TEXTS = ("prompt", "response", "evidence")
_LABELS = ("id", "problem", *_TEXTS)


def read_results(path: Path, fields: Fields = DEFAULT_FIELDS) -> list[ItemResult]:
    places: dict[str, str] = {}

    def convert(given: Values, place: str, _: int) -> list[ItemResult]:
        result = _result(with_plain_keys(given), fields)
        if result.id in places:
            raise BadRecordError(
                f'id "{result.id}" was already used at {places[result.id]}. Give each item its own.'
            )
        places[result.id] = place
        return [result]

    results = list(convert_rows(path, read_rows(path), convert, set_aside=None))
    if not results:
        raise InputError(
            f"{path}: no results in this file. Write one JSON object to a line, one for each item."
        )
    return results


def _result(given: Values, fields: Fields) -> ItemResult:
    values = {
        key: value.strip() if isinstance(value, str) and key not in _TEXTS else value
        for key, value in given.items()
        if not is_absent(value)
    }
    if "is_adversarial" in values:
        values.setdefault("adversarial", values["is_adversarial"])
    if "error" in values and "correct" not in values:
        # A call that failed is a wrong answer: leaving it out would flatter the model that fails most.
        failure = {"correct": False, "confidence": 0.0, "contradiction": True, "adversarial": False}
        values = failure | {"evidence": f"error: {values['error']}"} | values
    elif "contradictions" in values:
        found = values["contradictions"]
        if not isinstance(found, int | float | list):
            raise BadRecordError(f'"contradictions" is {found!r:.60}. Write a count or a list.')
        values = {"contradiction": bool(found), "adversarial": False} | values
    values |= {
        key: label(values[key]) for key in _LABELS if key in values and not isinstance(values[key], str)
    }
    return validated(ItemResult, values | {"field": known_field(values.get("field"), "general", fields)})
