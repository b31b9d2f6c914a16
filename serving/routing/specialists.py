"""Who answers for a field: its own line of versions, an endpoint of its own, or else the general model."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...core.live import Route
from ...core.records import ModelVersion
from ...core.settings.routing import RoutingSettings, endpoint_name
from ...core.settings.serving import ServerSettings, UpstreamSettings
from ..attempt import Deliver
from ..chat_model import ChatModel, Json
from ..chat_request import ChatRequest
from ..dispatcher import Dispatcher
from ..fleet import Fleet, Sources, Version
from ..remote.upstream import RemoteUpstream


@dataclass(frozen=True, slots=True)
class Specialist:
    field: str
    dispatcher: Dispatcher
    route: Route

    async def serve(self, request: ChatRequest, deliver: Deliver, *, logprobs: bool) -> Json | None:
        """With its own draw, and stored under its own field."""
        body = request.body | {"logprobs": True} if logprobs else request.body
        question = request.question.model_copy(update={"field": self.field})
        return await self.dispatcher.serve(
            replace(request, body=body, question=question), self.route, deliver
        )

    @property
    def versions(self) -> list[Version]:
        return [each for each in self.dispatcher.sides(self.route) if each]

    def model(self, version: str) -> ChatModel | None:
        return next((each.model for each in self.versions if each.name == version), None)


def _no_adapter(_: ModelVersion) -> None:
    """An endpoint has one model, and no versions."""


class Specialists:
    def __init__(
        self, settings: RoutingSettings, shared: Dispatcher, dispatcher_for: Callable[[Fleet], Dispatcher]
    ) -> None:
        self._shared, self._fleets = shared, list[Fleet]()

        def endpoint(server: ServerSettings) -> Dispatcher:
            upstream = UpstreamSettings(url=server.url, model=server.model, key_variable=server.key_variable)
            fleet = Fleet(RemoteUpstream(upstream), Sources(_no_adapter, None), endpoint_name(server))
            self._fleets.append(fleet)
            return dispatcher_for(fleet)

        self._endpoints = {each.field: endpoint(each) for each in settings.specialists if each.url}
        self._stronger = endpoint(settings.stronger) if settings.stronger.url else None

    def start(self) -> None:
        for fleet in self._fleets:
            fleet.follow({})

    def of(self, fields: Sequence[str], routes: Mapping[str, Route]) -> list[Specialist]:
        """The general model answers once, for the first of the fields that it stands in for."""
        found: dict[str, Specialist] = {}
        for field in fields:
            if field in self._endpoints:
                found[field] = Specialist(field, self._endpoints[field], Route())
            else:
                line = field if field in routes else "general"
                found.setdefault(line, Specialist(field, self._shared, routes[line]))
        return list(found.values())

    def stronger(self, field: str) -> Specialist | None:
        return self._stronger and Specialist(field, self._stronger, Route())

    def problems(self) -> list[str]:
        return [problem for fleet in self._fleets for problem in fleet.problems()]

    async def close(self) -> None:
        await asyncio.gather(*(fleet.close() for fleet in self._fleets))
