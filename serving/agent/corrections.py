"""Verified answers to questions that went wrong: harvested from traffic, recalled, and retired."""

import asyncio
import re
from functools import partial
from typing import Literal, NamedTuple

from ...core.live import Logged
from ...core.records import Interaction, ModelVersion, as_messages
from ...core.settings.agent import CorrectionSettings
from ...core.tables.agent import entries
from ...core.traffic import Traffic
from ...data.checks.arithmetic import implied_reference
from ...data.checks.markdown import question_text
from ...data.checks.reference import bare_reference
from ...data.checks.subjects import has_one_answer
from ..chat_model import ChatModel, Json
from .asked import Asked, asked_in
from .checks import Checks
from .following import Follower
from .notes import add_exchange, add_notes, tokens_in
from .sameness import is_rewording, topic_of
from .shelves import EVERYONE, Entry, Shelves, of_calls, on_shelf, owner_of
from .strategy import Preparing, wants_json
from .tally import Tally, together, unless_refused

KIND = "correction"
_BARE_NUMBER = re.compile(r"-?[0-9]{1,30}(?:[./][0-9]{1,30})?")
_CANDIDATES = 8
_RETESTED_AT_ONCE = 16
_Match = Literal["same", "reworded", "related"]
_Found = dict[tuple[str, str], Entry]
"""Entries that are not stored yet, by owner and key."""


class Correction(NamedTuple):
    question: str
    answer: str
    match: _Match

    @property
    def stated(self) -> str:
        return f":\n{self.answer}" if "\n" in self.answer else f" {self.answer.rstrip('.')}."

    @property
    def note(self) -> str:
        """Only the very same question is given an answer as its own."""
        whose = "" if self.match == "same" else f' to "{self.question}"'
        return f"The verified answer{whose} is{self.stated}"


class Corrections:
    """An entry's mark is the last version that was asked its question without help."""

    def __init__(self, settings: CorrectionSettings, shelves: Shelves, checks: Checks) -> None:
        self.settings, self._shelves, self._checks = settings, shelves, checks
        self._follower, self._traffic = Follower(shelves.store, KIND), Traffic(shelves.store)

    def recall(self, asked: Asked) -> list[Correction]:
        """The one for this question, or else any for related questions."""
        topic = topic_of(asked)
        for owner in self._owners(asked.user):
            if same := self._shelves.read(on_shelf(KIND, owner, key=topic.key)):
                # In the asker's own words, since a shared entry holds another user's.
                return [each._replace(question=topic.text) for each in _needed(same, "same")]
        if not asked.user:
            return []
        search = partial(self._shelves.search, KIND, owner_of(asked.user), topic.text)
        alike = search(_CANDIDATES, self.settings.similarity, topic.signature)
        if reworded := [entry for entry in alike if is_rewording(entry.text, topic.text)]:
            return _needed(reworded, "reworded")[:1]
        return _needed(search(self.settings.related, self.settings.similarity), "related")

    def harvest(self) -> bool:
        """Whether more calls are waiting."""
        return self._follower.follow(self._read)

    async def retire(self, model: ChatModel, version: ModelVersion) -> bool:
        """Ask a new BLUE without the notes. After a rollback, this brings them back. Whether more wait."""
        untested = entries.c.mark != version.name
        due = await asyncio.to_thread(self._shelves.due, KIND, version, untested, _RETESTED_AT_ONCE)

        async def retest(entry: Entry) -> None:
            learnt = version.adapter_hash is not None and await self._answers_rightly(model, entry)
            await asyncio.to_thread(self._shelves.amend, entry, version.name, retired=learnt)

        await together(map(retest, due))
        return len(due) == _RETESTED_AT_ONCE

    async def _answers_rightly(self, model: ChatModel, entry: Entry) -> bool:
        call = await asyncio.to_thread(self._traffic.get, entry.interaction or "")
        if not call or call.served.has_media:  # A picture is not stored, so it cannot be asked about again.
            return False
        asked = Asked(**call.interaction.question_fields())
        request = {"messages": as_messages(asked.prompt), "temperature": 0}
        if not (completion := await unless_refused(model, request)):
            return False
        return (await self._checks.check(asked.answered(completion))).status == "passed"

    def _owners(self, user: str | None) -> list[str]:
        return ([owner_of(user)] if user else []) + ([EVERYONE] if self.settings.shared else [])

    def _read(self, calls: list[Logged]) -> None:
        calls = [call for call in calls if self._owners(call.served.user) and _can_recur(call)]
        found: _Found = {}
        for call in calls:
            interaction = call.interaction
            status = call.with_truth(call.verdict or self._checks.verdict(interaction)).status
            # An answer that rambles, or cannot be matched with the truth that was sent, missed it too.
            missed = status == "unknown" and interaction.reference and interaction.finish_reason != "error"
            if (status == "contradiction" or missed) and (answer := self._right_answer(interaction)):
                for entry in self._entries(call, answer):
                    # An old call comes again with any feedback, and must not overrule a later one.
                    standing = self._standing(entry.owner, entry.key, found)
                    if not standing or standing.time <= entry.time:
                        found[entry.owner, entry.key] = entry
            elif status == "passed" and interaction.reference and not interaction.tests:
                self._unseat(call, bare_reference(interaction.reference), found)
        if calls:  # Later feedback may take back what an earlier reading of a call found.
            again = of_calls(KIND, [call.served.interaction.id for call in calls])
            self._shelves.put(list(found.values()), replacing=again)

    def _right_answer(self, wrong: Interaction) -> str | None:
        """Ground truth, or an offered answer that the checks confirm. An opinion is neither."""
        value = bare_reference(wrong.reference or "") or implied_reference(question_text(wrong.prompt))
        if value and not wrong.tests:
            return value
        for offered in filter(None, (wrong.correction, wrong.reference)):
            trial = wrong.model_copy(update={"response": offered, "finish_reason": "stop"})
            if self._checks.verdict(trial).status == "passed":
                return offered
        return None

    def _entries(self, call: Logged, answer: str) -> list[Entry]:
        interaction = call.interaction
        topic = topic_of(interaction)
        # A number can carry no instruction, and a shared note quotes nothing else.
        shareable = _BARE_NUMBER.fullmatch(answer) and implied_reference(topic.text) in (None, answer)
        return [
            Entry(
                kind=KIND,
                owner=owner,
                key=topic.key,
                text=topic.text,
                tag=topic.signature,
                details={"answer": answer},
                interaction=interaction.id,
                time=call.served.time,
                field=interaction.field,
                mark=interaction.model or "",
            )
            for owner in self._owners(call.served.user)
            if owner != EVERYONE or shareable
        ]

    def _standing(self, owner: str, key: str, found: _Found) -> Entry | None:
        return found.get((owner, key)) or next(iter(self._shelves.read(on_shelf(KIND, owner, key=key))), None)

    def _unseat(self, call: Logged, truth: str, found: _Found) -> None:
        """An earlier correction goes if a later truth differs. That stays, retired, to keep it out."""
        key = topic_of(call.interaction).key
        retired = {"details": {"answer": truth, "retired": True}}
        successors = {each.owner: each.model_copy(update=retired) for each in self._entries(call, truth)}
        for owner in self._owners(call.served.user):
            if not (standing := self._standing(owner, key, found)):
                continue
            is_overruled = standing.time < call.served.time and standing.details["answer"] != truth
            if not (is_overruled or standing.interaction == call.interaction.id):
                continue
            if truth and owner in successors:
                found[owner, key] = successors[owner]
            else:
                found.pop((owner, key), None)
                self._shelves.remove(on_shelf(KIND, owner, key=key))


