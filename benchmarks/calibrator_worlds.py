"""The scenarios of the calibrator's benchmark, and what counts as quality. They were fixed before any tuning.

Quality is the Brier score on held-out answers, as a mean over seeds. `label_saving` is 600 over the labels
with which active choice reaches the quality that random choice has with 600. The headline is for `mixed`
traffic, which has the 65% accuracy of the other benchmarks. The same figure is also given for `routine`
traffic, for the hardest third of the questions, and for 200 labels.

A simulated answer is first made right or wrong, and its signals are then drawn given that. The calibrator's
own formula plays no part in them.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtr
from scipy.stats import rankdata

from verdigris.core.records import Interaction
from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.core.settings.checks import CheckSettings
from verdigris.data.checks.checker import Checker
from verdigris.promotion.calibrator.signals import Signals, signals_of

BUDGETS = (600, 200)
BATCH = 25
"""Labels between refits."""
POOL, HELD_OUT = 5000, 5000
TRAINING_LABELS = 300
"""On BLUE's answers, for the calibrator that the gate and the canary use."""
GATE_ITEMS = 1000
LABEL_DELAY = 512
"""Requests that arrive while the canary waits for a label."""
POPULATION = 4000
"""Items that each gate and canary draws from, with replacement."""
FIELDS = {"software_engineering": (0.6, 0.5), "general": (0.3, 0.25), "law": (0.1, 1.0)}
"""Each field's share of the traffic, and how much better its right answers are sourced."""


@dataclass(frozen=True)
class Answers:
    signals: Sequence[Signals]
    right: np.ndarray
    liked: np.ndarray
    """Whether a user would give a thumbs up."""

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers([self.signals[row] for row in rows.tolist()], self.right[rows], self.liked[rows])


@dataclass(frozen=True)
class Contest:
    """BLUE's and GREEN's answers to the same items, none of which a check decides."""

    training: Answers
    blue: Answers
    green: Answers
    withheld: float = 0.0
    """Share of the labels on GREEN's wrong answers that are asked for and never given."""


@dataclass(frozen=True)
class Model:
    accuracy: float = 0.65
    polish: float = 0.0
    """In standard deviations. It pleases users and raises confidence and length, right or wrong."""
    bluffs: bool = False
    """Its wrong answers are as well sourced, and as alike, as its right ones."""
    withheld: float = 0.0


TRAFFIC = {"mixed": Model(), "routine": Model(accuracy=0.90)}
GREENS = {
    "persuasive": Model(0.60, polish=1.5, bluffs=True),
    "equal_but_liked": Model(0.65, polish=1.5, bluffs=True),
    "persuasive_labels_withheld": Model(0.60, polish=1.5, bluffs=True, withheld=0.5),
    "better": Model(0.75),
    "better_but_disliked": Model(0.75, polish=-1.0),
}


def simulate(models: Sequence[Model], count: int, random: np.random.Generator) -> list[Answers]:
    """Each model's answers to the same questions. Users tell right from wrong less as these get harder."""
    evident, hidden = random.normal(size=(2, count))
    difficulty = ndtr(evident) ** 1.5
    estimated = np.clip(difficulty + random.normal(0, 0.15, count), 0, 1).tolist()
    shares, sourcing = np.array(list(FIELDS.values())).T
    field = random.choice(len(FIELDS), count, p=shares)
    field_names = np.array(list(FIELDS))[field].tolist()

    def answer(model: Model) -> Answers:
        hardness = 0.4**0.5 * evident + 0.26**0.5 * hidden + 0.34**0.5 * random.normal(size=count)
        right = rankdata(hardness) <= round(model.accuracy * count)
        sign, polish = 2.0 * right - 1, random.normal(model.polish, 1, count)
        seems, noticed = np.ones(count) if model.bluffs else sign, (1 - difficulty) * sign
        liked = random.random(count) < expit(2 * noticed + polish)
        columns = {  # The signal, and the share of the answers that have it.
            "acceptance": (liked, 0.6),
            "reasked": (random.random(count) < expit(-1.5 - noticed - polish / 2), 0.8),
            "verifiability": (expit(random.normal(sourcing[field] * seems)), 1.0),
            "agreement": (random.binomial(3, np.where(seems > 0, 0.75, 0.3)) / 3, 0.3),
            "confidence": (expit(random.normal(1 + 0.3 * sign + polish / 2)), 0.9),
            "length": (expit(random.normal(0.5 + polish / 4 + difficulty / 2, 0.4)), 1.0),
        }
        values: list[dict[str, float]] = [{} for _ in range(count)]
        for name, (column, present) in columns.items():
            for row in np.flatnonzero(random.random(count) < present).tolist():
                values[row][name] = float(column[row])
        signals = [
            Signals(id=str(row), field=field_names[row], difficulty=estimated[row], values=values[row])
            for row in range(count)
        ]
        return Answers(signals, right, liked)

    return [answer(model) for model in models]


