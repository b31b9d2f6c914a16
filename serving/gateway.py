"""A running gateway, less its HTTP: it follows the store's routes, and tells the store that it lives."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import Random, SystemRandom

from ..core.errors import VerdigrisError
from ..core.live import Feedback, GatewayRecord, Route
from ..core.records import ModelVersion
from ..core.rollouts import Rollouts
from ..core.settings.root import Settings
from ..core.store import Store
from ..core.traffic import Traffic, shadow_id
from .agent_layer import agent_layer
from .attempt import Deliver
from .chat_model import ChatError, ChatModel, Json, Upstream
from .chat_request import ChatRequest
from .dispatcher import Dispatcher
from .fleet import Fleet, Sources
from .metrics import Metrics
from .recorder import Recorder
from .routing.holding import HoldingRecorder
from .routing.layer import RoutingLayer
from .worker import Worker, cause_of

_POLL_SECONDS = 0.2
_HEARTBEAT_SECONDS = 0.5
_WATCH_SECONDS = 5
_STORE_SECONDS = 10
_LEARN_SECONDS = 0.5


class Gateway:
    def __init__(
        self,
        id: str,
        settings: Settings,
        store: Store,
        upstream: Upstream,
        sources: Sources,
        base_hash: str | None = None,
        random: Random | None = None,
    ) -> None:
        """With no `base_hash`, the base is named after the store's last cycle."""
        self.id, self.settings, self.store, self._base_hash = id, settings, store, base_hash
        self.metrics = metrics = Metrics()
        self._traffic, self._rollouts = Traffic(store), Rollouts(store)
        self._fleet = Fleet(upstream, sources, self._base_name({}))
        recorder = HoldingRecorder if settings.routing.watched else Recorder
        self._recorder = recorder(self._traffic, id, settings.serve.buffer_megabytes * 2**20, metrics)
        self._agent = agent_layer(settings, store)
        dispatcher_for = partial(
            Dispatcher,
            recorder=self._recorder,
            metrics=metrics,
            settings=settings.serve,
            clock=store.clock,
            random=random or SystemRandom(),
            around=self._agent and self._agent.around,
        )
        self._dispatcher, self._routing = dispatcher_for(self._fleet), None
        if isinstance(self._recorder, HoldingRecorder):
            self._routing = RoutingLayer(settings, store, self._recorder, self._dispatcher, dispatcher_for)
        self._routes: dict[str, Route] = {}
        self._troubles: dict[str, str] = {}
        self._reader, self._reporter, self._amender = (
            Worker("routes"),
            Worker("heartbeat"),
            Worker("feedback"),
        )
        metrics.problems.set_function(lambda: len(self.problems()))

    @asynccontextmanager
    async def running(self, address: str) -> AsyncGenerator[None]:
        await self.read_routes()
        await self._report(address, self.store.clock())
        chores = [
            self._recorder.run(),
            self._repeat(self.read_routes, _POLL_SECONDS, "Routes cannot be read, and stay as they were"),
            self._repeat(
                lambda: self._report(address, self.store.clock()),
                _HEARTBEAT_SECONDS,
                "The heartbeat cannot be stored",
            ),
        ]
        chores.append(self._repeat(self._watch_checks, _WATCH_SECONDS, "Rollouts are held up"))
        if self._agent:
            learn = partial(self._agent.learn, self._settled_blues)
            chores.append(
                self._repeat(learn, _LEARN_SECONDS, "The agent layer is not learning", patience=None)
            )
        if self._routing:
            self._routing.start()
            trouble = "Routing is not stored, or a new router cannot be read"
            chores.append(self._repeat(self._routing.keep_up, _LEARN_SECONDS, trouble, patience=None))
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            if self._routing:
                await self._routing.finish(_STORE_SECONDS)
            await self._dispatcher.finish_copies(_STORE_SECONDS)
            await self._recorder.flush(_STORE_SECONDS)
            for task in tasks:
                task.cancel()
            await self._fleet.close()
            for layer in filter(None, (self._agent, self._routing)):
                await layer.close()
            with suppress(Exception):  # Silence says the same, a little later.
                await asyncio.wait_for(self._report(address, seen=0), _STORE_SECONDS)

    async def serve(self, request: ChatRequest, deliver: Deliver) -> Json | None:
        if self._routing:
            serve = partial(self._routing.serve, request, self._routes)
        else:
            route = self._routes.get(request.question.field) or self._routes["general"]
            serve = partial(self._dispatcher.serve, request, route)
        return await (self._agent.attributing(request, serve, deliver) if self._agent else serve(deliver))

    async def add_feedback(self, id: str, feedback: Feedback) -> None:
        """Durable when it returns."""
        if not await self._recorder.is_settled(id):
            raise ChatError(503, f"{id} is not stored yet. Send the feedback again.")
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                # No client saw a shadow copy, so none can judge it.
                found = not id.endswith(shadow_id("")) and await self._amender.run(
                    self._traffic.add_feedback, id, feedback
                )
        except Exception as error:
            raise ChatError(503, "the database did not take the feedback. Send it again.") from error
        if not found:
            raise ChatError(404, f'no interaction "{id}". Give the id of a reply that is still stored.')
        self.metrics.feedback.inc()

    @property
    def can_serve(self) -> bool:
        return self._dispatcher.sides(self._routes["general"])[0].model is not None

    def problems(self) -> list[str]:
        return [*self._model_problems(), *filter(None, [self._recorder.problem]), *self._troubles.values()]

    def _model_problems(self) -> list[str]:
        return [*self._fleet.problems(), *(self._routing.problems(self._routes) if self._routing else ())]

    async def read_routes(self) -> None:
        self._routes, self._fleet.base.name = await self._reader.run(
            lambda: (routes := self._rollouts.routes(), self._base_name(routes))
        )
        self._fleet.follow(self._routes)
        self.metrics.share.clear()
        for field, route in self._routes.items():
            self.metrics.share.labels(field).set(route.rollout.state.share if route.rollout else 0)

    def _settled_blues(self) -> list[tuple[ChatModel, ModelVersion]]:
        """Those that are loaded, and that no rollout may yet replace or take back."""
        bare = ModelVersion(base_hash=self._base_hash or "")
        blues = [route.blue for route in self._routes.values() if not route.rollout]
        return [(model, blue or bare) for blue in blues if (model := self._fleet[blue].model)]

    def _base_name(self, routes: dict[str, Route]) -> str:
        known = self._base_hash
        if known is None:
            blues = [route.rollout.blue for route in routes.values() if route.rollout]
            blues = blues or [route.blue for route in routes.values() if route.blue]
            if not blues and (cycle := self.store.last_cycle()):
                blues = [cycle.blue]
            known = blues[-1].base_hash if blues else None
        return ModelVersion(base_hash=known).name if known else "base"

    async def _watch_checks(self) -> None:
        if await self._reporter.run(self._traffic.checks_are_overdue):
            raise VerdigrisError("stored answers have waited over a minute for their checks")

    async def _report(self, address: str, seen: float) -> None:
        record = GatewayRecord(
            id=self.id,
            address=address,
            seen=seen,
            stored_until=self._recorder.stored_until(self.store.clock()),
            problem=" ".join(self._model_problems()) or None,
        )
        await self._reporter.run(self._traffic.report, record)

    async def _repeat(
        self,
        chore: Callable[[], Awaitable[None]],
        seconds: float,
        trouble: str,
        patience: float | None = _STORE_SECONDS,
    ) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                async with asyncio.timeout(patience):
                    await chore()
                self._troubles.pop(trouble, None)
            except Exception as error:
                self._troubles[trouble] = f"{trouble} ({cause_of(error)})."
