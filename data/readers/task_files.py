"""Task suites: GSM8K and HumanEval as published, query files, and our own records."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...core.errors import InputError
from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.hashing import digest
from ...core.records import Task
from .chat import is_blank, read_text
from .gsm8k import gsm8k_question, is_gsm8k_problem
from .paths import find_files
from .problems import problem_of
from .row import Values
from .rows import convert_rows, read_rows
from .set_aside import BadRecordError
from .values import found_keys, label, question_details, validated, with_plain_keys

# A hub name, and where that data set keeps the files of a split.
_HUB = {
    "openai/gsm8k": "main/{split}-*.parquet",
    "openai/openai_humaneval": "openai_humaneval/{split}-*.parquet",
}
_SHORT_NAMES = {
    "gsm8k": "openai/gsm8k",
    "humaneval": "openai/openai_humaneval",
    "openai_humaneval": "openai/openai_humaneval",
}


def read_tasks(source: str, field: str | None = None, fields: Fields = DEFAULT_FIELDS) -> list[Task]:
    """`source` is a file, glob or folder, or a hub name with an optional split: `openai/gsm8k:train`.

    `field`, when given, replaces the tasks' own.
    """
    tasks: dict[str, Task] = {}

    def convert(given: Values, place: str, _: int) -> Iterator[Task]:
        task = _task(with_plain_keys(given), field, fields)
        if task.id not in tasks:
            yield task
        elif task != tasks[task.id]:
            raise BadRecordError(f'id "{task.id}" already belongs to another task. Give each task its own.')

    for path in task_files(source):
        for task in convert_rows(path, read_rows(path), convert, set_aside=None):
            tasks[task.id] = task
    if not tasks:
        raise InputError(f"{source}: no tasks in it. Write one JSON object to a line, each with a prompt.")
    return list(tasks.values())


def task_files(source: str) -> list[Path]:
    name, _, split = source.partition(":")
    name = _SHORT_NAMES.get(name.lower(), name)
    if name not in _HUB or Path(source).exists():
        return find_files([source])
    from httpx import HTTPError
    from huggingface_hub import snapshot_download

    pattern = _HUB[name].format(split=split or "test")
    try:
        folder = Path(snapshot_download(name, repo_type="dataset", allow_patterns=pattern))
    except (OSError, HTTPError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: cannot download it ({cause}). Give the path of a local copy.") from error
    if not (files := sorted(folder.glob(pattern))):
        raise InputError(f'{source}: this data set has no split "{split or "test"}". Try {name}:test.')
    return files


def _task(values: Values, field: str | None, fields: Fields) -> Task:
    if "entry_point" in values:
        values = _humaneval(values)
    elif is_gsm8k_problem(values):
        values = gsm8k_question(values) | {"id": values.get("id")}
    elif values.get("expected_contradiction"):
        values = {"asking": "false_claim", "wording": values.get("type")} | values
    prompt = read_text(values.get("prompt"), "prompt")
    if is_blank(prompt):
        cause = '"prompt" is empty' if "prompt" in values else f'no "prompt" ({found_keys(values)})'
        raise BadRecordError(f"{cause}. Give each task one.")
    question = question_details(values | {"field": field or values.get("field")}, "general", fields)
    details = {
        "prompt": prompt,
        "problem": question["problem"] or problem_of(prompt),
        "id": label(values.get("id")) or digest(prompt)[:12],
        "asking": label(values.get("asking")) or "neutral",
        "wording": label(values.get("wording")),
    }
    return validated(Task, question | details)


def _humaneval(values: Values) -> Values:
    stub, test, name = (values.get(key) for key in ("prompt", "test", "entry_point"))
    if not (isinstance(stub, str) and isinstance(test, str) and isinstance(name, str)):
        raise BadRecordError('a HumanEval task needs "prompt", "test" and "entry_point" as text. Add them.')
    # A few tests call helpers that the stub defines above the function, which an answer need not repeat.
    helpers = re.split(rf"^def {re.escape(name)}\(", stub, flags=re.MULTILINE)[0]
    instruction = (
        "Complete this Python function. Answer with the whole code, imports included, in one code block."
    )
    return {
        "id": values.get("task_id"),
        "prompt": f"{instruction}\n\n```python\n{stub.strip()}\n```",
        "tests": [f"{helpers if helpers != stub else ''}\n{test}\n\ncheck({name})".strip()],
        "field": "software_engineering",
        "problem": problem_of(stub),
    }
