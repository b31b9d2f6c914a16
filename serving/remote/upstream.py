"""Versions on other servers: adapters that vLLM loads on demand or llama.cpp has from its start."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from ...core.settings.serving import ServerSettings, UpstreamSettings
from ..chat_model import ChatError, ChatModel, Json
from .server import NotFoundError, Server


class RemoteUpstream:
    def __init__(self, settings: UpstreamSettings) -> None:
        self._settings, self._server = settings, Server(settings)
        self._own_servers = {name: Server(each) for name, each in settings.servers.items()}

    async def load(self, name: str, adapter: Path | None) -> ChatModel:
        if own := self._own_servers.get(name):
            return _Model(own, await own.own_model())
        if self._settings.adapters == "llama.cpp":
            model = _LlamaCppModel(self._server, await self._server.own_model(), name if adapter else None)
            await model.addressed({})
            return model
        if adapter is None:
            return _Model(self._server, await self._server.own_model())
        folder = self._settings.adapter_folder
        path = f"{folder.rstrip('/')}/{adapter.name}" if folder else str(adapter.absolute())
        model = _VllmAdapter(self._server, name, path)
        await model.restore()
        return model

    async def unload(self, name: str) -> None:
        if self._settings.adapters == "vllm" and name not in self._own_servers:
            with suppress(NotFoundError):  # Another gateway was first.
                await self._server.post("unload_lora_adapter", {"lora_name": name})

    async def close(self) -> None:
        for server in (self._server, *self._own_servers.values()):
            await server.close()


class _Model:
    def __init__(self, server: Server, name: str) -> None:
        self._server, self._name = server, name

    async def addressed(self, request: Json) -> Json:
        return request | {"model": self._name}

    async def complete(self, request: Json) -> Json:
        return await self._server.complete(await self.addressed(request))

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        async with aclosing(self._server.stream(await self.addressed(request))) as chunks:
            async for chunk in chunks:
                yield chunk


class NamedModel(_Model):
    """One model on a server, with no versions: a stronger one to escalate to, for instance."""

    def __init__(self, settings: ServerSettings) -> None:
        super().__init__(Server(settings), settings.model or "")

    async def addressed(self, request: Json) -> Json:
        self._name = self._name or await self._server.own_model()
        return await super().addressed(request)

    async def close(self) -> None:
        await self._server.close()


class _LlamaCppModel(_Model):
    def __init__(self, server: Server, name: str, adapter: str | None) -> None:
        super().__init__(server, name)
        self._adapter = adapter

    async def addressed(self, request: Json) -> Json:
        """Asked every time: a restart renumbers the adapters, and an unknown number is silently the base."""
        listed: list[Json] = await self._server.get("../lora-adapters")
        ours = next((each for each in listed if self._adapter and self._adapter in each["path"]), None)
        if self._adapter and ours is None:
            raise ChatError(502, f"llama.cpp does not have it. Start that with --lora {self._adapter}.gguf.")
        # One that is left out may keep the scale that the server started with.
        scales = [{"id": each["id"], "scale": float(each is ours)} for each in listed]
        return await super().addressed(request) | {"lora": scales}


class _VllmAdapter(_Model):
    """A restart, or another gateway's unloading, makes the server forget it. It is then loaded again."""

    def __init__(self, server: Server, name: str, path: str) -> None:
        super().__init__(server, name)
        self._path, self._restoring = path, asyncio.Lock()

    async def complete(self, request: Json) -> Json:
        with suppress(NotFoundError):
            return await super().complete(request)
        await self.restore()
        return await super().complete(request)

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        for is_last_try in (False, True):
            try:
                async with aclosing(super().stream(request)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            except NotFoundError:
                if is_last_try:
                    raise
            await self.restore()

    async def restore(self) -> None:
        async with self._restoring:
            if await self._is_listed():
                return
            try:
                await self._server.post(
                    "load_lora_adapter", {"lora_name": self._name, "lora_path": self._path}
                )
            except ChatError as error:
                if not await self._is_listed():  # If it is, another gateway was first.
                    raise ChatError(502, f"vLLM did not load it. {_advice(error)} ({error})") from error

    async def _is_listed(self) -> bool:
        return any(each["id"] == self._name for each in await self._server.models())


def _advice(error: ChatError) -> str:
    if "max_lora_rank" in str(error):
        return "Start vLLM with a higher --max-lora-rank."
    if "No adapter found" in str(error):
        return "Let it read the workspace's adapters folder, at serve.upstream.adapter_folder."
    return (
        "It needs --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1. "
        "For another server, set serve.upstream.adapters or serve.upstream.servers."
    )
