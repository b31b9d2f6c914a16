"""Which answers to ask the truth of: those that would teach the most, and some at random."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.records import Probability, Record
from ...core.settings.calibrator import CalibratorSettings
from ..statistics import Floats
from .model import Calibrator
from .scoring import mean_chance
from .signals import Signals

_SHORTLIST = 4096
"""The picks are made among so many answers, or as many as are wanted, that teach the most on their own."""


class Offer(Record):
    id: str
    probability: Probability
    """The chance that this draw had of including it: 1 if it was picked for what it teaches."""
    at_random: bool


class Offers(Record):
    offers: tuple[Offer, ...]
    """In the order to show them. Random ones are spread through it, so stopping early keeps the floor."""
    others_probability: Probability
    """The chance that each answer which is not offered had."""


def choose_labels(
    calibrator: Calibrator,
    unlabelled: Sequence[Signals],
    count: int,
    settings: CalibratorSettings,
    random: np.random.Generator,
) -> Offers:
    """Up to `count` answers, of which `settings.random_share`, rounded up, are drawn evenly from the rest.

    Each pick allows for those before it, so a batch does not ask one thing many times. Refit between batches
    of a few dozen. These labels train the calibrator. The gate and the canary draw their own (`predictions`),
    because an answer's chance over many such batches is not known.
    """
    count = min(max(count, 0), len(unlabelled))
    drawn = math.ceil(count * settings.random_share - 1e-9)
    picks = _most_instructive(calibrator, unlabelled, count - drawn) if count > drawn else []
    rest = np.delete(np.arange(len(unlabelled)), picks)
    probability = drawn / max(len(rest), 1)
    placed = [
        ((place + 0.5) / len(group), Offer(id=unlabelled[index].id, probability=chance, at_random=at_random))
        for group, chance, at_random in (
            (picks, 1.0, False),
            (random.choice(rest, drawn, replace=False).tolist(), probability, True),
        )
        for place, index in enumerate(group)
    ]
    placed.sort(key=lambda each: each[0])
    return Offers(offers=tuple(offer for _, offer in placed), others_probability=probability)


def _most_instructive(calibrator: Calibrator, answers: Sequence[Signals], count: int) -> list[int]:
    """Greedily, the labels that most lower the posterior variance of all the answers' chances."""
    mean, covariance = np.array(calibrator.mean), np.array(calibrator.covariance)

    def information(design: Floats) -> tuple[Floats, Floats]:
        variance = ((design @ covariance) * design).sum(axis=1)
        chance = mean_chance(design @ mean, variance)
        return chance * (1 - chance), variance

    stakes = np.zeros_like(covariance)
    for design in calibrator.designs(answers):
        stakes += (design.T * information(design)[0] ** 2) @ design

    def lessons(design: Floats) -> tuple[Floats, Floats, Floats]:
        """A label lowers the summed variance by benefit / (noise + variance)."""
        slope, variance = information(design)
        reach = design @ covariance
        return ((reach @ stakes) * reach).sum(axis=1), 1 / np.maximum(slope, 1e-12), variance

    benefit, noise, variance = np.hstack([lessons(design) for design in calibrator.designs(answers)])
    shortlist = np.argsort(-benefit / (noise + variance), kind="stable")[: max(_SHORTLIST, count)]
    benefit, noise, variance = benefit[shortlist], noise[shortlist], variance[shortlist]
    design = calibrator.design([answers[index] for index in shortlist.tolist()])
    picks: list[int] = []
    for _ in range(count):
        worth = benefit / (noise + variance)
        worth[picks] = -np.inf
        picks.append(best := int(worth.argmax()))
        # The curvature does not depend on the label, so the covariance after it is known already.
        shift = covariance @ design[best] / math.sqrt(noise[best] + variance[best])
        overlap, staked = design @ shift, stakes @ shift
        benefit += overlap * (overlap * (shift @ staked) - design @ (2 * covariance @ staked))
        variance -= overlap**2
        covariance -= np.outer(shift, shift)
    return shortlist[picks].tolist()
