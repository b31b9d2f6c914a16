"""From a row's loosely typed values to our keys and types."""

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from ...core.errors import InputError
from ...core.fields import Fields, field_name, unknown_field
from .row import LocalNumber, Values
from .secrets import redact_text
from .set_aside import BadRecordError

R = TypeVar("R", bound=BaseModel)


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """`Finish Reason` and `finish_reason` are one key. A secret goes first, or this would disguise it."""
    return field_name(redact_text(key)[0])


def with_plain_keys(values: Values) -> Values:
    """An exact spelling wins over one that merely resembles it."""
    return {plain: values.get(plain, value) for key, value in values.items() if (plain := plain_key(key))}


def is_absent(value: Any) -> bool:
    """Tables have no way to leave a key out: they hold a blank, a null or a NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def decoded(value: Any) -> Any:
    """A list or object that was stored as JSON text, as in a table's cell; anything else as it is."""
    if isinstance(value, str) and re.match(r"\s*[\[{]", value):
        try:
            return from_json(value)
        except ValueError:
            return value
    return value


def dig(value: Any, path: str) -> Any:
    """Follow a dotted path such as `choices.0.text`. None where it leads nowhere."""
    value = decoded(value)
    if isinstance(value, dict) and path in value:
        return value[path]
    step, dot, rest = path.partition(".")
    if isinstance(value, dict):
        found = value.get(step)
    elif (
        isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value)
    ):
        found = value[int(step)]
    else:
        return None
    return dig(found, rest) if dot else found


def objects_in(value: Any) -> list[Values]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


class Columns:
    """A user's column mapping. It remembers the names it met, so that a misspelt one is noticed."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._mapping = mapping
        self._unmet = {ours: theirs for ours, theirs in mapping.items() if theirs}
        self._example: Values | None = None
        self.their_keys = {name for path in self._unmet.values() for name in (path, path.partition(".")[0])}

    def apply(self, given: Values) -> Values:
        values = with_plain_keys(given)
        if not self._mapping:
            return values
        self._example = self._example or given
        mapped: Values = {}
        for ours, theirs in self._mapping.items():
            found = dig(given, theirs) if theirs else None
            found = values.get(plain_key(theirs)) if found is None else found
            if found is not None or theirs in given:
                self._unmet.pop(ours, None)
            if found is not None or not theirs:
                mapped[ours] = found
        return values | mapped

    def require_all_met(self) -> None:
        if self._example is not None and self._unmet:
            ours, theirs = next(iter(self._unmet.items()))
            raise InputError(
                f'column mapping {ours}={theirs}: no record has "{theirs}" ({found_keys(self._example)}). '
                "Correct the name."
            )


def shown(value: Any) -> str:
    """For a message. Secrets go first, since one that is cut short is no longer recognised."""
    return redact_text(f"{value!r:.2000}")[0][:60]


def found_keys(values: Values) -> str:
    keys = (redact_text(key)[0][:40] for key in list(values)[:12])
    return f"found: {', '.join(keys) or 'nothing'}"


def missing_key(key: str, values: Values) -> BadRecordError:
    if key in values:
        return BadRecordError(f'"{key}" is empty. Fill it in, or remove the record.')
    return BadRecordError(f'no "{key}" key ({found_keys(values)}). Map one with --column {key}=YOUR_KEY.')


def label(value: Any) -> Any:
    """Ids and references as text, though JSON and spreadsheets often hold them as numbers."""
    if is_absent(value):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).strip()


def known_field(value: Any, default: str, fields: Fields) -> str:
    if (name := plain_key(label(value) or default)) not in fields:
        raise BadRecordError(unknown_field(name[:60], fields))
    return name


def question_details(values: Values, default_field: str, fields: Fields) -> Values:
    """Everything of a `Question` but its prompt."""
    if isinstance(reference := values.get("reference"), LocalNumber):
        raise BadRecordError(
            f'the reference "{reference}" reads differently from country to country. '
            "Write numbers like 1250.5, and save the table with commas between its cells."
        )
    details: Values = {
        "field": known_field(values.get("field"), default_field, fields),
        "problem": label(values.get("problem")),
        "reference": label(reference),
    }
    for key, read in (("tools", _tools), ("json_schema", _schema), ("tests", _tests)):
        if not is_absent(value := values.get(key)) and (value := read(decoded(value))) != []:
            details[key] = value
    return details


def _tools(given: Any) -> Any:
    """As chat completions nest them. The Responses API, ShareGPT and the older `functions` do not."""

    def nested(tool: Any) -> Any:
        if not (isinstance(tool, dict) and "name" in tool) or "function" in tool:
            return tool
        kind = "custom" if tool.get("type") == "custom" else "function"
        return {"type": kind, kind: {key: value for key, value in tool.items() if key != "type"}}

    return list(map(nested, given)) if isinstance(given, list) else given


def _schema(given: Any) -> Any:
    """OpenAI's `{"name": ..., "schema": ...}` is itself a valid schema, which any JSON would fit."""
    wrapped = isinstance(given, dict) and isinstance(given.get("schema"), dict)
    return given["schema"] if wrapped and given.get("type") in (None, "json_schema") else given


def _tests(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given.lstrip().startswith(("['", '["')):  # A list, as pandas writes it into a cell.
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(given.strip())
    return [given]


def validated(kind: type[R], values: Values) -> R:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise BadRecordError(f'no "{key}" value ({found_keys(values)}). Add it.') from None
        advice = _ADVICE.get(key, "Correct it.")
        raise BadRecordError(f'"{key}" is {shown(fault["input"])}: {fault["msg"]}. {advice}') from None


_ADVICE = {
    "confidence": "Write a number from 0 to 1, such as 0.85.",
    "weight": "Write a positive number, such as 1.5.",
}