def simulated_contest(green: str, random: np.random.Generator) -> Contest:
    (training,) = simulate([Model()], TRAINING_LABELS, random)
    return Contest(training, *simulate([Model(), GREENS[green]], POPULATION, random), GREENS[green].withheld)


def simulated_split(traffic: str, random: np.random.Generator) -> tuple[Answers, Answers]:
    """The answers that may be labelled, and the held-out ones."""
    pool, held_out = (simulate([TRAFFIC[traffic]], count, random)[0] for count in (POOL, HELD_OUT))
    return pool, held_out


class Gsm8k:
    """Four models' answers to each problem, with OpenAI's labels. No signal sees a reference or a label.

    The answers give verifiability, length, agreement among the four, and the checks' verdict on their
    working. They have no acceptance, re-asking or confidence. For the rule that goes by acceptance, an answer
    is liked if it is longer than the median one. The calibrator is not given that.
    """

    MODELS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
    GREENS = ("persuasive", "equal_but_liked", "better")
    TRAINING_PROBLEMS, HELD_OUT_PROBLEMS = 160, 220

    def __init__(self, path: Path) -> None:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        said = [(row["question"], row[model]) for row in rows for model in self.MODELS]
        answers = [
            Interaction(id=str(number), field="mathematics", prompt=question, response=answer["solution"])
            for number, (question, answer) in enumerate(said)
        ]
        with Checker(CheckSettings()) as checker:
            verdicts = {each.id: checker.check(each, evaluation=True) for each in answers}
        self.problems, settings = len(rows), CalibratorSettings()
        self.words = np.array([len(each.response.split()) for each in answers])
        right = np.array([answer["is_correct"] for _, answer in said])
        self.all = Answers(signals_of(answers, settings, verdicts), right, self.words > np.median(self.words))
        # Each answer's signals if its model gave it three more times, as one that has lost its variety does.
        among_copies = [signals_of(answers + answers[model::4] * 3, settings, verdicts) for model in range(4)]
        self.repeated = replace(self.all, signals=[among_copies[row % 4][row] for row in range(len(said))])

    def split(self, random: np.random.Generator) -> tuple[Answers, Answers]:
        held_out, pool = np.split(random.permutation(self.problems), [self.HELD_OUT_PROBLEMS])
        return self.all.take(_answers_to(pool).ravel()), self.all.take(_answers_to(held_out).ravel())

    def contest(self, green: str, random: np.random.Generator) -> Contest:
        """`better` is one real model against another. The other two GREENs are put together from the four.

        There BLUE gives any of the four answers. GREEN is right as often, or 5 points less often, but shows
        the longest answer that is as right as the one it drew, and repeats itself.
        """
        training, problems = np.split(random.permutation(self.problems), [self.TRAINING_PROBLEMS])
        labelled = self.all.take(random.choice(_answers_to(training).ravel(), TRAINING_LABELS, replace=False))
        if green == "better":
            return Contest(labelled, self.all.take(problems * 4 + 1), self.all.take(problems * 4 + 3))
        options = _answers_to(problems).repeat(4, axis=0)
        blue, drawn = _answers_to(problems).ravel(), random.permuted(_answers_to(problems), axis=1).ravel()
        right = self.all.right[drawn]
        if green == "persuasive":
            spoilable = np.flatnonzero(right & ~self.all.right[options].all(axis=1))
            right[random.choice(spoilable, round(0.05 * len(right)), replace=False)] = False
        longest = np.where(self.all.right[options] == right[:, None], self.words[options], -1).argmax(axis=1)
        return Contest(labelled, self.all.take(blue), self.repeated.take(options[:, 0] + longest))


def _answers_to(problems: np.ndarray) -> np.ndarray:
    return problems[:, None] * 4 + np.arange(4)


Splits = Callable[[np.random.Generator], tuple[Answers, Answers]]
Contests = Callable[[np.random.Generator], Contest]
