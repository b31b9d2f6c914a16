"""The arbiter's verdict on several answers to one question, from what the checks found of each."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...core.records import Interaction, Verdict
from ...core.settings.calibrator import CalibratorSettings
from ...data.checks.markdown import without_reasoning
from ...data.checks.unusable import why_unusable
from ...promotion.calibrator.signals import signals_of

Finding = Literal["one_right", "all_wrong", "agree", "inconclusive"]


class Ruling(NamedTuple):
    """Answers are known by their place."""

    verdict: Finding
    standing: list[int]
    """Those that may win: the first to reach each conclusion."""
    losers: list[int]
    """Refuted, where another was confirmed."""


def rule(answers: Sequence[Interaction], checked: Sequence[Verdict]) -> Ruling:
    places = range(len(answers))
    refuted = [n for n in places if checked[n].status == "contradiction"]
    left = [n for n in places if n not in refuted and not _is_empty(answers[n])]
    if not left:
        return Ruling("all_wrong", [], [])
    confirmed = [n for n in left if checked[n].status == "passed"]
    whole = [n for n in left if answers[n].finish_reason == "stop"]
    standing: list[int] = []
    for n in confirmed or whole or left:
        if not any(agree(answers[n], answers[earlier]) for earlier in standing):
            standing.append(n)
    as_one = all(agree(answers[standing[0]], answer) for answer in answers)
    if len(left) == len(answers) > 1 and (as_one or confirmed == left):
        return Ruling("agree", standing, [])
    # That its rivals are wrong does not make an answer right.
    return Ruling("one_right", standing, refuted) if confirmed else Ruling("inconclusive", standing, [])


def agree(first: Interaction, second: Interaction) -> bool:
    """In their conclusions. Longer prose agrees only with the same words."""
    if first.response.split() == second.response.split():
        return True
    return signals_of([first, second], CalibratorSettings())[0].values.get("agreement") == 1


def _is_empty(answer: Interaction) -> bool:
    """Or a refusal, a server's error message, or reasoning that never came to an answer."""
    return not answer.tool_calls and why_unusable(without_reasoning(answer.response) or "") is not None
