"""GREEN answers the baseline's items, and the gate compares the two."""

from pathlib import Path

from ...core.decisions import GateDecision
from ...core.files import read_record, read_records, write_record, write_records
from ...core.records import ItemResult
from ..judging import evaluate_version, gate_candidate
from .baseline import frozen_results, verify_results
from .phase import Cycle, Phase


def _inputs(cycle: Cycle) -> object:
    return cycle.workspace.settings.gate, cycle.workspace.settings.fields


def _run(cycle: Cycle) -> list[Path]:
    workspace, files = cycle.workspace, cycle.files
    blue, green = frozen_results(cycle) or [], evaluate_version(workspace, cycle.green, "GREEN", cycle.judged)
    write_records(files.green_results, green)
    write_record(files.decision, gate_candidate(workspace, cycle.green, blue, green))
    return [files.green_results, files.decision]


def gate_decision(cycle: Cycle) -> GateDecision:
    return read_record(cycle.files.decision, GateDecision)


def _verify(cycle: Cycle) -> str:
    path = cycle.files.green_results
    summary = verify_results(cycle, list(read_records(path, ItemResult)), path)
    return f"GREEN has {summary}; {gate_decision(cycle).decision}"


GATE = Phase("gate", ("baseline", "train"), _inputs, _run, _verify)
