"""Chat messages in their several spellings, brought to OpenAI's shape with text content."""

import re
from typing import Any

from ...core.records import Message, Text
from .set_aside import BadRecordError
from .values import decoded, is_absent, label, shown

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **{"developer": "system", "human": "user", "function": "tool", "observation": "tool"},
    **dict.fromkeys(("gpt", "chatgpt", "bot", "ai", "model", "function_call"), "assistant"),
}
_KEPT_KEYS = ("tool_calls", "tool_call_id", "name")
# How pandas writes a list of messages into a cell. Taken as text, it would be trained on, braces and all.
_PYTHON_MESSAGES = re.compile(r"\s*\[\{'(?:role|content|from)': .*\}\]\s*", re.DOTALL)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def read_text(value: Any, key: str) -> Text:
    """Text, one message or a list of messages, also when they are stored as JSON text."""
    parsed = decoded(value)
    items = parsed if isinstance(parsed, list) else [parsed]
    if isinstance(value, str) and not (items and isinstance(parsed, list) and all(map(_is_turn, items))):
        if _PYTHON_MESSAGES.fullmatch(value):
            raise BadRecordError(f'"{key}" holds messages in Python notation. Write them with json.dumps.')
        return value
    if is_absent(value) or not items:
        return ""
    if isinstance(value, int | float):
        return label(value)
    if not all(map(is_message, items)):
        raise BadRecordError(
            f'"{key}" is neither text nor chat messages with "role" and "content". '
            f"Point at the text with --column {key}=DOTTED.PATH."
        )
    return [read_message(item) for item in items]


def read_answer(value: Any, key: str) -> Text:
    """Text stays text, since a model may have been asked to write messages as JSON."""
    return value if isinstance(value, str) else read_text(value, key)


def _is_turn(value: Any) -> bool:
    """Stricter than `is_message`: an answer may well be JSON about people and their roles."""
    return is_message(value) and _role(value) in _ROLES and not value.keys().isdisjoint(("content", "value"))


def _role(message: Message) -> str:
    return str(message.get("role") or message.get("from")).strip().lower()


def read_message(given: Message) -> Message:
    if _role(given) not in _ROLES:
        role = shown(given.get("role") or given.get("from"))
        raise BadRecordError(f"unknown role {role}. Use system, user, assistant or tool.")
    # A stored completion has a message's parts under a key of their own.
    content = given.get("content_parts") or given.get("content", given.get("value"))
    message: Message = {
        "role": _ROLES[_role(given)],
        "content": content_text(content or given.get("refusal") or content),
    }
    if isinstance(call := given.get("function_call"), dict):
        message["tool_calls"] = [{"type": "function", "function": call}]
    return message | {key: given[key] for key in _KEPT_KEYS if given.get(key)}


def content_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(content_text, content))
    if not isinstance(content, dict):
        return label(content) or ""
    text = content.get("refusal") or content.get("text")
    if not isinstance(text, str):
        raise not_text(content.get("type"))
    return text


def not_text(kind: Any) -> BadRecordError:
    return BadRecordError(f"the record holds {shown(kind)} content. Only text can be trained on.")


def shared_start(first: str, second: str) -> str:
    differences = (at for at, (ours, theirs) in enumerate(zip(first, second, strict=False)) if ours != theirs)
    return first[: next(differences, len(second))]


def is_blank(text: Text) -> bool:
    if isinstance(text, str):
        return not text.strip()
    return not any(message["content"].strip() or "tool_calls" in message for message in text)
