"""Checks give a verdict on each collected answer, and on each record of the user's logs."""

from collections import Counter
from itertools import chain
from pathlib import Path

from ...core.files import read_records, write_records
from ...core.hashing import path_digest
from ...core.progress import counted, notice
from ...core.records import CheckedInteraction, Interaction
from ...data.readers.logs import read_interactions
from ...data.readers.paths import find_files
from ...data.readers.set_aside import SetAside
from .phase import Cycle, Phase


def _inputs(cycle: Cycle) -> object:
    settings = cycle.workspace.settings
    logs = [path_digest(path) for path in find_files(settings.logs.paths)]
    return logs, settings.logs, settings.fields, cycle.workspace.checker.fingerprint


def _run(cycle: Cycle) -> list[Path]:
    settings, set_aside = cycle.workspace.settings, SetAside()
    logged = read_interactions(settings.logs.paths, settings.logs, set_aside, settings.fields)
    answers = chain(read_records(cycle.files.answers, Interaction), logged)
    write_records(
        cycle.files.verdicts, counted(cycle.workspace.checker.check_all(answers), "Checking answers")
    )
    if set_aside.count:
        notice(set_aside.summary())
    return [cycle.files.verdicts]


def _verify(cycle: Cycle) -> str:
    counts = Counter(item.verdict.status for item in read_records(cycle.files.verdicts, CheckedInteraction))
    return ", ".join(f"{counts[status]:,} {status}" for status in ("passed", "contradiction", "unknown"))


CHECK = Phase("check", ("collect",), _inputs, _run, _verify)
