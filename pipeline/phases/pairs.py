"""Verdicts become weighted, audited preference pairs."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from ...core.files import read_record, read_records, write_record
from ...core.hashing import path_digest
from ...core.progress import notice
from ...core.records import CheckedInteraction, Pair
from ...data.pairs.build import build_pairs
from ...data.pairs.report import AuditReport
from ...data.readers.paths import find_files
from ...data.readers.preferences import read_pairs
from ...data.readers.set_aside import SetAside
from .phase import Cycle, CycleFiles, Phase, require


def _inputs(cycle: Cycle) -> object:
    settings = cycle.workspace.settings
    imported = [path_digest(path) for path in find_files(settings.pairs.files)]
    return (
        imported,
        settings.pairs,
        settings.fields,
        settings.seed,
        settings.suites,
        list(cycle.workspace.suites.held_out()),
    )


def _run(cycle: Cycle) -> list[Path]:
    workspace, files = cycle.workspace, cycle.files
    settings, set_aside = workspace.settings, SetAside()
    report = build_pairs(
        read_records(files.verdicts, CheckedInteraction),
        files.pairs,
        checker=workspace.checker,
        settings=settings.pairs,
        fields=settings.fields,
        imported=read_pairs(settings.pairs.files, settings.logs, set_aside, settings.fields),
        replay=_promoted_pairs(cycle),
        held_out=workspace.suites.held_out(),
        rng=Random(settings.seed),
    )
    write_record(files.audit, report)
    if set_aside.count:
        notice(set_aside.summary())
    return [files.pairs, files.audit]


def _promoted_pairs(cycle: Cycle) -> Iterator[Pair]:
    """What BLUE has learnt. Pairs that led to a rejection or a rollback are not replayed."""
    for earlier in cycle.workspace.store.cycles():
        path = CycleFiles(cycle.workspace.cycle_folder(earlier.number)).pairs
        if earlier.outcome == "promoted" and path.exists() and path.stat().st_size:
            yield from read_pairs([path], fields=cycle.workspace.settings.fields)


def _verify(cycle: Cycle) -> str:
    report, path = read_record(cycle.files.audit, AuditReport), cycle.files.pairs
    found = sum(1 for _ in read_pairs([path], fields=cycle.workspace.settings.fields)) if report.kept else 0
    require(found == report.kept, path, f"{found} pairs read back and not {report.kept}")
    return f"{report.kept:,} kept, {report.dropped:,} dropped"


PAIRS = Phase("pairs", ("check",), _inputs, _run, _verify)
