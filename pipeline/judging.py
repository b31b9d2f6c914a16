"""A workspace's evaluations, its frozen baselines and the gate's error budget."""

from ..core.decisions import GateDecision
from ..core.hashing import digest
from ..core.records import ItemResult, ModelVersion
from ..promotion.baseline import BaselineKey, freeze_baseline, load_baseline
from ..promotion.gate import decide
from .answering import evaluate
from .workspace import Workspace


def evaluate_version(workspace: Workspace, version: ModelVersion, role: str) -> list[ItemResult]:
    return evaluate(
        lambda tasks: workspace.ask(version, tasks, f"Evaluating {role}"), workspace.suites, workspace.checker
    )


def baseline_key(workspace: Workspace, blue: ModelVersion) -> BaselineKey:
    return BaselineKey(
        model=blue.name,
        suite=digest(workspace.suites.tasks("development"), workspace.suites.tasks("evaluation"))[:16],
        checker=workspace.checker.fingerprint[:16],
        decoding=workspace.decoding,
    )


def kept_baseline(workspace: Workspace, blue: ModelVersion) -> list[ItemResult]:
    """Measured the first time that it is asked for, and never again."""
    key = baseline_key(workspace, blue)
    path = workspace.root / "baselines" / f"{digest(key)[:16]}.jsonl"
    if (results := load_baseline(path, key)) is None:
        results = evaluate_version(workspace, blue, "BLUE")
        freeze_baseline(path, key, results)
    return results


def gate_candidate(
    workspace: Workspace, candidate: ModelVersion, blue: list[ItemResult], green: list[ItemResult]
) -> GateDecision:
    settings = workspace.settings
    # The same weights on other items, or against another BLUE, are another try.
    attempt = workspace.store.gate_attempt(
        digest(candidate, blue), {item.problem or item.id for item in blue}
    )
    return decide(blue, green, settings.gate, settings.fields, attempt)
