"""Pairs where no check can decide, and what becomes of earlier pairs after a refit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...core.files import read_records, write_records
from ...core.progress import notice
from ...core.records import Interaction, Pair, Record
from ...data.pairs.sides import answer_of
from ...promotion.calibrator.scoring import Preference, preferences
from ...promotion.calibrator.signals import Signals
from ...serving.calibration.canary import policy_of
from ...serving.calibration.labels import Labels, content_of
from ...serving.calibration.versions import Version, Versions
from ..phases.phase import Cycle
from ..workspace import Workspace
from .candidates import Candidate, distinct, pick
from .history import Evidence, History
from .own_logs import LOG
from .snapshot import snapshot_of

SOURCE = "calibrated"
_MOST_CANDIDATES = 50_000


class _Basis(Record):
    """A line of `signals.jsonl`: what a pair was mined on. It outlasts the logs that it came from."""

    origin: str
    chosen: Signals
    rejected: Signals


def pair_inputs(cycle: Cycle) -> list[object]:
    """Inputs of the phase, or none. New ratings change what check reads, and not what it writes."""
    if not (version := snapshot_of(cycle).version):
        return []
    settings, check = (
        cycle.workspace.settings.calibrator,
        cycle.workspace.store.phases(cycle.number).get("check"),
    )
    return [version, settings.min_labels, settings.pair_margin, settings.columns, check and check.inputs]


def calibrated_pairs(cycle: Cycle) -> list[Pair]:
    """Chosen by Thompson sampling, and weighted by the chance that chosen is right and rejected is wrong."""
    workspace, settings = cycle.workspace, cycle.workspace.settings
    version = Versions(workspace.store).get(snapshot_of(cycle).version)
    if version is None:
        return []
    if lack := _lack(version, settings.calibrator.min_labels):
        notice(f"Ratings make no pairs yet: {lack}. Give some with `verdigris label`.")
        return []
    history, random = History(workspace), np.random.default_rng([settings.seed, cycle.number])
    evidence = history.read(history.contested(_MOST_CANDIDATES))
    rivals = [
        (chosen, rejected)
        for candidates in _candidates(evidence, version, settings.calibrator.min_labels)
        for chosen in [pick(version.calibrator, candidates, random)]
        for rejected in candidates
        # Two labelled answers are paired as checked ones are.
        if rejected is not chosen and None in (chosen.label, rejected.label)
    ]
    found = preferences(version.calibrator, [(a.signals, b.signals) for a, b in rivals], evidence.labels)
    pairs, bases, taken = list[Pair](), list[_Basis](), Counter[str]()
    for (chosen, rejected), preference in sorted(zip(rivals, found, strict=True), key=lambda e: -e[1].better):
        clear = preference.better - preference.worse >= settings.calibrator.pair_margin
        if clear and taken[chosen.answer.id] < settings.pairs.per_prompt:
            taken[chosen.answer.id] += 1
            origin = f"chosen: {_origin(chosen.answer)}; rejected: {_origin(rejected.answer)}"
            sides = {"chosen": answer_of(chosen.answer), "rejected": answer_of(rejected.answer)}
            details = {"weight": _weight(workspace, rejected.answer.field, preference), "origin": origin}
            pairs.append(
                Pair.model_validate(rejected.answer.question_fields() | sides | details | {"source": SOURCE})
            )
            bases.append(_Basis(origin=origin, chosen=chosen.signals, rejected=rejected.signals))
    write_records(_file(workspace, cycle.number), bases)
    return pairs


def still_sound(cycle: Cycle, pairs: Iterable[Pair]) -> Iterator[Pair]:
    version = Versions(cycle.workspace.store).get(snapshot_of(cycle).version)
    yield from filter(None, rescored(cycle.workspace, version, list(pairs))) if version else pairs


def rescored(workspace: Workspace, version: Version, pairs: Sequence[Pair]) -> Iterator[Pair | None]:
    """Earlier pairs, as a version and the labels see them now.

    None for one that has flipped, or where a label denies that chosen is right and rejected is wrong.
    """
    if not pairs:
        return
    labels, origins = Labels(workspace.store), {pair.origin for pair in pairs}
    contents = [(content_of(pair, pair.chosen), content_of(pair, pair.rejected)) for pair in pairs]
    truth = labels.by_content({content for both in contents for content in both})
    files = filter(Path.exists, (_file(workspace, each.number) for each in workspace.store.cycles()))
    bases = (basis for file in files for basis in read_records(file, _Basis))
    sides = {basis.origin: (basis.chosen, basis.rejected) for basis in bases if basis.origin in origins}
    known = labels.known({side.id for both in sides.values() for side in both})
    found = dict(zip(sides, preferences(version.calibrator, list(sides.values()), known), strict=True))
    for pair, (chosen, rejected) in zip(pairs, contents, strict=True):
        preference = found.get(pair.origin or "")
        if truth.get(chosen) is False or truth.get(rejected) or (preference and preference.confidence <= 0.5):
            yield None
        elif preference:
            yield pair.model_copy(update={"weight": _weight(workspace, pair.field, preference)})
        else:
            yield pair


def _lack(version: Version, least: int) -> str | None:
    if (labels := version.calibrator.labels) < least:
        return f"the calibrator has {labels:,} of the {least:,} labels that it needs"
    # Complaints alone would leave the prior's trust in ratings untested, and even add to it.
    return "the labels all say the same" if least and version.assessment is None else None


def _candidates(evidence: Evidence, version: Version, least: int) -> Iterator[list[Candidate]]:
    """For each prompt. A signal that too few labels have put to the test is left out."""
    by_prompt = defaultdict[str | None, list[Signals]](list)
    for each in evidence.signals:
        if each.id in evidence.open:
            tested = {
                name: value for name, value in each.values.items() if version.support.get(name, 0) >= least
            }
            by_prompt[each.problem].append(each.model_copy(update={"values": tested}))
    return (distinct(answers, evidence) for answers in by_prompt.values())


def _weight(workspace: Workspace, field: str, preference: Preference) -> float:
    return max(round(policy_of(field, workspace.settings).penalty * preference.better, 6), 1e-6)


def _origin(answer: Interaction) -> str:
    return f"{answer.origin} ({answer.id})" if answer.id.startswith(LOG) else str(answer.origin)


def _file(workspace: Workspace, cycle: int) -> Path:
    return workspace.cycle_folder(cycle) / "signals.jsonl"
