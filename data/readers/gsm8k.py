"""GSM8K as OpenAI published it: the problems, and the file of model solutions."""

import re
from typing import Any

from .problems import problem_of
from .row import ATTEMPT, Values
from .set_aside import BadRecordError


def is_gsm8k_problem(values: Values) -> bool:
    return (
        "prompt" not in values and "question" in values and ("answer" in values or "ground_truth" in values)
    )


def gsm8k_question(values: Values) -> Values:
    question, worked = values["question"], values.get("answer", values.get("ground_truth"))
    if not isinstance(question, str):
        raise BadRecordError('"question" is not text. Correct it.')
    final = re.findall(r"(?:####|^A:)(.+)", str(worked), re.MULTILINE)
    if not final:
        raise BadRecordError(
            'the worked answer has no final "#### NUMBER" line. Add it, or use "prompt" and "reference".'
        )
    return {
        "prompt": question,
        "reference": re.sub(r"(?<=\d),(?=\d{3})", "", final[-1].strip()),
        "field": values.get("field") or "mathematics",
        "problem": problem_of(question),
    }


def _is_solution(value: Any) -> bool:
    return isinstance(value, dict) and "solution" in value


def is_model_solutions(values: Values) -> bool:
    return is_gsm8k_problem(values) and any(map(_is_solution, values.values()))


def model_solutions(values: Values) -> list[Values]:
    """One answer for each model. `is_correct` is left unread, because verdicts are the checks' to give."""
    question = gsm8k_question(values)
    return [
        question | {"id": question["problem"], ATTEMPT: model, "model": model, "response": value["solution"]}
        for model, value in values.items()
        if _is_solution(value)
    ]
