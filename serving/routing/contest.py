"""Several specialists answer at once. The checks rule, and an auction settles what they leave open."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...core.fields import FieldPolicy
from ...core.live import Served
from ...core.records import Interaction, Reply, Verdict
from ...core.settings.routing import RoutingSettings
from ...data.checks.verdicts import NOTHING_TO_CHECK
from ...promotion.calibrator.signals import without_truth
from ...promotion.utility import answer_utility
from ..chat_model import ChatError, Json
from ..chat_request import ChatRequest
from ..transcript import Transcript
from .arbiter import Ruling, rule
from .auction import select
from .evidence import Evidence
from .holding import Hold
from .replies import token_logprobs
from .specialists import Specialist
from .valuing import belief_in, review_request


@dataclass(frozen=True, slots=True)
class Answered:
    specialist: Specialist
    completion: Json
    call: Served
    logprobs: bool
    """Whether its server is asked for them."""

    @property
    def answer(self) -> Interaction:
        """As the arbiter sees it: with no reference and no tests, even if the client gave them."""
        return without_truth(self.call.interaction)

    @property
    def reply(self) -> Reply:
        return Reply(text=self.answer.response, token_logprobs=tuple(token_logprobs(self.completion)))


@dataclass(frozen=True, slots=True)
class Outcome:
    ruling: Ruling
    checked: Sequence[Verdict]
    winner: int | None
    transfers: Mapping[str, float] = field(default_factory=dict[str, float])
    reviews: Sequence[Json] = ()


class Contests:
    def __init__(self, settings: RoutingSettings, evidence: Evidence) -> None:
        self._settings, self._evidence = settings, evidence
        self._running: set[asyncio.Task[Answered | ChatError]] = set()

    async def ask(
        self, request: ChatRequest, specialists: Sequence[tuple[Specialist, bool]], hold: Hold
    ) -> list[Answered]:
        """Whole answers, in the order given. Each comes with whether to ask it for log-probabilities.

        One that is late is not stopped: its rollout would count that as its failure.
        """
        body = {name: value for name, value in request.body.items() if name != "stream_options"}
        whole = replace(request, body=body, stream=False)
        tasks = [asyncio.create_task(_answer(whole, *each, hold)) for each in specialists]
        for task in tasks:
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        try:
            for ended in asyncio.as_completed(tasks):
                if isinstance(await ended, Answered):
                    break
            await asyncio.wait(tasks, timeout=self._settings.wait_seconds)
        except asyncio.CancelledError:  # A client that left has left them all.
            for task in tasks:
                task.cancel()
            raise
        results = [task.result() for task in tasks if task.done()]
        if answers := [each for each in results if isinstance(each, Answered)]:
            return answers
        raise next(each for each in results if isinstance(each, ChatError))

    async def judge(
        self, body: Json, answers: Sequence[Answered], probabilities: Mapping[str, float], policy: FieldPolicy
    ) -> Outcome:
        blind = [each.answer for each in answers]
        checked = [NOTHING_TO_CHECK] * len(blind)
        if self._settings.checks:
            checked = await asyncio.gather(*map(self._evidence.check, blind))
        ruling = await asyncio.to_thread(rule, blind, checked)
        if len(ruling.standing) < 2:
            return Outcome(ruling, checked, next(iter(ruling.standing), None))
        # Unread, an answer is as likely to be the right one as the question is to be in its author's field.
        chances = {n: probabilities[answers[n].specialist.field] for n in ruling.standing}
        priors = {n: chance / (sum(chances.values()) or 1) for n, chance in chances.items()}
        readings = await asyncio.gather(
            *(
                asyncio.gather(*(self._read(each, body, blind[n], priors[n]) for n in ruling.standing))
                for each in answers
            )
        )
        # Expected utility, and a specialist has as much at stake as the question is likely to be its own.
        worth = answer_utility(True, 0, policy)
        values = {
            (name := each.specialist.field): [probabilities[name] * worth * belief for belief, _ in read]
            for each, read in zip(answers, readings, strict=True)
        }
        sale = select(values)
        reviews = [review for read in readings for _, review in read]
        return Outcome(ruling, checked, ruling.standing[sale.winner], sale.transfers, reviews)

    async def finish(self, seconds: float) -> None:
        if self._running:
            for late in (await asyncio.wait(self._running, timeout=seconds))[1]:
                late.cancel()

    async def _read(
        self, reader: Answered, body: Json, answer: Interaction, prior: float
    ) -> tuple[float, Json]:
        """An opinion is not worth losing the answer for."""
        if model := reader.specialist.model(reader.completion["model"]):
            request = review_request(body["messages"], answer.response, logprobs=reader.logprobs)
            try:
                review = await asyncio.wait_for(model.complete(request), self._settings.wait_seconds)
                Transcript().add_completion(review)
            except (ChatError, TimeoutError):
                return prior, {}
            return belief_in(answer, review, prior), review
        return prior, {}


async def _answer(
    request: ChatRequest, specialist: Specialist, logprobs: bool, hold: Hold
) -> Answered | ChatError:
    async def nothing_streams(_: Json) -> None:
        pass

    hold.enter()
    try:
        completion = await specialist.serve(request, nothing_streams, logprobs=logprobs)
    except ChatError as error:
        return error
    if completion is None or completion["id"] not in hold.calls:
        return ChatError(502, "the model's reply could not be read.")
    return Answered(specialist, completion, hold.calls[completion["id"]], logprobs)
