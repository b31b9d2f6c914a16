"""The agent layer inside a gateway: around every version alike, and learning between requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from ..core.errors import InputError
from ..core.records import ModelVersion
from ..core.settings.root import Settings
from ..core.store import Store
from .agent.agent import Agent
from .agent.asked import KEY, Asked
from .agent.learning.learning import holder_of
from .agent.learning.minds import Holder
from .attempt import Deliver
from .chat_model import ChatModel, Json
from .chat_request import ChatRequest
from .remote.upstream import NamedModel

_REVIEW_SECONDS = 30


class AgentLayer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._senior = _senior(settings)
        self._agent, self._reviewed = Agent(settings, store), -float("inf")
        self._review: asyncio.Task[None] | None = None
        self._unattributed: dict[str, Holder] = {}

    def around(self, model: ChatModel, request: ChatRequest) -> tuple[ChatModel, Json]:
        """The model to ask, and the body to give it."""
        asked = Asked(
            **request.question.question_fields(),  # As it is stored, or no correction would match it.
            user=request.user,
            session=request.session,
            identity=request.identity,
            persona=request.persona,
        )
        return self._agent.wrap(model, self._senior), request.body | {KEY: asked}

    async def attributing(
        self, request: ChatRequest, serve: Callable[[Deliver], Awaitable[Json | None]], deliver: Deliver
    ) -> Json | None:
        """Serve it, and note whose work the answer is. Its id is first known from the answer."""
        if not (
            self._agent.learning.is_on and request.may_be_stored and (request.identity or request.persona)
        ):
            return await serve(deliver)
        holder = holder_of(request.persona, request.identity)

        async def noting(chunk: Json) -> None:
            self._unattributed[chunk["id"]] = holder
            await deliver(chunk)

        if completion := await serve(noting):
            self._unattributed[completion["id"]] = holder
        return completion

    async def learn(self, blues: Callable[[], list[tuple[ChatModel, ModelVersion]]]) -> None:
        """One round. What asks a model comes seldom, since it takes that model's time from users."""
        await self._attribute()
        while await asyncio.to_thread(self._agent.tick):
            await self._attribute()
        # Trials may take minutes, and corrections must not wait for them.
        if self._review and self._review.done():
            ended, self._review, self._reviewed = self._review, None, time.monotonic()
            ended.result()
        if not self._review and time.monotonic() - self._reviewed > _REVIEW_SECONDS and (serving := blues()):
            self._review = asyncio.create_task(self._review_each(serving))

    async def _review_each(self, blues: list[tuple[ChatModel, ModelVersion]]) -> None:
        for model, version in blues:
            await self._agent.review(model, version)

    async def _attribute(self) -> None:
        if calls := list(self._unattributed.items()):
            await asyncio.to_thread(self._agent.learning.attribute, calls)
            for id, _ in calls:
                self._unattributed.pop(id, None)

    async def close(self) -> None:
        if self._review:
            self._review.cancel()
            await asyncio.gather(self._review, return_exceptions=True)
        with suppress(SQLAlchemyError):  # Those calls then teach nothing.
            await self._attribute()
        self._agent.checks.close()
        if self._senior:
            await self._senior.close()


def _senior(settings: Settings) -> NamedModel | None:
    reflection = settings.agent.reflection
    if not (reflection.enabled and reflection.action == "escalate"):
        return None
    if not (reflection.escalate_to and settings.serve.upstream.url):
        raise InputError("agent.reflection.action: escalate needs escalate_to and serve.upstream.url.")
    return NamedModel(settings.serve.upstream.model_copy(update={"model": reflection.escalate_to}))
