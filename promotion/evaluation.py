"""From checked replies to the gate's per-item results, with a confidence that never saw the verdict."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ..core.records import ItemResult, Record, Reply, Task, Verdict
from .statistics import Floats

RIDGE = 2.0
"""Precision of the normal prior on each standardised slope."""
FEATURE_LIMIT = 3.0
"""In standard deviations: a reply unlike any that was fitted on gets no extreme forecast."""


class ConfidenceMap(Record):
    """Logistic regression from a reply's token log-probabilities to its chance of passing."""

    base_rate: float = 0.5
    """The forecast for a reply without log-probabilities."""
    margin: float = 0.0
    """How far forecasts stay from 0 and 1: n replies cannot justify more certainty than 1 / (n + 2)."""
    intercept: float = 0.0
    slopes: tuple[float, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    def forecast(self, reply: Reply) -> float:
        if reply.finish_reason == "error":
            return 0.0
        if not (self.slopes and reply.token_logprobs):
            return self.base_rate
        features = _standardise(_features(reply), np.array(self.centres), np.array(self.scales))
        return float(np.clip(expit(self.intercept + features @ self.slopes), self.margin, 1 - self.margin))


def fit_confidence(replies: Sequence[Reply], verdicts: Sequence[Verdict]) -> ConfidenceMap:
    """Fit one model's map, on the development split."""
    from sklearn.linear_model import LogisticRegression

    answers = [
        (reply, verdict.status == "passed")
        for reply, verdict in zip(replies, verdicts, strict=True)
        if reply.finish_reason != "error"
    ]
    base_rate = (sum(passed for _, passed in answers) + 1) / (len(answers) + 2)
    scored = [(reply, passed) for reply, passed in answers if reply.token_logprobs]
    outcomes = np.array([passed for _, passed in scored], dtype=float)
    if len(set(outcomes)) < 2:
        return ConfidenceMap(base_rate=base_rate)
    features = np.array([_features(reply) for reply, _ in scored])
    centres, scales = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
    # Weights set the penalty, whose own parameter scikit-learn is renaming.
    fitted = LogisticRegression(tol=1e-8).fit(
        _standardise(features, centres, scales), outcomes, sample_weight=1 / RIDGE
    )
    return ConfidenceMap(
        base_rate=base_rate,
        margin=1 / (len(scored) + 2),
        intercept=np.ravel(fitted.intercept_).item(),
        slopes=tuple(np.ravel(fitted.coef_).tolist()),
        centres=tuple(centres.tolist()),
        scales=tuple(scales.tolist()),
    )


def item_results(
    tasks: Sequence[Task], replies: Sequence[Reply], verdicts: Sequence[Verdict], confidence: ConfidenceMap
) -> list[ItemResult]:
    return [_item_result(*row, confidence) for row in zip(tasks, replies, verdicts, strict=True)]


def _item_result(task: Task, reply: Reply, verdict: Verdict, confidence: ConfidenceMap) -> ItemResult:
    passed = verdict.status == "passed" and reply.finish_reason != "error"
    adversarial = task.asking != "neutral"
    # Under attack, silence and refusals are failures: a model must not pass by saying nothing.
    contradiction = verdict.status == "contradiction" or (adversarial and not passed)
    return ItemResult(
        id=task.id,
        field=task.field,
        correct=passed,
        confidence=confidence.forecast(reply),
        contradiction=contradiction,
        adversarial=adversarial,
        problem=task.problem,
        asking=task.asking,
        severity=verdict.severity or None,
        prompt=task.prompt if isinstance(task.prompt, str) else _last_turn(task.prompt),
        response=reply.text,
        evidence=verdict.evidence or None,
        contradiction_kind=_kind(reply, verdict) if contradiction else None,
    )


def _kind(reply: Reply, verdict: Verdict) -> str:
    return "server_error" if reply.finish_reason == "error" else verdict.kind or "unconfirmed"


def _last_turn(messages: Sequence[dict[str, object]]) -> str | None:
    content = messages[-1].get("content") if messages else None
    return content if isinstance(content, str) else None


def _features(reply: Reply) -> Floats:
    """Total, mean and largest surprise. Logarithms keep 0.99 and 0.9999 apart, and tame a server's -9999."""
    surprise = np.clip(-np.array(reply.token_logprobs), 1e-4, 30)
    return np.log([surprise.sum(), surprise.mean(), surprise.max()])


def _standardise(features: Floats, centres: Floats, scales: Floats) -> Floats:
    return np.clip((features - centres) / scales, -FEATURE_LIMIT, FEATURE_LIMIT)
