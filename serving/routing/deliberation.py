"""One question whose answer must be whole before it is given: it fanned out, or its field may abstain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.fields import blend
from ...core.live import Served
from ...core.records import Reply
from ...core.settings.root import Settings
from ..call_ids import new_call_id
from ..chat_model import ChatError, Json
from ..chat_request import ChatRequest
from ..recorder import Recorder
from .contest import Answered, Contests, Outcome
from .holding import Hold
from .learnt import Learnt
from .ledger import Entry, Ledger, comes_with_truth
from .replies import KEY, Account, as_asked, completion_of, total_usage
from .router import Destination, fields_needed
from .specialists import Specialist, Specialists

ABSTAINED, ESCALATED = "abstained", "escalated"


@dataclass(frozen=True, slots=True)
class Court:
    """What all of a gateway's routed questions share."""

    settings: Settings
    specialists: Specialists
    contests: Contests
    recorder: Recorder
    ledger: Ledger
    learnt: Learnt

    def confidence(self, field: str, version: str, reply: Reply) -> float | None:
        return self.learnt.confidence(self._calibrated_as(field), version, reply)

    def reads_logprobs(self, field: str) -> bool:
        return self.learnt.reads_logprobs(self._calibrated_as(field))

    def if_unsure(self, to: Destination) -> str | None:
        """What the most probable field that has opted in does. One asked only under `always` has no say."""
        routing = self.settings.routing
        own = to.fields[: fields_needed(to.probabilities, routing)]
        return next(filter(None, map(routing.unsure.get, own)), None)

    def _calibrated_as(self, field: str) -> str:
        return field if field in self.settings.routing.watched else "general"


class Deliberation:
    """Each specialist's call is stored with its draw, as a copy of the reply, which has no draw.

    So a rating or a `correct` on the reply reaches no rollout. It could reach only the winner's, and a
    version would then look better merely for being shown more often.
    """

    def __init__(self, court: Court, request: ChatRequest, to: Destination) -> None:
        self._court, self._request, self._to = court, request, to
        self._policy = blend(to.probabilities, court.settings.fields)
        self._id, self._hold = new_call_id(0), Hold()  # This id stands only if no reply comes.
        self._corrections: dict[str, str] = {}
        self._fans_out = self._as_they_are = False

    async def answer(self, specialists: Sequence[Specialist]) -> Json:
        self._fans_out = len(specialists) > 1
        try:
            completion, reply = await self._decide(specialists)
        finally:
            self._hold.release(self._amended)
        if reply:
            self._court.recorder.expect(self._id, reply.time, keep=self._request.may_be_stored)
            self._court.recorder.add(reply, self._request.size)
        await self._court.recorder.is_settled(self._id)
        return completion

    async def _decide(self, specialists: Sequence[Specialist]) -> tuple[Json, Served | None]:
        """The completion, and its record unless that is one of the held calls."""
        court, request, to = self._court, self._request, self._to
        asked = [(each, court.reads_logprobs(each.field)) for each in specialists]
        answers = await court.contests.ask(request, asked, self._hold)
        outcome = await court.contests.judge(request.body, answers, to.probabilities, self._policy)
        # If none stands, the likeliest field's that says anything: abstaining is for fields that ask for it.
        likeliest = next((each for each in answers if each.answer.response.strip()), answers[0])
        given = likeliest if outcome.winner is None else answers[outcome.winner]
        account = Account(
            path=to.path,
            probabilities=dict(to.probabilities),
            field=given.specialist.field,
            confidence=self._confidence(answers, outcome),
            verdict=outcome.ruling.verdict if self._fans_out else None,
        )
        paid = [*(each.completion for each in answers), *outcome.reviews]
        wish = court.if_unsure(to)
        if wish and (outcome.winner is None or (account.confidence or 0) < self._policy.c_min):
            given = await self._escalated(account.field) if wish == "escalate" else None
            paid += [given.completion] if given else []
            account = account.model_copy(
                update={"action": ESCALATED if given else ABSTAINED, "confidence": None}
            )
        completion, reply = self._reply(given, answers[0], account)
        self._note(answers, outcome, account)
        extras = {"id": self._id, "usage": total_usage(paid), KEY: account.model_dump()}
        return as_asked(completion, request.body) | extras, reply

    def _confidence(self, answers: Sequence[Answered], outcome: Outcome) -> float | None:
        if outcome.winner is None:
            return 0.0
        if outcome.checked[outcome.winner].status == "passed":
            return 1.0
        won = answers[outcome.winner]
        return self._court.confidence(won.specialist.field, won.completion["model"], won.reply)

    async def _escalated(self, field: str) -> Answered | None:
        """None if the stronger model fails, or a check refutes it too."""
        court = self._court
        if (stronger := court.specialists.stronger(field)) is None:
            return None
        try:
            answers = await court.contests.ask(self._request, [(stronger, False)], self._hold)
        except ChatError:
            return None
        outcome = await court.contests.judge(self._request.body, answers, {field: 1}, self._policy)
        return None if outcome.winner is None else answers[0]

    def _reply(self, given: Answered | None, first: Answered, account: Account) -> tuple[Json, Served | None]:
        if given and not self._fans_out and not account.action:
            self._id, self._as_they_are = given.completion["id"], True
            return given.completion, None
        call = (given or first).call
        self._id = new_call_id(call.time)
        changes: Json = {"id": self._id, "probability": 1.0}
        if given:
            completion = given.completion
        else:
            text = self._court.settings.routing.abstention
            completion = completion_of(text, ABSTAINED, call.time)
            # As a call that gave no answer, which no check judges and no cycle learns from.
            changes |= {"response": text, "model": ABSTAINED, "finish_reason": "error", "tool_calls": None}
            call = call.model_copy(update={"mean_logprob": None})
        reply = {"interaction": call.interaction.model_copy(update=changes), "draw": None, "failed": False}
        return completion, call.model_copy(update=reply)

    def _note(self, answers: Sequence[Answered], outcome: Outcome, account: Account) -> None:
        ruling, entry = outcome.ruling, Entry(self._id, account, comes_with_truth(self._request.question))
        if self._fans_out:
            fields = [each.specialist.field for each in answers]
            entry = replace(entry, transfers={field: outcome.transfers.get(field) for field in fields})
        if self._fans_out and outcome.winner is not None:
            won, found = answers[outcome.winner].answer, outcome.checked[outcome.winner]
            # Mining pairs a refuted answer with its correction, in the loser's own next cycle.
            self._corrections = {answers[n].answer.id: won.response for n in ruling.losers}
            # A claim that only agreed with an earlier one must not renew the trust in that.
            if found.status == "passed" and found.kind != "cross_session":
                entry = replace(entry, verified=won)
            # A picture is not stored, so no one could label an answer about it.
            if ruling.verdict == "inconclusive" and len(answers) > 1 and not self._request.has_media:
                entry = replace(entry, undecided=[answers[n].answer for n in ruling.standing])
        self._court.ledger.add(entry)

    def _amended(self, call: Served) -> Served:
        if self._as_they_are:
            return call
        corrected = call.interaction.model_copy(
            update={"correction": self._corrections.get(call.interaction.id)}
        )
        return call.model_copy(update={"interaction": corrected, "copy_of": self._id})
