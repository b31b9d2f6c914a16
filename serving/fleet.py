"""The versions that the routes need: each loaded, proved, and let go when its last request has ended."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..core.errors import VerdigrisError
from ..core.live import Route
from ..core.progress import notice
from ..core.prompts import weights_of
from ..core.records import ModelVersion, Question
from .agent.prompt import Prompted
from .chat_model import ChatError, ChatModel, Upstream
from .probe import answers_differently
from .worker import cause_of

_TICK_SECONDS = 0.1
_LINGER_SECONDS = 2.0
"""Other gateways on the same server have seen the new routes by then."""
_LOAD_SECONDS = 300
_WAIT_SECONDS = 60
_RECHECK_SECONDS = 300
_QUICK_PROBE_SECONDS = 6
"""A slower one is repeated less often, so that probes take at most 2% of a server's time."""
_LONGEST_RETRY_SECONDS = 15
_FAILURES_TO_REPORT = 3
_LATENCIES = 100


class Sources(NamedTuple):
    """Where a version's files are. Both may block."""

    adapter: Callable[[ModelVersion], Path | None]
    prompts: Callable[[ModelVersion], Sequence[Question]] | None
    """To probe it with. None for an upstream that applies the weights in this process."""


@dataclass(eq=False)
class Version:
    name: str
    model: ChatModel | None = None
    """None until it may have traffic."""
    problem: str | None = None
    requests: int = 0
    failures: int = 0
    """In a row."""
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=_LATENCIES))
    """Of its last answers that were not streamed."""
    wanted_until: float = math.inf
    tried: asyncio.Event = field(default_factory=asyncio.Event)

    async def ready(self) -> ChatModel:
        """Waits for a first load, as after a rollback. No other version ever stands in."""
        if not self.tried.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self.tried.wait()
        if self.model is None:
            raise ChatError(503, f"{self.name} cannot be served now. The gateway's health says why.")
        return self.model


class _SameAsBaseError(VerdigrisError):
    pass


class Fleet:
    def __init__(self, upstream: Upstream, sources: Sources, base_name: str) -> None:
        self._upstream, self._sources = upstream, sources
        self.base = Version(base_name)
        self._adapters: dict[ModelVersion, Version] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    def __getitem__(self, version: ModelVersion | None) -> Version:
        return self._adapters[version] if version and _is_more_than_the_base(version) else self.base

    def follow(self, routes: Mapping[str, Route]) -> None:
        if not self._keepers:
            self._start(None, self.base)
        wanted = [version for route in routes.values() for version in _versions(route)]
        for version in wanted:
            if version not in self._adapters:
                self._adapters[version] = Version(version.name)
                self._start(version, self._adapters[version])
        for version, held in self._adapters.items():
            soon = min(held.wanted_until, time.monotonic() + _LINGER_SECONDS)
            held.wanted_until = math.inf if version in wanted else soon

    def problems(self) -> list[str]:
        return [
            f"{held.name}: {held.problem or f'its last {held.failures:,} calls failed.'}"
            for held in (self.base, *self._adapters.values())
            if held.wanted_until == math.inf and (held.problem or held.failures >= _FAILURES_TO_REPORT)
        ]

    async def close(self) -> None:
        """Adapters stay loaded, for other gateways and for the next start."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await self._upstream.close()

    def _start(self, version: ModelVersion | None, held: Version) -> None:
        prompt = version and version.prompt_version
        keeper = asyncio.create_task(
            self._share(version, prompt, held) if version and prompt else self._keep(version, held)
        )
        self._keepers.add(keeper)
        keeper.add_done_callback(self._keepers.discard)

    async def _share(self, version: ModelVersion, prompt: str, held: Version) -> None:
        """A prompt has nothing to load or probe. It can serve whenever its weights can."""
        weights = self[weights_of(version)]
        weights.requests += 1  # They stay loaded for its last request.
        while _is_needed(held):
            held.model = weights.model and Prompted(weights.model, prompt)
            if weights.tried.is_set():
                held.tried.set()
            await asyncio.sleep(_TICK_SECONDS)
        weights.requests -= 1
        del self._adapters[version]

    async def _keep(self, version: ModelVersion | None, held: Version) -> None:
        name = held.name
        while _is_needed(held):  # Again, if it came back while it was being unloaded.
            due, retry = 0.0, 0.5
            while _is_needed(held):
                if time.monotonic() >= due:
                    pause = await self._load(name, version, held, retry)
                    due, retry = time.monotonic() + pause, min(2 * retry, _LONGEST_RETRY_SECONDS)
                await asyncio.sleep(_TICK_SECONDS)
            held.model = None
            held.tried.clear()
            try:
                async with asyncio.timeout(_LOAD_SECONDS):
                    await self._upstream.unload(name)
            except Exception as error:
                notice(f"{name} was not unloaded: {cause_of(error)}")
        if version:
            del self._adapters[version]

    async def _load(self, name: str, version: ModelVersion | None, held: Version, retry: float) -> float:
        """Returns the seconds until the next look."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(_LOAD_SECONDS):
                held.model = await self._proved(name, version, probes=2 if held.model else 1)
        except Exception as error:
            same = isinstance(error, _SameAsBaseError)
            # One that has served keeps its draws when its server fails, so that the failures count.
            if same or held.model is None:
                if held.problem != (problem := cause_of(error)):
                    notice(f"{held.name} gets no traffic: {problem}")
                held.model, held.problem = None, problem
            return 4 * retry if same else retry
        finally:
            held.tried.set()
        if held.problem:
            notice(f"{held.name} is ready.")
        held.problem = None
        slowness = max(1, (time.monotonic() - began) / _QUICK_PROBE_SECONDS)
        return _RECHECK_SECONDS * slowness if self._sources.prompts else math.inf

    async def _proved(self, name: str, version: ModelVersion | None, probes: int) -> ChatModel:
        """One that is serving gets a second probe, so that a noisy moment does not take it out."""
        if version is None:
            return await self._upstream.load(name, None)
        model = await self._upstream.load(name, await asyncio.to_thread(self._sources.adapter, version))
        if self._sources.prompts is None:
            return model
        prompts = await asyncio.to_thread(self._sources.prompts, version)
        for _ in range(probes):
            if await answers_differently(model, await self.base.ready(), prompts):
                return model
        raise _SameAsBaseError(
            "it answers as the base model does. Check that the server applies the adapter."
        )


def _versions(route: Route) -> list[ModelVersion]:
    versions = (route.rollout.blue, route.rollout.green) if route.rollout else (route.blue,)
    with_weights = (each for version in versions if version for each in (weights_of(version), version))
    return list(filter(_is_more_than_the_base, with_weights))


def _is_more_than_the_base(version: ModelVersion) -> bool:
    return bool(version.adapter_hash or version.prompt_version)


def _is_needed(held: Version) -> bool:
    return held.requests > 0 or time.monotonic() < held.wanted_until
