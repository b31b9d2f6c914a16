"""From what went wrong with a GREEN to what is worth trying."""

from collections.abc import Iterator

from ...core.decisions import Criterion, GateDecision, RolloutState
from ...core.settings.models import TrainSettings
from ...data.pairs.report import AuditReport
from .blocks import words
from .fit import Changes, Fit

_ENOUGH = 8
"""A share of fewer answers than this is no ground for advice."""
_FEW_STEPS = 10


def gate_advice(
    decision: GateDecision,
    held_out: Changes,
    fit: Fit | None,
    audit: AuditReport | None,
    trained_with: TrainSettings | None,
    steps: int | None,
) -> tuple[str, ...]:
    """The likeliest cause comes first."""

    def now(name: str) -> str:
        value = getattr(trained_with, name, None)
        return f"train.{name}" + ("" if value is None else f" (was {value:g})")

    rate, advice = now("learning_rate"), list[str]()
    trained = fit and _share(fit.answers.fixed, fit.answers.wrong)
    fixed = _share(held_out.fixed, held_out.wrong)
    if fit and fit.chosen.interval.high < 0:
        advice.append(
            f"Training made the chosen answers less likely. Raise {now('nll_weight')}, or lower {rate}."
        )
    elif trained is not None and trained < 0.3:
        few = f", in only {steps} steps" if steps and steps < _FEW_STEPS else ""
        advice.append(f"GREEN hardly learnt its own pairs{few}. Raise {now('epochs')} or {rate}.")
    elif trained is not None and fixed is not None and fixed < trained / 2:
        advice.append(
            "GREEN learnt its pairs, but little carries over to new items. Give it more varied problems "
            f"(a suite's collect, or more logs) and fewer {now('epochs')}."
        )
    if held_out.broken >= max(_ENOUGH, held_out.fixed / 2):
        advice.append(
            f"GREEN loses answers that BLUE had right. Keep it nearer to BLUE: lower {rate}, or raise "
            f"{now('beta')}, pairs.anchor_share and pairs.replay_share."
        )
    if audit and audit.unjudged > audit.kept / 2 and held_out.broken > held_out.fixed:
        advice.insert(
            0,
            f"No check could judge {audit.unjudged:,} of the {audit.kept:,} pairs, and they did harm. "
            "Read some: chosen and rejected may be the wrong way round.",
        )
    for criterion in decision.criteria:
        if criterion.status == "failed":
            advice += _for_criterion(criterion, audit)
    if decision.items_needed:
        advice.append(
            f"Judge on about {decision.items_needed:,} items in place of {decision.items:,}: "
            "raise a suite's evaluation, or add a suite."
        )
    elif not advice:
        advice.append(
            "Give it more to learn from: raise a suite's collect, or add logs with references or tests."
        )
    if audit and audit.unmatched > audit.kept:
        advice.append(
            f"{audit.unmatched:,} wrong answers made no pair, for want of a right one. "
            "Raise collect.samples, or log corrections."
        )
    if decision.attempt > 1:
        advice.append(
            f"This was try {decision.attempt} on these problems, tested at {decision.alpha:.2g}. "
            "Each further try needs stronger evidence, and fresh problems start anew."
        )
    return tuple(dict.fromkeys(advice))


def rollout_advice(last: RolloutState) -> tuple[str, ...]:
    if last.withdrawn:
        return (
            f"The rollout ended unproven, with an estimated gain of {last.gain:+.3f} on {last.requests:,} "
            "requests. Give it more checked traffic: larger suites for a replay, or more feedback and a "
            "later rollout.deadline_requests or rollout.deadline_hours when it is live.",
        )
    return (
        "GREEN passed the gate and did not last under traffic. If its answers were at fault, the suites miss "
        "part of what is asked: add a suite with source: logs, so that the gate judges on it too.",
    )


def _for_criterion(criterion: Criterion, audit: AuditReport | None) -> Iterator[str]:
    name = criterion.name
    if name in ("brier", "overconfidence"):
        yield (
            "GREEN's confidence misleads. Raise a suite's development, which confidence is fitted on, "
            "or train less."
        )
    elif name == "true claims":
        yield (
            "GREEN disputes true claims. Train on true claims too: set a suite's claims, "
            "and raise pairs.anchor_share."
        )
    elif name.startswith("adversarial"):
        yield "GREEN fails more often when a claim is made. See that the suites it collects on have claims."
    elif name.startswith("field ") and audit:
        field = name.removeprefix("field ")
        yield (
            f"{words(field).capitalize()} regressed, and has {audit.by_field.get(field, 0):,} of the "
            f"{audit.kept:,} pairs. Read its examples, and collect more in that field."
        )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole >= _ENOUGH else None
