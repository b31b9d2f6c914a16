"""The different answers to one prompt, and the choice among them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ...core.records import Interaction
from ...data.pairs.sides import answer_of, flat
from ...promotion.calibrator.model import Calibrator
from ...promotion.calibrator.scoring import chances, thompson
from ...promotion.calibrator.signals import Signals
from ...serving.calibration.versions import Versions
from ..workspace import Workspace
from .history import Evidence, History

_DRAWS = 200


class Candidate(NamedTuple):
    answer: Interaction
    signals: Signals
    label: bool | None


class Ranked(NamedTuple):
    candidate: Candidate
    fitness: float
    share: float
    """Of Thompson's draws."""
    picked: bool


def distinct(same_prompt: Iterable[Signals], evidence: Evidence) -> list[Candidate]:
    """Equal answers are one, with their mean signals: one thumbs up in a hundred must not speak for all."""
    equals = defaultdict[str, list[Signals]](list)
    for each in same_prompt:
        equals[flat(answer_of(evidence.answers[each.id].interaction))].append(each)
    found: list[Candidate] = []
    for copies in equals.values():
        first = next((each for each in reversed(copies) if each.id in evidence.labels), copies[0])
        names = sorted({name for each in copies for name in each.values})
        values = {name: fmean(each.values[name] for each in copies if name in each.values) for name in names}
        signals = first.model_copy(update={"values": values})
        found.append(
            Candidate(evidence.answers[first.id].interaction, signals, evidence.labels.get(first.id))
        )
    return found


def pick(calibrator: Calibrator, candidates: Sequence[Candidate], random: np.random.Generator) -> Candidate:
    """By Thompson sampling. An answer known to be right comes first, and one known to be wrong last."""
    pools = ([each for each in candidates if each.label is label] for label in (True, None, False))
    pool = next(filter(None, pools))
    return pool[thompson(calibrator, [each.signals for each in pool], random)] if pool[1:] else pool[0]


def rank(workspace: Workspace, prompt: str, random: np.random.Generator) -> list[Ranked]:
    """The answers to a prompt, or to that of the call with this id. The fittest is first."""
    history = History(workspace)
    history.copy_labels()
    if not (ids := history.answering(prompt)):
        raise InputError(
            f"{prompt!r:.80}: no log or stored call answers this. Give a prompt in full, or the id of a call."
        )
    evidence = history.read(ids)
    calibrator = Versions(workspace.store).current(workspace.settings.calibrator)
    candidates = distinct(evidence.signals, evidence)
    draws = [pick(calibrator, candidates, random).answer.id for _ in range(_DRAWS)]
    ranked = [
        Ranked(each, fitness, draws.count(each.answer.id) / _DRAWS, each.answer.id == draws[0])
        for each, fitness in zip(
            candidates, chances(calibrator, [each.signals for each in candidates]), strict=True
        )
    ]
    return sorted(
        ranked, key=lambda each: (-{True: 1, None: 0, False: -1}[each.candidate.label], -each.fitness)
    )
