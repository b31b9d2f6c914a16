"""Self-consistency: several answers are sampled, and the one that most of them agree with is given."""

import asyncio

from ...core.records import Interaction
from ...core.settings.agent import ReasoningSettings
from ...core.settings.calibrator import CalibratorSettings
from ...data.checks.phrases import words_of
from ...promotion.calibrator.signals import signals_of
from ..chat_model import ChatModel, Json
from .asked import asked_in
from .strategy import Deciding, sampled
from .tally import Tally, together


class SelfConsistency(Deciding):
    def __init__(self, inner: ChatModel, settings: ReasoningSettings) -> None:
        super().__init__(inner)
        self._settings = settings

    async def decide(self, request: Json, tally: Tally) -> Json:
        asked, settings = asked_in(request), self._settings
        completions = await together(
            tally.complete(self.inner, sampled(request, number, settings.temperature))
            for number in range(settings.samples)
        )
        answers = [asked.answered(completion) for completion in completions]
        winner, agreement = await asyncio.to_thread(_vote, answers)
        if agreement is not None:
            tally.note(signals={"agreement": agreement})
        if settings.show:
            tally.reasoning = "\n".join(f"Sample {n}: {each.response}" for n, each in enumerate(answers, 1))
        return completions[winner]


def _vote(answers: list[Interaction]) -> tuple[int, float | None]:
    """By their conclusions, and among equals or for prose by the words that they share with the rest."""
    voters = [n for n, answer in enumerate(answers) if answer.finish_reason == "stop"] or range(len(answers))
    signals = signals_of([answers[n] for n in voters], CalibratorSettings())
    agreement = {n: each.values.get("agreement") for n, each in zip(voters, signals, strict=True)}
    words = {n: set(words_of(answers[n].response)) for n in voters}

    def overlap(n: int) -> float:
        return sum(len(words[n] & other) / (len(words[n] | other) or 1) for other in words.values())

    winner = max(voters, key=lambda n: (agreement[n] or 0, overlap(n)))
    return winner, agreement[winner]
