"""The rows of a pair file.

`datasets` infers column types from the start of a file and fails on a later row that differs. So every row
has every column with the same type, and whatever has no fixed shape is JSON text.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic_core import to_json

from ...core.files import staged
from ...core.records import Pair, as_messages
from ..readers.preferences import DETAILS

_DETAILS = {"problem", "reference", "tests", "json_schema"}


def is_plain(pair: Pair) -> bool:
    return not pair.tools and all(isinstance(text, str) for text in (pair.prompt, pair.chosen, pair.rejected))


def write_pairs(path: Path, pairs: Iterable[Pair], *, plain: bool, with_tools: bool) -> None:
    with staged(path) as draft, draft.open("wb") as file:
        for pair in pairs:
            row = {
                "prompt": pair.prompt if plain else as_messages(pair.prompt),
                "chosen": pair.chosen if plain else as_messages(pair.chosen, "assistant"),
                "rejected": pair.rejected if plain else as_messages(pair.rejected, "assistant"),
                "weight": pair.weight,
                "field": pair.field,
                "source": pair.source,
                "origin": pair.origin or "",
                DETAILS: pair.model_dump_json(include=_DETAILS, exclude_defaults=True),
            }
            if with_tools:
                row["tools"] = json.dumps(pair.tools or [])
            file.write(to_json(row) + b"\n")
