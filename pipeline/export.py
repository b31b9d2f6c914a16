"""Exporting an adapter, as it is or merged into its base, with a model card."""

import json
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..core.decisions import GateDecision
from ..core.errors import InputError
from ..core.files import read_record, staged
from ..core.progress import notice
from ..core.prompts import full_prompt, weights_of
from ..core.records import ModelVersion, as_messages
from ..inference.adapter_files import (
    CONFIG,
    MANIFEST,
    WEIGHTS,
    Lineage,
    adapter_hash,
    let_servers_read,
    read_lineage,
)
from ..inference.checkpoint import find_checkpoint
from ..inference.quantize import general_text, require_awq
from .model_card import ExportFormat, model_card
from .phases.phase import Cycle
from .workspace import Workspace

_PROMPT_FILE = "system_prompt.txt"


class ExportRefusedError(Exception):
    def __init__(self, decision: GateDecision) -> None:
        self.decision = decision


def export(workspace: Workspace, kind: ExportFormat, out: Path, adapter: Path | None) -> GateDecision | None:
    """Export `adapter`, or else BLUE. Nothing is written if the gate does not promote a merged model."""
    _require_empty(out)
    adapter = adapter or _serving_adapter(workspace)
    content, lineage = adapter_hash(adapter), read_lineage(adapter)
    if lineage is None:
        raise InputError(
            f"{adapter}: no {MANIFEST}, so its base is not known. Export what Verdigris trained."
        )
    version = _as_last_judged(workspace, ModelVersion(base_hash=lineage.base_hash, adapter_hash=content))
    with staged(out) as draft:
        if kind == "adapter":
            cycle = _cycle_that_judged(workspace, version)
            decision = read_record(cycle.files.decision, GateDecision) if cycle else None
            draft.mkdir()
            for name in (WEIGHTS, CONFIG, MANIFEST):
                shutil.copyfile(adapter / name, draft / name)
        else:
            decision = _merge_and_judge(workspace, kind, adapter, lineage, version, draft)
            let_servers_read(draft / "config.json")
        card = model_card(kind, version, json.loads((adapter / CONFIG).read_bytes()), lineage, decision)
        if prompt := full_prompt(version, workspace.settings.agent.prompt.core):
            (draft / _PROMPT_FILE).write_text(prompt, encoding="utf-8")
            card += f"\nServe it with the text of `{_PROMPT_FILE}` at the end of the system message.\n"
        (draft / "README.md").write_text(card, encoding="utf-8")
        _require_empty(out)  # Again, since an hour may have passed.
    return decision


def _require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: already holds something, which would be lost. Choose a new folder.")


def _serving_adapter(workspace: Workspace) -> Path:
    serving = workspace.store.serving() if workspace.exists else None
    if not (folder := serving and workspace.verified_adapter(serving.version)):
        raise InputError(
            f"nothing to export: no adapter is promoted in {workspace.root}. Name one with --adapter."
        )
    return folder


def _cycles_with_a_green(workspace: Workspace) -> Iterator[Cycle]:
    """Latest first."""
    records = workspace.store.cycles() if workspace.exists else []
    cycles = (Cycle(workspace, each.number, each.blue) for each in reversed(records))
    return (cycle for cycle in cycles if cycle.files.green_version.exists())


def _as_last_judged(workspace: Workspace, weights: ModelVersion) -> ModelVersion:
    """With the prompt that these weights serve under, or else the one that they were trained under."""
    served = [each.version for each in reversed(workspace.store.standing())] if workspace.exists else []
    trained = (cycle.green for cycle in reversed(list(_cycles_with_a_green(workspace))))
    return next((each for each in chain(served, trained) if weights_of(each) == weights), weights)


def _cycle_that_judged(workspace: Workspace, version: ModelVersion) -> Cycle | None:
    for cycle in _cycles_with_a_green(workspace):
        if cycle.green == version and "gate" in workspace.store.phases(cycle.number):
            return cycle if cycle.files.decision.exists() else None
    return None


def _merge_and_judge(
    workspace: Workspace,
    kind: ExportFormat,
    adapter: Path,
    lineage: Lineage,
    version: ModelVersion,
    out: Path,
) -> GateDecision:
    workspace.suites.require_evaluation()
    if kind == "awq":
        require_awq()
    if workspace.checkpoint.hash != lineage.base_hash:
        raise InputError(f"{adapter}: trained on {lineage.base}. Set model.base to that model.")
    notice(f"Merging {version.name} into {workspace.checkpoint.name}, and judging the result.")
    from ..inference.dequantize import forget_plain_weights
    from ..training.export import write_awq, write_merged
    from .export_gate import judge_export, measured_evidence, recorded_evidence

    with workspace.exclusive():
        cycle = _cycle_that_judged(workspace, version)
        # A prompt's cycle compared the adapter with itself, under another prompt.
        evidence = (
            recorded_evidence(cycle) if cycle and weights_of(cycle.blue) != weights_of(version) else None
        )
        blue = version.model_copy(update={"adapter_hash": lineage.reference_adapter_hash})
        evidence = evidence or measured_evidence(workspace, blue, version, adapter)
        workspace.release_model()
        if kind == "awq":
            write_awq(workspace.checkpoint, adapter, out, _calibration_text(workspace))
        else:
            write_merged(workspace.checkpoint, adapter, out)
        exported = find_checkpoint(str(out))
        try:
            decision = judge_export(workspace, version, evidence, exported)
        finally:
            forget_plain_weights(exported)
    if decision.decision != "promote":
        raise ExportRefusedError(decision)
    return decision


def _calibration_text(workspace: Workspace) -> list[str]:
    turns = (turn for task in workspace.suites.tasks("training") for turn in as_messages(task.prompt)[-1:])
    return [*general_text(), *(str(turn["content"]) for turn in turns)]
