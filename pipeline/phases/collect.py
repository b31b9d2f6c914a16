"""BLUE answers training tasks, more of them where it is weak, and every answer is logged."""

from functools import partial
from pathlib import Path

from ...core.files import read_record, read_records, write_record, write_records
from ...core.records import Interaction
from ...data.collection import collect_answers
from ..curiosity import Steering, Subjects
from ..routing.gaps import near_gaps
from .phase import Cycle, Phase, require


def _inputs(cycle: Cycle) -> object:
    workspace = cycle.workspace
    tasks, settings = workspace.suites.tasks("training", cycle.number), workspace.settings
    return tasks, settings.collect, settings.seed, workspace.decoding, workspace.checker.fingerprint


def _steering(cycle: Cycle) -> Steering:
    """What is known of BLUE comes from its own cycles alone."""
    settings = cycle.workspace.settings
    own = [
        files
        for old, files in cycle.earlier()
        if old.blue == cycle.blue and files.subjects.exists() and files.answers.exists()
    ]
    asked = {answer.problem for files in own for answer in read_records(files.answers, Interaction)}
    known = read_record(own[0].subjects, Subjects) if own else Subjects()
    offers = cycle.workspace.suites.offers(cycle.number, asked)
    return Steering(offers, known, settings.collect.curiosity, settings.fields, near_gaps(cycle, offers))


def _run(cycle: Cycle) -> list[Path]:
    workspace, files, steering = cycle.workspace, cycle.files, _steering(cycle)
    answers = collect_answers(
        steering.survey(),
        partial(workspace.ask, cycle.blue),
        lambda interactions: list(workspace.checker.check_all(interactions, evaluation=True)),
        workspace.settings.collect,
        cycle.blue.name,
        steering.follow_up,
    )
    write_records(files.answers, [answer.interaction for answer in answers])
    write_record(files.subjects, steering.conclude(answers))
    return [files.answers, files.subjects]


def subjects_of(cycle: Cycle) -> Subjects:
    return read_record(cycle.files.subjects, Subjects) if cycle.files.subjects.exists() else Subjects()


def _verify(cycle: Cycle) -> str:
    answers, chosen = list(read_records(cycle.files.answers, Interaction)), subjects_of(cycle)
    require(len(answers) == chosen.answers, cycle.files.answers, "some tasks have no answer")
    summary = f"{len(answers):,} answers to {len({answer.problem for answer in answers}):,} problems"
    favoured = max(chosen.subjects, key=lambda subject: subject.weight - subject.usual_weight, default=None)
    if favoured and favoured.weight > favoured.usual_weight:
        summary += f"; {favoured.name} got {favoured.weight:.0%}, in place of {favoured.usual_weight:.0%}"
    return f"{summary}; {chosen.near_gaps:,} near gaps" if chosen.near_gaps else summary


COLLECT = Phase("collect", (), _inputs, _run, _verify)
