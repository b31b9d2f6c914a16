"""Public problems as interactions, for the benchmarks of the checks."""

import argparse
import gzip
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from verdigris.core.records import Interaction


def shared_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="folder with cases/ and data/")
    folder: Path = parser.parse_args().shared
    if not (folder / "data").is_dir():
        parser.error(
            f"{folder} has no data folder. Give the one with data/gsm8k and data/humaneval as --shared."
        )
    return folder


def json_lines(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def humaneval(shared: Path) -> list[dict[str, Any]]:
    """Each problem, with its whole `solution` and `tests` that call it."""
    return [
        row
        | {
            "solution": row["prompt"] + row["canonical_solution"],
            "tests": f"{row['test']}\ncheck({row['entry_point']})",
        }
        for row in json_lines(shared / "data/humaneval/HumanEval.jsonl.gz")
    ]


def code_answer(problem: dict[str, Any], code: str) -> Interaction:
    return Interaction(
        id=problem["task_id"],
        field="software_engineering",
        prompt=problem["prompt"],
        response=f"```python\n{code}\n```",
        tests=(problem["tests"],),
    )


def gsm8k_answers(shared: Path) -> list[tuple[Interaction, bool]]:
    """Each model answer, with OpenAI's label."""
    return [
        (
            Interaction(
                id=f"{number}/{model}",
                field="mathematics",
                prompt=row["question"],
                response=answer["solution"],
                reference=row["ground_truth"].rpartition("A:")[2].strip(),
            ),
            answer["is_correct"],
        )
        for number, row in enumerate(json_lines(shared / "data/gsm8k/model_solutions.jsonl"))
        for model, answer in row.items()
        if isinstance(answer, dict)
    ]


def passes_unconfined(program: str) -> bool:
    """Python at its quickest start. Only for the published solutions and our edits of them."""
    command = [sys.executable, "-I", "-S", "-c", program]
    return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode == 0
