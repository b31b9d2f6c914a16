"""Taking feedback, which can arrive before this or another gateway has stored its call."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from ..core.live import Feedback
from ..core.traffic import Traffic, shadow_id
from .call_ids import arrival_of
from .chat_model import ChatError
from .recorder import Recorder
from .worker import Worker

T = TypeVar("T")

_PATIENCE_SECONDS = 5.0
_HEARTBEATS_SECONDS = 1.0
"""After an outage of the database, every gateway has reported again by then."""
_LOOK_SECONDS = 0.1
_STORE_SECONDS = 10


class FeedbackDesk:
    def __init__(self, traffic: Traffic, recorder: Recorder, gateway: str) -> None:
        self._traffic, self._recorder, self._gateway = traffic, recorder, gateway
        self._worker = Worker("feedback")

    async def add(self, id: str, feedback: Feedback) -> None:
        """Durable when it returns. It is 404 only if no gateway has the call on its way to the store."""
        if id.endswith(shadow_id("")):  # No client saw a shadow copy, so none can judge it.
            raise _unknown(id)
        began, is_on_its_way = time.monotonic(), True
        while not (
            (is_settled := await self._recorder.is_settled(id))
            and await self._in_store(lambda: self._traffic.add_feedback(id, feedback))
        ):
            waited = time.monotonic() - began
            if is_on_its_way and waited > _PATIENCE_SECONDS:
                raise ChatError(503, f"{id} is not stored yet. Send the feedback again.")
            is_given_up = not is_on_its_way and waited > _HEARTBEATS_SECONDS
            if is_settled and (is_given_up or arrival_of(id) is None):
                raise _unknown(id)
            await asyncio.sleep(_LOOK_SECONDS)
            # Asked before the next try, or the call could be stored between the two.
            is_on_its_way = not is_settled or await self._in_store(lambda: self._another_may_hold(id))

    def _another_may_hold(self, id: str) -> bool:
        """A silent gateway counts: it may only have lost the database. One that stopped has `seen` 0."""
        arrival = arrival_of(id) or 0
        others = (each for each in self._traffic.gateways() if each.id != self._gateway)
        return any(each.seen and each.stored_until <= arrival for each in others)

    async def _in_store(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                return await self._worker.run(work)
        except Exception as error:
            raise ChatError(503, "the database did not take the feedback. Send it again.") from error


def _unknown(id: str) -> ChatError:
    advice = "Give the id of a reply that is still stored. One to a request with store: false is not."
    return ChatError(404, f'no interaction "{id}". {advice}', param="id")
