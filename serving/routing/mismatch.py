"""The signature of a question that reached the wrong specialist: confidence is up, and accuracy is not."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev

from sqlalchemy import func, or_, select

from ...core.live import Feedback
from ...core.records import Record
from ...core.store import Store
from ...core.tables.calibration import labels
from ...core.tables.live import interactions
from ...core.tables.routing import routed_calls

_WINDOW = 500
_SEARCHED = 5000
"""Of a field's latest questions."""
_FEWEST = 30
_TOLERANCE = 0.05
_ERRORS = 2.33
"""Standard errors, for a one-sided test at 1%."""


class Signature(Record):
    answers: int
    confidence: float
    accuracy: float
    mismatch: bool


def signature(judged: Sequence[tuple[float, bool]]) -> Signature:
    """Calibration makes the two equal on a specialist's own field, so a clear gap shows other questions."""
    gaps = [confidence - right for confidence, right in judged]
    clear = len(gaps) >= _FEWEST and fmean(gaps) - _ERRORS * stdev(gaps) / sqrt(len(gaps)) > _TOLERANCE
    confidence, accuracy = (fmean(column) for column in zip(*judged, strict=True))
    return Signature(answers=len(gaps), confidence=confidence, accuracy=accuracy, mismatch=clear)


def live_signature(store: Store, field: str) -> Signature | None:
    """Of the field's latest answers that have ground truth. Checks without any find only the wrong ones."""
    routed, calls = routed_calls.c, interactions.c
    latest = select(routed.number).where(routed.field == field).order_by(routed.number.desc())
    floor = func.coalesce(latest.offset(_SEARCHED).limit(1).correlate(None).scalar_subquery(), 0)
    query = (
        select(routed.confidence, routed.checkable, calls.feedback, calls.utility, labels.c.correct)
        .join(interactions, calls.id == routed.interaction)
        .outerjoin(labels, labels.c.id == routed.interaction)
        .where(routed.field == field, routed.number > floor, routed.confidence.is_not(None))
        .where(or_(routed.checkable, calls.feedback.is_not(None), labels.c.correct.is_not(None)))
        .order_by(routed.number.desc())
    )
    judged: list[tuple[float, bool]] = []
    for row in store.rows(query):
        feedback = Feedback.model_validate_json(row["feedback"] or "{}")
        right = feedback.correct if row["correct"] is None else row["correct"]
        if right is None and row["utility"] is not None and (row["checkable"] or feedback.has_truth):
            right = row["utility"] > 0
        if right is not None:
            judged.append((row["confidence"], right))
    return signature(judged[:_WINDOW]) if judged else None
