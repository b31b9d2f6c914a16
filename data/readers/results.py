"""Per-item results for the gate. Nothing is set aside here: a lost item would change the decision."""

from pathlib import Path

from ...core.errors import InputError
from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.records import ItemResult, Prediction
from .row import Values
from .rows import convert_rows, read_rows
from .set_aside import BadRecordError
from .values import is_absent, known_field, label, shown, validated, with_plain_keys

Unstated = dict[str, set[str]]
"""For each failed call, what it left unsaid about its item."""

_TEXTS = ("prompt", "response", "evidence")
_LABELS = ("id", "problem", *_TEXTS)


def read_both_results(
    blue: Path, green: Path, fields: Fields = DEFAULT_FIELDS
) -> tuple[list[ItemResult], list[ItemResult]]:
    """A failed call may not say whether its item is adversarial, or of which field. The other file does."""
    first, second = _read(blue, fields), _read(green, fields)
    completed = _completed(*first, second[0])
    return completed, _completed(*second, completed)


def _completed(results: list[ItemResult], unstated: Unstated, others: list[ItemResult]) -> list[ItemResult]:
    known = {
        other.id: {key: getattr(other, key) for key in unstated[other.id]}
        for other in others
        if other.id in unstated
    }
    return [result.model_copy(update=known.get(result.id)) for result in results]


def _read(path: Path, fields: Fields) -> tuple[list[ItemResult], Unstated]:
    places: dict[str, str] = {}
    unstated: Unstated = {}

    def convert(given: Values, place: str, _: int) -> list[ItemResult]:
        values = _stated(given)
        result = _result(values, fields)
        if _is_failed_call(values):
            unstated[result.id] = {"field", "adversarial"} - values.keys()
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
    return results, unstated


def _stated(given: Values) -> Values:
    values = {
        key: value.strip() if isinstance(value, str) and key not in _TEXTS else value
        for key, value in with_plain_keys(given).items()
        if not is_absent(value)
    }
    if not (isinstance(prediction := values.get("prediction"), dict) and "chance" in prediction):
        values.pop("prediction", None)  # Other evaluators keep the model's answer under this key.
    if "is_adversarial" in values:
        values.setdefault("adversarial", values["is_adversarial"])
    return values


def _is_failed_call(values: Values) -> bool:
    return "error" in values and "correct" not in values


def _result(values: Values, fields: Fields) -> ItemResult:
    if _is_failed_call(values):
        # A call that failed is a wrong answer: leaving it out would flatter the model that fails most.
        failure = {"correct": False, "confidence": 0.0, "contradiction": True, "adversarial": False}
        values = failure | {"evidence": f"error: {values['error']}"} | values | {"prediction": None}
    elif "prediction" in values:
        prediction = validated(Prediction, values["prediction"])
        values = {"correct": False, "contradiction": False} | values | {"prediction": prediction}
    elif "contradictions" in values:
        found = values["contradictions"]
        if not isinstance(found, int | float | list):
            raise BadRecordError(f'"contradictions" is {shown(found)}. Write a count or a list.')
        values = {"contradiction": bool(found), "adversarial": False} | values
    values = values | {
        key: label(values[key]) for key in _LABELS if key in values and not isinstance(values[key], str)
    }
    result = validated(ItemResult, values | {"field": known_field(values.get("field"), "general", fields)})
    if result.prediction and result.correct:
        raise BadRecordError(
            '"correct" is true beside a "prediction". Drop the prediction if a check decided, '
            'or give the truth as its "label".'
        )
    return result
