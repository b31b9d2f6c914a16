"""The socket, and uvicorn on it."""

import asyncio
import socket
from http import HTTPStatus
from types import FrameType
from typing import ClassVar

import orjson
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...core.errors import InputError
from ...core.progress import notice
from ...core.settings.serving import ServeSettings
from ..chat_model import ChatError
from ..gateway import Gateway
from .access import Access, client_key, is_loopback
from .app import create_app
from .messages import error_object

_LARGEST_HEAD = 2**16
_IDLE_SECONDS = 75
"""Longer than clients and load balancers keep a connection, so that they are the ones to close it."""
_STOP_SECONDS = 30


def bind(settings: ServeSettings) -> socket.socket:
    """Not yet listening: a taken port shows before the model loads, and no client waits on it meanwhile."""
    place = f"{settings.host}, port {settings.port}"
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{place}: no such address. Correct serve.host.") from error
    if not is_loopback(str(address[0])) and client_key(settings) is None:
        raise InputError(f"{place}: other machines could call it. Put a key in {settings.key_variable}.")
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(f"{place}: {error.strerror}. Choose another with --host or --port.") from error
    return listener


class HttpServer(uvicorn.Server):
    def __init__(self, gateway: Gateway, access: Access, listener: socket.socket) -> None:
        class Protocol(_ImpatientProtocol):
            request_seconds = gateway.settings.serve.request_seconds

        config = uvicorn.Config(
            create_app(gateway, access),
            http=Protocol,
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        super().__init__(config)
        self._gateway, self._listener = gateway, listener
        host, port = listener.getsockname()[:2]
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        with self.capture_signals():  # From before it is announced until its last calls are stored.
            self._listener.listen(self.config.backlog)
            async with self._gateway.running(self.address):
                notice(f"Serving {self._gateway.settings.serve.name} at {self.address}/v1")
                await super().serve([self._listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own raises the signal again, which would end the process before its calls are stored."""
        self.force_exit, self.should_exit = self.should_exit, True


class _ImpatientProtocol(HttpToolsProtocol):
    """uvicorn would wait for ever for the rest of a request, and take a head of any size."""

    request_seconds: ClassVar[float]
    _deadline: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0
    """None from the end of a head to the end of its body."""
    _is_arriving = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().connection_made(transport)
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._is_arriving and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _LARGEST_HEAD:
                self._refuse(ChatError(431, f"the headers are over {_LARGEST_HEAD:,} bytes."))
        if self._is_arriving or not self.cycle or self.cycle.response_complete:
            self._start_clock()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_clock()
        self._is_arriving, self._head_bytes = True, 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_arriving = False
        self._stop_clock()
        super().on_message_complete()

    def _start_clock(self) -> None:
        if self._deadline is None:
            late = ChatError(408, f"the request took over {self.request_seconds:g} seconds to arrive.")
            self._deadline = self.loop.call_later(self.request_seconds, self._refuse, late)

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _refuse(self, error: ChatError) -> None:
        has_reply = self._head_bytes is None and self.cycle.response_started
        if self._is_arriving and not has_reply and not self.transport.is_closing():
            body = orjson.dumps(error_object(error))
            head = (
                f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
