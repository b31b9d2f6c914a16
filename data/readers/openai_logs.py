"""OpenAI's request and response objects: chat completions, the Responses API and plain completions."""

from typing import Any

from ...core.records import Message
from .chat import content_text, is_message
from .row import Values
from .set_aside import BadRecordError
from .values import decoded, dig, is_absent, label

_METADATA_KEYS = ("field", "problem", "reference", "tests", "session")


def body_of(call: Any) -> Values:
    """Loggers and batch files keep a request or response under `body`, beside its URL or status."""
    call = decoded(call)
    body = decoded(call.get("body", call)) if isinstance(call, dict) else None
    return body if isinstance(body, dict) else {}


def objects_in(value: Any) -> list[Values]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def read_request(request: Values) -> Values:
    """The prompt, and whatever else the request says about a right answer."""
    prompt = request.get("messages") or request.get("input") or request.get("prompt")
    if isinstance(prompt, list) and len(prompt) == 1 and not isinstance(prompt[0], dict):
        prompt = prompt[0]  # A batch of one, as completions and LangChain allow.
    if request.get("previous_response_id"):
        raise BadRecordError(
            "the request continues a conversation that it does not hold. Log the whole input."
        )
    if isinstance(prompt, list):
        prompt = [_as_message(item) for item in prompt if dig(item, "type") != "reasoning"]
    if prompt and (instructions := request.get("instructions") or request.get("system")):
        turns = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
        prompt = [{"role": "system", "content": instructions}, *turns]
    return {key: dig(request, f"metadata.{key}") for key in _METADATA_KEYS} | {
        "prompt": prompt,
        "model": request.get("model"),
        "tools": [_as_tool(tool) for tool in objects_in(request.get("tools"))],
        "json_schema": dig(request, "response_format.json_schema.schema")
        or dig(request, "text.format.schema"),
    }


def _as_tool(tool: Values) -> Values:
    if "function" in tool or "name" not in tool:
        return tool
    return {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}


def _as_call(item: Values) -> Values:
    function = {"name": item.get("name"), "arguments": item.get("arguments")}
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _as_message(item: Any) -> Message:
    """The Responses API has items where chat completions have messages."""
    match dig(item, "type") if isinstance(item, dict) and not is_message(item) else None:
        case "function_call":
            return {"role": "assistant", "content": "", "tool_calls": [_as_call(item)]}
        case "function_call_output":
            return {"role": "tool", "content": item.get("output"), "tool_call_id": item.get("call_id")}
        case "human" | "ai" | "system" | "tool" as role:
            return item | {"role": role}
        case _:
            return item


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
    if response.get("object") == "response" or any(
        "type" in item for item in objects_in(response.get("output"))
    ):
        return [details | _output(response)]
    return []


def _choice(choice: Values) -> Values:
    message = choice.get("message")
    if not isinstance(message, dict) and "text" not in choice:
        raise BadRecordError('a choice has no "message". Log the whole response, not the chunks of a stream.')
    answer = {"role": "assistant"} | message if isinstance(message, dict) else choice["text"]
    return {"response": answer, "finish_reason": choice.get("finish_reason")}


def _output(response: Values) -> Values:
    items = objects_in(response.get("output"))
    finished = response.get("status") in (None, "completed")
    return {
        "response": content_text([item.get("content") for item in items if item.get("type") == "message"]),
        "tool_calls": [_as_call(item) for item in items if item.get("type") == "function_call"],
        "finish_reason": "stop" if finished else dig(response, "incomplete_details.reason") or "error",
    }


def read_exchange(request: Values, response: Values, error: Any = None) -> list[Values]:
    asked = read_request(request)
    return [asked | without_blanks(reply) for reply in read_replies(response, error)]


def without_blanks(values: Values) -> Values:
    """So that one source's gaps do not hide what another says. An empty answer is still an answer."""
    return {key: value for key, value in values.items() if key == "response" or not is_absent(value)}
