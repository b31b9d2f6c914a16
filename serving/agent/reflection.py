"""Judging an answer before it is given: by the checks, and by scores only where they cannot decide."""

from dataclasses import dataclass
from statistics import fmean

from ...core.records import Verdict
from ...core.settings.agent import ReflectionSettings
from ..chat_model import ChatError, ChatModel, Json
from .asked import asked_in, text_of, with_messages
from .checks import Checks
from .notes import with_text
from .scoring import Scorer
from .strategy import Deciding, sampled, wants_json
from .tally import Tally

_RETRY_TEMPERATURE = 0.7
_LONGEST_QUOTE = 2000
_STANDING = {"contradiction": 0, "unknown": 1, "passed": 2}


@dataclass(frozen=True)
class _Draft:
    completion: Json
    verdict: Verdict
    scores: dict[str, float]

    @property
    def rank(self) -> tuple[int, bool, float]:
        whole = self.completion["choices"][0].get("finish_reason") != "length"
        return _STANDING[self.verdict.status], whole, fmean(self.scores.values() or [0])


class Reflecting(Deciding):
    def __init__(
        self,
        inner: ChatModel,
        settings: ReflectionSettings,
        checks: Checks,
        scorer: Scorer,
        senior: ChatModel | None = None,
    ) -> None:
        super().__init__(inner)
        self._settings, self._checks, self._scorer, self._senior = settings, checks, scorer, senior

    async def decide(self, request: Json, tally: Tally) -> Json:
        action = self._settings.action
        drafts = [await self._draft(self.inner, request, request, tally)]
        for _ in range({"acknowledge": 0, "escalate": 1}.get(action, self._settings.attempts)):
            if self._will_do(drafts[-1]):
                break
            tally.note(actions=(action,))
            try:
                drafts.append(await self._next(request, drafts, tally))
            except ChatError:  # There is an answer already, and the best so far is given.
                break
        best = max(reversed(drafts), key=lambda draft: draft.rank)
        if action == "escalate" and drafts[-1].verdict.status != "contradiction":
            best = drafts[-1]  # The junior's opinion of the senior's answer must not overrule it.
        tally.note(signals=best.scores)
        if best.verdict.status == "passed":
            refuted = (text_of(each.completion) for each in drafts if each.verdict.status == "contradiction")
            tally.note(failed=tuple(dict.fromkeys(refuted)))
        if action == "acknowledge" and not self._will_do(best):
            tally.note(actions=(action,))
            return self._acknowledged(request, best.completion)
        return best.completion

    def _will_do(self, draft: _Draft) -> bool:
        if draft.verdict.status != "unknown":
            return draft.verdict.status == "passed"
        return not draft.scores or fmean(draft.scores.values()) >= self._settings.threshold

    async def _draft(self, model: ChatModel, request: Json, sent: Json, tally: Tally) -> _Draft:
        completion = await tally.complete(model, sent)
        verdict = await self._checks.check(asked_in(request).answered(completion))
        undecided = verdict.status == "unknown"
        scores = await self._scorer.scores(request, tally, text_of(completion)) if undecided else {}
        return _Draft(completion, verdict, scores)

    async def _next(self, request: Json, drafts: list[_Draft], tally: Tally) -> _Draft:
        if self._senior and self._settings.action == "escalate":
            return await self._draft(self._senior, request, request, tally)
        again = sampled(request, len(drafts), max(request.get("temperature") or 0, _RETRY_TEMPERATURE))
        if self._settings.action == "revise":
            # One turn, not a second: a reply to criticism apologises, and is no answer to the caller.
            messages = with_text(request["messages"], await self._criticism(request, drafts[-1]))
            again = with_messages(request if len(drafts) == 1 else again, messages)
        return await self._draft(self.inner, request, again, tally)

    async def _criticism(self, request: Json, draft: _Draft) -> str:
        quoted = f"An earlier answer was:\n{text_of(draft.completion)[:_LONGEST_QUOTE]}\n"
        if draft.verdict.status == "unknown":
            weakest = min(draft.scores, key=draft.scores.__getitem__)
            aim = weakest.removeprefix("self_") if weakest.startswith("self_") else "quality"
            return f"{quoted}Write an answer with better {aim}."
        # The verdict's own evidence may quote the reference or a test, which the model must not see.
        blind = asked_in(request).model_copy(update={"reference": None, "tests": ()})
        verdict = await self._checks.check(blind.answered(draft.completion))
        if verdict.status == "contradiction":
            return f"Avoid this fault: {verdict.evidence}"
        return f"{quoted}It is wrong. Give the right answer."

    def _acknowledged(self, request: Json, completion: Json) -> Json:
        """Words would break a JSON answer, so there only the report says so."""
        if wants_json(request):
            return completion
        [choice] = completion["choices"]
        content = f"{text_of(completion)}\n\n{self._settings.acknowledgement}"
        return completion | {"choices": [choice | {"message": choice["message"] | {"content": content}}]}
