"""One configuration of the agent layer, driven as the gateway drives it."""

import asyncio
import time
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from verdigris.core.live import Feedback, Served
from verdigris.core.records import Reply, Task, Verdict
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.traffic import Traffic
from verdigris.serving.agent.agent import Agent
from verdigris.serving.agent.asked import asked_in
from verdigris.serving.agent.report import Report, report_in, store_answers
from verdigris.serving.chat_model import ChatModel, Json

ANSWER_TOKENS = 32
_USER = "one user"


class Outcome(NamedTuple):
    task: Task
    served: Served
    report: Report
    reply: Reply
    verdict: Verdict
    tokens: int

    @property
    def correct(self) -> bool:
        return self.verdict.status == "passed"


class Arm:
    def __init__(self, model: ChatModel, database: Path, settings: Json) -> None:
        store = Store(database)
        self.agent = Agent(Settings.model_validate({"agent": settings}), store)
        self._stack, self._traffic = self.agent.wrap(model), Traffic(store)

    async def ask(self, tasks: list[Task]) -> list[Outcome]:
        return await asyncio.gather(*map(self._ask, tasks))

    def learn(self, outcomes: list[Outcome]) -> float:
        """The references arrive only now, as feedback. Returns the seconds that the layer took over it."""
        store_answers(self._traffic, "benchmark", [(each.served, each.report) for each in outcomes])
        for each in outcomes:
            self._traffic.add_feedback(each.served.interaction.id, Feedback(reference=each.task.reference))
        start = time.perf_counter()
        while self.agent.tick():
            pass
        return time.perf_counter() - start

    async def _ask(self, task: Task) -> Outcome:
        request = request_for(task)
        completion = await self._stack.complete(request)
        answer = asked_in(request).answered(completion, uuid4().hex)
        verdict = await self.agent.checks.check(answer.model_copy(update={"reference": task.reference}))
        served = Served(interaction=answer, time=time.time(), user=_USER)
        logprobs = tuple(token["logprob"] for token in completion["choices"][0]["logprobs"]["content"])
        reply = Reply(text=answer.response, finish_reason=answer.finish_reason, token_logprobs=logprobs)
        return Outcome(
            task, served, report_in(completion), reply, verdict, completion["usage"]["total_tokens"]
        )


def request_for(task: Task) -> Json:
    decoding = {"temperature": 0, "seed": 0, "max_tokens": ANSWER_TOKENS, "logprobs": True}
    return decoding | {"messages": task.prompt, "user": _USER, "metadata": {"field": task.field}}
