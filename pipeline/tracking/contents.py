"""What each phase shows in MLflow, read from its verified files."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from ...core.files import read_record, read_records
from ...core.records import CheckedInteraction, Interaction, ItemResult, as_messages
from ...data.pairs.report import AuditReport
from ..phases.gate import gate_decision
from ..phases.phase import Cycle
from ..phases.rollout import rollout_states
from ..phases.train import training_report

Row = dict[str, Any]
_MOST_ROWS = 5000


@dataclass(frozen=True)
class Contents:
    metrics: dict[str, float] = field(default_factory=dict[str, float])
    curves: dict[str, dict[int, float]] = field(default_factory=dict[str, dict[int, float]])
    tables: dict[str, list[Row]] = field(default_factory=dict[str, list[Row]])
    datasets: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()
    note: str = ""


def _collect(cycle: Cycle) -> Contents:
    askings = Counter(answer.asking for answer in read_records(cycle.files.answers, Interaction))
    return Contents(
        {f"answers/{name}": count for name, count in askings.items()}, datasets=(cycle.files.answers,)
    )


def _answer_rows(items: Iterable[CheckedInteraction]) -> list[Row]:
    return [
        {
            "id": item.interaction.id,
            "model": item.interaction.model,
            "prompt": as_messages(item.interaction.prompt)[-1].get("content"),
            "response": item.interaction.response,
            **item.verdict.model_dump(),
        }
        for item in islice(items, _MOST_ROWS)
    ]


def _check(cycle: Cycle) -> Contents:
    path = cycle.files.verdicts
    counts = Counter(item.verdict.status for item in read_records(path, CheckedInteraction))
    failed = (
        item for item in read_records(path, CheckedInteraction) if item.verdict.status == "contradiction"
    )
    return Contents(
        {f"verdicts/{status}": count for status, count in counts.items()},
        tables={"contradictions": _answer_rows(failed)},
        datasets=(path,),
    )


def _pairs(cycle: Cycle) -> Contents:
    report = read_record(cycle.files.audit, AuditReport)
    groups = {"dropped": report.dropped_by_reason, "source": report.by_source, "field": report.by_field}
    counts = {f"{group}/{name}": count for group, tally in groups.items() for name, count in tally.items()}
    return Contents(
        {"pairs": report.kept, "chosen_longer_share": report.length_bias.chosen_longer_share, **counts},
        tables={"dropped_pairs": [dropped.model_dump() for dropped in report.dropped_pairs]},
        datasets=(cycle.files.pairs,),
        files=(cycle.files.audit, cycle.files.pairs),
    )


def _baseline(cycle: Cycle) -> Contents:
    results = list(read_records(cycle.files.baseline, ItemResult))
    return Contents(
        {"items": len(results), "accuracy": fmean(result.correct for result in results)},
        tables={"items": [result.model_dump() for result in results[:_MOST_ROWS]]},
        datasets=(cycle.files.baseline,),
    )


def _train(cycle: Cycle) -> Contents:
    report = training_report(cycle)
    steps = [figures.model_dump() for figures in report.steps]
    curves = {name: {number: step[name] for number, step in enumerate(steps)} for name in steps[0]}
    return Contents(
        {"pairs": report.pairs, "kept_epoch": report.kept_epoch},
        curves | {"development_loss": dict(enumerate(report.development_losses, start=1))},
        datasets=(cycle.files.pairs,),
    )


def _gate(cycle: Cycle) -> Contents:
    decision, files = gate_decision(cycle), cycle.files
    sides = zip(
        read_records(files.baseline, ItemResult), read_records(files.green_results, ItemResult), strict=True
    )
    differing = {"response", "correct", "confidence", "evidence"}
    items = [
        blue.model_dump(include={"id", "field", "asking", "prompt"})
        | {
            f"{role}_{key}": value
            for role, one in (("blue", blue), ("green", green))
            for key, value in one
            if key in differing
        }
        for blue, green in islice(sides, _MOST_ROWS)
    ]
    return Contents(
        {
            f"{row.name}/{side}": getattr(row, side).value
            for row in decision.comparisons
            for side in ("blue", "green", "difference")
        },
        tables={"items": items},
        datasets=(files.baseline, files.green_results),
        files=(files.decision,),
        note="\n".join([f"Gate: **{decision.decision}**\n", *(f"- {reason}" for reason in decision.reasons)]),
    )


def _rollout(cycle: Cycle) -> Contents:
    states = rollout_states(cycle)
    return Contents(
        {"requests": states[-1].requests, "green_requests": states[-1].green_requests},
        {
            name: {state.requests: getattr(state, name) for state in states}
            for name in ("share", "gain", "proof")
        },
        {"traffic": _answer_rows(read_records(cycle.files.traffic, CheckedInteraction))},
        datasets=(cycle.files.traffic,),
        note=f"Rollout: {states[-1].reason}",
    )


CONTENTS: dict[str, Callable[[Cycle], Contents]] = {
    "collect": _collect,
    "check": _check,
    "pairs": _pairs,
    "baseline": _baseline,
    "train": _train,
    "gate": _gate,
    "rollout": _rollout,
}
