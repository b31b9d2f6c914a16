"""Exporting an adapter. Merging and quantizing round the weights, so the result must pass the gate again."""

import json
import shutil
from functools import partial
from itertools import chain
from pathlib import Path

from ..core.decisions import GateDecision
from ..core.errors import InputError
from ..core.files import read_record, staged
from ..core.prompts import weights_of, with_prompt
from ..core.records import ItemResult, ModelVersion, Reply, Task, as_messages
from ..inference.adapter_files import CONFIG, MANIFEST, WEIGHTS, Lineage, adapter_hash, read_lineage
from ..inference.checkpoint import find_checkpoint
from ..promotion.gate import decide
from ..serving.agent.prompt import prompted
from .answering import Asker, ask_local, evaluate
from .judging import gate_candidate, kept_baseline
from .model_card import ExportFormat, model_card
from .phases.phase import CycleFiles
from .workspace import Workspace

_PROMPT_FILE = "system_prompt.txt"


class ExportRefusedError(Exception):
    def __init__(self, decision: GateDecision, against: str) -> None:
        self.decision, self.against = decision, against


def export(workspace: Workspace, kind: ExportFormat, out: Path, adapter: Path | None) -> GateDecision | None:
    """Export `adapter`, or else BLUE. Nothing is written if the gate does not promote a merged model."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: already holds something, which would be lost. Choose a new folder.")
    if adapter is None:
        serving = workspace.store.serving() if workspace.exists else None
        if not (serving and serving.version.adapter_hash):
            raise InputError(
                f"nothing to export: no adapter is promoted in {workspace.root}. Name one with --adapter."
            )
        workspace.verified_adapter(serving.version)
        adapter = workspace.adapter_folder(serving.version)
    content, lineage = adapter_hash(adapter), read_lineage(adapter)
    if lineage is None:
        raise InputError(
            f"{adapter}: no {MANIFEST}, so its base is not known. Export what Verdigris trained."
        )
    version = ModelVersion(base_hash=lineage.base_hash, adapter_hash=content)
    version = _as_last_judged(workspace, version)
    with staged(out) as draft:
        if kind == "adapter":
            decision = _recorded_decision(workspace, version)
            draft.mkdir()
            for name in (WEIGHTS, CONFIG, MANIFEST):
                shutil.copyfile(adapter / name, draft / name)
        else:
            decision = _merge_and_judge(workspace, kind, adapter, lineage, version, draft)
            for file in draft.glob("*.safetensors"):  # Saved for the owner alone, and servers run as others.
                shutil.copymode(draft / "config.json", file)
        rank = json.loads((adapter / CONFIG).read_bytes())["r"]
        card = model_card(
            kind, f"{version.name}{'' if kind == 'adapter' else f'-{kind}'}", content, rank, lineage, decision
        )
        if version.prompt_version:
            (draft / _PROMPT_FILE).write_text(version.prompt_version, encoding="utf-8")
            card += f"\nIt was judged with the text of `{_PROMPT_FILE}` at the end of the system message.\n"
        (draft / "README.md").write_text(card, encoding="utf-8")
    return decision


def _as_last_judged(workspace: Workspace, weights: ModelVersion) -> ModelVersion:
    """With the prompt that these weights serve under, or else the one that they were trained under."""
    if not workspace.exists:
        return weights
    served = [each.version for each in reversed(workspace.store.standing())]
    files = (
        CycleFiles(workspace.cycle_folder(each.number)).green_version for each in workspace.store.cycles()
    )
    trained = (read_record(file, ModelVersion) for file in files if file.exists())
    return next((each for each in chain(served, trained) if weights_of(each) == weights), weights)


def _recorded_decision(workspace: Workspace, version: ModelVersion) -> GateDecision | None:
    for cycle in reversed(workspace.store.cycles() if workspace.exists else []):
        files = CycleFiles(workspace.cycle_folder(cycle.number))
        judged = "gate" in workspace.store.phases(cycle.number) and files.decision.exists()
        if judged and read_record(files.green_version, ModelVersion) == version:
            return read_record(files.decision, GateDecision)
    return None


def _merge_and_judge(
    workspace: Workspace,
    kind: ExportFormat,
    adapter: Path,
    lineage: Lineage,
    version: ModelVersion,
    out: Path,
) -> GateDecision:
    settings, suites = workspace.settings, workspace.suites
    suites.require_evaluation()
    if workspace.checkpoint.hash != lineage.base_hash:
        raise InputError(f"{adapter}: trained on {lineage.base}. Set model.base to that model.")
    from ..inference.dequantize import forget_plain_weights
    from ..inference.model import LocalModel
    from ..inference.quantize import general_text
    from ..training.export import write_awq, write_merged

    def judge(ask: Asker) -> list[ItemResult]:
        return evaluate(
            lambda tasks: ask([prompted(task, version) for task in tasks]), suites, workspace.checker
        )

    with workspace.exclusive():
        blue = ModelVersion(base_hash=lineage.base_hash, adapter_hash=lineage.reference_adapter_hash)
        baseline = kept_baseline(workspace, with_prompt(blue, version.prompt_version))
        unmerged = judge(partial(_ask_adapter, workspace, adapter))
        workspace.release_model()
        if kind == "awq":
            asked = (
                str(message["content"])
                for task in suites.tasks("training")
                for message in as_messages(task.prompt)[-1:]
            )
            write_awq(workspace.checkpoint, adapter, out, [*general_text(), *asked])
        else:
            write_merged(workspace.checkpoint, adapter, out)
        exported = find_checkpoint(str(out))
        try:
            model = LocalModel(exported, settings.model)
            results = judge(lambda tasks: ask_local(model, settings, tasks, "Evaluating the export"))
        finally:
            forget_plain_weights(exported)
        decision = gate_candidate(workspace, ModelVersion(base_hash=exported.hash), baseline, results)
    if decision.decision != "promote":
        raise ExportRefusedError(decision, "the version that the adapter was trained from")
    require_gain_kept(decide(unmerged, results, settings.gate, settings.fields))
    return decision


def _ask_adapter(workspace: Workspace, adapter: Path, tasks: list[Task]) -> list[Reply]:
    workspace.model.use(adapter)
    return ask_local(workspace.model, workspace.settings, tasks, "Evaluating the adapter")


def require_gain_kept(against_adapter: GateDecision) -> None:
    """Rounding can erase most of a gain and leave enough of it to pass the gate."""
    utility = next(criterion for criterion in against_adapter.criteria if criterion.name == "utility gain")
    if utility.interval.high < 0 and utility.figure < -utility.threshold:
        raise ExportRefusedError(against_adapter, "the adapter itself")
