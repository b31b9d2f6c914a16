"""JSON in and out: bodies of a bounded size and depth, and errors in OpenAI's shape."""

from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..chat_model import ChatError, Json

M = TypeVar("M", bound=BaseModel)

_SMALL_BODY = 2**20
_DEEPEST = 64
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


async def read_body(request: Request, most: int) -> bytes:
    too_large = ChatError(413, f"the request is over {most:,} bytes. Send less.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise too_large
    except ClientDisconnect as error:
        raise ChatError(400, "the request ended early.") from error
    return bytes(body)


def read_object(body: bytes) -> Json:
    try:
        given = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ChatError(400, f"the request is not valid JSON ({error}).") from error
    if not isinstance(given, dict):
        raise ChatError(400, "the request must be a JSON object.")
    level: list[Any] = [given]
    for _ in range(_DEEPEST):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return given
    raise ChatError(400, f"the request is nested over {_DEEPEST} deep. Flatten it.")


async def read_form(request: Request, kind: type[M]) -> M:
    try:
        return kind.model_validate(read_object(await read_body(request, _SMALL_BODY) or b"{}"))
    except ValidationError as error:
        fault = error.errors()[0]
        place, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        said = f'"{place:.80}": {message:.300}' if place else message[:300]
        raise ChatError(400, said, param=place[:80] or None) from error


def json_response(content: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")


def error_object(error: ChatError) -> Json:
    kind = _TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def error_response(error: ChatError) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status, {})
    return json_response(error_object(error), error.status, headers | error.headers)
