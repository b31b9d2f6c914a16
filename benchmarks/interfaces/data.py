"""`help`, `check` and `pairs` on logs of each format and subject, and reading a cycle's records."""

import csv
import json
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

from verdigris.core.files import read_records, write_records
from verdigris.core.records import CheckedInteraction, Interaction, Verdict

from .timing import Timing, time_call, time_command

RECORDS = 2000
CODE_RECORDS = 200
ATTEMPTS = 4
Values = dict[str, Any]
Subject = Callable[[int, bool], Values]
"""An answer to the problem of that number, right or wrong."""


def maths(problem: int, right: bool) -> Values:
    crates, jars = 12 + problem // 80, 15 + problem % 80
    left = crates * jars - 9 + 10 * (not right)
    return {
        "prompt": f"A van holds {crates} crates of {jars} jars. On the road 9 jars break. How many are left?",
        "response": f"The van starts with {crates} * {jars} = {crates * jars} jars.\n\n"
        f"Without the broken ones, {crates * jars} - 9 = {left}.\n\nSo **{left}** jars are left.",
        "reference": str(crates * jars - 9),
        "field": "mathematics",
    }


def code(problem: int, right: bool) -> Values:
    body = f"sum(item {'>' if right else '>='} {problem} for item in items)"
    return {
        "prompt": f"Write count_above(items), which counts the items greater than {problem}.",
        "response": f"One pass does it:\n\n```python\ndef count_above(items):\n    return {body}\n```",
        "tests": f"assert count_above([]) == 0\nassert count_above([{problem}, {problem + 1}]) == 1",
        "field": "software_engineering",
    }


def prose(problem: int, right: bool) -> Values:
    """No check can judge it."""
    advice = "Ask the carrier where it is, and keep the receipt in case you have to make a claim. " * 8
    return {
        "prompt": f"My parcel number {problem} has not come. What should I do?",
        "response": f"{'I am sorry about the wait' if right else 'Parcels are often late'}. {advice}",
    }


def answers(subject: Subject, count: int) -> Iterator[Values]:
    """Attempts at one problem lie far apart."""
    rng = random.Random(0)
    return (subject(number % (count // ATTEMPTS), rng.random() < 0.6) for number in range(count))


def as_openai(number: int, answer: Values) -> Values:
    messages = [{"role": "developer", "content": "Show your working."}]
    messages += [{"role": "user", "content": answer["prompt"]}]
    message = {"role": "assistant", "content": answer["response"], "refusal": None}
    return {
        "request": {
            "model": "small",
            "messages": messages,
            "metadata": {key: answer[key] for key in ("field", "reference")},
        },
        "response": {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1_750_000_000 + number,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        },
    }


def write_lines(path: Path, records: Iterable[Values]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def write_csv(path: Path, records: Iterable[Values]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(maths(0, True)))
        writer.writeheader()
        writer.writerows(records)
    return path


def write_parquet(path: Path, lines: Path) -> Path:
    from pyarrow.json import read_json
    from pyarrow.parquet import write_table

    write_table(read_json(lines), path)
    return path


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    def both(kind: str, log: Path, count: int) -> Iterator[Timing]:
        out = ("--out", f"pairs-{log.name}.jsonl")
        for command, flags in (("check", ("--json",)), ("pairs", out)):
            timing = time_command(command, f"{count:,} records", log, *flags, cwd=folder)
            yield replace(timing, interface=f"{timing.interface} ({kind})")

    yield time_command("--help", "", cwd=folder)
    yield time_command("help", "one command", "pairs", cwd=folder)
    count, code_count = RECORDS * scale, CODE_RECORDS * scale
    ours = write_lines(folder / "maths.jsonl", answers(maths, count))
    yield from both("maths", ours, count)
    yield from both("code", write_lines(folder / "code.jsonl", answers(code, code_count)), code_count)
    yield from both("plain text", write_lines(folder / "prose.jsonl", answers(prose, count)), count)
    calls = starmap(as_openai, enumerate(answers(maths, count)))
    yield from both("OpenAI log", write_lines(folder / "openai.jsonl", calls), count)
    yield from both("CSV", write_csv(folder / "maths.csv", answers(maths, count)), count)
    yield from both("Parquet", write_parquet(folder / "maths.parquet", ours), count)

    verdicts, passed = folder / "verdicts.jsonl", Verdict(status="passed")
    given = (Interaction(id=str(number), **each) for number, each in enumerate(answers(maths, count)))
    write_records(verdicts, (CheckedInteraction(interaction=each, verdict=passed) for each in given))
    yield time_call(
        "read_records()", f"{count:,} records", lambda: deque(read_records(verdicts, CheckedInteraction), 0)
    )
