"""What strategies learnt about an answer, and how it is stored beside that answer."""

from collections.abc import Sequence

from pydantic import Field

from ...core.live import Feedback, Served
from ...core.records import Record
from ...core.traffic import Traffic
from ..chat_model import Json
from .asked import KEY


class Report(Record):
    calls: int = 0
    signals: dict[str, float] = Field(default={})
    """Self-scores and agreement: evidence for the calibrator, never truth."""
    failed: tuple[str, ...] = ()
    """Answers that a check refuted, before it confirmed the one that was given."""
    notes: dict[str, int] = Field(default={})
    """How many were added to the prompt, by the strategy's name."""
    actions: tuple[str, ...] = ()
    """Such as `revise` or `acknowledge`, in order."""

    def __add__(self, later: "Report") -> "Report":
        return Report(
            calls=self.calls + later.calls,
            signals=self.signals | later.signals,
            failed=self.failed + later.failed,
            notes=self.notes | later.notes,
            actions=self.actions + later.actions,
        )


def report_in(answer: Json) -> Report:
    """Of a completion, or of the chunk that has a stream's `finish_reason`. A bare model made one call."""
    return Report.model_validate(answer.get(KEY) or {"calls": 1})


def take_report(answer: Json) -> Report | None:
    """Remove it from a completion or a chunk, which can then go to the client."""
    found = answer.pop(KEY, None)
    return None if found is None else Report.model_validate(found)


def store_answers(traffic: Traffic, gateway: str, answers: Sequence[tuple[Served, Report | None]]) -> None:
    """In place of `Traffic.record`, and as safe to repeat.

    A failed attempt is stored as one more answer to the caller's own prompt, where mining finds the pair.
    """
    calls = [call for served, report in answers for call in (served, *_attempts(served, report))]
    if calls:
        traffic.record(gateway, calls)
    for served, report in answers:
        if report and report.signals:
            traffic.add_feedback(served.interaction.id, Feedback(signals=report.signals))


def _attempts(served: Served, report: Report | None) -> list[Served]:
    """With no draw: a rollout compares the answers that users were given."""
    fixed = served.interaction
    changes = {"correction": fixed.response, "finish_reason": "stop", "tool_calls": None}
    return [
        Served(
            interaction=fixed.model_copy(
                update=changes | {"id": f"{fixed.id}-try{number}", "response": text}
            ),
            time=served.time,
            user=served.user,
            copy_of=fixed.id,
        )
        for number, text in enumerate(report.failed if report else (), 1)
    ]
