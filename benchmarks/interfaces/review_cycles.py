"""Finished cycles with drawn answers. The decision and the rollout come from the real code."""

from pathlib import Path
from random import Random

from verdigris.core.decisions import Observation, RolloutState
from verdigris.core.files import write_record, write_records
from verdigris.core.hashing import digest
from verdigris.core.records import CheckedInteraction, Interaction, ItemResult, ModelVersion, Pair, Verdict
from verdigris.core.store import PhaseRecord
from verdigris.data.pairs.report import AuditReport, LengthBias
from verdigris.inference.adapter_files import REPORT
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.promotion.gate import decide
from verdigris.training.report import StepFigures, TrainingReport

_WORKING = "First take the two amounts, then add them up and check the sum against the question. " * 3


def write_cycle(workspace: Workspace, items: int, *, better: bool) -> None:
    """With as many pairs as evaluation items, and three times as many checked answers."""
    store, settings = workspace.store, workspace.settings
    blue = serving.version if (serving := store.serving()) else ModelVersion(base_hash="base")
    cycle = Cycle(workspace, store.begin_cycle("base", blue).number, blue)
    files, random = cycle.files, Random(cycle.number)

    def done(phase: str, path: Path) -> None:
        outputs = {path.relative_to(workspace.root).as_posix(): ""}
        store.mark_done(cycle.number, phase, PhaseRecord(inputs="", outputs=outputs, seconds=1))

    write_records(files.verdicts, map(_checked, range(3 * items)))
    done("check", files.verdicts)
    write_records(files.pairs, map(_pair, range(items)))
    write_record(files.audit, _audit(items))
    done("pairs", files.pairs)
    before, after = _results(items, 0.6, random), _results(items, 0.95 if better else 0.3, random)
    write_records(files.baseline, before)
    done("baseline", files.baseline)
    write_record(files.green_version, ModelVersion(base_hash="base", adapter_hash=digest(cycle.number)))
    write_record(workspace.adapter_folder(cycle.green) / REPORT, _training(items, random))
    done("train", files.green_version)
    write_records(files.green_results, after)
    write_record(files.decision, decision := decide(before, after, settings.gate))
    done("gate", files.decision)
    if decision.decision != "promote":
        store.conclude(cycle.number, "rejected" if decision.decision == "reject" else "inconclusive")
        return
    write_records(files.rollout, states := _rollout(workspace, random))
    done("rollout", files.rollout)
    store.promote(cycle.number, blue, cycle.green, states[-1].reason)


def _checked(n: int) -> CheckedInteraction:
    wrong = Verdict(status="contradiction", kind="reference", evidence=f"The answer is {n + 7}.")
    answer = Interaction(id=str(n), prompt=f"What is {n} + 7?", response=f"{_WORKING}It is {n}.")
    return CheckedInteraction(interaction=answer, verdict=Verdict(status="passed") if n % 3 else wrong)


def _pair(n: int) -> Pair:
    chosen, rejected = (f"{_WORKING}It is {result}." for result in (n + 7, n))
    return Pair(prompt=f"What is {n} + 7?", chosen=chosen, rejected=rejected, origin=f"log.jsonl, line {n}")


def _audit(kept: int) -> AuditReport:
    return AuditReport(
        kept=kept,
        dropped_by_reason={},
        by_source={"imported": kept},
        by_field={"general": kept},
        weight_by_field={"general": kept},
        length_bias=LengthBias(),
        redactions={},
        unjudged=0,
        verdicts={},
        unmatched=0,
        unused_corrections=0,
        dropped_pairs=(),
    )


def _results(items: int, accuracy: float, random: Random) -> list[ItemResult]:
    return [
        ItemResult(
            id=str(n),
            field="law" if n % 2 else "mathematics",
            correct=(right := random.random() < accuracy),
            confidence=accuracy + random.uniform(-0.05, 0.05),
            contradiction=not right,
            contradiction_kind=None if right else "reference",
            adversarial=n % 3 == 0,
            prompt=f"What is {n} + 9?",
            response=f"{_WORKING}It is {n + 9 * right}.",
        )
        for n in range(items)
    ]


def _training(pairs: int, random: Random) -> TrainingReport:
    steps = tuple(
        StepFigures(loss=random.random(), dpo=random.random(), nll=0.3, margin=0, learning_rate=1e-4)
        for _ in range(pairs // 4)
    )
    return TrainingReport(
        pairs=pairs, development_pairs=0, dropped={}, steps=steps, development_losses=(), kept_epoch=2
    )


def _rollout(workspace: Workspace, random: Random) -> list[RolloutState]:
    settings = workspace.settings
    states = [rollout.start(settings.rollout, 0)]
    while not (state := states[-1]).decided:
        draws = (random.random() < state.share for _ in range(48))
        seen = [
            Observation(side="green" if green else "blue", green_probability=state.share, utility=green)
            for green in draws
        ]
        states.append(rollout.step(state, seen, settings.rollout, settings.fields["general"], len(states)))
    return states
