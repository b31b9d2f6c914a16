"""The gateway's paths, and the guard before them."""

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..chat_model import ChatError
from ..gateway import Gateway
from .access import Access
from .admin import admin_routes
from .completions import Completions
from .feedback import FeedbackForm
from .messages import error_response, json_response, read_form


def create_app(gateway: Gateway, access: Access) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    name = gateway.settings.serve.name
    card = {"id": name, "object": "model", "created": int(gateway.store.clock()), "owned_by": "verdigris"}

    async def models() -> Response:
        return json_response({"object": "list", "data": [card]})

    async def model(id: str) -> Response:
        if id != name:
            raise ChatError(404, f'no model "{id:.80}". This gateway serves "{name}".')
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

    async def metrics() -> Response:
        return Response(gateway.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    app.router.routes.append(Route("/v1/chat/completions", Completions(gateway), methods=["POST"]))
    app.get("/v1/models")(models)
    app.get("/v1/models/{id:path}")(model)
    app.post("/v1/feedback")(feedback)
    app.get("/health")(health)
    app.get("/metrics")(metrics)
    app.include_router(admin_routes(gateway))
    app.add_exception_handler(HTTPException, _no_such_call)
    app.add_exception_handler(Exception, _own_fault)
    app.add_middleware(_Guard, gateway, access)
    return app


async def _no_such_call(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    call = f"{request.method} {request.scope['path']:.80}"
    raise ChatError(status, f"no call {call}. Chat is at POST /v1/chat/completions.")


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
