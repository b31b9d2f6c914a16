"""Checks give a verdict on each collected answer, and on each record of the user's logs and traffic."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, tee
from pathlib import Path

from ...core.files import read_records, write_records
from ...core.hashing import path_digest
from ...core.progress import counted, notice
from ...core.records import CheckedInteraction, Interaction
from ...data.collection import collect_answers
from ...data.readers.logs import read_interactions
from ...data.readers.paths import find_files
from ...data.readers.set_aside import SetAside
from ...data.repairs import Repairs
from ..calibration.own_logs import with_labels
from ..calibration.snapshot import snapshot_of
from ..gathering import gathered, gathered_file
from .phase import Cycle, Phase


def _inputs(cycle: Cycle) -> object:
    settings = cycle.workspace.settings
    files = [*find_files(settings.logs.paths), *filter(Path.exists, [gathered_file(cycle)])]
    logs = [path_digest(path) for path in files]
    repairs = gathered_file(cycle).exists() and settings.traffic.repairs
    labels = filter(None, [snapshot_of(cycle).labels])
    return logs, settings.logs, settings.fields, cycle.workspace.checker.fingerprint, repairs, *labels


def _run(cycle: Cycle) -> list[Path]:
    settings, set_aside = cycle.workspace.settings, SetAside()
    logged = read_interactions(settings.logs.paths, settings.logs, set_aside, settings.fields)
    answers = chain(read_records(cycle.files.answers, Interaction), cycle.workspace.own(logged))
    labelled = with_labels(cycle.workspace.checker.check_all(answers), snapshot_of(cycle).labels)
    checked = chain(labelled, _checked_traffic(cycle))
    write_records(cycle.files.verdicts, counted(checked, "Checking answers"))
    if set_aside.count:
        notice(set_aside.summary())
    return [cycle.files.verdicts]


def _checked_traffic(cycle: Cycle) -> Iterator[CheckedInteraction]:
    """Checked anew, since pairs may draw on earlier claims. Then BLUE tries each failure again."""
    workspace = cycle.workspace
    repairs, (calls, copies) = Repairs(workspace.settings.traffic.repairs), tee(gathered(cycle))
    checked = workspace.checker.check_all(call.interaction for call in copies)
    for call, item in zip(calls, checked, strict=True):
        judged = item.model_copy(update={"verdict": call.with_truth(item.verdict)})
        repairs.see(judged)
        yield judged
    yield from collect_answers(
        repairs.tasks(),
        partial(workspace.ask, cycle.blue),
        lambda interactions: list(workspace.checker.check_all(interactions, evaluation=True)),
        workspace.settings.collect,
        cycle.blue.name,
    )


def _verify(cycle: Cycle) -> str:
    counts = Counter(item.verdict.status for item in read_records(cycle.files.verdicts, CheckedInteraction))
    return ", ".join(f"{counts[status]:,} {status}" for status in ("passed", "contradiction", "unknown"))


CHECK = Phase("check", ("collect",), _inputs, _run, _verify)
