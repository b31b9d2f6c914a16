"""The Responses API has items where chat completions have messages."""

from typing import Any

from .chat import content_text, is_message
from .row import Values
from .set_aside import BadRecordError
from .values import dig, objects_in, shown

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool")


def input_messages(items: list[Any]) -> list[Any]:
    """Messages stay as they are. Calls join the assistant's turn that they follow."""
    messages: list[Any] = []
    for item in items:
        kind = dig(item, "type") if isinstance(item, dict) and not is_message(item) else None
        if kind in _CALLS:
            continues = (
                bool(messages) and is_message(messages[-1]) and messages[-1].get("role") == "assistant"
            )
            turn = messages.pop() if continues else {"role": "assistant", "content": ""}
            messages.append(turn | {"tool_calls": [*objects_in(turn.get("tool_calls")), _as_call(item)]})
        elif kind in _RESULTS:
            messages.append(
                {"role": "tool", "content": item.get("output"), "tool_call_id": item.get("call_id")}
            )
        elif kind in _LANGCHAIN_ROLES:
            messages.append(item | {"role": kind})
        elif kind is None:
            messages.append(item)
        elif kind != "reasoning":
            raise _no_message(kind)
    return messages


def read_output(response: Values) -> Values:
    items = objects_in(response.get("output"))
    said = [item for item in items if item.get("type") == "message"]
    answer = [item.get("content") for item in said if item.get("phase") != "commentary"]
    calls = [_as_call(item) for item in items if item.get("type") in _CALLS]
    if calls:
        answer = [item.get("content") for item in said]
    elif not answer and (other := next((item for item in items if _is_action(item)), None)):
        raise _no_message(other.get("type"))
    return {
        "response": "\n".join(map(_joined, answer)),
        "tool_calls": calls,
        "refused": any(part.get("type") == "refusal" for parts in answer for part in objects_in(parts)),
        "finish_reason": _finish_reason(response),
    }


def _joined(content: Any) -> str:
    """The parts of an output are pieces of one text."""
    return "".join(map(content_text, content if isinstance(content, list) else [content]))


def _is_action(item: Values) -> bool:
    return not str(item.get("type")).startswith(("message", "reasoning"))


def _finish_reason(response: Values) -> str:
    if response.get("status") in (None, "completed"):
        return "stop"
    return "length" if dig(response, "incomplete_details.reason") == "max_output_tokens" else "error"


def _as_call(item: Values) -> Values:
    kind, given = ("function", "arguments") if item["type"] == "function_call" else ("custom", "input")
    return {"id": item.get("call_id"), "type": kind, kind: {"name": item.get("name"), given: item.get(given)}}


def _no_message(kind: Any) -> BadRecordError:
    return BadRecordError(
        f"an item of type {shown(kind)} has no form as a chat message. Log text, and calls of your own tools."
    )
