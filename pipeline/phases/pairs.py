"""Verdicts become weighted, audited preference pairs."""

from itertools import chain
from pathlib import Path
from random import Random

from ...core.files import read_record, read_records, write_record
from ...core.hashing import path_digest
from ...core.progress import notice
from ...core.records import CheckedInteraction, Question
from ...data.pairs.build import build_pairs
from ...data.pairs.report import AuditReport
from ...data.readers.paths import find_files
from ...data.readers.preferences import read_pairs
from ...data.readers.set_aside import SetAside
from ..calibration.pairs import calibrated_pairs, pair_inputs, still_sound
from ..heritage import pairs_of, plan_start, starts_cold
from .phase import Cycle, Phase, require


def _inputs(cycle: Cycle) -> object:
    settings = cycle.workspace.settings
    imported = [path_digest(path) for path in find_files(settings.pairs.files)]
    return (
        imported,
        settings.pairs,
        settings.fields,
        settings.seed,
        settings.suites,
        _held_out(cycle),
        *pair_inputs(cycle),
    )


def _held_out(cycle: Cycle) -> list[Question]:
    return [*cycle.workspace.suites.held_out, *cycle.exam.judged]


def _run(cycle: Cycle) -> list[Path]:
    workspace, files = cycle.workspace, cycle.files
    settings, set_aside, start = workspace.settings, SetAside(), plan_start(cycle)
    imported = read_pairs(settings.pairs.files, settings.logs, set_aside, settings.fields)
    report = build_pairs(
        read_records(files.verdicts, CheckedInteraction),
        files.pairs,
        checker=workspace.checker,
        settings=settings.pairs,
        fields=settings.fields,
        imported=chain(workspace.own(imported), calibrated_pairs(cycle)),
        carried=still_sound(cycle, pairs_of(cycle, [start.carried_from] if start.carried_from else [])),
        replay=still_sound(cycle, pairs_of(cycle, start.learnt_from)),
        cold=start.cold,
        held_out=_held_out(cycle),
        rng=Random(settings.seed),
    )
    write_record(files.audit, report)
    write_record(files.start, start)
    if set_aside.count:
        notice(set_aside.summary())
    return [files.pairs, files.audit, files.start]


def _verify(cycle: Cycle) -> str:
    report, path = read_record(cycle.files.audit, AuditReport), cycle.files.pairs
    found = sum(1 for _ in read_pairs([path], fields=cycle.workspace.settings.fields)) if report.kept else 0
    require(found == report.kept, path, f"{found} pairs read back and not {report.kept}")
    cold = ", for a cold start from the base" if report.kept and starts_cold(cycle) else ""
    return f"{report.kept:,} kept, {report.dropped:,} dropped{cold}"


PAIRS = Phase("pairs", ("check",), _inputs, _run, _verify)
