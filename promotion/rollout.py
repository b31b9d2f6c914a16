"""The rollout as one pure step function: canary -> shift -> promoted -> retired, or rolled back.

Softmax moves the traffic. The sequential tests of `betting` make the decisions.
"""

import math
from collections.abc import Sequence

from ..core.decisions import Evidence, Observation, Phase, RolloutState
from ..core.fields import FieldPolicy
from ..core.settings.promotion import RolloutSettings
from .alarms import in_doubt, proofs_of, sounding
from .betting import bet, estimated_gain, no_evidence, surely_worse
from .draws import independent_draws

_HOUR = 3600
_ROUND = 32
"""Most requests that one bet covers, so that a large batch is learnt from as well as small ones."""


def start(settings: RolloutSettings, now: float, *, shadow: bool = False) -> RolloutState:
    """`now` is in seconds, on any clock that later calls share."""
    return RolloutState(
        phase="canary",
        share=0.0 if shadow else settings.canary_share,
        hold="shadow" if shadow else None,
        reason="Holding: no answers yet.",
        evidence=no_evidence(),
        started_at=now,
        phase_started_at=now,
    )


def step(
    state: RolloutState,
    observations: Sequence[Observation],
    settings: RolloutSettings,
    policy: FieldPolicy,
    now: float,
) -> RolloutState:
    """Take in outcomes that no earlier step has seen. With none, only the clock moves.

    If one side's failures can take longer to be known than the other's, pass outcomes in the order of their
    requests. In the order of arrival, that side would look better than it is.

    A prediction whose label is still awaited counts against GREEN for good, so wait for labels first.
    """
    if state.is_over:
        return state
    state = _observe(state, observations, settings)
    proofs = proofs_of(state)
    state = state.model_copy(update={"gain": estimated_gain(state.evidence), "proof": proofs["better"]})
    if sounding(state, proofs, settings):
        proofs["worse"] = surely_worse(state.evidence)
        if alarm := sounding(state, proofs, settings):
            return roll_back(state, f"{alarm}, after {_traffic(state)}.", now)
        return withdraw(state, f"for want of labels, without which GREEN may be worse{_labels(state)}", now)
    if state.hold:
        return state
    if state.phase == "promoted":
        return _cool_down(state, settings, now)
    doubt = in_doubt(proofs, settings)
    if state.phase == "shift" and is_proven(state, settings):
        reason = (
            f"GREEN is better: evidence {state.proof:.3g} against {1 / settings.alpha:.3g} required, "
            f"after {_traffic(state)}. BLUE is kept through the cooldown."
        )
        return promote(state, reason, settings, now)
    if deadline := _deadline(state, settings, now):
        lacking = f"signs that {doubt}" if doubt else _lacking(state, settings)
        return withdraw(state, f"at the deadline of {deadline}, with {lacking}{_labels(state)}", now)
    return _move_traffic(state, len(observations), doubt, settings, policy, now)


def hear_early(
    state: RolloutState, observations: Sequence[Observation], settings: RolloutSettings
) -> RolloutState:
    """Outcomes that `step` will get once feedback has had its time. An outage must not wait for that."""
    early = _settle(state.early or no_evidence(), observations, state.early_requests, settings)
    return state.model_copy(
        update={"early": early, "early_requests": state.early_requests + len(observations)}
    )


def promote(state: RolloutState, reason: str, settings: RolloutSettings, now: float) -> RolloutState:
    return _enter(state, "promoted", 1 - settings.canary_share, reason, now)


def retire(state: RolloutState, reason: str, now: float) -> RolloutState:
    return _enter(state, "retired", 1.0, reason, now)


def pause(state: RolloutState, reason: str) -> RolloutState:
    return state.model_copy(update={"hold": "paused", "reason": reason})


def resume(state: RolloutState, reason: str, settings: RolloutSettings, now: float) -> RolloutState:
    """The deadlines start again. Shadow answers met no user, so the canary after them starts afresh."""
    if state.hold == "shadow":
        return start(settings, now).model_copy(update={"reason": reason})
    return state.model_copy(
        update={"hold": None, "reason": reason, "started_at": now, "started_requests": state.requests}
    )


def roll_back(state: RolloutState, reason: str, now: float) -> RolloutState:
    """Give BLUE all traffic, from any phase. A second rollback keeps the first one's reason."""
    return state if state.phase == "rolled_back" else _enter(state, "rolled_back", 0.0, reason, now)


def withdraw(state: RolloutState, occasion: str, now: float) -> RolloutState:
    return roll_back(state, f"Withdrawn {occasion}.", now).model_copy(update={"withdrawn": True})


