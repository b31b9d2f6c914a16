"""A cycle's review: the one place that says what it holds, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from ...core.errors import InputError
from ..workspace import Workspace
from .answers import contradictions, reliability
from .blocks import Block, Bullets, Chart, Paragraph, Section, words
from .comparison import comparison_chart, comparison_table
from .diagnosis import diagnosis
from .history import PastCycle, histories, require_cycles
from .provenance import lineage, pair_audit
from .quoting import redacted
from .tallies import verdict_counts
from .traffic import traffic
from .trend import trend

_MEANINGS = {
    "promoted": "{green} replaced {blue}.",
    "rejected": "The gate turned {green} down, and {blue} went on serving.",
    "inconclusive": "The evidence for {green} was not enough, and {blue} went on serving.",
    "rolled_back": "{green} was taken back in favour of {blue}.",
    "rolling_out": "{green} passed the gate, and the gateway is trying it against {blue}.",
    "nothing_to_learn": "No pairs were found, so {blue} went on serving.",
    "waiting": "No GREEN has been trained yet. The cycle goes on when there are enough new pairs.",
    "unfinished": "It has no outcome yet.",
}


@dataclass(frozen=True)
class Review:
    number: int
    outcome: str
    summary: str
    sections: tuple[Section, ...]

    @property
    def title(self) -> str:
        return f"Cycle {self.number}: {words(self.outcome)}"

    @property
    def charts(self) -> list[Chart]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Chart)]


def review_cycle(workspace: Workspace, number: int | None = None) -> Review:
    """With no number, the last cycle that the gate has judged, or else the last of all."""
    return build_review(*find_cycle(workspace, number))


def find_cycle(workspace: Workspace, number: int | None = None) -> tuple[PastCycle, list[PastCycle]]:
    """With all the cycles of its field."""
    require_cycles(workspace)
    found = {past.number: (past, history) for history in histories(workspace) for past in history}
    if number is None:
        fields = {each: past.store.field for each, (past, _) in found.items()}
        own = sorted((each for each in found if workspace.field in ("general", fields[each])), reverse=True)
        if not own:
            raise InputError(f"{workspace.root}: no cycle has run for {workspace.field}.")
        number = next((each for each in own if found[each][0].decision), own[0])
    if number not in found:
        raise InputError(f"{workspace.root} has no cycle {number}. Choose one from 1 to {max(found)}.")
    return found[number]


def build_review(past: PastCycle, history: Sequence[PastCycle]) -> Review:
    decision, results = past.decision, past.results()
    blue, green = [each for each, _ in results], [each for _, each in results]
    explained = diagnosis(past, results)
    parts = {
        "Decision": _reasons(past),
        "Diagnosis": explained.blocks if explained else (),
        "Comparison": (comparison_chart(decision), comparison_table(decision)) if decision else (),
        "Confidence": reliability(blue, green) if results else (),
        "Contradictions by kind": contradictions(blue, green, verdict_counts(past)["kind"]),
        "Rollout": traffic(past.rollout, past.workspace.settings.rollout.alpha) if past.rollout else (),
        "Pair audit": pair_audit(past.audit) if past.audit else (),
        "Lineage": lineage(past, history),
        "Trend across cycles": trend(history),
    }
    sections = (Section(title, tuple(blocks)) for title, blocks in parts.items())
    names = {"blue": past.blue.name, "green": past.green.name if past.green else "GREEN"}
    begun = f"Begun {datetime.fromtimestamp(past.record.time, UTC):%Y-%m-%d %H:%M} UTC."
    summary = f"{_MEANINGS[past.outcome].format_map(names)} {begun}"
    return Review(past.number, past.outcome, summary, tuple(each for each in sections if each.blocks))


def _reasons(past: PastCycle) -> Iterator[Block]:
    if decision := past.decision:
        warnings = (f"Warning: {warning}" for warning in decision.warnings)
        yield Bullets(f"Gate: {decision.decision}", (*decision.reasons, *warnings))
    elif "gate" in past.phases:
        yield Paragraph(
            f"The gate's reasons are lost: cycles/{past.number}/decision.json is gone or damaged."
        )
    if past.rollout:
        last = past.rollout[-1]
        yield Bullets(f"Rollout: {last.phase_in_words}", (redacted(last.reason),))
    for change in past.store.deployments():
        if change.cycle == past.number and change.action == "rollback":
            yield Bullets("Rolled back after its promotion", (redacted(change.reason),))
