"""Sequential tests by betting, which stay valid however often they are read.

A gambler starts with wealth 1 and bets on a payoff whose mean is at most zero while GREEN is unremarkable.
By Ville's inequality the wealth then ever reaches 1 / alpha with probability at most alpha. Every payoff has
the form (served by GREEN - the chance of that) x (an outcome), so the logged coin alone makes the bet
fair. Nothing is assumed of the traffic.

Where no check decides, the bet is paid on the prediction, and a label that was drawn with probability q pays
the difference 1 / q times over. On average over that coin, this is the bet on the truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ..core.decisions import Evidence, RunningMean
from ..core.settings.promotion import RolloutSettings
from .arrays import Floats
from .draws import Draws

Claim = Literal["better", "worse", "contradictions", "errors", "slower"]
CLAIMS: Sequence[Claim] = get_args(Claim)
_BETTER, _WORSE = CLAIMS.index("better"), CLAIMS.index("worse")

BETS = np.array([0.4, 0.8, 1.6])
"""Wealth is split over these. The best bet is near the gain in utility over its variance."""
_MOST_AT_RISK = 0.9
_RESERVES = np.array([0.0 if claim == "better" else 0.25 for claim in CLAIMS])
"""Wealth that an alarm holds back and stakes over time, so that a good start cannot hide a later fault."""
_RESERVE_HALF_LIFE = 1000
_MEMORY = 100
"""Draws that the running means look back over, so that they follow drifting traffic."""
_FIRST_UTILITY = 0.45
_GAIN_PRIOR = 4.0
"""The estimated gain starts as if about four answers from GREEN had tied with BLUE."""
_CHECKED_VARIANCE, _MISS_VARIANCE = 0.11, 0.2
"""Typical of a checked utility, and of truth less prediction. They only size the bets: any size is fair."""


@dataclass(frozen=True)
class _Wager:
    payoff: Floats
    worst: Floats
    """The most that a bet of 1 could lose, known before the side and the outcome are."""


def no_evidence() -> Evidence:
    wealth = np.log(np.outer(1 - _RESERVES, np.ones(len(BETS))))
    return Evidence(log_wealth=tuple(map(tuple, wealth.tolist())), utility=RunningMean(value=_FIRST_UTILITY))


def e_values(evidence: Evidence) -> dict[Claim, float]:
    wealth = np.exp(np.minimum(evidence.log_wealth, 700)).mean(axis=1) + _unstaked(evidence.draws)
    return dict(zip(CLAIMS, wealth.tolist(), strict=True))


def surely_worse(evidence: Evidence) -> float:
    """The e-value for "worse" that holds whatever the missing labels would have said."""
    wealth = list(evidence.log_wealth)
    wealth[_WORSE] = evidence.lenient_wealth or wealth[_WORSE]
    return e_values(evidence.model_copy(update={"log_wealth": wealth}))["worse"]


def estimated_gain(evidence: Evidence) -> float:
    return evidence.gain_sum / (evidence.gain_weight + _GAIN_PRIOR / _precision(evidence))


def bet(evidence: Evidence, draws: Draws, settings: RolloutSettings) -> Evidence:
    """Settle one round. Its bets depend on earlier rounds alone."""
    # GREEN's latency is forgiven the allowed ratio, and the rest is compared with what is usual.
    log_latency = draws.log_latency - draws.green * np.log(settings.latency_ratio)
    returns, lenient_returns = _returns(evidence, draws, _wagers(evidence, draws, log_latency, settings))

    count = evidence.draws + len(draws.green)
    released = _unstaked(evidence.draws) - _unstaked(count)
    wealth = np.array(evidence.log_wealth)
    wealth[1:] = np.logaddexp(wealth[1:], np.log(released[1:, None]))
    wealth += np.log1p(returns).sum(axis=2)
    lenient = np.logaddexp(evidence.lenient_wealth or evidence.log_wealth[_WORSE], np.log(released[_WORSE]))
    lenient += np.log1p(lenient_returns).sum(axis=1)

    evidence = _with_gain(_with_labels(evidence, draws), draws)
    return evidence.model_copy(
        update={
            "log_wealth": tuple(map(tuple, wealth.tolist())),
            "lenient_wealth": tuple(lenient.tolist()) if evidence.missing_labels else None,
            "draws": count,
            "green_draws": evidence.green_draws + int(draws.green.sum()),
            "utility": _follow(evidence.utility, draws.utility),
            "log_latency": _follow(evidence.log_latency, log_latency[~np.isnan(log_latency)]),
        }
    )


def _wagers(evidence: Evidence, draws: Draws, log_latency: Floats, settings: RolloutSettings) -> list[_Wager]:
    """In the order of CLAIMS."""
    usual, usual_latency = evidence.utility.value, evidence.log_latency
    better = _higher(draws, draws.utility, usual)
    slow = np.where(
        ~np.isnan(log_latency) & (usual_latency.count > 0), log_latency > usual_latency.value, 0.5
    )
    return [
        _Wager(better.payoff * draws.fresh, better.worst),
        _higher(draws, 1 - draws.utility, 1 - usual),
        _more_often(draws, draws.contradiction, settings.contradiction_ratio),
        _more_often(draws, draws.error, settings.error_ratio),
        _higher(draws, slow, 0.5),
    ]


def _returns(evidence: Evidence, draws: Draws, wagers: Sequence[_Wager]) -> tuple[Floats, Floats]:
    """By claim, bet and draw, with missing labels against GREEN. Then those of "worse" with them for it."""
    payoffs = np.array([wager.payoff for wager in wagers])[:, None]
    worst = np.array([wager.worst for wager in wagers])[:, None]
    sizes = np.tile(BETS[:, None], (len(CLAIMS), 1, 1))
    sizes[[_BETTER, _WORSE]] *= _precision(evidence)
    stakes = np.minimum(sizes, _MOST_AT_RISK / np.maximum(worst, 1e-9))
    returns = stakes * payoffs

    for_green, against_green = (
        stakes[_BETTER] * draws.surprise * draws.fresh,
        -stakes[_WORSE] * draws.surprise,
    )
    strict, lenient = draws.labels(for_green=False), draws.labels(for_green=True)
    lenient_returns = _corrected(returns[_WORSE], against_green, draws, lenient)
    returns[_WORSE] = _corrected(returns[_WORSE], against_green, draws, strict)
    returns[_BETTER] = _corrected(returns[_BETTER], for_green, draws, strict)
    return returns, lenient_returns


def _with_labels(evidence: Evidence, draws: Draws) -> Evidence:
    unlabelled = np.isnan(draws.label)
    unknown = unlabelled & (draws.span > 0)
    noise = float((draws.surprise * draws.span) ** 2 @ (1 / draws.label_probability - 1))
    return evidence.model_copy(
        update={
            "labels": evidence.labels + int((~unlabelled).sum()),
            "missing_labels": evidence.missing_labels + int(draws.asked @ unlabelled),
            "unknown_blue": evidence.unknown_blue + int((1 - draws.green) @ unknown),
            "unknown_green": evidence.unknown_green + int(draws.green @ unknown),
            "label_noise": evidence.label_noise + _MISS_VARIANCE * noise,
        }
    )


def _with_gain(evidence: Evidence, draws: Draws) -> Evidence:
    """The sums of a regression of utility on the coin's surprise."""
    surprise = draws.surprise
    miss = draws.if_wrong + draws.labels(for_green=False) * draws.span - draws.utility
    correction = surprise @ (draws.asked * (1 / draws.label_probability) * miss)
    gain = (surprise * (draws.utility - evidence.utility.value)).sum() + correction
    return evidence.model_copy(
        update={
            "gain_sum": evidence.gain_sum + float(gain),
            "gain_weight": evidence.gain_weight + float(surprise @ surprise),
        }
    )


