"""Checks an answer against the task's JSON Schema."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from ...core.records import Verdict
from .markdown import Document
from .verdicts import contradiction, excerpt, passed, unknown

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


@lru_cache(maxsize=256)
def _validator(schema_json: str) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(schema_json)
    kind = validators.validator_for(schema, default=Draft202012Validator)
    kind.check_schema(schema)
    # With a registry of its own, a validator does not fetch the addresses in "$ref".
    return kind(schema, registry=Registry())


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _json_text(document: Document) -> str:
    """The last block that is called JSON, or else looks like it, or else names no language."""
    blocks = (
        [block for block in document.blocks if block.language == "json"]
        or [block for block in document.blocks if block.code.lstrip().startswith(("{", "["))]
        or [block for block in document.blocks if not block.language]
    )
    return blocks[-1].code if blocks else document.prose


def check_schema(document: Document, schema: dict[str, Any]) -> Verdict:
    from jsonschema.exceptions import SchemaError, best_match
    from referencing.exceptions import Unresolvable

    try:
        validator = _validator(json.dumps(schema))
        try:
            value = json.loads(_json_text(document), parse_constant=_refuse_constant)
        except ValueError as error:
            return contradiction("schema", 0.9, f"The answer is not JSON: {excerpt(str(error))}.")
        fault = best_match(validator.iter_errors(value))
    except SchemaError as error:
        return unknown("schema", f"The task's JSON Schema is not valid: {excerpt(error.message)}.")
    except Unresolvable as error:
        return unknown("schema", f"The task's JSON Schema refers to {error.ref}, which is not part of it.")
    except (RecursionError, OverflowError):
        return unknown("schema", "The answer or its JSON Schema is too deep or too large to be checked.")
    if fault:
        return contradiction("schema", 0.9, f"At {fault.json_path} in the JSON, {excerpt(fault.message)}.")
    return passed("schema", "The answer fits the JSON Schema.")
