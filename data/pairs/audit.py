"""The audit that every pair goes through, mined or imported."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from ...core.records import Pair, Text, Verdict, VerdictStatus, as_messages
from ..checks.checker import Checker
from ..checks.unusable import is_server_error, why_unusable
from ..readers.chat import shared_start
from ..readers.secrets import redact_text
from .overlap import HeldOut
from .report import DroppedPair, DropReason
from .secrets import redact_pair
from .sides import as_interaction, flat

_BATCH = 512
_ANOTHER_ANSWER_MAY_DO: set[DropReason] = {
    "chosen_failed", "rejected_passed", "unconfirmed", "identical", "error_text", "refusal", "empty_side"
}  # fmt: skip


@dataclass(frozen=True)
class Candidate:
    pair: Pair
    chosen: VerdictStatus | None = None
    rejected: VerdictStatus | None = None
    """A side's verdict, where it was just given for this very question and text."""
    supplied: bool = False
    """The user stated this preference, so it stands unless a check speaks against it."""
    evidence: dict[str, str] = field(default_factory=dict[str, str])
    redactions: Counter[str] | None = None


Options = list[Candidate]
"""Ways to make one pair, best first. The first sound one is kept."""


def dropped(pair: Pair, reason: DropReason, detail: str = "") -> DroppedPair:
    return DroppedPair(origin=pair.origin or pair.source, reason=reason, detail=redact_text(detail)[0][:300])


class Auditor:
    def __init__(self, checker: Checker, held_out: HeldOut, max_characters: int) -> None:
        self._checker = checker
        self._held_out = held_out
        self._max_characters = max_characters

    def audit(self, offers: Iterable[Options]) -> Iterator[Candidate | DroppedPair]:
        """One outcome for each offer, in order. Offers go in batches, which the checker runs side by side."""
        offers = iter(offers)
        while batch := list(islice(offers, _BATCH)):
            yield from self._settle(batch)

    def _settle(self, batch: list[Options]) -> list[Candidate | DroppedPair]:
        screened = [self._screen(options[0]) for options in batch]
        checked = self._check([outcome for outcome in screened if isinstance(outcome, Candidate)])
        outcomes = [
            judge(next(checked)) if isinstance(outcome, Candidate) else outcome for outcome in screened
        ]
        again = [
            index
            for index, outcome in enumerate(outcomes)
            if isinstance(outcome, DroppedPair)
            and outcome.reason in _ANOTHER_ANSWER_MAY_DO
            and batch[index][1:]
        ]
        if again:
            for index, outcome in zip(
                again, self._settle([batch[index][1:] for index in again]), strict=True
            ):
                outcomes[index] = outcome
        return outcomes

    def _screen(self, candidate: Candidate) -> Candidate | DroppedPair:
        pair, redactions = redact_pair(candidate.pair)
        if fault := plain_fault(pair, self._max_characters):
            return fault
        if item := self._held_out.match(candidate.pair):
            return dropped(pair, "overlap", item)
        # What is trained on is what must be sound, so a pair that lost a secret is checked anew.
        return (
            Candidate(pair, supplied=candidate.supplied, redactions=redactions) if redactions else candidate
        )

    def _check(self, candidates: list[Candidate]) -> Iterator[Candidate]:
        wanted = [
            (index, side)
            for index, candidate in enumerate(candidates)
            for side in ("chosen", "rejected")
            if getattr(candidate, side) is None
        ]
        pairs = [(candidates[index].pair, side) for index, side in wanted]
        answers = (
            as_interaction(pair, getattr(pair, side), f"{side} of {pair.origin}") for pair, side in pairs
        )
        # A pair has no date, so an old reference would pass for the newest claim on its subject.
        verdicts = self._checker.check_all(answers, remember=False)
        for (index, side), checked in zip(wanted, verdicts, strict=True):
            candidates[index] = _with_verdict(candidates[index], side, checked.verdict)
        return iter(candidates)


def _with_verdict(candidate: Candidate, side: str, verdict: Verdict) -> Candidate:
    return replace(
        candidate, **{side: verdict.status}, evidence=candidate.evidence | {side: verdict.evidence}
    )


def plain_fault(pair: Pair, max_characters: int) -> DroppedPair | None:
    """The faults that show without running a check."""
    chosen, rejected = flat(pair.chosen), flat(pair.rejected)
    for side, text in (("chosen", chosen), ("rejected", rejected)):
        if not text:
            return dropped(pair, "empty_side", f"{side} is empty")
        if is_server_error(_last_words(getattr(pair, side))):
            return dropped(pair, "error_text", f"{side}: {text}")
    if chosen == rejected:
        return dropped(pair, "identical")
    shared = len(flat(pair.prompt)) + len(shared_start(chosen, rejected))
    if shared >= max_characters:
        return dropped(
            pair, "truncation", f"they part at character {shared:,}; the limit is {max_characters:,}"
        )
    return None


def _last_words(answer: Text) -> str:
    return flat(as_messages(answer, "assistant")[-1:])


def judge(candidate: Candidate) -> Candidate | DroppedPair:
    """Decide on a pair whose sides both have their verdicts."""
    pair, evidence = candidate.pair, candidate.evidence
    if candidate.chosen == "contradiction":
        return dropped(pair, "chosen_failed", evidence["chosen"])
    if candidate.rejected == "passed":
        return dropped(pair, "rejected_passed", evidence["rejected"])
    # Declining a harmful request is a real preference. Declining a task with a right answer is not.
    checkable = candidate.rejected == "contradiction" or pair.reference or pair.tests or pair.json_schema
    if checkable and candidate.chosen == "unknown" and (why := why_unusable(_last_words(pair.chosen))):
        return dropped(pair, "refusal", why)
    for side in ("chosen", "rejected"):
        if getattr(candidate, side) == "unknown" and not candidate.supplied:
            return dropped(pair, "unconfirmed", f"{side}: {evidence[side]}")
    return candidate
