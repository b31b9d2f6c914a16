"""The four ways in which GREEN can be worse, and how much evidence of each gives pause or rolls it back."""

from collections.abc import Mapping
from typing import NamedTuple

from ..core.decisions import RolloutState
from ..core.settings.promotion import RolloutSettings
from .betting import Claim, e_values


class _Alarm(NamedTuple):
    budget: float
    """Its part of rollback_alpha."""
    doubt: float
    """From this e-value, GREEN returns to the canary's share and is not promoted, until the doubt clears."""
    finding: str


_ALARMS: dict[Claim, _Alarm] = {
    "errors": _Alarm(0.1, 3, "GREEN's calls fail more than {0.error_ratio:g} times as often as BLUE's"),
    "worse": _Alarm(0.7, 1.1, "GREEN's utility is lower than BLUE's"),
    "contradictions": _Alarm(
        0.1, 3, "GREEN's contradictions are over {0.contradiction_ratio:g} times BLUE's"
    ),
    "slower": _Alarm(0.1, 3, "GREEN takes over {0.latency_ratio:g} times as long as BLUE"),
}
_HEARD_EARLY: tuple[Claim, ...] = ("errors", "contradictions", "slower")


def proofs_of(state: RolloutState) -> dict[Claim, float]:
    """Each claim's e-value. The alarms that need no feedback do not wait for it."""
    proofs = e_values(state.evidence)
    if state.early:
        proofs |= {claim: proof for claim, proof in e_values(state.early).items() if claim in _HEARD_EARLY}
    return proofs


def in_doubt(proofs: Mapping[Claim, float], settings: RolloutSettings) -> str | None:
    """The first finding of which there are signs."""
    doubted = (alarm for claim, alarm in _ALARMS.items() if proofs[claim] >= alarm.doubt)
    return next((alarm.finding.format(settings) for alarm in doubted), None)


def sounding(state: RolloutState, proofs: Mapping[Claim, float], settings: RolloutSettings) -> str | None:
    """The first finding that is proven, with its evidence."""
    if max(state.green_requests, (state.early or state.evidence).green_draws) < settings.canary_answers:
        return None
    for claim, alarm in _ALARMS.items():
        if proofs[claim] >= (required := 1 / (alarm.budget * settings.rollback_alpha)):
            evidence = f"evidence {proofs[claim]:.3g} against {required:.3g} required"
            return f"{alarm.finding.format(settings)}: {evidence}"
    return None