class Correcting(Preparing):
    def __init__(self, inner: ChatModel, corrections: Corrections) -> None:
        super().__init__(inner)
        self._corrections = corrections

    async def prepare(self, request: Json, tally: Tally) -> Json:
        found = await asyncio.to_thread(self._corrections.recall, asked_in(request))
        budget = self._corrections.settings.tokens
        if found and found[0].match != "related" and not wants_json(request):
            shown = _as_exchange(request, found[0], budget)
            if shown is not request:
                tally.note(notes={"corrections": 1})
                return shown
        request, added = add_notes(request, [each.note for each in found], budget, place="question")
        if added:
            tally.note(notes={"corrections": len(added)})
        return request


def _as_exchange(request: Json, correction: Correction, budget: int) -> Json:
    """A small model repeats its own earlier turn far more surely than it heeds a note alone."""
    # Without the reminder, it often works a reworded calculation out again, and fails again.
    reminder = f"It equals{correction.stated}" if _BARE_NUMBER.fullmatch(correction.answer) else ""
    room = budget - tokens_in(reminder) - 1
    shown = add_exchange(request, correction.question, f"The answer is{correction.stated}", room)
    return request if shown is request else add_notes(shown, [reminder], budget, place="question")[0]


def _can_recur(call: Logged) -> bool:
    """Not GREEN's unseen answer in shadow, nor one that depends on a tool's result or on the day."""
    served, question = call.served, question_text(call.served.interaction.prompt)
    unseen = served.copy_of and served.draw
    return not unseen and not served.interaction.tools and bool(question.strip()) and has_one_answer(question)


def _needed(found: list[Entry], match: _Match) -> list[Correction]:
    return [
        Correction(entry.text, entry.details["answer"], match)
        for entry in found
        if not entry.details.get("retired")
    ]