def _corrected(predicted: Floats, slope: Floats, draws: Draws, label: Floats) -> Floats:
    """Returns whose mean over the label's coin is the return on the true utility, on which they have `slope`.

    A correction could cost more than the gambler has. So less is paid out on the prediction, until even the
    worse label leaves some wealth. That keeps the mean, as any payment made before the coin does.
    """
    wrong, right = (predicted + slope * (truth - draws.utility) for truth in (draws.if_wrong, draws.if_right))
    chance = draws.label_probability
    affordable = (np.minimum(wrong, right) + _MOST_AT_RISK * chance) / np.maximum(1 - chance, 1e-12)
    advance = np.where(chance < 1, np.minimum(predicted, affordable), predicted)
    return advance + draws.asked * (np.where(label, right, wrong) - advance) / chance


def _precision(evidence: Evidence) -> float:
    """What a draw has been worth so far, beside a checked one. Noisier outcomes call for smaller bets."""
    if not evidence.label_noise:
        return 1.0
    return _CHECKED_VARIANCE / (_CHECKED_VARIANCE + evidence.label_noise / evidence.gain_weight)


def _higher(draws: Draws, outcome: Floats, usual: float) -> _Wager:
    """Bet that an outcome in [0, 1] is higher under GREEN. The mean payoff is p (1 - p) x the difference."""
    chance = draws.probability
    worst = np.maximum((1 - chance) * usual, chance * (1 - usual))
    return _Wager(draws.surprise * (outcome - usual), worst)


def _more_often(draws: Draws, event: Floats, ratio: float) -> _Wager:
    """Bet that an event is GREEN's more often than it would be at `ratio` times BLUE's rate."""
    allowed = ratio * draws.probability / (ratio * draws.probability + 1 - draws.probability)
    return _Wager((draws.green - allowed) * event, allowed)


def _unstaked(draws: int) -> Floats:
    return _RESERVES * _RESERVE_HALF_LIFE / (_RESERVE_HALF_LIFE + draws)


def _follow(mean: RunningMean, values: Floats) -> RunningMean:
    if len(values) == 0:
        return mean
    past = min(mean.count, _MEMORY)
    value = (mean.value * past + float(values.sum())) / (past + len(values))
    return RunningMean(value=value, count=mean.count + len(values))
