"""A cycle that has too few pairs asks BLUE more of the suites' problems, since no log may ever bring any."""

import time
from functools import partial

from ...core.files import read_records, write_record, write_records
from ...core.hashing import digest, path_digest
from ...core.progress import notice
from ...core.records import Interaction
from ...core.store import PhaseRecord
from ...data.collection import collect_answers
from ..curiosity import Steering
from ..phases.collect import COLLECT, subjects_of
from ..phases.phase import Cycle
from ..runner import PHASES, is_current
from ..workspace import Workspace
from .triggers import is_under_way, new_pairs


def top_up(workspace: Workspace) -> None:
    """One more round of collection, if the last cycle waits for pairs and the suites may have them."""
    store, settings = workspace.store, workspace.settings
    if not (any(suite.collect for suite in settings.suites) and (last := store.last_cycle())):
        return
    cycle = Cycle(workspace, last.number, last.blue)
    if "pairs" not in store.phases(cycle.number) or is_under_way(cycle) or cycle.blue != workspace.blue():
        return
    if (found := new_pairs(cycle)) < settings.schedule.min_new_pairs and is_current(cycle, COLLECT):
        _collect_more(cycle, found)


def _collect_more(cycle: Cycle, found: int) -> None:
    workspace, files, started = cycle.workspace, cycle.files, time.monotonic()
    settings, store = workspace.settings, workspace.store
    answers = list(read_records(files.answers, Interaction))
    asked = {answer.problem for answer in answers}
    for old, earlier in cycle.earlier():
        if old.blue == cycle.blue and earlier.answers.exists():
            asked.update(answer.problem for answer in read_records(earlier.answers, Interaction))
    # The draw moves on with each new pair. One that is asked to its end and gives none ends the search.
    draw = int(digest(cycle.number, found)[:8], 16)
    fresh = [offer for offer in workspace.suites.offers(draw, asked) if offer.novel]
    if not any(offer.place < 1 for offer in fresh):
        return
    steering = Steering(fresh, subjects_of(cycle), settings.collect.curiosity, settings.fields)
    more = collect_answers(
        steering.survey(),
        partial(workspace.ask, cycle.blue),
        lambda interactions: list(workspace.checker.check_all(interactions, evaluation=True)),
        settings.collect,
        cycle.blue.name,
        steering.follow_up,
    )
    count = write_records(files.answers, [*answers, *(each.interaction for each in more)])
    write_record(files.subjects, steering.conclude(more).model_copy(update={"answers": count}))
    COLLECT.verify(cycle)
    before = store.phases(cycle.number)[COLLECT.name]
    outputs = {path: path_digest(workspace.root / path) for path in before.outputs}
    seconds = before.seconds + time.monotonic() - started
    store.reopen(cycle.number, list(PHASES))
    store.mark_done(
        cycle.number, COLLECT.name, PhaseRecord(inputs=before.inputs, outputs=outputs, seconds=seconds)
    )
    notice(f"Cycle {cycle.number} had too few pairs, so BLUE gave {len(more):,} more answers.")
