"""A scripted model, and the agent layer on a real store, driven as the gateway drives it."""

import asyncio
import itertools
from contextlib import ExitStack

import pytest

from verdigris.core.live import Feedback, Served
from verdigris.core.records import ModelVersion
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.traffic import Traffic
from verdigris.data.checks.markdown import message_text
from verdigris.serving.agent.agent import Agent
from verdigris.serving.agent.asked import asked_in
from verdigris.serving.agent.report import store_answers, take_report

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}


class Scripted:
    """Replies in turn, then repeats the last. A reply may be an error, or a function of the prompt."""

    def __init__(self, *replies):
        self.replies, self.requests, self.sent = list(replies), [], 0

    @property
    def prompts(self):
        return ["\n".join(map(message_text, request["messages"])) for request in self.requests]

    def _reply(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(self.prompts[-1]) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def complete(self, request):
        message = {"role": "assistant", "content": self._reply(request)}
        choices = [
            {"index": index, "message": message, "finish_reason": "stop"}
            for index in range(request.get("n", 1))
        ]
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m"} | {
            "choices": choices,
            "usage": USAGE,
        }

    async def stream(self, request):
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        for letter in self._reply(request):
            self.sent += 1
            yield head | {"choices": [{"index": 0, "delta": {"content": letter}, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
        if request.get("stream_options"):
            yield head | {"choices": [], "usage": USAGE}


class Layer:
    def __init__(self, settings, place, resources):
        self.settings, self._resources, self.now = settings, resources, 1_800_000_000.0
        self.store = Store(place, lambda: self.now)
        self.traffic, self._ids = Traffic(self.store), map("call-{}".format, itertools.count())
        self.blue = ModelVersion(base_hash="base")
        resources.callback(self.store.engine.dispose)
        self.restart()

    def restart(self):
        self.agent = self._resources.enter_context(Agent(self.settings, self.store))

    def request(self, question, user="ann", metadata=None, **more):
        messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
        return {"messages": messages, "user": user, "metadata": metadata} | more

    def ask(self, model, question, user="ann", senior=None, **more):
        """The answer is stored. Its id and report stay as `last` and `report`."""
        self.now += 1
        request = self.request(question, user, **more)
        self.completion = asyncio.run(self.agent.wrap(model, senior).complete(request))
        self.report, self.last = take_report(self.completion), next(self._ids)
        answer = asked_in(request).answered(self.completion, self.last)
        served = Served(
            interaction=answer.model_copy(update={"model": self.blue.name}), time=self.now, user=user
        )
        store_answers(self.traffic, "test", [(served, self.report)])
        return answer.response

    def tell(self, question, answer, user="ann", metadata=None, **feedback):
        """One call, any feedback on it, and the background work."""
        self.ask(Scripted(answer), question, user, metadata=metadata)
        if feedback:
            self.traffic.add_feedback(self.last, Feedback(**feedback))
        self.tick()
        return self.last

    def tick(self):
        while self.agent.tick():
            pass

    def seen(self, question, user="ann", **more):
        """The prompt that the model is given."""
        model = Scripted("Hm.")
        asyncio.run(self.agent.wrap(model).complete(self.request(question, user, **more)))
        return model.prompts[0]

    def chunks(self, model, question, **more):
        async def read():
            return [chunk async for chunk in self.agent.wrap(model).stream(self.request(question, **more))]

        return asyncio.run(read())


@pytest.fixture
def scripted():
    return Scripted


@pytest.fixture
def layer(tmp_path, tiny_embedder):
    with ExitStack() as resources:

        def make(place=tmp_path / "state.db", embedder=tiny_embedder, **agent):
            settings = Settings(workspace=tmp_path, agent=agent, checks={"embedding_model": embedder})
            return Layer(settings, place, resources)

        yield make


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, tmp_path):
    return tmp_path / "state.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
