"""The offline gate: whether GREEN's results on the same items earn it a canary."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from ..core.decisions import Criterion, Decision, GateDecision
from ..core.errors import InputError
from ..core.fields import DEFAULT_FIELDS, FieldPolicy, Fields
from ..core.records import ItemResult
from ..core.settings.promotion import GateSettings
from .brier import confidence_follows_verdict
from .comparisons import comparisons
from .criteria import guards, utility_gain
from .paired import Paired, join
from .statistics import POWER
from .utility import answer_utility

_NOTABLE_LOSS = 0.10


def decide(
    blue: Sequence[ItemResult],
    green: Sequence[ItemResult],
    settings: GateSettings,
    fields: Fields = DEFAULT_FIELDS,
    attempt: int = 1,
) -> GateDecision:
    """`attempt` counts the GREENs tried against this suite, this one included."""
    alpha = attempt_alpha(settings, attempt)
    paired = join(blue, green, fields)
    criteria = (utility_gain(paired, alpha, attempt_alpha(settings, attempt + 1)), *guards(paired, settings))
    decision, reasons, needed = _conclude(paired, criteria, settings.min_problems)
    return GateDecision(
        decision=decision,
        reasons=tuple(reasons),
        criteria=criteria,
        comparisons=comparisons(paired),
        items_needed=needed,
        warnings=(*_confidence_warnings(blue, green), *_coverage_warnings(paired, criteria)),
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
    disagreement: float = 0.25,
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
    disagreement = max(disagreement, gain)
    miss = ndtri(POWER) * math.sqrt(disagreement - gain**2)
    chance = ndtri(1 - attempt_alpha(settings, attempt)) * math.sqrt(disagreement)
    to_be_real = ((chance + miss) / gain) ** 2 + 2 / gain  # The last term pays for an exact test's steps.
    to_reach_delta = (miss / (gain - least)) ** 2
    return max(math.ceil(max(to_be_real, to_reach_delta)), settings.min_problems)


def _conclude(
    paired: Paired, criteria: Sequence[Criterion], min_problems: int
) -> tuple[Decision, list[str], int | None]:
    reasons = [criterion.reason for criterion in criteria if criterion.status == "undecided"]
    needed = [criterion.items_needed for criterion in criteria if criterion.items_needed]
    if paired.problems < min_problems:
        reasons.insert(
            0, f"A decision needs {min_problems} distinct problems, and there are {paired.problems}."
        )
        needed.append(math.ceil(paired.items * min_problems / paired.problems))
    elif failed := [criterion.reason for criterion in criteria if criterion.status == "failed"]:
        return "reject", failed, None
    if needed:
        advice = f"About {max(needed):,} items like these, in place of {paired.items:,}, should settle it."
        return "inconclusive", [*reasons, advice], max(needed)
    return "promote", [criterion.reason for criterion in criteria], None


def _confidence_warnings(blue: Sequence[ItemResult], green: Sequence[ItemResult]) -> Iterator[str]:
    for side, items in (("BLUE", blue), ("GREEN", green)):
        confidence, correct = np.array([(item.confidence, item.correct) for item in items], dtype=float).T
        if confidence_follows_verdict(confidence, correct):
            yield (
                f'The "confidence" of {side} seems derived from "correct": it tells every right answer from '
                "every wrong one. If so, its Brier score means nothing. Forecast without the verdict."
            )


def _coverage_warnings(paired: Paired, criteria: Sequence[Criterion]) -> Iterator[str]:
    if not paired.adversarial.any():
        yield "There are no adversarial items, so the contradiction rate under attack was not tested."
    elif "false_claim" in paired.asking and all(criterion.name != "true claims" for criterion in criteria):
        yield 'No "problem" is asked both neutrally and as a true claim, so a contrarian GREEN could pass.'
    for criterion in criteria:
        if criterion.status == "met" and criterion.threshold <= 0 and criterion.figure <= -_NOTABLE_LOSS:
            yield f"{criterion.reason} The loss is large enough to check on more items."
