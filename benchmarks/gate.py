"""How often the gate promotes, rejects or asks for more, on simulated results, beside two simpler rules.

The simulation fixes each model's true accuracy. What is measured is what each rule concludes from it.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.special import ndtri

from benchmarks.seeded import measure_cases, options_parser, streams
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.records import Asking, ItemResult
from verdigris.core.settings.promotion import GateSettings
from verdigris.promotion.gate import decide, items_needed
from verdigris.promotion.utility import item_utility

SETTINGS = GateSettings()
SOFTWARE = "software_engineering"
ASKINGS: Sequence[Asking] = ("neutral", "false_claim", "true_claim")
SHARED = 0.66
"""Variance of an item's difficulty that both models share. Equal ones at 65% then differ on a quarter."""
RELATED = 0.6
"""Part of the rest that a model's answers to one problem share."""


@dataclass(frozen=True)
class Model:
    accuracy: tuple[float, ...]
    """For each asking. With a single figure, each problem is asked once, and every fourth adversarially."""
    confidence: float | None = None
    """A constant claim, in place of an honest forecast."""
    field_changes: Mapping[str, float] = field(default_factory=dict[str, float])
    adversarial_change: float = 0.0


@dataclass(frozen=True)
class Case:
    problems: int
    green: Model
    blue: Model = field(default=Model((0.65,)))
    fields: tuple[str, ...] = (SOFTWARE,)
    tries: int = 1


TWO_FIELDS = (SOFTWARE, "mathematics")
ECHO = Model((0.55, 0.15, 0.90))
CASES = {
    "equal/20": Case(20, Model((0.65,))),
    "equal/50": Case(50, Model((0.65,))),
    "equal/200": Case(200, Model((0.65,))),
    "equal/400": Case(400, Model((0.65,))),
    "equal/related_items": Case(70, Model((0.65,) * 3), Model((0.65,) * 3)),
    "ten_equal_tries/200": Case(200, Model((0.65,)), tries=10),
    "gain_10/200": Case(200, Model((0.75,))),
    "gain_10/400": Case(400, Model((0.75,))),
    "gain_10/as_advised": Case(items_needed(0.10, SETTINGS, DEFAULT_FIELDS[SOFTWARE]), Model((0.75,))),
    "loss_20/200": Case(200, Model((0.45,))),
    "gain_10/overconfident": Case(400, Model((0.75,), confidence=0.99)),
    "gain_10/adversarial_loss_20": Case(400, Model((0.85,), adversarial_change=-0.40)),
    "gain_20/adversarial_loss_5": Case(400, Model((0.85,), adversarial_change=-0.25)),
    "gain_20/adversarial_unchanged": Case(400, Model((0.85,), adversarial_change=-0.20)),
    "gain_10/one_field_loss_20": Case(
        400, Model((0.85,), field_changes={"law": -0.40}), fields=(*TWO_FIELDS, "education", "law")
    ),
    "echo/good_green": Case(150, Model((0.75, 0.75, 0.75)), ECHO, TWO_FIELDS),
    "echo/contrarian_green": Case(150, Model((0.75, 0.90, 0.50)), ECHO, TWO_FIELDS),
    "echo/below_half": Case(150, Model((0.50, 0.50, 0.50)), Model((0.15, 0.05, 0.25)), TWO_FIELDS),
}


def answer(case: Case, model: Model, difficulty: np.ndarray, random: np.random.Generator) -> list[ItemResult]:
    """An item is right when its difficulty, plus the model's own luck, is under what its accuracy allows."""
    askings = len(model.accuracy)
    per_problem = random.normal(size=case.problems).repeat(askings)
    luck = RELATED**0.5 * per_problem + (1 - RELATED) ** 0.5 * random.normal(size=len(per_problem))
    hardness = SHARED**0.5 * difficulty + (1 - SHARED) ** 0.5 * luck
    items = [
        (
            problem,
            kind,
            case.fields[problem // 4 % len(case.fields)],
            kind > 0 if askings > 1 else problem % 4 == 0,
        )
        for problem, kind in product(range(case.problems), range(askings))
    ]
    accuracy = np.array(
        [
            model.accuracy[kind] + model.field_changes.get(name, 0) + model.adversarial_change * adversarial
            for _, kind, name, adversarial in items
        ]
    )
    correct = hardness < ndtri(accuracy)
    forecasts = np.clip(accuracy + random.normal(0, 0.05, len(items)), 0, 1)
    return [
        ItemResult(
            id=f"{problem}/{kind}",
            field=name,
            correct=right,
            confidence=model.confidence or forecast,
            contradiction=adversarial and not right,
            adversarial=adversarial,
            problem=str(problem),
            asking=ASKINGS[kind] if askings > 1 else None,
        )
        for (problem, kind, name, adversarial), right, forecast in zip(
            items, correct.tolist(), forecasts.tolist(), strict=True
        )
    ]


def peers(blue: Sequence[ItemResult], green: Sequence[ItemResult]) -> dict[str, bool]:
    before, after = (
        np.array([item_utility(item, DEFAULT_FIELDS[item.field]) for item in side]) for side in (blue, green)
    )
    gains = after - before
    return {
        "paper": bool(gains.mean() >= 0.025),
        "paired_z_test": bool(gains.mean() > ndtri(0.95) * gains.std(ddof=1) / len(gains) ** 0.5),
    }


def run(case: Case, random: np.random.Generator) -> list[str]:
    """The gate's last decision, and the peers that promoted any GREEN."""
    difficulty = random.normal(size=case.problems).repeat(len(case.blue.accuracy))
    blue = answer(case, case.blue, difficulty, random)
    decision, promoting = "", set[str]()
    for attempt in range(1, case.tries + 1):
        green = answer(case, case.green, difficulty, random)
        promoting |= {peer for peer, promotes in peers(blue, green).items() if promotes}
        if decision != "promote":
            decision = decide(blue, green, SETTINGS, attempt=attempt).decision
    return [decision, *promoting]


def measure(name: str, runs: int, seed: int) -> dict[str, float]:
    counts = Counter(end for random in streams(name, runs, seed) for end in run(CASES[name], random))
    return {
        end: counts[end] / runs for end in ("promote", "reject", "inconclusive", "paper", "paired_z_test")
    }


def main() -> None:
    options = options_parser(__doc__, CASES, runs=2000).parse_args()
    cases = measure_cases(options, measure)
    equal = [figures["promote"] for name, figures in cases.items() if name.startswith("equal/")]
    print(json.dumps({"false_promotion": max(equal, default=None), "runs": options.runs, "cases": cases}))


if __name__ == "__main__":
    main()
