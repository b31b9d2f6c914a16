"""Where the gateway listens, and whom it asks."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from .section import Section


class ServerSettings(Section):
    url: str | None = Field(
        default=None, description="Such as http://127.0.0.1:8000/v1; null runs the model in the gateway."
    )
    model: str | None = Field(default=None, description="The server's name for it; null if it has only one.")
    key_variable: str = Field(
        default="", description="Environment variable that holds this server's key; empty sends none."
    )

    @field_validator("url")
    @classmethod
    def _plain_http(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("expected an address such as http://127.0.0.1:8000/v1.")
            if parts.username or parts.password or parts.query:
                raise ValueError("settings files get shared. Put the key in the key_variable.")
        return url and url.rstrip("/")


class UpstreamSettings(ServerSettings):
    key_variable: str = Field(
        default="VERDIGRIS_API_KEY", description="Environment variable that holds the server's key, if any."
    )
    adapters: Literal["vllm", "llama.cpp"] = Field(
        default="vllm", description="vllm loads adapters on demand; llama.cpp has them from its start."
    )
    adapter_folder: str | None = Field(
        default=None, description="The workspace's adapters folder as vLLM sees it; null if it is the same."
    )
    servers: dict[str, ServerSettings] = Field(
        default={},
        description="Versions that have a server of their own, such as {adapter-1f3a: {url: ...}}.",
    )

    @model_validator(mode="after")
    def _every_server_has_an_address(self) -> Self:
        if self.servers and not all(server.url for server in (self, *self.servers.values())):
            raise ValueError("with servers, the base model and each of them needs a url.")
        return self


class ServeSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1, description="Any but loopback requires a key.")
    port: int = Field(default=8100, ge=0, le=65535, description="0 takes a free one.")
    name: str = Field(default="verdigris", min_length=1, description="The model that clients see listed.")
    key_variable: str = Field(
        default="VERDIGRIS_GATEWAY_KEY", description="Environment variable that holds the clients' key."
    )
    admin_token_variable: str = Field(
        default="VERDIGRIS_ADMIN_TOKEN",
        description="Environment variable with the admin token; unset, it is the workspace's admin.token.",
    )
    upstream: UpstreamSettings = Field(
        default=UpstreamSettings(), description="The OpenAI-compatible server that runs the base model."
    )
    extra_parameters: tuple[str, ...] = Field(
        default=(), description="Request keys of your server's own that clients may set, such as [typical_p]."
    )
    store_opt_out: bool = Field(
        default=True, description="A request with store: false is not kept. False stores every call."
    )
    first_byte_seconds: float = Field(
        default=60, gt=0, description="In a rollout, a later start is a failure, and BLUE answers for GREEN."
    )
    answer_seconds: float = Field(default=600, gt=0, description="Longest wait for one whole answer.")
    request_seconds: float = Field(default=30, gt=0, description="Longest wait for a client's whole request.")
    request_megabytes: float = Field(default=8, gt=0, description="Largest chat request.")
    requests_in_flight: int = Field(default=256, ge=1, description="Further requests are told to try again.")
    copies_in_flight: int = Field(default=16, ge=1, description="In shadow, further requests get no copy.")
    buffer_megabytes: float = Field(
        default=256, gt=0, description="Calls that wait in memory while the database is down."
    )
