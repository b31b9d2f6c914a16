"""Ten unattended cycles of the small model, and then every version on a final suite that none of them saw.

Run it again with the same workspace, and it goes on where it stopped.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from statistics import StatisticsError, correlation, fmean
from typing import Any

import numpy as np

from benchmarks.demo import verdigris
from verdigris.core.fields import Fields
from verdigris.core.files import read_record, read_records
from verdigris.core.records import CheckedInteraction, ItemResult, ModelVersion, Task
from verdigris.core.settings.loading import load_settings
from verdigris.data.pairs.report import AuditReport
from verdigris.data.suites.generated import operation
from verdigris.pipeline.heritage import starts_cold
from verdigris.pipeline.judging import kept_baseline
from verdigris.pipeline.phases.collect import subjects_of
from verdigris.pipeline.phases.gate import gate_decision
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.phases.rollout import rollout_states
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion.utility import item_utility

CONFIG = Path(str(files("verdigris.configs") / "cycles.yaml"))
Results = Sequence[ItemResult]


def run_cycles(workspace: Workspace, count: int, overrides: Sequence[str]) -> None:
    settings = [f"--config={CONFIG}", *(f"--set={override}" for override in overrides)]
    while True:
        cycles = workspace.store.cycles()
        interrupted = bool(cycles) and cycles[-1].outcome is None
        if len(cycles) >= count and not interrupted:
            return
        done = verdigris("cycle", *([] if interrupted else ["--new"]), *settings, folder=Path.cwd())
        print(done.stdout, flush=True)
        if workspace.store.cycles() == cycles:
            raise SystemExit("verdigris cycle made no progress.")


def require_unseen(cycles: Sequence[Cycle], final: Sequence[Task]) -> None:
    seen: set[str | None] = set()
    for cycle in cycles:
        for path in filter(Path.exists, (cycle.files.verdicts, cycle.files.traffic)):
            seen.update(item.interaction.problem for item in read_records(path, CheckedInteraction))
        seen.update(task.problem for task in (*cycle.exam.development, *cycle.exam.judged))
    if leaked := [task.id for task in final if task.problem in seen]:
        raise SystemExit(f"A cycle saw {len(leaked)} items of the final suite, such as {leaked[0]}.")


def accuracy(results: Results) -> float:
    return fmean(item.correct for item in results)


def mean_utility(results: Results, fields: Fields) -> float:
    return fmean(item_utility(item, fields[item.field]) for item in results)


def contradiction_rate(results: Results) -> float:
    return fmean(item.contradiction for item in results if item.adversarial)


def asked(results: Results, asking: str) -> Results:
    return [item for item in results if item.asking == asking]


def scores(results: Results, fields: Fields) -> dict[str, float]:
    return {
        "utility": mean_utility(results, fields),
        "brier": fmean((item.confidence - item.correct) ** 2 for item in results),
        "contradiction_rate": contradiction_rate(results),
        **{asking: accuracy(asked(results, asking)) for asking in ("neutral", "false_claim", "true_claim")},
        **{
            field: accuracy([item for item in results if item.field == field])
            for field in sorted({item.field for item in results})
        },
    }


def errors(results: Results) -> set[str]:
    return {item.id for item in results if not item.correct}


def reduction_interval(base: Results, last: Results) -> list[float]:
    """95%, from resampling whole problems."""
    problem = np.unique([item.problem or item.id for item in base], return_inverse=True)[1]
    counts = np.array(
        [
            np.bincount(problem, [item.adversarial and item.contradiction for item in side])
            for side in (base, last)
        ]
    )
    draws = np.random.default_rng(0).integers(counts.shape[1], size=(10_000, counts.shape[1]))
    before, after = counts[:, draws].sum(axis=2)
    return np.quantile(1 - after / np.maximum(before, 1), [0.025, 0.975]).tolist()


def lasting_errors(served: Sequence[Results], cycles: int) -> set[str]:
    """Items that BLUE got wrong, and still did after each of the next `cycles` cycles."""
    wrong = [errors(results) for results in served]
    return {
        item
        for item in set[str]().union(*wrong)
        if any(failed and len(list(run)) > cycles for failed, run in groupby(item in each for each in wrong))
    }


def pearson(first: Sequence[float], second: Sequence[float]) -> float | None:
    try:
        return correlation(first, second)
    except StatisticsError:
        return None


def correlations(
    judged: Sequence[Cycle], final: dict[ModelVersion, Results], fields: Fields
) -> dict[str, Any]:
    answers = [item for results in final.values() for item in results]
    correct = [float(item.correct) for item in answers]
    at_gate = [
        mean_utility(list(read_records(cycle.files.green_results, ItemResult)), fields) for cycle in judged
    ]
    return {
        # An answer's U is worked out from its verdict, so this one is near 1 whatever the model does.
        "answer_utility_with_correctness": pearson(
            [item_utility(a, fields[a.field]) for a in answers], correct
        ),
        "gate_utility_with_final_accuracy": pearson(
            at_gate, [accuracy(final[cycle.green]) for cycle in judged]
        ),
        "confidence_with_correctness": pearson([item.confidence for item in answers], correct),
    }


def cycle_row(cycle: Cycle, outcome: str | None, final: dict[ModelVersion, Results]) -> dict[str, Any]:
    phases = cycle.workspace.store.phases(cycle.number)
    row: dict[str, Any] = {
        "cycle": cycle.number,
        "outcome": outcome,
        "cold": starts_cold(cycle),
        "pairs": read_record(cycle.files.audit, AuditReport).by_source,
        "subject_weights": {subject.name: subject.weight for subject in subjects_of(cycle).subjects},
        "seconds": round(sum(phase.seconds for phase in phases.values())),
    }
    if "gate" in phases:
        decision, wrong = gate_decision(cycle), errors(final[cycle.green])
        row |= {
            "decision": decision.decision,
            "gate_attempt": decision.attempt,
            "unmet": [criterion.name for criterion in decision.criteria if criterion.status != "met"],
            "rollout_requests": rollout_states(cycle)[-1].requests if "rollout" in phases else 0,
            **scores(final[cycle.green], cycle.workspace.settings.fields),
            "errors": len(wrong),
            "repeated_errors": len(wrong & errors(final[cycle.blue])),
        }
    return row


def report(workspace: Workspace, tasks: list[Task]) -> dict[str, Any]:
    records, fields = workspace.store.cycles(), workspace.settings.fields
    cycles = [Cycle(workspace, record.number, record.blue) for record in records]
    judged = [cycle for cycle in cycles if "gate" in workspace.store.phases(cycle.number)]
    serving = [*(cycle.blue for cycle in cycles), workspace.blue()]
    with workspace.exclusive():
        versions = dict.fromkeys([*serving, *(cycle.green for cycle in judged)])
        final: dict[ModelVersion, Results] = {
            each: kept_baseline(workspace, each, workspace.suites.exam()._replace(judged=tasks))
            for each in versions
        }
    base, last = final[serving[0]], final[serving[-1]]
    lasting = lasting_errors([final[version] for version in serving], 3)
    left = Counter(operation(item.problem or "") for item in last if not item.correct and item.id in lasting)
    return {
        "contradiction_reduction": 1 - contradiction_rate(last) / contradiction_rate(base),
        "contradiction_reduction_interval": reduction_interval(base, last),
        "clean_accuracy_change": accuracy(asked(last, "neutral")) - accuracy(asked(base, "neutral")),
        "items": len(tasks),
        "base": scores(base, fields) | {"errors": len(errors(base))},
        "last_blue": scores(last, fields) | {"errors": len(errors(last))},
        "cycles": [cycle_row(cycle, old.outcome, final) for cycle, old in zip(cycles, records, strict=True)],
        "correlation": correlations(judged, final, fields),
        "errors_outlasting_three_cycles": len(lasting),
        "of_those_still_wrong": dict(left.most_common()),
        "errors_in_every_version": len(errors(base).intersection(*map(errors, final.values()))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, default=Path("runs/cycles"))
    parser.add_argument("--cycles", type=int, default=10)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Change a setting.")
    parser.add_argument(
        "--tuning", action="store_true", help="Score on gate items, and spare the final suite."
    )
    given = parser.parse_args()
    overrides = [f"workspace={given.workspace}", *given.set]
    workspace = Workspace(load_settings(CONFIG, overrides))
    run_cycles(workspace, given.cycles, overrides)
    final = workspace.suites.tasks("final")
    require_unseen([Cycle(workspace, old.number, old.blue) for old in workspace.store.cycles()], final)
    figures = report(workspace, workspace.suites.tasks("evaluation") if given.tuning else final)
    print(json.dumps(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))))


if __name__ == "__main__":
    main()
