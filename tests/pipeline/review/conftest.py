"""Workspaces whose answers are written here, and whose decisions come from the real gate and rollout."""

import shutil
from collections import Counter
from random import Random

import pytest

from verdigris.core.decisions import Observation
from verdigris.core.files import write_record, write_records, write_text
from verdigris.core.hashing import digest, path_digest
from verdigris.core.records import CheckedInteraction, Interaction, ItemResult, ModelVersion, Pair, Verdict
from verdigris.core.settings.loading import load_settings
from verdigris.core.store import PhaseRecord
from verdigris.data.pairs.pair_file import write_pairs
from verdigris.data.pairs.report import AuditReport, DroppedPair, LengthBias
from verdigris.inference.adapter_files import MANIFEST, REPORT, Lineage
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.tracking.location import prepare_backend, silence_mlflow, tracking_uri
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.promotion.gate import decide
from verdigris.training.report import StepFigures, TrainingReport


def workspace_at(folder, *overrides):
    return Workspace(load_settings(None, [f"workspace={folder}", *overrides]))


def results(right, text, side):
    """120 items. Those whose number is in `right` are right, and every third is under attack."""
    return [
        ItemResult(
            id=f"item {n}",
            field="law" if n % 2 else "mathematics",
            correct=n in right,
            confidence=len(right) / 120,
            contradiction=n not in right,
            contradiction_kind=None if n in right else "reference",
            adversarial=n % 3 == 0,
            asking="false_claim" if n % 3 == 0 else "neutral",
            prompt=f"{text} question {n}",
            response=f"{text} {side} says {n}",
        )
        for n in range(120)
    ]


def mark(cycle, phase, *paths):
    root = cycle.workspace.root
    outputs = {path.relative_to(root).as_posix(): path_digest(path) for path in paths}
    cycle.workspace.store.mark_done(cycle.number, phase, PhaseRecord(inputs="", outputs=outputs, seconds=1))


def gather(workspace, text):
    serving = workspace.store.serving()
    blue = serving.version if serving else ModelVersion(base_hash="base")
    cycle = Cycle(workspace, workspace.store.begin_cycle("tiny", blue).number, blue)
    files = cycle.files
    wrong = Verdict(status="contradiction", kind="arithmetic", evidence=f"{text} is wrong")
    asked = [Interaction(id=str(n), prompt=f"{text} logged {n}", response=text) for n in range(3)]
    write_records(files.verdicts, (CheckedInteraction(interaction=each, verdict=wrong) for each in asked))
    origin = "chosen: logs/march.jsonl, line 81{}; rejected: gateway call-1"
    pairs = [
        Pair(prompt=f"{text} {n}", chosen="yes", rejected=text, origin=origin.format(n)) for n in range(3)
    ]
    write_pairs(files.pairs, pairs, plain=True, with_tools=False)
    empty = {"redactions": {}, "verdicts": {}, "unjudged": 0, "unmatched": 0, "unused_corrections": 0}
    audit = AuditReport(
        kept=3,
        dropped_by_reason={"identical": 1},
        by_source=Counter(pair.source for pair in pairs),
        by_field={"general": 3},
        weight_by_field={"general": 3},
        length_bias=LengthBias(),
        dropped_pairs=(DroppedPair(origin="a log", reason="identical", detail=text),),
        **empty,
    )
    write_record(files.audit, audit)
    mark(cycle, "check", files.verdicts)
    mark(cycle, "pairs", files.pairs, files.audit)
    return cycle


def judge(cycle, right, text, cold=False):
    workspace, files = cycle.workspace, cycle.files
    workspace.store.reopen(cycle.number, ["baseline", "train", "gate"])
    green = ModelVersion(base_hash="base", adapter_hash=digest(cycle.number, list(right)))
    folder = workspace.adapter_folder(green)
    write_text(folder / "adapter_model.safetensors", "weights")
    started = {
        "reference_adapter_hash": None if cold else cycle.blue.adapter_hash,
        "settings": workspace.settings.train,
    }
    write_record(
        folder / MANIFEST,
        Lineage(base="tiny", base_hash="base", pairs_digest="d", pairs=3, seed=0, **started),
    )
    steps = [StepFigures(loss=1, dpo=0.6, nll=nll, margin=0, learning_rate=0.1) for nll in (0.2, 0.3, 0.9)]
    unused = {"development_pairs": 0, "dropped": {}, "development_losses": ()}
    write_record(folder / REPORT, TrainingReport(pairs=3, steps=steps, kept_epoch=1, **unused))
    write_record(files.green_version, green)
    before, after = results(range(60), text, "BLUE"), results(right, text, "GREEN")
    write_records(files.baseline, before)
    write_records(files.green_results, after)
    write_record(files.decision, decision := decide(before, after, workspace.settings.gate))
    mark(cycle, "baseline", files.baseline)
    mark(cycle, "train", files.green_version, folder)
    mark(cycle, "gate", files.green_results, files.decision)
    if decision.decision != "promote":
        workspace.store.conclude(
            cycle.number, "rejected" if decision.decision == "reject" else "inconclusive"
        )
    return decision.decision


def roll_out(cycle):
    settings, random = cycle.workspace.settings, Random(0)
    states = [rollout.start(settings.rollout, 0)]
    while not (state := states[-1]).decided:
        sides = ["green" if random.random() < state.share else "blue" for _ in range(48)]
        seen = [
            Observation(side=side, green_probability=state.share, utility=side == "green") for side in sides
        ]
        states.append(rollout.step(state, seen, settings.rollout, settings.fields["general"], len(states)))
    write_records(cycle.files.rollout, states)
    mark(cycle, "rollout", cycle.files.rollout)
    cycle.workspace.store.promote(cycle.number, cycle.blue, cycle.green, state.reason)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    silence_mlflow()
    prepare_backend(workspace_at(folder := tmp_path_factory.mktemp("mlflow")))
    return folder / "mlflow.db"


class Studio:
    """A workspace, and ways to move it along."""

    gather, judge, roll_out = map(staticmethod, (gather, judge, roll_out))

    def __init__(self, root):
        self.root, self.workspace = root, workspace_at(root)

    def tracked_at(self, uri, *overrides):
        return workspace_at(self.root, f"tracking.uri={uri}", *overrides)

    def specialise(self, field):
        self.workspace = Workspace(self.workspace.settings, field)

    def cycle(self, right=range(110), text="plain", cold=False):
        """By default GREEN is far better, and is promoted."""
        cycle = gather(self.workspace, text)
        if judge(cycle, right, text, cold) == "promote":
            roll_out(cycle)
        return cycle


@pytest.fixture
def studio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studio(tmp_path / "work")


@pytest.fixture
def client(studio, empty_database):
    from mlflow import MlflowClient

    studio.root.mkdir(exist_ok=True)
    shutil.copy(empty_database, studio.root)
    return MlflowClient(*[tracking_uri(studio.workspace)] * 2)