def _observe(
    state: RolloutState, observations: Sequence[Observation], settings: RolloutSettings
) -> RolloutState:
    return state.model_copy(
        update={
            "evidence": _settle(state.evidence, observations, state.requests, settings),
            "requests": state.requests + len(observations),
            "green_requests": state.green_requests + sum(each.side == "green" for each in observations),
        }
    )


def _settle(
    evidence: Evidence, observations: Sequence[Observation], requests_before: int, settings: RolloutSettings
) -> Evidence:
    for first in range(0, len(observations), _ROUND):
        draws, evidence = independent_draws(
            evidence, observations[first : first + _ROUND], requests_before + first
        )
        if len(draws.green):
            evidence = bet(evidence, draws, settings)
    return evidence


def is_proven(state: RolloutState, settings: RolloutSettings) -> bool:
    """Never in shadow, where no user has met GREEN, nor while an alarm is in doubt."""
    enough = state.proof >= 1 / settings.alpha and not _too_few(state, settings)
    return enough and state.hold != "shadow" and not in_doubt(proofs_of(state), settings)


def _lacking(state: RolloutState, settings: RolloutSettings) -> str:
    few = _too_few(state, settings) if state.proof >= 1 / settings.alpha else None
    return few or "no proof that GREEN is better"


def _too_few(state: RolloutState, settings: RolloutSettings) -> str | None:
    answers, side = min(zip(_known(state.evidence), ("BLUE", "GREEN"), strict=True))
    least = settings.promotion_answers
    return f"{answers:,} of the {least:,} judged answers needed from {side}" if answers < least else None


def _known(evidence: Evidence) -> tuple[int, int]:
    """BLUE's and GREEN's draws whose truth a check or a label has told."""
    blue = evidence.draws - evidence.green_draws
    return blue - evidence.unknown_blue, evidence.green_draws - evidence.unknown_green


def _deadline(state: RolloutState, settings: RolloutSettings, now: float) -> str | None:
    if state.requests - state.started_requests >= settings.deadline_requests:
        return f"{settings.deadline_requests:,} requests"
    if now - state.started_at >= settings.deadline_hours * _HOUR:
        return f"{settings.deadline_hours:g} hours"
    return None


def _move_traffic(
    state: RolloutState,
    requests: int,
    doubt: str | None,
    settings: RolloutSettings,
    policy: FieldPolicy,
    now: float,
) -> RolloutState:
    if (answers := _known(state.evidence)[1]) < settings.canary_answers:
        reason = f"Holding: {answers} of {settings.canary_answers} canary answers so far{_labels(state)}."
        return state.model_copy(update={"reason": reason})
    lowest, highest = settings.canary_share, 1 - settings.canary_share
    softmax = (1 + math.tanh(state.gain / policy.tau / 2)) / 2
    target = lowest if doubt else min(max(softmax, lowest), highest)
    # The cap goes by requests, so that calling more often does not shift faster.
    cap = min(settings.shift_rate / policy.penalty * requests / 100, settings.max_step)
    share = min(max(target, state.share - cap), state.share + cap)
    if doubt:
        reason = f"Holding back: there are signs that {doubt}{_labels(state)}."
    else:
        reason = f"Shifting: evidence {state.proof:.3g} of {1 / settings.alpha:.3g} that GREEN is better"
        reason += f", with {few}." if (few := _too_few(state, settings)) else "."
        if state.phase == "canary":
            return _enter(state, "shift", share, reason, now)
    return state.model_copy(update={"share": share, "reason": reason})


def _cool_down(state: RolloutState, settings: RolloutSettings, now: float) -> RolloutState:
    waited = now - state.phase_started_at >= settings.cooldown_hours * _HOUR
    if waited and state.requests - state.phase_started_requests >= settings.cooldown_requests:
        return retire(state, "The cooldown passed with no alarm, and BLUE is retired.", now)
    return state


def _enter(state: RolloutState, phase: Phase, share: float, reason: str, now: float) -> RolloutState:
    began = {"phase_started_at": now, "phase_started_requests": state.requests, "hold": None}
    return state.model_copy(update={"phase": phase, "share": share, "reason": reason, **began})


def _labels(state: RolloutState) -> str:
    given, missing = state.evidence.labels, state.evidence.missing_labels
    return f" ({missing:,} of the {given + missing:,} labels asked for were not given)" if missing else ""


def _traffic(state: RolloutState) -> str:
    if state.early_requests > state.requests:
        return f"{state.early_requests:,} requests"
    return f"{state.requests:,} requests ({state.green_requests:,} to GREEN)"
