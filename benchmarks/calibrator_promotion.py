"""Gates and canaries on answers that no check decides, by three accounts of whether an answer was right.

All go through the shipped `gate.decide` and `rollout.step`. `ours` is the calibrator corrected by labels.
`acceptance` takes a thumbs up for the truth, and `uncorrected` the calibrator's chance.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.calibrator_worlds import GATE_ITEMS, LABEL_DELAY, Answers, Contest, Contests
from benchmarks.rollout import FIELD, PASSED, POLICY
from verdigris.core.decisions import Observation, Side
from verdigris.core.records import ItemResult, Prediction
from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.core.settings.promotion import GateSettings, RolloutSettings
from verdigris.promotion import gate, rollout
from verdigris.promotion.calibrator.model import fit
from verdigris.promotion.calibrator.predictions import for_canary, for_gate
from verdigris.promotion.calibrator.scoring import chances

RULES = ("ours", "acceptance", "uncorrected")
RUNS_PER_WORLD = 10
"""Runs that share one calibrator and one population of items."""
CALIBRATOR, ROLLOUT = CalibratorSettings(), RolloutSettings()
REQUESTS_PER_STEP = 64


@dataclass(frozen=True)
class Scored:
    right: list[bool]
    liked: list[bool]
    chance: list[float]
    label: list[bool | None]
    """What a labeller gives if asked."""


World = dict[Side, Scored]


def score(contest: Contest, random: np.random.Generator) -> World:
    training = contest.training
    labels = dict(zip((each.id for each in training.signals), training.right.tolist(), strict=True))
    calibrator = fit(training.signals, labels, CALIBRATOR)

    def side(answers: Answers, withheld: float) -> Scored:
        right: list[bool] = answers.right.tolist()
        given = [None if not each and random.random() < withheld else each for each in right]
        return Scored(right, answers.liked.tolist(), chances(calibrator, answers.signals), given)

    return {"blue": side(contest.blue, 0.0), "green": side(contest.green, contest.withheld)}


def run_gate(world: World, rule: str, random: np.random.Generator) -> tuple[str, int]:
    """The decision, and the labels that it took."""
    rows: list[int] = random.integers(len(world["blue"].right), size=GATE_ITEMS).tolist()
    predicted = [{str(id): side.chance[row] for id, row in enumerate(rows)} for side in world.values()]
    tossed = (
        for_gate(predicted[0], predicted[1], CALIBRATOR, str(random.random())) if rule == "ours" else None
    )
    # A results file has no room for an uncorrected chance, so that rule draws an outcome at it. One number
    # serves both sides, which adds the least noise.
    luck: list[float] = random.random(GATE_ITEMS).tolist()

    def results(number: int, side: Scored) -> Iterator[ItemResult]:
        for id, row in enumerate(rows):
            yield ItemResult(
                id=str(id),
                field=FIELD,
                correct=side.liked[row]
                if rule == "acceptance"
                else not tossed and luck[id] < side.chance[row],
                confidence=0.5,
                contradiction=False,
                adversarial=False,
                prediction=tossed[number][str(id)].answered(side.label[row]) if tossed else None,
            )

    blue, green = (list(results(*each)) for each in enumerate(world.values()))
    return gate.decide(blue, green, GateSettings()).decision, sum(
        _asked(each.prediction) for each in blue + green
    )


def run_canary(world: World, rule: str, random: np.random.Generator) -> tuple[str, int]:
    """How it ended, and the labels that it took. Only `ours` waits for labels, so the others shift sooner."""
    state, salt, sent = rollout.start(ROLLOUT, now=0), str(random.random()), 0
    waiting = deque[list[Observation]]()

    def observe(id: int, name: Side, row: int) -> Observation:
        side, prediction = world[name], None
        if rule == "ours":
            tossed = for_canary(str(id), side.chance[row], name, state.share, CALIBRATOR, salt)
            prediction = tossed.answered(side.label[row])
        right = 1.0 if prediction else side.liked[row] if rule == "acceptance" else side.chance[row]
        return Observation(
            side=name, green_probability=state.share, utility=PASSED * right, prediction=prediction
        )

    labels = 0
    while not state.decided:
        rows = random.integers(len(world["blue"].right), size=REQUESTS_PER_STEP).tolist()
        sides: list[Side] = np.where(random.random(len(rows)) < state.share, "green", "blue").tolist()
        waiting.append(list(map(observe, range(sent, sent + len(rows)), sides, rows)))
        sent += len(rows)
        labels += sum(_asked(each.prediction) for each in waiting[-1])
        if rule != "ours" or sent > LABEL_DELAY:
            state = rollout.step(state, waiting.popleft(), ROLLOUT, POLICY, now=0)
    ended = "promote" if state.phase == "promoted" else "inconclusive" if state.withdrawn else "reject"
    return ended, labels


def _asked(prediction: Prediction | None) -> bool:
    return prediction is not None and prediction.asked


STAGES: dict[str, Callable[[World, str, np.random.Generator], tuple[str, int]]] = {
    "gate": run_gate,
    "canary": run_canary,
}


def measure(
    contests: Contests, streams: Iterator[np.random.Generator], stages: Sequence[str]
) -> dict[str, float]:
    """Each side's true and apparent quality, how often each rule promotes, and how ours ends otherwise."""
    totals, runs, world = Counter[str](), 0, World()
    for runs, random in enumerate(streams, start=1):
        if runs % RUNS_PER_WORLD == 1:
            world = score(contests(random), random)
        for name, side in world.items():
            means = {f"{name}_{key}": np.mean(getattr(side, key)) for key in ("right", "liked", "chance")}
            totals.update(means)
        for stage in stages:
            run = STAGES[stage]
            ended, labels = run(world, "ours", random)
            totals.update({f"{stage}_{end}": ended == end for end in ("promote", "reject", "inconclusive")})
            totals[f"{stage}_labels"] += labels
            for peer in RULES[1:]:
                totals[f"{stage}_promote_by_{peer}"] += run(world, peer, random)[0] == "promote"
    return {key: round(float(total) / runs, 3) for key, total in totals.items()}
