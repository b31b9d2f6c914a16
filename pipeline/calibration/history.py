"""All that was answered, by the gateway or in the logs. It is skimmed whole, and read only where needed."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import select

from ...core.live import Logged, Served
from ...core.records import Interaction, Verdict
from ...core.tables.live import interactions
from ...core.traffic import Traffic
from ...data.checks.checker import Checker
from ...data.readers.problems import problem_of
from ...promotion.calibrator.signals import Signals, signals_of, truth_of, without_truth
from ...serving.calibration.canary import answer_in
from ...serving.calibration.labels import Answer, Labels, batches, is_checkable, is_open
from ..workspace import Workspace
from .own_logs import LOG, OwnLogs

_PAGE = 5000
_PEERS = 8
"""Other answers to its problem that are read with an answer, for their agreement."""
_CHECKABLE_SHARE = 10
"""Answers with a reference or tests get one part in so many of the window: each costs two checks."""
_PROBLEM = re.compile(r'"problem":"([^"]*)"')
_TOLD = re.compile(r'[{,]"(?:correct|reference|tests)":')


class Glance(NamedTuple):
    id: str
    field: str
    problem: str | None
    asker: str | None
    time: float
    told: bool
    """Someone gave its truth."""
    checkable: bool = False


@dataclass(frozen=True)
class Evidence:
    answers: dict[str, Answer]
    signals: list[Signals]
    labels: dict[str, bool]
    open: set[str]
    """Whole answers that no check decides, labelled or not. Not those about an image or a sound."""


class History:
    def __init__(self, workspace: Workspace) -> None:
        self._settings, self._store = workspace.settings, workspace.store
        self._labels, self._traffic = Labels(self._store), Traffic(self._store)
        self.logs = OwnLogs(self._settings)

    def copy_labels(self) -> None:
        """Those in the logs' column, and those that no gateway has stayed to take note of."""
        labels = self._labels
        unheard = self._traffic.read(interactions.c.verdict.is_(None), interactions.c.feedback.is_not(None))
        for calls in batches(unheard):
            told = ((call, truth_of(call)) for call in calls)
            labels.save(
                [(answer_in(call), truth) for call, truth in told if truth is not None], by_hand=False
            )
        stale = labels.starting(LOG)
        entries = self.logs.entries() if self.logs.has_labels else ()
        for batch in batches(entry for entry in entries if entry.feedback.correct is not None):
            new = (each for each in batch if stale.pop(each.interaction.id, None) != each.feedback.correct)
            labels.save([(entry.answer, entry.feedback.correct) for entry in new], by_hand=False)
        labels.drop_copies(stale)

    @cached_property
    def sources(self) -> tuple[list[Glance], list[Glance]]:
        """The logs' answers and the gateway's, each oldest first."""
        return list(self._skim_logs()), list(self._skim_calls())

    def recent(self) -> set[str]:
        """What a calibrator is fitted on: of each source, the latest answers and the latest labels."""
        window, chosen = self._settings.calibrator.window, set[str]()
        for source in self.sources:
            chosen.update([each.id for each in source if each.told][-window:])
            chosen.update([each.id for each in source if not each.checkable][-window:])
            chosen.update([each.id for each in source if each.checkable][-window // _CHECKABLE_SHARE :])
        return chosen

    def read(self, ids: Collection[str]) -> Evidence:
        """Any that is no longer there is left out."""
        records = dict(self._records(set(ids).union(*self._context(ids))))
        wanted = {id: record for id, record in records.items() if id in ids}
        with Checker(self._settings.checks, self._settings.fields) as checker:
            fresh = _verdicts(
                checker, [each.interaction for call, each in wanted.values() if not call.verdict]
            )
            calls = {
                id: call.model_copy(update={"verdict": fresh[id]}) if id in fresh else call
                for id, (call, _) in records.items()
            }
            own = {id: verdict for id in wanted if (verdict := calls[id].verdict)}
            informed = (answer.interaction for _, answer in wanted.values())
            blind = _verdicts(checker, [without_truth(each) for each in informed if is_checkable(each)])
        return Evidence(
            answers={id: answer for id, (_, answer) in wanted.items()},
            signals=signals_of(calls.values(), self._settings.calibrator, own | blind, wanted),
            labels={id: truth for id in wanted if (truth := truth_of(calls[id])) is not None},
            open={id for id, verdict in own.items() if is_open(verdict) and not calls[id].served.has_media},
        )

    def _skim_logs(self) -> Iterator[Glance]:
        told = self._labels.starting(LOG)
        for entry in self.logs.entries():
            asked, time = entry.interaction, entry.answer.time
            asker = None if time is None else asked.session
            problem = problem_of(asked.prompt)
            yield Glance(
                asked.id, asked.field, problem, asker, time or 0, asked.id in told, is_checkable(asked)
            )

    def _skim_calls(self) -> Iterator[Glance]:
        columns, last = interactions.c, 0
        names = ("id", "field", "time", "session_hash", "user_hash", "served", "feedback", "number")
        query = select(*columns[names]).order_by(columns.number).limit(_PAGE)
        while True:
            with self._store.engine.connect() as connection:
                rows = connection.execute(query.where(columns.number > last)).all()
            if not rows:
                return
            for id, field, time, session, user, served, feedback, _ in map(list, rows):
                problem = _PROBLEM.search(served)
                told = bool(feedback and _TOLD.search(feedback))
                yield Glance(id, field, problem and problem[1], session or user, time, told)
            last = rows[-1].number

    def _context(self, ids: Collection[str]) -> tuple[set[str], set[str]]:
        """Some other answers to each one's problem, and its asker's next request."""
        everything = [each for source in self.sources for each in source]
        wanted = [each for each in everything if each.id in ids]
        peers: dict[str | None, list[str]] = {each.problem: [] for each in wanted if each.problem}
        requests = defaultdict[str, list[tuple[float, str]]](list)
        for each in everything:
            if each.problem in peers:
                peers[each.problem].append(each.id)
            if each.asker:
                requests[each.asker].append((each.time, each.id))
        for asked in requests.values():
            asked.sort()
        following, within = set[str](), self._settings.calibrator.reask_seconds
        for each in wanted:
            if each.asker:
                asked = requests[each.asker]
                after = bisect_right(asked, each.time, key=lambda request: request[0])
                following.update(id for time, id in asked[after : after + 1] if time - each.time <= within)
        return {id for others in peers.values() for id in others[-_PEERS:]}, following

    def _records(self, ids: set[str]) -> Iterator[tuple[str, tuple[Logged, Answer]]]:
        in_logs = {id for id in ids if id.startswith(LOG)}
        told = self._labels.known(in_logs)
        for entry in self.logs.entries() if in_logs else ():
            if (id := entry.interaction.id) in in_logs:
                answer, asked = entry.answer, entry.interaction
                if answer.time is None:  # Nothing then tells what was asked again.
                    asked = asked.model_copy(update={"session": None})
                feedback = entry.feedback.model_copy(update={"correct": told.get(id)})
                served = Served(interaction=asked, time=answer.time or 0)
                yield id, (Logged(served=served, feedback=feedback, changed=0), answer)
        for batch in batches(each.id for each in self.sources[1] if each.id in ids):
            for call in self._traffic.read(interactions.c.id.in_(batch)):
                yield call.served.interaction.id, (call, answer_in(call))


def _verdicts(checker: Checker, answers: Sequence[Interaction]) -> dict[str, Verdict]:
    return {item.interaction.id: item.verdict for item in checker.check_all(answers, evaluation=True)}
