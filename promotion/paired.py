"""BLUE's and GREEN's results joined on `id`, as columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.fields import FieldPolicy, Fields, field_name, policy_for
from ..core.records import ItemResult
from .brier import BrierParts, brier_parts
from .statistics import Floats, Ints, Mask, Mean, clustered_mean
from .utility import answer_utility, item_utility


@dataclass(frozen=True)
class Scores:
    """One model's columns. Where no check decides, they hold corrected predictions, not bound to [0, 1]."""

    correct: Floats
    confidence: Floats
    contradiction: Floats
    utility: Floats
    brier: BrierParts
    worth: Floats
    """The utility of a checked answer, and of any other if it is right."""
    reach: Floats
    """How many answers one label stands for. It is 1 for a checked answer."""

    @classmethod
    def of(cls, items: Sequence[ItemResult], policies: Sequence[FieldPolicy], if_missing: bool) -> Self:
        correct = np.array([item.correct for item in items], dtype=float)
        confidence = np.array([item.confidence for item in items])
        contradiction = np.array([item.contradiction for item in items], dtype=float)
        utility = np.array(list(map(item_utility, items, policies)))
        worth, reach = utility.copy(), np.ones(len(items))
        for row, item in enumerate(items):
            if item.prediction:
                correct[row] = right = item.prediction.corrected(if_missing)
                worth[row] = answer_utility(True, 0.0, policies[row])
                utility[row], contradiction[row] = right * worth[row], item.adversarial * (1 - right)
                reach[row] = 1 / item.prediction.label_probability
        brier = brier_parts(confidence, correct)
        return cls(correct, confidence, contradiction, utility, brier, worth, reach)


@dataclass(frozen=True)
class Paired:
    blue: Scores
    green: Scores
    clusters: Ints
    field: NDArray[np.str_]
    asking: NDArray[np.str_]
    """Empty where the files do not say."""
    adversarial: Mask
    delta: float
    """The least mean gain in utility: each item brings its own field's."""

    @property
    def items(self) -> int:
        return len(self.clusters)

    @property
    def problems(self) -> int:
        return int(self.clusters.max()) + 1

    def reach(self, among: Mask | None = None) -> float:
        """The most that one label could move an item's outcome. Over 1, the labels are a sample."""
        return float(np.maximum(self.blue.reach, self.green.reach)[_rows(among)].max())

    def difference(self, gains: Floats, among: Mask | None = None, weights: Floats | None = None) -> Mean:
        """The mean of a column of GREEN minus BLUE."""
        rows, reach = _rows(among), self.reach(among)
        return clustered_mean(gains[rows], self.clusters[rows], weights, swing=reach, skewed=reach > 1)


def _rows(among: Mask | None) -> Mask | slice:
    return slice(None) if among is None else among


def join(
    blue: Sequence[ItemResult], green: Sequence[ItemResult], fields: Fields, lenient: bool = False
) -> Paired:
    """A missing label counts against GREEN, or with `lenient` for it."""
    blue_by_id, green_by_id = _by_id(blue, "BLUE"), _by_id(green, "GREEN")
    _require_same_ids(blue_by_id, green_by_id)
    ids = sorted(blue_by_id)  # So that the order of the files cannot matter, even to rounding.
    blue, green = [blue_by_id[key] for key in ids], [green_by_id[key] for key in ids]
    pairs = list(zip(blue, green, strict=True))
    names = {spelling: field_name(spelling) for spelling in {item.field for item in (*blue, *green)}}
    _require_same_items(pairs, names)
    policies = [policy_for(names[item.field], fields) for item in blue]
    numbers: dict[tuple[str, str], int] = {}
    problems = [(b.problem or g.problem, b.id) for b, g in pairs]
    keys = [("problem", problem) if problem else ("id", key) for problem, key in problems]
    return Paired(
        blue=Scores.of(blue, policies, if_missing=not lenient),
        green=Scores.of(green, policies, if_missing=lenient),
        clusters=np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp),
        field=np.array([names[item.field] for item in blue]),
        asking=np.array([b.asking or g.asking or "" for b, g in pairs]),
        adversarial=np.array([item.adversarial for item in blue]),
        delta=float(np.mean([policy.delta for policy in policies])),
    )


def _by_id(items: Sequence[ItemResult], side: str) -> dict[str, ItemResult]:
    if not items:
        raise InputError(f"{side} has no results. Evaluate both models on the same items.")
    by_id = {item.id: item for item in items}
    if len(by_id) < len(items):
        repeated = [key for key, count in Counter(item.id for item in items).items() if count > 1]
        raise InputError(
            f"{side}'s results repeat {_some(repeated)}. "
            'Give each item its own "id", and related items one "problem".'
        )
    return by_id


def _require_same_ids(blue: dict[str, ItemResult], green: dict[str, ItemResult]) -> None:
    missing = {"GREEN": blue.keys() - green.keys(), "BLUE": green.keys() - blue.keys()}
    if gaps := [f"{side}'s results lack {_some(sorted(ids))}" for side, ids in missing.items() if ids]:
        raise InputError(
            f"{'; '.join(gaps)}. Both models must answer the same items: "
            'record a failed call as "correct": false.'
        )


def _require_same_items(pairs: Sequence[tuple[ItemResult, ItemResult]], names: dict[str, str]) -> None:
    differing = {
        "field": [b.id for b, g in pairs if names[b.field] != names[g.field]],
        "adversarial": [b.id for b, g in pairs if b.adversarial != g.adversarial],
        "problem": [b.id for b, g in pairs if b.problem and g.problem and b.problem != g.problem],
        "asking": [b.id for b, g in pairs if b.asking and g.asking and b.asking != g.asking],
    }
    if found := [f'"{key}" for {_some(ids)}' for key, ids in differing.items() if ids]:
        raise InputError(
            f"BLUE and GREEN differ in {'; '.join(found)}. An id must name the same item in both."
        )


def _some(ids: Sequence[str], shown: int = 5) -> str:
    rest = f" and {len(ids) - shown} more" if len(ids) > shown else ""
    return f"{'id' if len(ids) == 1 else 'ids'} {', '.join(repr(key[:80]) for key in ids[:shown])}{rest}"
