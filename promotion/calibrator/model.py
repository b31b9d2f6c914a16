"""Bayesian logistic regression from signals to truth, with a Laplace posterior.

A signal's weight is a shared part, plus a slope on difficulty, plus a part for the field. The last two have
priors around zero, so a field with few labels borrows the weights of the others.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.special import expit

from ...core.records import Record
from ...core.settings.calibrator import CalibratorSettings
from ..statistics import Floats
from .signals import BUILT_IN, Signals

PRIOR = {
    "acceptance": 1.5,
    "reasked": -1.0,
    "verifiability": 0.5,
    "check": 3.0,
    "agreement": 2.0,
    "confidence": 1.0,
}
"""Log-odds from a signal's lowest value to its highest. Other signals start at zero."""
MOST_OWN_SIGNALS = 24
"""The user's most frequent signals are used, and any others left out."""
_SHARED_SPREAD, _DIFFICULTY_SPREAD, _FIELD_SPREAD, _MISSING_SPREAD = 2.0, 2.0, 0.5, 1.0
"""Standard deviations of the priors."""
_OWN_RANGE = 4.0
"""Standard deviations of a user's signal that count as the built-in signals' range from 0 to 1."""
_CHUNK = 4096


class Scale(Record):
    name: str
    centre: float = 0.5
    width: float = 1.0


class Calibrator(Record):
    """One fitted version. Store `model_dump_json()`, and name it by `core.hashing.digest`."""

    signals: tuple[Scale, ...]
    fields: tuple[str, ...]
    """Any other field gets the shared weights."""
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    labels: int = 0

    def terms(self, values: Floats, difficulty: Floats, fields: Sequence[str]) -> Floats:
        """Rows of the regression. `values` is answers x signals, as given, with NaN where one is missing."""
        centres, widths = np.array([(scale.centre, scale.width) for scale in self.signals]).T
        missing = np.isnan(values)
        scaled = np.where(missing, 0.0, np.clip((values - centres) / widths, -1, 1))
        base = np.column_stack([np.ones(len(values)), scaled])
        in_field = np.array(fields, dtype=str)[:, None] == np.array(self.fields, dtype=str)
        context = np.column_stack([np.ones(len(values)), difficulty - 0.5, in_field])
        return np.hstack([(context[:, :, None] * base[:, None, :]).reshape(len(values), -1), missing])

    def design(self, answers: Sequence[Signals]) -> Floats:
        names, absent = [scale.name for scale in self.signals], float("nan")
        values = np.array([[answer.values.get(name, absent) for name in names] for answer in answers])
        difficulty = np.array([answer.difficulty for answer in answers])
        return self.terms(values, difficulty, [answer.field for answer in answers])

    def designs(self, answers: Sequence[Signals]) -> Iterator[Floats]:
        """In parts, so that memory does not grow with the answers."""
        return (self.design(answers[first : first + _CHUNK]) for first in range(0, len(answers), _CHUNK))


def fit(answers: Sequence[Signals], labels: Mapping[str, bool], settings: CalibratorSettings) -> Calibrator:
    """`labels` says by id which answers were right. With none, the result is the prior, ready for use.

    Pass the unlabelled answers too: they name the fields, and set the scale of the user's own signals.
    Labels chosen by their signals, as `choose_labels` does, need no weights. The same input gives the same
    version.
    """
    scales = (*(Scale(name=name) for name in BUILT_IN), *_own_scales(answers))
    fields = tuple(sorted({answer.field for answer in answers}))
    block = len(scales) + 1
    spreads = np.repeat([_SHARED_SPREAD, _DIFFICULTY_SPREAD, *[_FIELD_SPREAD] * len(fields)], block)
    precision = np.concatenate([spreads, np.full(len(scales), _MISSING_SPREAD)]) ** -2.0
    mean = np.zeros(len(precision))
    mean[1:block] = [(PRIOR | settings.prior).get(scale.name, 0.0) for scale in scales]
    layout = Calibrator(signals=scales, fields=fields, mean=(), covariance=())
    covariance = np.diag(1 / precision)
    if labelled := [answer for answer in answers if answer.id in labels]:
        outcomes = np.array([labels[answer.id] for answer in labelled], dtype=float)
        mean, covariance = _laplace(layout.design(labelled), outcomes, mean, precision)
    posterior = {"mean": tuple(mean.tolist()), "covariance": tuple(map(tuple, covariance.tolist()))}
    return layout.model_copy(update=posterior | {"labels": len(labelled)})


def _own_scales(answers: Sequence[Signals]) -> Iterator[Scale]:
    seen = defaultdict[str, list[float]](list)
    for answer in answers:
        for name in answer.values.keys() - BUILT_IN:
            seen[name].append(answer.values[name])
    counts = Counter({name: len(seen[name]) for name in sorted(seen)})
    for name in sorted(name for name, _ in counts.most_common(MOST_OWN_SIGNALS)):
        values = np.clip(seen[name], -1e100, 1e100)
        # One wild value must not flatten the rest. A rare flag is all in the tails, and keeps them.
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        values = np.clip(values, low, high) if low < high else values
        yield Scale(name=name, centre=float(values.mean()), width=_OWN_RANGE * float(values.std()) or 1.0)


def _laplace(design: Floats, outcomes: Floats, prior: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The mode and the inverse curvature there. scikit-learn's regression has no prior mean to set."""
    from scipy.optimize import minimize

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits, pull = design @ weights, precision * (weights - prior)
        loss = np.sum(np.logaddexp(0, logits) - outcomes * logits) + pull @ (weights - prior) / 2
        return float(loss), design.T @ (expit(logits) - outcomes) + pull

    def curvature(weights: Floats) -> Floats:
        chance = expit(design @ weights)
        return (design.T * (chance * (1 - chance))) @ design + np.diag(precision)

    mode = minimize(loss_and_gradient, prior, jac=True, hess=curvature, method="trust-exact").x
    covariance = np.linalg.inv(curvature(mode))
    return mode, (covariance + covariance.T) / 2
