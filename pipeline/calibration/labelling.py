"""Choosing the answers to label, and keeping what is said of them."""

from collections.abc import Sequence

import numpy as np

from ...core.database import writing
from ...core.live import Feedback
from ...core.traffic import Traffic, stored_ids
from ...promotion.calibrator.labelling import choose_labels
from ...promotion.calibrator.model import fit
from ...promotion.calibrator.signals import Signals
from ...serving.calibration.label_queue import CANARY, GATE, LabelQueue, enqueue
from ...serving.calibration.labels import Answer, Labels
from ..workspace import Workspace
from .history import Evidence, History

_USUAL_COUNT = 20
_POOL_PER_OFFER = 50
"""Each sitting chooses among a fresh sample, since reading the whole window takes seconds."""


def offers(workspace: Workspace, count: int | None, random: np.random.Generator) -> list[Answer]:
    """First what a gate or canary waits for. With no count, that is all of it, or else a sitting's worth."""
    store, settings, queue = workspace.store, workspace.settings.calibrator, LabelQueue(workspace.store)
    urgent = sum(number for waiter, number in queue.counts().items() if waiter in (GATE, CANARY))
    count = count or urgent or _USUAL_COUNT
    queued = queue.waiting(count)
    # Other requests get half of the rest, so that a long queue does not crowd out the random ones.
    waiting = queued[: max(urgent, (count + urgent + 1) // 2)]
    if (room := count - len(waiting)) <= 0:
        return waiting
    history = History(workspace)
    history.copy_labels()
    evidence, unlabelled = _pool(history, Labels(store), queued, room * _POOL_PER_OFFER, random)
    # Fitted here, so that each sitting learns from the last, whether or not there was a refit between.
    chosen = choose_labels(
        fit(evidence.signals, evidence.labels, settings), unlabelled, room, settings, random
    )
    answers = [evidence.answers[offer.id] for offer in chosen.offers]
    with writing(store.engine) as connection:
        # A copy of a call that was forgotten since it was read could never be deleted. Nor could a copy
        # of a log's record, so those are not kept: an import finds them in the logs.
        stored = stored_ids(connection, [answer.call for answer in answers if answer.call])
        answers = [answer for answer in answers if answer.call is None or answer.call in stored]
        enqueue(connection, [answer for answer in answers if answer.call], None)
    return [*waiting, *answers, *queued[len(waiting) :]][:count]


def _pool(
    history: History, labels: Labels, queued: Sequence[Answer], size: int, random: np.random.Generator
) -> tuple[Evidence, list[Signals]]:
    """The labelled answers and a sample of the others, or all if checks decide most. Then the open ones."""

    def read(ids: set[str]) -> tuple[Evidence, list[Signals]]:
        found = history.read(ids)
        settled = {*found.labels, *labels.of(found.open), *(each.interaction.id for each in queued)}
        return found, [each for each in found.signals if each.id in found.open and each.id not in settled]

    recent = history.recent()
    others = sorted(recent - history.labelled())
    if len(others) <= size:
        return read(recent)
    left_out = {others[place] for place in random.permutation(len(others))[size:].tolist()}
    evidence, unlabelled = read(recent - left_out)
    return read(recent) if 2 * len(unlabelled) < size else (evidence, unlabelled)


def save_labels(workspace: Workspace, judged: Sequence[tuple[Answer, bool | None]]) -> None:
    """A call's label is feedback on it, as if it had come through the gateway."""
    traffic, labels = Traffic(workspace.store), Labels(workspace.store)
    known = labels.known(answer.interaction.id for answer, _ in judged)
    calls = [each for each in judged if each[0].call == each[0].interaction.id]
    news = (
        (a.interaction.id, right) for a, right in calls if right not in (None, known.get(a.interaction.id))
    )
    traffic.add_all((id, Feedback(correct=right)) for id, right in news)
    labels.save(calls, by_hand=False)
    labels.save([each for each in judged if each[0].call != each[0].interaction.id], by_hand=True)
