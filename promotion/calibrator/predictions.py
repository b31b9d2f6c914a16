"""Predictions for the gate and the canary, each with a coin that says whether its truth is asked for.

The labels correct whatever bias the predictions have, if three rules are kept:

1. A chance comes from a calibrator that has not seen that answer's label, and from signals that the label
   did not change. The version that was current when the gate or the rollout began will do.
2. The coin is tossed once. `salt` fixes it, so the same call gives the same coins. Take a random salt for
   each gate or rollout, and keep it.
3. Only a label that was asked for is filled in, with `Prediction.answered`. Truth that is known before the
   coin is tossed makes a checked outcome, with no prediction.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...core.decisions import Estimate, Observation, Side
from ...core.hashing import digest
from ...core.records import Prediction
from ...core.settings.calibrator import CalibratorSettings
from ..statistics import clustered_mean

_MARGIN = 1.5
"""The gate asks for this many times the labels that it needs, so that chance seldom leaves it short."""


def for_gate(
    blue: Mapping[str, float],
    green: Mapping[str, float],
    settings: CalibratorSettings,
    salt: str,
    least_labels: int = 30,
) -> tuple[dict[str, Prediction], dict[str, Prediction]]:
    """From each side's chances by item id, for the items that no check decides, to `ItemResult.prediction`.

    An item has one coin, so both its answers are labelled or neither is. Give `GateSettings.min_problems` as
    `least_labels`: on a small suite, more than `settings.label_share` is asked for to reach it. Offer every
    answer whose prediction is `awaited`, and call `gate.decide` again as labels come.
    """
    fewest = min((len(side) for side in (blue, green) if side), default=1)
    probability = min(max(settings.label_share, _MARGIN * least_labels / fewest), 1.0)
    blue_predictions, green_predictions = (
        {id: _toss(id, chance, probability, salt) for id, chance in side.items()} for side in (blue, green)
    )
    return blue_predictions, green_predictions


def for_canary(
    id: str, chance: float, side: Side, green_probability: float, settings: CalibratorSettings, salt: str
) -> Prediction:
    """`Observation.prediction` for a live answer that is still undecided after `feedback_seconds`.

    Half of the labels go to each side, so at a small share all of GREEN's answers are asked about.

    While a prediction is `awaited`, keep it and every later outcome from `rollout.step`, checked ones
    too: whether a check decides depends on the side, so letting those pass first would bias the test. Go on
    calling `hear_early`, and `step` with no outcomes for the clock. When the label comes, or you stop waiting
    for it, pass them on in the order of their requests. Toss the coins of the later ones meanwhile, up to
    `deadline_requests`, so that their labels can be given in one sitting.
    """
    served = green_probability if side == "green" else 1 - green_probability
    return _toss(id, chance, min(settings.label_share / (2 * served), 1.0), salt)


def _toss(id: str, chance: float, probability: float, salt: str) -> Prediction:
    coin = int(digest("label", salt, id)[:13], 16) / 16**13
    return Prediction(chance=chance, label_probability=probability, asked=coin < probability)


def hindsight(observations: Sequence[Observation]) -> Estimate | None:
    """GREEN's gain in utility over a past rollout, with a 95% interval. None without both sides.

    Keep each prediction's coin, fill in the labels that came late, and take the chances from
    `held_out_chances`. The promotion is overturned if the interval is below zero. A label that is still
    missing counts for GREEN here, so that only evidence overturns. For a past gate, do the same to its
    results and see whether `gate.decide` now rejects.
    """
    if len({each.side for each in observations}) < 2:
        return None
    numbers: dict[str | int, int] = {}
    keys = (place if each.cluster is None else each.cluster for place, each in enumerate(observations))
    clusters = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
    green = np.array([each.side == "green" for each in observations])
    surprise = green - np.array([each.green_probability for each in observations])
    utility = np.array([_utility(each) for each in observations])
    reach = max(1 / each.prediction.label_probability if each.prediction else 1.0 for each in observations)
    # A regression on the coin's surprise, which a share that moves with drifting traffic does not bias.
    gains = (utility - utility.mean()) * surprise / np.mean(surprise**2)
    swing = reach / math.sqrt(np.mean(surprise**2))
    return clustered_mean(gains, clusters, swing=swing, skewed=True).estimate()


def _utility(observation: Observation) -> float:
    prediction = observation.prediction
    right = prediction.corrected(if_missing=observation.side == "green") if prediction else 1.0
    return 0.0 if observation.error else observation.utility * right
