"""Which of a gate's answers are predicted, and which of those are asked about. Coins are tossed once."""

import secrets
from collections.abc import Iterable, Mapping, Sequence, Sized
from pathlib import Path

from pydantic import Field

from ...core.fields import FieldPolicy
from ...core.files import read_record, read_records
from ...core.hashing import digest, path_digest
from ...core.records import Interaction, ItemResult, ModelVersion, Prediction, Record, Reply
from ...core.settings.promotion import GateSettings
from ...core.settings.root import Settings
from ...promotion.calibrator.model import Calibrator
from ...promotion.calibrator.predictions import for_gate
from ...promotion.calibrator.scoring import chances
from ...promotion.calibrator.signals import Signals, signals_of
from ...serving.calibration.labels import Labels, content_of, is_open
from ...serving.calibration.versions import Versions
from ..phases.phase import Cycle, CycleFiles

Sides = tuple[list[ItemResult], list[ItemResult]]
_NO_FORECAST = 0.5
"""A model's confidence forecasts a check. Where none decides it is near zero, and its Brier score would
punish being right. One half scores the same whatever the truth."""
_FEW = 0.1
"""Checks leave some answers undecided on any suite. Up to this share earn nothing, and nobody is asked."""


class _Open(Record):
    signals: Signals
    """Their id is the label's. It goes by the words, so two sides that say the same share one label."""
    prediction: Prediction | None
    """None if its truth was known before the coin was tossed."""


class Toss(Record):
    """What a cycle keeps in `predictions.json`."""

    green: ModelVersion
    answers: str
    """The digest of both sides' results."""
    salt: str
    time: float
    sides: tuple[dict[str, _Open], dict[str, _Open]]
    """BLUE's and GREEN's, by item."""
    heard: dict[str, bool | None] = Field(default_factory=dict[str, bool | None])
    gate: GateSettings
    fields: dict[str, FieldPolicy]
    """These three are what the decision was made with."""

    @property
    def needed(self) -> set[str]:
        answers = (answer for side in self.sides for answer in side.values())
        return {each.signals.id for each in answers if each.prediction is None or each.prediction.asked}


def toss_coins(cycle: Cycle, results: Sides) -> Toss | None:
    settings, store = cycle.workspace.settings, cycle.workspace.store
    if not settings.calibrator.enabled or (version := Versions(store).latest()) is None:
        return None
    sides = [_open_answers(cycle, side) for side in results]
    answers = {answer.id: answer for side in sides for answer in side.values()}
    if _are_few(sides, len(results[0])) and all(answer.is_checkable for answer in answers.values()):
        return None
    signals = signals_of(answers.values(), settings.calibrator)
    predicted = dict(zip(answers, chances(version.calibrator, signals), strict=True))
    known, salt = Labels(store).known(answers), secrets.token_hex(16)
    unknown = [{item: each for item, each in side.items() if each.id not in known} for side in sides]
    tossed = _enough_coins(unknown, predicted, settings, salt)
    by_id = {each.id: each for each in signals}
    first, second = (
        {item: _Open(signals=by_id[answer.id], prediction=coins.get(item)) for item, answer in side.items()}
        for side, coins in zip(sides, tossed, strict=True)
    )
    return Toss(
        green=cycle.green,
        gate=settings.gate,
        fields=settings.fields,
        answers=answers_digest(cycle.files),
        salt=salt,
        time=store.clock(),
        sides=(first, second),
    )


def _enough_coins(
    sides: Sequence[Mapping[str, Interaction]], predicted: Mapping[str, float], settings: Settings, salt: str
) -> Sequence[dict[str, Prediction]]:
    """If too few labels would be asked for to correct anything, the gate could never decide. Then all are."""
    blue, green = ({item: predicted[answer.id] for item, answer in side.items()} for side in sides)
    least = settings.gate.min_problems
    tossed = for_gate(blue, green, settings.calibrator, salt, least)
    for side, coins in zip(sides, tossed, strict=True):
        if coins and len({side[item].problem or item for item in coins if coins[item].asked}) < least:
            return for_gate(
                blue, green, settings.calibrator.model_copy(update={"label_share": 1}), salt, least
            )
    return tossed


def undecided_answers(cycle: Cycle, results: Sequence[ItemResult]) -> dict[str, Interaction]:
    """By item, those that no check confirmed or refuted."""
    tasks = {task.id: task for task in cycle.exam.judged}
    return {
        item.id: Interaction.of(
            tasks[item.id], Reply(text=text), id=f"eval-{content_of(tasks[item.id], text)}"
        )
        for item in results
        if not item.correct and item.severity is None and (text := item.response)
    }


def _open_answers(cycle: Cycle, results: Sequence[ItemResult]) -> dict[str, Interaction]:
    """Results keep no verdict, so it is given again. Other evidence then means that the reply was cut off."""
    answers, evidence = undecided_answers(cycle, results), {item.id: item.evidence or "" for item in results}
    checked = cycle.workspace.checker.check_all(answers.values(), evaluation=True)
    return {
        item: each.interaction
        for item, each in zip(answers, checked, strict=True)
        if is_open(each.verdict) and each.verdict.evidence == evidence[item]
    }


def with_predictions(
    results: Sides, toss: Toss, labels: Mapping[str, bool | None], calibrator: Calibrator | None = None
) -> Sides:
    """With a calibrator, its chances take the place of those that were tossed with."""
    signals = [each.signals for side in toss.sides for each in side.values()]
    anew = dict(zip((s.id for s in signals), chances(calibrator, signals), strict=True)) if calibrator else {}

    def predicted(item: ItemResult, answer: _Open | None) -> ItemResult:
        if any(item.id in side for side in toss.sides):
            item = item.model_copy(update={"confidence": _NO_FORECAST})
        if answer is None:
            return item
        label = labels.get(id := answer.signals.id)
        if prediction := answer.prediction:
            prediction = prediction.model_copy(update={"chance": anew.get(id, prediction.chance)})
            return item.model_copy(update={"prediction": prediction.answered(label)})
        return item.model_copy(
            update={"correct": bool(label), "contradiction": item.adversarial and not label}
        )

    blue, green = (
        [predicted(item, side.get(item.id)) for item in items]
        for items, side in zip(results, toss.sides, strict=True)
    )
    return blue, green


def toss_of(cycle: Cycle) -> Toss | None:
    """That of its present GREEN."""
    if not (toss_file(cycle.files).exists() and cycle.files.green_version.exists()):
        return None
    toss = read_record(toss_file(cycle.files), Toss)
    return toss if toss.green == cycle.green else None


def toss_in(files: CycleFiles) -> Toss | None:
    """That of the answers which a past cycle's files now hold."""
    toss = read_record(toss_file(files), Toss) if toss_file(files).exists() else None
    return toss if toss and toss.answers == answers_digest(files) else None


def needs_labels(cycle: Cycle) -> bool:
    """Whether the checks left more than a few of either side's answers at the gate undecided."""
    return (toss := toss_of(cycle)) is not None and not _are_few(toss.sides, len(cycle.exam.judged))


def _are_few(undecided: Iterable[Sized], items: int) -> bool:
    return max(map(len, undecided)) <= _FEW * items


def read_sides(files: CycleFiles) -> Sides:
    return list(read_records(files.baseline, ItemResult)), list(read_records(files.green_results, ItemResult))


def answers_digest(files: CycleFiles) -> str:
    return digest([path_digest(path) for path in (files.baseline, files.green_results) if path.exists()])


def toss_file(files: CycleFiles) -> Path:
    return files.decision.with_name("predictions.json")
