"""One arm of the routing benchmark: a gateway with a store of its own, before the embedded model."""

import asyncio
import json
import shutil
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from verdigris.core.database import compact
from verdigris.core.hashing import digest
from verdigris.core.records import Task
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.pipeline.workspace import Workspace
from verdigris.serving.chat_model import ChatModel, Json
from verdigris.serving.chat_request import read_request
from verdigris.serving.embedded.upstream import EmbeddedUpstream
from verdigris.serving.fleet import Sources
from verdigris.serving.gateway import Gateway

_USERS = 96


class Remembering:
    """An upstream that asks the model each greedy request once, so arms differ only by their routing."""

    def __init__(self, workspace: Workspace, file: Path) -> None:
        self.calls, self._file = 0, file
        self._model = EmbeddedUpstream(workspace.model, workspace.settings.decoding)
        lines = file.read_text(encoding="utf-8").splitlines(keepends=True) if file.exists() else []
        whole = [line for line in lines if line.endswith("\n")]  # A killed run may have left half of one.
        file.write_text("".join(whole), encoding="utf-8")
        self._known: dict[str, Json] = dict(map(json.loads, whole))

    async def load(self, name: str, adapter: Path | None) -> ChatModel:
        return _Remembered(self, name, await self._model.load(name, adapter))

    async def complete(self, name: str, model: ChatModel, request: Json) -> Json:
        self.calls += 1
        if (key := digest(name, request)) not in self._known:
            self._known[key] = await model.complete(request)
            with self._file.open("a", encoding="utf-8") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]

    async def unload(self, name: str) -> None:
        """The next arm needs it."""

    async def close(self) -> None:
        """The next arm needs it."""

    async def stop(self) -> None:
        await self._model.close()


@dataclass(frozen=True)
class _Remembered:
    upstream: Remembering
    name: str
    model: ChatModel

    async def complete(self, request: Json) -> Json:
        return await self.upstream.complete(self.name, self.model, request)

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self.model.stream(request)


class Arm(NamedTuple):
    workspace: Workspace
    fields: Sequence[str | None]
    """What each request names. None leaves it to the router."""
    routing: Json | None = None


async def run_arm(arm: Arm, tasks: Sequence[Task], upstream: Remembering) -> list[Json]:
    """A request holds the prompt and perhaps a field, and never a reference."""
    workspace, given = arm.workspace, arm.workspace.settings.model_dump()
    given["routing"] |= arm.routing or {}
    settings, users = Settings.model_validate(given), asyncio.Semaphore(_USERS)

    async def no_stream(_: Json) -> None:
        pass

    async def ask(task: Task, field: str | None) -> Json:
        body = {"messages": task.prompt, "temperature": 0, "metadata": {"field": field}}
        async with users:
            return await gateway.serve(read_request(body, 0, settings), no_stream) or {}

    with TemporaryDirectory() as scratch:
        compact(workspace.store.engine)
        store = Store(Path(shutil.copy(workspace.root / "state.db", scratch)))
        sources = Sources(workspace.verified_adapter, None)
        gateway = Gateway("benchmark", settings, store, upstream, sources, workspace.checkpoint.hash)
        async with gateway.running("in process"):
            return await asyncio.gather(*map(ask, tasks, arm.fields))
