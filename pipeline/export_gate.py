"""Merging and quantizing round the weights, so such an export must pass the gate again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.decisions import Criterion, GateDecision
from ..core.errors import InputError
from ..core.records import ItemResult, ModelVersion
from ..data.suites.suites import Exam
from ..inference.checkpoint import Checkpoint
from ..promotion.gate import decide
from ..serving.agent.prompt import prompted
from ..serving.calibration.labels import Labels
from .answering import ask_local, evaluate
from .calibration.coins import Sides, Toss, answers_digest, read_sides, toss_of, with_predictions
from .judging import gate_candidate, kept_baseline
from .phases.baseline import frozen_results
from .phases.gate import GATE
from .phases.phase import Cycle
from .runner import is_intact
from .workspace import Workspace

if TYPE_CHECKING:
    from ..inference.model import LocalModel


@dataclass(frozen=True)
class Evidence:
    """How BLUE and the adapter did on the items that the export will answer."""

    exam: Exam
    blue: list[ItemResult]
    adapter: list[ItemResult]
    toss: Toss | None = None
    """If labels decided some of the answers."""


def recorded_evidence(cycle: Cycle) -> Evidence | None:
    """The cycle's own, unless its files, the suites, the checks or decoding have changed since."""
    try:
        if not (is_intact(cycle, GATE) and frozen_results(cycle)):
            return None
    except InputError:
        return None
    toss = toss_of(cycle)
    is_for_these_answers = toss and toss.answers == answers_digest(cycle.files)
    return Evidence(cycle.exam, *read_sides(cycle.files), toss if is_for_these_answers else None)


def measured_evidence(
    workspace: Workspace, blue: ModelVersion, version: ModelVersion, adapter: Path
) -> Evidence:
    exam = workspace.suites.exam()
    baseline = kept_baseline(workspace, blue, exam)
    workspace.model.use(adapter)
    return Evidence(exam, baseline, _results(workspace, workspace.model, version, exam, "adapter"))


def judge_export(
    workspace: Workspace, version: ModelVersion, evidence: Evidence, exported: Checkpoint
) -> GateDecision:
    from ..inference.model import LocalModel

    settings = workspace.settings
    results = _results(workspace, LocalModel(exported, settings.model), version, evidence.exam, "export")
    of_adapter, of_export = (_with_labels(workspace, evidence, side) for side in (evidence.adapter, results))
    decision = gate_candidate(workspace, ModelVersion(base_hash=exported.hash), *of_export)
    return with_gain_kept(decision, decide(*of_adapter, settings.gate, settings.fields))


def with_gain_kept(export: GateDecision, adapter: GateDecision) -> GateDecision:
    """Rounding can erase most of a gain and leave enough of it to pass the gate.

    The loss need not be significant: the adapter is always there to be exported as it is.
    """
    if export.decision != "promote":
        return export
    kept, whole = _gain(export), _gain(adapter)
    if whole.figure - kept.figure <= kept.threshold:
        return export
    reason = (
        f"Rounding left a gain of {kept.figure:.3f}, of the adapter's {whole.figure:.3f}. "
        f"An export may lose at most {kept.threshold:.3f}."
    )
    return export.model_copy(update={"decision": "reject", "reasons": (reason,)})


def _gain(decision: GateDecision) -> Criterion:
    return next(criterion for criterion in decision.criteria if criterion.name == "utility gain")


def _results(
    workspace: Workspace, model: "LocalModel", version: ModelVersion, exam: Exam, role: str
) -> list[ItemResult]:
    settings = workspace.settings
    core, label = settings.agent.prompt.core, f"Evaluating the {role}"
    return evaluate(
        lambda tasks: ask_local(model, settings, [prompted(task, version, core) for task in tasks], label),
        exam,
        workspace.checker,
    )


def _with_labels(workspace: Workspace, evidence: Evidence, results: Sequence[ItemResult]) -> Sides:
    """A label goes by an answer's words. New words that no check decides have none, and so earn nothing."""
    sides = evidence.blue, list(results)
    if (toss := evidence.toss) is None:
        return sides
    same = {
        ours.id for ours, its in zip(results, evidence.adapter, strict=True) if ours.response == its.response
    }
    labelled = {item: answer for item, answer in toss.sides[1].items() if item in same}
    labels = Labels(workspace.store).of(toss.needed)
    return with_predictions(sides, toss.model_copy(update={"sides": (toss.sides[0], labelled)}), labels)
