"""The operator's calls. Each takes effect on this gateway before it returns."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import Field, StrictBool
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...core.errors import InputError, VerdigrisError
from ...core.fields import field_name, policy_for
from ...core.settings.section import Section
from ..chat_model import ChatError
from ..controls import ADMIN, Controls
from ..gateway import Gateway
from ..worker import Worker, cause_of
from .messages import json_response, read_form

T = TypeVar("T")


class _Order(Section):
    field: Annotated[str, Field(max_length=128)] = "general"
    reason: Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=2000)] | None = None


class _Promotion(_Order):
    force: StrictBool = False


def admin_routes(gateway: Gateway) -> list[Route]:
    worker, settings = Worker("admin"), gateway.settings

    async def control(field: str, action: Callable[[Controls], T]) -> T:
        try:
            policy_for(field := field_name(field), settings.fields)
        except InputError as error:
            raise ChatError(400, str(error), param="field") from error
        try:
            done = await worker.run(action, Controls(gateway.store.of_field(field), settings.rollout, ADMIN))
            await gateway.read_routes()
        except VerdigrisError as error:
            raise ChatError(409, str(error)) from error
        except SQLAlchemyError as error:
            raise ChatError(
                503, f"the database failed ({cause_of(error)}). See status, and try again."
            ) from error
        return done

    async def status(_: Request) -> Response:
        return json_response(await control("general", Controls.status))

    async def promote(request: Request) -> Response:
        order = await read_form(request, _Promotion)
        said = await control(order.field, lambda controls: controls.promote(order.reason, force=order.force))
        return json_response({"message": said})

    def order_at(path: str, action: Callable[[Controls, str | None], str]) -> Route:
        async def obey(request: Request) -> Response:
            order = await read_form(request, _Order)
            said = await control(order.field, lambda controls: action(controls, order.reason))
            return json_response({"message": said})

        return Route(path, obey, methods=["POST"])

    return [
        Route("/admin/status", status),
        Route("/admin/promote", promote, methods=["POST"]),
        order_at("/admin/pause", Controls.pause),
        order_at("/admin/resume", Controls.resume),
        order_at("/admin/rollback", Controls.roll_back),
    ]
