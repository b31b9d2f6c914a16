"""Fitting a new version on the labels so far, and scoring history again by it."""

from collections import Counter
from typing import NamedTuple

from filelock import FileLock
from sqlalchemy import func, select

from ...core.hashing import digest
from ...core.progress import notice
from ...core.tables.live import interactions
from ...data.readers.paths import find_files
from ...promotion.calibrator.assessment import assess
from ...promotion.calibrator.model import fit
from ...serving.calibration.canary import has_feedback
from ...serving.calibration.labels import Labels
from ...serving.calibration.versions import Seen, Version, Versions
from ..workspace import Workspace
from .hindsight import Hindsight
from .history import Evidence, History
from .mirror import CalibratorTracker


class Refit(NamedTuple):
    version: Version
    is_new: bool
    overturned: list[str]
    """A sentence for each promotion that no longer stands up."""


def refit(workspace: Workspace) -> Refit | None:
    """None until there is a rating or a label."""
    store = workspace.store
    history, versions, labels = History(workspace), Versions(store), Labels(store)
    if not (versions.last_number() or labels.exist() or has_feedback(store) or history.logs.has_feedback):
        return None
    with FileLock(workspace.root / "calibrator.lock"):
        sources, before = _sources(workspace), versions.last_number()
        history.copy_labels()
        seen, hindsight = Seen(labels.stamp(), sources), Hindsight(workspace)
        evidence = history.read(history.recent() | hindsight.predicted_calls())
        version = versions.add(_fitted(workspace, evidence))
        overturned = hindsight.review(version, evidence)
        versions.mark(version, seen)
    if version.number != before or overturned:
        notice(f"Calibrator version {version.number} is fitted on {version.calibrator.labels:,} labels.")
    for sentence in overturned:
        notice(sentence)
    CalibratorTracker(workspace).sync(running=False)
    return Refit(version, version.number != before, overturned)


def refit_if_changed(workspace: Workspace) -> None:
    """For a cycle: after any feedback, or any change of the logs."""
    if workspace.settings.calibrator.enabled:
        seen = Versions(workspace.store).seen()
        if seen is None or seen != Seen(Labels(workspace.store).stamp(), _sources(workspace)):
            refit(workspace)


def refit_if_labelled(workspace: Workspace) -> None:
    """For a gateway, where ratings never stop coming."""
    if workspace.settings.calibrator.enabled and has_unread_labels(workspace):
        refit(workspace)


def has_unread_labels(workspace: Workspace) -> bool:
    labels, seen = Labels(workspace.store), Versions(workspace.store).seen()
    return seen.labels_seen != labels.stamp() if seen else labels.exist()


def _sources(workspace: Workspace) -> str:
    settings, calls = workspace.settings, interactions.c
    files = [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in find_files(settings.logs.paths)
    ]
    feedback = select(func.count(), func.max(calls.changed)).where(calls.feedback.is_not(None))
    return digest(files, workspace.store.rows(feedback), settings.logs, settings.calibrator)


def _fitted(workspace: Workspace, evidence: Evidence) -> Version:
    settings, labels = workspace.settings.calibrator, evidence.labels
    labelled = [each for each in evidence.signals if each.id in labels]
    calibrator = fit(evidence.signals, labels, settings)
    shape = [scale.name for scale in calibrator.signals], calibrator.fields
    return Version(
        time=workspace.store.clock(),
        evidence=digest(labelled, labels, settings.prior, shape),
        calibrator=calibrator,
        assessment=assess(labelled, labels, settings),
        support=dict(Counter(name for each in labelled for name in each.values)),
    )
