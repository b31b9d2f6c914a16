"""BLUE's results on the evaluation items are measured once, and frozen."""

from pathlib import Path

from ...core.errors import InputError
from ...core.files import write_record
from ...core.progress import notice
from ...core.records import ItemResult
from ...promotion.baseline import BaselineKey, freeze_baseline, load_baseline
from ..answering import accuracy_summary
from ..judging import baseline_key, gate_reach, kept_baseline
from .phase import Cycle, DrawnProblems, Phase, require


def _key(cycle: Cycle) -> BaselineKey:
    return baseline_key(cycle.workspace, cycle.blue, cycle.exam)


def frozen_results(cycle: Cycle) -> list[ItemResult] | None:
    """A cycle has one baseline: GREEN cannot be tried against others until one suits it."""
    try:
        return load_baseline(cycle.files.baseline, _key(cycle))
    except InputError as error:
        raise InputError(f"{error} Undo the change, or run `verdigris cycle`.") from error


def _run(cycle: Cycle) -> list[Path]:
    workspace, settings = cycle.workspace, cycle.workspace.settings
    results = kept_baseline(workspace, cycle.blue, cycle.exam)
    problems = sorted({task.problem for tasks in cycle.exam for task in tasks if task.problem})
    write_record(
        cycle.files.exam, DrawnProblems(settings=DrawnProblems.settings_of(settings), problems=problems)
    )
    freeze_baseline(cycle.files.baseline, _key(cycle), results)
    notice(gate_reach(results, settings.gate, settings.fields))
    return [cycle.files.baseline]


def verify_results(cycle: Cycle, results: list[ItemResult], path: Path) -> str:
    expected = [task.id for task in cycle.exam.judged]
    require([result.id for result in results] == expected, path, "the results are not those of the suite")
    return accuracy_summary(results)


def _verify(cycle: Cycle) -> str:
    return f"BLUE has {verify_results(cycle, frozen_results(cycle) or [], cycle.files.baseline)}"


BASELINE = Phase("baseline", (), _key, _run, _verify)
