"""GREEN answers the baseline's items, and the gate compares the two."""

from pathlib import Path

from ...core.decisions import GateDecision
from ...core.files import read_record, read_records, write_record, write_records
from ...core.records import ItemResult
from ..calibration.gate import gate_with_labels, kept_answers, labels_for_gate, predicted_share
from ..judging import evaluate_version
from .baseline import frozen_results, verify_results
from .phase import Cycle, Phase


def _inputs(cycle: Cycle) -> object:
    return cycle.workspace.settings.gate, cycle.workspace.settings.fields, *labels_for_gate(cycle)


def _run(cycle: Cycle) -> list[Path]:
    workspace, files = cycle.workspace, cycle.files
    blue = frozen_results(cycle) or []
    green = kept_answers(cycle) or evaluate_version(workspace, cycle.green, "GREEN", cycle.exam)
    write_records(files.green_results, green)
    write_record(files.decision, gate_with_labels(cycle, blue, green))
    return [files.green_results, files.decision]


def gate_decision(cycle: Cycle) -> GateDecision:
    return read_record(cycle.files.decision, GateDecision)


def _verify(cycle: Cycle) -> str:
    path = cycle.files.green_results
    summary = verify_results(cycle, list(read_records(path, ItemResult)), path)
    return f"GREEN has {summary}{predicted_share(cycle)}; {gate_decision(cycle).decision}"


GATE = Phase("gate", ("baseline", "train"), _inputs, _run, _verify)
