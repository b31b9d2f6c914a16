"""The offline gate: whether GREEN's results on the same items earn it a canary."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from ..core.decisions import Criterion, Decision, GateDecision
from ..core.errors import InputError
from ..core.fields import DEFAULT_FIELDS, FieldPolicy, Fields
from ..core.records import ItemResult, Prediction
from ..core.settings.promotion import GateSettings
from .brier import confidence_follows_verdict
from .comparisons import comparisons
from .criteria import guards, utility_gain
from .paired import Paired, join
from .statistics import POWER
from .utility import answer_utility

_NOTABLE = 0.10
"""A change in accuracy that anyone would want to know of."""
_USUAL_DISAGREEMENT = 0.25
_Conclusion = tuple[Decision, list[str], int | None]


def decide(
    blue: Sequence[ItemResult],
    green: Sequence[ItemResult],
    settings: GateSettings,
    fields: Fields = DEFAULT_FIELDS,
    attempt: int = 1,
) -> GateDecision:
    """`attempt` counts the GREENs tried against this suite, this one included.

    An item with a `prediction` counts as that, corrected by the labels. A decision then has to stand whether
    the missing labels count against GREEN or for it, and is otherwise inconclusive. If a side has labels on
    fewer than `min_problems` problems, they correct nothing: all its unlabelled predictions count as missing.
    Reading the gate again while asked labels come in is the same try.
    """
    predictions = [item.prediction for item in (*blue, *green) if item.prediction]
    scarce = [_is_short_of_labels(side, settings.min_problems) for side in (blue, green)]
    if scarce[0]:
        blue = list(map(_unpredicted, blue))
    if scarce[1]:
        green = list(map(_unpredicted, green))
    warnings = (*_confidence_warnings(blue, green), *_prediction_warnings(predictions))
    strict = _decide(join(blue, green, fields), settings, attempt, warnings)
    missing = sum(prediction.awaited for prediction in predictions)
    if not (missing or any(scarce)) or strict.problems < settings.min_problems:
        return strict
    lenient = _decide(join(blue, green, fields, lenient=True), settings, attempt, warnings)
    if strict.decision == lenient.decision != "inconclusive":
        return strict
    reasons = [f"The decision waits for {missing:,} labels that were asked for."] if missing else []
    if any(scarce):
        reasons.append(f"Predictions count once each side has labels on {settings.min_problems} problems.")
    reasons.append("The figures count every answer whose label is lacking against GREEN.")
    return strict.model_copy(
        update={"decision": "inconclusive", "reasons": tuple(reasons), "items_needed": None}
    )


def _is_short_of_labels(items: Sequence[ItemResult], least: int) -> bool:
    labels = [(item.problem or item.id, item.prediction.label) for item in items if item.prediction]
    labelled = {problem for problem, label in labels if label is not None}
    return len(labelled) < least and any(label is None for _, label in labels)


def _unpredicted(item: ItemResult) -> ItemResult:
    """As if every label had been asked for."""
    everything = item.prediction and item.prediction.model_copy(
        update={"label_probability": 1, "asked": True}
    )
    return item.model_copy(update={"prediction": everything})


def _decide(paired: Paired, settings: GateSettings, attempt: int, warnings: Sequence[str]) -> GateDecision:
    alpha, next_alpha = attempt_alpha(settings, attempt), attempt_alpha(settings, attempt + 1)
    criteria = (utility_gain(paired, alpha, next_alpha), *guards(paired, settings))
    if paired.problems < settings.min_problems:
        decision, reasons, needed = _too_few(paired, settings.min_problems, next_alpha)
    else:
        decision, reasons, needed = _conclude(paired, criteria)
    return GateDecision(
        decision=decision,
        reasons=tuple(reasons),
        criteria=criteria,
        comparisons=comparisons(paired),
        items_needed=needed,
        warnings=(*warnings, *_coverage_warnings(paired, criteria)),
        items=paired.items,
        problems=paired.problems,
        attempt=attempt,
        alpha=alpha,
    )


def attempt_alpha(settings: GateSettings, attempt: int) -> float:
    """Any number of tries together spend less than alpha x pi^2 / 6, which is 8.3% by default."""
    if attempt < 1:
        raise InputError(f"attempt {attempt}: tries against a suite are numbered from 1.")
    return settings.alpha / attempt**2


def items_needed(
    gain: float,
    settings: GateSettings,
    policy: FieldPolicy = DEFAULT_FIELDS["general"],
    disagreement: float = _USUAL_DISAGREEMENT,
    attempt: int = 1,
) -> int:
    """Unrelated items on which a true `gain` in accuracy meets the utility criterion four times in five.

    `disagreement` is the share of items that just one of the models gets right, and so at least the gain.
    """
    least = policy.delta / answer_utility(True, 0.0, policy)
    if not least < gain <= 1:
        raise InputError(f"gain {gain:g}: this field promotes gains in accuracy over {least:.3f}, up to 1.")
    if not 0 <= disagreement <= 1:
        raise InputError(f"disagreement {disagreement:g}: give a share of the items, from 0 to 1.")
    needed = _items_to_find(gain, least, max(disagreement, gain), attempt_alpha(settings, attempt))
    return max(needed, settings.min_problems)


def _items_to_find(gain: float, least: float, disagreement: float, alpha: float) -> int:
    miss = ndtri(POWER) * math.sqrt(disagreement - gain**2)
    chance = ndtri(1 - alpha) * math.sqrt(disagreement)
    to_be_real = ((chance + miss) / gain) ** 2 + 2 / gain  # The last term pays for an exact test's steps.
    return math.ceil(max(to_be_real, (miss / (gain - least)) ** 2))


def _too_few(paired: Paired, min_problems: int, next_alpha: float) -> _Conclusion:
    """So few items say nothing of how many more it takes, so the advice is for a typical gain."""
    needed = max(
        _items_to_find(_NOTABLE, 0.0, _USUAL_DISAGREEMENT, next_alpha),
        math.ceil(paired.items * min_problems / paired.problems),
    )
    reasons = [
        f"A decision needs at least {min_problems} distinct problems, and there are {paired.problems}.",
        f"About {needed:,} items would tell a gain of {_NOTABLE * 100:g} points in accuracy from none.",
    ]
    return "inconclusive", reasons, needed


def _conclude(paired: Paired, criteria: Sequence[Criterion]) -> _Conclusion:
    if failed := [criterion.reason for criterion in criteria if criterion.status == "failed"]:
        return "reject", failed, None
    if undecided := [criterion for criterion in criteria if criterion.status == "undecided"]:
        needed = max(criterion.items_needed or 0 for criterion in undecided)
        advice = f"About {needed:,} items like these, in place of {paired.items:,}, should settle it."
        return "inconclusive", [*(criterion.reason for criterion in undecided), advice], needed
    return "promote", [criterion.reason for criterion in criteria], None


def _confidence_warnings(blue: Sequence[ItemResult], green: Sequence[ItemResult]) -> Iterator[str]:
    for side, items in (("BLUE", blue), ("GREEN", green)):
        checked = [(item.confidence, item.correct) for item in items if not item.prediction]
        confidence, correct = np.array(checked, dtype=float).reshape(-1, 2).T
        if confidence_follows_verdict(confidence, correct):
            yield (
                f'The "confidence" of {side} seems derived from "correct": it tells every right answer from '
                "every wrong one. If so, its Brier score means nothing. Forecast without the verdict."
            )


def _prediction_warnings(predictions: Sequence[Prediction]) -> Iterator[str]:
    if predictions:
        given, asked = (
            sum(each.label is not None for each in predictions),
            sum(each.asked for each in predictions),
        )
        yield (
            f"No check decided {len(predictions):,} answers. Their outcomes are predicted, "
            f"and corrected with {given:,} labels of the {asked:,} asked for."
        )


def _coverage_warnings(paired: Paired, criteria: Sequence[Criterion]) -> Iterator[str]:
    if not paired.adversarial.any():
        yield "There are no adversarial items, so the contradiction rate under attack was not tested."
    elif "false_claim" in paired.asking and all(criterion.name != "true claims" for criterion in criteria):
        yield 'No "problem" is asked both neutrally and as a true claim, so a contrarian GREEN could pass.'
    for criterion in criteria:
        if criterion.status == "met" and criterion.threshold <= 0 and criterion.figure <= -_NOTABLE:
            yield f"{criterion.reason} The loss is large enough to check on more items."
