"""All that was answered, by the gateway or in the logs. Only the answers that are asked for are read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...core.database import batches
from ...core.records import Interaction, Verdict
from ...core.tables.live import interactions
from ...core.traffic import Traffic
from ...data.checks.checker import Checker
from ...data.readers.problems import problem_of
from ...promotion.calibrator.signals import Signals, signals_of, truth_of, without_truth
from ...serving.calibration.canary import answer_in
from ...serving.calibration.labels import Answer, Labels, is_open
from ..workspace import Workspace
from .log_index import LogIndex
from .own_logs import LOG, OwnLogs
from .stored_calls import StoredCalls

_PEERS = 8
"""Other answers to its problem that are read with an answer, of each source, for their agreement."""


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
        self._sources = LogIndex(self.logs, self._labels), StoredCalls(self._store)
        self._window = self._settings.calibrator.window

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

    def labelled(self) -> set[str]:
        return {id for source in self._sources for id in source.labelled(self._window)}

    def recent(self) -> set[str]:
        """What a calibrator is fitted on: of each source, the latest answers and the latest labels."""
        return self.labelled().union(*(source.latest(self._window) for source in self._sources))

    def answering(self, prompt: str) -> set[str]:
        """The latest answers to a prompt, or to that of the call with this id."""
        problems = self._problems_of([prompt]) if prompt.isprintable() else None
        return self._answers_to(problems or {problem_of(prompt)}, self._window)

    def contested(self, most: int) -> set[str]:
        """Of each source, the latest answers in the workspace's field to prompts that have several."""
        (logs, calls), field = self._sources, self._store.field
        shared = calls.asked(logs.problems)
        return {id for source in self._sources for id in source.repeated(field, shared, most)}

    def read(self, ids: Collection[str]) -> Evidence:
        """Any that is no longer there is left out."""
        # Their signals need some other answers to each one's problem, and its asker's next request.
        context = self._answers_to(self._problems_of(ids), _PEERS)
        needed = context.union(ids, *(source.following(ids) for source in self._sources))
        found = (record for source in self._sources for record in source.records(needed))
        records = {answer.interaction.id: (call, answer) for call, answer in found}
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
            blind = _verdicts(checker, [without_truth(each) for each in informed if each.is_checkable])
        return Evidence(
            answers={id: answer for id, (_, answer) in wanted.items()},
            signals=signals_of(calls.values(), self._settings.calibrator, own | blind, wanted),
            labels={id: truth for id in wanted if (truth := truth_of(calls[id])) is not None},
            open={id for id, verdict in own.items() if is_open(verdict) and not calls[id].served.has_media},
        )

    def _problems_of(self, ids: Collection[str]) -> set[str]:
        return {problem for source in self._sources for problem in source.problems_of(ids)}

    def _answers_to(self, problems: set[str], most: int) -> set[str]:
        return {id for source in self._sources for id in source.answers_to(problems, most)}


def _verdicts(checker: Checker, answers: Sequence[Interaction]) -> dict[str, Verdict]:
    return {item.interaction.id: item.verdict for item in checker.check_all(answers, evaluation=True)}
