"""How good the calibrator is on labels that it was not fitted to."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.hashing import digest
from ...core.records import Record
from ...core.settings.calibrator import CalibratorSettings
from .model import fit
from .scoring import chances
from .signals import Signals

_FOLDS = 5
_LABELS_PER_BIN, _MOST_BINS = 20, 10


class Assessment(Record):
    """On the labelled answers. Those picked for what they teach are harder to call than the rest."""

    labels: int
    brier: float
    log_loss: float
    auc: float
    reliability: tuple[tuple[float, float], ...]
    """Points of the reliability diagram: the mean forecast, and the share that was right."""


def held_out_chances(
    answers: Sequence[Signals], labels: Mapping[str, bool], settings: CalibratorSettings
) -> list[float]:
    """Each answer's chance from a fit that saw no label of its problem. It costs five fits.

    Use these to score a past gate or canary again, since a refit has seen their labels.
    """
    folds = np.array([int(digest(answer.problem or answer.id), 16) % _FOLDS for answer in answers])
    found = np.zeros(len(answers))
    for fold in np.unique(folds):
        inside = [answers[index] for index in np.flatnonzero(folds == fold).tolist()]
        hidden = {answer.id for answer in inside}
        others = {id: right for id, right in labels.items() if id not in hidden}
        found[folds == fold] = chances(fit(answers, others, settings), inside)
    return found.tolist()


def assess(
    answers: Sequence[Signals], labels: Mapping[str, bool], settings: CalibratorSettings
) -> Assessment | None:
    """Cross-validated figures for what `fit` gives on this input. None until both outcomes have a label."""
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

    labelled = [answer for answer in answers if answer.id in labels]
    truth = [labels[answer.id] for answer in labelled]
    if len(set(truth)) < 2:
        return None
    forecasts = held_out_chances(labelled, labels, settings)
    bins = min(max(len(truth) // _LABELS_PER_BIN, 1), _MOST_BINS)
    right, forecast = calibration_curve(truth, forecasts, n_bins=bins, strategy="quantile")
    return Assessment(
        labels=len(truth),
        brier=float(brier_score_loss(truth, forecasts)),
        log_loss=float(log_loss(truth, forecasts)),
        auc=float(roc_auc_score(truth, forecasts)),
        reliability=tuple(zip(forecast.tolist(), right.tolist(), strict=True)),
    )
