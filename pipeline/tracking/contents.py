"""What each phase shows in MLflow, read from its verified files, as far as they are still there."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice, starmap
from pathlib import Path
from statistics import fmean
from typing import Any

from ...core.records import CheckedInteraction, Interaction, ItemResult
from ...core.settings.root import Settings
from ...training.report import StepFigures
from ..review.history import PastCycle
from ..review.markdown import escape
from ..review.quoting import redacted
from ..review.tallies import verdict_counts
from ..review.traffic import thinned

Row = dict[str, Any]
Curves = dict[str, dict[int, float]]
TEXT_FILES = {
    "audit.json",
    "contradictions.json",
    "dropped_pairs.json",
    "items.json",
    "kept_pairs.json",
    "pairs.jsonl",
    "traffic.json",
}
"""Every artifact of a phase that can hold a prompt or an answer."""
_MOST_ROWS = 5000
# What a cycle's result depends on. The other sections hold addresses, and an address may hold a password.
_SECTIONS = {
    *("workspace", "seed", "model", "logs", "suites", "decoding", "collect", "checks", "pairs"),
    *("train", "gate", "rollout", "fields"),
}


@dataclass(frozen=True)
class Contents:
    """Prompts and answers go in `tables` and `files` alone, which can be written again."""

    metrics: Mapping[str, float] = field(default_factory=dict[str, float])
    curves: Curves = field(default_factory=Curves)
    tables: dict[str, list[Row]] = field(default_factory=dict[str, list[Row]])
    datasets: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()
    note: str = ""


def shown_settings(settings: Settings | None, trained: PastCycle | None) -> dict[str, Any]:
    """Where a cycle's settings are not known, its adapter still says how it was trained."""
    if settings:
        return _redacted(settings.model_dump(mode="json", include=_SECTIONS))
    lineage = trained and trained.lineage
    return {"seed": lineage.seed, "train": lineage.settings.model_dump(mode="json")} if lineage else {}


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redacted(value) if isinstance(value, str) else value


def _collect(past: PastCycle) -> Contents:
    path = past.cycle.files.answers
    askings = Counter(answer.asking for answer in past.lines("collect", path, Interaction))
    return Contents({f"answers/{name}": count for name, count in askings.items()}, datasets=(path,))


def _answer_rows(items: Iterable[CheckedInteraction]) -> list[Row]:
    return [
        {name: getattr(item.interaction, name) for name in ("id", "model", "prompt", "response")}
        | item.verdict.model_dump()
        | {"origin": item.interaction.origin}
        for item in islice(items, _MOST_ROWS)
    ]


def _check(past: PastCycle) -> Contents:
    path, counts = past.cycle.files.verdicts, verdict_counts(past)
    wrong = (item for item in past.verdicts() if item.verdict.status == "contradiction")
    return Contents(
        {f"verdicts/{status}": count for status, count in counts["status"].items()}
        | {f"contradictions/{kind}": count for kind, count in counts["kind"].items()},
        tables={"contradictions": _answer_rows(wrong)},
        datasets=(path,),
    )


def _pairs(past: PastCycle) -> Contents:
    if not (report := past.audit):
        return Contents()
    files = past.cycle.files
    groups = {"dropped": report.dropped_by_reason, "source": report.by_source, "field": report.by_field}
    counts = {f"{group}/{name}": count for group, tally in groups.items() for name, count in tally.items()}
    columns = ("origin", "prompt", "chosen", "rejected", "source", "field", "weight")
    return Contents(
        {"pairs": report.kept, "chosen_longer_share": report.length_bias.chosen_longer_share, **counts},
        tables={
            "kept_pairs": [
                {name: getattr(pair, name) for name in columns} for pair in islice(past.pairs(), _MOST_ROWS)
            ],
            "dropped_pairs": [dropped.model_dump() for dropped in report.dropped_pairs],
        },
        datasets=(files.pairs,),
        files=(files.audit, files.pairs),
    )


def _baseline(past: PastCycle) -> Contents:
    path = past.cycle.files.baseline
    if not (results := list(past.lines("baseline", path, ItemResult))):
        return Contents()
    return Contents(
        {"items": len(results), "accuracy": fmean(result.correct for result in results)},
        tables={"items": [result.model_dump() for result in results[:_MOST_ROWS]]},
        datasets=(path,),
    )


def _train(past: PastCycle) -> Contents:
    datasets = (past.cycle.files.pairs,)
    if not (report := past.training):
        return Contents(datasets=datasets)
    steps = thinned(list(enumerate(report.steps)))
    curves = {name: {x: getattr(step, name) for x, step in steps} for name in StepFigures.model_fields}
    return Contents(
        {"pairs": report.pairs, "kept_epoch": report.kept_epoch},
        curves | {"development_loss": dict(enumerate(report.development_losses, start=1))},
        datasets=datasets,
    )


def gate_metrics(past: PastCycle) -> dict[str, float]:
    return {
        f"{row.name}/{side}": getattr(row, side).value
        for row in (past.decision.comparisons if past.decision else ())
        for side in ("blue", "green", "difference")
    }


def _side_by_side(blue: ItemResult, green: ItemResult) -> Row:
    row = {name: getattr(blue, name) for name in ("id", "field", "asking", "prompt")}
    for role, result in (("blue", blue), ("green", green)):
        row |= {
            f"{role}_{name}": getattr(result, name)
            for name in ("correct", "confidence", "response", "evidence")
        }
    return row


def _gate(past: PastCycle) -> Contents:
    if not (decision := past.decision):
        return Contents()
    files, items = past.cycle.files, list(starmap(_side_by_side, past.results()[:_MOST_ROWS]))
    reasons = (f"- {escape(reason)}" for reason in decision.reasons)
    return Contents(
        gate_metrics(past),
        tables={"items": items},
        datasets=(files.baseline, files.green_results),
        files=(files.decision,),
        note="\n".join([f"Gate: **{decision.decision}**\n", *reasons]),
    )


def _rollout(past: PastCycle) -> Contents:
    if not past.rollout:
        return Contents()
    states, path = thinned(past.rollout), past.cycle.files.traffic
    return Contents(
        {"requests": states[-1].requests, "green_requests": states[-1].green_requests},
        {
            name: {state.requests: getattr(state, name) for state in states}
            for name in ("share", "gain", "proof")
        },
        {"traffic": _answer_rows(past.lines("rollout", path, CheckedInteraction))},
        datasets=(path,),
        note=f"Rollout: {escape(redacted(states[-1].reason))}",
    )


CONTENTS: dict[str, Callable[[PastCycle], Contents]] = {
    "collect": _collect,
    "check": _check,
    "pairs": _pairs,
    "baseline": _baseline,
    "train": _train,
    "gate": _gate,
    "rollout": _rollout,
}
