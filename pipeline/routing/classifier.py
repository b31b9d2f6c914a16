"""Fitting the router: a logistic regression on embeddings, calibrated on problems that it has not seen."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from ...core.errors import InputError
from ...inference.embedding import Vectors, load_embedder
from ...promotion.statistics import Floats, Ints
from ...serving.routing.router import RouterModel
from .examples import Example

FEWEST_PROBLEMS = 10
_FOLDS = 5
_PROTOTYPES = 24
"""For each field."""
_FEWEST_IN_A_PROTOTYPE = 5
_OUTLIERS = 0.02
_SLACK = 0.6
"""Later questions come in other words than the examples, which resemble each other more."""


class Fitted(NamedTuple):
    model: RouterModel
    examples: dict[str, int]
    accuracy: float
    brier: float
    """Both on held-out problems, with each field counting alike."""


def fit_router(examples: Sequence[Example], specialists: Sequence[str], embedder: str) -> Fitted:
    """Every field counts alike, since how many examples it has says little of its share of the traffic."""
    problems = Counter(field for field, _ in {(each.field, each.problem) for each in examples})
    for field in specialists:
        if problems[field] < FEWEST_PROBLEMS:
            raise InputError(
                f"routing: {field} has {problems[field]} labelled problems, and the router needs "
                f'{FEWEST_PROBLEMS}. Add logs whose records have "field": "{field}", or a suite.'
            )
    fields = sorted(field for field, count in problems.items() if count >= FEWEST_PROBLEMS)
    if not fields:
        raise InputError(f"routing: no field has {FEWEST_PROBLEMS} labelled problems. Add logs or a suite.")
    examples = [each for each in examples if each.field in fields]
    vectors = load_embedder(embedder).embed([each.text for each in examples])
    labels = np.array([fields.index(each.field) for each in examples])
    logits, likeness = np.zeros((len(labels), len(fields))), np.zeros(len(labels))
    groups = [f"{each.field} {each.problem}" for each in examples]
    folds: Any = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(vectors, labels, groups)
    for seen, unseen in folds:
        weights, intercepts = _regression(vectors[seen], labels[seen], len(fields))
        logits[unseen] = vectors[unseen] @ weights.T + intercepts
        likeness[unseen] = (vectors[unseen] @ _prototypes(vectors[seen], labels[seen]).T).max(axis=1)
    balance = 1 / np.bincount(labels)[labels]
    sharpness = _sharpness(logits, labels, balance)
    weights, intercepts = _regression(vectors, labels, len(fields))
    floor = min(float(np.quantile(likeness[labels == n], _OUTLIERS)) for n in range(len(fields)))
    model = RouterModel(
        embedder=embedder,
        fields=tuple(fields),
        weights=(sharpness * weights).tolist(),
        intercepts=(sharpness * intercepts).tolist(),
        prototypes=_prototypes(vectors, labels).round(4).tolist(),
        least_similarity=_SLACK * floor,
        calls=tuple(each.call for each in examples if each.call),
    )
    errors = ((softmax(sharpness * logits, axis=1) - np.eye(len(fields))[labels]) ** 2).sum(axis=1) / 2
    accuracy = np.average(logits.argmax(axis=1) == labels, weights=balance)
    counts = dict(Counter(each.field for each in examples))
    return Fitted(model, counts, float(accuracy), float(np.average(errors, weights=balance)))


def _regression(vectors: Vectors, labels: Ints, count: int) -> tuple[Floats, Floats]:
    """A row for each field. A lone field has nothing to be told from."""
    if count == 1:
        return np.zeros((1, vectors.shape[1])), np.zeros(1)
    # Weights of 10 mean a tenth of the penalty, whose own parameter scikit-learn is renaming.
    fit: Any = LogisticRegression(class_weight="balanced", max_iter=500).fit(
        vectors, labels, sample_weight=10
    )
    if count == 2:
        return np.vstack([-fit.coef_, fit.coef_]) / 2, np.append(-fit.intercept_, fit.intercept_) / 2
    return fit.coef_, fit.intercept_


def _sharpness(logits: Floats, labels: Ints, balance: Floats) -> float:
    """Temperature scaling. As in Platt's method, n examples justify a certainty of (n + 1) / (n + 2)."""
    count, doubt = logits.shape[1], 1 / (np.bincount(labels)[labels, None] + 2)
    targets = np.where(np.eye(count)[labels], 1 - doubt, doubt / max(count - 1, 1))

    def loss(scale: float) -> float:
        return -float(balance @ (targets * log_softmax(scale * logits, axis=1)).sum(axis=1))

    best: Any = minimize_scalar(loss, bounds=(0.01, 20), method="bounded")
    return float(best.x)


def _prototypes(vectors: Vectors, labels: Ints) -> Floats:
    """Of means alone. One question's own embedding would keep its meaning after it was deleted."""
    found: list[Floats] = []
    for label in np.unique(labels):
        own = np.unique(vectors[labels == label], axis=0)
        count = min(_PROTOTYPES, len(own) // _FEWEST_IN_A_PROTOTYPE) or 1
        clusters: Any = KMeans(count, random_state=0).fit(own)
        sizes = np.bincount(clusters.labels_, minlength=count)
        found.append(clusters.cluster_centers_[sizes >= min(_FEWEST_IN_A_PROTOTYPE, len(own))])
    centres = np.vstack(found).astype(np.float64)
    return centres / np.linalg.norm(centres, axis=1, keepdims=True)
