"""The gateway's paths, and the guard before them."""

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..chat_model import ChatError
from ..gateway import Gateway
from .access import Access
from .admin import admin_routes
from .completions import Completions
from .feedback import FeedbackForm
from .messages import error_response, json_response, read_form


def create_app(gateway: Gateway, access: Access) -> Starlette:
    name = gateway.settings.serve.name
    card = {"id": name, "object": "model", "created": int(gateway.store.clock()), "owned_by": "verdigris"}

    async def models(_: Request) -> Response:
        return json_response({"object": "list", "data": [card]})

    async def model(request: Request) -> Response:
        if (id := request.path_params["id"]) != name:
            said = f'no model "{id:.80}". This gateway serves "{name}".'
            raise ChatError(404, said, param="model", code="model_not_found")
        return json_response(card)

    async def feedback(request: Request) -> Response:
        form = await read_form(request, FeedbackForm)
        await gateway.add_feedback(form.id, form.feedback)
        return json_response({"id": form.id, "object": "feedback", "stored": True})

    async def health(request: Request) -> Response:
        """A load balancer needs no key for the status, but only clients learn the problems."""
        problems = gateway.problems()
        status = "unavailable" if not gateway.can_serve else "degraded" if problems else "ok"
        try:
            access.require_client(request.headers, request.method)
        except ChatError:
            details = {}
        else:
            details = {"problems": problems}
        return json_response({"status": status} | details, 200 if gateway.can_serve else 503)

    async def metrics(_: Request) -> Response:
        return Response(gateway.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/v1/chat/completions", Completions(gateway), methods=["POST"]),
        Route("/v1/feedback", feedback, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/{id:path}", model),
        Route("/health", health),
        Route("/metrics", metrics),
        *admin_routes(gateway),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_call, Exception: _own_fault})
    app.router.redirect_slashes = False
    app.add_middleware(_Guard, gateway, access)
    return app


async def _no_such_call(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    call = f"{request.method} {request.scope['path']:.80}"
    said = f"no call {call}. Chat is at POST /v1/chat/completions."
    raise ChatError(error.status_code, said, headers=error.headers)


async def _own_fault(request: Request, error: Exception) -> Response:
    return error_response(ChatError(500, "the gateway failed. Its log says why."))


class _Guard:
    """Refuses before a body is read, and gives every error OpenAI's shape."""

    def __init__(self, app: ASGIApp, gateway: Gateway, access: Access) -> None:
        self._app, self._access, self._metrics = app, access, gateway.metrics
        self._in_flight, self._most = 0, gateway.settings.serve.requests_in_flight
        gateway.metrics.in_flight.set_function(lambda: self._in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        counted = False
        try:
            counted = self._admit(scope)
            self._in_flight += counted
            await self._app(scope, receive, send)
        except ChatError as error:
            self._metrics.errors.labels(error.status).inc()
            await error_response(error)(scope, receive, send)
        finally:
            self._in_flight -= counted

    def _admit(self, scope: Scope) -> bool:
        """Whether it counts as in flight. Operators and monitors get through to a full gateway."""
        if scope["path"] == "/health":
            return False
        if scope["path"].startswith("/admin/"):
            self._access.require_admin(Headers(scope=scope))
            return False
        self._access.require_client(Headers(scope=scope), scope["method"])
        if scope["method"] == "POST" and self._in_flight >= self._most:
            raise ChatError(503, f"the gateway is full, with {self._most:,} requests in flight. Try again.")
        return scope["method"] == "POST"
