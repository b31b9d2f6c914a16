"""Routing inside a gateway. A gateway with none configured has no such layer."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from ...core.live import Route
from ...core.records import Reply
from ...core.settings.root import Settings
from ...core.store import Store
from ..agent.completions import as_chunks
from ..agent.strategy import offers_tools
from ..attempt import Deliver
from ..chat_model import Json
from ..chat_request import ChatRequest
from ..dispatcher import Dispatcher
from ..fleet import Fleet
from ..worker import Worker
from .contest import Contests
from .deliberation import Court, Deliberation
from .evidence import Evidence
from .holding import HoldingRecorder
from .learnt import Learnt
from .ledger import Entry, Ledger, comes_with_truth
from .replies import KEY, Account, as_asked, token_logprobs
from .router import Destination
from .specialists import Specialist, Specialists

_FIT = "Run `verdigris routing fit`."


class RoutingLayer:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        recorder: HoldingRecorder,
        shared: Dispatcher,
        dispatcher_for: Callable[[Fleet], Dispatcher],
    ) -> None:
        self._settings, self._store, self._evidence = settings, store, Evidence(settings, store)
        self._court = Court(
            settings,
            Specialists(settings.routing, shared, dispatcher_for),
            Contests(settings.routing, self._evidence),
            recorder,
            Ledger(store, recorder, self._evidence),
            Learnt().refreshed(store),
        )
        self._classifier, self._reader = Worker("router"), Worker("learnt")

    def start(self) -> None:
        self._court.specialists.start()

    async def serve(self, request: ChatRequest, routes: Mapping[str, Route], deliver: Deliver) -> Json | None:
        court, to = self._court, await self._destination(request)
        specialists = court.specialists.of(to.fields, routes)
        # A tool call is no answer to judge, and a caller who wants several answers chooses among them.
        if offers_tools(request.body) or request.body.get("n", 1) > 1:
            specialists = specialists[:1]
        if len(specialists) == 1 and not court.if_unsure(to):
            return await self._pass_through(request, to, specialists[0], deliver)
        completion = await Deliberation(court, request, to).answer(specialists)
        if not request.stream:
            return completion
        for chunk in as_chunks(completion, request.body, KEY):
            await deliver(chunk)
        return None

    async def keep_up(self) -> None:
        """Store what was decided, and take up a router or a calibration that is new."""
        await self._court.ledger.flush()
        learnt = await self._reader.run(self._court.learnt.refreshed, self._store)
        self._court = replace(self._court, learnt=learnt)

    def problems(self, routes: Mapping[str, Route]) -> list[str]:
        court, routing = self._court, self._settings.routing
        found = court.specialists.problems()
        if routing.specialists and court.learnt.router is None:
            found.append(f"There is no router, so only requests that name a field reach a specialist. {_FIT}")
        for field in routing.unsure if routes else ():
            found += [
                f"{version.name} is not calibrated on {field}, so it counts as unsure there. {_FIT}"
                for version in court.specialists.of([field], routes)[0].versions
                if version.name not in court.learnt.maps.get(field, {})
            ]
        return found

    async def finish(self, seconds: float) -> None:
        """Let late specialists end, so that their calls are stored."""
        await self._court.contests.finish(seconds)
        with suppress(Exception):  # The recorder reports a database that is down.
            await asyncio.wait_for(self._court.ledger.flush(), seconds)

    async def close(self) -> None:
        await self._court.specialists.close()
        self._evidence.close()

    async def _destination(self, request: ChatRequest) -> Destination:
        router, question = self._court.learnt.router, request.question
        if request.names_field or router is None:
            return Destination.only("named" if request.names_field else "no_router", question.field)
        return await self._classifier.run(router.destination, question.prompt, self._settings)

    async def _pass_through(
        self, request: ChatRequest, to: Destination, specialist: Specialist, deliver: Deliver
    ) -> Json | None:
        """One specialist, whose stream reaches the client as it is written."""
        court, field = self._court, specialist.field
        logprobs: list[float] = []

        def shaped(reply: Json) -> Json:
            logprobs.extend(token_logprobs(reply))
            choices: list[Json] = reply.get("choices") or []
            if any(
                not each.get("index") and ("message" in each or each.get("finish_reason")) for each in choices
            ):
                scored = Reply(text="", token_logprobs=tuple(logprobs))
                confidence = court.confidence(field, reply["model"], scored)
                account = Account(
                    path=to.path, probabilities=dict(to.probabilities), field=field, confidence=confidence
                )
                court.ledger.add(Entry(reply["id"], account, comes_with_truth(request.question)))
                reply = reply | {KEY: account.model_dump()}
            return as_asked(reply, request.body)

        completion = await specialist.serve(
            request, lambda chunk: deliver(shaped(chunk)), logprobs=court.reads_logprobs(field)
        )
        return completion and shaped(completion)
