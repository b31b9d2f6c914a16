"""A running gateway, less its HTTP: it follows the store's routes, and tells the store that it lives."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import Random, SystemRandom

from ..core.errors import VerdigrisError
from ..core.live import Feedback, GatewayRecord, Route
from ..core.records import ModelVersion
from ..core.rollouts import Rollouts
from ..core.settings.agent import AgentSettings
from ..core.settings.root import Settings
from ..core.store import Store
from ..core.traffic import Traffic
from .attempt import Deliver
from .chat_model import ChatModel, Json, Upstream
from .chat_request import ChatRequest
from .dispatcher import Dispatcher
from .feedback_desk import FeedbackDesk
from .fleet import Fleet, Sources
from .metrics import Metrics
from .recorder import Recorder
from .routing.holding import HoldingRecorder
from .upkeep import Upkeep
from .worker import Worker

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
        self._feedback = FeedbackDesk(self._traffic, self._recorder, id)
        self._agent = self._routing = None
        if settings.agent != AgentSettings():  # Importing the two layers takes a third of a start.
            from .agent_layer import AgentLayer

            self._agent = AgentLayer(settings, store)
        dispatcher_for = partial(
            Dispatcher,
            recorder=self._recorder,
            metrics=metrics,
            settings=settings.serve,
            clock=store.clock,
            random=random or SystemRandom(),
            around=self._agent and self._agent.around,
        )
        self._dispatcher = dispatcher_for(self._fleet)
        if isinstance(self._recorder, HoldingRecorder):
            from .routing.layer import RoutingLayer

            self._routing = RoutingLayer(settings, store, self._recorder, self._dispatcher, dispatcher_for)
        self._routes: dict[str, Route] = {}
        self._upkeep, self._reader, self._reporter = Upkeep(), Worker("routes"), Worker("heartbeat")
        metrics.problems.set_function(lambda: len(self.problems()))

    @asynccontextmanager
    async def running(self, address: str) -> AsyncGenerator[None]:
        await self.read_routes()
        await self._report(address)
        recording = asyncio.create_task(self._recorder.run())
        self._start_upkeep(address)
        try:
            yield
        finally:
            if self._routing:
                await self._routing.finish(_STORE_SECONDS)
            await self._dispatcher.finish_copies(_STORE_SECONDS)
            await self._recorder.flush(_STORE_SECONDS)
            recording.cancel()
            self._upkeep.stop()
            await self._fleet.close()
            for layer in filter(None, (self._agent, self._routing)):
                await layer.close()
            with suppress(Exception):  # Silence says the same, a little later.
                await asyncio.wait_for(self._report(address, stopped=True), _STORE_SECONDS)

    def _start_upkeep(self, address: str) -> None:
        for chore, seconds, trouble in (
            (self.read_routes, _POLL_SECONDS, "Routes cannot be read, and stay as they were"),
            (partial(self._report, address), _HEARTBEAT_SECONDS, "The heartbeat cannot be stored"),
            (self._watch_checks, _WATCH_SECONDS, "Rollouts are held up"),
        ):
            self._upkeep.repeat(chore, seconds, trouble, patience=_STORE_SECONDS)
        if self._agent:
            learn = partial(self._agent.learn, self._settled_blues)
            self._upkeep.repeat(learn, _LEARN_SECONDS, "The agent layer is not learning")
        if self._routing:
            self._routing.start()
            trouble = "Routing is not stored, or a new router cannot be read"
            self._upkeep.repeat(self._routing.keep_up, _LEARN_SECONDS, trouble)

    async def serve(self, request: ChatRequest, deliver: Deliver) -> Json | None:
        if self._routing:
            serve = partial(self._routing.serve, request, self._routes)
        else:
            route = self._routes.get(request.question.field) or self._routes["general"]
            serve = partial(self._dispatcher.serve, request, route)
        return await (self._agent.attributing(request, serve, deliver) if self._agent else serve(deliver))

    async def add_feedback(self, id: str, feedback: Feedback) -> None:
        await self._feedback.add(id, feedback)
        self.metrics.feedback.inc()

    @property
    def can_serve(self) -> bool:
        return self._dispatcher.sides(self._routes["general"])[0].model is not None

    def problems(self) -> list[str]:
        return [*self._model_problems(), *filter(None, [self._recorder.problem]), *self._upkeep.problems]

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

    async def _report(self, address: str, *, stopped: bool = False) -> None:
        now = self.store.clock()
        record = GatewayRecord(
            id=self.id,
            address=address,
            seen=0 if stopped else now,
            stored_until=self._recorder.stored_until(now),
            problem=" ".join(self._model_problems()) or None,
        )
        await self._reporter.run(self._traffic.report, record)
