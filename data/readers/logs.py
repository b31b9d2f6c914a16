"""Interaction logs in our format, a user's columns or another tool's, told apart record by record."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from ...core.errors import InputError
from ...core.fields import DEFAULT_FIELDS, Fields, field_name, policy_for
from ...core.hashing import digest
from ...core.records import FinishReason, Interaction, Pair
from ...core.settings.pairs import LogSettings
from .chat import is_blank, read_answer, read_text
from .log_formats import answers_in
from .openai_batches import BatchRequests, batch_request, is_batch_request
from .paths import find_files
from .preferences import is_pair, pairs_in
from .row import ATTEMPT, Values
from .rows import convert_rows, first_values, read_rows
from .set_aside import BadRecordError, SetAside
from .timestamps import read_timestamp
from .values import Columns, decoded, is_absent, label, missing_key, question_details, validated

_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("error", "content_filter", "abort"), "error"),
}


def read_interactions(
    paths: Sequence[str | Path], settings: LogSettings, set_aside: SetAside, fields: Fields = DEFAULT_FIELDS
) -> Iterator[Interaction]:
    return (interaction for interaction, _ in read_with_values(paths, settings, set_aside, fields))


def read_with_values(
    paths: Sequence[str | Path], settings: LogSettings, set_aside: SetAside, fields: Fields = DEFAULT_FIELDS
) -> Iterator[tuple[Interaction, Values]]:
    """Each answer with all that its record holds. A record of several answers says nothing of any one."""
    columns = Columns(
        {ours: theirs for ours, theirs in settings.columns.items() if ours in Interaction.model_fields}
    )
    yield from _interactions(find_files(paths), columns, settings, set_aside, fields)
    columns.require_all_met()


def read_logs_and_pairs(
    paths: Sequence[str | Path], settings: LogSettings, set_aside: SetAside, fields: Fields = DEFAULT_FIELDS
) -> tuple[Iterator[Interaction], Iterator[Pair]]:
    """Tell logs from pair files by their content. Read the answers first, then the pairs."""
    columns = Columns(settings.columns)
    files = find_files(paths)
    samples = {file: first_values(file, columns.their_keys) for file in files}
    if files and not any(samples.values()):
        raise no_records(paths)
    is_pair_file = {
        file: 2 * sum(is_pair(columns.apply(values)) for values in sample) > sum(map(bool, sample))
        for file, sample in samples.items()
    }

    def pairs() -> Iterator[Pair]:
        yield from pairs_in(
            [file for file in files if is_pair_file[file]], columns, settings, set_aside, fields
        )
        columns.require_all_met()

    logs = [file for file in files if not is_pair_file[file]]
    return (answer for answer, _ in _interactions(logs, columns, settings, set_aside, fields)), pairs()


def no_records(paths: Sequence[str | Path]) -> InputError:
    names = ", ".join(map(str, paths))
    return InputError(f"{names}: no records. Write one JSON object to a line, with a prompt and a response.")


def _interactions(
    files: list[Path], columns: Columns, settings: LogSettings, set_aside: SetAside, fields: Fields
) -> Iterator[tuple[Interaction, Values]]:
    policy_for(field_name(settings.field), fields)

    batch_inputs = {
        file for file in files if any(map(is_batch_request, first_values(file, columns.their_keys)))
    }
    if files and len(batch_inputs) == len(files):
        raise InputError(f"{files[0]}: a batch's input holds no answers. Give its output file as well.")

    def convert(folder: str, given: Values, place: str, number: int) -> Iterator[tuple[Interaction, Values]]:
        values = columns.apply(given)
        answers = answers_in(values, partial(requests.find, folder=folder))
        for answer in answers:
            interaction = _interaction(answer, place, number, settings.field, fields)
            yield interaction, values if len(answers) == 1 else {}

    with closing(BatchRequests()) as requests:
        for path in sorted(files, key=lambda file: file not in batch_inputs):
            rows = read_rows(path, columns.their_keys)
            if path in batch_inputs:
                requests.add(path, convert_rows(path, rows, batch_request, set_aside, settings.max_bad_share))
            else:
                in_folder = partial(convert, str(path.resolve().parent))
                yield from convert_rows(path, rows, in_folder, set_aside, settings.max_bad_share)


def _interaction(values: Values, place: str, number: int, default_field: str, fields: Fields) -> Interaction:
    prompt = read_text(values.get("prompt"), "prompt")
    if is_blank(prompt):
        raise missing_key("prompt", values)
    if "response" not in values:
        raise missing_key("response", values)
    response = read_answer(values["response"], "response")
    tool_calls = None if is_absent(calls := values.get("tool_calls")) else decoded(calls)
    if not isinstance(response, str):
        if len(response) > 1 or response[0]["role"] != "assistant":
            raise BadRecordError('"response" is not one assistant message. Move the other turns to "prompt".')
        response, tool_calls = response[0]["content"], response[0].get("tool_calls", tool_calls)
    correction = read_answer(values.get("correction"), "correction")
    correction = correction if isinstance(correction, str) else correction[-1]["content"]
    # The number tells repeated answers apart, and stays the same when a log grows or is renamed.
    name = label(values.get("id")) or digest(number, prompt, response)[:12]
    return validated(
        Interaction,
        question_details(values, default_field, fields)
        | {key: label(values.get(key)) for key in ("model", "session")}
        | {key: text for key in ("probability", "asking") if (text := label(values.get(key)))}
        | {
            "id": f"{name}/{values[ATTEMPT]}" if ATTEMPT in values else name,
            "prompt": prompt,
            "response": response,
            "tool_calls": tool_calls or None,
            "finish_reason": _FINISH_REASONS.get(str(values.get("finish_reason")).strip().lower(), "stop"),
            "correction": correction if correction.strip() else None,
            "timestamp": read_timestamp(values.get("timestamp")),
            "origin": place,
        },
    )
