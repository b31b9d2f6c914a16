"""Means, intervals and an exact test, for items that come in clusters."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from ..core.decisions import Estimate, Interval
from .arrays import Floats

Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

LEVEL = 0.95
POWER = 0.8
EXACT_CLUSTERS = 2000
"""With more clusters that differ, the sign-flip test uses its normal limit."""
_RANKS = 24
"""Steps in which the sign-flip test tells the sizes of differences apart."""


@dataclass(frozen=True)
class Mean:
    """A weighted mean with its cluster-robust standard error."""

    value: float
    error: float
    clusters: int
    skew: float = 0.0
    """Of the mean itself. Hall's transformation of the t statistic allows for it."""

    def interval(self, level: float = LEVEL) -> Interval:
        quantile = float(stdtrit(max(self.clusters - 1, 1), (1 + level) / 2))
        low, high = (self.value - self._statistic_at(end) * self.error for end in (quantile, -quantile))
        limit = max(1.0, abs(self.value))
        return Interval(low=max(low, -limit), high=min(high, limit), level=level)

    def _statistic_at(self, quantile: float) -> float:
        centred = quantile - self.skew / 6
        root = math.cbrt(1 + self.skew * centred)
        return centred * (3 / (root**2 + root + 1))

    def estimate(self) -> Estimate:
        return Estimate(value=self.value, interval=self.interval())

    def p_value(self) -> float:
        """Of the one-sided t test that the mean is above zero."""
        t, skew = self.value / self.error, self.skew
        return float(
            stdtr(max(self.clusters - 1, 1), -(t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6))
        )

    def growth_to_resolve(self, distance: float, tail: float) -> float:
        """How many times more items would show, with probability POWER, that the mean is `distance` away."""
        return float((ndtri(1 - tail) + ndtri(POWER)) * self.error / distance) ** 2


def clustered_mean(
    values: Floats, clusters: Ints, weights: Floats | None = None, swing: float = 0.0, skewed: bool = False
) -> Mean:
    """`swing` adds the variance of two more clusters, that far above and below the mean.

    Paired differences need it: two models that agreed on every item so far may still differ on the next.
    For right-or-wrong items this is close to Bonett and Price's adjusted interval.

    Corrected predictions are `skewed`: a few large corrections offset many small errors, and a sample that is
    short of them looks both better and surer than it is.
    """
    shares: Floats = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    residuals = cluster_sums(shares * (values - mean), clusters)
    count = len(residuals)
    if count == 1:
        return Mean(mean, 1.0, 1)  # One cluster says nothing about spread.
    variance = count / (count - 1) * float(residuals @ residuals) + 2 * (swing / count) ** 2
    skew = float(np.sum(residuals**3)) / variance**1.5 if skewed else 0.0
    return Mean(mean, math.sqrt(variance), count, skew)


def cluster_sums(values: Floats, clusters: Ints) -> Floats:
    return np.bincount(clusters, values)[np.bincount(clusters) > 0].astype(np.float64)


def bounded_estimate(values: Floats, clusters: Ints) -> Estimate:
    """For a mean within [0, 1]: Jeffreys' interval, on the sample size that has the same standard error."""
    mean = clustered_mean(values, clusters)
    value = min(max(mean.value, 0.0), 1.0)
    size = value * (1 - value) / mean.error**2 if mean.error > 1e-9 else mean.clusters
    size = max(size, 1)
    tails = np.array([1 - LEVEL, 1 + LEVEL]) / 2
    low, high = betaincinv(value * size + 0.5, (1 - value) * size + 0.5, tails).tolist()
    return Estimate(value=value, interval=Interval(low=min(low, value), high=max(high, value), level=LEVEL))


def sign_flip_p_value(sums: Floats) -> float:
    """The chance of so large a total if each cluster's difference was as likely to have the other sign.

    That holds for equal models, whatever the clusters' sizes. For single right-or-wrong items it is
    McNemar's exact test. Rounding the sizes keeps the test exact, since it does not look at their signs.
    """
    sums = sums[np.abs(sums) > 1e-12]
    if len(sums) == 0:
        return 1.0
    if len(sums) > EXACT_CLUSTERS:
        return float(ndtr(-sums.sum() / math.sqrt(sums @ sums)))
    sizes = np.ceil(np.abs(sums) / np.abs(sums).max() * _RANKS - 1e-9).astype(np.intp).clip(min=1)
    sizes //= np.gcd.reduce(sizes)
    chances = np.zeros(sizes.sum() + 1)  # Of each total of the sizes that got a plus sign.
    chances[0] = 1
    for size, reach in zip(sizes.tolist(), np.cumsum(sizes).tolist(), strict=True):
        chances[size : reach + 1] += chances[: reach + 1 - size]
        chances[: reach + 1] /= 2
    return min(float(chances[sizes[sums > 0].sum() :].sum()), 1.0)
