"""Preference pairs: TRL, ShareGPT, OpenAI's fine-tuning files, Adaptive Utility Agent files and our own."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from ...core.fields import DEFAULT_FIELDS, Fields, field_name, policy_for
from ...core.records import Message, Pair, Text, as_messages
from ...core.settings.pairs import LogSettings
from .chat import is_blank, not_text, read_answer, read_text, shared_start
from .paths import find_files
from .row import Values
from .rows import convert_rows, read_rows
from .set_aside import BadRecordError, SetAside
from .values import Columns, decoded, dig, is_absent, label, missing_key, question_details, validated

DETAILS = "details"
"""The column of our own pair files that holds what the checks need, as JSON text."""

_PROMPT_KEYS = (
    "prompt",
    "conversations",
    "conversation",
    "messages",
    "question",
    "query",
    "instruction",
    "input",
)
_SPEAKER = re.compile(r"\n\n(Human|Assistant): ?")


def is_pair(values: Values) -> bool:
    return (
        not values.keys().isdisjoint(("chosen", "rejected", "preferred_output")) and "response" not in values
    )


def read_pairs(
    paths: Sequence[str | Path],
    settings: LogSettings | None = None,
    set_aside: SetAside | None = None,
    fields: Fields = DEFAULT_FIELDS,
) -> Iterator[Pair]:
    """With no `set_aside`, a bad record is an error. A null side is read as empty, for the audit to drop."""
    settings = settings or LogSettings()
    # The mapping may have been written for the logs alone, so a name that is never met is no error here.
    yield from pairs_in(find_files(paths), Columns(settings.columns), settings, set_aside, fields)


def pairs_in(
    files: list[Path], columns: Columns, settings: LogSettings, set_aside: SetAside | None, fields: Fields
) -> Iterator[Pair]:
    policy_for(field_name(settings.field), fields)

    def convert(given: Values, place: str, _: int) -> list[Pair]:
        return [_pair(columns.apply(given), place, settings.field, fields)]

    for path in files:
        rows = read_rows(path, columns.their_keys)
        yield from convert_rows(path, rows, convert, set_aside, settings.max_bad_share)


def _pair(values: Values, place: str, default_field: str, fields: Fields) -> Pair:
    if isinstance(details := decoded(values.get(DETAILS)), dict):
        values = details | values
    if "preferred_output" in values:
        values = values | {
            "prompt": dig(values, "input.messages"),
            "tools": dig(values, "input.tools"),
            "chosen": values["preferred_output"],
            "rejected": values.get("non_preferred_output"),
        }
    for side in ("chosen", "rejected"):
        if side not in values:
            raise missing_key(side, values)
    if any(not is_absent(values.get(key)) and decoded(values[key]) for key in ("image", "images")):
        raise not_text("image")
    stated = _stated_prompt(values)
    read_side = read_answer if DETAILS in values and isinstance(stated, str) else read_text
    chosen, rejected = (read_side(values[side], side) for side in ("chosen", "rejected"))
    prompt, chosen, rejected = _split(stated, chosen, rejected)
    # A blank `prompt` is a gap, which words that both answers happen to begin with must not fill.
    if is_blank(prompt) or (isinstance(prompt, str) and "prompt" in values and is_blank(stated)):
        raise missing_key("prompt", values)
    question = question_details(values, default_field, fields)
    name = label(values.get("task_id")) or label(values.get("id"))
    sides = {
        "prompt": prompt,
        "chosen": chosen,
        "rejected": rejected,
        "weight": fields[question["field"]].penalty if is_absent(values.get("weight")) else values["weight"],
        "source": label(values.get("source")) or "imported",
        "origin": label(values.get("origin")) or (f"{place} ({name})" if name else place),
    }
    return validated(Pair, question | sides)


def _stated_prompt(values: Values) -> Text:
    key = next((key for key in _PROMPT_KEYS if not is_absent(values.get(key))), "prompt")
    prompt = read_text(values.get(key), "prompt")
    if key == "instruction" and isinstance(prompt, str) and (given := label(values.get("input"))):
        prompt = f"{prompt}\n{given}"
    if (system := label(values.get("system"))) and prompt and as_messages(prompt)[0]["role"] != "system":
        return [{"role": "system", "content": system}, *as_messages(prompt)]
    return prompt


def _split(prompt: Text, chosen: Text, rejected: Text) -> tuple[Text, Text, Text]:
    """Move what both sides begin with into the prompt, where the file left it implicit."""
    if isinstance(chosen, str) and isinstance(rejected, str):
        if not is_blank(prompt):
            return prompt, chosen, rejected
        if not (_SPEAKER.match(chosen) and _SPEAKER.match(rejected)):
            # Cut before a space, so that no word is divided and each answer keeps its leading space.
            shared = shared_start(chosen, rejected)
            cut = len(shared[: max(shared.rfind(" "), shared.rfind("\n"), 0)].rstrip())
            return chosen[:cut], chosen[cut:], rejected[cut:]
        chosen, rejected = _transcript(chosen), _transcript(rejected)
    chosen, rejected = as_messages(chosen, "assistant"), as_messages(rejected, "assistant")
    if chosen[0]["role"] != "assistant" or rejected[0]["role"] != "assistant" or is_blank(prompt):
        # Whole conversations. They outrank a `prompt` column, which then repeats only their first question.
        turns = zip(chosen[:-1], rejected[:-1], strict=False)
        prompt = [first for first, _ in takewhile(lambda both: both[0] == both[1], turns)]
        chosen, rejected = chosen[len(prompt) :], rejected[len(prompt) :]
    if chosen[0]["role"] != "assistant" or rejected[0]["role"] != "assistant":
        raise BadRecordError(
            "the two sides do not answer the same prompt. They must part at an assistant turn."
        )
    return prompt, chosen, rejected


def _transcript(text: str) -> list[Message]:
    """The `Human:` and `Assistant:` dialogues of Anthropic's HH-RLHF."""
    _, *parts = _SPEAKER.split(text)
    roles = ("user" if speaker == "Human" else "assistant" for speaker in parts[::2])
    return [{"role": role, "content": said} for role, said in zip(roles, parts[1::2], strict=True)]
