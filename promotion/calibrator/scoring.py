"""What a calibrator says of answers, of pairs and of its own signals."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit, ndtri

from ...core.decisions import Estimate, Interval
from ...core.records import Probability, Record
from ..statistics import LEVEL, Floats
from .model import Calibrator
from .signals import Signals

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_MASSES = _WEIGHTS / _WEIGHTS.sum()


class Preference(Record):
    """What is left of 1 is the chance that both are right or both are wrong."""

    better: Probability
    """The chance that chosen is right and rejected is wrong. Multiply the pair's weight by it."""
    worse: Probability
    """The chance of the reverse."""

    @property
    def confidence(self) -> float:
        """The chance that chosen is the better, if they differ. Under one half, the pair has flipped."""
        return self.better / (self.better + self.worse) if self.better else 0.0


def chances(calibrator: Calibrator, answers: Sequence[Signals]) -> list[float]:
    """P(correct | signals) for each, averaged over the posterior. No answer's own label is looked at."""
    mean, covariance = np.array(calibrator.mean), np.array(calibrator.covariance)
    return [
        chance
        for design in calibrator.designs(answers)
        for chance in mean_chance(design @ mean, ((design @ covariance) * design).sum(axis=1)).tolist()
    ]


def mean_chance(logits: Floats, variances: Floats) -> Floats:
    """The mean of the logistic function over a normal distribution, by Gauss-Hermite quadrature."""
    spread = np.sqrt(np.maximum(variances, 0))
    return np.clip(expit(logits[..., None] + spread[..., None] * _NODES) @ _MASSES, 0, 1)


def preferences(
    calibrator: Calibrator, pairs: Sequence[tuple[Signals, Signals]], labels: Mapping[str, bool] | None = None
) -> list[Preference]:
    """For each (chosen, rejected). An answer in `labels` counts as what it is known to be."""
    mean, covariance, labels = np.array(calibrator.mean), np.array(calibrator.covariance), labels or {}
    sides = [[pair[side] for pair in pairs] for side in (0, 1)]
    together: list[float] = []
    for first, second in zip(*map(calibrator.designs, sides), strict=True):
        # Both logits come from the same uncertain weights, so the second is taken given the first.
        spread = np.sqrt(((first @ covariance) * first).sum(axis=1))
        slope = ((first @ covariance) * second).sum(axis=1) / spread
        rest = ((second @ covariance) * second).sum(axis=1) - slope**2
        given = mean_chance((second @ mean)[:, None] + slope[:, None] * _NODES, rest[:, None])
        together += ((expit((first @ mean)[:, None] + spread[:, None] * _NODES) * given) @ _MASSES).tolist()
    found: list[Preference] = []
    firsts, seconds = (chances(calibrator, side) for side in sides)
    for (chosen, rejected), both, one, other in zip(pairs, together, firsts, seconds, strict=True):
        if chosen.id in labels or rejected.id in labels:
            one, other = float(labels.get(chosen.id, one)), float(labels.get(rejected.id, other))
            both = one * other
        found.append(Preference(better=max(one - both, 0.0), worse=max(other - both, 0.0)))
    return found


def thompson(calibrator: Calibrator, candidates: Sequence[Signals], random: np.random.Generator) -> int:
    """The index of one of at least one candidate, each with the posterior chance that it is the fittest."""
    weights = random.multivariate_normal(calibrator.mean, calibrator.covariance, method="cholesky")
    fitness = calibrator.design(candidates) @ weights
    return int(random.choice(np.flatnonzero(np.isclose(fitness, fitness.max(), rtol=0, atol=1e-9))))


def signal_weights(
    calibrator: Calibrator, field: str | None = None, difficulty: float = 0.5
) -> dict[str, Estimate]:
    """By signal: the log-odds of being right that it adds from low to high, with a 95% interval.

    Low to high is 0 to 1 for a built-in signal, and four standard deviations for the user's own. A signal
    deserves trust where its interval excludes zero. Without `field`, it is the mean over the fields.
    """
    centres, widths = np.array([(scale.centre, scale.width) for scale in calibrator.signals]).T
    count, step = len(centres), np.diag(widths) / 2

    def contrast(name: str) -> Floats:
        context = (np.full(count, difficulty), [name] * count)
        return calibrator.terms(centres + step, *context) - calibrator.terms(centres - step, *context)

    contrasts = np.mean(
        [contrast(name) for name in ([field] if field else calibrator.fields or [""])], axis=0
    )
    values = contrasts @ calibrator.mean
    margins = ndtri((1 + LEVEL) / 2) * np.sqrt(((contrasts @ calibrator.covariance) * contrasts).sum(axis=1))
    return {
        scale.name: Estimate(
            value=value, interval=Interval(low=value - margin, high=value + margin, level=LEVEL)
        )
        for scale, value, margin in zip(calibrator.signals, values.tolist(), margins.tolist(), strict=True)
    }
