"""How far GREEN learnt its own pairs. A falling loss cannot say, so both versions are asked."""

from pathlib import Path
from random import Random

import numpy as np

from ...core.decisions import Estimate
from ...core.files import write_record
from ...core.records import Interaction, ModelVersion, Pair, Record, Task, VerdictStatus
from ...inference.adapter_files import WEIGHTS
from ...promotion.statistics import Floats, clustered_mean
from ..workspace import Workspace
from .history import PastCycle

_PAIRS_ASKED = 64


class Changes(Record):
    """What became of BLUE's wrong answers, and of its right ones."""

    wrong: int
    fixed: int
    right: int
    broken: int

    @classmethod
    def of(cls, passed: list[tuple[bool, bool]]) -> "Changes":
        right = sum(blue for blue, _ in passed)
        fixed, broken = passed.count((False, True)), passed.count((True, False))
        return cls(wrong=len(passed) - right, fixed=fixed, right=right, broken=broken)


class Fit(Record):
    green: ModelVersion
    pairs: int
    answers: Changes
    """On the prompts whose answers a check could judge."""
    chosen: Estimate
    """GREEN minus BLUE, in log-probability per token."""
    rejected: Estimate


def fit_file(past: PastCycle) -> Path:
    return past.workspace.cycle_folder(past.number) / "fit.json"


def measured_fit(past: PastCycle) -> Fit | None:
    fit = past.read("train", fit_file(past), Fit)
    return fit if fit and fit.green == past.green else None


def measure_fit(past: PastCycle) -> bool:
    """Runs the model, once for each GREEN. Returns whether it did."""
    if not past.green or measured_fit(past) or not (pairs := _sample(past)):
        return False
    workspace, versions = past.workspace, (past.blue, past.green)
    if any(
        each.adapter_hash and not (workspace.adapter_folder(each) / WEIGHTS).exists() for each in versions
    ):
        return False
    # The answers come first, since a budget may refuse them.
    statuses = zip(*(_statuses(workspace, version, pairs) for version in versions), strict=True)
    before, after = (_logprobs(workspace, version, pairs) for version in versions)
    judged = [
        (blue == "passed", green == "passed") for blue, green in statuses if {blue, green} != {"unknown"}
    ]
    if not len(before):
        return False
    chosen, rejected = (_mean(change) for change in (after - before).T)
    fit = Fit(
        green=past.green, pairs=len(before), answers=Changes.of(judged), chosen=chosen, rejected=rejected
    )
    write_record(fit_file(past), fit)
    return True


def _sample(past: PastCycle) -> list[Pair]:
    kept = past.audit.kept if past.audit else 0
    places = set(Random(0).sample(range(kept), min(kept, _PAIRS_ASKED)))
    return [pair for place, pair in enumerate(past.pairs()) if place in places]


def _statuses(workspace: Workspace, version: ModelVersion, pairs: list[Pair]) -> list[VerdictStatus]:
    tasks = [Task(id=str(place), **pair.question_fields()) for place, pair in enumerate(pairs)]
    answers = map(Interaction.of, tasks, workspace.ask(version, tasks, "Asking the training prompts"))
    with workspace.checker as checker:
        return [item.verdict.status for item in checker.check_all(answers, evaluation=True)]


def _logprobs(workspace: Workspace, version: ModelVersion, pairs: list[Pair]) -> Floats:
    """[pairs, 2]: per token, of chosen and of rejected."""
    import torch

    from ...training.examples import encode_pairs
    from ...training.scorer import Scorer

    model, settings = workspace.model, workspace.settings.train
    model.use(workspace.verified_adapter(version))
    examples, _ = encode_pairs(pairs, model.chat, min(settings.max_length, model.context_length))
    scorer = Scorer(model, settings.micro_batch_tokens)
    with torch.no_grad():
        rows = [
            (chosen / len(example.chosen), rejected / len(example.rejected))
            for batch in (scorer.micro_batches(examples) if examples else [])
            for example, (chosen, rejected) in zip(batch, scorer(batch).tolist(), strict=True)
        ]
    return np.array(rows)


def _mean(changes: Floats) -> Estimate:
    # Intervals are cut off at 1, which suits shares. Log-probabilities have no such limit.
    scale = 100 * max(float(np.abs(changes).max()), 1.0)
    small = clustered_mean(changes / scale, np.arange(len(changes))).estimate()
    bounds = {"low": small.interval.low * scale, "high": small.interval.high * scale}
    return Estimate(value=small.value * scale, interval=small.interval.model_copy(update=bounds))
