"""OpenAI's request and response objects: chat completions, the Responses API and plain completions."""

from typing import Any

from .chat import is_message, not_text
from .openai_items import input_messages, read_output
from .row import Values
from .set_aside import BadRecordError
from .values import decoded, dig, is_absent, label, objects_in

_METADATA_KEYS = ("field", "problem", "reference", "tests", "session")
# A stored response repeats these, and the API gives only the messages of its request.
_REPEATED = ("metadata", "instructions", "tools", "text", "previous_response_id", "conversation", "prompt")


def body_of(call: Any) -> Values:
    """Loggers and batch files keep a request or response under `body`, beside its URL or status."""
    call = decoded(call)
    body = decoded(call.get("body", call)) if isinstance(call, dict) else None
    return body if isinstance(body, dict) else {}


def unpaged(value: Any) -> Any:
    """The API lists a stored call's messages as `{"object": "list", "data": [...]}`."""
    if not (isinstance(value, dict) and isinstance(value.get("data"), list)):
        return value
    if value.get("has_more"):
        raise BadRecordError('the messages are one page of several ("has_more"). Log all of them.')
    return value["data"]


def read_request(request: Values) -> Values:
    """The prompt, and whatever else the request says about a right answer."""
    return {key: dig(request, f"metadata.{key}") for key in _METADATA_KEYS} | {
        "prompt": _prompt(request),
        "model": request.get("model"),
        "tools": request.get("tools") or request.get("functions"),
        "json_schema": dig(request, "response_format.json_schema.schema")
        or dig(request, "text.format.schema"),
    }


def _prompt(request: Values) -> Any:
    if request.get("previous_response_id") or (
        request.get("input") and (request.get("conversation") or dig(request, "prompt.id"))
    ):
        raise BadRecordError(
            "the request builds on a conversation or a prompt that the server keeps. Log the whole input."
        )
    prompt = unpaged(request.get("messages") or request.get("input") or request.get("prompt"))
    if isinstance(prompt, list) and len(prompt) == 1 and not isinstance(prompt[0], dict):
        prompt = prompt[0]  # A batch of one, as completions and LangChain allow.
    if prompt and (system := request.get("instructions") or request.get("system")):
        opening = (
            system if any(map(is_message, objects_in(system))) else [{"role": "system", "content": system}]
        )
        prompt = [*opening, *(prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}])]
    return input_messages(prompt) if isinstance(prompt, list) else prompt


def is_response(values: Values) -> bool:
    """Of the Responses API."""
    items = objects_in(values.get("output"))
    return values.get("object") == "response" or any("type" in item for item in items)


def read_replies(response: Values, error: Any = None) -> list[Values]:
    """One for each choice, and none if this is no response. A failed call is an answer that cannot pass."""
    details = {
        "id": response.get("id"),
        "model": response.get("model"),
        "timestamp": response.get("created") or response.get("created_at"),
    }
    if not is_absent(error := response.get("error") or error):
        return [details | {"response": label(dig(error, "message") or error), "finish_reason": "error"}]
    if choices := objects_in(response.get("choices")):
        return [details | _choice(choice) for choice in choices]
    return [details | read_output(response)] if is_response(response) else []


def _choice(choice: Values) -> Values:
    message = choice.get("message")
    if not isinstance(message, dict) and "text" not in choice:
        raise BadRecordError('a choice has no "message". Log the whole response, not the chunks of a stream.')
    if dig(message, "audio") and not dig(message, "content"):
        raise not_text("audio")
    return {
        "response": {"role": "assistant"} | message if isinstance(message, dict) else choice["text"],
        "refused": bool(dig(message, "refusal")),
        "finish_reason": choice.get("finish_reason"),
    }


def read_exchange(request: Values, response: Values, error: Any = None) -> list[Values]:
    if not (replies := read_replies(response, error)):
        return []
    repeated = {key: response[key] for key in _REPEATED if response.get(key) and not request.get(key)}
    return answers_to(read_request(request | repeated), replies)


def answers_to(asked: Values, replies: list[Values]) -> list[Values]:
    # The API lets a refusal ignore the schema. As a fault, it would make a pair that teaches compliance.
    return [
        asked | without_blanks(reply) | ({"json_schema": None} if reply.get("refused") else {})
        for reply in replies
    ]


def without_blanks(values: Values) -> Values:
    """So that one source's gaps do not hide what another says. An empty answer is still an answer."""
    return {key: value for key, value in values.items() if key == "response" or not is_absent(value)}
