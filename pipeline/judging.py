"""A workspace's evaluations, its frozen baselines and the gate's error budget."""

from collections.abc import Sequence

from ..core.decisions import GateDecision
from ..core.errors import InputError
from ..core.fields import Fields, policy_for
from ..core.hashing import digest
from ..core.records import ItemResult, ModelVersion, Task
from ..core.settings.promotion import GateSettings
from ..data.suites.suites import Exam
from ..promotion.baseline import BaselineKey, freeze_baseline, load_baseline
from ..promotion.gate import decide, items_needed
from .answering import evaluate
from .workspace import Workspace


def evaluate_version(workspace: Workspace, version: ModelVersion, role: str, exam: Exam) -> list[ItemResult]:
    return evaluate(
        lambda tasks: workspace.ask(version, tasks, f"Evaluating {role}"), exam, workspace.checker
    )


def baseline_key(workspace: Workspace, blue: ModelVersion, exam: Exam) -> BaselineKey:
    return BaselineKey(
        model=blue.name,
        suite=digest(*exam)[:16],
        checker=workspace.checker.fingerprint[:16],
        decoding=workspace.decoding,
    )


def kept_baseline(workspace: Workspace, blue: ModelVersion, exam: Exam) -> list[ItemResult]:
    """Measured the first time that it is asked for, and never again."""
    key = baseline_key(workspace, blue, exam)
    path = workspace.root / "baselines" / f"{digest(key)[:16]}.jsonl"
    if (results := load_baseline(path, key)) is None:
        results = evaluate_version(workspace, blue, "BLUE", exam)
        freeze_baseline(path, key, results)
    return results


def gate_reach(
    baseline: Sequence[ItemResult] | Sequence[Task], settings: GateSettings, fields: Fields
) -> str:
    """What a suite of this size can show, for users to read before they pay for training."""
    policies = [policy_for(name, fields) for name in {item.field for item in baseline}]

    def needed(points: int) -> int | None:
        try:
            return max(items_needed(points / 100, settings, policy) for policy in policies)
        except InputError:  # Under the field's delta, which no number of items makes up for.
            return None

    items, problems = len(baseline), len({item.problem or item.id for item in baseline})
    least = next((points for points in range(1, 101) if (needed(points) or items + 1) <= items), None)
    if least and problems >= settings.min_problems:
        reach = f"{items:,} items can detect a gain of about {least} points in accuracy"
    else:
        reach = f"{problems:,} problems are too few to detect any gain"
    sizes = (
        f"{points} points need about {count:,} items"
        if (count := needed(points))
        else f"{points} points are too few to promote"
        for points in (5, 10)
    )
    return f"The gate's {reach}; {', and '.join(sizes)}. Related items and repeated tries need more."


def gate_candidate(
    workspace: Workspace, candidate: ModelVersion, blue: list[ItemResult], green: list[ItemResult]
) -> GateDecision:
    settings = workspace.settings
    # The same weights on other items, or against another BLUE, are another try.
    attempt = workspace.store.gate_attempt(
        digest(candidate, blue), {item.problem or item.id for item in blue}
    )
    return decide(blue, green, settings.gate, settings.fields, attempt)
