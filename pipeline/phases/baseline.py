"""BLUE's results on the evaluation items are measured once, and frozen."""

from pathlib import Path

from ...core.errors import InputError
from ...core.records import ItemResult
from ...promotion.baseline import BaselineKey, freeze_baseline, load_baseline
from ..answering import accuracy_summary
from ..judging import baseline_key, kept_baseline
from .phase import Cycle, Phase, require


def _key(cycle: Cycle) -> BaselineKey:
    return baseline_key(cycle.workspace, cycle.blue)


def frozen_results(cycle: Cycle) -> list[ItemResult] | None:
    """A cycle has one baseline: GREEN cannot be tried against others until one suits it."""
    try:
        return load_baseline(cycle.files.baseline, _key(cycle))
    except InputError as error:
        raise InputError(f"{error} Undo the change, or run `verdigris cycle`.") from error


def _run(cycle: Cycle) -> list[Path]:
    freeze_baseline(cycle.files.baseline, _key(cycle), kept_baseline(cycle.workspace, cycle.blue))
    return [cycle.files.baseline]


def verify_results(cycle: Cycle, results: list[ItemResult], path: Path) -> str:
    expected = [task.id for task in cycle.workspace.suites.tasks("evaluation")]
    require([result.id for result in results] == expected, path, "the results are not those of the suite")
    return accuracy_summary(results)


def _verify(cycle: Cycle) -> str:
    return f"BLUE has {verify_results(cycle, frozen_results(cycle) or [], cycle.files.baseline)}"


BASELINE = Phase("baseline", (), _key, _run, _verify)
