"""How many labels active choice saves. Both choices run the shipped `choose_labels` and `fit`."""

from collections.abc import Iterator

import numpy as np

from benchmarks.calibrator_worlds import BATCH, BUDGETS, Answers, Splits
from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.promotion.calibrator.labelling import choose_labels
from verdigris.promotion.calibrator.model import fit
from verdigris.promotion.calibrator.scoring import chances

ACTIVE, RANDOM = CalibratorSettings(), CalibratorSettings(random_share=1)
COUNTS = np.arange(0, max(BUDGETS) + 1, BATCH)
RESAMPLES = 1000


def learning_curve(
    pool: Answers, held_out: Answers, settings: CalibratorSettings, random: np.random.Generator
) -> np.ndarray:
    """For each of COUNTS, the Brier score on all held-out answers and on the hardest third."""
    truth = dict(zip((each.id for each in pool.signals), pool.right.tolist(), strict=True))
    difficulty = np.array([each.difficulty for each in held_out.signals])
    hard = difficulty >= np.quantile(difficulty, 2 / 3)
    labels: dict[str, bool] = {}
    scores: list[tuple[float, float]] = []
    for count in COUNTS:
        calibrator = fit(pool.signals, labels, settings)
        errors = (np.array(chances(calibrator, held_out.signals)) - held_out.right) ** 2
        scores.append((errors.mean(), errors[hard].mean()))
        if count < COUNTS[-1]:
            unlabelled = [each for each in pool.signals if each.id not in labels]
            offers = choose_labels(calibrator, unlabelled, BATCH, settings, random).offers
            labels |= {offer.id: truth[offer.id] for offer in offers}
    return np.array(scores)


def saving(active: np.ndarray, at_random: np.ndarray, budget: int) -> float | None:
    """`budget` over the labels at which the active curve first reaches the random one's value there.

    None if active choice never does, or if the prior is that good with no labels.
    """
    target = at_random[budget // BATCH]
    reached = np.flatnonzero(active <= target)
    if len(reached) == 0 or (first := reached[0]) == 0:
        return None
    needed = COUNTS[first] - BATCH * (target - active[first]) / (active[first - 1] - active[first])
    return round(budget / float(needed), 2)


def measure(splits: Splits, streams: Iterator[np.random.Generator]) -> dict[str, float | None]:
    curves = np.array(  # runs, active or random, counts, all or hard
        [
            [learning_curve(*split, settings, random) for settings in (ACTIVE, RANDOM)]
            for random in streams
            for split in [splits(random)]
        ]
    )
    active, at_random = curves.mean(axis=0)
    most, fewer = BUDGETS
    resampled = curves[np.random.default_rng(0).integers(len(curves), size=(RESAMPLES, len(curves)))].mean(
        axis=1
    )
    # A resample in which active choice never gets there saves nothing.
    low, high = np.quantile([saving(*each[..., 0], most) or 0 for each in resampled], [0.05, 0.95]).tolist()
    return {
        "label_saving": saving(active[:, 0], at_random[:, 0], most),
        "low": round(low, 2),
        "high": round(high, 2),
        f"at_{fewer}_labels": saving(active[:, 0], at_random[:, 0], fewer),
        "on_hard_questions": saving(active[:, 1], at_random[:, 1], most),
        "brier_prior": round(float(active[0, 0]), 4),
        "brier_random": round(float(at_random[-1, 0]), 4),
        "brier_active": round(float(active[-1, 0]), 4),
    }
