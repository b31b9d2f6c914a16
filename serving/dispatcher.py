"""Serving one request on one route: draw a side, ask it, and store what came of it."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from random import Random

from pydantic import ValidationError

from ..core.decisions import Side
from ..core.live import Draw, LiveRollout, Route, Served
from ..core.records import Interaction
from ..core.settings.serving import ServeSettings
from ..core.traffic import shadow_id
from .attempt import Around, Attempt, Deliver, Limits, limits_for
from .call_ids import new_call_id
from .chat_model import REQUEST_ID_HEADER, ChatError, Json
from .chat_request import ChatRequest
from .fleet import Fleet, Version
from .metrics import Metrics
from .recorder import Recorder
from .split import draw_in_shadow, draw_side


@dataclass(slots=True)
class _Call:
    """What will be one record."""

    id: str
    time: float
    request: ChatRequest
    limits: Limits
    draw: Draw | None = None
    copy_of: str | None = None
    attempts: list[Attempt] = field(default_factory=list[Attempt])


class Dispatcher:
    def __init__(
        self,
        fleet: Fleet,
        recorder: Recorder,
        metrics: Metrics,
        settings: ServeSettings,
        clock: Callable[[], float],
        random: Random,
        around: Around | None = None,
    ) -> None:
        self._fleet, self._recorder, self._metrics, self._settings = fleet, recorder, metrics, settings
        self._clock, self._random, self._around = clock, random, around
        self._copies: set[asyncio.Task[None]] = set()

    async def serve(self, request: ChatRequest, route: Route, deliver: Deliver) -> Json | None:
        """Returns the completion, or gives `deliver` the chunks of a stream. By then the call is stored.

        Their `id` is the interaction's, and their `model` the version that answered.
        """
        blue, green = self.sides(route, draws=request.may_be_stored)
        now = self._clock()
        call = _Call(new_call_id(now), now, request, limits_for(request, blue, self._settings))
        copy = None
        if route.rollout and green and route.rollout.state.hold == "shadow":
            copy, green = self._start_copy(call, route.rollout, green), None
        elif route.rollout and green:
            call.draw = draw_side(route.rollout, request.user or request.session, self._random)
            green = green if call.draw.side == "green" else None
        try:
            with self._recording(call, blue, green):
                completion = await self._answer(call, blue, green, deliver)
        except ChatError as error:
            error.headers[REQUEST_ID_HEADER] = call.id
            raise
        except asyncio.CancelledError:
            if copy and call.attempts[-1].latency is None:  # A client that left would have left GREEN too.
                copy.cancel()
            raise
        await self._recorder.is_settled(call.id)
        return completion

    def sides(self, route: Route, *, draws: bool = True) -> tuple[Version, Version | None]:
        """Who answers, and who may take a share. Nothing is drawn unless both sides can serve."""
        if route.rollout is None:
            return self._fleet[route.blue], None
        blue, green = self._fleet[route.rollout.blue], self._fleet[route.rollout.green]
        if draws and blue.model and green.model:
            return blue, green
        promoted = route.rollout.state.phase == "promoted"
        return green if promoted and (green.model or not green.tried.is_set()) else blue, None

    async def finish_copies(self, seconds: float) -> None:
        if self._copies:
            for late in (await asyncio.wait(self._copies, timeout=seconds))[1]:
                late.cancel()

    async def _answer(
        self, call: _Call, blue: Version, green: Version | None, deliver: Deliver
    ) -> Json | None:
        if green:
            try:
                return await self._ask(call, green, "green", deliver)
            except ChatError:
                if call.attempts[0].first_byte is not None:
                    raise
        return await self._ask(call, blue, "blue", deliver)

    async def _ask(self, call: _Call, version: Version, side: Side, deliver: Deliver) -> Json | None:
        call.attempts.append(attempt := Attempt(version, side, call.limits, self._around))
        stamp = {"id": call.id, "model": version.name}
        completion = await attempt.run(call.request, lambda chunk: deliver(chunk | stamp))
        return completion and completion | stamp

    def _start_copy(self, call: _Call, rollout: LiveRollout, green: Version) -> asyncio.Task[None] | None:
        if len(self._copies) >= self._settings.copies_in_flight:
            self._metrics.skipped_copies.inc()
            return None
        copy = replace(call, id=shadow_id(call.id), copy_of=call.id, attempts=[])
        draw = draw_in_shadow(rollout, self._random)
        (copy if draw.side == "green" else call).draw = draw
        task = asyncio.create_task(self._answer_unseen(copy, green))
        self._copies.add(task)
        task.add_done_callback(self._copies.discard)
        return task

    async def _answer_unseen(self, copy: _Call, green: Version) -> None:
        with suppress(ChatError), self._recording(copy, green):
            await self._ask(copy, green, "green", _discard)

    @contextmanager
    def _recording(self, call: _Call, *versions: Version | None) -> Generator[None]:
        """Keeps the versions loaded, and stores the call however it ends."""
        self._recorder.expect(call.id, call.time, keep=call.request.may_be_stored)
        for version in filter(None, versions):
            version.requests += 1
        try:
            yield
        finally:
            for version in filter(None, versions):
                version.requests -= 1
            self._store(call)
            for attempt in call.attempts:
                self._metrics.count_call(call.request.question.field, attempt.side, attempt.latency)

    def _store(self, call: _Call) -> None:
        try:
            self._recorder.add(_served(call), call.request.size, call.attempts[-1].report)
        except ValidationError:  # Left expected, it would hold up every rollout for good.
            self._recorder.lose(call.id)


async def _discard(_: Json) -> None:
    pass


def _served(call: _Call) -> Served:
    drawn, last, request, draw = call.attempts[0], call.attempts[-1], call.request, call.draw
    probability = 1.0
    if draw and not draw.shadow:
        probability = draw.green_probability if last.side == "green" else 1 - draw.green_probability
    interaction = Interaction(
        **request.question.question_fields(),
        **last.transcript.answer_fields(whole=last.latency is not None),
        id=call.id,
        model=last.version.name,
        probability=probability,
        timestamp=datetime.fromtimestamp(call.time, UTC),
        session=request.session,
    )
    return Served(
        interaction=interaction,
        time=call.time,
        user=request.user,
        draw=draw,
        failed=drawn.failed if draw else drawn.latency is None,
        latency=drawn.latency,
        copy_of=call.copy_of,
        has_media=request.has_media,
        mean_logprob=last.transcript.mean_logprob,
    )
