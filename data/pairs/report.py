"""What the audit kept and dropped, and why."""

from typing import Literal

from ...core.records import Record

DropReason = Literal[
    "empty_side",
    "error_text",
    "refusal",
    "identical",
    "truncation",
    "overlap",
    "chosen_failed",
    "rejected_passed",
    "unconfirmed",
    "duplicate",
    "conflicting",
]

MEANINGS: dict[DropReason, str] = {
    "empty_side": "a side is empty",
    "error_text": "a side is a server's error message",
    "refusal": "chosen refuses a task that can be checked",
    "identical": "both sides are the same",
    "truncation": "the sides differ only past the length limit",
    "overlap": "the prompt is an evaluation item, or nearly one",
    "chosen_failed": "chosen fails a check",
    "rejected_passed": "rejected passes the checks",
    "unconfirmed": "no check confirms a mined side for this prompt",
    "duplicate": "the same pair was already kept",
    "conflicting": "another pair prefers the opposite side",
}

_EXAMPLES_PER_REASON = 3


class DroppedPair(Record):
    origin: str
    reason: DropReason
    detail: str = ""


class LengthBias(Record):
    """When one side is nearly always the longer, a model can learn length in place of quality."""

    chosen_characters: float = 0.0
    rejected_characters: float = 0.0
    chosen_longer_share: float = 0.5
    """Ties count as a half."""


class AuditReport(Record):
    kept: int
    dropped_by_reason: dict[DropReason, int]
    by_source: dict[str, int]
    by_field: dict[str, int]
    weight_by_field: dict[str, float]
    length_bias: LengthBias
    redactions: dict[str, int]
    """Secrets replaced in the kept pairs, by kind."""
    unjudged: int
    """Kept on the user's word, because no check could judge one side or both."""
    verdicts: dict[str, int]
    """The logged answers, by status."""
    unmatched: int
    """Wrong answers for which no better answer was found."""
    unused_corrections: int
    """Corrections of answers that no check could judge."""
    dropped_pairs: tuple[DroppedPair, ...]
    """The first thousand for each reason."""

    @property
    def dropped(self) -> int:
        return sum(self.dropped_by_reason.values())

    @property
    def dropped_examples(self) -> list[DroppedPair]:
        """A few for each reason, so that a common one hides no other."""
        by_reason = (
            [each for each in self.dropped_pairs if each.reason == r] for r in self.dropped_by_reason
        )
        return [each for pairs in by_reason for each in pairs[:_EXAMPLES_PER_REASON]]
